"""A model's rows, designs and options: all of it but K, so that a sweep over K shares one."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from .._families import Responses, family_of, with_widths
from .._fitting.engine.engine import Engine
from .._fitting.engine.rows import MOST_OUTLIERS, Partial, TiledRows
from .._fitting.fit import strategy_of
from .._fitting.search.problem import Problem
from .._fitting.search.settings import SearchSettings
from .._fitting.sweep import Sweep, Swept
from .._formula.encoding.smooths import smooths_of
from .._formula.tables.frame import Rows
from .._formula.training.designs import Designs, check_parameters
from .._model.layout import Parameters
from .._model.sample import Sample
from .._model.specification import Specification
from .._support.checks import listed
from .._support.notes import Kind, Note
from .._support.parallel import WorkerPool, Workers, one_blas_thread, run_tasks, working
from .._support.types import Clusters
from ..exceptions import DataError


def _responses(designs: Designs) -> Responses:
    recipes = designs.recipes
    factors = recipes.response.factors
    levels = [factors[name].levels if name in factors else None for name in recipes.responses]
    aliases = {
        factor.expression.variables[0]: code
        for code, factor in factors.items()
        if factor.expression.is_column
    }
    return Responses(
        recipes.responses,
        levels,
        aliases,
        recipes.options,
        designs.shared,
        designs.own_columns,
        smooths_of(recipes),
    )


class Setup:
    """Designs with a specification, on rows in memory.

    Its methods from `digests` to `sweeps` are the protocol for rows. Those elsewhere override them.
    """

    def __init__(self, designs: Designs, specification: Specification) -> None:
        self.row_counts = designs.training.row_counts
        self._use(designs, specification)
        self.family.check_response(self.sample, self.recipes.response_text)
        if self.specification.cure and self.family.observation.exact_rows(self.sample).all():
            raise DataError("cure needs censored times, and every row has its event. Leave it out.")
        if specification.has_zeros:
            self._check_zeros(specification)
        self._tiled: TiledRows | None = None

    def _use(self, designs: Designs, specification: Specification) -> None:
        self.designs = designs
        self.sample = designs.sample
        self.recipes = designs.recipes
        self.specification = with_widths(specification, self.sample, _responses(designs))
        self.family = family_of(self.specification)

    def _check_zeros(self, specification: Specification) -> None:
        sample, name = self.sample, self.recipes.response.text
        if not (sample.y == 0).any():
            option = "hurdle" if self.specification.hurdle else "zero_inflated"
            raise DataError(f"{option} needs zeros, and {name!r} has none. Leave it out.")
        if (zeros := self.family.beyond_the_law(sample)) is None:
            return
        if self.specification.zero_inflated and not sample.rows_are_units:
            raise ValueError(
                "zero_inflated='groups' does not apply to a continuous family, since a group could "
                "then be only all zeros or none. Pass zero_inflated=True."
            )
        where = f"The mean, on the rows where {name!r} is not zero"
        self._use(self.designs.with_mean_on(~zeros, where), specification)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_tiled": None}

    def tiled(self, pool: WorkerPool | None = None) -> TiledRows:
        if self._tiled is None:
            with one_blas_thread:
                self._tiled = TiledRows(self.sample, self.specification, pool or WorkerPool())
        return self._tiled

    @property
    def digests(self) -> np.ndarray:
        return self.designs.digests

    def all_rows(self, purpose: str) -> Sample:
        """`sample`, for a purpose that a part of the rows would not serve."""
        return self.sample

    def map_rows(self, function: Callable[[Rows, Sample], Partial]) -> list[Partial]:
        """The function's value on each part of the rows, given as columns and as designs."""
        return [function(self.designs.training.rows, self.sample)]

    def unit_labels(self, units: Any) -> Any:
        return self.sample.unit_labels[units]

    @property
    def whole(self) -> Sample | None:
        """`sample`, if that is all rows."""
        return self.sample

    def engine(self, k: int, fitted: Parameters | None = None, clusters: Clusters = None) -> Engine:
        """For the model with k components; with the prior and the membership of `fitted`."""
        if fitted is None:
            return Engine(self.tiled(), k, WorkerPool())
        data = self.tiled().with_penalty(
            fitted.layout.specification.penalty.with_prior(fitted.prior)
        )
        return strategy_of(self.specification).engine(data, self.sample, fitted)

    @contextmanager
    def problem(
        self, settings: SearchSettings, workers: Workers, clusters: Clusters
    ) -> Iterator[Problem]:
        """What `fit` takes. Meanwhile the rows are at hand."""
        with working(*workers, "Fitting") as pool:
            yield Problem(self.tiled(pool), settings, pool)

    def while_at_hand(self, work: Callable[[], object]) -> None:
        """Do now what will be asked for later, if the rows are costly to fetch again."""

    @staticmethod
    def sweeps(
        plans: Sequence[tuple["Setup", Sequence[int]]],
        settings: SearchSettings,
        workers: Workers,
        clusters: Clusters,
    ) -> Generator[Swept, None, None]:
        """For each setup and its values of K in turn, while its rows are at hand."""
        sweeps = [Sweep(setup.sample, setup.specification, ks, settings) for setup, ks in plans]
        count = sum(len(ks) for _, ks in plans)
        try:
            with working(*workers, "Fitting models", count) as pool:
                outcomes = run_tasks(Sweep.run, sweeps, pool, workers.n_jobs)
        except KeyboardInterrupt:
            if not any(k in sweep.so_far for sweep in sweeps for k in sweep.ks):
                raise
            with one_blas_thread:
                outcomes = [sweep.salvaged() for sweep in sweeps]
        yield from outcomes

    def size(self, k: int) -> int:
        """Parameters as the limit counts them: tied ones once per component."""
        layout = self.family.layout(1)
        return k * (layout.width + (k - 1) * self.specification.membership.transition_columns)

    def check_size(self, k: int) -> None:
        check_parameters(k, self.size(k))

    def check_rows(self, k: int) -> None:
        self.family.check_components(self.sample, k)
        dim = self.family.layout(k).dim
        rows = self.row_counts.nobs
        if rows < dim:
            dropped = self.row_counts.dropped
            lost = f" ({dropped} more have missing values)" if dropped else ""
            raise DataError(
                f"With k_components={k} the model has {dim} parameters, but there are only {rows} "
                f"rows{lost}. Use fewer components or terms, or more rows."
            )
        if not self.sample.rows_are_units and (units := self.row_counts.unit_count) < k:
            raise DataError(
                f"There are {units} groups, fewer than the {k} components. Use fewer components."
            )

    def outlier_notes(self, outliers: Sequence[int] | np.ndarray) -> list[Note]:
        """A caution about these units, unless they are many or the family expects them."""
        expected = self.family.heavy_tailed or self.specification.noise
        if expected or not 0 < len(outliers) < MOST_OUTLIERS:
            return []
        unit = self.sample.unit_name
        finding = (
            f"The response is a gross outlier in {unit} {listed(self.unit_labels(outliers), 3)}: "
            "over 100 typical residuals from the rest. It takes a component for itself or distorts "
            "one."
        )
        advice = "Check the value."
        if self.specification.family == "gaussian" and not self.specification.spectral:
            advice = "Check the value, or use family='t'."
        return [Note(Kind.OUTLIER, finding, advice, warns=True)]
