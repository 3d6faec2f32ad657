"""The summary of one fit."""

from itertools import zip_longest

from .._inference.estimate import Estimate
from .._likelihood.blocks import Label
from .tables import Number, Summary, Table, fixed, significant


def _overview(estimate: Estimate) -> Table:
    facts, recipes, layout = estimate.facts, estimate.density.recipes, estimate.density.layout
    model = layout.specification
    formulas = [("Formula:", recipes.formula), ("Gate:", f"~ {recipes.gate.text}")]
    if layout.r:
        formulas.append(("Variance:", f"~ {recipes.variance.text}"))
    left = [
        ("Components:", layout.k),
        (
            "Covariance:",
            model.covariance if "covariance" in estimate.density.family.options else None,
        ),
        ("Fixed df:", model.df),
        ("Gate penalty:", model.gate_penalty or None),
        ("No. Observations:", facts.nobs),
        ("Rows dropped (missing):", facts.n_dropped or None),
        ("No. Groups:", facts.n_groups),
        ("Parameters (dim):", layout.dim),
        ("Starts at optimum:", f"{facts.n_starts_at_best} of {facts.n_starts}"),
        ("Status:", facts.status),
    ]
    right = [
        ("Log-Likelihood:", fixed(facts.llf)),
        *(
            (
                f"{name.capitalize()} criterion:"
                if name in facts.calibrated
                else f"{name.upper()}:",
                fixed(value),
            )
            for name, value in estimate.criteria.items()
        ),
        ("Std. errors:", facts.cov_type),
    ]
    shown = [(key, str(value)) for key, value in left if value is not None]
    pairs = [(*a, *b) for a, b in zip_longest(shown, right, fillvalue=("", ""))]
    return Table([*formulas, *pairs], "lrlr", header=False)


def share_text(estimate: Estimate, k: int, decimals: int) -> str:
    """A component's share of the independent units, which are named where there are groups."""
    facts = estimate.facts
    if facts.group_shares:
        return f"{facts.group_shares[k]:.{decimals}%} of groups"
    return f"{facts.shares[k]:.{decimals}%}" + " of rows" * bool(facts.n_groups)


def _place(label: Label, estimate: Estimate) -> tuple[tuple[int, int], str, str]:
    """The rank and heading of a parameter's table, and its name there."""
    k = label.component
    if k is None:
        rank, heading = (1, 0), "All components"
    elif label.kind == "gate":
        rank, heading = (2, k), f"Gate: {k} against 0"
    else:
        rank, heading = (0, k), f"Component {k} ({share_text(estimate, k, 1)})"
    plain = f"{label.kind}({', '.join(label.parts)})" if label.parts else label.kind
    return rank, heading, label.caption or plain


def summarise(estimate: Estimate, alpha: float, title: str | None) -> Summary:
    frame = estimate.coefficients(alpha, quiet=True)
    columns = ["coef", "std err", "z", "P>|z|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    blocks: dict[tuple[int, int], list[list[str]]] = {}
    for label, row in zip(estimate.density.labels, frame.to_numpy().tolist(), strict=True):
        rank, heading, name = _place(label, estimate)
        # Zero is no hypothesis for a variance or for degrees of freedom.
        test = [Number("")] * 2 if label.positive else [fixed(row[2], 2), fixed(row[3])]
        cells = [name, *map(significant, row[:2]), *test, *map(significant, row[4:])]
        blocks.setdefault(rank, [[heading, *columns]]).append(cells)
    tables = [Table(blocks[rank], "lrrrrrr") for rank in sorted(blocks)]
    if title is None:
        title = f"Mixture of {estimate.density.family.title} Regressions"
    return Summary(title, [_overview(estimate), *tables], estimate.notes)
