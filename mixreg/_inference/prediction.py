"""Predicted means with their errors by the delta method, and intervals for new responses."""

from dataclasses import replace

import numpy as np
import pandas as pd

from .._laws.mixtures import Mixtures, normalised
from .._likelihood.sample import Sample
from .._support.checks import probability
from ..distribution import ConditionalDistribution
from .covariance import Uncertainty
from .density import Density
from .hypotheses import normal_quantile

_BLOCK = 500_000  # rows times parameters handled together


_MATTERS = 0.01  # the weight from which a component's missing error spoils a row's


def _by_gate(mixtures: Mixtures, z: np.ndarray, j: int) -> np.ndarray:
    """(rows, gate parameters): the derivatives of the mean of response j."""
    shifts = np.exp(mixtures.log_weights) * (mixtures.means - mixtures.mean())[..., j]
    return np.einsum("kn,nq->nkq", shifts[1:], z).reshape(len(z), (len(shifts) - 1) * z.shape[1])


def _mean_errors(
    density: Density, mixtures: Mixtures, rows: Sample, uncertainty: Uncertainty
) -> np.ndarray:
    """(3, rows, responses): the error, and the mean's shift and error under a gentler gate."""
    layout, root, d, k, p = (
        density.layout,
        uncertainty.root,
        rows.x.shape[1],
        mixtures.k,
        mixtures.p,
    )
    places, gate = layout.free[:, layout.means].reshape(k, p, d), layout.positions(layout.gate)
    slopes = density.family.link.slope(rows.x @ density.parameters["mean"])[..., 0]
    errors, step = np.zeros((3, len(rows), p)), max(_BLOCK // len(root), 1)
    for first in range(0, len(rows), step):
        block = slice(first, first + step)
        some, z = mixtures.take(block), rows.z[block]
        weights = np.exp(some.log_weights)
        by_mean = np.einsum("kn,nd->nkd", weights * slopes[:, block], rows.x[block]).reshape(
            len(some), k * d
        )
        for j in range(p):
            from_means = by_mean @ root[places[:, j].ravel()]
            error = np.linalg.norm(from_means + _by_gate(some, z, j) @ root[gate], axis=1)
            lacking = uncertainty.unidentified[places[:, j]].any(axis=1) @ weights > _MATTERS
            if uncertainty.gentle_gate is not None:
                gentle = replace(some, log_weights=normalised(uncertainty.gentle_gate @ z.T))
                both = np.hstack([from_means, _by_gate(gentle, z, j) @ uncertainty.gentle_root])
                errors[1, block, j] = (gentle.mean() - some.mean())[:, j]
                errors[2, block, j] = np.linalg.norm(both, axis=1)
            elif uncertainty.unidentified[gate].any():
                lacking |= weights.max(axis=0) < 1 - _MATTERS**2
            errors[0, block, j] = np.where(lacking, np.nan, error)
    return errors


class PredictionResults:
    """What `MixtureResults.get_prediction` returns.

    Attributes
    ----------
    predicted_mean, se_mean : ndarray
        The mean in each row and its standard error: (rows,), or (rows, responses). Beside
        a step-like gate, the error and the interval also cover the gentlest plausible gate.
    """

    def __init__(self, density: Density, rows: Sample, uncertainty: Uncertainty) -> None:
        mixtures, self._responses = density.mixtures(rows)[0], density.responses
        self._law = law = ConditionalDistribution(mixtures, rows.index, self._responses)
        self.predicted_mean = law.mean()
        self._errors = _mean_errors(density, mixtures, rows, uncertainty).reshape(
            3, *self.predicted_mean.shape
        )
        error, shift, gentle_error = self._errors
        self.se_mean = np.maximum(error, gentle_error + np.abs(shift) / normal_quantile(0.05))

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
            ends = np.array([law.marginal(name).interval(level) for name in self._responses])
            return ends.transpose(2, 0, 1).reshape(*self.se_mean.shape, 2)
        (error, shift, gentle_error), z = self._errors, normal_quantile(alpha)
        below, above = (np.maximum(z * error, z * gentle_error + side * shift) for side in (-1, 1))
        return np.stack([self.predicted_mean - below, self.predicted_mean + above], axis=-1)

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
        responses, index = self._responses, self._law.index
        columns = names if len(responses) == 1 else pd.MultiIndex.from_product([responses, names])
        return pd.DataFrame(values.reshape(len(index), len(columns)), index, columns)
