"""The families by name. Each is imported when it is first used."""

from functools import lru_cache
from pkgutil import resolve_name
from typing import Any

from .._likelihood.family import Family
from .._likelihood.model.specification import Specification
from .._support.checks import one_of

# Each family's name, and its class as "file:name" within this folder.
FAMILIES = {
    "gaussian": "gaussian:Gaussian",
    "t": "student:Student",
    "poisson": "poisson:Poisson",
    "negative-binomial": "negative_binomial:NegativeBinomial",
    "binomial": "binomial:Binomial",
    "gamma": "gamma:Gamma",
    "weibull": "weibull:Weibull",
}


def _resolved(place: str) -> Any:
    return resolve_name(f"{__package__}.{place}")


def class_of(family: str) -> type[Family]:
    return _resolved(FAMILIES[one_of(family, "family", FAMILIES)])


@lru_cache(maxsize=256)
def family_of(specification: Specification) -> Family:
    """The law, inside whatever wrappers the specification asks for."""
    kind = class_of(specification.family)
    if variant := kind.variant(specification):
        kind = _resolved(variant)
    law = kind(specification)
    if specification.censored:
        fast = specification.family == "gaussian"
        law = _resolved("censored_gaussian:CensoredGaussian" if fast else "censored:Censored")(law)
    return law


def takes(family: str, option: str, value: Any = None) -> bool:
    """Whether a family has an option that only some have; for a link, that link."""
    kind = class_of(family)
    if option == "link":
        return value in [link.name for link in kind.links]
    return option in kind.options
