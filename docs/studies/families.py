"""Counts and proportions: speed beside flexmix and at a million rows. BIC under survey weights."""

import json
import resource
import shutil
import subprocess
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import HERE, parser, real_data, run, show, side_by_side, timed
from scipy import special

from mixreg import MixtureRegression, select_model


def simulated(family: str, rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, rows)
    line = np.where(rng.random(rows) < special.expit(x), 1 - 0.3 * x, 0.4 * x - 0.8)
    y = rng.poisson(10 * np.exp(line)) if family == "poisson" else rng.normal(line, 0.4)
    return pd.DataFrame({"x": x, "y": y})


def pick_under_weights(seed: int) -> int:
    rng = np.random.default_rng([seed, 15])
    data = pd.DataFrame(
        {"x": rng.random(500), "w": rng.exponential(size=500)}
    )  # a design effect of 2
    data["y"] = data.x + rng.normal(size=500)
    return select_model(
        "y ~ x", data, sample_weight="w", k_components=range(1, 4)
    ).best.k_components


def beside_flexmix(folder: Path | None, count: int | None) -> list[dict]:
    rows = []
    for case in json.loads((HERE / "reference/families.json").read_text())[:count]:
        if (data := real_data(case["data"], folder)) is None:
            continue
        ours = MixtureRegression.from_formula(case["formula"], data, case["K"], **case["options"])
        ours.fit(effort=0.01)  # loads the kernels
        row = {"data": case["data"], "K": case["K"]}
        for name, effort in (("seconds", 1.0), ("at effort 0.2", 0.2)):
            row[name], results = timed(ours.fit, effort=effort)
            row[f"lead, {name}"] = results.llf - case["llf"]
        if shutil.which("Rscript") and count is None:
            command = ["Rscript", str(HERE / "families.R"), json.dumps(case)]
            row["flexmix"] = float(subprocess.check_output(command, input=data.to_csv(), text=True))
        rows.append(row)
    return rows


def large(rows: int) -> dict:
    def fit(family: str, data: pd.DataFrame) -> None:
        MixtureRegression.from_formula("y ~ x", data, 3, family=family).fit()

    fits = [partial(fit, family, simulated(family, rows)) for family in ("gaussian", "poisson")]
    gaussian, poisson = side_by_side(3, *fits)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return {"Poisson over Gaussian": poisson / gaussian, "peak GB": memory}


def main() -> None:
    options = parser(__doc__, ["large", "weights", "flexmix"])
    options.add_argument("--data", type=Path, help="a folder with the other data sets, as CSV")
    given = options.parse_args()
    seeds = range(2 if given.quick else 100)
    if "large" in given.only:
        show("Many rows", [large(200 if given.quick else 1_000_000)])
    if "weights" in given.only:
        picks = run(pick_under_weights, [(seed,) for seed in seeds], given.jobs)
        show("Uninformative weights", [{"share with K = 1": np.mean(np.equal(picks, 1))}])
    if "flexmix" in given.only:
        table = pd.DataFrame(beside_flexmix(given.data, 12 if given.quick else None))
        show("Beside flexmix", table)
        show("In all", [table.iloc[:, 2:].sum()])


if __name__ == "__main__":
    main()
