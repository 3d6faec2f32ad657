"""Plots of who is in each component."""

import math
from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np

from ..._inference.effects.classes import unit_posteriors
from ..._inference.fitted.estimate import Estimate
from ..._support.checks import listed
from ..._support.types import Data
from .canvas import INK, colour, panels, text
from .fit_plots import ellipses, legend_entry, span
from .plot_data import PlotData

_COLUMNS = 4  # of small panels
_MOST_LINES = 300  # of one component's groups; more would only fill the panel
_MOST_RESPONSES = 8
_NEAR_ZERO = 1e-4  # smaller posteriors would dwarf the rest


def _panel_for_each(estimate: Estimate, count: int, height: float) -> tuple[Any, list[Any]]:
    rows = math.ceil(count / _COLUMNS)
    columns = min(count, _COLUMNS)
    size = 1.2 + 2.5 * columns, 0.4 + height * rows
    figure, axes = panels(rows, columns, size, sharex=True, sharey=True)
    for k, ax in enumerate(axes.flat):
        if k < count:
            ax.set_title(legend_entry(estimate, k), fontsize="medium")
        else:
            ax.set_visible(False)
    return figure, list(axes.flat)[:count]


def trajectories(shown: PlotData) -> Any:
    from matplotlib.collections import LineCollection

    estimate = shown.estimate
    name = shown.responses[0]
    rows = estimate.density.recipes.encode(estimate.rows(shown.data), response=True, by_group=True)
    if rows.groups is None:
        raise ValueError(
            "Trajectories are those of groups that keep their component: fit the model with "
            "groups=. For a chain, use plot_regimes."
        )
    if len(shown.responses) > 1:
        raise ValueError(f"Name the response= to draw: {listed(shown.responses)}.")
    y, label = shown.rescaled(name)
    groups = rows.groups[shown.complete]
    points = np.column_stack([shown.x, y])
    means = shown.mixtures.marginal(list(shown.y).index(name)).stacked(lambda laws: laws.centres)
    figure, axes = _panel_for_each(estimate, len(means), 3.0)
    for k, ax in enumerate(axes):
        drawn = np.flatnonzero(np.isin(groups, np.unique(groups[shown.labels == k])[:_MOST_LINES]))
        drawn = drawn[np.lexsort([shown.x[drawn], groups[drawn]])]
        lines = np.split(points[drawn], np.flatnonzero(np.diff(groups[drawn])) + 1)
        alpha = 0.6 if len(lines) < 50 else 0.2
        ax.add_collection(LineCollection(lines, color=colour(k), linewidth=0.8, alpha=alpha))
        ax.scatter(*points[drawn].T, 3, colour(k), alpha=alpha, linewidths=0)
        ax.plot(shown.grid, means[k], color=INK, linewidth=2, label="Component mean")
    axes[0].set(xlim=span(shown.x, 0.03), ylim=span(points[:, 1], 0.05))
    axes[0].legend(frameon=False, fontsize="small", loc="upper left")
    figure.supxlabel(text(shown.x_name), fontsize="medium")
    figure.supylabel(text(label), fontsize="medium")
    if shown.caption:
        figure.suptitle(text(shown.caption), fontsize="small")
    return figure


def pairs(shown: PlotData) -> Any:
    names = list(shown.y)
    if not 1 < len(names) <= _MOST_RESPONSES:
        raise ValueError(
            f"Pairs need 2 to {_MOST_RESPONSES} responses; there are {len(names)}. Use plot."
        )
    if shown.estimate.density.layout.specification.composite:
        raise ValueError("Pairs show the ellipses of one Gaussian or t law. Use plot_items.")
    laws: Any = shown.estimate.mixtures(shown.rows)[0].take(shown.complete).parts[0]
    # Each row moves with its component's mean to where that mean lies on average.
    labels = np.minimum(shown.labels, len(laws.means) - 1)
    every = np.arange(len(shown.labels))
    centres = laws.means.mean(axis=1)
    moves = centres[labels] - laws.means[labels, every]
    y = {name: shown.y[name] + move for name, move in zip(names, moves.T, strict=True)}
    stretch = np.median(laws.stretch, axis=1, keepdims=True)
    laws = replace(laws, means=centres[:, None], stretch=stretch)
    side = len(names) - 1
    size = 2.2 * side + 2.6, 2.1 * side + 1.4
    figure, axes = panels(side, side, size, sharex="col", sharey="row")
    for i, j in combinations(range(len(names)), 2):
        ellipses(shown, laws, y, (names[i], names[j]), axes[j - 1, i])
        axes[-1, i].set_xlabel(text(names[i]))
        axes[j - 1, 0].set_ylabel(text(names[j]))
    for ax in axes[np.triu_indices(side, 1)]:
        ax.set_visible(False)
    place = "upper right" if side > 1 else "outside right upper"
    figure.legend(
        *axes[0, 0].get_legend_handles_labels(), title="Component", frameon=False, loc=place
    )
    if shown.estimate.density.recipes.mean.variables:
        figure.suptitle("Adjusted to the average covariates", fontsize="small")
    return figure


def posteriors(estimate: Estimate, data: Data | None) -> Any:
    values, weights = unit_posteriors(estimate, data)
    figure, axes = _panel_for_each(estimate, values.shape[1], 2.4)
    for k, ax in enumerate(axes):
        for marked, shade in (
            (values[:, k] > _NEAR_ZERO, "0.8"),
            (values.argmax(1) == k, colour(k)),
        ):
            counts, edges = np.histogram(
                values[marked, k].clip(0, 1), 20, (0, 1), weights=weights[marked]
            )
            ax.bar(
                edges[:-1], counts, 0.05, align="edge", color=shade, edgecolor="w", linewidth=0.5
            )
    axes[0].set_yscale("function", functions=(lambda y: np.sqrt(np.abs(y)), np.square))
    top = axes[0].get_ylim()[1]
    axes[0].set_yticks(
        np.unique([float(f"{top * s * s:.1g}") for s in (0, 0.25, 0.5, 0.8)]).round()
    )
    figure.supxlabel(
        "Posterior probability; in colour, those assigned to the component", fontsize="medium"
    )
    figure.supylabel(f"{estimate.statistics.unit_name.title()} (root scale)", fontsize="medium")
    return figure
