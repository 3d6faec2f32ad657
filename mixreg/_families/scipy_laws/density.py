"""The log density of a SciPy law where SciPy's own fails, and the moments that it implies."""

from collections.abc import Callable
from typing import Any

import numpy as np

_LEAST_LOG = -600.0  # many laws take the logarithm of their pdf, which underflows soon after
_DENORMAL = -746.0, -704.0  # between these, such a logarithm has lost digits
_HALVINGS = 30  # to find where the log density falls so low
_STEP = 0.01  # in the logarithm of |z|, for the shape of a tail
_FAR = np.array([1e15, 1e30])  # the slope between these is a heavy tail's index
_INDEX_SLACK = 1e-6  # an index of exactly 1 or 2 has no mean, or no variance
_NODES = np.arange(-40.0, 40.0, 0.004)  # of the trapezoid rule in asinh; close, for any kink


def guarded(function: Callable[..., np.ndarray], z: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
    """With NaN for each element at which SciPy's special functions raise."""
    try:
        return np.asarray(function(z, *shapes))
    except ArithmeticError:
        arrays = np.broadcast_arrays(z, *shapes)
        if arrays[0].size == 1:
            return np.full(arrays[0].shape, np.nan)
        halves = zip(*(np.array_split(array.ravel(), 2) for array in arrays), strict=True)
        values = [guarded(function, *half) for half in halves]
        return np.concatenate(values).reshape(arrays[0].shape)


def _continued(law: Any, z: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
    """Past the last z that SciPy can give, as a + b |z|**c, which most tails are exactly.

    All arguments are flat.
    """
    sign = np.sign(z)

    def at(log_size: np.ndarray) -> np.ndarray:
        return guarded(law.logpdf, sign * np.exp(log_size), *shapes)

    target = np.log(np.abs(z))
    inner = np.log(np.abs(guarded(law.ppf, np.array(0.5), *shapes)) + 1e-3)
    outer = target
    for _ in range(_HALVINGS):
        middle = (inner + outer) / 2
        known = at(middle) > _LEAST_LOG
        inner = np.where(known, middle, inner)
        outer = np.where(known, outer, middle)
    step = _STEP * np.sign(target - inner)
    last, before, first = at(inner), at(inner - step), at(inner - 2 * step)
    growth = np.log((last - before) / (before - first))
    steps = (target - inner) / step
    # The sum of a geometric series of further falls.
    falls = np.where(np.abs(growth) > 1e-9, np.expm1(growth * steps) / -np.expm1(-growth), steps)
    logs = last + (last - before) * falls
    return np.where(logs < last, logs, -np.inf)


def log_density(law: Any, z: np.ndarray, *shapes: np.ndarray) -> np.ndarray:
    """Of the standard law, whose support is the whole line or the positive numbers."""
    logs = guarded(law.logpdf, z, *shapes)
    if logs.min(initial=0.0) > _LEAST_LOG:
        return logs
    logs, z, *each = (np.array(part) for part in np.broadcast_arrays(logs, z, *shapes))
    # A value that is too low for a pdf comes from a true logpdf, which serves its whole tail.
    doubtful = ~np.isfinite(logs)
    for side in z < 0, z > 0:
        if not (side & (logs < _DENORMAL[0]) & ~doubtful).any():
            doubtful |= side & (logs >= _DENORMAL[0]) & (logs < _DENORMAL[1])
    lost = doubtful & np.isfinite(z) & (z > law.a) & (z != 0) & ~(logs == np.inf)
    if lost.any():
        logs[lost] = _continued(law, z[lost], *(shape[lost] for shape in each))
    return logs


def finite_orders(law: Any, side: int, *shapes: np.ndarray) -> np.ndarray:
    """The moments under this order exist, as far as the upper tail (1) or the lower (-1) goes."""
    near, far = (log_density(law, np.array(side * size), *shapes) for size in _FAR)
    index = (near - far) / np.log(_FAR[1] / _FAR[0]) - 1 - _INDEX_SLACK
    return np.where(np.isfinite(far), index, np.inf)


def nodes_about(first: float, third: float, *, positive: bool) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights that integrate a density with these quartiles, wherever its mass lies."""
    if positive:
        first, third = np.log([first, third])
    points = (first + third) / 2 + (third - first) * np.sinh(_NODES)
    weights = (third - first) * np.cosh(_NODES) * (_NODES[1] - _NODES[0])
    if not positive:
        return points, weights
    inside = np.abs(points) < 300
    return np.exp(points[inside]), weights[inside] * np.exp(points[inside])


def integrated(law: Any, *shapes: float) -> tuple[float, float, float]:
    """The total probability, the mean and the variance. The last two only count if they exist."""
    first, third = law.ppf([0.25, 0.75], *shapes)
    points, weights = nodes_about(first, third, positive=law.support(*shapes)[0] == 0)
    masses = weights * np.nan_to_num(np.exp(guarded(law.logpdf, points, *map(np.array, shapes))))
    mean = masses @ points / masses.sum()
    return masses.sum(), mean, masses @ (points - mean) ** 2 / masses.sum()
