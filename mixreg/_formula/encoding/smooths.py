"""The smooths among a design's columns."""

import re
from collections.abc import Iterator

from ..._penalties.smoothing import Smooth
from ...exceptions import FormulaError
from ..language.splines import Spline
from ..language.syntax import smooth_arguments
from .design import Design
from .recipes import Recipes


def splines_of(design: Design) -> dict[str, Spline]:
    """By the code of their factors."""
    found = {}
    for code, factor in design.factors.items():
        splines = [site.state for site in factor.expression.sites if site.kind is Spline]
        if splines and (len(splines) > 1 or not smooth_arguments(code)):
            raise FormulaError(
                f"In {code!r}, s(...) is within other code. Make it a term of its own."
            )
        if splines:
            found[code] = splines[0]
    return found


def _in_design(design: Design, block: str) -> Iterator[Smooth]:
    """One for each level that a spline is multiplied with."""
    splines = splines_of(design)
    if any(sum(code in splines for code, _ in term) > 1 for term in design.blocks):
        raise FormulaError("Two smooths cannot be multiplied. For a surface, write s(x, z).")
    for code, spline in splines.items():
        pattern = re.compile(rf"(?:^|(?<=:)){re.escape(code)}\[(\d+)\]")
        by_name: dict[str, dict[int, int]] = {}
        for column, name in enumerate(design.names):
            if found := pattern.search(name):
                whole = name[: found.start()] + code + name[found.end() :]
                by_name.setdefault(whole, {})[column] = int(found[1])
        for name, functions in by_name.items():
            numbers = tuple(functions.values())
            roughness = tuple(spline.roughness[list(numbers)].tolist())
            if any(roughness):
                yield Smooth(name, code, block, tuple(functions), numbers, roughness)


def smooths_of(recipes: Recipes) -> list[Smooth]:
    """Their entries are the columns of their designs."""
    if recipes.random is not None and splines_of(recipes.random):
        raise FormulaError("A smooth cannot have random effects. Put s(...) in the formula alone.")
    blocks = "mean", "gate", "transition", "variance", "zeros"
    designs = {name: getattr(recipes, name) for name in blocks}
    return [
        smooth
        for block, design in designs.items()
        if design is not None
        for smooth in _in_design(design, block)
    ]
