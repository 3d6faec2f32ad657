"""The one way from rows to fits: the search or a given start, any restrictions, and the verdict."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from .._membership.in_cells import InCells
from .._membership.membership import Membership
from .._model.specification import Specification
from ..exceptions import FitError
from .partition.spatial import CellStrategy
from .search.concluding import Fit, concluded, usual_order
from .search.constraints import Restrictions, constrained
from .search.problem import Problem
from .search.search import Outcome, from_labels, resume, search
from .search.strategy import Strategy
from .smoothness import SmoothStrategy

_STRATEGIES: dict[type[Membership], Strategy] = {InCells: CellStrategy()}


class Start(NamedTuple):
    """The user's, which takes the place of the search."""

    theta: np.ndarray | None = None
    labels: np.ndarray | None = None  # or else a component for each unit


def strategy_of(specification: Specification) -> Strategy:
    if specification.penalty.smoothing.smooths:
        return SmoothStrategy()
    return _STRATEGIES.get(type(specification.membership), Strategy())


def _outcomes(problem: Problem, ks: Sequence[int], start: Start | None) -> list[Outcome | FitError]:
    if start is None:
        return search(problem, ks)
    if start.theta is not None:
        return [resume(problem, start.theta)]
    assert start.labels is not None
    return [from_labels(problem, ks[0], start.labels)]


def _under(restrictions: Restrictions, problem: Problem, free: Outcome, *, searched: bool) -> Fit:
    """Unless the user's start or model has numbered the components, any order may serve."""
    order = None
    if searched and not problem.data.specification.unlike:
        order = usual_order(problem.engine(len(free.best.theta)), free)
    return concluded(problem, constrained(problem, restrictions, free, order), restrictions)


def fit(
    problem: Problem,
    ks: Sequence[int],
    start: Start | None = None,
    restrictions: Restrictions | None = None,
) -> list[Fit | str]:
    """A fit for each K, in increasing order, or the reason why there is none.

    The problem is all that it knows of the rows. A start or restrictions are for a single K.
    """
    strategy = strategy_of(problem.data.specification)
    with problem.pool.unreported() if strategy.goes_further else nullcontext():
        outcomes = _outcomes(problem, ks, start)
    if restrictions is not None and isinstance(outcomes[0], Outcome):
        return [_under(restrictions, problem, outcomes[0], searched=start is None)]
    return strategy.concluded(problem, outcomes, more_starts=start is None)
