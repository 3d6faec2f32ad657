"""On the straight design: how often intervals cover, and how often the test rejects a true K."""

import numpy as np
import pandas as pd
from common import parser, run, sample, show

from mixreg import MixtureDensity, MixtureRegression, datasets, select_model

# The straight design, with its components in the order of a fit.
TRUTH = MixtureDensity.from_params("y ~ x", [[0.6, 8], [0.4, -15]], [0.4, 0.3], [[0, 7], [0, -15]])
EFFORT = 0.2  # the test is valid at any effort, since real and simulated rows get the same search


def covered(seed: int) -> pd.Series:
    results = MixtureRegression.from_formula(
        "y ~ x", datasets.simulate("straight", seed=seed)
    ).fit()
    lower, upper = results.conf_int().to_numpy().T
    hits = TRUTH.params.between(lower, upper).astype(float)
    new = sample(TRUTH, 200, seed)
    band = results.get_prediction(new).summary_frame(alpha=0.1)
    hits["90% prediction interval"] = new["y"].between(band.obs_ci_lower, band.obs_ci_upper).mean()
    regions, y = results.get_distribution(new).hdr(0.9), new[["y"]].to_numpy()
    hits["90% region"] = ((regions[..., 0] <= y) & (y <= regions[..., 1])).any(axis=1).mean()
    return hits


def p_value(k: int, n_boot: int, seed: int) -> float:
    truth = TRUTH if k == 2 else MixtureDensity.from_params("y ~ x", [[0.6], [0.4]], [0.4])
    selection = select_model(
        "y ~ x", sample(truth, 200, seed), k_components=k, seed=seed, effort=EFFORT
    )
    return selection.lr_test(k, n_boot, seed=seed).pvalue


def main() -> None:
    given = parser(__doc__, ["coverage", "test"]).parse_args()
    if "coverage" in given.only:
        seeds = [(seed,) for seed in range(5 if given.quick else 2000)]
        shares = pd.DataFrame(run(covered, seeds, given.jobs)).mean()
        show("Coverage; 95% intervals for the parameters", shares.reset_index(name="share"), 4)
    if "test" in given.only:
        samples, rows = 2 if given.quick else 300, []
        for k in 1, 2:
            cases = [(k, 2 if given.quick else 39, seed) for seed in range(samples)]
            values = np.array(run(p_value, cases, given.jobs))
            rows.append({"true K": k, "rejected": np.mean(values <= 0.05), "mean p": values.mean()})
        show("The test at the 5% level, n = 200", rows)


if __name__ == "__main__":
    main()
