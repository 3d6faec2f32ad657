"""The law of a row with its effect on the predictor integrated out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._mixtures.distributions import QUARTILE_SPAN
from ..._mixtures.integrated import FEWEST_NODES, Integrated, Nodes
from ..._mixtures.mixtures import Mixtures, normalised
from ..._model.sample import Sample
from ..law import Law, Predictors

_REACH = 7.0  # of the nodes, in the effect's standard deviations
_SPACING = 0.5  # of the law's width: the trapezoid rule is then exact to six digits
_MOST_NODES = 50_001  # for an effect some 1,800 times as wide as the law
_PROBED_ROWS = 20
_PROBED_SCORES = np.array([-3.0, 0.0, 3.0])[:, None]  # a count's width depends on its mean
_STEP = 1e-3


@dataclass(frozen=True)
class Marginal:
    """Effects are Gaussian about zero, but in the rows that are `known` from their unit's past."""

    law: Law
    predictors: Predictors
    sample: Sample
    spreads: np.ndarray  # (k, rows): of the effects on the predictor
    known: np.ndarray | None = None
    shifts: np.ndarray | None = None  # (k, nodes, rows): the effects at their own nodes
    log_weights: np.ndarray | None = None

    def _moved(self, k: int, rows: np.ndarray, shifts: np.ndarray) -> Predictors:
        """Those of component k in these rows, once for each row of the shifts."""
        moved = {}
        for name, values in self.predictors.items():
            by_row = values.shape[1] == len(self.sample) and name != "threshold"
            moved[name] = (values[k, rows] if by_row else values[k])[None].repeat(len(shifts), 0)
        return moved | {"mean": moved["mean"] + shifts}

    def nodes(self, rows: np.ndarray, count: int) -> Nodes:
        scores = np.linspace(-_REACH, _REACH, count)[:, None]
        sample = self.sample.take(rows)
        found = []
        for k, spreads in enumerate(self.spreads):
            shifts = scores * spreads[rows]
            logs = np.repeat(normalised(-(scores**2) / 2), len(rows), axis=1)
            if self.known is not None and self.shifts is not None and self.log_weights is not None:
                known, used = self.known[rows], self.shifts.shape[1]
                logs[:, known] = -np.inf
                logs[:used, known] = self.log_weights[k][:, rows[known]]
                shifts[:used, known] = self.shifts[k][:, rows[known]]
            laws = self.law.confined_at(self._moved(k, rows, shifts), sample)
            found.append(Mixtures(logs, (laws,)))
        return tuple(found)

    def _widths(self, k: int, rows: np.ndarray) -> np.ndarray:
        """How far the predictor moves to shift the law by its own spread."""
        shifts, sample = _PROBED_SCORES * self.spreads[k, rows], self.sample.take(rows)
        laws = self.law.at(self._moved(k, rows, shifts), sample)
        if laws.has_atoms:
            moved = self.law.at(self._moved(k, rows, shifts + _STEP), sample)
            return laws.scales * _STEP / np.abs(moved.centres - laws.centres)
        quartiles = self.law.link.of(np.array([laws.ppf(np.array(0.25)), laws.isf(np.array(0.25))]))
        return np.abs(quartiles[1] - quartiles[0]) / QUARTILE_SPAN

    @cached_property
    def _node_count(self) -> int:
        rows = np.flatnonzero(~np.isnan(self.spreads[0]))
        rows = rows[:: len(rows) // _PROBED_ROWS + 1]
        with np.errstate(all="ignore"):
            ratios = [
                spreads[rows] / self._widths(k, rows) for k, spreads in enumerate(self.spreads)
            ]
        needed = 2 * _REACH * np.nanmax(ratios, initial=0.0) / _SPACING
        return int(np.clip(needed, FEWEST_NODES, _MOST_NODES))

    def node_count(self) -> int:
        return self._node_count

    def distributions(self) -> Integrated:
        k, rows = self.spreads.shape
        return Integrated(self.nodes, self.node_count, k, np.arange(rows))
