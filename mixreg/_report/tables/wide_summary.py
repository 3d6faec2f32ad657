"""Fits as a journal prints them: a column for each component, with errors under the estimates."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._inference.fitted.estimate import Estimate
from ..._likelihood.model.cells import Piecewise
from .fit_summary import caption, short_name
from .tables import Number, Summary, Table, fixed

_BLANK = Number("")
_MEANS, _SPREADS, _GATE = range(3)


def _rounded(value: float) -> Number:
    if np.isnan(value) or value == 0 or 0.01 <= abs(value) < 1e6:
        return fixed(value, 3 if abs(value) < 1000 else 0)
    return Number(f"{value:#.3g}")


def _error(row: Any) -> Number:
    if np.isnan(row.std_err) and not np.isnan(row.ci_lower):
        return Number(f"[{_rounded(row.ci_lower)}, {_rounded(row.ci_upper)}]")
    return Number(f"({_rounded(row.std_err) or 'n/a'})")


def _parameters(
    fits: Sequence[Estimate], firsts: np.ndarray, stars: np.ndarray
) -> list[list[list[str]]]:
    """The rows of the means, of the spreads and of the gate."""
    sections: list[dict[str, list[list[str]]]] = [{}, {}, {}]
    for fit, first in zip(fits, firsts, strict=False):
        table = fit.coefficients(0.05, quiet=True)
        for label, row, untrusted in zip(
            fit.density.labels, table.itertuples(), fit.untrusted, strict=True
        ):
            section = {"mean": _MEANS, "shared": _MEANS, "gate": _GATE}.get(label.kind, _SPREADS)
            name = caption(label)
            blank: list[list[str]] = [[name, *[_BLANK] * firsts[-1]], [_BLANK] * (1 + firsts[-1])]
            values, errors = sections[section].setdefault(name, blank)
            marks = "*" * int(not (label.positive or untrusted) and (row.pvalue < stars).sum())
            own = range(fit.density.layout.k) if label.component is None else [label.component]
            for k in own:
                values[1 + first + k] = Number(_rounded(row.coef) + marks)
                errors[1 + first + k] = _error(row)
    return [[row for pair in section.values() for row in pair] for section in sections]


def _statistics(fit: Estimate) -> dict[str, str]:
    statistics, own = fit.statistics, fit.density.parameters
    return {
        "Observations": Number(statistics.nobs),
        "Groups": Number(statistics.n_groups or ""),
        "Cells": Number(len(own.gates) if isinstance(own, Piecewise) else ""),
        "Parameters": Number(fit.density.dim),
        "Log-likelihood": fixed(statistics.llf, 2),
        "AIC": fixed(fit.criteria["aic"], 2),
        "BIC": fixed(fit.criteria["bic"], 2),
        "Entropy": fixed(statistics.entropy),
    }


def _notes(fits: Sequence[Estimate], names: Sequence[str], stars: np.ndarray) -> list[str]:
    kinds = ", ".join(dict.fromkeys(fit.statistics.cov_type for fit in fits))
    notes = [f"Standard errors ({kinds}) in parentheses."]
    if len(stars):
        notes[0] += " " + ", ".join(f"{'*' * n} p < {p:g}" for n, p in enumerate(stars, 1)) + "."
        notes[0] += " What a note warns against has none." * any(f.untrusted.any() for f in fits)
    if any(fit.known_ends for fit in fits):
        notes[0] += " Brackets hold 95% profile intervals, where there is no standard error."
    by_note: dict[str, list[str]] = {}
    for fit, name in zip(fits, names, strict=True):
        shared = [caption(label) for label in fit.density.labels if label.component is None]
        common = [f"Common to all components: {', '.join(shared)}."] * bool(shared)
        brief = [note.split(". ")[0].rstrip(".") + "." for note in fit.notes]
        for note in common * (fit.density.layout.k > 1) + brief:
            by_note.setdefault(note, []).append(name)
    return notes + [f"{', '.join(own)}: " * (len(fits) > 1) + note for note, own in by_note.items()]


def summarise(
    fits: Sequence[Estimate], model_names: Sequence[str] | None, stars: np.ndarray, title: str
) -> Summary:
    names = [f"K = {fit.density.layout.k}" for fit in fits]
    if model_names is not None or len(set(names)) < len(names):
        names = list(
            map(
                str,
                model_names
                if model_names is not None
                else (f"({i + 1})" for i in range(len(fits))),
            )
        )
    firsts = np.cumsum([0] + [len(fit.components) for fit in fits])

    def by_fit(stub: str, values: Sequence[str]) -> list[str]:
        row: list[str] = [stub, *[_BLANK] * firsts[-1]]
        for first, value in zip(firsts, values, strict=False):
            row[1 + first] = value
        return row

    responses = [" + ".join(fit.responses) for fit in fits]
    head = [by_fit("Model", names)] * (len(fits) > 1 or model_names is not None)
    head += [by_fit("Response", responses)] * (len(set(responses)) > 1)
    head.append(
        ["Component", *(short_name(fit, k) for fit in fits for k in range(len(fit.components)))]
    )
    means, spreads, gate = _parameters(fits, firsts, stars)
    shares = [
        fixed(share)
        for fit in fits
        for share in fit.statistics.group_shares or fit.statistics.shares
    ]
    gate = [by_fit("Gate (log odds)", ["ref." * (len(f.components) > 1) for f in fits])] * bool(
        gate
    ) + gate
    values = [_statistics(fit) for fit in fits]
    closing = [by_fit(key, [own[key] for own in values]) for key in values[0]]
    sections = (
        head,
        means + spreads,
        [*gate, ["Share", *shares]],
        [r for r in closing if any(r[1:])],
    )
    rows, rules = [row for own in sections for row in own], np.cumsum(list(map(len, sections[:-1])))
    table = Table(rows, "l" + "r" * firsts[-1], rules=rules.tolist())
    return Summary(title, [table], _notes(fits, names, stars))
