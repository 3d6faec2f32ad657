"""A numba type for eight doubles side by side, so that kernels are vector code by construction.

A kernel reads like scalar mathematics while each value stands for eight rows. LLVM maps the type
onto whatever registers the processor has.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .compiling import inlined

LANES = 8
Lanes: TypeAlias = Any

_DOUBLES = ir.VectorType(ir.DoubleType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(64), LANES)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _DOUBLES)


def tiles(*shape: int) -> np.ndarray:
    """Zeros of shape (*shape, LANES), aligned so that no load straddles two cache lines."""
    size = math.prod(shape) * LANES
    buffer = np.zeros(size + LANES)
    skip = -buffer.__array_interface__["data"][0] // 8 % LANES
    return buffer[skip : skip + size].reshape(*shape, LANES)


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(vector, vector, mask)


def _operands(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments as vectors, with scalars repeated."""
    vectors = []
    for kind, value in zip(signature.args, values, strict=True):
        if kind != _lanes:
            scalar = context.cast(builder, value, kind, types.float64)
            first = builder.insert_element(_DOUBLES(None), scalar, ir.IntType(32)(0))
            value = _shuffle(builder, first, [0] * LANES)
        vectors.append(value)
    return vectors


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    @type_callable(function)
    def infer(context: Any) -> Any:
        return lambda left, right: _lanes if _lanes in (left, right) else None

    @lower_builtin(function, _LanesType, _LanesType)
    @lower_builtin(function, _LanesType, types.Number)
    @lower_builtin(function, types.Number, _LanesType)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _operands(context, builder, signature, values)
        return getattr(builder, instruction)(*operands, flags=["contract"])


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, f"i{_name}"), _instruction)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    """Where array[i, j] begins, for a C-ordered array of two or three dimensions."""
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, values[0])
    i, j = (context.cast(builder, values[at], signature.args[at], types.intp) for at in (1, 2))
    offset = builder.add(builder.mul(i, cgutils.unpack_tuple(builder, array.shape)[1]), j)
    if kind.ndim == 3:
        offset = builder.mul(offset, offset.type(LANES))
    return builder.bitcast(builder.gep(array.data, [offset]), _DOUBLES.as_pointer())


@intrinsic
def load(typing: Any, array: Any, i: Any, j: Any) -> Any:
    """The eight doubles that begin at array[i, j]."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8, typ=_DOUBLES)

    return (_lanes(array, types.intp, types.intp), build) if array.layout == "C" else None


@intrinsic
def store(typing: Any, array: Any, i: Any, j: Any, value: Any) -> Any:
    """Write eight doubles from array[i, j] on."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature, values), align=8)

    signature = types.void(array, types.intp, types.intp, _lanes)
    return (signature, build) if array.layout == "C" else None


@intrinsic
def repeat(typing: Any, scalar: Any) -> Any:
    """The same number in every lane."""
    return _lanes(types.float64), lambda *arguments: _operands(*arguments)[0]


@intrinsic
def if_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if left < right else otherwise`."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, yes, no = _operands(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered("<", a, b), yes, no)

    return _lanes(*(types.unliteral(kind) for kind in (left, right, then, otherwise))), build


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum over the lanes, in a fixed order."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, half = values[0], LANES // 2
        while half:
            low = _shuffle(builder, vector, list(range(half)))
            vector = builder.fadd(low, _shuffle(builder, vector, list(range(half, 2 * half))))
            half //= 2
        return builder.extract_element(vector, ir.IntType(32)(0))

    return types.float64(_lanes), build


def _on_bits(*steps: tuple[str, int]) -> Any:
    """An intrinsic that applies integer instructions to the bits of each double."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], _INTEGERS)
        for instruction, constant in steps:
            bits = getattr(builder, instruction)(bits, _INTEGERS([constant] * LANES))
        return builder.bitcast(bits, _DOUBLES)

    def on_bits(typing: Any, value: Any) -> Any:
        return _lanes(_lanes), build

    return intrinsic(on_bits)


_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_power_of_two = _on_bits(("add", 1023), ("shl", 52))
_mantissa = _on_bits(("and_", 2**52 - 1), ("or_", 1023 << 52))
_exponent_plus_offset = _on_bits(("lshr", 52), ("or_", (1023 + 52) << 52))
_EXPONENT_OFFSET = 2.0**52 + 1023
_LN2 = math.log(2)
_EXP_SERIES = tuple(1 / math.factorial(power) for power in range(11, -1, -1))
_ATANH_SERIES = tuple(2 / power for power in range(19, 0, -2))


@inlined
def exp(x: Lanes) -> Lanes:
    """e**x for x < 700, to 1e-14. Zero below -200, which keeps slow denormals out of products."""
    rounded = x * (1 / _LN2) + _ROUNDER
    rest = x - (rounded - _ROUNDER) * _LN2
    series = repeat(1 / 479001600)
    for coefficient in _EXP_SERIES:
        series = series * rest + coefficient
    return if_less(x, -200.0, 0.0, series * _power_of_two(rounded))


@inlined
def log(x: Lanes) -> Lanes:
    """ln x for positive x; NaN if x is not finite."""
    mantissa = _mantissa(x)
    carry = if_less(mantissa, 2.0**0.5, 0.0, 1.0)
    mantissa *= 1.0 - 0.5 * carry
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = repeat(0.0)
    for coefficient in _ATANH_SERIES:
        series = series * square + coefficient
    exponent = _exponent_plus_offset(x) - _EXPONENT_OFFSET + carry
    return exponent * _LN2 + ratio * series + (x - x)
