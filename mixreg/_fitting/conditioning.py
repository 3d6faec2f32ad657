"""The change of units in which the engine works, and the way back.

Designs become orthonormal and responses become residuals of one robust regression, on a robust
scale. This makes the fit independent of units and safe with badly scaled columns.
"""

from dataclasses import dataclass

import numpy as np

from .._likelihood.layout import Structure
from .._likelihood.parameters import Parameters
from .sample import Sample

_ROUNDING = 1e-15
_QR_ROWS = 8192
_PILOT_ROWS = 20_000


def triangular_factor(design: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """R with a non-negative diagonal and R'R = the weighted mean of the rows' products."""
    rows, columns = design.shape
    step = max(_QR_ROWS, 8 * columns)
    factor = np.zeros((columns, columns))
    for start in range(0, rows * bool(columns), step):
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

    @classmethod
    def of(cls, sample: Sample) -> "Bases":
        mean = triangular_factor(sample.x, sample.weights)
        unit_weights = sample.weights if sample.groups is None else None
        z = sample.z[sample.leaders]
        same = sample.z is sample.x and sample.groups is None
        gate = mean if same else triangular_factor(z, unit_weights)
        centre = _mean(sample.v, sample.weights)
        variance = triangular_factor(sample.v - centre, sample.weights)
        return cls(mean, gate, variance, centre, np.linalg.solve(gate.T, _mean(z, unit_weights)))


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
    for _ in range(6):
        root = np.sqrt(weights * keep)
        coefficients = np.linalg.lstsq(design * root[:, None], y * root, rcond=1e-10)[0]
        size = np.abs(y - design @ coefficients)
        typical = _quantile(size, weights, 0.9)
        kept = size <= 8 * typical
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


def _definite(covariances: np.ndarray) -> np.ndarray:
    """With the diagonal raised where a correlation is so near one that rounding passes it."""
    p = covariances.shape[1]
    with np.errstate(all="ignore"):
        scales = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))
        correlations = covariances / scales[:, None] / scales[:, :, None]
    if p == 1 or not np.isfinite(correlations).all():
        return covariances
    shortfall = np.maximum(p * _ROUNDING - np.linalg.eigvalsh(correlations)[:, 0], 0.0)
    return covariances * (1 + shortfall[:, None, None] * np.eye(p))


@dataclass(frozen=True)
class Conditioning:
    """y = x @ pilot + conditioned y @ spread, and x = conditioned x @ bases.mean."""

    structure: Structure
    bases: Bases
    pilot: np.ndarray  # (d, p)
    spread: np.ndarray  # (p, p), upper triangular
    resolution: np.ndarray  # per response, the size of floating-point error in a residual
    grid: np.ndarray  # per response, the step to which it was recorded, or 0

    @classmethod
    def of(cls, sample: Sample, structure: Structure, bases: Bases) -> "Conditioning":
        rows: np.ndarray | slice = slice(None)
        if len(sample) > _PILOT_ROWS:  # at random: a stride could fall in step with the rows
            rows = np.random.default_rng(0).integers(len(sample), size=_PILOT_ROWS)
        y, weights, inverse = sample.y[rows], sample.counts[rows], np.linalg.inv(bases.mean)
        x = sample.x[rows] @ inverse
        p, d = structure.p, structure.d
        pilot, spread = np.zeros((d, p)), np.zeros((p, p))
        resolution, grid, done = np.zeros(p), np.zeros(p), np.zeros((len(y), p))
        for j in range(p):
            values = np.unique(y[:, j])
            if 1 < len(values) < weights.sum():
                grid[j] = np.diff(values).min()
            resolution[j] = 1e-13 * _quantile(np.abs(y[:, j]), weights, 0.9)
            design = np.hstack([x, done[:, : j * structure.full]])
            coefficients, spread[j, j] = _robust_regression(design, y[:, j], weights, resolution[j])
            pilot[:, j] = inverse @ coefficients[:d]
            spread[: j * structure.full, j] = coefficients[d:]
            done[:, j] = (y[:, j] - design @ coefficients) / spread[j, j]
            summands = np.abs(sample.x[rows]) @ np.abs(pilot[:, j])
            resolution[j] = max(resolution[j], 1e-14 * _quantile(summands, weights, 0.9))
        if structure.spherical:  # a scale for each response would change the model
            spread = np.eye(p) * np.sqrt(np.mean(np.diag(spread) ** 2))
        return cls(structure, bases, pilot, spread, resolution, grid)

    @property
    def log_jacobian(self) -> float:
        """What each row's log density loses on the way back to the user's units."""
        return float(np.log(np.diag(self.spread)).sum())

    def row_map(self) -> np.ndarray:
        """Takes a row (x, y, centred v) to its conditioned form."""
        d, p, r = self.structure.d, self.structure.p, self.structure.r
        matrix = np.zeros((d + p + r, d + p + r))
        whiten = np.linalg.inv(self.spread)
        matrix[:d, :d] = np.linalg.inv(self.bases.mean)
        matrix[:d, d : d + p] = -self.pilot @ whiten
        matrix[d : d + p, d : d + p] = whiten
        matrix[d + p :, d + p :] = np.linalg.inv(self.bases.variance)
        return matrix

    def spreads(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's covariance at v = 0, and its variance slopes. Theta may be complex."""
        shape, p = self.structure.shape(len(theta)), self.structure.p
        unshear = np.tile(np.eye(p, dtype=theta.dtype), (shape.k, 1, 1))
        if shape.at_scale > shape.at_shear:
            unshear[:, *np.tril_indices(p, -1)] = theta[:, shape.at_shear : shape.at_scale]
            unshear = np.linalg.inv(unshear)
        slopes = theta[:, shape.at_slope : shape.at_df] @ np.linalg.inv(self.bases.variance).T
        shift = slopes @ self.bases.variance_centre
        root = self.spread.T @ unshear
        with np.errstate(over="ignore", invalid="ignore"):
            variances = np.exp(2 * theta[:, shape.at_scale : shape.at_slope] - shift[:, None])
            covariance = (root * variances[:, None, :]) @ root.transpose(0, 2, 1)
        return (covariance + covariance.transpose(0, 2, 1)) / 2, slopes

    def to_parameters(self, theta: np.ndarray) -> Parameters:
        structure, shape = self.structure, self.structure.shape(len(theta))
        mean = theta[:, : shape.at_shear].reshape(shape.k, shape.p, shape.d).transpose(0, 2, 1)
        gate = theta[:, shape.at_gate :] - theta[0, shape.at_gate :]
        df = np.full(shape.k, structure.fixed_df or np.inf)
        covariance, slopes = self.spreads(theta)
        return Parameters(
            self.pilot + np.linalg.solve(self.bases.mean, mean @ self.spread),
            np.linalg.solve(self.bases.gate, gate.T).T + 0.0,
            _definite(covariance),
            slopes,
            np.exp(theta[:, shape.at_df]) if structure.estimates_df else df,
        )

    def to_theta(self, parameters: Parameters) -> np.ndarray:
        """Raises LinAlgError unless the covariances are positive definite."""
        shape = self.structure.shape(len(parameters.mean))
        whiten = np.linalg.inv(self.spread)
        theta = np.zeros((shape.k, shape.width))
        mean = self.bases.mean @ (parameters.mean - self.pilot) @ whiten
        theta[:, : shape.at_shear] = mean.transpose(0, 2, 1).reshape(shape.k, -1)
        root = whiten.T @ np.linalg.cholesky(parameters.covariance)
        scales = np.diagonal(root, axis1=1, axis2=2)
        if shape.full:
            shear = np.linalg.inv(root / scales[:, None, :])
            theta[:, shape.at_shear : shape.at_scale] = shear[:, *np.tril_indices(shape.p, -1)]
        shift = parameters.variance @ self.bases.variance_centre
        theta[:, shape.at_scale : shape.at_slope] = np.log(scales) + shift[:, None] / 2
        theta[:, shape.at_slope : shape.at_df] = parameters.variance @ self.bases.variance.T
        if shape.student:
            theta[:, shape.at_df] = np.log(parameters.df)
        theta[:, shape.at_gate :] = parameters.gate @ self.bases.gate.T
        return theta
