"""On real data: the optima reached, and held-out log densities, beside flexmix's.

The figures in reference/ come from flexmix 2.3-20. Cases whose data are neither in the package
nor in the folder given by --data are left out.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import HERE, parser, real_data, run, show

from mixreg import MixtureRegression, fit_ensemble, select_model

SLACK = 0.1  # in llf


def optima(case: dict[str, Any], data: pd.DataFrame) -> dict[str, Any]:
    model = MixtureRegression.from_formula(
        case["formula"], data, case["K"], gate=case["gate"], prior=None
    )
    fits = [model.fit(seed=seed) for seed in range(5)]
    llf = np.array([fit.llf if fit.status == "ok" else -np.inf for fit in fits])
    reached = {name: int((llf >= case[name] - SLACK).sum()) for name in ("flexmix", "best_known")}
    return {name: case[name] for name in ("data", "formula", "K")} | {"fits": len(llf)} | reached


def held_out(case: dict[str, Any], data: pd.DataFrame, effort: float) -> dict[str, Any]:
    folds, best, average, ensemble = np.arange(len(data)) % 5, [], [], []
    options = {"gate": case["gate"], "k_components": range(1, 7), "effort": effort}
    for fold in range(5):
        known, new = data[folds != fold], data[folds == fold]
        selection = select_model(case["formula"], known, **options)
        best += list(selection.best.logpdf(new))
        average += list(selection.average().logpdf(new))
        stacked = fit_ensemble(case["formula"], known, gate=case["gate"], effort=effort)
        ensemble += list(stacked.logpdf(new))
    scores = {"best": best, "average": average, "ensemble": ensemble}
    leads = {name: np.mean(own) - case["flexmix"] for name, own in scores.items()}
    return {name: case[name] for name in ("data", "formula", "flexmix")} | leads


def cases(name: str, folder: Path | None, quick: bool) -> list[tuple[Any, ...]]:
    listed = json.loads((HERE / "reference" / f"{name}.json").read_text())
    pairs = [(case, real_data(case["data"], folder)) for case in listed]
    return [pair for pair in pairs if pair[1] is not None][: 1 if quick else None]


def main() -> None:
    options = parser(__doc__, ["optima", "held_out"])
    options.add_argument("--data", type=Path, help="a folder with the other data sets, as CSV")
    given = options.parse_args()
    if "optima" in given.only:
        table = pd.DataFrame(run(optima, cases("optima", given.data, given.quick), given.jobs))
        show("Fits that reach each reference", table)
        show("In all", [table[["fits", "flexmix", "best_known"]].sum()])
    if "held_out" in given.only:
        effort, listed = (
            0.1 if given.quick else 1.0,
            cases("held_out_density", given.data, given.quick),
        )
        found = run(held_out, [(*case, effort) for case in listed], given.jobs)
        table = pd.DataFrame(found)
        show("Held-out log density: flexmix's, and mixreg's lead over it", table)
        show("The lead", table.loc[:, "best":].agg(["mean", "min"]).reset_index())


if __name__ == "__main__":
    main()
