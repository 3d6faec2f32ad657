"""What fitting does differently for one kind of membership. This is the logit's way."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ..._model.layout import Parameters
from ..._model.sample import Sample
from ..._model.specification import Specification
from ..._support.parallel import WorkerPool
from ...exceptions import FitError
from ..engine.candidates import Optimum
from ..engine.engine import Engine
from ..engine.rows import TiledRows
from .concluding import Fit, concluded, matching_order
from .constraints import restricted
from .problem import Problem
from .regularity import reported_optimum
from .search import Outcome, resume
from .settings import SearchSettings


def _concluded(problem: Problem, outcome: Outcome | FitError) -> Fit | str:
    try:
        return concluded(problem, outcome) if isinstance(outcome, Outcome) else str(outcome)
    except (FitError, np.linalg.LinAlgError) as error:
        return str(error)


class Strategy:
    """Every strategy starts from the search with a logit gate.

    Attributes
    ----------
    goes_further : bool
        Whether that search only gives starts, and most of the work is in `concluded`.
    """

    goes_further = False

    def concluded(
        self, problem: Problem, outcomes: Sequence[Outcome | FitError], *, more_starts: bool
    ) -> list[Fit | str]:
        """A fit for each outcome, or the reason why there is none."""
        return problem.together([partial(_concluded, problem, outcome) for outcome in outcomes])

    def engine(self, data: TiledRows, sample: Sample, fitted: Parameters) -> Engine:
        """For the errors of a fit. `sample` is the rows of `data` before any merging."""
        return Engine(data, fitted.layout.k, WorkerPool())

    def refitted(
        self, fit: Fit, model: Specification, whole: Sample, resample: Sample, pool: WorkerPool
    ) -> Parameters | None:
        """On a resample of the `whole`, by a climb from the fit; None if that is not sound."""
        data = TiledRows(resample, model, pool, conditioning=fit.conditioning)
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
            return parameters
        return parameters.reordered(matching_order(engine, fit.theta, best.theta))
