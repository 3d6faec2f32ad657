"""Plots of one fit."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtri

from .._checks import listed, probability
from .canvas import INK, colour, dots, panels, plt, text
from .fit_summary import share_text
from .scene import Scene

_VISIBLE_WEIGHT = 0.05  # a mean curve is drawn where its component has at least this weight


def _axes(scene: Scene, ax: Any, *, weights: bool = False) -> tuple[Any, list[Any]]:
    """A panel for each response, and one for the weights."""
    if ax is not None:
        if len(scene.responses) > 1:
            raise ValueError(f"With ax, name the response= to draw: {listed(scene.responses)}.")
        return ax.figure, [ax]
    count = len(scene.responses)
    heights = [3.6 if count == 1 else 2.5] * count + [1.2] * weights
    figure, axes = panels(
        len(heights),
        1,
        (6.8, sum(heights) + 0.4),
        sharex=bool(scene.numeric),
        height_ratios=heights,
    )
    return figure, list(axes[:, 0])


def _finish(scene: Scene, axes: Sequence[Any], own_figure: bool, title: str | None) -> None:
    beside = (
        {"loc": "upper left", "bbox_to_anchor": (1, 1)} if own_figure else {"fontsize": "small"}
    )
    axes[0].legend(title=title, frameon=False, alignment="left", **beside)
    if scene.caption:
        axes[0].set_title(text(scene.caption), loc="left", fontsize="small", wrap=True)
    if scene.numeric:
        axes[-1].set_xlabel(text(scene.x_name))


def _span(y: np.ndarray, margin: float) -> tuple[float, float]:
    room = margin * (np.ptp(y) or 1.0)
    return y.min() - room, y.max() + room


def _histogram(scene: Scene, name: str, ax: Any) -> np.ndarray:
    """Returns a grid over the response."""
    y = scene.y[name]
    bins = int(np.clip(1.5 * len(y) ** 0.5, 8, 60))
    ax.hist(y, bins, density=True, weights=scene.weights, histtype="step", color="0.55")
    ax.set(xlabel=text(name), ylabel="Density")
    return np.linspace(*_span(y, 0.1), 600)


def _legend_entry(scene: Scene, k: int) -> str:
    return f"{k} ({share_text(scene.results, k, 0)})"


def _clusters(scene: Scene, ax: Any) -> Any:
    """Two responses without a covariate: each component's ellipse at two scale units."""
    ax = ax or panels(1, 1, (6.8, 4.4))[1][0, 0]
    mixtures, (first, second) = scene.section._mixtures, scene.responses[:2]
    angles = np.linspace(0, 2 * np.pi, 200)
    for k, root in enumerate(mixtures.roots):
        own = scene.labels == k
        ax.scatter(scene.y[first][own], scene.y[second][own], color=colour(k), **dots(len(own)))
        ring = 2 * mixtures.stretch[k, 0] * root[:2, :2] @ [np.cos(angles), np.sin(angles)]
        ax.plot(
            *(ring + mixtures.means[k, 0, :2, None]), color=colour(k), label=_legend_entry(scene, k)
        )
    ax.set(xlabel=text(first), ylabel=text(second))
    return ax.figure, [ax]


def _curves(scene: Scene, name: str, ax: Any) -> None:
    mixtures, y = scene.section.marginal(name)._mixtures, scene.y[name]
    weights = np.exp(mixtures.log_weights)
    if not scene.numeric:
        grid = _histogram(scene, name, ax)
        heights = weights * np.exp(mixtures.component_logpdf(grid[:, None, None])[..., 0])
        for k, height in enumerate(heights):
            ax.plot(grid, height, color=colour(k), label=_legend_entry(scene, k))
        return
    for k, weight in enumerate(weights):
        own, shown = scene.labels == k, weight >= min(_VISIBLE_WEIGHT, weight.max() / 2)
        ax.scatter(scene.x[own], y[own], color=colour(k), **dots(len(y)))
        mean = np.where(shown, mixtures.means[k, :, 0], np.nan)
        ax.plot(scene.grid, mean, color=colour(k), label=_legend_entry(scene, k), zorder=3)
    ax.set(ylabel=text(name), ylim=_span(y, 0.07))


def components(scene: Scene, ax: Any) -> Any:
    section = scene.section
    if not scene.numeric and len(scene.responses) > 1:
        figure, axes = _clusters(scene, ax)
    else:
        figure, axes = _axes(scene, ax, weights=bool(scene.numeric))
        for name, panel in zip(scene.responses, axes, strict=False):
            _curves(scene, name, panel)
    if scene.numeric and ax is None:
        for k, log_weight in enumerate(section._mixtures.log_weights):
            axes[-1].plot(scene.grid, np.exp(log_weight), color=colour(k))
        axes[-1].set(ylabel="Weight", ylim=(-0.05, 1.05), yticks=[0, 0.5, 1])
        figure.align_ylabels()
    _finish(scene, axes, ax is None, "Component")
    return figure


def _bands(scene: Scene, name: str, levels: Sequence[float], ax: Any) -> None:
    law, y = scene.section.marginal(name), scene.y[name]
    shades = plt.get_cmap("Blues")(np.linspace(0.18, 0.65, len(levels)))
    regions = [law.hdr(level) for level in levels]
    if scene.numeric:
        low, high = _span(y, 0.25)
        low, high = max(low, np.nanmin(regions[0])), min(high, np.nanmax(regions[0]))
        grid = np.linspace(*_span(np.array([low, high, y.min(), y.max()]), 0.03), 900)
    else:
        grid = _histogram(scene, name, ax)
    heights = law.logpdf(grid[:, None])
    for level, region, shade in zip(levels, regions, shades, strict=True):
        excess = np.clip(heights - law.logpdf(region[:, 0, 0]), -50, 50)
        style = {"color": shade, "linewidth": 0, "label": f"{100 * level:g}% region"}
        if scene.numeric:
            ax.contourf(scene.grid, grid, excess, [0, 51], colors=[shade])
            ax.fill_between([], [], **style)
        else:
            ax.fill_between(grid, np.exp(heights[:, 0]), where=excess[:, 0] >= 0, zorder=0, **style)
    if not scene.numeric:
        ax.plot(grid, np.exp(heights[:, 0]), color=INK, label="Density")
        return
    ax.plot(scene.grid, law.mean(), color=colour(1), linewidth=1.2, label="Mean")
    ax.scatter(scene.x, y, color=INK, zorder=3, **dots(5 * len(y)))
    ax.set(ylabel=text(name), ylim=grid[[0, -1]], xlim=_span(scene.x, 0.015))


def density(scene: Scene, levels: Sequence[float], ax: Any) -> Any:
    levels = sorted((probability(level, "levels") for level in np.ravel(levels)), reverse=True)
    if not levels or not len(scene.section):
        raise ValueError("levels must hold at least one probability.")
    figure, axes = _axes(scene, ax)
    for name, panel in zip(scene.responses, axes, strict=True):
        _bands(scene, name, levels, panel)
    _finish(scene, axes, ax is None, None)
    return figure


def diagnostics(scene: Scene) -> Any:
    across = scene.x if scene.has_axis else None
    figure, axes = panels(len(scene.responses), 3, (9.6, 3.1 * len(scene.responses)))
    for name, (trend, quantiles, shape) in zip(scene.responses, axes, strict=True):
        law, y = scene.law.marginal(name), scene.y[name]
        below, above = np.maximum([law.cdf(y), law.sf(y)], 1e-300)
        residuals, count = np.where(below < 0.5, ndtri(below), -ndtri(above)), len(y)
        label = "Quantile residual" + f" of {text(name)}" * (len(scene.y) > 1)

        where, caption = law.mean(), "Predicted mean"
        if across is not None:
            where, caption = across, text(scene.x_name)
        elif not scene.columns:
            where, caption = np.arange(count), "Row"
        trend.scatter(where, residuals, color=colour(0), **dots(count))
        for height in (-1.96, 0.0, 1.96):
            trend.axhline(height, color="0.5", linewidth=0.8, linestyle="--" if height else "-")
        trend.set(xlabel=caption, ylabel=label)

        ranks = np.arange(1, count + 1)
        expected = ndtri((ranks - 0.5) / count)
        some = ranks[np.searchsorted(expected, np.linspace(expected[0], expected[-1], 200) - 1e-9)]
        band = ndtri(betaincinv(some, count + 1 - some, [[0.025], [0.975]]))
        quantiles.fill_between(expected[some - 1], *band, color="0.88", label="95% pointwise band")
        quantiles.plot(expected[[0, -1]], expected[[0, -1]], color="0.5", linewidth=0.8)
        quantiles.scatter(expected, np.sort(residuals), color=colour(0), zorder=3, **dots(count))
        quantiles.set(xlabel="Normal quantile", ylabel="Sorted residual")
        quantiles.legend(frameon=False, fontsize="small", loc="upper left")

        bins = np.linspace(0, 1, int(np.clip(count**0.5 / 1.2, 5, 20)) + 1)
        shape.hist(below, bins, density=True, weights=scene.weights, color="#9ecae1", edgecolor="w")
        shape.axhline(1, color="0.5", linewidth=0.8)
        shape.set(xlabel="Fitted cdf at the response", ylabel="Density")
    return figure
