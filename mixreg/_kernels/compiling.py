"""How kernels are compiled, cached and called.

A kernel is a C function of records and numbers, compiled on first use. One kernel calls another by
its address, so each is compiled once, and only those that a model needs.
"""

import ctypes
import gc
import hashlib
import inspect
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeVar

import llvmlite
import llvmlite.binding
import numba
import numba.extending
import numpy as np
import platformdirs
from llvmlite import ir
from numba import types

from .records import numba_type

Function = TypeVar("Function", bound=Callable[..., Any])

_COMPILED_FOLDERS = ("_kernels", "_likelihood", "_families", "_membership", "_penalties")
# A division by zero gives infinity, as in NumPy. No fastmath: its flags let a NaN win a comparison.
_OPTIONS: dict[str, Any] = {"error_model": "numpy"}
_C_TYPES = {int: ctypes.c_int64, float: ctypes.c_double, None: None}

_CONFIG: Any = numba.config
_CODE_SETTINGS = ("CPU_NAME", "OPT", "BOUNDSCHECK", "ENABLE_AVX", "DEBUGINFO_DEFAULT")

if _CONFIG.DISABLE_JIT:
    raise ImportError(
        "mixreg's kernels use vector types that exist only in compiled code, so it cannot run "
        "with NUMBA_DISABLE_JIT=1. Unset that variable."
    )


def _cpu_features() -> str:
    """NUMBA_CPU_NAME=generic asks for no features at all, as the empty string."""
    if _CONFIG.CPU_FEATURES is None:
        return llvmlite.binding.get_host_cpu_features().flatten()
    return _CONFIG.CPU_FEATURES


CPU_FEATURES = _cpu_features()


def _cache_key() -> str:
    """A digest of all that the machine code depends on. Numba's own key misses callees."""
    folders = (Path(__file__).parents[1] / name for name in _COMPILED_FOLDERS)
    sources = [path.read_bytes() for folder in folders for path in sorted(folder.rglob("*.py"))]
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    settings = [repr(getattr(_CONFIG, name)) for name in _CODE_SETTINGS]
    return hashlib.sha256(repr((sources, versions, settings, CPU_FEATURES)).encode()).hexdigest()


def _cache_folder() -> Path | None:
    """None if it cannot be written: numba would fall back on folders that lack the key."""
    try:
        home = _CONFIG.CACHE_DIR or platformdirs.user_cache_dir("mixreg", appauthor=False)
        if str(home).startswith("~"):  # a user without a home
            return None
        folder = Path(home, f"kernels-{_cache_key()[:16]}")
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except (OSError, RuntimeError):
        return None
    return folder


CACHE_FOLDER = _cache_folder()


_COMPILING = threading.Lock()


@contextmanager
def _compiler_settings() -> Iterator[None]:
    """Our cache, and no garbage collection, which would take a tenth of the time."""
    folder = _CONFIG.CACHE_DIR
    collecting = gc.isenabled()
    try:
        _CONFIG.CACHE_DIR = str(CACHE_FOLDER)
        gc.disable()
        yield
    finally:
        _CONFIG.CACHE_DIR = folder
        if collecting:
            gc.enable()


@cache
def _say_why_the_wait() -> None:
    print(
        "mixreg: compiling its kernels for this machine, which takes some seconds. Later runs "
        "read them from a cache.",
        file=sys.stderr,
        flush=True,
    )


class Kernel:
    """A function that Python calls, without the GIL, or that kernels call by its `address`.

    Its annotations are its one signature. As a decorator, it compiles nothing yet.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        signature = inspect.signature(function)
        self._arguments = [parameter.annotation for parameter in signature.parameters.values()]
        self._result = signature.return_annotation
        self._compiled: Any = None

    @property
    def is_compiled(self) -> bool:
        return self._compiled is not None

    def _compile(self) -> Any:
        """Or read the machine code from the cache, where an empty file records that it is."""
        name = f"{self.function.__module__}.{self.function.__name__}"
        receipt = None if CACHE_FOLDER is None else CACHE_FOLDER / name
        if receipt is None or not receipt.exists():
            _say_why_the_wait()
        signature = numba_type(self._result)(*map(numba_type, self._arguments))
        with _compiler_settings():
            compiled = numba.cfunc(signature, cache=receipt is not None, **_OPTIONS)(self.function)
        if receipt is not None and not compiled.cache_hits:
            receipt.touch()
        return compiled

    @property
    def address(self) -> int:
        with _COMPILING:
            if self._compiled is None:
                self._compiled = self._compile()
        return self._compiled.address

    @cached_property
    def _from_python(self) -> Callable[..., Any]:
        arguments = (_C_TYPES.get(kind, ctypes.c_void_p) for kind in self._arguments)
        return ctypes.CFUNCTYPE(_C_TYPES[self._result], *arguments)(self.address)  # type: ignore[arg-type]

    def __call__(self, *arguments: Any) -> Any:
        return self._from_python(*arguments)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return numba.extending.register_jitable(**_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """Compile a function into the body of its callers."""
    return numba.extending.register_jitable(forceinline=True, **_OPTIONS)(function)


# Typed loosely, since callers do not pass an intrinsic's first argument.
intrinsic: Callable[[Callable[..., Any]], Any] = numba.extending.intrinsic


def _caller(result: Any) -> Any:
    """An intrinsic that calls the kernel at an address, which must return this type."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        arguments = []
        for position, kind in enumerate(signature.args[1]):
            value = builder.extract_value(values[1], position)
            if isinstance(kind, types.Integer | types.Boolean):
                value = context.cast(builder, value, kind, types.int64)
            arguments.append(value)
        kind = ir.FunctionType(context.get_value_type(result), [each.type for each in arguments])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)

    def call(typing: Any, address: Any, *arguments: Any) -> Any:
        return result(types.int64, types.StarArgTuple.from_types(arguments)), build

    return intrinsic(call)


call, call_for_float, call_for_int = map(_caller, (types.void, types.float64, types.int64))
