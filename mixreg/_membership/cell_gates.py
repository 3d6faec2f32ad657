"""Kernels that fit the gate of many cells, given each unit's density under each component.

A cell's units are copied into a table, on which the usual pass and optimiser run.
"""

import math

import numpy as np

from .._kernels.algebra import copy
from .._kernels.compiling import Kernel, call, call_for_int, inlined
from .._kernels.lanes import LANES, load, repeat, store, total
from .._kernels.records import Cube, IndexMatrix, Indices, Matrix, Record, Vector
from .._likelihood.buffers import HESSIAN, UNIT_WEIGHT, Workspace
from .._likelihood.climbing import NEWTON, Batch

# The columns of Cells.plan. A cell has the rows `pool[FIRST:LAST]` on one SIDE of a CUT in an AXIS.
FIRST, LAST, AXIS, CUT, SIDE, PLACE = range(6)
# Those of Cells.extent, for each axis: its codes' range, where that is halved, and the rows below.
LOWEST, HIGHEST, MIDDLE, BELOW = range(4)
RIDGE = 1e-5  # on the mean squared logit; it keeps a gate finite where a component is absent
_SEEN_BY_NONE = 1e-9  # a ridge for directions that are constant in the cell
_FIRST_DAMPING = 1e-2


class Cells(Record):
    """The cells of one call."""

    units: Matrix  # (units, q + 1 + count): gate columns, weight, log densities
    codes: IndexMatrix  # (units, axes)
    pool: Indices
    plan: IndexMatrix
    rows: Indices  # receives each cell's units, from its PLACE on
    extent: IndexMatrix  # (cells, axes * 4)
    gates: Cube  # (cells, count, q): the starts, and then the fits
    objective: Vector
    llf: Vector
    ridge: Matrix  # the user's
    tolerance: float
    softening: int  # whether a start is made gentle enough to let an absent component back in


@Kernel
def idle(work: Workspace) -> None:
    """Known densities have no parameters, so this and the next two kernels do nothing."""


@Kernel
def no_information(work: Workspace, k: int, is_exact: int) -> None:
    pass


@Kernel
def no_scores(work: Workspace, k: int, start: int, stop: int, level: int) -> float:
    return 0.0


@Kernel
def known_density(work: Workspace, start: int, stop: int) -> None:
    for k in range(work.shape.k):
        for t in range(start, stop):
            store(work.shares, k, t - start, load(work.table.rows, t, k))


@inlined
def _gather(work: Workspace, cells: Cells, c: int) -> int:
    """Copy the units of cell c into the table. Returns how many they are."""
    plan = cells.plan[c]
    units = cells.units
    table = work.table
    q = work.shape.q
    size = 0
    for i in range(plan[FIRST], plan[LAST]):
        unit = cells.pool[i]
        if (cells.codes[unit, plan[AXIS]] >= plan[CUT]) == plan[SIDE]:
            cells.rows[plan[PLACE] + size] = unit
            tile = size // LANES
            lane = size % LANES
            for j in range(q + 1):
                table.units[tile, j, lane] = units[unit, j]
            for k in range(work.shape.k):
                table.rows[tile, k, lane] = units[unit, q + 1 + k]
            size += 1
    for spare in range(size % LANES or LANES, LANES):
        table.units[size // LANES, q + UNIT_WEIGHT, spare] = 0.0
    return size


@inlined
def _measure(cells: Cells, c: int, size: int) -> None:
    """Along each axis, the first halving of the cell that has rows on both sides."""
    first = cells.plan[c, PLACE]
    for axis in range(cells.codes.shape[1]):
        lowest = 1 << 62
        highest = 0
        below = 0
        shift = 0
        for i in range(first, first + size):
            code = cells.codes[cells.rows[i], axis]
            lowest = min(lowest, code)
            highest = max(highest, code)
        while (lowest ^ highest) >> (shift + 1):
            shift += 1
        middle = highest >> shift << shift
        for i in range(first, first + size):
            below += cells.codes[cells.rows[i], axis] < middle
        extent = cells.extent[c, 4 * np.intp(axis) :]
        extent[LOWEST], extent[HIGHEST], extent[MIDDLE], extent[BELOW] = (
            lowest,
            highest,
            middle,
            below,
        )


@inlined
def _set_ridge_and_start(work: Workspace, cells: Cells, c: int, size: int) -> None:
    q = work.shape.q
    count = work.shape.k
    units = work.table.units
    ridge = work.solver.penalty.matrices[0]
    tiles = -(-size // LANES)
    gate = cells.gates[c]
    mass = repeat(1e-300)
    squares = 0.0
    for t in range(tiles):
        mass += load(units, t, q + UNIT_WEIGHT)
    for a in range(q):
        for b in range(q):
            product = repeat(0.0)
            for t in range(tiles):
                product += load(units, t, q + UNIT_WEIGHT) * load(units, t, a) * load(units, t, b)
            mean = total(product) / total(mass)
            ridge[a, b] = RIDGE * mean + _SEEN_BY_NONE * (a == b) + cells.ridge[a, b]
            for k in range(count):
                for other in range(k):
                    gaps = (gate[k, a] - gate[other, a]) * (gate[k, b] - gate[other, b])
                    squares += gaps * mean / (count - 1)
    # An absent component then starts with about one expected row.
    gentle = math.log(size + 1.0) / math.sqrt(max(squares, 1e-300))
    for k in range(count):
        for a in range(q):
            work.theta[k, a] = gate[k, a] * (min(gentle, 1.0) if cells.softening else 1.0)


@Kernel
def fit_cells(work: Workspace, batch: Batch, cells: Cells, first: int, last: int) -> None:
    """`batch` is working space for one candidate."""
    for c in range(first, last):
        size = _gather(work, cells, c)
        if cells.softening:
            _measure(cells, c, size)
        _set_ridge_and_start(work, cells, c, size)
        batch.damping[0] = _FIRST_DAMPING
        for step in range(batch.trace.shape[1]):
            call(work.kernels.run_pass, work, 0, -(-size // LANES), HESSIAN, 0)
            going = call_for_int(work.kernels.advance, work, batch, 0, NEWTON, HESSIAN, step, 0.0)
            if not going or batch.expected_gain[0] * (1.0 + batch.damping[0]) < cells.tolerance:
                break
        copy(batch.theta[0], cells.gates[c])
        cells.objective[c] = batch.objective[0]
        cells.llf[c] = batch.llf[0]
