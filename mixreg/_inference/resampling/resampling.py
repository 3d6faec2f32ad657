"""Refits on resampled or simulated rows. They index designs that were built once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ..._families import family_of
from ..._fitting.fit import strategy_of
from ..._fitting.search.concluding import Fit
from ..._fitting.search.settings import SearchSettings
from ..._fitting.sweep import Sweep
from ..._mixtures.fixed import NO_PLACE
from ..._model.layout import Parameters
from ..._model.sample import Sample
from ..._model.specification import Specification
from ..._rows.setup import Setup
from ..._support.checks import entropy_of, resample_count
from ..._support.parallel import WorkerPool, run_tasks, working
from ..._support.types import Seed
from ...exceptions import FitError
from ..fitted.recursion import Recursion, lagged_responses

_TASK_SIZE = 5


def _run_some(
    replicate: Callable[[np.random.Generator, WorkerPool], Any],
    entropy: int,
    numbers: range,
    pool: WorkerPool,
) -> list[Any]:
    outcomes = []
    for number in numbers:
        try:
            outcomes.append(replicate(np.random.default_rng([entropy, number, 1]), pool))
        except (FitError, np.linalg.LinAlgError):
            outcomes.append(None)
        pool.advance()
    return outcomes


@dataclass(frozen=True)
class Resampling:
    """How many replicates to run, and where."""

    count: int
    entropy: int
    n_jobs: int | None
    progress: bool | None

    @classmethod
    def checked(cls, n_boot: Any, seed: Seed, n_jobs: int | None, progress: bool | None) -> Self:
        return cls(resample_count(n_boot, "n_boot"), entropy_of(seed), n_jobs, progress)

    def run(self, replicate: Callable[[np.random.Generator, WorkerPool], Any]) -> list[Any]:
        """The outcomes of the replicates that succeed. Each has its own random stream."""
        count = self.count
        tasks = [range(at, min(at + _TASK_SIZE, count)) for at in range(0, count, _TASK_SIZE)]
        with working(self.n_jobs, self.progress, "Resampling", count) as pool:
            done = run_tasks(partial(_run_some, replicate, self.entropy), tasks, pool, self.n_jobs)
        outcomes = [outcome for some in done for outcome in some if outcome is not None]
        if len(outcomes) < 2:
            raise FitError(
                f"Only {len(outcomes)} of {count} resamples gave a sound, converged fit. Use fewer "
                "components."
            )
        return outcomes


def drawn_copies(
    sample: Sample, clusters: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """How often each unit occurs in a resample, which keeps clusters whole."""
    counts = sample.unit_copies
    if clusters is None:
        return rng.multinomial(round(counts.sum()), counts / counts.sum())
    total = clusters.max() + 1
    return counts * np.bincount(rng.integers(total, size=total), minlength=total)[clusters]


def recursion_of(setup: Setup) -> Recursion | None:
    """Where the response is lagged."""
    if not lagged_responses(setup.recipes):
        return None
    return Recursion(setup.recipes, setup.designs.training.rows, setup.sample)


def simulated(
    sample: Sample,
    parameters: Parameters,
    rng: np.random.Generator,
    recursion: Recursion | None = None,
) -> Sample:
    """The same covariates with responses drawn from the model, and with their lags."""
    sample = sample.expanded()
    family = family_of(parameters.layout.specification)
    if family.specification.noise:
        raise ValueError(NO_PLACE)
    if recursion is not None:
        drawn = recursion.drawn(parameters, rng)[1]
        columns = {name: drawn.columns[name] for name in sample.columns}
        return replace(drawn, columns=columns)
    return family.recorded(sample, family.simulate(parameters, sample, rng)[1])


@dataclass(frozen=True)
class Bootstrap:
    """One replicate climbs from the original fit, so that it follows the same optimum."""

    sample: Sample
    specification: Specification
    fit: Fit
    parametric: bool
    clusters: np.ndarray | None
    recursion: Recursion | None = None

    def __call__(self, rng: np.random.Generator, pool: WorkerPool) -> np.ndarray | None:
        fit = self.fit
        sample = (
            simulated(self.sample, fit.parameters, rng, self.recursion)
            if self.parametric
            else self.sample.with_units(drawn_copies(self.sample, self.clusters, rng))
        )
        model = self.specification
        parameters = strategy_of(model).refitted(fit, model, self.sample, sample, pool)
        return None if parameters is None else parameters.flat()


@dataclass(frozen=True)
class LikelihoodRatio:
    """Twice the gain from K to K + 1, by the same search on real and on simulated rows."""

    sweep: Sweep
    null: Parameters | None = None
    recursion: Recursion | None = None

    def fits(self, sample: Sample, settings: SearchSettings, pool: WorkerPool) -> tuple[Fit, Fit]:
        smaller, larger = replace(self.sweep, sample=sample, settings=settings).run(pool)[0][-2:]
        if isinstance(smaller, str) or isinstance(larger, str):
            raise FitError(smaller if isinstance(smaller, str) else larger)
        return smaller, larger

    def __call__(self, rng: np.random.Generator, pool: WorkerPool) -> float:
        assert self.null is not None
        settings = replace(self.sweep.settings, entropy=int(rng.integers(2**63)))
        sample = simulated(self.sweep.sample, self.null, rng, self.recursion)
        smaller, larger = self.fits(sample, settings, pool)
        return 2 * (larger.llf - smaller.llf)
