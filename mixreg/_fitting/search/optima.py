"""What a search has found with one number of components."""

from collections.abc import Iterable, Sequence

import numpy as np

from ..engine.candidates import ROUGH, SAME_OPTIMUM, Candidates, Optimum
from ..starts.halving import Starts, halve

_KEPT = 12  # distinct optima; lower ones seldom lead to a better one


class Optima:
    """The best distinct optima, the best first, and how high the independent starts got.

    A start is independent if it owes nothing to an optimum with the same number of components.
    """

    light = False  # whether this K cannot win, and so gets a small, fixed amount of work

    def __init__(self, optima: Iterable[Optimum] = (), heights: Iterable[float] = ()) -> None:
        self.ranked: list[Optimum] = []
        self.heights = np.array(heights, dtype=float)
        self.add(optima)

    def __bool__(self) -> bool:
        return bool(self.ranked)

    @property
    def best(self) -> Optimum:
        return self.ranked[0]

    @property
    def top(self) -> float:
        """The best objective, without what it owes to collapsed components."""
        return self.best.sound_objective if self.ranked else -np.inf

    @property
    def llf(self) -> float:
        """That of the best, likewise."""
        return self.best.sound_llf if self.ranked else -np.inf

    @property
    def sound_objectives(self) -> np.ndarray:
        return np.array([found.sound_objective for found in self.ranked])

    def run(self, candidates: Candidates, kinds: Sequence[Starts], mode: int) -> None:
        """Enter the optima that the candidates reach, which are these starts."""
        sizes = [len(kind.theta) for kind in kinds]
        finalists = halve(candidates, np.repeat(np.arange(len(kinds)), sizes), mode)
        independent = np.repeat([kind.independent for kind in kinds], sizes)
        self.add(candidates.distinct_optima(finalists), candidates.batch.objective[independent])

    def add(self, optima: Iterable[Optimum], heights: Iterable[float] = ()) -> None:
        # The first to reach an optimum stays, so that its history is that of a whole climb.
        known = np.array([found.sound_objective for found in self.ranked])
        fresh = [o for o in optima if not (np.abs(known - o.sound_objective) < 2 * ROUGH).any()]
        ranked = sorted([*self.ranked, *fresh], key=lambda found: -found.sound_objective)
        gaps = -np.diff([found.sound_objective for found in ranked], prepend=np.inf)
        distinct = [found for found, gap in zip(ranked, gaps, strict=True) if gap > SAME_OPTIMUM]
        self.ranked = distinct[:_KEPT]
        if distinct[_KEPT:]:  # a degenerate optimum may be the only one above the smaller fit
            highest = max(distinct, key=lambda found: found.objective)
            self.ranked += [found for found in distinct[_KEPT:] if found is highest]
        self.heights = np.concatenate([self.heights, np.array(heights, dtype=float)])

    def starts_at(self, optimum: Optimum) -> int:
        """How many independent starts reached it."""
        return int(np.count_nonzero(np.abs(self.heights - optimum.objective) < SAME_OPTIMUM))

    @property
    def starts_at_best(self) -> int:
        return self.starts_at(self.best) if self.ranked else 0

    @property
    def share_at_best(self) -> float:
        return self.starts_at_best / max(len(self.heights), 1)

    def drawn(self, count: int, rng: np.random.Generator) -> list[Optimum]:
        """The best optimum and up to count - 1 others, of which the higher are likelier."""
        ranks = np.arange(1, len(self.ranked))
        others = ranks[np.argsort(rng.exponential(size=len(ranks)) * ranks)][: count - 1]
        return self.ranked[:1] + [self.ranked[rank] for rank in others]
