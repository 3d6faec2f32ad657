"""Predictions with their derivatives in `params`, for the delta method. It serves every family."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from ..._families.family import MeanSlope
from ..._membership.chain.chain import transition_matrices
from ..._membership.chain.gate import TRANSITION
from ..._mixtures.horizon import AtHorizon, Which
from ..._mixtures.mixtures import Mixtures, log_sum
from ..._model.layout import Layout, LogitDesign
from ..._model.links import IDENTITY, LOGIT
from ..._model.sample import Sample
from ..errors.bands import Range
from ..fitted.density import Density


@dataclass(frozen=True)
class Quantity:
    """One number in each row, with its derivatives in the components' means and in the logits."""

    layout: Layout
    rows: Sample
    value: np.ndarray
    mean_slopes: Sequence[MeanSlope]
    by_mean: dict[int, np.ndarray | float]  # by component
    by_logit: dict[int, np.ndarray]
    logit_designs: Callable[[], Sequence[LogitDesign]]

    def gradient(self, shares: np.ndarray | None = None) -> np.ndarray:
        """(rows, dim); or (1, dim) for the average with these shares."""
        layout, rows = self.layout, self.rows
        gradient = np.zeros((len(rows) if shares is None else 1, layout.dim + 1), order="F")
        terms = [
            (layout.free[k, of_mean.entries], of_mean.design, of_mean.slopes[k] * rate)
            for k, rate in self.by_mean.items()
            for of_mean in self.mean_slopes
        ]
        terms += [(*self.logit_designs()[k], slope) for k, slope in self.by_logit.items()]
        for positions, design, slope in terms:
            term = slope[:, None] * design if shares is None else (shares * slope) @ design
            gradient[:, positions] += term
        return gradient[:, :-1]  # fixed entries landed in the last


def _of_the_gate(
    layout: Layout,
    rows: Sample,
    log_weights: np.ndarray,
    which: Which,
    designs: Callable[[], Sequence[LogitDesign]],
) -> Iterator[Quantity]:
    for k, log_weight in enumerate(log_weights):
        others = log_weights.copy()
        others[k] = -np.inf
        log_rest = log_sum(others)
        value = log_weight - log_rest
        slopes = -np.exp(others - np.maximum(log_rest, -1e300))
        slopes[k] = 1.0
        if which == "weights":
            value = np.exp(log_weight)
            slopes = slopes * np.exp(log_weight + log_rest)
        yield Quantity(layout, rows, value, (), {}, dict(enumerate(slopes)), designs)


def _of_the_moves(density: Density, rows: Sample) -> Iterator[Quantity]:
    layout, design = density.layout, rows.columns[TRANSITION]
    by_origin = np.log(transition_matrices(density.parameters, design)).transpose(1, 2, 0)
    for origin, log_weights in enumerate(by_origin):
        positions = layout.gate_positions[:, layout.gate_block.leaving(origin)]
        designs = [LogitDesign(of_state, design) for of_state in positions]
        yield from _of_the_gate(layout, rows, log_weights, "weights", designs.copy)


def quantities(
    density: Density, rows: Sample, mixtures: Mixtures, which: Which, *, slopes: bool = True
) -> Iterator[Quantity]:
    """Those that `predict` gives, in the order of its columns; or the weights' "log_odds".

    Without `slopes`, only their values are right.
    """
    layout = density.layout
    designs = cache(partial(density.parameters.logit_designs, rows))
    if which == TRANSITION:
        yield from _of_the_moves(density, rows)
        return
    if which in ("weights", "log_odds"):
        yield from _of_the_gate(layout, rows, mixtures.log_weights, which, designs)
        return
    instead = which.of_components if isinstance(which, AtHorizon) else None
    means = mixtures.means if instead is None else mixtures.stacked(instead)
    mean_slopes: list[list[MeanSlope]] = [[]] * means.shape[2]
    if slopes:
        mean_slopes = density.family.mean_slopes(density.parameters, rows, instead)
    if which == "component_means":
        for k, j in np.ndindex(mixtures.k, means.shape[2]):
            by_mean: dict[int, Any] = {k: 1.0} if k < layout.k else {}
            yield Quantity(layout, rows, means[k, :, j], mean_slopes[j], by_mean, {}, designs)
        return
    described = mixtures.uncured() if instead is None else mixtures
    weights = described.weights
    means = means[: described.k]
    for j, mean in enumerate(described.weighted(means).T):
        with np.errstate(invalid="ignore"):  # where a mean is infinite
            by_logit = weights * (means[..., j] - mean)
        by_mean = dict(enumerate(weights[: layout.k]))
        yield Quantity(
            layout, rows, mean, mean_slopes[j], by_mean, dict(enumerate(by_logit)), designs
        )


def range_of(density: Density, rows: Sample, which: Which, *, averaged: bool = False) -> Range:
    """Of `quantities`, row after row; or of their averages over the rows."""
    if which in ("weights", "log_odds", TRANSITION):
        return Range([IDENTITY] if which == "log_odds" else [LOGIT])
    if isinstance(which, AtHorizon):
        return Range([LOGIT], which.highest)
    model = density.layout.specification
    families = {
        density.responses[j]: law.family for law in model.components[0] for j in law.columns
    }
    sized = [families[name] == "binomial" for name in density.items.get_level_values("response")]
    trials = np.broadcast_to(rows.columns.get("trials", 1.0), len(rows))
    lowest, highest = model.observation.bounds(rows)
    if model.has_zeros:
        lowest = np.minimum(lowest, 0.0)
        highest = np.maximum(highest, 0.0)
    parts = np.broadcast_arrays(
        np.where(sized, trials[:, None], 1.0), lowest[:, None], highest[:, None]
    )
    if averaged:
        parts = tuple(np.average(part, axis=0, weights=rows.row_weights)[None] for part in parts)
    repeats = density.predicted_count if which == "component_means" else 1
    return Range(density.family.range_links, *(np.tile(part, repeats).ravel() for part in parts))
