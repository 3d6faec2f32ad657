"""The results' own facts and tables, joined with their errors, predictions and plots."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._inference.fitted.estimate import Estimate
from .._predictor import Predictor
from .._storage.files import save
from .._support.facade import wrap
from .._support.types import Data, PerRow
from ..density import MixtureDensity
from ._chain import Regimes
from ._errors import Errors
from ._latent import Latent
from ._plots import Plots
from ._reading import Reading

if TYPE_CHECKING:
    from .._report.tables.tables import Summary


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
    return property(lambda self: getattr(self._core.statistics, name), doc=doc)


class MixtureResults(Errors, Reading, Latent, Regimes, Plots, Predictor[Estimate]):
    """A fit, as `MixtureRegression.fit`, `select_model` and `load` return it.

    Components are ordered by the mean of the first response over their rows, lowest first.
    """

    @property
    def density(self) -> MixtureDensity:
        """The estimated conditional density, without the rows."""
        return wrap(MixtureDensity, self._core.density)

    def __repr__(self) -> str:
        formula = self._core.density.recipes.formula
        return (
            f"<MixtureResults {formula!r}, {self.k_components} components, "
            f"llf {self.llf:.3f}, {self.status}>"
        )

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    k_components = _from_density("k_components")
    dim = _from_density("dim")
    params = _from_density("params")
    mean_params = _from_density("mean_params")
    gate_params = _from_density("gate_params")
    cells = _from_density("cells")
    variance_params = _from_density("variance_params")
    covariances = _from_density("covariances")
    random_covariances = _from_density("random_covariances")
    df = _from_density("df")

    llf = _from_facts("llf", "The log-likelihood at the reported parameters, without any penalty.")
    nobs = _from_facts("nobs", "The number of rows used, counted with their frequency weights.")
    n_dropped = _from_facts("n_dropped", "The number of rows dropped for missing values.")
    converged = _from_facts("converged", "Whether the fit reached an optimum.")
    n_starts = _from_facts("n_starts", "The number of independent starts that were tried.")
    n_starts_at_best = _from_facts("n_starts_at_best", "How many of them reached this optimum.")
    cov_type = _from_facts("cov_type", "The type of the standard errors.")

    @property
    def n_groups(self) -> int | None:
        """The number of groups, or None without groups."""
        return self._core.statistics.n_groups or self._core.statistics.n_series

    @property
    def model(self) -> Any:
        """The `MixtureRegression`. After `load`, a stand-in with its names and no rows."""
        if self._core.source is not None:
            return self._core.source.model
        formula = self._core.density.recipes.formula
        names = list(self.params.index)
        return _SavedModel(
            formula, " + ".join(self._core.responses), names, self.k_components, self.nobs
        )

    @property
    def status(self) -> str:
        """One of "ok", "not converged" and "degenerate"."""
        return self._core.statistics.status

    @property
    def prior(self) -> str | None:
        """Whether the estimates are a posterior mode, "weak", or maximum likelihood, None."""
        return self._core.density.parameters.prior

    @property
    def notes(self) -> list[str]:
        """What a reader of this fit should know, the most serious first, as `summary` prints it."""
        return self._core.texts(self._core.notes)

    @property
    def shares(self) -> pd.Series:
        """Each component's expected share of the training rows."""
        return pd.Series(self._core.statistics.shares, self._core.components, name="share")

    @property
    def group_shares(self) -> pd.Series:
        """Each component's expected share of the groups. Without groups, that of the rows."""
        statistics = self._core.statistics
        if statistics.n_groups and statistics.group_shares is None:
            raise ValueError("This file was saved without its shares of groups. Fit it again.")
        shares = statistics.unit_shares
        return pd.Series(shares, self._core.components, name="share")

    @property
    def llf_history(self) -> np.ndarray:
        """The log-likelihood of the winning start after each iteration."""
        return np.array(self._core.statistics.llf_history)

    @property
    def penalties(self) -> pd.Series:
        """pen(m) by criterion, to be added to -llf. `select_model` adds `slope` and `jump`."""
        return pd.Series(self._core.penalties, name="penalty").drop(["icl", "abic", "caic"])

    @property
    def aic(self) -> float:
        """-2 llf + 2 dim, where dim counts the variances too."""
        return self._core.criteria["aic"]

    @property
    def bic(self) -> float:
        """-2 llf + dim ln n, where n counts the groups; or `nobs`, without any or in a chain."""
        return self._core.criteria["bic"]

    @property
    def abic(self) -> float:
        """The BIC adjusted for the sample size, with (n + 2) / 24 in place of n."""
        return self._core.criteria["abic"]

    @property
    def caic(self) -> float:
        """The consistent AIC: `bic` plus dim."""
        return self._core.criteria["caic"]

    @property
    def icl(self) -> float:
        """`bic` less twice the summed logarithms of the largest posteriors."""
        return self._core.criteria["icl"]

    @property
    def fittedvalues(self) -> pd.Series | pd.DataFrame:
        """The predicted mean in each training row."""
        self._core.with_rows("fittedvalues")
        return self.predict()

    @property
    def resid(self) -> pd.Series | pd.DataFrame:
        """The response less `fittedvalues`. A censored row counts at its bound, or midpoint.

        A categorical response is 1 for its level, and 0 for the others.
        """
        self._core.with_rows("resid").setup.all_rows("resid")
        y = self._core.rows(None).y
        levels = self._core.recipes.levels
        columns = []
        for name, level in self._core.items:
            column = y[:, list(self._core.responses).index(name)]
            number = next((n for n, each in levels.get(name, {}).items() if each == level), None)
            columns.append(column if number is None else (column == number) + 0.0 * column)
        return -self.fittedvalues + (np.column_stack(columns) if len(columns) > 1 else columns[0])

    def posterior(
        self,
        data: Data | None = None,
        *,
        groups: PerRow | None = None,
        by_group: bool = False,
        kind: str = "smoothed",
    ) -> pd.DataFrame:
        """The probability that each row comes from each component, given its response too.

        Parameters
        ----------
        data : DataFrame or dict, optional
            Covariates and response; the training rows by default.
        groups : str or array_like, optional
            The groups of `data`, whose rows share a posterior. By default the column that the
            model was fitted with.
        by_group : bool
            One row for each group, in the order of their first rows.
        kind : {"smoothed", "filtered", "predicted"}
            Under a chain: given the whole series, given no later row, or given only earlier ones.

        Returns
        -------
        DataFrame
        """
        if data is None and groups is not None:
            raise ValueError("groups describes the rows of data: pass data too.")
        lazy = self._core.lazy_rows() if data is None else None
        rows = self._core.rows(data) if lazy is None else lazy
        return self.density.posterior(rows, groups=groups, by_group=by_group, kind=kind)

    def random_effects(
        self, data: Data | None = None, *, groups: PerRow | None = None, by_component: bool = False
    ) -> pd.DataFrame:
        """Each group's predicted random effects, as in `MixtureDensity.random_effects`.

        By default they are those of the training groups.
        """
        return self.density.random_effects(
            self._core.rows(data), groups=groups, by_component=by_component
        )

    def summary(
        self, alpha: float = 0.05, *, title: str | None = None, eform: bool = False
    ) -> "Summary":
        """Tables of the fit, of each component and of the gate.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.
        title : str, optional
            Replaces the default title.
        eform : bool
            Show coefficients on a log or logit scale as ratios, such as rate and odds ratios.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            Print it, or call ``as_latex`` (which needs booktabs), ``as_html`` or ``as_csv``.
            ``as_latex`` takes a `caption` and a `label`.

        Examples
        --------
        >>> from mixreg import MixtureRegression, datasets
        >>> results = MixtureRegression.from_formula("NOx ~ E", datasets.load("ethanol")).fit()
        >>> results.summary().as_latex(caption="Two regimes", label="tab:fit").splitlines()[1]
        '\\\\caption{Two regimes}\\\\label{tab:fit}'
        """
        from .._report.tables.fit_summary import summarise

        return summarise(self._core, alpha, title, eform)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the results as JSON, without the rows, for `mixreg.load`.

        The file is replaced whole or not at all.
        """
        save(self._core, path)
