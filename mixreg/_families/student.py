"""Student's t components: Gaussian ones whose scale is drawn anew for each row."""

import numpy as np
from scipy.special import betaln, gammaln, stdtr, stdtrit

from .._kernels.tracing.expression import is_traced
from .._model.blocks import Block, Positive, numbered
from .._model.layout import Parameters
from .._model.sample import Sample
from .gaussian import ELLIPTICAL_OPTIONS, Gaussian
from .law import Predictors
from .scalar import Moments, Values
from .tails import UNDERFLOW, far_log_tail

DF_RANGE = (0.5, 1000.0)
_STARTING_DF = 10.0
_ALL_BUT_GAUSSIAN = 1e15  # stands for infinite degrees of freedom in a formula
_FARTHEST = 1e150  # scales from the centre; its square is still finite


class DegreesOfFreedom(Positive):
    """Each component's own, or one fixed value."""

    name = "df"
    bounds = (np.log(DF_RANGE[0]), np.log(DF_RANGE[1]))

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


def log_student_kernel(distance: np.ndarray, count: np.ndarray | int, df: np.ndarray) -> np.ndarray:
    """The standard law's log density in `count` responses, at these squared distances."""
    df = np.minimum(df, _ALL_BUT_GAUSSIAN)
    half = count / 2
    constant = gammaln(half) - betaln(df / 2, half) - half * np.log(np.pi * df)
    return constant - (df / 2 + half) * np.log1p(distance / df)


def log_student_cdf(z: np.ndarray, df: np.ndarray) -> np.ndarray:
    logs = np.log(stdtr(df, z))
    if not is_traced(logs) and (lost := (logs < UNDERFLOW) & np.isfinite(z)).any():
        z, df = (np.broadcast_to(values, logs.shape)[lost] for values in (z, df))
        logs[lost] = far_log_tail(
            lambda points: log_student_kernel(points**2, 1, df), z, False, (-np.inf, np.inf)
        )
    return logs


def student_quantile(q: np.ndarray, df: np.ndarray) -> np.ndarray:
    quantiles = np.clip(stdtrit(df, q), -_FARTHEST, _FARTHEST)
    return np.where(q <= 0, -np.inf, np.where(q >= 1, np.inf, quantiles))


class Student(Gaussian):
    """Of one response or several. With no mean, under 1 degree of freedom, it gives its centre."""

    title = "Student t"
    options = ELLIPTICAL_OPTIONS | {"df"}
    heavy_tailed = True

    density_work = 500.0

    def blocks(self) -> list[Block]:
        return [*super().blocks(), DegreesOfFreedom(self.specification)]

    def values(self, predictors: Predictors, sample: Sample) -> Values:
        return *super().values(predictors, sample), np.exp(predictors["df"])

    def shapes(self, parameters: Parameters) -> Values:
        return (parameters["df"][:, None],)

    def log_kernel(
        self, distance: np.ndarray, count: np.ndarray | int, *shapes: np.ndarray
    ) -> np.ndarray:
        return log_student_kernel(distance, count, *shapes)

    def standard_cdf(self, z: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
        return stdtr(*shapes, z)

    def standard_log_tail(self, z: np.ndarray, upper: bool, *shapes: np.ndarray) -> np.ndarray:
        return log_student_cdf(-z if upper else z, *shapes)

    def standard_quantile(self, q: np.ndarray, upper: bool, *shapes: np.ndarray) -> np.ndarray:
        return (-1 if upper else 1) * student_quantile(q, *shapes)

    def standard_moments(self, *shapes: np.ndarray) -> Moments:
        (df,) = shapes
        return np.zeros_like(df), np.where(df > 2, 1 / (1 - 2 / df), np.inf)

    def radii(self, rng: np.random.Generator, *shapes: np.ndarray) -> np.ndarray | float:
        df = np.minimum(shapes[0], _ALL_BUT_GAUSSIAN)
        return np.sqrt(df / rng.chisquare(df))

    def log_slope(
        self, y: np.ndarray, location: np.ndarray, scale: np.ndarray, *shapes: np.ndarray
    ) -> np.ndarray:
        (df,) = shapes
        distance = ((y - location) / scale) ** 2
        return super().log_slope(y, location, scale) * (1 + 1 / df) / (1 + distance / df)

    def is_gaussian(self, location: np.ndarray, scale: np.ndarray, *shapes: np.ndarray) -> bool:
        return bool(np.isinf(shapes).all())

    def lacks_mean(
        self, location: np.ndarray, scale: np.ndarray, *shapes: np.ndarray
    ) -> np.ndarray:
        return shapes[0] <= 1
