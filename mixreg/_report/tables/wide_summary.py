"""Results as a journal prints them: a column for each component, errors under the estimates."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._inference.effects.classes import share_errors
from ..._inference.effects.moves import matrix_band
from ..._inference.fitted.estimate import Estimate
from ..._inference.fitted.smooths import curves_of, flatness_test, in_a_basis
from ..._inference.fitted.smooths import title as smooth_title
from ..._inference.latent.relation import Relation
from ..._support.checks import checked_labels, one_of, probability, whole_number
from .fit_summary import caption, closing_notes, coefficients, dim_text, exponentiated, short_name
from .tables import Number, Summary, Table, fixed, p_text
from .term_names import Term, terms_of

_STARS = (0.05, 0.01, 0.001)
_MOST_DIGITS = 8
_BLANK = Number("")
_MEANS, _SPREADS, _GATE, _MOVES, _MATRIX, _SHARES = range(6)
_HEADINGS = {_GATE: "Gate (membership)", _MOVES: "Moves (log odds)", _MATRIX: "Transition matrix"}


class Cell(NamedTuple):
    coef: float
    std_err: float = math.nan
    pvalue: float = math.nan  # NaN where no test is to be marked
    ends: tuple[float, float] = (math.nan, math.nan)
    is_edf: bool = False


@dataclass
class Columns:
    """What one result adds to the table. A row without cells is a reference level."""

    name: str
    stub: str
    heads: list[str]
    rows: dict[tuple[int, Term], dict[int, Cell]] = field(default_factory=dict)
    statistics: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    responses: Sequence[str] = ()
    subject: tuple[str, str] = "", ""  # the words before and after the response, in the first note
    references: dict[tuple[int, Term], set[int]] = field(default_factory=dict)  # their columns
    errors: str = ""
    star_note: str = ""  # for a table that has stars


class Style(NamedTuple):
    stars: np.ndarray
    labels: Mapping[str, str]
    order: Sequence[str]
    drop: Sequence[str]
    digits: int | None


def checked_style(
    stars: bool | Sequence[float],
    labels: Mapping[str, str] | None,
    order: Sequence[str] | None,
    drop: Sequence[str] | None,
    digits: int | None,
) -> Style:
    """From the user's arguments."""
    if digits is not None and whole_number(digits, "digits", 0) > _MOST_DIGITS:
        raise ValueError(f"digits may be at most {_MOST_DIGITS}. For all, use summary_frame.")
    levels: Any = stars
    if np.ndim(stars) == 0:
        levels = _STARS if stars else ()
    ranked = sorted((probability(level, "Each of stars") for level in levels), reverse=True)
    first, left_out = (
        [names] if isinstance(names, str) else list(() if names is None else names)
        for names in (order, drop)
    )
    return Style(np.array(ranked), checked_labels(labels), first, left_out, digits)


def _is_same_factor(first: tuple[int, Term], second: tuple[int, Term]) -> bool:
    keys = [
        (section, term.prefix, [name for name, _ in term.parts])
        for section, term in (first, second)
    ]
    return keys[0] == keys[1]


def of_fit(fit: Estimate, eform: bool) -> Columns:
    table, notes = coefficients(fit, 0.05, eform)
    statistics = fit.statistics
    parameters = fit.density.parameters
    count = len(fit.components)
    shown = ~in_a_basis(parameters.layout)
    labels = list(compress(fit.density.labels, shown))
    found = Columns(
        f"K = {parameters.layout.k}", "Component", [short_name(fit, k) for k in range(count)]
    )
    known = {}
    for section, design in ((_MEANS, fit.recipes.mean), (_GATE, fit.recipes.gate)):
        inside = [
            label for label in labels if label.kind in (("mean", "shared"), (), ("gate",))[section]
        ]
        for prefix in dict.fromkeys(
            "".join(f"{y}: " for y in label.parts[:-1]) for label in inside
        ):
            for term, is_reference in terms_of(design):
                known[section, prefix + term.name] = key = section, term._replace(prefix=prefix)
                if is_reference or any(label.parts[-1] == term.name for label in inside):
                    found.rows[key] = {}
    rows = zip(labels, table[shown].itertuples(), fit.untrusted[shown], strict=True)
    for label, row, untrusted in rows:
        section = {"mean": _MEANS, "shared": _MEANS, "gate": _GATE}.get(label.kind, _SPREADS)
        name = caption(label)
        if label.origin is not None:
            section, name = _MOVES, f"From {short_name(fit, label.origin)}: {name}"
        cells = found.rows.setdefault(
            known.get((section, name), (section, Term(name, ((name, None),)))), {}
        )
        cell = Cell(
            row.coef,
            row.std_err,
            math.nan if label.positive or untrusted else row.pvalue,
            (row.ci_lower, row.ci_upper),
        )
        cells |= dict.fromkeys(
            range(parameters.layout.k) if label.component is None else [label.component], cell
        )
    for key in [key for key, cells in found.rows.items() if not cells]:
        found.references[key] = {
            k for other, cells in found.rows.items() if _is_same_factor(key, other) for k in cells
        }
    for curve in curves_of(parameters.layout):
        is_gate = curve.smooth.is_in_logits
        pvalue = math.nan if fit.untrusted.all() else flatness_test(fit, curve)[2]
        key = (
            (_GATE, Term.plain(curve.smooth.name))
            if is_gate
            else (_MEANS, Term.plain(smooth_title(curve)))
        )
        if curve.smooth.block == "transition":
            key = _MOVES, Term.plain(smooth_title(curve).replace("from", "From", 1))
        sharing = range(1, count) if is_gate else range(parameters.layout.k)
        for k in sharing if is_gate or curve.component is None else [curve.component]:
            found.rows.setdefault(key, {})[k] = Cell(curve.edf, pvalue=pvalue, is_edf=True)
    if not shown.all():
        notes.append(
            "A smooth shows its effective degrees of freedom (edf). Its test is that it is flat."
        )
    if count > 1 and fit.recipes.transition is not None:
        band = matrix_band(fit)
        for move, ends in enumerate(band.interval(0.05)):
            row = found.rows.setdefault(
                (_MATRIX, Term.plain(f"From {short_name(fit, move // count)}")), {}
            )
            row[move % count] = Cell(band.value[move], band.error[move], math.nan, tuple(ends))
    if count > 1:
        shares = zip(statistics.unit_shares, share_errors(fit), strict=True)
        found.rows[_SHARES, Term.plain("Share")] = {k: Cell(*pair) for k, pair in enumerate(shares)}
    found.statistics = {
        "Observations": Number(statistics.nobs),
        **{name: Number(count) for name, count in (statistics.counts | parameters.counts).items()},
        "Parameters": Number(dim_text(fit)),
        "Log-likelihood": fixed(statistics.llf, 2),
        "AIC": fixed(fit.criteria["aic"], 2),
        "BIC": fixed(fit.criteria["bic"], 2),
        "Entropy": fixed(statistics.entropy),
    }
    shared = [caption(label) for label in labels if label.component is None]
    if shared and parameters.layout.k > 1:
        notes.append(f"Common to all components: {', '.join(shared)}.")
    if parameters.prior:
        notes.append("Estimates are posterior modes under a weak prior.")
    elif not parameters.layout.specification.penalty:
        notes.append("Estimates are by maximum likelihood.")
    if fit.untrusted.any():
        found.star_note = "An estimate that a note warns against has no star."
    found.notes = fit.texts(closing_notes(fit), advice=False) + notes
    found.responses = fit.responses
    found.subject = "The response is ", f". The law is {fit.density.family.heading}."
    found.errors = statistics.cov_type
    return found


def of_frame(frame: pd.DataFrame, name: str, errors: str, notes: Sequence[str]) -> Columns:
    """Effects. The level `variable` gives the rows."""
    keys = frame.index.to_frame(index=False).astype(str)
    across = keys.drop(columns="variable")
    heads = [", ".join(values) or "Effect" for values in across.to_numpy().tolist()]
    found = Columns(
        name,
        ", ".join(map(str, across)).capitalize(),
        list(dict.fromkeys(heads)),
        notes=list(notes),
        errors=errors,
    )
    for term, head, row in zip(keys["variable"], heads, frame.itertuples(), strict=True):
        found.rows.setdefault((_MEANS, Term.plain(term)), {})[found.heads.index(head)] = Cell(
            row.coef, row.std_err, row.pvalue
        )
    return found


def of_relation(
    relation: Relation, frame: pd.DataFrame, test: Any, notes: Sequence[str], eform: bool
) -> Columns:
    """An outcome or the predictors of membership, with the test that the components differ."""
    heads = list(map(str, relation.components))
    found = Columns(relation.outcome or "Membership", "Component", heads, errors="robust")
    if eform and relation.ratio:
        frame = exponentiated(frame, frame.index)
        notes = [f"Coefficients are {relation.ratio}s.", *notes]
    cells = [Cell(row.coef, row.std_err, row.pvalue) for row in frame.itertuples()]
    if relation.statistic:
        levels = frame.index.unique(-1) if frame.index.nlevels > 1 else [None]
        for j, level in enumerate(levels):
            name = relation.statistic.capitalize() + ("" if level is None else f" of {level}")
            untested = [cell._replace(pvalue=math.nan) for cell in cells[j :: len(levels)]]
            found.rows[_MEANS, Term.plain(name)] = dict(enumerate(untested))
    else:
        terms = {term.name: term for term, _ in terms_of(relation.design)}
        for column, places in relation.places.items():
            row = {k: cells[place] for k, place in enumerate(places) if place >= 0}
            if relation.outcome and column == "Intercept":  # that it is zero is no one's question
                row = {k: cell._replace(pvalue=math.nan) for k, cell in row.items()}
            found.rows[_MEANS, terms.get(column, Term.plain(column))] = row
    found.statistics["Observations"] = Number(relation.nobs)
    if test is not None:
        found.statistics["No difference: chi2"] = fixed(test.statistic, 2)
        found.statistics["No difference: df"] = Number(test.df_denom)
        found.statistics["No difference: p"] = Number(
            p_text(test.pvalue).lstrip("p= ").replace(" ", "")
        )
    about = relation.about
    method = f"Misclassification is corrected by the {about['Method']} method."
    found.notes = [method.replace("bch", "BCH").replace(" ml ", " ML "), *notes]
    if relation.outcome:
        adjusted = (
            f", adjusted for {about['Adjusted for'].lstrip('~ ')}"
            if "Adjusted for" in about
            else ""
        )
        found.responses = [relation.outcome]
        found.subject = "The outcome is ", f"{adjusted}. The law is {about['Family'].capitalize()}."
    else:
        found.heads[0] += " (ref.)"
        found.notes.insert(0, f"Entries are for the odds of each component against {heads[0]}.")
    return found


def of_items(fit: Estimate, table: pd.DataFrame) -> Columns:
    """From `item_table`: a row for each level of each response, and a column for each component."""
    k = fit.density.layout.k
    found = Columns(f"K = {k}", "Component", [short_name(fit, j) for j in range(k)])
    components = np.repeat(range(k), len(table) // k)
    for j, ((_, response, level), row) in zip(components, table.iterrows(), strict=True):
        part = response, None if level == "mean" else str(level)
        term = Term(response if level == "mean" else f"{response}[{level}]", (part,))
        cell = Cell(row["coef"], row["std_err"], ends=(row["ci_lower"], row["ci_upper"]))
        found.rows.setdefault((_MEANS, term), {})[j] = cell
    whole = of_fit(fit, eform=False)
    found.rows |= {key: cells for key, cells in whole.rows.items() if key[0] == _SHARES}
    has_means = "mean" in table.index.get_level_values("level")
    what = "means and probabilities" if has_means else "the probabilities of each answer"
    notes = [f"Entries are {what} in each component.", *whole.notes]
    return replace(found, statistics=whole.statistics, notes=notes, errors=whole.errors)


def _decimals(cell: Cell) -> int:
    """Three; fewer for large numbers, and more where the error would vanish."""
    size = cell.std_err if cell.std_err > 0 else abs(cell.coef)
    lead = math.floor(math.log10(size)) if 0 < size < np.inf else 0
    return max(1 - lead, 3) if lead < 1 else max(2 - lead, 0)


def _texts(cell: Cell | None, style: Style) -> tuple[Number, Number]:
    if cell is None:
        return _BLANK, _BLANK
    decimals = _decimals(cell) if style.digits is None else style.digits
    stars = style.stars

    def rounded(value: float) -> str:
        return (
            f"{value:#.3g}" if decimals > 8 or 1e9 < abs(value) < np.inf else fixed(value, decimals)
        )

    error = f"({rounded(cell.std_err)})" if cell.std_err >= 0 else "(n/a)"
    if cell.is_edf:
        error, decimals = "", 1
    if np.isnan(cell.std_err) and not np.isnan(cell.ends[0]):
        error = "[{}, {}]".format(*map(rounded, cell.ends))
    return Number(rounded(cell.coef) + "*" * int((cell.pvalue < stars).sum())), Number(error)


def _as_spelt(style: Style, keys: list[tuple[int, Term]], responses: Sequence[str]) -> Style:
    """With the user's names as the table has them, since patsy respaces a formula's code."""
    known = dict.fromkeys([*(name for _, term in keys for name in term.names[1:]), *responses])
    names = [*known, *(term.name for _, term in keys)]
    spellings = {"".join(name.split()): name for name in names}

    def spelt(name: str, argument: str) -> str:
        if name in names:
            return name
        return spellings.get("".join(str(name).split())) or one_of(
            name, f"Each name in {argument}", known
        )

    return style._replace(
        labels={spelt(name, "labels"): label for name, label in style.labels.items()},
        order=[spelt(name, "order") for name in style.order],
        drop=[spelt(name, "drop") for name in style.drop],
    )


def _chosen(keys: list[tuple[int, Term]], style: Style) -> list[tuple[int, Term]]:
    def rank(key: tuple[int, Term]) -> tuple[int, int]:
        names = key[1].names[: None if len(key[1].parts) == 1 else 3]
        return key[0], next(
            (j for j, wanted in enumerate(style.order) if wanted in names), len(style.order)
        )

    return sorted((key for key in keys if not set(key[1].names) & set(style.drop)), key=rank)


def _response(result: Columns, style: Style) -> str:
    return " + ".join(style.labels.get(name, name) for name in result.responses)


def _notes(results: Sequence[Columns], names: Sequence[str], style: Style, rows: Any) -> list[str]:
    kinds = ", ".join(dict.fromkeys(column.errors for column in results))
    notes = [f"Standard errors ({kinds}) in parentheses."]
    if len(style.stars):
        notes[0] += (
            " " + ", ".join(f"{'*' * n} p < {p:g}" for n, p in enumerate(style.stars, 1)) + "."
        )
        notes[0] += "".join(
            dict.fromkeys(f" {column.star_note}" for column in results if column.star_note)
        )
    if any(isinstance(cell, Number) and cell.startswith("[") for row in rows for cell in row):
        notes[0] += " Brackets hold 95% profile intervals, where there is no standard error."
    by_note: dict[str, list[str]] = {}
    for result, name in zip(results, names, strict=True):
        before, after = result.subject
        subject = [before + _response(result, style) + after] if before else []
        for note in [*subject, *result.notes]:
            by_note.setdefault(note, []).append(name)
    for note, models in by_note.items():
        notes.append(f"{', '.join(models)}: {note}" if len(models) < len(results) else note)
    return notes


def summarise(
    results: Sequence[Columns], model_names: Sequence[str] | None, style: Style, title: str
) -> Summary:
    names = (
        [result.name for result in results] if model_names is None else list(map(str, model_names))
    )
    if model_names is None and len(set(names)) < len(names):
        names = [f"({number})" for number in range(1, len(names) + 1)]

    def by_result(stub: str, values: Sequence[str]) -> list[str]:
        pairs = zip(results, values, strict=True)
        return [
            stub,
            *(
                cell
                for result, value in pairs
                for cell in [value, *[_BLANK] * (len(result.heads) - 1)]
            ),
        ]

    sections: dict[int, list[list[str]]] = {
        -1: [by_result("Model", names)] if len(results) > 1 or model_names is not None else []
    }
    terms = list(dict.fromkeys(key for result in results for key in result.rows))
    style = _as_spelt(style, terms, [name for result in results for name in result.responses])
    if len({tuple(result.responses) for result in results} - {()}) > 1:
        sections[-1].append(by_result("Response", [_response(result, style) for result in results]))
    sections[-1].append(
        [
            max((result.stub for result in results), key=len),
            *(h for result in results for h in result.heads),
        ]
    )
    for key in _chosen(terms, style):
        section = max(key[0], _SPREADS)
        term = key[1].text(style.labels)
        if section in _HEADINGS and section not in sections:
            mark = "" if section == _MATRIX else "ref."
            marks = [mark * any(key[0] == section for key in each.rows) for each in results]
            sections[section] = [by_result(_HEADINGS[section], marks)]
        cells = [
            result.rows.get(key, {}).get(k) for result in results for k in range(len(result.heads))
        ]
        if not any(cells):
            marks = [
                "ref." if k in result.references.get(key, ()) else ""
                for result in results
                for k in range(len(result.heads))
            ]
            sections.setdefault(section, []).append([term, *marks])
            continue
        values, errors = zip(*(_texts(cell, style) for cell in cells), strict=True)
        if any(errors):
            sections.setdefault(section, []).extend([[term, *values], [_BLANK, *errors]])
        else:
            sections.setdefault(section, []).append([f"{term}, edf", *values])
    keys = dict.fromkeys(
        key for result in results for key, value in result.statistics.items() if value
    )
    closing = [
        by_result(key, [result.statistics.get(key, _BLANK) for result in results]) for key in keys
    ]
    blocks = [section for section in (*sections.values(), closing) if section]
    rows = [row for block in blocks for row in block]
    rules = np.cumsum(list(map(len, blocks[:-1])))
    table = Table(rows, "l" + "r" * (len(rows[0]) - 1), rules=rules.tolist(), decimals=True)
    return Summary(title, [table], _notes(results, names, style, rows))
