"""The part of the results for latent class analysis: items, gaps, and outside variables."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from .._families import ModelOptions
from .._inference.fitted.estimate import Estimate
from .._inference.latent import items
from .._inference.latent.distal import distal
from .._inference.latent.predictors import predictors
from .._support.caller import caller_scope
from .._support.checks import probability
from .._support.facade import Facade, wrap
from .._support.types import Data
from ._relation import RelationResults

if TYPE_CHECKING:
    from .._report.tables.tables import Summary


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
        method: str = "auto",
        *,
        family: Any = "gaussian",
        link: str | None = None,
        shared: str | None = None,
        eval_env: int | Mapping[str, Any] = 0,
    ) -> RelationResults:
        """Relate the components to an outcome, which does not change them.

        Parameters
        ----------
        outcome : str
            A column, for its mean in each component; ``"survival(time, event)"``, for its median;
            or a formula such as ``"outcome ~ age"``, for each component's own coefficients.
        data : DataFrame
            The rows of the fit, matched by index. With groups it may have one row for each,
            matched by their column.
        method : {"auto", "bch", "ml", "two-step"}
            How to correct for misclassification. "bch" relies least on the outcome's law. "auto"
            takes it where it is steady, and otherwise "two-step", with a note.
        shared : str, optional
            Covariates to adjust for, such as ``"~ age"``, with one slope for all components.
        family, link, eval_env
            As in `MixtureRegression.from_formula`, for the outcome.

        Returns
        -------
        RelationResults
        """
        options = ModelOptions(family, link, prior=None)
        scope = caller_scope(eval_env)
        relation = distal(self._core, outcome, data, method, options, shared, scope)
        return wrap(RelationResults, relation)

    def predictors(
        self,
        formula: str,
        data: Data | None,
        method: str = "auto",
        *,
        eval_env: int | Mapping[str, Any] = 0,
    ) -> RelationResults:
        """A multinomial logit of membership that replaces the gate, with the components held fixed.

        Parameters
        ----------
        formula : str
            The covariates, such as ``"~ age + sex"``.
        data, eval_env
            As in `distal`.
        method : {"auto", "bch", "ml", "two-step"}
            "auto" is "ml"; or "two-step" where a covariate is in the components' formulas too.

        Returns
        -------
        RelationResults
        """
        scope = caller_scope(eval_env)
        return wrap(RelationResults, predictors(self._core, formula, data, method, scope))
