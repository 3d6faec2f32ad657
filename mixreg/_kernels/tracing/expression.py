"""Expressions: stand-ins for arrays with a value in each row, which record arithmetic."""

import hashlib
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .operations import Operation, Stage

Value = Any  # an expression, an array with a value in each row, or a number
# Of an expression and the position of one of its inputs: the partial derivative in that.
Partials = Callable[["Expression", int], Value]

RULES: dict[Any, Callable[..., Value]] = {}  # by NumPy's or SciPy's function


class Untraceable(Exception):
    """The code does something that a tape cannot."""


class Expression(NDArrayOperatorsMixin):
    """One operation on earlier expressions. A truth value is 1 or 0.

    `any` and `all` give the answer under which NumPy code takes no shortcut.
    """

    def __init__(
        self, graph: "Graph", operation: Operation, arguments: tuple["Expression", ...], detail: Any
    ) -> None:
        self.graph = graph
        self.operation = operation
        self.arguments = arguments
        self.detail = detail  # a constant's value, or the position of what is loaded
        self.number = len(graph.expressions)  # greater than those of its arguments
        self.stage: Stage = max((each.stage for each in arguments), default=Stage.COMPONENT)
        self.variables = 0  # one bit for each that it depends on
        for argument in arguments:
            self.variables |= argument.variables
        # Derivatives go through the arguments, unless these are set.
        self.inputs: tuple[Expression, ...] = ()
        self.partials: Partials | None = None

    def __array_ufunc__(self, function: Any, method: str, *inputs: Value, out: Any = None) -> Value:
        """With `out`, as in `a += b`, the name is bound to a new expression."""
        if method != "__call__":
            raise Untraceable(method)
        return self.__array_function__(function, (), inputs, {})

    def __array_function__(self, function: Any, types: Any, inputs: Any, options: Any) -> Value:
        if function not in RULES:
            raise Untraceable(function.__name__)
        return RULES[function](*inputs, **options)

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise Untraceable("An expression has no values yet.")

    __array__ = __bool__ = __getitem__ = __setitem__ = _refuse

    def __len__(self) -> int:
        return 1

    @property
    def shape(self) -> tuple[int, int]:
        """That of one component's values."""
        return 1, self.graph.rows

    def any(self) -> bool:
        return True

    def all(self) -> bool:
        return False

    @property
    def is_constant(self) -> bool:
        return self.operation is Operation.CONSTANT

    def equals(self, number: float) -> bool:
        return self.is_constant and self.detail == number


class Graph:
    """The expressions of one trace. Equal ones are the same object, and so are computed once."""

    def __init__(self, rows: int) -> None:
        self.rows = rows
        self.expressions: dict[tuple[Any, ...], Expression] = {}
        self.columns: dict[bytes, np.ndarray] = {}
        self.derivatives: dict[tuple[int, int], Expression] = {}
        self.variable_count = 0

    def expression(
        self, operation: Operation, *arguments: Expression, detail: Any = None
    ) -> Expression:
        key = operation, detail, *(argument.number for argument in arguments)
        if key not in self.expressions:
            self.expressions[key] = Expression(self, operation, arguments, detail)
        return self.expressions[key]

    def _leaf(self, operation: Operation, detail: Any, stage: Stage) -> Expression:
        leaf = self.expression(operation, detail=detail)
        leaf.stage = stage
        return leaf

    def parameter(self, entry: int) -> Expression:
        """That entry of a component's row of theta."""
        return self._leaf(Operation.PARAMETER, int(entry), Stage.COMPONENT)

    def coordinate(self, axis: int) -> Expression:
        """Of a node of quadrature."""
        return self._leaf(Operation.COORDINATE, axis, Stage.NODE)

    def lifted(self, value: Value) -> Expression:
        """An array becomes a column of data, or a constant if all rows agree."""
        if isinstance(value, Expression):
            return value
        if not isinstance(value, float | int):
            column = np.ascontiguousarray(value, dtype=float).ravel()
            if len(column) not in (1, self.rows):
                raise Untraceable("An array must have one value in each row.")
            if len(column) > 1 and (column != column[0]).any():
                digest = hashlib.sha256(column.data).digest()
                self.columns.setdefault(digest, column)
                return self._leaf(Operation.COLUMN, digest, Stage.ROW)
            value = column[0]
        return self._leaf(Operation.CONSTANT, float(value), Stage.COMPONENT)


def is_traced(value: Value) -> bool:
    return isinstance(value, Expression)


def lifted(*values: Value) -> list[Expression]:
    """At least one must be an expression already."""
    graph = next(value.graph for value in values if is_traced(value))
    return [graph.lifted(value) for value in values]


def apply(operation: Operation, *values: Value) -> Expression:
    arguments = lifted(*values)
    return arguments[0].graph.expression(operation, *arguments)


def _in_order(a: Expression, b: Expression) -> tuple[Expression, Expression]:
    return (a, b) if a.number < b.number else (b, a)


def negative(a: Expression) -> Expression:
    if a.is_constant:
        return a.graph.lifted(-a.detail)
    return a.arguments[0] if a.operation is Operation.NEGATIVE else apply(Operation.NEGATIVE, a)


def add(left: Value, right: Value) -> Expression:
    a, b = lifted(left, right)
    if a.is_constant and b.is_constant:
        return a.graph.lifted(a.detail + b.detail)
    for first, second in (a, b), (b, a):
        if second.equals(0):
            return first
    for first, second in (a, b), (b, a):
        if second.operation is Operation.NEGATIVE:
            return subtract(first, second.arguments[0])
    return apply(Operation.ADD, *_in_order(a, b))


def subtract(left: Value, right: Value) -> Expression:
    a, b = lifted(left, right)
    if a.equals(0) or b.is_constant or b.operation is Operation.NEGATIVE:
        return add(a, negative(b))
    if a.operation is Operation.NEGATIVE:
        return negative(add(a.arguments[0], b))
    return apply(Operation.SUBTRACT, a, b)


def multiply(left: Value, right: Value) -> Expression:
    a, b = lifted(left, right)
    if a.is_constant and b.is_constant:
        return a.graph.lifted(a.detail * b.detail)
    for first, second in (a, b), (b, a):
        if second.equals(0):
            return second
        if second.equals(1):
            return first
        if second.equals(-1):
            return negative(first)
    for first, second in (a, b), (b, a):
        if second.operation is Operation.NEGATIVE:  # outside, a sum absorbs the sign
            return negative(multiply(first, second.arguments[0]))
    return apply(Operation.MULTIPLY, *_in_order(a, b))


def less(left: Value, right: Value) -> Expression:
    a, b = lifted(left, right)
    if a.is_constant and b.is_constant:
        return a.graph.lifted(a.detail < b.detail)
    truth = apply(Operation.LESS, a, b)
    truth.variables = 0
    return truth


def select(condition: Value, then: Value, otherwise: Value) -> Expression:
    """What is not chosen may be NaN, and so may its derivatives."""
    truth, a, b = lifted(condition, then, otherwise)
    if truth.is_constant or a is b:
        return b if truth.equals(0) else a
    if not (a.is_constant and b.is_constant) and all(
        each.is_constant or each.operation is Operation.NEGATIVE for each in (a, b)
    ):
        return negative(select(truth, negative(a), negative(b)))
    return apply(Operation.SELECT, truth, a, b)
