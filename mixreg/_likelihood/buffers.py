"""The arrays that kernels read and write, by name. Kernels allocate nothing."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.compiling import inlined
from .._kernels.lanes import NARROW, tiles
from .._kernels.records import Cube, IndexMatrix, Indices, Matrix, Record, Vector
from .._model.layout import Layout

BLOCK = 8  # tiles handled together, so that their features stay in the cache

# What a pass computes beside the log-likelihood, as flags: the gradient; the sums behind the
# complete-data information and the M-step; and, with both, the products of the scores.
LLF = 0
SCORES = 1
MOMENTS = 2
PRODUCTS = 4
HESSIAN = SCORES | MOMENTS | PRODUCTS
OWN_ONLY = 8  # with MOMENTS: without the gate's products, which grow with the square of K
# For standard errors. A law with a kink then gives its scores' products in place of its curvature,
# which is zero everywhere but at the kink.
FOR_ERRORS = 16
INFORMATION = HESSIAN | FOR_ERRORS

# The columns of TiledTable.units that follow the q of the gate.
UNIT_WEIGHT, DISTINCT_ROWS = range(2)
# Those of TiledTable.fixed: the fixed component's log density, and what is added to the others'.
FIXED_DENSITY, OTHERS_DENSITY = range(2)
IMPOSSIBLE = -1e300
VALUE, CURVATURE = range(2)  # what a penalty is asked for


class Shape(Record):
    """A layout, as the kernels see it."""

    k: int
    count: int  # with the fixed component, whose logit is zero and which has no row in theta
    p: int
    d: int
    unshared: int  # the first columns of the mean, which components do not share
    q: int
    r: int
    m: int
    experts: int  # the family's entries in a row of theta
    width: int
    starts: Indices  # where each block begins, in the order in which the family lists them
    first_gate: int  # the position of the gate's first free parameter
    tied: int
    full: int
    spherical: int


class TiledTable(Record):
    """Conditioned data in tiles of LANES units. A unit is a row, or a group of rows."""

    units: Cube  # (tiles, gate columns + 2, LANES)
    rows: Cube  # (slices, x + working y + v + the family's columns + weight, LANES)
    first_slice: Indices  # tile t owns the slices first_slice[t] up to first_slice[t + 1]
    fixed: Cube  # (tiles, 2, LANES), or empty without a fixed component
    logits: Cube  # (tiles, count, LANES): known terms of the gate, or empty
    spread: float  # of the first working response, in its own units
    unit: float = 1.0  # the longest stretch of theta over which the density changes little


class Sums(Record):
    """What a pass adds up over rows. Square matrices hold their lower triangle."""

    everything: Vector  # the fields below are views of it, so that parts add up in one step
    llf: Vector
    log_normaliser: Vector  # the sum of the logarithms of the gate's normalisers
    rows: Vector  # expected rows of each component
    support: Vector  # expected distinct rows
    units: Vector  # expected units, with their weights
    posterior_gate: Matrix  # (k, q): z summed with the posteriors
    prior_gate: Matrix  # and with the gate's weights
    gradient: Matrix  # (k, width)
    moments: Cube  # (k, m, m): the family's, for its M-step and its metric
    curvature: Cube  # (k, c, c): the family's, for its exact information
    own_products: Cube  # (k, experts, experts): products of one component's scores
    gate_products: Matrix  # (kq, kq): products of the weights times z
    cross_products: Matrix  # (k width, k width): products of posterior-weighted scores


class FamilySizes(NamedTuple):
    """The working space that a family's kernels need."""

    constants: int  # per component
    features: int  # per row
    moments: int
    curvature: int
    first_constants: tuple[int, ...] = ()  # which the kernels find there, and never change


class Addresses(Record):
    """Of the kernels that kernels call. `Family.kernels` says what a family's do."""

    run_pass: int
    objective: int
    assemble: int
    update_gate: int
    advance: int
    prepare: int
    log_density: int
    accumulate: int
    information: int
    expect: int = 0
    m_step: int = 0
    gradient: int = 0
    terms: int = 0
    integral: int = 0


class PenaltyTerms(Record):
    """The quadratics of a penalty, which `penalties.py` makes and reads."""

    kernel: int  # zero without a penalty
    spans: IndexMatrix
    matrices: Cube
    centres: Matrix
    tails: Vector
    restraints: Cube  # (count, k, width)
    targets: Vector


class Memory(Record):
    """What L-BFGS keeps of one candidate's last steps, the latest first."""

    steps: Matrix
    changes: Matrix  # the fall of the gradient over each
    bends: Vector  # step times change; zero in an empty slot
    weights: Vector
    gradient: Vector  # at the candidate, without what the bounds hold
    spare: Vector
    length: Vector  # of the step on trial, as a share of the one first proposed


NO_MEMORY = Memory(*np.zeros((2, 0, 0)), *np.zeros((5, 0)))


class Solver(Record):
    """The constraints on a step, and its working space."""

    free: IndexMatrix
    none_free: Indices  # stands for the fixed component's row of that
    upper: Vector
    penalty: PenaltyTerms
    gradient: Vector
    held: Vector  # 1 where a bound holds the parameter
    step: Vector
    information: Matrix  # minus the Hessian, over the free parameters
    metric: Matrix  # the expected information, had the components been observed
    own_information: Matrix  # the complete-data information of one component's entries
    own_metric: Matrix
    system: Matrix
    pooled: Cube  # (k + 1, p, p): residual products per component, and their sum
    memory: Memory = NO_MEMORY


class Series(Record):
    """The steps of a chain, and the working space of its pass. Moves are numbered row by row."""

    steps: Cube  # (tiles, columns, LANES)
    slots: Indices  # by tile, its place in `moves`: tiles with the same covariates share one
    gate_columns: int  # for the first row of a series
    is_stationary: int
    moves: Cube  # (slots, moves, LANES): their probabilities
    first_matrices: Cube  # (tiles, moves, LANES), from which stationary weights come
    states: Cube  # (tiles, columns, LANES): densities and backward terms
    scratch: Cube
    filtered: Cube  # (2, states, LANES)
    # For the block of tiles at hand.
    pairs: Cube  # (moves, tile, LANES): their posteriors
    designs: Cube  # (columns, tile, LANES)
    settling: Cube  # (states times moves, tile, LANES)
    mean_scores: Cube  # (tile, entries, LANES)
    per_posterior: Cube  # (states, tile, LANES)
    # For the variance of the score.
    past_scores: Cube  # (entries + states, states, LANES)
    bridges: Cube  # (states, entries, LANES): each lane's score, by the state that it entered in


NO_TILES = np.zeros((0, 0, 0))
NO_SERIES = Series(NO_TILES, np.zeros(0, dtype=np.int64), 0, 0, *[NO_TILES] * 12)


class Program(Record):
    """The tapes of a traced law, and their working space."""

    code: IndexMatrix  # the instructions of all tapes
    constants: Vector
    stages: IndexMatrix  # by tape: where each stage begins in the code, and where the last ends
    outputs: IndexMatrix  # by tape: the register of each
    counts: Indices  # by tape: how many outputs it has
    entries: Indices  # of theta, for each rate at which a predictor moves
    # A row has the number of a weight, a rate, and the span of rates that multiply those two.
    metric_products: IndexMatrix
    information_products: IndexMatrix
    nodes: Matrix  # (count, 3): a standard rule's two coordinates and log weight; or empty
    registers: Cube
    points: Cube  # (3, components times tiles times nodes, LANES): for the block at hand
    by_node: Cube  # (experts + 1, nodes, LANES): one tile's scores, and their weight


_NO_TABLE = np.zeros((0, 0), dtype=np.int64)
_NO_LIST = np.zeros(0, dtype=np.int64)
NO_PROGRAM = Program(
    code=_NO_TABLE,
    constants=np.zeros(0),
    stages=_NO_TABLE,
    outputs=_NO_TABLE,
    counts=_NO_LIST,
    entries=_NO_LIST,
    metric_products=_NO_TABLE,
    information_products=_NO_TABLE,
    nodes=np.zeros((0, 3)),
    registers=NO_TILES,
    points=NO_TILES,
    by_node=NO_TILES,
)


class Workspace(Record):
    """All that one thread's kernels use. Features and their kin are (feature, tile, LANES)."""

    shape: Shape
    table: TiledTable
    kernels: Addresses
    sums: Sums
    solver: Solver
    theta: Matrix  # where the next pass evaluates
    constants: Matrix  # what the family computes once for each component
    shares: Cube  # posteriors, then the gate's weights
    row_features: Cube  # the family's
    scores: Cube  # one component's scores, then each unit's weight in that component
    features: Cube  # weighted scores of all components, or weighted gate columns
    in_order: Indices  # 0, 1, 2, ...
    in_use: Indices  # the features of the components that matter in this block
    labels: Cube  # (candidates, tiles, LANES): components that replace the posteriors; or empty
    out: Cube  # (tiles, columns, LANES) for each unit's llf, posteriors and scores; or empty
    given: Cube  # (k (experts + 2), tiles, LANES): what a law in NumPy has computed; or empty
    first_given: int  # the tile that it starts from
    chosen: Indices  # the candidates that `climb` moves
    series: Series = NO_SERIES
    program: Program = NO_PROGRAM


NO_PENALTY = PenaltyTerms(
    0,
    _NO_TABLE,
    NO_TILES,
    np.zeros((0, 0)),
    np.zeros(0),
    NO_TILES,
    np.zeros(0),
)


def new_sums(layout: Layout, sizes: FamilySizes) -> Sums:
    k = layout.k
    count = layout.count
    q = layout.q
    experts = layout.gate.start
    shapes = [(1,), (1,), (k,), (count,), (count,), (count, q), (count, q), (k, layout.width)]
    shapes += [(k, side, side) for side in (sizes.moments, sizes.curvature, experts)]
    shapes += [(count * q,) * 2, (count * layout.width,) * 2]
    ends = np.cumsum([math.prod(shape) for shape in shapes]).tolist()
    everything = np.zeros(ends[-1])
    parts = zip([0, *ends], ends, shapes, strict=False)
    return Sums(everything, *(everything[a:b].reshape(shape) for a, b, shape in parts))


@inlined
def filled_size(sums: Sums, level: int) -> int:
    size = sums.everything.size
    if not level & PRODUCTS:
        size -= sums.cross_products.size
    if level & (MOMENTS | OWN_ONLY) != MOMENTS:
        size -= sums.gate_products.size
    return size


def filled(sums: Sums, level: int) -> np.ndarray:
    """The part of `everything` that a pass at this level fills."""
    return sums.everything[: filled_size(sums, level)]


def _new_solver(layout: Layout, penalty: PenaltyTerms) -> Solver:
    dim = layout.dim
    experts = layout.gate.start
    p = layout.p
    side = max(dim, layout.d)
    return Solver(
        free=layout.free,
        none_free=np.full(layout.width, -1),
        upper=layout.upper,
        penalty=penalty,
        gradient=np.zeros(dim),
        held=np.zeros(dim),
        step=np.zeros(dim),
        information=np.zeros((dim, dim)),
        metric=np.zeros((dim, dim)),
        own_information=np.zeros((experts, experts)),
        own_metric=np.zeros((experts, experts)),
        system=np.zeros((side, side + p + 2 * NARROW)),
        pooled=np.zeros((layout.k + 1, p, p)),
    )


def new_workspace(
    layout: Layout, sizes: FamilySizes, table: TiledTable, kernels: Addresses, penalty: PenaltyTerms
) -> Workspace:
    k = layout.k
    width = layout.width
    experts = layout.gate.start
    model = layout.specification
    shape = Shape(
        *(
            k,
            layout.count,
            model.p,
            model.d,
            model.unshared,
            layout.q,
            model.r,
            model.m,
            experts,
            width,
            layout.starts,
        ),
        first_gate=layout.free[:, layout.means].max(initial=-1) + 1,
        tied=model.tied,
        full=model.full,
        spherical=model.spherical,
    )
    length = BLOCK + 1  # an odd stride keeps features out of each other's cache sets
    slots = np.arange(layout.count * width + sizes.features)
    spare = sizes.constants - len(sizes.first_constants)
    return Workspace(
        shape=shape,
        table=table,
        kernels=kernels,
        sums=new_sums(layout, sizes),
        solver=_new_solver(layout, penalty),
        theta=np.zeros((k, width)),
        constants=np.tile(np.pad(sizes.first_constants, (0, spare)), (k, 1)).astype(float),
        shares=tiles(2 * layout.count, length),
        row_features=tiles(sizes.features, length),
        scores=tiles(experts + 1, length),
        features=tiles(layout.count * width + 1, length),
        in_order=slots,
        in_use=slots.copy(),
        labels=NO_TILES,
        out=NO_TILES,
        given=NO_TILES,
        first_given=0,
        chosen=slots[:0],
    )
