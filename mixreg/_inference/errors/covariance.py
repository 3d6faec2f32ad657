"""The covariance of the estimates, from the observed information or a sandwich."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ..._fitting.engine.engine import Engine
from ..._fitting.search.concluding import Fit
from ..._fitting.search.regularity import curvature_at
from ..._formula.training.training import Training
from ..._model.sample import SERIES, Sample
from ..._rows.setup import Setup
from ..._support.checks import listed, one_of
from ..._support.notes import PARAMETERS, Kind, Note, remark
from ...exceptions import DataError
from .flaws import Flaw, held_by_the_prior, notes_on, on_few_rows, without_errors
from .leverage import leverages_of
from .sandwich import ONE_CLUSTER, sandwich_factor, scatter_of

MODEL_BASED_PROFILES = (
    "Profile intervals are model-based: they take a group's rows to be independent, given its "
    "component."
)
_FEWEST_GROUPS = 8  # for a default sandwich: with fewer, its t quantiles make intervals useless
_FEW_CLUSTERS = 15  # with fewer, an uncorrected test at 5% rejects in over 7% at the best
_ONE_CLUSTER = 1e-4  # a sandwich error this far under the model's comes from a single cluster


def cluster_labels(options: Mapping[str, Any] | None) -> Any:
    """The user's, from cov_kwds."""
    return (options or {}).get("groups")


@dataclass(frozen=True)
class CovarianceType:
    """Which one to compute. `clusters` is what the training made of the user's."""

    name: str | None = None  # until `for_model` has chosen the default
    clusters: Any = None
    by_group: bool = False  # whether it is the default of a panel, with its correction
    notes: tuple[Note, ...] = ()

    @classmethod
    def checked(
        cls, name: str | None, options: Mapping[str, Any] | None, training: Training
    ) -> "CovarianceType":
        if name is not None:
            one_of(name, "cov_type", ("nonrobust", "HC0", "cluster"))
        if set(options or ()) != ({"groups"} if name == "cluster" else set()):
            raise ValueError(
                "cov_type='cluster' takes cov_kwds={'groups': ...}, and the other types take no "
                f"cov_kwds; got {name!r} with {listed(list(options or ())) or 'none'}."
            )
        if not options:
            return cls(name)
        clusters = training.clusters(options["groups"])
        if not isinstance(clusters, str) and clusters.max() == 0:
            raise DataError(ONE_CLUSTER)
        return cls(name, clusters)

    def for_model(self, setup: Setup) -> "CovarianceType":
        """With the default chosen."""
        groups, chosen = setup.row_counts.groups, self
        model = setup.specification
        if model.membership.follows_time:
            return self._for_chain(setup.sample)
        if (
            self.name is None
            and groups
            and groups < setup.row_counts.nobs
            and not (model.m or model.observation.joins_rows)
        ):
            if groups >= _FEWEST_GROUPS:
                return CovarianceType("cluster", by_group=True)
            finding = (
                f"With only {groups} groups, the errors cannot allow for dependence within a "
                "group. They are too small if a group's rows are alike beyond their component."
            )
            chosen = replace(self, notes=(Note(Kind.FEW_CLUSTERS, finding),))
        if chosen.name in (None, "nonrobust"):  # which is no valid error under sampling weights
            return replace(chosen, name="HC0" if setup.sample.surveyed else "nonrobust")
        return chosen

    def _for_chain(self, sample: Sample) -> "CovarianceType":
        """Its independent units are the series."""
        series = sample.columns[SERIES]
        if self.name is None and series.max() + 1 >= _FEWEST_GROUPS:
            return CovarianceType("cluster", series, by_group=True)
        if self.name in (None, "nonrobust") and not sample.surveyed:
            return replace(self, name="nonrobust")
        if series.max() == 0:
            raise ValueError(
                "A sandwich needs independent units, and a chain on one series has none. Leave "
                "cov_type out, or use bootstrap(kind='parametric')."
            )
        if self.clusters is None:
            return CovarianceType("HC0", series)
        if pd.Series(self.clusters).groupby(series).nunique().max() > 1:
            raise DataError("cov_kwds['groups'] splits one of the series. Keep them whole.")
        return self


@dataclass(frozen=True)
class Uncertainty:
    """The covariance is root @ root.T, a form that stays accurate on badly scaled designs."""

    root: np.ndarray
    unidentified: np.ndarray  # the parameters without a valid error
    notes: Sequence[Note] = ()
    clusters: int | None = None  # behind a sandwich, unless its units are rows
    untrusted: np.ndarray | None = None  # the parameters whose tests a note warns against
    leverages: np.ndarray | None = None  # of the columns of `root`, where tests take t quantiles
    steps: np.ndarray | None = None  # `root` in the engine's units, which a saved file lacks

    def matrix(self) -> np.ndarray:
        matrix = self.root @ self.root.T
        matrix[self.unidentified] = matrix[:, self.unidentified] = np.nan
        return matrix

    def errors(self) -> np.ndarray:
        return np.where(self.unidentified, np.nan, np.linalg.norm(self.root, axis=1))

    def df(self, slopes: np.ndarray) -> np.ndarray | float:
        """The degrees of freedom of quantities with these slopes along the columns of `root`."""
        if self.leverages is None:
            return np.inf
        with np.errstate(all="ignore"):
            df = (slopes**2).sum(axis=-1) / (slopes**2 @ self.leverages) - 1
        return np.where(np.isnan(df), np.inf, df)

    @property
    def runaway(self) -> np.ndarray:
        """The parameters in which the likelihood has no maximum."""
        positions = [j for note in self.notes if note.kind is Kind.RUNAWAY for j in note.parameters]
        return np.isin(np.arange(len(self.root)), positions)


def _sandwich(
    engine: Engine, fit: Fit, kind: CovarianceType, sample: Sample, plain: Uncertainty
) -> tuple[Uncertainty, np.ndarray]:
    """From the model-based uncertainty. With the parameters that rest on a single cluster."""
    assert plain.steps is not None
    scatter = scatter_of(engine, fit.theta, kind.clusters, sample)
    leverages = leverages_of(engine, fit.theta, plain.root, sample, kind.clusters)
    penalty = engine.penalty_curvature(fit.theta)
    factor, shares = sandwich_factor(
        scatter, plain.steps, penalty, leverages, corrected=kind.by_group
    )
    robust = replace(
        plain,
        root=plain.root @ factor,
        steps=plain.steps @ factor,
        clusters=scatter.clusters,
        leverages=shares,
    )
    return robust, scatter.alone | (robust.errors() < _ONE_CLUSTER * plain.errors())


def _on_one_cluster(marked: np.ndarray, kind: CovarianceType) -> Flaw:
    if kind.by_group:
        finding = (
            "These parameters rest on a single group, so their errors cannot allow for how groups "
            f"differ: {PARAMETERS}."
        )
        return Flaw(marked, Kind.FEW_ROWS, finding)
    finding = (
        "These parameters rest on a single group, cluster or row, so a sandwich has no error for "
        f"them: {PARAMETERS}."
    )
    advice = "cov_type='nonrobust' has, if the model holds."
    return Flaw(marked, Kind.NO_ERROR, finding, advice, warns=True)


def _general_notes(fit: Fit, kind: CovarianceType, clusters: int | None) -> list[Note]:
    notes = list(kind.notes)
    if kind.by_group:
        notes.append(
            remark(
                "The errors allow for dependence within groups, and tests use t quantiles.",
                MODEL_BASED_PROFILES,
            )
        )
    elif clusters is not None and clusters < _FEW_CLUSTERS:
        finding = (
            f"The sandwich rests on {clusters} clusters. With fewer than {_FEW_CLUSTERS} its "
            "errors tend to be too small, so do not trust a test that is close."
        )
        notes.append(Note(Kind.FEW_CLUSTERS, finding, warns=True))
    notes += fit.parameters.remarks
    return notes


def uncertainty_of(
    engine: Engine, fit: Fit, kind: CovarianceType, sample: Sample, *, brief: bool = False
) -> Uncertainty:
    """Parameters without a valid error are marked, and the others keep theirs.

    If `brief`, it leaves out the notes that take further work, for a fit that nobody reads.
    """
    curvature = curvature_at(engine, fit.theta, fit.floors, fit.held, fit.restrictions)
    lacking = without_errors(engine, fit, curvature)
    doubtful: list[Flaw] = []
    uncertainty = Uncertainty(
        curvature.root, np.zeros(engine.layout.dim, bool), steps=curvature.steps
    )
    if kind.name != "nonrobust":
        uncertainty, alone = _sandwich(engine, fit, kind, sample, uncertainty)
        (doubtful if kind.by_group else lacking).append(_on_one_cluster(alone, kind))
    if not brief:
        doubtful += [*held_by_the_prior(engine, fit), on_few_rows(engine, fit)]
    notes = notes_on([*lacking, *doubtful]) + _general_notes(fit, kind, uncertainty.clusters)
    untrusted = np.full(engine.layout.dim, any(note.kind is Kind.FEW_CLUSTERS for note in notes))
    for flaw in doubtful:
        untrusted |= flaw.marked
    unidentified = np.any([flaw.marked for flaw in lacking], axis=0)
    return replace(uncertainty, unidentified=unidentified, notes=tuple(notes), untrusted=untrusted)
