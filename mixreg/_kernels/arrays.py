"""The arrays that kernels see: an address and a shape, in C order.

Numba's own carry strides and owners, and test each index for being negative, which takes time to
compile and to run. These have `shape`, `size`, `len`, and indices from zero up, of which the last
may be a slice. NUMBA_BOUNDSCHECK=1 checks them.
"""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_getattr
from numba.core.typing.templates import (
    AbstractTemplate,
    AttributeTemplate,
    infer_getattr,
    infer_global,
)
from numba.extending import (
    lower_builtin,
    models,
    register_model,
    type_callable,
)

WORD = ir.IntType(64)


class ArrayType(types.Type):
    def __init__(self, dtype: Any, ndim: int) -> None:
        super().__init__(name=f"{dtype} array of {ndim} axes")
        self.dtype, self.ndim = dtype, ndim


@register_model(ArrayType)
class _ArrayModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        address = manager.lookup(kind.dtype).get_data_type().as_pointer()
        super().__init__(manager, kind, ir.LiteralStructType([address, *[WORD] * kind.ndim]))


def packed(builder: Any, address: Any, shape: Sequence[Any]) -> Any:
    return cgutils.make_anonymous_struct(builder, [address, *shape])


def unpacked(builder: Any, array: Any) -> tuple[Any, list[Any]]:
    address, *shape = (builder.extract_value(array, i) for i in range(len(array.type)))
    return address, shape


@infer_getattr
class _Attributes(AttributeTemplate):
    key = ArrayType

    def resolve_shape(self, kind: Any) -> Any:
        return types.UniTuple(types.intp, kind.ndim)

    def resolve_size(self, kind: Any) -> Any:
        return types.intp


@lower_getattr(ArrayType, "shape")
def _shape(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return cgutils.pack_array(builder, unpacked(builder, array)[1])


@lower_getattr(ArrayType, "size")
def _size(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    return reduce(builder.mul, unpacked(builder, array)[1])


@type_callable(len)
def _type_length(context: Any) -> Any:
    return lambda array: types.intp if isinstance(array, ArrayType) else None


@lower_builtin(len, ArrayType)
def _length(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 1)


def _axes(index: Any) -> list[Any]:
    return list(getattr(index, "types", [index]))


@infer_global(operator.getitem)
class _Reading(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        array, index = arguments
        if not isinstance(array, ArrayType):
            return None
        left = array.ndim - sum(isinstance(kind, types.Integer) for kind in _axes(index))
        return (ArrayType(array.dtype, left) if left else array.dtype)(array, index)


@infer_global(operator.setitem)
class _Writing(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        array, index, _ = arguments
        if isinstance(array, ArrayType) and len(_axes(index)) == array.ndim:
            return types.void(array, index, array.dtype)
        return None


def _located(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, list[Any]]:
    """Where array[index] begins, and its shape."""
    (address, shape), kind = unpacked(builder, values[0]), signature.args[1]
    several = isinstance(kind, types.BaseTuple)
    indices = cgutils.unpack_tuple(builder, values[1]) if several else [values[1]]
    offset, rest = None, shape[len(indices) :]
    for own, index, length in zip(_axes(kind), indices, shape, strict=False):
        if isinstance(own, types.SliceType):
            ends = context.make_helper(builder, own, index)
            stop = builder.select(builder.icmp_signed("<", ends.stop, length), ends.stop, length)
            at, rest = ends.start, [builder.sub(stop, ends.start), *rest]
        else:
            at = context.cast(builder, index, own, types.intp)
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, at, length)
        offset = at if offset is None else builder.add(builder.mul(offset, length), at)
    offset = reduce(builder.mul, shape[len(indices) :], offset)
    return builder.gep(address, [offset], inbounds=True), rest


@lower_builtin(operator.getitem, ArrayType, types.Any)
def _read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    address, shape = _located(context, builder, signature, values)
    return packed(builder, address, shape) if shape else builder.load(address)


@lower_builtin(operator.setitem, ArrayType, types.Any, types.Any)
def _write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _located(context, builder, signature, values)[0])
    return context.get_dummy_value()
