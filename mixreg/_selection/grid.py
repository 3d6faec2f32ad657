"""From the arguments that may be lists to the formulas and specifications of a grid."""

from collections.abc import Collection, Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import islice, product
from typing import Any

from .._families import ABSENT, ModelOptions, check_comparable, takes
from .._formula.language.syntax import Formulas
from .._model.specification import NAMED_STRUCTURES, STRUCTURES, Specification
from .._support.checks import LIMITS, check_limit
from ..exceptions import FormulaError

# The options of a specification that may be lists, as each formula may.
GRID_OPTIONS = ("covariance", "family", "link", "zero_inflated", "noise", "hurdle", "cure")


def several(value: Any, name: str) -> list[Any]:
    """One value or several, without repeats, and never more than the limit allows."""
    if isinstance(value, str | Mapping) or not isinstance(value, Iterable):
        return [value]
    values = list(islice(value, LIMITS["models"] + 1))
    count = len(value) if isinstance(value, Sized) and not isinstance(value, range) else len(values)
    check_limit("models", count, f"{name}, at least,", "Compare fewer.")
    if not values:
        raise ValueError(f"{name} is empty: give at least one.")
    return [each for position, each in enumerate(values) if each not in values[:position]]


def all_structures(grid: Sequence[Formulas], options: ModelOptions) -> list[str]:
    """Those that differ for the response, and that the other options allow."""
    if len(grid[0].response.terms) == 1:
        return ["tied", "full"]
    plain = options.min_variance is None and not any(formulas.variance for formulas in grid)
    families = several(options.family, "family")
    spectral = (
        plain and options.components is None and all(family == "gaussian" for family in families)
    )
    return [code for code in STRUCTURES if spectral or code in NAMED_STRUCTURES.values()]


def _combinations(lists: Mapping[str, Sequence[Any]], names: Sequence[str]) -> list[dict[str, Any]]:
    return [dict(zip(names, values, strict=True)) for values in product(*(lists[n] for n in names))]


def option_lists(options: ModelOptions) -> dict[str, list[Any]]:
    return {name: several(getattr(options, name), name) for name in GRID_OPTIONS}


def component_lists(components: Any) -> list[Any]:
    """A list of dicts is one model."""
    nested = (
        isinstance(components, list | tuple)
        and components
        and not isinstance(components[0], Mapping)
    )
    return list(components) if nested else [components]


def _takes(options: ModelOptions, option: str) -> bool:
    return any(takes(family, option, getattr(options, option)) for family in options.families)


def specification_grid(options: ModelOptions, others: Collection[str]) -> list[Specification]:
    """The grid of options. In a list of families, each gets only the options that it takes."""
    grid = []
    lists = option_lists(options)
    for chosen in _combinations(lists, GRID_OPTIONS):
        picked = replace(options, **chosen)
        for option, absent in ABSENT.items():
            takers = [
                each for each in lists["family"] if _takes(replace(picked, family=each), option)
            ]
            if takers and picked.family not in takers:
                picked = replace(picked, **{option: absent})
        if (
            picked.hurdle
            and picked.zero_inflated
            and len(lists["hurdle"]) + len(lists["zero_inflated"]) > 2
        ):
            continue
        grid.append(picked.specification(others))
    check_comparable(grid)
    return list(dict.fromkeys(grid))


def formula_grid(
    candidates: Sequence[str], lists: Mapping[str, Sequence[Any]], overrides: Sequence[Any] = ()
) -> list[Formulas]:
    others = _combinations(lists, Formulas.OPTIONAL)
    grid = [
        Formulas.of(formula, overrides, **chosen) for formula in candidates for chosen in others
    ]
    response = grid[0].response
    for other in (formulas.response for formulas in grid):
        if other.terms != response.terms:
            raise FormulaError(
                f"The formulas have different responses, {response.text!r} and {other.text!r}, so "
                "their likelihoods do not compare. Select for one response at a time."
            )
    return [replace(formulas, response=response) for formulas in grid]
