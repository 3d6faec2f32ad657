"""The contract between a component's law and the rest of the package."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .._kernels.compiling import Kernel
from .._kernels.tracing.expression import Graph
from .._likelihood.buffers import FamilySizes
from .._likelihood.terms import Evaluator
from .._likelihood.traced.pieces import Piece
from .._membership import membership_of
from .._membership.logit import mix_rows
from .._membership.membership import Mixed
from .._mixtures.distributions import Distributions
from .._mixtures.mixtures import Mixtures, normalised
from .._model.blocks import Block
from .._model.conditioning import Bases, Conditioning
from .._model.layout import Layout, Parameters
from .._model.links import IDENTITY, Link
from .._model.sample import Sample
from .._model.specification import MULTINOMIAL, Specification
from .._observation.survival import SURVIVAL
from .._support.notes import Note

# Options that are no argument of their own, as messages name them.
SEVERAL = "More than one response"
SPECTRAL = "A covariance other than the six named ones"


Functional = Callable[[Distributions], np.ndarray]  # its values are laid out like the means


class MeanSlope(NamedTuple):
    """A mean moves with these entries of each component's row at the rates design * slopes."""

    entries: np.ndarray
    design: np.ndarray  # (rows, entries)
    slopes: np.ndarray  # (k, rows)


class Family(ABC):
    """The law of one component, for a given specification. Most are a `Law`, of one response.

    Attributes
    ----------
    title : str
        Its name in a summary.
    options : frozenset of str
        Which of the options that only some families take are among its own.
    heavy_tailed : bool
        Whether gross outliers are to be expected, and need neither a warning nor a component.
    discrete : bool
        Whether the response takes whole numbers, each with a positive probability.
    has_zero_mass : bool
        Whether zero has a probability, which `logpdf` gives there, beside a density elsewhere.
    has_boundaries : bool
        Whether a sound component may run off to infinity, as to a rate of zero.
    has_fast_em : bool
        Whether a pass of EM costs a small part of one of Newton's, and few of them rank the starts.
    """

    title: str
    options: frozenset[str] = frozenset()
    heavy_tailed: bool = False
    discrete: bool = False
    has_zero_mass: bool = False
    has_boundaries: bool = False
    has_fast_em: bool = False
    links: ClassVar[tuple[Link, ...]] = (IDENTITY,)  # the default comes first

    def __init__(self, specification: Specification) -> None:
        self.specification = specification
        self.observation = specification.observation
        self.link = next(
            link for link in self.links if specification.response.link in (None, link.name)
        )
        self._layouts: dict[int, Layout] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.specification,)

    @property
    def heading(self) -> str:
        """Its `title`, with the way in which it is observed."""
        return self.observation.title(self.title)

    @classmethod
    def variant(cls, specification: Specification) -> str | None:
        """Another class, as "file:name", that serves this specification."""
        return None

    def layout(self, k: int) -> Layout:
        if k not in self._layouts:
            self._layouts[k] = Layout(self.specification, self.blocks(), k)
        return self._layouts[k]

    @abstractmethod
    def blocks(self) -> list[Block]:
        """One component's parameters, with `Mean` first."""

    @abstractmethod
    def evaluator(self, sample: Sample, conditioning: Conditioning) -> Evaluator:
        """In NumPy, the log density of each unit and its derivatives, at the experts of theta.

        The rows of a unit follow each other.
        """

    @property
    @abstractmethod
    def row_work(self) -> float:
        """What that costs for one row and component, in multiplications."""

    @property
    def is_traceable(self) -> bool:
        """Whether it has `pieces`. Those may still meet a function that cannot be traced."""
        return False

    def pieces(
        self, graph: Graph, places: np.ndarray, sample: Sample, conditioning: Conditioning
    ) -> list[Piece]:
        """What the `evaluator` computes in each row, as expressions that can be compiled.

        `places` has the entry of theta for each of the family's own.
        """
        raise NotImplementedError

    def kernels(self) -> Mapping[str, Kernel]:
        """Any that are written for it, by role. All work on a block of tiles at work.theta.

        prepare(work)
            Fills work.constants, once in each pass.
        log_density(work, start, stop)
            Writes each unit's log density under component k in work.shares[k].
        accumulate(work, k, start, stop, level) -> expected rows
            Given each unit's weight in work.scores[experts]: adds its scores above it (SCORES),
            and adds to sums.moments[k] (MOMENTS) and sums.curvature[k] (PRODUCTS).
        information(work, k, exact)
            From those sums, fills the lower triangles of solver.own_metric and, if `exact`, of
            solver.own_information.
        m_step(work), optional
            Moves work.theta to the maximum given sums.moments. Fisher scoring stands in for it.
        gradient(work, k, start, stop) -> expected rows, optional
            In place of `accumulate` when only the scores' sum is wanted: adds to sums.gradient[k].
        """
        return {}

    def sizes(self) -> FamilySizes:
        """The working space of those kernels."""
        raise NotImplementedError

    @abstractmethod
    def distributions(self, parameters: Parameters, sample: Sample) -> Distributions:
        """Each component's law in each row, in NumPy and in the user's units."""

    def log_constants(self, sample: Sample, conditioning: Conditioning) -> np.ndarray | float:
        """What each row's log density has beyond the kernels', the same in every component."""
        return 0.0

    def check_response(self, sample: Sample, name: Any) -> None:  # noqa: B027
        """Raise a DataError if the law cannot give these responses. NaN marks a missing one."""

    def check_components(self, sample: Sample, k: int) -> None:  # noqa: B027
        """Raise a DataError if no such rows could tell so many components apart."""

    def working_response(self, sample: Sample) -> np.ndarray:
        """(rows, p): a rough value of each row's linear predictor, for units and for starts."""
        return sample.y

    def conditioning(self, sample: Sample, bases: Bases) -> Conditioning:
        """The engine's units for these rows."""
        seen = sample if (zeros := self.zeros(sample)) is None else sample.take(~zeros)
        working = replace(seen, y=self.working_response(seen) - seen.offset)
        return Conditioning.of(working, self.specification, bases)

    @property
    def ratio(self) -> str:
        """What the exponential of a mean coefficient is, if anything."""
        if self.link.name == "logit":
            is_multinomial = self.specification.family == MULTINOMIAL
            return "relative risk ratio" if is_multinomial else "odds ratio"
        if self.link.name == "log" and self.discrete:
            return "rate ratio"
        if self.link.name == "log":
            return "time ratio" if SURVIVAL in self.observation.options else "ratio"
        return "hazard ratio" if self.link.name == "cloglog" else ""

    def ratios(self, k: int) -> np.ndarray:
        """(k, p): the `ratio` of each component's predictors."""
        return np.full((k, self.specification.p), self.ratio, dtype=object)

    @property
    def scaled_predictors(self) -> np.ndarray:
        """For each of the log scales, the predictor in whose units it is."""
        return np.arange(self.layout(1).width)[self.layout(1).scales] - self.layout(1).scales.start

    @property
    def range_links(self) -> list[Link]:
        """For each of a component's means, a rising link that takes its range to the whole line."""
        return [self.link] * self.specification.p

    def identified(self, theta: np.ndarray) -> np.ndarray:
        """The same starts (count, k, width), with zeros in the mean's fixed entries."""
        return theta

    def link_spreads(self, conditioning: Conditioning) -> np.ndarray:
        """(p,): the engine's unit of each predictor on its link's scale, or NaN without a link."""
        return np.diag(conditioning.spread) * (np.nan if self.link is IDENTITY else 1.0)

    def zeros(self, sample: Sample) -> np.ndarray | None:
        """The rows that no component with parameters can give."""
        return self.beyond_the_law(sample)

    def beyond_the_law(self, sample: Sample) -> np.ndarray | None:
        """In a two-part model, the rows that no regression can give."""
        model = self.specification
        if not (model.hurdle or (model.has_zeros and not self.discrete)):
            return None
        zeros = sample.y[:, 0] == 0
        if not self.discrete:
            zeros &= self.observation.exact_rows(sample)
        return zeros

    def in_support(self, sample: Sample) -> Sample:
        """With a harmless response in place of those, for code whose result there is ignored."""
        if (zeros := self.zeros(sample)) is None:
            return sample
        exact = self.observation.exact_rows(sample) & ~np.isnan(sample.y[:, 0])
        harmless = np.append(sample.y[exact & ~zeros, 0], 1.0 if self.discrete else 0.5)[0]
        return replace(sample, y=np.where(zeros[:, None], harmless, sample.y))

    def row_constants(self, sample: Sample, conditioning: Conditioning) -> np.ndarray | float:
        """`log_constants`, for the rows that a regression can give."""
        if not self.kernels():
            return 0.0
        constants = self.log_constants(self.in_support(sample), conditioning)
        return constants if (zeros := self.zeros(sample)) is None else constants * ~zeros

    def fixed_distributions(self, sample: Sample) -> tuple[Distributions, ...]:
        """The component without parameters, if there is one."""
        return self.specification.membership.fixed_distributions(sample, self.specification.p)

    def covariances(self, parameters: Parameters) -> np.ndarray | None:
        """(k, p, p), for laws that have them apart from their means."""
        return None

    def axis_scales(self, theta: np.ndarray) -> np.ndarray | None:
        """(k, p): log scales along each component's axes, where no floor holds those directly."""
        return None

    def canonical(self, theta: np.ndarray) -> np.ndarray:
        """The one way in which this density is reported, where theta has several."""
        return theta

    def on_boundary(self, theta: np.ndarray) -> np.ndarray:
        """(k, width): the entries at an edge of what the user's parameters can be."""
        return np.zeros(theta.shape, dtype=bool)

    def unit_log_densities(self, parameters: Parameters, sample: Sample) -> np.ndarray:
        """(count, units): of all responses of each unit together. Rows must be complete."""
        rows = mix_rows(self.mixtures(parameters, sample), self.observation, sample)
        return np.array([sample.by_unit(logs) for logs in rows.log_densities])

    def mix(self, parameters: Parameters, sample: Sample) -> Mixed:
        """The likelihood and the posteriors of each unit."""
        return membership_of(self.specification, sample).mix(self, parameters, sample)

    def given(
        self, parameters: Parameters, sample: Sample, past: Sample, units: np.ndarray
    ) -> Distributions:
        """The laws of rows once the `past` of their units is known; -1 is a unit without one."""
        return self.distributions(parameters, sample)

    def draws(
        self,
        parameters: Parameters,
        sample: Sample,
        components: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """(rows, p) from the given components, with whatever the rows of a unit share."""
        return self.mixtures(parameters, sample).predictive().draw(components[None], rng)[0]

    def simulate(
        self, parameters: Parameters, sample: Sample, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """A component for each row, and its responses. Noise is never drawn."""
        mixtures = self.mixtures(parameters, sample).predictive()
        components = membership_of(self.specification, sample).draw(
            parameters, mixtures, sample, rng
        )
        return components, self.draws(parameters, sample, components, rng)

    def recorded(self, sample: Sample, y: np.ndarray) -> Sample:
        """The sample as it would have been recorded, had these been the responses."""
        return replace(sample, y=y)

    def row_columns(self, sample: Sample, conditioning: Conditioning) -> list[np.ndarray]:
        """What the kernels read of each row, beside its designs and its working response."""
        return []

    def remarks(self, parameters: Parameters, sample: Sample) -> list[Note]:
        """Notes on a fit with these parameters."""
        return []

    def predictors(self, parameters: Parameters, sample: Sample) -> np.ndarray:
        """(k, rows, p), on the link's scale."""
        return parameters.predictors(sample) + sample.offset

    def mean_slopes(
        self, parameters: Parameters, sample: Sample, instead: Functional | None = None
    ) -> list[list[MeanSlope]]:
        """For each of a component's means, its derivatives in the user's parameters.

        A law of one number also gives those of another quantity `instead`.
        """
        slopes = self.link.slope(self.predictors(parameters, sample)).transpose(2, 0, 1)
        entries = np.arange(parameters.layout.means.stop).reshape(len(slopes), -1)
        slopes = slopes * sample.columns.get("trials", 1.0)
        return [
            [MeanSlope(places, sample.x, each)]
            for places, each in zip(entries, slopes, strict=True)
        ]

    def mixtures(self, parameters: Parameters, sample: Sample) -> Mixtures:
        """The whole model in each row."""
        # An incomplete row is NaN in x, even where the gate has no column.
        logits = parameters.logits(sample) + 0.0 * sample.x[:, 0]
        return Mixtures(normalised(logits), self.all_laws(parameters, sample))

    def all_laws(self, parameters: Parameters, sample: Sample) -> tuple[Distributions, ...]:
        """The laws of all components, with the fixed one."""
        return *self.distributions(parameters, sample).parts, *self.fixed_distributions(sample)
