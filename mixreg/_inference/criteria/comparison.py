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
from ..fitted.alternatives import USUAL_SUSPECTS
from ..fitted.estimate import Estimate, kappas
from ..fitted.statistics import SHARE_ADVICE, TWIN_ADVICE
from .calibration import BestByShape, Calibration, by_first_needless, by_jump, by_slope
from .entries import DESCRIPTORS, Entry, cross_validate, described

_RULES = {"slope": by_slope, "jump": by_jump}
_RULE_NAMES = {"slope": "slope heuristic", "jump": "dimension jump"}
_WITHIN_REACH = 6.0  # of the pick's criterion: what a missed optimum commonly makes up
# In llf per parameter. Theory gives a needless one at least a half, and a search up to about 2.
_FLATTEST_CHANCE, _STEEPEST_CHANCE = 0.5, 5.0
_TOO_STEEP = (
    "The calibrated penalties mean little here: the larger models gain far more llf than chance "
    "would give, so they are not too large. Widen k_components, or use BIC."
)
_TOO_FLAT = (
    "The {} cannot be calibrated here: the larger models gain less llf than chance would give, "
    "for want of rows or because a penalty holds them back. Use BIC."
)
_FIXED = ("aic", "bic", "abic", "caic", "icl")
_CRITERIA = (*_FIXED, *_RULES, "cv")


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


def _calibrated(fit: Estimate, penalties: dict[str, float], notes: list[str]) -> Estimate:
    """With a selection's penalties, in place of an earlier one's."""
    notes = [note for note in fit.statistics.notes if note != _TOO_STEEP] + notes
    statistics = replace(fit.statistics, calibrated=penalties, notes=notes)
    return replace(fit, statistics=statistics, smaller_bic=None)


class Comparison:
    """The table of criteria, with their picks and the warnings about them."""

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
        for name in ("llf", *_FIXED):
            table[name] = np.array([own.get(name, math.nan) for own in values])
        self.units = next(fit for fit in fits if fit).statistics.units
        self.status = ["failed" if fit is None else fit.statistics.status for fit in fits]
        self._table = table  # plain columns: pandas would take as long as a small fit
        self.has_shape = shape is not None
        self.shape = np.array(table["dim"], dtype=float) if shape is None else shape
        self.best_by_shape = BestByShape.of(table["dim"], table["llf"], self.shape)
        self.calibrations: dict[str, Calibration] = {}
        self.uncalibrated: dict[str, str] = {}  # why a rule has no answer
        self.untrusted: dict[str, str] = {}  # why BIC's penalty stands in for a rule's
        for name in _RULES:
            try:
                self.calibrations[name] = self._calibration(name)
            except CalibrationError as error:
                self.uncalibrated[name] = str(error)
            table[name] = 2 * (self.kappa.get(name, math.nan) * self.shape - table["llf"])
        notes = [_TOO_STEEP] * (self.untrusted.get(str(criterion)) == _TOO_STEEP)
        self.estimates = [
            fit
            and _calibrated(
                fit, {n: float(c.kappa * size) for n, c in self.calibrations.items()}, notes
            )
            for fit, size in zip(fits, self.shape, strict=True)
        ]
        if criterion not in (*self.uncalibrated, "cv"):
            self._mark_pick(self.pick(criterion))

    def _calibration(self, name: str) -> Calibration:
        """A penalty shape of the user's gets the rule on the whole table, as it is."""
        models, found = self.best_by_shape, None
        if name == "slope" and not self.has_shape:
            found = by_first_needless(models, self.units)
        too_few = name == "slope" and not self.has_shape and found is None
        found = found or _RULES[name](models)
        gain = found.kappa_min * np.ptp(models.shape) / np.ptp(models.dim)
        if too_few or gain > _STEEPEST_CHANCE:
            cause = _TOO_STEEP
        elif gain < _FLATTEST_CHANCE:
            cause = _TOO_FLAT.format(_RULE_NAMES[name])
        else:
            return found
        if self.has_shape:
            return replace(found, doubts=(*found.doubts, cause))
        self.untrusted[name] = cause
        kappa_min, stand_in = self.kappa["bic"] / 2, "BIC's penalty stands in for it."
        return replace(
            found, selected=self.pick("bic"), kappa_min=kappa_min, doubts=(cause, stand_in)
        )

    def _mark_pick(self, pick: int) -> None:
        """Where K alone was compared, simpler explanations of the pick are worth a look."""
        ks, fit = np.array(self._table["k_components"]), self.estimates[pick]
        smaller = self._table["bic"][ks < ks[pick]]
        if fit and np.isfinite(smaller).any() and not self.varying():
            fit.smaller_bic = float(np.nanmin(smaller))

    @property
    def table(self) -> pd.DataFrame:
        """One row per model. Every criterion is -2 llf + 2 pen, so lower is better."""
        statistics = [fit.statistics if fit else None for fit in self.estimates]
        reached = pd.array([own and own.n_starts_at_best for own in statistics], "Int64")
        entropy = [own.entropy if own else math.nan for own in statistics]
        bics = np.where(np.isin(self.status, ("ok", "not converged")), self._table["bic"], np.inf)
        with np.errstate(invalid="ignore"):
            weights = np.exp((bics.min() - bics) / 2)
        smallest = [
            min((own.group_shares or own.shares)[: entry.k]) if own else math.nan
            for own, entry in zip(statistics, self.entries, strict=True)
        ]
        more = {"status": self.status, "starts_at_best": reached, "entropy": entropy}
        more |= {name: self._table[name] for name in ("abic", "caic")}
        more |= {"bic_weight": weights / weights.sum(), "smallest_share": smallest}
        return pd.DataFrame({n: own for n, own in self._table.items() if n not in more} | more)

    @property
    def kappa(self) -> dict[str, float]:
        """By criterion, the kappa in pen = kappa * dim (or the penalty shape)."""
        return kappas(self.units) | {name: own.kappa for name, own in self.calibrations.items()}

    def scores(self, criterion: str | float) -> np.ndarray:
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
        scores = self.scores(criterion)
        sound = np.where(np.array(self.status) == "degenerate", np.nan, scores)
        return int(np.nanargmin(scores if np.isnan(sound).all() else sound))

    def picks(self) -> dict[Any, int]:
        """The position that each criterion picks, for those that are known."""
        known = [
            name
            for name in _CRITERIA
            if name in self._table and name not in self.uncalibrated | self.untrusted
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
        pick, lowest = self.pick(criterion), int(np.nanargmin(self.scores(criterion)))
        ks, warnings = self._table["k_components"], []
        if ks[pick] == max(ks) and len(set(ks)) > 2:
            warnings.append(
                f"The criterion {criterion!r} picks the largest K tried, {ks[pick]}, so a larger "
                f"one may be better. Widen k_components. {USUAL_SUSPECTS}"
            )
        passed = self.estimates[lowest]
        # Twins score better as a matter of course, and cast no doubt on the pick.
        if lowest != pick and not (
            passed and passed.statistics.collapse.endswith((TWIN_ADVICE, SHARE_ADVICE))
        ):
            warnings.append(
                f"The criterion {criterion!r} passes over a degenerate fit that scores better "
                f"({self._name(lowest)}). Repeated, rounded or outlying responses cause this; "
                "min_variance lets such fits compete."
            )
        return warnings

    def _seen_once(self, criterion: str | float) -> list[str]:
        """A note, if the pick or a close rival rests on an optimum that one start reached."""
        scores, pick = self.scores(criterion), self.pick(criterion)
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
        """Failures and warnings, as `summary` prints them."""
        notes = self.failures()
        if self.criterion not in self.uncalibrated:
            notes += self._warnings(self.criterion) + self._seen_once(self.criterion)
            notes += self.picked(self.criterion).alternatives
        if "degenerate" in self.status:
            notes.append(
                "A degenerate fit has a collapsed component. It helps to calibrate kappa, but is "
                "picked only if no fit is sound."
            )
        trusted = (own for name, own in self.calibrations.items() if name not in self.untrusted)
        notes += dict.fromkeys(
            [*(each for own in trusted for each in own.doubts), *self.untrusted.values()]
        )
        return notes + list(self.uncalibrated.values())
