"""A series over the probabilities of its states, against time."""

from typing import Any

import numpy as np
import pandas as pd

from ..._formula.encoding.timeline import TIME
from ..._inference.fitted.chain_density import chain_of
from ..._inference.fitted.estimate import Estimate
from ..._membership.chain.chain import KINDS
from ..._model.sample import PERIOD, SERIES, Sample
from ..._support.checks import listed, one_of
from ..._support.types import Data
from .canvas import INK, colour, dots, panels, text
from .fit_plots import legend_entry


def _series_and_times(
    estimate: Estimate, data: Data | None, rows: Sample
) -> tuple[pd.Index, pd.Index]:
    timeline = chain_of(estimate.density, "plot_regimes").timeline
    if data is None:
        series = rows.columns[SERIES]
        labels = pd.Index(timeline.labels)[series]
        phases = np.array(timeline.ends)[series] % timeline.clock.step
        ticks = rows.columns[PERIOD] * timeline.clock.step + phases
    else:
        places = timeline.placed(estimate.recipes.frame(data))
        labels, ticks = places.labels[places.series], places.ticks
    times = timeline.clock.times(ticks)
    return labels, times.to_timestamp() if isinstance(times, pd.PeriodIndex) else times


def _draw_means(ax: Any, times: pd.Index, y: np.ndarray, chances: np.ndarray) -> None:
    """Of a panel: the mean response at each time, among the rows of each state."""
    weights = chances * ~np.isnan(y)[:, None]
    totals = pd.DataFrame(weights * np.nan_to_num(y)[:, None], times).groupby(level=0).sum()
    means = totals / pd.DataFrame(weights, times).groupby(level=0).sum()
    for k in means:
        ax.plot(means.index, means[k], color=colour(k), marker="o" if len(means) < 40 else None)


def draw(
    estimate: Estimate, data: Data | None, kind: str, response: str | None, series: Any
) -> Any:
    density = chain_of(estimate.density, "plot_regimes")
    name = density.responses[0] if response is None else response
    j = list(density.responses).index(one_of(name, "response", density.responses))
    chances, rows = density.posteriors(estimate.rows(data), kind=one_of(kind, "kind", KINDS))
    labels, times = _series_and_times(estimate, data, rows)
    shown = ~np.isnan(chances[:, 0])
    if series is not None:
        if not (shown & (labels == series)).any():
            raise ValueError(f"series must be one of {listed(labels.unique())}; got {series!r}.")
        shown &= labels == series
    if not shown.any():
        raise ValueError("The data have no complete row to plot.")
    chosen = np.flatnonzero(shown)[times[shown].argsort()]
    times, y, chances = times[chosen], rows.y[chosen, j], chances[chosen]
    count = labels[chosen].nunique()

    figure, axes = panels(2, 1, (7.6, 4.8), sharex=True, height_ratios=[2, 1])
    top, bottom = axes[:, 0]
    colours = [colour(k) for k in range(chances.shape[1])]
    if count > 1:
        _draw_means(top, times, y, chances)
    else:
        top.plot(times, y, color=INK, linewidth=0.6, alpha=0.6, zorder=1)
        for k, shade in enumerate(colours):
            likeliest = chances.argmax(axis=1) == k
            top.scatter(times[likeliest], y[likeliest], color=shade, **dots(len(y)))
    if levels := estimate.recipes.levels.get(name):
        top.set_yticks(list(levels), [text(str(level)) for level in levels.values()])
    means = pd.DataFrame(chances, times).groupby(level=0).mean()
    entries = [legend_entry(estimate, k) for k in means]
    bottom.stackplot(means.index, means.T, colors=colours, labels=entries, linewidth=0, alpha=0.85)
    top.set(ylabel=text(name) + (", mean in each state" if count > 1 else ""))
    bottom.set(
        xlabel=text(density.timeline.column or TIME),
        ylabel=f"{kind.capitalize()}\n"
        + (f"share of {count} series" if count > 1 else "probability"),
        ylim=(0, 1),
    )
    if times.dtype.kind == "i":
        bottom.locator_params(axis="x", integer=True)
    figure.legend(title="State", loc="outside right upper", frameon=False, alignment="left")
    return figure
