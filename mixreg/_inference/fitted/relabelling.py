"""The same fit with its components in another order, or with names."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._support.checks import listed
from ..errors.covariance import Uncertainty, named
from .density import Density
from .estimate import Estimate

_NUMBERS = re.compile(r"(?<=omponent )\d+(, \d+)*")


def _checked_order(order: Any, density: Density) -> np.ndarray:
    k, known = density.layout.k, list(density.components)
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
    return np.array([layout.from_flat(own).reordered(order).flat() for own in np.eye(layout.dim)]).T


def _moved_ends(ends: np.ndarray, change: np.ndarray) -> np.ndarray:
    """A profile carries over where a new parameter is an old one, or its negative."""
    old = np.abs(change).argmax(axis=1)
    moved = np.sort(ends[old] * change[np.arange(len(old)), old, None], axis=1)
    return np.where(np.count_nonzero(change, axis=1)[:, None] == 1, moved, np.nan)


def _mapped(uncertainty: Uncertainty, density: Density, order: np.ndarray) -> Uncertainty:
    """Without rows. The new parameters are linear in the old."""
    layout, names = density.layout, list(density.params.index)
    change = _change(density, order)

    def reworded(note: str) -> str:
        old = [bool(re.search(re.escape(name) + r"(,|\. |\.$| and )", note)) for name in names]
        before, after = np.flatnonzero(old), np.flatnonzero(np.abs(change) @ old)
        return note.replace(named(names, before), named(names, after)) if any(old) else note

    gentle_gate, gentle_root = uncertainty.gentle_gate, uncertainty.gentle_root
    if gentle_gate is not None:
        gentle_gate = (
            np.vstack([gentle_gate[order], gentle_gate[layout.k :]]) - gentle_gate[order[0]]
        )
        gate = layout.positions(layout.gate)
        gentle_root = change[np.ix_(gate, gate)] @ gentle_root
    return Uncertainty(
        change @ uncertainty.root,
        np.abs(change) @ uncertainty.unidentified > 0,
        tuple(map(reworded, uncertainty.notes)),
        tuple(map(reworded, uncertainty.warnings)),
        gentle_gate,
        gentle_root,
        uncertainty.clusters,
        None if uncertainty.untrusted is None else np.abs(change) @ uncertainty.untrusted > 0,
    )


def relabelled(estimate: Estimate, order: Any, names: Sequence[str] | None) -> Estimate:
    """Component j is the old order[j]. A mass at zero, or noise, stays last."""
    density, statistics, k = estimate.density, estimate.statistics, estimate.density.layout.k
    order = _checked_order(order, density)
    if density.restrictions and (order != np.arange(k)).any():
        raise ValueError(
            "The components of a constrained fit keep the numbers that its constraints use. Name "
            "them in their present order, or fit with the constraints renumbered."
        )
    if density.layout.specification.unlike and (order != np.arange(k)).any():
        raise ValueError("Unlike components keep their order. List components in the one you want.")
    every, new_number = [*order, *range(k, density.layout.count)], np.argsort(order)
    if names is not None:
        names = _checked_names(names, k)
    elif density.names:
        names = [density.names[old] for old in order]

    def renumbered(note: str) -> str:
        return _NUMBERS.sub(
            lambda found: ", ".join(
                map(str, sorted(new_number[list(map(int, found[0].split(",")))]))
            ),
            note,
        )

    statistics = replace(
        statistics,
        shares=[statistics.shares[old] for old in every],
        group_shares=statistics.group_shares and [statistics.group_shares[old] for old in every],
        collapse=renumbered(statistics.collapse),
        notes=list(map(renumbered, statistics.notes)),
    )
    moved = replace(density, parameters=density.parameters.reordered(order), names=names)
    if (source := estimate.source) is not None:
        return Estimate(
            moved,
            statistics,
            replace(source, fit=source.fit.reordered(order)),
            smaller_bic=estimate.smaller_bic,
        )
    uncertainty = _mapped(estimate.uncertainty(quiet=True), density, order)
    change = _change(density, order)
    ends = {alpha: _moved_ends(own, change) for alpha, own in estimate.known_ends.items()}
    return Estimate(
        moved,
        statistics,
        None,
        uncertainty,
        estimate.known_covariates,
        ends,
        None if (errors := estimate.known_share_errors) is None else errors[every],
    )
