"""A prediction along one variable, above its slope there, each with its band."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._inference.effects.averaging import frame_along, held_values, numeric_covariate
from ..._inference.effects.effect_tables import slopes_along
from ..._inference.effects.effects import EffectRequest
from ..._inference.effects.prediction import predictions
from ..._inference.fitted.estimate import Estimate
from ..._support.checks import one_of
from ..._support.types import Data
from . import factor_plots
from .canvas import colour, panels, text
from .fit_plots import legend_entry
from .plot_data import held_caption

_GRID = 300


def draw(
    estimate: Estimate,
    variable: str,
    which: str,
    at: Mapping[str, Any],
    response: str | None,
    alpha: float,
    data: Data | None,
) -> Any:
    one_of(which, "which", ("mean", "weights", "component_means"))
    covariates = estimate.covariates(data)
    names = list(map(str, estimate.outputs))  # levels may be numbers
    response = None if response is None else str(response)
    if (len(names) > 1 and which != "weights") or response is not None:
        one_of(response, "response", names)
    j = 0 if response is None else names.index(response)
    if variable in covariates and len(covariates[variable].levels or ()) > 1:
        return factor_plots.effect(estimate, variable, EffectRequest(which, at, data), j, alpha)
    covariate = numeric_covariate(covariates, variable)
    grid = covariate.grid(_GRID)
    found = predictions(estimate, frame_along(estimate, variable, grid, at, data), which)
    values = found.predicted_mean.reshape(len(grid), -1).T
    ends = found.conf_int(alpha=alpha).reshape(len(grid), -1, 2).transpose(1, 2, 0)
    effects = slopes_along(estimate, variable, grid, EffectRequest(which, at, data))
    slopes = np.column_stack([effects.value, effects.interval(alpha)])
    slopes = slopes.reshape(len(grid), -1, 3).transpose(1, 0, 2)

    figure, axes = panels(2, 1, (6.8, 5.2), sharex=True, height_ratios=[3, 2])
    top, bottom = axes[:, 0]
    chosen = slice(None) if which == "weights" else slice(j, None, len(names))
    for k, (value, band, slope) in enumerate(
        zip(values[chosen], ends[chosen], slopes[chosen], strict=True)
    ):
        top.plot(grid, value, color=colour(k), label=legend_entry(estimate, k))
        bottom.plot(grid, slope[:, 0], color=colour(k))
        for ax, sides in ((top, band), (bottom, slope[:, 1:].T)):
            ax.fill_between(grid, *sides, color=colour(k), alpha=0.2, linewidth=0)
    bottom.axhline(0, color="0.5", linewidth=0.8)
    kind = "Mean" if estimate.items[j][1] == "mean" else "Probability"
    top.set_ylabel("Weight" if which == "weights" else f"{kind} of {text(names[j])}")
    bottom.set(xlabel=text(variable), ylabel=f"Effect of {text(variable)}")
    if which != "mean":
        top.legend(title="Component", frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    unvaried = [n for n, c in covariates.items() if not c.levels and c.high == c.low]
    held = {
        n: v for n, v in held_values(estimate, at, data).items() if n not in [variable, *unvaried]
    }
    lacking = np.isnan(ends[chosen]).any() or np.isnan(slopes[chosen]).any()
    bands = f"{100 * (1 - alpha):g}% pointwise bands" + (
        ", where the errors are valid" if lacking else ""
    )
    top.set_title(text(f"{bands}. {held_caption(held)}"), loc="left", fontsize="small", wrap=True)
    figure.align_ylabels()
    return figure
