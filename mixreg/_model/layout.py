"""Where a model's parameters lie, and which of them are free.

Parameters are a matrix with one row per component: the family's blocks, then the gate. In the
engine's units that matrix is called `theta`; in the user's it is held by `Parameters`. One map,
`Layout.free`, numbers the free parameters of both, in the order of `params`.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._support.notes import Note
from .blocks import Block, ColumnNames, Label
from .conditioning import Conditioning
from .sample import Sample
from .specification import Specification

_IMAGINARY_STEP = 1e-30  # a complex step gives a derivative that is exact to rounding


class LogitDesign(NamedTuple):
    """One component's logit moves with these of `params`, at these rates in each row."""

    positions: np.ndarray
    design: np.ndarray


class Layout:
    """The blocks of a model with k components.

    Attributes
    ----------
    count : int
        The components with the fixed one, if there is one.
    free : ndarray
        (k, width): each entry's position among the free parameters, or -1 if it is fixed. Tied
        entries have the same position.
    either_side : dict
        By entry, the values that starts take in turn, where one would not do.
    experts, gate, means, scales : slice
        Parts of a row: the family's entries, the gate's, the mean's, and the log scales.
    of_gate_design : slice
        The gate's entries for the columns of a sample's z. A chain's moves follow them.
    """

    def __init__(self, specification: Specification, blocks: Sequence[Block], k: int) -> None:
        self.specification = specification
        self.k = k
        self.tied = specification.tied
        self.count = k + specification.fixed
        self.gate_block: Any = specification.membership.gate(specification, self.count)
        self.p, self.d, self.r = specification.p, specification.d, specification.r
        self.q = self.gate_block.size
        self.blocks = {block.name: block for block in (*blocks, self.gate_block)}
        sizes = [block.size for block in self.blocks.values()]
        self.starts = np.cumsum([0, *sizes])
        self.width = int(self.starts[-1])
        self._slices = dict(zip(self.blocks, map(slice, self.starts, self.starts[1:]), strict=True))
        self.means = self["mean"]
        self.gate = self["gate"]
        self.of_gate_design = slice(self.gate.start, self.gate.start + specification.q)
        self.experts = slice(0, self.gate.start)
        self.scales = slice(0, 0)
        self.free = np.full((k, self.width), -1)
        self.dim = 0
        for name in dict.fromkeys(["mean", "gate", *self.blocks]):
            block = self.blocks[name]
            numbers = self.blocks[name].free(k)
            self.free[:, self[name]] = np.where(numbers < 0, -1, self.dim + numbers)
            self.dim += int(numbers.max(initial=-1)) + 1
            if block.scale_count:
                self.scales = slice(self[name].stop - block.scale_count, self[name].stop)
        self.lower, self.upper = (self._by_entry(lambda b, j=j: b.bounds[j]) for j in (0, 1))  # type: ignore[misc]
        self.start = self._by_entry(lambda block: block.start)
        self.has_m_step = self._by_entry(lambda block: block.has_m_step)
        self.fixed_values = self._by_entry(lambda block: block.fixed_value)
        self.either_side = {
            self[name].start: b.other_starts for name, b in self.blocks.items() if b.other_starts
        }
        positions, firsts = np.unique(self.free, return_index=True)
        self._first_entries = firsts[positions >= 0]

    def _by_entry(self, value: Callable[[Block], Any]) -> np.ndarray:
        return np.concatenate([np.broadcast_to(value(b), b.size) for b in self.blocks.values()])

    def __getitem__(self, name: str) -> slice:
        """A block's part of a row, which is empty if the model lacks that block."""
        return self._slices.get(name, slice(0, 0))

    def positions(self, entries: slice, components: np.ndarray | slice = slice(None)) -> np.ndarray:
        """The free parameters that these entries of these components stand for, in order."""
        numbers = np.unique(self.free[components, entries])
        return numbers[numbers >= 0]

    @cached_property
    def effective_dim(self) -> float:
        """With each smooth counted by its degrees of freedom."""
        return self.dim - self.specification.penalty.smoothing.spared(self)

    @property
    def mean_positions(self) -> np.ndarray:
        """(k, p, d): where each coefficient is in `params`."""
        return self.free[:, self.means].reshape(self.k, self.p, self.d)

    @property
    def gate_positions(self) -> np.ndarray:
        """(count, q): where each coefficient is in `params`, or -1 for the reference's."""
        return self.gate_block.shaped(self.free[:, self.gate], -1)

    def logit_rows(self, theta: np.ndarray) -> np.ndarray:
        """(count, q): the gate of every component, in the engine's units."""
        return np.vstack([theta[:, self.gate], np.zeros((self.count - self.k, self.q))])

    def owned_by(self, components: np.ndarray, entries: slice) -> np.ndarray:
        """A mask of the free parameters in these entries that only the marked components use."""
        mask = np.zeros(self.dim, dtype=bool)
        mask[self.positions(entries, components)] = True
        mask[self.positions(entries, ~components)] = False
        return mask

    def labels(self, names: ColumnNames) -> list[Label]:
        """Those of the free parameters."""
        names = names._replace(
            predictors=self.specification.outputs(names.responses, reference=False)
        )
        in_rows = self.row_labels(names)
        rows, entries = np.divmod(self._first_entries, self.width)
        # Two rows show which entries are tied, even where the model has a single component.
        free = np.hstack([block.free(max(self.k, 2)) for block in self.blocks.values()])
        tied = ((free == free.max(axis=0)) | (free < 0)).all(axis=0) & ((free >= 0).sum(axis=0) > 1)
        owners = np.where((rows == 0) & (entries >= self.gate.start), self.k, rows).tolist()
        return [
            replace(in_rows[row][entry], component=None if tied[entry] else k)
            for row, entry, k in zip(rows, entries, owners, strict=True)
        ]

    def row_labels(self, names: ColumnNames) -> Sequence[Any]:
        """For each component, those of its entries."""
        return [[label for block in self.blocks.values() for label in block.labels(names)]] * self.k

    def flatten(self, matrix: np.ndarray) -> np.ndarray:
        """The free parameters of a matrix (k, width)."""
        return matrix.ravel()[self._first_entries]

    def placed(self, flat: np.ndarray) -> np.ndarray:
        """A matrix of zeros, with each value at the first entry of its free parameter."""
        matrix = np.zeros(self.k * self.width)
        matrix[self._first_entries] = flat
        return matrix.reshape(self.k, self.width)

    def with_ties(self, matrices: np.ndarray) -> np.ndarray:
        """Matrices (count, k, width) in which tied entries have the value of the first."""
        if self.dim == np.count_nonzero(self.free >= 0):
            return matrices
        firsts = matrices.reshape(len(matrices), -1)[:, self._first_entries]
        return np.where(self.free < 0, matrices, firsts[:, self.free])

    def from_flat(self, flat: np.ndarray) -> "Parameters":
        """The inverse of `Parameters.flat`."""
        return Parameters(self, np.where(self.free >= 0, flat[self.free], self.fixed_values))

    def from_blocks(self, values: Mapping[str, np.ndarray]) -> "Parameters":
        """Parameters from each block's shaped values, in the user's units."""
        parts = [block.flattened(np.asarray(values[name])) for name, block in self.blocks.items()]
        return Parameters(self, np.hstack(parts))

    def by_block(self, matrix: np.ndarray) -> dict[str, np.ndarray]:
        return {name: matrix[:, entries] for name, entries in self._slices.items()}

    def rows_to_user(
        self, theta: np.ndarray, conditioning: Conditioning, component: int | None = None
    ) -> np.ndarray:
        """Row by row. They are those of the components in turn, or all of this `component`."""
        engine = self.by_block(theta)
        return np.hstack([block.to_user(engine, conditioning) for block in self.blocks.values()])

    def rows_to_engine(self, matrix: np.ndarray, conditioning: Conditioning) -> np.ndarray:
        user = self.by_block(matrix)
        return np.hstack([block.to_engine(user, conditioning) for block in self.blocks.values()])

    def check(self, parameters: "Parameters", where: str) -> None:
        for name, block in self.blocks.items():
            block.check(parameters[name], where)

    def reordered(self, order: np.ndarray) -> "Layout":
        """Each component takes its smoothness along."""
        penalty = self.specification.penalty
        if not penalty.smoothing.learnt:
            return self
        changed = copy(self)
        penalty = penalty.with_smoothing(penalty.smoothing.reordered(order))
        changed.specification = replace(self.specification, penalty=penalty)
        return changed

    def rearranged(self, theta: np.ndarray, order: Sequence[int] | np.ndarray) -> np.ndarray:
        """Theta (k, width) with the components in `order`, which may repeat or leave out some."""
        return self.gate_block.rearranged(theta[order], np.asarray(order))

    def referenced(self, theta: np.ndarray) -> np.ndarray:
        """The same model, with zeros in the gate of the engine's reference."""
        theta = theta.copy()
        if self.count == self.k:
            theta[:, self.gate] -= theta[0, self.gate].copy()
        return theta

    def rebased(self, matrix: np.ndarray) -> np.ndarray:
        """From a gate against the fixed component to one against component 0, and also back."""
        if self.count > self.k:
            first = matrix[0, self.gate]
            matrix = matrix.copy()
            matrix[:, self.gate] -= first
            matrix[0, self.gate] = -first
        return matrix

    def to_parameters(self, theta: np.ndarray, conditioning: Conditioning) -> "Parameters":
        """Theta in the user's units."""
        return self.from_flat(
            self.flatten(self.rebased(self.rows_to_user(self.referenced(theta), conditioning)))
        )

    def to_theta(self, parameters: "Parameters", conditioning: Conditioning) -> np.ndarray:
        """The inverse of `to_parameters`. Raises LinAlgError if a covariance is not definite."""
        matrix = self.rebased(parameters.matrix)
        return np.ascontiguousarray(self.rows_to_engine(matrix, conditioning))

    def jacobian(self, theta: np.ndarray, conditioning: Conditioning) -> np.ndarray:
        """The derivatives of `params` (rows) in the engine's free parameters (columns)."""
        matrix = np.zeros((self.dim + 1, self.dim + 1))  # fixed entries land in the last of each
        components, entries = np.divmod(self._first_entries, self.width)
        for k, row in enumerate(theta):
            stepped = row + 1j * _IMAGINARY_STEP * np.eye(self.width)
            slopes = self.rows_to_user(stepped, conditioning, k).imag.T / _IMAGINARY_STEP
            positions = np.flatnonzero(components == k)
            np.add.at(matrix, np.ix_(positions, self.free[k]), slopes[entries[positions]])
        if self.count > self.k:  # as in `rebased`
            first = matrix[self.free[0, self.gate]]
            matrix[self.free[:, self.gate]] -= first
            matrix[self.free[0, self.gate]] = -first
        return matrix[:-1, :-1]


@dataclass(frozen=True)
class Parameters:
    """A model's parameters in the user's units. `parameters["mean"]` is that block, shaped."""

    layout: Layout
    matrix: np.ndarray

    def __getitem__(self, name: str) -> np.ndarray:
        return self.layout.blocks[name].shaped(self.matrix[:, self.layout[name]].copy())

    @property
    def dim(self) -> float:
        """The free parameters, with any that `flat` leaves out."""
        return self.layout.effective_dim

    @property
    def prior(self) -> str | None:
        """The one under which they were estimated."""
        return self.layout.specification.penalty.prior

    @property
    def holds_gate(self) -> bool:
        """Whether `flat` has the gate. If not, it was profiled out, and weights have no errors."""
        return True

    @property
    def counts(self) -> dict[str, int]:
        """What else the fit chose, by its name in a table."""
        return {}

    @property
    def remarks(self) -> list[Note]:
        """On what the errors leave out."""
        return []

    def gate_table(self, columns: Sequence[str], components: pd.Index) -> pd.DataFrame:
        """Gate columns by components."""
        return pd.DataFrame(self["gate"].T[: len(columns)], list(columns), components)

    def get(self, name: str, absent: np.ndarray) -> np.ndarray:
        """A block, or `absent` if the model lacks it."""
        return self[name] if name in self.layout.blocks else absent

    def predictors(self, sample: Sample) -> np.ndarray:
        """(k, rows, p): the linear predictors, without any offset."""
        return sample.x @ self["mean"]

    def stretch(self, sample: Sample) -> np.ndarray | float:
        """(k, rows): a factor on the spread of the laws that have a scale."""
        return 1.0

    def logits(self, sample: Sample) -> np.ndarray:
        """(count, rows): the logarithms of the weights, up to a constant in each row."""
        return self.layout.specification.membership.logits(self, sample)

    def logit_designs(self, sample: Sample) -> list[LogitDesign]:
        """For each component, the derivatives of those."""
        return self.layout.specification.membership.logit_designs(self, sample)

    def flat(self) -> np.ndarray:
        """The free parameters, in the order of `params`."""
        return self.layout.flatten(self.matrix)

    def check(self, where: str) -> None:
        """Raise unless these are the parameters of a density."""
        self.layout.check(self, where)

    def reordered(self, order: np.ndarray) -> "Parameters":
        """The same density, in which component j is the old order[j]."""
        layout = self.layout.reordered(order)
        matrix = layout.rearranged(layout.rebased(self.matrix), order)
        return Parameters(layout, layout.rebased(layout.referenced(matrix)))
