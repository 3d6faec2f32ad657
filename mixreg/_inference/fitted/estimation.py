"""One model, from the arguments of `fit` to its estimate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from ..._fitting.fit import Start, fit, strategy_of
from ..._fitting.search.constraints import Restrictions
from ..._fitting.search.settings import SearchSettings
from ..._rows.model import Model
from ..._support.caller import warn, warn_of_no_effect
from ..._support.facade import wrap
from ..._support.parallel import Workers
from ..._support.types import Seed
from ...exceptions import DataWarning, FitError
from ..errors.covariance import CovarianceType
from .estimate import Estimate
from .source import Source


@dataclass(frozen=True)
class FitOptions:
    """The arguments of `fit`, as the user gave them."""

    seed: Seed = 0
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

    @property
    def workers(self) -> Workers:
        return Workers(self.n_jobs, self.progress)

    @cached_property
    def settings(self) -> SearchSettings:
        """Checked. A seed of None is drawn once."""
        return SearchSettings.checked(
            self.seed, self.method, self.init, self.effort, self.maxiter, self.min_share
        )


def _start(model: Model, options: FitOptions) -> Start | None:
    params = options.start_params
    labels = options.start_labels
    settings = options.settings
    if params is None and labels is None:
        return None
    if params is not None and labels is not None:
        raise ValueError("Pass start_params or start_labels, not both.")
    given = "start_params" if labels is None else "start_labels"
    warn_of_no_effect(
        f"{given} is the only start", init=settings.init != "auto", effort=settings.effort != 1
    )
    return Start(model.start(params)) if labels is None else Start(labels=model.unit_labels(labels))


def fitted(
    public: Any,
    model: Model,
    options: FitOptions,
    restrictions: Restrictions | None = None,
) -> Estimate:
    """`public` is what the results give as their model."""
    settings = options.settings
    setup = model.setup
    settings.check_components(model.k)
    kind = CovarianceType.checked(options.cov_type, options.cov_kwds, setup.designs.training)
    kind = kind.for_model(setup)
    start = _start(model, options)
    with setup.problem(settings, options.workers, kind.clusters) as problem:
        (found,) = fit(problem, [model.k], start, restrictions)
        if isinstance(found, str):
            raise FitError(found)
        if strategy_of(setup.specification).goes_further:  # and so may have changed the layout
            public = wrap(type(public), replace(model, fitted=found.parameters))
        notes = setup.outlier_notes(problem.outliers)
        estimate = Estimate.of(Source(public, setup, found, settings, kind), notes)
        setup.while_at_hand(partial(estimate.uncertainty, quiet=True))
    warn(DataWarning, *(note.text() for note in notes))
    estimate.statistics.warn()
    return estimate
