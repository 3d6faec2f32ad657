"""The group lasso's path over the terms of the mean and of the gate, from a fit on a few."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from ..._formula.training.training import independent_columns
from ..._likelihood.buffers import LLF, MOMENTS, SCORES
from ..._model.conditioning import triangular_factor
from ..._model.layout import Parameters
from ..._model.sample import Sample
from ..._model.specification import Specification
from ..._support.parallel import WorkerPool
from ..engine.engine import Engine
from ..engine.rows import TiledRows

MEAN, GATE = range(2)
_FIRST_LEVEL, _LAST_LEVEL, _LEVELS = 12.0, 1.2, 16  # the z-scores at which terms enter
_CLEAR = 3.0  # a term that starts with a higher z-score is penalised less, by the square
_PROXIMAL_STEPS = 30  # at each level
_SETTLED = 1e-2  # in standard errors


class Term(NamedTuple):
    """Columns that enter together. `side` is MEAN or GATE."""

    side: int
    number: int  # among its side's


Support = tuple[Term, ...]


@dataclass(frozen=True)
class TermPool:
    """A model with only the terms that always stay, and the columns of those that may join it.

    Each term's columns are orthonormal, and orthogonal to those that stay.
    """

    base: TiledRows
    sample: Sample
    columns: dict[Term, np.ndarray]

    @classmethod
    def of(
        cls, sample: Sample, specification: Specification, columns: dict[Term, np.ndarray]
    ) -> "TermPool":
        standard = {}
        for term, matrix in columns.items():
            staying = sample.z if term.side == GATE else sample.x[:, : specification.unshared]
            if kept := [
                j - staying.shape[1]
                for j in independent_columns(np.hstack([staying, matrix]))[staying.shape[1] :]
            ]:
                rest = matrix[:, kept] - staying @ np.linalg.lstsq(staying, matrix[:, kept])[0]
                standard[term] = rest @ np.linalg.inv(triangular_factor(rest))
        return cls(TiledRows(sample, specification, WorkerPool()), sample, standard)

    def places(self, terms: Sequence[Term]) -> dict[Term, np.ndarray]:
        """Each term's columns in the designs of the model with these terms, which come first."""
        ends = [0, 0]
        places = {}
        for term in terms:
            places[term] = ends[term.side] + np.arange(self.columns[term].shape[1])
            ends[term.side] += len(places[term])
        return places

    def _sample(self, terms: Sequence[Term]) -> tuple[Sample, Specification]:
        x, z = (
            np.hstack([*(self.columns[term] for term in terms if term.side == side), staying])
            for side, staying in ((MEAN, self.sample.x), (GATE, self.sample.z))
        )
        sample = replace(self.sample, x=x, z=z)
        model = self.base.specification
        widths = model.predictors._replace(mean=sample.x.shape[1])
        return sample, replace(model, predictors=widths).with_gate(sample.z.shape[1])

    def independent(self, terms: Sequence[Term]) -> Support:
        """Without those that repeat a part of earlier ones."""
        sample = self._sample(terms)[0]
        kept = []
        for design, count in (sample.x, self.sample.x.shape[1]), (sample.z, self.sample.z.shape[1]):
            independent = independent_columns(np.roll(design, count, axis=1)) if design.size else []
            kept.append({j - count for j in independent})
        return tuple(t for t, places in self.places(terms).items() if set(places) <= kept[t.side])

    def rows(self, terms: Support, pool: WorkerPool) -> TiledRows:
        """Those of a model that is to be fitted without a penalty."""
        return TiledRows(*self._sample(terms), pool)

    def penalised_rows(self, terms: Support, pool: WorkerPool) -> TiledRows:
        """In coordinates where each term keeps its own, which are zero when it is out."""
        from scipy.linalg import block_diag

        sample, model = self._sample(terms)
        plain = self.base.conditioning
        more = model.d - len(plain.bases.mean), model.q - len(plain.bases.gate)
        bases = replace(
            plain.bases,
            mean=block_diag(np.eye(more[MEAN]), plain.bases.mean),
            gate=block_diag(np.eye(more[GATE]), plain.bases.gate),
            gate_constant=np.pad(plain.bases.gate_constant, (more[GATE], 0)),
        )
        pilot = np.pad(plain.pilot, ((more[MEAN], 0), (0, 0)))
        return TiledRows(sample, model, pool, conditioning=replace(plain, bases=bases, pilot=pilot))

    def moved(self, fit: Parameters, old: Support, new: Support, rows: TiledRows) -> np.ndarray:
        """Theta on `rows`, which have the new terms, for a fit that has the old."""
        layout = rows.family.layout(fit.layout.k)
        blocks = {n: fit[n] for n in fit.layout.blocks}
        before = self.places(old)
        after = self.places(new)
        for side, name, staying in (MEAN, "mean", self.sample.x), (GATE, "gate", self.sample.z):
            known = blocks[name]
            count = staying.shape[1]
            width = (layout.d, layout.q)[side]
            blocks[name] = np.zeros((len(known), width, *known.shape[2:]))
            blocks[name][:, width - count :] = known[:, known.shape[1] - count :]
            for term in set(old) & set(new):
                if term.side == side:
                    blocks[name][:, after[term]] = known[:, before[term]]
        return layout.to_theta(layout.from_blocks(blocks), rows.conditioning)

    def by_promise(self, fit: Parameters, terms: Support) -> list[Term]:
        """All terms, the first being those that most move the residuals or their size.

        Slopes that differ in sign between components cancel in one regression, and leave no score.
        They still make its residuals larger where the term is far from its middle.
        """
        sample = self._sample(terms)[0]
        family = self.base.family
        working = family.working_response(family.in_support(sample))
        residuals = working - family.predictors(fit, sample)[0]
        ranks = np.argsort(np.argsort(np.hstack([residuals, np.abs(residuals)]), 0), 0)
        ranks = (ranks - ranks.mean(axis=0)) / ranks.std(axis=0) / np.sqrt(len(ranks))

        def chance(term: Term) -> float:
            sizes = np.abs(self.columns[term]).sum(axis=1, keepdims=True)
            sizes = (sizes - sizes.mean()) / (sizes.std() + 1e-3)
            scores = ranks.T @ np.hstack([self.columns[term], sizes])
            return chdtrc(scores.size, (scores**2).sum())

        return sorted(self.columns, key=chance)


def path(
    engine: Engine, theta: np.ndarray, floors: np.ndarray, places: dict[Term, np.ndarray]
) -> Iterator[tuple[Support, np.ndarray]]:
    """The terms that are in, and theta, as the penalty falls. The steps are FISTA's."""
    layout = engine.layout
    terms = list(places)
    group = np.full(layout.dim + 1, len(terms))  # the last group is not penalised
    for number, (term, columns) in enumerate(places.items()):
        positions = layout.mean_positions if term.side == MEAN else layout.gate_positions
        group[positions[..., columns]] = number
    group = group[:-1]
    theta = layout.referenced(theta)
    scale = np.sqrt(np.diag(engine.derivatives(theta, MOMENTS)[2].metric) + 1.0)
    lower = layout.flatten(engine.lower_bounds(floors)[0]) * scale
    upper = layout.flatten(np.broadcast_to(layout.upper, theta.shape)) * scale

    def unflattened(point: np.ndarray) -> np.ndarray:
        return np.where(layout.free < 0, theta, (point / scale)[layout.free])

    def objective(point: np.ndarray, level: int = SCORES) -> tuple[float, np.ndarray]:
        value, _, solver = engine.derivatives(unflattened(point), level)
        return value, solver.gradient / scale

    def sizes(point: np.ndarray) -> np.ndarray:
        return np.sqrt(np.bincount(group, point * point, len(terms) + 1))

    point = layout.flatten(theta) * scale
    step = 0.5
    roots = sizes(np.ones(layout.dim))
    weights = roots * (_CLEAR / np.maximum(sizes(point) / (roots + 1e-300), _CLEAR)) ** 2
    weights[-1] = 0.0
    for penalty in np.geomspace(_FIRST_LEVEL, _LAST_LEVEL, _LEVELS):
        ahead = point
        for number in range(_PROXIMAL_STEPS):
            value, gradient = objective(ahead)
            if not np.isfinite(value + gradient.sum()):
                return
            while True:
                new = ahead + step * gradient
                kept = np.maximum(1 - step * penalty * weights / (sizes(new) + 1e-300), 0.0)
                new = np.clip(new * kept[group], lower, upper)
                move = new - ahead
                promised = value + gradient @ move - move @ move / (2 * step)
                if objective(new, LLF)[0] >= promised - 1e-6 or step < 1e-8:
                    break
                step /= 2
            ahead = np.clip(new + (new - point) * number / (number + 3), lower, upper)
            point = new
            if np.abs(move).max() < _SETTLED * step:
                break
        step *= 1.5
        yield (
            tuple(t for t, size in zip(terms, sizes(point), strict=False) if size),
            unflattened(point),
        )
