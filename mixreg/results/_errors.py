"""The part of the results that concerns the uncertainty of the estimates."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from .._inference.effects.prediction import predictions
from .._inference.errors import hypotheses
from .._inference.errors.covariance import MODEL_BASED_PROFILES, CovarianceType
from .._inference.fitted.estimate import Estimate
from .._inference.resampling.bootstrap import bootstrapped
from .._inference.resampling.outcomes import BootstrapResults
from .._inference.resampling.resampling import Resampling
from .._support.caller import warn
from .._support.checks import one_of
from .._support.facade import Facade, wrap
from .._support.types import Data, Seed
from ..exceptions import InferenceWarning


class Errors(Facade[Estimate]):
    """Standard errors, intervals and tests."""

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row per parameter: coef, std_err, z, pvalue, ci_lower and ci_upper.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.
        """
        return self._core.coefficients(alpha)

    @property
    def bse(self) -> pd.Series:
        """Standard errors. Where one is NaN, `notes` says why."""
        return self._core.coefficients(0.05, profiles=False)["std_err"].rename(None)

    @property
    def tvalues(self) -> pd.Series:
        """Each estimate over its standard error."""
        return self._core.coefficients(0.05, profiles=False)["z"].rename(None)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values of `tvalues`, under the normal law; for a panel, under a t law."""
        return self._core.coefficients(0.05, profiles=False)["pvalue"].rename(None)

    def conf_int(self, alpha: float = 0.05, method: str | None = None) -> pd.DataFrame:
        """Intervals for `params`, in the columns 0 and 1.

        Parameters
        ----------
        alpha : float
            One minus the level.
        method : {None, "wald", "profile"}
            Wald intervals are symmetric, on the log scale for variances and their like. Profile
            intervals hold the values that a likelihood ratio test does not reject; an end is
            infinite where the likelihood never falls far enough. By default, a parameter gets its
            profile interval only if it has no standard error.
        """
        estimate = self._core
        if (
            method is not None
            and one_of(method, "method, unless it is None,", ("wald", "profile")) == "profile"
        ):
            ends = estimate.profile_ends(alpha, np.ones(estimate.density.layout.dim, dtype=bool))
            if np.isnan(ends).any():
                warn(InferenceWarning, estimate.why_no_profiles)
            elif estimate.uses_t:
                warn(InferenceWarning, MODEL_BASED_PROFILES)
            return pd.DataFrame(ends, estimate.density.params.index)
        table = estimate.coefficients(alpha, profiles=method is None)
        return table[["ci_lower", "ci_upper"]].set_axis([0, 1], axis=1)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`, of the type that `fit` was asked for."""
        names = self._core.density.params.index
        return pd.DataFrame(self._core.uncertainty().matrix(), names, names)

    def get_robustcov_results(
        self, cov_type: str | None = "HC0", cov_kwds: Mapping[str, Any] | None = None
    ) -> Self:
        """The same estimates with other standard errors. Nothing is fitted again.

        Parameters
        ----------
        cov_type, cov_kwds
            As in `MixtureRegression.fit`.

        Returns
        -------
        MixtureResults
        """
        training = self._core.with_rows("get_robustcov_results").setup.designs.training
        kind = CovarianceType.checked(cov_type, cov_kwds, training)
        return wrap(type(self), self._core.with_errors(kind))

    def t_test(self, r_matrix: Any) -> Any:
        """Test linear restrictions one by one.

        Parameters
        ----------
        r_matrix : str, array_like or tuple
            Such as ``"mean[0].x = mean[1].x, gate[1].x = 0"``; a matrix R for R params = 0; or
            a pair (R, q).

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        return hypotheses.t_test(
            r_matrix, self._core.density.params, self._core.uncertainty(quiet=True)
        )

    def wald_test(self, r_matrix: Any, *, scalar: bool = True) -> Any:
        """Test linear restrictions together, against the chi-squared law.

        Parameters
        ----------
        r_matrix : str, array_like or tuple
            As in `t_test`.
        scalar : bool
            Accepted as in statsmodels. The statistic is always a number.

        Returns
        -------
        statsmodels.stats.contrast.ContrastResults
        """
        return hypotheses.wald_test(
            r_matrix, self._core.density.params, self._core.uncertainty(quiet=True)
        )

    def get_prediction(
        self,
        data: Data | None = None,
        which: str = "mean",
        *,
        at: Mapping[str, Any] | None = None,
        horizon: float | None = None,
    ) -> Any:
        """Predictions with confidence intervals and, for the mean, prediction intervals.

        For a selection's pick, the intervals of the mean allow for the choice of the model.

        Parameters
        ----------
        data : DataFrame or dict, optional
            The covariates; the training rows by default.
        which : {"mean", "weights", "component_means", "transition", "restricted_mean", "sf"}
            As in `predict`.
        at : dict, optional
            Values for some columns, as in ``{"x": [1, 2]}``. There is then one prediction for each
            combination of them, averaged over the rows with those columns set.
        horizon : float, optional
            As in `predict`.

        Returns
        -------
        PredictionResults or ComponentPredictionResults
        """
        quantity = self._core.quantity(which, horizon, ("mean", "weights", "component_means"))
        return predictions(self._core, data, quantity, at)

    def bootstrap(
        self,
        n_boot: int = 200,
        *,
        kind: str = "rows",
        seed: Seed = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> BootstrapResults:
        """Refit on resamples, each from this fit's parameters.

        Parameters
        ----------
        n_boot : int
            The number of resamples.
        kind : {"rows", "parametric"}
            Draw rows with replacement, keeping groups and the clusters of ``cov_type="cluster"``
            whole; or draw new responses from the fit. A chain on one series needs the latter.
        seed, n_jobs, progress
            As in `MixtureRegression.fit`.

        Returns
        -------
        BootstrapResults
        """
        resampling = Resampling.checked(n_boot, seed, n_jobs, progress)
        parametric = one_of(kind, "kind", ("rows", "parametric")) == "parametric"
        return bootstrapped(self._core, resampling, parametric=parametric)
