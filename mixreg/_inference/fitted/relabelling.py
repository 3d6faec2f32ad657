"""The same fit with its components in another order, or with names."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._support.checks import listed
from ..._support.notes import Note
from .approximation import Approximation
from .density import Density
from .estimate import Estimate


def _checked_order(order: Any, density: Density) -> np.ndarray:
    k = density.layout.k
    known = list(density.components)
    numbers = [known.index(each) if each in known else each for each in np.ravel(order).tolist()]
    if len(numbers) != k or set(numbers) != set(range(k)):
        raise ValueError(f"order must list each of {listed(known[:k])} once; got {order!r:.80}.")
    return np.array(numbers, dtype=int)


def _checked_names(names: Any, k: int) -> list[str]:
    texts = [] if isinstance(names, str) else [str(name) for name in names]
    if len(texts) != k or len(set(texts)) != k:
        raise ValueError(f"names must be a list of {k} different names; got {names!r:.80}.")
    return texts


def _change(density: Density, order: np.ndarray) -> np.ndarray:
    """The matrix that takes the old parameters to the new."""
    layout = density.layout
    return np.array(
        [layout.from_flat(direction).reordered(order).flat() for direction in np.eye(layout.dim)]
    ).T


def _moved_ends(ends: np.ndarray, change: np.ndarray) -> np.ndarray:
    """A profile carries over where a new parameter is an old one, or its negative."""
    old = np.abs(change).argmax(axis=1)
    moved = np.sort(ends[old] * change[np.arange(len(old)), old, None], axis=1)
    return np.where(np.count_nonzero(change, axis=1)[:, None] == 1, moved, np.nan)


def _renumbered(notes: Sequence[Note], order: np.ndarray, change: np.ndarray) -> list[Note]:
    new_number = np.argsort(order)
    renumbered = []
    for note in notes:
        components = sorted(new_number[list(note.components)].tolist())
        parameters = np.flatnonzero(change[:, list(note.parameters)].any(axis=1)).tolist()
        renumbered.append(replace(note, components=tuple(components), parameters=tuple(parameters)))
    return renumbered


def _mapped(
    approximation: Approximation, order: np.ndarray, names: Sequence[str] | None
) -> Approximation:
    """Without rows. The new parameters are linear in the old."""
    density = approximation.density
    uncertainty = approximation.uncertainty
    bends = approximation.bends
    change = _change(density, order)
    untrusted = uncertainty.untrusted
    uncertainty = replace(
        uncertainty,
        root=change @ uncertainty.root,
        unidentified=np.abs(change) @ uncertainty.unidentified > 0,
        notes=_renumbered(uncertainty.notes, order, change),
        untrusted=None if untrusted is None else np.abs(change) @ untrusted > 0,
    )
    return Approximation(
        density.reordered(order, names),
        uncertainty,
        bends and bends._replace(points=bends.points @ change.T),
        approximation.mode and _mapped(approximation.mode, order, names),
        [_mapped(optimum, order, names) for optimum in approximation.optima],
    )


def relabelled(estimate: Estimate, order: Any, names: Sequence[str] | None) -> Estimate:
    """Component j is the old order[j]. A mass at zero, or noise, stays last."""
    density = estimate.density
    statistics = estimate.statistics
    k = estimate.density.layout.k
    order = _checked_order(order, density)
    if density.restrictions and (order != np.arange(k)).any():
        raise ValueError(
            "The components of a constrained fit keep the numbers that its constraints use. Name "
            "them in their present order, or fit with the constraints renumbered."
        )
    if density.layout.specification.unlike and (order != np.arange(k)).any():
        raise ValueError("Unlike components keep their order. List components in the one you want.")
    every = [*order, *range(k, density.layout.count)]
    change = _change(density, order)
    if names is not None:
        names = _checked_names(names, k)
    elif density.names:
        names = [density.names[old] for old in order]

    statistics = replace(
        statistics.reordered(every),
        notes=_renumbered(statistics.notes, order, change),
    )
    if (source := estimate.source) is not None:
        moved = density.reordered(order, names)
        source = replace(source, fit=source.fit.reordered(order))
        return Estimate(moved, statistics, source, choice=estimate.choice)
    approximation = _mapped(estimate.approximation(quiet=True), order, names)
    share_errors = estimate.known_share_errors
    of_moves = estimate.known_move_errors
    return replace(
        estimate,
        density=approximation.density,
        statistics=statistics,
        known_uncertainty=approximation.uncertainty,
        known_approximation=approximation,
        known_ends={
            alpha: _moved_ends(ends, change) for alpha, ends in estimate.known_ends.items()
        },
        known_share_errors=None if share_errors is None else share_errors[every],
        known_move_errors=None if of_moves is None else of_moves[:, every][:, :, every],
    )
