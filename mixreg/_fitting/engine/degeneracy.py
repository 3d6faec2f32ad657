"""The one rule that bounds the likelihood and says when a component has collapsed.

Everything is in conditioned units, where the residuals of one regression have scale 1, and floors
are log scales. docs/method.md gives the rule in words.
"""

import math
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ..._families.registry import class_of
from ..._support.parallel import WorkerPool
from .engine import Engine
from .rows import TiledRows

THIN_FLOOR = 0.5 * math.log(1e-3)
_DECADE = 0.5 * math.log(10)  # a factor of ten in variance
_DEEPEST = 1e-7
_TOO_BIG_TO_IGNORE = 0.25  # a collapsed share of the rows that no sound fit describes
_SHARE_HANDICAP = 10.0  # in llf per row: more than any component gains
_EMPTY = 0.5  # expected rows under which a component is not there at all
_SCREENED_ROWS = 30_000
_MASS_ROWS = 4  # so many equal responses are a mass
_MASS_SHARE = 0.8  # of a component's rows; rounding gives that only under 0.4 steps of spread
_FEWEST_BESIDE = 2.5  # so few rows beside a mass cannot give a component its spread
_WIDEST = 100.0  # times the range of the residuals: no sound component is wider on a row
# Of ln(narrowness), for each row per parameter beyond the first. In samples of pure noise, nearly
# all the narrow components that BIC accepts lie beyond it: see docs/studies/search.py.
_NARROWNESS_PER_ROW = 1.2
_LEAST_NARROWNESS = math.log(5)  # chance seldom gains what BIC asks with a wider component


class Cause(IntEnum):
    """Why a component counts as collapsed."""

    NONE = 0
    FEW_ROWS = 1
    EQUAL_VALUES = 2
    EXPLODING_VARIANCE = 3
    CHANCE = 4
    TWIN = 5
    SMALL_SHARE = 6


class Verdict(NamedTuple):
    """The rule applied to candidates, along the first axis."""

    floors: np.ndarray  # (count, k, p): where the floors should be from now on
    locked: np.ndarray  # (count, k): components whose floor is never lowered again
    collapsed: np.ndarray  # (count, k)
    held: np.ndarray  # (count, k): at a floor
    slight: np.ndarray  # (count, k): so narrow, on so few rows, that it may be chance
    spike_gain: np.ndarray  # (count,): what the objective owes to collapsed components


class DegeneracyRule:
    """Floors and verdicts for one set of rows."""

    def __init__(self, data: TiledRows, min_share: float = 0.0) -> None:
        self.data = data
        self.specification = data.specification
        self.min_share = min_share
        specification, conditioning = data.specification, data.conditioning
        scales = data.family.layout(1).scales
        self.has_spikes = scales.stop > scales.start  # without scales the likelihood is bounded
        scaled = data.family.scaled_predictors
        if specification.spectral:  # a volume is held by the finest response
            scaled = np.argsort(conditioning.grid)[:1]
        spread = np.diag(conditioning.spread)[scaled]
        p = specification.p if specification.spectral else max(len(scaled), 1)
        self._per_row = (
            specification.unshared + p
        )  # the parameters that a component's rows must fix
        self.fewest = specification.unshared + (0.5 if specification.tied else p + 0.5)
        if not self.has_spikes:
            self.fewest = _EMPTY
        self.many = 2 * self._per_row + 8
        rounding = np.maximum(conditioning.resolution[scaled] / spread, 1e-13)
        self.rounding = self._shared(np.log(rounding))
        # Rounding to a grid alone gives a standard deviation of 0.29 steps. A component that is
        # not narrower than the one regression is no spike, however coarse the grid.
        recorded = np.minimum(conditioning.grid[scaled] / spread / 4, 0.25)
        self.deep = self._shared(np.log(np.maximum(np.maximum(rounding, recorded), _DEEPEST)))
        chosen = data.specification.response.min_variance
        self.chosen = None if chosen is None else self._shared(np.log(np.sqrt(chosen) / spread))

    @property
    def binds_by_row(self) -> bool:
        """Whether the user's floor meets a variance formula, and so holds in every row."""
        return self.chosen is not None and self.specification.r > 0

    def _shared(self, floors: np.ndarray) -> np.ndarray:
        return np.full_like(floors, floors.max()) if self.specification.spherical else floors

    def single_floor(self) -> np.ndarray:
        """The floor of a lone regression, whose likelihood has no spikes."""
        return self.rounding if self.chosen is None else self.chosen

    def thin_floor(self, scales: np.ndarray, support: np.ndarray) -> np.ndarray:
        """The floor (..., 1, p) of thin components, well under the widest sizeable one."""
        if self.chosen is not None:
            return np.broadcast_to(self.chosen, scales[..., :1, :].shape)
        sizeable = (support >= self.many / 2) | self.specification.tied
        widest = np.where(sizeable[..., None], scales, -np.inf).max(axis=-2, keepdims=True)
        stepped = (np.floor(widest / _DECADE) - 1) * _DECADE
        thin = np.where(widest > -np.inf, np.minimum(stepped, THIN_FLOOR), THIN_FLOOR)
        return np.maximum(thin, self.deep)

    def judge(
        self,
        scales: np.ndarray,
        floors: np.ndarray,
        rows: np.ndarray,
        support: np.ndarray,
        locked: np.ndarray,
    ) -> Verdict:
        """Scales and floors are (count, k, p); the others are (count, k)."""
        support = support if self.has_spikes else rows
        touching = scales <= floors + 1e-9
        held = touching.any(axis=2)
        well = (support >= self.many) | self.specification.tied
        if self.chosen is not None or scales.shape[1] == 1:
            if self.chosen is None:
                spike = held
            else:
                spike = ~well & (touching & (floors <= THIN_FLOOR)).any(axis=2)
            wanted = floors
        else:
            bottomed = (scales <= self.deep + 1e-9).any(axis=2)
            trusted = well & ~locked & ~bottomed
            thin = self.thin_floor(scales, support * ~bottomed)
            allowed = np.where(trusted[..., None], self.deep, thin)
            too_low = scales < allowed - 1e-9
            freed = touching & (allowed < floors) & ~locked[..., None]
            wanted = np.where(too_low | freed, allowed, floors)
            locked = locked | too_low.any(axis=2)
            spike = bottomed | (too_low | (touching & ~freed)).any(axis=2)
        # A component of censored rows alone has no support, and has only run off past the bound.
        beyond = (support <= _EMPTY) & (rows >= self.fewest)
        collapsed = (spike | ((support < self.fewest) & (scales.shape[1] > 1))) & ~beyond
        slight = self._slight(scales, support, rows) & ~collapsed & ~beyond
        causes = np.where(slight, Cause.CHANCE, collapsed * Cause.FEW_ROWS)
        gain = self.spike_gain(scales, rows, support, causes)
        return Verdict(wanted, locked, collapsed, held & ~beyond, slight, gain)

    def _narrowness(self, scales: np.ndarray, support: np.ndarray) -> np.ndarray:
        """(..., k): ln of the spread of the widest component, or of one regression, over each's."""
        held_up = np.where((support >= self.fewest)[..., None], scales, -np.inf)
        widest = np.minimum(held_up.max(axis=-2, keepdims=True), 0.0)
        return np.maximum(widest - scales, 0.0).max(axis=-1, initial=0.0)

    def _slight(self, scales: np.ndarray, support: np.ndarray, rows: np.ndarray) -> np.ndarray:
        rows = support if self.specification.observation.hides_values else rows
        per_parameter = np.maximum(rows, support) / self._per_row
        spare = np.maximum(per_parameter - 1, 0.0)
        bound = np.maximum(_NARROWNESS_PER_ROW * spare, _LEAST_NARROWNESS)
        return (self._narrowness(scales, support) > bound) & (self.chosen is None)

    @cached_property
    def _pilot_loglikes(self) -> np.ndarray:
        engine = Engine(self.data, 1, WorkerPool())
        return engine.lane_loglikes(engine.layout.start[None])

    def by_chance(self, engine: Engine, theta: np.ndarray, support: np.ndarray) -> np.ndarray:
        """Which components gain less than their parameters cost, at the precision they claim.

        BIC charges ln(n)/2 for a parameter, as if it were known to the spread of all rows over
        root n. A narrow component pins its own down more finely, and owes ln(narrowness) more.
        The gain is over the other components or, where it does better, one regression.
        """
        flat, layout = self.data.flat, engine.layout
        by_unit = np.vstack(list(engine.by_unit(theta)))
        posteriors = by_unit[:, 1:]
        weights = softmax(engine.logits(theta), axis=1)
        others = 1 - np.eye(layout.count, layout.k)
        pilot = np.exp(np.minimum(self._pilot_loglikes[:, None] - by_unit[:, :1], 700.0))
        without = engine.with_fixed(posteriors) @ others / (weights @ others + 1e-300)
        gains = -flat.unit_weights @ np.log(np.maximum(without, posteriors * pilot) + 1e-300)
        finer = layout.p * (layout.d + 1) * self._narrowness(theta[:, layout.scales], support)
        return gains < layout.width * math.log(flat.unit_weights.sum()) / 2 + finer

    def share_handicap(self, shares: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Ranks a candidate with a component under `min_share` below those without one."""
        shortfall = np.maximum(self.min_share - shares, 0.0).sum(axis=-1)
        return (shortfall + (shortfall > 0)) * rows.sum(axis=-1) * _SHARE_HANDICAP

    def spike_gain(
        self, scales: np.ndarray, rows: np.ndarray, support: np.ndarray, causes: np.ndarray
    ) -> np.ndarray:
        """A collapsed component is credited with no more than an ordinary spread would earn."""
        total = rows.sum(axis=-1, keepdims=True)
        rows = (
            support if self.specification.observation.hides_values else rows
        )  # no censored row gains by a spike
        bonus = rows * (0.5 - np.minimum(scales, 0.0)).sum(axis=-1) + self.fewest
        ignorable = rows < _TOO_BIG_TO_IGNORE * total
        ignorable |= causes == Cause.CHANCE
        return np.where((causes != Cause.NONE) & ignorable, bonus, 0.0).sum(axis=-1)

    @cached_property
    def _masses(self) -> list[tuple[np.ndarray, np.ndarray, float]]:
        """For each response with repeated values: those rows, their value's code, the most."""
        sample = self.data.sample
        masses = []
        if self.chosen is not None or self.specification.tied or not self.has_spikes:
            return []
        exact = self.specification.observation.exact_rows(sample)
        if self.specification.has_zeros or self.data.family.has_zero_mass:
            exact &= sample.y[:, 0] != 0
        for y in sample.y.T[
            [
                j
                for response in self.specification.components[0]
                if not class_of(response.family).discrete
                for j in response.columns
            ]
        ]:
            if len(y) > _SCREENED_ROWS:  # sorting all rows is slow, and a mass shows in a part
                values, counts = np.unique(y[:: len(y) // _SCREENED_ROWS], return_counts=True)
                rows = np.flatnonzero(np.isin(y, values[counts > 1]))
            else:
                rows = np.arange(len(y))
            rows = rows[exact[rows] & ~np.isnan(y[rows])]
            codes = np.unique(y[rows], return_inverse=True)[1]
            sizes = np.bincount(codes, sample.counts[rows])
            if (heavy := sizes[codes] >= _MASS_ROWS).any():
                masses.append((self.data.lane_of_row[rows[heavy]], codes[heavy], sizes.max()))
        return masses

    def needs_rows(self, rows: np.ndarray) -> bool:
        """Whether `inspect` could find anything in components with so many of its rows."""
        largest = max((size for _, _, size in self._masses), default=-np.inf)
        small = rows < max(largest / _MASS_SHARE, largest + _FEWEST_BESIDE)
        return bool(self.specification.r or (len(rows) > 1 and small.any()))

    def log_scales(self, theta: np.ndarray) -> np.ndarray:
        """(k, scales), also for a law whose shapes alone set its spread."""
        shaped = None if self.has_spikes else self.data.family.axis_scales(theta)
        if shaped is None:
            return theta[:, self.data.family.layout(len(theta)).scales]
        return shaped - np.log(self.data.conditioning.spread[0, 0])

    def scales_on_own_rows(self, engine: Engine, theta: np.ndarray) -> np.ndarray:
        """`log_scales`, with what a variance formula adds on the rows of each component."""
        if not self.specification.r:
            return self.log_scales(theta)
        flat = self.data.flat
        weights = engine.posteriors(theta)[flat.unit_of_row] * flat.row_weights[:, None] + 1e-300
        shifts = np.average(self._log_stretch(theta), axis=0, weights=weights)
        return self.log_scales(theta) + shifts[:, None]

    def flattened(self, theta: np.ndarray, support: np.ndarray) -> np.ndarray:
        """Which components are under their floor along an axis that no bound holds."""
        if (scales := self.data.family.axis_scales(theta)) is None:
            return np.zeros(len(theta), dtype=bool)
        narrowest = np.sort(scales, axis=1)[:, :1]
        if not self.has_spikes:  # those that a law's shapes make, on the scale of its logarithms
            few = (support < self._per_row + 0.5) & (len(theta) > 1)
            return few | ((self.log_scales(theta)[:, 0] < THIN_FLOOR) & (support < self.many))
        thin = self.thin_floor(narrowest, support)
        return (narrowest < np.where(support[:, None] < self.many, thin, self.deep))[:, 0]

    def _log_stretch(self, theta: np.ndarray) -> np.ndarray:
        """(rows, k): what the variance formula adds to the log scales."""
        layout = self.data.family.layout(len(theta))
        slopes = theta[:, layout["variance"]]
        conditioning = self.data.conditioning
        if conditioning.parts:  # which have units of their own
            slopes = (
                layout.to_parameters(theta, conditioning)["variance"]
                @ conditioning.bases.variance.T
            )
        return 0.5 * self.data.flat.v @ slopes.T

    def margins(self, theta: np.ndarray) -> np.ndarray:
        """How far each component's log scales stay above the user's floor, over all rows."""
        layout = self.data.family.layout(len(theta))
        lowest = self._log_stretch(theta)[self.data.lane_of_row].min(axis=0)
        return (theta[:, layout.scales] - self.chosen).min(axis=1) + lowest

    def inspect(self, engine: Engine, theta: np.ndarray) -> np.ndarray:
        """The causes of collapse that only the rows can show."""
        flat = self.data.flat
        layout = self.data.family.layout(len(theta))
        claims = engine.posteriors(theta)[flat.unit_of_row] * (flat.row_weights > 0)[:, None]
        causes = np.full(layout.k, Cause.NONE)
        weighted = claims * flat.row_weights[:, None]
        for rows, codes, _ in self._masses if layout.k > 1 else ():
            on_mass = np.array(
                [np.bincount(codes, of_component).max() for of_component in weighted[rows].T]
            )
            beside = weighted.sum(axis=0) - on_mass
            few = (beside < _FEWEST_BESIDE) | (beside < on_mass * (1 / _MASS_SHARE - 1))
            causes[few & (on_mass > _MASS_ROWS - 0.5)] = Cause.EQUAL_VALUES
        if not layout.r or not self.has_spikes:
            return causes

        shifts = self._log_stretch(theta)
        scales = theta[:, layout.scales]
        logits = engine.logits(theta)[flat.unit_of_row]
        log_weights = logits[:, : layout.k] - logits.max(axis=1, keepdims=True)
        widest = (shifts + log_weights / 2)[self.data.lane_of_row].max(axis=0) + scales.max(1)
        causes[widest > np.log(_WIDEST * max(np.ptp(flat.y), 1.0))] = Cause.EXPLODING_VARIANCE
        if self.chosen is not None:
            return causes
        lowest = np.where(claims > 0.5, shifts, np.inf).min(axis=0)
        scales = scales + lowest[:, None]
        precision = claims * np.exp(np.minimum(2 * (np.minimum(lowest, 700) - shifts), 0.0))
        effective_rows = precision.sum(axis=0) ** 2 / ((precision**2).sum(axis=0) + 1e-300)
        thin = (scales < THIN_FLOOR).any(axis=1) & (effective_rows < _FEWEST_BESIDE)
        causes[thin | (scales < self.deep - _DECADE).any(axis=1)] = Cause.FEW_ROWS
        return causes
