"""A chain's parameters: one gate for a series' first row, and one for each state that is left."""

from dataclasses import dataclass

import numpy as np

from ..._model.blocks import ColumnNames, Gate, Label, Stretch
from ..._model.conditioning import Bases

TRANSITION = "transition"  # the design of the moves, among a sample's columns


@dataclass(frozen=True)
class ChainGate(Gate):
    """A component's row holds its log odds as a first state, then as the end of each move."""

    count: int  # the states, with the fixed one
    transition_columns: int

    @property
    def size(self) -> int:
        return self.specification.q + self.count * self.transition_columns

    def leaving(self, origin: int) -> slice:
        """The entries for the moves out of this state."""
        first = self.specification.q + origin * self.transition_columns
        return slice(first, first + self.transition_columns)

    def stretches(self, bases: Bases) -> list[Stretch]:
        of_moves = [
            Stretch(self.leaving(origin), TRANSITION, bases.transition, bases.transition_constant)
            for origin in range(self.count)
        ]
        return super().stretches(bases) + of_moves

    def labels(self, names: ColumnNames) -> list[Label]:
        return super().labels(names) + [
            Label(TRANSITION, (column,), caption=column, origin=origin)
            for origin in range(self.count)
            for column in names.transition
        ]

    def of_moves(self, gate: np.ndarray) -> np.ndarray:
        """From (count, size) to (from, to, columns)."""
        shape = self.count, self.count, self.transition_columns
        return gate[:, self.specification.q :].reshape(shape).swapaxes(0, 1)

    def rearranged(self, rows: np.ndarray, order: np.ndarray) -> np.ndarray:
        first = rows.shape[-1] - self.count * self.transition_columns
        blocks = rows[..., first:].reshape(*rows.shape[:-1], self.count, -1)
        if self.specification.fixed:
            order = np.concatenate([order, np.full_like(order[..., :1], self.count - 1)], axis=-1)
        blocks = np.take_along_axis(blocks, order[..., None, :, None], axis=-2)
        return np.concatenate([rows[..., :first], blocks.reshape(*rows.shape[:-1], -1)], axis=-1)
