"""Predictions with their errors by the delta method, and intervals for new responses."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from ..._laws.mixtures import Mixtures, normalised
from ..._likelihood.model.sample import Sample
from ..._support.checks import probability
from ...distribution import distribution_of
from ..errors.covariance import Uncertainty
from ..errors.hypotheses import with_percentiles
from ..fitted.density import Density
from .delta import Band, Quantity, quantities

_BLOCK = 500_000  # rows times parameters handled together
_MATTERS = 0.01  # the weight from which a component's missing error spoils a row's
_MEAN_COLUMNS = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]


def _trials(density: Density, rows: Sample) -> np.ndarray:
    """(rows, 1)."""
    trials = rows.columns.get("trials", 1.0) if len(density.responses) == 1 else 1.0
    return np.broadcast_to(trials, len(rows))[:, None]


def _lacks_error(own: Quantity, mixtures: Mixtures, uncertainty: Uncertainty) -> np.ndarray:
    """The rows in which the quantity rests on a parameter without a valid error."""
    layout, invalid = own.layout, uncertainty.unidentified
    lacking = np.zeros(len(mixtures))
    for k in own.by_mean:
        marked = np.append(invalid, False)[layout.free[k]]
        used = np.any(
            [each.design[:, marked[each.entries]].any(axis=1) for each in own.mean_slopes], 0
        )
        lacking += used * (mixtures.weights[k] if own.by_logit else 1.0)
    stepped = invalid[layout.positions(layout.gate)].any()
    if own.by_logit and stepped and uncertainty.gentle_gate is None:
        lacking += mixtures.weights.max(axis=0) < 1 - _MATTERS**2
    return lacking > _MATTERS


def _band_in_block(
    density: Density, rows: Sample, mixtures: Mixtures, uncertainty: Uncertainty, which: str
) -> np.ndarray:
    """(the fields of a Band, rows, quantities)."""
    root, gate = uncertainty.root, density.layout.positions(density.layout.gate)
    found = list(quantities(density, rows, mixtures, which))
    band = np.zeros((4, len(rows), len(found)))
    for j, own in enumerate(found):
        errors = np.linalg.norm(own.gradient() @ root, axis=1)
        if density.parameters.divided and own.by_logit:  # the cells' weights have no errors
            errors[(mixtures.weights.max(axis=0) < 1 - _MATTERS) | (not own.by_mean)] = np.nan
        band[:2, :, j] = (
            own.value,
            np.where(_lacks_error(own, mixtures, uncertainty), np.nan, errors),
        )
    if uncertainty.gentle_gate is not None and which != "component_means":
        logits = uncertainty.gentle_gate[: mixtures.k] @ rows.z.T
        gentle = replace(mixtures, log_weights=normalised(logits))
        for j, other in enumerate(quantities(density, rows, gentle, which)):
            by_means = replace(found[j], by_logit={}).gradient() @ root
            both = np.hstack([by_means, other.gradient()[:, gate] @ uncertainty.gentle_root])
            band[2:, :, j] = other.value - found[j].value, np.linalg.norm(both, axis=1)
    return band


def band_of(density: Density, rows: Sample, uncertainty: Uncertainty, which: str) -> Band:
    """Each field is (rows, quantities)."""
    mixtures, step = density.mixtures(rows)[0], max(_BLOCK // density.layout.dim, 1)
    rows = replace(rows, groups=None)
    blocks = [slice(first, first + step) for first in range(0, max(len(rows), 1), step)]
    parts = [
        _band_in_block(density, rows.take(block), mixtures.take(block), uncertainty, which)
        for block in blocks
    ]
    return Band(*np.concatenate(parts, axis=1))


class ComponentPredictionResults:
    """What `MixtureResults.get_prediction` returns for the weights or the components' means.

    Attributes
    ----------
    predicted_mean, se_mean : ndarray
        The predictions and their standard errors, with the columns of `predict`.
    """

    def __init__(
        self, density: Density, rows: Sample, uncertainty: Uncertainty, which: str
    ) -> None:
        # A weight's interval is symmetric in its log odds, which keeps it inside [0, 1].
        self._on_log_odds = which == "weights"
        self._links, self._trials = density.family.range_links, _trials(density, rows)
        self._band = band_of(
            density, rows, uncertainty, "log_odds" if which == "weights" else which
        )
        self.predicted_mean, self.se_mean = self._band.value, self._band.widened_error
        if self._on_log_odds:
            self.predicted_mean = expit(self._band.value)
            self.se_mean = self.se_mean * self.predicted_mean * expit(-self._band.value)
        responses: Any = density.outputs if which != "weights" and len(density.outputs) > 1 else ()
        self._levels = [
            rows.index,
            density.components[: self.se_mean.shape[1] // max(len(responses), 1)],
        ]
        self._levels += [responses] * bool(len(responses))

    def conf_int(self, alpha: float = 0.05) -> np.ndarray:
        """Intervals at the level 1 - `alpha`, along a last axis of length two."""
        if self._on_log_odds:
            return expit(self._band.interval(alpha))
        return self._band.interval_on(self._links, self._trials, alpha)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row for each row of the data and component: the mean, its error and its interval."""
        codes = np.indices([len(level) for level in self._levels]).reshape(len(self._levels), -1)
        labels = [
            level.get_level_values(depth)[own]
            for level, own in zip(self._levels, codes, strict=True)
            for depth in range(level.nlevels)
        ]
        values = np.dstack([self.predicted_mean, self.se_mean, self.conf_int(alpha)])
        return pd.DataFrame(values.reshape(-1, 4), pd.MultiIndex.from_arrays(labels), _MEAN_COLUMNS)


class PredictionResults:
    """What `MixtureResults.get_prediction` returns.

    Attributes
    ----------
    predicted_mean, se_mean : ndarray
        The mean in each row and its standard error: (rows,), or (rows, responses). Beside
        a step-like gate, the error and the interval also cover the gentlest plausible gate.
    """

    def __init__(
        self,
        density: Density,
        rows: Sample,
        uncertainty: Uncertainty,
        draws: np.ndarray | None = None,
    ) -> None:
        self._outputs, self._items = density.outputs, density.items
        self._law = law = distribution_of(density, density.mixtures(rows)[0], rows.index)
        self.predicted_mean = law.mean()
        band = band_of(density, rows, uncertainty, "mean")
        self._band = Band(*(field.reshape(self.predicted_mean.shape) for field in band))
        self.se_mean = self._band.widened_error
        self._links, self._trials = density.family.range_links, _trials(density, rows)
        self._draws = None if draws is None else draws.reshape(-1, *self.se_mean.shape)
        if self._draws is not None:
            self.se_mean = np.fmax(self.se_mean, self._draws.std(axis=0, ddof=1))

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> np.ndarray:
        """Intervals along a last axis of length two.

        Parameters
        ----------
        obs : bool
            False for the mean, whose interval is built on the link's scale. True for a new
            response, from the quantiles of the fitted density, which leave out the
            uncertainty of the parameters.
        alpha : float
            One minus the level.
        """
        if obs not in (True, False):
            raise ValueError(f"The first argument is obs, True or False. Write alpha={obs!r:.20}.")
        law, level = self._law, 1 - probability(alpha, "alpha")
        if obs:
            none = np.full((2, len(law)), np.nan)  # a level has a probability, and no interval
            ends = np.array(
                [
                    law.marginal(y).interval(level) if own == "mean" else none
                    for y, own in self._items
                ]
            )
            return ends.transpose(2, 0, 1).reshape(*self.se_mean.shape, 2)
        sizes = self._trials if self.se_mean.ndim > 1 else self._trials[:, 0]
        return with_percentiles(
            self._band.interval_on(self._links, sizes, alpha), self._draws, alpha
        )

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The mean, its error and both intervals. Several responses add an outer column level."""
        names = [*_MEAN_COLUMNS, "obs_ci_lower", "obs_ci_upper"]
        centres = np.stack([self.predicted_mean, self.se_mean], axis=-1)
        values = np.concatenate(
            [centres, self.conf_int(False, alpha), self.conf_int(True, alpha)], -1
        )
        responses, index = list(self._outputs), self._law.index
        columns = names if len(responses) == 1 else pd.MultiIndex.from_product([responses, names])
        return pd.DataFrame(values.reshape(len(index), len(columns)), index, columns)
