"""The best dyadic partition for given components, by one pass down its cells and one pass up."""

import math
import threading
from typing import NamedTuple

import numpy as np

from ..._families.registry import plain_model
from ..._kernels.lanes import LANES, tiles
from ..._likelihood.buffers import NO_TILES, FamilySizes, TiledTable, Workspace, new_workspace
from ..._likelihood.climbing import Batch
from ..._membership import cell_gates
from ..._membership.cell_gates import BELOW, HIGHEST, LOWEST, MIDDLE, Cells
from ..._membership.in_cells import BITS, LEAF, Tree, codes_of
from ..._model.blocks import Mean
from ..._model.layout import Layout
from ..._penalties.kernel import terms_of
from ..._penalties.penalty import Quadratic
from ..._support.parallel import WorkerPool
from ..engine.engine import addresses_of, blank_batch

_KERNELS = {
    "prepare": cell_gates.idle,
    "log_density": cell_gates.known_density,
    "accumulate": cell_gates.no_scores,
    "information": cell_gates.no_information,
}
_STEPS = 60  # for one cell's gate
_ROUGH, _FINE = 5e-3, 1e-7  # gains at which a cell's gate stops: in a search, and in a partition
_CALL_ROWS = 200_000  # in one compiled call, so that threads share them and Ctrl-C gets through
_PRICE_MARGIN = 2.0  # over the cost of naming a cut; it keeps false cuts under 5% on few rows


def cell_price(parameters: int, units: float, axes: int) -> float:
    """In llf: BIC's, but never under what covers the (4 axes)**cells partitions of that size."""
    return max(parameters * math.log(units) / 2, math.log(4 * axes) + _PRICE_MARGIN)


class _Generation(NamedTuple):
    """The cells that so many cuts give, with their halves among the next generation's."""

    objective: np.ndarray
    gates: np.ndarray
    middles: np.ndarray  # (cells, axes)
    halves: np.ndarray  # (cells, axes, 2), or -1 where no cut could pay


class Partitioner:
    """Fits gates in cells. Its units are given by gate columns, weights and positions."""

    def __init__(
        self,
        z: np.ndarray,
        weights: np.ndarray,
        positions: np.ndarray,
        box: np.ndarray,
        count: int,
        ridge: np.ndarray,
        pool: WorkerPool,
    ) -> None:
        q = z.shape[1]
        model = plain_model(q=z.shape[1])
        self.z = z
        self.weights = weights
        self.positions = positions
        self.box = box
        self.pool = pool
        self.layout = Layout(model, [Mean(model)], count)
        self.ridge = ridge
        self.codes = np.ascontiguousarray(codes_of(positions, box))
        self.units = np.ascontiguousarray(np.column_stack([z, weights, np.zeros((len(z), count))]))
        self.price = cell_price((count - 1) * q, weights.sum(), positions.shape[1])
        self._spaces: dict[int, tuple[Workspace, Batch]] = {}

    def set_densities(self, posteriors: np.ndarray) -> None:
        """(units, count), under equal weights. They are kept as logarithms, at most zero."""
        logs = np.log(posteriors + 1e-300)
        self.units[:, self.layout.q + 1 :] = logs - logs.max(axis=1, keepdims=True)

    def _space(self) -> tuple[Workspace, Batch]:
        if (thread := threading.get_ident()) not in self._spaces:
            layout = self.layout
            count = -(-len(self.z) // LANES)
            table = TiledTable(
                tiles(count, layout.q + 2),
                tiles(count, layout.k),
                np.arange(1),
                NO_TILES,
                NO_TILES,
                1.0,
            )
            shape = 1, layout.k, layout.q
            sizes = FamilySizes(0, 0, 0, 0)
            penalty = terms_of([Quadratic(0, self.ridge, True)])
            batch = blank_batch(np.zeros(shape), np.full(shape, -np.inf))
            batch.trace = np.zeros((1, _STEPS))
            self._spaces[thread] = (
                new_workspace(
                    layout,
                    sizes,
                    table,
                    addresses_of(_KERNELS, layout.specification.membership),
                    penalty,
                ),
                batch,
            )
        return self._spaces[thread]

    def _fitted(
        self,
        pool: np.ndarray,
        plan: np.ndarray,
        sizes: np.ndarray,
        gates: np.ndarray,
        *,
        searching: bool,
    ) -> Cells:
        """`plan` lacks its last column, which follows from the sizes."""
        count = len(plan)
        ends = np.cumsum(sizes)
        cells = Cells(
            self.units,
            self.codes,
            pool,
            np.ascontiguousarray(np.column_stack([plan, ends - sizes])),
            np.empty(ends[-1], dtype=np.int64),
            np.zeros((count, 4 * self.codes.shape[1]), dtype=np.int64),
            np.array(gates, order="C"),
            np.zeros(count),
            np.zeros(count),
            self.ridge,
            _ROUGH if searching else _FINE,
            searching,
        )
        stops = np.unique(
            np.append(np.flatnonzero(np.diff(ends // _CALL_ROWS)) + 1, count)
        ).tolist()
        calls = list(zip([0, *stops], stops, strict=False))
        list(self.pool.map(lambda span: cell_gates.fit_cells(*self._space(), cells, *span), calls))
        return cells

    def in_cells(self, order: np.ndarray, sizes: np.ndarray, gates: np.ndarray) -> Cells:
        """The best gates from these starts, for cells whose units follow each other in `order`."""
        plan = np.zeros((len(sizes), 5), dtype=np.int64)
        plan[:, cell_gates.LAST], plan[:, cell_gates.SIDE] = np.cumsum(sizes), 1
        plan[:, cell_gates.FIRST] = np.cumsum(sizes) - sizes
        return self._fitted(order, plan, sizes, gates, searching=False)

    def _generations(self) -> list[_Generation]:
        """Every cell that a best partition could hold or cut."""
        axes = self.codes.shape[1]
        generations = []
        rows = np.arange(len(self.z))
        sizes = np.array([len(self.z)])
        plan = np.array([[0, len(rows), 0, 0, 1]])
        gates = np.zeros((1, self.layout.k, self.layout.q))
        while len(plan):
            cells = self._fitted(rows, plan, sizes, gates, searching=True)
            extent = cells.extent.reshape(len(plan), axes, 4)
            # No gates can gain more than giving each unit to its best component, which scores zero.
            worth = (-cells.objective > self.price)[:, None] & (
                extent[..., LOWEST] < extent[..., HIGHEST]
            )
            parent, axis, side = np.nonzero(np.repeat(worth[..., None], 2, axis=2))
            _, firsts, numbers = np.unique(
                _names(extent, parent, axis, side), return_index=True, return_inverse=True
            )
            halves = np.full((len(plan), axes, 2), -1)
            halves[parent, axis, side] = numbers
            generations.append(
                _Generation(cells.objective, cells.gates, extent[..., MIDDLE], halves)
            )
            parent = parent[firsts]
            axis = axis[firsts]
            side = side[firsts]
            start = cells.plan[parent, cell_gates.PLACE]
            below = extent[parent, axis, BELOW]
            plan = np.column_stack(
                [start, start + sizes[parent], axis, extent[parent, axis, MIDDLE], side]
            )
            rows = cells.rows
            gates = cells.gates[parent]
            sizes = np.where(side, sizes[parent] - below, below)
        return generations

    def best(self) -> tuple[Tree, np.ndarray]:
        """The partition with the highest llf less the price of its cells, and their gates."""
        generations = self._generations()
        values = np.zeros(0)
        choices = list[np.ndarray]()
        for generation in reversed(generations):
            cut = np.append(values, -np.inf)[generation.halves].sum(axis=2)
            options = np.column_stack([generation.objective - self.price, cut])
            values = options.max(axis=1)
            choices.insert(0, options.argmax(axis=1) + LEAF)
        nodes = list[list[int]]()
        gates = []

        def descend(depth: int, cell: int) -> None:
            halved = generations[depth]
            axis = choices[depth][cell]
            nodes.append(node := [axis, 0, 0])
            if axis == LEAF:
                gates.append(halved.gates[cell])
                return
            descend(depth + 1, halved.halves[cell, axis, 0])
            node[1:] = halved.middles[cell, axis], len(nodes)
            descend(depth + 1, halved.halves[cell, axis, 1])

        descend(0, 0)
        return Tree(self.box, *np.array(nodes).T), np.array(gates)


def _names(
    extent: np.ndarray, parent: np.ndarray, axis: np.ndarray, side: np.ndarray
) -> np.ndarray:
    """One integer for each half, the same by whichever cuts it was reached.

    A dyadic interval is named by twice its middle, whose lowest bit tells its length.
    """
    single = extent[..., LOWEST] == extent[..., HIGHEST]
    names = np.where(single, 2 * extent[..., LOWEST] + 1, 2 * extent[..., MIDDLE])[parent]
    chosen = np.arange(len(parent)), axis
    names[chosen] += (names[chosen] & -names[chosen]) // 2 * (2 * side - 1)
    return names @ (1 << (BITS + 1) * np.arange(extent.shape[1]))
