"""What a fit says of each of its smooths."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import chdtrc, fdtrc

from ..._model.layout import Layout
from ..._penalties.smoothing import Curve
from ..._support.notes import Kind, Note

if TYPE_CHECKING:
    from .estimate import Estimate

_FULL = 0.9  # of its basis: a smooth that spends more may want a larger one
_SLIGHT_DF = 0.05  # a fraction under this adds no degree of freedom to a test


def curves_of(layout: Layout) -> tuple[Curve, ...]:
    return layout.specification.penalty.smoothing.learnt


def required_curves(layout: Layout) -> tuple[Curve, ...]:
    if not (curves := curves_of(layout)):
        raise ValueError("The model has no smooth. Write one as s(x) in a formula.")
    return curves


def in_a_basis(layout: Layout) -> np.ndarray:
    """Which of `params` are a smooth's coefficients, which mean nothing one by one."""
    marked = np.zeros(layout.dim, dtype=bool)
    for curve in curves_of(layout):
        marked[curve.positions(layout)] = True
    return marked


def title(curve: Curve) -> str:
    smooth = curve.smooth
    if smooth.block == "transition":
        return f"from {curve.component}: {smooth.name}"
    return smooth.name if smooth.block == "mean" else f"{smooth.block}: {smooth.name}"


def small_bases(layout: Layout) -> list[Note]:
    full = [
        curve for curve in curves_of(layout) if curve.edf > _FULL * curve.positions(layout).size
    ]
    if not full:
        return []
    names = ", ".join(dict.fromkeys(map(title, full)))
    finding = f"These smooths use nearly all of their basis, which may be too small: {names}."
    size = 2 * (max(len(curve.smooth.entries) for curve in full) + 1)
    return [Note(Kind.SMALL_BASIS, finding, f"See whether k={size} in s(...) changes the curve.")]


def flatness_test(estimate: "Estimate", curve: Curve) -> tuple[float, int, float]:
    """Wald's statistic in the directions that the penalty leaves open (Wood 2013), its df and p."""
    positions = curve.positions(estimate.density.layout).ravel()
    uncertainty = estimate.uncertainty(quiet=True)
    rank = int(np.clip(math.ceil(curve.test_df - _SLIGHT_DF), 1, len(positions)))
    if uncertainty.unidentified[positions].any():
        return np.nan, rank, np.nan
    root = uncertainty.root[positions]
    axes, errors, _ = np.linalg.svd(root, full_matrices=False)
    scores = axes[:, :rank].T @ estimate.density.parameters.flat()[positions] / errors[:rank]
    statistic = float(scores @ scores)
    df = np.min(uncertainty.df(axes[:, :rank].T @ root))
    pvalue = chdtrc(rank, statistic) if np.isinf(df) else fdtrc(rank, df, statistic / rank)
    return statistic, rank, float(pvalue)


def owner(layout: Layout, curve: Curve) -> int | None:
    """The component under which a table lists it: a gate of two describes the second."""
    if curve.smooth.is_in_logits:
        return 1 if layout.count == 2 else None
    return curve.component


def smooth_table(estimate: "Estimate") -> pd.DataFrame:
    layout = estimate.density.layout
    curves = required_curves(layout)
    owners = [owner(layout, curve) for curve in curves]
    components = ["all" if k is None else estimate.components[k] for k in owners]
    index = pd.MultiIndex.from_arrays(
        [list(map(title, curves)), np.array(components, dtype=object)],
        names=["smooth", "component"],
    )
    rows = [(curve.edf, *flatness_test(estimate, curve)) for curve in curves]
    return pd.DataFrame(rows, index, ["edf", "statistic", "df", "pvalue"])
