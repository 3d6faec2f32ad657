"""The summary of one fit."""

import math
from collections.abc import Mapping, Sequence
from itertools import zip_longest

import pandas as pd

from ..._inference.effects.boundaries import step_notes
from ..._inference.errors.covariance import PRIOR_ADVICE
from ..._inference.fitted.estimate import Estimate
from ..._likelihood.model.blocks import Label
from ..._likelihood.model.cells import Piecewise
from ..._likelihood.model.links import IDENTITY
from .tables import Number, Summary, Table, fixed, significant


def _overview(estimate: Estimate) -> Table:
    statistics, recipes, layout = (
        estimate.statistics,
        estimate.density.recipes,
        estimate.density.layout,
    )
    model = layout.specification
    formulas = [("Formula:", recipes.formula), ("Gate:", f"~ {recipes.gate.text}")]
    if layout.r:
        formulas.append(("Variance:", f"~ {recipes.variance.text}"))
    texts = recipes.texts
    formulas += [
        (f"{name.capitalize()}:", texts[name]) for name in ("shared", "random") if name in texts
    ]
    formulas += [(f"{option.capitalize()}:", name) for option, name in recipes.columns.items()]
    formulas += [("Partition:", ", ".join(recipes.partition))] * bool(recipes.partition)
    parameters = estimate.density.parameters
    family, fixed_names = estimate.density.family, estimate.density.fixed_name
    left = [
        ("Components:", layout.k),
        (
            "Covariance:",
            model.response.covariance if "covariance" in family.options else None,
        ),
        *((f"Share of {name}:", share_text(estimate, layout.k, 1)) for name in fixed_names),
        ("Link:", None if family.link is IDENTITY else family.link.name),
        *((f"{name}:", value) for name, value in model.settings.items()),
        ("No. Observations:", statistics.nobs),
        ("Rows dropped (missing):", statistics.n_dropped or None),
        ("No. Groups:", statistics.n_groups),
        (
            "Effective n (weights):",
            statistics.effective_units and f"{statistics.effective_units:.1f}",
        ),
        ("Cells:", len(parameters.gates) if isinstance(parameters, Piecewise) else None),
        ("Parameters (dim):", estimate.density.dim),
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
        ("Std. errors:", statistics.cov_type),
        *[("No. Clusters:", str(clusters))] * (statistics.cov_type == "cluster" and bool(clusters)),
    ]
    shown = [(key, str(value)) for key, value in left if value is not None]
    pairs = [(*a, *b) for a, b in zip_longest(shown, right, fillvalue=("", ""))]
    return Table([*formulas, *pairs], "lrlr", header=False)


def share_text(estimate: Estimate, k: int, decimals: int) -> str:
    """A component's share of the independent units, which are named where there are groups."""
    statistics = estimate.statistics
    if statistics.group_shares:
        return f"{statistics.group_shares[k]:.{decimals}%} of groups"
    return f"{statistics.shares[k]:.{decimals}%}" + " of rows" * bool(statistics.n_groups)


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


def _heads(alpha: float) -> list[str]:
    return ["coef", "std err", "z", "P>|z|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]


def _cells(row: Sequence[float], *, tested: bool = True) -> list[Number]:
    test = [fixed(row[2], 2), fixed(row[3])] if tested else [Number("")] * 2
    return [*map(significant, row[:2]), *test, *map(significant, row[4:])]


def _place(label: Label, estimate: Estimate) -> tuple[tuple[int, int], str]:
    """The rank and heading of a parameter's table."""
    k = label.component
    if k is None:
        rank, heading = (1, 0), "All components"
    elif label.kind == "gate":
        rank, heading = (2, k), f"Gate: {short_name(estimate, k)} against {estimate.components[0]}"
    else:
        rank, heading = (
            (0, k),
            f"Component {component_name(estimate, k)} ({share_text(estimate, k, 1)})",
        )
    return rank, heading


def _blank_notes(estimate: Estimate, frame: pd.DataFrame) -> list[str]:
    """On the parameters without a standard error."""
    lacking, notes = frame[frame["std_err"].isna()], []
    if lacking["ci_lower"].notna().any():
        notes.append(
            "Where there is no standard error, the interval is that of the profile likelihood. An "
            "infinite end means that the data set no limit on that side."
        )
    elif len(lacking) and not estimate.statistics.collapse:
        notes.append(f"{estimate.why_no_profiles} {PRIOR_ADVICE}")
    return notes + (step_notes(estimate) if len(lacking) else [])


def summarise(estimate: Estimate, alpha: float, title: str | None) -> Summary:
    frame = estimate.coefficients(alpha, quiet=True)
    blocks: dict[tuple[int, int], list[list[str]]] = {}
    for label, row in zip(estimate.density.labels, frame.to_numpy().tolist(), strict=True):
        rank, heading = _place(label, estimate)
        # Zero is no hypothesis for a variance or for degrees of freedom.
        cells = [caption(label), *_cells(row, tested=not label.positive)]
        blocks.setdefault(rank, [[heading, *_heads(alpha)]]).append(cells)
    tables = [Table(blocks[rank], "lrrrrrr") for rank in sorted(blocks)]
    if title is None:
        title = f"Mixture of {estimate.density.family.title} Regressions"
    return Summary(
        title, [_overview(estimate), *tables], estimate.notes + _blank_notes(estimate, frame)
    )


def summarise_effects(
    frame: pd.DataFrame, alpha: float, about: Mapping[str, str], notes: Sequence[str]
) -> Summary:
    labels = frame.index.to_frame().astype(str)
    rows = [[*map(str.capitalize, labels), *_heads(alpha)]]
    rows += [[*names, *_cells(row)] for names, row in zip(labels.values, frame.values, strict=True)]
    overview = Table([(f"{key}:", value) for key, value in about.items()], "ll", header=False)
    return Summary(
        "Marginal Effects", [overview, Table(rows, "l" * labels.shape[1] + "r" * 6)], notes
    )
