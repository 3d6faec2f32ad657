"""What results report beside their parameters: plain values that hold no rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from ..._families import allows
from ..._fitting.engine.degeneracy import Cause
from ..._fitting.search.concluding import Fit
from ..._fitting.search.settings import SearchSettings
from ..._observation.censored import CENSORED
from ..._rows.setup import Setup
from ..._support.caller import warn
from ..._support.notes import COMPONENTS, Kind, Note, on_components, remark
from ...exceptions import ConvergenceWarning, DegenerateFitWarning

_NOT_CONVERGED = Note(
    Kind.NOT_CONVERGED,
    "The fit stopped before it reached an optimum.",
    "Raise maxiter, pass its params as start_params, or use fewer components.",
    warns=True,
)
_LIGHT = Note(
    Kind.NOT_CONVERGED,
    "A wide model past the turn of BIC is fitted lightly, and may stop short of its optimum.",
    "To use one, fit that K by itself.",
    warns=True,
)
LASSO_NOTE = Note(
    Kind.CHOSEN_TERMS,
    "The lasso chose these terms on the same rows. The standard errors and tests ignore that "
    "selection, so they overstate the evidence.",
)
UNCURED = remark(
    "Means, and effects on them, describe the uncured.", "Survival curves include the cured."
)
_COLLAPSES = Kind.DEGENERATE, Kind.REDUNDANT
_MORE_EFFORT = 5  # the factor that a note suggests
_CAUSES = {
    Cause.FEW_ROWS: "it rests on {:.1f} distinct rows",
    Cause.CHANCE: "its {:.1f} distinct rows line up no better than some would by chance",
    Cause.TWIN: "it repeats another component, and only lends the gate one more border",
    Cause.SMALL_SHARE: "it holds less than min_share",
    Cause.EQUAL_VALUES: "nearly all its rows have the same response",
    Cause.EXPLODING_VARIANCE: "its variance formula explodes on some of the rows",
}


@dataclass(frozen=True)
class FitStatistics:
    """About one fit, its rows and its search."""

    llf: float
    nobs: int
    n_groups: int | None
    n_dropped: int
    converged: bool
    shares: list[float]
    log_certainty: float
    llf_history: list[float]
    n_starts: int
    n_starts_at_best: int
    method: str
    cov_type: str
    fingerprint: str
    notes: list[Note]
    calibrated: dict[str, float] = field(default_factory=dict)  # penalties from a selection
    grouping: str = ""
    group_shares: list[float] | None = None
    entropy: float = np.nan
    effective_units: float | None = None  # under sampling weights
    g_squared: list[float] | None = None  # with its degrees of freedom
    n_series: int | None = None  # of a chain with groups

    @classmethod
    def of(
        cls,
        setup: Setup,
        fit: Fit,
        settings: SearchSettings,
        cov_type: str,
        notes: Sequence[Note],
    ) -> "FitStatistics":
        """`notes` are those that the fit itself does not show."""
        row_counts = setup.row_counts
        return cls(
            llf=fit.llf,
            nobs=row_counts.nobs,
            n_groups=row_counts.groups,
            n_series=row_counts.series,
            n_dropped=row_counts.dropped,
            converged=fit.converged,
            shares=fit.shares.tolist(),
            log_certainty=fit.log_certainty,
            effective_units=row_counts.effective_units,
            entropy=fit.entropy,
            llf_history=fit.history.tolist(),
            n_starts=fit.starts,
            n_starts_at_best=fit.starts_at_best,
            method=settings.method,
            cov_type=cov_type,
            fingerprint=f"{setup.digests[0]:016x}",
            grouping=f"{setup.digests[1]:016x}" if row_counts.groups else "",
            group_shares=None if row_counts.groups is None else fit.unit_shares.tolist(),
            g_squared=_g_squared(setup, fit),
            notes=[*_on_the_search(setup, fit, settings), *notes, *_remarks(setup, fit)],
        )

    def has_note(self, *kinds: Kind) -> bool:
        return any(note.kind in kinds for note in self.notes)

    @property
    def degenerate(self) -> bool:
        return self.has_note(*_COLLAPSES)

    @property
    def status(self) -> str:
        if self.degenerate:
            return "degenerate"
        return "ok" if self.converged else "not converged"

    @property
    def seen_once(self) -> bool:
        """Whether a search had several starts, and at most one reached its best optimum."""
        return self.n_starts > 1 and self.n_starts_at_best < 2

    @property
    def units(self) -> float:
        """The n of BIC: groups, or else rows, or their effective number."""
        return self.effective_units or self.unit_count

    @property
    def unit_count(self) -> int:
        return self.n_groups or self.nobs

    @property
    def unit_name(self) -> str:
        """What the independent units are."""
        return "groups" if self.n_groups else "rows"

    @property
    def unit_shares(self) -> list[float]:
        """Each component's share of the independent units; of the rows, in a file that lacks it."""
        return self.group_shares or self.shares

    @property
    def shared_out(self) -> str:
        """What those are shares of."""
        return "groups" if self.group_shares else "rows"

    @property
    def counts(self) -> dict[str, int]:
        """Beside the rows, by their names in a table."""
        counts = {"Groups": self.n_groups, "Series": self.n_series}
        return {name: count for name, count in counts.items() if count}

    def reordered(self, order: Sequence[int]) -> "FitStatistics":
        """With the shares in this order."""
        of_groups = self.group_shares and [self.group_shares[old] for old in order]
        return replace(self, shares=[self.shares[old] for old in order], group_shares=of_groups)

    def warn(self) -> None:
        """Warn unless the status is "ok"."""
        if self.degenerate:
            warn(
                DegenerateFitWarning,
                *(note.text() for note in self.notes if note.kind in _COLLAPSES),
            )
        else:
            warn(
                ConvergenceWarning, *(n.text() for n in self.notes if n.kind is Kind.NOT_CONVERGED)
            )


def _on_the_search(setup: Setup, fit: Fit, settings: SearchSettings) -> list[Note]:
    notes = _on_collapse(setup, fit)
    if not fit.converged:
        notes.append(_LIGHT if fit.light else _NOT_CONVERGED)
    if fit.starts > 1 and fit.starts_at_best < 2 and not notes:
        finding = (
            "No second start reached this optimum, so a better one may exist and another seed may "
            "give another fit."
        )
        effort = _MORE_EFFORT * settings.effort
        advice = f"Raise effort, say to {effort:g}, and see whether the fit changes."
        notes.append(Note(Kind.DOUBTFUL_SEARCH, finding, advice))
    return notes


def _collapse_advice(setup: Setup, fit: Fit) -> str:
    model = setup.specification
    advice = "The fit is degenerate, and its likelihood does not compare with a sound fit's. "
    if setup.family.discrete:
        return advice + "Use fewer components."
    advice += "Look for repeated, rounded or outlying responses, "
    if allows(model, "min_variance"):
        advice += "use fewer components, or set min_variance."
    else:
        advice += "or use fewer components."
    if not (fit.causes == Cause.EQUAL_VALUES).any() or model.response_count > 1:
        return advice
    if (setup.sample.y == 0).any() and setup.sample.rows_are_units and not model.fixed:
        advice += " For a mass of zeros, pass zero_inflated=True."
    if allows(model, CENSORED) and not model.observation.hides_values:
        advice += (
            " For a floor or a ceiling, write censored(y, left=..., right=...) ~ x; for rounded "
            "values, interval(lower, upper) ~ x."
        )
    return advice


def _on_collapse(setup: Setup, fit: Fit) -> list[Note]:
    """A note for each collapsed component. The last has the advice."""
    causes = set(fit.causes) - {Cause.NONE}
    if not causes:
        return []
    if causes == {Cause.SMALL_SHARE}:
        finding = (
            "No optimum was found in which every component holds min_share; here the smallest "
            f"holds {fit.unit_shares[: len(fit.causes)].min():.1%}."
        )
        return [
            Note(Kind.REDUNDANT, finding, "Use fewer components, or lower min_share.", warns=True)
        ]
    kind = Kind.DEGENERATE
    advice = _collapse_advice(setup, fit)
    if causes == {Cause.TWIN}:
        kind = Kind.REDUNDANT
        advice = "With fewer components, more cells draw that border."
    notes = []
    for k in np.flatnonzero(fit.collapsed).tolist():
        cause = _CAUSES[Cause(fit.causes[k])].format(fit.support[k])
        if fit.held[k]:
            cause += ", and its variance is held at a floor"
        finding = f"Component {COMPONENTS} has collapsed: {cause}."
        notes.append(Note(kind, finding, components=(k,), warns=True))
    return [*notes[:-1], replace(notes[-1], advice=advice)]


def _g_squared(setup: Setup, fit: Fit) -> list[float] | None:
    """Against the table of all responses, where that table is all the data."""
    model = setup.specification
    sample = setup.sample
    binary = "trials" not in sample.columns
    sizes = [
        2 if law.family == "binomial" and binary else len(law.levels) for law in model.responses
    ]
    has_gaps = any(law.gaps for law in model.responses)
    tabular = all(sizes) and not has_gaps and model.response_count > 1
    plain = sample.rows_are_units and not sample.surveyed and not setup.recipes.inputs
    plain &= not model.membership.follows_time
    if not (tabular and plain and sample.nobs == setup.row_counts.nobs):
        return None
    cells = pd.util.hash_pandas_object(pd.DataFrame(sample.y), index=False)
    counts = np.bincount(pd.factorize(cells)[0], sample.counts)
    free = math.prod(map(float, sizes[: len(model.components[0])])) - 1
    return [2 * float(counts @ np.log(counts / counts.sum()) - fit.llf), free - fit.parameters.dim]


def _on_gaps(setup: Setup) -> list[Note]:
    counts = setup.row_counts
    if setup.recipes.partial and counts.lacking_some + counts.dropped:
        finding = (
            f"{counts.lacking_some} rows count with the responses that they have, which assumes "
            "that the others are missing at random."
        )
        dropped = (
            f"Dropped: {counts.lacking_all} rows that lack every response, and "
            f"{counts.dropped - counts.lacking_all} that lack a covariate."
        )
        return [remark(finding, dropped)]
    if counts.lacking_some:
        finding = f"{counts.lacking_some} of the dropped rows lack only some responses."
        return [remark(finding, "With missing='partial', they count with those that they have.")]
    return []


def _remarks(setup: Setup, fit: Fit) -> list[Note]:
    model = setup.specification
    notes = [remark(text) for text in setup.designs.notes]
    notes += on_components(
        Kind.REMARK,
        np.flatnonzero(fit.held & ~fit.collapsed),
        f"The variance is held at min_variance in component {COMPONENTS}.",
    )
    for law in model.components[0]:
        name = setup.recipes.responses[law.columns[0]]
        if law.family == "binomial" and (levels := setup.recipes.levels.get(name)):
            subject = f"In {name}, a" if model.response_count > 1 else "A"
            notes.append(
                remark(f"{subject} success is {levels[1]!r}, and a failure {levels[0]!r}.")
            )
    if model.cure:
        notes.append(UNCURED)
    if fit.restrictions is not None:
        count = len(fit.restrictions.values)
        notes.append(remark(f"Fitted under constraints, which take {count} from dim."))
    return notes + _on_gaps(setup) + setup.family.remarks(fit.parameters, setup.sample)
