"""Shapes of penalty, which kappa multiplies."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .._support.checks import one_of, real_number


def _per_model(values: Any, models: pd.DataFrame, name: str) -> np.ndarray:
    array = np.asarray(values(models.copy()) if callable(values) else values, dtype=float)
    known = models["dim"].notna().to_numpy()
    if array.shape != (len(models),) or not (np.isfinite(array) & (array >= 0))[known].all():
        raise ValueError(
            f"{name} must give a finite number from 0 for each of the {len(models)} models, in "
            f"the order of the table; got {np.array2string(array, threshold=8)}."
        )
    return array


def _theorem(constant: float, weights: Any, models: pd.DataFrame) -> np.ndarray:
    k = models["k_components"]
    default = k + np.log(k.map(k.value_counts()))
    coding = _per_model(default if weights is None else weights, models, "weights")
    return ((constant + np.log(models["nobs"])) * models["dim"] + coding).to_numpy()


def theorem_shape(C: float = 1.0, weights: Any = None) -> Callable[[pd.DataFrame], np.ndarray]:
    """The shape (C + ln n) dim + x_m of the oracle inequality, for ``penalty_shape=``.

    Parameters
    ----------
    C : float
        The theorem's constant, which the theory bounds only loosely.
    weights : array_like or callable, optional
        The coding weights x_m, one per model, or a function of the table of models. The default,
        K + ln(the number of models with that K), keeps the sum of exp(-x_m) under 1 / (e - 1).

    Returns
    -------
    callable
    """
    return partial(_theorem, real_number(C, "C", zero=True), weights)


def shape_values(shape: Any, models: dict[str, Any]) -> np.ndarray | None:
    """One value per model, or None for dim itself. `models` describes them and holds `nobs`."""
    if isinstance(shape, str):
        named = one_of(shape, "penalty_shape", ("dim", "theorem"))
        shape = theorem_shape() if named == "theorem" else None
    return None if shape is None else _per_model(shape, pd.DataFrame(models), "penalty_shape")
