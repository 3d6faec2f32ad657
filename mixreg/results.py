"""The results of a fit."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ._caller import warn
from ._estimates import Estimates, Origin
from ._facts import NOT_CONVERGED, Facts
from ._formula.recipes import Encoded
from ._inference.covariance import CovarianceType, Uncertainty
from ._mixtures import Mixtures
from ._predictor import Predictor, component_columns
from .density import MixtureDensity
from .exceptions import ConvergenceWarning, DegenerateFitWarning

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from ._report.tables import Summary


@dataclass(frozen=True)
class _SavedModel:
    """What is left of the model in loaded results: enough for statsmodels' tables."""

    formula: str
    endog_names: str
    exog_names: list[str]
    k_components: int
    nobs: int


def _from_density(name: str) -> Any:
    return property(
        lambda self: getattr(self.density, name), doc=getattr(MixtureDensity, name).__doc__
    )


def _from_facts(name: str, doc: str) -> Any:
    return property(lambda self: getattr(self._facts, name), doc=doc)


class MixtureResults(Estimates, Predictor):
    """A fit, as `MixtureRegression.fit`, `select_model` and `load` return it.

    Components are ordered by the mean of the first response over their rows, lowest first.

    Attributes
    ----------
    density : MixtureDensity
        The estimated conditional density, without the rows.
    """

    def __init__(
        self,
        density: MixtureDensity,
        facts: Facts,
        origin: Origin | None = None,
        uncertainty: Uncertainty | None = None,
    ) -> None:
        self.density, self._facts = density, facts
        self._origin, self._known_uncertainty = origin, uncertainty

    @classmethod
    def _of(cls, origin: Origin, doubts: Sequence[str]) -> "MixtureResults":
        setup, fit = origin.model._setup, origin.fit
        facts = Facts.of(setup, fit, origin.settings, origin.covariance_type.name, doubts)
        return cls(MixtureDensity(setup.recipes, setup.structure, fit.parameters), facts, origin)

    def _with_penalties(self, calibrated: dict[str, float]) -> "MixtureResults":
        facts = replace(self._facts, calibrated=calibrated)
        return MixtureResults(self.density, facts, self._origin, self._known_uncertainty)

    def _warn(self) -> None:
        if self._facts.collapse:
            warn(DegenerateFitWarning, self._facts.collapse)
        elif not self.converged:
            warn(ConvergenceWarning, NOT_CONVERGED)

    def __repr__(self) -> str:
        return (
            f"<MixtureResults {self.density._recipes.formula!r}, {self.k_components} components, "
            f"llf {self.llf:.3f}, {self.status}>"
        )

    k_components = _from_density("k_components")
    dim = _from_density("dim")
    params = _from_density("params")
    mean_params = _from_density("mean_params")
    gate_params = _from_density("gate_params")
    variance_params = _from_density("variance_params")
    covariances = _from_density("covariances")
    df = _from_density("df")

    llf = _from_facts("llf", "The log-likelihood at the reported parameters, without any penalty.")
    nobs = _from_facts("nobs", "The number of rows used, counted with their frequency weights.")
    n_groups = _from_facts("n_groups", "The number of groups, or None without groups.")
    n_dropped = _from_facts("n_dropped", "The number of rows dropped for missing values.")
    converged = _from_facts("converged", "Whether the fit reached an optimum.")
    n_starts = _from_facts("n_starts", "The number of starts that were tried.")
    n_starts_at_best = _from_facts("n_starts_at_best", "How many starts reached this optimum.")
    cov_type = _from_facts("cov_type", "The type of the standard errors.")

    @property
    def model(self) -> Any:
        """The `MixtureRegression`. After `load`, a stand-in with its names and no rows."""
        if self._origin is not None:
            return self._origin.model
        formula, names = self.density._recipes.formula, list(self.params.index)
        return _SavedModel(
            formula, " + ".join(self._responses), names, self.k_components, self.nobs
        )

    @property
    def status(self) -> str:
        """One of "ok", "not converged" and "degenerate"."""
        return "degenerate" if self._facts.collapse else "ok" if self.converged else "not converged"

    @property
    def notes(self) -> list[str]:
        """What a reader of this fit should know, as `summary` prints it."""
        return [*self._facts.notes, *self._uncertainty(quiet=True).notes]

    @property
    def shares(self) -> pd.Series:
        """Each component's expected share of the training rows."""
        return pd.Series(self._facts.shares, component_columns(self.k_components), name="share")

    @property
    def group_shares(self) -> pd.Series:
        """Each component's expected share of the groups. Without groups, that of the rows."""
        facts = self._facts
        if facts.n_groups and facts.group_shares is None:
            raise ValueError("This file was saved without its shares of groups. Fit it again.")
        shares = facts.group_shares or facts.shares
        return pd.Series(shares, component_columns(self.k_components), name="share")

    def get_robustcov_results(
        self, cov_type: str = "HC0", cov_kwds: Mapping[str, Any] | None = None
    ) -> "MixtureResults":
        """The same estimates with other standard errors. Nothing is fitted again.

        Parameters
        ----------
        cov_type, cov_kwds
            As in `MixtureRegression.fit`.

        Returns
        -------
        MixtureResults
        """
        origin = self._with_rows("get_robustcov_results")
        kind = CovarianceType.checked(cov_type, cov_kwds, origin.model._setup.designs.training)
        facts = replace(self._facts, cov_type=kind.name)
        return MixtureResults(self.density, facts, replace(origin, covariance_type=kind))

    @property
    def llf_history(self) -> np.ndarray:
        """The log-likelihood of the winning start after each iteration."""
        return np.array(self._facts.llf_history)

    @property
    def _units(self) -> int:
        """The n of BIC: independent groups, or else rows."""
        return self.n_groups or self.nobs

    @property
    def penalties(self) -> pd.Series:
        """pen(m) by criterion, to be added to -llf. `select_model` adds `slope` and `jump`."""
        plain = {"aic": float(self.dim), "bic": self.dim * math.log(self._units) / 2}
        return pd.Series(plain | self._facts.calibrated, name="penalty")

    @property
    def aic(self) -> float:
        """-2 llf + 2 dim, where dim counts the variances too."""
        return -2 * self.llf + 2 * self.dim

    @property
    def bic(self) -> float:
        """-2 llf + dim ln n, where n is the number of groups if there are any, or else `nobs`."""
        return -2 * self.llf + self.dim * math.log(self._units)

    @property
    def icl(self) -> float:
        """`bic` less twice the summed logarithms of the largest posteriors."""
        return self.bic - 2 * self._facts.log_certainty

    @property
    def _responses(self) -> Sequence[str]:
        return self.density._responses

    def _rows(self, data: Any) -> Any:
        if data is None and self._origin is not None:
            return self._origin.model._setup.designs.encoded
        return data

    def _mixtures(self, data: Any, *, response: bool = False) -> tuple[Mixtures, Encoded]:
        return self.density._mixtures(self._rows(data), response=response)

    @property
    def fittedvalues(self) -> pd.Series | pd.DataFrame:
        """The predicted mean in each training row."""
        self._with_rows("fittedvalues")
        return self.predict()

    @property
    def resid(self) -> pd.Series | pd.DataFrame:
        """The response less `fittedvalues`."""
        return -self.fittedvalues + self.model.endog

    def posterior(self, data: Any = None, *, groups: Any = None) -> pd.DataFrame:
        """The probability that each row comes from each component, given its response too.

        Parameters
        ----------
        data : DataFrame or dict, optional
            Covariates and response; the training rows by default.
        groups : str or array_like, optional
            The groups of `data`, whose rows share a posterior. By default the column that the
            model was fitted with.

        Returns
        -------
        DataFrame
        """
        if data is None and groups is not None:
            raise ValueError("groups describes the rows of data: pass data too.")
        return self.density.posterior(self._rows(data), groups=groups)

    def summary(self, alpha: float = 0.05, *, title: str | None = None) -> "Summary":
        """Tables of the fit, of each component and of the gate.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.
        title : str, optional
            Replaces the default title.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            Print it, or call ``as_latex`` (which needs booktabs), ``as_html`` or ``as_csv``.
        """
        from ._report.fit_summary import summarise

        return summarise(self, alpha, title)

    def plot(
        self,
        x: str | None = None,
        *,
        data: Any = None,
        at: Mapping[str, Any] | None = None,
        response: str | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """The rows coloured by component, with the mean curves, above the weights.

        Parameters
        ----------
        x : str, optional
            The covariate on the axis. Needed if there are several.
        data : DataFrame or dict, optional
            The rows to show; the training rows by default.
        at : dict, optional
            Values of the other covariates; by default their median or most frequent level.
        response : str, optional
            The one response to show.
        ax : Axes, optional
            Draw here, one response and without the weights.

        Returns
        -------
        Figure
        """
        from ._report import fit_plots, scene

        return fit_plots.components(scene.Scene(self, data, x, at, response), ax)

    def plot_density(
        self,
        x: str | None = None,
        *,
        data: Any = None,
        at: Mapping[str, Any] | None = None,
        response: str | None = None,
        levels: Sequence[float] = (0.5, 0.8, 0.95),
        ax: "Axes | None" = None,
    ) -> "Figure":
        """The conditional density as nested highest-density bands, with its mean and the rows.

        Parameters
        ----------
        x, data, at, response, ax
            As in `plot`.
        levels : sequence of float
            The probability within each band.

        Returns
        -------
        Figure
        """
        from ._report import fit_plots, scene

        return fit_plots.density(scene.Scene(self, data, x, at, response), levels, ax)

    def plot_diagnostics(
        self, x: str | None = None, *, data: Any = None, response: str | None = None
    ) -> "Figure":
        """Quantile residuals, which are standard normal if the fitted density is right.

        Parameters
        ----------
        x : str, optional
            The covariate to plot them against. By default the only one, or the predicted mean.
        data, response
            As in `plot`.

        Returns
        -------
        Figure
        """
        from ._report import fit_plots, scene

        return fit_plots.diagnostics(scene.Scene(self, data, x, None, response))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the results as JSON, without the rows, for `mixreg.load`.

        The file is replaced whole or not at all.
        """
        from ._storage import save

        save(self, path)
