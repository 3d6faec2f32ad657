"""A finished fit as plain values in the user's units, free of rows."""

from dataclasses import dataclass, replace

import numpy as np

from ..._kernels.lanes import LANES
from ..._likelihood.terms import UNLIKELY
from ..._model.conditioning import Conditioning
from ..._model.layout import Layout, Parameters
from ..._penalties.penalties import WEAK
from ...exceptions import FitError
from ..engine.degeneracy import Cause, DegeneracyRule
from ..engine.engine import Engine
from .constraints import Restrictions
from .problem import Problem
from .regularity import nearest_optimum, reported_optimum
from .search import Outcome

_RIVALS = 8  # other optima that are kept, for averages and intervals
_SAME_LLF = 0.05  # rough climbs to one optimum end so far apart


@dataclass(frozen=True)
class Fit:
    """Components are in their reported order."""

    conditioning: Conditioning
    theta: np.ndarray
    floors: np.ndarray
    parameters: Parameters
    llf: float
    converged: bool
    causes: np.ndarray
    held: np.ndarray
    support: np.ndarray
    shares: np.ndarray
    unit_shares: np.ndarray
    centres: np.ndarray  # the mean first response of each component's rows
    log_certainty: float  # the sum of ln max posterior
    entropy: float  # 1 where every unit's component is certain, and 0 where nothing is known
    history: np.ndarray
    starts: int
    starts_at_best: int
    rivals: tuple[tuple[np.ndarray, float], ...]  # theta and llf of other sound optima
    restrictions: Restrictions | None = None
    light: bool = False  # whether a selection gave it little work, since it could not win

    @property
    def collapsed(self) -> np.ndarray:
        return self.causes != Cause.NONE

    def at(self, theta: np.ndarray, llf: float, layout: Layout) -> "Fit":
        """Another optimum of the same model, as far as its errors need to know it."""
        theta = layout.referenced(theta)
        parameters = layout.to_parameters(theta, self.conditioning)
        return replace(self, theta=theta, parameters=parameters, llf=llf, rivals=())

    def reordered(self, order: np.ndarray) -> "Fit":
        """The same fit, in which component j is the old order[j]."""
        layout = self.parameters.layout
        listed = np.concatenate([order, np.arange(layout.k, layout.count)])
        return replace(
            self,
            theta=layout.referenced(layout.rearranged(self.theta, order)),
            floors=self.floors[order],
            parameters=self.parameters.reordered(order),
            causes=self.causes[order],
            held=self.held[order],
            support=self.support[order],
            shares=self.shares[listed],
            unit_shares=self.unit_shares[listed],
            centres=self.centres[listed],
        )


def _digest(engine: Engine, theta: np.ndarray) -> np.ndarray:
    """Each component's rows, first response and units; then the log certainty and the entropy."""

    def of_block(block: tuple[int, int]) -> np.ndarray:
        copies, rows, y = engine.data.lane_totals(block[0] * LANES, block[1] * LANES)
        posteriors = engine.with_fixed(engine.in_block(theta, *block, False)[: len(y), 1:]).T.copy()
        logs = np.log(posteriors + 1e-300)
        totals = np.array([rows, y, copies]) @ posteriors.T
        return np.append(totals, [copies @ logs.max(axis=0), -((posteriors * logs) @ copies).sum()])

    return np.sum(list(engine.pool.map(of_block, engine.blocks())), axis=0)


def log_certainty(engine: Engine, theta: np.ndarray) -> float:
    """The sum of ln max posterior."""
    return float(_digest(engine, theta)[-2])


def _latent_totals(engine: Engine, theta: np.ndarray) -> np.ndarray:
    """Each component's predictor summed over its rows, for responses that were not all seen."""
    data = engine.data
    sample = engine.data.sample
    claims = sample.by_row(engine.posteriors(theta)[data.unit_lanes]).T * sample.row_weights
    parameters = engine.layout.to_parameters(theta, data.conditioning)
    return (claims * data.family.predictors(parameters, sample)[..., 0]).sum(axis=1)


def concluded(problem: Problem, outcome: Outcome, restrictions: Restrictions | None = None) -> Fit:
    """The fit that is reported: under a tentative prior, a regular maximum if one is close by."""
    engine = problem.engine(len(outcome.best.theta))
    best = outcome.best
    if not outcome.light:
        engine, best = reported_optimum(engine, problem.rule, best, restrictions)
    # The other optima are judged by their llf under the prior, so the mode itself is none of them.
    others = [other for other in outcome.others if abs(other.llf - outcome.best.llf) > _SAME_LLF]
    outcome = replace(outcome, best=best, others=others)
    return replace(describe(engine, outcome, ordered=not restrictions), restrictions=restrictions)


def usual_order(engine: Engine, outcome: Outcome) -> np.ndarray:
    """The components, from the lowest mean response to the highest."""
    centres = describe(engine, outcome, ordered=False).centres
    return np.argsort(centres[: engine.layout.k], kind="stable")


def describe(engine: Engine, outcome: Outcome, *, ordered: bool = True) -> Fit:
    """Order the components by the mean first response of their rows, and change units back."""
    best = outcome.best
    if best.llf < UNLIKELY / 2:
        raise FitError(
            "Under every start, some row has no density at all. Look for an extreme response, or "
            "use a law with heavier tails."
        )
    data = engine.source
    digest = np.sum(engine.reduce(_digest, best.theta), axis=0)
    totals = digest[:-2].reshape(3, -1)
    certainty, entropy = digest[-2:]
    theta = engine.layout.referenced(best.theta)
    count = engine.layout.count
    ordered &= not engine.layout.specification.unlike
    if (
        engine.layout.specification.observation.hides_values and ordered
    ):  # a bound says little of where its row lies
        totals[1, : len(theta)] = np.sum(engine.reduce(_latent_totals, theta), axis=0)
    if ordered:
        theta = engine.family.canonical(theta)
    parameters = engine.layout.to_parameters(theta, data.conditioning)
    variances = np.diagonal(parameters.get("covariance", np.ones((1, 1, 1))), axis1=1, axis2=2)
    if not ((variances > 1e-300) & (variances < 1e300)).all():
        raise FitError(
            "The variances overflow where the variance covariates are zero. Centre them, as in "
            "variance='~ center(x)'."
        )
    rivals = []
    seen = [best.llf, best.objective]
    for other in outcome.others:
        if not other.collapsed.any() and min(abs(other.llf - llf) for llf in seen) > _SAME_LLF:
            rivals.append((other.theta.copy(), other.llf + data.llf_shift))
            seen.append(other.llf)
    fit = Fit(
        data.conditioning,
        theta,
        best.floors,
        parameters,
        float(best.llf + data.llf_shift),
        best.converged,
        best.causes,
        best.held,
        best.support,
        totals[0] / totals[0].sum(),
        totals[2] / totals[2].sum(),
        totals[1] / (totals[0] + 1e-300),
        float(certainty),
        float(1 - entropy / (totals[2].sum() * np.log(count))) if count > 1 else np.nan,
        best.history + data.llf_shift,
        outcome.starts,
        outcome.starts_at_best,
        tuple(rivals[:_RIVALS]),
        light=outcome.light,
    )
    return (
        fit.reordered(np.argsort(fit.centres[: engine.layout.k], kind="stable")) if ordered else fit
    )


def mode_beside(engine: Engine, fit: Fit) -> Fit | None:
    """Where a climb from a maximum ends under the weak prior, if that is sound."""
    engine, rule = engine.with_prior(WEAK), DegeneracyRule(engine.data)
    mode = nearest_optimum(engine, rule, fit.theta, fit.floors, fit.restrictions)
    if mode is None or mode.collapsed.any():
        return None
    return replace(
        fit.at(mode.theta, mode.llf + engine.source.llf_shift, engine.layout),
        floors=mode.floors,
        held=mode.held,
    )


def matching_order(engine: Engine, theta: np.ndarray, other: np.ndarray) -> np.ndarray:
    """The order in which another optimum's components share the most rows with those of theta."""
    from scipy.optimize import linear_sum_assignment

    if engine.layout.specification.unlike:
        return np.arange(len(theta))
    weights = engine.data.table.units[:, -2].reshape(-1, 1)
    shared = (engine.posteriors(theta) * weights).T @ engine.posteriors(other)
    return linear_sum_assignment(shared, maximize=True)[1]
