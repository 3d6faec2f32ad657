"""Partitions as a `RowSource`: kept on the workers if they fit, and else built anew."""

import queue
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..._families import family_of
from ..._fitting.engine.rows import Partial, TiledRows
from ..._formula.encoding.recipes import Recipes
from ..._formula.tables.frame import Frame, Rows
from ..._formula.training.chosen import ChosenRows
from ..._model.conditioning import Conditioning
from ..._model.sample import Sample
from ..._model.specification import Specification
from ..._support.parallel import WorkerPool
from .frames import chunks, computed, tasks
from .scan import Scanner

_KEPT_SHARE = 0.25  # of the workers' memory; the rest is for reading, and for a worker's loss


class Part(TiledRows):
    """Some whole units. It travels as its sample, since another processor may have other tiles."""

    def __init__(
        self,
        sample: Sample,
        specification: Specification,
        conditioning: Conditioning,
        clusters: tuple[Any, Any],
        place: tuple[int, int],
    ) -> None:
        super().__init__(
            sample, specification, WorkerPool(), conditioning=conditioning, merging=False
        )
        self.clusters = clusters
        self.place = place

    def __reduce__(self) -> tuple[Any, ...]:
        return Part, (self.sample, self.specification, self.conditioning, self.clusters, self.place)

    def __sizeof__(self) -> int:
        return len(self.sample) * row_bytes(self.specification)


def row_bytes(model: Specification) -> int:
    """About what a kept row takes: its designs, their tiles, and its label."""
    return 8 * (2 * (model.d + model.p + model.q + model.r + model.m) + 4)


@dataclass(frozen=True)
class Encoder:
    """Turns a partition into designs, with the checks that rows in memory get."""

    scanner: Scanner
    recipes: Recipes
    specification: Specification
    weight_scale: float

    def _sample(self, chosen: ChosenRows) -> Sample:
        recipes, rows = self.recipes, chosen.rows
        y = recipes.response.matrix(rows)
        x = recipes.mean.matrix(rows)
        z = x if recipes.gate is recipes.mean else recipes.gate.matrix(rows)
        chosen.check_within_units(recipes.gate, z)
        if chosen.sample_weights is not None:
            chosen.sample_weights = chosen.sample_weights * self.weight_scale
        sample = recipes.with_response(chosen.sample(y, x, z, recipes.variance.matrix(rows)))
        further = {name: design.matrix(rows) for name, design in recipes.further.items()}
        sample = replace(sample, columns={**sample.columns, **further})
        if recipes.random is None:  # whose check is of all groups together, not of each row
            family_of(self.specification).check_response(sample, recipes.response_text)
        return sample

    def encoded(self, partition: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, ChosenRows, Sample]]:
        for table in chunks(partition, whole=self.scanner.needs_whole_parts):
            if len((chosen := self.scanner.chosen(table)).rows):
                yield table, chosen, self._sample(chosen)

    def mapped(
        self, function: Callable[[Rows, Sample], Partial], partition: pd.DataFrame, number: int
    ) -> list[Partial]:
        return [function(chosen.rows, sample) for _, chosen, sample in self.encoded(partition)]

    def parts(
        self, conditioning: Conditioning, column: str | None, partition: pd.DataFrame, number: int
    ) -> Iterator[Part]:
        for nth, (table, chosen, sample) in enumerate(self.encoded(partition)):
            clusters: tuple[Any, Any] = None, None
            if column is not None:
                clusters = chosen.cluster_codes(Frame(table).raw(column)[chosen.keep])
            yield Part(sample, self.specification, conditioning, clusters, (number, nth))


def _built(
    build: Callable[..., Iterator[Part]], partition: pd.DataFrame, number: int
) -> list[Part]:
    return list(build(partition, number))


def _applied(
    functions: Sequence[Callable[[TiledRows], Any]], build: Any, held: Any, number: int
) -> list[list[Any]]:
    """`held` is a partition for `build`, or without that the parts that were kept."""
    parts = held if build is None else build(held, number)
    return [[function(part) for function in functions] for part in parts]


def _client() -> Any:
    """That of the cluster on which Dask would run, if there is one."""
    from dask.base import get_scheduler

    return getattr(get_scheduler(), "__self__", None)


class RemoteRows:
    """Each `map` is a pass over all partitions, unless jobs that run `together` share it.

    Attributes
    ----------
    llf_shift : float
        Set by the first pass.
    passes : int
        How many it has made.
    """

    def __init__(
        self,
        encoder: Encoder,
        conditioning: Conditioning,
        partitions: Sequence[Any],
        clusters: str | None,
    ) -> None:
        self.family = family_of(encoder.specification)
        self.conditioning = conditioning
        self._build: Any = partial(encoder.parts, conditioning, clusters)
        self._held = partitions
        self.clusters = clusters
        self.llf_shift = np.nan
        self.passes = 0
        self.pool = WorkerPool()
        self._requests: queue.SimpleQueue | None = None

    @contextmanager
    def kept(self, rows: int, pool: WorkerPool) -> Iterator[None]:
        """Meanwhile passes show as progress, and the designs stay on the workers if they fit."""
        client = _client()
        usual = (self._build, self._held, self.pool)
        held = []
        memory = _memory(client) if hasattr(client, "cancel") else 0
        try:
            self.pool = pool
            if rows * row_bytes(self.family.specification) < _KEPT_SHARE * memory:
                held = client.persist(tasks(partial(_built, self._build), self._held))
                self._build = None
                self._held = held
            yield
        finally:
            self._build, self._held, self.pool = usual
            if held:
                client.cancel(held)

    def _pass(self, functions: Sequence[Callable[[TiledRows], Any]]) -> list[list[Any]]:
        """By function, its value on each part."""
        found = computed(tasks(partial(_applied, functions, self._build), self._held))
        self.passes += 1
        self.pool.advance()
        return [
            list(values) for values in zip(*(part for each in found for part in each), strict=True)
        ]

    def map(self, function: Callable[[TiledRows], Partial]) -> list[Partial]:
        if self._requests is None:
            return self._pass([function])[0]
        answer: Future = Future()
        self._requests.put((function, answer))
        return answer.result()

    def together(self, jobs: Sequence[Callable[[], Partial]]) -> list[Partial]:
        """Each job runs in a thread. Once all have asked for a pass, one serves them."""
        if len(jobs) < 2:
            return [job() for job in jobs]
        self._requests = requests = queue.SimpleQueue[Any]()
        waiting: list[tuple[Any, Future]] = []
        with ThreadPoolExecutor(len(jobs)) as threads:
            running = [threads.submit(job) for job in jobs]
            for job in running:
                job.add_done_callback(lambda _: requests.put(None))
            try:
                while live := sum(not job.done() for job in running):
                    if len(waiting) < live:
                        waiting += filter(None, [requests.get()])
                        continue
                    for (_, answer), values in zip(
                        waiting, self._pass([f for f, _ in waiting]), strict=True
                    ):
                        answer.set_result(values)
                    waiting = []
            finally:  # after an error or Ctrl-C, every job is sent home
                while not all(job.done() for job in running):
                    for _, answer in waiting:
                        if not answer.done():
                            answer.set_exception(CancelledError())
                    waiting = list(filter(None, [requests.get()]))
                self._requests = None
        return [job.result() for job in running]


def _memory(client: Any) -> int:
    """The workers' limits together. One without a limit has its share of this machine."""
    from distributed.system import MEMORY_LIMIT

    workers = client.sync(client.scheduler.identity)["workers"].values()
    return sum(worker["memory_limit"] or MEMORY_LIMIT // len(workers) for worker in workers)
