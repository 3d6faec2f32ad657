"""The families by name. Each is imported when it is first used."""

from functools import lru_cache
from pkgutil import resolve_name
from typing import Any

from .._membership.logit import Logit
from .._model.specification import MULTINOMIAL, Predictors, Response, Specification
from .._observation.exact import Exact
from .._penalties.penalties import Penalties
from .._support.checks import one_of
from .family import Family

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
    "tweedie": "tweedie:Tweedie",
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
    is_object = family.startswith((SCIPY, CUSTOM))
    return _resolved(
        "scipy_laws.law:SciPyLaw" if is_object else FAMILIES[one_of(family, "family", FAMILIES)]
    )


@lru_cache(maxsize=256)
def family_of(specification: Specification) -> Family:
    """The law, or the laws together, with any random effects."""
    if specification.composite:
        items = all(
            law.family == MULTINOMIAL and law.has_constant for law in specification.responses
        )
        fast = items and specification.d == specification.unshared == 1 and not specification.unlike
        return _resolved("composite.items:Items" if fast else "composite.family:Composite")(
            specification
        )
    kind = class_of(specification.family)
    if variant := kind.variant(specification):
        kind = _resolved(variant)
    law = kind(specification)
    if specification.predictors.zeros:
        law = _resolved("zeros_by_row:ZerosByRow")(law)
    if specification.response.quadrature:
        return _resolved("random_effects.quadrature:Quadrature")(law)
    return law


def plain_model(
    response: Response = Response(), *, d: int = 0, q: int = 0, r: int = 0
) -> Specification:
    """One law with so many columns of the mean, the gate and the variance, and no option."""
    return Specification(((response,),), Predictors(d, variance=r), Logit(q), Exact(), Penalties())


def takes(family: str, option: str, value: Any = None) -> bool:
    """Whether a family has an option that only some have; for a link, that link."""
    kind = class_of(family)
    if option == "link":
        return value in [link.name for link in kind.links]
    return option in kind.options
