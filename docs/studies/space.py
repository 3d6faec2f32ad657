"""Partitioned fits: how many rows they mislabel, false cuts, and what they cost."""

from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from common import parser, peak_gb, run, show, timed
from scipy.optimize import linear_sum_assignment

from mixreg import MixtureRegression, select_model

CHANNELS, PLANE = "y0 + y1 + y2 ~ 1", ["r", "c"]


def grid(side: int) -> pd.DataFrame:
    return pd.DataFrame(np.indices((side, side)).reshape(2, -1).T / (side - 1), columns=PLANE)


def scene(side: int, seed: int) -> pd.DataFrame:
    """A slanted border, a disc and a wavy border, in three channels with unit noise."""
    data = grid(side)
    r, c = data["r"], data["c"]
    label = np.select(
        [r > 0.82 + 0.08 * np.sin(9 * c), np.hypot(r - 0.33, c - 0.68) < 0.2, r > 0.25 + 0.6 * c],
        [3, 2, 1],
    )
    means = np.array([[0, 0, 0], [2, 0, 0], [1, 1.7, 0], [1, 0.6, 1.6]])
    data[["y0", "y1", "y2"]] = np.random.default_rng([seed, 5]).normal(means[label])
    return data.assign(label=label)


def mislabelled(results: Any, data: pd.DataFrame) -> float:
    table = pd.crosstab(results.posterior().idxmax(axis=1), data["label"]).to_numpy()
    return 1 - table[linear_sum_assignment(table, maximize=True)].sum() / len(data)


def on_the_scene(side: int, seed: int, gate: str, largest: int) -> dict[str, Any]:
    data, options = scene(side, seed), {"gate": gate, "partition": PLANE}
    seconds, selection = timed(
        select_model, CHANNELS, data, k_components=range(1, largest + 1), **options
    )
    results = MixtureRegression.from_formula(CHANNELS, data, 4, **options).fit()
    return {
        "gate": gate,
        "mislabelled": mislabelled(results, data),
        "cells": len(results.cells),
        "dim": results.dim,
        "picks 4": selection.best.k_components == 4,
        "selection s": seconds,
    }


def beside_constant_weights(kind: str, seed: int, side: int) -> dict[str, Any]:
    rng = np.random.default_rng([seed, 6])
    if kind == "slopes":
        data, formula, k, partition = grid(side), "y ~ x", 2, PLANE
        data["label"] = (np.hypot(data["r"] - 0.45, data["c"] - 0.55) < 0.36).astype(int)
        data["x"] = rng.normal(size=len(data))
        data["y"] = rng.normal(np.array([0.5, 1.5])[data["label"]] * data["x"], 0.7)
    else:  # three regimes that recur, for 100 to 400 steps at a time
        formula, k, partition = "y ~ 1", 3, ["t"]
        label = np.repeat(
            np.cumsum(rng.integers(1, 3, side // 8)) % 3, rng.integers(100, 400, side // 8)
        )
        y = rng.normal(np.array([0, 1.5, 0.5])[label], np.array([0.7, 1, 2])[label])
        data = pd.DataFrame({"t": np.arange(len(y)), "y": y, "label": label})
    plain, cells = (
        mislabelled(
            MixtureRegression.from_formula(formula, data, k, gate="~ 1", partition=own).fit(), data
        )
        for own in (None, partition)
    )
    return {"data": kind, "constant weights": plain, "in cells": cells, "ratio": cells / plain}


def cells_in_noise(seed: int, rows: int, axes: int) -> dict[str, Any]:
    rng = np.random.default_rng([seed, 7])
    data = pd.DataFrame(rng.random((rows, axes))).add_prefix("c")
    y = rng.normal(3.0 * (rng.random(rows) < 0.4))
    model = MixtureRegression.from_formula("y ~ 1", data.assign(y=y), partition=list(data))
    return {"rows": rows, "coordinates": axes, "one cell": len(model.fit(effort=0.3).cells) == 1}


def _cost(side: int) -> dict[str, float]:
    data, seconds = scene(side, 0), {}
    MixtureRegression.from_formula(CHANNELS, scene(16, 0), partition=PLANE).fit(effort=0.1)
    for name, gate, partition in [
        ("plain s", "~ r + c", None),
        ("constant s", "~ 1", PLANE),
        ("logistic s", "~ r + c", PLANE),
    ]:
        model = MixtureRegression.from_formula(CHANNELS, data, 4, gate=gate, partition=partition)
        seconds[name], results = timed(model.fit)
    peak = peak_gb()
    return {"side": side} | seconds | {"peak GB": peak, "mislabelled": mislabelled(results, data)}


def main() -> None:
    given = parser(__doc__, ["scene", "others", "noise", "cost"]).parse_args()
    seeds, side = (range(1), 24) if given.quick else (range(10), 128)
    if "scene" in given.only:
        cases = [
            (side, seed, gate, 2 if given.quick else 6)
            for gate in ("~ 1", "~ r + c")
            for seed in seeds
        ]
        show(
            "The scene",
            pd.DataFrame(run(on_the_scene, cases, given.jobs)).groupby("gate").mean().reset_index(),
        )
    if "others" in given.only:
        cases = [(kind, seed, side) for kind in ("slopes", "series") for seed in seeds]
        table = pd.DataFrame(run(beside_constant_weights, cases, given.jobs))
        show("Mislabelled rows", table.groupby("data").mean().reset_index())
    if "noise" in given.only:
        sizes = [(200, 1), (200, 3), (1000, 2), (4000, 2)]
        cases = [(seed, *size) for size in sizes for seed in range(1 if given.quick else 200)]
        table = pd.DataFrame(run(cells_in_noise, cases, given.jobs))
        show(
            "Where position tells nothing",
            table.groupby(["rows", "coordinates"]).mean().reset_index(),
        )
    if "cost" in given.only and not given.quick:
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
            show("K = 4, each in a fresh process", list(fresh.map(_cost, [128, 256, 512])))


if __name__ == "__main__":
    main()
