"""Student's t components: Gaussian ones whose scale is drawn anew for each row."""

from dataclasses import dataclass

import numpy as np
from scipy.special import betaln, gammaln, stdtr, stdtrit

from .._likelihood.law import Predictors
from .._likelihood.model.blocks import Block, Positive, numbered
from .._likelihood.model.layout import Parameters
from .._likelihood.model.sample import Sample
from .._support.notes import COMPONENTS, Kind, Note, on_components
from .gaussian import ELLIPTICAL_OPTIONS, Gaussian, GaussianLaws

DF_RANGE = (0.5, 1000.0)
_STARTING_DF = 10.0
_ALL_BUT_GAUSSIAN = 1e15  # stands for infinite degrees of freedom in a formula
_FARTHEST = 1e150  # scales from the centre; its square is still finite


class DegreesOfFreedom(Positive):
    """Each component's own, or one fixed value."""

    name, bounds = "df", (np.log(DF_RANGE[0]), np.log(DF_RANGE[1]))

    def free(self, k: int) -> np.ndarray:
        return numbered(k, 1) if self.specification.response.df is None else np.full((k, 1), -1)

    @property
    def fixed_value(self) -> float:
        return self.specification.response.df or _STARTING_DF

    @property
    def start(self) -> float:
        return np.log(self.fixed_value)

    def check(self, values: np.ndarray, where: str) -> None:
        if not (values > 0).all():
            raise ValueError(f"In {where}, degrees of freedom must be positive.")


@dataclass(frozen=True)
class StudentLaws(GaussianLaws):
    """`means` holds the centres, even where the law has no mean."""

    df: np.ndarray  # (k, 1)

    @property
    def has_variance(self) -> bool:
        return bool((self.df > 2).all())

    @property
    def is_gaussian(self) -> bool:
        return bool(np.isinf(self.df).all())

    def log_kernel(self, distance: np.ndarray) -> np.ndarray:
        df, half = np.minimum(self.df, _ALL_BUT_GAUSSIAN)[:, :, None], self.p / 2
        constant = gammaln(half) - betaln(df / 2, half) - half * np.log(np.pi * df)
        return constant - (df / 2 + half) * np.log1p(distance / df)

    def standard_cdf(self, standard: np.ndarray) -> np.ndarray:
        return stdtr(self.df, standard)

    def standard_log_cdf(self, standard: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.standard_cdf(standard))

    def standard_ppf(self, q: np.ndarray) -> np.ndarray:
        quantiles = np.clip(stdtrit(self.df, q), -_FARTHEST, _FARTHEST)
        return np.where(q <= 0, -np.inf, np.where(q >= 1, np.inf, quantiles))

    def log_slope(self, y: np.ndarray) -> np.ndarray:
        distance = ((y - self.centres) / self.scales) ** 2
        return super().log_slope(y) * (1 + 1 / self.df) / (1 + distance / self.df)

    def covariance_sum(self, weights: np.ndarray) -> np.ndarray:
        exists = self.df > 2
        total = super().covariance_sum(weights / (1 - 2 / np.where(exists, self.df, np.inf)))
        total[((weights > 0) & ~exists).any(axis=0)] = np.where(np.eye(self.p), np.inf, np.nan)
        return total

    def noise(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        noise = super().noise(components, rng)
        for k in np.flatnonzero(np.isfinite(self.df)):
            own, df = components == k, self.df[k, 0]
            noise[own] *= np.sqrt(df / rng.chisquare(df, own.sum()))[:, None]
        return noise


class Student(Gaussian):
    """The t law, of one response or several."""

    title, options, heavy_tailed = (
        "Student t",
        ELLIPTICAL_OPTIONS | {"df"},
        True,
    )

    density_work = 500.0

    def blocks(self) -> list[Block]:
        return [*super().blocks(), DegreesOfFreedom(self.specification)]

    def at(self, predictors: Predictors, sample: Sample) -> StudentLaws:
        return StudentLaws(**vars(super().at(predictors, sample)), df=np.exp(predictors["df"]))

    def laws(self, parameters: Parameters, sample: Sample) -> StudentLaws:
        return StudentLaws(**vars(super().laws(parameters, sample)), df=parameters["df"][:, None])

    def remarks(self, parameters: Parameters, sample: Sample) -> list[Note]:
        return on_components(
            Kind.MOMENT,
            np.flatnonzero(parameters["df"] <= 2),
            f"With 2 degrees of freedom or fewer, component {COMPONENTS} has no variance.",
        )
