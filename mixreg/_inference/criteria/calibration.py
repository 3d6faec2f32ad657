"""The slope heuristic and the dimension jump, on any table of models."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from ..._support.caller import warn
from ..._support.checks import check_limit
from ...exceptions import CalibrationError, CalibrationWarning

_SHORTEST_PLATEAU = 0.15
_ROWS_PER_PARAMETER = 5  # in a model that shows the slope, unless there would be fewer than
_FEWEST_NEEDLESS = 4  # these
_RIVAL_JUMP = 0.75  # of the largest fall in dim


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """What `slope_heuristic` and `dimension_jump` return.

    Attributes
    ----------
    selected : int
        The position of the chosen model in the input.
    kappa_min : float
        The slope of the minimal penalty.
    path : DataFrame
        For the slope, one row per regression: the smallest `shape` that it uses, its `intercept`
        and `slope`, and the model `selected`; a selection has one regression, up to `last_shape`.
        For the jump, one row per breakpoint: the model `selected`
        from this `kappa` on, and its `dim`.
    doubts : tuple of str
        Reasons not to trust the result.
    """

    selected: int
    kappa_min: float
    path: pd.DataFrame
    doubts: tuple[str, ...]

    @property
    def kappa(self) -> float:
        """The slope of the penalty that selects: twice `kappa_min`."""
        return 2 * self.kappa_min

    def __repr__(self) -> str:
        return f"<Calibration: model {self.selected}, kappa_min {self.kappa_min:.4g}>"


@dataclass(frozen=True)
class BestByShape:
    """The best model of each shape, from the smallest shape up."""

    position: np.ndarray
    dim: np.ndarray
    llf: np.ndarray
    shape: np.ndarray

    @classmethod
    def of(cls, dim: Any, llf: Any, shape: Any) -> "BestByShape":
        """Models whose llf is NaN are left out."""
        dim, llf, shape = (
            np.asarray(a, dtype=float) for a in (dim, llf, dim if shape is None else shape)
        )
        if dim.ndim != 1 or not dim.shape == llf.shape == shape.shape:
            raise ValueError(
                "dim, llf and shape must each hold one number per model; their shapes are "
                f"{dim.shape}, {llf.shape} and {shape.shape}."
            )
        check_limit("models", len(dim), "The table", "Calibrate on fewer.")
        order = np.lexsort((-llf, shape))
        order = order[~np.isnan(llf[order])]
        if not np.isfinite([dim[order], llf[order], shape[order]]).all():
            raise ValueError("dim, llf and shape must be finite. Give a failed model the llf NaN.")
        order = order[np.unique(shape[order], return_index=True)[1]]
        return cls(order, dim[order], llf[order], shape[order])

    def require(self, least: int, rule: str) -> None:
        if len(self.dim) < least:
            raise CalibrationError(
                f"The {rule} needs at least {least} fitted models of different dimensions, most "
                f"of them too large, and has {len(self.dim)}. Widen k_components, or use BIC."
            )

    def pick(self, kappa: float) -> int:
        return int(np.argmin(kappa * self.shape - self.llf))

    def doubts(self, rule: str, pick: int) -> list[str]:
        doubts = []
        if pick == len(self.dim) - 1:
            doubts.append(f"The {rule} picks the largest model, so no model is surely too large.")
        gains = np.diff(self.llf)
        widths = np.diff(self.shape)
        half = len(gains) // 2
        usual = 1 + np.median(np.abs(gains[half:]))
        # A spike stands far above both its neighbours; a late leap is far above those before it.
        peaks = (gains[:-1] > 5 * usual) & (gains[1:] < -5 * usual)
        leaps = gains > 10 * usual * np.maximum(widths / np.median(widths), 1)
        leaps[: max(half, pick)] = False
        if (odd := np.flatnonzero(np.append(peaks, False) | leaps)).size:
            doubts.append(
                f"The llf of the model with dim {self.dim[odd[0] + 1]:g} is far out of line, as "
                f"that of a collapsed fit is, and may mislead the {rule}. Check that fit."
            )
        return doubts


def _robust_lines(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Intercepts and slopes by Tukey's bisquare, for every tail of two points or more at once."""
    count = len(x) - 1
    inside = np.arange(len(x)) >= np.arange(count)[:, None]
    sizes = inside.sum(axis=1)
    tails = np.arange(count)
    weights = inside.astype(float)
    going = np.ones(count, dtype=bool)
    lines = np.zeros((2, count))
    residuals = np.zeros(inside.shape)
    with np.errstate(all="ignore"):
        for _ in range(21):
            shares = weights / weights.sum(axis=1, keepdims=True)
            across = x - (shares @ x)[:, None]
            up = y - (shares @ y)[:, None]
            slopes = (shares * across * up).sum(axis=1) / (shares * across**2).sum(axis=1)
            going &= np.isfinite(slopes)
            lines[:, going] = np.array([shares @ y - slopes * (shares @ x), slopes])[:, going]
            previous = residuals
            residuals = inside * (up - slopes[:, None] * across)
            change = ((previous - residuals) ** 2).sum(axis=1) / (previous**2).sum(axis=1)
            ranked = np.sort(np.where(inside, np.abs(residuals), np.inf), axis=1)
            scale = (ranked[tails, (sizes - 1) // 2] + ranked[tails, sizes // 2]) / 2 / 0.6745
            going &= (np.sqrt(change) > 1e-4) & (scale > 1e-13 * np.abs(y).max())
            if not going.any():
                break
            weights = inside * (1 - np.minimum((residuals / scale[:, None] / 4.685) ** 2, 1)) ** 2
    return lines[0], lines[1]


def by_slope(models: BestByShape) -> Calibration:
    models.require(10, "slope heuristic")
    intercepts, slopes = _robust_lines(models.shape, models.llf)
    picks = [models.pick(2 * slope) for slope in slopes]
    runs = [list(run) for _, run in groupby(range(len(picks)), picks.__getitem__)]
    long_runs = [run for run in runs if len(run) >= _SHORTEST_PLATEAU * len(picks)]
    longest = max(reversed(runs), key=len)
    plateau = long_runs[-1] if long_runs else longest
    middle = plateau[len(plateau) // 2]
    if not slopes[middle] > 0:
        raise CalibrationError(
            f"The slope of llf over the large models is not positive ({slopes[middle]:.3g}), so "
            "their fits are poor. Refit them with more effort, or use BIC."
        )
    doubts = models.doubts("slope heuristic", picks[middle])
    if not long_runs or picks[longest[0]] != picks[middle]:
        doubts.append(
            f"The slope heuristic has no clear plateau: its pick holds for {len(plateau)} of "
            f"{len(picks)} regressions. Look at the plot, or widen k_components."
        )
    columns = {"shape": models.shape[:-1], "intercept": intercepts, "slope": slopes}
    path = pd.DataFrame(columns | {"selected": models.position[picks]})
    return Calibration(
        int(models.position[picks[middle]]), float(slopes[middle]), path, tuple(doubts)
    )


def by_first_needless(models: BestByShape, units: float) -> Calibration | None:
    """The slope over the first models past BIC's pick; None if there are too few.

    Farther out llf flattens for want of rows, and its optima differ from seed to seed.
    """
    models.require(10, "slope heuristic")
    first = models.pick(np.log(units) / 2)
    roomy = int(np.sum(models.dim[first:] * _ROWS_PER_PARAMETER <= units))
    used = slice(first, first + max(roomy, _FEWEST_NEEDLESS))
    if used.stop > len(models.dim):
        return None
    slope, intercept = np.polyfit(models.shape[used], models.llf[used], 1)
    pick = models.pick(2 * slope)
    line = {"shape": models.shape[first], "intercept": intercept, "slope": slope}
    line |= {"selected": models.position[pick], "last_shape": models.shape[used][-1]}
    return Calibration(int(models.position[pick]), float(slope), pd.DataFrame([line]), ())


def by_jump(models: BestByShape) -> Calibration:
    models.require(11, "dimension jump")
    hull = [int(models.llf.argmax())]
    kappas = [0.0]
    while top := hull[-1]:
        slopes = (models.llf[top] - models.llf[:top]) / (models.shape[top] - models.shape[:top])
        hull.append(int(np.flatnonzero(slopes <= slopes.min() * (1 + 1e-10))[0]))
        kappas.append(float(slopes.min()))
    if len(hull) == 1:
        raise CalibrationError(
            "No model has a higher llf than the smallest, so the slope is not positive and there "
            "is no jump. Refit the large models with more effort, or use BIC."
        )
    falls = -np.diff(models.dim[hull])
    kappa = kappas[len(falls) - int(falls[::-1].argmax())]
    pick = hull[int(np.searchsorted(kappas, 2 * kappa, side="right")) - 1]
    doubts = models.doubts("dimension jump", pick)
    rivals = np.array(kappas[1:])[falls >= _RIVAL_JUMP * falls.max()]
    if any(models.pick(2 * rival) != pick for rival in rivals):
        doubts.append(
            "There is no single jump: another fall in dimension is nearly as large, and leads to "
            "another model. Look at the plot, or widen k_components."
        )
    path = pd.DataFrame(
        {"kappa": kappas, "selected": models.position[hull], "dim": models.dim[hull]}
    )
    return Calibration(int(models.position[pick]), kappa, path, tuple(doubts))


def slope_heuristic(dim: Any, llf: Any, *, shape: Any = None) -> Calibration:
    """Calibrate a penalty from the slope of the log-likelihood over the largest models.

    Parameters
    ----------
    dim, llf : array_like
        Each model's dimension and maximised log-likelihood; NaN for a model that failed. At least
        ten dimensions must differ.
    shape : array_like, optional
        The penalty is kappa times this; `dim` by default.

    Returns
    -------
    Calibration
    """
    calibration = by_slope(BestByShape.of(dim, llf, shape))
    warn(CalibrationWarning, *calibration.doubts)
    return calibration


def dimension_jump(dim: Any, llf: Any, *, shape: Any = None) -> Calibration:
    """Calibrate a penalty from the kappa at which the selected dimension falls the most.

    Parameters
    ----------
    dim, llf, shape : array_like
        As in `slope_heuristic`. At least eleven dimensions must differ.

    Returns
    -------
    Calibration
    """
    calibration = by_jump(BestByShape.of(dim, llf, shape))
    warn(CalibrationWarning, *calibration.doubts)
    return calibration
