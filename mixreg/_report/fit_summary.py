"""The summary of one fit."""

from itertools import zip_longest
from typing import TYPE_CHECKING

from .._likelihood.parameters import Label
from .tables import Number, Summary, Table, fixed, significant

if TYPE_CHECKING:
    from ..results import MixtureResults


def _overview(results: "MixtureResults") -> Table:
    facts, recipes, structure = results._facts, results.density._recipes, results.density._structure
    formulas = [("Formula:", recipes.formula), ("Gate:", f"~ {recipes.gate.text}")]
    if structure.r:
        formulas.append(("Variance:", f"~ {recipes.variance.text}"))
    left = [
        ("Components:", results.k_components),
        ("Covariance:", structure.covariance),
        ("Fixed df:", structure.fixed_df),
        ("Gate penalty:", facts.gate_penalty or None),
        ("No. Observations:", facts.nobs),
        ("Rows dropped (missing):", facts.n_dropped or None),
        ("No. Groups:", facts.n_groups),
        ("Parameters (dim):", results.dim),
        ("Starts at optimum:", f"{facts.n_starts_at_best} of {facts.n_starts}"),
        ("Status:", results.status),
    ]
    right = [
        ("Log-Likelihood:", fixed(results.llf)),
        ("AIC:", fixed(results.aic)),
        ("BIC:", fixed(results.bic)),
        ("ICL:", fixed(results.icl)),
        *(
            (f"{name.capitalize()} criterion:", fixed(2 * (penalty - results.llf)))
            for name, penalty in facts.calibrated.items()
        ),
        ("Std. errors:", facts.cov_type),
    ]
    shown = [(key, str(value)) for key, value in left if value is not None]
    pairs = [(*a, *b) for a, b in zip_longest(shown, right, fillvalue=("", ""))]
    return Table([*formulas, *pairs], "lrlr", header=False)


def share_text(results: "MixtureResults", k: int, decimals: int) -> str:
    """A component's share of the independent units, which are named where there are groups."""
    facts = results._facts
    if facts.group_shares:
        return f"{facts.group_shares[k]:.{decimals}%} of groups"
    return f"{facts.shares[k]:.{decimals}%}" + " of rows" * bool(facts.n_groups)


def _place(label: Label, results: "MixtureResults") -> tuple[tuple[int, int], str, str]:
    """The rank and heading of a parameter's table, and its name there."""
    k, parts = label.component, ": ".join(label.parts)
    if k is None:
        rank, heading = (1, 0), "All components"
    elif label.block == "gate":
        rank, heading = (2, k), f"Gate: {k} against 0"
    else:
        rank, heading = (0, k), f"Component {k} ({share_text(results, k, 1)})"
    if label.block in ("mean", "gate"):
        return rank, heading, parts
    if label.block == "variance":
        return rank, heading, f"ln variance: {parts}"
    return rank, heading, f"{label.block}({', '.join(label.parts)})" if parts else label.block


def summarise(results: "MixtureResults", alpha: float, title: str | None) -> Summary:
    frame = results._coefficients(alpha, results._uncertainty(quiet=True))
    columns = ["coef", "std err", "z", "P>|z|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
    blocks: dict[tuple[int, int], list[list[str]]] = {}
    for label, row in zip(results.density._labels, frame.to_numpy().tolist(), strict=True):
        rank, heading, name = _place(label, results)
        # Zero is no hypothesis for a variance or for degrees of freedom.
        test = [Number("")] * 2 if label.positive else [fixed(row[2], 2), fixed(row[3])]
        cells = [name, *map(significant, row[:2]), *test, *map(significant, row[4:])]
        blocks.setdefault(rank, [[heading, *columns]]).append(cells)
    tables = [Table(blocks[rank], "lrrrrrr") for rank in sorted(blocks)]
    if title is None:
        law = "Student t" if results.density._structure.family == "t" else "Gaussian"
        title = f"Mixture of {law} Regressions"
    return Summary(title, [_overview(results), *tables], results.notes)
