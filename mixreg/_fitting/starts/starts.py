"""Starting points, many at a time. Each function returns theta as (count, k, width)."""

import numpy as np

from ..._kernels.clustering import Clustering, cluster
from ..._kernels.lanes import LANES, tiles
from ..._likelihood.buffers import MOMENTS, NO_TILES
from ..._likelihood.climbing import SEED, SEED_EXPERTS
from ..engine.engine import Engine
from . import persistence

_MOST_ANCHORS = 24  # rows that a random hyperplane is made to pass through
_SCORING_SEEDS = 3  # steps that stand in for a closed-form M-step
_NEAREST_ONLY = -6.0  # with so small a log scale, an E-step gives each row to its nearest component
_PEELED_ROWS = 100  # per component: enough to see each hyperplane
_PEELING_DRAWS = 6  # hyperplanes tried, for each component that is still to be found
_PEELING_REFITS = 5
_PEELING_REACH = 3.0  # standard deviations within which a hyperplane takes the rows


def blank(engine: Engine, count: int) -> np.ndarray:
    """Every component on the pilot regression, with equal weights."""
    layout = engine.layout
    theta = np.tile(layout.start, (count, layout.k, 1))
    for nth, (entry, values) in enumerate(layout.either_side.items()):
        turns = np.arange(count)[:, None] >> ((nth + np.arange(layout.k)) % 3)
        theta[..., entry] = np.take(values, turns % len(values)) * (layout.free[:, entry] >= 0)
    return theta


def _draw(weights: np.ndarray, size: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    cumulated = np.cumsum(weights)
    return np.searchsorted(cumulated, (1 - rng.random(size)) * cumulated[-1])


def _anchor_count(engine: Engine) -> int:
    return min(engine.layout.specification.unshared, _MOST_ANCHORS)


def _through(engine: Engine, means: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """The coefficients nearest to `means` (..., p d) that fit the rows `anchors` (..., m)."""
    flat = engine.data.flat
    layout = engine.layout
    x = flat.x[anchors]
    base = means.reshape(*means.shape[:-1], layout.p, layout.d)
    residuals = flat.y[anchors] - x @ base.swapaxes(-1, -2)
    x[..., layout.specification.unshared :] = 0.0  # shared coefficients stay
    gram = x @ x.swapaxes(-1, -2) + 1e-6 * np.eye(anchors.shape[-1])
    return (base + np.linalg.solve(gram, residuals).swapaxes(-1, -2) @ x).reshape(means.shape)


def _seed(
    engine: Engine, theta: np.ndarray, floor: np.ndarray, mode: int, labels: np.ndarray = NO_TILES
) -> np.ndarray:
    batch = engine.new_batch(theta, floor)
    with engine.labelled(labels):
        for _ in range(1 if engine.em_level == MOMENTS else _SCORING_SEEDS):
            engine.climb(batch, np.arange(len(theta)), mode, 1)
    return batch.theta


def at_random(engine: Engine, count: int, rng: np.random.Generator) -> np.ndarray:
    """Mean coefficients drawn around the pilot regression, on the scale of its residuals."""
    theta = blank(engine, count)
    layout = engine.layout
    size = count, layout.k, layout.means.stop
    theta[..., layout.means] = rng.normal(scale=layout.d**-0.5, size=size)
    return theta


def lines(engine: Engine, count: int, floor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Hyperplanes through random rows, refitted to the rows nearest to them. Equal weights."""
    theta = blank(engine, count)
    layout = engine.layout
    size = count, layout.k, _anchor_count(engine)
    anchors = _draw(engine.data.flat.row_weights, size, rng)
    theta[..., layout.means] = _through(engine, theta[..., layout.means], anchors)
    return _refitted_to_nearest(engine, theta, floor)


def _refitted_to_nearest(engine: Engine, theta: np.ndarray, floor: np.ndarray) -> np.ndarray:
    scales = engine.layout.scales
    if engine.em_level != MOMENTS:  # scoring could not climb back from so small a scale
        return _seed(engine, theta, floor, SEED_EXPERTS)
    theta[..., scales] = _NEAREST_ONLY
    theta = _seed(engine, theta, np.array(_NEAREST_ONLY), SEED_EXPERTS)
    theta[..., scales] = np.maximum(theta[..., scales], floor)
    return theta


def _densest_plane(
    engine: Engine, rows: np.ndarray, left: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One of `left` hyperplanes among these rows, and the rows that it does not take."""
    layout = engine.layout
    x = engine.data.flat.x[rows]
    y = engine.data.flat.y[rows]
    core, most = (min(len(rows) * share // (2 * left), len(rows) - 1) for share in (1, 3))
    across = x.T.copy()
    up = y.T.copy()
    ridge = 1e-9 * np.eye(layout.d)

    def squares(means: np.ndarray) -> np.ndarray:
        residuals = (means.reshape(-1, layout.d) @ across).reshape(-1, *up.shape) - up
        return np.einsum("mpn,mpn->mn", residuals, residuals)

    anchors = rows[
        rng.integers(len(rows), size=(_PEELING_DRAWS * (left + 2), _anchor_count(engine)))
    ]
    tried = squares(_through(engine, np.zeros((len(anchors), layout.means.stop)), anchors))
    reaches = np.partition(tried, core)[:, core]
    near = tried[reaches.argmin()] <= reaches.min()
    for _ in range(_PEELING_REFITS):
        weighted = across * near
        plane = np.linalg.solve(weighted @ x + ridge, weighted @ y).T.ravel()
        distances = squares(plane)[0]
        reach = _PEELING_REACH**2 * (distances @ near) / np.count_nonzero(near)
        near = distances <= min(reach, np.partition(distances, most)[most])
    return plane, rows[~near]


def peeled(engine: Engine, count: int, floor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each component in turn takes the densest hyperplane among the rows that are left.

    With many components, random hyperplanes would never all be right at once.
    """
    theta = blank(engine, count)
    layout = engine.layout
    for start in theta:
        rows = np.unique(_draw(engine.data.flat.row_weights, (_PEELED_ROWS * layout.k,), rng))
        for k in range(layout.k):
            start[k, layout.means], rest = _densest_plane(engine, rows, layout.k - k, rng)
            rows = rest if len(rest) else rows
    return _refitted_to_nearest(engine, theta, floor)


def clusters(
    engine: Engine, count: int, floor: np.ndarray, rng: np.random.Generator, *, varied: bool = True
) -> np.ndarray:
    """Regressions fitted to k-means clusters of the covariates and the responses.

    Unless `varied`, all starts weigh covariates and responses alike and keep equal weights.
    """
    points = engine.data.points
    layout = engine.layout
    size = points.shape[1] - 1
    p = layout.p
    tile, lane = np.divmod(_draw(points[:, -1].ravel(), (count, layout.k), rng), LANES)
    emphasis = np.ones((count, size))
    rounds = np.full(count, 5)
    if varied:
        emphasis[:, -p:] = np.resize([1e-6, 1.0, 1e-6, 0.2, 10.0], count)[:, None]
        emphasis[2:, :-p] = rng.exponential(size=(max(count - 2, 0), size - p)) ** 2
        rounds = np.resize([3, 2, 0, 1], count)
    labels = tiles(count, len(points))
    totals = np.zeros((layout.k, size + 1))
    centres = np.ascontiguousarray(points[tile, :-1, lane])
    cluster(Clustering(points, centres, emphasis, rounds, labels, totals))
    return _seed(engine, blank(engine, count), floor, SEED if varied else SEED_EXPERTS, labels)


def regimes(engine: Engine, count: int, floor: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For a chain: regressions fitted to stretches of time that are alike."""
    labels = [persistence.stretch_labels(engine, kind, rng) for kind in range(count)]
    return from_lanes(engine, np.array(labels), floor)


def from_labels(engine: Engine, labels: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """One start, from the component of each unit of the sample; -1 is none."""
    by_lane = np.zeros((1, len(engine.data.table.units) * LANES))
    by_lane[0, engine.data.position] = labels
    return from_lanes(engine, by_lane, floor)


def from_lanes(engine: Engine, labels: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """A start for each row of labels, which has the component of each lane."""
    tiled = tiles(len(labels), len(engine.data.table.units))
    tiled.reshape(labels.shape)[:] = labels
    return _seed(engine, blank(engine, len(labels)), floor, SEED, tiled)


def splits(engine: Engine, parent: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Starts that each split one component of `parent`.

    `engine` is the parent's. The new component comes last.
    """
    flat = engine.data.flat
    layout = engine.layout
    every = np.arange(count)
    gate = layout.of_gate_design
    means = layout.means
    by_unit = np.vstack(list(engine.by_unit(parent)))
    claims = (by_unit[:, 1:] + 1e-100) * flat.unit_weights[:, None]
    masses = claims.sum(axis=0)

    # Larger components are split more often, and each kind of split visits them all.
    odds = np.cumsum(np.sqrt(masses))
    spots = (rng.random() + every * (5**0.5 - 1) / 2) % 1
    source = np.searchsorted(odds, spots * odds[-1])
    kind = every % 6
    row_claims = (claims / masses)[flat.unit_of_row] * flat.row_weights[:, None]
    cumulated = np.cumsum((row_claims / row_claims.sum(axis=0)).T)
    levels = source[:, None] + rng.uniform(1e-9, 1 - 1e-9, (count, 2 + _anchor_count(engine)))
    drawn = np.searchsorted(cumulated, levels) % len(row_claims)

    # Kind 5 gives the new component to the rows that the parent explains worst.
    misfit = np.where(flat.row_weights > 0, by_unit[flat.unit_of_row, 0], np.inf)
    few = int(np.clip(np.count_nonzero(flat.row_weights) // 300, layout.d, len(misfit) - 1))
    worst = np.argpartition(misfit, few)[:few]
    far = np.flatnonzero(kind == 5)
    drawn[far] = worst[rng.integers(few, size=(len(far), drawn.shape[1]))]
    drawn[far[:1]] = misfit.argmin()
    source[far] = claims[flat.unit_of_row[drawn[far, 0]]].argmax(axis=1)

    theta = np.empty((count, layout.k + 1, layout.width))
    theta[:, :-1], theta[:, -1] = parent, parent[source]
    child = theta[:, -1]
    constant = engine.data.conditioning.bases.gate_constant

    # Kinds 0, 2 and 4 cut the gate between two of the component's rows. The components beyond
    # the cut move with the new one, which keeps their borders where they were.
    ends = flat.z[flat.unit_of_row[drawn[:, :2]]]
    normal = ends[:, 0] - ends[:, 1]
    centres = claims.T @ flat.z / masses[:, None]
    along = (flat.z @ normal.T - (centres[source] * normal).sum(axis=1)) ** 2
    width = np.sqrt((along * claims[:, source]).sum(axis=0) / masses[source])
    cuts = (kind % 2 == 0) & (width > 1e-6)
    cut = normal - (normal * ends.mean(axis=1)).sum(axis=1, keepdims=True) * constant
    cut *= (cuts * np.exp(rng.uniform(0.5, 3.0, count)) / (width + 1e-6))[:, None]
    beyond = cut @ centres.T > 0
    beyond[every, source] = False
    theta[:, :-1, gate] += beyond[:, :, None] * cut[:, None]
    child[:, gate] += cut

    # The others, and kind 4 too, lay a new hyperplane through some of its rows.
    moved = ~cuts | (kind == 4)
    child[moved, means] = _through(engine, child[moved, means], drawn[moved, 2:])
    if layout.d > 3:  # a hyperplane through that many random rows is wild
        tamed = moved & (kind != 5)
        child[tamed, means] += (parent[source[tamed], means] - child[tamed, means]) * 0.8
    child[:, gate] -= (~cuts * rng.uniform(0.0, 2.0, count))[:, None] * constant
    if not layout.tied:
        narrowing = np.where(kind == 5, 0.0, rng.uniform(0.0, 2.0 if layout.d < 4 else 0.3, count))
        child[:, engine.layout.scales] -= (moved * narrowing)[:, None]
    return persistence.with_twins(engine, theta, source, rng)


def duplicated(engine: Engine, parent: np.ndarray, source: int) -> np.ndarray:
    """The parent's own density, with one component written twice. `engine` is the parent's."""
    theta = engine.layout.rearranged(parent, [*range(len(parent)), source])
    grown = engine.family.layout(len(theta))
    stretches = grown.gate_block.stretches(engine.data.conditioning.bases)
    theta[[source, -1], grown.gate] -= np.log(2) * np.concatenate([s.constant for s in stretches])
    return theta
