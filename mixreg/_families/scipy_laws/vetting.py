"""Numerical checks of a law that the user gives, at a few values of its shapes."""

import warnings
from typing import Any

import numpy as np

from ..._mixtures.bisection import first_where
from .density import guarded, integrated

_TOLERANCE = 5e-3  # of a probability; a pole at the support's end costs the integral so much
_ORDERS = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_SUDDEN = -250.0  # a log density that drops from above this to nothing has met an end
_DIP = 8.0  # in log density, between a point and others so near that a smooth one would not differ
_NEAR = 1e-2
_KINK_REACH = 4.0  # of the grid of standard values, or of their logarithms
_KINK_STEP = 0.005
_COARSER = 8  # times that step, for a second grid
_KINK_DEPTH = 10.0  # under the highest log density: a kink farther down meets no rows


def _ends_suddenly(law: Any, shapes: tuple[float, ...], side: int) -> bool:
    """Whether the density stops on this side, at a place where it has not yet died out."""
    median = law.ppf(0.5, *shapes)
    on_positives = law.support(*shapes)[0] == 0

    def log_density(distance: np.ndarray) -> np.ndarray:
        z = median * np.exp(side * distance) if on_positives else median + side * distance
        return guarded(law.logpdf, z, *map(np.array, shapes))

    reach = np.array(3.0 if on_positives else 30.0)  # an end farther out meets no rows
    if log_density(reach) > -np.inf:
        return False
    end = first_where(lambda distance: ~(log_density(distance) > -np.inf), np.array(0.0), reach)
    return bool(log_density(end * (1 - 1e-9)) > _SUDDEN)


def _has_a_pole_or_a_hole(law: Any, shapes: tuple[float, ...]) -> bool:
    """At its origin, within the support."""
    if law.support(*shapes)[0] == 0:
        return False
    at_origin, *beside = law.logpdf([0.0, -_NEAR, _NEAR], *shapes)
    return bool(np.isfinite(beside).all() and not min(abs(at_origin - beside)) < _DIP)


def _fault_at(law: Any, shapes: tuple[float, ...]) -> str:
    points = law.ppf(_ORDERS, *shapes)
    if not np.allclose(law.cdf(points, *shapes), _ORDERS, atol=_TOLERANCE):
        return "its quantiles do not invert its cdf"
    if _has_a_pole_or_a_hole(law, shapes):
        return (
            "its density is zero or infinite inside its support, so the likelihood has an optimum "
            "beside each row"
        )
    if any(_ends_suddenly(law, shapes, side) for side in (-1, 1)):
        return "its density ends inside the support that it states"
    if not abs((total := integrated(law, *shapes)[0]) - 1) < _TOLERANCE:
        return f"its density integrates to {total:.3g} and not to 1, as when it is periodic"
    step = 1e-4 * (points[-1] - points[0])
    step = np.minimum(step, 1e-3 * np.abs(points) + 1e-300) if points[0] > 0 else step
    slopes = (law.cdf(points + step, *shapes) - law.cdf(points - step, *shapes)) / (2 * step)
    if not np.allclose(slopes, law.pdf(points, *shapes), rtol=0.05):
        return "its density is not the slope of its cdf"
    return ""


def fault_of(law: Any, probes: list[tuple[float, ...]]) -> str:
    """Why the law cannot be trusted, or nothing."""
    for shapes in probes:
        with np.errstate(all="ignore"), warnings.catch_warnings(record=True) as raised:
            warnings.simplefilter("always")
            law.logpdf(1.0, *shapes)
            # Its generic cdf and quantiles may warn far out, which is no fault of the law's.
            objections = [str(warning.message) for warning in raised]
            fault = f"it objects: {objections[0]}" if objections else _fault_at(law, shapes)
        if fault:
            at = f" at the shapes {', '.join(f'{shape:g}' for shape in shapes)}" if shapes else ""
            return f"{at}, {fault.rstrip('.')}"
    return ""


def has_kink_at(law: Any, shapes: tuple[float, ...]) -> bool:
    """Second differences of a smooth log density shrink with the square of their step."""
    grid = np.arange(-_KINK_REACH, _KINK_REACH, _KINK_STEP) + _KINK_STEP / 3
    with np.errstate(all="ignore"):
        logs = law.logpdf(np.exp(grid) if law.support(*shapes)[0] == 0 else grid, *shapes)
        logs[~(logs > np.nanmax(logs, initial=-np.inf) - _KINK_DEPTH)] = np.nan
        fine = np.abs(np.diff(logs, 2)) * _COARSER**2
        coarse = np.abs(np.diff(logs[::_COARSER], 2))
    return bool(np.nanmax(fine, initial=0.0) > 2 * np.nanmax(coarse, initial=0.0) + 1e-6)
