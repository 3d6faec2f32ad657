"""The true model's mean KL risk beside dim/2n, on more samples than a sweep over K can afford."""

import pandas as pd
from common import parser, run, sample, show
from risk import GRID

from mixreg import MixtureRegression, datasets
from mixreg.divergences import kl


def one_sample(n: int, seed: int) -> dict[str, float]:
    truth = datasets.true_density("straight")
    fit = MixtureRegression.from_formula("y ~ x", sample(truth, n, seed), 2, prior=None).fit()
    return {"rows": n, "risk over dim/2n": float(kl(truth, fit, GRID)) / (fit.dim / 2 / n)}


def main() -> None:
    given = parser(__doc__).parse_args()
    sizes, samples = ([200], 2) if given.quick else ([2000, 10_000], 1000)
    cases = [(n, seed) for n in sizes for seed in range(samples)]
    ratios = pd.DataFrame(run(one_sample, cases, given.jobs)).groupby("rows")["risk over dim/2n"]
    show("Straight design, K = 2: risk over dim/2n", ratios.agg(["mean", "sem"]).reset_index())


if __name__ == "__main__":
    main()
