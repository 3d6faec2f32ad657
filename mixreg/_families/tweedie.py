"""Tweedie components: amounts that may be zero, with the variance phi * mean**power.

For a power between 1 and 2, the response is the sum of a Poisson number of gamma amounts.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import gammainc, gammaincc, gammaln, xlogy

from .._likelihood.terms import LinearTerm
from .._mixtures.mixtures import log_sum
from .._model.blocks import Entries, Real, RelativeDispersion, numbered
from .._model.conditioning import Bases, Conditioning
from .._model.links import LOG
from .._model.sample import Sample
from .._observation import OBSERVATIONS_OF_NUMBERS
from ..exceptions import DataError
from .counts import poisson_draws
from .law import OF_A_SPREAD, Linearised, Predictors
from .scalar import Moments, ScalarLaw, Values

_POWERS = 1.01, 1.99  # nearer 1 the density is a comb, and nearer 2 it is the gamma law's
_USUAL_POWER = 1.5
_REACH = 9.0  # in standard deviations of a series' terms, which then fall under rounding
_LIFT = 0.1  # of the mean response: added to each before its logarithm, for starts


def _log_level(conditioning: Conditioning) -> float:
    """That of the mean response, which `Tweedie.units_of` has put into the unit of phi."""
    spread = conditioning.spread[0, 0]
    return 2 * np.log((conditioning.relative_spread or spread) / spread) / (2 - _USUAL_POWER)


class Phi(RelativeDispersion):
    """Its units depend on the power. The engine holds the variation at the mean response."""

    name = "phi"
    power = 2.0

    def to_user(self, engine: Entries, conditioning: Conditioning) -> np.ndarray:
        change = np.exp((_USUAL_POWER - engine["power"]) * _log_level(conditioning))
        return super().to_user(engine, conditioning) * change

    def to_engine(self, user: Entries, conditioning: Conditioning) -> np.ndarray:
        change = (_USUAL_POWER - user["power"]) * _log_level(conditioning) / 2
        return super().to_engine(user, conditioning) - change


class Power(Real):
    """Each component's own, or one fixed value."""

    name = "power"
    bounds = limits = _POWERS

    def free(self, k: int) -> np.ndarray:
        if self.specification.response.power is None:
            return numbered(k, 1, tied=self.specification.tied)
        return np.full((k, 1), -1)

    @property
    def fixed_value(self) -> float:
        return self.specification.response.power or _USUAL_POWER

    @property
    def start(self) -> float:
        return self.fixed_value

    def check(self, values: np.ndarray, where: str) -> None:
        if not ((values > 1) & (values < 2)).all():
            raise ValueError(f"In {where}, the power must lie between 1 and 2.")


def _log_series(
    log_term: Callable[[np.ndarray], np.ndarray],
    peak: np.ndarray,
    narrowest: np.ndarray,
    widest: np.ndarray,
) -> np.ndarray:
    """Of terms for the counts from 1, whose variance is between these multiples of their `peak`.

    Where they spread over many counts their sum is an integral, for which a few points suffice.
    """
    peak = np.clip(np.nan_to_num(peak), 1.0, 1e15)
    stride = np.maximum(np.sqrt(peak * narrowest) / 2, 1.0)
    reach = _REACH * (np.sqrt(peak * widest) + 1)
    first = np.maximum(np.round(peak - reach), 1.0)
    stride = np.where(first > 1, stride, 1.0)
    count = int(np.nanmax((peak + reach - first) / stride, initial=1)) + 1
    logs = np.full(np.shape(stride), -np.inf)
    for steps in np.array_split(np.arange(count), -(-count // 8)):  # so as to hold little at once
        counts = first + stride * steps.reshape(-1, *[1] * stride.ndim)
        logs = np.logaddexp(logs, log_sum(log_term(counts)))
    return logs + np.log(stride)


def _compound(mean: np.ndarray, phi: np.ndarray, power: np.ndarray) -> Values:
    """The Poisson rate, and the shape and the scale of each gamma amount."""
    rate = mean ** (2 - power) / (phi * (2 - power))
    return rate, (2 - power) / (power - 1), phi * (power - 1) * mean ** (power - 1)


class Tweedie(ScalarLaw):
    title = "Tweedie"
    links = (LOG,)
    support = (0, np.inf)
    parameters = (Phi, Power)
    dispersion = "phi"
    options = OF_A_SPREAD | OBSERVATIONS_OF_NUMBERS | {"power", "offset", "exposure", "random"}
    has_zero_mass = has_linked_mean = True
    density_work = 10_000.0

    @property
    def is_traceable(self) -> bool:
        return False  # each row's series has a length of its own

    def check_values(self, sample: Sample, name: str) -> None:
        y = sample.y[:, 0]
        rule = f"The tweedie response {name!r} must be zero or positive"
        sample.refuse(y, y < 0, rule, "Correct that row, or use another family.")

    def check_components(self, sample: Sample, k: int) -> None:
        super().check_components(sample, k)
        if not (sample.y > 0).any():
            raise DataError(
                "Every response is zero, so no mean can be estimated. Check the column."
            )

    def on_link_scale(self, sample: Sample) -> np.ndarray:
        mean = np.nansum(sample.y) / max(np.isfinite(sample.y).sum(), 1)
        return np.log(sample.y + (_LIFT * mean or 1.0))

    def units_of(self, sample: Sample, bases: Bases) -> Conditioning:
        units = super().units_of(sample, bases)
        level = np.average(sample.y[:, 0], weights=sample.counts) or 1.0
        return replace(units, relative_spread=units.spread[0, 0] * level ** (1 - _USUAL_POWER / 2))

    def linearised(self, sample: Sample, conditioning: Conditioning) -> Linearised:
        """Phi's predictor moves with the power too."""
        plain = super().linearised(sample, conditioning)
        rate = -_log_level(conditioning) / 2
        entry = self.layout(1)["power"].start
        of_power = LinearTerm(1, np.array([entry]), np.full((1, len(sample)), rate))

        def at(theta: np.ndarray) -> tuple[list[np.ndarray], list[LinearTerm]]:
            values, terms = plain(theta)
            values[1] = values[1] + rate * (theta[:, [entry]] - _USUAL_POWER)
            return values, [*terms, of_power]

        return at

    def mean_unit(self, predictors: Predictors) -> np.ndarray:
        """The standard deviation over the mean, up to 1."""
        log_variation = predictors["phi"] + (predictors["power"] / 2 - 1) * predictors["mean"]
        return np.exp(np.minimum(log_variation, 0.0))

    def values(self, predictors: Predictors, sample: Sample) -> Values:
        return LOG.mean(predictors["mean"]), np.exp(2 * predictors["phi"]), predictors["power"]

    def logpdf(
        self, y: np.ndarray, mean: np.ndarray, phi: np.ndarray, power: np.ndarray
    ) -> np.ndarray:
        rate, shape, scale = _compound(mean, phi, power)
        positive = np.where((y > 0) & (y < np.inf), y, mean)
        log_factor = np.log(rate) + shape * np.log(positive / scale)
        series = _log_series(
            lambda count: count * log_factor - gammaln(count + 1) - gammaln(count * shape),
            _compound(positive, phi, power)[0],
            power - 1,
            power - 1,
        )
        logs = np.where(y == 0, -rate, series - rate - y / scale - np.log(y))
        return np.where((y < 0) | np.isinf(y), -np.inf, logs)

    def tail(
        self, y: np.ndarray, upper: bool, mean: np.ndarray, phi: np.ndarray, power: np.ndarray
    ) -> np.ndarray:
        rate, shape, scale = _compound(mean, phi, power)
        positive = np.maximum(y, 0.0)

        def log_term(count: np.ndarray) -> np.ndarray:
            chance = (gammaincc if upper else gammainc)(count * shape, positive / scale)
            return xlogy(count, rate) - rate - gammaln(count + 1) + np.log(chance)

        # The terms peak at the likeliest count: given y if that is in the tail, and else a priori.
        peak = (np.maximum if upper else np.minimum)(rate, _compound(positive, phi, power)[0])
        total = np.exp(_log_series(log_term, peak, power - 1, np.ones(1)))
        total = np.minimum(total if upper else total + np.exp(-rate), 1.0)
        return np.where(y < 0, float(upper), total)

    def moments(self, mean: np.ndarray, phi: np.ndarray, power: np.ndarray) -> Moments:
        return mean, phi * mean**power

    def draw(
        self, rng: np.random.Generator, mean: np.ndarray, phi: np.ndarray, power: np.ndarray
    ) -> np.ndarray:
        rate, shape, scale = _compound(mean, phi, power)
        return rng.gamma(poisson_draws(rate, rng) * shape, scale)
