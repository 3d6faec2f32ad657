"""The summary of one fit."""

import math
from collections.abc import Sequence
from itertools import compress, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from ..._inference.criteria.entries import component_texts, family_text
from ..._inference.effects.boundaries import step_notes
from ..._inference.effects.choice import GIVEN_K, allows_for_choice
from ..._inference.effects.classes import share_band
from ..._inference.effects.moves import duration_table, matrix_band
from ..._inference.fitted.estimate import Estimate
from ..._inference.fitted.smooths import curves_of, in_a_basis, smooth_table
from ..._model.blocks import Label
from ..._model.links import IDENTITY
from ..._model.specification import Specification
from ..._support.notes import Note
from .tables import Number, Summary, Table, fixed, significant


def _has_a_structure(model: Specification) -> bool:
    """Whether `covariance` says anything: of joint responses, or of a tied spread."""
    return (
        any(len(response.columns) > 1 for response in model.responses)
        or model.response.covariance != "full"
    )


def exponentiated(frame: pd.DataFrame, rows: Any) -> pd.DataFrame:
    """With these rows as ratios. Their tests stay, and their errors are the delta method's."""
    frame = frame.copy()
    ends = ["coef", "ci_lower", "ci_upper"]
    with np.errstate(over="ignore"):
        frame.loc[rows, ends] = np.exp(frame.loc[rows, ends])
        frame.loc[rows, "std_err"] *= frame.loc[rows, "coef"]
    return frame


def _ratios(estimate: Estimate) -> np.ndarray:
    """What the exponential of each parameter is, if anything."""
    layout = estimate.density.layout
    ratios = np.full(layout.dim + 1, "", dtype=object)  # fixed entries land in the last
    ratios[layout.mean_positions] = estimate.density.family.ratios(layout.k)[..., None]
    ratios[layout.gate_positions] = "odds ratio"
    return ratios[:-1]


def _what_ratios_are(estimate: Estimate, ratios: np.ndarray) -> str:
    """Where the means differ in this, each kind goes by its responses or its components."""
    owners: dict[str, dict[str, None]] = {}
    names = []
    for label, ratio in zip(estimate.density.labels, ratios, strict=True):
        if label.kind in ("mean", "shared"):
            owner = label.parts[0] if len(label.parts) > 1 else f"component {label.component}"
            owners.setdefault(ratio, {})[owner] = None
    for ratio, of in owners.items():
        subject = "the means" if len(owners) == 1 else ", ".join(of)
        if ratio:
            names.append(f"those of {subject} are {ratio}s")
    if any(label.kind == "gate" for label in estimate.density.labels):
        names.append("those of the gate are odds ratios")
    if any(label.origin is not None for label in estimate.density.labels):
        names.append("those of the moves are odds ratios")
    return ", and ".join(names)


def coefficients(estimate: Estimate, alpha: float, eform: bool) -> tuple[pd.DataFrame, list[str]]:
    """With `eform`, those on a log or logit scale as ratios, and a note that says which."""
    frame = estimate.coefficients(alpha, quiet=True)
    ratios = _ratios(estimate)
    if not (eform and ratios.any()):
        return frame, []
    note = (
        f"Coefficients are exponentiated: {_what_ratios_are(estimate, ratios)}. A test is of a "
        "ratio of 1."
    )
    return exponentiated(frame, ratios != ""), [note]


def _listed_name(estimate: Estimate, k: int) -> str:
    if k < estimate.density.layout.k:
        return f"Component {component_name(estimate, k)}"
    return short_name(estimate, k).capitalize()


def _shares(estimate: Estimate, alpha: float) -> Table:
    statistics = estimate.statistics
    band = share_band(estimate)
    shares = band.value
    errors = band.error
    ends = band.interval(alpha)
    rows = [
        [
            f"Share of the {statistics.shared_out}",
            "share",
            "std err",
            "",
            "",
            *heads(alpha)[4:],
        ]
    ]
    for k, (share, error, interval) in enumerate(zip(shares, errors, ends, strict=True)):
        rows.append(
            [_listed_name(estimate, k), *cells_of([share, error, 0, 0, *interval], tested=False)]
        )
    return Table(rows, "lrrrrrr", decimals=True)


def _matrix(estimate: Estimate) -> Table:
    band = matrix_band(estimate)
    names = [short_name(estimate, k) for k in range(len(estimate.components))]
    values, errors = (each.reshape(len(names), -1) for each in (band.value, band.error))
    has_covariates = estimate.recipes.transition and estimate.recipes.transition.variables
    heading = "Mean transition matrix" if has_covariates else "Transition matrix"
    rows = [[f"{heading} (std err)", *(f"to {name}" for name in names)]]
    for name, chances, of_chances in zip(names, values, errors, strict=True):
        cells = [
            fixed(chance) if np.isnan(error) else Number(f"{fixed(chance)} ({fixed(error)})")
            for chance, error in zip(chances, of_chances, strict=True)
        ]
        rows.append([f"from {name}", *cells])
    return Table(rows, "l" + "r" * len(names))


def _durations(estimate: Estimate, alpha: float) -> Table:
    rows = [["Expected stay", "periods", "std err", "", "", *heads(alpha)[4:]]]
    for k, (length, error, *interval) in enumerate(duration_table(estimate, alpha)):
        cells = cells_of([length, error, 0, 0, *interval], tested=False)
        rows.append([_listed_name(estimate, k), *cells])
    return Table(rows, "lrrrrrr", decimals=True)


def _smooths(estimate: Estimate) -> Table:
    rows = [["Smooth", "Component", "edf", "chi2", "df", "P>chi2"]]
    for (name, component), row in smooth_table(estimate).iterrows():
        numbers = fixed(row.edf, 2), fixed(row.statistic, 2), fixed(row.df, 0), fixed(row.pvalue)
        rows.append([name, str(component), *numbers])
    return Table(rows, "llrrrr", decimals=True)


def _overview(estimate: Estimate) -> Table:
    statistics = estimate.statistics
    recipes = estimate.density.recipes
    layout = estimate.density.layout
    model = layout.specification
    texts = recipes.texts
    formulas = [("Formula:", recipes.formula), ("Gate:", texts["gate"])]
    formulas = formulas[: 1 + (layout.count > 1)]
    if layout.r:
        formulas.append(("Variance:", f"~ {recipes.variance.text}"))
    formulas += [
        (f"{name.capitalize()}:", texts[name])
        for name in ("transition", "shared", "random", "zeros")
        if name in texts
    ]
    formulas += [(f"{option.capitalize()}:", name) for option, name in recipes.columns.items()]
    formulas += [
        (f"Component {k}:", text) for k, text in enumerate(component_texts(model, recipes))
    ]
    if len(model.components[0]) > 1 and not model.unlike:
        formulas.append(("Family:", family_text(model.components[0], recipes.responses)))
    formulas += [(f"{name}:", fact) for name, fact in recipes.facts.items()]
    parameters = estimate.density.parameters
    family = estimate.density.family
    left = [
        ("Components:", layout.k),
        (
            "Covariance:",
            model.response.covariance if _has_a_structure(model) else None,
        ),
        ("Link:", None if family.link is IDENTITY else family.link.name),
        *((f"{name}:", value) for name, value in model.settings.items()),
        ("No. Observations:", statistics.nobs),
        ("Rows dropped (missing):", statistics.n_dropped or None),
        *((f"No. {name}:", count) for name, count in statistics.counts.items()),
        (
            "Effective n (weights):",
            statistics.effective_units and f"{statistics.effective_units:.1f}",
        ),
        *((f"{name}:", count) for name, count in parameters.counts.items()),
        ("Parameters (dim):", dim_text(estimate)),
        ("Starts at optimum:", f"{statistics.n_starts_at_best} of {statistics.n_starts}"),
        ("Status:", statistics.status),
    ]
    clusters = estimate.uncertainty(quiet=True).clusters
    bic = estimate.criteria["bic"]  # which stands in for a penalty that cannot be calibrated
    right = [
        ("Log-Likelihood:", fixed(statistics.llf)),
        *(
            (
                f"{name.capitalize()} criterion:"
                if name in statistics.calibrated
                else f"{name.upper()}:",
                fixed(value),
            )
            for name, value in estimate.criteria.items()
            if name in ("aic", "bic", "icl")
            or (name in statistics.calibrated and not math.isclose(value, bic))
        ),
        *[
            ("G-squared (df):", "{:.2f} ({:.0f})".format(*test))
            for test in filter(None, [statistics.g_squared])
        ],
        ("Std. errors:", statistics.cov_type),
        *(
            [("No. Clusters:", str(clusters))]
            if statistics.cov_type == "cluster" and bool(clusters)
            else []
        ),
    ]
    shown = [(key, str(value)) for key, value in left if value is not None]
    pairs = [(*a, *b) for a, b in zip_longest(shown, right, fillvalue=("", ""))]
    return Table([*formulas, *pairs], "lrlr", header=False)


def dim_text(estimate: Estimate) -> str:
    """A whole number, unless the model has smooths."""
    return f"{round(estimate.density.dim, 2):g}"


def share_text(estimate: Estimate, k: int, decimals: int) -> str:
    """A component's share of the independent units, which are named where there are groups."""
    statistics = estimate.statistics
    share = f"{statistics.unit_shares[k]:.{decimals}%}"
    return f"{share} of {statistics.shared_out}" if statistics.n_groups else share


def component_name(estimate: Estimate, k: int) -> str:
    """Its number, with the user's name for it."""
    name = estimate.components[k]
    return str(k) if name == k else f"{k}: {name}"


def short_name(estimate: Estimate, k: int) -> str:
    """The user's name for a component, what it is if it has no parameters, or else its number."""
    return str(
        estimate.components[k] if k < estimate.density.layout.k else estimate.density.fixed_name[0]
    )


def caption(label: Label) -> str:
    """A parameter's name within its component."""
    return label.caption or (
        f"{label.kind}({', '.join(label.parts)})" if label.parts else label.kind
    )


def heads(alpha: float, first: str = "coef", statistic: str = "z") -> list[str]:
    return [
        first,
        "std err",
        statistic,
        f"P>|{statistic}|",
        f"[{alpha / 2:g}",
        f"{1 - alpha / 2:g}]",
    ]


def cells_of(row: Sequence[float], *, tested: bool = True) -> list[Number]:
    test = [fixed(row[2], 2), fixed(row[3])] if tested else [Number("")] * 2
    return [*map(significant, row[:2]), *test, *map(significant, row[4:])]


def _place(label: Label, estimate: Estimate) -> tuple[tuple[int, int], str]:
    """The rank and heading of a parameter's table."""
    k = label.component
    if k is None:
        rank = (1, 0)
        heading = "All components"
    elif label.origin is not None:
        rank = (3, label.origin)
        heading = (
            f"Moves from {short_name(estimate, label.origin)} (base: to {estimate.components[0]})"
        )
    elif label.kind == "gate":
        rank = (2, k)
        heading = f"Gate: {short_name(estimate, k)} against {estimate.components[0]}"
    else:
        rank = (0, k)
        heading = f"Component {component_name(estimate, k)} ({share_text(estimate, k, 1)})"
    return rank, heading


def _blank_notes(estimate: Estimate, frame: pd.DataFrame) -> list[str]:
    """On the parameters without a standard error."""
    lacking = frame[frame["std_err"].isna()]
    notes = []
    if lacking["ci_lower"].notna().any():
        notes.append(
            "Where there is no standard error, the interval is that of the profile likelihood. An "
            "infinite end means that the data set no limit on that side."
        )
    elif len(lacking) and not estimate.statistics.degenerate:
        notes.append(estimate.why_no_profiles)
    return notes


def closing_notes(estimate: Estimate) -> list[Note]:
    """The fit's notes, and for a selection's pick, which kind of interval its tables show."""
    return [*estimate.notes, GIVEN_K] if allows_for_choice(estimate, "mean") else estimate.notes


def summarise(estimate: Estimate, alpha: float, title: str | None, eform: bool = False) -> Summary:
    frame, notes = coefficients(estimate, alpha, eform)
    statistic = "t" if estimate.uses_t else "z"
    blocks: dict[tuple[int, int], list[list[str]]] = {}
    labels = estimate.density.labels
    is_ratio = (_ratios(estimate) != "") & eform
    # A block whose means are only partly ratios keeps the plain heading, and a note says which.
    plain = {
        _place(label, estimate)[0]
        for label, marked in zip(labels, is_ratio, strict=True)
        if label.kind in ("mean", "shared") and not marked
    }
    rows = zip(labels, frame.to_numpy().tolist(), is_ratio, strict=True)
    for label, row, marked in compress(rows, ~in_a_basis(estimate.density.layout)):
        rank, heading = _place(label, estimate)
        # Zero is no hypothesis for a variance or for degrees of freedom.
        cells = [caption(label), *cells_of(row, tested=not label.positive)]
        if label.origin is not None:
            cells[0] = f"to {short_name(estimate, label.component or 0)}: {cells[0]}"
        head = [
            heading,
            *heads(alpha, "ratio" if marked and rank not in plain else "coef", statistic),
        ]
        blocks.setdefault(rank, [head]).append(cells)
    tables = [Table(blocks[rank], "lrrrrrr", decimals=True) for rank in sorted(blocks)]
    tables += [_smooths(estimate)] if curves_of(estimate.density.layout) else []
    if estimate.recipes.transition is not None and len(estimate.components) > 1:
        tables += [_matrix(estimate), _durations(estimate, alpha)]
    tables += [_shares(estimate, alpha)] if len(estimate.components) > 1 else []
    if title is None:
        kind = "Mixture" if estimate.recipes.transition is None else "Markov Mixture"
        title = f"{kind} of {estimate.density.family.heading} Regressions"
    return Summary(
        title,
        [_overview(estimate), *tables],
        estimate.texts([*closing_notes(estimate), *step_notes(estimate)])
        + notes
        + _blank_notes(estimate, frame),
    )
