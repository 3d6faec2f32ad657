"""How often the intervals for effects, weights and boundaries cover, and test_equal rejects."""

import numpy as np
import pandas as pd
from common import parser, run, sample, show, timed

from mixreg import MixtureDensity, MixtureRegression, datasets, summary_wide

POINTS = {"x": [0.3, 0.5, 0.7]}
EFFORT = 0.2  # these designs have one optimum


def fitted(data: pd.DataFrame, k: int):
    return MixtureRegression.from_formula("y ~ x", data, k).fit(effort=EFFORT)


def effects(seed: int) -> dict[str, float]:
    truth = MixtureDensity.from_params("y ~ x", [[0, 2], [1, 3]], [0.3, 0.5], [[0, -2], [0, 4]])
    data = sample(truth, 500, seed)
    results, covered = fitted(data, 2), {}
    for which in ("mean", "var", "weights", "component_means"):
        above, below = (truth.predict({"x": data.x + step}, which) for step in (1e-5, -1e-5))
        slope = np.ravel((above - below).mean() / 2e-5)
        lower, upper = results.get_margeff(which).conf_int().to_numpy().T
        covered[f"effect on {which}"] = np.mean((lower < slope) & (slope < upper))
    for which in ("weights", "component_means"):
        ends, value = (
            results.get_prediction(POINTS, which).conf_int(),
            truth.predict(POINTS, which).to_numpy(),
        )
        covered[which] = np.mean((ends[..., 0] < value) & (value < ends[..., 1]))
    return covered


def boundaries(seed: int, k: int, steepness: float, rows: int) -> float:
    """The share of the k - 1 true boundaries that an interval holds."""
    places, order = np.arange(1, k) / k, np.arange(k)
    gate = steepness * np.array([-np.cumsum([0, *places]), order])
    means = [2.0 * (order % 2) + order, np.ones(k)]
    truth = MixtureDensity.from_params("y ~ x", means, [0.04] * k, gate)
    found = fitted(sample(truth, rows, seed), k).boundaries("x")
    if len(found) != k - 1:
        return 0.0
    return np.mean((found.ci_lower < places) & (places < found.ci_upper))


def rejects(seed: int) -> bool:
    truth = MixtureDensity.from_params("y ~ x", [[0, 3], [1, 1]], [0.3, 0.5], [[0, -1], [0, 2]])
    return fitted(sample(truth, 500, seed), 2).test_equal("x").pvalue < 0.05


def costs(rows: int) -> list[dict]:
    data = datasets.simulate("curved", rows)
    fitted(data[:300], 3).summary()  # loads the kernels
    fitting, results = timed(MixtureRegression.from_formula("y ~ x", data, 3).fit)
    calls = {
        "the errors, on first use": lambda: results.bse,
        "get_margeff": results.get_margeff,
        "get_margeff, weights": lambda: results.get_margeff("weights"),
        "get_margeff, var": lambda: results.get_margeff("var"),
        "get_prediction, weights": lambda: results.get_prediction(which="weights").summary_frame(),
        "expect": lambda: results.get_distribution().expect(np.exp),
        "boundaries": lambda: results.boundaries("x"),
        "classification_table": results.classification_table,
        "profile": results.profile,
        "relabel": lambda: results.relabel([2, 0, 1]).bse,
        "start_labels": lambda: results.model.fit(start_labels=data.x // 0.34),
        "wald_test_terms": results.wald_test_terms,
        "summary_wide": lambda: summary_wide(results),
    }
    return [
        {"call": name, "over the fit": timed(call)[0] / fitting} for name, call in calls.items()
    ]


def main() -> None:
    given = parser(__doc__, ["effects", "boundaries", "test", "costs"]).parse_args()
    seeds = [(seed,) for seed in range(3 if given.quick else 500)]
    if "effects" in given.only:
        show("Covered", pd.DataFrame(run(effects, seeds, given.jobs)).mean().reset_index())
    if "boundaries" in given.only:
        designs = [(2, 10.0, 300), (2, 1e6, 100), (4, 40.0, 300), (4, 1e6, 100)]
        shares = [
            np.mean(run(boundaries, [s + own for s in seeds[:300]], given.jobs)) for own in designs
        ]
        show(
            "Boundaries",
            pd.DataFrame(designs, columns=["K", "slope", "rows"]).assign(covered=shares),
        )
    if "test" in given.only:
        rejected = run(rejects, [(seed,) for seed in range(2 * len(seeds))], given.jobs)
        show("test_equal", [{"rejected": np.mean(rejected)}])
    if "costs" in given.only:
        show("Costs", costs(1000 if given.quick else 100_000))


if __name__ == "__main__":
    main()
