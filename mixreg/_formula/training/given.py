"""Recipes for a density whose parameters are given, with or without covariates to learn from."""

from collections.abc import Mapping
from types import ModuleType
from typing import Any

import numpy as np

from ..._support.types import Data
from ...exceptions import FormulaError
from ..encoding.design import Design
from ..encoding.factors import Factor, Learnt
from ..encoding.recipes import Recipes
from ..language.expression import Expression
from ..language.syntax import Side, one_sided, two_sided
from .options import RowOptions
from .training import Training


class _AnyName:
    """Without data, every name that is not called and is not a module is a column."""

    def __init__(self, scope: Mapping[str, Any]) -> None:
        self.scope = scope

    def __contains__(self, name: Any) -> bool:
        return (
            name.isidentifier()
            and name != "np"
            and not isinstance(self.scope.get(name), ModuleType)
        )


def _numeric_design(side: Side, scope: Mapping[str, Any]) -> Design:
    learnt = {}
    for code in side.factors:
        expression = Expression(code, _AnyName(scope), scope)
        if expression.sites or code.startswith("C("):
            raise FormulaError(f"The term {code!r} learns from covariates: pass them as data=.")
        learnt[code] = Learnt(Factor(expression, None, 1), np.zeros((1, 1)))
    return Design.of(side, learnt)


def given_recipes(
    formula: str,
    gate: str | None,
    variance: str | None,
    data: Data | None,
    scope: Mapping[str, Any],
) -> Recipes:
    response, mean = two_sided(formula)
    gate_side = None if gate is None else one_sided(gate, "gate")
    spread = one_sided("~ 1" if variance is None else variance, "variance").with_intercept()
    sides = [mean, gate_side or mean, spread]
    if data is None:
        designs = [_numeric_design(side, scope) for side in sides]
        if gate_side is None and () not in mean.terms:
            designs[1] = designs[0].with_constant()
    else:
        training = Training(data, sides, scope, RowOptions())
        designs = [training.design(side)[0] for side in sides]
        if gate_side is None:
            designs[1] = training.default_gate(*training.design(mean), "Intercept")[0]
    means, weights, slopes = designs
    return Recipes(_numeric_design(response, scope), means, weights, slopes.without_constant())
