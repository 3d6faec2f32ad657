"""The levels of a categorical term, and the reference level that its contrast names."""

import datetime
import numbers
from typing import Any

import numpy as np
import pandas as pd
import patsy

from ..._support.checks import listed, plain
from ...exceptions import FormulaError
from .expression import Categories

# The attribute in which a contrast names one level.
_NAMED_LEVEL = {patsy.Treatment: "reference", patsy.Sum: "omit"}


def plain_level(value: Any) -> Any:
    """Levels are plain values, so that they can be saved and compared."""
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    value = plain(value)
    return value if isinstance(value, str | int | float) else str(value)


def _same(level: Any, named: Any) -> bool:
    if isinstance(level, datetime.date) and isinstance(named, str | datetime.date | np.datetime64):
        return bool(pd.Timestamp(level) == pd.to_datetime(named, errors="coerce"))
    return plain_level(level) == plain_level(named) or bool(level == named)


def _matching(named: Any, levels: list[Any]) -> list[Any]:
    return [level for level in levels if _same(level, named)][:1]


def coding(declared: Categories, found: list[Any], code: str) -> tuple[list[Any], Any, list[str]]:
    """The levels that have rows, in order; the contrast on them; and warnings about it."""
    wanted = found if declared.levels is None else list(declared.levels)
    present = found
    if declared.levels is not None:
        present = [level for named in wanted for level in _matching(named, found)]
    levels = [plain_level(level) for level in present]
    contrast = declared.contrast
    attribute = _NAMED_LEVEL.get(type(contrast))
    named = getattr(contrast, attribute) if attribute else None
    if named is None:
        by_default = contrast is None or contrast is patsy.Treatment or attribute == "reference"
        if by_default and present and not _matching(wanted[0], found):
            warning = (
                f"In {code!r}, the first level has no rows, so {levels[0]!r} is the reference."
            )
            return levels, contrast, [warning]
        return levels, contrast, []

    warnings = []
    if declared.levels is None and isinstance(
        dtype := getattr(declared.data, "dtype", None), pd.CategoricalDtype
    ):
        wanted = list(dtype.categories)  # as in patsy, a position counts those without rows too
    is_position = isinstance(named, numbers.Integral) and not _matching(named, wanted)
    if is_position and -len(wanted) <= named < len(wanted):
        if named > 0 and all(isinstance(level, numbers.Real) for level in wanted):
            warnings.append(
                f"In {code!r}, {named} is not a level with rows, so it counts as a position, and "
                f"the reference is {plain_level(wanted[named])!r}. Name a level to be sure."
            )
        named = wanted[named]
    if not (reference := _matching(named, present)):
        raise FormulaError(
            f"The reference of {code!r}, {plain_level(named)!r}, has no rows among those in use. "
            f"Name one of {listed(levels)}."
        )
    return levels, type(contrast)(plain_level(reference[0])), warnings
