"""The units in which the engine works.

Designs become orthonormal and responses become residuals of one robust regression, on a robust
scale. A family with a link gives a working response on that link's scale. This makes the fit
independent of units and safe with badly scaled columns.
"""

from dataclasses import dataclass, field

import numpy as np

from .sample import Sample
from .specification import Specification

_QR_ROWS = 8192  # factorised at a time, to stay in the cache
_PILOT_ROWS = 20_000  # enough for a regression that only sets the units
_TRIMMING_ROUNDS = 6
_TYPICAL_LEVEL = 0.9  # the quantile of the absolute residuals that counts as their size
_GROSS = 8.0  # times that size: a row beyond it is left out of the pilot regression
_FLOAT_ERROR = 1e-13  # relative error of a residual, after the sums that give it


def triangular_factor(design: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """R with a non-negative diagonal and R'R = the weighted mean of the rows' products."""
    rows, columns = design.shape
    step = max(_QR_ROWS, 8 * columns)
    factor = np.zeros((columns, columns))
    for start in range(0, rows if columns else 0, step):
        block = design[start : start + step]
        if weights is not None:
            block = block * np.sqrt(weights[start : start + step, None])
        stacked = np.empty((columns + len(block), columns), order="F")
        stacked[:columns], stacked[columns:] = factor, block
        factor = np.asarray(np.linalg.qr(stacked, mode="r"))
    signs = np.where(np.diag(factor) < 0, -1.0, 1.0)
    return signs[:, None] * factor / np.sqrt(rows if weights is None else weights.sum())


@dataclass(frozen=True)
class Bases:
    """Triangular factors that make the designs orthonormal. Resamples keep those of all rows."""

    mean: np.ndarray
    gate: np.ndarray
    variance: np.ndarray
    variance_centre: np.ndarray
    gate_constant: np.ndarray  # the conditioned gate coefficients closest to the constant 1
    random: np.ndarray
    zeros: np.ndarray
    transition: np.ndarray = field(default_factory=lambda: np.eye(0))
    transition_constant: np.ndarray = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def of(cls, sample: Sample) -> "Bases":
        mean = triangular_factor(sample.x, sample.weights)
        unit_weights = sample.weights if sample.rows_are_units else None
        z = sample.z[sample.leaders]
        same = sample.z is sample.x and sample.rows_are_units
        gate = mean if same else triangular_factor(z, unit_weights)
        centre = _mean(sample.v, sample.weights)
        variance = triangular_factor(sample.v - centre, sample.weights)
        random = triangular_factor(sample.columns.get("random", sample.v[:, :0]), sample.weights)
        zeros = np.eye(1)
        if "zeros" in sample.columns:
            zeros = triangular_factor(sample.columns["zeros"], sample.weights)
        constant = np.linalg.solve(gate.T, _mean(z, unit_weights))
        moves = sample.columns.get("transition", sample.v[:, :0])
        transition = triangular_factor(moves, sample.weights)
        of_moves = np.linalg.solve(transition.T, _mean(moves, sample.weights))
        return cls(mean, gate, variance, centre, constant, random, zeros, transition, of_moves)


def _mean(design: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    if weights is None:
        return np.einsum("ij->j", design) / len(design)
    return weights @ design / weights.sum()


def _quantile(values: np.ndarray, weights: np.ndarray, level: float) -> float:
    order = np.argsort(values)
    cumulated = np.cumsum(weights[order])
    return float(values[order[np.searchsorted(cumulated, level * cumulated[-1])]])


def _robust_regression(
    design: np.ndarray, y: np.ndarray, weights: np.ndarray, resolution: float
) -> tuple[np.ndarray, float]:
    """Least squares without the gross outliers, and the scale of its residuals."""
    keep = np.ones(len(y), dtype=bool)
    for _ in range(_TRIMMING_ROUNDS):
        root = np.sqrt(weights * keep)
        coefficients = np.linalg.lstsq(design * root[:, None], y * root, rcond=1e-10)[0]
        size = np.abs(y - design @ coefficients)
        typical = _quantile(size, weights, _TYPICAL_LEVEL)
        kept = size <= _GROSS * typical
        if typical <= resolution or (kept == keep).all():
            break
        keep = kept
    # Where most rows lie exactly on the regression, the scale has to come from elsewhere.
    for deviations in (size * keep, size, y - np.average(y, weights=weights), y):
        largest = np.abs(deviations).max()
        if largest > resolution:
            mean_square = np.average((deviations / largest) ** 2, weights=weights)
            return coefficients, float(largest * np.sqrt(mean_square))
    return coefficients, 1.0


@dataclass(frozen=True)
class Conditioning:
    """Working y = x @ pilot + conditioned y @ spread, and x = conditioned x @ bases.mean."""

    bases: Bases
    pilot: np.ndarray  # (d, p)
    spread: np.ndarray  # (p, p), upper triangular
    resolution: np.ndarray  # per response, the size of floating-point error in a residual
    grid: np.ndarray  # per response, the step to which it was recorded, or 0
    relative_spread: float = 0.0  # that of the logarithms, where the link is another
    parts: tuple["Conditioning", ...] = ()  # in a model of several laws, each one's own

    @classmethod
    def of(cls, sample: Sample, specification: Specification, bases: Bases) -> "Conditioning":
        """`sample.y` must be the working response."""
        rows: np.ndarray | slice = slice(None)
        if len(sample) > _PILOT_ROWS:  # at random: a stride could fall in step with the rows
            rows = np.random.default_rng(0).integers(len(sample), size=_PILOT_ROWS)
        y = sample.y[rows]
        weights = sample.counts[rows]
        inverse = np.linalg.inv(bases.mean)
        x = sample.x[rows] @ inverse
        p, d = specification.p, specification.d
        pilot = np.zeros((d, p))
        spread = np.zeros((p, p))
        resolution = np.zeros(p)
        grid = np.zeros(p)
        done = np.zeros((len(y), p))
        for j in range(p):
            values = np.unique(y[:, j])
            if 1 < len(values) < max(weights.sum(), len(y)):
                grid[j] = np.diff(values).min()
            resolution[j] = _FLOAT_ERROR * _quantile(np.abs(y[:, j]), weights, _TYPICAL_LEVEL)
            design = np.hstack([x, done[:, : j * specification.full]])
            coefficients, spread[j, j] = _robust_regression(design, y[:, j], weights, resolution[j])
            pilot[:, j] = inverse @ coefficients[:d]
            spread[: j * specification.full, j] = coefficients[d:]
            done[:, j] = (y[:, j] - design @ coefficients) / spread[j, j]
            summands = np.abs(sample.x[rows]) @ np.abs(pilot[:, j])
            resolution[j] = max(
                resolution[j], _FLOAT_ERROR / 10 * _quantile(summands, weights, _TYPICAL_LEVEL)
            )
        if (
            specification.spherical or specification.spectral
        ):  # a scale for each response would change the model
            spread = np.eye(p) * np.sqrt(np.mean(np.diag(spread) ** 2))
        return cls(bases, pilot, spread, resolution, grid)

    @classmethod
    def unit(cls, specification: Specification) -> "Conditioning":
        """The user's own units."""
        d, p, q, r, m = (getattr(specification, width) for width in "dpqrm")
        zeros = np.eye(specification.predictors.zeros)
        bases = Bases(np.eye(d), np.eye(q), np.eye(r), np.zeros(r), np.zeros(q), np.eye(m), zeros)
        return cls(bases, np.zeros((d, p)), np.eye(p), np.zeros(p), np.zeros(p))

    @property
    def log_jacobian(self) -> float:
        """What each row's log density loses on the way back to the user's units."""
        return float(np.log(np.diag(self.spread)).sum())

    def row_map(self) -> np.ndarray:
        """The matrix that takes a row (x, working y, centred v) to its conditioned form."""
        d, p = self.pilot.shape
        r = len(self.bases.variance)
        matrix = np.zeros((d + p + r, d + p + r))
        whiten = np.linalg.inv(self.spread)
        matrix[:d, :d] = np.linalg.inv(self.bases.mean)
        matrix[:d, d : d + p] = -self.pilot @ whiten
        matrix[d : d + p, d : d + p] = whiten
        matrix[d + p :, d + p :] = np.linalg.inv(self.bases.variance)
        return matrix
