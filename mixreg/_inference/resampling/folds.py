"""Cross-validation's folds, and the log density of the rows that each holds out."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ..._families import family_of
from ..._fitting.engine.engine import Engine
from ..._fitting.engine.rows import TiledRows
from ..._fitting.fit import fit
from ..._fitting.search.concluding import Fit
from ..._fitting.search.problem import Problem
from ..._fitting.sweep import Sweep
from ..._model.conditioning import Bases, triangular_factor
from ..._model.layout import Parameters
from ..._model.sample import Sample
from ..._support.parallel import WorkerPool


def fold_counts(sample: Sample, folds: int, entropy: int) -> np.ndarray:
    """(folds, units): how many copies of each unit each fold holds out."""
    rng = np.random.default_rng([entropy, 0, 2])
    counts = sample.unit_copies.astype(np.int64)
    if counts.max() > 1:
        return rng.multinomial(counts, np.full(folds, 1 / folds)).T
    return (rng.permutation(len(counts)) % folds == np.arange(folds)[:, None]).astype(np.int8)


def _smallest_effects(whole: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Takes coefficients to those with the smallest effects that agree on the `seen` rows."""
    inverse = np.linalg.inv(triangular_factor(whole))
    _, sizes, axes = np.linalg.svd(triangular_factor(seen) @ inverse)
    unseen = inverse @ axes[sizes < 1e-7].T
    spreads = whole.std(axis=0)
    return np.eye(len(spreads)) - unseen @ np.linalg.pinv(spreads[:, None] * unseen) * spreads


class _Neutraliser:
    """A level that is wholly held out gets no effect, in place of whatever its start had."""

    def __init__(self, sample: Sample, training: Sample) -> None:
        designs = [(s.x, s.z, np.hstack([np.ones((len(s), 1)), s.v])) for s in (sample, training)]
        self.mean, self.gate, self.variance = map(_smallest_effects, *designs)

    def __call__(self, fitted: Parameters) -> Parameters:
        blocks = {name: fitted[name] for name in fitted.layout.blocks}
        blocks |= {"mean": self.mean @ blocks["mean"], "gate": blocks["gate"] @ self.gate.T}
        if fitted.layout.r:
            shifts = blocks["variance"] @ self.variance[:, 1:].T
            covariance = blocks["covariance"] * np.exp(shifts[:, :1, None])
            blocks |= {"covariance": covariance, "variance": shifts[:, 1:]}
        return fitted.layout.from_blocks(blocks)


def held_out(task: tuple[Sweep, np.ndarray], pool: WorkerPool) -> Sequence[tuple[float, float]]:
    """For each K, the sum and the sum of squares of the held-out units' log densities."""
    sweep, left_out = task
    sample = sweep.sample
    if not left_out.any():
        return [(0.0, 0.0)] * len(sweep.ks)
    # The bases of all rows keep a design usable when a rare level is wholly held out.
    training = sample.with_units(sample.unit_copies - left_out)
    data = TiledRows(training, sweep.specification, pool, Bases.of(sample))
    testing = sample.with_units(left_out)
    neutral = _Neutraliser(sample, training)
    tested = data.like(testing, pool)
    sums = []
    for k, found in zip(sweep.ks, fit(Problem(data, sweep.settings, pool), sweep.ks), strict=True):
        values = np.full(testing.unit_count, np.nan)
        if isinstance(found, Fit) and not found.parameters.holds_gate:
            values = (
                family_of(found.parameters.layout.specification)
                .mix(found.parameters, testing)
                .loglikes
            )
        elif isinstance(found, Fit):
            with suppress(np.linalg.LinAlgError):  # a covariance that has collapsed altogether
                theta = found.parameters.layout.to_theta(
                    neutral(found.parameters), data.conditioning
                )
                values = Engine(tested, k, pool).unit_loglikes(theta, testing)
        sums.append((testing.unit_counts @ values, testing.unit_counts @ values**2))
    return sums
