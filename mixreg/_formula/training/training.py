"""The training rows: one mask for every formula, and the designs learnt on it."""

import ast
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._model.conditioning import triangular_factor
from ..._model.sample import PERIOD, SERIES
from ..._model.specification import CATEGORICAL, JOINT
from ..._support.checks import LARGEST_VALUE, check_limit, listed
from ..._support.types import Data
from ...exceptions import DataError, FormulaError
from ..encoding.design import Design
from ..encoding.factors import Learnt, learn
from ..encoding.recipes import with_gaps
from ..encoding.timeline import Timeline
from ..language.censoring import flag_warnings
from ..language.expression import Expression, is_own
from ..language.lags import LAG, lags_in
from ..language.syntax import STATIONARY_GATE, Side, check_unquoted
from ..tables.frame import Frame, one_column, refuse_disguised
from ..tables.per_row import effective
from .chosen import ChosenRows, chosen_rows
from .options import RowOptions
from .responses import NOT_A_NUMBER, coded_design, family_for, learnt_response

_COLLINEAR = 1e-11  # of a column's length; a cubic in calendar years keeps 1e-7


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
    kept = list(range(matrix.shape[1]))
    factor = triangular_factor(matrix)
    while len(kept) > 1 and (found := dependent_column(triangular_factor(factor[:, kept]))):
        del kept[found[0]]
    return kept


class RowCounts(NamedTuple):
    """How many rows a model has."""

    nobs: int  # with their repeats
    groups: int | None
    effective_units: float | None  # under sampling weights
    dropped: int
    lacking_some: int = 0  # of several responses, in rows that have their covariates
    lacking_all: int = 0
    series: int | None = None  # of a chain with groups

    @property
    def unit_count(self) -> int:
        """The independent units: groups, or else rows."""
        return self.groups or self.nobs

    @property
    def units(self) -> float:
        """The n of BIC."""
        return self.effective_units or self.unit_count


def bound_expressions(
    frame: Frame, sides: Sequence[Side], scope: Mapping[str, Any]
) -> dict[str, Expression]:
    """Those of all the factors, by their code."""
    codes = dict.fromkeys(code for side in sides for code in side.factors)
    expressions = {code: Expression(code, frame, scope) for code in codes}
    for code, expression in expressions.items():
        if not expression.variables and code.isidentifier():
            raise DataError(frame.not_found(code))
    return expressions


class Training(ChosenRows):
    """The rows that all the given formulas can use, and the designs learnt on them."""

    def __init__(
        self,
        data: Data | None,
        sides: Sequence[Side],
        scope: Mapping[str, Any],
        options: RowOptions,
    ) -> None:
        self.drops: list[str] = []  # a note for each design that has lost columns
        self._dropping = options.collinear == "drop"
        frame = Frame.of(data)
        self._warnings = check_unquoted(sides, frame.names)
        codes = dict.fromkeys(code for side in sides for code in side.factors)
        extra = {n: v for code in codes for n, v in _scope_columns(frame, code, scope).items()}
        frame = Frame(frame.table, frame.extra | extra).unshared()
        lags = {} if is_own(scope.get(LAG)) else lags_in(codes)
        lags = {code: lag for code, lag in lags.items() if code not in frame}
        self.timeline = places = None
        if lags or options.time is not None or options.transition is not None:
            chosen = chosen_rows(frame, options.subset)
            timeline, places = Timeline.learnt(frame, chosen, options.time, options.groups, lags)
            frame = Frame(frame.table, frame.extra | timeline.lagged(frame, places))
        self.source = frame
        self._expressions = bound_expressions(frame, sides, scope)
        responses = sides[0].factors if len(sides[0].factors) > 1 else []
        super().__init__(frame, self._expressions.values(), options, responses, places)
        self.gaps.check(options.missing)
        self.time_columns = {}
        if places is not None:
            self.timeline = timeline.with_ends(frame, places, self.keep)
            self.time_columns = {
                SERIES: np.unique(places.series[self.keep], return_inverse=True)[1],
                PERIOD: places.ticks[self.keep] // timeline.clock.step,
            }
        if self.sample_weights is not None:
            self.sample_weights = effective(self.sample_weights)
        self.row_counts = RowCounts(
            len(self.rows) if self.weights is None else round(self.weights.sum()),
            None if self.group_labels is None else len(self.group_labels),
            None if self.sample_weights is None else float(self.sample_weights.sum()),
            int(self.gaps.chosen - self.gaps.complete),
            self.lacking_some,
            self.lacking_all,
            self.series_count,
        )
        self._learnt: dict[str, Learnt] = {}
        self._designs: dict[Side, Design] = {}
        self._built: dict[Side, tuple[Design, np.ndarray]] = {}

    def lazy_rows(self) -> Any:
        """Where the rows are not in memory, the frame of those that the model uses."""
        return None

    def plotted_rows(self) -> tuple[pd.DataFrame | None, str]:
        """Where a plot cannot show all rows: those that it shows, and a line that says so."""
        return None, ""

    def clusters(self, labels: Any) -> Any:
        """From cov_kwds['groups'] to the cluster of each unit."""
        return self.cluster_codes(self.per_row(labels, "cov_kwds['groups']"))[0]

    def covariate_means(self) -> dict[str, float]:
        """Those that `rows` would not give exactly."""
        return {}

    def __deepcopy__(self, memo: dict[int, Any]) -> "Training":
        return self  # nothing changes once its designs are built

    def __getstate__(self) -> dict[str, Any]:
        # The columns that no formula uses stay behind.
        return self.__dict__ | {"source": Frame(pd.DataFrame(index=self.source.index))}

    def finish(self) -> list[str]:
        """Let go of working copies once all designs are built. Returns warnings about the data."""
        warnings = [warning for learnt in self._learnt.values() for warning in learnt.warnings()]
        self._learnt = {}
        self._designs = {}
        self._built = {}
        return self._warnings + warnings + self.drops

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

    def check_observation(self, response: Side, others: Sequence[Side]) -> None:
        several = response.factors * (len(response.factors) > 1)
        for code in [*several, *(code for side in others for code in side.factors)]:
            if self._expressions[code].recording or self._expressions[code].truncation:
                raise FormulaError(f"{code} must be the only response, alone on the left of ~.")

    def response(self, side: Side, families: Mapping[str, str]) -> tuple[Design, np.ndarray]:
        """`families` has the law of each response by name, or of all under the empty name."""
        first = self._expressions[side.factors[0]]
        if first.recording:
            built = self.design(side)
            self._warnings += flag_warnings(side.text, first, self.rows)
            return built
        check_limit("responses", len(side.terms), "The formula", "Model fewer at a time.")
        laws = {code: family_for(self._expressions[code], families) for code in side.factors}
        if self.incomplete or {*CATEGORICAL, "binomial"} & {*laws.values()}:
            design, y = self._coded(side, laws, families)
        else:
            design, y = self.numeric(side, "The response", NOT_A_NUMBER)
        check_limit("responses", y.shape[1], "The formula", "Model fewer at a time.")
        for name, span in zip(design.names, np.nanmax(y, 0) - np.nanmin(y, 0), strict=True):
            if span < 1 / LARGEST_VALUE:
                raise DataError(
                    f"The response {name!r} is constant on the rows in use ({len(y)}), so it has "
                    "no spread to model. Check the column, subset and missing values."
                )
        joint = set(laws.values()) <= set(JOINT) and not self.incomplete
        if joint and y.shape[1] > 1 and len(y) > y.shape[1] + 1:
            self.check_rank(design.names, y - y.mean(axis=0), "The responses")
        return design, y

    def _coded(
        self, side: Side, laws: Mapping[str, str], families: Mapping[str, str]
    ) -> tuple[Design, np.ndarray]:
        if side not in self._built:
            learnt = {
                code: learnt_response(self._expressions[code], self.rows, self.weights, family)
                for code, family in laws.items()
            }
            self._warnings += [
                warning for factor in learnt.values() for warning in factor.warnings()
            ]
            design = coded_design(side, learnt, families)
            self._built[side] = design, with_gaps(design, self.rows)
        return self._built[side]

    def bounds(self, response: Side) -> tuple[Design, np.ndarray] | None:
        """Those of a truncated response, which new rows need without it."""
        if not (expression := self._expressions[response.factors[0]]).truncation:
            return None
        code = expression.bounds_code
        self._expressions[code] = Expression(code, expression.variables, expression.captured)
        return self.design(Side(code, ((code,),)))

    def check_rank(self, names: Sequence[str], matrix: np.ndarray, where: str) -> None:
        if len(matrix) < matrix.shape[1]:
            raise DataError(
                f"{where} has {matrix.shape[1]} columns, more than its {len(matrix)} rows. Use "
                "fewer terms or more rows."
            )
        found = dependent_column(triangular_factor(matrix))
        if found is None:
            return
        name = names[found[0]]
        others = [names[i] for i in found[1]]
        cause = f"is a combination of {listed(others)}" if others else "is zero in every row"
        hint = (
            "Drop one of them." if self._dropping else "Drop one of them, or pass collinear='drop'."
        )
        hint += " If the values vary very little around their mean, use center(...)."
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
            design = design.without(dropped)
            matrix = matrix[:, kept]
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

    def unused_gate(self, gate: Design, z: np.ndarray) -> tuple[Design, np.ndarray]:
        """The default gate of a lone component: a constant, unless groups allow the usual one."""
        try:
            self.check_within_units(gate, z)
        except DataError:
            return Design("1", ("Intercept",), {}, ((),)), np.ones((len(z), 1))
        return gate, z

    def first_gate(self, side: Side | None) -> tuple[Design, np.ndarray]:
        """That of a chain, which weighs the first row of each series."""
        if side is None:
            side = STATIONARY_GATE if self.series_count is None else Side("1", ((),))
        where = "The gate, on each series' first row"
        return self.independent(*self.design(side), where, self._first_rows())

    def transition(self, side: Side, *, is_stationary: bool) -> tuple[Design, np.ndarray]:
        """No move leads into a series' first row, so columns that only such rows tell apart go."""
        design, matrix = self.independent(*self.design(side), "The transition formula")
        moved = np.ones(len(matrix), dtype=bool)
        moved[self._first_rows()] = False
        if not moved.any():
            raise DataError(
                "Each series has a single row, so no move is seen. Check groups and time, or leave "
                "out transition."
            )
        kept = independent_columns(matrix[moved])
        if is_stationary or design.dropped or len(kept) == matrix.shape[1]:
            return design, matrix
        dropped = [j for j in range(matrix.shape[1]) if j not in kept]
        self.drops.append(
            "The transition formula: no move leads into a series' first row, so these columns are "
            f"redundant, and were dropped: {listed([design.names[j] for j in dropped])}."
        )
        return design.without(dropped), matrix[:, kept]

    def _first_rows(self) -> np.ndarray:
        periods = pd.Series(self.time_columns[PERIOD])
        return periods.groupby(self.time_columns[SERIES]).idxmin().to_numpy()

    def checked_gate(self, gate: Design, z: np.ndarray) -> tuple[Design, np.ndarray]:
        """Its columns are independent, over the groups if there are any, and constant in each."""
        self.check_within_units(gate, z)
        return self.independent(gate, z, "The gate", self.leaders)
