"""Gaussian components whose covariances share a volume, a shape or an orientation.

A covariance is volume * D diag(shape) D', where the shape's product is one and D is a product of
plane rotations. Each of the three is a block, which the structure ties, frees or leaves out.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import ClassVar

import numpy as np

from ..._kernels.compiling import Kernel
from ..._likelihood.buffers import FamilySizes
from ..._model.blocks import Block, ColumnNames, Entries, Label, Mean, Positive, numbered
from ..._model.conditioning import Conditioning
from ..._model.layout import Parameters
from ..elliptical.blocks import definite
from ..gaussian import Gaussian
from . import kernels, m_step


class _Part(Block):
    letter: ClassVar[int]  # its place in the structure's code

    def free(self, k: int) -> np.ndarray:
        return numbered(k, self.size, tied=self.specification.structure[self.letter] == "E")

    @property
    def has_m_step(self) -> bool:
        return True


class Volume(_Part, Positive):
    """The p-th root of the determinant. The engine holds the mean log scale."""

    name = "volume"
    letter = 0

    @property
    def scale_count(self) -> int:
        return 1

    def to_user(self, engine: Entries, conditioning: Conditioning) -> np.ndarray:
        return np.exp(2 * engine[self.name]) * conditioning.spread[0, 0] ** 2

    def to_engine(self, user: Entries, conditioning: Conditioning) -> np.ndarray:
        return np.log(user[self.name] / conditioning.spread[0, 0] ** 2) / 2


class Shape(_Part, Positive):
    """The variances along all axes but the last, over the volume. The engine holds log scales."""

    name = "shape"
    letter = 1
    bounds = (-m_step.MOST_ELONGATION, m_step.MOST_ELONGATION)

    @property
    def size(self) -> int:
        return self.specification.p - 1

    def labels(self, names: ColumnNames) -> list[Label]:
        rotated = self.specification.structure[2] != "I"
        axes = [f"axis{j + 1}" if rotated else names.responses[j] for j in range(self.size)]
        return [Label(self.name, (axis,), positive=True) for axis in axes]

    def shaped(self, entries: np.ndarray) -> np.ndarray:
        return entries

    def to_user(self, engine: Entries, conditioning: Conditioning) -> np.ndarray:
        return np.exp(2 * engine[self.name])

    def to_engine(self, user: Entries, conditioning: Conditioning) -> np.ndarray:
        return np.log(user[self.name]) / 2


class Angles(_Part):
    """In radians, one for each pair of responses. The user's lie between -pi and pi."""

    name = "angle"
    letter = 2

    @property
    def size(self) -> int:
        p = self.specification.p
        return p * (p - 1) // 2 * (self.specification.structure[2] != "I")

    def labels(self, names: ColumnNames) -> list[Label]:
        return [Label(self.name, pair) for pair in combinations(names.responses, 2)][: self.size]

    def to_user(self, engine: Entries, conditioning: Conditioning) -> np.ndarray:
        return engine[self.name] - 2 * np.pi * np.round(engine[self.name].real / (2 * np.pi))

    def to_engine(self, user: Entries, conditioning: Conditioning) -> np.ndarray:
        return user[self.name]


def _with_last(log_shapes: np.ndarray) -> np.ndarray:
    return np.column_stack([log_shapes, -log_shapes.sum(axis=1)])


def _turn(matrices: np.ndarray, i: int, j: int, angles: np.ndarray) -> None:
    first = matrices[..., i]
    second = matrices[..., j]
    cos = np.cos(angles)[:, None]
    sin = np.sin(angles)[:, None]
    matrices[..., i], matrices[..., j] = cos * first + sin * second, cos * second - sin * first


def _axes(angles: np.ndarray, p: int) -> np.ndarray:
    """(k, p, p), with an axis in each column."""
    axes = np.tile(np.eye(p), (len(angles), 1, 1))
    for (i, j), angle in zip(combinations(range(p), 2), angles.T, strict=False):
        _turn(axes, i, j, angle)
    return axes


def _angles(axes: np.ndarray) -> np.ndarray:
    """The inverse of `_axes`. An axis may be reversed, so each is within a quarter turn."""
    left = axes.swapaxes(1, 2).copy()
    angles = []
    for i, j in combinations(range(axes.shape[1]), 2):
        pivot = left[:, i, i]
        angles.append(np.arctan2(left[:, i, j] * np.copysign(1.0, pivot), np.abs(pivot)))
        _turn(left, i, j, angles[-1])
    return np.array(angles).T


class Spectral(Gaussian):
    """The eight of mclust's structures that a tied or a free Cholesky factor cannot give."""

    def blocks(self) -> list[Block]:
        return [kind(self.specification) for kind in (Mean, Volume, Shape, Angles)]

    def exact_kernels(self) -> Mapping[str, Kernel]:
        if self.specification.response.gaps:
            return {}
        used = (
            kernels.prepare,
            kernels.log_density,
            kernels.accumulate,
            kernels.information,
            m_step.m_step,
        )
        return {kernel.function.__name__: kernel for kernel in used}

    def sizes(self) -> FamilySizes:
        d, p = self.specification.d, self.specification.p
        return FamilySizes(kernels.matrix_count(p) * p * p, d + 3 * p + 1, d + p, 0)

    def axis_scales(self, theta: np.ndarray) -> np.ndarray:
        layout = self.layout(len(theta))
        return theta[:, layout["volume"]] + _with_last(theta[:, layout["shape"]])

    def canonical(self, theta: np.ndarray) -> np.ndarray:
        """The longest axis comes first, by the components' mean where they share their axes."""
        layout = self.layout(len(theta))
        orientation = self.specification.structure[2]
        if orientation == "I":
            return theta
        theta, logs = theta.copy(), _with_last(theta[:, layout["shape"]])
        ranked = logs.mean(axis=0, keepdims=True) if orientation == "E" else logs
        order = np.argsort(-ranked, axis=1, kind="stable")
        axes = _axes(theta[:, layout["angle"]], layout.p)
        theta[:, layout["shape"]] = np.take_along_axis(logs, order, 1)[:, :-1]
        theta[:, layout["angle"]] = _angles(np.take_along_axis(axes, order[:, None], 2))
        return theta

    def covariances(self, parameters: Parameters) -> np.ndarray:
        axes = _axes(parameters["angle"], self.specification.p)
        variances = parameters["volume"][:, None] * np.exp(_with_last(np.log(parameters["shape"])))
        return definite((axes * variances[:, None]) @ axes.swapaxes(1, 2))
