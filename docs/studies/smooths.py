"""Smooths: the coverage of bands, the size of tests, the choice of K, and time beside mgcv."""

import subprocess
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import HERE, parser, peak_gb, run, show, side_by_side, timed
from scipy import special

from mixreg import MixtureRegression, datasets, select_model

GRID = pd.DataFrame({"x": np.linspace(0.02, 0.98, 25), "z": 0.5})


def curves(x: np.ndarray, gap: float) -> np.ndarray:
    """(rows, 2). Without a gap they cross twice."""
    return np.column_stack([np.sin(2 * np.pi * x), gap + 0.6 - 3 * (x - 0.4) ** 2])


def weight(x: np.ndarray) -> np.ndarray:
    return special.expit(1.5 * np.cos(2 * np.pi * x))


def drawn(n: int, seed: int, gap: float = 0.0, upper: float | None = 0.5) -> pd.DataFrame:
    """`upper` is the second curve's weight, or None for one that bends. z has no effect."""
    rng = np.random.default_rng([n, seed])
    x, z = rng.random((2, n))
    second = rng.random(n) < (weight(x) if upper is None else upper)
    y = curves(x, gap)[np.arange(n), 1 * second] + 0.25 * rng.normal(size=n)
    return pd.DataFrame({"x": x, "z": z, "y": y, "count": rng.poisson(np.exp(curves(x, 0)[:, 0]))})


def covered(truth: np.ndarray, ends: np.ndarray) -> float:
    return float(np.mean((ends[..., 0] <= truth) & (truth <= ends[..., 1])))


def bands_and_tests(seed: int) -> dict[str, float]:
    x, one, two = GRID.x.to_numpy(), drawn(200, seed, upper=0), drawn(400, seed, 2.0, None)
    model = MixtureRegression.from_formula
    alone = model("y ~ s(x) + s(z)", one, 1).fit()
    counts = model("count ~ s(x) + s(z)", one, 1, family="poisson").fit()
    mixed = model("y ~ s(x) + s(z)", two, gate="~ s(x) + s(z)").fit()
    tests = mixed.smooth_table().pvalue < 0.05
    return {
        "band, one curve": covered(curves(x, 0)[:, 0], alone.get_prediction(GRID).conf_int()),
        "band, counts": covered(np.exp(curves(x, 0)[:, 0]), counts.get_prediction(GRID).conf_int()),
        "band, two curves": covered(
            curves(x, 2), mixed.get_prediction(GRID, "component_means").conf_int()
        ),
        "band, gate": covered(weight(x), mixed.get_prediction(GRID, "weights").conf_int()[:, 1]),
        "size, one curve": alone.smooth_table().pvalue["s(z)", 0] < 0.05,
        "size, counts": counts.smooth_table().pvalue["s(z)", 0] < 0.05,
        "size, two curves": tests["s(z)"].mean(),
        "size, gate": tests["gate: s(z)"].mean(),
    }


def picks(seed: int) -> dict[str, bool]:
    one, two = (
        select_model("y ~ s(x)", drawn(300, seed, upper=upper), k_components=range(1, 4)).best
        for upper in (0.0, 0.5)
    )
    return {
        "K = 1 about one curve": one.k_components == 1,
        "K = 2 about two": two.k_components == 2,
    }


def fitted(formula: str, data: pd.DataFrame, k: int, **options: str) -> float:
    return MixtureRegression.from_formula(formula, data, k, **options).fit().llf


def in_r(formula: str, data: pd.DataFrame, k: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder) / "rows.csv", index=False)
        command = ["Rscript", HERE / "smooths.R", path, formula, str(k)]
        return float(subprocess.run(command, check=True, capture_output=True).stdout)


def times() -> None:
    cases = [
        ("accel ~ s(times)", datasets.load("mcycle"), 1),
        ("y ~ s(x) + s(z)", drawn(400, 0, upper=0), 1),
        ("y ~ s(x, z)", drawn(1000, 0, upper=0), 1),
        ("y ~ s(x)", drawn(500, 0), 2),
    ]
    rows = []
    for case in cases:
        (ours,), theirs = side_by_side(5, partial(fitted, *case, gate="~ 1")), in_r(*case)
        rows.append(
            {"model": case[0], "K": case[2], "mixreg": ours, "R": theirs, "ratio": theirs / ours}
        )
    show("Seconds, against mgcv or ten starts of flexmix with mgcv", rows)


def scaling(sizes: list[int]) -> None:
    rows = []
    for n in sizes:
        rng = np.random.default_rng(1)
        data = drawn(n, 0, 2.0).assign(w=rng.random(n))
        data["y"] += np.cos(5 * data.w) + 5 * (rng.random(n) < 0.3) * (data.y > 1.3)
        seconds = timed(fitted, "y ~ s(x) + s(z) + s(w)", data, 3)[0]
        rows.append({"rows": n, "seconds": seconds, "peak GB": peak_gb()})
    show("Three smooths in three components", rows)


def main() -> None:
    options = parser(__doc__, ["bands", "picks", "times", "scaling"])
    options.add_argument("--samples", type=int, default=200)
    given = options.parse_args()
    seeds = [(seed,) for seed in range(2 if given.quick else given.samples)]
    for name, function in ("bands", bands_and_tests), ("picks", picks):
        if name in given.only:
            shares = pd.DataFrame(run(function, seeds, given.jobs)).astype(float).mean()
            show("Shares of the samples", shares.reset_index(name="share"))
    if "times" in given.only:
        times()
    if "scaling" in given.only:
        scaling([2000] if given.quick else [2000, 25_000, 50_000, 100_000])  # the first compiles


if __name__ == "__main__":
    main()
