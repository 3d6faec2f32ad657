"""Predicted means with their errors by the delta method, and intervals for new responses."""

import numpy as np
import pandas as pd

from .._checks import probability
from .._formula.recipes import Encoded
from ..distribution import ConditionalDistribution
from .covariance import Uncertainty
from .hypotheses import normal_quantile

_BLOCK = 500_000  # rows times parameters handled together


def _mean_errors(
    law: ConditionalDistribution, rows: Encoded, uncertainty: Uncertainty
) -> np.ndarray:
    mixtures, root, d = law._mixtures, uncertainty.root, rows.x.shape[1]
    k, p = len(mixtures.df), mixtures.p
    places = np.arange(k * p * d).reshape(k, p, d)
    gate = k * p * d + np.arange((k - 1) * rows.z.shape[1])
    errors, step = np.empty((len(law), p)), max(_BLOCK // len(root), 1)
    for first in range(0, len(law), step):
        block = slice(first, first + step)
        some = mixtures.take(block)
        weights, gaps = np.exp(some.log_weights), some.means - some.mean()
        by_mean = np.einsum("kn,nd->nkd", weights, rows.x[block]).reshape(len(some), k * d)
        for j in range(p):
            by_gate = np.einsum("kn,nq->nkq", (weights * gaps[..., j])[1:], rows.z[block])
            pulled = by_mean @ root[places[:, j].ravel()]
            pulled += by_gate.reshape(len(some), len(gate)) @ root[gate]
            lacking = uncertainty.unidentified[places[:, j]].any(axis=1) @ weights > 0.01
            errors[block, j] = np.where(lacking, np.nan, np.linalg.norm(pulled, axis=1))
    return errors


class PredictionResults:
    """What `MixtureResults.get_prediction` returns.

    Attributes
    ----------
    predicted_mean, se_mean : ndarray
        The mean in each row and its standard error: (rows,), or (rows, responses).
    """

    def __init__(
        self, law: ConditionalDistribution, rows: Encoded, uncertainty: Uncertainty
    ) -> None:
        self._law = law
        self.predicted_mean = law.mean()
        self.se_mean = _mean_errors(law, rows, uncertainty).reshape(self.predicted_mean.shape)

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> np.ndarray:
        """Intervals along a last axis of length two.

        Parameters
        ----------
        obs : bool
            False for the mean. True for a new response, from the quantiles of the fitted density,
            which leave out the uncertainty of the parameters.
        alpha : float
            One minus the level.
        """
        law, level = self._law, 1 - probability(alpha, "alpha")
        if obs:
            ends = np.array([law.marginal(name).interval(level) for name in law._responses])
            return ends.transpose(2, 0, 1).reshape(*self.se_mean.shape, 2)
        margins = self.se_mean[..., None] * normal_quantile(alpha) * np.array([-1.0, 1.0])
        return self.predicted_mean[..., None] + margins

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The mean, its error and both intervals. Several responses add an outer column level."""
        names = [
            "mean",
            "mean_se",
            "mean_ci_lower",
            "mean_ci_upper",
            "obs_ci_lower",
            "obs_ci_upper",
        ]
        centres = np.stack([self.predicted_mean, self.se_mean], axis=-1)
        values = np.concatenate(
            [centres, self.conf_int(False, alpha), self.conf_int(True, alpha)], -1
        )
        responses, index = self._law._responses, self._law.index
        columns = names if len(responses) == 1 else pd.MultiIndex.from_product([responses, names])
        return pd.DataFrame(values.reshape(len(index), len(columns)), index, columns)
