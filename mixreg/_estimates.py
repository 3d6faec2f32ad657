"""The half of the results that concerns the uncertainty of the estimates."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import ndtr

from ._caller import warn
from ._checks import entropy_of, listed, one_of, resample_count
from ._fitting.fit import Fit
from ._fitting.settings import Settings
from ._formula.recipes import Encoded
from ._inference import hypotheses
from ._inference.covariance import CovarianceType, Uncertainty, estimate, in_one_cluster
from ._inference.outcomes import BootstrapResults
from ._inference.prediction import PredictionResults
from ._inference.resampling import Bootstrap, replicates
from ._parallel import one_blas_thread
from .density import MixtureDensity
from .exceptions import InferenceWarning

if TYPE_CHECKING:
    from .model import MixtureRegression


@dataclass(frozen=True)
class Origin:
    """How a fit was made. Loaded results have none."""

    model: "MixtureRegression"
    fit: Fit
    settings: Settings
    covariance_type: CovarianceType


class Estimates:
    """Standard errors, intervals and tests, computed on first use."""

    density: MixtureDensity
    _origin: Origin | None
    _known_uncertainty: Uncertainty | None

    @abstractmethod
    def _rows(self, data: Any) -> Any: ...

    def _with_rows(self, purpose: str) -> Origin:
        if self._origin is None:
            raise ValueError(
                f"{purpose} needs the training rows, which a saved file does not hold. Fit the "
                "model again, with start_params=results.params."
            )
        return self._origin

    def _uncertainty(self, *, quiet: bool = False) -> Uncertainty:
        """`quiet` is for callers that show the notes themselves."""
        if self._known_uncertainty is None:
            origin = self._with_rows("The covariance")
            model, kind = origin.model, origin.covariance_type
            counts, names = model._setup.sample.unit_counts, model.exog_names
            with one_blas_thread:
                self._known_uncertainty = estimate(model._engine(), origin.fit, kind, counts, names)
        if not quiet:
            warn(InferenceWarning, *self._known_uncertainty.doubts)
        return self._known_uncertainty

    def _coefficients(self, alpha: float, uncertainty: Uncertainty) -> pd.DataFrame:
        params, errors = self.density.params, uncertainty.errors()
        positive = np.array([label.positive for label in self.density._labels])
        lower, upper = hypotheses.intervals(params.to_numpy(), errors, positive, alpha).T
        z = params / errors
        columns = {"coef": params, "std_err": errors, "z": z, "pvalue": 2 * ndtr(-np.abs(z))}
        return pd.DataFrame(columns | {"ci_lower": lower, "ci_upper": upper})

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row per parameter: coef, std_err, z, pvalue, ci_lower and ci_upper.

        Parameters
        ----------
        alpha : float
            One minus the level of the intervals.
        """
        return self._coefficients(alpha, self._uncertainty())

    @property
    def bse(self) -> pd.Series:
        """Standard errors. Where one is NaN, `notes` says why."""
        return self.summary_frame()["std_err"].rename(None)

    @property
    def tvalues(self) -> pd.Series:
        """Each estimate over its standard error."""
        return self.summary_frame()["z"].rename(None)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values of `tvalues`, under the normal law."""
        return self.summary_frame()["pvalue"].rename(None)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals at the level 1 - `alpha`, in the columns 0 and 1.

        Those of variances and degrees of freedom are symmetric on the log scale, so positive.
        """
        return self.summary_frame(alpha)[["ci_lower", "ci_upper"]].set_axis([0, 1], axis=1)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of `params`, of the type that `fit` was asked for."""
        names = self.density.params.index
        return pd.DataFrame(self._uncertainty().matrix(), names, names)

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
        return hypotheses.t_test(r_matrix, self.density.params, self._uncertainty(quiet=True))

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
        return hypotheses.wald_test(r_matrix, self.density.params, self._uncertainty(quiet=True))

    def get_prediction(self, data: Any = None) -> PredictionResults:
        """Predicted means with confidence intervals, and prediction intervals.

        Parameters
        ----------
        data : DataFrame or dict, optional
            The covariates; the training rows by default.

        Returns
        -------
        PredictionResults
        """
        rows: Encoded = self.density._recipes.encode(self._rows(data))
        return PredictionResults(self.density.get_distribution(rows), rows, self._uncertainty())

    def bootstrap(
        self,
        n_boot: int = 200,
        *,
        kind: str = "rows",
        seed: Any = 0,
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
            whole; or draw new responses from the fit.
        seed, n_jobs, progress
            As in `MixtureRegression.fit`.

        Returns
        -------
        BootstrapResults
        """
        count, origin = resample_count(n_boot, "n_boot"), self._with_rows("The bootstrap")
        parametric = one_of(kind, "kind", ("rows", "parametric")) == "parametric"
        setup, clusters = origin.model._setup, origin.covariance_type.clusters
        replicate = Bootstrap(setup.sample, setup.specification, origin.fit, parametric, clusters)
        samples = replicates(replicate, count, entropy_of(seed), n_jobs, progress)
        failed, params = count - len(samples), self.density.params
        if failed > 0.05 * count:
            warn(
                InferenceWarning,
                f"{failed} of {count} resamples collapsed or did not converge and are left out, so "
                "the errors may be too small. Use fewer components, or set min_variance.",
            )
        table = pd.DataFrame(samples, columns=params.index)
        alone = in_one_cluster(
            origin.model._engine(), origin.fit.theta, clusters, setup.sample.unit_counts
        )
        if alone.any() and not parametric:
            table.loc[:, alone] = np.nan
            warn(
                InferenceWarning,
                "A component rests on a single group or cluster, which resampling cannot vary, so "
                f"these have no errors: {listed(params.index[alone])}. Use kind='parametric'.",
            )
        return BootstrapResults(params, table, failed)
