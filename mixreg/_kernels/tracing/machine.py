"""Runs a tape on one tile of rows.

An instruction is an operation, the register of its result, those of its arguments, and then any
plain number that it needs.
"""

import numpy as np

from ..beta_fraction import beta_fraction
from ..compiling import inlined
from ..lanes import Lanes, if_less, load, repeat, sqrt, store
from ..special import (
    guarded_exp,
    guarded_expm1,
    guarded_log,
    guarded_log1p,
    magnitude,
    mills_ratio,
    stirling_remainder,
)
from .operations import Operation

INSTRUCTION_WIDTH = 9
# The first registers hold a node's two coordinates, and the next two the latest by-products.
BY_PRODUCTS = 2
OWN_REGISTERS = 4


@inlined
def _keep_by_products(registers: np.ndarray, results: tuple[Lanes, Lanes, Lanes]) -> Lanes:
    store(registers, 0, BY_PRODUCTS, results[1])
    store(registers, 0, BY_PRODUCTS + 1, results[2])
    return results[0]


@inlined
def _special(code: np.ndarray, i: int, registers: np.ndarray, x: Lanes) -> Lanes:
    """Where no by-product is wanted, the compiler leaves their work out."""
    operation = code[i, 0]
    if operation == Operation.RECIPROCAL:
        return 1.0 / x
    if operation == Operation.SQRT:
        return sqrt(x)
    if operation == Operation.EXP:
        return guarded_exp(x)
    if operation == Operation.EXPM1:
        return guarded_expm1(x)
    if operation == Operation.LOG:
        return guarded_log(x)
    if operation == Operation.LOG1P:
        return guarded_log1p(x)
    if operation == Operation.MILLS_RATIO:
        return mills_ratio(x)
    if operation == Operation.STIRLING_REMAINDER:
        if code[i, 3]:
            return _keep_by_products(registers, stirling_remainder(x))
        return stirling_remainder(x)[0]
    shapes = x, load(registers, 0, code[i, 3])
    point = load(registers, 0, code[i, 4]), load(registers, 0, code[i, 5])
    rates = load(registers, 0, code[i, 6]), load(registers, 0, code[i, 7])
    if code[i, 8]:
        return _keep_by_products(registers, beta_fraction(shapes, point, rates, True))
    return beta_fraction(shapes, point, rates, False)[0]


@inlined
def execute(
    code: np.ndarray,
    span: tuple[int, int],
    registers: np.ndarray,
    constants: np.ndarray,
    parameters: np.ndarray,
    table: np.ndarray,
    tile: int,
) -> None:
    """Carry out a span of instructions. The registers are tiles, of shape (1, count)."""
    for i in range(span[0], span[1]):
        operation = code[i, 0]
        first = code[i, 2]
        second = code[i, 3]
        if operation == Operation.MULTIPLY:
            result = load(registers, 0, first) * load(registers, 0, second)
        elif operation == Operation.MULTIPLY_ADD:
            result = load(registers, 0, first) * load(registers, 0, second)
            result += load(registers, 0, code[i, 4])
        elif operation == Operation.MULTIPLY_SUBTRACT:
            result = load(registers, 0, first) * load(registers, 0, second)
            result -= load(registers, 0, code[i, 4])
        elif operation == Operation.SUBTRACT_PRODUCT:
            result = load(registers, 0, code[i, 4])
            result -= load(registers, 0, first) * load(registers, 0, second)
        elif operation == Operation.SELECT_IF_LESS:
            then = load(registers, 0, code[i, 4])
            otherwise = load(registers, 0, code[i, 5])
            result = if_less(load(registers, 0, first), load(registers, 0, second), then, otherwise)
        elif operation == Operation.ADD:
            result = load(registers, 0, first) + load(registers, 0, second)
        elif operation == Operation.SUBTRACT:
            result = load(registers, 0, first) - load(registers, 0, second)
        elif operation == Operation.NEGATIVE:
            result = 0.0 - load(registers, 0, first)
        elif operation == Operation.LESS:
            result = if_less(load(registers, 0, first), load(registers, 0, second), 1.0, 0.0)
        elif operation == Operation.SELECT:
            truth = load(registers, 0, first)
            result = if_less(0.0, truth, load(registers, 0, second), load(registers, 0, code[i, 4]))
        elif operation == Operation.WITHIN:
            result = load(registers, 0, first)
            result = if_less(magnitude(result), load(registers, 0, second), result, 0.0)
        elif operation == Operation.COLUMN:
            result = load(table, tile, first)
        elif operation == Operation.CONSTANT:
            result = repeat(constants[first])
        elif operation == Operation.PARAMETER:
            result = repeat(parameters[first])
        elif operation == Operation.BY_PRODUCT:
            result = load(registers, 0, second)
        else:
            result = _special(code, i, registers, load(registers, 0, first))
        store(registers, 0, code[i, 1], result)
