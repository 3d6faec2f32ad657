"""One model, from the arguments of `fit` to its estimate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..._fitting.partition.spatial import partitioned
from ..._fitting.search.constraints import Restrictions, constrained
from ..._fitting.search.fit import Fit, concluded, usual_order
from ..._fitting.search.policy import Policy
from ..._fitting.search.problem import Problem
from ..._fitting.search.search import Outcome, from_labels, resume, search
from ..._fitting.search.settings import SearchSettings
from ..._fitting.setup import Model
from ..._fitting.sweep import fit_each
from ..._remote.search import RemoteProblem
from ..._remote.setup import RemoteSetup
from ..._support.caller import warn, warn_of_no_effect
from ..._support.facade import wrap
from ..._support.parallel import WorkerPool, working
from ...exceptions import DataWarning, FitError
from ..errors.covariance import CovarianceType
from .estimate import Estimate
from .source import Source

PASSES = "Passes over the rows"  # the title of a remote fit's progress


@dataclass(frozen=True)
class FitOptions:
    """The arguments of `fit`, as the user gave them."""

    seed: Any = 0
    method: str = "newton"
    init: str = "auto"
    start_params: Any = None
    start_labels: Any = None
    maxiter: int | None = None
    effort: float = 1.0
    cov_type: str | None = None
    cov_kwds: Mapping[str, Any] | None = None
    n_jobs: int | None = None
    progress: bool | None = None
    min_share: float = 0.0

    @cached_property
    def settings(self) -> SearchSettings:
        """Checked. A seed of None is drawn once."""
        return SearchSettings.checked(
            self.seed, self.method, self.init, self.effort, self.maxiter, self.min_share
        )


def _outcome(model: Model, problem: Problem, params: Any, labels: Any) -> Outcome:
    if params is None and labels is None:
        (found,) = search(problem, [model.k], Policy())
        if isinstance(found, Exception):
            raise found
        return found
    if params is not None and labels is not None:
        raise ValueError("Pass start_params or start_labels, not both.")
    settings, given = problem.settings, "start_params" if labels is None else "start_labels"
    warn_of_no_effect(
        f"{given} is the only start", init=settings.init != "auto", effort=settings.effort != 1
    )
    if labels is None:
        return resume(problem, model.start(params))
    return from_labels(problem, model.k, model.unit_labels(labels))


def remote_estimates(
    setup: RemoteSetup,
    ks: Sequence[int],
    source_of: Callable[[Fit], Source],
    search: tuple[SearchSettings, CovarianceType, np.ndarray | None],
    pool: WorkerPool,
) -> list[Estimate | str]:
    """For each K, its estimate or why there is none. `search` ends with the only start, or None."""
    (settings, _, start), rows = search, setup.rows(search[1].clusters)
    with rows.kept(setup.training.row_count, pool):
        problem = RemoteProblem(setup, settings, pool)
        fits = (
            fit_each(problem, ks) if start is None else [concluded(problem, resume(problem, start))]
        )
        notes = setup.outlier_notes(setup.outliers)
        found = [
            fit if isinstance(fit, str) else Estimate.of(source_of(fit), notes) for fit in fits
        ]
        sound = [own for own in found if isinstance(own, Estimate)]
        if sound:  # while the designs are at hand; the others' errors wait until they are asked for
            min(
                sound, key=lambda own: (own.statistics.degenerate, own.criteria["bic"])
            ).uncertainty(quiet=True)
    return found


def fitted(
    public: Any,
    model: Model,
    options: FitOptions,
    restrictions: Restrictions | None = None,
) -> Estimate:
    """`public` is what the results give as their model."""
    settings = options.settings
    settings.check_components(model.k)
    setup, starts = model.setup, (options.start_params, options.start_labels)
    kind = CovarianceType.checked(options.cov_type, options.cov_kwds, setup.designs.training)
    kind = kind.for_model(setup)
    if isinstance(setup, RemoteSetup):
        return _fitted_remotely(public, model, setup, settings, kind, options)
    with working(options.n_jobs, options.progress, "Fitting") as pool:
        problem = Problem(setup.tiled(pool), settings, pool)
        outcome = _outcome(model, problem, *starts)
        if setup.recipes.partition:
            (fit,) = partitioned(problem, [outcome], more_starts=all(own is None for own in starts))
            if isinstance(fit, str):
                raise FitError(fit)
            public = wrap(type(public), replace(model, fitted=fit.parameters))
        elif restrictions is None:
            fit = concluded(problem, outcome)
        else:
            order = None
            if all(start is None for start in starts) and not setup.specification.unlike:
                order = usual_order(problem.engine(model.k), outcome)
            outcome = constrained(problem, restrictions, outcome, order)
            fit = concluded(problem, outcome, restrictions)
    notes = setup.outlier_notes(problem.data.outliers)
    estimate = Estimate.of(Source(public, setup, fit, settings, kind), notes)
    warn(DataWarning, *(note.text() for note in notes))
    estimate.statistics.warn()
    return estimate


def _fitted_remotely(
    public: Any,
    model: Model,
    setup: RemoteSetup,
    settings: SearchSettings,
    kind: CovarianceType,
    options: FitOptions,
) -> Estimate:
    if options.start_labels is not None:
        setup.all_rows("start_labels")
    start = None if options.start_params is None else model.start(options.start_params)
    with working(options.n_jobs, options.progress, PASSES) as pool:
        (estimate,) = remote_estimates(
            setup,
            [model.k],
            lambda fit: Source(public, setup, fit, settings, kind),
            (settings, kind, start),
            pool,
        )
    if isinstance(estimate, str):
        raise FitError(estimate)
    warn(DataWarning, *(note.text() for note in setup.outlier_notes(setup.outliers)))
    estimate.statistics.warn()
    return estimate
