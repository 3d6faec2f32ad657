"""The further laws: the choice of K, and time beside the Gaussian and beside R."""

import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import parser, run, show, timed
from scipy import stats
from scipy.special import expit

from mixreg import MixtureRegression, select_model

MEANS = np.array([[-0.5, 0.5], [1.5, -0.5]])  # intercept and slope, by component
DESIGNS: dict[str, dict[str, Any]] = {
    "ordinal": {"family": "ordinal", "groups": "id"},
    "beta": {"family": "beta"},
    "skew-normal": {"family": "skew-normal"},
    "cure": {"family": "weibull", "cure": True},
    "hurdle": {"family": "poisson", "hurdle": True},
    "random": {"family": "poisson", "groups": "id", "random": "~ 1"},
}


def simulated(design: str, n: int, seed: int) -> tuple[str, pd.DataFrame]:
    """The formula and the rows."""
    rng, size = np.random.default_rng(seed), 8 if "groups" in DESIGNS[design] else 1
    ids = np.arange(n) // size
    w, chance, effect = (
        own[ids] for own in (rng.normal(size=n), rng.random(n), rng.normal(size=n))
    )
    x, second = rng.uniform(-1, 1, n), chance < expit(w)
    means = MEANS + np.array([[1, 0], [1.5, 0]]) * (design in ("hurdle", "random"))
    means = means * (4 if design == "ordinal" else 1)
    eta, formula = (means[second * 1] * np.column_stack([1 + 0 * x, x])).sum(axis=1), "y ~ x"
    data, fixed = (
        pd.DataFrame({"x": x, "w": w, "id": ids}),
        rng.random(n) < 0.2 / (0.2 + 0.8 * (1 + np.exp(w))),
    )
    if design == "ordinal":
        data["y"] = np.digitize(eta / 2 + rng.logistic(size=n), [-1, 1, 3])
    elif design == "beta":
        data["y"] = rng.beta(40 * expit(eta), 40 * expit(-eta))
    elif design == "skew-normal":
        data["y"] = stats.skewnorm.rvs(3, eta, 0.4, random_state=rng)
    elif design == "hurdle":
        counts = stats.poisson.isf(rng.random(n) * -np.expm1(-np.exp(eta)), np.exp(eta))
        data["y"] = counts * ~fixed
    elif design == "random":
        data["y"] = rng.poisson(np.exp(eta + 0.3 * effect))
    else:
        time = np.where(fixed, np.inf, np.exp(eta) * rng.weibull(4, n))
        entry = rng.uniform(0, 0.4, n)
        end = entry + rng.uniform(0, 18, n)
        data = data.assign(y=np.minimum(time, end), event=time < end, entry=entry)[time > entry]
        formula = "survival(y, event, entry=entry) ~ x"
    return formula, data


def finds_k(design: str, seed: int) -> bool:
    formula, data = simulated(design, 800, seed)
    selection = select_model(
        formula, data, gate="~ w", k_components=range(1, 4), effort=0.2, **DESIGNS[design]
    )
    return selection.best.k_components == 2


def one_skewed_class(seed: int) -> bool:
    rng = np.random.default_rng(seed)
    x = rng.random(500)
    data = {"x": x, "y": stats.skewnorm.rvs(5, x, random_state=rng)}
    selection = select_model(
        "y ~ x", data, family=["gaussian", "skew-normal"], k_components=range(1, 4), effort=0.2
    )
    return selection.best.k_components == 1 and "skew[0]" in selection.best.params


def seconds(formula: str, data: Any, k: int = 2, **options: Any) -> tuple[float, float]:
    model = MixtureRegression.from_formula(formula, data, k, **options)
    model.fit(maxiter=1, effort=0.1)
    time, fit = timed(model.fit, n_jobs=1)
    return time, fit.llf


def in_r(package: str, call: str, data: pd.DataFrame) -> tuple[float, float]:
    """Seconds and llf of a call on the frame `d`; NaN where R or the package is absent."""
    if not shutil.which("Rscript"):
        return np.nan, np.nan
    with tempfile.TemporaryDirectory() as folder:
        data.to_csv(path := Path(folder, "d.csv"), index=False)
        code = (
            f"library({package}); d <- read.csv('{path.as_posix()}'); set.seed(1); "
            f"t <- system.time(m <- {call}); "
            "cat('\\n', t[1], if (is.list(m) && !is.null(m$llik)) m$llik else logLik(m))"
        )
        done = subprocess.run(["Rscript", "-e", code], capture_output=True, text=True, check=False)
    return (np.nan, np.nan) if done.returncode else tuple(map(float, done.stdout.split()[-2:]))


def times(n: int, peers: bool) -> None:
    data, rows = simulated("skew-normal", n, 0)[1], []
    data = data.assign(y=data.y + 2, count=np.round(3 * np.exp(data.y)), share=expit(data.y))
    gaussian = seconds("y ~ x", data)[0]
    laws = ["skew-normal", "weibull", "lognormal", "loglogistic", "inverse-gaussian", "skew-t"]
    laws += [stats.gumbel_r, stats.logistic, stats.johnsonsu]
    cases = [("y", law) for law in laws] + [("share", "beta"), ("count", "negative-binomial-1")]
    for response, law in cases if peers else cases[:1]:
        time = seconds(f"{response} ~ x", data, family=law)[0]
        rows.append(
            {
                "law": getattr(law, "name", law),
                "seconds": time,
                "over the Gaussian's": time / gaussian,
            }
        )
    show(f"K = 2 on {n} rows", rows)
    large = simulated("skew-normal", 10 * n, 0)[1]
    growth = seconds("y ~ x", large, family="skew-normal")[0] / rows[0]["seconds"]
    show("Ten times the rows", [{"skew-normal": growth}])
    shares, counts = (simulated(name, n, 0)[1] for name in ("beta", "random"))
    pairs = {
        "betamix": (
            seconds("y ~ x", shares, family="beta", gate="~ 1"),
            "betareg",
            "betamix(y ~ x, d, k = 2)",
            shares,
        ),
        "glmer": (
            seconds("y ~ x", counts, 1, **DESIGNS["random"]),
            "lme4",
            "glmer(y ~ x + (1 | id), d, poisson, nAGQ = 15)",
            counts,
        ),
    }
    names = "peer", "seconds", "llf", "its seconds", "its llf"
    show(
        "Beside R",
        [
            dict(zip(names, (name, *ours, *(in_r(*call) if peers else (np.nan,) * 2)), strict=True))
            for name, (ours, *call) in pairs.items()
        ],
    )


def main() -> None:
    options = parser(__doc__, ["choice", "skew", "times"])
    options.add_argument("--selections", type=int, default=40)
    given = options.parse_args()
    selections = 1 if given.quick else given.selections
    if "times" in given.only:
        times(200 if given.quick else 2000, not given.quick)
    if "choice" in given.only:
        for design in list(DESIGNS)[: 2 if given.quick else None]:
            picks = run(finds_k, [(design, seed) for seed in range(selections)], given.jobs)
            show("K = 2", [{"design": design, "BIC finds K": np.mean(picks)}])
    if "skew" in given.only:
        picks = run(one_skewed_class, [(seed,) for seed in range(selections)], given.jobs)
        show("One skewed class", [{"picked": np.mean(picks)}])


if __name__ == "__main__":
    main()
