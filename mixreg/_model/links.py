"""Links between a linear predictor and a mean."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

_LARGEST_EXPONENT = 300.0  # keeps a mean and its square finite however far out a covariate lies


class Link(NamedTuple):
    """`mean` is the inverse of the link `of`, and `slope` its derivative."""

    name: str
    of: Callable[[np.ndarray], np.ndarray]
    mean: Callable[[np.ndarray], np.ndarray]
    slope: Callable[[np.ndarray], np.ndarray]

    def __reduce__(self) -> str:
        return self.name.upper()


def bounded_exp(predictor: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(predictor, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))


IDENTITY = Link("identity", np.positive, np.positive, np.ones_like)
LOG = Link("log", np.log, bounded_exp, bounded_exp)
INVERSE = Link("inverse", np.reciprocal, np.reciprocal, lambda predictor: -(predictor**-2.0))
LOGIT = Link("logit", logit, expit, lambda predictor: expit(predictor) * expit(-predictor))
PROBIT = Link(
    "probit", ndtri, ndtr, lambda predictor: np.exp(-(predictor**2) / 2) / np.sqrt(2 * np.pi)
)
CLOGLOG = Link(
    "cloglog",
    lambda chance: np.log(-np.log1p(-chance)),
    lambda predictor: -np.expm1(-bounded_exp(predictor)),
    lambda predictor: np.exp(predictor - bounded_exp(predictor)),
)

OF_PROBABILITIES = frozenset({LOGIT, PROBIT, CLOGLOG})  # their means lie between 0 and 1
