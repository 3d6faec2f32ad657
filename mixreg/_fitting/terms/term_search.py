"""Which sets of terms deserve a full fit: those along lasso paths with the best extended BIC."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._model.layout import Parameters
from ..._support.checks import LIMITS
from ..._support.parallel import WorkerPool
from ...exceptions import FitError
from ..engine.candidates import ROUGH, Optimum
from ..engine.engine import Engine
from ..engine.rows import TiledRows
from ..search.exploration import Exploration
from ..search.problem import Problem
from ..search.settings import SearchSettings
from ..starts.halving import Starts
from .lasso import MEAN, Support, Term, TermPool, path

_PROMISING = 5  # terms of each side that join the first search of each K, beyond those chosen
_ROUNDS = 3  # of a search and a path from its fit, for as long as the terms change
_SEARCH_EFFORT = 0.2
_REFIT_STEPS = 25
_HOPELESS = 60.0  # in extended BIC, above the path's best: larger sets are not refitted
_PATIENCE = 2  # values of K in a row without a better fit
_KEPT, _NEAR = 4, 20.0  # sets of terms that get a full fit, if they are so near the best


class Scored(NamedTuple):
    criterion: float
    terms: Support
    fit: Parameters
    floors: np.ndarray


class TermSearch:
    """For one model. After `run`, `largest_k` is the last K that was tried."""

    def __init__(self, term_pool: TermPool, settings: SearchSettings, pool: WorkerPool) -> None:
        self.term_pool = term_pool
        self.pool = pool
        effort = _SEARCH_EFFORT * settings.effort
        self.largest_k = 1
        self.settings = replace(settings, effort=effort, method="newton", init="auto", maxiter=None)
        self.scored: dict[tuple[int, Support], Scored] = {}

    def _score(self, rows: TiledRows, terms: Support, optimum: Optimum) -> Scored:
        """Chen and Chen's extension charges each term for the many that it was chosen among."""
        layout = rows.family.layout(len(optimum.theta))
        count = len(self.term_pool.columns)
        price = layout.dim * math.log(rows.sample.unit_counts.sum()) + len(terms) * math.log(count)
        criterion = price - 2 * (optimum.sound_objective + rows.llf_shift)
        fit = layout.to_parameters(optimum.theta, rows.conditioning)
        floors = (
            optimum.floors + np.log(np.diag(rows.conditioning.spread))[: optimum.floors.shape[1]]
        )
        found = Scored(criterion, terms, fit, floors)
        key = (layout.k, tuple(sorted(terms)))
        if key not in self.scored or criterion < self.scored[key].criterion:
            self.scored[key] = found
        return found

    def _searched(self, terms: Support, k: int) -> Scored:
        rows = self.term_pool.rows(terms, self.pool)
        known = Exploration(Problem(rows, self.settings, self.pool), [k]).run()[k]
        if not known:
            raise FitError("No start ended in a finite likelihood.")
        return self._score(rows, terms, known.best)

    def _refitted(self, fit: Parameters, old: Support, terms: Support) -> Scored | None:
        rows = self.term_pool.rows(terms, self.pool)
        problem = Problem(rows, self.settings, self.pool)
        theta = self.term_pool.moved(fit, old, terms, rows)
        floor = problem.new_floor() if len(theta) > 1 else problem.rule.single_floor()
        climbing = problem.candidates(Starts.at(theta[None], floor))
        climbing.settle(climbing.everyone, problem.mode, _REFIT_STEPS, ROUGH)
        found = climbing.optima(climbing.everyone)
        return self._score(rows, terms, found[0]) if found else None

    def _fitting_limit(self, terms: Sequence[Term], k: int, most: float) -> Support:
        """The first of these that leave a model of k components at most so many parameters."""
        layout = self.term_pool.base.family.layout(1)
        kept = []
        size = layout.width
        for term in dict.fromkeys(terms):
            if term.side == MEAN or k + layout.specification.fixed > 1:
                size += self.term_pool.columns[term].shape[1] * (
                    layout.p if term.side == MEAN else 1
                )
                if k * size <= most:
                    kept.append(term)
        return tuple(kept)

    def _along_path(self, start: Scored, order: Sequence[Term]) -> None:
        k, term_pool = start.fit.layout.k, self.term_pool
        terms = self._fitting_limit([*start.terms, *order], k, LIMITS["parameters"])
        rows = term_pool.penalised_rows(terms, self.pool)
        engine = Engine(rows, k, self.pool)
        theta = term_pool.moved(start.fit, start.terms, terms, rows)
        floors = start.floors - np.log(np.diag(rows.conditioning.spread))[: start.floors.shape[1]]
        seen = set()
        best = math.inf
        for support, point in path(engine, theta, floors, term_pool.places(terms)):
            if support in seen:
                continue
            seen.add(support)
            if support != self._fitting_limit(support, k, rows.sample.nobs / 2):
                break
            fit = engine.layout.to_parameters(point, rows.conditioning)
            if found := self._refitted(fit, terms, term_pool.independent(support)):
                best = min(best, found.criterion)
                if found.criterion > best + _HOPELESS:
                    break

    def _pruned(self, k: int) -> None:
        """A path lets a needless term in before a weak one that matters, so each is tried out."""
        for term in reversed(self._best(k).terms):
            best = self._best(k)
            self._refitted(best.fit, best.terms, tuple(kept for kept in best.terms if kept != term))

    def _best(self, k: int | None = None) -> Scored:
        of_size = (found for (size, _), found in self.scored.items() if k in (None, size))
        return min(of_size, key=lambda found: found.criterion)

    def run(self, ks: Sequence[int]) -> list[Support]:
        """The best sets of terms, the best first."""
        term_pool, rows = self.term_pool, self.term_pool.sample.nobs
        if not term_pool.columns:
            return [()]
        null = self._searched((), 1)
        self._along_path(null, term_pool.by_promise(null.fit, ()))
        self._pruned(1)
        order = term_pool.by_promise(self._best(1).fit, self._best(1).terms)
        misses = 0
        sides = [[term for term in order if term.side == side][:_PROMISING] for side in range(2)]
        promising = [term for term in order if term in sides[term.side]]
        for k in (k for k in ks if k > 1):
            self.largest_k = k
            before = self._best().criterion
            terms = self._fitting_limit([*self._best().terms, *promising], k, rows / 4)
            with suppress(FitError, np.linalg.LinAlgError):  # the full fits report what fails
                for turn in range(_ROUNDS):
                    searched = self._searched(term_pool.independent(terms), k)
                    if searched.criterion < before + _HOPELESS or not turn:
                        self._along_path(searched, order)
                        self._pruned(k)
                    if set(terms) == set(terms := self._best(k).terms):
                        break
            misses = 0 if self._best().criterion < before else misses + 1
            if misses == _PATIENCE:
                break
        ranked = sorted(
            (found for (k, _), found in self.scored.items() if k in ks), key=lambda f: f.criterion
        ) or [self._best()]
        near = (tuple(sorted(f.terms)) for f in ranked if f.criterion < ranked[0].criterion + _NEAR)
        return list(dict.fromkeys(near))[:_KEPT]
