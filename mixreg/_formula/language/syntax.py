"""Formulas as lists of terms. Patsy parses them; this refuses what it would misread."""

import ast
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from typing import Any, ClassVar

import numpy as np
import patsy
from patsy.parse_formula import parse_formula

from ..._support.checks import LIMITS, check_limit, listed
from ...exceptions import FormulaError, LimitError

Terms = tuple[tuple[str, ...], ...]  # each term's factors, as code; () is the intercept

_WORD = re.compile(r"(?<![\w.])[^\W\d][\w.]*+(?!\()")  # a name that is not called
_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"")
_GROUPS_HINT = (
    "For repeated measures, as in flexmix's y ~ x | id, pass groups='id'. For random effects, as "
    "in lme4's (1 | id), pass random='~ 1' too. For the zeros' part, as in pscl's y ~ x | z, pass "
    "gate='~ z' instead, or with groups zeros='~ z'."
)


@dataclass(frozen=True)
class Side:
    """One side of a formula."""

    text: str
    terms: Terms

    @property
    def factors(self) -> list[str]:
        return list(dict.fromkeys(code for term in self.terms for code in term))

    def with_intercept(self) -> "Side":
        return Side(self.text, ((), *(term for term in self.terms if term)))

    def straightened(self) -> "Side":
        """With the variables of each smooth in its place."""
        terms: dict[frozenset[str], tuple[str, ...]] = {}
        for term in self.terms:
            for codes in product(*(smooth_arguments(code) or [code] for code in term)):
                terms.setdefault(frozenset(codes), tuple(dict.fromkeys(codes)))
        written = [":".join(term) for term in terms.values() if term]
        return Side(
            " + ".join(written if () in self.terms else ["0", *written]), tuple(terms.values())
        )


STATIONARY_GATE = Side("stationary", ())


def _smooth_call(code: str) -> ast.Call | None:
    try:
        tree = ast.parse(code, mode="eval").body
    except SyntaxError:
        return None
    return tree if isinstance(tree, ast.Call) and getattr(tree.func, "id", "") == "s" else None


def _as_factor(node: ast.expr) -> str:
    code = ast.unparse(node)
    return code if isinstance(node, ast.Name | ast.Call) else f"I({code})"


def smooth_arguments(code: str) -> list[str]:
    """The variables of a factor that is s(...), each as a factor; for any other, none."""
    call = _smooth_call(code)
    return list(map(_as_factor, call.args)) if call else []


def _without_by(code: str) -> tuple[str, ...]:
    """s(x, by=g) is the product of s(x) and g."""
    call = _smooth_call(code)
    if call is None or not (by := [each for each in call.keywords if each.arg == "by"]):
        return (code,)
    call.keywords.remove(by[0])
    return ast.unparse(call), _as_factor(by[0].value)


def _codes(term: patsy.Term) -> tuple[str, ...]:
    return tuple(code for factor in term.factors for code in _without_by(factor.code))


def _power_error(text: str, base: str) -> FormulaError:
    return FormulaError(
        f"In a formula, {text!r} is not a power. Write I({base}**2) for a square, or "
        f"poly({base}, 2) for a polynomial."
    )


def _count_terms(node: Any) -> int:
    """An upper bound on the terms that a node expands to. Checks its operators on the way."""
    counts = [_count_terms(argument) for argument in node.args]
    if len(counts) < 2:
        return 1 if not counts else counts[0]
    left, right = (argument.origin.relevant_code() for argument in node.args)
    if counts[0] == 1 and (node.type == "**" or (node.type in "*:" and left == right)):
        raise _power_error(node.origin.relevant_code(), left)
    if node.type == "**":
        order = min(int(right) if right.isdigit() else 1, counts[0])
        return sum(math.comb(counts[0], size) for size in range(1, order + 1))
    pairs = counts[0] * counts[1]
    return {":": pairs, "*": pairs + sum(counts), "-": counts[0]}.get(node.type, sum(counts))


def _check_responses(node: Any) -> None:
    if node.type == "+" and len(node.args) == 2:
        for argument in node.args:
            _check_responses(argument)
    elif node.type != "PYTHON_EXPR":
        text = node.origin.relevant_code()
        raise FormulaError(
            f"The response {text!r} would not be computed: left of ~, only + is an operator, and "
            f"it lists several responses. Write I({text}) for the arithmetic, or Q({text!r}) for "
            "a column of that name."
        )


def _check_factor(code: str) -> None:
    try:
        tree = ast.parse(code.replace("| |", "|"), mode="eval").body
    except SyntaxError:
        return  # it may still be the name of a column
    if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.BitOr):
        raise FormulaError(f"The term {code!r} has a |, which formulas lack. {_GROUPS_HINT}")
    for node in ast.walk(tree):
        is_xor = isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitXor)
        if is_xor and isinstance(node, ast.BinOp) and not isinstance(node.right, ast.Compare):
            raise _power_error(ast.unparse(node), ast.unparse(node.left))


@lru_cache(maxsize=256)
def _parse(formula: str) -> tuple[Side, Side]:
    try:
        tree = parse_formula(formula)
        if len(tree.args) == 2:
            _check_responses(tree.args[0])
        count = _count_terms(tree.args[-1])
        if count > 3 * LIMITS["design columns"]:
            check_limit("design columns", count, "The formula", "Use fewer interactions.")
        description = patsy.ModelDesc.from_formula(tree)
    except patsy.PatsyError as error:
        hint = "\nWrite a column's name as Q('name') if it is not a plain word."
        if "|" in formula:
            hint = f"\n{_GROUPS_HINT}"
        elif "^" in formula:
            hint = "\nWrite I(x**2) or poly(x, 2) for powers, and (a + b)**2 for interactions."
        raise FormulaError(f"The formula cannot be read: {error}{hint}") from None
    except RecursionError:
        raise LimitError(
            "The formula has more terms than patsy can parse; the limit is about 400. Pass the "
            "design as an array to MixtureRegression."
        ) from None
    cut = tree.token.origin if tree.token else None
    texts = [formula[: cut.start], formula[cut.end :]] if cut else ["", formula]
    left, right = (
        Side(" ".join(text.split()), tuple(map(_codes, terms)))
        for text, terms in zip(
            texts, (description.lhs_termlist, description.rhs_termlist), strict=True
        )
    )
    for code in left.factors + right.factors:
        _check_factor(code)
    return left, right


def check_unquoted(sides: Iterable[Side], columns: Collection[str]) -> list[str]:
    """Raise where a column such as dose-rate is written as it is, and so read as an operation.

    Where all its words are columns too, the operation may be meant: such warnings are returned.
    """
    odd = [name for name in columns if not name.strip().isidentifier() and _WORD.search(name)]
    warnings = []
    for side in sides if odd else ():
        text = _QUOTED.sub("", side.text)
        for name in odd:
            if name in side.factors or not re.search(
                rf"(?<![\w.]){re.escape(name)}(?![\w.])", text
            ):
                continue
            message = (
                f"In the formula, {name} is read as code, not as the column of that name. For the "
                f"column, write Q({name!r})."
            )
            words = _WORD.findall(name)
            if words == [name] or not set(words) <= set(columns):
                raise FormulaError(message)
            warnings.append(message)
    return warnings


def _sides(formula: Any, name: str) -> tuple[Side, Side]:
    if not isinstance(formula, str):
        raise TypeError(f"{name} must be a string such as 'y ~ x' or '~ x'; got {formula!r:.80}.")
    if not formula.strip():
        raise FormulaError(f"{name} is empty. Write '~ 1' for a constant.")
    return _parse(formula)


def two_sided(formula: Any) -> tuple[Side, Side]:
    left, right = _sides(formula, "formula")
    if not left.terms:
        raise FormulaError(f"The formula {formula!r} has no response. Write it as 'y ~ x'.")
    if not right.terms:
        raise FormulaError(f"The formula {formula!r} leaves the means no term. Use '~ 1' or more.")
    return left, right


def one_sided(formula: Any, name: str) -> Side:
    left, right = _sides(formula, name)
    if left.terms:
        raise FormulaError(f"{name} takes no response: write '~ {right.text}'.")
    if not right.terms and name != "gate":
        raise FormulaError(f"{name}={formula!r} has no term. Write '~ 1' for a constant.")
    return right


def linear_restrictions(
    given: Any, names: Sequence[str], what: str
) -> tuple[np.ndarray, np.ndarray]:
    """R and q of R @ params = q, from text, a matrix or a pair."""
    try:
        constraint = patsy.DesignInfo(list(names)).linear_constraint(given)
    except (patsy.PatsyError, ValueError) as error:
        raise ValueError(
            f"{what} cannot be read: {error}\nThe parameters are {listed(names, 12)}."
        ) from None
    return constraint.coefs, constraint.constants[:, 0]


@dataclass(frozen=True)
class Formulas:
    """All the formulas of one model. `gate` is None for the default."""

    response: Side
    mean: Side
    gate: Side | None = None
    variance: Side | None = None
    shared: Side | None = None
    random: Side | None = None
    zeros: Side | None = None
    transition: Side | None = None
    components: tuple[tuple[Side, Side | None], ...] = ()  # where they differ: mean and variance

    OPTIONAL: ClassVar = ("gate", "variance", "shared", "random", "zeros", "transition")

    @classmethod
    def of(
        cls, formula: Any, overrides: Sequence[Mapping[str, Any]] = (), **optional: Any
    ) -> "Formulas":
        """From the user's texts. An optional one may be None."""
        both = two_sided(formula)
        if is_stationary := isinstance(gate := optional.get("gate"), str) and gate == "stationary":
            if optional.get("transition") is None:
                raise FormulaError("gate='stationary' is for a Markov chain. Pass transition= too.")
            del optional["gate"]
        given: Any = {n: one_sided(text, n) for n, text in optional.items() if text is not None}
        formulas = cls(*both, **given | ({"gate": STATIONARY_GATE} if is_stationary else {}))
        each_one = [
            tuple(
                getattr(formulas, n)
                if each.get(n) is None
                else one_sided(each[n], f"In components, {n}")
                for n in ("mean", "variance")
            )
            for each in overrides
        ]
        formulas = replace(formulas, components=tuple(each_one))  # type: ignore[arg-type]
        for code in formulas.response.factors:
            if any(code in side.factors for side in formulas.sides[1:]):
                raise FormulaError(f"The response {code!r} is also a covariate. Take it out there.")
        return formulas

    @property
    def sides(self) -> list[Side]:
        """The response first."""
        sides = *vars(self).values(), *(side for component in self.components for side in component)
        given = [side for side in sides if isinstance(side, Side)]
        has_smooths = any(map(smooth_arguments, self.mean.factors))
        return given + [self.mean.straightened()] * (has_smooths and self.gate is None)

    @property
    def texts(self) -> dict[str, str]:
        sides = {name: getattr(self, name) for name in self.OPTIONAL} | {
            "gate": self.gate or self.mean
        }
        given = {name: f"~ {side.text}" for name, side in sides.items() if side is not None}
        return {"formula": f"{self.response.text} ~ {self.mean.text}"} | given

    def shared_terms(self) -> Terms:
        """The intercept is among them only if it is written, and the mean has none."""
        if self.shared is None:
            return ()
        written = "1" in map(str.strip, self.shared.text.split("+")) and () not in self.mean.terms
        terms = tuple(term for term in self.shared.terms if term or written)
        for term in terms:
            if set(term) in map(set, self.mean.terms):
                raise FormulaError(
                    f"The term {':'.join(term)!r} is in both the formula and shared. Take it out "
                    "of the formula, which lists what differs between components."
                )
        return terms
