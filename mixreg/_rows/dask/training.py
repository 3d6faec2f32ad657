"""Training rows on other machines. Designs are learnt on a design sample, and corrected by sums."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._formula.encoding.factors import depends_on_rows, learn
from ..._formula.language.expression import Expression, is_own
from ..._formula.language.lags import LAG, lags_in
from ..._formula.language.syntax import Side, check_unquoted
from ..._formula.language.transforms import Site
from ..._formula.tables.foreign import outline
from ..._formula.tables.frame import Frame
from ..._formula.training.options import RowOptions
from ..._formula.training.training import RowCounts, Training, bound_expressions
from ...exceptions import FormulaError
from .frames import check_groups, chunks, column_name, computed, refuse, tasks
from .scan import Scanner

_PLOTTED_ROWS = 10_000


def _additive_count(expression: Expression) -> int:
    return sum(site.is_additive for site in expression.sites)


@dataclass(frozen=True)
class _Moments:
    """For each transform that has them, in the order of their calls, on one partition."""

    scanner: Scanner
    expressions: Sequence[Expression]

    def __call__(self, partition: pd.DataFrame, number: int) -> list[list[np.ndarray]]:
        found: list[list[np.ndarray]] = []
        for table in chunks(partition, whole=False):
            chosen = self.scanner.chosen(table)
            sums = list[np.ndarray]()
            weights = np.ones(len(chosen.rows)) if chosen.weights is None else chosen.weights

            def watch(
                site: Site, *arguments: Any, collected: Any = (sums, weights), **keywords: Any
            ) -> Any:
                if site.is_additive:
                    collected[0].append(site.state.moments(collected[1], *arguments, **keywords))
                return site(*arguments, **keywords)

            if len(weights):
                for expression in self.expressions:
                    expression.evaluate(chosen.rows, watch)
                found.append(sums)
        return found


class RemoteTraining(Training):
    """Its `rows` are the design sample, and its `row_counts` is of all rows.

    Attributes
    ----------
    weight_scale : float
        Takes sampling weights to those that sum to their effective number.
    """

    def __init__(
        self,
        data: Any,
        sides: Sequence[Side],
        scope: Mapping[str, Any],
        options: RowOptions,
    ) -> None:
        if options.subset is not None:
            raise refuse("subset", "Filter the frame instead, as in data[data.x > 0].")
        if options.missing == "partial":
            raise refuse("missing='partial'")
        if options.memberships:
            raise refuse(options.memberships[0], "Bring them here, with data.compute().")
        codes = [code for side in sides for code in side.factors]
        if options.time is not None or (lags_in(codes) and not is_own(scope.get(LAG))):
            raise refuse("time, or a lag,", "Bring them here, with data.compute().")
        frame = Frame(outline(data))
        check_unquoted(sides, frame.names)
        expressions = bound_expressions(frame, sides, scope).values()
        named = [frame.raw(name).name for each in expressions for name in each.variables]
        named += [column_name(data, value, option) for option, value in options.per_row.items()]
        self.frame = data
        self._columns = list(dict.fromkeys(named))
        if options.groups is not None:
            check_groups(data, options.groups)
        self.scanner = Scanner(
            [(each.code, each.variables, each.captured) for each in expressions],
            list(dict.fromkeys(term for side in sides for term in side.terms)),
            options,
        )
        scan = self.scanner.run(self.partitions())
        scan.gaps.check(options.missing)
        super().__init__(scan.table, sides, scope, options)
        if self.source.extra:
            raise refuse(f"The variable {next(iter(self.source.extra))!r}", "Make it a column.")
        self._priorities = scan.priorities
        self.totals = scan.totals
        self.row_count = scan.gaps.complete
        surveyed = self.sample_weights is not None
        units = self.totals["units", ""]
        self.weight_scale = units / self.totals["squares", ""] if surveyed else 1.0
        self.row_counts = RowCounts(
            int(self.row_count) if surveyed else round(self.totals["weight", ""]),
            None if self.groups is None else round(self.totals["groups", ""]),
            float(units * self.weight_scale) if surveyed else None,
            int(scan.gaps.chosen - self.row_count),
        )
        if self.row_count > len(self.rows):
            self._correct_transforms()

    def partitions(self, *more: Any) -> list[Any]:
        """Delayed, with the columns that the model uses and any more."""
        return self.frame[list(dict.fromkeys([*self._columns, *more]))].to_delayed()

    def _correct_transforms(self) -> None:
        """Each pass makes exact those transforms whose arguments already were."""
        expressions = [each for each in self._expressions.values() if _additive_count(each)]
        calls: list[Callable[[np.ndarray], None]] = []

        def watch(site: Site, *arguments: Any, **keywords: Any) -> Any:
            site.repeats = self.weights
            value = site(*arguments, **keywords)
            if site.is_additive:
                calls.append(lambda sums: site.state.correct(sums, *arguments[1:], **keywords))
            return value

        for expression in expressions:
            expression.check_width(self.rows)
            expression.evaluate(self.rows, watch)
            learn(expression, self.rows, self.weights)  # a bad row gets its error before any pass
        for _ in range(max((_additive_count(each) for each in expressions), default=0)):
            parts = computed(tasks(_Moments(self.scanner, expressions), self.partitions()))
            by_call = zip(*(sums for partition in parts for sums in partition), strict=True)
            for correct, sums in zip(calls, by_call, strict=True):
                correct(np.sum(sums, axis=0))

    def recipe(self, side: Side) -> Any:
        design = super().recipe(side)
        for code, factor in design.factors.items():
            if factor.row_dependent:
                raise FormulaError(f"{depends_on_rows(code)} Each partition would give it another.")
        return design

    def clusters(self, labels: Any) -> str:
        column_name(self.frame, labels, "cov_kwds['groups']")
        return labels

    def covariate_means(self) -> dict[str, float]:
        names = [name for what, name in self.totals.index if what == "sum"]
        return {
            name: float(self.totals["sum", name] / self.totals["weight", name]) for name in names
        }

    def lazy_rows(self) -> Any:
        """Those that the model uses, lazily."""
        used = self.frame[self._columns]
        return used.map_partitions(self.scanner.complete, meta=outline(used))

    def plotted_rows(self) -> tuple[pd.DataFrame | None, str]:
        """A random sample, and a line that says so."""
        rows = np.sort(np.argsort(self._priorities, kind="stable")[:_PLOTTED_ROWS])
        return self.source.table.iloc[
            rows
        ], f"A random sample: {len(rows):,} of the {self.row_count:,} rows"
