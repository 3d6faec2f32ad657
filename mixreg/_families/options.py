"""From the options of a public call to a specification."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._membership.logit import Logit
from .._membership.membership import Membership
from .._model.specification import (
    CURED,
    NAMED_STRUCTURES,
    NOISE,
    STRUCTURES,
    ZEROS,
    Predictors,
    Response,
    Specification,
)
from .._observation import observation_of
from .._penalties.penalties import AUTO, PRIORS, Penalties
from .._support.checks import check_limit, listed, one_of, real_number, whole_number
from .combinations import check_options
from .registry import class_of, named, takes

_LARGEST_DF = 1e6
_OVERRIDES = "mean", "family", "link", "variance"

# Arguments that only some families take, with the value that means "not given".
ABSENT: dict[str, Any] = {"covariance": "full", "df": None, "min_variance": None, "link": None}
ABSENT |= {"hurdle": False, "power": None}


def _flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise ValueError(
            f"{name} must be True or False; got {value!r:.60}. The covariates of that class's "
            "weight go in gate=."
        )
    return bool(value)


def _by_response(family: Any) -> dict[str, Any]:
    """The empty name stands for all responses."""
    if isinstance(family, Mapping) and not family:
        raise ValueError("family is an empty dict. Give a law for each response.")
    return (
        {str(n): law for n, law in family.items()} if isinstance(family, Mapping) else {"": family}
    )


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
    prior: str | None = AUTO
    hurdle: Any = False
    cure: Any = False
    components: Any = None
    quadrature: int | None = None
    power: float | None = None

    @property
    def overrides(self) -> list[Mapping[str, Any]]:
        """`components`, checked; empty without it."""
        if (given := self.components) is None:
            return []
        if (
            not isinstance(given, list | tuple)
            or not given
            or not all(isinstance(c, Mapping) for c in given)
        ):
            raise TypeError(
                "components must be a list with a dict for each, as in [{'mean': '~ 1'}, {}]. "
                f"For their number, pass k_components; got {given!r:.60}."
            )
        for key in (key for each in given for key in each):
            one_of(key, "Each key of components", _OVERRIDES)
        return list(given)

    @property
    def families(self) -> list[str]:
        """The names of all its laws."""
        given = [each.get("family", self.family) for each in self.overrides or [{}]]
        return [named(law)[0] for each in given for law in _by_response(each).values()]

    def k(self, asked: int | None) -> int | None:
        """The number of components, which `components` may fix."""
        if (count := len(self.overrides)) and asked not in (None, count):
            raise ValueError(
                f"k_components is {asked}, but components describes {count}. Leave it out."
            )
        return count or asked

    def _reaches(self, family: str, option: str) -> bool:
        """An option that no law takes reaches all, and so is refused by name."""
        return takes(family, option) or not any(takes(name, option) for name in self.families)

    def _responses(self, family: Any, link: Any) -> tuple[Response, ...]:
        df, floors = self.df, self.min_variance
        if df is not None and (df := real_number(df, "df")) > _LARGEST_DF:
            raise ValueError("A t with df over 1e6 is Gaussian: use family='gaussian'.")
        power = None if self.power is None else real_number(self.power, "power")
        if power is not None and not 1 < power < 2:
            raise ValueError(
                f"power must lie strictly between 1 and 2; got {power:g}. For 1, 2 or 3, use "
                "family='poisson', 'gamma' or 'inverse-gaussian'."
            )
        if floors is not None:
            floors = tuple(real_number(floor, "min_variance") for floor in np.ravel(floors))
        covariance = one_of(self.covariance, "covariance", [*NAMED_STRUCTURES, *STRUCTURES])
        nodes = 0 if self.quadrature is None else whole_number(self.quadrature, "quadrature")
        check_limit("quadrature nodes", nodes, "quadrature", "Fifteen are usually enough.")
        laws = {name: named(given) for name, given in _by_response(family).items()}
        found = []
        links = {
            name_of_law: [each.name for each in class_of(name_of_law).links]
            for name_of_law, _ in laws.values()
        }
        if link is not None:
            allowed = dict.fromkeys(name for of_family in links.values() for name in of_family)
            one_of(link, f"With family={listed(links)}, link", allowed)
        common = Response(
            covariance=covariance,
            min_variance=floors,
            quadrature=nodes,
        )
        for name, (family_name, law) in laws.items():
            response = replace(common, family=family_name, law=law, name=name)
            if link in links[family_name][1:]:
                response = replace(response, link=link)
            if self._reaches(family_name, "df"):
                response = replace(response, df=df)
            if self._reaches(family_name, "power"):
                response = replace(response, power=power)
            found.append(response)
        return tuple(found)

    def zeros_by_row(self, others: Collection[str]) -> bool:
        """Whether each component has zeros of its own, so that they leave a group or regime be."""
        if isinstance(self.zero_inflated, str) and self.zero_inflated == "groups":
            if "groups" not in others:
                raise ValueError("zero_inflated='groups' needs groups=. Without any, pass True.")
            if "transition" in others:
                raise ValueError(
                    "zero_inflated='groups' does not combine with transition. Pass True."
                )
            return False
        has_zeros = _flag(self.zero_inflated, "zero_inflated") or _flag(self.hurdle, "hurdle")
        return has_zeros and ("groups" in others or "transition" in others)

    def _membership(self, others: Collection[str]) -> Membership:
        if self.noise is None or isinstance(self.noise, bool | np.bool_):
            volume = np.inf if self.noise else 0.0
        else:
            volume = real_number(self.noise, "noise, unless it is True or False,")
        zeros = not self.zeros_by_row(others) and (self.zero_inflated or self.hurdle)
        cure = _flag(self.cure, "cure")
        if zeros or cure:
            return Logit(fixed=ZEROS if zeros else CURED, volume=volume)
        return Logit(fixed=NOISE if volume else "", volume=volume)

    def specification(self, others: Collection[str] = ()) -> Specification:
        """Still without its widths. `others` names the call's other options that are given."""
        if self.prior is not None:
            one_of(self.prior, "prior, unless it is None,", PRIORS)
        penalty = Penalties.asked(
            real_number(self.gate_penalty, "gate_penalty", zero=True), self.prior
        )
        components = tuple(
            self._responses(
                override.get("family", self.family),
                override.get("link", None if "family" in override else self.link),
            )
            for override in self.overrides or [{}]
        )
        observation = observation_of(["hurdle"] if _flag(self.hurdle, "hurdle") else [])
        model = Specification(
            components,
            Predictors(zeros=int(self.zeros_by_row(others))),
            self._membership(others),
            observation,
            penalty,
        )
        check_options(model, [*others, *(n for n in ("zero_inflated", "cure") if getattr(self, n))])
        if self.quadrature is not None and "random" not in others:
            raise ValueError(
                "quadrature sets the nodes of random effects. Pass random=, or leave it out."
            )
        return model


def check_zeros_formula(zeros: Any, specifications: Sequence[Specification]) -> None:
    """It must serve one of these models."""
    if zeros and not any(model.predictors.zeros for model in specifications):
        raise ValueError(
            "zeros needs groups or transition, and zero_inflated=True or hurdle=True. Otherwise "
            "the zeros are a component, so pass their formula as gate=."
        )


def response_families(specifications: Sequence[Specification]) -> dict[str, str]:
    """By response, a family that says how all these models read it. The empty name is the rest."""
    found = dict[str, str]()
    for law in (response for each in specifications for response in each.responses):
        known = found.setdefault(law.name, law.family)
        if known == "binomial" or law.family == "ordinal":  # the stricter reading
            found[law.name] = law.family
    return found
