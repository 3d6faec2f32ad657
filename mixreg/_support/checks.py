"""The stated limits, and checks of plain arguments."""

import difflib
import math
import numbers
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ..exceptions import LimitError
from .types import Seed

LIMITS = {
    "components": 100,
    "responses": 50,
    "design columns": 1000,
    "design cells": 10**9,
    "basis functions": 200,
    "random effects": 20,
    "integrated effects": 2,
    "quadrature nodes": 100,
    "levels": 50,
    "shapes": 4,
    "parameters": 4000,
    "models": 2000,
    "settings": 2000,
    "folds": 1000,
    "resamples": 100_000,
    "forecast rows": 1_000_000,
    "repeated rows": 5_000_000,
    "possible counts": 10_000_000,
    "iterations": 1_000_000,
    "units of effort": 1000,
}
LARGEST_VALUE = 1e100  # squares of data, and of their reciprocals, must stay finite


def check_limit(what: str, size: float, where: str, way_out: str) -> None:
    if size > LIMITS[what]:
        asked = f"{size:,.0f}" if size < 1e15 else "over 1e15"
        raise LimitError(
            f"{where} asks for {asked} {what}; the limit is {LIMITS[what]:,}. {way_out}"
        )


def whole_number(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < least:
        kind = "a positive integer" if least == 1 else f"an integer of at least {least}"
        raise ValueError(f"{name} must be {kind}; got {value!r}.")
    return int(value)


def real_number(value: Any, name: str, *, zero: bool = False) -> float:
    real = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not real or not math.isfinite(value) or value < 0 or (value == 0 and not zero):
        kind = "zero or a positive number" if zero else "a positive number"
        raise ValueError(f"{name} must be {kind}; got {value!r}.")
    return float(value)


def probability(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie strictly between 0 and 1; got {value!r}.")
    return float(value)


def one_of(value: Any, name: str, options: Collection[str]) -> str:
    if not isinstance(value, str) or value not in options:
        near = difflib.get_close_matches(str(value).lower(), options, 1)
        hint = f" Did you mean {near[0]!r}?" if near else ""
        raise ValueError(f"{name} must be one of {listed(options, 20)}; got {value!r}.{hint}")
    return value


def resample_count(value: Any, name: str) -> int:
    count = whole_number(value, name, 2)
    check_limit("resamples", count, name, "A few hundred are usually enough.")
    return count


def entropy_of(seed: Seed) -> int:
    """One integer from which every random stream of a call derives."""
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**63))
    if isinstance(seed, bool) or not isinstance(seed, numbers.Integral) or int(seed) < 0:
        raise ValueError(
            f"seed must be a non-negative integer, a numpy Generator or None; got {seed!r}."
        )
    return int(seed)


def listed(items: Collection[Any], most: int = 8) -> str:
    """Items for a message, cut short if they are many."""
    shown = [repr(plain(item))[:80] for item, _ in zip(items, range(most), strict=False)]
    return ", ".join(shown) + (f" and {len(items) - most} more" if len(items) > most else "")


def plain(value: Any) -> Any:
    """A NumPy scalar as its Python value, which prints without its type."""
    return value.item() if isinstance(value, np.generic) else value


def checked_labels(labels: Mapping[str, str] | None) -> dict[str, str]:
    if not isinstance(labels or {}, Mapping):
        raise TypeError("labels must be a dict from names to labels, as in {'educ': 'Education'}.")
    return {name: str(label) for name, label in (labels or {}).items()}
