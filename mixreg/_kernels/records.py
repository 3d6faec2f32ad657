"""Records: named arrays and numbers that a kernel reaches through one address.

A kernel reads `work.sums.rows` as Python does. Passing one address in place of dozens of arrays
keeps calls cheap and compilation short.
"""

import ctypes
from dataclasses import dataclass
from functools import cache, partial
from typing import Annotated, Any, ClassVar, Self, dataclass_transform, get_args

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_getattr, models, overload_attribute, register_model

Vector = Annotated[np.ndarray, types.float64[::1]]
Matrix = Annotated[np.ndarray, types.float64[:, ::1]]
Cube = Annotated[np.ndarray, types.float64[:, :, ::1]]
Indices = Annotated[np.ndarray, types.int64[::1]]
IndexMatrix = Annotated[np.ndarray, types.int64[:, ::1]]

_WORD = ir.IntType(64)
_WORD_BYTES = 8


class _RecordType(types.Type):
    def __init__(self, record: type["Record"]) -> None:
        super().__init__(name=f"{record.__module__}.{record.__qualname__}")
        self.record = record


def numba_type(annotation: Any) -> Any:
    """The compiler's type for a field or an argument with this annotation."""
    if get_args(annotation):
        return get_args(annotation)[1]
    plain = {int: types.int64, float: types.float64, None: types.void}
    return plain[annotation] if annotation in plain else _RecordType(annotation)


@dataclass_transform(eq_default=False)
class Record:
    """A dataclass that mirrors its fields in 64-bit words: an array as its address and shape.

    Fields may be assigned between calls of a kernel, and never during one.
    """

    places: ClassVar[dict[str, tuple[int, Any]]]  # each field's first word, and its type
    word_count: ClassVar[int]

    def __init_subclass__(cls) -> None:
        cls.places = {}
        cls.word_count = 0
        for name, annotation in cls.__annotations__.items():
            kind = numba_type(annotation)
            cls.places[name] = cls.word_count, kind
            cls.word_count += 1 + getattr(kind, "ndim", 0)
            _make_readable(cls, name)
        dataclass(eq=False, repr=False)(cls)

    def __new__(cls, *values: Any, **fields: Any) -> Self:
        record = super().__new__(cls)
        words = (ctypes.c_int64 * cls.word_count)()
        vars(record)["_as_parameter_"] = words  # the name under which ctypes passes an object
        return record

    def __setattr__(self, name: str, value: Any) -> None:
        first, kind = self.places[name]
        words = vars(self)["_as_parameter_"]
        if isinstance(kind, types.Array):
            laid_out = value.ndim == kind.ndim and value.flags.c_contiguous
            if not laid_out or value.dtype.type is not _DTYPES[kind.dtype]:
                raise TypeError(f"{type(self).__name__}.{name} must be a contiguous {kind}.")
            words[first : first + 1 + kind.ndim] = value.ctypes.data, *value.shape
        elif kind is types.float64:
            ctypes.c_double.from_buffer(words, 8 * first).value = value
        elif kind is types.int64:
            words[first] = int(value)
        else:
            words[first] = ctypes.addressof(vars(value)["_as_parameter_"])
        vars(self)[name] = value

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, name) for name in self.places)


_DTYPES = {types.float64: np.float64, types.int64: np.int64}


@register_model(_RecordType)
class _RecordModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


def _word(builder: ir.IRBuilder, record: Any, place: int, kind: Any = _WORD) -> Any:
    address = builder.bitcast(builder.gep(record, [_WORD(place)]), kind.as_pointer())
    word = builder.load(address)
    word.set_metadata("invariant.load", builder.module.add_metadata([]))  # read once per loop
    return word


def _array(context: Any, builder: ir.IRBuilder, record: Any, first: int, kind: Any) -> Any:
    """A view in C order that owns nothing."""
    array = cgutils.create_struct_proxy(kind)(context, builder)
    array.data = _word(builder, record, first, array.data.type)
    shape = array.shape
    strides = array.strides
    size = _WORD(1)
    for axis in reversed(range(kind.ndim)):
        length = _word(builder, record, first + 1 + axis)
        shape = builder.insert_value(shape, length, axis)
        strides = builder.insert_value(strides, builder.mul(size, _WORD(_WORD_BYTES)), axis)
        size = builder.mul(size, length)
    array.shape = shape
    array.strides = strides
    array.nitems = size
    array.itemsize = _WORD(_WORD_BYTES)
    return array._getvalue()  # noqa: SLF001 (as in numba's guide to extending it)


def _field(context: Any, builder: ir.IRBuilder, record_type: Any, record: Any, name: str) -> Any:
    first, kind = record_type.record.places[name]
    if isinstance(kind, types.Array):
        return _array(context, builder, record, first, kind)
    return _word(builder, record, first, context.get_value_type(kind))


@cache
def _declare(name: str) -> None:
    """Give the field of this name its type, in any record that has one."""

    @intrinsic
    def read(typing: Any, record_type: Any) -> Any:
        def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
            return _field(context, builder, record_type, values[0], name)

        return record_type.record.places[name][1](record_type), build

    def field(record):  # type: ignore[no-untyped-def]  # numba compares it with the lambda
        return lambda record: read(record)

    overload_attribute(_RecordType, name)(field)


def _make_readable(record: type[Record], name: str) -> None:
    """Let kernels read a field in place. A call for each would double the time to compile."""
    _declare(name)
    lower_getattr(_RecordType(record), name)(partial(_field, name=name))
