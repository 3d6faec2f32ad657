"""Predictions with their intervals, and intervals for new responses."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from ..._membership.chain.chain import BEFORE
from ..._membership.chain.gate import TRANSITION
from ..._mixtures.horizon import AtHorizon, Which
from ..._model.sample import Sample
from ..._support.checks import probability
from ..._support.types import Data
from ...distribution import ConditionalDistribution, distribution_of
from ..errors.bands import Band, Intervals, Range
from ..fitted.approximation import Approximation
from ..fitted.density import Density
from ..fitted.estimate import Estimate
from .choice import of_rivals
from .delta import quantities, range_of
from .margins import Margins, settings_of

_BLOCK = 500_000  # rows times parameters handled together
_MATTERS = 0.01  # the weight of other components, from which a row's error rests on the gate
_STEP = 1e-4  # in standard errors
_MEAN_COLUMNS = ["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"]


@dataclass(frozen=True)
class _InRows:
    """The `quantities` of each row in turn."""

    rows: Sample
    which: Which
    range: Range

    def linearised(self, density: Density, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mixtures = density.mixtures(self.rows)[0]
        found = list(quantities(density, self.rows, mixtures, self.which))
        values = np.column_stack([quantity.value for quantity in found])
        slopes = np.stack([quantity.gradient() @ directions for quantity in found], axis=1)
        if (
            not density.parameters.holds_gate and self.which != "component_means"
        ):  # cells have no errors
            is_mixed = mixtures.weights.max(axis=0) < 1 - _MATTERS
            slopes[is_mixed | (self.which == "log_odds")] = np.nan
        return values.ravel(), slopes.reshape(values.size, directions.shape[1])

    def values(self, densities: Sequence[Density]) -> np.ndarray:
        found = []
        for density in densities:
            each = quantities(
                density, self.rows, density.mixtures(self.rows)[0], self.which, slopes=False
            )
            found.append(np.column_stack([quantity.value for quantity in each]).ravel())
        return np.array(found)


class _AlongSeries(_InRows):
    """Every parameter also moves the states that the earlier rows suggest."""

    def linearised(self, density: Density, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (values,) = self.values([density])
        slopes = np.empty((len(values), directions.shape[1]))
        for j, step in enumerate(_STEP * directions.T):
            above, below = self.values(
                [density.at(density.parameters.flat() + s) for s in (step, -step)]
            )
            with np.errstate(invalid="ignore"):  # where a mean is infinite
                slopes[:, j] = (above - below) / (2 * _STEP)
        return values, slopes

    def values(self, densities: Sequence[Any]) -> np.ndarray:
        each = [
            _InRows(d.filtered(self.rows), self.which, self.range).values([d]) for d in densities
        ]
        return np.concatenate(each)


def _depends_on_the_past(rows: Sample, which: Which) -> bool:
    return BEFORE in rows.columns and which not in ("component_means", TRANSITION)


def _band_in_rows(approximation: Approximation, rows: Sample, which: Which, block: slice) -> Band:
    some = rows.in_units(None).take(block)
    kind = _AlongSeries if _depends_on_the_past(rows, which) else _InRows
    return approximation.band(kind(some, which, range_of(approximation.density, some, which)))


def _row_bands(
    estimate: Estimate, data: Data | None, which: Which, draws: np.ndarray | None
) -> tuple[list[Band], Sample]:
    """One for each block of rows, and the rows."""
    approximation = estimate.approximation()
    rows = estimate.density.encoded(estimate.rows(data))

    def encoded(rival: Estimate) -> tuple[Approximation, Sample]:
        alike = rival.recipes is estimate.recipes and rival.recipes.transition is None
        return rival.approximation(quiet=True), rows if alike else rival.density.encoded(
            rival.rows(data)
        )

    rivals = of_rivals(estimate, which, encoded)
    bands = []
    step = max(_BLOCK // estimate.density.layout.dim, 1)
    if any(_depends_on_the_past(each, which) for each in (rows, *(of for _, of in rivals))):
        step = max(len(rows), 1)
    for first in range(0, max(len(rows), 1), step):
        block = slice(first, first + step)
        others: list[Intervals] = [_band_in_rows(*rival, which, block) for rival in rivals]
        band = _band_in_rows(approximation, rows, which, block).holding(*others)
        if draws is not None:
            band = band.with_draws(draws[:, block].reshape(len(draws), -1))
        bands.append(band)
    return bands, rows


def _margin_bands(
    estimate: Estimate, data: Data | None, which: Which, settings: pd.Index
) -> list[Band]:
    def band_of(fit: Estimate, setting: Mapping[str, Any]) -> Band:
        return fit.approximation(quiet=fit is not estimate).band(
            Margins.of(fit, which, setting, data)
        )

    bands = []
    for setting in settings.to_frame().to_dict("records"):
        others = of_rivals(estimate, which, lambda rival: band_of(rival, setting))  # noqa: B023
        bands.append(band_of(estimate, setting).holding(*others))
    return bands


class _Predictions:
    """Bands for some rows, as arrays with a row for each."""

    def __init__(self, bands: Sequence[Band], index: pd.Index, shape: tuple[int, ...]) -> None:
        self._bands = bands
        self._index = index
        self._shape = (len(index), *shape)
        self.predicted_mean = self._joined(lambda band: band.value)
        self.se_mean = self._joined(lambda band: band.error)

    def _joined(self, part: Callable[[Band], np.ndarray]) -> np.ndarray:
        values = np.concatenate([part(band) for band in self._bands])
        return values.reshape(*self._shape, *values.shape[1:])


class ComponentPredictionResults(_Predictions):
    """What `MixtureResults.get_prediction` returns for weights, moves or components' means.

    Attributes
    ----------
    predicted_mean, se_mean : ndarray
        The predictions and their standard errors, with the columns of `predict`.
    """

    def __init__(
        self, density: Density, bands: Sequence[Band], index: pd.Index, which: Which
    ) -> None:
        self._levels = [index, density.components[: density.predicted_count]]
        if which == TRANSITION:
            self._levels = [index, *density.moves]
        if which == "component_means" and len(density.outputs) > 1:
            self._levels.append(density.outputs)
        super().__init__(bands, index, (int(np.prod([len(level) for level in self._levels[1:]])),))
        self._on_log_odds = which == "log_odds"  # which keep their digits where a weight is near 1
        if self._on_log_odds:
            self.se_mean = self.se_mean * expit(self.predicted_mean) * expit(-self.predicted_mean)
            self.predicted_mean = expit(self.predicted_mean)

    def conf_int(self, alpha: float = 0.05) -> np.ndarray:
        """Intervals at the level 1 - `alpha`, along a last axis of length two."""
        ends = self._joined(lambda band: band.interval(alpha))
        return expit(ends) if self._on_log_odds else ends

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row for each row of the data and component: the mean, its error and its interval."""
        codes = np.indices([len(level) for level in self._levels]).reshape(len(self._levels), -1)
        labels = [
            level.get_level_values(depth)[positions]
            for level, positions in zip(self._levels, codes, strict=True)
            for depth in range(level.nlevels)
        ]
        values = np.dstack([self.predicted_mean, self.se_mean, self.conf_int(alpha)])
        return pd.DataFrame(values.reshape(-1, 4), pd.MultiIndex.from_arrays(labels), _MEAN_COLUMNS)


class PredictionResults(_Predictions):
    """What `MixtureResults.get_prediction` returns.

    Attributes
    ----------
    predicted_mean, se_mean : ndarray
        The mean in each row and its standard error: (rows,), or (rows, responses).
    """

    def __init__(
        self,
        density: Density,
        bands: Sequence[Band],
        index: pd.Index,
        law: ConditionalDistribution | None,
    ) -> None:
        self._outputs = density.outputs
        self._items = density.items
        self._law = law
        super().__init__(bands, index, (len(self._outputs),) if len(self._outputs) > 1 else ())

    def _of_new_responses(self, alpha: float) -> np.ndarray:
        if self._law is None:
            raise ValueError(
                "An average, or a figure at a horizon, has no new response. Leave out obs."
            )
        level = 1 - probability(alpha, "alpha")
        ends = np.full((len(self._items), 2, len(self._law)), np.nan)  # a level has no interval
        for j, (response, item) in enumerate(self._items):
            if item == "mean":
                ends[j] = self._law.marginal(response).interval(level)
        return ends.transpose(2, 0, 1).reshape(*self._shape, 2)

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> np.ndarray:
        """Intervals along a last axis of length two.

        Parameters
        ----------
        obs : bool
            False for the mean, whose interval stays within its range. True for a new response,
            from the quantiles of the fitted density, which leave out the uncertainty of the
            parameters.
        alpha : float
            One minus the level.
        """
        if obs not in (True, False):
            raise ValueError(f"The first argument is obs, True or False. Write alpha={obs!r:.20}.")
        if obs:
            return self._of_new_responses(alpha)
        return self._joined(lambda band: band.interval(alpha))

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The mean, its error and both intervals. Several responses add an outer column level.

        The probability of a level has no interval for a new response, so that one is NaN.
        """
        names = list(_MEAN_COLUMNS)
        parts = [
            np.stack([self.predicted_mean, self.se_mean], axis=-1),
            self.conf_int(False, alpha),
        ]
        if self._law is not None:
            names += ["obs_ci_lower", "obs_ci_upper"]
            parts.append(self.conf_int(True, alpha))
        responses = list(self._outputs)
        columns = names if len(responses) == 1 else pd.MultiIndex.from_product([responses, names])
        values = np.concatenate(parts, axis=-1).reshape(len(self._index), len(columns))
        return pd.DataFrame(values, self._index, columns)


def predictions(
    estimate: Estimate,
    data: Data | None,
    which: Which,
    at: Mapping[str, Any] | None = None,
    draws: np.ndarray | None = None,
) -> Any:
    """In each row; or with `at`, averaged over the rows. `draws` are resampled means."""
    density = estimate.density
    law = None
    if at is not None:
        index = settings_of(estimate, at)
        bands = _margin_bands(estimate, data, which, index)
    else:
        which = "log_odds" if which == "weights" else which
        bands, rows = _row_bands(estimate, data, which, draws)
        index = rows.index
        if which == "mean":
            law = distribution_of(density, density.mixtures(rows)[0], index)
    if which == "mean" or isinstance(which, AtHorizon):
        return PredictionResults(density, bands, index, law)
    return ComponentPredictionResults(density, bands, index, which)
