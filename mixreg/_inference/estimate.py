"""A fitted density with what is known about it. The public results wrap one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._fitting.engine import Engine
from .._fitting.fit import Fit, Sweep
from .._fitting.settings import SearchSettings
from .._fitting.setup import Setup
from .._laws.mixtures import Mixtures
from .._likelihood.sample import Sample
from .._support.caller import warn
from .._support.parallel import WorkerPool, one_blas_thread
from ..exceptions import InferenceWarning
from .covariance import CovarianceType, Uncertainty, uncertainty_of
from .density import Density
from .facts import Facts
from .hypotheses import coefficient_table


@dataclass(frozen=True)
class Source:
    """The rows and the search behind a fit, which a saved file does not hold."""

    model: Any  # the public model
    setup: Setup
    fit: Fit
    settings: SearchSettings
    covariance_type: CovarianceType

    def engine(self) -> Engine:
        return Engine(self.setup.tiled(), len(self.fit.theta), WorkerPool())

    def sweep(self, ks: Sequence[int]) -> Sweep:
        """The same search, for other K."""
        return Sweep(self.setup.sample, self.setup.specification, ks, self.settings)


@dataclass
class Estimate:
    """Its uncertainty is computed on first use."""

    density: Density
    facts: Facts
    source: Source | None = None
    known_uncertainty: Uncertainty | None = None

    @classmethod
    def of(cls, source: Source, doubts: Sequence[str]) -> "Estimate":
        setup, fit = source.setup, source.fit
        facts = Facts.of(setup, fit, source.settings, source.covariance_type.name, doubts)
        return cls(Density(setup.recipes, fit.parameters), facts, source)

    @property
    def responses(self) -> Sequence[str]:
        return self.density.responses

    @property
    def penalties(self) -> dict[str, float]:
        """pen(m) by criterion, to be added to -llf."""
        dim = self.density.layout.dim
        bic = dim * math.log(self.facts.units) / 2
        return {
            "aic": float(dim),
            "bic": bic,
            "icl": bic - self.facts.log_certainty,
        } | self.facts.calibrated

    @property
    def criteria(self) -> dict[str, float]:
        """-2 llf + 2 pen, by criterion."""
        return {name: 2 * (penalty - self.facts.llf) for name, penalty in self.penalties.items()}

    @property
    def notes(self) -> list[str]:
        return [*self.facts.notes, *self.uncertainty(quiet=True).notes]

    def rows(self, data: Any) -> Any:
        """The data, or else the training rows if there are any."""
        return self.source.setup.sample if data is None and self.source is not None else data

    def mixtures(self, data: Any, *, response: bool = False) -> tuple[Mixtures, Sample]:
        return self.density.mixtures(self.rows(data), response=response)

    def with_rows(self, purpose: str) -> Source:
        """The source, or an error that names what needed it."""
        if self.source is None:
            raise ValueError(
                f"{purpose} needs the training rows, which a saved file does not hold. Fit the "
                "model again, with start_params=results.params."
            )
        return self.source

    def uncertainty(self, *, quiet: bool = False) -> Uncertainty:
        """`quiet` is for callers that show the notes themselves."""
        if self.known_uncertainty is None:
            source = self.with_rows("The covariance")
            counts, names = source.setup.sample.unit_counts, list(self.density.params.index)
            with one_blas_thread:
                self.known_uncertainty = uncertainty_of(
                    source.engine(), source.fit, source.covariance_type, counts, names
                )
        if not quiet:
            warn(InferenceWarning, *self.known_uncertainty.doubts)
        return self.known_uncertainty

    def coefficients(self, alpha: float, *, quiet: bool = False) -> pd.DataFrame:
        """Each parameter with its error, test and interval."""
        positive = np.array([label.positive for label in self.density.labels])
        errors = self.uncertainty(quiet=quiet).errors()
        return coefficient_table(self.density.params, errors, alpha, positive)
