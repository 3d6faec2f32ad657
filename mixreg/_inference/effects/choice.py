"""Intervals that allow for a selection's choice: they hold those of the pick's rivals too."""

from collections.abc import Callable
from typing import TypeVar

from ..._mixtures.horizon import AtHorizon, Which
from ..._support.caller import warn
from ..._support.notes import remark
from ...exceptions import InferenceWarning
from ..fitted.estimate import Estimate

Result = TypeVar("Result")
GIVEN_K = remark("The errors and intervals take the chosen model and its K as given.")


def allows_for_choice(estimate: Estimate, which: Which) -> bool:
    """Only what describes the whole mixture is the same thing under every K."""
    of_mixture = which in ("mean", "var") or isinstance(which, AtHorizon)
    return estimate.choice is not None and bool(estimate.choice.rivals) and of_mixture


def of_rivals(
    estimate: Estimate, which: Which, compute: Callable[[Estimate], Result]
) -> list[Result]:
    """A rival with another formula may need columns that the user has not given."""
    found = []
    for rival in estimate.rivals() if allows_for_choice(estimate, which) else ():
        try:
            found.append(compute(rival))
        except ValueError as reason:
            if rival.recipes is estimate.recipes:
                raise
            warn(
                InferenceWarning,
                f"The intervals do not allow for the model {rival.recipes.formula!r}, which was a "
                f"close rival in the selection. {reason}",
            )
    return found
