"""A finished fit as plain values in the user's units, free of rows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._likelihood.lanes import LANES
from .._likelihood.parameters import Parameters
from .._parallel import Crew
from ..exceptions import FitError
from .conditioning import Conditioning
from .degeneracy import Cause
from .problem import Problem, Specification
from .sample import Sample
from .search import Outcome, Search
from .settings import Settings

_RIVALS = 8


@dataclass(frozen=True)
class Fit:
    """Components are in their reported order."""

    conditioning: Conditioning
    theta: np.ndarray
    steepest: np.ndarray  # theta before a separating gate was eased
    floors: np.ndarray
    parameters: Parameters
    llf: float
    converged: bool
    causes: np.ndarray
    held: np.ndarray
    support: np.ndarray
    shares: np.ndarray
    unit_shares: np.ndarray
    log_certainty: float  # the sum of ln max posterior
    history: np.ndarray
    starts: int
    starts_at_best: int
    rivals: tuple[tuple[np.ndarray, float], ...]  # theta and llf of other sound optima

    @property
    def collapsed(self) -> np.ndarray:
        return self.causes != Cause.NONE


def describe(search: Search, outcome: Outcome) -> Fit:
    """Order the components by the mean first response of their rows, and change units back."""
    problem, best = search.problem, outcome.best
    engine = search.engine(len(best.theta))

    def digest(block: tuple[int, int]) -> tuple[np.ndarray, float]:
        copies, rows, y = problem.lane_totals(block[0] * LANES, block[1] * LANES)
        posteriors = engine.in_block(best.theta, *block, False)[: len(y), 1:].T.copy()
        return np.array([rows, y, copies]) @ posteriors.T, copies @ np.log(posteriors.max(axis=0))

    digests = search.crew.map(digest, engine.blocks())
    totals, log_certainty = (np.sum(parts, axis=0) for parts in zip(*digests, strict=True))
    order = np.argsort(totals[1] / (totals[0] + 1e-300), kind="stable")
    theta, steepest = best.theta[order], outcome.steepest[order]
    for each in (theta, steepest):
        each[:, engine.shape.at_gate :] -= each[0, engine.shape.at_gate :].copy()
    parameters = problem.conditioning.to_parameters(theta)
    variances = np.diagonal(parameters.covariance, axis1=1, axis2=2)
    if not ((variances > 1e-300) & (variances < 1e300)).all():
        raise FitError(
            "The variances overflow where the variance covariates are zero. Centre them, as in "
            "variance='~ center(x)'."
        )
    rivals, seen = [], [best.llf, best.objective]
    for other in outcome.others:
        if not other.collapsed.any() and min(abs(other.llf - llf) for llf in seen) > 0.05:
            rivals.append((other.theta.copy(), other.llf + problem.llf_shift))
            seen.append(other.llf)
    return Fit(
        problem.conditioning,
        theta,
        steepest,
        best.floors[order],
        parameters,
        float(best.llf + problem.llf_shift),
        best.converged,
        best.causes[order],
        best.held[order],
        best.support[order],
        totals[0, order] / totals[0].sum(),
        totals[2, order] / totals[2].sum(),
        float(log_certainty),
        best.history + problem.llf_shift,
        outcome.starts,
        outcome.starts_at_best,
        tuple(rivals[:_RIVALS]),
    )


def sweep(problem: Problem, ks: Sequence[int], settings: Settings, crew: Crew) -> list[Fit | str]:
    """A fit for each K in increasing order, or the reason why there is none."""
    search = Search(problem, settings, crew)
    fits: list[Fit | str] = []
    for k in ks:
        try:
            fits.append(describe(search, search.run(k, alone=len(ks) == 1)))
        except (FitError, np.linalg.LinAlgError, MemoryError) as error:
            fits.append(str(error) or type(error).__name__)
        crew.advance()
    return fits


@dataclass(frozen=True)
class Chain:
    """One structure over several K: a task that holds numbers only, and can run anywhere."""

    sample: Sample
    specification: Specification
    ks: Sequence[int]
    settings: Settings

    def run(self, crew: Crew) -> tuple[list[Fit | str], np.ndarray]:
        """The fits, and the units that hold gross outliers."""
        problem = Problem(self.sample, self.specification, crew)
        return sweep(problem, self.ks, self.settings, crew), problem.strays
