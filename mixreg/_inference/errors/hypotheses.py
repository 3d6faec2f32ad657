"""Wald tests, in statsmodels' forms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import fdtrc

from ..._formula.language.syntax import linear_restrictions
from ..._support.checks import listed
from .covariance import Uncertainty

_IMPOSED = 1e-12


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
    effect = matrix @ params.to_numpy()
    slopes = matrix @ uncertainty.root
    errors = np.linalg.norm(slopes, axis=1)
    df = uncertainty.df(slopes)
    statistic = (effect - values) / errors
    if np.isinf(df).all():
        return ContrastResults(effect=effect, sd=errors, statistic=statistic, distribution="norm")
    return ContrastResults(t=statistic, effect=effect, sd=errors, df_denom=df)


def chi2_result(statistic: float, count: int, df: float = np.inf) -> Any:
    """The Wald test of `count` restrictions, whose covariance has `df` degrees of freedom."""
    from .printed import ChiSquared

    result = ChiSquared(chi2=statistic, statistic=statistic, df_denom=count, distribution="chi2")
    if df < np.inf:
        result.pvalue = np.asarray(fdtrc(count, df, statistic / count))
        result.df_errors = df
    return result


def wald_test(hypotheses: Any, params: pd.Series, uncertainty: Uncertainty) -> Any:
    matrix, values = _restrictions(hypotheses, params.index, uncertainty)
    root = matrix @ uncertainty.root
    errors = np.linalg.norm(root, axis=1)
    gaps = (matrix @ params.to_numpy() - values) / errors
    root = root / errors[:, None]
    standard, _, rank, _ = np.linalg.lstsq(root, gaps, rcond=1e-12)
    if rank < np.linalg.matrix_rank(matrix / np.linalg.norm(matrix, axis=1, keepdims=True)):
        raise ValueError(
            f"The restrictions are more than the clusters or groups can test: their sandwich has "
            f"rank {rank}. Test fewer, or use cov_type='nonrobust'."
        )
    if not np.allclose(root @ standard, gaps, rtol=1e-4, atol=1e-4):
        raise ValueError("The restrictions contradict each other. Test fewer.")
    return chi2_result(float(standard @ standard), int(rank), float(np.min(uncertainty.df(root))))
