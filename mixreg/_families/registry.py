"""The families by name. Each is imported when it is first used."""

from functools import lru_cache
from pkgutil import resolve_name
from typing import Any

from .._likelihood.family import Family
from .._likelihood.model.specification import MULTINOMIAL, Specification
from .._support.checks import one_of

# Each family's name, and its class as "file:name" within this folder.
FAMILIES = {
    "gaussian": "gaussian:Gaussian",
    "t": "student:Student",
    "skew-normal": "skew:SkewNormal",
    "skew-t": "skew:SkewStudent",
    "poisson": "poisson:Poisson",
    "negative-binomial": "negative_binomial:NegativeBinomial",
    "negative-binomial-1": "negative_binomial:LinearNegativeBinomial",
    "binomial": "binomial:Binomial",
    "gamma": "gamma:Gamma",
    "inverse-gaussian": "inverse_gaussian:InverseGaussian",
    "weibull": "durations:Weibull",
    "lognormal": "durations:Lognormal",
    "loglogistic": "durations:LogLogistic",
    "exponential": "durations:Exponential",
    "beta": "beta:Beta",
    "ordinal": "ordinal:Ordinal",
    "multinomial": "categorical:Multinomial",
}
SCIPY, CUSTOM = "scipy.", "custom."  # how the name of a law that was given as an object starts


def _resolved(place: str) -> Any:
    return resolve_name(f"{__package__}.{place}")


def named(family: Any) -> tuple[str, Any]:
    """The name of what the user gave as one law, and its SciPy object if it has one."""
    if isinstance(family, str):
        return one_of(family, "family", FAMILIES), None
    from scipy import stats

    if isinstance(family, type) and issubclass(family, stats.rv_continuous):
        raise TypeError(f"family takes an instance of a SciPy law: write {family.__name__}().")
    if isinstance(frozen := getattr(family, "dist", None), stats.rv_continuous):
        raise TypeError(
            f"family takes a SciPy law without its parameters, which are estimated: write "
            f"{getattr(frozen, 'name', '')}, without brackets."
        )
    if hasattr(family, "icdf"):  # one of SciPy's newer classes, or an instance
        name = getattr(family, "__name__", type(family).__name__)
        classic = {"Normal": "norm", "StandardNormal": "norm"}.get(name, name.lower())
        example = (
            classic
            if isinstance(getattr(stats, classic, None), stats.rv_continuous)
            else "gumbel_r"
        )
        raise TypeError(
            f"family takes SciPy's classic laws, of the type rv_continuous, and {name} is one of "
            f"its newer classes. Pass the classic law, such as stats.{example}."
        )
    if not isinstance(family, stats.rv_continuous):
        one_of(family, "family, unless it is a continuous SciPy law,", FAMILIES)
    name = str(getattr(family, "name", ""))
    if type(known := getattr(stats, name, None)) is type(family):
        return SCIPY + name, known
    return CUSTOM + type(family).__name__, family


def class_of(family: str) -> type[Family]:
    own = family.startswith((SCIPY, CUSTOM))
    return _resolved("scipy_laws:SciPyLaw" if own else FAMILIES[one_of(family, "family", FAMILIES)])


@lru_cache(maxsize=256)
def family_of(specification: Specification) -> Family:
    """The law, inside whatever wrappers the specification asks for."""
    if specification.composite:
        items = all(own.family == MULTINOMIAL and own.has_constant for own in specification.laws)
        fast = items and specification.d == specification.own == 1 and not specification.unlike
        return _resolved("composite.items:Items" if fast else "composite.family:Composite")(
            specification
        )
    kind, response = class_of(specification.family), specification.response
    law = (
        _resolved(variant)(specification)
        if (variant := kind.variant(specification))
        else kind(specification)
    )
    truncated = response.truncated or response.hurdle
    further = truncated or response.quadrature or response.entry or specification.r
    if response.censored and specification.family == "gaussian" and not further:
        return _resolved("wrappers.censored_gaussian:CensoredGaussian")(law)
    for wanted, wrapper in (
        (response.censored, "censored:Censored"),
        (truncated, "truncated:Truncated"),
        (response.quadrature, "quadrature:Quadrature"),
    ):
        law = _resolved(f"wrappers.{wrapper}")(law) if wanted else law
    return law


def takes(family: str, option: str, value: Any = None) -> bool:
    """Whether a family has an option that only some have; for a link, that link."""
    kind = class_of(family)
    if option == "link":
        return value in [link.name for link in kind.links]
    return option in kind.options
