"""The smoothness of each curve, by the Laplace approximation to the marginal likelihood.

The search runs at one mild strength. From each of its best optima, the update of Fellner and Schall
(Wood and Fasiolo 2017) then takes turns with Newton's steps. The highest marginal likelihood wins,
since a wrong pairing of curves can buy a higher likelihood with wiggles.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from .._likelihood.buffers import INFORMATION
from .._likelihood.climbing import NEWTON
from .._model.layout import Layout, Parameters
from .._model.sample import Sample
from .._model.specification import Specification
from .._penalties.kernel import terms_of
from .._penalties.penalty import Quadratic
from .._penalties.smoothing import Curve, Lift, Smoothing
from .._support.parallel import WorkerPool
from ..exceptions import FitError
from .engine.candidates import ROUGH, Candidates, Optimum
from .engine.engine import Engine
from .search.concluding import Fit, concluded
from .search.problem import Problem
from .search.search import Outcome, resume
from .search.strategy import Strategy
from .starts import starts

_MOST_OPTIMA = 4  # from which smoothness is learnt, at an effort of one
_WITHIN_REACH = 15.0  # in the search's objective: learning seldom makes up for more
_SAME_EVIDENCE = 0.2  # rough climbs to one optimum end so far apart
_MOST_ROUNDS = 60
_STEPS_IN_A_ROUND = 3
_SETTLED = 0.01  # degrees of freedom: a curve that changes less, or bends less, is left as it is
_LONGEST_STEP = 3.0  # in the logarithm of a strength
_LOG_STRENGTHS = (-15.0, 25.0)


def _on_parameters(quadratic: Quadratic, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Its matrix and its centre, over the free parameters."""
    span = slice(quadratic.first, quadratic.first + len(quadratic.matrix))
    rows = layout.free[:, span]
    if quadratic.pairwise:
        rows = np.vstack([rows, np.full((layout.count - layout.k, rows.shape[1]), -1)])
        matrix = np.kron(np.eye(layout.count) - 1 / layout.count, quadratic.matrix)
    else:
        rows, matrix = rows[quadratic.component], quadratic.matrix
    # Fixed entries land in the last place of each.
    whole, centre = np.zeros((layout.dim + 1, layout.dim + 1)), np.zeros(layout.dim + 1)
    whole[np.ix_(rows.ravel(), rows.ravel())] = matrix
    centre[rows] = quadratic.centre
    return whole[:-1, :-1], centre[:-1]


class _Learnt(NamedTuple):
    optimum: Optimum
    smoothing: Smoothing
    evidence: float  # the log marginal likelihood, up to a constant for each K


class _Learner:
    """For one K. It changes the penalty of an engine of its own."""

    def __init__(self, problem: Problem, k: int) -> None:
        self.problem = problem
        self.engine = engine = Engine(problem.data, k, WorkerPool())
        self.layout = layout = engine.layout
        self.smoothing = layout.specification.penalty.smoothing
        self.curves = self.smoothing.curves(layout)
        self.units = [curve.quadratic(layout, problem.data.conditioning) for curve in self.curves]
        self.others = [each for each in engine.quadratics if not each.is_learnt]
        forms = [_on_parameters(quadratic, layout) for quadratic in self.units]
        self.matrices, self.centres = map(np.array, zip(*forms, strict=True))
        self.sizes = np.array([curve.positions(layout).size for curve in self.curves])
        self.ranks = self.sizes * [np.mean(np.array(c.smooth.roughness) > 0) for c in self.curves]

    def _covariance(self, theta: np.ndarray) -> tuple[np.ndarray, float]:
        """The inverse of the penalised information, and that matrix's log determinant."""
        solver = self.engine.derivatives(theta, INFORMATION)[2]
        scales = np.sqrt(np.diag(solver.metric)) + 1e-6
        for matrix in solver.information, solver.metric:  # the first may fail short of the top
            sizes, axes = np.linalg.eigh(np.nan_to_num(matrix / scales / scales[:, None]))
            if sizes[0] > 0:
                break
        sizes = np.maximum(sizes, 1e-10)
        root = axes / scales[:, None] / np.sqrt(sizes)
        return root @ root.T, float(np.log(sizes * scales**2).sum())

    def _steps(self, theta: np.ndarray, strengths: np.ndarray, bending: np.ndarray) -> np.ndarray:
        """In the log strengths, given the degrees of freedom that each curve spends on bends."""
        gaps = self.layout.flatten(self.layout.referenced(theta)) - self.centres
        roughness = np.einsum("ca,cab,cb->c", gaps, self.matrices, gaps)
        steps = np.log(bending / np.maximum(strengths * roughness, 1e-300))
        return np.where((bending < _SETTLED) & (steps > 0), 0.0, steps)

    def _lifts(self, theta: np.ndarray, rows: np.ndarray, shrunk: np.ndarray) -> list[Lift]:
        """For each log scale, by what its component spends on the mean of the same response."""
        layout = self.layout
        spent = np.append(np.ones(layout.dim), 0.0)  # fixed entries land in the last
        for curve, size, saved in zip(self.curves, self.sizes, shrunk, strict=True):
            spent[curve.positions(layout)] -= saved / size
        owners = np.bincount(layout.mean_positions.ravel() % len(spent), minlength=len(spent))
        edf = (spent / np.maximum(owners, 1))[layout.mean_positions].sum(axis=2)
        entries = range(layout.scales.start, layout.scales.stop)
        return [
            Lift(k, entry, float(theta[k, entry] + min(edf[k, predictor], rows[k] / 2)))
            for entry, predictor in zip(entries, self.engine.family.scaled_predictors, strict=True)
            for k in np.flatnonzero(layout.free[:, entry] >= 0).tolist()
        ]

    def learnt(self, start: Optimum) -> _Learnt | None:
        engine = self.engine
        logs = np.log([curve.strength for curve in self.curves])
        candidates = Candidates.resuming(engine, self.problem.rule, [start], 10**6)
        theta = candidates.batch.theta[0]
        before, last_steps, pace = np.full(len(logs), np.inf), 0 * logs, np.ones(len(logs))
        lifts: list[Lift] = []
        for rounds_left in range(_MOST_ROUNDS, -1, -1):
            strengths = np.exp(logs)
            scaled = list(map(Quadratic.times, self.units, strengths))
            quadratics = [*self.others, *scaled, *map(Lift.quadratic, lifts)]
            with engine.changed(penalty=terms_of(quadratics)):
                candidates.climb(candidates.everyone, NEWTON, _STEPS_IN_A_ROUND, ROUGH, finish=True)
                if not np.isfinite(candidates.batch.objective[0]):
                    return None
                covariance, log_determinant = self._covariance(theta)
            shrunk = strengths * np.einsum("ab,cab->c", covariance, self.matrices)
            bending = np.maximum(self.ranks - shrunk, 1e-6)
            if not rounds_left or np.abs(bending - before).max() < _SETTLED:
                break
            steps = self._steps(theta, strengths, bending)
            # Towards a straight line the update crawls, so steps that do not shrink get longer.
            pace = np.where(steps * last_steps > 0.7 * last_steps**2, 2 * pace, 1.0)
            logs = np.clip(
                logs + np.clip(pace * steps, -_LONGEST_STEP, _LONGEST_STEP), *_LOG_STRENGTHS
            )
            before, last_steps = bending, steps
            lifts = self._lifts(theta, candidates.batch.rows[0], shrunk)
        (optimum,) = candidates.optima(candidates.everyone)
        shrinkage = strengths[:, None, None] * covariance @ self.matrices
        test_dfs = self.sizes - np.einsum("cab,cba->c", shrinkage, shrinkage)
        values = np.column_stack([strengths, self.sizes - self.ranks + bending, test_dfs]).tolist()
        curves = tuple(
            Curve(*curve[:2], *row) for curve, row in zip(self.curves, values, strict=True)
        )
        lifted = sum((lift.target - theta[lift.component, lift.entry]) ** 2 for lift in lifts)
        evidence = optimum.sound_objective + (lifted + self.ranks @ logs - log_determinant) / 2
        return _Learnt(
            optimum, replace(self.smoothing, learnt=curves, lifts=tuple(lifts)), evidence
        )


def _with_parallel_curves(problem: Problem, outcome: Outcome) -> Outcome:
    """One more start: a single curve, shifted. Random ones seldom keep to one class all along."""
    k = len(outcome.best.theta)
    engine = problem.engine(k)
    layout, flat = engine.layout, engine.data.flat
    constant = np.tile(np.average(flat.x, axis=0, weights=flat.row_weights), layout.p)
    theta = starts.blank(engine, 1)[0]
    theta[:, layout.means] = np.outer(ndtri((np.arange(k) + 0.5) / k), constant)
    theta[:, layout.scales] = -np.log(k)
    try:
        found = resume(problem, theta).best
    except FitError:
        return outcome
    gain = found.sound_objective - outcome.best.sound_objective
    if gain > _SAME_EVIDENCE:
        return replace(
            outcome, best=found, others=[outcome.best, *outcome.others], starts_at_best=1
        )
    return replace(outcome, starts_at_best=outcome.starts_at_best + (gain > -_SAME_EVIDENCE))


def _starts(outcome: Outcome, effort: float) -> list[Optimum]:
    best = outcome.best
    others = [
        other
        for other in outcome.others
        if _SAME_EVIDENCE < best.sound_objective - other.sound_objective < _WITHIN_REACH
    ]
    count = 1 if outcome.light else max(round(_MOST_OPTIMA * effort), 1)
    return [best, *others][:count]


def _concluded(problem: Problem, outcome: Outcome | FitError, more_starts: bool) -> Fit | str:
    if not isinstance(outcome, Outcome):
        return str(outcome)
    k = len(outcome.best.theta)
    penalty = problem.data.specification.penalty
    try:
        if not penalty.smoothing.curves(problem.data.family.layout(k)):  # all are in a lone gate
            return concluded(problem, outcome)
        if more_starts and k > 1 and not outcome.light and problem.subsample_size is None:
            outcome = _with_parallel_curves(problem, outcome)
        learner = _Learner(problem, k)
        found = list(filter(None, map(learner.learnt, _starts(outcome, problem.settings.effort))))
        if not found:
            return "The likelihood of the smooths is not finite. Use a smaller k in s(...)."
        best = max(found, key=lambda each: (not each.optimum.collapsed.any(), each.evidence))
        data = problem.data.with_penalty(penalty.with_smoothing(best.smoothing))
        problem = Problem(data, problem.settings, problem.pool)
        budget = problem.settings.budget
        candidates = Candidates.resuming(problem.engine(k), problem.rule, [best.optimum], budget)
        candidates.converge(budget)
        (optimum,) = candidates.optima(candidates.everyone)
        alike = [each for each in found if each.evidence > best.evidence - _SAME_EVIDENCE]
        reached = len(alike) + (outcome.starts_at_best - 1) * (alike[0] is found[0])
        return concluded(problem, replace(outcome, best=optimum, others=[], starts_at_best=reached))
    except (FitError, np.linalg.LinAlgError) as error:
        return str(error)


class SmoothStrategy(Strategy):
    def concluded(
        self, problem: Problem, outcomes: Sequence[Outcome | FitError], *, more_starts: bool
    ) -> list[Fit | str]:
        return problem.together(
            [partial(_concluded, problem, outcome, more_starts) for outcome in outcomes]
        )

    def refitted(
        self, fit: Fit, model: Specification, whole: Sample, resample: Sample, pool: WorkerPool
    ) -> Parameters | None:
        """At the fit's own smoothness."""
        smoothing = fit.parameters.layout.specification.penalty.smoothing
        model = replace(model, penalty=model.penalty.with_smoothing(smoothing))
        return super().refitted(fit, model, whole, resample, pool)
