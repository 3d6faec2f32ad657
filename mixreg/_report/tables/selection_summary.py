"""The summary of a selection."""

import math
from typing import Any

import pandas as pd

from ..._inference.criteria.comparison import Comparison
from .tables import Number, Summary, Table, fixed

TITLES = {"aic": "AIC", "bic": "BIC", "icl": "ICL", "slope": "Slope", "jump": "Jump", "cv": "CV"}


def _sizes(row: Any) -> list[Number]:
    return [fixed(row["k_components"], 0), fixed(row["dim"], 0), fixed(row["llf"], 2)]


def summarise(selection: Comparison) -> Summary:
    table, picks, kappas = selection.table, selection.picks(), selection.kappa
    varying = selection.varying()
    titles = {name: name.replace("_", " ").capitalize() for name in selection.descriptors()}
    table[list(titles)] = table[list(titles)].astype(str).replace("", "none")
    shared = [name for name in selection.descriptors() if name not in varying]
    used, best = selection.criterion, next(each for each in selection.estimates if each is not None)
    overview = [[f"{titles[name]}:", table[name].iloc[0]] for name in shared]
    chosen_by = TITLES[used] if isinstance(used, str) else f"kappa = {used:g}"
    overview += [["No. Observations:", str(best.statistics.nobs)]]
    overview += [["No. Groups:", str(best.statistics.n_groups)]] * bool(best.statistics.n_groups)
    overview += [["Criterion:", chosen_by]]

    criteria = [name for name in TITLES if name in picks]
    errors = ["cv_se"] * ("cv" in picks)
    heads = [TITLES[name] + " " for name in criteria] + ["CV s.e."] * len(errors)
    rows = [[*(titles[name] for name in varying), "K", "dim", "llf", *heads, "Starts", "Status"]]
    for position, row in enumerate(table.to_dict("records")):
        marks = ["*" if picks[name] == position else " " for name in criteria]
        scores = [Number(fixed(row[n], 2) + mark) for n, mark in zip(criteria, marks, strict=True)]
        scores += [fixed(row[name], 2) for name in errors]
        scores.append(Number("" if pd.isna(row["starts_at_best"]) else row["starts_at_best"]))
        rows.append([*(row[name] for name in varying), *_sizes(row), *scores, row["status"]])
    align = "l" * len(varying) + "r" * (4 + len(heads)) + "l"

    verdicts = [["Picked by", *(titles[name] for name in varying), "K", "dim", "llf", "kappa"]]
    for name, position in picks.items():
        row, kappa = table.iloc[position], kappas.get(name, math.nan) if name in TITLES else name
        title = TITLES.get(str(name), "Given")
        verdicts.append([title, *row[varying], *_sizes(row), fixed(float(kappa))])
    shape = " (for Slope and Jump, kappa * the penalty shape)" * selection.has_shape
    legend = f"Criteria are -2 llf + 2 pen, with pen = kappa * dim{shape}. A star marks each pick."
    legend += " Starts counts the independent starts that reached each fit."
    tables = [
        Table(overview, "ll", header=False),
        Table(rows, align),
        Table(verdicts, "l" * (1 + len(varying)) + "rrrr"),
    ]
    return Summary("Model Selection", tables, [legend, *selection.notes])
