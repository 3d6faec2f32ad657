"""The laws that a component can have, one in each file, and the check of a model's options."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from pkgutil import resolve_name
from typing import Any

import numpy as np

from .._likelihood.family import Family
from .._likelihood.sample import Sample
from .._likelihood.specification import Specification
from .._support.checks import listed, one_of, real_number
from .elliptical.blocks import COVARIANCES

# Each family's name, and its class as "file:name" within this folder.
FAMILIES = {
    "gaussian": "gaussian:Gaussian",
    "t": "student:Student",
    "poisson": "poisson:Poisson",
}

_LARGEST_DF = 1e6


def _class_of(family: str) -> type[Family]:
    return resolve_name(f"{__name__}.{FAMILIES[one_of(family, 'family', FAMILIES)]}")


@lru_cache(maxsize=256)
def family_of(specification: Specification) -> Family:
    return _class_of(specification.family)(specification)


def takes(family: str, option: str) -> bool:
    """Whether a family has an option that only some have."""
    return option in _class_of(family).options


def _refuse_foreign(family: str, given: dict[str, bool]) -> None:
    for option in (name for name, is_given in given.items() if is_given):
        if not takes(family, option):
            owners = listed([name for name in FAMILIES if takes(name, option)])
            raise ValueError(
                f"{option} does not apply to family={family!r}. It needs family={owners}."
            )


def checked(arguments: Mapping[str, Any]) -> Specification:
    """The specification, still without its widths, from a public call's arguments by name."""
    family, covariance = arguments["family"], arguments["covariance"]
    df, min_variance = arguments["df"], arguments["min_variance"]
    one_of(covariance, "covariance", COVARIANCES)
    one_of(family, "family", FAMILIES)
    given = {"df": df is not None, "min_variance": min_variance is not None}
    _refuse_foreign(family, given | {"covariance": covariance != "full"})
    if df is not None and (df := real_number(df, "df")) > _LARGEST_DF:
        raise ValueError("A t with df over 1e6 is Gaussian: use family='gaussian'.")
    if min_variance is not None:
        min_variance = tuple(real_number(floor, "min_variance") for floor in np.ravel(min_variance))
    penalty = real_number(arguments["gate_penalty"], "gate_penalty", zero=True)
    return Specification(family, covariance, df, penalty, min_variance)


def with_widths(specification: Specification, sample: Sample) -> Specification:
    """The specification for these designs."""
    p, d, q, r = (matrix.shape[1] for matrix in (sample.y, sample.x, sample.z, sample.v))
    _refuse_foreign(specification.family, {"More than one response": p > 1, "variance": r > 0})
    floors = specification.min_variance
    if floors is not None and len(floors) != p:
        if len(floors) != 1:
            raise ValueError(f"min_variance must be one number, or one per response ({p}).")
        floors *= p
    return replace(specification, p=p, d=d, q=q, r=r, min_variance=floors)


def check_comparable(specifications: Sequence[Specification]) -> None:
    """Refuse models that differ in which values have a positive probability."""
    kinds = {_class_of(each.family).discrete: each.family for each in specifications}
    if len(kinds) > 1:
        raise ValueError(
            f"family={kinds[True]!r} gives probabilities and family={kinds[False]!r} densities, so "
            "their likelihoods do not compare. Select among each kind apart."
        )
