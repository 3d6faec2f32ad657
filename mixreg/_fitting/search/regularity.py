"""Whether an optimum is regular, and the choice between a mode and the maximum beside it.

An optimum is regular if the objective curves down in every direction, so that each parameter has
a standard error. It is not where a parameter runs off to infinity, rests on a bound, or is not
identified.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..._likelihood.buffers import INFORMATION
from ..._likelihood.climbing import NEWTON
from ..engine.candidates import FINE, Candidates, Optimum
from ..engine.degeneracy import DegeneracyRule
from ..engine.engine import Engine
from .constraints import Restrictions, restricted

_MOST_GAIN = 1.0  # in llf: a maximum that is so close to the mode leaves BIC much as it was
_FIRST_STEPS = 2  # after which most maxima that are far from the mode have shown it
_REGULAR_STEPS = 30  # Newton's method needs under ten where the likelihood is near quadratic
_RUNAWAY_STEPS = 200  # enough for a parameter that runs off to leave its likelihood flat
_SINGULAR = 1e-6  # the share of the complete-data information under which none is left
_LOADING = 1e-3  # a parameter with more of an unidentified direction is itself unidentified
_FLAT_GATE = 1e-3  # information on a direction of the gate, under which it may be a step
_RUNAWAY = 1e-4  # information under which an error would be over 100 on the link's scale
_NO_UNITS = 0.5  # expected units, under which a component is empty


@dataclass(frozen=True)
class Curvature:
    """Of the objective at an optimum. The masks run over `params`."""

    steps: np.ndarray  # (dim, regular directions): one standard error each, in the engine's units
    root: np.ndarray  # the same in the user's units, so that root @ root.T is the covariance
    flat_axes: (
        np.ndarray
    )  # (dim, count): orthonormal directions in which the engine's theta runs off
    separated: np.ndarray  # the gate's coefficients along which it is a step
    emptied: np.ndarray  # those among them that only take the fixed component's weight to zero
    runaway: np.ndarray  # the components' parameters that run off to infinity
    on_boundary: np.ndarray  # the random effects' variances at zero, or correlations at one
    at_bounds: np.ndarray
    singular: np.ndarray

    @property
    def is_regular(self) -> bool:
        flaws = self.separated, self.runaway, self.on_boundary, self.at_bounds, self.singular
        return not np.any(flaws)


def _at_bounds(
    engine: Engine, theta: np.ndarray, floors: np.ndarray, held: np.ndarray
) -> np.ndarray:
    layout = engine.layout
    lower = engine.lower_bounds(floors)[0]
    touching = (theta <= lower + 1e-9) | (theta >= layout.upper - 1e-9)
    touching[held, layout["variance"]] = True
    touching[held, layout.scales] |= layout.r > 0
    bound = np.zeros(layout.dim, dtype=bool)
    bound[layout.free[touching & (layout.free >= 0)]] = True
    return bound


def _with_whole_covariances(engine: Engine, bound: np.ndarray) -> np.ndarray:
    """A floor on one scale of a full covariance affects all its entries."""
    layout = engine.layout
    marked = bound.copy()
    if layout.specification.full:
        for entries in layout.free[:, layout["covariance"]]:
            marked[entries] = bound[entries].any()
    return marked


def _gate_axes(
    engine: Engine, theta: np.ndarray, metric: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal axes of the gate's free parameters, and along which of them llf is flat."""
    layout = engine.layout
    gate = layout.positions(layout.gate)
    sizes, axes = np.linalg.eigh(metric[np.ix_(gate, gate)])
    slopes = layout.flatten(layout.referenced(theta))[gate]
    return axes, (sizes < _FLAT_GATE) & (sizes * (slopes @ axes) ** 2 < 0.5)


def _expert_axes(engine: Engine, metric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal axes of the components' own parameters, and those that no row holds back."""
    layout = engine.layout
    experts = layout.positions(layout.experts)
    # A count's working response has a spread that says little, so the link's own scale is used.
    scale = engine.data.conditioning.spread[0, 0] if engine.family.discrete else 1.0
    units = np.where(np.isin(experts, layout.mean_positions), 1 / scale, 1.0)
    sizes, axes = np.linalg.eigh(metric[np.ix_(experts, experts)] * units * units[:, None])
    return np.linalg.qr(axes * units[:, None])[0], sizes < _RUNAWAY


def _axes(
    engine: Engine, theta: np.ndarray, metric: np.ndarray, bound: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """An orthonormal basis of the free parameters, and which of its axes run off."""
    layout = engine.layout
    basis = np.eye(layout.dim)
    flat = np.zeros(layout.dim, dtype=bool)
    if layout.specification.penalty.prior:  # under which nothing runs off
        return basis, flat
    gate = layout.positions(layout.gate)
    experts = layout.positions(layout.experts)
    basis[np.ix_(gate, gate)], flat[gate] = _gate_axes(engine, theta, metric)
    if engine.family.has_boundaries:
        stiffened = metric + np.diag(np.where(bound, 1e6 * metric.max() + 1, 0.0))
        basis[np.ix_(experts, experts)], flat[experts] = _expert_axes(engine, stiffened)
    return basis, flat


def _within(basis: np.ndarray, restrictions: Restrictions, to_params: np.ndarray) -> np.ndarray:
    """The directions of `basis` along which the restrictions go on holding."""
    from scipy.linalg import null_space

    slopes = restrictions.matrix @ to_params
    slopes = slopes / np.linalg.norm(slopes, axis=1, keepdims=True) @ basis
    return basis @ null_space(slopes[np.linalg.norm(slopes, axis=1) > 1e-6])


def _definite(engine: Engine, metric: np.ndarray) -> np.ndarray:
    """The metric, kept regular where a direction sees no rows."""
    layout = engine.layout
    usual = np.append(np.diag(metric), 0.0)  # fixed entries land in the last
    means = layout.free[:, layout.means].reshape(-1, layout.d)
    usual[means] = usual[means].mean(axis=1, keepdims=True)
    return metric + np.diag(1e-12 * usual[:-1] + 1e-12)


def curvature_at(
    engine: Engine,
    theta: np.ndarray,
    floors: np.ndarray,
    held: np.ndarray,
    restrictions: Restrictions | None = None,
) -> Curvature:
    """`held` marks the components that rest on a floor."""
    from scipy.linalg import eigh

    layout = engine.layout
    _, sums, solver = engine.derivatives(theta, INFORMATION)
    unused = layout.count > layout.k and sums.support[-1] < _NO_UNITS
    information = solver.information.copy()
    metric = solver.metric.copy()
    to_params = layout.jacobian(theta, engine.data.conditioning)
    sizes = np.linalg.norm(to_params, axis=1)

    bound = _at_bounds(engine, theta, floors, held)
    basis, flat = _axes(engine, theta, metric, bound)
    flat_axes = basis[:, flat]
    unbounded = np.linalg.norm(to_params @ flat_axes, axis=1) > _LOADING * sizes
    basis = basis[:, ~flat & (np.abs(basis[bound]).sum(axis=0) < 0.5)]
    if restrictions is not None:
        basis = _within(basis, restrictions, to_params)
        to_params[np.linalg.norm(to_params @ basis, axis=1) < 1e-10 * sizes] = 0.0

    metric = _definite(engine, metric)
    shares, directions = eigh(basis.T @ information @ basis, basis.T @ metric @ basis)
    directions = basis @ directions
    regular = shares > _SINGULAR
    steps = directions[:, regular] / np.sqrt(shares[regular])
    root = to_params @ steps
    lost = np.linalg.norm(to_params @ directions[:, ~regular], axis=1)

    positions = np.arange(layout.dim)
    separated = unbounded & np.isin(positions, layout.positions(layout.gate))
    return Curvature(
        steps,
        root,
        flat_axes,
        separated=separated,
        emptied=separated & unused,
        runaway=unbounded & ~separated,
        on_boundary=np.isin(positions, layout.free[engine.family.on_boundary(theta)]),
        at_bounds=_with_whole_covariances(engine, bound),
        singular=lost > _LOADING * np.linalg.norm(root, axis=1),
    )


def nearest_optimum(
    engine: Engine,
    rule: DegeneracyRule,
    theta: np.ndarray,
    floors: np.ndarray,
    restrictions: Restrictions | None = None,
) -> Optimum | None:
    """Where a climb from theta ends, however far that is; None if it fails."""
    if restrictions is not None:
        return restricted(engine, rule, restrictions, theta, floors)
    candidates = Candidates(engine, rule, theta[None], floors[None], _RUNAWAY_STEPS)
    candidates.converge(_RUNAWAY_STEPS)
    return next(iter(candidates.optima(candidates.everyone)), None)


def _maximum_nearby(engine: Engine, rule: DegeneracyRule, mode: Optimum) -> Optimum | None:
    """As `nearest_optimum`, but it gives up once the climb has gained too much."""
    candidates = Candidates.resuming(engine, rule, [mode], _RUNAWAY_STEPS)
    candidates.climb(candidates.everyone, NEWTON, _FIRST_STEPS, FINE, finish=True)
    if candidates.batch.llf[0] > mode.llf + _MOST_GAIN:
        return None
    candidates.converge(_REGULAR_STEPS)
    return next(iter(candidates.optima(candidates.everyone)), None)


def is_regular_beside(
    engine: Engine, maximum: Optimum, mode: Optimum, restrictions: Restrictions | None = None
) -> bool:
    """Whether the maximum is sound and regular, and not much higher than the mode."""
    if maximum.llf > mode.llf + _MOST_GAIN or not maximum.converged or maximum.collapsed.any():
        return False
    return curvature_at(
        engine, maximum.theta, maximum.floors, maximum.held, restrictions
    ).is_regular


def reported_optimum(
    engine: Engine, rule: DegeneracyRule, best: Optimum, restrictions: Restrictions | None = None
) -> tuple[Engine, Optimum]:
    """The best optimum with its engine; or under a tentative prior, a regular maximum close by."""
    is_sound = best.converged and not best.collapsed.any()
    if not (engine.layout.specification.penalty.tentative and is_sound):
        return engine, best
    plain = engine.with_prior(None)
    if restrictions is None:
        maximum = _maximum_nearby(plain, rule, best)
    else:
        maximum = restricted(plain, rule, restrictions, best.theta, best.floors)
    if maximum is None or not is_regular_beside(plain, maximum, best, restrictions):
        return engine, best
    return plain, replace(maximum, history=np.concatenate([best.history[:-1], maximum.history]))
