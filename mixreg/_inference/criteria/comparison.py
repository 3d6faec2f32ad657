"""A fitted collection, and what each criterion picks from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._support.caller import warn
from ..._support.checks import one_of, real_number
from ...exceptions import CalibrationError, CalibrationWarning, FitError, SelectionWarning
from ..fitted.estimate import Estimate
from ..fitted.statistics import TWIN_ADVICE
from .calibration import BestByShape, Calibration, by_jump, by_slope
from .entries import DESCRIPTORS, Entry, cross_validate, described

_RULES = {"slope": by_slope, "jump": by_jump}
_WITHIN_REACH = 6.0  # of the pick's criterion: what a missed optimum commonly makes up
_STEEPEST_CHANCE = 5.0  # in llf per parameter: needless components gain 1 to 2
_TOO_STEEP = (
    "The calibrated penalties mean little here: the larger models gain far more llf than chance "
    "would give, so they are not too large. Widen k_components, or use BIC."
)
_CRITERIA = ("aic", "bic", "icl", *_RULES, "cv")


def checked_criterion(criterion: Any) -> str | float:
    if isinstance(criterion, str):
        return one_of(criterion, "criterion", _CRITERIA)
    return real_number(criterion, "A criterion that is not a name", zero=True)


@dataclass(frozen=True)
class Folding:
    """How to cross-validate, should anyone ask."""

    folds: int
    entropy: int
    n_jobs: int | None
    progress: bool | None


def _calibrated(fit: Estimate, penalties: dict[str, float], doubts: list[str]) -> Estimate:
    """With a selection's penalties, in place of an earlier one's."""
    notes = [note for note in fit.statistics.notes if note != _TOO_STEEP] + doubts
    return replace(fit, statistics=replace(fit.statistics, calibrated=penalties, notes=notes))


class Comparison:
    """The table of criteria, with their picks and the doubts about them."""

    def __init__(
        self,
        entries: Sequence[Entry],
        criterion: str | float,
        shape: np.ndarray | None,
        folding: Folding,
    ) -> None:
        self.criterion, self.entries, self.folding = criterion, entries, folding
        fits, table = [entry.estimate for entry in entries], described(entries)
        values = [fit.criteria | {"llf": fit.statistics.llf} if fit else {} for fit in fits]
        for name in ("llf", "aic", "bic", "icl"):
            table[name] = np.array([own.get(name, math.nan) for own in values])
        self.has_shape = shape is not None
        self.shape = np.array(table["dim"], dtype=float) if shape is None else shape
        self.best_by_shape = BestByShape.of(table["dim"], table["llf"], self.shape)
        self.calibrations: dict[str, Calibration] = {}
        self.uncalibrated: dict[str, str] = {}
        penalties, doubts = {}, []
        for name, rule in _RULES.items():
            try:
                found = rule(self.best_by_shape)
                if self._is_too_steep(found):
                    found, doubts = replace(found, doubts=(*found.doubts, _TOO_STEEP)), [_TOO_STEEP]
                self.calibrations[name], penalties[name] = found, found.kappa * self.shape
            except CalibrationError as error:
                self.uncalibrated[name] = str(error)
            table[name] = 2 * (penalties.get(name, math.nan) - table["llf"])
        self.status = ["failed" if fit is None else fit.statistics.status for fit in fits]
        self._table = table  # plain columns: pandas would take as long as a small fit
        self.estimates = [
            fit and _calibrated(fit, {name: float(p[i]) for name, p in penalties.items()}, doubts)
            for i, fit in enumerate(fits)
        ]

    def _is_too_steep(self, found: Calibration) -> bool:
        models = self.best_by_shape
        return found.kappa_min * np.ptp(models.shape) > _STEEPEST_CHANCE * np.ptp(models.dim)

    @property
    def table(self) -> pd.DataFrame:
        """One row per model. Every criterion is -2 llf + 2 pen, so lower is better."""
        statistics = [fit and fit.statistics for fit in self.estimates]
        reached = pd.array([own and own.n_starts_at_best for own in statistics], "Int64")
        entropy = [own.entropy if own else math.nan for own in statistics]
        more = {"status": self.status, "starts_at_best": reached, "entropy": entropy}
        return pd.DataFrame(self._table | more)

    @property
    def kappa(self) -> dict[str, float]:
        """By criterion, the kappa in pen = kappa * dim (or the penalty shape)."""
        units = next(fit for fit in self.estimates if fit).statistics.units
        calibrated = {name: found.kappa for name, found in self.calibrations.items()}
        return {"aic": 1.0, "bic": math.log(units) / 2} | calibrated

    def _scores(self, criterion: str | float) -> np.ndarray:
        if not isinstance(criterion, str):
            return 2 * (criterion * self.shape - self._table["llf"])
        if criterion in self.uncalibrated:
            raise CalibrationError(self.uncalibrated[criterion])
        if criterion == "cv" and "cv" not in self._table:
            found = cross_validate(self.entries, **vars(self.folding))
            if np.isnan(found["cv"]).all():
                raise FitError("No model could be fitted on every fold. Raise cv_folds.")
            self._table = self._table | found
        return self._table[criterion]

    def pick(self, criterion: str | float) -> int:
        """A degenerate fit wins only where none is sound."""
        scores = self._scores(criterion)
        sound = np.where(np.array(self.status) == "degenerate", np.nan, scores)
        return int(np.nanargmin(scores if np.isnan(sound).all() else sound))

    def picks(self) -> dict[Any, int]:
        """The position that each criterion picks, for those that are known."""
        known = [
            name for name in _CRITERIA if name in self._table and name not in self.uncalibrated
        ]
        given = [] if isinstance(self.criterion, str) else [self.criterion]
        criteria: list[str | float] = [*known, *given]
        return {criterion: self.pick(criterion) for criterion in criteria}

    def picked(self, criterion: str | float) -> Estimate:
        fit = self.estimates[self.pick(criterion)]
        assert fit is not None
        return fit

    def descriptors(self) -> list[str]:
        return [name for name in DESCRIPTORS if name in self._table]

    def varying(self) -> list[str]:
        """The descriptors in which the models differ."""
        return [name for name in self.descriptors() if len(set(self._table[name])) > 1]

    def caption(self, name: str, position: int) -> str:
        """A model's descriptor as text that stands on its own."""
        value = self._table[name][position]
        return value if isinstance(value, str) and value else f"{name}={value or None}"

    def _name(self, position: int) -> str:
        texts = [self.caption(name, position) for name in self.varying()]
        return ", ".join([f"K = {self.entries[position].k}", *texts])

    def failures(self) -> list[str]:
        failed = [i for i, entry in enumerate(self.entries) if entry.estimate is None]
        if not failed:
            return []
        first = f"({self._name(failed[0])}): {self.entries[failed[0]].failure}"
        return [f"{len(failed)} of {len(self.entries)} models failed. The first {first}"]

    def _warnings(self, criterion: str | float) -> list[str]:
        """About what this criterion picks."""
        pick, lowest = self.pick(criterion), int(np.nanargmin(self._scores(criterion)))
        ks, doubts = self._table["k_components"], []
        if ks[pick] == max(ks) and len(set(ks)) > 2:
            doubts.append(
                f"The criterion {criterion!r} picks the largest K tried, {ks[pick]}, so a larger "
                "one may be better. Widen k_components."
            )
        passed = self.estimates[lowest]
        # Twins score better as a matter of course, and cast no doubt on the pick.
        if lowest != pick and not (passed and passed.statistics.collapse.endswith(TWIN_ADVICE)):
            doubts.append(
                f"The criterion {criterion!r} passes over a degenerate fit that scores better "
                f"({self._name(lowest)}). Repeated, rounded or outlying responses cause this; "
                "min_variance lets such fits compete."
            )
        return doubts

    def _seen_once(self, criterion: str | float) -> list[str]:
        """A note, if the pick or a close rival rests on an optimum that one start reached."""
        scores, pick = self._scores(criterion), self.pick(criterion)
        unsure = [
            self._name(i)
            for i, fit in enumerate(self.estimates)
            if fit and fit.statistics.seen_once and abs(scores[i] - scores[pick]) < _WITHIN_REACH
        ]
        note = (
            f"The pick depends on an optimum that no second start reached ({'; '.join(unsure)}), "
            "so another seed may change it. Raise effort, and see whether it does."
        )
        return [note] * bool(unsure)

    def warn(self, criterion: str | float, *more: str) -> None:
        if criterion in self.uncalibrated:
            warn(CalibrationWarning, self.uncalibrated[str(criterion)])
            warn(SelectionWarning, *more)
            return
        if criterion in self.calibrations:
            warn(CalibrationWarning, *self.calibrations[str(criterion)].doubts)
        warn(SelectionWarning, *more, *self._warnings(criterion))
        self.picked(criterion).statistics.warn()

    @property
    def notes(self) -> list[str]:
        """Failures and doubts, as `summary` prints them."""
        notes = self.failures()
        if self.criterion not in self.uncalibrated:
            notes += self._warnings(self.criterion) + self._seen_once(self.criterion)
        if "degenerate" in self.status:
            notes.append(
                "A degenerate fit has a collapsed component. It helps to calibrate kappa, but is "
                "picked only if no fit is sound."
            )
        notes += dict.fromkeys(
            each for found in self.calibrations.values() for each in found.doubts
        )
        return notes + list(self.uncalibrated.values())
