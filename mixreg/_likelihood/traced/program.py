"""From the pieces of a log density to the tapes and tables that the kernels read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..._kernels.lanes import tiles
from ..._kernels.tracing.expression import Expression, Graph, Value, apply
from ..._kernels.tracing.operations import Operation, Stage
from ..._kernels.tracing.tape import Assembler, Tape
from ..buffers import BLOCK, NO_TILES, FamilySizes, Program
from ..terms import UNLIKELY, Pairs
from .pieces import Effects, Piece

# The tapes. The first three give the log density; then also the scores, the rates and the weights
# of the metric's products; and then those of the information's. The last two serve quadrature.
VALUE, SLOPED, CURVED, MODE, GUESS = range(5)

_LARGEST_DERIVATIVE = 1e120  # a larger one is dropped, so that sums of squares stay finite
_PRODUCT_WORK = 0.7  # of one row's term in a product of two rates, in multiplications
_RUN_WORK = 6  # of starting a stage, likewise
_MODE_PASSES = 6  # about so many find the modes


@dataclass(frozen=True)
class Traced:
    """A law that is compiled for certain rows, whose table holds the columns that it asked for."""

    program: Program  # without working space
    register_count: int
    experts: int
    gradient_work: float  # for one row and component, in multiplications
    hessian_work: float

    @property
    def is_integrated(self) -> bool:
        return len(self.program.nodes) > 0

    @property
    def sizes(self) -> FamilySizes:
        return FamilySizes(0, int(self.program.counts.max()), self.experts, self.experts)

    def space(self, k: int) -> Program:
        """For one thread, and so many components."""
        nodes = len(self.program.nodes)
        return replace(
            self.program,
            registers=tiles(1, self.register_count),
            points=tiles(3, k * BLOCK * nodes),
            by_node=tiles(self.experts + 1, nodes),
        )


class _Outputs:
    """What the tapes must give, gathered from the pieces."""

    def __init__(self, graph: Graph, experts: int) -> None:
        self.graph = graph
        self.logs = graph.lifted(0.0)
        self.scores = [graph.lifted(0.0)] * experts
        self.entries: list[int] = []
        self.rates: list[Expression] = []
        # For the metric and the information: the products' weights, and the rates that they join.
        self.weights: tuple[list[Expression], ...] = [], []
        self.products: tuple[list[tuple[int, ...]], ...] = [], []

    def _new_rates(self, slopes: Sequence[tuple[int, Value]]) -> range:
        first = len(self.rates)
        self.entries += [entry for entry, _ in slopes]
        self.rates += [self.graph.lifted(rate) for _, rate in slopes]
        return range(first, len(self.rates))

    def _add_products(self, kind: int, weight: Expression, left: range, right: range) -> None:
        if weight.equals(0) or not right:
            return
        for rate in left:
            stop = rate + 1 if left is right else right.stop
            self.products[kind].append((len(self.weights[kind]), rate, right.start, stop))
        self.weights[kind].append(weight)

    def add(self, piece: Piece) -> None:
        terms = piece.terms
        logs = np.where(piece.present, terms.logs, 0.0)
        self.logs = self.logs + logs
        is_possible = terms.logs > UNLIKELY
        bound = np.where(is_possible, np.where(piece.present, _LARGEST_DERIVATIVE, 0.0), 0.0)

        def tamed(value: Value) -> Expression:
            value = self.graph.lifted(value)
            return value if value.equals(0) else apply(Operation.WITHIN, value, bound)

        for predictor, score in zip(piece.predictors, terms.scores, strict=True):
            for entry, rate in predictor.slopes:
                self.scores[entry] = self.scores[entry] + tamed(score) * rate
        spans = [self._new_rates(predictor.slopes) for predictor in piece.predictors]
        matrices: tuple[Pairs, Pairs] = terms.metric or {}, terms.curvature or {}
        for kind, pairs in enumerate(matrices):
            for (i, j), value in pairs.items():
                self._add_products(kind, tamed(value), spans[i], spans[j])
        for entry in piece.exponentials:
            span = self._new_rates([(entry, 1.0)])
            self._add_products(1, -self.scores[entry], span, span)

    def by_tape(self) -> list[list[Value]]:
        sloped = [self.logs, *self.scores, *self.rates, *self.weights[0]]
        return [[self.logs], sloped, sloped + self.weights[1]]


def _of_modes(piece: Piece, effects: Effects) -> list[list[Value]]:
    """The outputs of MODE and GUESS: a height, its two slopes, and minus its three bends."""
    m = effects.nodes.shape[1] - 1
    first, second = [predictor.value for predictor in piece.predictors[-m:]] + [0.0] * (2 - m)
    bound = np.where(piece.terms.logs > UNLIKELY, _LARGEST_DERIVATIVE, 0.0)
    score = apply(Operation.WITHIN, piece.terms.scores[0], bound)
    curvature = apply(Operation.WITHIN, (piece.terms.curvature or {})[0, 0], bound)
    squares = first * first, first * second, second * second
    return [
        [height, slope * first, slope * second, *(bend * square for square in squares)]
        for height, slope, bend in ((piece.terms.logs, score, curvature), (0, effects.residual, 1))
    ]


def _padded(rows: Sequence[Sequence[int]], width: int) -> np.ndarray:
    table = np.zeros((len(rows), width), dtype=np.int64)
    for target, row in zip(table, rows, strict=True):
        target[: len(row)] = row
    return table


def _work(tapes: Sequence[Tape], tape: int, node_count: int) -> float:
    """Of a pass, which takes the log density and then this tape."""

    def of(which: int, repeats: int) -> float:
        work = tapes[which].work
        at_node = work[Stage.NODE] + _RUN_WORK + len(tapes[which].outputs)
        return work[Stage.ROW] + repeats * at_node

    if not node_count:
        return of(VALUE, 1) + of(tape, 1)
    return _MODE_PASSES * of(MODE, 1) + of(VALUE, node_count) + of(tape, node_count)


def compiled(
    graph: Graph, pieces: Sequence[Piece], experts: int, first_column: int
) -> tuple[Traced, list[np.ndarray]]:
    """With the columns that the table must hold, from that one on."""
    outputs = _Outputs(graph, experts)
    for piece in pieces:
        outputs.add(piece)
    wanted = outputs.by_tape()
    nodes = np.zeros((0, 3))
    if effects := pieces[0].effects:
        wanted += _of_modes(pieces[0], effects)
        nodes = np.zeros((len(effects.nodes), 3))
        nodes[:, [*range(effects.nodes.shape[1] - 1), 2]] = effects.nodes
    assembler = Assembler(graph, first_column)
    tapes = [assembler.tape([graph.lifted(value) for value in values]) for values in wanted]
    starts = np.cumsum([0, *(len(tape.code) for tape in tapes[:-1])])
    program = Program(
        code=np.vstack([tape.code for tape in tapes]),
        constants=np.array(assembler.constants, dtype=float),
        stages=np.array([tape.stages for tape in tapes]) + starts[:, None],
        outputs=_padded([tape.outputs for tape in tapes], max(map(len, wanted))),
        counts=np.array([len(values) for values in wanted]),
        entries=np.array(outputs.entries, dtype=np.int64),
        metric_products=_padded(outputs.products[0], 4),
        information_products=_padded(outputs.products[1], 4),
        nodes=nodes,
        registers=NO_TILES,
        points=NO_TILES,
        by_node=NO_TILES,
    )
    terms = sum(stop - start for rows in outputs.products for *_, start, stop in rows)
    gradient_work = _work(tapes, SLOPED, len(nodes))
    hessian_work = _work(tapes, CURVED, len(nodes)) + _PRODUCT_WORK * terms
    traced = Traced(program, assembler.register_count, experts, gradient_work, hessian_work)
    return traced, assembler.columns
