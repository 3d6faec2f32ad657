"""The default search: a survey of every K, then rounds on those that could win.

Work is counted in multiplications and never timed, so that a seed always gives the same fit.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from ..._likelihood.climbing import EM, QUASI_NEWTON
from ..._support.checks import LIMITS
from ..engine.candidates import ROUGH, SAME_OPTIMUM
from ..starts.halving import Starts
from ..starts.levels import Level, rare_levels, redrawn
from .optima import Optima
from .problem import Problem
from .proposals import Proposals

_LADDER = 4  # fits with up to so many components fewer are surveyed too, as sources of starts
_LEVEL_ROUNDS = 6
_LEVEL_STEPS = 60
_LEVEL_DRAWS = 6, 24  # where passes are costly, levels have many rows and seldom go astray

# What things cost, in multiplications.
_PASSES_PER_START = 12
_PASS_OVERHEAD = 2e4
_RACE_OVERHEAD = 4e7
_ROW_FLOOR_SLOWNESS = 30  # under a floor on every row, each step returns to Python
_SURVEY_WORK = 1e10  # past it, the survey of one K has fewer starts,
_THINNEST_SURVEY = 0.25  # though no fewer than this share
_IDLE_SPLITS = 1.5  # for each component, where even the fit with one fewer cannot win
_SURVEY_SHARE, _USUAL_STARTS = 0.7, 40  # of a search's time, and of a survey: for the time left
_DEEP_WORK = 5e9  # of all rounds together, for each unit of effort
_ROUNDS_PER_SURVEY = 10  # their work is seldom more than so many times the survey's
_USUAL_SWEEP = 5  # more values of K get more work
_MOST_WORK = 3.75  # times the usual: a selection still takes a second or two
_FIT_DOUBT, _SELECTION_DOUBT = 2.0, 6.0  # times the effort at most; more settles few further picks
_ROUND_WORK = 3e8  # enough that Python's share of a round is small
_ROUND_STARTS = 24, 400  # the fewest that hold every kind, and the most that are of use

# Most optima come from borders that lodge between rows. Constant weights have none, and the
# components of counts overlap too much for them. A round is then smaller.
_SMALL_ROUND = 0.3

# A K is fitted lightly if its pass takes this many multiplications, and the K before it is so far
# behind the best in penalised llf. On a subsample, each parameter gains so much by chance.
_WIDE_PASS = 1.5e8
_HOPELESS = 10.0
_CHANCE_GAIN = 1.0
_LIGHT_NARROWING = math.log(2)  # the most that its components may be narrower than the pick's
_LIGHT_SPLITS = 2
_LIGHT_EM_STEPS = 2
_LIGHT_STEPS = 60

_DESCENT_EFFORT = 0.5  # under it, the survey only goes up in K
_SURE_STARTS = 3  # a best that fewer independent starts have reached is often not the best
_SETTLING_STARTS = 4  # one that so many have is beaten in under 1 of 500 rounds after a quiet one
_CONFIRMED = 0.2  # if this share of them have, a K that is no contender needs no round at all
_CLOSE_CALL = 6.0  # in penalised llf: a K so far behind the best has half the priority
_NEIGHBOUR = 0.3  # the priority of K - 1 and K + 1, over that of the K which they give starts to
_PATIENCE = 3.0  # quiet rounds after which a K with full priority is settled
_LEAST_PATIENCE = 0.5  # a K that would get less of a round gets none
_NEW_HEIGHT = 0.1  # in llf, over the best so far
_NEW_SHAPE = 1.0  # a gain from which the best is new enough to give its neighbours other starts

# The slope heuristic measures what needless components gain. That is fair only if all are searched
# alike, so a sweep that could calibrate it gives none of them a deeper search.
_CALIBRATING = 10  # values of K, from which a sweep gives that heuristic enough fits
_NEEDLESS = 2 / 3  # of BIC's price: components that earn less are out of any search's reach


def _survey_scale(work: float, effort: float) -> float:
    """The share of its usual starts that a survey gets, if those would cost so much."""
    return effort * min(max(_SURVEY_WORK / work, _THINNEST_SURVEY), 1.0)


def _ladder(ks: Sequence[int]) -> set[int]:
    return {k - step for k in ks for step in range(min(_LADDER + 1, k))}


def _rounds_work(ks: Sequence[int], thoroughness: float) -> float:
    return thoroughness * min(max(len(ks) / _USUAL_SWEEP, 1.0), _MOST_WORK) * _DEEP_WORK


def expected_work(step_work: Callable[[int], float], ks: Sequence[int], effort: float) -> float:
    """Roughly that of a whole search, from the work of a start's step for each K."""
    surveys = [
        _USUAL_STARTS * _PASSES_PER_START * (step_work(k) + _PASS_OVERHEAD)
        for k in _ladder(ks) - {1}
    ]
    surveyed = sum(work * _survey_scale(work, effort) for work in surveys)
    return surveyed + min(_rounds_work(ks, effort), _ROUNDS_PER_SURVEY * surveyed)


class Exploration:
    """Fills the list of optima for each K in `ks`, and for the neighbours that give them starts."""

    def __init__(self, problem: Problem, ks: Sequence[int]) -> None:
        self.problem = problem
        self.ks = ks
        self.effort = problem.settings.effort
        self.optima: dict[int, Optima] = defaultdict(Optima)
        self._work: dict[int, float] = defaultdict(float)  # spent on rounds, by K
        self._quiet: Counter[int] = Counter()  # rounds in a row without a new best
        self._split_at: dict[int, float] = {}  # the top at K - 1 when it was last split
        self._few_optima = problem.data.specification.q <= 1 or problem.data.family.discrete
        self._calibrating = len(ks) >= _CALIBRATING and problem.settings.budget > 0
        self._runs, self._surveyed = 0, 0.0  # the latter is work

    def run(self) -> dict[int, Optima]:
        optima = self.optima
        mixtures = [k for k in self.ks if k > 1]
        ladder = _ladder(self.ks)
        pool = self.problem.pool
        costs = {k: self._survey_work(k) for k in ladder}
        left = _SURVEY_SHARE * len(self.ks)  # of the progress bar
        for k in sorted(ladder):
            self._survey(k)
            if optima[k].light:  # and so will the larger be
                costs = dict.fromkeys(costs, 1.0)
            done = left * costs[k] / sum(cost for j, cost in costs.items() if j >= k)
            pool.advance(k in self.ks, done)
            left -= done
            self.problem.reached(optima[k])
        if self.problem.settings.budget:
            for k in sorted(set(mixtures) - self._needless(), reverse=True):
                wanted = self._is_affordable(k) or self._priorities().get(k, 0.0) > _NEIGHBOUR
                if (
                    wanted
                    and optima[k + 1]
                    and not optima[k + 1].light
                    and self.effort >= _DESCENT_EFFORT
                ):
                    self._run_starts(self._proposals(k).from_larger())
            self._deepen()
        levels = (
            rare_levels(self.problem.data)
            if mixtures and not self.problem.data.specification.categorical
            else []
        )
        for k in mixtures:
            if optima[k].light:
                continue
            if optima[k - 1].top > self._split_at.get(k, -math.inf) + SAME_OPTIMUM:
                self._run_starts(
                    self._proposals(k).from_smaller(math.ceil(self._survey_size(k)[1] / 2))
                )
            if levels and optima[k] and k <= self._pick() + 1:
                self._mend_levels(k, levels)
        pool.advance(0, (1 - _SURVEY_SHARE) * len(self.ks))
        return dict(optima)

    def _survey_work(self, k: int) -> float:
        """Without an engine for each K, from that of one component."""
        return min(
            self._start_work(1) * k * k * _USUAL_STARTS, _SURVEY_WORK * max(k / _USUAL_SWEEP, 1)
        )

    def _start_work(self, k: int) -> float:
        slowness = _ROW_FLOOR_SLOWNESS if self.problem.rule.binds_by_row else 1
        return slowness * _PASSES_PER_START * (self.problem.engine(k).step_work + _PASS_OVERHEAD)

    def _rng(self, k: int) -> np.random.Generator:
        self._runs += 1
        return self.problem.rng(k, self._runs)

    def _proposals(self, k: int) -> Proposals:
        return Proposals(self.problem, self.optima, k, self._rng(k))

    def _run_starts(self, kinds: list[Starts]) -> float:
        """Enter the optima that these starts reach. Returns the work."""
        candidates = self.problem.candidates(Starts.joined(kinds))
        k = kinds[0].theta.shape[1]
        self.optima[k].run(candidates, kinds, self.problem.starts_mode)
        self.problem.reached(self.optima[k])
        return _RACE_OVERHEAD + len(candidates.everyone) * self._start_work(k)

    def _is_hopeless(self, k: int) -> bool:
        """Whether BIC on all rows has turned before K, in a model too wide to be searched fully."""
        if self.problem.engine(k).pass_work < _WIDE_PASS * self.effort or k - 1 not in self.ks:
            return False
        ratio, dims = self.problem.data.stands_for, self.problem.data.family.layout
        scores = [
            ratio * self.optima[j].llf
            - self._price(j)
            - (_CHANCE_GAIN * (ratio - 1) + math.log(ratio) / 2) * dims(j).dim
            for j in self.ks
            if j < k and self.optima[j]
        ]
        return bool(self.optima[k - 1]) and max(scores) - scores[-1] > _HOPELESS

    def _fit_lightly(self, k: int) -> None:
        """The best of a few splits, by steps that need no information matrix."""
        candidates = self.problem.candidates(self._proposals(k).splits(_LIGHT_SPLITS))
        candidates.climb(candidates.everyone, EM, _LIGHT_EM_STEPS, ROUGH)
        best = candidates.leaders(candidates.everyone, 1)
        scales = candidates.engine.layout.scales  # none may dive into a spike unseen
        narrowest = self.optima[self._pick()].best.theta[:, scales].min(axis=0) - _LIGHT_NARROWING
        candidates.batch.lower[best, :, scales] = np.minimum(
            candidates.batch.theta[best, :, scales], narrowest
        )
        candidates.climb(best, QUASI_NEWTON, _LIGHT_STEPS, ROUGH)
        earned = (
            candidates.batch.llf[best] - self._price(k) > max(self._scores().values()) - _HOPELESS
        )
        if earned.any():  # then only its top can tell
            candidates.settle(best, self.problem.starts_mode, _LIGHT_STEPS, ROUGH)
        self.optima[k].add(candidates.optima(best), candidates.batch.objective[best])
        self.optima[k].light = bool(self.optima[k]) and (
            not earned.any() or bool(self.optima[k].best.collapsed.any())
        )

    def _crowding(self, k: int) -> float:
        """From 1 to 5. With few rows per parameter, optima are many and each pass costs little."""
        rows = len(self.problem.data.sample)
        dim = self.problem.data.family.layout(k).dim
        return min(max(6 * dim / rows, 1.0), 5.0)

    def _survey_size(self, k: int) -> tuple[int, int]:
        """How many fresh starts of each kind, and how many splits."""
        rows = len(self.problem.data.sample)
        crowding = self._crowding(k)
        # With many rows optima are shallow, and it takes several splits to tell which is highest.
        deep = min(rows / 50, k**3 / 3, 40)
        splits = max(3 * k * crowding, k * k / 6, deep, 18)
        # With few components, starts are cheap and a miss is far below the best.
        fresh = max(3 * crowding, 18 / k)
        if k - 1 in self._past_the_turn():
            fresh, splits = crowding, _IDLE_SPLITS * k * crowding
        scale = _survey_scale(self._start_work(k) * (2 * fresh + splits), self.effort)
        return math.ceil(scale * fresh), math.ceil(scale * splits)

    def _survey(self, k: int) -> None:
        if k == 1:
            self.optima[1] = self.problem.single()
        elif self._is_hopeless(k):
            self._fit_lightly(k)
        else:
            self._split_at[k] = self.optima[k - 1].top
            peeled = k - 1 not in self._past_the_turn()
            kinds = self._proposals(k).first(*self._survey_size(k), peeled=peeled)
            self._surveyed += self._run_starts(kinds)

    def _price(self, k: int) -> float:
        """BIC's penalty, in llf."""
        units = self.problem.data.sample.unit_counts.sum()
        return self.problem.data.family.layout(k).effective_dim * math.log(units) / 2

    def _scores(self) -> dict[int, float]:
        return {k: self.optima[k].llf - self._price(k) for k in self.ks if self.optima[k]}

    def _pick(self) -> int:
        """BIC's, so far."""
        scores = self._scores()
        return max(scores, key=scores.__getitem__, default=1)

    def _is_sure(self, k: int) -> bool:
        return k == 1 or self.optima[k].starts_at_best >= _SURE_STARTS

    def _needless(self) -> set[int]:
        """The K past BIC's pick that are there only for the slope, and not as sources of starts."""
        return self._past_the_turn() if self._calibrating else set()

    def _past_the_turn(self) -> set[int]:
        """The K that no search could bring up to a pick which is sure."""
        if not self._is_sure(pick := self._pick()):
            return set()
        scores = self._scores()
        margins = {k: (1 - _NEEDLESS) * (self._price(k) - self._price(pick)) for k in scores}
        return {
            k
            for k in scores
            if k > pick and scores[pick] - scores[k] > max(margins[k], _CLOSE_CALL)
        }

    def _priorities(self) -> dict[int, float]:
        """From 0 to 1: near 1 where BIC could pick K, and a part of that for its neighbours."""
        layout, sample = self.problem.data.family.layout, self.problem.data.sample
        scores = self._scores()
        gaps = {k: (max(scores.values()) - score) / _CLOSE_CALL for k, score in scores.items()}
        closeness = defaultdict(float, {k: 1 / (1 + gap * gap) for k, gap in gaps.items()})
        return {
            k: max(closeness[k], _NEIGHBOUR * max(closeness[k - 1], closeness[k + 1]))
            for k in sorted(
                {k + step for k in scores if k > 1 for step in (-1, 0, 1)} - {1} - self._needless()
            )
            if not self.optima.get(k, Optima()).light
            if k in scores
            or (k * layout(k).width <= LIMITS["parameters"] and layout(k).dim <= sample.nobs)
        }

    def _is_affordable(self, k: int) -> bool:
        return _ROUND_STARTS[0] * self._start_work(k) < max(self.effort, 1) * _DEEP_WORK

    def _wants_a_round(self, k: int, priority: float) -> bool:
        if self._quiet[k] + _LEAST_PATIENCE >= _PATIENCE * priority * self._thoroughness():
            return False
        known = self.optima[k]
        if known.share_at_best >= _CONFIRMED and self._quiet[k] >= round(priority * self.effort):
            return False
        is_only_a_source = priority <= _NEIGHBOUR
        if self._is_settled(k) or (is_only_a_source and self._is_settled(self._pick())):
            return False
        if self._is_affordable(k):
            return True
        # A round that is so costly is only for a contender whose best is in doubt.
        return not is_only_a_source and bool(known) and not self._is_sure(k)

    def _is_settled(self, k: int) -> bool:
        needed = max(_SETTLING_STARTS, k - 1) * self.effort  # more components have more optima
        return self.optima[k].starts_at_best >= needed and self._quiet[k] >= self.effort

    def _thoroughness(self) -> float:
        """The user's effort, and more of it while few starts reach the pick."""
        most = _SELECTION_DOUBT if len(self.ks) > 1 else _FIT_DOUBT
        share = self.optima[self._pick()].share_at_best
        return self.effort * max(_CONFIRMED / max(share, _CONFIRMED / most), 1.0)

    def _allowed_work(self) -> float:
        usual = _rounds_work(self.ks, self._thoroughness())
        return max(usual, self._surveyed) if len(self.ks) > 1 else usual

    def _deepen(self) -> None:
        """Rounds go on until every K that matters is settled, or the work is spent."""
        while sum(self._work.values()) < self._allowed_work():
            priorities = self._priorities()
            unsettled = [
                k for k, priority in priorities.items() if self._wants_a_round(k, priority)
            ]
            if not unsettled:
                return
            k = max(unsettled, key=lambda k: priorities[k] / (self._work[k] + _ROUND_WORK))
            self._round(k, priorities[k])

    def _round(self, k: int, priority: float) -> None:
        known = self.optima[k]
        count = np.clip(_ROUND_WORK / self._start_work(k), *_ROUND_STARTS)
        if self._few_optima:
            count = max(count * _SMALL_ROUND, _ROUND_STARTS[0])
        top = known.top
        self._split_at[k] = self.optima[k - 1].top
        kinds = self._proposals(k).of_every_kind(count * min(self.effort, 1))
        self._work[k] += self._run_starts(kinds)
        self._quiet[k] += 1
        if known.top > top + _NEW_HEIGHT:
            self._quiet[k] = 0
        if known.top > top + _NEW_SHAPE:
            self._quiet[k - 1] = self._quiet[k + 1] = 0

    def _mend_levels(self, k: int, levels: list[list[Level]]) -> None:
        known = self.optima[k]
        problem = self.problem
        rng = self._rng(k)
        draws = int(np.clip(_DEEP_WORK * self.effort / self._start_work(k), *_LEVEL_DRAWS))
        for _ in range(_LEVEL_ROUNDS):
            before = known.top
            for disjoint in levels:
                best = known.best
                theta = redrawn(problem.engine(k), best.theta, best.floors, disjoint, draws, rng)
                if theta is not None:
                    candidates = problem.candidates(Starts.at(theta[None], best.floors))
                    candidates.settle(candidates.everyone, problem.starts_mode, _LEVEL_STEPS, ROUGH)
                    known.add(candidates.optima(candidates.everyone))
            if known.top < before + SAME_OPTIMUM:
                break
