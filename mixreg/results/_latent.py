"""The part of the results for latent class analysis: items, gaps, and outside variables."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._families import ModelOptions
from .._inference.errors.hypotheses import chi2_result
from .._inference.fitted.estimate import Estimate
from .._inference.latent import items, outside
from .._support.caller import caller_scope
from .._support.checks import one_of, probability
from .._support.facade import Facade, wrap
from .._support.types import Data

if TYPE_CHECKING:
    from .._report.tables.tables import Summary


class RelationResults(Facade[outside.Relation]):
    """What `MixtureResults.distal` and `MixtureResults.predictors` return."""

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    @property
    def params(self) -> pd.Series:
        """The estimates."""
        return self._core.values.copy()

    @property
    def bse(self) -> pd.Series:
        """Their standard errors."""
        return pd.Series(np.sqrt(np.diag(self._core.covariance)), self._core.values.index)

    @property
    def nobs(self) -> int:
        """The rows, or the groups, that this step used."""
        return self._core.nobs

    @property
    def n_dropped(self) -> int:
        """Those that it left out for a missing value."""
        return self._core.n_dropped

    @property
    def notes(self) -> list[str]:
        """What a reader should know, as `summary` prints it."""
        return [note.text() for note in self._core.notes]

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`."""
        return pd.DataFrame(self._core.covariance, *[self._core.values.index] * 2, copy=True)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row per estimate: coef, std_err, z, pvalue, ci_lower and ci_upper."""
        return self._core.band().frame(self._core.values.index, alpha)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals at the level 1 - `alpha`, in the columns 0 and 1."""
        return self.summary_frame(alpha)[["ci_lower", "ci_upper"]].set_axis([0, 1], axis=1)

    def test_equal(self, term: str | None = None) -> Any:
        """Test that the components do not differ: in the outcome, or in the predictors.

        Parameters
        ----------
        term : str, optional
            One term to test. By default all together.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        known = self._core.equal
        errors = self.bse.to_numpy()
        chosen = list(known.values()) if term is None else [known[one_of(term, "term", known)]]
        if not chosen:
            raise ValueError("There is no predictor to test. Give one, as in '~ age'.")
        used = (matrix := np.vstack(chosen)).any(axis=0)
        if np.isnan(errors[used]).any():
            return chi2_result(np.nan, len(matrix))
        matrix = matrix[:, used]
        variance = matrix @ self._core.covariance[np.ix_(used, used)] @ matrix.T
        scales = np.sqrt(np.diag(variance))
        gaps = matrix @ self.params.to_numpy()[used] / scales
        solution, _, rank, _ = np.linalg.lstsq(
            variance / scales / scales[:, None], gaps, rcond=1e-8
        )
        return chi2_result(float(gaps @ solution), int(rank))

    def summary(self, alpha: float = 0.05, *, eform: bool = False) -> "Summary":
        """The estimates as a table, with the arguments and exports of `MixtureResults.summary`."""
        from .._report.tables.effect_summary import summarise_relation

        test = self.test_equal() if self._core.equal else None
        return summarise_relation(self._core, self.summary_frame(alpha), alpha, test, eform)


class Latent(Facade[Estimate]):
    """The components as classes that several responses measure."""

    @property
    def g_squared(self) -> pd.Series:
        """The likelihood-ratio `statistic` against the table of all responses, with its `df`.

        It needs categorical responses without gaps, covariates or groups.
        """
        if (found := self._core.statistics.g_squared) is None:
            raise AttributeError(
                "G-squared needs several categorical responses, without gaps, covariates or "
                "groups. Use bivariate_residuals."
            )
        return pd.Series(found, ["statistic", "df"])

    def item_table(self, alpha: float = 0.05, *, data: Data | None = None) -> pd.DataFrame:
        """In each component, the probability of each level, or the mean of each number.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals. Those of probabilities stay between 0 and 1.
        data : DataFrame or dict, optional
            Where the means have covariates: the rows to average over, by default the training rows.

        Returns
        -------
        DataFrame
            The columns coef, std_err, ci_lower and ci_upper, by component, response and level.
        """
        return items.item_table(self._core, probability(alpha, "alpha"), data)

    def item_summary(
        self,
        *,
        data: Data | None = None,
        title: str = "",
        labels: Mapping[str, str] | None = None,
        digits: int | None = None,
    ) -> "Summary":
        """`item_table` as a paper prints it: the items down, and the classes across.

        Parameters
        ----------
        data : DataFrame or dict, optional
            As in `item_table`.
        title, labels, digits
            As in `mixreg.summary_wide`.

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        from .._report.tables.wide_summary import checked_style, of_items, summarise

        columns = of_items(self._core, self.item_table(data=data))
        return summarise([columns], None, checked_style(False, labels, (), (), digits), title)

    def bivariate_residuals(self) -> pd.DataFrame:
        """For each pair of responses, a test of the dependence that the components leave over.

        Returns
        -------
        DataFrame
            The score `statistic`, its `df` and `pvalue`. A pair whose covariance the model
            estimates has none left, and gets NaN.
        """
        return items.bivariate_residuals(self._core)

    def impute(self, data: Data | None) -> pd.DataFrame:
        """A copy of `data` with its missing responses filled, as in `MixtureDensity.impute`."""
        return items.imputed(self._core.density, data)

    def distal(
        self,
        outcome: str,
        data: Data | None,
        method: str = "bch",
        *,
        family: Any = "gaussian",
        link: str | None = None,
        eval_env: int | Mapping[str, Any] = 0,
    ) -> RelationResults:
        """Relate the components to an outcome, which does not change them.

        Parameters
        ----------
        outcome : str
            A column, for its mean in each component; or a formula such as ``"outcome ~ age"``,
            for each component's own intercept and slopes.
        data : DataFrame
            The rows of the fit, matched by index. With groups it may have one row for each,
            matched by their column.
        method : {"bch", "ml", "two-step"}
            How to correct for misclassification. "bch" does not rely on the outcome's law.
        family, link, eval_env
            As in `MixtureRegression.from_formula`, for the outcome.

        Returns
        -------
        RelationResults
        """
        options = ModelOptions(family, link, prior=None)
        scope = caller_scope(eval_env)
        return wrap(
            RelationResults, outside.distal(self._core, outcome, data, method, options, scope)
        )

    def predictors(
        self,
        formula: str,
        data: Data | None,
        method: str = "ml",
        *,
        eval_env: int | Mapping[str, Any] = 0,
    ) -> RelationResults:
        """A multinomial logit of membership that replaces the gate, with the components held fixed.

        Parameters
        ----------
        formula : str
            The covariates, such as ``"~ age + sex"``.
        data, method, eval_env
            As in `distal`.

        Returns
        -------
        RelationResults
        """
        scope = caller_scope(eval_env)
        return wrap(RelationResults, outside.predictors(self._core, formula, data, method, scope))
