"""Coverage for each family and under survey weights; speed beside flexmix and at a million rows."""

import json
import resource
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
from common import HERE, parser, real_data, run, show, side_by_side, timed
from scipy.special import expit

from mixreg import MixtureRegression, select_model

EFFORT = 0.2  # the simulated designs have one optimum
TRUTH = pd.Series(
    {
        "mean[0].Intercept": -0.8,
        "mean[0].x": 0.4,
        "mean[1].Intercept": 1.0,
        "mean[1].x": -0.3,
        "gate[1].x": 1.0,
    }
)
# By design: its response, its options, and a draw given the linear predictor.
DESIGNS = {
    "poisson": (
        "y",
        {"family": "poisson", "exposure": "n"},
        lambda r, z: r.poisson(10 * np.exp(z)),
    ),
    "negative-binomial": (
        "y",
        {"family": "negative-binomial", "exposure": "n"},
        lambda r, z: r.poisson(r.gamma(8, 10 * np.exp(z) / 8)),
    ),
    "binomial": (
        "y",
        {"family": "binomial", "trials": "n"},
        lambda r, z: r.binomial(10, expit(1.0 * z)),
    ),
    "gamma": ("y", {"family": "gamma"}, lambda r, z: r.gamma(6, np.exp(z) / 6)),
    "zero-inflated": (
        "y",
        {"family": "poisson", "exposure": "n", "zero_inflated": True},
        lambda r, z: r.poisson(10 * np.exp(z)) * (r.random(len(z)) > 0.25),
    ),
    "censored": ("censored(y, left=-1.1, right=1.4)", {}, lambda r, z: r.normal(z, 0.4)),
    "gaussian": ("y", {}, lambda r, z: r.normal(z, 0.4)),
}


def simulated(design: str, rows: int, rng: np.random.Generator) -> pd.DataFrame:
    x = rng.uniform(-1, 1, rows)
    predictor = np.where(rng.random(rows) < expit(x), 1 - 0.3 * x, 0.4 * x - 0.8)
    return pd.DataFrame(
        {"x": x, "n": 10, "y": DESIGNS[design][2](rng, predictor), "mean": predictor}
    )


def model(design: str, data: pd.DataFrame, k: int = 2, **more: str) -> MixtureRegression:
    response, options, _ = DESIGNS[design]
    return MixtureRegression.from_formula(f"{response} ~ x", data, k, **options, **more)


def covered(design: str, seed: int) -> pd.Series:
    rng, more = np.random.default_rng([seed, 14]), {}
    if design in DESIGNS:
        data = simulated(design, 800, rng)
    else:  # rows above their mean are likelier to be sampled
        data = simulated("gaussian", 2400, rng)
        data["w"] = np.where(data.y > data["mean"], 1.5, 5.0)
        data, more = (
            data[rng.random(len(data)) < 1 / data.w],
            {"sample_weight": "w"} if design == "weighted" else {},
        )
    results = model(design if design in DESIGNS else "gaussian", data, **more).fit(effort=EFFORT)
    return ((results.params - TRUTH) / results.bse)[TRUTH.index].abs() < 1.959964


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
    fits = []
    for design in ("gaussian", "poisson"):
        data = simulated(design, rows, np.random.default_rng(0))
        fits.append(lambda design=design, data=data: model(design, data, 3).fit())
    gaussian, poisson = side_by_side(3, *fits)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return {"Poisson over Gaussian": poisson / gaussian, "peak GB": memory}


def main() -> None:
    options = parser(__doc__, ["large", "coverage", "weights", "flexmix"])
    options.add_argument("--data", type=Path, help="a folder with the other data sets, as CSV")
    given = options.parse_args()
    seeds = range(2 if given.quick else 500)
    if "large" in given.only:
        show("Many rows", [large(200 if given.quick else 1_000_000)])
    if "coverage" in given.only:
        table = {
            design: pd.DataFrame(
                run(covered, [(design, seed) for seed in seeds], given.jobs)
            ).mean()
            for design in [*list(DESIGNS)[:-1], "weighted", "unweighted"]
        }
        show("Covered", pd.DataFrame(table).T.reset_index())
    if "weights" in given.only:
        picks = run(pick_under_weights, [(seed,) for seed in seeds[:100]], given.jobs)
        show("Uninformative weights", [{"share with K = 1": np.mean(np.equal(picks, 1))}])
    if "flexmix" in given.only:
        table = pd.DataFrame(beside_flexmix(given.data, 12 if given.quick else None))
        show("Beside flexmix", table)
        show("In all", [table.iloc[:, 2:].sum()])


if __name__ == "__main__":
    main()
