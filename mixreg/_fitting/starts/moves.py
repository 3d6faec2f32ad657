"""Starts that are made from optima: with one component more, one fewer, or one replaced."""

import numpy as np
from scipy.special import softmax

from ..._model.layout import Layout
from ..engine.candidates import Optimum
from ..engine.engine import Engine
from . import persistence, starts
from .halving import Starts

_COLLAPSED_ODDS = 6.0  # how much likelier a collapsed component is to be replaced


def split(
    engine: Engine, parent: Optimum, floor: np.ndarray, count: int, rng: np.random.Generator
) -> Starts:
    """Starts with one component more than `parent`, whose engine this is."""
    return _grown(engine, parent, starts.splits(engine, parent.theta, count, rng), floor)


def _grown(engine: Engine, parent: Optimum, theta: np.ndarray, floor: np.ndarray) -> Starts:
    floors = np.empty((len(theta), len(parent.theta) + 1, parent.floors.shape[1]))
    floors[:, :-1] = parent.floors if len(parent.theta) > 1 else floor
    floors[:, -1] = floors[:, 0] if engine.layout.tied else floor
    return Starts(theta, floors)


def deletions(layout: Layout, parent: Optimum, count: int) -> Starts:
    """Starts without one component of `parent`, for the `count` smallest. `layout` is its own."""
    k = len(parent.theta)
    kept = np.array([np.delete(np.arange(k), gone) for gone in np.argsort(parent.support)[:count]])
    theta = layout.gate_block.rearranged(parent.theta[kept], kept)
    return Starts(theta, parent.floors[kept], independent=False)


def replaced(layout: Layout, grown: Starts, parent: Optimum, rng: np.random.Generator) -> Starts:
    """Starts with one component more than `parent`, less one of its own, mostly a small one.

    `layout` is that of the `grown` starts.
    """
    k = len(parent.theta)
    every = np.arange(len(grown.theta))
    odds = np.where(parent.collapsed, _COLLAPSED_ODDS, 1.0) / np.sqrt(parent.support + 1)
    gone = rng.choice(k, len(every), p=odds / odds.sum())
    kept = np.where(np.arange(k) == gone[:, None], k, np.arange(k))
    theta = layout.gate_block.rearranged(grown.theta[every[:, None], kept], kept)
    return Starts(theta, grown.floors[every[:, None], kept], independent=False)


def transplants(
    engine: Engine, host: Optimum, donor_engine: Engine, donors: list[Optimum]
) -> Starts:
    """`host` with one more component, for each component of the donors.

    The newcomer keeps the odds that it had against all others, to first order about its own rows.
    """
    flat = engine.data.flat
    gate = engine.layout.of_gate_design
    count = sum(len(donor.theta) for donor in donors)
    theta, floors = (np.repeat(a[None], count, 0) for a in (host.theta, host.floors))
    new = []
    for donor in donors:
        claims = donor_engine.posteriors(donor.theta).T * flat.unit_weights + 1e-300
        centres = claims @ flat.z / claims.sum(axis=1, keepdims=True)
        copied = donor.theta.copy()
        rivals = centres @ copied[:, gate].T - np.diag(np.full(len(copied), np.inf))
        copied[:, gate] -= softmax(rivals, axis=1) @ copied[:, gate]
        copied[:, gate] += softmax(centres @ host.theta[:, gate].T, axis=1) @ host.theta[:, gate]
        new.append(copied[:, : gate.stop])
    new_floors = np.concatenate([donor.floors for donor in donors])
    return Starts(
        persistence.with_newcomers(engine, theta, np.concatenate(new)),
        np.concatenate([floors, new_floors[:, None]], axis=1),
        independent=False,
    )
