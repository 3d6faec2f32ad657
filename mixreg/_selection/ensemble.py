"""The best conditional density that the package can give, in one call."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._families import ModelOptions, response_families
from .._formula.language.syntax import Formulas
from .._formula.training.designs import Designs
from .._formula.training.dots import without_dots
from .._formula.training.options import RowOptions
from .._formula.training.training import Training
from .._inference.effects.effect_tables import ensemble_effects
from .._inference.effects.effects import EffectRequest
from .._inference.fitted.ensemble import Ensemble, stacked
from .._inference.fitted.estimation import FitOptions
from .._predictor import Predictor
from .._rows.setup import Setup
from .._storage.files import save
from .._support.advice import advice_for
from .._support.caller import caller_scope, warn
from .._support.checks import one_of
from .._support.facade import gathered, wrap
from .._support.notes import remark
from .._support.types import Data, PerRow, Seed
from ..exceptions import DataError, DataWarning
from ..results import DensityPlots, MarginalEffects
from .grid import specification_grid

if TYPE_CHECKING:
    from .._report.tables.tables import Summary


class EnsembleDensity(DensityPlots[Ensemble], Predictor[Ensemble]):
    """What `fit_ensemble` returns: one mixture of all its members' components."""

    def __repr__(self) -> str:
        return (
            f"<EnsembleDensity {self._core.recipes.formula!r}, {len(self._core.members)} members>"
        )

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    @property
    def table(self) -> pd.DataFrame:
        """By `family`, `kind` and `k_components`: the `cv_logpdf`, `members` and `weight`."""
        return pd.DataFrame(self._core.record["sizes"])

    @property
    def cv_logpdf(self) -> float:
        """The mean log density of the training rows, each under fits that had not seen it."""
        return self._core.record["cv_logpdf"]

    @property
    def calibration(self) -> pd.Series:
        """By level, the share of those held-out responses inside the central interval."""
        levels = pd.Index(self._core.record["levels"], name="level")
        return pd.Series(self._core.record["coverage"], levels, name="coverage")

    @property
    def nobs(self) -> int:
        """The number of rows used, counted with their frequency weights."""
        return self._core.record["nobs"]

    def get_margeff(
        self, which: str = "mean", at: Any = "overall", *, data: Data | None = None, **options: Any
    ) -> MarginalEffects:
        """The effect of each variable on the mean or the variance, without standard errors.

        Parameters
        ----------
        which : {"mean", "var"}
            What is affected.
        at, data, **options
            As in `MixtureResults.get_margeff`.
        """
        request = EffectRequest(one_of(which, "which", ("mean", "var")), at, data, **options)
        table = ensemble_effects(self._core.described(), request, self._core)
        table.notes.append(remark("An ensemble has no standard errors."))
        return MarginalEffects(table, request, self._core.recipes.formula, "none")

    def summary(self) -> "Summary":
        """The cross-validated score, each size's weight, and the calibration.

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        from .._report.tables.ensemble_summary import summarise

        return summarise(self._core)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON, for `mixreg.load`. The file is written whole or not at all."""
        save(self._core, path)


def _held_together(training: Training, groups: Any) -> np.ndarray:
    if groups is None:
        return np.arange(len(training.rows))
    codes = pd.factorize(training.per_row(groups, "groups"))[0]
    if codes.min() < 0:
        row = training.rows.label(codes.argmin())
        raise DataError(f"groups is missing in row {row}. Fill it or drop the row.")
    return codes


def fit_ensemble(
    formula: str,
    data: Data | None,
    *,
    gate: str | None = None,
    seed: Seed = 0,
    effort: float = 1.0,
    n_jobs: int | None = None,
    progress: bool | None = None,
    family: str | Sequence[str] = "gaussian",
    link: str | Sequence[str] | None = None,
    df: float | None = None,
    zero_inflated: bool | Sequence[bool] = False,
    offset: PerRow | None = None,
    exposure: PerRow | None = None,
    trials: PerRow | None = None,
    freq_weights: PerRow | None = None,
    sample_weight: PerRow | None = None,
    groups: PerRow | None = None,
    subset: Any = None,
    missing: str = "drop",
    collinear: str = "drop",
    eval_env: int | Mapping[str, Any] = 0,
) -> EnsembleDensity:
    """Estimate the conditional density as well as the package can, with no tuning.

    Shrunk mixtures of few and of many components are weighted by how well they predict rows that
    they have not seen. Each is guarded against extrapolation.

    Parameters
    ----------
    formula, data, gate
        As in `MixtureRegression.from_formula`.
    seed, n_jobs, progress
        As in `MixtureRegression.fit`.
    effort : float
        Multiplies the number of members.
    family, link, zero_inflated
        As in `MixtureRegression.from_formula`, or lists, whose members are stacked together.
    df, offset, exposure, trials, freq_weights, sample_weight, subset, missing, eval_env
        As in `MixtureRegression.from_formula`.
    groups : str or array_like, optional
        Labels of rows that are held out together, so that the score is that of a new group.
    collinear : {"drop", "raise"}
        As in `MixtureRegression`. The summary names the columns that were dropped.

    Returns
    -------
    EnsembleDensity

    Examples
    --------
    >>> from mixreg import datasets, fit_ensemble
    >>> ensemble = fit_ensemble("accel ~ times", datasets.load("mcycle"), effort=0.2)
    >>> before, during = ensemble.get_distribution({"times": [5.0, 30.0]}).std()
    >>> bool(before < during)
    True
    """
    rows = gathered(RowOptions, locals())
    model = replace(gathered(ModelOptions, locals()), prior=None)  # its members learn their own
    search = gathered(FitOptions, locals())
    with advice_for(fit_ensemble):
        options = specification_grid(model, rows.per_row)
        scope = caller_scope(eval_env)
        formulas = without_dots(Formulas.of(formula, gate=gate), data, rows, scope)
        training = Training(data, formulas.sides, scope, replace(rows, groups=None))
        designs = Designs.of_formulas(training, formulas, 1, response_families(options))
        setups = [Setup(designs, each) for each in options]
        for tried in (setup.specification for setup in setups):
            if (
                tried.composite
                or tried.categorical
                or tried.response.gaps
                or tried.observation.is_conditional
            ):
                raise ValueError(
                    "An ensemble needs one law of numbers, complete responses and no delayed "
                    "entry. Use select_model(...).average() instead."
                )
            if tried.penalty.smoothing.smooths:
                raise ValueError(
                    "A smooth does not combine with an ensemble, whose members bend by themselves. "
                    "Write x in place of s(x)."
                )
        ensemble = stacked(setups, _held_together(training, groups), search)
        warn(
            DataWarning, *(warning for warning in training.finish() if warning not in designs.notes)
        )
    return wrap(EnsembleDensity, ensemble)
