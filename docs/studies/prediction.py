"""fit_ensemble beside published figures and NGBoost, its costs, and terms="lasso".

--uci is a folder with NAME.csv and NAME.splits.json, the test rows of each standard split. --small
is a JSON list of cases with "data" and "formula", whose files are in the folder --data. The parts
that need these, or NGBoost from PyPI, are left out without them.
"""

import json
from concurrent.futures import ProcessPoolExecutor
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import patsy
from common import parser, peak_gb, run, show, timed
from threadpoolctl import threadpool_limits

from mixreg import MixtureDensity, MixtureRegression, fit_ensemble, select_model

# From Table 1 of arXiv:2405.09536: NGBoost's negative log density, the best one, NGBoost's RMSE.
PUBLISHED = {
    "concrete": (3.04, 2.83, 5.06),
    "energy": (0.60, 0.53, 0.46),
    "kin8nm": (-0.49, -1.24, 0.16),
    "power": (2.79, 2.60, 3.79),
    "yacht": (0.20, 0.16, 0.50),
}


def one_split(folder: Path, name: str, split: int) -> dict[str, Any]:
    data = pd.read_csv(folder / f"{name}.csv")
    new = data.iloc[json.loads((folder / f"{name}.splits.json").read_text())[split]]
    seconds, ensemble = timed(fit_ensemble, "y ~ .", data.drop(index=new.index))
    law, y = ensemble.get_distribution(new), new["y"].to_numpy()
    return {
        "data": name,
        "nll": -law.logpdf(y).mean(),
        "rmse": np.sqrt(np.mean((law.mean() - y) ** 2)),
        "90% covers": np.mean(np.abs(law.cdf(y) - 0.5) < 0.45),
        "seconds": seconds,
    }


def uci(given: Any) -> None:
    cases = [(given.uci, name, split) for name in given.sets for split in range(given.splits)]
    table = pd.DataFrame(run(one_split, cases, given.jobs)).groupby("data")
    published = pd.DataFrame(PUBLISHED, ["NGBoost nll", "best nll", "NGBoost rmse"]).T
    show(
        "Standard splits", table.mean().assign(se=table["nll"].sem()).join(published).reset_index()
    )


def beside_ngboost(case: dict[str, Any], folder: Path) -> dict[str, Any]:
    """On five folds. NGBoost has its defaults, or stops early on a fifth of the training rows."""
    from ngboost import NGBRegressor

    data = pd.read_csv(folder / f"{case['data']}.csv").head(600)
    y, x = (np.asarray(own) for own in patsy.dmatrices(case["formula"], data))
    folds, logs = np.random.default_rng(0).permutation(len(data)) % 5, []
    for new in (folds == fold for fold in range(5)):
        own = [fit_ensemble(case["formula"], data[~new]).logpdf(data[new])]
        for options in {}, {"early_stopping_rounds": 30, "validation_fraction": 0.2}:
            peer = NGBRegressor(verbose=False, random_state=0, **options).fit(x[~new], y[~new, 0])
            law = peer.pred_dist(x[new], max_iter=peer.best_val_loss_itr)
            own.append(law.logpdf(y[new, 0]))
        logs.append(own)
    ours, default, stopped = np.hstack(logs).mean(axis=1)
    return {"data": case["data"], "lead": ours - default, "over early stopping": ours - stopped}


def small(given: Any) -> None:
    cases = [(case, given.data) for case in json.loads(given.small.read_text())]
    table = pd.DataFrame(run(beside_ngboost, cases, given.jobs))
    show("Lead over NGBoost in held-out log density", table)
    show("In all", table.drop(columns="data").agg(["mean", "median", "min"]).reset_index())


def _costs(folder: Path) -> dict[str, float]:
    from ngboost import NGBRegressor

    data = pd.read_csv(folder / "concrete.csv")
    fit_ensemble("y ~ x0", data.head(50), effort=0.1)  # loads the kernels
    with threadpool_limits(1):
        ours, ensemble = timed(fit_ensemble, "y ~ .", data)
        peer = NGBRegressor(n_estimators=2000, verbose=False)
        theirs = timed(peer.fit, data.drop(columns="y").to_numpy(), data["y"].to_numpy())[0]
    new = data.sample(100_000, replace=True, random_state=0)
    predicting = timed(ensemble.predict, new)[0]
    ensemble.logpdf(new)
    peak = peak_gb()
    return {"fit s": ours, "NGBoost s": theirs, "predict 100,000 s": predicting, "peak GB": peak}


def costs(given: Any) -> None:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        show("On concrete, one core", [fresh.submit(_costs, given.uci).result()])


def five_matter(seed: int, rows: int, columns: int) -> dict[str, Any]:
    """Two or three components, whose slopes may cancel; two of the five are in the gate."""
    rng, k = np.random.default_rng([seed, 4]), 2 + seed % 2
    x = rng.normal(size=(6 * rows, columns))
    x[:, 1:] = 0.8 * x[:, 1:] + 0.6 * x[:, :-1] * (seed % 3 == 0)
    x = pd.DataFrame(x).add_prefix("x")
    names = rng.choice(x.columns, 5, replace=False)
    in_means = 5 if seed % 4 < 2 else 3
    formula, gate = "y ~ " + " + ".join(names[:in_means]), "~ " + " + ".join(names[3:])
    means = rng.choice([-1, 1], (in_means + 1, k)) * rng.uniform(0.5, 2, (in_means + 1, k))
    truth = MixtureDensity.from_params(
        formula, means, rng.uniform(0.2, 1, k), rng.normal(size=(3, k)), gate=gate
    )
    data = truth.simulate(x, seed=rng).drop(columns="component")
    known, new = data[:rows], data[rows:]
    seconds, selection = timed(select_model, "y ~ .", known, terms="lasso")
    oracle = MixtureRegression.from_formula(formula, known, k, gate=gate).fit()
    gap = oracle.logpdf(new).mean() - selection.best.logpdf(new).mean()
    return {"K": k, "picked": selection.best.k_components, "behind by": gap, "seconds": seconds}


def lasso(given: Any) -> None:
    cases = [(0, 150, 8)] if given.quick else [(seed, 1000, 200) for seed in range(20)]
    show("The lasso against the true terms", run(five_matter, cases, given.jobs))


def main() -> None:
    options = parser(__doc__, ["uci", "small", "costs", "lasso"])
    for name in ("--uci", "--small", "--data"):
        options.add_argument(name, type=Path)
    options.add_argument("--sets", nargs="+", choices=PUBLISHED, default=list(PUBLISHED))
    options.add_argument("--splits", type=int, default=20)
    given, peer = options.parse_args(), find_spec("ngboost")
    needs = {uci: given.uci, small: given.small and peer, costs: given.uci and peer, lasso: True}
    for part, at_hand in needs.items():
        if part.__name__ in given.only and at_hand:
            part(given)


if __name__ == "__main__":
    main()
