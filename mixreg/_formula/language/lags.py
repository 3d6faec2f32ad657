"""lag(y, 1) in a formula. Each such call stands for a column, whose name is the call's own code."""

import ast
from collections.abc import Iterable
from typing import NamedTuple

from ...exceptions import FormulaError

LAG = "lag"


class Lag(NamedTuple):
    column: str
    periods: int


def is_lag(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", "") == LAG


def _lag(call: ast.Call) -> Lag:
    code = ast.unparse(call)
    source, *rest = [*call.args, *(keyword.value for keyword in call.keywords)] or [call]
    column = getattr(source, "id", None)
    if isinstance(source, ast.Call) and getattr(source.func, "id", "") == "Q" and source.args:
        column = getattr(source.args[0], "value", None)
    if not isinstance(column, str):
        raise FormulaError(
            f"In {code}, lag takes the name of a column. Transform it afterwards, as in "
            "np.log(lag(y, 1))."
        )
    periods = getattr(rest[0], "value", None) if rest else 1
    if len(rest) > 1 or type(periods) is not int or not 0 < periods < 2**31:
        raise FormulaError(
            f"In {code}, write the periods as one positive whole number, as in lag(y, 1). For "
            "several, write lag(y, 1) + lag(y, 2)."
        )
    return Lag(column, periods)


def lags_in(codes: Iterable[str]) -> dict[str, Lag]:
    """Those that these factors call, by their code."""
    found: dict[str, Lag] = {}
    for code in codes:
        try:
            nodes = ast.walk(ast.parse(code, mode="eval")) if LAG in code else ()
        except SyntaxError:
            continue
        found |= {ast.unparse(node): _lag(node) for node in nodes if is_lag(node)}  # type: ignore[arg-type]
    return found
