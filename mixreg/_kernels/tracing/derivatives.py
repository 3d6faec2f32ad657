"""Derivatives of expressions, which are expressions again."""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from .expression import (
    Expression,
    Partials,
    Value,
    add,
    is_traced,
    lifted,
    multiply,
    select,
    subtract,
)
from .operations import Operation

_PARTIALS: dict[Operation, Partials] = {
    Operation.ADD: lambda result, i: 1.0,
    Operation.NEGATIVE: lambda result, i: -1.0,
    Operation.MULTIPLY: lambda result, i: result.arguments[1 - i],
    Operation.RECIPROCAL: lambda result, i: -(result * result),
    Operation.SQRT: lambda result, i: 0.5 / result,
    Operation.EXP: lambda result, i: result,
    Operation.EXPM1: lambda result, i: np.exp(result.arguments[0]),
    Operation.LOG: lambda result, i: 1 / result.arguments[0],
    Operation.LOG1P: lambda result, i: 1 / (1 + result.arguments[0]),
}


def variables(values: Sequence[Expression]) -> list[Expression]:
    """The same values, as independent variables. Derivatives look no further back than these."""
    found = []
    for position, value in enumerate(values):
        graph = value.graph
        known = len(graph.expressions)
        variable = graph.expression(Operation.ALIAS, value, detail=position)
        if variable.number == known:
            variable.variables = 1 << graph.variable_count
            graph.variable_count += 1
        found.append(variable)
    return found


def defined(value: Value, inputs: Sequence[Value], partials: Partials) -> Expression:
    """The value, as a function of the inputs with these derivatives."""
    value, *given = lifted(value, *inputs)
    numbers = tuple(each.number for each in given)
    result = value.graph.expression(Operation.ALIAS, value, detail=numbers)
    result.inputs = tuple(given)
    result.partials = partials
    result.variables = 0
    for each in given:
        result.variables |= each.variables
    return result


def derivative(result: Expression, variable: Expression) -> Expression:
    graph = result.graph
    if result is variable or not result.variables & variable.variables:
        return graph.lifted(result is variable)
    key = result.number, variable.number
    if key not in graph.derivatives:
        graph.derivatives[key] = _by_the_chain_rule(result, variable)
    return graph.derivatives[key]


def _by_the_chain_rule(result: Expression, variable: Expression) -> Expression:
    slopes = [derivative(each, variable) for each in result.inputs or result.arguments]
    if result.operation is Operation.SELECT:
        return select(result.arguments[0], *slopes[1:])
    if result.operation is Operation.SUBTRACT:
        return subtract(*slopes)
    partials = result.partials or _PARTIALS[result.operation]
    total = result.graph.lifted(0.0)
    for i, slope in enumerate(slopes):
        if not slope.equals(0):
            total = add(total, multiply(partials(result, i), slope))
    return total


def moves(value: Value) -> bool:
    return is_traced(value) and value.variables != 0


def contracted(
    function: Callable[..., Value], *inputs: Value, slope: Callable[..., Value] | None = None
) -> Value:
    """function(*inputs), differentiated in its few inputs and not in all that lies behind them.

    If slope(value, *inputs) is given, it is the derivative in the first input.
    """
    moving = [i for i, each in enumerate(inputs) if moves(each)]
    if not moving:
        return function(*inputs)
    held = list(inputs)
    for i, variable in zip(moving, variables([inputs[i] for i in moving]), strict=True):
        held[i] = variable

    @cache
    def inside(order: tuple[int, ...]) -> Expression:
        """The derivative in the inputs at these rising positions."""
        if not order:
            return function(*held)
        if order == (0,) and slope is not None:
            return slope(inside(()), *held)
        return derivative(inside(order[:-1]), held[order[-1]])

    def outside(order: tuple[int, ...]) -> Expression:
        if (value := inside(order)).is_constant:
            return value
        return defined(
            value,
            [inputs[i] for i in moving],
            lambda result, i: outside(tuple(sorted([*order, moving[i]]))),
        )

    return outside(())
