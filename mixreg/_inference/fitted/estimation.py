"""One model, from the arguments of `fit` to its estimate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._fitting.partition.spatial import partitioned
from ..._fitting.search.constraints import Restrictions, constrained
from ..._fitting.search.fit import Fit, describe
from ..._fitting.search.problem import Problem
from ..._fitting.search.search import Outcome, from_labels, resume, search
from ..._fitting.search.settings import SearchSettings
from ..._fitting.setup import Model
from ..._remote.search import RemoteSearch
from ..._remote.setup import RemoteSetup
from ..._support.caller import warn, warn_of_no_effect
from ..._support.facade import wrap
from ..._support.parallel import WorkerPool, working
from ...exceptions import DataWarning, FitError
from ..errors.covariance import CovarianceType
from .estimate import Estimate, Source

PASSES = "Passes over the rows"  # the title of a remote fit's progress


def _outcome(model: Model, problem: Problem, params: Any, labels: Any) -> Outcome:
    if params is None and labels is None:
        (found,) = search(problem, [model.k])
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
    searcher = RemoteSearch(setup, settings, pool)
    with rows.kept(setup.training.row_count, pool):
        fits = searcher.fits(ks) if start is None else [searcher.resumed(start)]
        warnings = setup.outlier_warnings(setup.outliers)
        found = [
            fit if isinstance(fit, str) else Estimate.of(source_of(fit), warnings) for fit in fits
        ]
        sound = [own for own in found if isinstance(own, Estimate)]
        if sound:  # while the designs are at hand; the others' errors wait until they are asked for
            min(
                sound, key=lambda own: (bool(own.statistics.collapse), own.criteria["bic"])
            ).uncertainty(quiet=True)
    return found


def fitted(
    public: Any,
    model: Model,
    arguments: Mapping[str, Any],
    restrictions: Restrictions | None = None,
) -> Estimate:
    """`public` is what the results give as their model."""
    settings = SearchSettings.checked(
        *(arguments[name] for name in ("seed", "method", "init", "effort", "maxiter"))
    )
    setup, starts = model.setup, (arguments["start_params"], arguments["start_labels"])
    kind = CovarianceType.checked(
        arguments["cov_type"], arguments["cov_kwds"], setup.designs.training
    )
    if isinstance(setup, RemoteSetup):
        return _fitted_remotely(public, model, setup, settings, kind, arguments)
    with working(arguments["n_jobs"], arguments["progress"], "Fitting") as pool:
        problem = Problem(setup.tiled(pool), settings, pool)
        outcome = _outcome(model, problem, *starts)
        if setup.recipes.partition:
            (fit,) = partitioned(problem, [outcome], more_starts=all(own is None for own in starts))
            if isinstance(fit, str):
                raise FitError(fit)
            public = wrap(type(public), replace(model, fitted=fit.parameters))
        else:
            fit = describe(problem, outcome, ordered=restrictions is None)
        if restrictions is not None:
            given = any(start is not None for start in starts)
            order = None if given else np.argsort(fit.centres[: model.k], kind="stable")
            outcome = constrained(problem, restrictions, outcome, order)
            fit = replace(describe(problem, outcome, ordered=False), restrictions=restrictions)
    warnings = setup.outlier_warnings(problem.data.outliers)
    estimate = Estimate.of(Source(public, setup, fit, settings, kind), warnings)
    warn(DataWarning, *warnings)
    estimate.statistics.warn()
    return estimate


def _fitted_remotely(
    public: Any,
    model: Model,
    setup: RemoteSetup,
    settings: SearchSettings,
    kind: CovarianceType,
    arguments: Mapping[str, Any],
) -> Estimate:
    if arguments["start_labels"] is not None:
        setup.all_rows("start_labels")
    start = None if arguments["start_params"] is None else model.start(arguments["start_params"])
    with working(arguments["n_jobs"], arguments["progress"], PASSES) as pool:
        (estimate,) = remote_estimates(
            setup,
            [model.k],
            lambda fit: Source(public, setup, fit, settings, kind),
            (settings, kind, start),
            pool,
        )
    if isinstance(estimate, str):
        raise FitError(estimate)
    warn(DataWarning, *setup.outlier_warnings(setup.outliers))
    estimate.statistics.warn()
    return estimate
