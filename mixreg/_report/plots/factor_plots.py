"""Plots with the levels of a factor on the axis."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._inference.effects.averaging import frame_along, held_values
from ..._inference.effects.effect_tables import marginal_effects
from ..._inference.effects.effects import EffectRequest
from ..._inference.effects.prediction import predictions
from ..._inference.fitted.estimate import Estimate
from .canvas import Axes, Figure, colour, dots, panels, text
from .fit_plots import finish, legend_entry, response_axes, span
from .plot_data import PlotData, held_caption

_WIDTH = 0.7  # of a level's place on the axis, which its components share


def _places(levels: int, k: int, count: int) -> np.ndarray:
    return np.arange(levels) + _WIDTH * ((k + 0.5) / count - 0.5)


def _name_levels(ax: Axes, name: str, levels: Any) -> None:
    ax.set_xticks(
        range(len(levels)), [text(str(level)) for level in levels], rotation=45 * (len(levels) > 7)
    )
    ax.set(xlabel=text(name), xlim=(-0.5, len(levels) - 0.5))


def components(shown: PlotData, ax: Axes | None) -> Figure:
    """The rows by level and component, with each component's mean, above the weights."""
    figure, axes = response_axes(shown, ax, weights=True)
    mixtures = shown.mixtures
    codes = shown.level_codes
    count = len(shown.estimate.components)
    jitter = np.random.default_rng(0).uniform(-0.35, 0.35, len(codes)) * _WIDTH / count
    for name, panel in zip(shown.responses, axes, strict=False):
        y, label = shown.rescaled(name)
        means = mixtures.marginal(list(shown.y).index(name)).means
        for k in range(count):
            at = _places(len(shown.grid), k, count)
            members = shown.labels == k
            panel.scatter(
                at[codes[members]] + jitter[members],
                y[members],
                color=colour(k),
                **dots(4 * len(y)),
            )
            height = means[k, :, 0] if k < len(means) else np.nan * at
            panel.plot(
                at,
                height,
                "D",
                color=colour(k),
                markeredgecolor="w",
                label=legend_entry(shown.estimate, k),
            )
        panel.set(ylabel=text(label), ylim=span(y, 0.07))
    for k in range(mixtures.k if ax is None else 0):
        axes[-1].bar(
            _places(len(shown.grid), k, count), mixtures.weights[k], _WIDTH / count, color=colour(k)
        )
        axes[-1].set(ylabel="Weight", ylim=(0, 1))
    finish(shown, axes, ax is None, "Component")
    _name_levels(axes[-1], shown.x_name, shown.grid)
    return figure


def effect(
    estimate: Estimate, variable: str, request: EffectRequest, output: int, alpha: float
) -> Any:
    """The prediction at each level, above its change from the first."""
    which = request.which
    at = request.at
    data = request.data
    assert isinstance(at, Mapping)
    levels = list(estimate.covariates(data)[variable].levels or ())
    found = predictions(estimate, frame_along(estimate, variable, levels, at, data), which)
    held = held_values(estimate, at, data)
    chosen = slice(None) if which == "weights" else slice(output, None, len(estimate.outputs))
    values = found.predicted_mean.reshape(len(levels), -1).T[chosen]
    ends = found.conf_int(alpha=alpha).reshape(len(levels), -1, 2).transpose(1, 2, 0)[chosen]
    index, effects, _, _ = marginal_effects(estimate, EffectRequest(which, held))
    table = effects.frame(index, alpha)[["coef", "ci_lower", "ci_upper"]]
    changes = np.array(
        [table.loc[[f"{variable}[T.{level}]"]].to_numpy()[chosen] for level in levels[1:]]
    )
    figure, axes = panels(2, 1, (6.8, 5.2), sharex=True, height_ratios=[3, 2])
    top, bottom = axes[:, 0]
    for k, (value, band) in enumerate(zip(values, ends, strict=True)):
        places = _places(len(levels), k, len(values))
        top.plot(places, value, "o", color=colour(k), label=legend_entry(estimate, k))
        top.vlines(places, *band, color=colour(k))
        bottom.plot(places[1:], changes[:, k, 0], "o", color=colour(k))
        bottom.vlines(places[1:], *changes[:, k, 1:].T, color=colour(k))
    bottom.axhline(0, color="0.5", linewidth=0.8)
    top.set_ylabel(
        "Weight" if which == "weights" else f"Mean of {text(str(estimate.outputs[output]))}"
    )
    bottom.set_ylabel(f"Change from {text(str(levels[0]))}")
    if which != "mean":
        top.legend(title="Component", frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    others = held_caption({name: value for name, value in held.items() if name != variable})
    top.set_title(
        text(f"{100 * (1 - alpha):g}% intervals. {others}"), loc="left", fontsize="small", wrap=True
    )
    _name_levels(bottom, variable, levels)
    figure.align_ylabels()
    return figure
