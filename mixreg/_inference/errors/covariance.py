"""The covariance of the estimates, from the observed information or a sandwich."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..._fitting.engine.degeneracy import Cause
from ..._fitting.engine.engine import Engine
from ..._fitting.engine.separation import flat_directions, gentlest_plausible
from ..._fitting.search.constraints import Restrictions
from ..._fitting.search.fit import Fit
from ..._formula.training.training import Training
from ..._likelihood.compiled.buffers import HESSIAN
from ..._likelihood.model.sample import Sample
from ..._support.checks import listed, one_of
from ...exceptions import DataError
from .sandwich import ONE_CLUSTER, scatter_of

PRIOR_ADVICE = "With prior='weak', all estimates and errors are finite."
_SINGULAR = 1e-6  # the share of the complete-data information under which none is left
_LOADING = 1e-3  # a parameter with more of an unidentified direction is itself unidentified
_FEW_ROWS = 2.1
_FEW_CLUSTERS = 15  # with fewer, a test at 5% rejects a true null in over 7% at the best
_RUNAWAY = 1e-4  # information under which an error would be over 100 on the link's scale
_NO_UNITS = 0.5
_SURELY_STEEP = 30.0  # standard errors from a flat gate: then none far gentler is plausible
_AMPLE_ROWS = 50  # in a subsample, from which a coefficient surely rests on more than two
_ONE_CLUSTER = 1e-4  # a sandwich error this far under the model's comes from a single cluster


@dataclass(frozen=True)
class CovarianceType:
    """Which one to compute. `clusters` holds a code for each unit, or names a remote column."""

    name: str = "nonrobust"
    clusters: Any = None

    @classmethod
    def checked(
        cls, name: str, options: Mapping[str, Any] | None, training: Training
    ) -> "CovarianceType":
        one_of(name, "cov_type", ("nonrobust", "HC0", "cluster"))
        if set(options or ()) != ({"groups"} if name == "cluster" else set()):
            raise ValueError(
                "cov_type='cluster' takes cov_kwds={'groups': ...}, and the other types take no "
                f"cov_kwds; got {name!r} with {listed(list(options or ())) or 'none'}."
            )
        if not options:  # the information is no valid error under sampling weights
            return cls(name if training.sample_weights is None else "HC0")
        clusters = training.clusters(options["groups"])
        if not isinstance(clusters, str) and clusters.max() == 0:
            raise DataError(ONE_CLUSTER)
        return cls(name, clusters)


@dataclass(frozen=True)
class Uncertainty:
    """The covariance is root @ root.T, a form that stays accurate on badly scaled designs."""

    root: np.ndarray
    unidentified: np.ndarray
    notes: Sequence[str]
    warnings: Sequence[str]  # the notes that also deserve a warning
    # Beside a step: the gentlest plausible gate (k, q), and a root of its free rows' covariance.
    gentle_gate: np.ndarray | None = None
    gentle_root: np.ndarray | None = None
    clusters: int | None = None  # behind a sandwich, unless its units are rows
    untrusted: np.ndarray | None = None  # the parameters whose errors a note calls unreliable

    def matrix(self) -> np.ndarray:
        matrix = self.root @ self.root.T
        matrix[self.unidentified] = matrix[:, self.unidentified] = np.nan
        return matrix

    def errors(self) -> np.ndarray:
        return np.where(self.unidentified, np.nan, np.linalg.norm(self.root, axis=1))


def _gentle_gate(engine: Engine, fit: Fit) -> tuple[np.ndarray | None, np.ndarray | None]:
    theta = gentlest_plausible(engine, fit.theta, fit.floors) if engine.layout.count > 1 else None
    if theta is None:
        return None, None
    conditioning, gate = (
        engine.data.conditioning,
        engine.layout.positions(engine.layout.gate),
    )
    sizes, axes = np.linalg.eigh(
        engine.derivatives(theta, HESSIAN)[2].information[np.ix_(gate, gate)]
    )
    root = engine.layout.jacobian(theta, conditioning)[np.ix_(gate, gate)] @ (
        axes / np.sqrt(np.maximum(np.abs(sizes), 1e-6))
    )
    return engine.layout.to_parameters(theta, conditioning)["gate"], root


def _at_bounds(engine: Engine, fit: Fit) -> np.ndarray:
    lower = engine.lower_bounds(fit.floors)[0]
    touching = (fit.theta <= lower + 1e-9) | (fit.theta >= engine.layout.upper - 1e-9)
    touching[fit.held, engine.layout["variance"]] = True
    touching[fit.held, engine.layout.scales] |= engine.layout.r > 0
    bound = np.zeros(engine.layout.dim, dtype=bool)
    bound[engine.layout.free[touching & (engine.layout.free >= 0)]] = True
    return bound


def _claimed(engine: Engine, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The conditioned mean design, and (k, rows) how much of each row each component holds."""
    data, sample = engine.data, engine.data.sample
    posteriors = sample.by_row(engine.posteriors(theta)[data.unit_lanes])
    return sample.x @ np.linalg.inv(data.conditioning.bases.mean), posteriors.T * sample.counts


def _grams(engine: Engine, theta: np.ndarray) -> np.ndarray:
    x, claims = _claimed(engine, theta)
    return np.array(
        [(x.T * own) @ x + 1e-12 * (own.sum() + 1) * np.eye(x.shape[1]) for own in claims]
    )


def _influences(engine: Engine, theta: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(k, 2, d): the second and fourth powers of the rows' influences on each coefficient."""
    x, claims = _claimed(engine, theta)
    squares = ((x @ own) ** 2 for own in directions)
    return np.array(
        [[own @ each, own @ each**2] for own, each in zip(claims, squares, strict=True)]
    )


def _thin_coefficients(engine: Engine, fit: Fit) -> np.ndarray:
    """(k, d): whether a mean coefficient owes its variance to two rows or fewer."""

    def effective_rows(reduce: Callable[..., list[np.ndarray]]) -> np.ndarray:
        unscale = np.linalg.inv(fit.conditioning.bases.mean)
        directions = np.linalg.solve(np.sum(reduce(_grams, fit.theta), axis=0), unscale.T[None])
        directions /= np.abs(directions).max(axis=1, keepdims=True)
        sums = np.sum(reduce(_influences, fit.theta, directions), axis=0)
        return np.where(sums[:, 1] > 0, sums[:, 0] ** 2 / (sums[:, 1] + 1e-300), np.inf)

    rows = effective_rows(lambda function, *arguments: [function(engine, *arguments)])
    if engine.source is not engine.data and rows.min() < _AMPLE_ROWS:
        rows = effective_rows(engine.reduce)
    return (rows < _FEW_ROWS) & (np.arange(engine.layout.d) < engine.layout.specification.own)


def _runaway_directions(engine: Engine, metric: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Orthonormal axes of the components' own parameters, and those that no row holds back."""
    layout, family = engine.layout, engine.family
    experts = layout.positions(layout.experts)
    # A count's working response has a spread that says little, so the link's own scale is used.
    scale = engine.data.conditioning.spread[0, 0] if family.discrete else 1.0
    units = np.where(np.isin(experts, layout.mean_positions), 1 / scale, 1.0)
    sizes, axes = np.linalg.eigh(metric[np.ix_(experts, experts)] * units * units[:, None])
    return np.linalg.qr(axes * units[:, None])[0], sizes < _RUNAWAY


def _within(basis: np.ndarray, restrictions: Restrictions, to_params: np.ndarray) -> np.ndarray:
    """The directions of `basis` along which the restrictions go on holding."""
    from scipy.linalg import null_space

    slopes = restrictions.matrix @ to_params
    slopes = slopes / np.linalg.norm(slopes, axis=1, keepdims=True) @ basis
    return basis @ null_space(slopes[np.linalg.norm(slopes, axis=1) > 1e-6])


def uncertainty_of(
    engine: Engine, fit: Fit, kind: CovarianceType, sample: Sample, names: Sequence[str]
) -> Uncertainty:
    """Parameters without a valid error are marked; the others keep theirs."""
    from scipy.linalg import eigh

    layout, free, theta = engine.layout, engine.layout.free, fit.theta
    _, sums, solver = engine.derivatives(theta, HESSIAN)
    unused = layout.count > layout.k and sums.support[-1] < _NO_UNITS
    information, metric = solver.information.copy(), solver.metric.copy()
    to_params = layout.jacobian(theta, engine.data.conditioning)

    # Where the gate separates, the likelihood is flat along some combinations of its coefficients.
    gate = layout.positions(layout.gate)
    basis = np.eye(engine.layout.dim)
    flat = np.zeros(engine.layout.dim, dtype=bool)
    prior = layout.specification.penalty.prior  # under which nothing runs off
    if not prior:
        basis[np.ix_(gate, gate)], flat[gate] = flat_directions(engine, fit.steepest)
    bound = _at_bounds(engine, fit)
    if engine.family.has_boundaries and not prior:
        experts = layout.positions(layout.experts)
        held = metric + np.diag(np.where(bound, 1e6 * metric.max() + 1, 0.0))
        basis[np.ix_(experts, experts)], flat[experts] = _runaway_directions(engine, held)
    sizes = np.linalg.norm(to_params, axis=1)
    unbounded = np.linalg.norm(to_params @ basis[:, flat], axis=1) > _LOADING * sizes
    separated = unbounded & np.isin(np.arange(layout.dim), gate)
    emptied = separated & unused

    basis = basis[:, ~flat & (np.abs(basis[bound]).sum(axis=0) < 0.5)]
    if fit.restrictions is not None:
        basis = _within(basis, fit.restrictions, to_params)
        to_params[np.linalg.norm(to_params @ basis, axis=1) < 1e-10 * sizes] = 0.0
    usual = np.append(np.diag(metric), 0.0)  # fixed entries land in the last
    means = free[:, layout.means].reshape(-1, layout.d)
    usual[means] = usual[means].mean(axis=1, keepdims=True)
    metric += np.diag(1e-12 * usual[:-1] + 1e-12)
    shares, directions = eigh(basis.T @ information @ basis, basis.T @ metric @ basis)
    directions, regular = basis @ directions, shares > _SINGULAR
    half = directions[:, regular] / np.sqrt(shares[regular])
    root = to_params @ half
    lost = np.linalg.norm(to_params @ directions[:, ~regular], axis=1)
    singular = lost > _LOADING * np.linalg.norm(root, axis=1)
    few_clusters, clusters = np.zeros(engine.layout.dim, dtype=bool), None
    if kind.name != "nonrobust":
        scatter = scatter_of(engine, theta, kind.clusters, sample)
        sizes, axes = np.linalg.eigh(half.T @ scatter.meat @ half)
        if scatter.clusters is not None:
            sizes[: max(len(sizes) - scatter.clusters + 1, 0)] = 0.0  # the scores sum to zero
        plain, root = root, root @ (axes * np.sqrt(np.where(sizes > _ONE_CLUSTER**2, sizes, 0.0)))
        few_clusters = np.linalg.norm(root, axis=1) < _ONE_CLUSTER * np.linalg.norm(plain, axis=1)
        few_clusters, clusters = few_clusters | scatter.alone, scatter.clusters

    collapsed = layout.owned_by(fit.collapsed & (fit.causes != Cause.SMALL_SHARE), layout.experts)
    if fit.held.any():
        collapsed[layout.positions(layout.experts, fit.collapsed)] = True
    thin = np.zeros(engine.layout.dim, dtype=bool)
    if not layout.specification.unlike:
        marked = free[:, layout.means][np.tile(_thin_coefficients(engine, fit), layout.p)]
        thin[marked[marked >= 0]] = True

    unidentified, notes, warnings = np.zeros(engine.layout.dim, dtype=bool), [], []
    for marked, note in (
        (collapsed, "A collapsed component has no valid standard errors: {}."),
        (
            emptied,
            "The last component's weight has run off to its boundary at zero, so the data do not "
            "need it, and these have no standard errors: {}.",
        ),
        (
            unbounded & ~separated,
            "These parameters run off to a boundary (a rate or a probability of zero, "
            "separation, no overdispersion, or only censored rows), so they have no standard "
            "errors: {}. " + PRIOR_ADVICE,
        ),
        (
            separated,
            "The gate separates the components (a step, not a slope), so these have no standard "
            "errors: {}. The other errors stay valid. " + PRIOR_ADVICE,
        ),
        (
            np.isin(np.arange(layout.dim), free[engine.family.on_boundary(theta)]),
            "A variance of the random effects is at its boundary of zero, or a correlation at one, "
            "so these have no standard errors: {}. Fewer random terms may do.",
        ),
        (_reported_at_bounds(engine, bound), "Held at a bound, so without a standard error: {}."),
        (
            singular,
            "The information is singular: the data do not identify {}. The other errors stay "
            "valid. Try fewer components or terms.",
        ),
        (
            few_clusters,
            "These parameters rest on a single group, cluster or row, so a sandwich has no error "
            "for them: {}. cov_type='nonrobust' has, if the model holds.",
        ),
    ):
        if (fresh := np.flatnonzero(marked & ~unidentified)).size:
            notes.append(note.format(named(names, fresh)))
            warnings += notes[-1:] * (marked is singular or marked is few_clusters)
        unidentified |= marked
    if (fresh := np.flatnonzero(thin & ~unidentified)).size:
        notes.append(
            "These coefficients rest on two rows or fewer of their component, so trust neither "
            f"them nor their errors: {named(names, fresh)}."
        )
    if too_few := clusters is not None and clusters < _FEW_CLUSTERS:
        notes.append(
            f"The sandwich rests on {clusters} clusters. With fewer than {_FEW_CLUSTERS} its "
            "errors tend to be too small, so do not trust a test that is close."
        )
        warnings.append(notes[-1])
    if fit.parameters.divided:
        notes.append(
            "The errors are conditional on the partition. The cells' gates have none, and nor has "
            "what rests on their weights."
        )
    slopes = layout.flatten(layout.referenced(theta))[gate]
    certain = slopes @ slopes > _SURELY_STEEP**2 * (half[gate] ** 2).sum()
    gentle = (
        (None, None) if certain and regular.all() and not flat.any() else _gentle_gate(engine, fit)
    )
    return Uncertainty(
        root, unidentified, tuple(notes), tuple(warnings), *gentle, clusters, thin | too_few
    )


def named(names: Sequence[str], positions: np.ndarray) -> str:
    more = f" and {len(positions) - 30} more" if len(positions) > 30 else ""
    return ", ".join(names[position] for position in positions[:30]) + more


def _reported_at_bounds(engine: Engine, bound: np.ndarray) -> np.ndarray:
    """A floor on one scale of a full covariance affects all its entries."""
    layout, marked = engine.layout, bound.copy()
    for entries in layout.free[:, layout["covariance"]] if layout.specification.full else ():
        marked[entries] = bound[entries].any()
    return marked
