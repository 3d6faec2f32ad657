"""A fitted collection, and what each criterion picks from it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._caller import warn
from .._checks import entropy_of, one_of, real_number, resample_count
from .._inference.outcomes import LikelihoodRatioResults
from .._inference.resampling import LikelihoodRatio, replicates
from .._parallel import working
from .._setup import checked_k
from ..exceptions import (
    CalibrationError,
    CalibrationWarning,
    DegenerateFitWarning,
    FitError,
    SelectionWarning,
)
from ..results import MixtureResults
from .averaging import AveragedDensity
from .calibration import Calibration, Ladder, by_jump, by_slope
from .entries import DESCRIPTORS, Entry, chain_of, cross_validate, described

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .._report.tables import Summary

_RULES = {"slope": by_slope, "jump": by_jump}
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


class ModelSelection:
    """The fits of a collection of models, as `select_model` returns them.

    Attributes
    ----------
    results : list of MixtureResults or None
        The fits in the order of `table`, with None where one failed.
    criterion : str or float
        The criterion behind `best`.
    calibrations : dict
        The `Calibration` of "slope" and of "jump", where they could be calibrated.
    """

    def __init__(
        self,
        entries: Sequence[Entry],
        criterion: str | float,
        shape: np.ndarray | None,
        folding: Folding,
    ) -> None:
        self.criterion, self._entries, self._folding = criterion, entries, folding
        fits, table = [entry.results for entry in entries], described(entries)
        for name in ("llf", "aic", "bic", "icl"):
            table[name] = np.array(
                [math.nan if fit is None else getattr(fit, name) for fit in fits]
            )
        self._has_shape = shape is not None
        self._shape = np.array(table["dim"], dtype=float) if shape is None else shape
        self._ladder = Ladder.of(table["dim"], table["llf"], self._shape)
        self.calibrations: dict[str, Calibration] = {}
        self._uncalibrated: dict[str, str] = {}
        penalties = {}
        for name, rule in _RULES.items():
            try:
                self.calibrations[name] = rule(self._ladder)
                penalties[name] = self.calibrations[name].kappa * self._shape
            except CalibrationError as error:
                self._uncalibrated[name] = str(error)
            table[name] = 2 * (penalties.get(name, math.nan) - table["llf"])
        self._status = ["failed" if fit is None else fit.status for fit in fits]
        self._table = table  # plain columns: pandas would take as long as a small fit
        self.results = [
            fit and fit._with_penalties({name: float(pen[i]) for name, pen in penalties.items()})
            for i, fit in enumerate(fits)
        ]

    def __repr__(self) -> str:
        return f"<ModelSelection of {len(self._entries)} models; see summary()>"

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    @property
    def table(self) -> pd.DataFrame:
        """One row per model. Every criterion is -2 llf + 2 pen, so lower is better."""
        return pd.DataFrame(self._table | {"status": self._status})

    @property
    def kappa(self) -> dict[str, float]:
        """By criterion, the kappa in pen = kappa * dim (or the penalty shape)."""
        units = next(fit for fit in self.results if fit)._units
        calibrated = {name: found.kappa for name, found in self.calibrations.items()}
        return {"aic": 1.0, "bic": math.log(units) / 2} | calibrated

    def _scores(self, criterion: str | float) -> np.ndarray:
        if not isinstance(criterion, str):
            return 2 * (criterion * self._shape - self._table["llf"])
        if criterion in self._uncalibrated:
            raise CalibrationError(self._uncalibrated[criterion])
        if criterion == "cv" and "cv" not in self._table:
            found = cross_validate(self._entries, **vars(self._folding))
            if np.isnan(found["cv"]).all():
                raise FitError("No model could be fitted on every fold. Raise cv_folds.")
            self._table = self._table | found
        return self._table[criterion]

    def _pick(self, criterion: str | float) -> int:
        """A degenerate fit wins only where none is sound."""
        scores = self._scores(criterion)
        sound = np.where(np.array(self._status) == "degenerate", np.nan, scores)
        return int(np.nanargmin(scores if np.isnan(sound).all() else sound))

    def _picks(self) -> dict[Any, int]:
        known = [
            name for name in _CRITERIA if name in self._table and name not in self._uncalibrated
        ]
        given = [] if isinstance(self.criterion, str) else [self.criterion]
        criteria: list[str | float] = [*known, *given]
        return {criterion: self._pick(criterion) for criterion in criteria}

    def _fit(self, criterion: str | float) -> MixtureResults:
        fit = self.results[self._pick(criterion)]
        assert fit is not None
        return fit

    def _descriptors(self) -> list[str]:
        return [name for name in DESCRIPTORS if name in self._table]

    def _varying(self) -> list[str]:
        return [name for name in self._descriptors() if len(set(self._table[name])) > 1]

    def _name(self, position: int) -> str:
        texts = [self._table[name][position] for name in self._varying()]
        return ", ".join([f"K = {self._entries[position].k}", *texts])

    def _failures(self) -> list[str]:
        failed = [i for i, entry in enumerate(self._entries) if entry.results is None]
        if not failed:
            return []
        first = f"({self._name(failed[0])}): {self._entries[failed[0]].failure}"
        return [f"{len(failed)} of {len(self._entries)} models failed. The first {first}"]

    def _doubts(self, criterion: str | float) -> list[str]:
        """About what this criterion picks."""
        pick, lowest = self._pick(criterion), int(np.nanargmin(self._scores(criterion)))
        ks, doubts = self._table["k_components"], []
        if ks[pick] == max(ks) and len(set(ks)) > 2:
            doubts.append(
                f"The criterion {criterion!r} picks the largest K tried, {ks[pick]}, so a larger "
                "one may be better. Widen k_components."
            )
        if lowest != pick:
            doubts.append(
                f"The criterion {criterion!r} passes over a degenerate fit that scores better "
                f"({self._name(lowest)}). Repeated, rounded or outlying responses cause this; "
                "min_variance lets such fits compete."
            )
        return doubts

    def _warn(self, criterion: str | float, *more: str) -> None:
        if criterion in self._uncalibrated:
            warn(CalibrationWarning, self._uncalibrated[str(criterion)])
            warn(SelectionWarning, *more)
            return
        if criterion in self.calibrations:
            warn(CalibrationWarning, *self.calibrations[str(criterion)].doubts)
        warn(SelectionWarning, *more, *self._doubts(criterion))
        self._fit(criterion)._warn()

    @property
    def notes(self) -> list[str]:
        """Failures and doubts, as `summary` prints them."""
        notes = self._failures()
        if self.criterion not in self._uncalibrated:
            notes += self._doubts(self.criterion)
        if "degenerate" in self._status:
            notes.append(
                "A degenerate fit has a collapsed component. It helps to calibrate kappa, but is "
                "picked only if no fit is sound."
            )
        notes += [doubt for found in self.calibrations.values() for doubt in found.doubts]
        return notes + list(self._uncalibrated.values())

    @property
    def best(self) -> MixtureResults:
        """The fit that `criterion` picks."""
        return self._fit(self.criterion)

    def best_by(self, criterion: str | float) -> MixtureResults:
        """The fit that another criterion picks, with a warning if that choice is doubtful.

        Parameters
        ----------
        criterion : {"aic", "bic", "icl", "slope", "jump", "cv"} or float
            A number is the kappa in pen = kappa * dim (or the penalty shape). "cv" runs the
            cross-validation on first use, and adds its columns to `table`.

        Returns
        -------
        MixtureResults
        """
        criterion = checked_criterion(criterion)
        fit = self._fit(criterion)
        self._warn(criterion)
        return fit

    def summary(self) -> "Summary":
        """Every model under every criterion, with each criterion's pick and kappa.

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        from .._report.selection_summary import summarise

        return summarise(self)

    def summary_frame(self) -> pd.DataFrame:
        """`table`, with the criteria that pick each model in the column `picked_by`."""
        picks = self._picks()
        names = [
            ", ".join(str(c) for c in picks if picks[c] == i) for i in range(len(self.results))
        ]
        return self.table.assign(picked_by=names)

    def plot(self) -> "Figure":
        """The criteria across K and, where calibrated, the slope fit and the dimension jump."""
        from .._report.selection_plot import draw

        return draw(self)

    def average(self, temperature: float = 10.0) -> AveragedDensity:
        """Average the sound fits of all models, and the other sound optima that the search met.

        Parameters
        ----------
        temperature : float
            Weights are proportional to exp(-BIC / (2 * temperature)). At 1 they are the usual
            BIC weights, which all but choose one model; flatter ones predict better.

        Returns
        -------
        AveragedDensity
        """
        temperature = real_number(temperature, "temperature")
        fits = {i: fit for i, fit in enumerate(self.results) if fit is not None}
        sound = {i: fit for i, fit in fits.items() if fit.status != "degenerate"}
        if not sound:
            warn(DegenerateFitWarning, "No fit is sound, so the average is of degenerate ones.")
        return AveragedDensity(sound or fits, temperature)

    def lr_test(
        self,
        k: int,
        n_boot: int = 199,
        *,
        seed: Any = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> LikelihoodRatioResults:
        """Test k components against k + 1, by simulating the likelihood ratio from the k fit.

        The formulas and structure are those of `best`. The data and every simulated sample get
        the same search, from 1 to k + 1 components.

        Parameters
        ----------
        k : int
            The number of components under the null hypothesis.
        n_boot : int
            The number of simulated samples.
        seed, n_jobs, progress
            As in `MixtureRegression.fit`.

        Returns
        -------
        LikelihoodRatioResults
        """
        k, count, entropy = checked_k(k), resample_count(n_boot, "n_boot"), entropy_of(seed)
        like = self._fit("bic" if self.criterion in self._uncalibrated else self.criterion)
        chain = chain_of(like, range(1, checked_k(k + 1) + 1), "lr_test")
        like.model._setup.check_size(k + 1)
        like.model._setup.check_rows(k + 1)
        with working(n_jobs, False, "") as crew:
            smaller, larger = LikelihoodRatio(chain).fits(chain.sample, chain.settings, crew)
        if smaller.collapsed.any() or larger.collapsed.any():
            warn(
                DegenerateFitWarning,
                f"The fit with {k} or {k + 1} components is degenerate, so the test may reflect a "
                "spike rather than a component. Set min_variance.",
            )
        null = replicates(
            LikelihoodRatio(chain, smaller.parameters), count, entropy, n_jobs, progress
        )
        return LikelihoodRatioResults(k, 2 * (larger.llf - smaller.llf), np.array(null))
