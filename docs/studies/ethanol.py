"""The talk's example: the fit, its density, the slope and the jump, and the picks over seeds."""

import pandas as pd
from common import parser, run, save, show

from mixreg import ModelSelection, datasets, select_model

CRITERIA = ["bic", "slope", "jump", "aic"]


def select(seed: int, prior: str | None = None) -> ModelSelection:
    data = datasets.load("ethanol")
    return select_model("NOx ~ E", data, k_components=range(1, 13), prior=prior, seed=seed)


def one_seed(seed: int, prior: str | None) -> dict[str, float]:
    selection = select(seed, prior)
    picks = {name: selection.best_by(name).k_components for name in CRITERIA}
    return picks | {
        "minimal slope": selection.kappa["slope"] / 2,
        "llf at K = 4": selection.results[3].llf,
    }


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--prior", choices=["auto", "weak"], help="for the picks over seeds")
    given, selection = options.parse_args(), select(0)
    save(selection.best.plot(), given.out, "ethanol-fit")
    save(selection.best.plot_density(), given.out, "ethanol-density")
    save(selection.plot(), given.out, "ethanol-selection")
    seeds = [(seed, given.prior) for seed in range(2 if given.quick else 100)]
    table = pd.DataFrame(run(one_seed, seeds, given.jobs))
    counts = table[CRITERIA].apply(pd.Series.value_counts).fillna(0).astype(int)
    show("Seeds on which each criterion picks each K", counts.reset_index(names="K"))
    quantiles = table.drop(columns=CRITERIA).quantile([0, 0.02, 0.5, 1], interpolation="lower")
    show("Over the seeds", quantiles.reset_index(names="quantile"))


if __name__ == "__main__":
    main()
