"""Azzalini's skew-normal and skew-t components. The formula drives the location."""

import numpy as np
from scipy.special import betaln, log_ndtr, ndtr, ndtri, owens_t

from .._mixtures.univariate import roots
from .._model.blocks import Real, Scale
from .._model.layout import Parameters
from .._model.sample import Sample
from .._support.notes import COMPONENTS, Kind, Note, on_components
from .law import OF_A_SPREAD, Law, Predictors
from .location_scale import LocationScale
from .scalar import Moments, Values
from .student import DF_RANGE, DegreesOfFreedom, log_student_cdf, student_quantile

_MOST_SKEW = 200.0  # past it the law is a half-normal to the eye, with an edge too sharp to follow
_MOST_DF = 1e6  # near enough to the skew-normal that the two likelihoods agree
_SERIES_DF = 100.0  # from which three terms of Stirling's series give every digit
_STARTING_SKEW = 1.2  # on either side, since a skew of zero is always a stationary point
_SHARP_SKEW = 5.0  # from which the edge, and not the scale, sets how fast the density changes
_LEAST_LOG_BY_OWEN = -9.0  # a tail under it would keep fewer than twelve digits
# The trapezoid rule in the logarithm gives a tail to nine digits on these nodes.
_NODE_STEP = 0.25
_NODES = np.exp(np.arange(-30.0, 30.0, _NODE_STEP))
_TAIL_SLOWNESS = 5  # of that rule, over a usual tail


def _log_student_peak(df: np.ndarray) -> np.ndarray:
    """The t law's log density at zero. Rounding in betaln would pass for information on df."""
    series = -np.log(2 * np.pi) / 2 - 1 / (4 * df) + 1 / (24 * df**3) - 1 / (20 * df**5)
    return np.where(df > _SERIES_DF, series, -betaln(df / 2, 0.5) - np.log(df) / 2)


class Skew(Real):
    """alpha. The engine holds its inverse hyperbolic sine."""

    name = "skew"
    bounds = (-np.arcsinh(_MOST_SKEW), np.arcsinh(_MOST_SKEW))
    of_entry = np.sinh
    entry_of = np.arcsinh

    @property
    def other_starts(self) -> tuple[float, ...]:
        return _STARTING_SKEW, -_STARTING_SKEW


class SkewDegreesOfFreedom(DegreesOfFreedom):
    bounds = np.log(DF_RANGE[0]), np.log(_MOST_DF)


class SkewNormal(LocationScale):
    title = "Skew-Normal"
    parameters = (Scale, Skew)
    dispersion = "scale"
    options = Law.options | OF_A_SPREAD
    density_work = 500.0
    has_boundaries = False

    @property
    def is_traceable(self) -> bool:
        return self.observation.is_exact  # its tails are integrals

    def values(self, predictors: Predictors, sample: Sample) -> Values:
        return predictors["mean"], np.exp(predictors["scale"]), np.sinh(predictors["skew"])

    def standard_logpdf(self, z: np.ndarray, skew: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        return log_ndtr(skew * z) - (z * z + np.log(np.pi / 2)) / 2

    def log_radial_tail(self, square: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        """Of the spherical law in two dimensions from which this one is cut."""
        return -square / 2

    def symmetric_quantile(self, q: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        return ndtri(q)

    def radial_moments(self, *shapes: np.ndarray) -> tuple[np.ndarray | float, np.ndarray | float]:
        """The mean of |z| and of its square."""
        return np.sqrt(2 / np.pi), 1.0

    def _log_wedge(self, z: np.ndarray, skew: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        """The log cdf at -|z| for a skew of at least zero, as an integral over directions."""
        top = self.log_radial_tail(z * z * (1 + skew * skew), *shapes)
        total = 0.0
        for node in _NODES:
            stretch = 1 + (skew + node) ** 2
            total += np.exp(self.log_radial_tail(z * z * stretch, *shapes) - top) * (node / stretch)
        return np.where(np.isinf(top), -np.inf, top + np.log(total * _NODE_STEP / np.pi))

    def standard_log_tail(
        self, z: np.ndarray, upper: bool, skew: np.ndarray, *shapes: np.ndarray
    ) -> np.ndarray:
        sign = -1.0 if upper else 1.0
        return self.log_cdf(sign * z, sign * skew, *shapes)

    def log_cdf(self, z: np.ndarray, skew: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        """By Owen's function, where its difference from the Gaussian's keeps enough digits."""
        z, skew = np.broadcast_arrays(z, skew)
        logs = np.asarray(np.log(ndtr(z) - 2 * owens_t(z, skew)))
        if (far := ~(logs > _LEAST_LOG_BY_OWEN)).any():
            logs[far] = self.log_cdf_by_wedges(z[far], skew[far])
        return logs

    def log_cdf_by_wedges(self, z: np.ndarray, skew: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        short = self._log_wedge(z, np.abs(skew), *shapes)
        long = self._log_wedge(z, 0.0 * skew, *shapes)
        long = np.where(np.isinf(long), long, long + np.log(2 - np.exp(short - long)))
        near = np.where((z < 0) == (skew > 0), short, long)
        return np.where(z < 0, near, np.log1p(-np.exp(near)))

    def standard_quantile(self, q: np.ndarray, upper: bool, *shapes: np.ndarray) -> np.ndarray:
        """It lies between the quantiles of the two half laws."""
        sign = -1.0 if upper else 1.0
        q, *each = np.broadcast_arrays(q, *shapes)
        inside = (q > 0) & (q < 1)
        orders, skew, *others = (values[inside] for values in (q, *each))
        halves = orders / 2, (1 + orders) / 2
        ends = np.array([self.symmetric_quantile(half, *others) for half in halves])

        def excess(z: np.ndarray, which: np.ndarray) -> np.ndarray:
            chosen = (values[which] for values in (skew, *others))
            return self.standard_log_tail(sign * z, upper, *chosen) - np.log(orders[which])

        points = np.where(q <= 0, -np.inf, q + np.inf)
        points[inside] = roots(excess, ends, 1e-10)
        return sign * points

    def standard_moments(self, skew: np.ndarray, *shapes: np.ndarray) -> Moments:
        first, second = self.radial_moments(*shapes)
        shift = first * skew / np.hypot(1, skew)
        return shift, second - shift**2

    def standard_draw(
        self, rng: np.random.Generator, size: tuple[int, ...], skew: np.ndarray, *shapes: np.ndarray
    ) -> np.ndarray:
        first, second = rng.normal(size=(2, *size))
        return (skew * np.abs(first) + second) / np.hypot(1, skew)

    def mean_unit(self, predictors: Predictors) -> np.ndarray:
        return np.exp(predictors["scale"]) / np.hypot(1, np.sinh(predictors["skew"]) / _SHARP_SKEW)

    def remarks(self, parameters: Parameters, sample: Sample) -> list[Note]:
        return super().remarks(parameters, sample) + on_components(
            Kind.RUNAWAY,
            np.flatnonzero(np.abs(parameters["skew"]) > 0.99 * _MOST_SKEW),
            f"The skew of component {COMPONENTS} has run off to its limit: its responses lie on "
            "one side of its location.",
            "The fit is sound all the same.",
        )


class SkewStudent(SkewNormal):
    """With one degree of freedom or fewer there is no mean, and the location stands for it."""

    title, parameters = "Skew-t", (Scale, Skew, SkewDegreesOfFreedom)  # type: ignore[assignment]
    options = SkewNormal.options | {"df"}
    density_work = 3000.0
    heavy_tailed = True
    has_boundaries = True

    @property
    def row_work(self) -> float:
        return super().row_work * (1 if self.observation.is_exact else _TAIL_SLOWNESS)

    def values(self, predictors: Predictors, sample: Sample) -> Values:
        return *super().values(predictors, sample), np.exp(predictors["df"])

    def standard_logpdf(self, z: np.ndarray, skew: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        (df,) = shapes
        symmetric = _log_student_peak(df) - (df + 1) / 2 * np.log1p(z * z / df)
        tilt = log_student_cdf(skew * z * np.sqrt((df + 1) / (df + z * z)), df + 1)
        return symmetric + np.log(2) + tilt

    def log_cdf(self, z: np.ndarray, skew: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        return self.log_cdf_by_wedges(z, skew, *shapes)

    def log_radial_tail(self, square: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        (df,) = shapes
        return -df / 2 * np.log1p(square / df)

    def symmetric_quantile(self, q: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        return student_quantile(q, *shapes)

    def radial_moments(self, *shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (df,) = shapes
        first = np.sqrt(df) / np.pi * np.exp(betaln((df - 1) / 2, 0.5))
        return np.where(df > 1, first, 0.0), np.where(df > 2, df / (df - 2), np.inf)

    def standard_draw(
        self, rng: np.random.Generator, size: tuple[int, ...], skew: np.ndarray, *shapes: np.ndarray
    ) -> np.ndarray:
        (df,) = shapes
        return super().standard_draw(rng, size, skew) * np.sqrt(df / rng.chisquare(df))

    def lacks_mean(self, *values: np.ndarray) -> np.ndarray:
        return values[-1] <= 1
