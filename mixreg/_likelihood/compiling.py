"""How kernels are compiled and cached."""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numba.extending
import numpy as np
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so reference counting is off: they compile and run faster.
# No fastmath: its flags let a NaN win a comparison.
_OPTIONS: Any = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_CALLED_BY_KERNELS: Any = {"no_cpython_wrapper": True}


def _cache_folder() -> str:
    """One folder per state of the sources: numba does not notice edits to a kernel's callees."""
    here = Path(__file__).parent
    sources = b"".join(path.read_bytes() for path in sorted(here.glob("*.py")))
    root = Path(numba.config.CACHE_DIR or here / "__pycache__")  # type: ignore[attr-defined]
    return str(root / f"mixreg-{hashlib.sha256(sources).hexdigest()[:12]}")


_CACHE_FOLDER = _cache_folder()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache it on disk where that is possible."""
    config: Any = numba.config
    usual, config.CACHE_DIR = config.CACHE_DIR, _CACHE_FOLDER
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # numba found no folder to write in
        return cast(Function, numba.njit(**_OPTIONS)(function))
    finally:
        config.CACHE_DIR = usual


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
