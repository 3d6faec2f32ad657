"""Plots of one fit."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..._inference.fitted.estimate import Estimate
from ..._mixtures.univariate import MOST_PROBED
from ..._support.checks import listed, probability
from ..tables.fit_summary import share_text, short_name
from .canvas import INK, Axes, colour, dots, panels, plt, text
from .plot_data import PlotData

_VISIBLE_WEIGHT = 0.05  # a mean curve is drawn where its component has at least this weight
_LISTED_COUNTS = 500  # over a wider range, regions of counts are read from the plot's grid too


def response_axes(
    shown: PlotData, ax: Axes | None, *, weights: bool = False
) -> tuple[Any, list[Any]]:
    """A panel for each response, and one for the weights."""
    if ax is not None:
        if len(shown.responses) > 1:
            raise ValueError(f"With ax, name the response= to draw: {listed(shown.responses)}.")
        return ax.figure, [ax]
    count = len(shown.responses)
    heights = [3.6 if count == 1 else 2.5] * count + ([1.2] if weights else [])
    figure, axes = panels(
        len(heights),
        1,
        (6.8, sum(heights) + 0.4),
        sharex=bool(shown.numeric),
        height_ratios=heights,
    )
    return figure, list(axes[:, 0])


def finish(shown: PlotData, axes: Sequence[Any], own_figure: bool, title: str | None) -> None:
    beside = (
        {"loc": "upper left", "bbox_to_anchor": (1, 1)} if own_figure else {"fontsize": "small"}
    )
    axes[0].legend(title=title, frameon=False, alignment="left", **beside)
    if shown.caption:
        axes[0].set_title(text(shown.caption), loc="left", fontsize="small", wrap=True)
    if shown.numeric:
        axes[-1].set_xlabel(text(shown.x_name))


def span(y: np.ndarray, margin: float) -> tuple[float, float]:
    room = margin * (np.ptp(y) or 1.0)
    return y.min() - room, y.max() + room


def _grid(shown: PlotData, low: float, high: float) -> np.ndarray:
    """Values that the response can take."""
    grid = np.linspace(low, high, 900)
    return np.unique(grid.round().clip(0)) if shown.fitted.discrete else grid


def count_edges(first: float, last: float, bars: int) -> np.ndarray:
    """Of about so many bars over these counts. Zero always has its own."""
    step = np.ceil((last - first + 1) / bars)
    start = max(first, 1)
    return np.append([0] * int(first == 0), np.arange(start, last + step + 1, step)) - 0.5


def _histogram(shown: PlotData, name: str, ax: Axes) -> np.ndarray:
    """Returns a grid over the response."""
    y = shown.adjusted(name, by_component=False)
    discrete = shown.fitted.discrete
    bins = int(np.clip(1.5 * len(y) ** 0.5, 8, 60))
    ax.set(xlabel=text(name), ylabel="Probability" if discrete else "Density")
    edges = count_edges(y.min(), y.max(), bins) if discrete else np.histogram_bin_edges(y, bins)
    # A mass at zero or beyond a bound has no density, but keeps its share of the rows.
    lower, upper = shown.observation.ends(shown.sample)
    open_ended = np.isinf(upper - lower)
    weights = shown.weights * ~(open_ended | ((y == 0) & shown.fitted.two_part))
    heights = np.histogram(y, edges, weights=weights)[0] / shown.weights.sum() / np.diff(edges)
    ax.stairs(heights, edges, color="0.55")
    return _grid(shown, *span(y, 0.1))


def legend_entry(estimate: Estimate, k: int) -> str:
    return f"{text(short_name(estimate, k))} ({share_text(estimate, k, 0)})"


def ellipses(
    shown: PlotData, laws: Any, y: Mapping[str, np.ndarray], pair: tuple[str, str], ax: Axes
) -> None:
    """The rows, and each component's ellipse at two scale units about its mean in the first row."""
    angles = np.linspace(0, 2 * np.pi, 200)
    both = [list(shown.y).index(name) for name in pair]
    for k in range(len(shown.estimate.components)):
        members = shown.labels == k
        ax.scatter(y[pair[0]][members], y[pair[1]][members], color=colour(k), **dots(len(members)))
        ring = np.zeros((2, 0))
        if k < len(laws.roots):
            root = np.linalg.cholesky(laws.roots[k, both] @ laws.roots[k, both].T)
            ring = 2 * laws.stretch[k, 0] * root @ [np.cos(angles), np.sin(angles)]
            ring += laws.means[k, 0, both, None]
        ax.plot(*ring, color=colour(k), label=legend_entry(shown.estimate, k))


def _clusters(shown: PlotData, ax: Axes | None) -> Any:
    """Two responses without a covariate."""
    ax = ax or panels(1, 1, (6.8, 4.4))[1][0, 0]
    first, second = shown.responses[:2]
    y = {name: shown.adjusted(name, by_component=True) for name in (first, second)}
    ellipses(shown, shown.mixtures.parts[0], y, (first, second), ax)
    ax.set(xlabel=text(first), ylabel=text(second))
    return ax.figure, [ax]


def _curves(shown: PlotData, name: str, ax: Axes) -> None:
    mixtures = shown.mixtures.marginal(list(shown.y).index(name))
    y, label = shown.rescaled(name)
    weights = np.exp(mixtures.log_weights)
    if not shown.numeric:
        grid = _histogram(shown, name, ax)
        heights = weights * np.exp(mixtures.component_logpdf(grid[:, None, None])[..., 0])
        for k, height in enumerate(heights):
            ax.plot(
                grid,
                height,
                ".-" if mixtures.discrete else "-",
                color=colour(k),
                label=legend_entry(shown.estimate, k),
            )
        return
    for k in range(mixtures.k, len(shown.estimate.components)):  # noise has no curve
        members = shown.labels == k
        entry = legend_entry(shown.estimate, k)
        ax.scatter(shown.x[members], y[members], color=colour(k), label=entry, **dots(len(y)))
    for k, weight in enumerate(weights):
        members = shown.labels == k
        visible = weight >= min(_VISIBLE_WEIGHT, weight.max() / 2)
        ax.scatter(shown.x[members], y[members], color=colour(k), **dots(len(y)))
        mean = np.where(visible, mixtures.means[k, :, 0], np.nan)
        ax.plot(shown.grid, mean, color=colour(k), label=legend_entry(shown.estimate, k), zorder=3)
    ax.set(ylabel=text(label), ylim=span(y, 0.07))


def components(shown: PlotData, ax: Axes | None) -> Any:
    if not shown.numeric and len(shown.responses) > 1:
        figure, axes = _clusters(shown, ax)
    else:
        figure, axes = response_axes(shown, ax, weights=bool(shown.numeric))
        for name, panel in zip(shown.responses, axes, strict=False):
            _curves(shown, name, panel)
    if shown.numeric and ax is None:
        for k, log_weight in enumerate(shown.mixtures.log_weights):
            axes[-1].plot(shown.grid, np.exp(log_weight), color=colour(k))
        axes[-1].set(ylabel="Weight", ylim=(-0.05, 1.05), yticks=[0, 0.5, 1])
        figure.align_ylabels()
    finish(shown, axes, ax is None, "Component")
    return figure


def _height_that_holds(heights: np.ndarray, mass: float) -> np.ndarray:
    """For log densities (grid, rows): the one in each row above which they sum to `mass`."""
    ranked = -np.sort(-heights, axis=0)
    places = np.count_nonzero(np.cumsum(np.exp(ranked), axis=0)[:-1] < mass, axis=0)
    return ranked[places, np.arange(len(places))]


def _bands(shown: PlotData, name: str, levels: Sequence[float], ax: Axes) -> None:
    law = shown.section.marginal(name)
    y, label = shown.rescaled(name, by_component=False)
    shades = plt.get_cmap("Blues")(np.linspace(0.18, 0.65, len(levels)))
    # The exact regions of an ensemble would take minutes, and the grid tells their heights too.
    on_grid = shown.fitted.k > MOST_PROBED and not (shown.fitted.discrete or shown.fitted.two_part)
    on_grid |= shown.fitted.discrete and np.ptp(y) > _LISTED_COUNTS
    regions = [np.array(law.interval(level)) if on_grid else law.hdr(level) for level in levels]
    if shown.numeric:
        low, high = span(y, 0.25)
        low = max(low, np.nanmin(regions[0]))
        high = min(high, np.nanmax(regions[0]))
        grid = np.linspace(*span(np.array([low, high, y.min(), y.max()]), 0.03), 900)
    else:
        grid = _histogram(shown, name, ax)
    counts = shown.fitted.discrete
    heights = law.logpdf((grid.round() if counts else grid)[:, None])
    for level, region, shade in zip(levels, regions, shades, strict=True):
        if on_grid:
            level_height = _height_that_holds(heights, level / (grid[1] - grid[0]))
        else:
            ends = region.reshape(len(region), -1).T
            ends[(ends == 0) & shown.fitted.two_part] = np.nan  # a mass has no height
            level_height = np.fmin.reduce(law.logpdf(ends), axis=0) - 1e-9
        excess = np.clip(heights - np.nan_to_num(level_height, nan=np.inf), -50, 50)
        style = {"color": shade, "linewidth": 0, "label": f"{100 * level:g}% region"}
        if shown.numeric:
            ax.contourf(shown.grid, grid, excess, [0, 51], colors=[shade])
            ax.fill_between([], [], **style)
        else:
            ax.fill_between(grid, np.exp(heights[:, 0]), where=excess[:, 0] >= 0, zorder=0, **style)
    if not shown.numeric:
        ax.plot(grid, np.exp(heights[:, 0]), color=INK, label="Density")
        return
    ax.plot(shown.grid, law.mean(), color=colour(1), linewidth=1.2, label="Mean")
    ax.scatter(shown.x, y, color=INK, zorder=3, **dots(5 * len(y)))
    ax.set(ylabel=text(label), ylim=grid[[0, -1]], xlim=span(shown.x, 0.015))


def density(shown: PlotData, levels: Sequence[float], ax: Axes | None) -> Any:
    levels = sorted((probability(level, "levels") for level in np.ravel(levels)), reverse=True)
    if not levels or not len(shown.section):
        raise ValueError("levels must hold at least one probability.")
    if shown.estimate.lead.layout.specification.categorical:
        raise ValueError("Levels have probabilities, and no density. Use plot or plot_items.")
    figure, axes = response_axes(shown, ax)
    for name, panel in zip(shown.responses, axes, strict=True):
        _bands(shown, name, levels, panel)
    finish(shown, axes, ax is None, None)
    return figure
