"""Grows fits on folds, weighs each size by its held-out density, and refits on all rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from ..._families import family_of
from ..._membership.logit import mix_rows
from ..._model.sample import Sample
from ..._observation.residuals import randomised_tails
from ..._support.parallel import WorkerPool, run_tasks
from ...exceptions import FitError
from ..engine.rows import TiledRows
from .clipping import Clipped
from .members import Kind, ShrunkKind, kinds_for

FOLDS = 5
_REPEATS = 33.0  # over the rows to the power 0.4: 6 repeats at 70 rows, and 2 at 700
STAGES = 24  # for the progress bar: the most sizes of one family, and the refit
_ALWAYS_TRIED = 5  # components; from there, sizes stop after
_PATIENCE = 2  # so many in a row that predict no better than a smaller one
_GROWING_ROWS, _REFIT_ROWS = 20_000, 100_000  # for one fit, at an effort of 1
_STACKING_STEPS = 300
_PRIOR_ROWS = 0.2  # for each size, so that few rows do not stake everything on one
_LEAST_WEIGHT = 0.02  # a size with less is left out, unless it is the single shrunk regression
_COMPONENTS = 800  # at an effort of 1: a size gets its weight's share of these, in whole members
# An average is wider than its members. Where its intervals clearly hold too much, their scales get
# the best calibrated of these factors that cost little in log density.
_SPREAD_FACTORS = (1.0, 0.85, 0.7, 0.55)
_CALIBRATED_LEVELS = np.array([0.8, 0.9, 0.95])
_CLEAR_EXCESS, _CALIBRATION_COST = 2.0, 0.03  # in standard errors, and per row
_IMPOSSIBLE = -1e6  # in place of a log density of minus infinity


class HeldOut(NamedTuple):
    """What fits say of rows that they have not seen.

    Rows are on the last axis. Until a spread factor is chosen, those are on the first.
    """

    log_densities: np.ndarray
    means: np.ndarray  # (p, rows)
    orders: np.ndarray  # (p, rows): the cdf at each response

    def coverage(self, levels: Iterable[float], shares: np.ndarray) -> np.ndarray:
        """The share of the responses inside each central interval."""
        gaps = np.abs(self.orders - 0.5)
        return np.array([((gaps < level / 2) @ shares).mean() for level in levels])


@dataclass(frozen=True)
class Chain:
    """One fold's fit, which grows from size to size."""

    kind: Kind
    training: np.ndarray
    held_out: Sample
    shares: np.ndarray  # random ones, which place a held-out count within its probability
    entropy: int
    state: Any = None
    k: int = 1

    def grown(self, pool: WorkerPool) -> tuple[Any, HeldOut]:
        """Its next state, and how the fit with k components predicts."""
        rows = self.kind.rows(self.training, pool)
        state, fit = self.kind.grown(rows, self.k, self.state, self.entropy, pool)
        found = [self._predicted(fit)] * len(_SPREAD_FACTORS)
        if rows.family.covariances(fit) is not None:
            found[1:] = (
                self._predicted(replace(fit, spread_factor=f)) for f in _SPREAD_FACTORS[1:]
            )
        return state, HeldOut(*map(np.array, zip(*found, strict=True)))

    def _predicted(self, fit: Clipped) -> HeldOut:
        new = self.held_out
        with np.errstate(all="ignore"):
            family = family_of(fit.layout.specification)
            mixtures = family.mixtures(fit, new)
            logs = mix_rows(mixtures, family.observation, new).loglikes
            orders = []
            for j in range(mixtures.p):
                one = replace(new, y=new.y[:, [j]])
                tails = randomised_tails(mixtures.marginal(j), family.observation, one, self.shares)
                orders.append(tails[0])
        return HeldOut(np.fmax(logs, _IMPOSSIBLE), mixtures.mean().T, np.array(orders))

    def refitted(self, pool: WorkerPool) -> Clipped:
        return self.kind.refitted(self.kind.rows(self.training, pool), self.k, self.state, pool)


class Size(NamedTuple):
    """The fits of one kind with one K, and their held-out predictions, averaged over repeats."""

    kind: Kind
    k: int
    chains: list[Chain]
    held_out: HeldOut


class Stack(NamedTuple):
    """Every size that was tried, with its weight and its members; and the stack's predictions."""

    sizes: list[Size]
    scores: np.ndarray  # their mean held-out log densities
    weights: np.ndarray
    members: list[list[Clipped]]
    held_out: HeldOut
    scored: Sample  # the rows that those predictions are of


def stacking_weights(log_densities: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The weights of densities (count, rows) under which the rows are likeliest, by EM."""
    weights = np.full(len(log_densities), 1 / len(log_densities))
    densities = softmax(log_densities, axis=0)
    for _ in range(_STACKING_STEPS):
        weights = weights * (densities @ (counts / (weights @ densities))) + _PRIOR_ROWS
        weights /= weights.sum()
    return weights


def _mixed(parts: Sequence[HeldOut], weights: np.ndarray) -> HeldOut:
    logs, *others = map(np.array, zip(*parts, strict=True))
    averages = (np.tensordot(weights, other, 1) for other in others)
    return HeldOut(logsumexp(logs, axis=0, b=weights[:, None, None]), *averages)


def _calibrated(sizes: Sequence[Size], counts: np.ndarray) -> tuple[int, np.ndarray, HeldOut]:
    """Which spread factor, the sizes' weights under it, and the stack's held-out predictions."""
    options = []
    shares = counts / counts.sum()
    levels = _CALIBRATED_LEVELS
    for factor in range(len(_SPREAD_FACTORS)):
        logs = np.array([size.held_out.log_densities[factor] for size in sizes])
        weights = stacking_weights(logs, counts)
        kept = weights >= min(_LEAST_WEIGHT, weights.max())
        kept[0] = True  # the widest member, for rows that surprise all others
        weights[~kept], weights[kept] = 0.0, stacking_weights(logs[kept], counts)
        mixed = _mixed([size.held_out for size in sizes], weights)
        options.append((factor, weights, HeldOut(*(field[factor] for field in mixed))))
    scores = np.array([choice.log_densities @ shares for *_, choice in options])
    excess = np.array([(choice.coverage(levels, shares) - levels).mean() for *_, choice in options])
    if excess[0] < _CLEAR_EXCESS * np.sqrt((levels * (1 - levels)).mean() * (shares @ shares)):
        return options[0]
    return options[np.where(scores > scores.max() - _CALIBRATION_COST, np.abs(excess), 1).argmin()]


class Stacking:
    """Rows with the same code in `units` are held out together."""

    def __init__(
        self, sample: Sample, units: np.ndarray, entropy: int, effort: float, n_jobs: int | None
    ) -> None:
        self.sample = sample
        self.entropy = entropy
        self.effort = effort
        self.n_jobs = n_jobs
        self.rng = rng = np.random.default_rng([entropy, 0])
        # Few rows give noisy fits and cost little, so they get more repeats.
        self.repeats = max(round(effort * np.clip(_REPEATS / len(sample) ** 0.4, 2, 6)), 1)
        self.scored = self._at_most(np.arange(len(sample)), _GROWING_ROWS)
        self.shares = rng.random(len(self.scored))  # the same for all sizes, whose orders are mixed
        count = min(FOLDS, units.max() + 1)
        labels = [(rng.permutation(units.max() + 1) % count)[units] for _ in range(self.repeats)]
        self.folds = [
            (
                self._at_most(np.flatnonzero(label != fold), _GROWING_ROWS),
                label[self.scored] == fold,
            )
            for label in labels
            for fold in range(count)
        ]

    def _at_most(self, rows: np.ndarray, count: int) -> np.ndarray:
        count = int(count * max(self.effort, 1))
        return rows if len(rows) <= count else np.sort(self.rng.choice(rows, count, replace=False))

    def _pooled(self, parts: Sequence[HeldOut]) -> HeldOut:
        """From the folds' own rows to all, averaged over the repeats."""
        places = np.concatenate([np.flatnonzero(tested) for _, tested in self.folds])
        order = np.argsort(places.reshape(self.repeats, -1), axis=1)
        order += len(self.scored) * np.arange(self.repeats)[:, None]
        joined = [np.concatenate(pieces, axis=-1) for pieces in zip(*parts, strict=True)]
        repeats = [HeldOut(*(field[..., member] for field in joined)) for member in order]
        return _mixed(repeats, np.full(self.repeats, 1 / self.repeats))

    def _each(self, task: Callable[..., Any], chains: list[Chain], pool: WorkerPool) -> list[Any]:
        with pool.unreported():
            return run_tasks(task, chains, pool, self.n_jobs)

    def _sizes(self, kind: Kind, pool: WorkerPool) -> list[Size]:
        """Ever larger fits, for as long as they predict better."""
        scored = self.sample.take(self.scored)
        shares = self.shares
        chains = [
            Chain(
                kind, training, scored.take(tested), shares[tested], int(self.rng.integers(2**63))
            )
            for training, tested in self.folds
        ]
        sizes = []
        scores = list[float]()
        for k in kind.sizes:
            if k > _ALWAYS_TRIED and np.argmax(scores) < len(scores) - _PATIENCE:
                break
            chains = [replace(chain, k=k) for chain in chains]
            try:
                states, held = zip(*self._each(Chain.grown, chains, pool), strict=True)
            except (FitError, np.linalg.LinAlgError):
                if k == 1 and isinstance(kind, ShrunkKind):
                    raise
                break  # the smaller sizes stand, and the summary lists only those
            chains = [
                replace(chain, state=state) for chain, state in zip(chains, states, strict=True)
            ]
            sizes.append(Size(kind, k, chains, self._pooled(held)))
            scores.append(sizes[-1].held_out.log_densities[0] @ scored.counts)
            pool.advance()
        return sizes

    def run(self, families: Sequence[TiledRows], pool: WorkerPool) -> Stack:
        """Each of `families` is all the rows, made ready for one family."""
        sizes = []
        sample = self.sample
        for whole in families:
            rows = min(len(self.folds[0][0]), len(whole.sample))
            for kind in kinds_for(whole, sample, rows, pool):
                sizes += self._sizes(kind, pool)
        scored = sample.take(self.scored)
        factor, weights, held_out = _calibrated(sizes, scored.counts)
        members = []
        everyone = np.arange(len(sample))
        for size, weight in zip(sizes, weights, strict=True):
            count = weight * self.effort * _COMPONENTS / size.k if size.k > 1 else weight
            chains = [
                replace(size.chains[i], training=self._at_most(everyone, _REFIT_ROWS))
                for i in self.rng.permutation(len(size.chains))[: int(np.ceil(count))]
            ]
            fits = self._each(Chain.refitted, chains, pool)
            members.append([replace(fit, spread_factor=_SPREAD_FACTORS[factor]) for fit in fits])
        if pool.bar is not None:
            pool.advance(pool.bar.total - pool.bar.n)
        scores = [size.held_out.log_densities[factor] for size in sizes]
        return Stack(
            sizes, np.average(scores, 1, scored.counts), weights, members, held_out, scored
        )
