"""Records: named arrays and numbers that a kernel reaches through one address.

A kernel reads `work.sums.rows` as Python does. Passing one address in place of dozens of arrays
keeps calls cheap and compilation short.
"""

import ctypes
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self, dataclass_transform, get_args

import numpy as np
from numba import types
from numba.core.imputils import lower_getattr_generic
from numba.core.typing.templates import AttributeTemplate, infer_getattr
from numba.extending import models, register_model

from .arrays import WORD, ArrayType, packed

Vector = Annotated[np.ndarray, ArrayType(types.float64, 1)]
Matrix = Annotated[np.ndarray, ArrayType(types.float64, 2)]
Cube = Annotated[np.ndarray, ArrayType(types.float64, 3)]
Indices = Annotated[np.ndarray, ArrayType(types.int64, 1)]
IndexMatrix = Annotated[np.ndarray, ArrayType(types.int64, 2)]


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
        cls.places, cls.word_count = {}, 0
        for name, annotation in cls.__annotations__.items():
            kind = numba_type(annotation)
            cls.places[name] = cls.word_count, kind
            cls.word_count += 1 + getattr(kind, "ndim", 0)
        dataclass(eq=False, repr=False)(cls)

    def __new__(cls, *values: Any, **fields: Any) -> Self:
        record, words = super().__new__(cls), (ctypes.c_int64 * cls.word_count)()
        vars(record)["_as_parameter_"] = words  # the name under which ctypes passes an object
        return record

    def __setattr__(self, name: str, value: Any) -> None:
        (first, kind), words = self.places[name], vars(self)["_as_parameter_"]
        if isinstance(kind, ArrayType):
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
        super().__init__(manager, kind, WORD.as_pointer())


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = _RecordType

    def generic_resolve(self, record_type: Any, name: str) -> Any:  # type: ignore[override]
        return record_type.record.places[name][1]


@lower_getattr_generic(_RecordType)
def _read_field(context: Any, builder: Any, record_type: Any, words: Any, name: str) -> Any:
    first, kind = record_type.record.places[name]

    def word(place: int, as_type: Any = WORD) -> Any:
        value = builder.load(
            builder.bitcast(builder.gep(words, [WORD(place)]), as_type.as_pointer())
        )
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # read once per loop
        return value

    if not isinstance(kind, ArrayType):
        return word(first, context.get_value_type(kind))
    address = word(first, context.get_data_type(kind.dtype).as_pointer())
    return packed(builder, address, [word(first + 1 + axis) for axis in range(kind.ndim)])
