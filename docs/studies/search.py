"""What the search makes of pure noise, of many columns and of many lines."""

from typing import Any

import numpy as np
import pandas as pd
from common import parser, run, show, timed

from mixreg import MixtureDensity, MixtureRegression, select_model


def covariates(rows: int, columns: int, rng: np.random.Generator) -> tuple[pd.DataFrame, str]:
    data = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return data, "y ~ " + " + ".join(data)


def pick_in_noise(seed: int, effort: float) -> int:
    """The K that BIC picks for 100 rows about one plane."""
    rng = np.random.default_rng([seed, 1])
    data, formula = covariates(100, 4, rng)
    data["y"] = data.sum(axis=1) + rng.normal(size=100)
    return select_model(formula, data, k_components=range(1, 6), effort=effort).best.k_components


def against_the_truth(formula: str, truth: MixtureDensity, data: Any, seed: int) -> dict[str, Any]:
    """The default search beside one climb from the true parameters."""
    model = MixtureRegression.from_formula(
        formula, truth.simulate(data, seed=seed), truth.k_components
    )
    model.fit(start_params=truth.params, maxiter=1)  # loads the kernels
    climbing, climbed = timed(model.fit, start_params=truth.params)
    searching, found = timed(model.fit)
    return {
        "seconds": searching,
        "over one climb": searching / climbing,
        "lead in llf": found.llf - climbed.llf,
    }


def wide(rows: int, columns: int, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng([seed, 2])
    data, formula = covariates(rows, columns, rng)
    means, gate = rng.normal(size=(2, columns + 1, 3))
    truth = MixtureDensity.from_params(formula, means / 3**seed, [1, 0.5, 1.5], 0.15 * gate)
    return against_the_truth(formula, truth, data, seed)


def lines(count: int, seed: int) -> dict[str, Any]:
    rng = np.random.default_rng([seed, 3])
    means = [np.arange(count), rng.normal(0, 0.1 * (1 + seed), count)]
    truth = MixtureDensity.from_params("y ~ x", means, [0.01] * count)
    return against_the_truth("y ~ x", truth, {"x": rng.random(count * 200 // 3)}, seed)


def main() -> None:
    given = parser(__doc__, ["noise", "wide", "lines"]).parse_args()
    seeds = range(1 if given.quick else 3)
    if "noise" in given.only:
        samples, rows = 2 if given.quick else 200, []
        for effort in [1] if given.quick else [1, 10]:
            picks = run(pick_in_noise, ((seed, effort) for seed in range(samples)), given.jobs)
            rows.append({"effort": effort, "share with K = 1": np.mean(np.equal(picks, 1))})
        show("Pure noise", rows)
    if "wide" in given.only:
        size = (500, 4) if given.quick else (20_000, 50)
        show("Many columns", [wide(*size, seed) for seed in seeds])
    if "lines" in given.only:
        show("Many lines", [lines(6 if given.quick else 30, seed) for seed in seeds])


if __name__ == "__main__":
    main()
