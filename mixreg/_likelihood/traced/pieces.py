"""What a law gives to be compiled: its log density and derivatives, as expressions."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..._kernels.tracing.derivatives import derivative, variables
from ..._kernels.tracing.expression import Expression, Graph, Value
from ..terms import LEAST_METRIC, UNLIKELY, Linearised, RowTerms


class Slope(NamedTuple):
    """A predictor moves with this entry of theta at this rate."""

    entry: int
    rate: Value


class Predictor(NamedTuple):
    value: Expression
    slopes: list[Slope]


class Effects(NamedTuple):
    """Random effects on a law's first predictor, whose `loadings` are its last predictors."""

    nodes: np.ndarray  # (count, m + 1): the standard rule's coordinates, and log weights
    residual: Expression  # a rough one of that predictor, without the effects


class Piece(NamedTuple):
    """One law's term in each row's log density."""

    terms: RowTerms  # of expressions
    predictors: list[Predictor]
    exponentials: Sequence[int]  # the entries that reach the predictors as their exponentials
    present: Value = True  # the rows that have its response
    effects: Effects | None = None


def traced_predictors(
    graph: Graph, linearised: Linearised, places: np.ndarray, exponentials: np.ndarray
) -> list[Predictor]:
    """`places` has the entry of theta for each of the law's own."""
    at_zero, terms = linearised(np.zeros((1, len(places))))
    predictors = []
    for start, term in zip(at_zero, terms, strict=True):
        design = term.design.reshape(len(term.entries), graph.rows)
        bent = np.isin(term.entries, exponentials)
        value = graph.lifted(start - design[bent].sum(axis=0))
        slopes = []
        for entry, column, is_bent in zip(places[term.entries], design, bent, strict=True):
            parameter = graph.parameter(entry)
            summand = (np.exp(parameter) if is_bent else parameter) * column
            slopes.append(Slope(entry, summand if is_bent else column))
            value = value + summand
        predictors.append(Predictor(value, slopes))
    return predictors


def by_derivatives(
    log_density: Callable[[list[Expression]], Value],
    predictors: Sequence[Expression],
    units: Sequence[Value],
) -> RowTerms:
    """As `by_differences`, but exact."""
    held = variables(predictors)
    logs = held[0].graph.lifted(log_density(held))
    scores = [derivative(logs, variable) for variable in held]
    curvature = {
        (i, j): -derivative(score, held[j]) for i, score in enumerate(scores) for j in range(i + 1)
    }
    metric = {}
    for i, (score, unit) in enumerate(zip(scores, units, strict=True)):
        least = LEAST_METRIC * np.minimum(score * score, 1 / unit**2)
        metric[i, i] = np.maximum(np.abs(curvature[i, i]), least)
    finite = np.where(np.abs(logs) < -UNLIKELY, logs, UNLIKELY)  # nor may a failure look likely
    return RowTerms(finite, scores, metric, curvature)  # type: ignore[arg-type]
