"""Cross-validation's folds, and the log density of the rows that each holds out."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from .._fitting.conditioning import Bases, triangular_factor
from .._fitting.engine import Engine
from .._fitting.fit import Chain, Fit, sweep
from .._fitting.problem import Problem
from .._fitting.sample import Sample
from .._likelihood.parameters import Parameters
from .._parallel import Crew


def fold_counts(sample: Sample, folds: int, entropy: int) -> np.ndarray:
    """(folds, units): how many copies of each unit each fold holds out."""
    rng, counts = np.random.default_rng([entropy, 0, 2]), sample.unit_counts.astype(np.int64)
    if counts.max() > 1:
        return rng.multinomial(counts, np.full(folds, 1 / folds)).T
    return (rng.permutation(len(counts)) % folds == np.arange(folds)[:, None]).astype(np.int8)


def _smallest_effects(whole: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Takes coefficients to those with the smallest effects that agree on the `seen` rows."""
    inverse = np.linalg.inv(triangular_factor(whole))
    _, sizes, axes = np.linalg.svd(triangular_factor(seen) @ inverse)
    unseen, spreads = inverse @ axes[sizes < 1e-7].T, whole.std(axis=0)
    return np.eye(len(spreads)) - unseen @ np.linalg.pinv(spreads[:, None] * unseen) * spreads


class _Neutraliser:
    """A level that is wholly held out gets no effect, in place of whatever its start had."""

    def __init__(self, sample: Sample, training: Sample) -> None:
        designs = [(s.x, s.z, np.hstack([np.ones((len(s), 1)), s.v])) for s in (sample, training)]
        self.mean, self.gate, self.variance = map(_smallest_effects, *designs)

    def __call__(self, fitted: Parameters) -> Parameters:
        shifts = fitted.variance @ self.variance[:, 1:].T
        return replace(
            fitted,
            mean=self.mean @ fitted.mean,
            gate=fitted.gate @ self.gate.T,
            covariance=fitted.covariance * np.exp(shifts[:, :1, None]),
            variance=shifts[:, 1:],
        )


def held_out(task: tuple[Chain, np.ndarray], crew: Crew) -> Sequence[tuple[float, float]]:
    """For each K, the sum and the sum of squares of the held-out units' log densities."""
    chain, left_out = task
    sample = chain.sample
    if not left_out.any():
        return [(0.0, 0.0)] * len(chain.ks)
    # The bases of all rows keep a design usable when a rare level is wholly held out.
    training = sample.with_units(sample.unit_counts - left_out)
    problem = Problem(training, chain.specification, crew, Bases.of(sample))
    testing, neutral = sample.with_units(left_out), _Neutraliser(sample, training)
    tested, sums = problem.like(testing, crew), []
    for k, fit in zip(chain.ks, sweep(problem, chain.ks, chain.settings, crew), strict=True):
        values = np.full(testing.unit_count, np.nan)
        if isinstance(fit, Fit):
            with suppress(np.linalg.LinAlgError):  # a covariance that has collapsed altogether
                theta = problem.conditioning.to_theta(neutral(fit.parameters))
                values = Engine(tested, k, crew).unit_loglikes(theta, testing)
        sums.append((testing.unit_counts @ values, testing.unit_counts @ values**2))
    return sums
