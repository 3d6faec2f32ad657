"""Intervals and Wald tests, in statsmodels' forms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from ..._formula.language.syntax import linear_restrictions
from ..._support.checks import listed, probability
from .covariance import Uncertainty

_IMPOSED = 1e-12


def normal_quantile(alpha: float) -> float:
    return float(-ndtri(probability(alpha, "alpha") / 2))


def with_percentiles(ends: np.ndarray, draws: np.ndarray | None, alpha: float) -> np.ndarray:
    """Intervals (..., 2), widened to hold those between the percentiles of any draws."""
    if draws is None:
        return ends
    low, high = np.quantile(draws, [alpha / 2, 1 - alpha / 2], axis=0, method="weibull")
    return np.stack([np.fmin(ends[..., 0], low), np.fmax(ends[..., 1], high)], axis=-1)


def coefficient_table(
    estimates: pd.Series, errors: np.ndarray, alpha: float, positive: np.ndarray | None = None
) -> pd.DataFrame:
    """Estimates with tests and intervals. Those of positive ones are symmetric on the log scale."""
    centres, z = estimates.to_numpy()[:, None], normal_quantile(alpha)
    margins = z * errors[:, None] * np.array([-1.0, 1.0])
    bounds = centres + margins
    with np.errstate(all="ignore"):
        if positive is not None:
            bounds[positive] = (centres * np.exp(margins / centres))[positive]
        scores = estimates / np.where(errors == 0, np.nan, errors)
    columns = {
        "coef": estimates,
        "std_err": errors,
        "z": scores,
        "pvalue": 2 * ndtr(-np.abs(scores)),
    }
    return pd.DataFrame(columns | {"ci_lower": bounds[:, 0], "ci_upper": bounds[:, 1]})


def _restrictions(
    hypotheses: Any, names: Sequence[str], uncertainty: Uncertainty
) -> tuple[np.ndarray, np.ndarray]:
    matrix, values = linear_restrictions(hypotheses, names, "The hypothesis")
    lacking = np.flatnonzero((matrix != 0).any(axis=0) & uncertainty.unidentified)
    if len(lacking):
        raise ValueError(
            f"The hypothesis involves {listed([names[i] for i in lacking.tolist()])}, without a "
            "valid standard error; results.notes says why. Use bootstrap, or a simpler model."
        )
    size = np.abs(matrix) @ np.linalg.norm(uncertainty.root, axis=1)
    if (np.linalg.norm(matrix @ uncertainty.root, axis=1) <= _IMPOSED * size).any():
        raise ValueError(
            "The hypothesis has no variance: the fit's constraints fix it, or it is more than the "
            "clusters can test."
        )
    return matrix, values


def t_test(hypotheses: Any, params: pd.Series, uncertainty: Uncertainty) -> Any:
    from statsmodels.stats.contrast import ContrastResults

    matrix, values = _restrictions(hypotheses, params.index, uncertainty)
    effect, errors = matrix @ params.to_numpy(), np.linalg.norm(matrix @ uncertainty.root, axis=1)
    statistic = (effect - values) / errors
    return ContrastResults(effect=effect, sd=errors, statistic=statistic, distribution="norm")


def chi2_result(statistic: float, df: int) -> Any:
    from .printed import ChiSquared

    return ChiSquared(chi2=statistic, statistic=statistic, df_denom=df, distribution="chi2")


def wald_test(hypotheses: Any, params: pd.Series, uncertainty: Uncertainty) -> Any:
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
    return chi2_result(float(standard @ standard), int(rank))
