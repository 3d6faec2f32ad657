"""Growth mixtures: the pick, predictions from a history, and the cost of many groups."""

import resource

import numpy as np
import pandas as pd
from common import parser, run, show, timed

from mixreg import MixtureRegression, select_model

OPTIONS = {"groups": "id", "gate": "~ 1", "random": "~ t", "covariance": "tied"}
TRUTH = pd.Series(
    {"mean[0].Intercept": 1, "mean[0].t": 0.2, "mean[1].Intercept": 3, "mean[1].t": 1.4}
)


def panel(subjects: int, waves: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng([seed, 16])
    lines = TRUTH.to_numpy().reshape(2, 2)[(rng.random(subjects) < 0.4).astype(int)]
    lines = lines + rng.multivariate_normal([0, 0], [[0.5, 0.05], [0.05, 0.1]], subjects)
    who, t = np.divmod(np.arange(subjects * waves), waves)
    return pd.DataFrame(
        {"id": who, "t": t, "y": rng.normal(lines[who, 0] + lines[who, 1] * t, 0.5)}
    )


def trial(seed: int) -> pd.Series:
    data = panel(200, 6, seed)
    past, last = data[data.t < 5], data[data.t == 5]
    selection = select_model("y ~ t", past, k_components=range(1, 4), effort=0.3, **OPTIONS)
    results = selection.results[1]
    lower, upper = results.get_distribution(last, history=past).interval(0.9)
    found = {
        "K = 2": selection.best.k_components == 2,
        "history": last.y.between(lower, upper).mean(),
    }
    return pd.Series(found, dtype=float)


def main() -> None:
    given = parser(__doc__, ["size", "simulation"]).parse_args()
    if "size" in given.only:
        rows = []
        for groups in (100, 200) if given.quick else (100, 10_000, 100_000):
            data = panel(groups, 10, 0)
            seconds = timed(
                lambda data=data: MixtureRegression.from_formula("y ~ t", data, **OPTIONS).fit()
            )[0]
            memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            rows.append({"groups": groups, "seconds": seconds, "peak GB": memory})
        show("Many groups", rows[1:])  # the first loaded the kernels
    if "simulation" in given.only:
        trials = run(trial, [(seed,) for seed in range(2 if given.quick else 500)], given.jobs)
        show("Shares of the samples", pd.DataFrame(trials).mean().reset_index())


if __name__ == "__main__":
    main()
