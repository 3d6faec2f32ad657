"""Gaussian components whose covariances share a volume, a shape or an orientation.

A covariance is volume * D diag(shape) D', where the shape's product is one and D is a product of
plane rotations. Each of the three is a block, which the structure ties, frees or leaves out.
"""

from collections.abc import Mapping
from itertools import combinations
from typing import ClassVar

import numpy as np

from ..._kernels.compiling import Kernel
from ..._likelihood.blocks import Block, ColumnNames, Entries, Label, Mean, Positive, numbered
from ..._likelihood.buffers import FamilySizes
from ..._likelihood.conditioning import Conditioning
from ..._likelihood.layout import Parameters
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

    name, letter = "volume", 0

    @property
    def scale_count(self) -> int:
        return 1

    def to_user(self, engine: Entries, conditioning: Conditioning) -> np.ndarray:
        return np.exp(2 * engine[self.name]) * conditioning.spread[0, 0] ** 2

    def to_engine(self, user: Entries, conditioning: Conditioning) -> np.ndarray:
        return np.log(user[self.name] / conditioning.spread[0, 0] ** 2) / 2


class Shape(_Part, Positive):
    """The variances along all axes but the last, over the volume. The engine holds log scales."""

    name, letter, bounds = "shape", 1, (-m_step.MOST_ELONGATION, m_step.MOST_ELONGATION)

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

    name, letter = "angle", 2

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


class Spectral(Gaussian):
    """The eight of mclust's structures that a tied or a free Cholesky factor cannot give."""

    def blocks(self) -> list[Block]:
        return [kind(self.specification) for kind in (Mean, Volume, Shape, Angles)]

    def kernels(self) -> Mapping[str, Kernel]:
        own = (
            kernels.prepare,
            kernels.log_density,
            kernels.accumulate,
            kernels.information,
            m_step.m_step,
        )
        return {kernel.function.__name__: kernel for kernel in own}

    def sizes(self) -> FamilySizes:
        d, p = self.specification.d, self.specification.p
        return FamilySizes(kernels.matrix_count(p) * p * p, d + 3 * p + 1, d + p, 0)

    def axis_scales(self, theta: np.ndarray) -> np.ndarray:
        layout = self.layout(len(theta))
        return theta[:, layout["volume"]] + _with_last(theta[:, layout["shape"]])

    def covariances(self, parameters: Parameters) -> np.ndarray:
        p = self.specification.p
        axes = np.tile(np.eye(p), (parameters.layout.k, 1, 1))
        for (i, j), angle in zip(
            combinations(range(p), 2), parameters["angle"].T[..., None], strict=False
        ):
            first, second, cos, sin = axes[..., i], axes[..., j], np.cos(angle), np.sin(angle)
            axes[..., i], axes[..., j] = cos * first + sin * second, cos * second - sin * first
        variances = parameters["volume"][:, None] * np.exp(_with_last(np.log(parameters["shape"])))
        return definite((axes * variances[:, None]) @ axes.swapaxes(1, 2))
