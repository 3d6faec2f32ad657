"""Refits on resampled or simulated rows. They index designs that were built once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ..._families import family_of
from ..._fitting.engine.candidates import Optimum
from ..._fitting.engine.rows import TiledRows
from ..._fitting.partition.spatial import Alternation
from ..._fitting.search.constraints import restricted
from ..._fitting.search.fit import Fit, matching_order
from ..._fitting.search.problem import Problem
from ..._fitting.search.regularity import reported_optimum
from ..._fitting.search.search import resume
from ..._fitting.search.settings import SearchSettings
from ..._fitting.sweep import Sweep
from ..._laws.fixed import NO_PLACE
from ..._likelihood.model.cells import Piecewise
from ..._likelihood.model.conditioning import Bases
from ..._likelihood.model.layout import Parameters
from ..._likelihood.model.sample import Sample
from ..._likelihood.model.specification import Specification
from ..._support.checks import entropy_of, resample_count
from ..._support.parallel import WorkerPool, run_tasks, working
from ...exceptions import FitError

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
    def checked(cls, n_boot: Any, seed: Any, n_jobs: int | None, progress: bool | None) -> Self:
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


def simulated(sample: Sample, parameters: Parameters, rng: np.random.Generator) -> Sample:
    """The same covariates with responses drawn from the model."""
    sample = sample.expanded()
    family = family_of(parameters.layout.specification)
    mixtures = family.mixtures(parameters, sample)
    if family.specification.noise:
        raise ValueError(NO_PLACE)
    components = sample.by_row(mixtures.draw_components(rng, 1)[0, sample.leaders])
    return family.observed(sample, family.group_draws(parameters, sample, components, rng))


@dataclass(frozen=True)
class Bootstrap:
    """One replicate climbs from the original fit, so that it follows the same optimum."""

    sample: Sample
    specification: Specification
    fit: Fit
    parametric: bool
    clusters: np.ndarray | None

    def _in_cells(self, sample: Sample, fitted: Piecewise, pool: WorkerPool) -> np.ndarray | None:
        """The partition stays, and holds each component to its place. The gates are refitted."""
        whole = Bases.of(self.sample)
        bases = replace(
            self.fit.conditioning.bases, gate=whole.gate, gate_constant=whole.gate_constant
        )
        data = TiledRows(
            sample,
            self.specification,
            pool,
            conditioning=replace(self.fit.conditioning, bases=bases),
        )
        alternation = Alternation(
            Problem(data, SearchSettings(0), pool), data, fitted.layout.k, fitted.tree.box
        )
        alternation.engine.resume(fitted)
        found = alternation.settled(self.fit)
        if not found or not found.optimum.converged or found.optimum.collapsed.any():
            return None
        return alternation.engine.parameters(found.optimum.theta).flat()

    def __call__(self, rng: np.random.Generator, pool: WorkerPool) -> np.ndarray | None:
        fit = self.fit
        sample = (
            simulated(self.sample, fit.parameters, rng)
            if self.parametric
            else self.sample.with_units(drawn_copies(self.sample, self.clusters, rng))
        )
        if isinstance(fit.parameters, Piecewise) and fit.parameters.divided:
            return self._in_cells(sample, fit.parameters, pool)
        data = TiledRows(sample, self.specification, pool, conditioning=fit.conditioning)
        problem = Problem(data, SearchSettings(0), pool)
        engine = problem.engine(len(fit.theta))
        if fit.restrictions is None:
            best: Optimum | None = resume(problem, fit.theta).best
        else:
            best = restricted(engine, problem.rule, fit.restrictions, fit.theta, fit.floors)
        if best is None or not best.converged or best.collapsed.any():
            return None
        best = reported_optimum(engine, problem.rule, best, fit.restrictions)[1]
        parameters = engine.layout.to_parameters(best.theta, fit.conditioning)
        if fit.restrictions is not None:  # which fix the components' numbers
            return parameters.flat()
        return parameters.reordered(matching_order(engine, fit.theta, best.theta)).flat()


@dataclass(frozen=True)
class LikelihoodRatio:
    """Twice the gain from K to K + 1, by the same search on real and on simulated rows."""

    sweep: Sweep
    null: Parameters | None = None

    def fits(self, sample: Sample, settings: SearchSettings, pool: WorkerPool) -> tuple[Fit, Fit]:
        smaller, larger = replace(self.sweep, sample=sample, settings=settings).run(pool)[0][-2:]
        if isinstance(smaller, str) or isinstance(larger, str):
            raise FitError(smaller if isinstance(smaller, str) else larger)
        return smaller, larger

    def __call__(self, rng: np.random.Generator, pool: WorkerPool) -> float:
        assert self.null is not None
        settings = replace(self.sweep.settings, entropy=int(rng.integers(2**63)))
        smaller, larger = self.fits(simulated(self.sweep.sample, self.null, rng), settings, pool)
        return 2 * (larger.llf - smaller.llf)
