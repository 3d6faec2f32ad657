"""Each smooth as a curve with its band, or as a surface."""

from typing import Any

import numpy as np

from ..._formula.encoding.smooths import splines_of
from ..._formula.language.splines import Spline
from ..._formula.language.syntax import smooth_arguments
from ..._inference.errors.bands import Band
from ..._inference.fitted.estimate import Estimate
from ..._inference.fitted.smooths import required_curves, title
from ..._penalties.smoothing import Curve
from ..tables.fit_summary import short_name
from .canvas import INK, colour, panels, text

_POINTS, _SURFACE_POINTS = 150, 60
_ACROSS = 3
_FAR = 0.35  # in standard deviations from every knot: there a surface is not drawn


def _grid(spline: Spline, count: int) -> list[np.ndarray]:
    """In the user's units, over the training range or one cycle."""
    low, high = spline.knots.min(axis=0), spline.knots.max(axis=0)
    return list((np.linspace(low, high, count) * spline.scale + spline.shift).T)


def _band(estimate: Estimate, curve: Curve, positions: np.ndarray, basis: np.ndarray) -> Band:
    basis = basis[:, curve.smooth.functions]
    uncertainty = estimate.uncertainty(quiet=True)
    slopes = basis @ uncertainty.root[positions]
    errors = np.linalg.norm(slopes, axis=1)
    errors[:] = np.nan if uncertainty.unidentified[positions].any() else errors
    values = basis @ estimate.density.parameters.flat()[positions]
    return Band(values, errors, df=uncertainty.df(slopes))


def _copies(estimate: Estimate, curve: Curve) -> list[tuple[int | None, np.ndarray]]:
    """Each component that it is drawn for, with its coefficients' places."""
    positions = curve.positions(estimate.density.layout)
    if curve.smooth.is_in_logits:
        return list(enumerate(positions, 1))
    return [(curve.component if len(estimate.components) > 1 else None, positions[0])]


def _spline(estimate: Estimate, curve: Curve) -> Spline:
    return splines_of(getattr(estimate.recipes, curve.smooth.block))[curve.smooth.code]


def _draw_curve(estimate: Estimate, curve: Curve, alpha: float, ax: Any) -> None:
    spline = _spline(estimate, curve)
    (x,) = _grid(spline, _POINTS)
    for k, positions in _copies(estimate, curve):
        band = _band(estimate, curve, positions, spline.transform(x))
        shade = INK if k is None else colour(k)
        ax.fill_between(x, *band.interval(alpha).T, color=shade, alpha=0.18, linewidth=0)
        name = "" if k is None else f"Component {short_name(estimate, k)}, "
        ax.plot(x, band.value, color=shade, label=text(f"{name}edf {curve.edf:.1f}"))
    ax.set(xlabel=text(smooth_arguments(curve.smooth.code)[0]), ylabel=text(title(curve)))
    ax.legend(frameon=False, fontsize="small")


def _draw_surface(estimate: Estimate, curve: Curve, copy: tuple[Any, np.ndarray], ax: Any) -> None:
    from scipy.spatial import KDTree

    spline = _spline(estimate, curve)
    x, z = np.meshgrid(*_grid(spline, _SURFACE_POINTS))
    values = _band(estimate, curve, copy[1], spline.transform(x.ravel(), z.ravel())).value
    points = (np.column_stack([x.ravel(), z.ravel()]) - spline.shift) / spline.scale
    values[KDTree(spline.knots).query(points)[0] > _FAR] = np.nan
    filled = ax.contourf(x, z, values.reshape(x.shape), levels=12)
    ax.figure.colorbar(filled, ax=ax, label=text(title(curve)))
    first, second = map(text, smooth_arguments(curve.smooth.code))
    name = "" if copy[0] is None else f"Component {short_name(estimate, copy[0])}"
    ax.set(xlabel=first, ylabel=second, title=text(name))


def draw(estimate: Estimate, alpha: float) -> Any:
    curves: dict[str, list[Curve]] = {}
    surfaces = []
    for curve in required_curves(estimate.density.layout):
        if len(smooth_arguments(curve.smooth.code)) == 1:
            curves.setdefault(title(curve), []).append(curve)
        else:
            surfaces += [(curve, copy) for copy in _copies(estimate, curve)]
    count = len(curves) + len(surfaces)
    columns, rows = min(count, _ACROSS), -(-count // _ACROSS)
    figure, axes = panels(rows, columns, (max(3.8 * columns, 5.6), 3.5 * rows))
    remaining = iter(axes.flat)
    for alike, ax in zip(curves.values(), remaining, strict=False):
        for curve in alike:
            _draw_curve(estimate, curve, alpha, ax)
    for surface, ax in zip(surfaces, remaining, strict=False):
        _draw_surface(estimate, *surface, ax)
    for ax in remaining:
        ax.remove()
    return figure
