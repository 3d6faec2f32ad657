"""An engine for the components of a partitioned model, whose cells' gates it profiles out."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import softmax

from ..._kernels.lanes import LANES, tiles
from ..._likelihood.buffers import LLF, MOMENTS, NO_TILES, PRODUCTS, SCORES, Solver, Sums
from ..._likelihood.climbing import NEWTON, QUASI_NEWTON, Batch
from ..._membership.cell_gates import RIDGE
from ..._membership.in_cells import POSITION, Piecewise, Tree
from ..._model.sample import Sample
from ..._support.parallel import WorkerPool
from ..engine.ascent import metric_root
from ..engine.engine import Engine
from ..engine.rows import TiledRows
from .partitions import Partitioner

_LEAST_TOLERANCE = 1e-6  # the gates are profiled out no more exactly than this
_CONVERGED = 1e-3  # the gain that one more step of EM would bring
_FLAT = 1e-4  # of a cell's complete-data information: a direction with less is left out


class CellEngine(Engine):
    """Its theta has no gate. `sample` is the rows of `plain`, as they are or before merging.

    Attributes
    ----------
    gates : ndarray
        (cells, count, q), in the engine's units: those of the best theta so far.
    """

    def __init__(
        self, plain: TiledRows, sample: Sample, k: int, box: np.ndarray, pool: WorkerPool
    ) -> None:
        super().__init__(plain.with_constant_gate(sample, 0, pool), k, pool)
        self.basis = plain.conditioning.bases.gate
        leaders = sample.leaders
        z = sample.z[leaders] @ np.linalg.inv(self.basis)
        positions = sample.columns[POSITION][leaders]
        ridge = plain.specification.penalty.on_gate(plain.conditioning.bases.gate_constant)
        count = self.layout.count
        self.partitioner = Partitioner(z, sample.unit_counts, positions, box, count, ridge, pool)
        self._logits = tiles(len(self._table.units), count)
        self.divide(Tree.undivided(box), np.zeros((1, count, len(self.basis))))

    def divide(self, tree: Tree, gates: np.ndarray) -> None:
        """Take this partition, with these starts for its gates."""
        self.tree = tree
        self.gates = gates
        self._highest = -np.inf
        self._cells = tree.locate(self.partitioner.positions)
        self._order = np.argsort(self._cells, kind="stable")
        self._cell_sizes = np.bincount(self._cells, minlength=len(gates))
        self._profiled_at: np.ndarray | None = None
        self._set_logits(gates)

    def resume(self, fitted: Piecewise) -> None:
        self.divide(fitted.tree, fitted.gates @ self.basis.T)

    def parameters(self, theta: np.ndarray) -> Piecewise:
        """In the user's units."""
        matrix = self.layout.to_parameters(theta, self.data.conditioning).matrix
        sample = self.data.sample
        gates = self.gates @ np.linalg.inv(self.basis).T
        rows = np.bincount(sample.by_row(self._cells), None if sample.surveyed else sample.counts)
        return Piecewise(self.layout, matrix, self.tree, gates, rows.round().astype(int))

    def _set_logits(self, gates: np.ndarray) -> None:
        lanes = np.zeros(self._logits[:, 0].size)
        self._table.logits = self._logits
        for k, gate in enumerate(gates.swapaxes(0, 1)):
            lanes[self.data.unit_lanes] = np.einsum(
                "nq,nq->n", gate[self._cells], self.partitioner.z
            )
            self._logits[:, k] = lanes.reshape(-1, LANES)

    def _show_densities(self, theta: np.ndarray) -> None:
        self._table.logits = NO_TILES
        self.partitioner.set_densities(
            self.with_fixed(self.posteriors(theta))[self.data.unit_lanes]
        )
        self._table.logits = self._logits

    def best_partition(self, theta: np.ndarray) -> tuple[Tree, np.ndarray]:
        self._show_densities(theta)
        return self.partitioner.best()

    def sums(self, theta: np.ndarray, level: int, candidate: int = 0) -> Sums:
        """At the best gates for theta. Their ridge, `ridge_cost`, is taken from llf."""
        if self._profiled_at is None or not np.array_equal(theta, self._profiled_at):
            self._profiled_at = theta = theta.copy()
            self._show_densities(theta)
            self._latest = self.partitioner.in_cells(self._order, self._cell_sizes, self.gates)
            self.ridge_cost = float((self._latest.llf - self._latest.objective).sum())
            self._set_logits(self._latest.gates)
        sums = super().sums(theta, level, candidate)
        sums.llf[0] -= self.ridge_cost
        if sums.llf[0] > self._highest:  # a wild trial must not spoil the next start
            self.gates = self._latest.gates
            self._highest = sums.llf[0]
        return sums

    def profiled(self, theta: np.ndarray) -> float:
        """Takes the best gates for theta as its own, and returns llf with them."""
        llf = self.sums(theta, LLF).llf[0] + self.ridge_cost
        self.gates = self._latest.gates
        return llf

    def _climb(
        self, batch: Batch, chosen: np.ndarray, mode: int, level: int, tolerance: float
    ) -> None:
        """A pass's Hessian takes the gates as known, so quasi-Newton steps go much faster."""
        if mode != NEWTON:
            self.climb_by_passes(batch, chosen, mode, level, tolerance)
            return
        tolerance = max(tolerance, _LEAST_TOLERANCE)
        for b in chosen:
            self.climb_by_passes(batch, np.array([b]), QUASI_NEWTON, MOMENTS | SCORES, tolerance)
            value, _, solver = self.derivatives(batch.theta[b], MOMENTS | SCORES)
            if np.isfinite(value) and not batch.converged[b]:
                pressed = self.layout.flatten(batch.theta[b] <= batch.lower[b] + 1e-9)
                step = np.linalg.solve(metric_root(solver.metric).T, solver.gradient * ~pressed)
                batch.converged[b] = step @ step / 2 < _CONVERGED


class ErrorEngine(CellEngine):
    """At a finished fit. Its information and scores allow for the gates having been estimated."""

    def __init__(self, plain: TiledRows, sample: Sample, fitted: Piecewise) -> None:
        super().__init__(plain, sample, fitted.layout.k, fitted.tree.box, WorkerPool())
        self.resume(fitted)
        self._theta = self.layout.to_theta(fitted, self.data.conditioning)

    def sums(self, theta: np.ndarray, level: int, candidate: int = 0) -> Sums:
        return Engine.sums(self, theta, level, candidate)

    def _blocks(self) -> Iterator[tuple[np.ndarray, ...]]:
        """By lane: cell, weight, gate columns, gate weights, posteriors, and the pass's output."""
        lanes, layout = self.data.unit_lanes, self.layout
        cells = np.zeros(self._logits[:, 0].size, dtype=int)
        z = np.zeros((self._logits[:, 0].size, len(self.basis)))
        cells[lanes] = self._cells
        z[lanes] = self.partitioner.z
        for first, last in self.blocks(scores=True):
            block = slice(first * LANES, last * LANES)
            out = self.in_block(self._theta, first, last, True)
            prior = (
                softmax(self._logits[first:last], axis=1).swapaxes(1, 2).reshape(-1, layout.count)
            )
            weights = self._table.units[first:last, -2].ravel()
            yield (
                cells[block],
                weights,
                z[block],
                prior,
                self.with_fixed(out[:, 1 : 1 + layout.k]),
                out,
            )

    @cached_property
    def _regressions(self) -> tuple[np.ndarray, np.ndarray]:
        """By cell: the information between theta and its gate, and that over the gate's own."""
        layout, size = self.layout, self.gates[0, 1:].size
        between = np.zeros((len(self.gates), layout.k * layout.width, size))
        metric, missing = np.zeros((2, len(self.gates), size, size))
        unit = np.eye(layout.count)
        for cells, weights, z, prior, posterior, out in self._blocks():
            for cell in np.unique(cells):
                rows = cells == cell
                for k in range(layout.count):
                    for shares, total in (prior, metric), (posterior, missing):
                        slopes = _outer((unit[k] - shares[rows])[:, 1:], z[rows])
                        total[cell] += slopes.T @ (slopes * (weights * shares[:, k])[rows, None])
                    entries = slice(k * layout.width, (k + 1) * layout.width)
                    between[cell, entries] -= (
                        out[rows, 1 + layout.k :][:, entries].T * weights[rows]
                    ) @ slopes
        ridge = np.kron(unit[1:, 1:] - 1 / layout.count, self.partitioner.ridge)
        whiten = np.linalg.inv(np.linalg.cholesky(metric + ridge + RIDGE * np.eye(size)))
        shares, axes = np.linalg.eigh(whiten @ (metric + ridge - missing) @ whiten.swapaxes(1, 2))
        root = whiten.swapaxes(1, 2) @ (
            axes / np.sqrt(np.where(shares > _FLAT, shares, np.inf))[:, None]
        )
        return between, between @ root @ root.swapaxes(1, 2)

    def derivatives(self, theta: np.ndarray, level: int) -> tuple[float, Sums, Solver]:
        if not level & PRODUCTS:
            return super().derivatives(theta, level)
        lost = np.einsum("cag,cbg->ab", *self._regressions)
        value, sums, solver = super().derivatives(theta, level)
        gather = (self.layout.free.reshape(-1, 1) == np.arange(self.layout.dim)).astype(float)
        solver.information[:] -= gather.T @ lost @ gather
        return value, sums, solver

    def by_unit(self, theta: np.ndarray, scores: bool = False) -> Iterator[np.ndarray]:
        if not scores:
            yield from super().by_unit(theta)
            return
        slopes = self._regressions[1]
        for cells, _, z, prior, posterior, out in self._blocks():
            of_gates = _outer((posterior - prior)[:, 1:], z)
            out = out.copy()
            out[:, 1 + self.layout.k :] -= np.einsum("nag,ng->na", slopes[cells], of_gates)
            yield out


def _outer(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left[:, :, None] * right[:, None]).reshape(len(left), -1)
