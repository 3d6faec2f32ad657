"""The talk's four starts and the default one, each given the same time.

A start is run with one seed after another until the time is up, and keeps its best sound fit.
Fits that end after that do not count, except the first.
"""

import time
from itertools import count

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import parser, run, save, show, timed

from mixreg import MixtureRegression, datasets

INITS = ["auto", "lines", "cluster", "small-em", "random"]
CASES = {
    "Ethanol, K = 4": ("NOx ~ E", datasets.load("ethanol"), 4),
    "Motorcycle, K = 4": ("accel ~ times", datasets.load("mcycle"), 4),
    "Straight, K = 2": ("y ~ x", datasets.simulate("straight"), 2),
    "Curved, K = 5": ("y ~ x", datasets.simulate("curved"), 5),
    "Curved, K = 8": ("y ~ x", datasets.simulate("curved"), 8),
    "Crabs, K = 4": ("FL ~ RW + CL + CW + BD", datasets.load("crabs"), 4),
}
DEFAULT_FITS = 2.5  # the time allowed, in default fits


def best_within(model: MixtureRegression, init: str, seconds: float, repeat: int) -> float:
    end, best = time.perf_counter() + seconds, np.nan
    for attempt in count():
        results = model.fit(init=init, seed=100_000 * repeat + attempt)
        late = time.perf_counter() > end
        if results.status != "degenerate" and not (late and attempt):
            best = np.fmax(best, results.llf)
        if late:
            break
    return best


def one_repeat(case: str, repeat: int, fits: float) -> list[dict[str, object]]:
    model = MixtureRegression.from_formula(*CASES[case], prior=None)
    model.fit(effort=0.01)  # loads the kernels
    seconds = fits * timed(model.fit, seed=repeat)[0]
    return [
        {"case": case, "init": init, "llf": best_within(model, init, seconds, repeat)}
        for init in INITS
    ]


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--repeats", type=int, default=30)
    given = options.parse_args()
    names, repeats = (list(CASES)[:1], 1) if given.quick else (list(CASES), given.repeats)
    fits = 0.0 if given.quick else DEFAULT_FITS
    found = run(one_repeat, [(name, r, fits) for name in names for r in range(repeats)], given.jobs)
    table = pd.DataFrame([row for rows in found for row in rows])
    cells = table.groupby(["case", "init"])["llf"].agg(
        lambda llf: (
            f"{llf.mean():.2f} ({llf.std():.2f})"
            + f" [{llf.isna().sum()}]" * bool(llf.isna().any())
        )
    )
    title = "Mean llf (standard deviation) [runs without a sound fit]"
    show(title, cells.unstack().loc[names, INITS].reset_index())

    lines = -(-len(names) // 2)
    figure, axes = plt.subplots(lines, 2, figsize=(9, 2.2 * lines), layout="constrained")
    for ax, name in zip(axes.flat, names, strict=False):
        own = table[table["case"] == name]
        for place, init in enumerate(INITS):
            llf = own.loc[own["init"] == init, "llf"]
            heights = place + np.linspace(-0.25, 0.25, len(llf))
            ax.scatter(llf, heights, 10, "#0072B2", alpha=0.5, linewidths=0)
            ax.scatter(llf.mean(), place, 250, "#D55E00", marker="|")
        low, high = own["llf"].agg(["min", "max"])
        margin = 0.05 * (high - low) + 0.2
        ax.set(title=name, xlabel="Log-likelihood", xlim=(low - margin, high + margin))
        ax.set_yticks(range(len(INITS)), INITS)
        ax.ticklabel_format(axis="x", useOffset=False)
        ax.locator_params(axis="x", nbins=5)
        ax.invert_yaxis()
        ax.spines[["top", "right"]].set_visible(False)
    save(figure, given.out, "starts")


if __name__ == "__main__":
    main()
