"""Candidates that climb side by side, under the degeneracy rule."""

from dataclasses import dataclass

import numpy as np

from .._likelihood.climbing import CONVERGED, DAMPING, EM, LOGLIKE, NEWTON, OBJECTIVE
from .ascent import newton_em, quasi_newton
from .degeneracy import Rule, Verdict
from .engine import Engine

TALK_EM = -1  # a mode beside those of the compiled optimiser
ROUGH, FINE = 1e-3, 1e-7  # expected gains at which a candidate, and the winner, stop
SAME_SUMMIT = 0.01

_HESSIAN_SIZE = 200  # entries of theta past which a race uses quasi-Newton steps
_HESSIAN_FINISH_SIZE = 1500  # and past which the winner does too
_STEPS_PER_HESSIAN = 4
_SETTLING_ROUNDS = 8


@dataclass(frozen=True)
class Optimum:
    """Where one candidate ended, in the engine's units."""

    theta: np.ndarray
    floors: np.ndarray
    barred: np.ndarray
    objective: float
    llf: float
    merit: float  # the objective, less what it owes to collapsed components
    converged: bool
    damping: float
    support: np.ndarray
    collapsed: np.ndarray
    held: np.ndarray
    history: np.ndarray


class Race:
    """A batch of candidates. Floors move between climbs, never during one."""

    def __init__(self, engine: Engine, rule: Rule, theta: np.ndarray, floors: np.ndarray) -> None:
        self.engine, self.rule = engine, rule
        self.batch = engine.new_batch(theta, floors)
        self.everyone = np.arange(len(theta))
        self.barred = np.zeros(theta.shape[:2], dtype=bool)
        self._traces: list[np.ndarray] = []

    @classmethod
    def resuming(cls, engine: Engine, rule: Rule, optima: list[Optimum]) -> "Race":
        race = cls(
            engine, rule, np.array([o.theta for o in optima]), np.array([o.floors for o in optima])
        )
        race.barred[:] = [optimum.barred for optimum in optima]
        race.batch.state[:, DAMPING] = [min(optimum.damping, 1e-3) for optimum in optima]
        return race

    def climb(
        self, chosen: np.ndarray, mode: int, steps: int, tolerance: float, *, finish: bool = False
    ) -> None:
        """Take at most `steps` steps with each chosen candidate."""
        engine, batch = self.engine, self.batch
        large = batch.theta[0].size > (_HESSIAN_FINISH_SIZE if finish else _HESSIAN_SIZE)
        if mode == EM or (mode == NEWTON and not large):
            self._traces.append(engine.climb(batch, chosen, mode, steps + 1, tolerance))
            return
        ascend, steps = (
            (newton_em, steps) if mode == TALK_EM else (quasi_newton, steps * _STEPS_PER_HESSIAN)
        )
        histories = [ascend(engine, batch, b, steps, tolerance) for b in chosen]
        trace = np.full((len(self.everyone), max(map(len, histories), default=1)), np.nan)
        for b, history in zip(chosen, histories, strict=True):
            trace[b, : len(history)] = history
        self._traces.append(trace)

    def judge(self, chosen: np.ndarray) -> Verdict:
        batch, scales = self.batch, self.engine.scales
        return self.rule.judge(
            batch.theta[chosen, :, scales],
            batch.lower[chosen, :, scales],
            batch.rows[chosen],
            batch.support[chosen],
            self.barred[chosen],
        )

    def move_floors(self, chosen: np.ndarray, verdict: Verdict) -> np.ndarray:
        """Apply a verdict. Returns the candidates that have to climb again because of it."""
        batch, scales = self.batch, self.engine.scales
        changed = (verdict.floors != batch.lower[chosen, :, scales]).any(axis=(1, 2))
        if changed.any():
            raised = chosen[(verdict.floors > batch.theta[chosen, :, scales]).any(axis=(1, 2))]
            for trace in self._traces:  # a climb under a lower floor is not this fit's history
                trace[raised] = np.nan
            batch.lower[chosen, :, scales], self.barred[chosen] = verdict.floors, verdict.barred
            batch.theta[chosen] = np.maximum(batch.theta[chosen], batch.lower[chosen])
        return chosen[changed]

    def leaders(
        self, chosen: np.ndarray, places: int, family: np.ndarray | None = None
    ) -> np.ndarray:
        """The best by merit, in order and ready to go on. Families get places by their size."""
        verdict, value = self.judge(chosen), self.batch.state[chosen, OBJECTIVE]
        self.move_floors(chosen, verdict)
        loss = np.minimum(verdict.handicap - value, 1e300)
        order = loss.argsort(kind="stable")
        order = order[value[order] > -np.inf]
        # Candidates on the same summit need only one to go on, so the others rank last.
        repeats = np.zeros(len(order), dtype=bool)
        repeats[1:] = loss[order[1:]] - loss[order[:-1]] < 4e-4
        ranked = chosen[order[repeats.argsort(kind="stable")]]
        if family is None:
            return self.with_highest(ranked[:places], chosen)
        kin = family[ranked] == np.arange(family[-1] + 1)[:, None]
        shares = np.ceil(places * kin.sum(axis=1, keepdims=True) / len(chosen))
        return self.with_highest(ranked[(kin & (kin.cumsum(axis=1) <= shares)).any(axis=0)], chosen)

    def with_highest(self, kept: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """The highest before handicaps goes on too: it may yet turn out sound."""
        if not len(kept):
            return kept
        highest = chosen[self.batch.state[chosen, OBJECTIVE].argmax()]
        return kept if highest in kept else np.append(kept, highest)

    def settle(
        self, chosen: np.ndarray, mode: int, steps: int, tolerance: float, *, finish: bool = False
    ) -> None:
        """Climb until the floors are those that the rule asks for."""
        for rounds_left in range(_SETTLING_ROUNDS, -1, -1):
            self.climb(chosen, mode, steps, tolerance, finish=finish)
            if not rounds_left or not len(chosen := self.move_floors(chosen, self.judge(chosen))):
                return

    def converge(self, steps: int) -> None:
        """Climb to the top. Two all but undamped steps take a regular optimum to rounding error."""
        batch, size = self.batch, self.batch.theta[0].size
        if size > _HESSIAN_SIZE:
            self.climb(self.everyone, NEWTON, steps // 10, FINE)
        self.settle(self.everyone, NEWTON, steps, FINE, finish=True)
        done = np.flatnonzero(batch.state[:, CONVERGED])
        if steps and len(done) and size <= _HESSIAN_FINISH_SIZE:
            batch.state[done, DAMPING] = 1e-9
            self.climb(done, NEWTON, 2, 0.0, finish=True)
            batch.state[done, CONVERGED] = True

    def history(self, b: int) -> np.ndarray:
        climbs = [trace[b][~np.isnan(trace[b])] for trace in self._traces]
        climbs = [climb for climb in climbs if len(climb)] or [np.zeros(0)]
        return np.concatenate([climbs[0], *(climb[1:] for climb in climbs[1:])])

    def optima(self, chosen: np.ndarray) -> list[Optimum]:
        """The chosen candidates that did not fail, the best first."""
        batch, engine = self.batch, self.engine
        chosen = chosen[batch.state[chosen, OBJECTIVE] > -np.inf]
        verdict, found = self.judge(chosen), []
        for b, collapsed, held, handicap in zip(chosen, *verdict[2:], strict=True):
            theta, state = batch.theta[b], batch.state[b]
            if engine.shape.r:
                pinched = self.rule.pinched(theta, engine.posteriors(theta)) & ~collapsed
                collapsed, handicap = collapsed | pinched, handicap + batch.rows[b] @ pinched
            optimum = Optimum(
                theta,
                batch.lower[b, :, engine.scales],
                self.barred[b],
                state[OBJECTIVE],
                state[LOGLIKE],
                state[OBJECTIVE] - handicap,
                bool(state[CONVERGED]),
                state[DAMPING],
                batch.support[b],
                collapsed,
                held,
                self.history(b),
            )
            found.append(optimum)
        return sorted(found, key=lambda optimum: -optimum.merit)
