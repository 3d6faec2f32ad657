"""Runs the kernels on some rows for one K, in calls short enough for Ctrl-C."""

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ..._kernels.compiling import Kernel
from ..._kernels.lanes import LANES
from ..._likelihood import buffers, climbing, derivatives, given, quasi_newton, steps
from ..._likelihood.buffers import (
    CURVATURE,
    HESSIAN,
    LLF,
    MOMENTS,
    NO_MEMORY,
    NO_TILES,
    SCORES,
    Addresses,
    FamilySizes,
    Solver,
    Sums,
    TiledTable,
    Workspace,
)
from ..._likelihood.climbing import NEWTON, QUASI_NEWTON, Batch
from ..._likelihood.traced import kernels as traced_kernels
from ..._likelihood.traced import quadrature
from ..._membership.membership import Membership
from ..._model.sample import Sample
from ..._penalties.kernel import penalise, terms_of
from ..._support.parallel import WorkerPool
from ..._support.types import Clusters
from . import numpy_pass
from .rows import SMALL_ROWS, Partial, RowSource, TiledRows, untile
from .units import Units
from .work import PassWork

_KERNELS = derivatives.objective, derivatives.assemble, steps.update_gate, climbing.advance
_CALL_WORK = 2e9  # multiplications in one compiled call: a fraction of a second
_THREAD_WORK = 2e6  # less than this is not worth handing to another thread
_CALLS_PER_THREAD = 4  # evens out candidates that need more steps than others
_OUTPUT_CELLS = 200_000  # of output by unit, held at once
_CHAIN_OUTPUT_CELLS = 2_000_000
_FIRST_DAMPING = 0.1
_LEVELS = {NEWTON: HESSIAN, QUASI_NEWTON: MOMENTS | SCORES}  # of a climb's first pass


def addresses_of(of_family: Mapping[str, Kernel], membership: Membership) -> Addresses:
    """Of a family's kernels, of a membership's, and of those that serve every family."""
    general = *_KERNELS, *membership.kernels
    kernels = {kernel.function.__name__: kernel for kernel in general} | dict(of_family)
    return Addresses(**{role: kernel.address for role, kernel in kernels.items()})


def blank_batch(theta: np.ndarray, lower: np.ndarray) -> Batch:
    """Candidates that have not yet moved."""
    objective, llf, damping, converged, expected_gain = np.zeros((5, len(theta)))
    damping += _FIRST_DAMPING
    rows, support, shares = np.zeros((3, *theta.shape[:2]))
    trace = np.zeros((len(theta), 0))
    return Batch(
        theta,
        lower,
        objective,
        llf,
        damping,
        converged,
        expected_gain,
        rows,
        support,
        shares,
        trace,
    )


class Optimiser:
    """Climbs on any `RowSource`, which it knows only through sums."""

    def __init__(self, data: RowSource, k: int) -> None:
        self.source = data
        self.family = data.family
        self.layout = data.family.layout(k)
        self._table = TiledTable(
            NO_TILES, NO_TILES, np.zeros(1, dtype=int), NO_TILES, NO_TILES, 1.0
        )
        self._workspaces: dict[int, Workspace] = {}
        model, conditioning = self.layout.specification, data.conditioning
        self.quadratics = model.penalty.quadratics(
            self.layout, conditioning, self.family.link_spreads(conditioning)
        )
        self.penalty = terms_of(self.quadratics)
        kernels = self.family.kernels()
        experts = self.layout.gate.start
        self._compiled = bool(kernels)
        self._sizes = self.family.sizes() if kernels else FamilySizes(0, 0, experts, experts)
        self._addresses = addresses_of(kernels or given.KERNELS, model.membership)
        self.em_level = MOMENTS if "m_step" in kernels else MOMENTS | SCORES

    def workspace(self) -> Workspace:
        """This thread's arrays. Each call overwrites them."""
        if (thread := threading.get_ident()) not in self._workspaces:
            self._workspaces[thread] = self._new_workspace()
        return self._workspaces[thread]

    def _new_workspace(self) -> Workspace:
        return buffers.new_workspace(
            self.layout, self._sizes, self._table, self._addresses, self.penalty
        )

    @contextmanager
    def changed(self, **constraints: Any) -> Iterator[None]:
        """For one candidate's climb on this thread: another `penalty`, or map of `free` entries."""
        solver = self.workspace().solver
        usual = {name: getattr(solver, name) for name in constraints}
        try:
            for name, value in constraints.items():
                setattr(solver, name, value)
            yield
        finally:
            for name, value in usual.items():
                setattr(solver, name, value)

    def reduce(self, function: Callable[..., Partial], *arguments: Any) -> list[Partial]:
        """function(engine, *arguments), with an `Engine` on each part of the rows."""
        return self.source.map(partial(_on_part, function, self.layout.k, arguments))

    def sums(self, theta: np.ndarray, level: int, candidate: int = 0) -> Sums:
        """One pass over all rows. It leaves theta in the workspace."""
        work = self.workspace()
        parts = self.reduce(_all_sums, theta.copy(), level)
        work.theta[:] = theta
        work.sums.everything[: len(parts[0])] = np.sum(parts, axis=0)
        return work.sums

    def derivatives(self, theta: np.ndarray, level: int) -> tuple[float, Sums, Solver]:
        """The objective, with its gradient, metric and information as far as `level` goes."""
        sums = self.sums(theta, level)
        work = self.workspace()
        value = derivatives.objective(work)
        derivatives.assemble(work, level)
        return value, sums, work.solver

    def penalty_curvature(self, theta: np.ndarray) -> np.ndarray:
        """The part of the information that comes from the penalty."""
        work = self.workspace()
        work.theta[:] = theta
        work.solver.metric[:] = 0.0
        if self.quadratics:
            penalise(work, CURVATURE)
        return work.solver.metric.copy()

    def lower_bounds(self, floors: np.ndarray, count: int = 1) -> np.ndarray:
        """(count, k, width), with these floors under the log scales."""
        lower = np.empty((count, self.layout.k, self.layout.width))
        lower[:], lower[:, :, self.layout.scales] = self.layout.lower, floors
        return lower

    def new_batch(self, theta: np.ndarray, floors: np.ndarray) -> Batch:
        """Candidates (count, k, width), tied and moved within their bounds."""
        count = len(theta)
        theta = self.layout.with_ties(self.family.identified(theta))
        lower = np.ascontiguousarray(self.layout.with_ties(self.lower_bounds(floors, count)))
        inside = np.minimum(np.maximum(theta, lower), self.layout.upper)
        theta = np.ascontiguousarray(np.where(self.layout.free < 0, theta, inside))
        return blank_batch(theta, lower)

    def climb(
        self,
        batch: Batch,
        chosen: np.ndarray,
        mode: int,
        passes: int,
        tolerance: float = 0.0,
        level: int | None = None,
    ) -> np.ndarray:
        """Move the chosen candidates in place, for at most so many passes. Returns the trace."""
        batch.trace = np.full((len(batch.theta), passes), np.nan)
        self._climb(batch, chosen, mode, level or _LEVELS.get(mode, self.em_level), tolerance)
        return batch.trace

    def _stepper(self, mode: int) -> Kernel:
        """The kernel that advances in this mode, with this thread's workspace ready for it."""
        if mode != QUASI_NEWTON:
            return climbing.advance
        if (solver := self.workspace().solver).memory is NO_MEMORY:
            solver.memory = quasi_newton.new_memory(self.layout.dim)
        return quasi_newton.advance

    def _climb(
        self, batch: Batch, chosen: np.ndarray, mode: int, level: int, tolerance: float
    ) -> None:
        self.climb_by_passes(batch, chosen, mode, level, tolerance)

    def climb_by_passes(
        self, batch: Batch, chosen: np.ndarray, mode: int, level: int, tolerance: float
    ) -> None:
        """Each step returns to Python for its `sums`."""
        work = self.workspace()
        advance = self._stepper(mode)
        for b in chosen:
            work.theta[:] = batch.theta[b]
            wanted = level
            for step in range(batch.trace.shape[1]):
                self.sums(work.theta, wanted, b)
                if not (wanted := advance(work, batch, b, mode, wanted, step, tolerance)):
                    break


class Engine(Optimiser):
    """On rows in memory. Sums are split in the same way however many threads share them."""

    def __init__(self, data: TiledRows, k: int, pool: WorkerPool) -> None:
        super().__init__(data, k)
        self.data = data
        self.pool = pool
        self._table = data.table
        self._labels = NO_TILES
        size = k * self.layout.width
        rows = len(data.table.rows) * LANES
        work = PassWork.of_mixing(self.layout, rows)
        parts = max(round(rows / SMALL_ROWS), int(rows * size * size / _CALL_WORK), 1)
        self._run_pass: Callable[..., None] = data.specification.membership.kernels[0]
        self._most_tiles = len(data.table.units)  # in one call
        if data.steps is not None:
            of_gradient, of_hessian = data.steps.work(self.layout)
            work = work.plus(rows * of_hessian, rows * of_gradient)
        if (traced := data.traced) is not None:
            self._compiled = True
            self._sizes = traced.sizes
            of_tapes = (quadrature if traced.is_integrated else traced_kernels).KERNELS
            self._addresses = addresses_of(of_tapes, data.specification.membership)
            work = work.plus(rows * k * traced.hessian_work, rows * k * traced.gradient_work)
            parts = max(parts, int(work.hessian / _CALL_WORK))
        if not self._compiled:
            self._run_pass = partial(numpy_pass.run_pass, data)
            parts = max(parts, rows // numpy_pass.ROWS_AT_ONCE)
            in_numpy = rows * k * self.family.row_work + parts * numpy_pass.OVERHEAD
            work = work.plus(in_numpy, in_numpy)
            self._most_tiles = -(-self._most_tiles // parts)
        self.pass_work, self.gradient_work = work
        self.step_work = work.step
        if parts > 1 or rows > 1.1 * SMALL_ROWS:
            parts += parts % 2
        if data.steps is not None:  # its pass needs all the rows at once
            parts = 1
        cuts = np.linspace(0, len(data.table.units), parts + 1).astype(int).tolist()
        self._parts = list(pairwise(dict.fromkeys(cuts)))

    def _new_workspace(self) -> Workspace:
        work = super()._new_workspace()
        if self.data.steps is not None:
            work.series = self.data.steps.space(self.layout)
        if self.data.traced is not None:
            work.program = self.data.traced.space(self.layout.k)
        return work

    def reduce(self, function: Callable[..., Partial], *arguments: Any) -> list[Partial]:
        return [function(self, *arguments)]

    def reduce_units(
        self, function: Callable[..., Partial], sample: Sample, clusters: Clusters, *arguments: Any
    ) -> list[Partial]:
        """function(engine, units, *arguments) on each part of the rows.

        `sample` is the rows before any merging, and `clusters` is what their training gave.
        """
        assert not isinstance(clusters, str)
        return [function(self, Units.of(self.data, sample, clusters), *arguments)]

    def at_hand(self, rows: np.ndarray) -> np.ndarray:
        """Of so many rows in its sums, about how many `data` holds."""
        return rows

    @property
    def whole_pass_work(self) -> float:
        """What a pass over all rows costs, in multiplications."""
        return self.pass_work

    def with_prior(self, prior: str | None) -> "Engine":
        """On the same rows, for a model with this prior."""
        return Engine(self.data.with_prior(prior), self.layout.k, self.pool)

    def _ready(self, out: np.ndarray = NO_TILES) -> Workspace:
        work = self.workspace()
        if work.out is not out:
            work.out = out
        if work.labels is not self._labels:
            work.labels = self._labels
        return work

    def sums(self, theta: np.ndarray, level: int, candidate: int = 0) -> Sums:
        theta = theta.copy()
        split = len(self._parts) > 1

        def one(part: tuple[int, int]) -> np.ndarray:
            work = self._ready()
            work.theta[:] = theta
            self._run_pass(work, *part, level, candidate)
            filled = buffers.filled(work.sums, level)
            return filled.copy() if split else filled

        parts = self.pool.map(one, self._parts)
        work = self.workspace()
        total = next(parts)
        for addend in parts:
            total += addend
        work.theta[:] = theta
        work.sums.everything[: len(total)] = total
        return work.sums

    def _columns(self, scores: bool) -> int:
        return 1 + self.layout.k + scores * self.layout.k * self.layout.width

    def blocks(self, scores: bool = False) -> list[tuple[int, int]]:
        """Ranges of tiles whose output is small enough to hold."""
        count = len(self._table.units)
        step = max(min(_OUTPUT_CELLS // (LANES * self._columns(scores)), self._most_tiles), 1)
        if self.data.steps is not None:  # each block costs a whole pass
            step = max(_CHAIN_OUTPUT_CELLS // (LANES * self._columns(scores)), 1)
        return [(first, min(first + step, count)) for first in range(0, count, step)]

    def in_block(self, theta: np.ndarray, first: int, last: int, scores: bool) -> np.ndarray:
        """One row per lane: log-likelihood, posteriors and, if asked, scores."""
        work = self._ready(np.zeros((last - first, self._columns(scores), LANES)))
        work.theta[:] = theta
        self._run_pass(work, first, last, SCORES if scores else LLF, 0)
        return untile(work.out)

    def by_unit(self, theta: np.ndarray, scores: bool = False) -> Iterator[np.ndarray]:
        """`in_block` for every block in turn."""
        return (self.in_block(theta, *block, scores) for block in self.blocks(scores))

    def posteriors(self, theta: np.ndarray) -> np.ndarray:
        """(lanes, k)."""
        return np.vstack([block[:, 1:] for block in self.by_unit(theta)])

    def logits(self, theta: np.ndarray) -> np.ndarray:
        """(lanes, count): the logarithms of the weights, up to a constant in each lane."""
        if self.data.steps is not None:  # the states' shares stand in
            shares = self.data.flat.unit_weights @ self.with_fixed(self.posteriors(theta))
            return np.tile(np.log(shares + 1e-300), (len(self.data.sample), 1))
        logits = self.data.flat.z @ self.layout.logit_rows(theta).T
        return logits + untile(self._table.logits) if len(self._table.logits) else logits

    def with_fixed(self, posteriors: np.ndarray) -> np.ndarray:
        """(lanes, count): the fixed component, if there is one, has the rest."""
        if self.layout.count == self.layout.k:
            return posteriors
        return np.column_stack([posteriors, np.maximum(1 - posteriors.sum(axis=1), 0.0)])

    def lane_loglikes(self, theta: np.ndarray) -> np.ndarray:
        """For one copy of the unit in each lane, in conditioned units."""
        return np.concatenate([block[:, 0].copy() for block in self.by_unit(theta)])

    def unit_loglikes(self, theta: np.ndarray, sample: Sample) -> np.ndarray:
        """For one copy of each unit of the sample that the rows were made from, in its units."""
        constants = self.family.row_constants(sample, self.data.conditioning)
        return self.lane_loglikes(theta)[self.data.position] + sample.by_unit(constants)

    @contextmanager
    def labelled(self, labels: np.ndarray) -> Iterator[None]:
        """Meanwhile, given components (candidates, tiles, LANES) replace the posteriors."""
        self._labels = labels
        try:
            yield
        finally:
            self._labels = NO_TILES

    def _climb(
        self, batch: Batch, chosen: np.ndarray, mode: int, level: int, tolerance: float
    ) -> None:
        size = batch.trace.shape[1] * (self.pass_work if mode == NEWTON else self.gradient_work)
        if not self._compiled or len(self._parts) > 1 or size > _CALLS_PER_THREAD * _CALL_WORK:
            self.climb_by_passes(batch, chosen, mode, level, tolerance)
            return

        def some(which: np.ndarray) -> None:
            work = self._ready()
            work.chosen = which
            climbing.climb(work, batch, self._stepper(mode).address, mode, level, tolerance)

        size *= len(chosen)
        calls = int(size / _CALL_WORK) + 1
        if self.pool.threads > 1:
            calls = max(calls, min(int(size / _THREAD_WORK), _CALLS_PER_THREAD * self.pool.threads))
        calls = min(calls, len(chosen))
        list(self.pool.map(some, [chosen[i::calls].astype(np.int64) for i in range(calls)]))


def _on_part(
    function: Callable[..., Partial], k: int, arguments: tuple, part: TiledRows
) -> Partial:
    return function(Engine(part, k, WorkerPool()), *arguments)


def _all_sums(engine: Engine, theta: np.ndarray, level: int) -> np.ndarray:
    return buffers.filled(engine.sums(theta, level), level).copy()
