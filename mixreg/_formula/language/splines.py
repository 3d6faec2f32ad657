"""The basis of s(...): columns that are centred, uncorrelated, and each rougher than the last.

Its penalty, the integral of the squared second derivative, is then diagonal (Demmler and Reinsch
1975). One variable has a cubic spline, and two have a thin plate spline of low rank (Wood 2003).
"""

from typing import Any

import numpy as np
from scipy.special import xlogy

from ..._support.checks import check_limit, real_number, whole_number
from ...exceptions import DataError, FormulaError

_SIZES = {1: 10, 2: 30}  # by the number of variables: enough for most curves and surfaces
_FEWEST_VALUES = 5
_PLATE_KNOTS = 300  # or twice the basis; more change a surface by less than its error
_BLOCK_ROWS = 10_000


def basis_size(variables: int, k: Any) -> int:
    """With the constant, which the centred basis then lacks."""
    size = _SIZES.get(variables, 0) if k is None else whole_number(k, "k of s(...)", variables + 2)
    check_limit("basis functions", size, "s(...)", "Use a smaller k.")
    return size


def _spread_out(points: np.ndarray, count: int) -> np.ndarray:
    """So many of them, each the farthest from those before."""
    chosen = [0]
    gaps = np.full(len(points), np.inf)
    for _ in range(min(count, len(points)) - 1):
        gaps = np.minimum(gaps, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        chosen.append(int(gaps.argmax()))
    return points[chosen]


def _radial(points: np.ndarray, knots: np.ndarray) -> np.ndarray:
    from scipy.spatial.distance import cdist

    squares = cdist(points, knots, "sqeuclidean")
    return xlogy(squares, squares)


class Spline:
    """s(x, z=None, k=None, period=None).

    Attributes
    ----------
    shift, scale : ndarray
        They standardise the variables, so that no unit matters.
    knots : ndarray
        (knots, variables), standardised. Those of a cycle end where they began.
    loadings : ndarray
        From 1, the variables and the knots' own functions to the columns.
    roughness : ndarray
        Of each column; zero for a straight one.
    """

    def memorize_chunk(self, x: Any, z: Any = None, *, k: Any = None, period: Any = None) -> None:
        if np.ndim(x) != 1 or np.ndim(z) != (z is not None):
            raise FormulaError("s takes one variable or two. For its size, write s(x, k=20).")
        if period is not None and z is not None:
            raise FormulaError("period is for a smooth of one variable. Leave it out.")
        points = np.column_stack([x] if z is None else [x, z])
        points = points[np.isfinite(points).all(axis=1)]  # the design's check names the other rows
        self.period = 0.0 if period is None else real_number(period, "period of s(...)")
        points = points % self.period if self.period else points
        size = self._checked_size(points, k)
        self.shift = np.zeros(1) if self.period else points.mean(axis=0)
        self.scale = np.array([self.period]) if self.period else points.std(axis=0)
        points = (points - self.shift) / self.scale
        wiggles, penalty = self._curve(points, size) if z is None else self._plate(points, size)
        self._orthogonalise(points, wiggles, penalty)

    @staticmethod
    def _checked_size(points: np.ndarray, k: Any) -> int:
        size = basis_size(points.shape[1], k)
        fewest = min(len(np.unique(column)) for column in points.T)
        if fewest < _FEWEST_VALUES:
            raise DataError(
                f"A smooth needs at least {_FEWEST_VALUES} distinct values, and its variable has "
                f"{fewest}. Use it as a line, or as a factor with C(...)."
            )
        distinct = fewest if points.shape[1] == 1 else len(np.unique(points, axis=0))
        if k is not None and size > distinct:
            raise DataError(f"k={size} is more than the {distinct} distinct values. Lower it.")
        return min(size, distinct)

    def _cardinal(self) -> Any:
        """The splines that are one at a knot and zero at the others."""
        from scipy.interpolate import CubicSpline

        values = np.eye(len(self.knots) - bool(self.period))
        if self.period:
            return CubicSpline(self.knots[:, 0], np.vstack([values, values[0]]), bc_type="periodic")
        return CubicSpline(self.knots[:, 0], values, bc_type="natural")

    def _curve(self, points: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Sets the knots. Gives the penalised combinations of their functions, and the penalty."""
        knots = np.quantile(np.unique(points), np.linspace(0, 1, size))
        knots = np.append(knots, knots[0] + 1) if self.period else knots
        self.knots = knots[:, None]
        bends = self._cardinal()(knots, 2)  # which are straight between the knots
        widths = np.diff(knots)[:, None]
        middles, rises = (bends[1:] + bends[:-1]) / 2, np.diff(bends, axis=0)
        penalty = (widths * middles).T @ middles + (widths * rises).T @ rises / 12
        kept = slice(1, None if self.period else -1)  # the constant and the line stand for the ends
        return np.eye(size)[:, kept], penalty[kept, kept]

    def _plate(self, points: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
        """As `_curve`. It keeps the smoothest combinations."""
        from scipy.linalg import null_space

        if abs(np.corrcoef(points.T)[0, 1]) > 1 - 1e-9:
            raise DataError("The two variables of a surface lie on a line. Smooth one of them.")
        self.knots = _spread_out(np.unique(points, axis=0), max(_PLATE_KNOTS, 2 * size))
        bent = null_space(np.column_stack([np.ones(len(self.knots)), self.knots]).T)
        energies, axes = np.linalg.eigh(bent.T @ _radial(self.knots, self.knots) @ bent)
        return bent @ axes[:, 3 - size :], np.diag(energies[3 - size :])

    def _of_knots(self, points: np.ndarray, loadings: np.ndarray) -> np.ndarray:
        """The knots' functions times the loadings. Past its ends, a curve goes on as a line."""
        if points.shape[1] == 2:
            blocks = np.array_split(points, len(points) // _BLOCK_ROWS + 1)
            return np.vstack([_radial(block, self.knots) @ loadings for block in blocks])
        spline = self._cardinal()
        if self.period:
            return spline(points[:, 0]) @ loadings
        inside = np.clip(points, self.knots[0], self.knots[-1])
        slopes = spline(self.knots[[0, -1], 0], 1) @ loadings
        return spline(inside[:, 0]) @ loadings + (points - inside) * slopes[1 * (points[:, 0] > 0)]

    def _straight(self, points: np.ndarray) -> np.ndarray:
        return np.column_stack([np.ones(len(points)), points[:, : 0 if self.period else None]])

    def _orthogonalise(self, points: np.ndarray, wiggles: np.ndarray, penalty: np.ndarray) -> None:
        straight = self._straight(points)
        count = straight.shape[1]
        columns = np.hstack([straight, self._of_knots(points, wiggles)])
        factor = np.linalg.qr(columns / np.sqrt(len(points)), mode="r")
        inverse = np.linalg.inv(factor * np.sign(np.diag(factor))[:, None])
        roughness, axes = np.linalg.eigh(
            inverse[count:, count:].T @ penalty @ inverse[count:, count:]
        )
        roughness = np.maximum(roughness, 1e-14 * roughness[-1])
        combined = np.hstack([inverse[:, 1:count], inverse[:, count:] @ axes])
        self.loadings = np.vstack([combined[:count], wiggles @ combined[count:]])
        first_knot = self._columns(self.knots[:1])[0]
        self.loadings[:, count - 1 :] *= np.copysign(1.0, first_knot[count - 1 :])
        self.roughness = np.append(np.zeros(count - 1), roughness * (1 / roughness).sum())

    def memorize_finish(self) -> None:
        pass

    def _columns(self, points: np.ndarray) -> np.ndarray:
        straight = self._straight(points)
        count = straight.shape[1]
        return straight @ self.loadings[:count] + self._of_knots(points, self.loadings[count:])

    def transform(self, x: Any, z: Any = None, **options: Any) -> np.ndarray:
        points = np.column_stack([x] if z is None else [x, z])
        return self._columns((points - self.shift) / self.scale)
