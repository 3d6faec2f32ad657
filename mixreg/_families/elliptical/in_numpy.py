"""Gaussian and t laws of several responses in NumPy, for rows that may lack some of them.

A row's log density is h(distance, stretch, df) less half the log determinant of the covariance of
the responses that it has. Rows that lack the same responses share that matrix.
"""

from collections.abc import Callable
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._likelihood.buffers import LLF, PRODUCTS
from ..._likelihood.terms import LinearTerm, RowTerms, UnitSums, UnitTerms, by_differences, chained
from ..._model.conditioning import Conditioning
from ..._model.layout import Parameters
from ..._model.sample import Sample

if TYPE_CHECKING:
    from ..gaussian import Gaussian

_STEP = 1e-4  # in the entries of theta, for the derivatives of a covariance


def patterns_of(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct masks of responses that rows have, and each row's among them."""
    present = ~np.isnan(y)
    keys = present @ (1 << np.arange(y.shape[1], dtype=np.int64))
    _, firsts, codes = np.unique(keys, return_index=True, return_inverse=True)
    return present[firsts], codes


def precisions_of(covariances: np.ndarray, patterns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(k, patterns, p, p), with zeros for the responses that are lacking; and log determinants."""
    both = patterns[:, None] & patterns[:, :, None]
    padded = np.where(both, covariances[:, None], np.eye(patterns.shape[1]))
    signs, logs = np.linalg.slogdet(padded)
    padded[~(signs > 0)] = np.eye(patterns.shape[1])
    return np.linalg.inv(padded) * both, np.where(signs > 0, logs, np.nan)


class EllipticalEvaluator:
    """It asks the family for its covariances alone, and so serves every structure."""

    def __init__(self, family: "Gaussian", sample: Sample, conditioning: Conditioning) -> None:
        from scipy.sparse import csr_array

        self.family = family
        self.conditioning = conditioning
        self.units = UnitSums(sample)
        layout = self.layout = family.layout(1)
        bases = conditioning.bases
        places = np.arange(layout.gate.start)
        self.x = np.linalg.solve(bases.mean.T, sample.x.T)
        self.v = np.linalg.solve(bases.variance.T, (sample.v - bases.variance_centre).T)
        self.y = np.nan_to_num(sample.y - sample.x @ conditioning.pilot - sample.offset)
        self.patterns, self.codes = patterns_of(sample.y)
        self.counts = self.patterns.sum(axis=1)[self.codes]
        rows = np.arange(len(sample))
        self.by_pattern = csr_array((np.ones(len(rows)), (self.codes, rows)))
        self.means, self.slopes, self.df = (places[layout[n]] for n in ("mean", "variance", "df"))
        self.shapes = np.setdiff1d(places, [*self.means, *self.slopes, *self.df])

    def _covariances(self, theta: np.ndarray, moves: np.ndarray) -> np.ndarray:
        """(k, moves, p, p), where the variance covariates have their mean."""
        moved = np.zeros((len(theta), len(moves), self.layout.width))
        moved[..., self.shapes] = theta[:, None, self.shapes] + _STEP * moves
        matrix = self.layout.rows_to_user(moved.reshape(-1, self.layout.width), self.conditioning)
        found = self.family.covariances(Parameters(self.layout, matrix))
        return found.reshape(*moved.shape[:2], *found.shape[1:])

    def _log_density(self, moved: list[np.ndarray], points: int) -> np.ndarray:
        distance, log_stretch, *log_df = moved
        logs = self.family.log_kernel(
            distance * np.exp(-log_stretch), self.counts, *map(np.exp, log_df)
        )
        return logs - self.counts * log_stretch / 2

    def __call__(self, theta: np.ndarray, level: int) -> UnitTerms:
        k = len(theta)
        p = self.layout.p
        spread = self.conditioning.spread
        unit = np.eye(len(self.shapes))[: len(self.shapes) * (level != LLF)]
        moved = self._covariances(theta, np.vstack([np.zeros(len(self.shapes)), unit, -unit]))
        precisions, sizes = precisions_of(moved[:, 0], self.patterns)
        residuals = (
            self.y - (theta[:, self.means].reshape(k, p, -1) @ self.x).swapaxes(1, 2) @ spread
        )
        weighted = np.einsum("knab,knb->kna", precisions[:, self.codes], residuals)
        distance = (weighted * residuals).sum(axis=2)
        predictors = [distance, theta[:, self.slopes] @ self.v, *[theta[:, self.df]] * len(self.df)]
        units = [distance + 1e-2, *[1.0] * (len(predictors) - 1)]
        rows = by_differences(self._log_density, predictors, units, level)
        rows = rows._replace(logs=np.fmax(rows.logs - sizes[:, self.codes] / 2, -1e100))
        if level == LLF:
            return UnitTerms(self.units.total(rows.logs))

        above, below = np.split(moved[:, 1:], 2, axis=1)
        rates = ((above - below) / (2 * _STEP)).reshape(k, len(unit), p * p)
        squares = (weighted[..., None] * weighted[:, :, None]).reshape(k, -1, p * p)
        by_mean = ((weighted @ spread.T).swapaxes(1, 2)[:, :, None] * self.x).reshape(
            k, -1, len(self.y)
        )
        design = np.concatenate([-2 * by_mean, -rates @ squares.swapaxes(1, 2)], axis=1)
        of_size = (rates @ precisions.reshape(k, -1, p * p).swapaxes(1, 2))[..., self.codes]
        terms = [LinearTerm(0, np.append(self.means, self.shapes), design)]
        terms += [LinearTerm(1, self.slopes, self.v)]
        terms += [LinearTerm(2, self.df, np.ones((1, len(self.y))))] * len(self.df)
        terms += [LinearTerm(len(predictors), self.shapes, of_size)]
        metric = {key: bend for key, bend in (rows.metric or {}).items() if key != (0, 0)}
        scores = [*rows.scores, np.full_like(distance, -0.5)]
        found = chained(
            RowTerms(rows.logs, scores, metric, rows.curvature), terms, self.units, theta.shape[1]
        )

        def curvatures(weights: np.ndarray) -> np.ndarray:
            sums, row_weights = found.curvatures(weights), self.units.row_weights(weights)  # type: ignore[misc]
            second = self._second_rates(theta, moved) if level & PRODUCTS else None
            for j in range(k):
                each = (
                    row_weights[j],
                    -2 * row_weights[j] * rows.scores[0][j],
                    weighted[j],
                    precisions[j],
                    rates[j],
                )
                self._add_bends(sums[:, j], each, second and (lambda g, j=j: second(j, g)))
            return sums

        return found._replace(curvatures=curvatures)

    def _second_rates(self, theta: np.ndarray, moved: np.ndarray) -> Callable[..., np.ndarray]:
        """The second derivatives of a component's covariance, summed against a matrix."""
        count = len(self.shapes)
        first, second = np.array(list(combinations(range(count), 2)), dtype=int).reshape(-1, 2).T
        both = np.eye(count)[first] + np.eye(count)[second]
        pairs = self._covariances(theta, np.vstack([both, -both]))

        def against(k: int, matrix: np.ndarray) -> np.ndarray:
            singles, doubles = (
                ((shifted - moved[k, 0]) * matrix).sum(axis=(1, 2)).reshape(2, -1).sum(axis=0)
                for shifted in (moved[k, 1:], pairs[k])
            )
            bends = np.diag(singles)
            bends[first, second] = bends[second, first] = (
                doubles - singles[first] - singles[second]
            ) / 2
            return bends / _STEP**2

        return against

    def _add_bends(self, sums: np.ndarray, component: tuple[np.ndarray, ...], second: Any) -> None:
        """To one component's metric and information: what is not linear in the predictors."""
        weights, pressed, weighted, precisions, rates = (
            component  # `pressed` weighs half the distance
        )
        d = len(self.x)
        p = self.layout.p
        spread = self.conditioning.spread
        both = np.hstack([self.x.T, weighted])
        products = self.by_pattern @ (
            pressed[:, None, None] * both[:, None] * both[..., None]
        ).reshape(len(both), -1)
        products = products.reshape(-1, d + p, d + p)
        counts = self.by_pattern @ weights

        def crossed(left: np.ndarray, right: np.ndarray) -> np.ndarray:
            """The sum over the patterns of their Kronecker products."""
            summed = np.tensordot(left, right, (0, 0)).swapaxes(1, 2)
            return summed.reshape(left.shape[1] * right.shape[1], -1)

        means = np.ix_(self.means, self.means)
        shapes = np.ix_(self.shapes, self.shapes)
        expected = rates @ crossed(precisions * counts[:, None, None], precisions) @ rates.T / 2
        sums[:, means[0], means[1]] += crossed(spread @ precisions @ spread.T, products[:, :d, :d])
        sums[0][shapes] += expected
        if second is None:
            return
        mixed = crossed(spread @ precisions, products[:, :d, d:]) @ rates.T
        sums[1][np.ix_(self.means, self.shapes)] += mixed
        sums[1][np.ix_(self.shapes, self.means)] += mixed.T
        sums[1][shapes] += rates @ crossed(precisions, products[:, d:, d:]) @ rates.T - expected
        sums[1][shapes] += (
            second(np.tensordot(counts, precisions, 1) - products[:, d:, d:].sum(axis=0)) / 2
        )
