"""Quantile residuals, and for counts a rootogram."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import betaincinv, ndtri

from ..._observation.residuals import randomised_tails
from .canvas import Axes, colour, dots, panels, text
from .fit_plots import count_edges
from .plot_data import PlotData

_MOST_BARS = 40
_SHOWN_SHARE = 0.995  # of the counts, which the rootogram reaches


def _rootogram(shown: PlotData, name: str, ax: Axes) -> None:
    """Observed bars hang from the expected curve, so a good fit brings them down to zero."""
    y = shown.y[name]
    first, last = np.quantile(y, [1 - _SHOWN_SHARE, _SHOWN_SHARE]).round()
    edges = count_edges(first, last, _MOST_BARS)
    step = np.diff(edges)
    expected = np.sqrt(
        np.maximum(
            np.diff([shown.law.marginal(name).cdf(edge) @ shown.weights for edge in edges]), 0
        )
    )
    observed = np.sqrt(np.histogram(y, edges, weights=shown.weights)[0])
    middles = edges[1:] - step / 2
    ax.bar(middles, observed, 0.9 * step, expected - observed, color="#9ecae1", label="Observed")
    ax.plot(middles, expected, "o-", color=colour(1), markersize=3, linewidth=1, label="Expected")
    ax.axhline(0, color="0.3", linewidth=0.8)
    ax.use_sticky_edges = False
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel=text(name), ylabel="Root of the frequency")
    ax.legend(frameon=False, fontsize="small")


def diagnostics(shown: PlotData) -> Any:
    across = shown.x if shown.has_axis else None
    rng = np.random.default_rng(0)
    figure, axes = panels(len(shown.responses), 3, (9.6, 3.1 * len(shown.responses)))
    for name, (trend, quantiles, shape) in zip(shown.responses, axes, strict=True):
        y = shown.y[name]
        marginal = shown.fitted.marginal(list(shown.y).index(name))
        shares = rng.random(len(y))
        with np.errstate(all="ignore"):
            below, above = randomised_tails(
                marginal, shown.observation, replace(shown.sample, y=y[:, None]), shares
            )
        residuals = np.where(below < 0.5, ndtri(below), -ndtri(above))
        count = len(y)
        label = "Quantile residual" + (f" of {text(name)}" if len(shown.y) > 1 else "")

        where = marginal.centre()
        caption = "Predicted mean"
        if across is not None:
            where = across
            caption = text(shown.x_name)
        elif not shown.columns:
            where = np.arange(count)
            caption = "Row"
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

        if marginal.discrete:
            _rootogram(shown, name, shape)
            continue
        bins = np.linspace(0, 1, int(np.clip(count**0.5 / 1.2, 5, 20)) + 1)
        shape.hist(below, bins, density=True, weights=shown.weights, color="#9ecae1", edgecolor="w")
        shape.axhline(1, color="0.5", linewidth=0.8)
        shape.set(xlabel="Fitted cdf at the response", ylabel="Density")
    return figure
