"""From the options of a public call to a specification, and which of them combine."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._laws.fixed import bounding_volume
from .._likelihood.family import CENSORED, SEVERAL, SPECTRAL
from .._likelihood.model.penalty import PRIORS, Penalty
from .._likelihood.model.sample import Sample
from .._likelihood.model.specification import (
    NAMED_STRUCTURES,
    NOISE,
    STRUCTURES,
    ZEROS,
    Membership,
    Predictors,
    Response,
    Specification,
)
from .._support.checks import listed, one_of, real_number
from .registry import FAMILIES, class_of, takes

_LARGEST_DF = 1e6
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


@dataclass(frozen=True)
class ModelOptions:
    """As the user gave them. In a selection, some may be lists."""

    family: Any = "gaussian"
    link: Any = None
    covariance: Any = "full"
    df: float | None = None
    min_variance: Any = None
    zero_inflated: Any = False
    noise: Any = False
    gate_penalty: float = 0.0
    prior: str | None = None

    def _response(self) -> Response:
        links, df, floors = (
            [link.name for link in class_of(self.family).links],
            self.df,
            self.min_variance,
        )
        if self.link is not None:
            one_of(self.link, f"With family={self.family!r}, link", links)
        if df is not None and (df := real_number(df, "df")) > _LARGEST_DF:
            raise ValueError("A t with df over 1e6 is Gaussian: use family='gaussian'.")
        if floors is not None:
            floors = tuple(real_number(floor, "min_variance") for floor in np.ravel(floors))
        covariance = one_of(self.covariance, "covariance", [*NAMED_STRUCTURES, *STRUCTURES])
        return Response(
            self.family, None if self.link == links[0] else self.link, covariance, df, floors
        )

    def _membership(self) -> Membership:
        if not isinstance(self.zero_inflated, bool | np.bool_):
            raise ValueError(
                f"zero_inflated must be True or False; got {self.zero_inflated!r:.60}. The "
                "covariates of the zeros' weight go in gate=."
            )
        if self.noise is None or isinstance(self.noise, bool | np.bool_):
            volume = np.inf if self.noise else 0.0
        else:
            volume = real_number(self.noise, "noise, unless it is True or False,")
        _refuse(
            self.family, ["zero_inflated"] * bool(self.zero_inflated) + ["noise"] * bool(volume)
        )
        return Membership(0, ZEROS if self.zero_inflated else NOISE * bool(volume), volume)

    def specification(self, others: Collection[str] = ()) -> Specification:
        """Still without its widths. `others` names the call's other options that are given."""
        if self.prior is not None:
            one_of(self.prior, "prior, unless it is None,", PRIORS)
        penalty = Penalty(real_number(self.gate_penalty, "gate_penalty", zero=True), self.prior)
        model = Specification(((self._response(),),), Predictors(), self._membership(), penalty)
        if "random" in others:
            _refuse(model.family, ["random"])
            if "groups" not in others:
                raise ValueError("random needs groups, whose rows share the effects. Pass groups=.")
        _refuse(model.family, [*_given(model), *(n for n in _ROW_OPTIONS if n in others)])
        return model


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
    marks = {name: getattr(model.response, name) != absent for name, absent in ABSENT.items()}
    marks |= {"zero_inflated": model.zero_inflated, CENSORED: model.censored}
    marks |= {SEVERAL: model.p > 1, "variance": model.r > 0, "link": False}
    marks |= {
        "noise": model.noise > 0,
        "random": model.m > 0,
        SPECTRAL: model.spectral and model.p > 1,
    }
    return [name for name, is_given in marks.items() if is_given]


def with_widths(specification: Specification, sample: Sample, shared: int = 0) -> Specification:
    """The specification for these designs."""
    p, d, q, r = (matrix.shape[1] for matrix in (sample.y, sample.x, sample.z, sample.v))
    floors, membership = specification.response.min_variance, specification.membership
    if floors is not None and len(floors) != p:
        if len(floors) != 1:
            raise ValueError(f"min_variance must be one number, or one per response ({p}).")
        floors *= p
    if membership.volume == np.inf:
        membership = replace(membership, volume=bounding_volume(sample.y, sample.row_weights))
    m = sample.columns["random"].shape[1] if "random" in sample.columns else 0
    model = replace(specification, predictors=Predictors(d, shared, r, m), membership=membership)
    model = model.with_gate(q).with_responses(
        columns=tuple(range(p)), min_variance=floors, censored="lower" in sample.columns
    )
    _refuse(model.family, [*_given(model), *(n for n in _ROW_OPTIONS if n in sample.columns)])
    return model


def _measure(model: Specification) -> str:
    """Which values have a positive probability."""
    if class_of(model.family).discrete:
        return f"family={model.family!r} gives probabilities"
    if model.zero_inflated or model.censored:
        cause = "zero_inflated" if model.zero_inflated else "censoring"
        return f"{cause} gives some values a probability"
    return f"family={model.family!r} gives densities"


def check_comparable(specifications: Sequence[Specification]) -> None:
    """Refuse models that differ in which values have a positive probability."""
    kinds = {}
    for each in specifications:
        discrete = class_of(each.family).discrete
        kinds[discrete, each.zero_inflated and not discrete, each.censored] = _measure(each)
    if len(kinds) > 1:
        first, second = list(kinds.values())[:2]
        raise ValueError(
            f"Here {first}, and {second}, so their likelihoods do not compare. Select among each "
            "kind apart."
        )
