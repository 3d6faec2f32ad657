"""The Python code of one factor, bound to columns, transforms and the caller's names."""

import ast
import builtins
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
import patsy

from ..._support.types import Data
from ...exceptions import FormulaError, LimitError, MixregError
from ..tables.frame import Frame, Rows, refuse_disguised
from .censoring import OBSERVATIONS, censored, interval, survival, truncated
from .lags import LAG, is_lag
from .transforms import STATEFUL, Site


@dataclass(frozen=True)
class Categories:
    """What C(...) returns."""

    data: Data | None
    contrast: Any = None
    levels: Any = None


CONTRASTS = ("Treatment", "Poly", "Sum", "Helmert", "Diff", "ContrastMatrix")
BUILTINS: dict[str, Any] = {name: getattr(patsy, name) for name in CONTRASTS}
BUILTINS |= {"C": Categories, "I": patsy.builtins.I, "np": np, "abs": abs}
BUILTINS |= OBSERVATIONS

# R's functions, and what to do in their place.
_FROM_R = {
    "factor": "Write C(...).",
    "ordered": "Write C(..., Poly).",
    "relevel": "Write C(g, Treatment('level')).",
    "cbind": "For successes and failures, write the successes alone and pass family='binomial' "
    "with trials=. For several responses, write y1 + y2 ~ ...",
    "offset": "Take it out of the formula, and pass offset=, or exposure= for a logarithm.",
    "Surv": "Write survival(time, event), with entry= for a start, or interval(lower, upper).",
    "ns": "Write cr(...).",
    "s": "Write cr(x, df=4, constraints='center') or bs(x, df=4).",
    "ifelse": "Write np.where(...).",
    "pmax": "Write np.maximum(...).",
    "pmin": "Write np.minimum(...).",
}
_READ_GAPS = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "nan_to_num"}


def without_coding(tree: ast.Expression, own_functions: Container[str]) -> ast.Expression:
    """C(x, contrast, levels) as C(x). Once the coding is learnt, new rows need only x."""
    call = tree.body
    if not isinstance(call, ast.Call) or not call.args:
        return tree
    name = ast.unparse(call.func)
    if name.endswith(("builtins.C", "patsy.C")) or (name == "C" and name not in own_functions):
        return ast.Expression(ast.Call(ast.Name("C", ast.Load()), call.args[:1], []))
    return tree


def is_own(function: Any) -> bool:
    """Whether it is the caller's, where a function of ours has the same name."""
    package = str(getattr(function, "__module__", "")).partition(".")[0]
    return callable(function) and package not in ("numpy", "patsy")


class _Binder(ast.NodeTransformer):
    """Decides what each name means. A called name is never a column, so C(C) works."""

    def __init__(self, tree: ast.AST, columns: Container[str], scope: Mapping[str, Any]) -> None:
        self.available = columns
        self.scope = scope
        self.local = {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)} | {
            node.id
            for node in ast.walk(tree)
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
        }
        self.namespace: dict[str, Any] = {}
        self.captured: dict[str, Any] = {}
        self.columns: dict[str, tuple[str, bool]] = {}  # alias: name, and whether integers stay
        self.sites: list[Site] = []
        self.keep_integers = self.opaque = self.reads_gaps = False

    def _alias(self, value: Any) -> ast.Name:
        alias = f"_{len(self.namespace)}"
        self.namespace[alias] = value
        return ast.Name(alias, ast.Load())

    def _column(self, name: str) -> ast.Name:
        node = self._alias(None)
        self.columns[node.id] = name, self.keep_integers
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        name = node.id
        if name in self.local:
            return node
        if name not in self.available:
            if name in self.scope:
                self.captured[name] = self.scope[name]
                return self._alias(self.scope[name])
            if name in BUILTINS and name not in ("C", "I", *OBSERVATIONS):
                return self._alias(BUILTINS[name])
            if name in ("int", "float", "str", "bool"):
                return self._alias(getattr(builtins, name))
        return self._column(name)

    def _function(self, name: str) -> Any:
        bound = self.scope.get(name)
        ours = name in STATEFUL or name in BUILTINS
        if is_own(bound) or (callable(bound) and not ours):
            self.captured[name] = bound
            return bound
        if name in STATEFUL:
            return Site(name, STATEFUL[name][0])
        if name in BUILTINS or hasattr(builtins, name):
            return BUILTINS.get(name) or getattr(builtins, name)
        hint = (
            f"Write np.{name}(...)."
            if hasattr(np, name)
            else "Define or import it before the call."
        )
        hint = _FROM_R.get(name, hint)
        raise FormulaError(f"The formula calls {name!r}, which is not a known function. {hint}")

    def _module(self, node: ast.AST) -> Any:
        """What a bound dotted name such as patsy.builtins stands for, or None."""
        if isinstance(node, ast.Attribute):
            return getattr(self._module(node.value), node.attr, None)
        return self.namespace.get(getattr(node, "id", ""))

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if is_lag(node) and not is_own(self.scope.get(LAG)):
            return self._column(ast.unparse(node))
        target = node.func
        function = None
        if isinstance(target, ast.Name) and target.id not in self.local:
            if target.id == "Q" and len(node.args) == 1 and isinstance(node.args[0], ast.Constant):
                return self._column(str(node.args[0].value))
            function = self._function(target.id)
            self.reads_gaps |= target.id in _READ_GAPS
        elif isinstance(target, ast.Attribute):
            self.reads_gaps |= target.attr in _READ_GAPS
            base = self.visit(target.value)
            function = getattr(self._module(base), target.attr, None)
            node.func = ast.Attribute(base, target.attr, ast.Load())
        else:
            node.func = self.visit(target)
        if function is patsy.builtins.C:
            function = Categories
        if hasattr(function, "__patsy_stateful_transform__"):
            function = Site(function.__name__, function.__patsy_stateful_transform__)  # type: ignore[union-attr]
        if isinstance(function, Site):
            self.sites.append(function)
        if function is not None:
            node.func = self._alias(function)
        known = isinstance(function, np.ufunc | Site) or any(
            function is f for f in BUILTINS.values()
        )
        self.opaque |= not known
        # Integers become floats, whose powers cannot overflow, unless they are categories.
        outer = self.keep_integers
        self.keep_integers |= function is Categories
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        self.keep_integers = outer
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        outer = self.keep_integers
        self.keep_integers = True
        self.opaque = True
        self.generic_visit(node)
        self.keep_integers = outer
        return node


class Expression:
    """Evaluates a factor on any rows. Its transforms learn from the first rows that it sees."""

    def __init__(
        self,
        code: str,
        columns: Container[str],
        scope: Mapping[str, Any],
        *,
        with_coding: bool = True,
    ) -> None:
        self.code = code
        try:
            tree = ast.parse(f"Q({code!r})" if code in columns else code, mode="eval")
        except SyntaxError:
            hint = f"Write Q({code!r}) for a column with that name, exactly as it is spelt."
            if code.startswith(("as.", "is.")):
                hint = "For R's as.factor(x) write C(x), and for is.na(x) write x.isna()."
            if code == ".":
                hint = "Only a fit can expand the dot: list the columns."
            raise FormulaError(f"The term {code!r} is not valid Python. {hint}") from None
        if not with_coding:
            tree = without_coding(tree, ["C"] if is_own(scope.get("C")) else [])
        nodes = list(ast.walk(tree))
        ranks = any(isinstance(node, ast.Lt | ast.LtE | ast.Gt | ast.GtE) for node in nodes)
        binder = _Binder(tree, columns, scope)
        tree = ast.fix_missing_locations(binder.visit(tree))
        self._compiled = compile(tree, "<formula>", "eval")
        self._namespace = binder.namespace
        self._aliases = binder.columns
        self.variables = list(dict.fromkeys(name for name, _ in binder.columns.values()))
        self.captured = binder.captured
        self.sites = binder.sites
        self.is_column = isinstance(tree.body, ast.Name) and bool(self.variables)
        self.opaque = binder.opaque  # it might look at other rows
        self.reads_categories = (
            ranks
            or any(getattr(node, "attr", "") == "cat" for node in nodes)
            or any(map(is_own, self.captured.values()))
        )
        self.reads_gaps = binder.reads_gaps  # it deals with missing values itself
        outermost = binder.namespace.get(getattr(getattr(tree.body, "func", None), "id", ""))
        self._observation = next(
            (function for function in OBSERVATIONS.values() if function is outermost), None
        )
        self.truncation = self._observation is truncated
        # Which of censored, interval and survival gives its value, if any does.
        self.recording: Any = self._argument().recording if self.truncation else self._observation

    def _call(self) -> tuple[ast.Call, Any]:
        """That of an observation, with its first argument."""
        call: Any = ast.parse(self.code.strip(), mode="eval").body
        named = (keyword for keyword in call.keywords if keyword.arg in ("y", "time"))
        return call, next(
            iter([*call.args, *(argument.value for argument in named)]), ast.Constant(None)
        )

    def _argument(self) -> "Expression":
        return Expression(ast.unparse(self._call()[1]), self.variables, self.captured)

    @property
    def bounds_code(self) -> str:
        """Of a truncated response: the code of its bounds alone."""
        call = self._call()[0]
        call.args[:1] = [ast.Constant(None)]
        call.keywords = [keyword for keyword in call.keywords if keyword.arg != "y"]
        return ast.unparse(call)

    @property
    def flag_like(self) -> list[str]:
        """The columns that stand where R's Surv has the event."""
        if self.truncation:
            return self._argument().flag_like
        return self.variables[1:] if self.recording in (censored, interval) else []

    def gaps(self, frame: Frame) -> dict[str, np.ndarray]:
        """By name, the rows in which a missing value makes the factor unusable."""
        if self._observation in (censored, truncated):  # a missing bound is no bound
            return self._argument().gaps(frame)
        missing = {} if self.reads_gaps else {name: frame.missing(name) for name in self.variables}
        if self.recording is interval and missing:
            return {self.code: np.all(list(missing.values()), axis=0)}
        return missing

    @property
    def subject(self) -> str:
        """The code of y in censored(y, ...) and the like, and otherwise the whole code."""
        inner = self._observation in (censored, truncated, survival)
        return self._argument().subject if inner else self.code

    @classmethod
    def restored(
        cls, code: str, variables: list[str], scope: Mapping[str, Any], states: list[dict[str, Any]]
    ) -> "Expression":
        """With the attributes that its transforms had learnt."""
        expression = cls(code, variables, scope, with_coding=False)
        for site, state in zip(expression.sites, states, strict=False):
            site.state = site.kind()
            vars(site.state).update(state)
        return expression

    def for_new_rows(self) -> "Expression":
        """With what its transforms have learnt, and without the arguments that code its levels."""
        states = [vars(site.state) for site in self.sites]
        return self.restored(self.code, self.variables, self.captured, states)

    def check_width(self, rows: Rows) -> None:
        """Refuse a tensor product that is too wide, before any of its margins is evaluated."""
        if all(site.name != "te" for site in self.sites):
            return
        namespace = {
            alias: value.without_rows if isinstance(value, Site) else value
            for alias, value in self._namespace.items()
        }
        namespace |= {alias: rows.columns[name] for alias, (name, _) in self._aliases.items()}
        try:
            with np.errstate(all="ignore"):
                eval(self._compiled, namespace)
        except LimitError:
            raise
        except Exception:  # code that needs the margins' rows; `evaluate` reports real faults
            return

    def __deepcopy__(self, memo: dict[int, Any]) -> "Expression":
        return self  # nothing changes once it has learnt

    def __reduce__(self) -> tuple[Any, ...]:
        # cloudpickle also carries lambdas, local functions and modules.
        states = [vars(site.state) for site in self.sites]  # patsy's classes refuse pickling
        return _unpickle, (cloudpickle.dumps((self.code, self.variables, self.captured, states)),)

    def evaluate(self, rows: Rows, watch: Callable[..., Any] | None = None) -> Any:
        """`watch(site, *arguments, **keywords)` is called in place of each transform."""
        if self.is_column:
            return rows.columns[self.variables[0]]
        namespace = {
            alias: partial(watch, value) if watch and isinstance(value, Site) else value
            for alias, value in self._namespace.items()
        }
        for alias, (name, keep_integers) in self._aliases.items():
            column = rows.columns[name]
            as_float = column.dtype.kind == "i" and not keep_integers
            # A copy, since the caller's function may write to its argument.
            namespace[alias] = column.astype(float) if as_float else column.copy()
        try:
            with np.errstate(all="ignore"):
                return eval(self._compiled, namespace)
        except MixregError as error:
            raise type(error)(f"In the term {self.code!r}: {error}") from None
        except Exception as error:
            for name in self.variables:
                if isinstance(rows.columns[name], pd.Series):
                    refuse_disguised(rows.columns[name], name)
            raise FormulaError(
                f"The term {self.code!r} cannot be evaluated: {type(error).__name__}: {error}"
            ) from error


def _unpickle(blob: bytes) -> Expression:
    return Expression.restored(*cloudpickle.loads(blob))
