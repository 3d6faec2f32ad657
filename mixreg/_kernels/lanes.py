"""A numba type for doubles side by side, so that kernels are vector code by construction.

A kernel reads like scalar mathematics while each value stands for LANES rows. LLVM maps the type
onto several registers, whose independent work hides the latency of each. Code that keeps many
sums in registers uses the same type at the width NARROW.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from .compiling import CPU_FEATURES, inlined, intrinsic

NARROW = 8 if "+avx512f" in CPU_FEATURES else 4  # one register
LANES = 4 * NARROW
Lanes: TypeAlias = Any


class _LanesType(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(name=f"Lanes{width}")
        self.width = width

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.DoubleType(), self.width)


_wide = _LanesType(LANES)
_narrow = _LanesType(NARROW)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, kind.vector)


def tiles(*shape: int) -> np.ndarray:
    """Zeros of shape (*shape, LANES), aligned so that no load straddles two cache lines."""
    size = math.prod(shape) * LANES
    buffer = np.zeros(size + 8)
    skip = -buffer.__array_interface__["data"][0] // 8 % 8
    return buffer[skip : skip + size].reshape(*shape, LANES)


def _shuffle(builder: ir.IRBuilder, vector: Any, order: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(vector, vector, mask)


def _operands(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> list[Any]:
    """The arguments as vectors, with scalars repeated."""
    vectors = []
    result = signature.return_type
    for kind, value in zip(signature.args, values, strict=True):
        if kind != result:
            scalar = context.cast(builder, value, kind, types.float64)
            first = builder.insert_element(result.vector(None), scalar, ir.IntType(32)(0))
            value = _shuffle(builder, first, [0] * result.width)
        vectors.append(value)
    return vectors


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    @type_callable(function)
    def infer(context: Any) -> Any:
        return lambda left, right: next((x for x in (_wide, _narrow) if x in (left, right)), None)

    @lower_builtin(function, _LanesType, _LanesType)
    @lower_builtin(function, _LanesType, types.Number)
    @lower_builtin(function, types.Number, _LanesType)
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        operands = _operands(context, builder, signature, values)
        return getattr(builder, instruction)(*operands, flags=["contract"])


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, f"i{_name}"), _instruction)


def _address(
    context: Any, builder: ir.IRBuilder, signature: Any, values: Any, lanes: _LanesType
) -> Any:
    """In a matrix, where array[i, j] is. In tiles, where the j-th vector of array[i] begins."""
    array = cgutils.create_struct_proxy(signature.args[0])(context, builder, value=values[0])
    i, j = values[1:3]
    offset = builder.mul(i, builder.extract_value(array.shape, 1))
    if signature.args[0].ndim == 3:
        offset = builder.mul(offset, j.type(LANES))
        j = builder.mul(j, j.type(lanes.width))
    pointer = builder.gep(array.data, [builder.add(offset, j)])
    return builder.bitcast(pointer, lanes.vector.as_pointer())


def _loader(lanes: _LanesType) -> Any:
    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature, values, lanes)
        return builder.load(address, align=8, typ=lanes.vector)

    def load(typing: Any, array: Any, i: Any, j: Any) -> Any:
        return lanes(array, types.intp, types.intp), build

    return intrinsic(load)


def _repeater(lanes: _LanesType) -> Any:
    def repeat(typing: Any, scalar: Any) -> Any:
        return lanes(types.float64), lambda *arguments: _operands(*arguments)[0]

    return intrinsic(repeat)


load = _loader(_wide)
load_narrow = _loader(_narrow)
repeat = _repeater(_wide)
repeat_narrow = _repeater(_narrow)


@intrinsic
def store(typing: Any, array: Any, i: Any, j: Any, value: Any) -> Any:
    """The reverse of `load` and `load_narrow`."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature, values, value), align=8)

    return types.void(array, types.intp, types.intp, value), build


@intrinsic
def if_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """Lane by lane, `then if left < right else otherwise`."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        a, b, yes, no = _operands(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered("<", a, b), yes, no)

    return _wide(*(types.unliteral(kind) for kind in (left, right, then, otherwise))), build


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """The sum over the lanes, in a fixed order."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        vector = values[0]
        half = value.width // 2
        while half:
            low = _shuffle(builder, vector, list(range(half)))
            vector = builder.fadd(low, _shuffle(builder, vector, list(range(half, 2 * half))))
            half //= 2
        return builder.extract_element(vector, ir.IntType(32)(0))

    return types.float64(value), build


@intrinsic
def sqrt(typing: Any, value: Any) -> Any:
    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_wide.vector, [_wide.vector])
        root = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f64")
        return builder.call(root, values)

    return _wide(_wide), build


def _on_bits(*steps: tuple[str, int]) -> Any:
    """An intrinsic that applies integer instructions to the bits of each double."""
    integers = ir.VectorType(ir.IntType(64), LANES)

    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], integers)
        for instruction, constant in steps:
            bits = getattr(builder, instruction)(bits, integers([constant] * LANES))
        return builder.bitcast(bits, _wide.vector)

    def on_bits(typing: Any, value: Any) -> Any:
        return _wide(_wide), build

    return intrinsic(on_bits)


def polynomial(coefficients: list[float]) -> Any:
    """An intrinsic for Horner's rule, highest power first."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        first, *others = (_wide.vector([coefficient] * LANES) for coefficient in coefficients)
        for coefficient in others:
            product = builder.fmul(first, values[0], flags=["contract"])
            first = builder.fadd(product, coefficient, flags=["contract"])
        return first

    def evaluate(typing: Any, value: Any) -> Any:
        return _wide(_wide), build

    return intrinsic(evaluate)


_ROUNDER = 1.5 * 2.0**52 + 1023  # adding it leaves the nearest integer, biased, in the low bits
_power_of_two = _on_bits(("shl", 52))
_mantissa = _on_bits(("and_", 2**52 - 1), ("or_", 1023 << 52))
_exponent_plus_offset = _on_bits(("lshr", 52), ("or_", (1023 + 52) << 52))
_EXPONENT_OFFSET = 2.0**52 + 1023
_LN2 = math.log(2)
_exp_series = polynomial([1 / math.factorial(power) for power in range(11, -1, -1)])
_atanh_series = polynomial([2 / power for power in range(19, 0, -2)])


@inlined
def bare_exp(x: Lanes) -> Lanes:
    """e**x for x between -700 and 700, to 1e-14."""
    rounded = x * (1 / _LN2) + _ROUNDER
    return _exp_series(x - (rounded - _ROUNDER) * _LN2) * _power_of_two(rounded)


@inlined
def exp(x: Lanes) -> Lanes:
    """e**x for x < 700. Zero below -200, which keeps slow denormals out of products."""
    return if_less(x, -200.0, 0.0, bare_exp(x))


@inlined
def log(x: Lanes) -> Lanes:
    """ln x for positive x; NaN if x is not finite."""
    mantissa = _mantissa(x)
    carry = if_less(mantissa, 2.0**0.5, 0.0, 1.0)
    mantissa *= 1.0 - 0.5 * carry
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    exponent = _exponent_plus_offset(x) - _EXPONENT_OFFSET + carry
    return exponent * _LN2 + ratio * _atanh_series(ratio * ratio) + (x - x)
