"""A fitted density with what is known about it. The public results wrap one."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..._formula.encoding.covariates import Covariate, described
from ..._formula.encoding.recipes import Recipes
from ..._formula.tables.frame import Frame, Rows
from ..._mixtures.mixtures import Mixtures
from ..._model.links import IDENTITY, LOG
from ..._model.sample import Sample
from ..._support.caller import called_name, warn
from ..._support.checks import probability
from ..._support.notes import Kind, Note, ranked
from ..._support.parallel import one_blas_thread
from ..._support.types import Data
from ...exceptions import DataError, DataWarning, InferenceWarning
from ..errors.bands import Band, Range
from ..errors.covariance import CovarianceType, Uncertainty
from ..errors.profile import Profiler
from .alternatives import simpler_explanations
from .approximation import Approximation
from .chain_density import fitted_density
from .density import Density, MixtureSource
from .dependence import dependence_notes
from .smooths import small_bases
from .source import Source
from .statistics import FitStatistics


def kappas(units: float) -> dict[str, float]:
    """By criterion, the kappa in pen = kappa * dim."""
    log_n = math.log(units)
    return {
        "aic": 1.0,
        "bic": log_n / 2,
        "abic": math.log((units + 2) / 24) / 2,
        "caic": (log_n + 1) / 2,
    }


@dataclass(frozen=True)
class Choice:
    """What a selection adds to its pick."""

    rivals: Sequence["Estimate"]  # other fits that the data leave plausible
    notes: Sequence[Note] = ()
    smaller_bic: float = -math.inf  # the best with fewer components


@dataclass
class Estimate(MixtureSource):
    """Its uncertainty is computed on first use."""

    density: Density
    statistics: FitStatistics
    source: Source | None = None
    known_uncertainty: Uncertainty | None = None
    known_covariates: dict[str, Covariate] | None = None
    known_ends: dict[float, np.ndarray] = field(default_factory=dict)  # of profiles, by alpha
    known_share_errors: np.ndarray | None = None
    known_move_errors: np.ndarray | None = None  # (errors and reaches, from, to)
    known_approximation: Approximation | None = None
    choice: "Choice | None" = None  # of a selection's pick

    @classmethod
    def of(cls, source: Source, notes: Sequence[Note]) -> "Estimate":
        setup = source.setup
        fit = source.fit
        cov_type = str(source.covariance_type.name)
        statistics = FitStatistics.of(setup, fit, source.settings, cov_type, notes)
        count = 0 if fit.restrictions is None else len(fit.restrictions.values)
        density = fitted_density(setup.recipes, fit.parameters, setup.sample, count)
        return cls(density, statistics, source)

    @property
    def lead(self) -> Density:
        return self.density

    @property
    def components(self) -> pd.Index:
        return self.density.components

    @property
    def column_names(self) -> list[str | None]:
        return self.density.column_names

    @property
    def penalties(self) -> dict[str, float]:
        """pen(m) by criterion, to be added to -llf."""
        fixed = {
            name: kappa * self.density.dim for name, kappa in kappas(self.statistics.units).items()
        }
        return (
            fixed
            | {"icl": fixed["bic"] - self.statistics.log_certainty}
            | self.statistics.calibrated
        )

    @property
    def criteria(self) -> dict[str, float]:
        """-2 llf + 2 pen, by criterion."""
        return {
            name: 2 * (penalty - self.statistics.llf) for name, penalty in self.penalties.items()
        }

    @cached_property
    def cautions(self) -> list[Note]:
        """What the rows say against the model, and a selection against its pick."""
        choice = self.choice or Choice(())
        if self.source is None or self.source.setup.whole is None or self.statistics.degenerate:
            return list(choice.notes)
        setup = self.source.setup
        fit = self.source.fit
        bic = self.criteria["bic"]
        with one_blas_thread:
            simpler = simpler_explanations(setup, fit, bic, choice.smaller_bic)
            return [*simpler, *dependence_notes(setup, fit), *choice.notes]

    @property
    def notes(self) -> list[Note]:
        of_errors = self.uncertainty(quiet=True).notes
        of_smooths = small_bases(self.density.layout)
        return ranked([*self.statistics.notes, *self.cautions, *of_errors, *of_smooths])

    def filled_in(self, notes: Sequence[Note]) -> list[Note]:
        """With this fit's names in their findings, for a result that has other names."""
        findings = self.texts(notes, advice=False)
        return [
            Note(note.kind, finding, note.advice)
            for note, finding in zip(notes, findings, strict=True)
        ]

    def carried_cautions(self) -> list[Note]:
        """Those that bear on whatever is computed from the fit."""
        return self.filled_in([note for note in self.notes if note.kind.is_caution])

    def texts(self, notes: Iterable[Note], *, advice: bool = True) -> list[str]:
        """With this fit's names for its components and parameters."""
        names = list(self.density.params.index)
        return [note.text(list(self.components), names, advice=advice) for note in notes]

    @property
    def recipes(self) -> Recipes:
        return self.density.recipes

    def training_rows(self, purpose: str) -> Rows:
        return self.with_rows(purpose).setup.designs.training.rows

    def rows(self, data: Data | None) -> Any:
        """The data, or else the training rows if there are any."""
        if data is None and self.source is not None:
            return self.source.setup.all_rows(f"Without data=, {called_name()}")
        return data

    def lazy_rows(self) -> Any:
        return self.source and self.source.setup.designs.training.lazy_rows()

    def plotted_rows(self) -> tuple[Any, str]:
        return self.source.setup.designs.training.plotted_rows() if self.source else (None, "")

    def without_rows(self) -> Density:
        return self.density

    def mixtures(self, data: Data | None, *, response: bool = False) -> tuple[Mixtures, Sample]:
        return self.density.mixtures(self.rows(data), response=response)

    def given(self, data: Data | None, history: Data | None) -> tuple[Mixtures, Sample]:
        return self.density.given(self.rows(data), history)

    def columns(self, data: Data | None) -> tuple[Rows, Sample]:
        """The covariates of the complete rows, as the user has them and as designs."""
        if data is None and self.source is not None:
            return self.source.setup.designs.training.rows, self.density.encoded(
                self.source.setup.sample
            )
        recipes = self.density.recipes
        frame = recipes.frame(data)
        sample = self.density.encoded(frame)
        sample = sample.in_units(recipes.units_in(frame))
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

    def covariates(self, data: Data | None = None) -> dict[str, Covariate]:
        """Those of the training rows. Only a file that lacks them needs data."""
        if self.known_covariates is not None:
            return self.known_covariates
        rows, sample = self.columns(None if self.source else data)
        found = described(self.density.recipes, rows, sample)
        if self.source:
            means = self.source.setup.designs.training.covariate_means()
            found = {
                n: replace(covariate, mean=means.get(n, covariate.mean))
                for n, covariate in found.items()
            }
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
            with one_blas_thread:
                self.known_uncertainty = self.with_rows("The covariance").uncertainty()
        if not quiet:
            warn(InferenceWarning, *self.texts(n for n in self.known_uncertainty.notes if n.warns))
        return self.known_uncertainty

    def approximation(self, *, quiet: bool = False) -> Approximation:
        """For the intervals of whatever is computed from the parameters."""
        uncertainty = self.uncertainty(quiet=quiet)
        if self.known_approximation is None:
            source = self.with_rows("An interval")
            with one_blas_thread:
                self.known_approximation = source.approximation(self.density, uncertainty)
        return self.known_approximation

    def rivals(self) -> Sequence["Estimate"]:
        """Those of a pick. Nobody reads their notes, so those that take work are left out."""
        rivals = self.choice.rivals if self.choice else ()
        for rival in rivals:
            if rival.known_uncertainty is None:
                with one_blas_thread:
                    rival.known_uncertainty = rival.with_rows("An interval").uncertainty(brief=True)
        return rivals

    def with_errors(self, asked: CovarianceType) -> "Estimate":
        """The same estimates, and those of its rivals, with another type of errors."""
        source = self.with_rows("get_robustcov_results")
        kind = asked.for_model(source.setup)
        choice = self.choice
        if choice is not None:
            choice = replace(choice, rivals=[rival.with_errors(asked) for rival in choice.rivals])
        statistics = replace(self.statistics, cov_type=str(kind.name))
        return Estimate(
            self.density, statistics, replace(source, covariance_type=kind), choice=choice
        )

    @property
    def untrusted(self) -> np.ndarray:
        """The parameters whose tests a note warns against."""
        marked = self.uncertainty(quiet=True).untrusted
        whole = self.statistics.status != "ok" or self.statistics.has_note(Kind.CHOSEN_TERMS)
        return np.full(self.density.layout.dim, whole) | (False if marked is None else marked)

    @property
    def uses_t(self) -> bool:
        """Whether its errors are the default sandwich of a panel, which has t quantiles."""
        return self.uncertainty(quiet=True).leverages is not None

    @property
    def why_no_profiles(self) -> str:
        """Empty if profile intervals hold and can be computed."""
        if self.statistics.cov_type != "nonrobust" and (self.recipes.surveyed or not self.uses_t):
            return "Profile intervals do not hold under sandwich errors."
        if self.source is None or self.source.setup.whole is None:
            return "Profile intervals need the rows in memory."
        if (
            self.density.restrictions
            or not self.density.parameters.holds_gate
            or self.statistics.degenerate
        ):
            return "A constrained, partitioned or degenerate fit has no profile intervals."
        return ""

    def profile_ends(self, alpha: float, wanted: np.ndarray) -> np.ndarray:
        """(dim, 2), with those of the wanted parameters where they can be had, and else NaN."""
        errors = self.uncertainty(quiet=True).errors()
        ends = self.known_ends.get(probability(alpha, "alpha"), np.full((len(errors), 2), np.nan))
        missing = np.flatnonzero(wanted & np.isnan(ends[:, 0])).tolist()
        if missing and not self.why_no_profiles:
            source = self.with_rows("A profile")
            labels = self.density.labels
            with one_blas_thread:
                profiler = Profiler(source.engine(), source.fit)
                ends[missing] = [profiler.ends(j, labels[j], errors[j], alpha) for j in missing]
            self.known_ends[alpha] = ends
        return np.where(wanted[:, None], ends, np.nan)

    def coefficients(
        self, alpha: float, *, quiet: bool = False, profiles: bool = True
    ) -> pd.DataFrame:
        """Each parameter with its error, test and interval: Wald's, or else that of its profile."""
        params = self.density.params
        uncertainty = self.uncertainty(quiet=quiet)
        labels = self.density.labels
        lowest, highest = np.transpose([label.limits for label in labels])
        links = [LOG if label.positive else IDENTITY for label in labels]
        within = Range(links, np.ones(len(labels)), lowest, highest)
        errors = uncertainty.errors()
        df = uncertainty.df(uncertainty.root)
        table = Band(params.to_numpy(), errors, within, df).frame(params.index, alpha)
        if profiles and (blank := np.isnan(errors)).any():
            table.loc[blank, ["ci_lower", "ci_upper"]] = self.profile_ends(alpha, blank)[blank]
        return table
