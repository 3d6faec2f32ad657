"""The membership itself: a chain's weights, probabilities and paths in the user's units."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ..._mixtures.mixtures import Mixtures, normalised
from ..._model.layout import LogitDesign, Parameters
from ..._model.sample import Sample
from ..._model.specification import Specification
from ..logit import mix_rows
from ..membership import LEAST_LOG, Membership, Mixed
from . import passes, recursions
from .gate import TRANSITION, ChainGate
from .recursions import Path, States
from .stationary import stationary_weights
from .steps import in_time_order
from .sweeps import LEAST_LOG_ODDS

if TYPE_CHECKING:
    from ..._families.family import Family

# Columns that tie each row to the past: the probabilities of the states at an earlier period, and
# how many periods earlier. At zero periods the row starts afresh. In a series' first row the caller
# may give them; `Chain.after_their_past` gives them to the others.
BEFORE, SINCE = "states before", "periods since"
STATIONARY = "stationary"
SMOOTHED, FILTERED, PREDICTED = KINDS = "smoothed", "filtered", "predicted"
_BLOCK_ROWS = 50_000  # whose laws are held at once
_SLOPE_STEP = 1e-5  # of a log odds, for a central difference


def _weights(logits: np.ndarray) -> np.ndarray:
    """In place of the logits along the last axis, with the same floor as in the pass."""
    logits -= logits.max(axis=-1, keepdims=True)
    odds = np.exp(np.maximum(logits, LEAST_LOG_ODDS, out=logits), out=logits)
    odds /= odds.sum(axis=-1, keepdims=True)
    return odds


def move_coefficients(parameters: Parameters) -> np.ndarray:
    """(from, to, columns)."""
    return parameters.layout.gate_block.of_moves(parameters["gate"])


def transition_matrices(parameters: Parameters, design: np.ndarray) -> np.ndarray:
    """(rows, from, to)."""
    return _weights(np.tensordot(design, move_coefficients(parameters), (1, 2)))


def _powers(matrices: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    for exponent in np.unique(exponents[exponents > 1]):
        chosen = exponents == exponent
        powers = np.linalg.matrix_power(matrices[chosen], int(exponent))
        matrices[chosen] = powers / powers.sum(axis=-1, keepdims=True)
    return matrices


def is_complete(sample: Sample) -> np.ndarray:
    return ~np.isnan(sample.x[:, 0])


def is_seen(sample: Sample) -> np.ndarray:
    """Whether each row has its covariates and some response."""
    return is_complete(sample) & ~np.isnan(sample.y).all(axis=1)


@dataclass(frozen=True)
class Chain(Membership):
    """`columns` are those of the gate of each series' first row."""

    is_stationary: bool = False

    options = frozenset({TRANSITION})
    kernels = (passes.run_pass,)
    follows_time = True

    def gate(self, specification: Specification, count: int) -> ChainGate:
        return ChainGate(specification, count, self.transition_columns)

    def _first_weights(self, parameters: Parameters, sample: Sample) -> np.ndarray:
        """(rows, count), were each row the first of a series."""
        if self.is_stationary:
            return stationary_weights(transition_matrices(parameters, sample.columns[TRANSITION]))
        return _weights(sample.z @ parameters["gate"][:, : self.columns].T)

    def logits(self, parameters: Parameters, sample: Sample) -> np.ndarray:
        """Given the states BEFORE each row. Rows without a time get the long run's."""
        matrices = transition_matrices(parameters, sample.columns[TRANSITION])
        if BEFORE not in sample.columns:
            return np.log(stationary_weights(matrices)).T
        since = np.ceil(sample.columns[SINCE] - 1e-9)  # a mean row has a fraction
        before = sample.columns[BEFORE]
        weights = np.einsum("nj,njk->nk", before, _powers(matrices, since))
        if (fresh := since == 0).any():
            weights[fresh] = self._first_weights(parameters, sample.take(fresh))
        return normalised(np.log(weights).T)

    def logit_designs(self, parameters: Parameters, sample: Sample) -> list[LogitDesign]:
        """Every coefficient moves every weight, so they are found by differences."""
        layout = parameters.layout
        positions = layout.positions(layout.gate)
        designs = [sample.z, *[sample.columns[TRANSITION]] * layout.count]
        sizes = np.concatenate([np.nanmax(np.abs(z), axis=0, initial=0.0) for z in designs])
        steps = np.zeros(layout.dim + 1)  # fixed entries land in the last
        steps[layout.gate_positions] = _SLOPE_STEP / np.where(sizes > 0, sizes, 1.0)
        slopes = np.empty((layout.count, len(sample), len(positions)))
        for column, position in enumerate(positions):
            step = steps[position] * (np.arange(layout.dim) == position)
            above, below = (
                self.logits(layout.from_flat(parameters.flat() + side * step), sample)
                for side in (1, -1)
            )
            slopes[..., column] = (above - below) / (2 * steps[position])
        return [LogitDesign(positions, of_state) for of_state in slopes]

    def _path(
        self, parameters: Parameters, sample: Sample, rows: np.ndarray, gaps: np.ndarray
    ) -> Path:
        """Of these complete rows in the order of time, as yet without evidence."""
        design = sample.columns[TRANSITION][rows]
        codes = np.arange(len(rows))
        if (design == design[:1]).all():
            codes = pd.factorize(np.where(gaps == 0, -1 - codes, gaps))[0]
        firsts = np.unique(codes, return_index=True)[1]
        matrices = _powers(transition_matrices(parameters, design[firsts]), gaps[firsts])
        starts = sample.take(rows[gaps == 0])
        if BEFORE in sample.columns:
            weights = np.exp(self.logits(parameters, starts)).T
        else:
            weights = self._first_weights(parameters, starts)
        matrices[codes[gaps == 0]] = weights[:, None]
        return Path(matrices, codes, *np.zeros((3, len(rows), parameters.layout.count)))

    def _seen_path(
        self, family: "Family", parameters: Parameters, sample: Sample
    ) -> tuple[Path, np.ndarray]:
        """That of the rows with a response, and which rows those are."""
        order, gaps = in_time_order(sample, is_seen(sample))
        path = self._path(parameters, sample, order, gaps)
        for first in range(0, len(order), _BLOCK_ROWS):
            block = slice(first, first + _BLOCK_ROWS)
            rows = sample.take(order[block])
            laws = Mixtures(path.evidence[block].T, family.all_laws(parameters, rows))
            logs = mix_rows(laws, family.observation, rows).log_densities
            path.evidence[block] = np.fmax(logs, LEAST_LOG).T
        return path, order

    def probabilities(
        self, family: "Family", parameters: Parameters, sample: Sample, kind: str
    ) -> np.ndarray:
        """(rows, count), of one of the KINDS. A row without its response has NaN."""
        path, rows = self._seen_path(family, parameters, sample)
        recursions.filter_rows(path)
        if kind == SMOOTHED:
            recursions.smooth_rows(path)
        found = np.full((len(sample), parameters.layout.count), np.nan)
        found[rows] = path.predicted if kind == PREDICTED else path.filtered
        return found

    def after_their_past(self, family: "Family", parameters: Parameters, sample: Sample) -> Sample:
        """With the columns BEFORE and SINCE, so that each row can be read on its own.

        A row with a response follows the last that had one, as in a fit. A row without one follows
        the row before it, so that a forecast goes through the covariates of every period.
        """
        count = parameters.layout.count
        before = np.array(sample.columns.get(BEFORE, np.full((len(sample), count), 1 / count)))
        since = np.array(sample.columns.get(SINCE, np.zeros(len(sample))))

        def link(
            rows: np.ndarray, gaps: np.ndarray, states: np.ndarray, wanted: np.ndarray
        ) -> None:
            later = np.flatnonzero((gaps > 0) & wanted[rows])
            before[rows[later]] = states[later - 1]
            since[rows[later]] = gaps[later]

        seen = is_seen(sample)
        path, seen_rows = self._seen_path(family, parameters, sample)
        recursions.filter_rows(path)
        link(seen_rows, in_time_order(sample, seen)[1], path.filtered, seen)
        if (is_complete(sample) & ~seen).any():
            known = np.zeros((len(sample), count))
            known[seen_rows] = path.filtered
            rows, gaps = in_time_order(sample, is_complete(sample))
            path = self._path(parameters, sample, rows, gaps)
            path.matrices = np.concatenate([path.matrices, np.ones((1, count, count))])
            path.matrix_of_row[seen[rows]] = len(path.matrices) - 1
            path.evidence[seen[rows]] = np.log(known[rows[seen[rows]]] + 1e-300)
            recursions.filter_rows(path)
            link(rows, gaps, path.filtered, ~seen)
        return replace(sample, columns={**sample.columns, BEFORE: before, SINCE: since})

    def mix(self, family: "Family", parameters: Parameters, sample: Sample) -> Mixed:
        """Each row given the earlier ones."""
        rows = self.after_their_past(family, parameters, sample)
        return mix_rows(family.mixtures(parameters, rows), family.observation, rows)

    def posteriors(self, family: "Family", parameters: Parameters, sample: Sample) -> np.ndarray:
        return self.probabilities(family, parameters, sample, SMOOTHED).T

    def decoded(self, family: "Family", parameters: Parameters, sample: Sample) -> np.ndarray:
        """The likeliest states of the rows together, with -1 where a row has no response."""
        path, rows = self._seen_path(family, parameters, sample)
        path.matrices = np.log(path.matrices)
        states = States(np.zeros(len(rows), dtype=np.int64), np.zeros(0))
        recursions.likeliest_states(path, states)
        found = np.full(len(sample), -1)
        found[rows] = states.chosen
        return found

    def draw(
        self, parameters: Parameters, mixtures: Mixtures, sample: Sample, rng: np.random.Generator
    ) -> np.ndarray:
        rows, gaps = in_time_order(sample, is_complete(sample))
        path = self._path(parameters, sample, rows, gaps)
        kept = path.matrices[:, : mixtures.k, : mixtures.k]  # noise is never drawn
        path.matrices = np.ascontiguousarray(kept / kept.sum(axis=2, keepdims=True))
        states = States(np.zeros(len(rows), dtype=np.int64), rng.random(len(rows)))
        recursions.draw_states(path, states)
        found = np.zeros(len(sample), dtype=int)
        found[rows] = states.chosen
        return found
