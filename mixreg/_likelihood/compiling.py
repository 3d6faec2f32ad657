"""How kernels are compiled and cached."""

import hashlib
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import llvmlite
import numba
import numba.extending
import numpy as np
import platformdirs
from numba.core import codegen, event

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so reference counting is off: they compile and run faster.
# No fastmath: its flags let a NaN win a comparison.
_OPTIONS: Any = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_CALLED_BY_KERNELS: Any = {"no_cpython_wrapper": True}


_CONFIG: Any = numba.config
_CODE_SETTINGS = ("CPU_NAME", "OPT", "BOUNDSCHECK", "ENABLE_AVX", "DEBUGINFO_DEFAULT")

if _CONFIG.DISABLE_JIT:
    raise ImportError(
        "mixreg's kernels use vector types that exist only in compiled code, so it cannot run "
        "with NUMBA_DISABLE_JIT=1. Unset that variable."
    )

# NUMBA_CPU_NAME=generic asks for no features at all, as the empty string.
CPU_FEATURES: str = (
    codegen.get_host_cpu_features() if _CONFIG.CPU_FEATURES is None else _CONFIG.CPU_FEATURES
)


def _cache_key() -> str:
    """A digest of all that the machine code depends on. Numba's own key misses callees."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    settings = [repr(getattr(_CONFIG, name)) for name in _CODE_SETTINGS]
    return hashlib.sha256(repr((sources, versions, settings, CPU_FEATURES)).encode()).hexdigest()


def _cache_folder() -> Path | None:
    """None if it cannot be written: numba would fall back on folders that lack the key."""
    home = _CONFIG.CACHE_DIR or platformdirs.user_cache_dir("mixreg", appauthor=False)
    folder = Path(home, f"kernels-{_cache_key()[:16]}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return folder


CACHE_FOLDER = _cache_folder()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk where that is possible."""
    usual, _CONFIG.CACHE_DIR = _CONFIG.CACHE_DIR, str(CACHE_FOLDER)
    try:
        return cast(Function, numba.njit(cache=CACHE_FOLDER is not None, **_OPTIONS)(function))
    finally:
        _CONFIG.CACHE_DIR = usual


def helper(function: Function) -> Function:
    """Compile a function that only kernels call."""
    return cast(Function, numba.njit(**_CALLED_BY_KERNELS, **_OPTIONS)(function))


def inlined(function: Function) -> Function:
    """Compile a function into the body of its callers."""
    compile_it = numba.njit(**_CALLED_BY_KERNELS, **_OPTIONS, forceinline=True)
    return cast(Function, compile_it(function))


# Typed loosely, since callers do not pass an intrinsic's first argument.
intrinsic: Callable[[Callable[..., Any]], Any] = numba.extending.intrinsic

# Hides a constant from numba, which would compile the callee again for each literal.
plain_int: Callable[[int], int] = np.intp  # type: ignore[assignment]


class _Announcer(event.Listener):
    """Says once why the first fit waits. Numba sends no event when it reads its cache."""

    announced = False

    def on_start(self, started: Any) -> None:
        module = started.data["dispatcher"].py_func.__module__ or ""
        if not self.announced and module.startswith("mixreg."):
            self.announced = True
            print(
                "mixreg: compiling its kernels for this machine, which takes some 20 seconds. "
                "Later runs read them from a cache.",
                file=sys.stderr,
                flush=True,
            )

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
