"""Azzalini's skew-normal and skew-t components. The formula drives the location."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, log_ndtr, ndtri, stdtr, stdtrit

from .._laws.standardised import LocationScaleLaws
from .._laws.univariate import roots
from .._likelihood.law import OF_A_SPREAD, Law, Predictors
from .._likelihood.model.blocks import Real, Scale
from .._likelihood.model.layout import Parameters
from .._likelihood.model.sample import Sample
from .._support.notes import COMPONENTS, Kind, Note, on_components
from .student import DF_RANGE, DegreesOfFreedom

_MOST_SKEW = 200.0  # past it the law is a half-normal to the eye, with an edge too sharp to follow
_MOST_DF = 1e6  # near enough to the skew-normal that the two likelihoods agree
_STARTING_SKEW = 1.2  # on either side, since a skew of zero is always a stationary point
_SHARP_SKEW = 5.0  # from which the edge, and not the scale, sets how fast the density changes
# The trapezoid rule in the logarithm gives a tail to nine digits on these nodes.
_NODE_STEP = 0.25
_NODES = np.exp(np.arange(-30.0, 30.0, _NODE_STEP))


class Skew(Real):
    """alpha. The engine holds its inverse hyperbolic sine."""

    name, bounds = "skew", (-np.arcsinh(_MOST_SKEW), np.arcsinh(_MOST_SKEW))
    of_entry, entry_of = np.sinh, np.arcsinh

    @property
    def other_starts(self) -> tuple[float, ...]:
        return _STARTING_SKEW, -_STARTING_SKEW


class SkewDegreesOfFreedom(DegreesOfFreedom):
    bounds = np.log(DF_RANGE[0]), np.log(_MOST_DF)


@dataclass(frozen=True)
class SkewNormalLaws(LocationScaleLaws):
    skew: np.ndarray  # (k, 1)

    def standard_logpdf(self, z: np.ndarray) -> np.ndarray:
        return log_ndtr(self.skew * z) - (z * z + np.log(np.pi / 2)) / 2

    def log_radial_tail(self, square: np.ndarray) -> np.ndarray:
        """Of the spherical law in two dimensions from which this one is cut."""
        return -square / 2

    def symmetric_point(self, q: np.ndarray) -> np.ndarray:
        return ndtri(q)

    def _log_wedge(self, z: np.ndarray, skew: np.ndarray) -> np.ndarray:
        """The log cdf at -|z| for a skew of at least zero, as an integral over directions."""
        top, total = self.log_radial_tail(z * z * (1 + skew * skew)), 0.0
        for node in _NODES:
            stretch = 1 + (skew + node) ** 2
            total += np.exp(self.log_radial_tail(z * z * stretch) - top) * (node / stretch)
        return np.where(np.isinf(z), -np.inf, top + np.log(total * _NODE_STEP / np.pi))

    def standard_log_tail(self, z: np.ndarray, upper: bool) -> np.ndarray:
        z, skew = (-z, -self.skew) if upper else (z, self.skew)
        short, long = self._log_wedge(z, np.abs(skew)), self._log_wedge(z, 0.0 * skew)
        long = np.where(np.isinf(z), long, long + np.log(2 - np.exp(short - long)))
        near = np.where((z < 0) == (skew > 0), short, long)
        return np.where(z < 0, near, np.log1p(-np.exp(near)))

    def standard_point(self, q: np.ndarray, upper: bool) -> np.ndarray:
        """It lies between the quantiles of the two half laws."""
        sign, q = -1.0 if upper else 1.0, q + 0.0 * self.skew
        ends = np.array([self.symmetric_point(q / 2), self.symmetric_point((1 + q) / 2)])
        inside, points = (q > 0) & (q < 1), np.where(q <= 0, -np.inf, q + np.inf)

        def excess(z: np.ndarray, which: np.ndarray) -> np.ndarray:
            points.flat[np.flatnonzero(inside)[which]] = z
            return (self.standard_log_tail(sign * points, upper) - np.log(q))[inside][which]

        points[inside] = roots(excess, ends[:, inside], 1e-10)
        return sign * points

    def radial_moments(self) -> tuple[np.ndarray | float, np.ndarray | float]:
        """The mean of |z| and of its square."""
        return np.sqrt(2 / np.pi), 1.0

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        first, second = self.radial_moments()
        shift = first * self.skew / np.hypot(1, self.skew)
        return self.location + self.scale * shift, self.scale**2 * (second - shift**2)

    def standard_draws(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        skew, (first, second) = self.skew[components, 0], rng.normal(size=(2, *components.shape))
        return (skew * np.abs(first) + second) / np.hypot(1, skew)

    def draw(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        location, scale = (self.drawn(own, components) for own in (self.location, self.scale))
        return (location + scale * self.standard_draws(components, rng))[..., None]


@dataclass(frozen=True)
class SkewStudentLaws(SkewNormalLaws):
    """With one degree of freedom or fewer there is no mean, and the location stands for it."""

    df: np.ndarray

    def standard_logpdf(self, z: np.ndarray) -> np.ndarray:
        df = self.df
        symmetric = -betaln(df / 2, 0.5) - np.log(df) / 2 - (df + 1) / 2 * np.log1p(z * z / df)
        tilt = stdtr(df + 1, self.skew * z * np.sqrt((df + 1) / (df + z * z)))
        return symmetric + np.log(2 * tilt)

    def log_radial_tail(self, square: np.ndarray) -> np.ndarray:
        return -self.df / 2 * np.log1p(square / self.df)

    def symmetric_point(self, q: np.ndarray) -> np.ndarray:
        return stdtrit(self.df, q)

    def radial_moments(self) -> tuple[np.ndarray, np.ndarray]:
        df = self.df
        first = np.sqrt(df) / np.pi * np.exp(betaln((df - 1) / 2, 0.5))
        return np.where(df > 1, first, 0.0), np.where(df > 2, df / (df - 2), np.inf)

    def standard_draws(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        df = self.df[components, 0]
        return super().standard_draws(components, rng) * np.sqrt(df / rng.chisquare(df))


class SkewNormal(Law):
    title, parameters, dispersion = "Skew-Normal", (Scale, Skew), "scale"
    options, density_work, has_boundaries = Law.options | OF_A_SPREAD, 500.0, False

    def at(self, predictors: Predictors, sample: Sample) -> SkewNormalLaws:
        scale, skew = np.exp(predictors["scale"]), np.sinh(predictors["skew"])
        return SkewNormalLaws(predictors["mean"], scale, skew)

    def mean_unit(self, predictors: Predictors) -> np.ndarray:
        return np.exp(predictors["scale"]) / np.hypot(1, np.sinh(predictors["skew"]) / _SHARP_SKEW)

    def remarks(self, parameters: Parameters, sample: Sample) -> list[Note]:
        return on_components(
            Kind.RUNAWAY,
            np.flatnonzero(np.abs(parameters["skew"]) > 0.99 * _MOST_SKEW),
            f"The skew of component {COMPONENTS} has run off to its limit: its responses lie on "
            "one side of its location.",
            "The fit is sound all the same.",
        )


class SkewStudent(SkewNormal):
    title, parameters = "Skew-t", (Scale, Skew, SkewDegreesOfFreedom)  # type: ignore[assignment]
    options, density_work, heavy_tailed, has_boundaries = (
        SkewNormal.options | {"df"},
        3000.0,
        True,
        True,
    )

    def at(self, predictors: Predictors, sample: Sample) -> SkewStudentLaws:
        return SkewStudentLaws(**vars(super().at(predictors, sample)), df=np.exp(predictors["df"]))
