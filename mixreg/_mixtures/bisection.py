"""The inverse of any monotone function, to the last bit."""

from collections.abc import Callable

import numpy as np

_MAGNITUDE = np.int64(2**63 - 1)  # all bits of a double but its sign


def _turned(bits: np.ndarray) -> np.ndarray:
    """Between the bits of doubles and integers that are in the doubles' order, either way."""
    return np.where(bits < 0, bits ^ _MAGNITUDE, bits)


def first_where(
    reached: Callable[[np.ndarray], np.ndarray], low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """The least double above `low` at which a rising test holds, or else `high`.

    It halves the doubles between the ends, so 64 rounds serve every scale.
    """
    below, above = (_turned(np.array(end, dtype=float).view(np.int64)) for end in (low, high))
    for _ in range(64):
        middle = (below >> 1) + (above >> 1) + ((below | above) & 1)
        holds = reached(_turned(middle).view(float))
        below = np.where(holds, below, middle)
        above = np.where(holds, middle, above)
    return _turned(above).view(float)
