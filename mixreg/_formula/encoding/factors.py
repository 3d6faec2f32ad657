"""A factor's values on some rows: finite numbers, or codes of the training levels."""

import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._support.checks import LARGEST_VALUE, check_limit, listed
from ...exceptions import DataError, FormulaError, MixregError
from ..language.coding import coding, plain_level
from ..language.expression import Categories, Expression
from ..tables.frame import Rows, refuse_disguised, tidy


def _as_column(value: Any, expression: Expression, rows: Rows) -> Any:
    code = expression.code
    if expression.truncation and np.shape(value) == (1, 2):  # bounds that are plain numbers
        value = np.repeat(value, len(rows), axis=0)
    if not isinstance(value, pd.Series | pd.Categorical):
        value = np.asarray(value)
    if value.ndim not in (1, 2) or len(value) != len(rows):
        raise FormulaError(
            f"The term {code!r} must give one value for each of the {len(rows)} rows; its shape "
            f"is {value.shape}. Is it a column of the data, or a variable of the same name?"
        )
    return tidy(value.array if isinstance(value, pd.Series) else value)


def _numbers(column: Any, code: str, rows: Rows) -> np.ndarray:
    try:
        if column.dtype.kind in "cmM":
            raise TypeError
        matrix = np.asarray(column, dtype=float).reshape(len(rows), -1)
    except (TypeError, ValueError):
        raise DataError(
            f"The term {code!r} must hold real numbers; it has {listed(np.ravel(column)[:3])}."
        ) from None
    if not -LARGEST_VALUE <= matrix.min() <= matrix.max() <= LARGEST_VALUE:
        bad = np.argwhere(~(np.abs(matrix) <= LARGEST_VALUE))
        raise DataError(
            f"The term {code!r} is {matrix[*bad[0]]} in row {rows.label(bad[0, 0])}, and unusable "
            f"in {len(set(bad[:, 0]))} of the rows. Values must be finite and under "
            f"{LARGEST_VALUE:g}: drop or correct those rows, or change the term (a logarithm "
            "needs positive values)."
        )
    return matrix


def _factorised(column: Any, code: str, rows: Rows) -> tuple[np.ndarray, list[Any]]:
    """Codes, and the levels that occur in their natural order."""
    if column.ndim > 1:
        raise FormulaError(f"The term {code!r} has several columns, so it cannot be categorical.")
    codes, levels = pd.factorize(column, sort=True)
    if codes.min() < 0:
        raise DataError(f"The term {code!r} has no level in row {rows.label(codes.argmin())}.")
    return codes, list(levels)


def _unknown_level(code: str, level: Any, row: str, known: Collection[Any]) -> DataError:
    way_out = "Correct or drop that row, or refit with the level."
    if str(level) in map(str, known):
        way_out = (
            "One is text and the other is not; Dask turns a column of objects into text. Give the "
            "column the type that it had in the fit, such as 'boolean' or 'Int64'."
        )
    return DataError(
        f"{code!r} has the value {level!r} in row {row}, which is not one of its known levels: "
        f"{listed(known)}. {way_out}"
    )


def _in_categories(rows: Rows, name: str, dtype: pd.CategoricalDtype) -> pd.Series:
    column = rows.columns[name]
    codes = dtype.categories.get_indexer(column)
    if len(new := np.flatnonzero((codes < 0) & column.notna())):
        raise _unknown_level(name, column[new[0]], rows.label(new[0]), dtype.categories)
    return pd.Series(pd.Categorical.from_codes(codes, dtype=dtype))


@dataclass(frozen=True)
class Factor:
    """What was learnt about one factor. `levels` is None for numbers."""

    expression: Expression
    levels: tuple[Any, ...] | None
    width: int
    row_dependent: bool = False
    # The training categories of the columns whose codes or order the term's own code may read.
    categories: Mapping[str, pd.CategoricalDtype] = field(default_factory=dict)

    def values(self, rows: Rows) -> np.ndarray:
        """A matrix of numbers, or a vector of codes."""
        code = self.expression.code
        if self.row_dependent:
            raise FormulaError(f"{depends_on_rows(code)} Refit before you predict on new data.")
        recast = {n: _in_categories(rows, n, dtype) for n, dtype in self.categories.items()}
        value = self.expression.evaluate(Rows(rows.columns | recast, rows.index))
        column = _as_column(
            value.data if isinstance(value, Categories) else value, self.expression, rows
        )
        if self.levels is None:
            if column.ndim == 1:
                refuse_disguised(column, code)
            matrix = _numbers(column, code, rows)
            if matrix.shape[1] != self.width:
                raise DataError(f"{code!r} has {matrix.shape[1]} columns; it had {self.width}.")
            return matrix
        return self.recoded(*_factorised(column, code, rows), rows)

    def recoded(self, codes: np.ndarray, found: list[Any], rows: Rows) -> np.ndarray:
        known = {level: position for position, level in enumerate(self.levels or ())}
        found = [plain_level(level) for level in found]
        for position, level in enumerate(found):
            if level not in known:
                row = rows.label((codes == position).argmax())
                raise _unknown_level(self.expression.code, level, row, known)
        return np.array([known[level] for level in found])[codes]


@dataclass(frozen=True)
class Learnt:
    """A factor with its training values, and the contrast that the formula asked for."""

    factor: Factor
    values: np.ndarray
    contrast: Any = None
    coding_warnings: tuple[str, ...] = ()
    ordered: bool = False  # whether the user gave the order of its levels

    def warnings(self) -> list[str]:
        code, spellings = self.factor.expression.code, {}  # type: ignore[var-annotated]
        for level in self.factor.levels or ():
            spelling = unicodedata.normalize("NFKC", str(level)).strip().casefold()
            spellings.setdefault(spelling, []).append(level)
        alike = [level for group in spellings.values() if len(group) > 1 for level in group]
        warnings = list(self.coding_warnings)
        if alike:
            warnings.append(
                f"Levels of {code!r} differ only in letter case, outer spaces or Unicode normal "
                f"form: {listed(alike)}. They are kept apart; if they are one, merge them with "
                ".str.normalize('NFKC').str.strip().str.lower()."
            )
        if self.factor.row_dependent:
            warnings.append(f"{depends_on_rows(code)} This fit cannot predict on new data.")
        return warnings


def depends_on_rows(code: str) -> str:
    return (
        f"The value of the term {code!r} in a row depends on the other rows. Use center(x) or "
        "standardize(x), which remember the training rows, or compute the column beforehand."
    )


def _looks_at_other_rows(factor: Factor, values: np.ndarray, rows: Rows) -> bool:
    first = values.reshape(len(rows), -1)[:, 0]
    order = np.argsort(first[:2000], kind="stable")
    noise = 1e-9 * np.abs(values).max()
    for some in (order[:1], order[-1:], order[: len(order) // 2 + 1], order[len(order) // 2 :]):
        try:
            again = factor.values(rows.some(some, factor.expression.variables))
        except MixregError:
            if len(some) > 1:
                return True
        else:
            if not np.allclose(again, values[some], rtol=1e-9, atol=noise):
                return True
    return False


def _check_levels(found: list[Any], code: str) -> None:
    way_out = "Is it a measurement? Give it another family, or cut it into classes with pd.cut."
    if odd := [level for level in found if isinstance(level, float) and not level.is_integer()]:
        raise DataError(
            f"The categorical response {code!r} must be a factor or whole-number codes; it has "
            f"{odd[0]:g}. {way_out}"
        )
    check_limit("levels", len(found), f"The categorical response {code!r}", way_out)


def learn(
    expression: Expression, rows: Rows, weights: np.ndarray | None, *, as_levels: bool = False
) -> Learnt:
    """With `as_levels`, numbers are levels too, as those of a categorical response are."""
    code = expression.code
    for site in expression.sites:
        site.repeats = weights
    expression.check_width(rows)
    value = expression.evaluate(rows)
    contrast = None
    warnings = list[str]()
    declared = value if isinstance(value, Categories) else None
    column = _as_column(declared.data if declared else value, expression, rows)
    if not (declared or as_levels) and (column.ndim > 1 or column.dtype.kind in "iufc"):
        values = _numbers(column, code, rows)
        factor = Factor(expression, None, values.shape[1])
    else:
        if not declared:
            refuse_disguised(column, code)
        codes, found = _factorised(column, code, rows)
        if as_levels:
            _check_levels(found, code)
        hint = "Is it an identifier? For repeated measures, pass it as groups=."
        check_limit("design columns", len(found), f"The term {code!r}, one per level,", hint)
        levels = [plain_level(level) for level in found]
        if declared:
            levels, contrast, warnings = coding(declared, found, code)
            expression = expression.for_new_rows()
        if as_levels:
            levels = [int(level) if isinstance(level, float) else level for level in levels]
        factor = Factor(expression, tuple(levels), len(levels))
        values = factor.recoded(codes, found, rows)
    if expression.reads_categories:
        types = {name: rows.columns[name].dtype for name in expression.variables}
        read = {n: kind for n, kind in types.items() if isinstance(kind, pd.CategoricalDtype)}
        factor = replace(factor, categories=read)
    if expression.opaque and _looks_at_other_rows(factor, values, rows):
        factor = replace(factor, row_dependent=True)
    ordered = (declared and declared.levels is not None) or getattr(column.dtype, "ordered", False)
    return Learnt(factor, values, contrast, tuple(warnings), bool(ordered))
