"""The weak prior, profile intervals and the bootstrap of a selection, in simulation."""

from typing import Any

import numpy as np
import pandas as pd
from common import parser, run, sample, show, timed

from mixreg import MixtureDensity, MixtureRegression, datasets, select_model
from mixreg.divergences import kl

GRID = {"x": (np.arange(200) + 0.5) / 200}
FORMULAS = {"straight": "y ~ x", "curved": "y ~ x + I(x**2)"}
# On 60 rows, this gate separates the two lines in about half the samples.
STEEP = MixtureDensity.from_params("y ~ x", [[0, 4], [1, -1]], [0.2, 0.2], [[0, -26], [0, 52]])
# On 500 rows, BIC finds the second line in about half the samples.
FAINT = MixtureDensity.from_params("y ~ x", [[0, 0.1], [1, 2.05]], [0.25, 0.25], [[0, -3], [0, 4]])
POINTS = pd.DataFrame({"x": [0.1, 0.5, 0.9]})


def holds(intervals: Any, values: Any) -> np.ndarray:
    ends = np.asarray(intervals)
    return (ends[..., 0] <= values) & (values <= ends[..., 1])


def covered(fit: Any, truth: MixtureDensity, method: str | None = None) -> pd.Series:
    """By mean and gate coefficient, where component 1 takes over as x grows."""
    fit = fit.relabel([0, 1] if fit.params["gate[1].x"] > 0 else [1, 0])
    inside = pd.Series(holds(fit.conf_int(method=method), truth.params), truth.params.index)
    return inside.filter(regex="mean|gate")


def with_and_without(design: str, n: int, seed: int) -> dict[str, float]:
    truth = datasets.true_density(design)
    data = sample(truth, n, seed)
    plain, weak = (
        MixtureRegression.from_formula(FORMULAS[design], data, gate="~ x", prior=own).fit(
            effort=0.3
        )
        for own in (None, "weak")
    )
    return {
        "largest shift, in errors": ((weak.params - plain.params) / plain.bse).abs().max(),
        "risk x 1000": 1000 * float(kl(truth, plain, GRID)),
        "with the prior": 1000 * float(kl(truth, weak, GRID)),
        "coverage": covered(plain, truth).mean(),
        "under the prior": covered(weak, truth).mean(),
        "by its profiles": covered(weak, truth, "profile").mean(),
    }


def beside_a_step(seed: int) -> dict[str, float]:
    fit = MixtureRegression.from_formula("y ~ x", sample(STEEP, 60, seed)).fit(effort=0.3)
    usual, profiles = (covered(fit, STEEP, method) for method in (None, "profile"))
    return {
        "separated": fit.bse.isna().any(),
        "default": usual.mean(),
        "profile": profiles.mean(),
        "profile, gate alone": profiles.filter(like="gate").mean(),
    }


def after_a_choice(seed: int, n_boot: int) -> dict[str, float]:
    data = sample(FAINT, 500, seed)
    seconds, selection = timed(select_model, "y ~ x", data, k_components=range(1, 4))
    resampling, again = timed(selection.bootstrap, n_boot, seed=seed, n_jobs=1)
    above, below = (FAINT.predict(data.assign(x=data.x + step)) for step in (1e-5, -1e-5))
    effect, found = (above - below).mean() / 2e-5, {"K = 2": selection.best.k_components == 2}
    for name, own in {"plain": selection.best, "bootstrap": again}.items():
        ends = own.get_prediction(POINTS).conf_int()
        found[f"mean, {name}"] = holds(ends, FAINT.predict(POINTS)).mean()
        found[f"effect, {name}"] = holds(own.get_margeff().conf_int(), effect).mean()
    return found | {"time over the selection's": resampling / seconds}


def main() -> None:
    options = parser(__doc__, ["prior", "profiles", "choice"])
    options.add_argument("--samples", type=int, default=500)
    given = options.parse_args()
    seeds = range(3 if given.quick else given.samples)
    if "prior" in given.only:
        rows = []
        for design, n in [(d, n) for d in FORMULAS for n in (100, 500, 2000)][
            : 1 if given.quick else 6
        ]:
            some = seeds[: 50 if n == 2000 else None]
            table = pd.DataFrame(run(with_and_without, [(design, n, s) for s in some], given.jobs))
            shift = table.iloc[:, :1].max()
            rows.append({"design": design, "n": n, "samples": len(some), **table.mean(), **shift})
        show("The weak prior", rows)
    if "profiles" in given.only:
        table = pd.DataFrame(run(beside_a_step, [(seed,) for seed in seeds], given.jobs))
        show("Coverage beside a steep gate", [table.mean()])
    if "choice" in given.only:
        cases = [(seed, 10 if given.quick else 200) for seed in seeds]
        show(
            "Coverage after a choice of K",
            [pd.DataFrame(run(after_a_choice, cases, given.jobs)).mean()],
        )


if __name__ == "__main__":
    main()
