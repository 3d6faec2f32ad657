"""What the bootstrap and the bootstrap test hand back."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..._support.checks import probability
from ..fitted.estimate import Estimate


@dataclass(frozen=True, eq=False, repr=False)
class BootstrapResults:
    """What `MixtureResults.bootstrap` returns.

    Attributes
    ----------
    params : Series
        The original estimates.
    samples : DataFrame
        The estimates of each resample, with its components matched to the original ones.
    n_failed : int
        Resamples that were left out because their fit collapsed or did not converge.
    """

    params: pd.Series
    samples: pd.DataFrame
    n_failed: int
    _fit: Estimate
    _unvaried: np.ndarray  # the parameters that resampling cannot vary enough

    def __repr__(self) -> str:
        return f"<BootstrapResults of {len(self.samples)} resamples, {self.n_failed} more failed>"

    @property
    def bse(self) -> pd.Series:
        """The standard deviation of each parameter over the resamples.

        Resamples cannot vary a rare or separated level enough. There it is at least the fit's own.
        """
        errors = self.samples.std()
        plain_errors = self._fit.uncertainty(quiet=True).errors()
        return errors.mask(self._unvaried, np.maximum(errors, plain_errors))

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the parameters over the resamples, with `bse` on its diagonal."""
        covariance = self.samples.cov()
        return covariance + np.diag(
            np.where(self._unvaried, self.bse**2 - np.diag(covariance), 0.0)
        )

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Percentile intervals at the level 1 - `alpha`, in the columns 0 and 1.

        That of a rare or separated level also holds the fit's own interval.
        """
        tail = probability(alpha, "alpha") / 2
        ends = self.samples.quantile([tail, 1 - tail]).to_numpy(copy=True).T
        if self._unvaried.any():
            plain = self._fit.coefficients(alpha, quiet=True)[["ci_lower", "ci_upper"]].to_numpy()
            wider = np.column_stack([np.minimum(ends, plain)[:, 0], np.maximum(ends, plain)[:, 1]])
            ends[self._unvaried] = wider[self._unvaried]
        return pd.DataFrame(ends, self.params.index)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The estimates with their bootstrap errors and percentile intervals."""
        bounds = self.conf_int(alpha)
        return pd.DataFrame(
            {"coef": self.params, "std_err": self.bse, "ci_lower": bounds[0], "ci_upper": bounds[1]}
        )


@dataclass(frozen=True, eq=False, repr=False)
class LikelihoodRatioResults:
    """What `ModelSelection.lr_test` returns.

    Attributes
    ----------
    k_components : int
        The number of components under the null hypothesis.
    statistic : float
        Twice the gain in log-likelihood from one more component.
    null_statistics : ndarray
        The same on each sample that was simulated from the smaller fit.
    """

    k_components: int
    statistic: float
    null_statistics: np.ndarray

    @property
    def pvalue(self) -> float:
        """The share of statistics, the observed one included, that are at least as large."""
        larger = np.count_nonzero(self.null_statistics >= self.statistic - 1e-6)
        return float((1 + larger) / (1 + len(self.null_statistics)))

    def __repr__(self) -> str:
        k = self.k_components
        return (
            f"<Bootstrap test of K = {k} against K = {k + 1}: statistic {self.statistic:.3f}, "
            f"p-value {self.pvalue:.3g} from {len(self.null_statistics)} samples>"
        )
