"""A specification for given designs: its widths, its responses' levels, and how they were seen."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._membership import membership_with
from .._membership.chain.gate import TRANSITION
from .._mixtures.fixed import bounding_volume
from .._model.sample import Sample
from .._model.specification import CATEGORICAL, JOINT, Predictors, Response, Specification
from .._observation import observation_of
from .._observation.survival import SURVIVAL
from .._penalties.smoothing import Smooth, Smoothing
from .._support.checks import listed
from .combinations import check_options

_NODES = {1: 15, 2: 9}  # for each effect, by their number: the llf is then right to about 0.001


class Responses(NamedTuple):
    """What the formulas know of a model, beyond the numbers of its sample."""

    names: Sequence[str]
    levels: Sequence[Sequence[Any] | None]
    aliases: Mapping[str, str]  # other names by which a dict may give a response
    options: Collection[str]  # the names of their observation, and of the membership
    shared: int
    # For each of unlike components: its columns of the mean's design and of the variance's.
    columns: Sequence[tuple[tuple[int, ...], tuple[int, ...]]]
    smooths: Sequence[Smooth] = ()


def _by_column(component: Sequence[Response], seen: Responses) -> list[Response]:
    if not component[0].name:
        return [component[0]] * len(seen.names)
    given = {
        seen.aliases.get(response.name, response.name): replace(response, name="")
        for response in component
    }
    if odd := [name for name in given if name not in seen.names]:
        raise ValueError(
            f"family has the key {odd[0]!r}, which is no response. The responses are "
            f"{listed(seen.names, 50)}."
        )
    if absent := [name for name in seen.names if name not in given]:
        raise ValueError(f"family has no law for {listed(absent)}. Give one for each response.")
    return [given[name] for name in seen.names]


def _laws(component: Sequence[Response], seen: Responses, sample: Sample) -> list[Response]:
    """Gaussian responses share one law, and so do t responses."""
    columns = dict[Any, list[int]]()
    each = _by_column(component, seen)
    for j, response in enumerate(each):
        columns.setdefault(response.family if response.family in JOINT else j, []).append(j)
    laws = []
    for at in columns.values():
        law = replace(each[at[0]], columns=tuple(at), gaps=bool(np.isnan(sample.y[:, at]).any()))
        if law.family in CATEGORICAL:
            law = replace(law, levels=tuple(seen.levels[at[0]] or ()))
        laws.append(law)
    return laws


def _for_each_predictor(model: Specification, seen: Responses) -> Iterator[Smooth]:
    """Each response has its own copy of a smooth in the mean, as has each multinomial level."""
    for smooth in seen.smooths:
        if smooth.block != "mean" or model.p == 1:
            yield from [smooth] * (smooth.block != "zeros" or bool(model.predictors.zeros))
            continue
        for j, name in enumerate(model.outputs(seen.names, reference=False)):
            entries = tuple(j * model.d + column for column in smooth.entries)
            yield smooth._replace(name=f"{name}: {smooth.name}", entries=entries)


def with_widths(specification: Specification, sample: Sample, seen: Responses) -> Specification:
    p, d, q, r = (matrix.shape[1] for matrix in (sample.y, sample.x, sample.z, sample.v))
    floors = specification.response.min_variance
    membership = specification.membership
    if floors is not None and len(floors) != p:
        if len(floors) != 1:
            raise ValueError(f"min_variance must be one number, or one per response ({p}).")
        floors *= p
    if membership.volume == np.inf:
        volume = bounding_volume(np.nan_to_num(sample.y), sample.row_weights)
        membership = replace(membership, volume=volume)
    m = sample.columns["random"].shape[1] if "random" in sample.columns else 0
    components = []
    for number, component in enumerate(specification.components):
        laws = _laws(component, seen, sample)
        mean, variance = seen.columns[number] if seen.columns else (None, None)
        constant = any(law.levels for law in laws) and bool(
            (sample.x[:, mean[0] if mean else 0] == 1).all()
        )
        components.append(
            tuple(
                replace(
                    law,
                    mean_columns=mean,
                    variance_columns=variance,
                    has_constant=constant and bool(law.levels),
                )
                for law in laws
            )
        )
    observation = observation_of({*specification.observation.options, *seen.options})
    moves = sample.columns.get(TRANSITION, sample.v[:, :0])
    membership = membership_with(
        seen.options, replace(membership, transition_columns=moves.shape[1])
    )
    zeros = sample.zeros_design.shape[1] if specification.predictors.zeros else 0
    predictors = Predictors(d, seen.shared, r, m, zeros)
    model = Specification(
        tuple(components), predictors, membership, observation, specification.penalty
    )
    exact = (
        model.family == "gaussian" and observation.is_exact and not (r or zeros or model.composite)
    )
    nodes = 0 if exact or not m else model.response.quadrature or _NODES.get(m, 1)
    model = model.with_gate(q).with_responses(min_variance=floors, quadrature=nodes)
    smoothing = Smoothing(tuple(_for_each_predictor(model, seen)))
    model = replace(model, penalty=model.penalty.with_smoothing(smoothing))
    given = [name for name in ("offset", "exposure", "trials") if name in sample.columns]
    if sample.weights is not None and not sample.surveyed:
        given.append("freq_weights")
    check_options(model, given)
    model.membership.check()
    if model.cure and SURVIVAL not in observation.options:
        raise ValueError(
            "cure needs a survival time. Write survival(time, event) ~ ... as the formula."
        )
    return model
