"""The search for a partitioned model: starts, then partitions and components in turn."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ..._likelihood.buffers import LLF
from ..._likelihood.climbing import NEWTON
from ..._membership.in_cells import BITS, POSITION, Piecewise, Tree, codes_of
from ..._model.conditioning import Bases
from ..._model.layout import Parameters
from ..._model.sample import Sample
from ..._model.specification import Specification
from ..._support.parallel import WorkerPool
from ...exceptions import FitError
from ..engine.candidates import FINE, ROUGH, SAME_OPTIMUM, Candidates, Optimum
from ..engine.degeneracy import Cause, DegeneracyRule
from ..engine.engine import Engine
from ..engine.rows import SMALL_ROWS, TiledRows
from ..search.concluding import Fit, concluded, describe
from ..search.problem import Problem
from ..search.regularity import is_regular_beside
from ..search.search import Outcome, resume, search
from ..search.settings import SearchSettings
from ..search.strategy import Strategy
from .cell_engine import CellEngine, ErrorEngine

# Rows of a block that are taken to share a component, for a start. Small blocks follow the borders,
# and large ones tell apart components that overlap.
_BLOCK_ROWS = 12, 100
_FEWEST_BLOCKS = 3  # per component
_BLOCK_EFFORT = 0.2
_TRIAL_ROUNDS, _ROUNDS = 2, 20  # of a partition and its components: for each start, and the best
_TRIAL_STEPS = 15
_STEPS = 200
_RUNAWAY_GATE = 0.5  # in log odds: a cell's gate that moves so far once the prior goes is separated


class Reached(NamedTuple):
    """Components with their partition."""

    optimum: Optimum
    tree: Tree
    gates: np.ndarray
    value: float  # the sound objective, less the price of each cell beyond the first


def _with_twins_marked(engine: Engine, optimum: Optimum) -> Optimum:
    """A gate with slopes can draw a further border with a copy of a component, which is no class.

    Two components are twins if making them equal costs less llf than BIC asks for one.
    """
    layout = engine.layout
    causes = optimum.causes.copy()
    price = layout.gate.start * np.log(engine.data.sample.unit_counts.sum()) / 2
    top = Engine.sums(engine, optimum.theta, LLF).llf[0]  # at the gates as they are
    for pair in map(list, combinations(np.argsort(-optimum.support), 2)):
        if not causes[pair].any():
            theta = optimum.theta.copy()
            shares = optimum.support[pair] + 1e-9
            theta[pair, layout.experts] = np.average(theta[pair, layout.experts], 0, shares)
            if Engine.sums(engine, theta, LLF).llf[0] > top - price:
                causes[pair[1]] = Cause.TWIN
    return replace(optimum, causes=causes)


class Alternation:
    """For one K, on one set of rows."""

    def __init__(self, problem: Problem, data: TiledRows, k: int, box: np.ndarray) -> None:
        self.engine = CellEngine(data, data.sample, k, box, problem.pool)
        self.rule = DegeneracyRule(self.engine.data, problem.settings.min_share)
        self.budget = problem.settings.budget

    def settled(
        self, start: Optimum | Fit, steps: int = _STEPS, tolerance: float = FINE
    ) -> Reached | None:
        """The best components in the engine's present partition."""
        engine = self.engine
        theta = start.theta[None, :, : engine.layout.width]
        candidates = Candidates(engine, self.rule, theta, start.floors[None], self.budget)
        candidates.settle(candidates.everyone, NEWTON, steps, tolerance, finish=True)
        llf = engine.profiled(candidates.batch.theta[0])
        if not (found := candidates.optima(candidates.everyone)):
            return None
        value = found[0].sound_objective - engine.partitioner.price * (len(engine.gates) - 1)
        optimum = replace(found[0], llf=llf)
        if engine.gates.shape[2] > 1:
            optimum = _with_twins_marked(engine, optimum)
        return Reached(optimum, engine.tree, engine.gates, value)

    def run(
        self, start: Optimum, rounds: int, steps: int, tolerance: float
    ) -> tuple[Reached | None, bool]:
        """The best that was reached, and whether its partition has stopped changing."""
        best = None
        for _ in range(rounds):
            tree, gates = self.engine.best_partition(
                start.theta[:, : self.engine.layout.width].copy()
            )
            if best and tree.same_as(best.tree):
                return best, True
            self.engine.divide(tree, gates)
            found = self.settled(start, steps, tolerance)
            if not found or (best and found.value <= best.value):
                return best, True
            best, start = found, found.optimum
        return best, False


def _block_starts(problem: Problem, ks: Sequence[int], box: np.ndarray) -> dict[int, list[Optimum]]:
    """Neighbours mostly share a component, so blocks of them are fitted as groups."""
    data = problem.data
    starts = {k: list[Optimum]() for k in ks}
    sample = data.sample
    model = data.specification
    if model.m or data.family.zeros(sample) is not None:  # neither would mean the same in a block
        return starts
    codes = codes_of(sample.columns[POSITION], box)
    axes = box.shape[1]
    # Interleaved bits put the cells of a dyadic partition one after the other.
    order = sum(((codes >> bit) & 1) @ (1 << axes * bit + np.arange(axes)) for bit in range(BITS))
    ranks = np.argsort(np.argsort(order, kind="stable"))
    settings = replace(
        problem.settings, effort=_BLOCK_EFFORT * problem.settings.effort, init="auto"
    )
    for rows in _BLOCK_ROWS:
        if sizes := [k for k in ks if k > 1 and len(sample) >= _FEWEST_BLOCKS * rows * k]:
            blocks = replace(sample.in_units(ranks // rows), surveyed=False)
            blocked = data.with_constant_gate(blocks, 1, problem.pool)
            with problem.pool.unreported():
                outcomes = search(Problem(blocked, settings, problem.pool), sizes)
            for k, outcome in zip(sizes, outcomes, strict=True):
                starts[k] += [outcome.best] if isinstance(outcome, Outcome) else []
    return starts


def _most_promising(
    problem: Problem, starts: list[Optimum], box: np.ndarray
) -> tuple[Optimum, int]:
    """The best start after a few rounds, on a subsample of many rows; and how many agree."""
    data = problem.data
    if len(data.sample) > 2 * SMALL_ROWS:
        data = data.subsample(SMALL_ROWS, data.outliers, problem.rng(1))
    trial = Alternation(problem, data, len(starts[0].theta), box)
    found = [trial.run(start, _TRIAL_ROUNDS, _TRIAL_STEPS, ROUGH)[0] for start in starts]
    if not (reached := [each for each in found if each]):
        return starts[0], 1
    best = max(reached, key=lambda each: (Cause.TWIN not in each.optimum.causes, each.value))
    price = trial.engine.partitioner.price
    return best.optimum, sum(each.value > best.value - price for each in reached)


def _in_one_cell(problem: Problem, outcome: Outcome, box: np.ndarray) -> Fit:
    if problem.data.specification.q > 1:
        best = _with_twins_marked(problem.engine(len(outcome.best.theta)), outcome.best)
        outcome = replace(outcome, best=best)
    fit = concluded(problem, outcome)
    plain = fit.parameters
    rows = np.array([problem.data.sample.nobs])
    cells = Piecewise(plain.layout, plain.matrix, Tree.undivided(box), plain["gate"][None], rows)
    return replace(fit, parameters=cells)


def _maximum_nearby(
    problem: Problem, mode: Reached, box: np.ndarray
) -> tuple[CellEngine, Reached] | None:
    """Without the prior, in the same cells; None unless that is regular and close to the mode."""
    alternation = Alternation(problem, problem.data.with_prior(None), len(mode.optimum.theta), box)
    engine = alternation.engine
    engine.divide(mode.tree, mode.gates)
    found = alternation.settled(mode.optimum)
    if found is None or np.abs(found.gates - mode.gates).max() > _RUNAWAY_GATE:
        return None
    return (engine, found) if is_regular_beside(engine, found.optimum, mode.optimum) else None


def _partitioned(problem: Problem, plain: Outcome, others: list[Optimum], box: np.ndarray) -> Fit:
    k = len(plain.best.theta)
    start = plain.best
    agreeing = 1
    if k + problem.data.specification.fixed == 1:
        return _in_one_cell(problem, plain, box)
    if others:
        start, agreeing = _most_promising(problem, [plain.best, *others], box)
    alternation = Alternation(problem, problem.data, k, box)
    best, stable = alternation.run(start, _ROUNDS, _STEPS, FINE)
    engine = alternation.engine
    if not best or best.value < plain.best.sound_objective + SAME_OPTIMUM:
        return _in_one_cell(problem, plain, box)
    if len(best.gates) == 1:  # a better optimum than the plain search found
        gate = best.gates[0, :k] - (best.gates[0, k] if len(best.gates[0]) > k else 0.0)
        return _in_one_cell(problem, resume(problem, np.hstack([best.optimum.theta, gate])), box)
    if problem.data.specification.penalty.tentative:
        engine, best = _maximum_nearby(problem, best, box) or (engine, best)
    engine.divide(best.tree, best.gates)
    optimum = replace(best.optimum, converged=best.optimum.converged and stable)
    outcome = Outcome(optimum, [], 1 + len(others), agreeing)
    fit = describe(engine, outcome, ordered=False)
    fit = replace(fit, parameters=engine.parameters(optimum.theta))
    return fit.reordered(np.argsort(fit.centres[:k], kind="stable"))


class CellStrategy(Strategy):
    goes_further = True

    def concluded(
        self, problem: Problem, outcomes: Sequence[Outcome | FitError], *, more_starts: bool
    ) -> list[Fit | str]:
        """From each fit without a partition to the best with one."""
        positions = problem.data.sample.columns[POSITION]
        box = np.array([positions.min(axis=0), positions.max(axis=0)])
        ks = [len(outcome.best.theta) for outcome in outcomes if isinstance(outcome, Outcome)]
        starts = _block_starts(problem, ks, box) if more_starts else {}
        fits: list[Fit | str] = []
        for outcome in outcomes:
            try:
                if isinstance(outcome, FitError):
                    raise outcome
                others = starts.get(len(outcome.best.theta), [])
                fits.append(_partitioned(problem, outcome, others, box))
            except (FitError, np.linalg.LinAlgError) as error:
                fits.append(str(error))
            problem.pool.advance()
        return fits

    def engine(self, data: TiledRows, sample: Sample, fitted: Parameters) -> Engine:
        if isinstance(fitted, Piecewise) and not fitted.holds_gate:
            return ErrorEngine(data, sample, fitted)
        return super().engine(data, sample, fitted)

    def refitted(
        self, fit: Fit, model: Specification, whole: Sample, resample: Sample, pool: WorkerPool
    ) -> Parameters | None:
        """The partition stays, and holds each component to its place. The gates are refitted."""
        fitted = fit.parameters
        if not isinstance(fitted, Piecewise) or fitted.holds_gate:
            return super().refitted(fit, model, whole, resample, pool)
        usual = Bases.of(whole)
        bases = replace(fit.conditioning.bases, gate=usual.gate, gate_constant=usual.gate_constant)
        data = TiledRows(resample, model, pool, conditioning=replace(fit.conditioning, bases=bases))
        problem = Problem(data, SearchSettings(0), pool)
        alternation = Alternation(problem, data, fitted.layout.k, fitted.tree.box)
        alternation.engine.resume(fitted)
        found = alternation.settled(fit)
        if not found or not found.optimum.converged or found.optimum.collapsed.any():
            return None
        return alternation.engine.parameters(found.optimum.theta)
