"""The dot in a formula, which stands for every column that has no other part in the model."""

import keyword
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..._support.types import Data
from ...exceptions import FormulaError
from ..language.expression import Expression
from ..language.syntax import Formulas, Side, one_sided
from ..tables.foreign import outline
from ..tables.frame import Frame
from .options import RowOptions

# Quoted text is matched first, so that a dot inside it is passed over.
_DOT = re.compile(r"""('[^']*'|"[^"]*")|(?<![\w.)\]])\.(?![\w.])""")


def _has_dot(side: Side | None) -> bool:
    return side is not None and "." in side.factors


def _quoted(name: str) -> str:
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"Q({name!r})"


def without_dots(
    formulas: Formulas,
    data: Data | None,
    options: RowOptions,
    scope: Mapping[str, Any],
    clusters: Any = None,
) -> Formulas:
    """Each formula keeps its text as it was written."""
    if not (
        dotted := {
            name: side
            for name, side in vars(formulas).items()
            if name != "components" and _has_dot(side)
        }
    ):
        return formulas
    if "response" in dotted:
        raise FormulaError("The dot stands for covariates. Left of ~, name the responses.")
    frame = Frame.of(outline(data))
    taken = {
        name
        for name in [*options.per_row.values(), options.time, clusters]
        if isinstance(name, str)
    }
    taken |= set(options.coordinates)
    for side in (formulas.response, formulas.shared):
        for code in side.factors if side and not _has_dot(side) else ():
            taken |= set(Expression(code, frame, scope).variables)
    for role, side in dotted.items():
        in_mean = set(formulas.mean.factors) if role == "shared" else set()
        terms = [_quoted(name) for name in frame.names if name not in taken | in_mean]
        if not terms:
            raise FormulaError(f"The dot in {side.text!r} has no column left to stand for.")
        listing = f"({' + '.join(terms)})"
        text = _DOT.sub(lambda found, listing=listing: found[1] or listing, side.text)  # type: ignore[misc]
        listed = replace(one_sided(f"~ {text}", role), text=side.text)
        components = [
            [listed if text is side else text for text in each] for each in formulas.components
        ]
        formulas = replace(formulas, **{role: listed}, components=tuple(map(tuple, components)))  # type: ignore[arg-type]
    return formulas
