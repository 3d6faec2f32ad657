"""Plots of categorical responses, and of many responses at once."""

from typing import Any

import numpy as np

from ..._inference.fitted.estimate import Estimate
from ..._inference.latent.items import item_table
from ..._support.types import Data
from .canvas import Axes, Figure, colour, panels, plt, text
from .fit_plots import finish, legend_entry, response_axes
from .plot_data import PlotData


def _shades(count: int, ordered: bool) -> list[Any]:
    if ordered or count > 7:
        return list(plt.get_cmap("viridis_r")(np.linspace(0.08, 0.92, count)))
    return [colour(j) for j in range(count)]


def _stacked(estimate: Estimate, table: Any) -> Any:
    """A panel for each component, with a bar of all levels for each response."""
    names = list(estimate.responses)
    k = estimate.density.layout.k
    levels = list(dict.fromkeys(table.index.get_level_values("level")))
    shades = dict(zip(levels, _shades(len(levels), True), strict=True))
    figure, axes = panels(1, k, (2.2 + 2.0 * k, 1.3 + 0.28 * len(names)), sharey=True, sharex=True)
    for j, ax in enumerate(axes[0]):
        of_component = table["coef"].iloc[j * len(table) // k : (j + 1) * len(table) // k]
        starts = of_component.groupby(level="response", sort=False).cumsum() - of_component
        for (_, name, level), width, left in zip(
            of_component.index, of_component, starts, strict=True
        ):
            ax.barh(names.index(name), width, left=left, color=shades[level])
        ax.set(title=f"Component {legend_entry(estimate, j)}", xlim=(0, 1), xticks=[0, 0.5, 1])
        ax.title.set_fontsize("medium")
    axes[0, 0].set_yticks(range(len(names)), map(text, names))
    axes[0, 0].set_ylim(len(names) - 0.4, -0.6)
    handles = [plt.Rectangle((0, 0), 1, 1, color=shade) for shade in shades.values()]
    figure.legend(
        handles,
        [text(str(level)) for level in levels],
        title="Level",
        frameon=False,
        loc="outside right upper",
    )
    figure.supxlabel("Probability", fontsize="medium")
    return figure


def items(estimate: Estimate, alpha: float, data: Data | None) -> Any:
    """The profile of each component. Means are in standard deviations about the overall mean."""
    table = item_table(estimate, alpha, data)
    index, positions, _ = estimate.by_level()
    k = estimate.density.layout.k
    is_mean = np.asarray(index.get_level_values("level") == "mean")
    if not is_mean.any() and len(index) > 2 * len(estimate.responses):
        return _stacked(estimate, table)
    values = table[["coef", "ci_lower", "ci_upper"]].to_numpy(copy=True).reshape(k, -1, 3)
    if is_mean.any():
        law = estimate.mixtures(
            estimate.columns(data if estimate.source or estimate.recipes.inputs else {"": [0]})[1]
        )[0]
        means = law.mean()
        spreads = np.sqrt(law.covariance().diagonal(0, 1, 2).mean(axis=0) + means.var(axis=0))
        means, spreads = means[:, positions], spreads[positions]
        values[:, is_mean] = (
            (values - means.mean(axis=0)[:, None])
            / np.where(np.isfinite(spreads), spreads, 1.0)[:, None]
        )[:, is_mean]
    is_level = ~is_mean & index.get_level_values("response").duplicated()  # the first is the rest
    shown = [
        (marked, label)
        for marked, label in ((is_mean, "Mean, in standard deviations"), (is_level, "Probability"))
        if marked.any()
    ]
    widths = [marked.sum() + 1 for marked, _ in shown]
    figure, axes = panels(
        1, len(shown), (min(3.4 + 0.5 * sum(widths), 12), 4.0), width_ratios=widths
    )
    for (items, label), ax in zip(shown, axes[0], strict=True):
        places = np.arange(items.sum())
        for j, (value, low, high) in enumerate(values[:, items].transpose(0, 2, 1)):
            at = places + 0.06 * (j - (k - 1) / 2)
            ax.plot(at, value, "o-", color=colour(j), markersize=4, label=legend_entry(estimate, j))
            ax.vlines(at, low, high, color=colour(j), linewidth=1)
        names = [text(y if level == "mean" else f"{y}: {level}") for y, level in index[items]]
        ax.set_xticks(places, names, rotation=35, ha="right", rotation_mode="anchor")
        ax.set(
            ylabel=label,
            xlim=(-0.5, len(places) - 0.5),
            ylim=(-0.03, 1.03) if items is is_level else None,
        )
    axes[0, 0].set_title(f"With {100 * (1 - alpha):g}% intervals", loc="left", fontsize="small")
    axes[0, -1].legend(title="Component", frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def levels(shown: PlotData, ax: Axes | None) -> Figure:
    """The probabilities of one categorical response along a covariate, stacked."""
    (name,) = shown.responses
    estimate = shown.estimate
    figure, axes = response_axes(shown, ax)
    names = [text(str(level)) for level in estimate.recipes.levels[name].values()]
    ordered = any(
        response.family == "ordinal" for response in estimate.density.layout.specification.responses
    )
    chances = shown.section.marginal(name).mean().T
    shades = _shades(len(names), ordered)
    axes[0].stackplot(shown.grid, chances, labels=names, colors=shades)
    axes[0].set(ylabel="Probability", ylim=(0, 1), xlim=shown.grid[[0, -1]])
    finish(shown, axes, ax is None, text(name))
    return figure
