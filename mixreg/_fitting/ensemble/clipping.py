"""The guard against extrapolation: a component says no more than its own rows support."""

from dataclasses import dataclass

import numpy as np

from ..._model.layout import Parameters
from ..._model.links import IDENTITY, LOG
from ..._model.sample import Sample
from ..engine.engine import Engine

_HELD = 0.2  # of a component's largest posterior: from there a row is one of its own
_OWN_MARGIN = 0.5  # of the range of a component's predictor over its own rows
_OUTER_MARGIN = 0.25  # of the response's range; or, with a link, on the link's scale
_BORROWED_ROWS = 1.0  # with the spread of all rows, so that no column is constant in a component


def with_squares(x: np.ndarray, columns: np.ndarray, middles: np.ndarray) -> np.ndarray:
    """The design, and then the squares of some of its columns about these values."""
    return np.hstack([x, (x[:, columns] - middles) ** 2]) if len(columns) else x


@dataclass(frozen=True)
class Clipped(Parameters):
    """Predictors are clipped, and spreads grow with the distance from a component's rows.

    The mean may have more columns than the recipes give: see `with_squares`.
    """

    limits: np.ndarray  # (2, k, p)
    centres: np.ndarray  # (k, d)
    leverages: np.ndarray  # (k, d): the variance's relative growth per squared distance
    most_growth: np.ndarray  # (k,): so that none grows wider than the response itself
    squared: np.ndarray
    middles: np.ndarray
    spread_factor: float = 1.0  # on every scale, to calibrate an average

    def _design(self, sample: Sample) -> np.ndarray:
        return with_squares(sample.x, self.squared, self.middles)

    def predictors(self, sample: Sample) -> np.ndarray:
        return np.clip(self._design(sample) @ self["mean"], *self.limits[:, :, None])

    def stretch(self, sample: Sample) -> np.ndarray:
        x = self._design(sample) - self.centres[0]
        centres = self.centres - self.centres[0]
        growth = self.leverages @ (x * x).T - 2 * (self.leverages * centres) @ x.T
        growth += (self.leverages * centres**2).sum(axis=1, keepdims=True)
        return self.spread_factor * np.sqrt(1 + np.clip(growth, 0.0, self.most_growth[:, None]))


def clipped(
    engine: Engine, theta: np.ndarray, spent: np.ndarray, squares: tuple[np.ndarray, np.ndarray]
) -> Clipped:
    """Theta in the user's units, guarded by the engine's rows.

    `spent` is each component's effective number of mean coefficients.
    """
    data = engine.data
    layout = engine.layout
    plain = layout.to_parameters(theta, data.conditioning)
    sample = data.sample
    posteriors = engine.posteriors(theta)[: len(sample)].T + 1e-100
    held = (posteriors >= _HELD * posteriors.max(axis=1, keepdims=True))[..., None]
    predictors = plain.predictors(sample)
    low = predictors.min(axis=1, where=held, initial=np.inf)
    high = predictors.max(axis=1, where=held, initial=-np.inf)
    limits = np.array([low, high]) + _OWN_MARGIN * np.array([low - high, high - low])

    family = data.family
    seen = family.working_response(family.in_support(sample)) - sample.offset
    supported = seen
    if (
        family.discrete or layout.specification.observation.hides_values
    ):  # these may lie beyond every response
        supported = np.vstack([seen, predictors[posteriors > _HELD]])
    if family.link is LOG:  # a rate may be under every count, but never far above
        supported = np.minimum(supported, seen.max())
    margin = _OUTER_MARGIN * (np.ptp(supported, axis=0) if family.link is IDENTITY else 1.0)
    limits = np.clip(limits, supported.min(axis=0) - margin, supported.max(axis=0) + margin)

    claims = posteriors * sample.counts
    middle = sample.x.mean(axis=0)
    rows = claims.sum(axis=1, keepdims=True)
    x = sample.x - middle
    centres = claims @ x / rows
    varying = np.ptp(x, axis=0) > 0
    spreads = np.maximum(claims @ (x * x) - rows * centres**2, 0.0) + _BORROWED_ROWS * x.var(axis=0)
    leverages = np.zeros_like(spreads)
    leverages[:, varying] = spent[:, None] / (layout.p * varying.sum() * spreads[:, varying])
    variances = family.covariances(plain)
    most = np.zeros(layout.k) if variances is None else seen[:, 0].var() / variances[:, 0, 0]
    return Clipped(layout, plain.matrix, limits, centres + middle, leverages, most, *squares)
