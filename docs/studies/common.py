"""What the studies share: their options, parallel runs, timers and output."""

import argparse
import os
import resource
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from tqdm import tqdm

from mixreg import MixtureDensity, datasets
from mixreg.exceptions import MixregWarning

HERE = Path(__file__).parent
SMALL_FIT = (
    "from mixreg import MixtureRegression, datasets;"
    "MixtureRegression.from_formula('NOx ~ E', datasets.load('ethanol'), 2).fit()"
)


def parser(about: str | None, parts: Iterable[str] = ()) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=about)
    options.add_argument("--quick", action="store_true", help="a small run that checks the code")
    options.add_argument("--jobs", type=int, default=-1, help="processes; all cores by default")
    options.add_argument("--out", type=Path, default=HERE.parent / "figures", help="for figures")
    if names := list(parts):
        options.add_argument("--only", nargs="+", choices=names, default=names, help="parts to run")
    warnings.simplefilter("ignore", MixregWarning)
    return options


def _quietly(function: Callable[..., Any], *arguments: Any) -> Any:
    warnings.simplefilter("ignore", MixregWarning)
    return function(*arguments)


def run(function: Callable[..., Any], cases: Iterable[tuple[Any, ...]], jobs: int) -> list[Any]:
    """function(*case) for each case. The cases hold their seeds, so `jobs` changes nothing."""
    cases = list(cases)
    tasks = (delayed(_quietly)(function, *case) for case in cases)
    return list(tqdm(Parallel(jobs, return_as="generator")(tasks), total=len(cases), disable=None))


def timed(function: Callable[..., Any], *arguments: Any, **options: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    outcome = function(*arguments, **options)
    return time.perf_counter() - start, outcome


def python(code: str, **variables: str) -> None:
    """Run code in a new process, with these environment variables."""
    subprocess.run([sys.executable, "-Pc", code], check=True, env=os.environ | variables)


def side_by_side(repeats: int, *functions: Callable[[], Any]) -> np.ndarray:
    """Median seconds of each function. They take turns, so that a busy moment hits them all."""
    return np.median([[timed(each)[0] for each in functions] for _ in range(repeats)], axis=0)


def three_lines() -> MixtureDensity:
    """Three crossing lines, each the likeliest on a third of [0, 1]."""
    means, gate = [[0, 4, -3], [4, -4, 6]], [[0, -3, -9], [0, 9, 18]]
    return MixtureDensity.from_params("y ~ x", means, [0.1, 0.25, 0.15], gate)


def sample(truth: MixtureDensity, n: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng([seed, n])
    return truth.simulate({"x": rng.random(n)}, seed=rng)


def real_data(name: str, folder: Path | None) -> pd.DataFrame | None:
    """One of the package's data sets, or else `name`.csv from the folder if it is there."""
    if name in datasets.names():
        return datasets.load(name)
    if folder and (path := folder / f"{name}.csv").exists():
        return pd.read_csv(path)
    return None


def show(title: str, rows: Any, digits: int = 3) -> None:
    table = pd.DataFrame(rows).to_string(index=False, float_format=f"{{:.{digits}f}}".format)
    print(f"\n{title}\n{table}", flush=True)


def save(figure: Any, folder: Path, name: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / f"{name}.png", dpi=110)


def peak_gb() -> float:
    """The most memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
