"""The syntax that a saved term may use. It is checked before anything is evaluated."""

import ast
from collections.abc import Collection

import numpy as np

from ...exceptions import SavedModelError
from .expression import BUILTINS, without_coding
from .lags import LAG, is_lag
from .transforms import STATEFUL

NUMPY_FUNCTIONS = {name for name, value in vars(np).items() if isinstance(value, np.ufunc)}
NUMPY_FUNCTIONS |= {"clip", "column_stack", "digitize", "interp", "isin", "round", "sinc", "where"}
_NUMPY_CONSTANTS = {"e", "inf", "nan", "pi"}
_METHODS = {"abs", "astype", "between", "clip", "fillna", "isin", "isna", "notna", "round"}
_FUNCTIONS = (set(BUILTINS) - {"np"}) | set(STATEFUL) | {"Q"}
_TYPES = {"bool", "float", "int", "str"}
_PLAIN = (
    ast.BinOp | ast.UnaryOp | ast.Compare | ast.List | ast.Tuple | ast.Subscript | ast.Slice,
    ast.operator | ast.unaryop | ast.cmpop | ast.Load | ast.Constant,
)


class _Checker:
    def __init__(
        self,
        columns: Collection[str],
        named: Collection[str],
        callables: Collection[str],
        numpy: Collection[str],
    ) -> None:
        self.columns = set(columns)
        self.callables = _FUNCTIONS | set(callables)
        self.numpy = {"np", *numpy} - self.columns - set(named) - set(callables)
        self.names = self.columns | set(named) | self.callables | _TYPES

    def _is_numpy(self, node: ast.AST, names: Collection[str]) -> bool:
        return (
            isinstance(node, ast.Attribute)
            and isinstance(node.value, ast.Name)
            and node.value.id in self.numpy
            and node.attr in names
        )

    def _is_fixed(self, node: ast.AST) -> bool:
        """Whether it uses no column, so that Python's unbounded integers would compute it."""
        names = {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
        return not names & (self.columns | {"Q", LAG})

    def _could_explode(self, node: ast.BinOp) -> bool:
        sides = node.left, node.right
        if isinstance(node.op, ast.Pow) and self._is_fixed(node):
            nested = any(isinstance(part, ast.Pow) for side in sides for part in ast.walk(side))
            numbers = [
                part for part in ast.walk(node.right) if isinstance(part, ast.Constant | ast.Name)
            ]
            small = all(
                isinstance(v := getattr(n, "value", None), int | float) and v <= 64 for n in numbers
            )
            return nested or not small or len(numbers) > 2
        repeated = any(
            isinstance(side, ast.List | ast.Tuple)
            or isinstance(getattr(side, "value", 0), str | bytes)
            for side in sides
        )
        return repeated or isinstance(node.op, ast.LShift)

    def offender(self, node: ast.AST) -> ast.AST | None:
        parts = list(ast.iter_child_nodes(node))
        if is_lag(node) and ast.unparse(node) in self.columns:  # it is read, and never called
            return None
        if isinstance(node, ast.Call):
            target = node.func
            parts = [*node.args, *(keyword.value for keyword in node.keywords)]
            allowed = all(keyword.arg for keyword in node.keywords)
            if isinstance(target, ast.Name):
                allowed &= target.id in self.callables
            elif not self._is_numpy(target, NUMPY_FUNCTIONS):
                allowed &= isinstance(target, ast.Attribute) and target.attr in _METHODS
                parts.append(getattr(target, "value", target))
        elif isinstance(node, ast.Attribute):
            allowed = self._is_numpy(node, _NUMPY_CONSTANTS)
            parts = []
        elif isinstance(node, ast.Name):
            allowed = node.id in self.names
        else:
            explodes = isinstance(node, ast.BinOp) and self._could_explode(node)
            allowed = isinstance(node, _PLAIN) and not explodes
        return next(filter(None, map(self.offender, parts)), None) if allowed else node


def check_term(
    code: str,
    columns: Collection[str],
    values: Collection[str],
    functions: Collection[str],
    numpy: Collection[str],
) -> None:
    """Raise unless the term keeps to the saved syntax, given the names that it may use."""
    if code in columns:
        return
    tree = without_coding(ast.parse(code, mode="eval"), functions)
    offender = _Checker(columns, values, functions, numpy).offender(tree.body)
    if offender is not None:
        raise SavedModelError(
            f"The term {code!r:.200} uses {ast.unparse(offender)!r:.80}, which the syntax of saved "
            "models does not allow. When fitting, put such code in a function of your own, and "
            "pass it to load(path, functions={...})."
        )
