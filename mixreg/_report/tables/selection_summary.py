"""The summary of a selection."""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ..._inference.criteria.comparison import Comparison
from .tables import Number, Summary, Table, fixed

TITLES = {"aic": "AIC", "bic": "BIC", "abic": "aBIC", "caic": "CAIC", "icl": "ICL"}
TITLES |= {"slope": "Slope", "jump": "Jump", "cv": "CV"}


_MODE = "m"


def shown_picks(selection: Comparison) -> dict[Any, int]:
    """The two variants of BIC are left to the enumeration, unless one is the criterion."""
    hidden = {"abic", "caic"} - {selection.criterion}
    return {name: pick for name, pick in selection.picks().items() if name not in hidden}


def _sizes(row: Any) -> list[Number]:
    llf = Number(fixed(row["llf"], 2) + (_MODE if row["prior"] else " "))
    return [fixed(row["k_components"], 0), fixed(row["dim"], 1 if row["dim"] % 1 else 0), llf]


def _on_modes(table: pd.DataFrame) -> str:
    if table["prior"].isna().all():
        return ""
    return f" An {_MODE} marks a posterior mode under the weak prior."


def summarise(selection: Comparison) -> Summary:
    table = selection.table
    picks = shown_picks(selection)
    kappas = selection.kappa
    varying = selection.varying()
    titles = {name: name.replace("_", " ").capitalize() for name in selection.descriptors()}
    table[list(titles)] = table[list(titles)].astype(str).replace("", "none")
    shared = [name for name in selection.descriptors() if name not in varying]
    if "covariance" in shared and table["covariance"][0] == "full":
        joint = any(
            len(response.columns) > 1
            for fit in selection.estimates
            if fit
            for response in fit.density.layout.specification.responses
        )
        shared = [name for name in shared if joint or name != "covariance"]
    used = selection.criterion
    best = next(each for each in selection.estimates if each is not None)
    overview = [[f"{titles[name]}:", table[name].iloc[0]] for name in shared]
    chosen_by = TITLES[used] if isinstance(used, str) else f"kappa = {used:g}"
    overview += [["No. Observations:", str(best.statistics.nobs)]]
    overview += [[f"No. {name}:", str(count)] for name, count in best.statistics.counts.items()]
    overview += [["Criterion:", chosen_by]]

    criteria = [name for name in TITLES if name in picks]
    errors = ["cv_se"] if "cv" in picks else []
    heads = [TITLES[name] + " " for name in criteria] + ["CV s.e."] * len(errors)
    rows = [
        [
            *(titles[name] for name in varying),
            "K",
            "dim",
            Number("llf "),
            *heads,
            "Starts",
            "Status",
        ]
    ]
    for position, row in enumerate(table.to_dict("records")):
        marks = ["*" if picks[name] == position else " " for name in criteria]
        scores = [Number(fixed(row[n], 2) + mark) for n, mark in zip(criteria, marks, strict=True)]
        scores += [fixed(row[name], 2) for name in errors]
        scores.append(Number("" if pd.isna(row["starts_at_best"]) else row["starts_at_best"]))
        rows.append([*(row[name] for name in varying), *_sizes(row), *scores, row["status"]])
    align = "l" * len(varying) + "r" * (4 + len(heads)) + "l"

    verdicts = [
        ["Picked by", *(titles[name] for name in varying), "K", "dim", Number("llf "), "kappa"]
    ]
    for name, position in picks.items():
        row = table.iloc[position]
        kappa = kappas.get(name, math.nan) if name in TITLES else name
        title = TITLES.get(str(name), "Given")
        verdicts.append([title, *row[varying], *_sizes(row), fixed(float(kappa))])
    shape = " (for Slope and Jump, kappa * the penalty shape)" if selection.has_shape else ""
    legend = f"Criteria are -2 llf + 2 pen, with pen = kappa * dim{shape}. A star marks each pick."
    legend += " Starts counts the independent starts that reached each fit." + _on_modes(table)
    tables = [
        Table(overview, "ll", header=False),
        Table(rows, align),
        Table(verdicts, "l" * (1 + len(varying)) + "rrrr"),
    ]
    return Summary("Model Selection", tables, [*(note.text() for note in selection.notes), legend])


def enumerate_models(selection: Comparison, tests: Mapping[int, float] | None) -> Summary:
    """The table that papers print. `tests` has the p-value against K - 1, by position."""
    table = selection.table
    picks = selection.picks()
    varying = selection.varying()
    criteria = [name for name in ("aic", "bic", "abic", "caic", "icl", "cv") if name in picks]
    heads = (
        [TITLES[name] + " " for name in criteria]
        + ["Entropy", "Smallest"]
        + (["BLRT p"] if tests is not None else [])
    )
    rows = [
        [
            *(name.replace("_", " ").capitalize() for name in varying),
            "K",
            "dim",
            Number("llf "),
            *heads,
        ]
    ]
    for position, row in enumerate(table.to_dict("records")):
        k, *sizes = _sizes(row)
        cells = [Number(k + ("!" if row["status"] != "ok" else "")), *sizes]
        cells += [
            Number(fixed(row[n], 1) + ("*" if picks[n] == position else " ")) for n in criteria
        ]
        cells += [fixed(row["entropy"]), fixed(row["smallest_share"])]
        cells += [] if tests is None else [fixed(tests.get(position, math.nan))]
        rows.append([*(str(row[name]) or "none" for name in varying), *cells])
    units = selection.fit_picked("bic").statistics.unit_name
    note = (
        "dim is the number of free parameters, and llf the log-likelihood. A star marks the model "
        "that each criterion picks; aBIC is the BIC adjusted for the sample size. Smallest is the "
        f"share of the {units} in the smallest component."
    )
    if tests is not None:
        note += " BLRT is the bootstrap likelihood ratio test against K - 1."
    if set(selection.status) != {"ok"}:
        note += " ! marks a fit that is degenerate, has not converged, or failed."
    notes = [*(caution.finding for caution in selection.cautions()), note + _on_modes(table)]
    return Summary("", [Table(rows, "l" * len(varying) + "r" * (3 + len(heads)))], notes)


def summarise_picks(selection: Comparison, picks: pd.DataFrame, count: int, failed: int) -> Summary:
    table = selection.table
    varying = selection.varying()
    heads = [TITLES.get(name, "Given") for name in picks]
    rows = [[*(name.replace("_", " ").capitalize() for name in varying), "K", *heads]]
    for position, shares in picks[picks.any(axis=1)].iterrows():
        row = table.loc[position]
        cells = [fixed(row["k_components"], 0), *(fixed(share, 2) for share in shares)]
        rows.append([*(str(row[name]) or "none" for name in varying), *cells])
    notes = [
        f"The share of {count} resamples in which each criterion picks each model. Resamples "
        "repeat rows, so they lean towards more components than new data would."
    ]
    if failed:
        notes.append(f"{failed} more resamples had no sound fit.")
    return Summary(
        "Bootstrap of the Selection",
        [Table(rows, "l" * len(varying) + "r" * (1 + len(heads)))],
        notes,
    )
