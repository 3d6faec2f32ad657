"""A model's setup, and its engine, for rows on other machines."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._fitting.engine.engine import Engine
from ..._fitting.engine.rows import MOST_OUTLIERS, Partial, TiledRows
from ..._fitting.engine.subsampling import informative_subsample, with_mean_weight_one
from ..._fitting.fit import fit
from ..._fitting.search.large import misfits_of, subsample_size
from ..._fitting.search.problem import Problem
from ..._fitting.search.settings import SearchSettings
from ..._fitting.sweep import Swept
from ..._formula.encoding.smooths import smooths_of
from ..._formula.tables.frame import Rows
from ..._formula.training.designs import Designs, digests_of
from ..._model.conditioning import Bases, triangular_factor
from ..._model.layout import Parameters
from ..._model.sample import Sample
from ..._model.specification import Specification
from ..._support.parallel import WorkerPool, Workers, working
from ..._support.types import Clusters
from ..setup import Setup
from .frames import column_name, computed, refuse, tasks
from .rows import Encoder, Part, RemoteRows
from .search import RemoteEngine, RemoteProblem
from .training import RemoteTraining

_PASSES = "Passes over the rows"  # the title of the progress bar


class _Drawn(NamedTuple):
    """What the pass that draws the subsample learns of one part."""

    sample: Sample
    llf_shift: float
    digests: np.ndarray
    outliers: list[Any]


def _drawn(rates: np.ndarray | None, entropy: int, misfit: Any, part: Part) -> _Drawn:
    """`rates` are the rows to draw for each row and for each unit of weight; None takes all."""
    sample = part.sample
    certain = part.outliers
    labels = sample.unit_labels[certain]
    drawn = sample.take(slice(None))
    if rates is not None:
        if misfit is not None:
            engine = Engine(part, len(misfit[0]), WorkerPool())
            certain = np.union1d(certain, misfits_of(engine, *misfit))
        size = max(rates * [len(sample), sample.row_weights.sum()])
        rng = np.random.default_rng([entropy, *part.place])
        drawn = informative_subsample(sample, part.conditioning.bases, size, certain, rng)
    return _Drawn(drawn, part.llf_shift, digests_of(sample), list(labels))


def _gate_root(rows: Rows, sample: Sample) -> np.ndarray:
    """Rows whose products are those of the part's gate columns and a constant."""
    weights = sample.counts if sample.rows_are_units else np.ones(sample.unit_count)
    design = np.column_stack([np.ones(len(weights)), sample.z[sample.leaders]])
    return triangular_factor(design, weights) * np.sqrt(weights.sum())


class RemoteSetup(Setup):
    """Its `sample` is the design sample's, which sets the engine's units."""

    def __init__(self, designs: Designs, specification: Specification) -> None:
        if specification.noise == np.inf:
            raise refuse("noise=True", "Give the volume as a number.")
        if smooths_of(designs.recipes):
            raise refuse("A smooth", "Use cr(x, df=5), whose size is fixed.")
        super().__init__(designs, specification)
        if self.specification.response.min_variance is not None and self.specification.r:
            raise refuse("min_variance with a variance formula", "Leave one of them out.")
        assert isinstance(designs.training, RemoteTraining)
        self.training = training = designs.training
        self._encoder = Encoder(
            training.scanner, self.recipes, self.specification, training.weight_scale
        )
        self._rows: RemoteRows | None = None
        self._first_pass: tuple[TiledRows, float, np.ndarray] | None = None
        self.outliers: list[Any] = []

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_rows": None}

    def all_rows(self, purpose: str) -> Sample:
        raise refuse(purpose)

    def map_rows(self, function: Callable[[Rows, Sample], Partial]) -> list[Partial]:
        found = computed(tasks(partial(self._encoder.mapped, function), self.training.partitions()))
        return [value for partition in found for value in partition]

    def unit_labels(self, units: Any) -> Any:
        return units

    def tiled(self, pool: WorkerPool | None = None) -> TiledRows:
        if self._tiled is None:
            bases = Bases.of(self.sample)
            if self.specification.penalty:  # its strength is set by the spread of all rows
                root = np.vstack(self.map_rows(_gate_root))
                root /= np.linalg.norm(root[:, 0])
                gate = triangular_factor(root[:, 1:]) * np.sqrt(len(root))
                constant = np.linalg.solve(gate.T, root[:, 0] @ root[:, 1:])
                bases = replace(bases, gate=gate, gate_constant=constant)
            self._tiled = TiledRows(self.sample, self.specification, WorkerPool(), bases)
        return self._tiled

    def rows(self, clusters: Clusters = None) -> RemoteRows:
        """With the column of the clusters, if one is named."""
        assert not isinstance(clusters, np.ndarray)
        if self._rows is None or clusters not in (None, self._rows.clusters):
            more = [column_name(self.training.frame, clusters, "A cluster")] if clusters else []
            partitions = self.training.partitions(*more)
            self._rows = RemoteRows(self._encoder, self.tiled().conditioning, partitions, clusters)
            self._rows.llf_shift = self._first_pass[1] if self._first_pass else np.nan
        return self._rows

    def subsample(self, entropy: int, effort: float, misfit: Any = None) -> TiledRows:
        """For the search, in one pass. `misfit` is what `misfits_of` takes, to add those units."""
        rows = self.rows()
        totals = np.array([self.training.row_count, self.total_weight])
        size = subsample_size(self.specification, effort, self.training.row_count)
        parts = rows.map(partial(_drawn, None if size is None else size / totals, entropy, misfit))  # type: ignore[arg-type]
        sample = Sample.joined([part.sample for part in parts if len(part.sample)])
        if size is None:
            drawn = self.tiled().like(sample, WorkerPool())
        else:
            all_units = self.training.totals["units", ""] * self.training.weight_scale
            drawn = self.tiled().standing_for(with_mean_weight_one(sample), all_units)
        rows.llf_shift = sum(part.llf_shift for part in parts)
        self.outliers = [label for part in parts for label in part.outliers][:MOST_OUTLIERS]
        self._first_pass = drawn, rows.llf_shift, np.sum([part.digests for part in parts], axis=0)
        return drawn

    @property
    def total_weight(self) -> float:
        return self.training.totals["weight", ""] * self.training.weight_scale

    @property
    def digests(self) -> np.ndarray:
        assert self._first_pass is not None
        return self._first_pass[2]

    def engine(self, k: int, fitted: Parameters | None = None, clusters: Clusters = None) -> Engine:
        drawn = self._first_pass[0] if self._first_pass else self.subsample(0, 1.0)
        if fitted is not None:
            drawn = drawn.with_prior(fitted.prior)
        return RemoteEngine(self.rows(clusters), drawn, k)

    @property
    def whole(self) -> None:
        return None

    @contextmanager
    def problem(
        self, settings: SearchSettings, workers: Workers, clusters: Clusters
    ) -> Iterator[Problem]:
        with (
            working(*workers, _PASSES) as pool,
            self.rows(clusters).kept(self.training.row_count, pool),
        ):
            yield RemoteProblem(self, settings, pool)

    def while_at_hand(self, work: Callable[[], object]) -> None:
        work()

    @staticmethod
    def sweeps(
        plans: Sequence[tuple[Setup, Sequence[int]]],
        settings: SearchSettings,
        workers: Workers,
        clusters: Clusters,
    ) -> Generator[Swept, None, None]:
        for setup, ks in plans:
            with setup.problem(settings, workers, clusters) as problem:
                yield Swept(fit(problem, ks), problem.outliers)
