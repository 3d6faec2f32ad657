"""The compiler's cache has one home, and a key that covers what the machine code depends on."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import mixreg

PACKAGE = Path(mixreg.__file__).parent
SCRIPT = "from mixreg._kernels.compiling import CACHE_FOLDER; print(CACHE_FOLDER)"


def run(folder, **variables):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")} | variables
    command = [sys.executable, "-c", SCRIPT]
    return subprocess.run(command, env=environment, cwd=folder, capture_output=True, text=True)


def test_the_key_covers_the_processor_and_the_sources(tmp_path):
    usual = run(tmp_path).stdout
    assert Path(usual.strip()).parent == tmp_path / "cache"
    assert run(tmp_path, NUMBA_CPU_NAME="generic").stdout != usual
    copy = shutil.copytree(PACKAGE, tmp_path / "mixreg")
    assert run(tmp_path).stdout == usual
    with next(copy.rglob("lanes.py")).open("a") as file:
        file.write("# upgraded\n")
    assert run(tmp_path).stdout not in ("", usual)


def test_nothing_is_cached_inside_the_package(straight_fit):
    assert not list(PACKAGE.rglob("*.nbi"))


def test_without_the_compiler_the_error_says_so(tmp_path):
    assert "cannot run with NUMBA_DISABLE_JIT=1" in run(tmp_path, NUMBA_DISABLE_JIT="1").stderr
