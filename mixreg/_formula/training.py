"""The training rows: one mask for every formula, and the designs learnt on it."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .._likelihood.cells import POSITION
from .._likelihood.conditioning import triangular_factor
from .._likelihood.sample import Sample
from .._support.checks import LARGEST_VALUE, check_limit, listed, one_of
from ..exceptions import DataError, FormulaError
from .design import Design
from .expression import Expression
from .factors import Learnt, learn
from .frame import Frame, one_column, refuse_disguised, tidy
from .per_row import (
    COLUMN_OPTIONS,
    check_positions,
    checked_values,
    coordinate_names,
    effective,
    positions,
)
from .syntax import Side, check_unquoted

_COLLINEAR = 1e-11  # of a column's length; a cubic in calendar years keeps 1e-7


def _chosen_rows(frame: Frame, subset: Any) -> np.ndarray:
    if subset is None:
        return np.ones(len(frame), dtype=bool)
    if np.ndim(subset) != 1:
        raise TypeError("subset must hold one boolean per row, as in data.x > 0, or row labels.")
    values = pd.Series(subset).dropna()
    if tidy(values.array).dtype.kind == "b":
        return frame.aligned(subset, "subset").to_numpy(bool, na_value=False).copy()
    if len(values) > 2 and values.isin([0, 1]).all():
        raise DataError(
            "subset holds 0 and 1, which could be row labels. Pass booleans: subset.astype(bool)."
        )
    unknown = values[~values.isin(frame.index)]
    if len(unknown):
        raise DataError(f"subset has labels that the index lacks: {listed(unknown.tolist())}.")
    return np.array(frame.index.isin(values))


def _scope_columns(frame: Frame, code: str, scope: Mapping[str, Any]) -> dict[str, Any]:
    """The caller's arrays with one value per row that a factor uses as if they were columns."""
    if code in frame:
        return {}
    try:
        nodes = list(ast.walk(ast.parse(code, mode="eval")))
    except SyntaxError:
        return {}
    options = {id(node.value) for node in nodes if isinstance(node, ast.keyword | ast.Subscript)}
    found = {}
    for node in nodes:
        if isinstance(node, ast.Name) and node.id not in frame and id(node) not in options:
            value = scope.get(node.id)
            if isinstance(value, np.ndarray | pd.Series | list) and np.shape(value)[:1] == (
                len(frame),
            ):
                several = np.ndim(value) > 1
                found[node.id] = np.asarray(value) if several else frame.aligned(value, node.id)
    return found


def dependent_column(factor: np.ndarray) -> tuple[int, np.ndarray] | None:
    """From a design's triangular factor: the first redundant column, and those it repeats."""
    lengths = np.linalg.norm(factor, axis=0)
    redundant = np.flatnonzero(np.diag(factor) <= _COLLINEAR * lengths)
    if not len(redundant):
        return None
    j = int(redundant[0])
    shares = np.linalg.solve(factor[:j, :j], factor[:j, j]) * lengths[:j]
    return j, np.flatnonzero(np.abs(shares) > 1e-7 * lengths[j])


def independent_columns(matrix: np.ndarray) -> list[int]:
    """Those that are no combination of earlier ones; at least one."""
    kept, factor = list(range(matrix.shape[1])), triangular_factor(matrix)
    while len(kept) > 1 and (found := dependent_column(triangular_factor(factor[:, kept]))):
        del kept[found[0]]
    return kept


class Training:
    """The rows that all the given formulas can use."""

    def __init__(
        self,
        data: Any,
        sides: Sequence[Side],
        scope: Mapping[str, Any],
        *,
        subset: Any = None,
        missing: str = "drop",
        freq_weights: Any = None,
        groups: Any = None,
        sample_weight: Any = None,
        collinear: str = "raise",
        partition: Any = None,
        **columns: Any,
    ) -> None:
        """`columns` are among COLUMN_OPTIONS."""
        one_of(missing, "missing", ("drop", "raise"))
        self.drops: list[str] = []  # a note for each design that has lost columns
        self._dropping = one_of(collinear, "collinear", ("raise", "drop")) == "drop"
        frame = Frame.of(data)
        self._doubts = check_unquoted(sides, frame.names)
        codes = list(dict.fromkeys(code for side in sides for code in side.factors))
        extra = {n: v for code in codes for n, v in _scope_columns(frame, code, scope).items()}
        self.source = frame = Frame(frame.table.copy(deep=False), frame.extra | extra)
        self._expressions = {code: Expression(code, frame, scope) for code in codes}
        expressions = self._expressions.values()
        for expression in expressions:
            if not expression.variables and expression.code.isidentifier():
                raise DataError(frame.not_found(expression.code))

        keep = _chosen_rows(frame, subset)
        gaps = {name: gap for each in expressions for name, gap in each.gaps(frame).items()}
        given = {"freq_weights": freq_weights, "sample_weight": sample_weight} | columns
        given = {option: own for option, own in given.items() if own is not None}
        values, labels = {}, None
        for option, own in given.items():
            values[option] = checked_values(
                frame.aligned(own, option), option, own, frame.index, keep
            )
            gaps[option] = np.isnan(values[option])
            if option not in COLUMN_OPTIONS:
                keep &= values[option] != 0
        if groups is not None:
            labels = frame.aligned(groups, "groups")
            gaps["groups"] = labels.isna().to_numpy()
        self.partition = coordinate_names(partition)
        if self.partition:  # a row without a place is an error, even where a formula would drop it
            places = positions(frame, self.partition)
            placed = keep & ~np.any(
                [gap for name, gap in gaps.items() if name not in self.partition], axis=0
            )
            if placed.any():
                check_positions(places[placed], self.partition, frame.index[placed])
        self.keep = self._without_gaps(keep, gaps, missing)
        self.dropped = int(keep.sum() - self.keep.sum())
        self.rows = frame.take(
            {n for e in expressions for n in e.variables} | {*self.partition}, self.keep
        )
        self.columns = {option: own[self.keep] for option, own in values.items()}
        self.weights = self.columns.pop("freq_weights", None)
        self.sample_weights = self.columns.pop("sample_weight", None)
        self.column_names = {o: given[o] if isinstance(given[o], str) else o for o in self.columns}
        self.groups, self.group_labels = None, None
        if labels is not None:
            self.groups, self.group_labels = pd.factorize(labels[self.keep])
            self.group_labels = self.group_labels.rename(labels.name)
        if self.partition:
            self.columns[POSITION] = self._by_place(places[self.keep])
        self.group_column = groups if isinstance(groups, str) else None
        self.weight_column = next(
            (w for w in (freq_weights, sample_weight) if isinstance(w, str)), None
        )
        if self.sample_weights is not None:
            self.sample_weights = effective(self._by_unit(self.sample_weights))
        self._learnt: dict[str, Learnt] = {}
        self._designs: dict[Side, Design] = {}
        self._built: dict[Side, tuple[Design, np.ndarray]] = {}

    def _by_place(self, places: np.ndarray) -> np.ndarray:
        if self.groups is not None and len(
            odd := np.argwhere(places != places[self.leaders][self.groups])
        ):
            raise DataError(
                f"The coordinate {self.partition[odd[0, 1]]!r} is not constant within the group of "
                f"row {self.rows.label(odd[0, 0])}. Give each group one place."
            )
        return places

    def _by_unit(self, weights: np.ndarray) -> np.ndarray:
        if self.groups is None:
            return weights
        of_groups = weights[np.unique(self.groups, return_index=True)[1]]
        if len(odd := np.flatnonzero(~np.isclose(of_groups[self.groups], weights, 1e-9, 0))):
            raise DataError(
                f"sample_weight must be constant within a group; it has {weights[odd[0]]:g} in row "
                f"{self.rows.label(odd[0])}, and {of_groups[self.groups[odd[0]]]:g} in the first "
                "row of that group. Give each group one weight."
            )
        return of_groups

    def sample(self, y: np.ndarray, x: np.ndarray, z: np.ndarray, v: np.ndarray) -> Sample:
        """These designs with the rows' weights, groups and columns."""
        weights, of_groups = self.weights, self.sample_weights
        if surveyed := self.sample_weights is not None:
            weights, of_groups = (of_groups, None) if self.groups is None else (None, of_groups)
        labels = self.rows.index, self.group_labels
        return Sample(y, x, z, v, weights, self.groups, of_groups, self.columns, surveyed, *labels)

    @property
    def unit_count(self) -> float:
        """The number of groups, or else of rows with their repeats; or their effective number."""
        if self.sample_weights is not None:
            return self.sample_weights.sum()
        if self.group_labels is not None:
            return len(self.group_labels)
        return len(self.rows) if self.weights is None else round(self.weights.sum())

    def _without_gaps(
        self, keep: np.ndarray, gaps: dict[str, np.ndarray], missing: str
    ) -> np.ndarray:
        if not keep.any():
            raise DataError("The data have no rows, or subset and the weights leave none.")
        complete = keep.copy()
        for name, gap in gaps.items():
            if missing == "raise" and (gap & keep).any():
                raise DataError(
                    f"{name!r} is missing in {(gap & keep).sum()} of the rows: "
                    f"{listed(self.source.index[gap & keep], 3)}. Fill them, or pass "
                    "missing='drop'."
                )
            complete &= ~gap
        if not complete.any():
            name = max(gaps, key=lambda name: (gaps[name] & keep).sum())
            raise DataError(
                f"No row is complete: {name!r} is missing in {(gaps[name] & keep).sum()} of "
                f"{keep.sum()}. Leave that column out. If the file's lines end in a separator, "
                "pass index_col=False to read_csv."
            )
        return complete

    def __deepcopy__(self, memo: dict[int, Any]) -> "Training":
        return self  # nothing changes once its designs are built

    def __getstate__(self) -> dict[str, Any]:
        # The columns that no formula uses stay behind.
        return self.__dict__ | {"source": Frame(pd.DataFrame(index=self.source.index))}

    def finish(self) -> list[str]:
        """Let go of working copies once all designs are built. Returns doubts about the data."""
        doubts = [doubt for learnt in self._learnt.values() for doubt in learnt.doubts()]
        self._learnt, self._designs, self._built = {}, {}, {}
        return self._doubts + doubts + self.drops

    def per_row(self, values: Any, name: str) -> pd.Series:
        """Values given by column name, for all the data's rows, or for the rows in use."""
        values = one_column(values)
        if not isinstance(values, str) and np.shape(values) == (len(self.rows),):
            return Frame(pd.DataFrame(index=self.rows.index)).aligned(values, name)
        if isinstance(values, str) and not self.source.names:
            if values in self.rows.columns:
                return self.rows.columns[values]
            raise DataError(
                f"A pickled model keeps only the columns that it uses, and {values!r} is not one. "
                f"Pass {name} as values, such as data[{values!r}]."
            )
        return self.source.aligned(values, name)[self.keep]

    def recipe(self, side: Side) -> Design:
        """The design without its matrix, which may be too large to build."""
        if side not in self._designs:
            for code in side.factors:
                if code not in self._learnt:
                    self._learnt[code] = learn(self._expressions[code], self.rows, self.weights)
            self._designs[side] = Design.of(side, self._learnt)
        return self._designs[side]

    def design(self, side: Side) -> tuple[Design, np.ndarray]:
        if side not in self._built:
            design = self.recipe(side)
            values = {code: self._learnt[code].values for code in side.factors}
            self._built[side] = design, design.assemble(values, len(self.rows))
        return self._built[side]

    def numeric(self, side: Side, role: str, way_out: str) -> tuple[Design, np.ndarray]:
        """A design whose factors must all be numbers."""
        for code in side.factors:
            expression = self._expressions[code]
            column = self.rows.columns[expression.variables[0]] if expression.is_column else None
            if column is None or column.dtype.kind in "iuf":
                self.design(Side(code, ((code,),)) if len(side.terms) > 1 else side)
                if self._learnt[code].factor.levels is None:
                    continue
            name = expression.variables[0] if expression.is_column else code
            if column is not None and column.ndim == 1:
                refuse_disguised(column, name)
            raise DataError(f"{role} {name!r} holds text, booleans or categories. {way_out}")
        return self.design(side)

    def _two_levels(self, side: Side) -> tuple[Design, np.ndarray] | None:
        """A factor as 0 for its first level and 1 for its second."""
        code = side.factors[0]
        self.recipe(side)
        if (levels := (learnt := self._learnt[code]).factor.levels) is None:
            return None
        if len(levels) != 2:
            raise DataError(
                f"The binomial response {code!r} must have two levels; it has {listed(levels)}. "
                f"Name the success, as in I({code} == {levels[-1]!r}) ~ x."
            )
        design = Design(
            side.text, (code,), {code: learnt.factor}, (((code, np.array([[0.0], [1.0]])),),)
        )
        return design, design.assemble({code: learnt.values}, len(self.rows))

    def check_censoring(self, response: Side, others: Sequence[Side]) -> None:
        several = response.factors * (len(response.factors) > 1)
        for code in [*several, *(code for side in others for code in side.factors)]:
            if self._expressions[code].censoring:
                raise FormulaError(f"{code} must be the only response, alone on the left of ~.")

    def response(self, side: Side, *, binary: bool = False) -> tuple[Design, np.ndarray]:
        """`binary` allows a factor with two levels."""
        if binary and len(side.terms) == 1 and (coded := self._two_levels(side)):
            return coded
        if self._expressions[side.factors[0]].censoring:
            return self.design(side)
        check_limit("responses", len(side.terms), "The formula", "Model fewer at a time.")
        way_out = "It must be a number; for two classes, use family='binomial'."
        design, y = self.numeric(side, "The response", way_out)
        check_limit("responses", y.shape[1], "The formula", "Model fewer at a time.")
        for name, span in zip(design.names, np.ptp(y, axis=0), strict=True):
            if span < 1 / LARGEST_VALUE:
                raise DataError(
                    f"The response {name!r} is constant on the rows in use ({len(y)}), so it has "
                    "no spread to model. Check the column, subset and missing values."
                )
        if y.shape[1] > 1 and len(y) > y.shape[1] + 1:
            self.check_rank(design.names, y - y.mean(axis=0), "The responses")
        return design, y

    def check_rank(self, names: Sequence[str], matrix: np.ndarray, where: str) -> None:
        if len(matrix) < matrix.shape[1]:
            raise DataError(
                f"{where} has {matrix.shape[1]} columns, more than its {len(matrix)} rows. Use "
                "fewer terms or more rows."
            )
        found = dependent_column(triangular_factor(matrix))
        if found is None:
            return
        name, others = names[found[0]], [names[i] for i in found[1]]
        cause = f"is a combination of {listed(others)}" if others else "is zero in every row"
        hint = (
            "Drop one of them, or pass collinear='drop'. If the values vary very little around "
            "their mean, use center(...)."
        )
        if name.startswith(("cr(", "cc(", "te(", "bs(")):
            hint = (
                "A spline that spans the constant needs constraints='center', or '0 +' before it."
            )
        raise DataError(f"{where}: the columns are collinear, since {name!r} {cause}. {hint}")

    def independent(
        self, design: Design, matrix: np.ndarray, where: str, rows: np.ndarray | slice = slice(None)
    ) -> tuple[Design, np.ndarray]:
        """The design, checked on these rows; or, if asked, without its redundant columns."""
        if not self._dropping:
            self.check_rank(design.names, matrix[rows], where)
            return design, matrix
        kept = independent_columns(matrix[rows])
        dropped = [j for j in range(len(design.names)) if j not in kept]
        if dropped:
            names = listed([design.names[j] for j in dropped], 30)
            self.drops.append(f"{where}: dropped as collinear with earlier columns: {names}.")
            design, matrix = design.without(dropped), matrix[:, kept]
        self.check_rank(design.names, matrix[rows], where)
        return design, matrix

    def default_gate(
        self, mean: Design, x: np.ndarray, constant_name: str
    ) -> tuple[Design, np.ndarray]:
        """The mean's design, plus a constant unless it spans one."""
        if () in mean.blocks:
            return mean, x
        z = np.column_stack([x, np.ones(len(x))])
        if dependent_column(triangular_factor(z)) is not None:
            return mean, x
        return mean.with_constant(constant_name), np.roll(z, 1, axis=1)

    def variance(self, side: Side | None) -> tuple[Design, np.ndarray]:
        """The variance formula's design. Each covariance is its own constant."""
        if side is None:
            return Design("1", (), {}, ()), np.zeros((len(self.rows), 0))
        design, v = self.independent(*self.design(side.with_intercept()), "The variance formula")
        return design.without_constant(), v[:, 1:]

    @property
    def leaders(self) -> np.ndarray | slice:
        """The first row of each group, or else all rows."""
        return slice(None) if self.groups is None else np.unique(self.groups, return_index=True)[1]

    def check_within_groups(self, gate: Design, z: np.ndarray) -> None:
        """A gate's columns must be constant in each group."""
        if self.groups is None:
            return
        gaps = np.abs(z - z[self.leaders][self.groups])
        if len(varying := np.argwhere(gaps > 1e-12 * np.abs(z).max(axis=0))):
            row, column = varying[0]
            group = listed(self.group_labels[self.groups[[row]]])  # type: ignore[index]
            raise DataError(
                f"The gate covariate {gate.names[column]!r} is not constant within group "
                f"{group}. A group has one component, so the gate may use only what is "
                "constant within groups: pass gate='~ 1', or such covariates."
            )

    def checked_gate(self, gate: Design, z: np.ndarray) -> tuple[Design, np.ndarray]:
        """Its columns are independent, over the groups if there are any, and constant in each."""
        self.check_within_groups(gate, z)
        return self.independent(gate, z, "The gate", self.leaders)
