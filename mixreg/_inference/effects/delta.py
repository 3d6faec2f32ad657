"""Predictions with their derivatives in `params`, for the delta method. It serves every family."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._laws.mixtures import Mixtures, log_sum
from ..._likelihood.family import MeanSlope
from ..._likelihood.model.layout import Layout
from ..._likelihood.model.links import IDENTITY, Link
from ..._likelihood.model.sample import Sample
from ..errors.covariance import Uncertainty
from ..errors.hypotheses import normal_quantile
from ..fitted.density import Density

_LOADING = 1e-3  # of its error: a quantity that an invalid parameter moves more has none either


@dataclass(frozen=True)
class Quantity:
    """One number in each row, with its derivatives in the components' means and in the logits."""

    layout: Layout
    rows: Sample
    value: np.ndarray
    mean_slopes: Sequence[MeanSlope]
    by_mean: dict[int, np.ndarray | float]  # by component
    by_logit: dict[int, np.ndarray]

    def gradient(self, shares: np.ndarray | None = None) -> np.ndarray:
        """(rows, dim); or (1, dim) for the average with these shares."""
        layout, rows = self.layout, self.rows
        gradient = np.zeros((len(rows) if shares is None else 1, layout.dim + 1), order="F")
        terms = [
            (layout.free[k, own.entries], own.design, own.slopes[k] * rate)
            for k, rate in self.by_mean.items()
            for own in self.mean_slopes
        ]
        gate, z = layout.gate_positions, rows.z[:, : layout.q]
        for positions, design, slope in terms + [(gate[k], z, s) for k, s in self.by_logit.items()]:
            own = slope[:, None] * design if shares is None else (shares * slope) @ design
            gradient[:, positions] += own
        return gradient[:, :-1]  # fixed entries landed in the last


def quantities(
    density: Density, rows: Sample, mixtures: Mixtures, which: str
) -> Iterator[Quantity]:
    """Those that `predict` gives, in the order of its columns; or the weights' "log_odds"."""
    layout, weights, means = density.layout, mixtures.weights, mixtures.means
    if which in ("weights", "log_odds"):
        for k, own in enumerate(mixtures.log_weights):
            rivals = mixtures.log_weights.copy()
            rivals[k] = -np.inf
            rest = log_sum(rivals)
            slopes = -np.exp(rivals - np.maximum(rest, -1e300))
            slopes[k] = 1.0
            value = own - rest
            if which == "weights":
                value, slopes = weights[k], slopes * np.exp(own + rest)
            yield Quantity(layout, rows, value, (), {}, dict(enumerate(slopes)))
        return
    slopes = density.family.mean_slopes(density.parameters, rows)
    if which == "component_means":
        for k, j in np.ndindex(mixtures.k, means.shape[2]):
            yield Quantity(
                layout, rows, means[k, :, j], slopes[j], {k: 1.0} if k < layout.k else {}, {}
            )
        return
    uncured = mixtures.uncured()
    weights, means = uncured.weights, means[: uncured.k]
    for j, mean in enumerate(uncured.mean().T):
        with np.errstate(invalid="ignore"):  # where a mean is infinite
            by_mean, by_logit = weights[: layout.k], weights * (means[..., j] - mean)
        yield Quantity(
            layout, rows, mean, slopes[j], dict(enumerate(by_mean)), dict(enumerate(by_logit))
        )


def errors_of(gradient: np.ndarray, density: Density, uncertainty: Uncertainty) -> np.ndarray:
    """The error for each row of a gradient, or NaN where it rests on an invalid one."""
    errors, invalid = np.linalg.norm(gradient @ uncertainty.root, axis=1), uncertainty.unidentified
    sizes = np.abs(density.parameters.flat()) + np.linalg.norm(uncertainty.root, axis=1)
    return np.where(
        np.abs(gradient[:, invalid]) @ sizes[invalid] > _LOADING * errors, np.nan, errors
    )


class Band(NamedTuple):
    """Estimates with errors. Beside a step, an interval also holds that of the gentlest gate."""

    value: np.ndarray
    error: np.ndarray
    shift: np.ndarray  # of the estimate, under that gate
    gentle_error: np.ndarray

    @property
    def widened_error(self) -> np.ndarray:
        gentle = self.gentle_error + np.abs(self.shift) / normal_quantile(0.05)
        return np.maximum(self.error, gentle)

    def interval(self, alpha: float) -> np.ndarray:
        """The ends, along a last axis."""
        z = normal_quantile(alpha)
        reach = [
            np.maximum(z * self.error, z * self.gentle_error + s * self.shift) for s in (-1, 1)
        ]
        return np.stack([self.value - reach[0], self.value + reach[1]], axis=-1)

    def interval_on(self, links: Sequence[Link], sizes: Any, alpha: float) -> np.ndarray:
        """Built on a link's scale of value / sizes, so that it stays in the mean's range.

        Along the last axis, the links come in turn.
        """
        each = {link: self._interval_on(link, sizes, alpha) for link in set(links)}
        if len(each) == 1:
            return each[links[0]]
        columns = range(self.value.shape[-1])
        return np.stack([each[links[j % len(links)]][..., j, :] for j in columns], axis=-2)

    def _interval_on(self, link: Link, sizes: np.ndarray | float, alpha: float) -> np.ndarray:
        if link is IDENTITY:
            return self.interval(alpha)
        with np.errstate(all="ignore"):
            centre, moved = (link.of(own / sizes) for own in (self.value, self.value + self.shift))
            errors = self.error / link.slope(centre), self.gentle_error / link.slope(moved)
            band = Band(centre, errors[0] / sizes, moved - centre, errors[1] / sizes)
            ends = link.mean(band.interval(alpha)) * np.asarray(sizes)[..., None]
        at_an_end = ~np.isfinite(centre + moved) & ~np.isnan(self.error)
        return np.where(at_an_end[..., None], self.value[..., None], ends)
