"""Candidates that climb side by side, under the degeneracy rule."""

from dataclasses import dataclass

import numpy as np

from ..._likelihood.climbing import EM, NEWTON, QUASI_NEWTON
from .ascent import newton_em, within_floors
from .degeneracy import Cause, DegeneracyRule, Verdict
from .engine import Engine
from .work import STEPS_PER_HESSIAN

CLASSIC_EM = -1  # a mode beside those of the compiled optimiser
ROUGH = 1e-3  # the expected gain at which a candidate stops
FINE = 1e-7  # and that for the winner
SAME_OPTIMUM = 0.03  # in llf; rough climbs up the same step-like gate end so far apart

_HESSIAN_SIZE = 200  # entries of theta past which starts take quasi-Newton steps
_HESSIAN_FINISH_SIZE = 1500  # and past which the winner does too
# A step-like gate can steepen for ever, and rounding then keeps Newton's steps short. A climb that
# gains so little llf in so many steps is at its top.
_STALL = 0.01
_STALL_STEPS = 100
_SETTLING_ROUNDS = 8
_PROJECTED_STEPS = 20


@dataclass(frozen=True)
class Optimum:
    """Where one candidate ended, in the engine's units."""

    theta: np.ndarray
    floors: np.ndarray
    locked: np.ndarray
    objective: float
    llf: float
    sound_objective: float  # the objective, less what it owes to collapsed components
    converged: bool
    damping: float
    support: np.ndarray
    causes: np.ndarray  # of each component's collapse
    held: np.ndarray
    history: np.ndarray

    @property
    def sound_llf(self) -> float:
        """What compares across K, since a penalty differs between them."""
        return self.llf + self.sound_objective - self.objective

    @property
    def collapsed(self) -> np.ndarray:
        return self.causes != Cause.NONE


class Candidates:
    """A batch of candidates. Floors move between climbs, never during one."""

    def __init__(
        self,
        engine: Engine,
        rule: DegeneracyRule,
        theta: np.ndarray,
        floors: np.ndarray,
        budget: int,
    ) -> None:
        self.engine = engine
        self.rule = rule
        self.steps_left = np.full(len(theta), budget)
        self.batch = engine.new_batch(theta, floors)
        self.everyone = np.arange(len(theta))
        self.locked = np.zeros(theta.shape[:2], dtype=bool)
        self._traces: list[np.ndarray] = []

    @classmethod
    def resuming(
        cls, engine: Engine, rule: DegeneracyRule, optima: list[Optimum], budget: int
    ) -> "Candidates":
        candidates = cls(
            engine,
            rule,
            np.array([o.theta for o in optima]),
            np.array([o.floors for o in optima]),
            budget,
        )
        candidates.locked[:] = [optimum.locked for optimum in optima]
        candidates.batch.damping[:] = [min(optimum.damping, 1e-3) for optimum in optima]
        return candidates

    def climb(
        self, chosen: np.ndarray, mode: int, steps: int, tolerance: float, *, finish: bool = False
    ) -> None:
        """Take at most `steps` steps with each chosen candidate."""
        if not self.rule.binds_by_row:
            self._ascend(chosen, mode, steps, tolerance, finish)
            return
        # One step at a time, or a variance that dives on one row would lead the race.
        running = chosen
        for _ in range(min(steps, _PROJECTED_STEPS)):
            self._ascend(running, mode, 1, tolerance, finish)
            moved = self._shrink_slopes(running)
            running = running[moved | (self.batch.converged[running] == 0)]
        self._shrink_slopes(chosen)
        self.engine.climb(self.batch, chosen, EM, 1)

    def _shrink_slopes(self, chosen: np.ndarray) -> np.ndarray:
        """Until no row is under the user's floor. Returns which candidates that moved."""
        layout = self.engine.layout
        moved = np.zeros(len(chosen), dtype=bool)
        for position, theta in enumerate(self.batch.theta[b] for b in chosen):
            room = (theta[:, self.engine.layout.scales] - self.rule.chosen).min(axis=1)
            margins = self.rule.margins(theta)
            under = margins < -1e-9
            theta[under, layout["variance"]] *= (room / (room - margins + 1e-300))[under, None]
            moved[position] = under.any()
        return moved

    def _ascend(
        self, chosen: np.ndarray, mode: int, steps: int, tolerance: float, finish: bool
    ) -> None:
        engine, batch = self.engine, self.batch
        large = batch.theta[0].size > (_HESSIAN_FINISH_SIZE if finish else _HESSIAN_SIZE)
        large |= not finish and engine.step_work < engine.pass_work
        if mode == NEWTON and large:
            mode = QUASI_NEWTON
            steps = steps * STEPS_PER_HESSIAN
        steps = int(self.steps_left[chosen].min(initial=steps))
        if mode != CLASSIC_EM:
            trace = engine.climb(batch, chosen, mode, steps + 1, tolerance)
        else:
            trace = np.full((len(self.everyone), steps + 1), np.nan)
            for b in chosen:
                history = newton_em(engine, batch, b, steps, tolerance)
                trace[b, : len(history)] = history
        self.steps_left -= np.count_nonzero(~np.isnan(trace[:, 1:]), axis=1)
        self._traces.append(trace)

    def judge(self, chosen: np.ndarray) -> Verdict:
        batch, scales = self.batch, self.engine.layout.scales
        verdict = self.rule.judge(
            batch.theta[chosen, :, scales],
            batch.lower[chosen, :, scales],
            batch.rows[chosen],
            batch.support[chosen],
            self.locked[chosen],
        )
        if not self.rule.min_share:
            return verdict
        handicap = self.rule.share_handicap(batch.shares[chosen], batch.rows[chosen])
        return verdict._replace(spike_gain=verdict.spike_gain + handicap)

    def move_floors(self, chosen: np.ndarray, verdict: Verdict) -> np.ndarray:
        """Apply a verdict. Returns the candidates that have to climb again because of it."""
        batch, scales = self.batch, self.engine.layout.scales
        changed = (verdict.floors != batch.lower[chosen, :, scales]).any(axis=(1, 2))
        if changed.any():
            raised = chosen[(verdict.floors > batch.theta[chosen, :, scales]).any(axis=(1, 2))]
            for trace in self._traces:  # a climb under a lower floor is not this fit's history
                trace[raised] = np.nan
            batch.lower[chosen, :, scales] = verdict.floors
            self.locked[chosen] = verdict.locked
            batch.theta[chosen, :, scales] = np.maximum(
                batch.theta[chosen, :, scales], verdict.floors
            )
        return chosen[changed]

    def leaders(
        self, chosen: np.ndarray, places: int, kinds: np.ndarray | None = None
    ) -> np.ndarray:
        """The best, in order and ready to go on. Kinds of start get places by their number."""
        verdict = self.judge(chosen)
        value = self.batch.objective[chosen]
        self.move_floors(chosen, verdict)
        loss = np.minimum(verdict.spike_gain - value, 1e300)
        order = loss.argsort(kind="stable")
        order = order[value[order] > -np.inf]
        # Candidates on the same optimum need only one to go on, so the others rank last.
        repeats = np.zeros(len(order), dtype=bool)
        repeats[1:] = loss[order[1:]] - loss[order[:-1]] < 4e-4
        ranked = chosen[order[repeats.argsort(kind="stable")]]
        if kinds is None:
            return ranked[:places]
        kin = kinds[ranked] == np.arange(kinds[-1] + 1)[:, None]
        shares = np.ceil(places * kin.sum(axis=1, keepdims=True) / len(chosen))
        return ranked[(kin & (kin.cumsum(axis=1) <= shares)).any(axis=0)]

    def settle(
        self, chosen: np.ndarray, mode: int, steps: int, tolerance: float, *, finish: bool = False
    ) -> None:
        """Climb until the floors are those that the rule asks for."""
        everyone = chosen
        for rounds_left in range(_SETTLING_ROUNDS, -1, -1):
            self.climb(chosen, mode, steps, tolerance, finish=finish)
            if not rounds_left or not len(chosen := self.move_floors(chosen, self.judge(chosen))):
                break
        self._impose_floor(everyone, steps)

    def _impose_floor(self, chosen: np.ndarray, steps: int) -> None:
        """With a variance formula, the user's floor binds on every row."""
        for b in chosen if self.rule.binds_by_row else ():
            if not self.batch.converged[b] or self.rule.margins(self.batch.theta[b]).min() < 1e-6:
                history = within_floors(
                    self.engine, self.batch, b, np.asarray(self.rule.chosen), steps
                )
                for trace in self._traces:  # those climbs had no floor on each row
                    trace[b] = np.nan
                self._traces.append(np.full((len(self.everyone), len(history)), np.nan))
                self._traces[-1][b] = history

    def converge(self, steps: int) -> None:
        """Climb to the top. Two all but undamped steps take a regular optimum to rounding error."""
        batch, size = self.batch, self.batch.theta[0].size
        if size > _HESSIAN_SIZE:
            self.climb(self.everyone, NEWTON, steps // 10, FINE)
        running = self.everyone
        for left in range(steps, -1, -_STALL_STEPS):
            before = batch.objective[running]
            self.settle(running, NEWTON, min(left, _STALL_STEPS), FINE, finish=True)
            if left >= _STALL_STEPS:
                batch.converged[running[np.abs(batch.objective[running] - before) < _STALL]] = True
            if not len(running := running[batch.converged[running] == 0]):
                break
        done = np.flatnonzero(batch.converged)
        if steps and len(done) and size <= _HESSIAN_FINISH_SIZE:
            batch.damping[done] = 1e-9
            self.climb(done, NEWTON, 2, 0.0, finish=True)
            batch.converged[done] = True
            self._impose_floor(done, steps)

    def history(self, b: int) -> np.ndarray:
        climbs = [trace[b][~np.isnan(trace[b])] for trace in self._traces]
        climbs = [climb for climb in climbs if len(climb)] or [np.zeros(0)]
        return np.concatenate([climbs[0], *(climb[1:] for climb in climbs[1:])])

    def distinct_optima(self, chosen: np.ndarray) -> list[Optimum]:
        """As `optima`, with one candidate for each height."""
        ranked = chosen[np.argsort(-self.batch.objective[chosen], kind="stable")]
        heights = np.maximum(self.batch.objective[ranked], -1e300)
        return self.optima(ranked[np.diff(heights, prepend=np.inf) < -SAME_OPTIMUM])

    def optima(self, chosen: np.ndarray) -> list[Optimum]:
        """The chosen candidates that did not fail, the best first."""
        batch, engine = self.batch, self.engine
        chosen = chosen[batch.objective[chosen] > -np.inf]
        verdict = self.judge(chosen)
        found = []
        for b, collapsed, held, slight in zip(
            chosen, verdict.collapsed, verdict.held, verdict.slight, strict=True
        ):
            theta = batch.theta[b]
            collapsed = collapsed | self.rule.flattened(theta, batch.support[b])
            causes = np.where(collapsed, Cause.FEW_ROWS, Cause.NONE)
            if slight.any():
                causes[slight & self.rule.by_chance(engine, theta, batch.support[b])] = Cause.CHANCE
            if self.rule.needs_rows(engine.at_hand(batch.rows[b])):
                seen = self.rule.inspect(engine, theta)
                causes = np.where(seen == Cause.NONE, causes, seen)
            spike_gain = np.zeros(())
            if causes.any():
                scales = self.rule.scales_on_own_rows(engine, theta)
                spike_gain = self.rule.spike_gain(scales, batch.rows[b], batch.support[b], causes)
            spike_gain += self.rule.share_handicap(batch.shares[b], batch.rows[b])
            causes[(batch.shares[b] < self.rule.min_share) & (causes == Cause.NONE)] = (
                Cause.SMALL_SHARE
            )
            if self.rule.binds_by_row:
                held = held | (self.rule.margins(theta) < 1e-6)
            optimum = Optimum(
                theta,
                batch.lower[b, :, engine.layout.scales],
                self.locked[b],
                batch.objective[b],
                batch.llf[b],
                batch.objective[b] - spike_gain,
                bool(batch.converged[b]),
                batch.damping[b],
                batch.support[b],
                causes,
                held,
                self.history(b),
            )
            found.append(optimum)
        return sorted(found, key=lambda optimum: -optimum.sound_objective)
