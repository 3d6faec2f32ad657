"""From the arguments that may be lists to the formulas and specifications of a grid."""

from collections.abc import Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from itertools import islice, product
from typing import Any

from .._families import ABSENT, check_comparable, checked, takes
from .._formula.language.syntax import Formulas
from .._likelihood.family import SPECTRAL
from .._likelihood.model.specification import NAMED_STRUCTURES, STRUCTURES, Specification
from .._support.checks import LIMITS, check_limit
from ..exceptions import FormulaError

# The options of a specification that may be lists, as each formula may.
GRID_OPTIONS = ("covariance", "family", "link", "zero_inflated", "noise")


def several(value: Any, name: str) -> list[Any]:
    """One value or several, without repeats, and never more than the limit allows."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        return [value]
    values = list(islice(value, LIMITS["models"] + 1))
    count = len(value) if isinstance(value, Sized) and not isinstance(value, range) else len(values)
    check_limit("models", count, f"{name}, at least,", "Compare fewer.")
    if not values:
        raise ValueError(f"{name} is empty: give at least one.")
    return [each for position, each in enumerate(values) if each not in values[:position]]


def all_structures(grid: Sequence[Formulas], arguments: Mapping[str, Any]) -> list[str]:
    """Those that differ for the response, and that the other options allow."""
    if len(grid[0].response.terms) == 1:
        return ["tied", "full"]
    plain = arguments["min_variance"] is None and not any(formulas.variance for formulas in grid)
    spectral = plain and all(
        takes(family, SPECTRAL) for family in several(arguments["family"], "family")
    )
    return [code for code in STRUCTURES if spectral or code in NAMED_STRUCTURES.values()]


def _combinations(lists: Mapping[str, Sequence[Any]], names: Sequence[str]) -> list[dict[str, Any]]:
    return [dict(zip(names, values, strict=True)) for values in product(*(lists[n] for n in names))]


def specification_grid(
    arguments: Mapping[str, Any], lists: Mapping[str, Sequence[Any]]
) -> list[Specification]:
    """The grid of options. In a list of families, each gets only the options that it takes."""
    grid = []
    for chosen in _combinations(lists, GRID_OPTIONS):
        own = {**arguments, **chosen, "random": next(filter(None, lists["random"]), None)}
        for option, absent in ABSENT.items():
            taken = {family: takes(family, option, own.get(option)) for family in lists["family"]}
            if not taken[own["family"]] and any(taken.values()):
                own[option] = absent
        grid.append(checked(own))
    check_comparable(grid)
    return list(dict.fromkeys(grid))


def formula_grid(candidates: Sequence[str], lists: Mapping[str, Sequence[Any]]) -> list[Formulas]:
    others = _combinations(lists, Formulas.OPTIONAL)
    grid = [Formulas.of(formula, chosen) for formula in candidates for chosen in others]
    response = grid[0].response
    for other in (formulas.response for formulas in grid):
        if other.terms != response.terms:
            raise FormulaError(
                f"The formulas have different responses, {response.text!r} and {other.text!r}, so "
                "their likelihoods do not compare. Select for one response at a time."
            )
    return [replace(formulas, response=response) for formulas in grid]
