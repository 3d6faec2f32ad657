"""The covariance of the estimates, from the observed information or a sandwich."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._fitting.constraints import Restrictions
from .._fitting.engine import Engine
from .._fitting.fit import Fit
from .._fitting.separation import flat_directions, gentlest_plausible
from .._formula.training import Training
from .._kernels.lanes import LANES
from .._likelihood.buffers import HESSIAN
from .._likelihood.sample import Sample
from .._support.checks import listed, one_of
from ..exceptions import DataError

_SINGULAR = 1e-6  # the share of the complete-data information under which none is left
_LOADING = 1e-3  # a parameter with more of an unidentified direction is itself unidentified
_FEW_ROWS = 2.1
_RUNAWAY = 1e-4  # information under which an error would be over 100 on the link's scale
_NO_UNITS = 0.5
_FEWEST_CLUSTERS = 1.5  # in effect; a component's scores sum to zero, so one cluster tells nothing
_ONE_CLUSTER = 1e-4  # a sandwich error this far under the model's comes from a single cluster


@dataclass(frozen=True)
class CovarianceType:
    """Which covariance to compute. `clusters` holds a code for each unit."""

    name: str = "nonrobust"
    clusters: np.ndarray | None = None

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
        codes = pd.factorize(training.per_row(options["groups"], "cov_kwds['groups']"))[0]
        if codes.min() < 0:
            row = training.rows.label(codes.argmin())
            raise DataError(f"cov_kwds['groups'] is missing in row {row}. Fill it or drop the row.")
        if codes.max() == 0:
            raise DataError("cov_kwds['groups'] has one cluster; the sandwich needs many.")
        if training.groups is None:
            return cls(name, codes)
        by_group = codes[np.unique(training.groups, return_index=True)[1]]
        if (by_group[training.groups] != codes).any():
            raise DataError("cov_kwds['groups'] splits one of the model's groups. Keep them whole.")
        return cls(name, by_group)


@dataclass(frozen=True)
class Uncertainty:
    """The covariance is root @ root.T, a form that stays accurate on badly scaled designs."""

    root: np.ndarray
    unidentified: np.ndarray
    notes: Sequence[str]
    doubts: Sequence[str]  # the notes that also deserve a warning
    # Beside a step: the gentlest plausible gate (k, q), and a root of its free rows' covariance.
    gentle_gate: np.ndarray | None = None
    gentle_root: np.ndarray | None = None

    def matrix(self) -> np.ndarray:
        matrix = self.root @ self.root.T
        matrix[self.unidentified] = matrix[:, self.unidentified] = np.nan
        return matrix

    def errors(self) -> np.ndarray:
        return np.where(self.unidentified, np.nan, np.linalg.norm(self.root, axis=1))


def _scores(engine: Engine, theta: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
    """Blocks of lanes, with their scores in the free parameters."""
    from scipy import sparse

    free, first = engine.layout.free.ravel(), 0
    entries = np.flatnonzero(free >= 0)
    gather = sparse.csr_array(
        (np.ones(len(entries)), (entries, free[entries])), shape=(len(free), engine.layout.dim)
    )
    for block in engine.by_unit(theta, scores=True):
        yield slice(first, first + len(block)), block[:, 1 + engine.layout.k :] @ gather
        first += len(block)


def _meat(
    engine: Engine, theta: np.ndarray, clusters: np.ndarray | None, sample: Sample
) -> np.ndarray:
    from scipy import sparse

    lanes_in_all, counts = len(engine.data.table.units) * LANES, sample.unit_counts
    lane_of_unit = np.arange(lanes_in_all)[engine.data.position]
    if clusters is None:
        weights = np.bincount(lane_of_unit, counts * counts / sample.unit_copies, lanes_in_all)
        meat = np.zeros((engine.layout.dim, engine.layout.dim))
        for lanes, scores in _scores(engine, theta):
            meat += scores.T @ (scores * weights[lanes, None])
        return meat
    total = clusters.max() + 1
    members = sparse.csr_array((counts, (lane_of_unit, clusters)), shape=(lanes_in_all, total))
    sums = np.zeros((total, engine.layout.dim))
    for lanes, scores in _scores(engine, theta):
        some = members[lanes]
        present = np.unique(some.indices)
        sums[present] += some[:, present].T @ scores
    return sums.T @ sums * total / (total - 1)


def in_one_cluster(
    engine: Engine, theta: np.ndarray, clusters: np.ndarray | None, counts: np.ndarray
) -> np.ndarray:
    """The free parameters that belong to a component with nearly all its rows in one cluster."""
    layout, data = engine.layout, engine.data
    alone = np.zeros(layout.k, dtype=bool)
    if clusters is not None or data.sample.groups is not None:
        rows = data.lane_totals(0, len(engine.data.table.units) * LANES)[1]
        if data.sample.groups is not None:
            counts = rows[data.position]
        claims = engine.posteriors(theta)[data.position].T * counts
        if clusters is not None:
            claims = np.array([np.bincount(clusters, own) for own in claims])
        alone = claims.sum(axis=1) ** 2 < _FEWEST_CLUSTERS * (claims**2).sum(axis=1)
    return layout.owned_by(alone & (layout.k > 1), layout.experts)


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


def _thin_coefficients(engine: Engine, fit: Fit) -> np.ndarray:
    """(k, d): whether a mean coefficient owes its variance to two rows or fewer."""
    data, layout = engine.data, engine.layout
    sample, unscale = data.sample, np.linalg.inv(data.conditioning.bases.mean)
    posteriors = engine.posteriors(fit.theta)
    if sample.groups is not None:
        posteriors = posteriors[data.position][sample.groups]
    x, thin = sample.x @ unscale, np.zeros((layout.k, layout.d), dtype=bool)
    for k in range(layout.k):
        claims = posteriors[: len(x), k] * sample.counts
        gram = x.T @ (x * claims[:, None]) + 1e-12 * (claims.sum() + 1) * np.eye(layout.d)
        squares = (x @ np.linalg.solve(gram, unscale.T)) ** 2
        squares /= squares.max(axis=0)
        thin[k] = (claims @ squares) ** 2 < _FEW_ROWS * (claims @ squares**2)
    thin[:, layout.specification.own :] = False
    return thin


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
    solver, counts = engine.derivatives(theta, HESSIAN)[2], sample.unit_counts
    information, metric = solver.information.copy(), solver.metric.copy()
    to_params = layout.jacobian(theta, engine.data.conditioning)

    # Where the gate separates, the likelihood is flat along some combinations of its coefficients.
    gate = layout.positions(layout.gate)
    basis = np.eye(engine.layout.dim)
    flat = np.zeros(engine.layout.dim, dtype=bool)
    basis[np.ix_(gate, gate)], flat[gate] = flat_directions(engine, fit.steepest)
    bound = _at_bounds(engine, fit)
    if engine.family.has_boundaries:
        experts = layout.positions(layout.experts)
        held = metric + np.diag(np.where(bound, 1e6 * metric.max() + 1, 0.0))
        basis[np.ix_(experts, experts)], flat[experts] = _runaway_directions(engine, held)
    sizes = np.linalg.norm(to_params, axis=1)
    unbounded = np.linalg.norm(to_params @ basis[:, flat], axis=1) > _LOADING * sizes
    separated = unbounded & np.isin(np.arange(layout.dim), gate)
    emptied = separated & (
        layout.count > layout.k and fit.unit_shares[-1] * counts.sum() < _NO_UNITS
    )

    basis = basis[:, ~flat & (np.abs(basis[bound]).sum(axis=0) < 0.5)]
    if fit.restrictions is not None:
        basis = _within(basis, fit.restrictions, to_params)
        to_params[np.linalg.norm(to_params @ basis, axis=1) < 1e-10 * sizes] = 0.0
    usual = np.diag(metric).copy()
    means = free[:, layout.means].reshape(-1, layout.d)
    usual[means] = usual[means].mean(axis=1, keepdims=True)
    metric += np.diag(1e-12 * usual + 1e-12)
    shares, directions = eigh(basis.T @ information @ basis, basis.T @ metric @ basis)
    directions, regular = basis @ directions, shares > _SINGULAR
    half = directions[:, regular] / np.sqrt(shares[regular])
    root = to_params @ half
    lost = np.linalg.norm(to_params @ directions[:, ~regular], axis=1)
    singular = lost > _LOADING * np.linalg.norm(root, axis=1)
    few_clusters = np.zeros(engine.layout.dim, dtype=bool)
    if kind.name != "nonrobust":
        sizes, axes = np.linalg.eigh(half.T @ _meat(engine, theta, kind.clusters, sample) @ half)
        units = len(counts) if kind.clusters is None else kind.clusters.max() + 1
        if kind.clusters is not None or engine.data.sample.groups is not None:
            sizes[: max(len(sizes) - units + 1, 0)] = 0.0  # the scores sum to zero
        plain, root = root, root @ (axes * np.sqrt(np.where(sizes > _ONE_CLUSTER**2, sizes, 0.0)))
        few_clusters = np.linalg.norm(root, axis=1) < _ONE_CLUSTER * np.linalg.norm(plain, axis=1)
        few_clusters |= in_one_cluster(engine, theta, kind.clusters, counts)

    collapsed = layout.owned_by(fit.collapsed, layout.experts)
    if fit.held.any():
        collapsed[layout.positions(layout.experts, fit.collapsed)] = True
    thin = np.zeros(engine.layout.dim, dtype=bool)
    thin[free[:, layout.means]] = np.tile(_thin_coefficients(engine, fit), layout.p)

    unidentified, notes, doubts = np.zeros(engine.layout.dim, dtype=bool), [], []
    for marked, note in (
        (collapsed, "A collapsed component has no valid standard errors: {}."),
        (
            emptied,
            "The last component's weight has run off to its boundary at zero, so the data do not "
            "need it, and these have no standard errors: {}.",
        ),
        (
            unbounded & ~separated,
            "These parameters run off to a boundary (a rate of zero, separation, no "
            "overdispersion, or only censored rows), so they have no standard errors: {}.",
        ),
        (
            separated,
            "The gate separates the components (a step, not a slope), so gate standard errors mean "
            "little there and are left out: {}. The other errors stay valid. A gate_penalty keeps "
            "such coefficients moderate.",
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
            doubts += notes[-1:] * (marked is singular or marked is few_clusters)
        unidentified |= marked
    if (fresh := np.flatnonzero(thin & ~unidentified)).size:
        notes.append(
            "These coefficients rest on two rows or fewer of their component, so trust neither "
            f"them nor their errors: {named(names, fresh)}."
        )
    if fit.parameters.divided:
        notes.append(
            "The errors are conditional on the partition. The cells' gates have none, and nor has "
            "what rests on their weights."
        )
    return Uncertainty(root, unidentified, tuple(notes), tuple(doubts), *_gentle_gate(engine, fit))


def named(names: Sequence[str], positions: np.ndarray) -> str:
    more = f" and {len(positions) - 30} more" if len(positions) > 30 else ""
    return ", ".join(names[position] for position in positions[:30]) + more


def _reported_at_bounds(engine: Engine, bound: np.ndarray) -> np.ndarray:
    """A floor on one scale of a full covariance affects all its entries."""
    layout, marked = engine.layout, bound.copy()
    for entries in layout.free[:, layout["covariance"]] if layout.specification.full else ():
        marked[entries] = bound[entries].any()
    return marked
