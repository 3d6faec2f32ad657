"""The laws that a component can have, one in each file, and the check of a model's options."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pkgutil import resolve_name
from typing import Any

import numpy as np

from .._laws.fixed import bounding_volume
from .._likelihood.family import CENSORED, SEVERAL, SPECTRAL, Family
from .._likelihood.model.sample import Sample
from .._likelihood.model.specification import Specification
from .._support.checks import listed, one_of

# Each family's name, and its class as "file:name" within this folder.
FAMILIES = {
    "gaussian": "gaussian:Gaussian",
    "t": "student:Student",
    "poisson": "poisson:Poisson",
    "negative-binomial": "negative_binomial:NegativeBinomial",
    "binomial": "binomial:Binomial",
    "gamma": "gamma:Gamma",
}

# Options that do not combine, with the way out. docs/extensions.md has the same table.
CONFLICTS = {
    ("zero_inflated", SEVERAL): "Model one response at a time.",
    ("zero_inflated", CENSORED): "Each explains a mass at a bound: choose one.",
    ("variance", CENSORED): "Use more components for a spread that varies.",
    ("offset", SEVERAL): "Subtract it from the responses that it concerns.",
    ("zero_inflated", "noise"): "A model has one component without parameters.",
    ("zero_inflated", "random"): "Model the zeros apart.",
    ("noise", CENSORED): "Noise has no probability beyond a bound.",
    ("random", CENSORED): "They could not be integrated exactly.",
    ("random", SEVERAL): "Model one response at a time.",
    ("random", "variance"): "Random slopes already let the spread vary.",
    ("variance", SPECTRAL): "Use one of those, such as 'full'.",
    ("min_variance", SPECTRAL): "Use one of those, such as 'full'.",
    ("freq_weights", "sample_weight"): "Repeat the rows, or pass their product as sample_weight.",
}

# Arguments that only some families take, with the value that means "not given".
ABSENT: dict[str, Any] = {"covariance": "full", "df": None, "min_variance": None, "link": None}
_ROW_OPTIONS = ("offset", "exposure", "trials", "freq_weights", "sample_weight")


def _class_of(family: str) -> type[Family]:
    return resolve_name(f"{__name__}.{FAMILIES[one_of(family, 'family', FAMILIES)]}")


@lru_cache(maxsize=256)
def family_of(specification: Specification) -> Family:
    kind = _class_of(specification.family)
    if variant := kind.variant(specification):
        kind = resolve_name(f"{__name__}.{variant}")
    return kind(specification)


def takes(family: str, option: str, value: Any = None) -> bool:
    """Whether a family has an option that only some have; for a link, that link."""
    kind = _class_of(family)
    if option == "link":
        return value in [link.name for link in kind.links]
    return option in kind.options


def _refuse(family: str, given: Collection[str]) -> None:
    for option in given:
        owners = [name for name in FAMILIES if name == family or takes(name, option)]
        if not takes(family, option) and len(owners) > 1:
            raise ValueError(
                f"{option} does not apply to family={family!r}. It needs family="
                f"{listed([name for name in owners if name != family])}."
            )
    for pair, way_out in CONFLICTS.items():
        if set(pair) <= set(given):
            raise ValueError(f"{pair[1]} does not combine with {pair[0]}. {way_out}")


def _given(model: Specification) -> list[str]:
    marks = {name: getattr(model, name) != absent for name, absent in ABSENT.items()}
    marks |= {"zero_inflated": model.zero_inflated, CENSORED: model.censored}
    marks |= {SEVERAL: model.p > 1, "variance": model.r > 0, "link": False}
    marks |= {
        "noise": model.noise > 0,
        "random": model.m > 0,
        SPECTRAL: model.spectral and model.p > 1,
    }
    return [name for name, is_given in marks.items() if is_given]


def checked(arguments: Mapping[str, Any]) -> Specification:
    """The specification, still without its widths, from a public call's arguments by name."""
    links = [link.name for link in _class_of(arguments["family"]).links]
    model = Specification.of(arguments)
    if model.link is not None:
        one_of(model.link, f"With family={model.family!r}, link", links)
    if any(arguments.get(name) is not None for name in ("random", "exog_random")):
        _refuse(model.family, ["random"])
        if arguments["groups"] is None:
            raise ValueError("random needs groups, whose rows share the effects. Pass groups=.")
    _refuse(
        model.family, [*_given(model), *(n for n in _ROW_OPTIONS if arguments.get(n) is not None)]
    )
    return replace(model, link=None) if model.link == links[0] else model


def with_widths(specification: Specification, sample: Sample, shared: int = 0) -> Specification:
    """The specification for these designs."""
    p, d, q, r = (matrix.shape[1] for matrix in (sample.y, sample.x, sample.z, sample.v))
    floors = specification.min_variance
    if floors is not None and len(floors) != p:
        if len(floors) != 1:
            raise ValueError(f"min_variance must be one number, or one per response ({p}).")
        floors *= p
    censored = "lower" in sample.columns
    model = replace(
        specification, p=p, d=d, q=q, r=r, s=shared, min_variance=floors, censored=censored
    )
    if "random" in sample.columns:
        model = replace(model, m=sample.columns["random"].shape[1])
    if model.noise == np.inf:
        model = replace(model, noise=bounding_volume(sample.y, sample.row_weights))
    _refuse(model.family, [*_given(model), *(n for n in _ROW_OPTIONS if n in sample.columns)])
    return model


def _measure(model: Specification) -> str:
    """Which values have a positive probability."""
    if _class_of(model.family).discrete:
        return f"family={model.family!r} gives probabilities"
    if model.zero_inflated or model.censored:
        cause = "zero_inflated" if model.zero_inflated else "censoring"
        return f"{cause} gives some values a probability"
    return f"family={model.family!r} gives densities"


def check_comparable(specifications: Sequence[Specification]) -> None:
    """Refuse models that differ in which values have a positive probability."""
    kinds = {}
    for each in specifications:
        discrete = _class_of(each.family).discrete
        kinds[discrete, each.zero_inflated and not discrete, each.censored] = _measure(each)
    if len(kinds) > 1:
        first, second = list(kinds.values())[:2]
        raise ValueError(
            f"Here {first}, and {second}, so their likelihoods do not compare. Select among each "
            "kind apart."
        )
