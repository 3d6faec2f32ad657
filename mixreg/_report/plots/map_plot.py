"""Labels or weights at their coordinates, under the cells of a partition."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._membership.in_cells import POSITION, Piecewise
from ..._support.checks import one_of
from .canvas import INK, Figure, colour, dots, panels, plt, text
from .fit_plots import legend_entry
from .plot_data import PlotData

_FULLEST_GAPS = 0.5  # rows that fill less of their grid are drawn as points
_SLAB = 0.05  # the share of scattered rows that a slice shows
_MOST_PANELS = 3  # side by side


def _along_a_line(shown: PlotData, bounds: np.ndarray, which: str, ax: Any) -> Any:
    estimate = shown.estimate
    name, y = next(iter(shown.y.items()))
    t = shown.sample.columns[POSITION][:, 0]
    count = len(shown.estimate.components)
    ax = ax or panels(1, 1, (8.0, 3.6))[1][0, 0]
    order = np.argsort(t, kind="stable")
    for k in range(count if which == "labels" else shown.fitted.k):
        style = {"color": colour(k), "label": legend_entry(estimate, k)}
        if which == "labels":
            ax.scatter(t[shown.labels == k], y[shown.labels == k], **style, **dots(len(t)))
        else:
            ax.plot(t[order], shown.fitted.weights[k, order], **style)
    for cut in bounds[1:, 0, 0]:
        ax.axvline(cut, color="0.6", linewidth=0.6, zorder=0)
    ax.set(
        xlabel=text(estimate.recipes.partition[0]),
        ylabel=text(name) if which == "labels" else "Weight",
    )
    ax.legend(
        title="Component", frameon=False, loc="upper left", bbox_to_anchor=(1, 1), markerscale=2
    )
    return ax.figure


def _fill(ax: Any, places: np.ndarray, values: np.ndarray, **colours: Any) -> Any:
    (across, columns), (up, rows) = (
        np.unique(coordinate, return_inverse=True) for coordinate in places.T
    )
    if len(values) < _FULLEST_GAPS * len(across) * len(up):
        return ax.scatter(*places.T, c=values, **colours, **dots(len(values) // 4))
    grid = np.full((len(up), len(across)), np.nan)
    grid[rows, columns] = values
    return ax.pcolormesh(across, up, grid, shading="nearest", rasterized=True, **colours)


def draw(
    shown: PlotData, which: str, at: Mapping[str, float] | None, image: bool, ax: Any
) -> Figure:
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import ListedColormap

    estimate = shown.estimate
    names = list(shown.estimate.recipes.partition)
    if not isinstance(fitted := estimate.density.parameters, Piecewise):
        raise ValueError("The model has no cells to map. Fit it with partition=.")
    one_of(which, "which", ("labels", "weights"))
    if at is not None and (len(names) < 3 or len(at) != 1):
        raise ValueError("at takes a value for one of three coordinates, as in at={'z': 10}.")
    bounds = fitted.tree.bounds()
    places = shown.sample.columns[POSITION]
    if len(names) == 1:
        return _along_a_line(shown, bounds, which, ax)
    if ax is not None and which == "weights":
        raise ValueError("The weights take a panel for each component, so leave out ax.")
    rows = np.ones(len(places), dtype=bool)
    plane = [0, 1]
    title = "1 cell" if len(bounds) == 1 else f"{len(bounds)} cells"
    if len(names) == 3:
        ((name, value),) = (
            at or {names[2]: np.quantile(places[:, 2], 0.5, method="lower")}
        ).items()
        axis = names.index(one_of(name, "The coordinate in at", names))
        gaps = np.abs(places[:, axis] - value)
        plane = [j for j in range(3) if j != axis]
        on_grid = np.count_nonzero(gaps == gaps.min()) ** 2 > len(gaps)
        rows = gaps <= (gaps.min() if on_grid else np.quantile(gaps, _SLAB))
        level = np.clip(
            value, fitted.tree.box[0, axis], np.nextafter(fitted.tree.box[1, axis], -np.inf)
        )
        bounds = bounds[(bounds[:, 0, axis] <= level) & (level < bounds[:, 1, axis])]
        title = f"{title}; the slice at {text(name)} = {value:.4g}"
    plane = plane[::-1] if image else plane
    places = places[rows][:, plane]
    count = len(estimate.components)
    aspect = np.ptp(fitted.tree.box[:, plane[1]]) / np.ptp(fitted.tree.box[:, plane[0]])
    to_scale = 0.2 < aspect < 5  # or else the coordinates are unlikely to share a unit
    height = np.clip(aspect, 0.4, 1.3) if to_scale else 0.8
    if which == "labels":
        axes = [ax or panels(1, 1, (7.2, 5.4 * height + 0.6))[1][0, 0]]
        palette = ListedColormap([colour(k) for k in range(count)])
        _fill(axes[0], places, shown.labels[rows], cmap=palette, vmin=-0.5, vmax=count - 0.5)
        keys = [
            plt.Rectangle((0, 0), 1, 1, color=colour(k), label=legend_entry(estimate, k))
            for k in range(count)
        ]
        axes[0].legend(
            handles=keys, title="Component", frameon=False, loc="upper left", bbox_to_anchor=(1, 1)
        )
        axes[0].set_title(title, loc="left", fontsize="small")
    else:
        lines = math.ceil(shown.fitted.k / _MOST_PANELS)
        across = math.ceil(shown.fitted.k / lines)
        figure, grid = panels(lines, across, (3.3 * across + 0.9, (2.8 * height + 0.8) * lines))
        axes = list(grid.flat[: shown.fitted.k])
        for spare in grid.flat[shown.fitted.k :]:
            spare.set_visible(False)
        for k, panel in enumerate(axes):
            filled = _fill(
                panel, places, shown.fitted.weights[k, rows], cmap="Blues", vmin=0, vmax=1
            )
            panel.set_title(f"Component {legend_entry(estimate, k)}", loc="left", fontsize="small")
        figure.colorbar(filled, ax=grid, label="Weight", shrink=0.7)
        figure.suptitle(title, fontsize="small")
    corners = np.stack(
        [bounds[:, [0, 1, 1, 0], plane[0]], bounds[:, [0, 0, 1, 1], plane[1]]], axis=-1
    )
    for panel in axes:
        panel.add_collection(
            PolyCollection(list(corners), facecolors="none", edgecolors=INK, linewidths=0.4)
        )
        panel.set(xlabel=text(names[plane[0]]), ylabel=text(names[plane[1]]))
        panel.set_aspect("equal" if to_scale else "auto")
        panel.yaxis.set_inverted(image)
    return axes[0].figure
