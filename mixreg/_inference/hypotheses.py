"""Intervals and Wald tests, in statsmodels' forms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import patsy
from scipy.special import ndtri

from .._checks import listed, probability
from .covariance import Uncertainty


def normal_quantile(alpha: float) -> float:
    return float(-ndtri(probability(alpha, "alpha") / 2))


def intervals(
    estimates: np.ndarray, errors: np.ndarray, positive: np.ndarray, alpha: float
) -> np.ndarray:
    """(dim, 2). Intervals of positive parameters are symmetric on the log scale."""
    margins = normal_quantile(alpha) * errors[:, None] * np.array([-1.0, 1.0])
    bounds, centres = estimates[:, None] + margins, estimates[positive, None]
    with np.errstate(over="ignore"):
        bounds[positive] = centres * np.exp(margins[positive] / centres)
    return bounds


def _restrictions(
    hypotheses: Any, names: Sequence[str], uncertainty: Uncertainty
) -> tuple[np.ndarray, np.ndarray]:
    try:
        constraint = patsy.DesignInfo(list(names)).linear_constraint(hypotheses)
    except (patsy.PatsyError, ValueError) as error:
        raise ValueError(
            f"The hypothesis cannot be read: {error}\nThe parameters are {listed(names, 12)}."
        ) from None
    lacking = np.flatnonzero((constraint.coefs != 0).any(axis=0) & uncertainty.unidentified)
    if len(lacking):
        raise ValueError(
            f"The hypothesis involves {listed([names[i] for i in lacking.tolist()])}, without a "
            "valid standard error; results.notes says why. Use bootstrap, or a simpler model."
        )
    return constraint.coefs, constraint.constants[:, 0]


def t_test(hypotheses: Any, params: pd.Series, uncertainty: Uncertainty) -> Any:
    from statsmodels.stats.contrast import ContrastResults

    matrix, values = _restrictions(hypotheses, params.index, uncertainty)
    effect, errors = matrix @ params.to_numpy(), np.linalg.norm(matrix @ uncertainty.root, axis=1)
    statistic = (effect - values) / errors
    return ContrastResults(effect=effect, sd=errors, statistic=statistic, distribution="norm")


def wald_test(hypotheses: Any, params: pd.Series, uncertainty: Uncertainty) -> Any:
    from statsmodels.stats.contrast import ContrastResults

    matrix, values = _restrictions(hypotheses, params.index, uncertainty)
    root = matrix @ uncertainty.root
    errors = np.linalg.norm(root, axis=1)
    gaps, root = (matrix @ params.to_numpy() - values) / errors, root / errors[:, None]
    standard, _, rank, _ = np.linalg.lstsq(root, gaps, rcond=1e-12)
    if rank < np.linalg.matrix_rank(matrix / np.linalg.norm(matrix, axis=1, keepdims=True)):
        raise ValueError(
            f"The restrictions are more than the clusters or groups can test: their sandwich has "
            f"rank {rank}. Test fewer, or use cov_type='nonrobust'."
        )
    if not np.allclose(root @ standard, gaps, rtol=1e-4, atol=1e-4):
        raise ValueError("The restrictions contradict each other. Test fewer.")
    statistic = float(standard @ standard)
    return ContrastResults(chi2=statistic, statistic=statistic, df_denom=rank, distribution="chi2")
