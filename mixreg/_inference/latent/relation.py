"""What the components say of outside variables: estimates, and the contrasts between components."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..._families.combinations import THREE_STEPS, check_options
from ..._formula.encoding.design import Design
from ..._support.checks import one_of
from ..._support.notes import Kind, Note, ranked, remark
from ..errors.bands import Band, Range
from ..fitted.estimate import Estimate
from .three_step import METHODS, Solution
from .units import TrainingUnits

_LOW_ENTROPY = 0.5  # under it, the corrections lose their accuracy


class Estimates(NamedTuple):
    values: pd.Series
    root: np.ndarray  # of their covariance, with NaN in the row of a value that has no error

    def band(self, within: Range = Range()) -> Band:  # noqa: B008
        return Band(self.values.to_numpy(), np.linalg.norm(self.root, axis=1), within)

    def combined(self, matrix: np.ndarray, index: pd.Index) -> "Estimates":
        root = matrix @ np.nan_to_num(self.root)
        root[(matrix != 0) @ np.isnan(self.root).any(axis=1)] = np.nan
        return Estimates(pd.Series(matrix @ self.values.to_numpy(), index), root)


class Curves(NamedTuple):
    """The probability of no event yet, for each component in turn at each time."""

    times: np.ndarray
    band: Band


@dataclass(frozen=True)
class Relation:
    """`tested` is on the link's scale, and has the names that a hypothesis uses."""

    title: str
    about: Mapping[str, str]
    components: pd.Index
    reported: Estimates
    tested: Estimates
    places: Mapping[str, Sequence[int]]  # by column: each component's in `tested`, or -1 for zero
    terms: Mapping[str, Sequence[str]]  # those in which components may differ, with their columns
    design: Design
    notes: list[Note]
    nobs: int
    n_dropped: int
    outcome: str = ""
    statistic: str = ""  # what is reported of a bare outcome, such as its mean
    ratio: str = ""  # what the exponential of a coefficient is, if anything
    range: Range = Range()
    curves: Curves | None = None

    def _gap(self, column: str, k: int, other: int) -> np.ndarray:
        row = np.zeros(len(self.tested.values) + 1)
        row[self.places[column][k]] += 1.0
        row[self.places[column][other]] -= 1.0
        return row[:-1]

    def against_first(self, term: str | None) -> Estimates:
        """The gaps to the first component, in one term or in all."""
        if not self.terms:
            raise ValueError("There is no predictor to test. Give one, as in '~ age'.")
        chosen = self.terms if term is None else [one_of(term, "term", self.terms)]
        columns = [column for name in chosen for column in self.terms[name]]
        gaps = [self._gap(name, k, 0) for name in columns for k in range(1, len(self.components))]
        return self.tested.combined(np.array(gaps), pd.RangeIndex(len(gaps)))

    def pairs(self) -> Estimates:
        """Each later component less each earlier one, in every column that they do not share."""
        columns = [name for name, places in self.places.items() if len(set(places)) > 1]
        keys = [
            (k, other, column)
            for other, k in combinations(range(len(self.components)), 2)
            for column in columns
        ]
        index = pd.MultiIndex.from_tuples(
            [(self.components[k], self.components[other], column) for k, other, column in keys],
            names=["component", "against", "term"],
        )
        gaps = np.array([self._gap(column, k, other) for k, other, column in keys])
        return self.tested.combined(gaps, index if len(columns) > 1 else index.droplevel("term"))


def units_of(estimate: Estimate, method: str, purpose: str) -> TrainingUnits:
    one_of(method, "method", METHODS)
    if len(estimate.components) < 2:
        raise ValueError(f"{purpose} compares components, and the fit has one. Fit at least two.")
    check_options(estimate.density.layout.specification, [THREE_STEPS])
    return TrainingUnits(estimate, purpose)


def notes_and_counts(
    units: TrainingUnits, seen: np.ndarray, solution: Solution, notes: Sequence[Note]
) -> tuple[list[Note], int, int]:
    """With those that any relation may need; and the units that were used and left out."""
    copies = units.sample.unit_copies
    statistics = units.estimate.statistics
    used = round(copies[seen].sum())
    allowing = "The errors allow for the uncertainty of the components and of the classification."
    notes = [*notes, remark(allowing)]
    if dropped := round(copies.sum()) - used:
        kind = statistics.unit_name
        notes.append(
            remark(f"{dropped} {kind} with a missing value are left out of this step only.")
        )
    if solution.has_prior:
        notes.append(
            remark("The data say little on some of these values, so a weak prior holds them up.")
        )
    if solution.flat.size:
        finding = "A value without an error has run off to a boundary, or the data do not fix it."
        notes.append(Note(Kind.NO_ERROR, finding))
    if statistics.entropy < _LOW_ENTROPY:
        finding = f"With an entropy of {statistics.entropy:.2f}, the correction itself is unsteady."
        notes.append(Note(Kind.BLURRED, finding))
    if statistics.status != "ok":
        finding = f"The fit is {statistics.status}, and so nothing here can be trusted."
        notes.append(Note(Kind.DEGENERATE, finding))
    return ranked([*notes, *units.estimate.carried_cautions()]), used, dropped
