"""Refits on resampled or simulated rows. They index designs that were built once."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._fitting.fit import Chain, Fit
from .._fitting.problem import Problem, Specification
from .._fitting.sample import Sample
from .._fitting.search import Search
from .._fitting.settings import Settings
from .._likelihood.parameters import Parameters, flatten
from .._mixtures import Mixtures
from .._parallel import Crew, run_tasks, working
from ..exceptions import FitError

_TASK_SIZE = 5


def _run_some(
    replicate: Callable[[np.random.Generator, Crew], Any], entropy: int, numbers: range, crew: Crew
) -> list[Any]:
    outcomes = []
    for number in numbers:
        try:
            outcomes.append(replicate(np.random.default_rng([entropy, number, 1]), crew))
        except (FitError, np.linalg.LinAlgError):
            outcomes.append(None)
        crew.advance()
    return outcomes


def replicates(
    replicate: Callable[[np.random.Generator, Crew], Any],
    count: int,
    entropy: int,
    n_jobs: int | None,
    progress: bool | None,
) -> list[Any]:
    """The outcomes of the replicates that succeed. Each has its own random stream."""
    tasks = [range(first, min(first + _TASK_SIZE, count)) for first in range(0, count, _TASK_SIZE)]
    with working(n_jobs, progress, "Resampling", count) as crew:
        done = run_tasks(partial(_run_some, replicate, entropy), tasks, crew, n_jobs)
    outcomes = [outcome for some in done for outcome in some if outcome is not None]
    if len(outcomes) < 2:
        raise FitError(
            f"Only {len(outcomes)} of {count} resamples gave a sound, converged fit. Use fewer "
            "components, or set min_variance."
        )
    return outcomes


def simulated(sample: Sample, parameters: Parameters, rng: np.random.Generator) -> Sample:
    """The same covariates with responses drawn from the model."""
    sample = sample.expanded()
    mixtures = Mixtures.of(parameters, sample.x, sample.z, sample.v)
    components = sample.by_row(mixtures.draw_components(rng, 1)[0, sample.leaders])
    return replace(sample, y=mixtures.draw(components[None], rng)[0])


@dataclass(frozen=True)
class Bootstrap:
    """One replicate climbs from the original fit, so that it follows the same optimum."""

    sample: Sample
    specification: Specification
    fit: Fit
    parametric: bool
    clusters: np.ndarray | None

    def _resampled(self, rng: np.random.Generator) -> Sample:
        counts = self.sample.unit_counts
        if self.clusters is None:
            return self.sample.with_units(
                rng.multinomial(round(counts.sum()), counts / counts.sum())
            )
        total = self.clusters.max() + 1
        drawn = np.bincount(rng.integers(total, size=total), minlength=total)
        return self.sample.with_units(counts * drawn[self.clusters])

    def __call__(self, rng: np.random.Generator, crew: Crew) -> np.ndarray | None:
        from scipy.optimize import linear_sum_assignment

        fit, structure = self.fit, self.specification.structure
        sample = (
            simulated(self.sample, fit.parameters, rng) if self.parametric else self._resampled(rng)
        )
        problem = Problem(sample, self.specification, crew, conditioning=fit.conditioning)
        search = Search(problem, Settings(0), crew)
        best = search.resume(fit.theta).best
        if not best.converged or best.collapsed.any():
            return None
        # Components are matched to the original ones by the rows that they share.
        engine, weights = search.engine(len(fit.theta)), problem.table.units[:, -2].reshape(-1, 1)
        shared = (engine.posteriors(fit.theta) * weights).T @ engine.posteriors(best.theta)
        order = linear_sum_assignment(shared, maximize=True)[1]
        return flatten(structure, fit.conditioning.to_parameters(best.theta).reordered(order))


@dataclass(frozen=True)
class LikelihoodRatio:
    """Twice the gain from K to K + 1, by the same search on real and on simulated rows."""

    chain: Chain
    null: Parameters | None = None

    def fits(self, sample: Sample, settings: Settings, crew: Crew) -> tuple[Fit, Fit]:
        smaller, larger = replace(self.chain, sample=sample, settings=settings).run(crew)[0][-2:]
        if isinstance(smaller, str) or isinstance(larger, str):
            raise FitError(smaller if isinstance(smaller, str) else larger)
        return smaller, larger

    def __call__(self, rng: np.random.Generator, crew: Crew) -> float:
        assert self.null is not None
        settings = replace(self.chain.settings, entropy=int(rng.integers(2**63)))
        smaller, larger = self.fits(simulated(self.chain.sample, self.null, rng), settings, crew)
        return 2 * (larger.llf - smaller.llf)
