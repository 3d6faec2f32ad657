"""On the straight design: how often the bootstrap test rejects a true K."""

import numpy as np
from common import parser, run, sample, show

from mixreg import MixtureDensity, select_model

# The straight design, with its components in the order of a fit.
TRUTH = MixtureDensity.from_params("y ~ x", [[0.6, 8], [0.4, -15]], [0.4, 0.3], [[0, 7], [0, -15]])
EFFORT = 0.2  # the test is valid at any effort, since real and simulated rows get the same search


def p_value(k: int, n_boot: int, seed: int) -> float:
    truth = TRUTH if k == 2 else MixtureDensity.from_params("y ~ x", [[0.6], [0.4]], [0.4])
    selection = select_model(
        "y ~ x", sample(truth, 200, seed), k_components=k, seed=seed, effort=EFFORT
    )
    return selection.lr_test(k, n_boot, seed=seed).pvalue


def main() -> None:
    given = parser(__doc__).parse_args()
    samples, rows = 2 if given.quick else 300, []
    for k in 1, 2:
        cases = [(k, 2 if given.quick else 39, seed) for seed in range(samples)]
        values = np.array(run(p_value, cases, given.jobs))
        rows.append({"true K": k, "rejected": np.mean(values <= 0.05), "mean p": values.mean()})
    show("The test at the 5% level, n = 200", rows)


if __name__ == "__main__":
    main()
