"""KL risk against K, and the K that each criterion picks, over many samples of each design."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from common import parser, run, sample, save, show, three_lines

from mixreg import MixtureDensity, datasets, select_model
from mixreg.divergences import kl
from mixreg.exceptions import CalibrationError

CRITERIA = {"slope": "Slope", "jump": "Jump", "bic": "BIC", "aic": "AIC"}
COLOURS = {"slope": "#CC79A7", "jump": "#E69F00", "bic": "#D55E00", "aic": "#0072B2"}
GRID = {"x": (np.arange(200) + 0.5) / 200}  # the midpoint rule for x uniform on [0, 1]

# Name: true density, rows, largest K, samples. Add a line to study a design of your own.
STUDIES = {
    "straight-2000": (datasets.true_density("straight"), 2000, 20, 100),
    "straight-10000": (datasets.true_density("straight"), 10_000, 20, 30),
    "curved-2000": (datasets.true_density("curved"), 2000, 20, 50),
    "curved-10000": (datasets.true_density("curved"), 10_000, 20, 30),
    "three-1000": (three_lines(), 1000, 15, 100),
}


def one_sample(truth: MixtureDensity, n: int, largest: int, seed: int) -> pd.DataFrame:
    """One row per K: its dim and risk, whether each criterion picks it, and the minimal slope."""
    selection = select_model(
        "y ~ x", sample(truth, n, seed), k_components=range(1, largest + 1), prior=None
    )
    table = selection.table.set_index("k_components")[["dim"]]
    table["risk"] = [float(kl(truth, fit, GRID)) for fit in selection.results]
    for name in CRITERIA:
        try:
            table[name] = table.index == selection.best_by(name).k_components
        except CalibrationError:
            table[name] = False
    return table.assign(seed=seed, minimal_slope=selection.kappa.get("slope", np.nan) / 2)


def report(name: str, n: int, table: pd.DataFrame) -> None:
    by_k = table.groupby("k_components")[["risk", "dim"]].mean()
    k, samples = by_k["risk"].idxmin(), table["seed"].nunique()
    best, slope = by_k.loc[k], table["minimal_slope"].median()
    rows = []
    for criterion, title in CRITERIA.items():
        picks = table[table[criterion]]
        risk = picks["risk"].mean()
        rows.append(
            {
                "criterion": title,
                f"share at K = {k}": (picks.index == k).sum() / samples,
                "mean K": np.mean(picks.index),
                "risk x 1000": 1000 * risk,
                "over the best K's": risk / best["risk"],
                "over its dim/2n": risk / (best["dim"] / 2 / n),
            }
        )
    error = table.loc[[k], "risk"].sem()
    show(
        f"{name}, {samples} samples: median minimal slope {slope:.2f}; best K {k}, with risk "
        f"{best['risk']:.5f} (s.e. {error:.5f}) against dim/2n = {best['dim'] / 2 / n:.5f}",
        rows,
        2,
    )


def draw_risk(ax: plt.Axes, n: int, table: pd.DataFrame) -> None:
    by_k = table.groupby("k_components")
    mean = by_k["risk"].mean()
    low, high = (by_k["risk"].quantile(level) for level in (0.25, 0.75))
    ax.fill_between(mean.index, low, high, color="0.88", label="Quartiles")
    ax.plot(mean, "o-", color="0.15", markersize=3, label="Mean risk")
    ax.plot(by_k["dim"].mean() / 2 / n, ":", color="0.15", label="dim / 2n")
    for criterion in "slope", "bic":
        risk = table.loc[table[criterion], "risk"].mean()
        ax.axhline(risk, color=COLOURS[criterion], ls="--", label=f"{CRITERIA[criterion]}'s pick")
    ax.set(yscale="log", ylabel="KL risk")


def draw_picks(ax: plt.Axes, n: int, table: pd.DataFrame) -> None:
    shares = table.groupby("k_components")[list(CRITERIA)].mean()
    for place, (criterion, title) in enumerate(CRITERIA.items()):
        left = shares.index + 0.21 * (place - 1.5)
        ax.bar(left, shares[criterion], 0.21, color=COLOURS[criterion], label=title)
    ax.set(ylabel="Share of samples", ylim=(0, 1))


def main() -> None:
    options = parser(__doc__, STUDIES)
    options.add_argument("--samples", type=int, help="in place of each study's own number")
    given, tables = options.parse_args(), {}
    for name in given.only:
        truth, n, largest, samples = STUDIES[name]
        if given.quick:
            n, largest, samples = n // 20, 3, 1
        cases = [(truth, n, largest, seed) for seed in range(given.samples or samples)]
        tables[name] = n, pd.concat(run(one_sample, cases, given.jobs))
        report(name, *tables[name])
    lines = len(tables) // 2 + 1  # with a panel to spare for the legend
    for file, draw in ("risk", draw_risk), ("picks", draw_picks):
        figure, axes = plt.subplots(lines, 2, figsize=(9, 2.8 * lines), layout="constrained")
        for ax, (name, (n, table)) in zip(axes.flat, tables.items(), strict=False):
            draw(ax, n, table)
            ax.set(title=f"{name.split('-')[0].capitalize()}, n = {n:,}", xlabel="Components K")
            ax.set_xticks(range(2, table.index.max() + 1, 2))
            ax.spines[["top", "right"]].set_visible(False)
        for ax in axes.flat[len(tables) :]:
            ax.set_axis_off()
        axes.flat[-1].legend(*axes.flat[0].get_legend_handles_labels(), loc="center", frameon=False)
        save(figure, given.out, file)


if __name__ == "__main__":
    main()
