"""A fitted density with what is known about it. The public results wrap one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._fitting.engine.engine import Engine
from ..._fitting.search.fit import Fit
from ..._fitting.search.settings import SearchSettings
from ..._fitting.setup import Setup
from ..._fitting.sweep import Sweep
from ..._formula.encoding.covariates import Covariate, described
from ..._formula.encoding.recipes import Recipes
from ..._formula.tables.frame import Frame, Rows
from ..._laws.mixtures import Mixtures
from ..._likelihood.model.sample import Sample
from ..._remote.training import RemoteTraining
from ..._support.caller import called_name, warn
from ..._support.parallel import one_blas_thread
from ...exceptions import DataError, DataWarning, InferenceWarning
from ..errors.covariance import CovarianceType, Uncertainty, uncertainty_of
from ..errors.hypotheses import coefficient_table
from .density import Density, MixtureSource
from .statistics import LASSO_NOTE, FitStatistics


@dataclass(frozen=True)
class Source:
    """The rows and the search behind a fit, which a saved file does not hold."""

    model: Any  # the public model
    setup: Setup
    fit: Fit
    settings: SearchSettings
    covariance_type: CovarianceType

    def engine(self) -> Engine:
        return self.setup.engine(
            len(self.fit.theta), self.fit.parameters, self.covariance_type.clusters
        )

    def sweep(self, ks: Sequence[int]) -> Sweep:
        """The same search, for other K."""
        if self.fit.restrictions is not None:
            raise ValueError(
                "A constrained fit cannot be searched again, as cross-validation and lr_test do. "
                "Compare it by BIC, or test the constraints with wald_test on the free fit."
            )
        return Sweep(
            self.setup.all_rows("Cross-validation or lr_test"),
            self.setup.specification,
            ks,
            self.settings,
        )


def _group_codes(labels: pd.Series) -> np.ndarray:
    """A row without a label is a group of its own."""
    codes = pd.factorize(labels)[0]
    return np.where(codes < 0, codes.max(initial=0) + 1 + np.arange(len(codes)), codes)


@dataclass
class Estimate(MixtureSource):
    """Its uncertainty is computed on first use."""

    density: Density
    statistics: FitStatistics
    source: Source | None = None
    known_uncertainty: Uncertainty | None = None
    known_covariates: dict[str, Covariate] | None = None

    @classmethod
    def of(cls, source: Source, warnings: Sequence[str]) -> "Estimate":
        setup, fit = source.setup, source.fit
        statistics = FitStatistics.of(
            setup, fit, source.settings, source.covariance_type.name, warnings
        )
        count = 0 if fit.restrictions is None else len(fit.restrictions.values)
        return cls(Density(setup.recipes, fit.parameters, None, count), statistics, source)

    @property
    def responses(self) -> Sequence[str]:
        return self.density.responses

    @property
    def components(self) -> pd.Index:
        return self.density.components

    @property
    def column_names(self) -> list[str | None]:
        return self.density.column_names

    @property
    def penalties(self) -> dict[str, float]:
        """pen(m) by criterion, to be added to -llf."""
        dim = self.density.dim
        bic = dim * math.log(self.statistics.units) / 2
        return {
            "aic": float(dim),
            "bic": bic,
            "icl": bic - self.statistics.log_certainty,
        } | self.statistics.calibrated

    @property
    def criteria(self) -> dict[str, float]:
        """-2 llf + 2 pen, by criterion."""
        return {
            name: 2 * (penalty - self.statistics.llf) for name, penalty in self.penalties.items()
        }

    @property
    def notes(self) -> list[str]:
        return [*self.statistics.notes, *self.uncertainty(quiet=True).notes]

    @property
    def recipes(self) -> Recipes:
        return self.density.recipes

    def training_rows(self, purpose: str) -> Rows:
        return self.with_rows(purpose).setup.designs.training.rows

    def rows(self, data: Any) -> Any:
        """The data, or else the training rows if there are any."""
        if data is None and self.source is not None:
            return self.source.setup.all_rows(f"Without data=, {called_name()}")
        return data

    @property
    def remote(self) -> RemoteTraining | None:
        """The training rows, if they are on other machines."""
        training = self.source and self.source.setup.designs.training
        return training if isinstance(training, RemoteTraining) else None

    def lazy_rows(self, data: Any) -> Any:
        return (
            self.remote.complete_rows() if data is None and self.remote else super().lazy_rows(data)
        )

    def without_rows(self) -> Density:
        return self.density

    def mixtures(self, data: Any, *, response: bool = False) -> tuple[Mixtures, Sample]:
        return self.density.mixtures(self.rows(data), response=response)

    def given(self, data: Any, history: Any) -> tuple[Mixtures, Sample]:
        return self.density.given(self.rows(data), history)

    def columns(self, data: Any) -> tuple[Rows, Sample]:
        """The covariates of the complete rows, as the user has them and as designs."""
        if data is None and self.source is not None:
            return self.source.setup.designs.training.rows, self.source.setup.sample
        recipes = self.density.recipes
        frame = recipes.frame(data)
        sample = recipes.encode(frame)
        if recipes.group_column is not None and recipes.group_column in frame:
            sample = replace(sample, groups=_group_codes(frame.raw(recipes.group_column)))
        if not (complete := ~np.isnan(sample.x[:, 0])).any():
            raise DataError("The data have no row in which all covariates are known.")
        sample = replace(sample, weights=self.row_weights(frame)).take(complete)
        return frame.take(recipes.covariates, complete), sample

    def row_weights(self, frame: Frame) -> np.ndarray | None:
        """The fit's weights for these rows: from their column, or for the frame that it had."""
        recipes = self.density.recipes
        if recipes.weight_column is not None and recipes.weight_column in frame:
            return frame.raw(recipes.weight_column).to_numpy(float, na_value=0.0)
        if not recipes.weighted:
            return None
        if self.source is not None:
            training = self.source.setup.designs.training
            if frame.index.equals(training.source.index):
                weights = np.zeros(len(frame))
                weights[training.keep] = self.source.setup.sample.row_weights
                return weights
        warn(DataWarning, "The fit had weights, and these rows bring none, so each counts once.")
        return None

    def covariates(self, data: Any = None) -> dict[str, Covariate]:
        """Those of the training rows. Only a file that lacks them needs data."""
        if self.known_covariates is not None:
            return self.known_covariates
        rows, sample = self.columns(None if self.source else data)
        found = described(self.density.recipes, rows, sample)
        if self.source:
            means = self.source.setup.designs.training.covariate_means()
            found = {n: replace(own, mean=means.get(n, own.mean)) for n, own in found.items()}
            self.known_covariates = found
        return found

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
            sample, names = source.setup.sample, list(self.density.params.index)
            with one_blas_thread:
                self.known_uncertainty = uncertainty_of(
                    source.engine(), source.fit, source.covariance_type, sample, names
                )
        if not quiet:
            warn(InferenceWarning, *self.known_uncertainty.warnings)
        return self.known_uncertainty

    @property
    def untrusted(self) -> np.ndarray:
        """The parameters whose tests a note warns against."""
        marked = self.uncertainty(quiet=True).untrusted
        whole = self.statistics.status != "ok" or LASSO_NOTE in self.statistics.notes
        return np.full(self.density.layout.dim, whole) | (False if marked is None else marked)

    def coefficients(self, alpha: float, *, quiet: bool = False) -> pd.DataFrame:
        """Each parameter with its error, test and interval."""
        positive = np.array([label.positive for label in self.density.labels])
        errors = self.uncertainty(quiet=quiet).errors()
        return coefficient_table(self.density.params, errors, alpha, positive)
