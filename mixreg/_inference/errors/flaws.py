"""The parameters whose errors are missing or mean little, and the notes that say why."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ..._fitting.engine.degeneracy import Cause, DegeneracyRule
from ..._fitting.engine.engine import Engine
from ..._fitting.search.concluding import Fit
from ..._fitting.search.regularity import Curvature, curvature_at, nearest_optimum
from ..._support.notes import PARAMETERS, Kind, Note

_FEW_ROWS = 2.1
_AMPLE_ROWS = 50  # in a subsample, from which a coefficient surely rests on more than two
_LEAVE_PRIOR_OUT = "With prior='auto', they are finite."
_EMPTIED = (
    "The last component's weight runs off to its boundary at zero, so the data do not need it"
)
_RUNAWAY = (
    "These parameters run off to a boundary (a rate or a probability of zero, separation, no "
    "overdispersion, or only censored rows)"
)
_SEPARATED = "The gate separates the components (a step, not a slope)"
_NEVER_SEEN = "Some move or first state never occurs, or covariates decide it"
_NO_VARIANCE = (
    "A variance of the random effects is at its boundary of zero, or a correlation at one"
)


class Flaw(NamedTuple):
    """Some parameters, with the parts of a note on them."""

    marked: np.ndarray
    kind: Kind
    finding: str
    advice: str = ""
    warns: bool = False


def notes_on(flaws: Iterable[Flaw]) -> list[Note]:
    """Each parameter is named under its first flaw only."""
    named: set[int] = set()
    notes = []
    for flaw in flaws:
        if fresh := [j for j in np.flatnonzero(flaw.marked).tolist() if j not in named]:
            notes.append(Note(flaw.kind, flaw.finding, flaw.advice, (), tuple(fresh), flaw.warns))
            named.update(fresh)
    return notes


def _separation(engine: Engine) -> str:
    return _NEVER_SEEN if engine.layout.specification.membership.follows_time else _SEPARATED


def without_errors(engine: Engine, fit: Fit, curvature: Curvature) -> list[Flaw]:
    """Why some parameters have no standard error."""
    layout = engine.layout
    collapsed = layout.owned_by(fit.collapsed & (fit.causes != Cause.SMALL_SHARE), layout.experts)
    if fit.held.any():
        collapsed[layout.positions(layout.experts, fit.collapsed)] = True
    none = f"have no standard errors: {PARAMETERS}."
    return [
        Flaw(
            collapsed,
            Kind.NO_ERROR,
            f"A collapsed component has no valid standard errors: {PARAMETERS}.",
        ),
        Flaw(curvature.emptied, Kind.RUNAWAY, f"{_EMPTIED}, and these {none}"),
        Flaw(curvature.runaway, Kind.RUNAWAY, f"{_RUNAWAY}, so they {none}", _LEAVE_PRIOR_OUT),
        Flaw(
            curvature.separated,
            Kind.RUNAWAY,
            f"{_separation(engine)}, so these {none}",
            f"{_LEAVE_PRIOR_OUT} The other errors stay valid.",
        ),
        Flaw(
            curvature.on_boundary,
            Kind.NO_ERROR,
            f"{_NO_VARIANCE}, so these {none}",
            "Fewer random terms may do.",
        ),
        Flaw(
            curvature.at_bounds,
            Kind.NO_ERROR,
            f"Held at a bound, so without a standard error: {PARAMETERS}.",
        ),
        Flaw(
            curvature.singular,
            Kind.NOT_IDENTIFIED,
            f"The information is singular: the data do not identify {PARAMETERS}.",
            "The other errors stay valid. Try fewer components or terms.",
            warns=True,
        ),
    ]


def held_by_the_prior(engine: Engine, fit: Fit) -> list[Flaw]:
    """What a mode would hide: the flaws of the maximum to which it leads without the prior."""
    if (
        not fit.parameters.prior
        or not fit.converged
        or fit.collapsed.any()
        or not fit.parameters.holds_gate
    ):
        return []
    plain = engine.with_prior(None)
    rule = DegeneracyRule(engine.data)
    maximum = nearest_optimum(plain, rule, fit.theta, fit.floors, fit.restrictions)
    if maximum is None or maximum.collapsed.any():
        return []
    curvature = curvature_at(plain, maximum.theta, maximum.floors, maximum.held, fit.restrictions)
    held = f"rest on the prior: {PARAMETERS}."
    means_little = (
        "Their sizes and tests mean little; their profile intervals show the data's limit."
    )
    return [
        Flaw(curvature.emptied, Kind.RUNAWAY, f"{_EMPTIED}. These {held}"),
        Flaw(curvature.runaway, Kind.RUNAWAY, f"{_RUNAWAY}, so they {held}", means_little),
        Flaw(
            curvature.separated,
            Kind.RUNAWAY,
            f"{_separation(engine)}, so these {held}",
            means_little,
        ),
        Flaw(
            curvature.on_boundary,
            Kind.RUNAWAY,
            f"{_NO_VARIANCE}, so these {held}",
            "Fewer random terms may do.",
        ),
        Flaw(
            curvature.at_bounds & ~maximum.held.any(),
            Kind.RUNAWAY,
            f"The likelihood is highest at a bound of these parameters, so they {held}",
        ),
        Flaw(
            curvature.singular,
            Kind.NOT_IDENTIFIED,
            f"The data do not identify these parameters, which {held}",
            "Try fewer components or terms.",
            warns=True,
        ),
    ]


def _claimed(engine: Engine, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The conditioned mean design, and (k, rows) how much of each row each component holds."""
    data = engine.data
    sample = engine.data.sample
    posteriors = sample.by_row(engine.posteriors(theta)[data.unit_lanes])
    return sample.x @ np.linalg.inv(data.conditioning.bases.mean), posteriors.T * sample.counts


def _grams(engine: Engine, theta: np.ndarray) -> np.ndarray:
    x, claims = _claimed(engine, theta)
    ridge = 1e-12 * np.eye(x.shape[1])
    return np.array([(x.T * weights) @ x + (weights.sum() + 1) * ridge for weights in claims])


def _influences(engine: Engine, theta: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(k, 2, d): the second and fourth powers of the rows' influences on each coefficient."""
    x, claims = _claimed(engine, theta)
    powers = []
    for weights, of_component in zip(claims, directions, strict=True):
        squares = (x @ of_component) ** 2
        powers.append([weights @ squares, weights @ squares**2])
    return np.array(powers)


def _effective_rows(fit: Fit, reduce: Callable[..., list[np.ndarray]]) -> np.ndarray:
    """(k, d): to how many rows each mean coefficient owes its variance."""
    unscale = np.linalg.inv(fit.conditioning.bases.mean)
    directions = np.linalg.solve(np.sum(reduce(_grams, fit.theta), axis=0), unscale.T[None])
    directions /= np.abs(directions).max(axis=1, keepdims=True)
    sums = np.sum(reduce(_influences, fit.theta, directions), axis=0)
    return np.where(sums[:, 1] > 0, sums[:, 0] ** 2 / (sums[:, 1] + 1e-300), np.inf)


def on_few_rows(engine: Engine, fit: Fit) -> Flaw:
    """The mean coefficients that rest on two rows or fewer."""
    layout = engine.layout
    marked = np.zeros(layout.dim, dtype=bool)
    if not layout.specification.unlike:
        rows = _effective_rows(fit, lambda function, *arguments: [function(engine, *arguments)])
        if engine.data.stands_for > 1 and rows.min() < _AMPLE_ROWS:
            rows = _effective_rows(fit, engine.reduce)
        thin = (rows < _FEW_ROWS) & (np.arange(layout.d) < layout.specification.unshared)
        positions = layout.free[:, layout.means][np.tile(thin, layout.p)]
        marked[positions[positions >= 0]] = True
    finding = (
        "These coefficients rest on two rows or fewer of their component, so trust neither them "
        f"nor their errors: {PARAMETERS}."
    )
    return Flaw(marked, Kind.FEW_ROWS, finding)
