"""What the components say of variables outside the model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._inference.errors import hypotheses
from .._inference.errors.covariance import Uncertainty
from .._inference.latent.relation import Relation
from .._support.checks import checked_labels
from .._support.facade import Facade

if TYPE_CHECKING:
    from .._report.tables.tables import Summary


class RelationResults(Facade[Relation]):
    """What `MixtureResults.distal` and `MixtureResults.predictors` return."""

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    @property
    def params(self) -> pd.Series:
        """The estimates."""
        return self._core.reported.values.copy()

    @property
    def bse(self) -> pd.Series:
        """Their standard errors."""
        return pd.Series(self._core.reported.band().error, self.params.index)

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
        values, root = self._core.reported
        return pd.DataFrame(root @ root.T, values.index, values.index)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row per estimate: coef, std_err, z, pvalue, ci_lower and ci_upper."""
        return self._core.reported.band(self._core.range).frame(self.params.index, alpha)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals at the level 1 - `alpha`, in the columns 0 and 1."""
        return self.summary_frame(alpha)[["ci_lower", "ci_upper"]].set_axis([0, 1], axis=1)

    def test_equal(self, term: str | None = None) -> Any:
        """Test that the components do not differ: in the outcome, or in the predictors.

        Like every test here, it is on the scale of the link, and for a time on the log scale.

        Parameters
        ----------
        term : str, optional
            One term to test. By default all together.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        gaps, root = self._core.against_first(term)
        if np.isnan(root).any():
            return hypotheses.chi2_result(np.nan, len(gaps))
        errors = np.linalg.norm(root, axis=1)
        scores, _, rank, _ = np.linalg.lstsq(root / errors[:, None], gaps / errors, rcond=1e-6)
        return hypotheses.chi2_result(float(scores @ scores), int(rank))

    def pairwise(self, adjust: str | None = "holm", alpha: float = 0.05) -> pd.DataFrame:
        """The difference between each two components, on the scale of `test_equal`.

        Parameters
        ----------
        adjust : str or None
            How the p-values allow for their number: a method of statsmodels' ``multipletests``.
        alpha : float
            One minus the level of each interval on its own.

        Returns
        -------
        DataFrame
            The columns of `summary_frame`, for each `component` less the one it is set `against`,
            and for each term if there are several.
        """
        from statsmodels.stats.multitest import multipletests

        gaps = self._core.pairs()
        table = gaps.band().frame(gaps.values.index, alpha)
        if adjust is not None and (tested := table.pvalue.notna()).any():
            try:
                table.loc[tested, "pvalue"] = multipletests(table.pvalue[tested], method=adjust)[1]
            except (ValueError, AttributeError):
                raise ValueError(
                    "adjust must be None, or a method of statsmodels' multipletests such as "
                    f"'holm', 'bonferroni' or 'fdr_bh'; got {adjust!r:.60}."
                ) from None
        return table

    def _tested(self) -> tuple[pd.Series, Uncertainty]:
        values, root = self._core.tested
        return values, Uncertainty(np.nan_to_num(root), np.isnan(root).any(axis=1))

    def t_test(self, hypothesis: Any) -> Any:
        """Test each of some linear hypotheses, on the scale of `test_equal`.

        Parameters
        ----------
        hypothesis : str, array_like or tuple
            As in `MixtureResults.t_test`. A bare outcome has names such as ``mean[0]``,
            ``probability[0]`` or ``median[0]``; a formula has ``mean[0].age`` and ``shared.age``.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        return hypotheses.t_test(hypothesis, *self._tested())

    def wald_test(self, hypothesis: Any) -> Any:
        """Test such hypotheses together.

        Parameters
        ----------
        hypothesis : str, array_like or tuple
            As in `t_test`.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        return hypotheses.wald_test(hypothesis, *self._tested())

    def summary(self, alpha: float = 0.05, *, eform: bool = False) -> "Summary":
        """The estimates as a table, with the arguments and exports of `MixtureResults.summary`."""
        from .._report.tables.effect_summary import summarise_relation

        test = self.test_equal() if self._core.terms else None
        return summarise_relation(self._core, self.summary_frame(alpha), alpha, test, eform)

    def plot_survival(
        self, alpha: float = 0.05, *, labels: Mapping[str, str] | None = None, ax: Any = None
    ) -> Any:
        """For an outcome that is a survival time: its curve in each component.

        Covariates are held at their means.

        Parameters
        ----------
        alpha : float
            One minus the level of the bands, at each time.
        labels : dict, optional
            A new name for the time.
        ax : matplotlib Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib Figure
        """
        from .._report.plots import outcome_plot

        return outcome_plot.draw(self._core, alpha, checked_labels(labels), ax)
