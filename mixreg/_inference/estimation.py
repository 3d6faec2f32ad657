"""One model, from the arguments of `fit` to its estimate."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from .._fitting.constraints import Restrictions, constrained
from .._fitting.fit import describe
from .._fitting.problem import Problem
from .._fitting.search import Outcome, from_labels, resume, search
from .._fitting.settings import SearchSettings
from .._fitting.setup import Model
from .._fitting.spatial import partitioned
from .._support.caller import warn, warn_of_no_effect
from .._support.facade import wrap
from .._support.parallel import working
from ..exceptions import DataWarning, FitError
from .covariance import CovarianceType
from .estimate import Estimate, Source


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
    doubts = setup.outlier_doubts(problem.data.outliers)
    estimate = Estimate.of(Source(public, setup, fit, settings, kind), doubts)
    warn(DataWarning, *doubts)
    estimate.facts.warn()
    return estimate
