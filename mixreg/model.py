"""The model: rows, designs and a number of components."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ._families import ModelOptions, check_zeros_formula, response_families
from ._formula.language.syntax import Formulas
from ._formula.training.designs import Designs
from ._formula.training.dots import without_dots
from ._formula.training.options import RowOptions
from ._inference.errors.likelihood import natural_derivatives
from ._inference.fitted.estimation import FitOptions, fitted
from ._likelihood.buffers import HESSIAN, LLF, SCORES
from ._rows import setup_of, training_of
from ._rows.model import Model, checked_k
from ._rows.setup import Setup
from ._support.advice import advice_for
from ._support.caller import caller_scope, warn
from ._support.facade import Facade, gathered, wrap
from ._support.types import Data, PerRow
from .exceptions import DataWarning
from .results import MixtureResults


def _count(k_components: Any, options: ModelOptions) -> int:
    return checked_k(options.k(None if k_components is None else checked_k(k_components)) or 2)


class MixtureRegression(Facade[Model]):
    """A mixture of regressions whose weights are logistic in covariates.

    Most models are built with `from_formula`. This constructor takes arrays.

    Parameters
    ----------
    endog : array_like
        The response, (n,) or (n, p).
    exog : array_like
        The design of the means, (n, d). No constant is added.
    k_components : int, optional
        The number of components, K: by default 2, or the length of `components`.
    exog_gate : array_like, optional
        The design of the weights. By default `exog`, plus a constant unless it spans one.
    covariance : str
        "full", "diag" or "spherical", each free per component, or "tied", "tied-diag" or
        "tied-spherical", shared by all; or one of mclust's 14 codes, from "EII" to "VVV".
    exog_variance : array_like, optional
        Covariates z, without a constant, that multiply each covariance by exp(z'gamma).
    family : str, SciPy distribution or dict
        The law of each component, such as "gaussian", "t", "poisson", "weibull", "ordinal" or
        ``scipy.stats.gumbel_r``; the manual lists them all. A dict has a law for each response.
    df : float, optional
        Fixed degrees of freedom for ``family="t"``. By default each component's are estimated.
    freq_weights : array_like, optional
        How many times each row occurs.
    groups : array_like, optional
        Labels of groups whose rows all come from one component.
    gate_penalty : float
        The strength of a ridge on the gate's slopes that depends on neither units nor labels.
    min_variance : float or array_like, optional
        A floor on the variances, in the response's squared units, in place of the default rule.
    missing : {"raise", "drop", "partial"}
        What to do about rows with missing values. With "partial", a row that lacks only some of
        several responses counts with those that it has.
    collinear : {"raise", "drop"}
        What to do about a column that is a combination of earlier ones.
    exog_shared : array_like, optional
        Further columns of the means, each with one coefficient for all components.
    exog_random : array_like, optional
        With `groups`: the columns that have Gaussian random effects within each component.
    noise : bool or float
        Add a last, uniform component for outliers, which `k_components` does not count. A number
        is its volume; True takes that of a box around the responses.
    link : str, optional
        For binomial components "logit", "probit" or "cloglog"; for ordinal ones "logit" or
        "probit"; for gamma and inverse Gaussian ones "log", "identity" or "inverse". The first is
        the default.
    offset, exposure, trials : array_like, optional
        A term of the linear predictors with the coefficient 1; a size whose logarithm is such a
        term; the trials behind each binomial count.
    zero_inflated : bool or "groups"
        Add a last component, a point mass at zero, which `k_components` does not count. With
        `groups`, each component has its own zeros instead, which each row draws anew; "groups"
        adds a class of groups that are all zeros.
    sample_weight : array_like, optional
        Survey weights on any scale. Errors are then sandwich errors.
    partition : array_like, optional
        One to three coordinates, (n,) or (n, coordinates). The gate then has its own coefficients
        in each cell of a dyadic partition, which the fit chooses.
    prior : {"auto", "weak", None}
        None is maximum likelihood. "weak" is the posterior mode under a weak prior, which keeps
        estimates and errors finite. "auto" searches under that prior, and reports the maximum of
        the likelihood wherever a regular one lies close by. ``results.prior`` says which it was.
        ``llf`` and the criteria always use the plain likelihood at the reported estimates.
    hurdle : bool
        For counts: as `zero_inflated`, while the components are truncated at zero.
    components : list of dict, optional
        For each component, its own "family" or "link", and with formulas its own "mean" or
        "variance". The components keep this order.
    power : float, optional
        For "tweedie": fixes the power of the mean in the variance, between 1 and 2.
    quadrature : int, optional
        The nodes for each random effect: by default 15 for one effect and 9 for two. The plain
        Gaussian law needs none.

    Examples
    --------
    >>> from mixreg import MixtureRegression, datasets
    >>> results = MixtureRegression.from_formula("NOx ~ E", datasets.load("ethanol"), 4).fit()
    >>> results.dim, results.status
    (18, 'ok')
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        k_components: int | None = None,
        *,
        exog_gate: Any = None,
        covariance: str = "full",
        exog_variance: Any = None,
        family: Any = "gaussian",
        df: float | None = None,
        freq_weights: PerRow | None = None,
        groups: PerRow | None = None,
        gate_penalty: float = 0.0,
        min_variance: Any = None,
        missing: str = "raise",
        collinear: str = "raise",
        exog_shared: Any = None,
        exog_random: Any = None,
        noise: bool | float = False,
        link: str | None = None,
        offset: PerRow | None = None,
        exposure: PerRow | None = None,
        trials: PerRow | None = None,
        zero_inflated: bool | str = False,
        sample_weight: PerRow | None = None,
        partition: Any = None,
        prior: str | None = "auto",
        hurdle: bool = False,
        components: Sequence[Mapping[str, Any]] | None = None,
        quadrature: int | None = None,
        power: float | None = None,
    ) -> None:
        rows = gathered(RowOptions, locals())
        options = gathered(ModelOptions, locals())
        k = _count(k_components, options)
        if any(key in override for override in options.overrides for key in ("mean", "variance")):
            raise ValueError("A component's own mean or variance is a formula. Use from_formula.")
        specification = options.specification(
            [*rows.per_row, *(["random"] if exog_random is not None else [])]
        )
        if endog is None or exog is None:
            raise TypeError(
                "endog and exog are both needed. For constant means, pass exog of ones."
            )
        gated = k + specification.fixed > 1
        arrays = {"endog": endog, "exog": exog, "exog_gate": exog_gate}
        arrays |= {
            "exog_variance": exog_variance,
            "exog_shared": exog_shared,
            "exog_random": exog_random,
        }
        with advice_for(MixtureRegression):
            designs = Designs.of_arrays(
                arrays, rows, response_families([specification]), gated=gated
            )
            self._core = Model(Setup(designs, specification), k)
        warn(DataWarning, *designs.training.finish())

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Data | None,
        k_components: int | None = None,
        *,
        gate: str | None = None,
        covariance: str = "full",
        variance: str | None = None,
        family: Any = "gaussian",
        df: float | None = None,
        freq_weights: PerRow | None = None,
        groups: PerRow | None = None,
        gate_penalty: float = 0.0,
        min_variance: Any = None,
        subset: Any = None,
        missing: str = "drop",
        eval_env: int | Mapping[str, Any] = 0,
        collinear: str = "raise",
        shared: str | None = None,
        random: str | None = None,
        noise: bool | float = False,
        link: str | None = None,
        offset: PerRow | None = None,
        exposure: PerRow | None = None,
        trials: PerRow | None = None,
        zero_inflated: bool | str = False,
        sample_weight: PerRow | None = None,
        partition: str | Sequence[str] | None = None,
        prior: str | None = "auto",
        hurdle: bool = False,
        cure: bool = False,
        components: Sequence[Mapping[str, Any]] | None = None,
        quadrature: int | None = None,
        power: float | None = None,
        zeros: str | None = None,
        episodes: bool = True,
        transition: str | None = None,
        time: PerRow | None = None,
    ) -> "MixtureRegression":
        """Build a model from patsy formulas.

        Parameters
        ----------
        formula : str
            The response and the means, such as ``"y ~ poly(x, 2)"`` or ``"y1 + y2 ~ x"``. A
            response may be ``censored(y, left=0)``, ``interval(lower, upper)``,
            ``truncated(y, left=0)`` or ``survival(time, event, entry=None)``. A dot, as in
            ``"y ~ . - z"``, is every column that neither the response nor an option names.
        data : DataFrame or dict
            The columns. They are never changed. Those of a Dask DataFrame stay on its workers.
        k_components : int, optional
            As in the constructor.
        gate : str, optional
            The weights, such as ``"~ x"``, ``"~ 1"`` for constant ones, or ``"~ 0"`` for equal
            ones. By default the right side of `formula`, plus a constant unless it spans one.
        variance : str, optional
            Covariates z that multiply each covariance by exp(z'gamma), such as ``"~ x"``.
        shared : str, optional
            Further terms of the means, each with one coefficient for all components.
        random : str, optional
            With `groups`: the terms that have random effects, such as ``"~ 1"`` or ``"~ t"``.
        freq_weights, groups, offset, exposure, trials, sample_weight : str or array_like, optional
            As in the constructor, or the name of a column.
        covariance, family, df, gate_penalty, min_variance, link, zero_inflated, noise, collinear
            As in the constructor.
        prior, hurdle, components, quadrature, power
            As in the constructor.
        cure : bool
            With a ``survival`` response: add a last class that never has the event, which
            `k_components` does not count.
        zeros : str, optional
            With `groups` or `transition`, and `zero_inflated` or `hurdle`: the log odds of such a
            zero within each component, such as ``"~ z"``. By default a constant.
        episodes : bool
            With `groups` and an `entry`: whether a group's rows are episodes of one life, in
            start-stop form. With False, each row is a life of its own.
        transition : str, optional
            Makes the component follow a Markov chain along `time`, within each of `groups`. It is
            the formula of the log odds of each move, such as ``"~ 1"``, with its own coefficients
            for each state that is left. `gate` then weighs the first row of each series: by
            default "stationary" for one series, and ``"~ 1"`` with `groups`.
        time : str or array_like, optional
            Whole numbers, periods or regular dates; by default an index of dates. With it, any
            formula may use ``lag(y, 1)``, the value so many periods earlier in the same series.
        partition : str or list of str, optional
            The columns that are coordinates, as in the constructor. `gate` holds within a cell.
        subset : array_like, optional
            One boolean per row, or the labels of the rows to use.
        missing : {"drop", "raise", "partial"}
            As in the constructor.
        eval_env : int or dict
            Where formulas find functions and variables: so many calls above yours, or a dict.

        Returns
        -------
        MixtureRegression
        """
        rows = gathered(RowOptions, locals())
        options = gathered(ModelOptions, locals())
        k = _count(k_components, options)
        scope = caller_scope(eval_env)
        specification = options.specification(
            [*rows.per_row, *rows.memberships, *(["random"] if random is not None else [])]
        )
        check_zeros_formula(zeros, [specification])
        sides = {"gate": gate, "variance": variance, "shared": shared, "random": random}
        formulas = Formulas.of(
            formula, options.overrides, **sides, zeros=zeros, transition=transition
        )
        formulas = without_dots(formulas, data, rows, scope)
        training = training_of(data, formulas.sides, scope, rows)
        families = response_families([specification])
        gated = k + specification.fixed > 1
        designs = Designs.of_formulas(training, formulas, k, families, gated=gated)
        model = wrap(cls, Model(setup_of(designs, specification), k))
        warn(DataWarning, *training.finish())
        return model

    def __repr__(self) -> str:
        return f"<MixtureRegression {self.formula!r}, {self._core.k} components, {self.nobs} rows>"

    @property
    def k_components(self) -> int:
        """The number of components."""
        return self._core.k

    @property
    def nobs(self) -> int:
        """The number of rows used, counted with their frequency weights."""
        return self._core.setup.row_counts.nobs

    @property
    def formula(self) -> str:
        """The formula of the response and the means."""
        return self._core.setup.recipes.formula

    @property
    def endog(self) -> np.ndarray:
        """The response on the rows used: (n,), or (n, p) for several."""
        y = self._core.setup.all_rows("endog").y
        return y[:, 0] if y.shape[1] == 1 else y

    @property
    def exog(self) -> np.ndarray:
        """The design of the means."""
        return self._core.setup.all_rows("exog").x

    @property
    def exog_gate(self) -> np.ndarray:
        """The design of the weights."""
        return self._core.setup.all_rows("exog_gate").z

    @property
    def endog_names(self) -> str:
        """The name of the response; several are joined by plus signs."""
        return " + ".join(self._core.setup.recipes.responses)

    @property
    def exog_names(self) -> list[str]:
        """The name of each parameter, as statsmodels' tables expect."""
        return self._core.names

    def fit(
        self,
        *,
        seed: int | np.random.Generator | None = 0,
        method: str = "newton",
        init: str = "auto",
        start_params: Any = None,
        start_labels: Any = None,
        maxiter: int | None = None,
        effort: float = 1.0,
        cov_type: str | None = None,
        cov_kwds: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        min_share: float = 0.0,
    ) -> MixtureResults:
        """Search for the best sound maximum of the likelihood.

        Parameters
        ----------
        seed : int, Generator or None
            Seeds the starts. None draws a fresh seed.
        method : {"newton", "em"}
            "newton" takes a few EM steps, then damped Newton steps on the likelihood. "em" is Le
            Pennec and Montuelle's Newton-EM, unaccelerated.
        init : {"auto", "lines", "random", "small-em", "cluster"}
            "auto" races several kinds of start. The others are those of Le Pennec and Montuelle.
        start_params : array_like, optional
            Parameters laid out like ``results.params``. They are then the only start.
        start_labels : str or array_like, optional
            A column, or a label for each row or group, with K different values. The only start is
            then the regressions fitted to these classes. A missing label leaves its row out of it.
        maxiter : int, optional
            The most iterations from one start: by default 1,000, or 20,000 for "em".
        effort : float
            Multiplies the number of starts, and how long the search goes on without news.
        cov_type : {"nonrobust", "HC0", "cluster"}, optional
            Standard errors from the observed information, or from a sandwich. By default they are
            "nonrobust", but "HC0" under `sample_weight`. With eight or more `groups` and no
            `random`, the default is a sandwich by group, corrected for their number.
        cov_kwds : dict, optional
            For "cluster": ``{"groups": column name or labels}``.
        n_jobs : int, optional
            Threads to use; -1 for all cores. The result does not depend on it.
        progress : bool, optional
            Show progress. By default only for long work, in a terminal or notebook.
        min_share : float
            Only optima in which every component holds this share of the rows, or of the groups,
            count as sound.

        Returns
        -------
        MixtureResults
        """
        options = gathered(FitOptions, locals())
        return wrap(MixtureResults, fitted(self, self._core, options))

    def fit_constrained(self, constraints: Any, **options: Any) -> MixtureResults:
        """Fit under linear restrictions. `dim` counts the parameters that stay free.

        Components are not ordered by their means: they keep the numbers that the restrictions use.
        Unless you give a start, each of them may take any part in the fit, whichever is likeliest.

        Parameters
        ----------
        constraints : str, array_like or tuple
            As in `MixtureResults.t_test`, such as ``"mean[0].x = 0, sigma2[0] = sigma2[1]"``.
        **options
            Those of `fit`.

        Returns
        -------
        MixtureResults
        """
        inspect.signature(self.fit).bind(**options)  # refuses what fit would
        restrictions = self._core.restrictions(constraints)
        return wrap(MixtureResults, fitted(self, self._core, FitOptions(**options), restrictions))

    def loglike(self, params: Any) -> float:
        """The log-likelihood, without any penalty.

        Parameters
        ----------
        params : array_like
            Laid out like ``results.params``.
        """
        engine = self._core.engine()
        return float(engine.sums(self._core.theta(params), LLF).llf[0] + engine.source.llf_shift)

    def loglikeobs(self, params: Any) -> np.ndarray:
        """The log-likelihood of each row, times its frequency weight; or that of each group.

        Groups come in the order of their first rows. The values sum to `loglike`.

        Parameters
        ----------
        params : array_like
            Laid out like ``results.params``.
        """
        sample = self._core.setup.all_rows("loglikeobs")
        return (
            self._core.engine().unit_loglikes(self._core.theta(params), sample) * sample.unit_counts
        )

    def score(self, params: Any) -> np.ndarray:
        """The gradient of `loglike`.

        Parameters
        ----------
        params : array_like
            Laid out like ``results.params``.
        """
        return natural_derivatives(self._core.engine(), self._core.theta(params), SCORES)

    def hessian(self, params: Any) -> np.ndarray:
        """The matrix of second derivatives of `loglike`.

        Parameters
        ----------
        params : array_like
            Laid out like ``results.params``.
        """
        return natural_derivatives(self._core.engine(), self._core.theta(params), HESSIAN)
