"""The gate differs between the cells of a recursive dyadic partition of a box."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._model.layout import Parameters
from .._model.sample import Sample
from .._support.notes import Note, remark
from .logit import Logit

POSITION = "position"  # the column of a sample that holds its coordinates
BITS = 20  # the most halvings of one coordinate; three of these fit in one integer
LEAF = -1


@dataclass(frozen=True)
class InCells(Logit):
    """Within a cell it is a logit. A fit's `Piecewise` parameters hold the cells."""

    options = frozenset({"partition"})

    def check(self) -> None:
        if not self.columns:
            raise ValueError(
                "partition does not combine with gate='~ 0', under which no cell could differ. "
                "Use gate='~ 1'."
            )


def codes_of(positions: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Which of 2**BITS equal steps each coordinate lies in; the nearest, if it is outside."""
    shares = (np.nan_to_num(positions) - box[0]) / np.maximum(box[1] - box[0], 1e-300)
    # The nudge sends a row on a cut upwards, however it was rounded.
    return np.clip(shares * 2.0**BITS + 1e-6, 0, 2**BITS - 1).astype(np.int64)


class Tree(NamedTuple):
    """Nodes in preorder, so that a lower half follows its parent. The leaves are the cells."""

    box: np.ndarray  # (2, coordinates)
    axes: np.ndarray  # the coordinate that each node halves, or LEAF
    cuts: np.ndarray  # the first code of its upper half
    uppers: np.ndarray  # the node that is its upper half

    @classmethod
    def undivided(cls, box: np.ndarray) -> "Tree":
        return cls(box, np.array([LEAF]), *np.zeros((2, 1), dtype=int))

    def same_as(self, other: "Tree") -> bool:
        """Whether the cells are the same, in whatever order the cuts were made."""
        return {cell.tobytes() for cell in self.bounds()} == {c.tobytes() for c in other.bounds()}

    def locate(self, positions: np.ndarray) -> np.ndarray:
        """The cell of each row."""
        codes = codes_of(positions, self.box)
        nodes = np.zeros(len(positions), dtype=int)
        rows = np.arange(len(positions))
        while len(rows := rows[self.axes[nodes[rows]] != LEAF]):
            reached = nodes[rows]
            nodes[rows] = np.where(
                codes[rows, self.axes[reached]] < self.cuts[reached],
                reached + 1,
                self.uppers[reached],
            )
        return (np.cumsum(self.axes == LEAF) - 1)[nodes]

    def bounds(self) -> np.ndarray:
        """(cells, 2, coordinates). A cell holds its lower ends."""
        bounds = np.repeat(self.box[None], len(self.axes), axis=0)
        for node in np.flatnonzero(self.axes != LEAF):
            axis = self.axes[node]
            upper = self.uppers[node]
            bounds[node + 1] = bounds[upper] = bounds[node]
            cut = self.box[0, axis] + np.ptp(self.box[:, axis]) * self.cuts[node] / 2**BITS
            bounds[node + 1, 1, axis] = bounds[upper, 0, axis] = cut
        return bounds[self.axes == LEAF]

    def check(self) -> None:
        """Raise unless every path ends in a leaf."""
        inner = np.flatnonzero(self.axes != LEAF)
        if not ((self.uppers[inner] > inner + 1) & (self.uppers[inner] < len(self.axes))).all():
            raise ValueError("its partition is no tree")


@dataclass(frozen=True)
class Piecewise(Parameters):
    """With several cells, the layout has no gate. With one, it is that of the plain model."""

    tree: Tree
    gates: np.ndarray  # (cells, count, q), against component 0
    cell_rows: np.ndarray  # the training rows of each cell

    @property
    def holds_gate(self) -> bool:
        return len(self.gates) == 1

    @property
    def dim(self) -> int:
        return self.layout.dim if self.holds_gate else self.layout.dim + self.gates[:, 1:].size

    @property
    def counts(self) -> dict[str, int]:
        return {"Cells": len(self.gates)}

    @property
    def remarks(self) -> list[Note]:
        if self.holds_gate:
            return []
        finding = "The errors are conditional on the partition."
        return [
            remark(finding, "The cells' gates have none, and nor has what rests on their weights.")
        ]

    def gate_table(self, columns: Sequence[str], components: pd.Index) -> pd.DataFrame:
        if self.holds_gate:
            return super().gate_table(columns, components)
        tables = [pd.DataFrame(gate.T, list(columns), components) for gate in self.gates]
        return pd.concat(dict(enumerate(tables)), names=["cell", None])

    def cell_table(self, coordinates: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
        """Each cell's bounds, training rows and gate coefficients."""
        ends = [f"{name}_{end}" for name in coordinates for end in ("lower", "upper")]
        gate = [f"gate[{k}].{z}" for k in range(1, self.layout.count) for z in columns]
        parts = self.tree.bounds().swapaxes(1, 2), self.gates[:, 1:]
        values = np.hstack([part.reshape(len(part), -1) for part in parts])
        table = pd.DataFrame(values, columns=ends + gate).rename_axis("cell")
        table.insert(len(ends), "rows", self.cell_rows)
        return table

    def logits(self, sample: Sample) -> np.ndarray:
        if self.holds_gate:
            return super().logits(sample)
        cells = self.tree.locate(sample.columns[POSITION])
        return np.array(
            [np.einsum("nq,nq->n", gate[cells], sample.z) for gate in self.gates.swapaxes(0, 1)]
        )

    def reordered(self, order: np.ndarray) -> "Piecewise":
        gates = self.gates[:, [*order, *range(self.layout.k, self.layout.count)]]
        return replace(self, matrix=super().reordered(order).matrix, gates=gates - gates[:, :1])
