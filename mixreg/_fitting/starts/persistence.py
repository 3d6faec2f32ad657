"""What the starts of a chain need beyond their components: moves under which states last.

For any other model, each function leaves the starts as they are.
"""

import numpy as np

from ..engine.engine import Engine

_STAY = 2.5  # log odds of staying against each move, in a start whose states are to last
_LONGEST_WINDOW = 200  # steps; a longer regime shows within so many as well
_WINDOWS_PER_STATE = 3  # at least, in all the steps
_LEAST_SIZE = 0.05  # of a residual, in the units of one regression, under its logarithm


def _stay(engine: Engine, theta: np.ndarray, states: np.ndarray, log_odds: np.ndarray) -> None:
    """In each start (count, k, width), add to the log odds that one state stays as it is."""
    layout = engine.family.layout(theta.shape[1])
    constant = engine.data.conditioning.bases.transition_constant
    first = layout.of_gate_design.stop + states[:, None] * len(constant)
    entries = np.arange(len(theta))[:, None], states[:, None], first + np.arange(len(constant))
    theta[entries] += log_odds[:, None] * constant


def lasting(engine: Engine, theta: np.ndarray) -> np.ndarray:
    """Every other start gets states that last. The rest have to find that they do."""
    for state in range(theta.shape[1] if engine.data.steps is not None else 0):
        every = np.arange(len(theta))
        _stay(engine, theta, np.full(len(theta), state), _STAY * (every % 2 == 0))
    return theta


def _with_moves_of(
    engine: Engine, theta: np.ndarray, sources: np.ndarray, log_odds: np.ndarray
) -> np.ndarray:
    """Each start's last state is left as its source is, and shares that one's arrivals."""
    layout = engine.layout
    every = np.arange(len(theta))
    constant = engine.data.conditioning.bases.transition_constant
    moves = slice(layout.of_gate_design.stop, None)
    theta[every, sources, moves] -= np.log(2) * np.tile(constant, layout.count)
    theta[:, -1, moves] = theta[every, sources, moves]
    origins = np.column_stack([np.tile(np.arange(layout.k), (len(theta), 1)), sources])
    theta = layout.gate_block.rearranged(theta, origins)
    _stay(engine, theta, sources, log_odds)
    _stay(engine, theta, np.full(len(theta), layout.k), log_odds)
    return theta


def with_twins(
    engine: Engine, theta: np.ndarray, sources: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Starts whose last component was split from its source. `engine` has one component fewer."""
    if engine.data.steps is None:
        return theta
    return _with_moves_of(engine, theta, sources, _STAY * (rng.random(len(theta)) < 0.5))


def with_newcomers(engine: Engine, hosts: np.ndarray, newcomers: np.ndarray) -> np.ndarray:
    """Each host with one more component, which brings no moves, and takes its nearest one's."""
    layout = engine.layout
    rows = np.pad(newcomers, ((0, 0), (0, layout.width - newcomers.shape[1])))
    theta = np.concatenate([hosts, rows[:, None]], axis=1)
    if engine.data.steps is None:
        return theta
    distances = ((hosts - rows[:, None])[..., layout.experts] ** 2).sum(axis=2)
    return _with_moves_of(engine, theta, distances.argmin(axis=1), np.full(len(theta), _STAY / 2))


def stretch_labels(engine: Engine, kind: int, rng: np.random.Generator) -> np.ndarray:
    """A state for each lane, by a moving average over a window of random length.

    The kinds take turns: that of the response; of the residuals' size; of their product with a
    random combination of the covariates, which shows a change of slope; and of pure noise.
    """
    from scipy.ndimage import uniform_filter1d

    data, k = engine.data, engine.layout.k
    assert data.steps is not None
    lanes = data.steps.lane_of_step
    flat = data.flat
    residuals = flat.y[lanes] @ rng.normal(size=flat.y.shape[1])
    if kind % 4 == 0:
        values = data.points[:, -2].ravel()[lanes]
    elif kind % 4 == 1:
        values = np.log(np.abs(residuals) / (residuals.std() + 1e-300) + _LEAST_SIZE)
    elif kind % 4 == 2:
        values = residuals * (flat.x[lanes] @ rng.normal(size=flat.x.shape[1]))
    else:
        values = rng.normal(size=len(lanes))
    seen = flat.row_weights[lanes] > 0
    longest = np.clip(len(lanes) / (_WINDOWS_PER_STATE * k), 2, _LONGEST_WINDOW)
    window = round(longest ** rng.uniform(0.2, 1.0))
    averages = uniform_filter1d((values - values[seen].mean()) * seen, window)
    shares = np.cumsum(rng.dirichlet(np.full(k, 4.0)))[:-1]
    labels = np.zeros(len(flat.z))
    labels[lanes] = np.searchsorted(np.quantile(averages[seen], shares), averages)
    return labels
