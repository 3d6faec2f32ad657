"""The design of responses that have levels or gaps. Each is learnt on the rows that have it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..._mixtures.categorical import level_values
from ..._model.specification import CATEGORICAL, ORDINAL
from ..._support.checks import listed
from ...exceptions import DataError
from ..encoding.design import Design
from ..encoding.factors import Learnt, learn
from ..encoding.recipes import rows_with
from ..language.expression import Expression
from ..language.syntax import Side
from ..tables.frame import Rows

NOT_A_NUMBER = (
    "It must be a number; for classes, use family='binomial', 'ordinal' or 'multinomial'."
)


def family_for(expression: Expression, families: Mapping[str, str]) -> str:
    """A dict may name a response by its code, or by its column."""
    names = expression.code, *expression.variables[: expression.is_column], ""
    return next((families[name] for name in names if name in families), "multinomial")


def _check_levels(learnt: Learnt, family: str) -> None:
    code = learnt.factor.expression.code
    levels = learnt.factor.levels or ()
    if family == "binomial" and len(levels) != 2:
        raise DataError(
            f"The binomial response {code!r} must have two levels; it has {listed(levels)}. "
            f"Name the success, as in I({code} == {levels[-1]!r}) ~ x."
        )
    if family not in (*CATEGORICAL, "binomial"):
        raise DataError(f"The response {code!r} holds text, booleans or categories. {NOT_A_NUMBER}")
    if len(levels) < 2:
        raise DataError(
            f"The response {code!r} has the one level {levels[0]!r} on the rows in use, so it "
            "says nothing. Leave it out."
        )
    if family == ORDINAL and not learnt.ordered and any(isinstance(level, str) for level in levels):
        column = learnt.factor.expression.variables[0] if code.startswith("C(") else code
        raise DataError(
            f"The ordinal response {code!r} holds text in no stated order: {listed(levels)}. Give "
            f"the order with pd.Categorical(..., categories=[...], ordered=True), or write "
            f"C({column}, levels=[...])."
        )


def learnt_response(expression: Expression, rows: Rows, weights: Any, family: str) -> Learnt:
    present, some = rows_with(expression, rows)
    if not present.any():
        raise DataError(f"The response {expression.code!r} is missing in every row. Leave it out.")
    weights = None if weights is None else weights[present]
    learnt = learn(expression, some, weights, as_levels=family in CATEGORICAL)
    if learnt.factor.levels is not None:
        _check_levels(learnt, family)
    elif learnt.factor.width > 1:
        raise DataError(f"The response {expression.code!r} has several columns. List them with +.")
    return learnt


def coded_design(side: Side, learnt: Mapping[str, Learnt], families: Mapping[str, str]) -> Design:
    """A column for each response, in which a level stands as its number."""
    blocks = []
    for code, factor in learnt.items():
        levels = factor.factor.levels
        values = None
        if levels is not None:
            binary = family_for(factor.factor.expression, families) == "binomial"
            values = (np.arange(2.0) if binary else level_values(levels))[:, None]
        blocks.append(((code, values),))
    return Design(
        side.text,
        tuple(learnt),
        {c: level_factor.factor for c, level_factor in learnt.items()},
        tuple(blocks),
    )
