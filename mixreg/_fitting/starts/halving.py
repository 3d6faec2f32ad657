"""Successive halving: many starts take a few steps, and ever fewer of them go on."""

import math
from typing import NamedTuple

import numpy as np

from ..._likelihood.climbing import EM, NEWTON
from ..engine.candidates import ROUGH, Candidates

# The share of the starts that run in each stage, with its mode and its steps.
_STAGES = ((1.0, EM, 3), (0.5, NEWTON, 6), (0.25, NEWTON, 12))
_FINAL_SHARE = 0.08
_FINAL_STEPS = 60
_MOST_FINALISTS = 12  # as many as the list of optima keeps


class Starts(NamedTuple):
    """Candidates of one kind."""

    theta: np.ndarray  # (count, k, width)
    floors: np.ndarray  # (count, k, scales)
    independent: bool = True

    @classmethod
    def at(cls, theta: np.ndarray, floors: np.ndarray, *, independent: bool = True) -> "Starts":
        """With floors that they share."""
        shape = *theta.shape[:2], floors.shape[-1]
        return cls(theta, np.broadcast_to(floors, shape), independent)

    @classmethod
    def joined(cls, kinds: "list[Starts]") -> "Starts":
        theta, floors, independent = zip(*kinds, strict=True)
        return cls(np.concatenate(theta), np.concatenate(floors), all(independent))


def halve(candidates: Candidates, kinds: np.ndarray, mode: int) -> np.ndarray:
    """Returns the candidates that went on until they converged.

    `kinds` numbers each candidate's kind. They are thinned out apart at first, since some kinds
    are slow to get going.
    """
    running = candidates.everyone
    count = len(kinds)
    for share, stage_mode, steps in _STAGES:
        if share < 1:
            running = candidates.leaders(running, math.ceil(share * count), kinds)
        candidates.climb(running, EM if stage_mode == EM else mode, steps, ROUGH)
    finalists = candidates.leaders(running, min(math.ceil(_FINAL_SHARE * count), _MOST_FINALISTS))
    candidates.settle(finalists, mode, _FINAL_STEPS, ROUGH)
    return finalists
