"""statsmodels' tables with exports in which the user's text stays text."""

import csv
import html
import io
import math
import re
import textwrap
from collections.abc import Sequence
from typing import Any

from statsmodels.iolib import summary, table

from .latex import escaped

_WIDTH = 78
_NUMBER = re.compile(r"\(?-?\d+(\.\d+)?(\))?(\*+)?")


class Number(str):
    """A formatted number, which no export needs to escape."""


def fixed(value: float, decimals: int = 3) -> Number:
    if math.isnan(value):
        return Number("")
    return Number(f"{value:.{decimals}f}" if abs(value) < 1e11 else f"{value:.4e}")


def significant(value: float) -> Number:
    if math.isnan(value) or 0.01 <= abs(value) < 1e5:
        return fixed(value, 4)
    return Number(f"{value:.3g}" if abs(value) < 1 else f"{value:.4g}")


def p_text(pvalue: float) -> str:
    return "p < 0.001" if pvalue < 0.001 else f"p = {pvalue:.3f}"


def _paddings(column: Sequence[str]) -> list[str]:
    """What each number lacks of the longest ending, so that the decimal points line up."""
    found = [_NUMBER.fullmatch(cell) if isinstance(cell, Number) else None for cell in column]
    longest = [
        max((number[j] or "" for number in found if number), key=len, default="") for j in (1, 2, 3)
    ]
    longest[0] = re.sub(r"\d", "0", longest[0])
    words = [(longest[1] + longest[2]) * (cell == "ref.") for cell in column]
    return [
        "".join(end[len(number[j] or "") :] for j, end in enumerate(longest, 1)) if number else word
        for number, word in zip(found, words, strict=True)
    ]


def _latex(cell: str) -> str:
    if not isinstance(cell, Number):
        return escaped(cell)
    if cell.endswith(" "):  # room for the star that marks a pick
        return _latex(Number(cell.rstrip())) + r"\phantom{*}"
    return re.sub(r"(?<!e)-", "$-$", cell).replace("inf", r"$\infty$")


def _csv(rows: Sequence[Sequence[str]]) -> str:
    def inert(cell: str) -> str:
        if isinstance(cell, Number):
            return cell.strip()
        return "'" + cell if cell.lstrip().startswith(("=", "+", "-", "@")) else cell

    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_ALL, lineterminator="\n")
    writer.writerows([inert(cell) for cell in row] for row in rows)
    return text.getvalue()


class Table(table.SimpleTable):
    """Rows of text. `align` has an l or an r for each column; a short row's last cell spans.

    `rules` are the rows that have a line above them; by default the one under a header. With
    `decimals`, the numbers of a column line up on their decimal points.
    """

    def __init__(
        self,
        rows: Sequence[Sequence[str]],
        align: str,
        *,
        header: bool = True,
        rules: Sequence[int] = (),
        decimals: bool = False,
    ) -> None:
        super().__init__([[*row, *[""] * (len(align) - len(row))] for row in rows])
        self._rows = [list(row) for row in rows]
        self.align = align
        self._header = header
        self._rules = rules or ([1] if header else [])
        self._pads = [[""] * len(row) for row in rows]
        if decimals:
            self._pads = [
                list(column)
                for column in zip(*map(_paddings, zip(*rows, strict=True)), strict=True)
            ]

    def _padded(self) -> list[list[str]]:
        return [
            [cell + " " * len(pad) for cell, pad in zip(*padded, strict=True)]
            for padded in zip(self._rows, self._pads, strict=True)
        ]

    def widths(self) -> list[int]:
        whole = [row if len(row) == len(self.align) else row[:-1] for row in self._padded()]
        columns = range(len(self.align))
        return [max((len(row[j]) for row in whole if j < len(row)), default=0) for j in columns]

    def lines(self, widths: Sequence[int], total: int) -> list[str]:
        """Spare room goes evenly before the right-aligned columns."""
        spare = total - sum(widths) - 2 * (len(widths) - 1)
        right = self.align.count("r")
        extras = iter((spare + j) // right for j in range(right))
        widths = [
            w + next(extras) if a == "r" else w for w, a in zip(widths, self.align, strict=True)
        ]
        lines = []
        for position, row in enumerate(self._padded()):
            if position in self._rules:
                lines.append("-" * total)
            cells = [
                cell.ljust(width) if side == "l" else cell.rjust(width)
                for cell, width, side in zip(row, widths, self.align, strict=False)
            ]
            if len(row) == len(widths):
                lines.append("  ".join(cells).rstrip())
            else:
                start = "  ".join([*cells[:-1], ""])
                indents: Any = {"initial_indent": start, "subsequent_indent": " " * len(start)}
                lines += textwrap.wrap(row[-1], total, **indents)
        return lines

    def as_text(self, **options: Any) -> str:
        return Summary("", [self], []).as_text()

    def as_csv(self, **options: Any) -> str:
        return _csv(self._rows)

    def as_html(self, **options: Any) -> str:
        lines = []
        for position, row in enumerate(self._rows):
            cells = []
            for j, cell in enumerate(row):
                span = len(self.align) - j if j == len(row) - 1 else 1
                tag = "th" if j == 0 or (self._header and not position) else "td"
                side = "left" if span > 1 or self.align[j] == "l" else "right"
                attributes = f' style="text-align: {side}"' + (
                    f' colspan="{span}"' if span > 1 else ""
                )
                cells.append(f"<{tag}{attributes}>{html.escape(cell)}</{tag}>")
            ruled = (
                ' style="border-top: 1px solid"' if position > 1 and position in self._rules else ""
            )
            lines.append(f"<tr{ruled}>{''.join(cells)}</tr>")
        # These classes keep a notebook's MathJax off any dollar signs.
        start = '<table class="simpletable tex2jax_ignore mathjax_ignore">'
        return "\n".join([start, *lines, "</table>"])

    def latex_rows(self) -> list[str]:
        lines = []
        for position, row in enumerate(self._rows):
            if position in self._rules:
                lines.append(r"\midrule")
            pairs = zip(row, self._pads[position], strict=True)
            span = len(self.align) - len(row) + 1
            cells = [_latex(cell) + (rf"\phantom{{{pad}}}" if pad else "") for cell, pad in pairs]
            if span > 1:
                kind = "l" if len(row[-1]) < 60 else r"p{0.65\linewidth}"
                cells[-1] = rf"\multicolumn{{{span}}}{{{kind}}}{{{cells[-1]}}}"
            lines.append(" & ".join(cells) + r" \\")
        return lines

    def as_latex_tabular(self, center: bool = True, **options: Any) -> str:
        text = _tabular([self])
        return f"\\begin{{center}}\n{text}\n\\end{{center}}" if center else text


def _tabular(tables: Sequence[Table]) -> str:
    body = "\n\\midrule\n".join("\n".join(each.latex_rows()) for each in tables)
    start = rf"\begin{{tabular}}{{{tables[0].align}}}"
    return "\n".join([start, r"\toprule", body, r"\bottomrule", r"\end{tabular}"])


class Summary(summary.Summary):
    """A title, tables and notes. Neighbouring tables of one form share their columns."""

    def __init__(self, title: str, tables: Sequence[Table], notes: Sequence[str]) -> None:
        super().__init__()
        self.title = title
        self.tables = list(tables)
        self.add_extra_txt([f"[{number}] {note}" for number, note in enumerate(notes, 1)])

    def _notes(self) -> list[str]:
        return (self.extra_txt or "").splitlines()

    def _families(self) -> list[list[Table]]:
        families: list[list[Table]] = []
        for each in self.tables:
            if families and families[-1][0].align == each.align:
                families[-1].append(each)
            else:
                families.append([each])
        return families

    def as_text(self) -> str:
        families = self._families()
        widths = [list(map(max, zip(*(t.widths() for t in f), strict=True))) for f in families]
        total = max(_WIDTH, *(sum(of_family) + 2 * (len(of_family) - 1) for of_family in widths))
        lines = ([self.title.center(total).rstrip()] if self.title else []) + ["=" * total]
        for family, sizes in zip(families, widths, strict=True):
            for each in family:
                lines += [*each.lines(sizes, total), "=" * total]
        for note in self._notes():
            lines += textwrap.wrap(note, total, subsequent_indent="    ", break_on_hyphens=False)
        return "\n".join(lines)

    def as_csv(self) -> str:
        notes = _csv([[note] for note in self._notes()])
        title = [_csv([[self.title]])] if self.title else []
        return "\n".join([*title, *(t.as_csv() for t in self.tables), notes]).rstrip() + "\n"

    def as_html(self) -> str:
        title = f"<p><strong>{html.escape(self.title)}</strong></p>" if self.title else ""
        notes = [f"<p>{html.escape(note)}</p>" for note in self._notes()]
        parts = [title, *(each.as_html() for each in self.tables), *notes]
        return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])

    def as_latex(self, caption: str | None = None, label: str | None = None) -> str:
        """With a caption or a label, it is a floating table. It needs the package booktabs."""
        if label is not None and not re.fullmatch(r"[\w:.\-/]+", label, re.ASCII):
            raise ValueError(f"label may hold letters, digits and _ : . - /; got {label!r:.60}.")
        tabulars = []
        for family in self._families():  # a tabular cannot break across pages
            fits_a_page = sum(map(len, family)) <= 36
            tabulars += [_tabular(family)] if fits_a_page else [_tabular([t]) for t in family]
        floats = caption is not None or label is not None
        title = [rf"\textbf{{{_latex(self.title)}}}"] if self.title and not floats else []
        body = "\n\n\\medskip\n".join([*title, *tabulars])
        notes = "".join(f"\n\\noindent{{\\footnotesize {_latex(n)}\\par}}" for n in self._notes())
        text = f"\\begin{{center}}\n\\small\n{body}\n\\end{{center}}{notes}\n"
        if not floats:
            return text
        heading = rf"\caption{{{_latex(self.title if caption is None else caption)}}}"
        if label:
            heading += rf"\label{{{label}}}"
        return f"\\begin{{table}}[htbp]\n{heading}\n{text}\\end{{table}}\n"
