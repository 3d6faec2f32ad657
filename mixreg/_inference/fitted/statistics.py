"""What results report beside their parameters: plain values that hold no rows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from ..._fitting.engine.degeneracy import Cause
from ..._fitting.search.fit import Fit
from ..._fitting.search.settings import SearchSettings
from ..._fitting.setup import Setup
from ..._likelihood.family import CENSORED
from ..._support.caller import warn
from ...exceptions import ConvergenceWarning, DegenerateFitWarning

NOT_CONVERGED = (
    "The fit stopped before it reached an optimum. Raise maxiter, pass its params as "
    "start_params, or use fewer components."
)

LIGHT = (
    "A wide model past the turn of BIC is fitted lightly, and may stop short of its optimum. To "
    "use one, fit that K by itself."
)
LASSO_NOTE = (
    "The lasso chose these terms on the same rows. The standard errors and tests ignore that "
    "selection, so they overstate the evidence."
)
UNCURED = "Means, and effects on them, describe the uncured. Survival curves include the cured."
TWIN_ADVICE = "With fewer components, more cells draw that border."
SHARE_ADVICE = "Use fewer components, or lower min_share."
MORE_EFFORT = 5  # the factor that a note suggests
SEEN_ONCE = (
    "No second start reached this optimum, so a better one may exist and another seed may give "
    "another fit. Raise effort, say to {:g}, and see whether the fit changes."
)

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
    collapse: str  # which components have collapsed and why, or nothing
    shares: list[float]
    log_certainty: float
    llf_history: list[float]
    n_starts: int
    n_starts_at_best: int
    method: str
    cov_type: str
    fingerprint: str
    notes: list[str]
    calibrated: dict[str, float] = field(default_factory=dict)  # penalties from a selection
    grouping: str = ""
    group_shares: list[float] | None = None
    entropy: float = np.nan
    effective_units: float | None = None  # under sampling weights
    g_squared: list[float] | None = None  # with its degrees of freedom

    @classmethod
    def of(
        cls,
        setup: Setup,
        fit: Fit,
        settings: SearchSettings,
        cov_type: str,
        warnings: Sequence[str],
    ) -> "FitStatistics":
        row_counts, collapse = setup.row_counts, _collapse(setup, fit)
        notes = [collapse] * bool(collapse) + [LIGHT if fit.light else NOT_CONVERGED] * (
            not fit.converged
        )
        if fit.starts > 1 and fit.starts_at_best < 2 and not notes:
            notes.append(SEEN_ONCE.format(MORE_EFFORT * settings.effort))
        return cls(
            llf=fit.llf,
            nobs=row_counts.nobs,
            n_groups=row_counts.groups,
            n_dropped=row_counts.dropped,
            converged=fit.converged,
            collapse=collapse,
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
            grouping=f"{setup.digests[1]:016x}" * bool(row_counts.groups),
            group_shares=None if row_counts.groups is None else fit.unit_shares.tolist(),
            g_squared=_g_squared(setup, fit),
            notes=[*notes, *warnings, *_remarks(setup, fit)],
        )

    @property
    def status(self) -> str:
        return "degenerate" if self.collapse else "ok" if self.converged else "not converged"

    @property
    def seen_once(self) -> bool:
        """Whether a search had several starts, and at most one reached its best optimum."""
        return self.n_starts > 1 and self.n_starts_at_best < 2

    @property
    def units(self) -> float:
        """The n of BIC: groups, or else rows, or their effective number."""
        return self.effective_units or self.n_groups or self.nobs

    def warn(self) -> None:
        """Warn unless the status is "ok"."""
        if self.collapse:
            warn(DegenerateFitWarning, self.collapse)
        elif not self.converged:
            warn(ConvergenceWarning, LIGHT if LIGHT in self.notes else NOT_CONVERGED)


def _collapse(setup: Setup, fit: Fit) -> str:
    causes = [
        f"Component {k} has collapsed: {_CAUSES[Cause(fit.causes[k])].format(fit.support[k])}"
        + (", and its variance is held at a floor." if fit.held[k] else ".")
        for k in np.flatnonzero(fit.collapsed)
    ]
    if not causes:
        return ""
    if set(fit.causes) <= {Cause.NONE, Cause.SMALL_SHARE}:
        return (
            f"No optimum was found in which every component holds min_share; here the smallest "
            f"holds {fit.unit_shares[: len(fit.causes)].min():.1%}. {SHARE_ADVICE}"
        )
    if set(fit.causes) <= {Cause.NONE, Cause.TWIN}:
        return " ".join([*causes, TWIN_ADVICE])
    family, model = setup.family, setup.specification
    advice = " The fit is degenerate, and its likelihood does not compare with a sound fit's."
    if family.discrete:
        return " ".join(causes) + advice + " Use fewer components."
    advice += " Look for repeated, rounded or outlying responses, "
    has_floor = "min_variance" in family.options and not model.spectral
    advice += (
        "use fewer components, or set min_variance." if has_floor else "or use fewer components."
    )
    if (
        (fit.causes == Cause.EQUAL_VALUES).any()
        and model.responses == 1
        and CENSORED in family.options
    ):
        advice += (
            " For a mass of zeros, pass zero_inflated=True; for a floor or a ceiling, write "
            "censored(y, left=..., right=...) ~ x; for rounded values, interval(lower, upper) ~ x."
        )
    return " ".join(causes) + advice


def _g_squared(setup: Setup, fit: Fit) -> list[float] | None:
    """Against the table of all responses, where that table is all the data."""
    model, sample = setup.specification, setup.sample
    tabular = all(own.levels and not own.gaps for own in model.laws) and model.responses > 1
    plain = sample.groups is None and not sample.surveyed and not setup.recipes.inputs
    if not (tabular and plain and sample.nobs == setup.row_counts.nobs):
        return None
    cells = pd.util.hash_pandas_object(pd.DataFrame(sample.y), index=False)
    counts = np.bincount(pd.factorize(cells)[0], sample.counts)
    free = math.prod(float(len(own.levels)) for own in model.components[0]) - 1
    return [2 * float(counts @ np.log(counts / counts.sum()) - fit.llf), free - fit.parameters.dim]


def _remarks(setup: Setup, fit: Fit) -> list[str]:
    held = ", ".join(map(str, np.flatnonzero(fit.held & ~fit.collapsed)))
    remarks = [f"The variance is held at min_variance in component {held}."] * bool(held)
    model, counts = setup.specification, setup.row_counts
    for law in model.components[0]:
        name = setup.recipes.responses[law.columns[0]]
        if law.family == "binomial" and (levels := setup.recipes.levels.get(name)):
            subject = f"In {name}, a" if model.responses > 1 else "A"
            remarks.append(f"{subject} success is {levels[1]!r}, and a failure {levels[0]!r}.")
    remarks += [UNCURED] * model.cure
    if setup.recipes.partial and counts.lacking_some + counts.dropped:
        remarks.append(
            f"{counts.lacking_some} rows count with the responses that they have, which assumes "
            f"that the others are missing at random. Dropped: {counts.lacking_all} rows that lack "
            f"every response, and {counts.dropped - counts.lacking_all} that lack a covariate."
        )
    elif counts.lacking_some:
        remarks.append(
            f"{counts.lacking_some} of the dropped rows lack only some responses. With "
            "missing='partial', they count with those that they have."
        )
    if fit.restrictions is not None:
        remarks.append(
            f"Fitted under constraints, which take {len(fit.restrictions.values)} from dim."
        )
    return setup.designs.notes + remarks + setup.family.remarks(fit.parameters, setup.sample)
