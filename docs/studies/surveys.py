"""Selections: how steady they are, their time by size, and the cost of reading a fit."""

import json
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import HERE, SMALL_FIT, parser, peak_gb, python, run, show, side_by_side, timed

from mixreg import MixtureRegression, datasets, fit_ensemble, select_model

WAGES = "np.log(wage) ~ experience + I(experience**2) + education"
WAGES += " + ethnicity + smsa + region + parttime"


def steadiness(formula: str, data: pd.DataFrame, prior: str | None) -> dict[str, Any]:
    selections = [select_model(formula, data, prior=prior, seed=seed) for seed in range(3)]
    same = len({own.best.k_components for own in selections}) == 1
    return {
        "same K": same,
        "same fit": same and np.ptp([own.best.bic for own in selections]) < 2,
        "same slope pick": len({own.best_by("slope").k_components for own in selections}) == 1,
        "finite errors": all(own.best.bse.notna().all() for own in selections),
    }


def by_size(n: int, columns: int) -> dict[str, Any]:
    """Three planes, with a gate in the first covariate."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n, columns))
    classes = np.digitize(2 * x[:, 0] + rng.logistic(size=n), [-1, 1])
    y = (x * rng.normal(size=(3, columns))[classes]).sum(axis=1) + 2 * classes + rng.normal(size=n)
    data = pd.DataFrame(x).add_prefix("x").assign(y=y)
    times = {
        f"K = 1 to {k}": timed(select_model, "y ~ .", data, k_components=range(1, k + 1))[0]
        for k in (4, 12)
    }
    return {"rows": n, "covariates": columns} | times


def reading(quick: bool) -> None:
    data = datasets.simulate("curved", 200 if quick else 3000)
    law = fit_ensemble("y ~ x", data[:500], effort=0.1 if quick else 1).get_distribution(data)
    calls = {
        "cdf": partial(law.cdf, data.y),
        "crps": partial(law.crps, data.y),
        "interval": law.interval,
    }
    show(
        f"An ensemble on {len(data)} rows, in seconds",
        [{name: timed(own)[0] for name, own in calls.items()}],
    )
    rows = datasets.simulate("curved", 2000 if quick else 100_000)
    law = MixtureRegression.from_formula("y ~ x", data, 3).fit().get_distribution(rows)
    cdf, ppf = side_by_side(3, partial(law.cdf, rows.y), partial(law.ppf, 0.9))
    show("Quantiles", [{"ppf over cdf": ppf / cdf}])
    times = []
    for level in (100, 1e6):
        counts = data[:1000].assign(
            y=lambda d, level=level: np.random.default_rng(0).poisson(
                level * (1 + d.component + d.x)
            )
        )
        fit = MixtureRegression.from_formula("y ~ x", counts, family="poisson").fit(effort=0.2)
        law = fit.get_distribution()
        times.append(side_by_side(1, partial(law.crps, counts.y), law.modes, fit.plot_density))
    show(
        "Counts near a million, over those near 100",
        [dict(zip(("crps", "modes", "plot"), times[1] / times[0], strict=True))],
    )


def waits(checkout: Path, wages: Path | None) -> dict[str, float]:
    """The seconds that this checkout takes to compile, and to select, beyond those of starting."""
    with tempfile.TemporaryDirectory() as empty:
        seconds = partial(timed, python, PYTHONPATH=str(checkout), NUMBA_CACHE_DIR=empty)
        first, later = seconds(SMALL_FIT)[0], seconds(SMALL_FIT)[0]
        if not wages:
            return {"compile": first - later}
        call = f"mixreg.select_model({WAGES!r}, pd.read_csv({str(wages)!r}))"
        selecting = seconds(f"import numpy as np, pandas as pd, mixreg; {call}")[0]
    return {"compile": first - later, "wages": selecting - later}


def main() -> None:
    options = parser(__doc__, ["size", "reading", "wages", "steadiness"])
    options.add_argument("--wages", type=Path, help="CPS1988 of the R package AER, as CSV")
    options.add_argument(
        "--cases", type=Path, help="JSON: the formula and CSV name of each case beside it"
    )
    options.add_argument("--against", type=Path, help="another checkout, to time beside this one")
    given = options.parse_args()
    if given.against:
        own, other = (pd.Series(waits(at, given.wages)) for at in (HERE.parents[1], given.against))
        table = pd.DataFrame({"this": own, "other": other, "ratio": other / own})
        show("Seconds beside another checkout", table.reset_index(names="work"), 2)
    select_model("NOx ~ E", datasets.load("ethanol"), k_components=2)  # compiles
    if "size" in given.only:
        sizes = [(200, 1)] if given.quick else [(n, d) for n in (1000, 30_000) for d in (2, 10)]
        show("Seconds of a selection", [by_size(*size) for size in sizes], 1)
    if "reading" in given.only:
        reading(given.quick)
    if "wages" in given.only and given.wages:
        found = [
            timed(select_model, WAGES, pd.read_csv(given.wages), seed=seed) for seed in range(5)
        ]
        rows = [
            {"seconds": time, "K": own.best.k_components, "BIC": own.best.bic}
            for time, own in found
        ]
        show(f"Wages, in {peak_gb():.2f} GB", rows, 1)
    for prior in ("auto", None) if "steadiness" in given.only and given.cases else ():
        listed = json.loads(given.cases.read_text())
        cases = [
            (own["formula"], pd.read_csv(given.cases.with_name(f"{own['data']}.csv")), prior)
            for own in listed
        ]
        show(f"prior={prior}", [pd.DataFrame(run(steadiness, cases, given.jobs)).mean()])


if __name__ == "__main__":
    main()
