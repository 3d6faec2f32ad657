"""Rows, as the optimiser may use them, and rows in memory made ready for the kernels."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from ..._families import family_of
from ..._families.family import Family
from ..._kernels.lanes import LANES, tiles
from ..._likelihood.buffers import IMPOSSIBLE, NO_TILES, TiledTable
from ..._likelihood.terms import Evaluator
from ..._membership.chain.chain import Chain
from ..._membership.chain.steps import Steps
from ..._model.conditioning import Bases, Conditioning
from ..._model.links import IDENTITY
from ..._model.sample import Sample
from ..._model.specification import Specification
from ..._penalties.penalties import Penalties
from ..._support.parallel import WorkerPool
from .subsampling import informative_subsample, subsample_of_stretches, with_mean_weight_one
from .tracing import traced_law

Partial = TypeVar("Partial")

SMALL_ROWS = 30_000  # up to here a sample is sorted, and searched whole
MOST_OUTLIERS = 10  # more are a cluster of their own, not slips
_PACKING_TILES = 512  # conditioned at a time, to stay in the cache
_WIDEST_ON_A_LINK = 1.5  # the spread of ordinary logarithms and log odds
_GROSS = 100.0  # robust standard deviations from the pilot regression
_CLUSTERED_RANGE = 5.0  # residuals are clipped here for k-means, which outliers would capture


class RowSource(Protocol):
    """All that a climb asks of its data. Sums and other reductions go through `map`."""

    family: Family
    conditioning: Conditioning

    @property
    def llf_shift(self) -> float:
        """Added to the engine's llf, it gives llf in the user's units."""

    def map(self, function: Callable[["TiledRows"], Partial]) -> list[Partial]:
        """The function's value on each part of the rows. A part holds whole units."""


class Flat(NamedTuple):
    """The conditioned table as plain matrices. Padding has weight zero."""

    x: np.ndarray
    y: np.ndarray
    v: np.ndarray
    row_weights: np.ndarray
    unit_of_row: np.ndarray
    z: np.ndarray
    unit_weights: np.ndarray


def untile(tiled: np.ndarray) -> np.ndarray:
    """(tiles, columns, LANES) as (rows, columns)."""
    return tiled.transpose(0, 2, 1).reshape(len(tiled) * LANES, tiled.shape[1])


def _write(target: np.ndarray, columns: np.ndarray) -> None:
    """Put (columns, rows) into (tiles, columns, LANES)."""
    whole, rest = divmod(columns.shape[1], LANES)
    blocks = columns[:, : whole * LANES].reshape(len(columns), whole, LANES)
    target[:whole] = blocks.transpose(1, 0, 2)
    if rest:
        target[whole, :, :rest] = columns[:, whole * LANES :]


class TiledRows:
    """A conditioned, tiled sample. `position[u]` is the lane of the sample's unit u.

    Under a chain, `sample` has a row for each lane of `steps`, and `given` has the user's rows.
    """

    stands_for = 1.0  # of a subsample: how many of all rows there are for each of its own

    def __init__(
        self,
        sample: Sample,
        specification: Specification,
        pool: WorkerPool,
        bases: Bases | None = None,
        conditioning: Conditioning | None = None,
        *,
        merging: bool = True,
    ) -> None:
        self.specification = specification
        self.family = family_of(specification)
        self.position: np.ndarray | slice = slice(len(sample))
        leaders = sample.leaders
        membership = specification.membership
        merging &= not membership.follows_time
        if sample.is_mergeable and merging and len(sample) <= SMALL_ROWS:
            sample, position = sample.merged()
            self.position = position[leaders]
        self.sample = self.given = sample
        self.conditioning = conditioning or self.family.conditioning(
            sample, bases or Bases.of(sample)
        )
        self.steps = None
        if isinstance(membership, Chain):
            basis = self.conditioning.bases.transition
            self.steps = Steps.of(sample, basis, is_stationary=membership.is_stationary)
            self.sample = self.steps.by_lane(sample)
            self.position = self.steps.lane_of_row
        self._evaluators: dict[tuple[int, int, bool], Evaluator] = {}
        self._row_map = self.conditioning.row_map().T
        self._gate_map = np.linalg.inv(self.conditioning.bases.gate).T
        self.traced, columns = traced_law(self.family, self.sample, self.conditioning)
        self.table = (
            self._tile_rows(columns, pool) if sample.rows_are_units else self._tile_units(columns)
        )
        self._mark_special_rows()

    def _working_response(self, sample: Sample) -> np.ndarray:
        working = self.family.working_response(sample)
        return working - sample.offset if sample.columns else working

    def _by_lane(self, per_unit: np.ndarray) -> np.ndarray:
        """(tiles, LANES), from a value for each unit of `sample`."""
        lanes = np.zeros(len(self.table.units) * LANES)
        lanes[slice(len(per_unit)) if self.sample.rows_are_units else self.position] = per_unit
        return lanes.reshape(-1, LANES)

    def _mark_special_rows(self) -> None:
        """Those that the fixed component may or must take, and those that hold up no spread."""
        sample = self.sample
        family = self.family
        table = self.table
        if (informative := family.observation.informative(sample)) is not None:
            table.units[:, -1] = self._by_lane(replace(sample, weights=None).by_unit(informative))
        for laws in family.fixed_distributions(sample):
            logs = family.observation.log_probability(laws, sample)[0] - family.row_constants(
                sample, self.conditioning
            )
            table.fixed = tiles(len(table.units), 2)
            table.fixed[:, 0] = self._by_lane(np.maximum(sample.by_unit(logs), IMPOSSIBLE))
        if (zeros := family.zeros(sample)) is not None:
            table.fixed[:, 1] = IMPOSSIBLE * self._by_lane(zeros)
            np.copyto(table.rows, 0.0, where=self._by_lane(zeros)[:, None] > 0)
        if self.steps is not None:
            seen = self._by_lane(sample.counts > 0)
            np.copyto(table.rows, 0.0, where=seen[:, None] == 0)
            table.units[:, -1] *= seen

    def _conditioned(self, rows: slice, of_tapes: list[np.ndarray]) -> np.ndarray:
        """(columns, rows): x, the working response, v, and the family's own columns."""
        sample = self.family.in_support(self.sample.in_units(None).take(rows))
        centred = sample.v - self.conditioning.bases.variance_centre
        designs = self._row_map @ np.vstack(
            [sample.x.T, self._working_response(sample).T, centred.T]
        )
        of_family = [column[rows] for column in of_tapes]
        if self.family.kernels():
            of_family = self.family.row_columns(sample, self.conditioning)
        return np.vstack([designs, *of_family]) if of_family else designs

    def _table(self, units: np.ndarray, rows: np.ndarray, first_slice: np.ndarray) -> TiledTable:
        spread = self.conditioning.spread[0, 0]
        # A link has a unit of its own, which the logarithms of very skewed values far exceed.
        unit = 1.0 if self.family.link is IDENTITY else min(_WIDEST_ON_A_LINK / spread, 1.0)
        return TiledTable(units, rows, first_slice, NO_TILES, NO_TILES, spread, unit)

    def _tile_rows(self, of_tapes: list[np.ndarray], pool: WorkerPool) -> TiledTable:
        sample = self.sample
        count = -(-len(self.sample) // LANES)
        units = tiles(count, self.specification.q + 2)
        rows = tiles(count, len(self._conditioned(slice(1), of_tapes)) + 1)

        def fill(first: int) -> None:
            part = slice(first * LANES, (first + _PACKING_TILES) * LANES)
            counts = sample.counts[None, part]
            _write(rows[first:, :-1], self._conditioned(part, of_tapes))
            _write(units[first:, :-2], self._gate_map @ sample.z[part].T)
            _write(units[first:, -2:-1], counts)
            for present in (rows, units):
                _write(present[first:, -1:], np.broadcast_to(1.0, counts.shape))

        list(pool.map(fill, range(0, count, _PACKING_TILES)))
        return self._table(units, rows, np.arange(count + 1))

    def _tile_units(self, of_tapes: list[np.ndarray]) -> TiledTable:
        """A tile holds units of similar size, and its slices their first rows, second..."""
        sample, owners = self.sample, self.sample.unit_of_row
        sizes = np.bincount(owners)
        by_size = np.argsort(-sizes, kind="stable")
        self.position = position = np.argsort(by_size)
        first_slice = np.concatenate([[0], np.cumsum(sizes[by_size][::LANES])])
        order = np.argsort(owners, kind="stable")
        nth = np.empty(len(owners), dtype=int)
        nth[order] = np.arange(len(owners)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        tile, lane = np.divmod(position[owners], LANES)
        values = np.vstack([self._conditioned(slice(None), of_tapes), sample.counts])
        rows = tiles(first_slice[-1], len(values))
        rows[first_slice[tile] + nth, :, lane] = values.T
        self.lane_of_row = (first_slice[tile] + nth) * LANES + lane
        units = tiles(len(first_slice) - 1, self.specification.q + 2)
        gate = self._gate_map @ sample.z[sample.leaders].T
        _write(units, np.vstack([gate, sample.unit_counts, sizes])[:, by_size])
        return self._table(units, rows, first_slice)

    @cached_property
    def lane_of_row(self) -> np.ndarray:
        """Where each row of `sample` is in `flat`. Tiling units sets it."""
        return np.arange(len(self.sample))

    @cached_property
    def _in_lane_order(self) -> Sample:
        """With a response that the components can give in every row."""
        sample = self.family.in_support(self.sample)
        if sample.rows_are_units:
            return sample
        lanes = np.asarray(self.position)[sample.unit_of_row]
        return sample.in_units(lanes).take(np.argsort(lanes, kind="stable"))

    @cached_property
    def table_at_entry(self) -> TiledTable:
        """In which the cured have surely survived."""
        table = self.table
        fixed = tiles(len(table.units), 2) if len(table.fixed) else NO_TILES
        return TiledTable(
            table.units,
            table.rows,
            table.first_slice,
            fixed,
            table.logits,
            table.spread,
            table.unit,
        )

    def evaluator(self, first: int, last: int, at_entry: bool = False) -> Evaluator:
        """The family's in NumPy, on the units of these tiles. It is kept where rows are few.

        With `at_entry`, all that is known of each row is that it survived to its entry.
        """
        if (found := self._evaluators.get((first, last, at_entry))) is None:
            sample = self._in_lane_order
            ends = np.array([first, last]) * LANES
            ends = ends if sample.rows_are_units else np.searchsorted(sample.unit_of_row, ends)
            rows = sample.take(slice(*ends))
            if at_entry:
                rows = self.family.observation.condition(rows)
            found = self.family.evaluator(rows, self.conditioning)
            if len(sample) <= SMALL_ROWS:
                self._evaluators[first, last, at_entry] = found
        return found

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_evaluators": {}}

    def like(self, sample: Sample, pool: WorkerPool) -> "TiledRows":
        """Other rows in the same coordinates, so that a theta means the same in both."""
        return TiledRows(sample, self.specification, pool, conditioning=self.conditioning)

    def with_prior(self, prior: str | None) -> "TiledRows":
        """The same tiles, for a model with this prior."""
        return self.with_penalty(self.specification.penalty.with_prior(prior))

    def with_penalty(self, penalty: Penalties) -> "TiledRows":
        changed = copy(self)
        changed.specification = replace(self.specification, penalty=penalty)
        changed.family = family_of(changed.specification)
        return changed

    def with_constant_gate(self, sample: Sample, columns: int, pool: WorkerPool) -> "TiledRows":
        """Other rows with equal weights (0 columns) or constant ones (1), and the same experts."""
        bases = replace(
            self.conditioning.bases, gate=np.eye(columns), gate_constant=np.ones(columns)
        )
        return TiledRows(
            replace(sample, z=np.ones((len(sample), columns))),
            self.specification.with_gate(columns),
            pool,
            conditioning=replace(self.conditioning, bases=bases),
            merging=False,
        )

    @cached_property
    def unit_lanes(self) -> np.ndarray:
        """The lane of each unit of `sample`."""
        return (
            np.arange(len(self.sample)) if self.sample.rows_are_units else np.asarray(self.position)
        )

    def map(self, function: Callable[["TiledRows"], Partial]) -> list[Partial]:
        return [function(self)]

    def subsample(self, size: int, certain: np.ndarray, rng: np.random.Generator) -> "TiledRows":
        """About `size` weighted rows that stand in for all, with the units `certain`."""
        draw = informative_subsample if self.steps is None else subsample_of_stretches
        drawn = draw(self.given, self.conditioning.bases, size, certain, rng)
        return self.standing_for(with_mean_weight_one(drawn), self.sample.unit_counts.sum())

    def standing_for(self, drawn: Sample, all_units: float) -> "TiledRows":
        """A subsample in the same coordinates, from units that count so much together."""
        subsample = self.like(drawn, WorkerPool())
        subsample.stands_for = all_units / drawn.unit_counts.sum()
        return subsample

    @cached_property
    def llf_shift(self) -> float:
        constants = self.family.row_constants(self.sample, self.conditioning)
        if np.ndim(constants) == 0:
            return float(self.sample.row_weights.sum() * constants)
        return float(self.sample.unit_counts @ self.sample.by_unit(constants))

    @cached_property
    def _first_response(self) -> np.ndarray:
        """With its mean in its gaps, which leaves the components in their order."""
        y = self.sample.y[:, 0]
        return (
            np.where(gaps, y[~gaps].sum() / max((~gaps).sum(), 1), y)
            if (gaps := np.isnan(y)).any()
            else y
        )

    def lane_totals(self, first: int, last: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the units in these lanes: their copies, their rows, and their first response's sum."""
        sample = self.sample
        lanes = slice(first, last)
        if sample.rows_are_units:
            counts = sample.counts[lanes]
            return counts, counts, counts * self._first_response[lanes]
        lane = np.asarray(self.position)[sample.unit_of_row]
        rows = np.bincount(lane, sample.row_weights)[lanes]
        copies = self._by_lane(sample.unit_counts)
        y = np.bincount(lane, sample.row_weights * self._first_response)[lanes]
        return copies.ravel()[lanes][: len(rows)], rows, y

    @cached_property
    def outliers(self) -> np.ndarray:
        """Units of the sample with a gross outlier, the worst first, up to MOST_OUTLIERS."""
        d = self.specification.d
        p = self.specification.p
        rows = self.table.rows
        y = rows[:, d : d + p]
        slices = np.flatnonzero((y.max(axis=(1, 2)) > _GROSS) | (y.min(axis=(1, 2)) < -_GROSS))
        sizes = np.abs(y[slices]).max(axis=1).ravel()
        worst = np.argsort(-sizes)[: min(np.count_nonzero(sizes > _GROSS), MOST_OUTLIERS)]
        tile = np.searchsorted(self.table.first_slice, slices[worst // LANES], side="right") - 1
        lanes = tile * LANES + worst % LANES
        if isinstance(self.position, slice):
            return lanes
        return np.array([np.argmax(self.position == lane) for lane in lanes], dtype=int)

    @cached_property
    def points(self) -> np.ndarray:
        """Tiles of what k-means sees of each unit: covariates, standardised responses, weight."""
        flat, conditioning = self.flat, self.conditioning
        fitted = flat.x @ (conditioning.bases.mean @ conditioning.pilot)
        y = fitted + np.clip(flat.y, -_CLUSTERED_RANGE, _CLUSTERED_RANGE) @ conditioning.spread
        y -= np.average(y, axis=0, weights=flat.row_weights)
        y /= np.sqrt(np.average(y * y, axis=0, weights=flat.row_weights)) + 1e-300
        columns = y if self.specification.q > 1 else np.hstack([flat.x, y])
        if not self.sample.rows_are_units:
            sums = np.zeros((len(flat.z), columns.shape[1]))
            np.add.at(sums, flat.unit_of_row, columns * flat.row_weights[:, None])
            columns = sums / np.maximum(np.bincount(flat.unit_of_row, flat.row_weights), 1)[:, None]
        seen = np.bincount(flat.unit_of_row, flat.row_weights) > 0
        columns = np.vstack([flat.z.T, columns.T, flat.unit_weights * seen])
        points = tiles(len(self.table.units), len(columns))
        _write(points, columns)
        return points

    @cached_property
    def flat(self) -> Flat:
        d = self.specification.d
        p = self.specification.p
        r = self.specification.r
        units = untile(self.table.units)
        rows = untile(self.table.rows)
        tile = np.repeat(np.arange(len(self.table.units)), np.diff(self.table.first_slice))
        unit = (tile[:, None] * LANES + np.arange(LANES)).ravel()
        x = rows[:, :d]
        y = rows[:, d : d + p]
        v = rows[:, d + p : d + p + r]
        return Flat(x, y, v, rows[:, -1] * units[unit, -2], unit, units[:, :-2], units[:, -2])
