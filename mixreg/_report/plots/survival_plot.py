"""Fitted survival curves over Kaplan and Meier's."""

from typing import Any

import numpy as np
import pandas as pd
from statsmodels.duration.survfunc import SurvfuncRight

from ..._observation.survival import SURVIVAL
from ..._support.checks import check_limit
from .canvas import INK, colour, panels, text
from .fit_plots import legend_entry
from .plot_data import PlotData

_AVERAGED_ROWS = 500
_GRID = 150


def _kaplan_meier(shown: PlotData, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sample = shown.sample.take(rows)
    time, upper = shown.observation.ends(sample)
    entry = sample.columns.get("entry")
    start = 0.0 if entry is None else entry.min()
    found = SurvfuncRight(time, np.isfinite(upper), entry, freq_weights=shown.weights[rows])
    chances = np.append(1.0, found.surv_prob)
    return np.concatenate([[start], found.surv_times, [time.max()]]), np.append(
        chances, chances[-1]
    )


def draw(shown: PlotData, by: str | None, ax: Any) -> Any:
    estimate = shown.estimate
    recipes = shown.estimate.recipes
    if SURVIVAL not in recipes.options:
        raise ValueError("plot_survival needs a survival(time, event) response. Use plot_density.")
    codes = np.zeros(len(shown.weights), dtype=int)
    strata = [None]
    if by is not None:
        if shown.data is None:
            column = estimate.source.setup.designs.training.per_row(by, "by")
        else:
            column = recipes.frame(shown.data).aligned(by, "by")[shown.complete]
        codes, strata = pd.factorize(column, sort=True)
        check_limit("levels", len(strata), f"by={by!r}", "Cut it into classes with pd.qcut.")
    own_figure = ax is None
    ax = ax or panels(1, 1, (6.8, 4.2))[1][0, 0]
    for j, stratum in enumerate(strata):
        rows = np.flatnonzero(codes == j)
        times, chances = _kaplan_meier(shown, rows)
        some = rows[:: len(rows) // _AVERAGED_ROWS + 1]
        grid = np.linspace(times[0], times[-1], _GRID)
        mixtures = shown.fitted.take(some)
        each = mixtures.stacked(lambda laws, at=grid: laws.sf(at[:, None, None]), 1)  # type: ignore[misc]
        weights = mixtures.weights * shown.weights[some]
        curves = (each * weights).sum(axis=2)
        shade = INK if by is None else colour(j)
        ax.step(times, chances, where="post", color=shade, alpha=0.45, linewidth=1)
        label = "Fitted" if by is None else text(str(stratum))
        ax.plot(grid, curves.sum(axis=1) / curves[0].sum(), color=shade, label=label)
        for k in range(mixtures.k if by is None and mixtures.k > 1 else 0):
            entry = legend_entry(estimate, k)
            ax.plot(
                grid,
                curves[:, k] / curves[0, k],
                "--",
                color=colour(k),
                linewidth=1,
                label=f"Component {entry}" if k < estimate.density.layout.k else entry.capitalize(),
            )
    ax.step([], [], color=INK, alpha=0.45, linewidth=1, label="Kaplan\N{EN DASH}Meier")
    ax.set(xlabel=text(shown.responses[0]), ylabel="Probability of no event yet", ylim=(0, 1.03))
    beside = {"loc": "upper left", "bbox_to_anchor": (1, 1)} if own_figure else {}
    ax.legend(title=by and text(by), frameon=False, alignment="left", **beside)
    return ax.figure
