"""The recipe of a design matrix. Patsy chooses the columns; the recipe holds no rows."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import patsy

from ..._support.checks import check_limit
from ..._support.types import Data
from ...exceptions import FormulaError
from ..language.syntax import Side, Terms
from ..tables.frame import Rows
from .factors import Factor, Learnt

# Factors that are multiplied together, each with its contrast matrix if it is categorical.
Block = tuple[tuple[str, np.ndarray | None], ...]


class _OneRow:
    """Shows patsy one row of a factor, which is all that it needs to choose the codings."""

    origin = None

    def __init__(self, learnt: Learnt) -> None:
        self.learnt = learnt

    def name(self) -> str:
        return self.learnt.factor.expression.code

    def memorize_passes_needed(self, state: Any, eval_env: Any) -> int:
        return 0

    def eval(self, state: Any, data: Data | None) -> Any:
        levels = self.learnt.factor.levels
        if levels is None:
            return self.learnt.values[:1]
        return patsy.builtins.C(list(levels[:1]), self.learnt.contrast, levels)


@dataclass(frozen=True)
class Design:
    """Named columns, and how to compute them on any rows."""

    text: str
    names: tuple[str, ...]
    factors: dict[str, Factor]
    blocks: tuple[Block, ...]
    dropped: tuple[int, ...] = ()  # the blocks' columns that were redundant

    @classmethod
    def of(cls, side: Side, learnt: Mapping[str, Learnt]) -> "Design":
        if not side.terms:
            return cls(side.text, (), {}, ())
        factors = {code: learnt[code].factor for code in side.factors}
        least = 0
        for term in side.terms:
            sizes = [(factors[code].width, factors[code].levels is not None) for code in term]
            where = f"The term {':'.join(term)!r:.200}"
            hint = "Use fewer levels or interactions."
            check_limit("design columns", math.prod(size for size, _ in sizes), where, hint)
            least += math.prod(size - coded for size, coded in sizes)
            check_limit("design columns", least, f"The formula {side.text!r:.200}", hint)
        one_rows = {code: _OneRow(learnt[code]) for code in factors}
        terms = [patsy.Term([one_rows[code] for code in term]) for term in side.terms]
        try:
            no_names = patsy.EvalEnvironment([])
            (info,) = patsy.design_matrix_builders([terms], lambda: iter([{}]), no_names)
        except (patsy.PatsyError, ValueError, IndexError) as error:
            raise FormulaError(f"The factors of {side.text!r} cannot be coded: {error}") from None
        blocks = tuple(
            tuple(
                (factor.name(), getattr(part.contrast_matrices.get(factor), "matrix", None))
                for factor in part.factors
            )
            for parts in info.term_codings.values()
            for part in parts
        )
        return cls(side.text, tuple(info.column_names), factors, blocks)

    @property
    def variables(self) -> list[str]:
        names = (name for factor in self.factors.values() for name in factor.expression.variables)
        return list(dict.fromkeys(names))

    def without(self, columns: Sequence[int]) -> "Design":
        """Of a design from which none has been dropped yet."""
        names = tuple(name for j, name in enumerate(self.names) if j not in columns)
        return replace(self, names=names, dropped=tuple(columns))

    def block_widths(self) -> list[int]:
        return [
            math.prod(
                self.factors[code].width if coding is None else coding.shape[1]
                for code, coding in block
            )
            for block in self.blocks
        ]

    def block_columns(self) -> list[range]:
        ends = accumulate(self.block_widths(), initial=0)
        ends = [end - sum(j < end for j in self.dropped) for end in ends]  # type: ignore[assignment]
        return [range(*pair) for pair in pairwise(ends)]

    def columns_of(self, codes: Collection[str]) -> list[int]:
        """The columns in which any of these factors has a part."""
        pairs = zip(self.blocks, self.block_columns(), strict=True)
        return [
            j for block, coding in pairs if any(code in codes for code, _ in block) for j in coding
        ]

    @property
    def terms(self) -> dict[str, list[int]]:
        """The columns of each term, by its name."""
        terms: dict[frozenset[str], tuple[str, list[int]]] = {}
        for block, columns in zip(self.blocks, self.block_columns(), strict=True):
            codes = [code for code, _ in block]
            if columns:
                name = ":".join(codes) or self.names[columns.start]
                terms.setdefault(frozenset(codes), (name, []))[1].extend(columns)
        return dict(terms.values())

    def with_last(self, terms: Terms, others: Terms) -> tuple["Design", int]:
        """With the columns of `terms` moved behind those of `others`, and how many they are."""

        def is_moved(block: Block) -> bool:
            """A block may hold only some of its term's factors: it is the smallest term's."""
            codes = {code for code, _ in block}
            return min((term for term in (*others, *terms) if codes <= set(term)), key=len) in terms

        parts = sorted(
            zip(self.blocks, self.block_columns(), strict=True), key=lambda p: is_moved(p[0])
        )
        names = tuple(self.names[j] for _, columns in parts for j in columns)
        count = sum(len(columns) for block, columns in parts if is_moved(block))
        return replace(self, names=names, blocks=tuple(block for block, _ in parts)), count

    @classmethod
    def joined(cls, designs: Sequence["Design"], text: str, last: int = 0) -> "Design":
        """The columns of all, each once. Those that are `last` in each design stay last."""
        moved = designs[0].names[len(designs[0].names) - last :]
        found: dict[tuple[str, ...], tuple[Block, list[bool]]] = {}
        for design in designs:
            first = 0
            for block, columns, width in zip(
                design.blocks, design.block_columns(), design.block_widths(), strict=True
            ):
                dropped = [first + j in design.dropped for j in range(width)]
                first = first + width
                found.setdefault(tuple(design.names[j] for j in columns), (block, dropped))
        order = sorted(found, key=lambda names: any(name in moved for name in names))
        places = np.flatnonzero([coding for names in order for coding in found[names][1]]).tolist()
        factors = {code: factor for design in designs for code, factor in design.factors.items()}
        names = tuple(name for term in order for name in term)
        return cls(text, names, factors, tuple(found[term][0] for term in order), tuple(places))

    def with_constant(self, name: str = "Intercept") -> "Design":
        dropped = tuple(j + 1 for j in self.dropped)
        return Design(
            f"{self.text} + 1", (name, *self.names), self.factors, ((), *self.blocks), dropped
        )

    def without_constant(self) -> "Design":
        """The design without its first column, which is the intercept."""
        dropped = tuple(j - 1 for j in self.dropped)
        return replace(self, names=self.names[1:], blocks=self.blocks[1:], dropped=dropped)

    def matrix(self, rows: Rows) -> np.ndarray:
        if not len(rows):
            return np.zeros((0, len(self.names)))
        return self.assemble({code: f.values(rows) for code, f in self.factors.items()}, len(rows))

    def assemble(self, values: Mapping[str, np.ndarray], count: int) -> np.ndarray:
        where = f"The design {self.text!r:.200}"
        check_limit("design columns", len(self.names), where, "Use fewer terms.")
        check_limit("design cells", count * len(self.names), where, "Use fewer rows or terms.")
        matrix = np.empty((count, len(self.names) + len(self.dropped)), order="F")
        first = 0
        for block in self.blocks:
            product = np.ones((1, 1))
            for code, contrast in block:
                columns = values[code] if contrast is None else contrast[values[code]]
                # As in patsy, the first factor of an interaction varies fastest.
                product = (columns[:, :, None] * product[:, None, :]).reshape(count, -1)
            matrix[:, first : first + product.shape[1]] = product
            first += product.shape[1]
        return np.delete(matrix, self.dropped, axis=1) if self.dropped else matrix
