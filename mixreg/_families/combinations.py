"""Which options combine, with the reason where they do not. docs/models.md has the same table."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from .._membership.chain.gate import TRANSITION
from .._model.specification import CATEGORICAL, NAMED_STRUCTURES, Response, Specification
from .._observation.censored import CENSORED
from .._observation.episodes import EPISODES
from .._observation.survival import SURVIVAL
from .._observation.truncated import TRUNCATED
from .._penalties.smoothing import SMOOTH
from .._support.checks import listed
from .family import SEVERAL, SPECTRAL
from .registry import FAMILIES, class_of, family_of, plain_model, takes

GAPS = "missing='partial'"
INDEPENDENT = "A law for each response"
LASSO = "terms='lasso'"
RESELECTION = "The bootstrap of a selection"
CROSS_VALIDATION = "criterion='cv'"
THREE_STEPS = "Each of distal and predictors"
_ONE_FIXED = "A model has one component without parameters."
_ONE_RESPONSE = "Model one response at a time."
_NO_PROBABILITY = "Noise has a density but no probability beyond a bound."
CONFLICTS = {
    ("zero_inflated", "hurdle"): "A hurdle already takes every zero, so choose one.",
    ("zero_inflated", SURVIVAL): "A survival time is positive.",
    ("zero_inflated", "cure"): _ONE_FIXED,
    ("zero_inflated", "noise"): _ONE_FIXED,
    (EPISODES, "freq_weights"): "An episode cannot occur twice. Use sample_weight for a subject.",
    (EPISODES, TRUNCATED): "The first start is the only bound that a life can have.",
    ("cure", TRUNCATED): "The cured lie beyond any bound. For delayed entry, give entry= instead.",
    ("noise", CENSORED): _NO_PROBABILITY,
    ("noise", TRUNCATED): _NO_PROBABILITY,
    ("noise", GAPS): "Its volume is that of all responses together.",
    ("zero_inflated", SEVERAL): _ONE_RESPONSE,
    ("hurdle", SEVERAL): _ONE_RESPONSE,
    ("random", SEVERAL): _ONE_RESPONSE,
    ("offset", SEVERAL): "Subtract it from the responses that it concerns.",
    ("exposure", SEVERAL): _ONE_RESPONSE,
    ("variance", INDEPENDENT): "One formula cannot move the spreads of different laws alike.",
    ("min_variance", INDEPENDENT): "Leave it out: the prior holds up small variances.",
    ("variance", SPECTRAL): "Use one of those, such as 'full'.",
    ("min_variance", SPECTRAL): "Use one of those, such as 'full'.",
    ("components", SPECTRAL): "Use one of those, such as 'full'.",
    (INDEPENDENT, SPECTRAL): "Use one of those, such as 'full'.",
    ("components", "partition"): "Cells are searched with components that are alike.",
    ("partition", "fit_constrained"): "Use shared= or covariance='tied'.",
    (SMOOTH, "partition"): "Use cr(x, df=5), whose size is fixed.",
    (SMOOTH, "fit_constrained"): "Use shared=, or cr(x, df=5), whose size is fixed.",
    ("partition", LASSO): "Choose terms without it.",
    ("components", LASSO): "Leave one out.",
    ("partition", RESELECTION): "Use results.bootstrap().",
    ("entry", "partition"): "The cells' gates do not allow for delayed entry.",
    (TRANSITION, "partition"): "Put the coordinates in the formula of the moves.",
    (TRANSITION, "random"): "Describe how series differ by covariates, or by more states.",
    (TRANSITION, "entry"): "Rows that had to survive to be seen are no series.",
    (TRANSITION, "freq_weights"): "A period cannot occur twice. Use sample_weight for a series.",
    (TRANSITION, LASSO): "Compare formulas instead.",
    (TRANSITION, RESELECTION): "Use results.bootstrap(kind='parametric'), or lr_test.",
    (TRANSITION, CROSS_VALIDATION): "Random folds would break the order of time. Use BIC, or "
    "fit the earlier rows and take logpdf of the later.",
    (TRANSITION, THREE_STEPS): "They suppose that each unit has one class. Put predictors in "
    "transition= or gate=, and an outcome among the responses.",
    ("freq_weights", "sample_weight"): "Repeat the rows, or pass their product as sample_weight.",
}
# Why a family lacks an option.
_REASONS = {
    "variance": "It has no spread apart from its mean or its shapes.",
    "hurdle": "Only a count can be zero by chance; with a density, zero_inflated is the hurdle.",
    "random": "It has a predictor for each level, and no one place for an effect.",
    CENSORED: "Its levels are not numbers.",
    TRUNCATED: "Its levels are not numbers.",
    "zero_inflated": "It already gives zero, or each level, a probability of its own.",
    SURVIVAL: "A time needs a continuous law on the positive numbers.",
    "cure": "A time needs a continuous law on the positive numbers.",
}
_OF_ALL_LAWS = (*_REASONS, "noise", "offset", "exposure", "min_variance")
_OF_SOME_LAW = "covariance", "df", "power", "trials", SPECTRAL


def _has(response: Response, option: str) -> bool:
    if response.law is None:
        return takes(response.family, option)
    return option in family_of(plain_model(Response(response.family, law=response.law))).options


def _lacking(family: str, option: str) -> ValueError:
    owners = listed([name for name in FAMILIES if takes(name, option)], len(FAMILIES))
    reason = f" {_REASONS[option]}" if option in _REASONS else ""
    return ValueError(
        f"{option} does not apply to family={family!r}.{reason} It needs family={owners}."
    )


def _given(model: Specification) -> list[str]:
    first = model.response
    marks = {
        "covariance": first.covariance != "full",
        "df": any(response.df for response in model.responses),
        "power": any(response.power for response in model.responses),
        "min_variance": first.min_variance,
        "zero_inflated": model.has_zeros and not model.hurdle,
        "cure": model.cure,
        "noise": model.noise,
        "variance": model.r,
        "random": model.m,
        "components": model.unlike,
        SMOOTH: model.penalty.smoothing.smooths,
        SEVERAL: model.response_count > 1,
        INDEPENDENT: any(len(component) > 1 for component in model.components),
        GAPS: any(response.gaps for response in model.responses),
        SPECTRAL: model.response_count > 1
        and first.covariance not in (*NAMED_STRUCTURES, *NAMED_STRUCTURES.values()),
    }
    of_parts = sorted(model.observation.options | model.membership.options)
    return [*of_parts, *(name for name, is_given in marks.items() if is_given)]


def check_options(model: Specification, others: Collection[str]) -> None:
    """`others` names the options that the specification does not show."""
    given = [*others, *_given(model)]
    for option in given:
        laws = [
            response
            for response in model.responses
            if option != "variance" or response.variance_columns != ()
        ]
        without = [response.family for response in laws if not _has(response, option)]
        if without and (
            option in _OF_ALL_LAWS or (option in _OF_SOME_LAW and len(without) == len(laws))
        ):
            raise _lacking(without[0], option)
    for pair, way_out in CONFLICTS.items():
        if set(pair) <= set(given):
            raise ValueError(f"{pair[1]} does not combine with {pair[0]}. {way_out}")
    if "random" in others and "groups" not in others:
        raise ValueError("random needs groups, whose rows share the effects. Pass groups=.")
    if "exposure" in given and any(response.link for response in model.responses):
        raise ValueError("exposure needs the log link. Divide the response by it, or use offset.")
    if model.unlike:
        check_comparable(
            [replace(model, components=(component,)) for component in model.components],
            "be mixed",
        )
        links = {
            (response.link or class_of(response.family).links[0].name)
            for response in model.responses
        }
        if model.predictors.shared and len(links) > 1:
            raise ValueError(
                "shared needs components with one link, or its terms mean unlike things."
            )
        if (
            model.tied
            and len({response.family.replace("gaussian", "t") for response in model.responses}) > 1
        ):
            raise ValueError(
                "covariance='tied' needs components whose laws have one kind of spread."
            )


def allows(model: Specification, option: str, others: Collection[str] = ()) -> bool:
    """Whether the model could take this option too. Advice names only those that it could."""
    try:
        check_options(
            model, [option, *others, "groups"] if option == "random" else [option, *others]
        )
    except ValueError:
        return False
    return True


def _measure(model: Specification) -> tuple[object, str]:
    """Which values have a positive probability, as a key and in words."""
    by_column = {
        response.name or j: response.family
        for response in model.components[0]
        for j in response.columns
    }
    kinds = {
        key: "levels"
        if family in CATEGORICAL
        else "probabilities"
        if class_of(family).discrete
        else "densities"
        for key, family in by_column.items()
    }
    first = next(iter(kinds.values()))
    family = model.family
    words = f"family={family!r} gives {'probabilities to its ' * (first == 'levels')}{first}"
    has_zero_mass = any(class_of(name).has_zero_mass for name in by_column.values())
    two_part = first == "densities" and (model.has_zeros or has_zero_mass)
    if two_part or model.observation.hides_values:
        words = f"{'zero_inflated' if two_part else 'censoring'} gives some values a probability"
    if has_zero_mass:
        words = f"family={family!r} gives zero a probability"
    key = first if len(set(kinds.values())) == 1 else frozenset(kinds.items())
    return (key, two_part, model.observation.hides_values), words


def check_comparable(specifications: Sequence[Specification], verb: str = "be compared") -> None:
    """Refuse models that differ in which values have a positive probability."""
    kinds = list(dict(map(_measure, specifications)).values())
    if len(kinds) > 1:
        raise ValueError(
            f"Here {kinds[0]}, and {kinds[1]}, so their likelihoods do not compare, and they "
            f"cannot {verb}. Keep to one kind at a time."
        )
