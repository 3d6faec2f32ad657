"""What results report beside their parameters: plain values that hold no rows."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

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

LASSO_NOTE = (
    "The lasso chose these terms on the same rows. The standard errors and tests ignore that "
    "selection, so they overstate the evidence."
)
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
        notes = [collapse] * bool(collapse) + [NOT_CONVERGED] * (not fit.converged)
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
            warn(ConvergenceWarning, NOT_CONVERGED)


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
    if (fit.causes == Cause.EQUAL_VALUES).any() and model.p == 1 and CENSORED in family.options:
        advice += (
            " For a mass of zeros, pass zero_inflated=True; for a floor or a ceiling, write "
            "censored(y, left=..., right=...) ~ x; for rounded values, interval(lower, upper) ~ x."
        )
    return " ".join(causes) + advice


def _remarks(setup: Setup, fit: Fit) -> list[str]:
    held = ", ".join(map(str, np.flatnonzero(fit.held & ~fit.collapsed)))
    remarks = [f"The variance is held at min_variance in component {held}."] * bool(held)
    if levels := setup.recipes.levels:
        remarks.append(f"A success is {levels[1]!r}, and a failure {levels[0]!r}.")
    if fit.restrictions is not None:
        remarks.append(
            f"Fitted under constraints, which take {len(fit.restrictions.values)} from dim."
        )
    return setup.designs.notes + remarks + setup.family.remarks(fit.parameters, setup.sample)
