"""A law of one response, which needs no more than its density in NumPy."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from .._kernels.compiling import Kernel
from .._kernels.tracing.expression import Graph, Value
from .._likelihood.buffers import FOR_ERRORS
from .._likelihood.terms import (
    Evaluator,
    Linearised,
    LinearTerm,
    RowTerms,
    UnitSums,
    UnitTerms,
    by_differences,
    chained,
    with_exponentials,
    with_outer_products,
)
from .._likelihood.traced.pieces import Piece, by_derivatives, traced_predictors
from .._mixtures.distributions import Distributions
from .._model.blocks import Block, Mean, VarianceSlopes
from .._model.conditioning import Bases, Conditioning
from .._model.layout import Parameters
from .._model.links import IDENTITY, LOG, Link
from .._model.sample import Sample
from .._model.specification import Specification
from .._observation import OBSERVATIONS_OF_NUMBERS
from .._observation.survival import SURVIVAL
from .._support.notes import Note
from .family import Family, Functional, MeanSlope
from .moments import moment_notes

Predictors = Mapping[str, np.ndarray]  # by block: (k, rows), or (k, 1) where rows do not differ

# The options of every law of numbers, and the further ones of a law with a dispersion.
OF_NUMBERS = OBSERVATIONS_OF_NUMBERS | {"random", "offset", "zero_inflated"}
OF_A_SPREAD = frozenset({"covariance", "variance"})
OF_DURATIONS = OF_NUMBERS | {"exposure", SURVIVAL, "cure"}

_CHECKED_ROWS = 20_000
_SLOPE_STEP = 1e-4  # relative, for the derivatives of a mean


class Law(Family):
    """A subclass lists its `parameters` beside the mean, and gives its distributions `at` them.

    Derivatives then come from differences, unless the law can be traced or has kernels.

    Attributes
    ----------
    parameters : tuple of Block classes
        Each is one number and one linear predictor. The first may be the `dispersion`.
    dispersion : str or None
        The parameter that a variance formula moves.
    support : pair of float
        The ends of the response's range.
    has_linked_mean : bool
        Whether the mean is the link's inverse of its predictor, and depends on nothing else.
    has_kink : bool
        Whether the log density may have a corner or a cusp, as Laplace's has at its centre.
    density_work : float
        What one density costs, in multiplications, so that the search can count its work.
    """

    parameters: ClassVar[tuple[type[Block], ...]] = ()
    dispersion: str | None = None
    support: tuple[float, float] = (-np.inf, np.inf)
    has_linked_mean: bool = False
    has_kink: bool = False
    density_work: float = 250.0
    has_boundaries = True
    options = OF_NUMBERS

    def __init__(self, specification: Specification) -> None:
        super().__init__(specification)
        self.has_linked_mean &= not self.observation.changes_means
        self.has_boundaries |= not self.observation.is_exact

    @abstractmethod
    def at(self, predictors: Predictors, sample: Sample) -> Distributions:
        """The distributions. "mean" is on the link's scale, and a dispersion is a logarithm."""

    def blocks(self) -> list[Block]:
        kinds: list[Callable[[Specification], Block]] = [Mean, *self.parameters]
        if self.specification.r:
            kinds.append(VarianceSlopes)
        return [kind(self.specification) for kind in kinds]

    def exact_kernels(self) -> Mapping[str, Kernel]:
        """The `kernels`, for values that are seen as they are."""
        return {}

    def kernels(self) -> Mapping[str, Kernel]:
        return self.exact_kernels() if self.observation.is_exact else {}

    def regressed(self, sample: Sample) -> np.ndarray:
        """The responses, with NaN for the zeros of a two-part model."""
        zeros = self.zeros(sample)
        return sample.y[:, 0] if zeros is None else np.where(zeros, np.nan, sample.y[:, 0])

    def check_values(self, sample: Sample, name: str) -> None:
        """Raise a DataError if the law cannot give these exact values. NaN marks the other rows."""
        if self.support[0] == 0:
            y = self.regressed(sample)
            rule = f"The {self.specification.family} response {name!r} must be positive"
            sample.refuse(
                y, y <= 0, rule, "Correct that row; for exact zeros, pass zero_inflated=True."
            )

    def check_response(self, sample: Sample, name: str) -> None:
        self.observation.check(self, sample, name)

    def check_components(self, sample: Sample, k: int) -> None:
        self.observation.check_estimable(sample)

    def on_link_scale(self, sample: Sample) -> np.ndarray:
        """The `working_response` of values that the law can give."""
        return self.link.of(sample.y)

    def working_response(self, sample: Sample) -> np.ndarray:
        return self.on_link_scale(self.observation.standing_in(self, sample))

    def units_of(self, sample: Sample, bases: Bases) -> Conditioning:
        """The `conditioning` of values that the law can give."""
        return super().conditioning(sample, bases)

    def conditioning(self, sample: Sample, bases: Bases) -> Conditioning:
        return self.units_of(self.observation.standing_in(self, sample), bases)

    def recorded(self, sample: Sample, y: np.ndarray) -> Sample:
        return self.observation.record(self, sample, y)

    @property
    def range_links(self) -> list[Link]:
        return [LOG] if self.support == (0, np.inf) else super().range_links

    @cached_property
    def _others(self) -> list[Block]:
        """The blocks that are one predictor each."""
        return [
            block
            for block in self.blocks()
            if block.size and block.name not in ("mean", "variance")
        ]

    @cached_property
    def _moving(self) -> list[Block]:
        return [block for block in self._others if block.free(1).max() >= 0]

    @property
    def row_work(self) -> float:
        count = 1 + len(self._moving)
        return self.observation.work * self.density_work * (1 + count + count * count)

    @staticmethod
    def _variance_rate(block: Block) -> float:
        """A variance formula is for the square of a scale."""
        return 0.5 if block.scale_count else 1.0

    def latent(self, parameters: Parameters, sample: Sample) -> Distributions:
        """The law's own distributions, whatever part of them can reach the data."""
        return self.at(self.named_predictors(parameters, sample), sample)

    def distributions(self, parameters: Parameters, sample: Sample) -> Distributions:
        return self.observation.confined(self.latent(parameters, sample), sample)

    def confined_at(self, predictors: Predictors, sample: Sample) -> Distributions:
        """The `distributions` at these predictors."""
        return self.observation.confined(self.at(predictors, sample), sample)

    def named_predictors(self, parameters: Parameters, sample: Sample) -> dict[str, np.ndarray]:
        """From the user's parameters."""
        layout = parameters.layout
        unit = Conditioning.unit(self.specification)
        entries = layout.by_block(parameters.matrix)
        found = {}
        for block in self._others:
            values, design = block.to_engine(entries, unit), block.design(sample)
            found[block.name] = values if design is None else values @ design.T
        if self.specification.r:
            block = layout.blocks[str(self.dispersion)]
            shifts = self._variance_rate(block) * parameters["variance"] @ sample.v.T
            found[block.name] = found[block.name] + shifts
        return found | {"mean": self.predictors(parameters, sample)[..., 0]}

    def linearised(self, sample: Sample, conditioning: Conditioning) -> Linearised:
        """The mean's predictors come first."""
        layout = self.layout(1)
        bases = conditioning.bases
        ones = np.ones((1, len(sample)))
        x = np.linalg.solve(bases.mean.T, sample.x.T)
        places = np.arange(layout.width)
        offsets = list((sample.x @ conditioning.pilot + sample.offset).T)
        terms = [
            LinearTerm(j, places[layout.means].reshape(layout.p, -1)[j], spread * x)
            for j, spread in enumerate(np.diag(conditioning.spread))
        ]
        for block in self._moving:
            entries = places[layout[block.name]]
            design = ones
            if (columns := block.design(sample)) is not None:
                design = block.to_user({block.name: np.eye(block.size)}, conditioning) @ columns.T
            if block.name == self.dispersion and layout.r:
                v = np.linalg.solve(bases.variance.T, (sample.v - bases.variance_centre).T)
                entries = np.append(entries, places[layout["variance"]])
                design = np.vstack([ones, self._variance_rate(block) * v])
            terms.append(LinearTerm(len(terms), entries, design))
            offsets.append(block.unit(conditioning))

        def at(theta: np.ndarray) -> tuple[list[np.ndarray], list[LinearTerm]]:
            return [
                offset
                + (
                    theta[:, term.entries]
                    if term.design is ones
                    else theta[:, term.entries] @ term.design
                )
                for offset, term in zip(offsets, terms, strict=True)
            ], terms

        return at

    def mean_unit(self, predictors: Predictors) -> np.ndarray | float:
        """The stretch of the mean's predictor over which the density changes markedly."""
        scales = [block.name for block in self._others if block.scale_count]
        if not scales:
            return 1.0
        return np.exp(np.minimum(predictors[scales[0]], np.inf if self.link is IDENTITY else 0.0))

    @property
    def exponentials(self) -> np.ndarray:
        """The entries of theta that reach the predictors as their exponentials."""
        return np.zeros(0, dtype=int)

    def _by_name(self, values: Sequence[Value]) -> dict[str, np.ndarray]:
        """The `linearised` predictors, and after them those that are fixed."""
        named = dict(zip(["mean", *(block.name for block in self._moving)], values, strict=True))
        for block in self._others:
            named.setdefault(block.name, np.full((len(values[0]), 1), block.start))
        return named

    def row_terms(
        self, values: Sequence[np.ndarray], sample: Sample, level: int, *, mean_only: bool = False
    ) -> RowTerms:
        """Each row's log density at the `linearised` predictors, with its derivatives in those."""
        known = self._by_name(values)
        names = list(known)[: 1 if mean_only else len(values)]

        def log_density(moved: list[np.ndarray], points: int) -> np.ndarray:
            held = {
                n: np.tile(predictor, (points, 1))
                for n, predictor in known.items()
                if n not in names
            }
            laws = self.confined_at(held | dict(zip(names, moved, strict=True)), sample)
            return self.observation.log_probability(laws, sample)

        units = [self.mean_unit(known), *[1.0] * (len(names) - 1)]
        terms = by_differences(log_density, values[: len(names)], units, level)
        return with_outer_products(terms) if level & FOR_ERRORS and self.has_kink else terms

    def evaluator(self, sample: Sample, conditioning: Conditioning) -> Evaluator:
        linearised = self.linearised(sample, conditioning)
        units = UnitSums(sample)

        def evaluate(theta: np.ndarray, level: int) -> UnitTerms:
            values, terms = linearised(theta)
            rows = self.row_terms(values, sample, level)
            found = chained(rows, terms, units, theta.shape[1])
            return with_exponentials(found, self.exponentials)

        return evaluate

    def traced_logs(self, predictors: Predictors, sample: Sample) -> Value:
        """The log probability of what each row tells, from predictors that are expressions."""
        raise NotImplementedError

    def traced_terms(self, values: Sequence[Value], sample: Sample) -> RowTerms:
        """The `row_terms`, as expressions."""
        units = [self.mean_unit(self._by_name(values)), *[1.0] * (len(values) - 1)]
        return by_derivatives(
            lambda held: self.traced_logs(self._by_name(held), sample), values, units
        )

    def pieces(
        self, graph: Graph, places: np.ndarray, sample: Sample, conditioning: Conditioning
    ) -> list[Piece]:
        linearised = self.linearised(sample, conditioning)
        predictors = traced_predictors(graph, linearised, places, self.exponentials)
        terms = self.traced_terms([predictor.value for predictor in predictors], sample)
        return [Piece(terms, predictors, places[self.exponentials].tolist())]

    def remarks(self, parameters: Parameters, sample: Sample) -> list[Note]:
        some = sample.take(slice(None, None, len(sample) // _CHECKED_ROWS + 1))
        return moment_notes(self, parameters, some, np.nanmax(np.abs(sample.y)))

    def mean_slopes(
        self, parameters: Parameters, sample: Sample, instead: Functional | None = None
    ) -> list[list[MeanSlope]]:
        if self.has_linked_mean and instead is None:
            return super().mean_slopes(parameters, sample)
        layout = parameters.layout
        offset = sample.columns.get("offset", np.zeros(len(sample)))

        def means(matrix: np.ndarray, shift: float = 0.0) -> np.ndarray:
            moved = replace(sample, columns={**sample.columns, "offset": offset + shift})
            laws = self.distributions(replace(parameters, matrix=matrix), moved)
            return laws.means if instead is None else instead(laws)

        named = self.named_predictors(parameters, sample)
        step = _SLOPE_STEP * float(np.nanmin(self.mean_unit(named), initial=1e100))
        with np.errstate(invalid="ignore"):  # a mean may be infinite
            rises = means(parameters.matrix, step) - means(parameters.matrix, -step)
        found = [(np.arange(layout.d), sample.x, rises / (2 * step))]
        sizes = np.zeros(layout.width)  # under which a parameter's step does not shrink
        for block in layout.blocks.values():
            design = block.design(sample)
            sizes[layout[block.name]] = (
                block.least_size if design is None else 1 / np.nanmax(np.abs(design), axis=0)
            )
        sizes[layout["variance"]] = 1 / np.nanmax(np.abs(sample.v), axis=0, initial=1e-100)
        for entry in range(layout.means.stop, layout.gate.start):
            if layout.free[:, entry].max() >= 0:
                steps = np.zeros_like(parameters.matrix)
                steps[:, entry] = _SLOPE_STEP * (np.abs(parameters.matrix[:, entry]) + sizes[entry])
                with np.errstate(invalid="ignore"):
                    rises = means(parameters.matrix + steps) - means(parameters.matrix - steps)
                slopes = rises / (2 * steps[:, entry, None, None])
                found.append((np.array([entry]), np.ones((len(sample), 1)), slopes))
        outputs = range(found[0][2].shape[2])
        return [[MeanSlope(*slope[:2], slope[2][..., j]) for slope in found] for j in outputs]
