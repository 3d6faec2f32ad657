"""The part of the results that a paper reports: effects, classes and tests of terms."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, Self, TypeVar, cast

import numpy as np
import pandas as pd

from .._inference.effects import classes
from .._inference.effects.boundaries import boundaries
from .._inference.effects.choice import GIVEN_K, allows_for_choice
from .._inference.effects.effect_tables import EffectTable, marginal_effects
from .._inference.effects.effects import EffectRequest
from .._inference.effects.terms import equality_test, term_tests
from .._inference.fitted.estimate import Estimate
from .._inference.fitted.relabelling import relabelled
from .._inference.fitted.smooths import smooth_table
from .._support.caller import warn
from .._support.facade import Facade, wrap
from .._support.notes import Kind, Note, ranked, remark
from .._support.types import Data
from ..exceptions import ArgumentWarning

if TYPE_CHECKING:
    from .._report.tables.tables import Summary

Method = TypeVar("Method", bound=Callable[..., Any])
_NO_ERROR = Note(
    Kind.NO_ERROR, "An effect has no standard error if it rests on a parameter that has none."
)
_ALLOWING = remark(
    "The intervals and p-values allow for the choice of the model. The errors are the pick's."
)


class MarginalEffects(Facade[EffectTable]):
    """What `MixtureResults.get_margeff` returns.

    Attributes
    ----------
    margeff, margeff_se : ndarray
        The effects and their standard errors, in the order of `summary_frame`.
    about : dict
        What the effects are, as the head of `summary` has it.
    notes : list of str
        The fit's cautions; where a derivative does not exist and what stands in for it; and why
        some errors are NaN.
    """

    def __init__(
        self, table: EffectTable, request: EffectRequest, formula: str, errors: str
    ) -> None:
        self._core = table
        self.notes = [note.text() for note in ranked(table.notes)]
        self.margeff = table.band.value.copy()
        self.margeff_se = table.band.error.copy()
        at = request.at
        place = ", ".join(f"{n} = {v}" for n, v in at.items()) if isinstance(at, Mapping) else at
        self.about = {
            "Formula": formula,
            "Effect on": str(request.which).replace("_", " "),
            "Method": request.method,
            "At": place or "overall",
            "Std. errors": errors,
        }

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row per effect: coef, std_err, z, pvalue, ci_lower and ci_upper."""
        return self._core.band.frame(self._core.index, alpha)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals at the level 1 - `alpha`, in the columns 0 and 1."""
        return self.summary_frame(alpha)[["ci_lower", "ci_upper"]].set_axis([0, 1], axis=1)

    def summary(self, alpha: float = 0.05) -> "Summary":
        """The effects as a table, with the exports of `MixtureResults.summary`."""
        from .._report.tables.effect_summary import summarise_effects

        return summarise_effects(
            "Marginal Effects", self.summary_frame(alpha), alpha, self.about, self.notes
        )


def effects_of(
    estimate: Estimate, request: EffectRequest, draws: pd.DataFrame | None = None
) -> MarginalEffects:
    """`draws` has the effects of a selection's picks on resamples."""
    index, band, notes, responses = marginal_effects(estimate, request)
    errors = estimate.statistics.cov_type
    if draws is not None:
        band = band.with_draws(draws.reindex(columns=index).fillna(0.0).to_numpy())
        errors = "bootstrap of the selection"
    elif allows_for_choice(estimate, request.which):
        notes.append(_ALLOWING)
    elif allows_for_choice(estimate, "mean"):
        notes.append(GIVEN_K)
    if (np.isnan(band.error) & np.isfinite(band.value)).any():
        notes += [_NO_ERROR, *estimate.filled_in(estimate.uncertainty().notes)]
    table = EffectTable(index, band, [*estimate.carried_cautions(), *notes], responses)
    return MarginalEffects(table, request, estimate.recipes.formula, errors)


def _warns_of_a_lone_mean(method: Method) -> Method:
    """In statsmodels the first argument is `at`, and "mean" is a value of both."""

    @wraps(method)
    def checked(self: Any, *arguments: Any, **options: Any) -> Any:
        if len(arguments) == 1 and arguments[0] == "mean" and "at" not in options:
            warn(
                ArgumentWarning,
                "get_margeff('mean') is the average effect on the mean. For the effect at the "
                "covariates' means, as in statsmodels, write at='mean'; or else which='mean'.",
            )
        return method(self, *arguments, **options)

    return cast(Method, checked)


class Reading(Facade[Estimate]):
    """Effects, classes and tests of whole terms."""

    @_warns_of_a_lone_mean
    def get_margeff(
        self,
        which: str = "mean",
        at: str | Mapping[str, Any] = "overall",
        *,
        data: Data | None = None,
        method: str = "dydx",
        count: bool = False,
        by: Any = None,
        horizon: float | None = None,
    ) -> MarginalEffects:
        """The effect of each variable, through its transforms, the means and the gate.

        That of a number is a derivative; that of a level, the change from the reference level.
        Across a step of the gate it is a change that the notes state. For a selection's pick,
        the intervals of effects on the mean and the variance allow for the choice of the model.

        Parameters
        ----------
        which : {"mean", "var", "weights", "component_means", "transition", "restricted_mean", "sf"}
            What is affected, as in `predict`. Effects on the weights count each group once.
            Those on a component's mean are averaged over its own rows, weighted by the gate.
        at : "overall", "mean" or dict
            Average the effect over the rows; or take it where each number has its mean and each
            level counts by its share; or set some variables, and average over the others.
        data : DataFrame or dict, optional
            The rows to average over; the training rows by default.
        method : {"dydx", "eyex", "dyex", "eydx"}
            As in statsmodels: "ey" takes the change in the logarithm of the prediction, and "ex"
            takes it per change in the logarithm of the variable. A level keeps a discrete change.
        count : bool
            As in statsmodels: a variable of whole numbers moves by one unit to each side.
        by : str, optional
            A column, for the effects within each of its levels.
        horizon : float, optional
            As in `predict`.

        Returns
        -------
        MarginalEffects

        Examples
        --------
        >>> from mixreg import MixtureRegression, datasets
        >>> model = MixtureRegression.from_formula("NOx ~ E", datasets.load("ethanol"))
        >>> model.fit().get_margeff("component_means").margeff.round(1).tolist()
        [-10.8, 9.4]
        """
        if which == "overall":
            raise ValueError("The first argument of get_margeff is which. Write at='overall'.")
        quantity = self._core.quantity(
            which, horizon, ("mean", "var", "weights", "component_means")
        )
        return effects_of(self._core, EffectRequest(quantity, at, data, method, count, by))

    def boundaries(
        self,
        variable: str,
        *,
        at: Mapping[str, Any] | None = None,
        alpha: float = 0.05,
        data: Data | None = None,
    ) -> pd.DataFrame:
        """Where, within a variable's range, the component with the largest weight changes.

        Parameters
        ----------
        variable : str
            A numeric covariate.
        at : dict, optional
            Values of the other covariates; by default their median or most frequent level.
        alpha : float
            One minus the level of the intervals, which hold beside a step too.
        data : DataFrame or dict, optional
            Only for a file of format 1, which lacks the covariates' ranges.

        Returns
        -------
        DataFrame
            In increasing order: the components `left` and `right`, the place `at`, `ci_lower` and
            `ci_upper`. An interval stops at the ends of the range.
        """
        return boundaries(self._core, variable, at or {}, data, alpha)

    @property
    def entropy(self) -> float:
        """1 less the units' mean posterior entropy over ln K. It is NaN for one component."""
        return self._core.statistics.entropy

    def classification_table(self, data: Data | None = None) -> pd.DataFrame:
        """How well the units (groups, or else rows) are assigned to their likeliest component.

        Parameters
        ----------
        data : DataFrame or dict, optional
            Covariates and response; the training rows by default.

        Returns
        -------
        DataFrame
            For each component: the `count` and `share` of units assigned to it, their mean
            posterior of each component, and `occ`, the odds of correct classification. That is the
            odds of their own mean posterior over those of the component's expected share.
        """
        return classes.classification_table(self._core, data)

    def profile(
        self, data: Data | None = None, variables: Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Describe each component by any variables, with the posteriors as weights.

        Parameters
        ----------
        data : DataFrame or dict, optional
            The model's columns and those to describe; the training frame by default.
        variables : list of str, optional
            By default all, apart from those with more than 30 levels. A variable that is constant
            within groups counts each group once.

        Returns
        -------
        DataFrame
            A column for each component. Its rows are the `mean` and `std` of each number, and the
            proportion of each level of the other variables.
        """
        return classes.profile(self._core, data, variables)

    def relabel(self, order: Sequence[int | str], names: Sequence[str] | None = None) -> Self:
        """The same fit with its components in another order. The first is the gate's reference.

        Parameters
        ----------
        order : list of int
            The new component j is the old ``order[j]``.
        names : list of str, optional
            In the new order, for tables and plots. The labels of `params` keep their numbers.

        Returns
        -------
        MixtureResults
        """
        return wrap(type(self), relabelled(self._core, order, names))

    def test_equal(self, term: str | None = None) -> Any:
        """Test that a term has the same coefficients in all components.

        Parameters
        ----------
        term : str, optional
            By default all slopes together. A term of the means, such as ``"x"`` or
            ``"C(site)"``, one of its columns, or a parameter that each component has, such as
            ``"sigma2"``.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        return equality_test(self._core, term)

    def smooth_table(self) -> pd.DataFrame:
        """For each smooth and component: how much it bends, and the test that it is flat.

        Returns
        -------
        DataFrame
            `edf` is the effective degrees of freedom, which is 1 for a straight line. `statistic`
            is compared with a chi-squared law of `df` degrees of freedom for the `pvalue`.
        """
        return smooth_table(self._core)

    def wald_test_terms(self) -> Any:
        """For each term of the means, the gate and the variance: is it zero in all components?

        Returns
        -------
        statsmodels.stats.contrast.WaldTestResults
            Print it, or take its `table`.
        """
        return term_tests(self._core)
