"""A fitted collection, and what each criterion picks from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._families import allows
from ..._support.caller import warn
from ..._support.checks import one_of, real_number
from ..._support.notes import Kind, Note, ranked, remark
from ...exceptions import CalibrationError, CalibrationWarning, FitError, SelectionWarning
from ..fitted.alternatives import usual_suspects
from ..fitted.estimate import Choice, Estimate, kappas
from .calibration import BestByShape, Calibration, by_first_needless, by_jump, by_slope
from .entries import DESCRIPTORS, Entry, cross_validate, described
from .rivals import rivals_of

_RULES = {"slope": by_slope, "jump": by_jump}
_RULE_NAMES = {"slope": "slope heuristic", "jump": "dimension jump"}
_WITHIN_REACH = 6.0  # of the pick's criterion: what a missed optimum commonly makes up
# In llf per parameter. Theory gives a needless one at least a half, and a search up to about 2.
_FLATTEST_CHANCE = 0.5
_STEEPEST_CHANCE = 5.0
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


def _calibrated(fit: Estimate, penalties: dict[str, float]) -> Estimate:
    """With a selection's penalties, in place of all that an earlier one added."""
    return replace(fit, statistics=replace(fit.statistics, calibrated=penalties), choice=None)


class Comparison:
    """The table of criteria, with their picks and the warnings about them."""

    def __init__(
        self,
        entries: Sequence[Entry],
        criterion: str | float,
        shape: np.ndarray | None,
        folding: Folding,
    ) -> None:
        self.criterion = criterion
        self.entries = entries
        self.folding = folding
        fits = [entry.estimate for entry in entries]
        table = described(entries)
        values = [fit.criteria | {"llf": fit.statistics.llf} if fit else {} for fit in fits]
        for name in ("llf", *_FIXED):
            table[name] = np.array([value.get(name, math.nan) for value in values])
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
        self.estimates = [
            fit
            and _calibrated(fit, {n: float(c.kappa * size) for n, c in self.calibrations.items()})
            for fit, size in zip(fits, self.shape, strict=True)
        ]
        self._picked: dict[str | float, Estimate] = {}

    def _calibration(self, name: str) -> Calibration:
        """A penalty shape of the user's gets the rule on the whole table, as it is."""
        models = self.best_by_shape
        found = None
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
        kappa_min = self.kappa["bic"] / 2
        stand_in = "BIC's penalty stands in for it."
        return replace(
            found, selected=self.pick("bic"), kappa_min=kappa_min, doubts=(cause, stand_in)
        )

    @property
    def table(self) -> pd.DataFrame:
        """One row per model. Every criterion is -2 llf + 2 pen, so lower is better."""
        statistics = [fit.statistics if fit else None for fit in self.estimates]
        reached = pd.array([facts and facts.n_starts_at_best for facts in statistics], "Int64")
        entropy = [facts.entropy if facts else math.nan for facts in statistics]
        bics = np.where(np.isin(self.status, ("ok", "not converged")), self._table["bic"], np.inf)
        with np.errstate(invalid="ignore"):
            weights = np.exp((bics.min() - bics) / 2)
        smallest = [
            min(facts.unit_shares[: entry.k]) if facts else math.nan
            for facts, entry in zip(statistics, self.entries, strict=True)
        ]
        more = {"status": self.status, "starts_at_best": reached, "entropy": entropy}
        more |= {name: self._table[name] for name in ("abic", "caic")}
        more |= {"bic_weight": weights / weights.sum(), "smallest_share": smallest}
        priors = [fit.density.parameters.prior if fit else None for fit in self.estimates]
        more["prior"] = pd.Series(priors, dtype=object)
        return pd.DataFrame(
            {n: column for n, column in self._table.items() if n not in more} | more
        )

    @property
    def kappa(self) -> dict[str, float]:
        """By criterion, the kappa in pen = kappa * dim (or the penalty shape)."""
        return kappas(self.units) | {
            name: calibration.kappa for name, calibration in self.calibrations.items()
        }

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

    def fit_picked(self, criterion: str | float) -> Estimate:
        """As it was fitted, with its model taken as given."""
        fit = self.estimates[self.pick(criterion)]
        assert fit is not None
        return fit

    def picked(self, criterion: str | float) -> Estimate:
        """With its rivals, and the cautions about this choice."""
        if criterion not in self._picked:
            fit = self.fit_picked(criterion)
            ks = np.array(self._table["k_components"])
            smaller = self._table["bic"][ks < fit.density.layout.k]
            choice = Choice(
                rivals_of(fit, [each for each in self.estimates if each]),
                self._on_the_choice(criterion),
                float(np.nanmin(smaller, initial=np.inf))
                if np.isfinite(smaller).any()
                else -math.inf,
            )
            self._picked[criterion] = replace(fit, choice=choice)
        return self._picked[criterion]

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

    def _passed_over(self, criterion: str | float) -> list[Note]:
        lowest = int(np.nanargmin(self.scores(criterion)))
        passed = self.estimates[lowest]
        # Twins score better as a matter of course, and cast no doubt on the pick.
        if (
            lowest == self.pick(criterion)
            or not passed
            or passed.statistics.has_note(Kind.REDUNDANT)
        ):
            return []
        finding = (
            f"The criterion {criterion!r} passes over a degenerate fit that scores better "
            f"({self._name(lowest)})."
        )
        advice = "Repeated, rounded or outlying responses cause this"
        has_floor = allows(passed.density.layout.specification, "min_variance")
        advice += "; min_variance lets such fits compete." if has_floor else "."
        return [Note(Kind.DOUBTFUL_CHOICE, finding, advice, warns=True)]

    def _on_the_choice(self, criterion: str | float) -> list[Note]:
        fit = self.fit_picked(criterion)
        ks = self._table["k_components"]
        k = fit.density.layout.k
        notes = self._passed_over(criterion)
        if k == max(ks) and len(set(ks)) > 2:
            finding = (
                f"The criterion {criterion!r} picks the largest K tried, {k}, so a larger one may "
                "be better."
            )
            advice = f"Widen k_components. {usual_suspects(fit.density.layout.specification)}"
            notes.insert(0, Note(Kind.DOUBTFUL_CHOICE, finding, advice, warns=True))
        if self.untrusted.get(str(criterion)) == _TOO_STEEP:
            notes.append(Note(Kind.DOUBTFUL_CHOICE, _TOO_STEEP))
        if (fewer := ks[self.pick("icl")]) < k:
            finding = (
                f"The components overlap so much that ICL picks K = {fewer} (the entropy is "
                f"{fit.statistics.entropy:.2f}), so some are hard to tell apart as classes."
            )
            notes.append(Note(Kind.BLURRED, finding))
        return notes

    def _seen_once(self, criterion: str | float) -> list[Note]:
        """A note, if the pick or a close rival rests on an optimum that one start reached."""
        scores = self.scores(criterion)
        pick = self.pick(criterion)
        unsure = [
            self._name(i)
            for i, fit in enumerate(self.estimates)
            if fit and fit.statistics.seen_once and abs(scores[i] - scores[pick]) < _WITHIN_REACH
        ]
        finding = (
            f"The pick depends on an optimum that no second start reached ({'; '.join(unsure)}), "
            "so another seed may change it."
        )
        advice = "Raise effort, and see whether it does."
        return [Note(Kind.DOUBTFUL_SEARCH, finding, advice)] if unsure else []

    def warn(self, criterion: str | float, *more: str) -> None:
        if criterion in self.uncalibrated:
            warn(CalibrationWarning, self.uncalibrated[str(criterion)])
            warn(SelectionWarning, *more)
            return
        if criterion in self.calibrations:
            warn(CalibrationWarning, *self.calibrations[str(criterion)].doubts)
        pick = self.picked(criterion)
        warn(
            SelectionWarning,
            *more,
            *pick.texts(note for note in ranked(pick.cautions) if note.warns),
        )
        pick.statistics.warn()

    def cautions(self) -> list[Note]:
        """Those about the pick, which every table of the selection carries."""
        if self.criterion in self.uncalibrated:
            return []
        pick = self.picked(self.criterion)
        notes = [*pick.statistics.notes, *pick.cautions]
        notes = [
            note for note in notes if note.kind.is_caution and note.kind is not Kind.DOUBTFUL_SEARCH
        ]
        return ranked([*pick.filled_in(notes), *self._seen_once(self.criterion)])

    @property
    def notes(self) -> list[Note]:
        """Failures and cautions, as `summary` prints them."""
        texts = []
        if "degenerate" in self.status:
            texts.append(
                "A degenerate fit has a collapsed component. It helps to calibrate kappa, but is "
                "picked only if no fit is sound."
            )
        for name, calibration in self.calibrations.items():
            texts += [self.untrusted[name]] if name in self.untrusted else calibration.doubts
        cautions = [
            *(Note(Kind.DOUBTFUL_CHOICE, text) for text in self.failures()),
            *self.cautions(),
        ]
        said = {note.finding for note in cautions}
        texts = [text for text in [*texts, *self.uncalibrated.values()] if text not in said]
        return ranked([*cautions, *map(remark, texts)])
