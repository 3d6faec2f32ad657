"""The whole selection again, on resamples."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..._families.combinations import RESELECTION, check_options
from ..._fitting.engine.candidates import ROUGH
from ..._fitting.engine.rows import TiledRows
from ..._fitting.search.concluding import Fit, log_certainty
from ..._fitting.search.problem import Problem
from ..._fitting.search.settings import SearchSettings
from ..._fitting.starts.halving import Starts
from ..._likelihood.climbing import NEWTON
from ..._model.layout import Parameters
from ..._model.sample import Sample
from ..._support.caller import warn
from ..._support.parallel import WorkerPool
from ...exceptions import InferenceWarning
from ..fitted.density import Density
from ..resampling.resampling import Resampling, drawn_copies
from .comparison import Comparison

_CONTENDING = 25.0  # in the criterion, above its pick: such a model also climbs from
_RIVALS = 3  # so many of its other optima
_STEPS, _FAR_STEPS = 40, 6  # of a climb: for a contender, and for a model that only AIC could pick


class _Model(NamedTuple):
    position: int
    fit: Fit
    contending: bool


class Outcome(NamedTuple):
    """Of one resample."""

    picks: dict[Any, int]  # by criterion, the position of its model
    parameters: Parameters  # of the selection's own criterion's pick


@dataclass(frozen=True)
class _Replicate:
    """It holds numbers only, and can run anywhere."""

    series: Sequence[tuple[Sample, Sequence[_Model]]]  # models that share their rows and options
    clusters: np.ndarray | None
    settings: SearchSettings
    penalties: Mapping[Any, np.ndarray]  # by criterion; ICL's lacks the certainty
    criterion: Any

    def _climbed(self, problem: Problem, model: _Model) -> tuple[float, np.ndarray] | None:
        rivals = model.fit.rivals[: _RIVALS * model.contending]
        theta = np.array([model.fit.theta, *(rival for rival, _ in rivals)])
        candidates = problem.candidates(Starts.at(theta, model.fit.floors.min(axis=0)))
        candidates.climb(
            candidates.everyone, NEWTON, _STEPS if model.contending else _FAR_STEPS, ROUGH
        )
        sound = [
            optimum
            for optimum in candidates.optima(candidates.everyone)
            if not optimum.collapsed.any()
        ]
        return (sound[0].llf + problem.data.llf_shift, sound[0].theta) if sound else None

    def __call__(self, rng: np.random.Generator, pool: WorkerPool) -> Outcome | None:
        copies = drawn_copies(self.series[0][0], self.clusters, rng)
        size = len(self.penalties["bic"])
        llf = np.full(size, -np.inf)
        certainty = np.zeros(size)
        fits = {}
        for sample, models in self.series:
            first = models[0].fit
            data = TiledRows(
                sample.with_units(copies),
                first.parameters.layout.specification,
                pool,
                conditioning=first.conditioning,
            )
            problem = Problem(data, self.settings, pool)
            for model in models:
                if found := self._climbed(problem, model):
                    llf[model.position] = found[0]
                    fits[model.position] = (found[1], model.fit)
                    certainty[model.position] = log_certainty(
                        problem.engine(len(found[1])), found[1]
                    )
        if not fits:
            return None
        picks = {
            name: int(np.nanargmin(penalty - llf - certainty * (name == "icl")))
            for name, penalty in self.penalties.items()
        }
        theta, fit = fits[picks[self.criterion]]
        return Outcome(picks, fit.parameters.layout.to_parameters(theta, fit.conditioning))


@dataclass(frozen=True)
class Reselection:
    """The outcomes of the resamples that could be fitted."""

    selection: Comparison
    outcomes: Sequence[Outcome]
    failed: int

    @property
    def densities(self) -> list[Density]:
        """The pick of each."""
        fits: Any = self.selection.estimates
        return [
            replace(
                fits[outcome.picks[self.selection.criterion]].density, parameters=outcome.parameters
            )
            for outcome in self.outcomes
        ]


def reselected(selection: Comparison, resampling: Resampling) -> Reselection:
    criterion = selection.criterion
    table = selection.table
    if criterion == "cv":
        raise ValueError("A cross-validation on every resample would take too long. Select by BIC.")
    best = selection.fit_picked(criterion).with_rows("The bootstrap")
    scores = selection.scores(criterion)
    series: dict[int, tuple[Sample, list[_Model]]] = {}
    for position, estimate in enumerate(selection.estimates):
        if estimate is None or estimate.statistics.degenerate:
            continue
        source = estimate.with_rows("The bootstrap")
        check_options(source.setup.specification, [RESELECTION])
        if source.fit.restrictions is not None:
            raise ValueError(
                "A selection of constrained fits has no bootstrap. Use results.bootstrap()."
            )
        if not source.setup.sample.index.equals(best.setup.sample.index):
            raise ValueError(
                "The fits hold their rows in different orders. Pass formulas to select_model."
            )
        model = _Model(
            position, source.fit, scores[position] < scores[selection.pick(criterion)] + _CONTENDING
        )
        series.setdefault(id(source.setup), (source.setup.all_rows("The bootstrap"), []))[1].append(
            model
        )
    if not series:
        raise ValueError("No fit of the selection is sound, so there is none to resample from.")
    names = [name for name in dict.fromkeys([*selection.picks(), criterion]) if name != "cv"]
    penalties = {
        n: selection.scores("bic" if n == "icl" else n) / 2 + table["llf"].to_numpy() for n in names
    }
    replicate = _Replicate(
        list(series.values()), best.covariance_type.clusters, best.settings, penalties, criterion
    )
    outcomes = resampling.run(replicate)
    if failed := resampling.count - len(outcomes):
        warn(
            InferenceWarning,
            f"{failed} of {resampling.count} resamples had no sound fit, and are left out.",
        )
    return Reselection(selection, outcomes, failed)
