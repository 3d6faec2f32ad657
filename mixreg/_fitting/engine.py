"""Runs the kernels for one problem and one K, in calls short enough for Ctrl-C."""

import threading
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from .._likelihood import buffers
from .._likelihood.buffers import GRADIENT, HESSIAN, LLF, MOMENTS, Scratch, Solver, Sums
from .._likelihood.climbing import DAMPING, NEWTON, Batch, Rules, advance, climb
from .._likelihood.derivatives import assemble, objective
from .._likelihood.lanes import LANES
from .._likelihood.layout import DF_RANGE, free_index
from .._likelihood.passes import run_pass
from .._parallel import Crew
from .problem import SMALL_ROWS, Problem, untile
from .sample import Sample

_NO_LABELS = np.zeros((0, LANES))
_NO_OUTPUT = np.zeros((0, 0, LANES))
_CALL_WORK = 2e9  # multiplications in one compiled call: a fraction of a second
_THREAD_WORK = 2e6  # less than this is not worth handing to another thread
_SLOPE_BOUND = 30.0  # on log variance per standard deviation of a covariate


class Engine:
    """Passes and climbs. Sums are split in the same way however many threads share them."""

    def __init__(self, problem: Problem, k: int, crew: Crew) -> None:
        self.problem, self.crew, self.table = problem, crew, problem.table
        self.shape = shape = problem.structure.shape(k)
        self.dim = problem.structure.dim(k)
        self.scales = slice(shape.at_scale, shape.at_slope)
        self.lower, upper = np.full((2, k, shape.width), np.inf)
        self.lower *= -1
        self.lower[:, shape.at_slope : shape.at_df] = -_SLOPE_BOUND
        upper[:, shape.at_slope : shape.at_df] = _SLOPE_BOUND
        if problem.structure.estimates_df:
            self.lower[:, shape.at_df], upper[:, shape.at_df] = np.log(DF_RANGE)
        self.rules = Rules(free_index(problem.structure, k), upper, problem.ridge)
        self._spaces: dict[int, tuple[Scratch, Sums, Solver]] = {}

        size, rows = k * shape.width, len(self.table.rows) * LANES
        self.pass_work = rows * (size * size / 2 + 60 * k + 4 * size) + self.dim**3 / 6
        count = len(self.table.units)
        parts = max(round(rows / SMALL_ROWS) if rows > 1.1 * SMALL_ROWS else 1, 1)
        parts = max(parts, int(rows * size * size / _CALL_WORK))
        if parts > 1 or rows > 1.1 * SMALL_ROWS:
            parts += parts % 2
        cuts = np.unique(np.linspace(0, count, parts + 1).astype(int)) if parts > 1 else (0, count)
        self._parts = [(int(a), int(b)) for a, b in pairwise(cuts)]

    def workspace(self) -> tuple[Scratch, Sums, Solver]:
        """This thread's arrays. Each call overwrites them."""
        thread, shape = threading.get_ident(), self.shape
        if thread not in self._spaces:
            solver = buffers.new_solver(shape, self.dim)
            self._spaces[thread] = buffers.new_scratch(shape), buffers.new_sums(shape), solver
        return self._spaces[thread]

    def sums(self, theta: np.ndarray, level: int, labels: np.ndarray = _NO_LABELS) -> Sums:
        """One pass over all rows."""
        whole = self.workspace()[1]

        def one(part: tuple[int, int]) -> Sums:
            sums = whole if part[0] == 0 else buffers.new_sums(self.shape)
            scratch = self.workspace()[0]
            run_pass(self.shape, self.table, theta, *part, level, labels, scratch, sums, _NO_OUTPUT)
            return sums

        for sums in self.crew.map(one, self._parts):
            if sums is not whole:
                for total, addend in zip(whole[: buffers.FILLED[level]], sums, strict=False):
                    total += addend
        return whole

    def derivatives(self, theta: np.ndarray, level: int) -> tuple[float, Sums, Solver]:
        """The objective, with its gradient, metric and information as far as `level` goes."""
        sums, solver, rules = self.sums(theta, level), self.workspace()[2], self.rules
        value = objective(self.shape, theta, rules.ridge, sums)
        assemble(self.shape, theta, rules.free, rules.ridge, level, sums, solver)
        return value, sums, solver

    def _columns(self, scores: bool) -> int:
        return 1 + self.shape.k + scores * self.shape.k * self.shape.width

    def blocks(self, scores: bool = False) -> list[tuple[int, int]]:
        """Ranges of tiles whose output is small enough to hold."""
        count, step = len(self.table.units), max(200_000 // (LANES * self._columns(scores)), 1)
        return [(first, min(first + step, count)) for first in range(0, count, step)]

    def in_block(self, theta: np.ndarray, first: int, last: int, scores: bool) -> np.ndarray:
        """One row per lane: log-likelihood, posteriors and, if asked, scores."""
        out = np.zeros((last - first, self._columns(scores), LANES))
        level, (scratch, sums, _) = GRADIENT if scores else LLF, self.workspace()
        run_pass(self.shape, self.table, theta, first, last, level, _NO_LABELS, scratch, sums, out)
        return untile(out)

    def by_unit(self, theta: np.ndarray, scores: bool = False) -> Iterator[np.ndarray]:
        """Every block in turn."""
        return (self.in_block(theta, *block, scores) for block in self.blocks(scores))

    def posteriors(self, theta: np.ndarray) -> np.ndarray:
        """(lanes, k)."""
        return np.vstack([block[:, 1:] for block in self.by_unit(theta)])

    def lane_loglikes(self, theta: np.ndarray) -> np.ndarray:
        """For one copy of the unit in each lane, in conditioned units."""
        return np.concatenate([block[:, 0] for block in self.by_unit(theta)])

    def unit_loglikes(self, theta: np.ndarray, sample: Sample) -> np.ndarray:
        """For one copy of each unit of the sample that the problem was made from, in its units."""
        values = self.lane_loglikes(theta)
        rows = 1.0 if sample.groups is None else np.bincount(sample.groups, sample.counts)
        return values[self.problem.position] - rows * self.problem.conditioning.log_jacobian

    def new_batch(self, theta: np.ndarray, floors: np.ndarray) -> Batch:
        """Candidates (count, k, width), moved within their bounds."""
        lower = np.repeat(self.lower[None], len(theta), axis=0)
        lower[:, :, self.scales] = floors
        theta = np.minimum(np.maximum(theta, lower), self.rules.upper)
        state = np.zeros((len(theta), 5))
        state[:, DAMPING] = 0.1
        (rows, support), trace = np.zeros((2, *theta.shape[:2])), np.zeros((len(theta), 0))
        return Batch(np.ascontiguousarray(theta), lower, state, rows, support, trace)

    def climb(
        self,
        batch: Batch,
        chosen: np.ndarray,
        mode: int,
        passes: int,
        tolerance: float = 0.0,
        labels: np.ndarray | None = None,
        rules: Rules | None = None,
    ) -> np.ndarray:
        """Move the chosen candidates in place, for at most so many passes. Returns the trace."""
        batch = batch._replace(trace=np.full((len(batch.theta), passes), np.nan))
        marks = np.zeros((len(batch.theta), 0, LANES)) if labels is None else labels
        shape, rules = self.shape, rules or self.rules
        work = passes * self.pass_work
        if len(self._parts) > 1 or work > 4 * _CALL_WORK:
            _, _, solver = self.workspace()
            for b in chosen:
                solver.trial[:] = batch.theta[b]
                for step in range(passes):
                    sums = self.sums(solver.trial, HESSIAN if mode == NEWTON else MOMENTS, marks[b])
                    if not advance(shape, rules, batch, b, mode, step, tolerance, sums, solver):
                        break
            return batch.trace

        def some(which: np.ndarray) -> None:
            climb(shape, self.table, rules, batch, which, mode, tolerance, marks, *self.workspace())

        work *= len(chosen)
        calls = int(work / _CALL_WORK) + 1
        if self.crew.threads > 1:
            calls = max(calls, min(int(work / _THREAD_WORK), 4 * self.crew.threads))
        calls = min(calls, len(chosen))
        list(self.crew.map(some, [chosen[i::calls].copy() for i in range(calls)]))
        return batch.trace
