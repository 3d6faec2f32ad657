"""Several laws as one family. Responses with different laws are independent given the component."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

import numpy as np

from ..._kernels.tracing.expression import Graph
from ..._likelihood.buffers import LLF
from ..._likelihood.terms import Evaluator, UnitTerms
from ..._likelihood.traced.pieces import Piece
from ..._membership.logit import Logit
from ..._mixtures.combined import Joint, Unlike
from ..._model.blocks import Block
from ..._model.conditioning import Bases, Conditioning, triangular_factor
from ..._model.layout import Parameters
from ..._model.links import IDENTITY, Link
from ..._model.sample import Sample, filled
from ..._model.specification import Response, Specification
from ..._support.notes import Note
from ...exceptions import DataError
from ..categorical import check_cells
from ..family import Family, Functional, MeanSlope
from ..registry import family_of
from .layout import CompositeLayout, Part, place, pooled_blocks

_RIDGE = 1e-4  # of a column's length. The columns of all components together may be collinear.


def _alone(model: Specification, response: Response) -> Specification:
    """That of one law, without a gate."""
    d, r = (
        usual if chosen is None else len(chosen)
        for chosen, usual in (
            (response.mean_columns, model.d),
            (response.variance_columns, model.r),
        )
    )
    single = replace(
        response,
        columns=tuple(range(len(response.columns))),
        mean_columns=None,
        variance_columns=None,
        gaps=response.gaps and len(response.columns) > 1,
    )
    predictors = model.predictors._replace(mean=d, variance=r)
    membership = Logit(0, model.membership.fixed, model.membership.volume)
    return replace(model, components=((single,),), predictors=predictors, membership=membership)


def _present(sample: Sample) -> np.ndarray:
    return ~np.isnan(sample.y).all(axis=1)


def _regular(factor: np.ndarray) -> np.ndarray:
    stacked = np.vstack([factor, _RIDGE * np.diag(np.linalg.norm(factor, axis=0))])
    return triangular_factor(stacked) * np.sqrt(len(stacked))


class Composite(Family):
    """Each `Part` is a law of some responses, in all components or in one."""

    def __init__(self, specification: Specification) -> None:
        super().__init__(specification.with_responses(link=None))
        self.specification = specification
        self.parts = list[Part]()
        for number, component in enumerate(specification.components):
            counts = {j: law.p // len(law.columns) for law in component for j in law.columns}
            owners = np.repeat(sorted(counts), [counts[j] for j in sorted(counts)])
            for response in component:
                predictors = np.flatnonzero(np.isin(owners, response.columns)).tolist()
                family = family_of(_alone(specification, response))
                self.parts.append(Part(family, response, number, predictors, np.zeros(0)))
        self._sizes = place(specification, self.parts)
        families = [part.family for part in self.parts]
        self.title = " and ".join(dict.fromkeys(law.title for law in families))
        self.options = frozenset().union(*(law.options for law in families))
        self.discrete = all(law.discrete for law in families)
        self.heavy_tailed = any(law.heavy_tailed for law in families)
        self.has_boundaries = any(law.has_boundaries for law in families)
        if len({law.link for law in families}) == 1:
            self.link = families[0].link

    @property
    def _first(self) -> list[Part]:
        """Those of component 0, which has all responses."""
        return [part for part in self.parts if not part.component]

    def blocks(self) -> list[Block]:
        return pooled_blocks(self.specification, self.parts, self._sizes)

    def layout(self, k: int) -> Any:
        if k not in self._layouts:
            self._layouts[k] = CompositeLayout(self.specification, self.blocks(), k, self.parts)
        return self._layouts[k]

    def _each(self, parameters: Parameters) -> Iterator[tuple[Part, Parameters]]:
        layout = self.layout(len(parameters.matrix))
        return ((part, layout.parameters_of(part, parameters.matrix)) for part in self.parts)

    def check_response(self, sample: Sample, name: str | Sequence[str]) -> None:
        """`name` has one for each response, or is that of the only one."""
        for part in self.parts:
            response = name if isinstance(name, str) else name[part.response.columns[0]]
            part.family.check_response(part.of(sample), response)

    def check_components(self, sample: Sample, k: int) -> None:
        if self.specification.unlike and k != len(self.specification.components):
            raise DataError(
                f"components describes {len(self.specification.components)} components, not {k}."
            )
        self.observation.check_estimable(sample)
        check_cells(self.specification, sample, self.layout(k).dim)

    def zeros(self, sample: Sample) -> np.ndarray | None:
        return None if self.specification.predictors.zeros else super().zeros(sample)

    def working_response(self, sample: Sample) -> np.ndarray:
        working = np.empty((len(sample), self.specification.p))
        for part in self._first:
            values = part.family.working_response(part.of(sample))
            working[:, part.predictors] = filled(values) if part.response.gaps else values
        return working

    def _unlike_units(self, sample: Sample, bases: Bases) -> Conditioning:
        """Components with one link have one unit, and so can share a spread or a coefficient."""
        bases = replace(bases, mean=_regular(bases.mean), variance=_regular(bases.variance))
        parts = []
        shared = self.specification.predictors.shared
        leaders = dict[Any, Conditioning]()
        for part in self.parts:
            seen = part.of(sample)
            found = part.family.conditioning(seen.take(_present(seen)), Bases.of(seen))
            leader = leaders.setdefault((part.family.link, part.response.columns), found)
            if shared:
                found.bases.mean[-shared:, -shared:] = leader.bases.mean[-shared:, -shared:]
                change = found.pilot[-shared:] - leader.pilot[-shared:]
                found.pilot[:-shared] += np.linalg.lstsq(
                    seen.x[:, :-shared], seen.x[:, -shared:] @ change
                )[0]
                found.pilot[-shared:] -= change
            parts.append(replace(found, spread=leader.spread))
        return self._joined(bases, parts)

    def _joined(self, bases: Bases, parts: Sequence[Conditioning]) -> Conditioning:
        p = self.specification.p
        pilot = np.zeros((self.specification.d, p))
        spread = np.eye(p)
        resolution, grid = np.zeros((2, p))
        for part, units in zip(self._first, parts, strict=False):
            at = part.predictors
            pilot[np.ix_(np.arange(len(pilot))[part.mean_columns], at)] = units.pilot
            spread[np.ix_(at, at)] = units.spread
            resolution[at] = units.resolution
            grid[at] = units.grid
        return Conditioning(bases, pilot, spread, resolution, grid, parts=tuple(parts))

    def conditioning(self, sample: Sample, bases: Bases) -> Conditioning:
        if self.specification.unlike:
            return self._unlike_units(sample, bases)
        own_bases = replace(bases, gate=bases.gate[:0, :0])
        parts = []
        for part in self.parts:
            seen = part.of(sample)
            parts.append(
                part.family.conditioning(
                    seen.take(_present(seen)) if part.response.gaps else seen, own_bases
                )
            )
        return self._joined(bases, parts)

    @property
    def scaled_predictors(self) -> np.ndarray:
        found = np.zeros(self._sizes[1], dtype=int)
        first = self.layout(1).scales.start
        for part in self.parts:
            predictors = np.array(part.predictors)[part.family.scaled_predictors]
            found[part.places[part.layout.scales] - first] = predictors
        return found

    def ratios(self, k: int) -> np.ndarray:
        ratios = super().ratios(k)
        for part in self.parts:
            ratios[self.layout(k).rows_of(part, k), part.predictors] = part.family.ratio
        return ratios

    def link_spreads(self, conditioning: Conditioning) -> np.ndarray:
        found = np.empty(self.specification.p)
        for part, units in zip(self._first, conditioning.parts, strict=False):
            found[part.predictors] = part.family.link_spreads(units)
        return found

    def _by_output(
        self, values: Callable[[Part], Sequence[Any]], parts: Sequence[Part]
    ) -> list[Any]:
        """The parts' values, one for each of their means, in the order of the responses."""
        pairs: list[Any] = []
        for part in parts:
            by_mean = values(part)
            pairs += zip(np.resize(part.response.columns, len(by_mean)), by_mean, strict=True)
        return [value for _, value in sorted(pairs, key=lambda pair: pair[0])]

    def _components(self) -> list[list[Part]]:
        return [list(parts) for _, parts in groupby(self.parts, lambda part: part.component)]

    @property
    def range_links(self) -> list[Link]:
        each = [
            self._by_output(lambda part: part.family.range_links, parts)
            for parts in self._components()
        ]
        return [links[0] if len(set(links)) == 1 else IDENTITY for links in zip(*each, strict=True)]

    @property
    def row_work(self) -> float:
        return sum(part.family.row_work for part in self.parts) / len(self.specification.components)

    def evaluator(self, sample: Sample, conditioning: Conditioning) -> Evaluator:
        evaluators = []
        for part, own_units in zip(self.parts, conditioning.parts, strict=True):
            if len(rows := np.flatnonzero(_present(seen := part.of(sample)))):
                units: Any = np.unique(sample.unit_of_row[rows])
                units = slice(None) if len(units) == sample.unit_count else units
                evaluators.append((part, units, part.family.evaluator(seen.take(rows), own_units)))

        def evaluate(theta: np.ndarray, level: int) -> UnitTerms:
            k, size = theta.shape
            found = []
            logs = np.zeros((k, sample.unit_count))
            scores = None if level == LLF else np.zeros((k, size, sample.unit_count))
            for part, units, evaluator in evaluators:
                if len(entries := theta[rows := self.layout(1).rows_of(part, k), part.places]):
                    terms = evaluator(entries, level)
                    logs[rows, units] += terms.logs
                    for j, entry in enumerate(part.places if scores is not None else ()):
                        scores[rows, entry, units] = terms.scores[:, j]  # type: ignore[index]
                    found.append((rows, units, part.places, terms.curvatures))

            def curvatures(weights: np.ndarray) -> np.ndarray:
                sums = np.zeros((2, k, size, size))
                for rows, units, places, of_part in found:
                    sums[:, rows, places[:, None], places] = of_part(weights[rows, units])  # type: ignore[misc]
                return sums

            return UnitTerms(logs, scores, curvatures)

        return evaluate

    @property
    def is_traceable(self) -> bool:
        alike = not self.specification.unlike
        return alike and all(part.family.is_traceable for part in self.parts)

    def pieces(
        self, graph: Graph, places: np.ndarray, sample: Sample, conditioning: Conditioning
    ) -> list[Piece]:
        found = []
        for part, own_units in zip(self.parts, conditioning.parts, strict=True):
            seen = part.of(sample)
            whole = replace(seen, y=filled(seen.y))
            (piece,) = part.family.pieces(graph, places[part.places], whole, own_units)
            found.append(piece._replace(present=_present(seen)))
        return found

    def _combined(self, laws: Sequence[Any]) -> Any:
        """From one for each part."""
        remaining = iter(laws)
        found = []
        for parts in self._components():
            each = tuple(next(remaining) for _ in parts)
            found.append(
                Joint(each, tuple(p.response.columns for p in parts)) if len(each) > 1 else each[0]
            )
        return Unlike(tuple(found)) if self.specification.unlike else found[0]

    def distributions(self, parameters: Parameters, sample: Sample) -> Any:
        return self._combined(
            [p.family.distributions(of_law, p.of(sample)) for p, of_law in self._each(parameters)]
        )

    def given(self, parameters: Parameters, sample: Sample, past: Sample, units: np.ndarray) -> Any:
        each = self._each(parameters)
        return self._combined(
            [p.family.given(of_law, p.of(sample), p.of(past), units) for p, of_law in each]
        )

    def effects(self, parameters: Parameters, sample: Sample) -> Any:
        """Of unlike components with random effects."""
        found = [p.family.effects(of_law, p.of(sample)) for p, of_law in self._each(parameters)]  # type: ignore[attr-defined]
        return type(found[0])(*map(np.concatenate, zip(*found, strict=True)))

    def unit_log_densities(self, parameters: Parameters, sample: Sample) -> np.ndarray:
        if not self.specification.m:
            return super().unit_log_densities(parameters, sample)
        each = [
            p.family.unit_log_densities(of_law, p.of(sample))
            for p, of_law in self._each(parameters)
        ]
        return np.vstack([*(logs[:1] for logs in each), each[0][1:]])

    def draws(
        self,
        parameters: Parameters,
        sample: Sample,
        components: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        drawn = super().draws(parameters, sample, components, rng)
        for part, of_law in self._each(parameters) if self.specification.m else ():
            values = part.family.draws(of_law, part.of(sample), 0 * components, rng)
            drawn = np.where((components == part.component)[:, None], values, drawn)
        return drawn

    def mean_slopes(
        self, parameters: Parameters, sample: Sample, instead: Functional | None = None
    ) -> list[list[MeanSlope]]:
        k = len(parameters.matrix)

        def of_part(part: Part) -> list[list[MeanSlope]]:
            rows = self.layout(k).rows_of(part, k)
            of_law = self.layout(k).parameters_of(part, parameters.matrix)

            def placed(slope: MeanSlope) -> MeanSlope:
                slopes = np.zeros((k, len(sample)))
                slopes[rows] = slope.slopes
                return MeanSlope(part.places[slope.entries], slope.design, slopes)

            return [
                list(map(placed, each))
                for each in part.family.mean_slopes(of_law, part.of(sample), instead)
            ]

        each = [self._by_output(of_part, parts) for parts in self._components()]
        return [
            [slope for slopes in output for slope in slopes] for output in zip(*each, strict=True)
        ]

    def _by_rows(self, theta: np.ndarray, method: str, into: np.ndarray) -> np.ndarray:
        for part in self.parts:
            entries = ..., self.layout(1).rows_of(part, theta.shape[-2]), part.places
            into[entries] = getattr(part.family, method)(theta[entries])
        return into

    def identified(self, theta: np.ndarray) -> np.ndarray:
        return self._by_rows(theta, "identified", theta.copy())

    def on_boundary(self, theta: np.ndarray) -> np.ndarray:
        return self._by_rows(theta, "on_boundary", super().on_boundary(theta))

    def recorded(self, sample: Sample, y: np.ndarray) -> Sample:
        return self.parts[0].family.recorded(sample, y)

    def covariances(self, parameters: Parameters) -> np.ndarray | None:
        """Of the Gaussian or t responses, if each component has one such law."""
        found = [p.family.covariances(of_law) for p, of_law in self._each(parameters)]
        matrices = [matrix for matrix in found if matrix is not None]
        alike = len({matrix.shape for matrix in matrices}) == 1
        return (
            np.concatenate(matrices)
            if alike and len(matrices) == len(self.specification.components)
            else None
        )

    def remarks(self, parameters: Parameters, sample: Sample) -> list[Note]:
        return [
            replace(note, components=tuple(part.component + k for k in note.components))
            for part, of_law in self._each(parameters)
            if not part.response.levels
            for note in part.family.remarks(of_law, part.of(sample))
        ]
