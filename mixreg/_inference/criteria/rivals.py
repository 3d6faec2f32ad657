"""The fits that the data leave plausible beside a selection's pick."""

from collections.abc import Sequence
from dataclasses import replace

from ..fitted.estimate import Estimate

_CLOSE = 6.0  # in BIC: less is weak evidence
_MOST_RIVALS = 4  # each costs an information matrix, and its own predictions


def _has_one_more(fit: Estimate, pick: Estimate) -> bool:
    """BIC often misses a faint component, so the same model with one more always counts."""
    larger = fit.density.layout
    smaller = pick.density.layout
    same_laws = larger.specification.components == smaller.specification.components
    same_model = same_laws and larger.count - larger.k == smaller.count - smaller.k
    return larger.k == smaller.k + 1 and same_model and fit.recipes.texts == pick.recipes.texts


def _is_close(fit: Estimate, pick: Estimate) -> bool:
    """In a long sweep AIC prefers many needless fits, so only the pick's neighbours count by it."""
    is_neighbour = abs(fit.density.layout.k - pick.density.layout.k) <= 1
    by_aic = is_neighbour and fit.criteria["aic"] < pick.criteria["aic"]
    return by_aic or fit.criteria["bic"] < pick.criteria["bic"] + _CLOSE


def rivals_of(pick: Estimate, fits: Sequence[Estimate]) -> list[Estimate]:
    """Copies of the plausible ones among the sound fits."""
    sound = [fit for fit in fits if fit is not pick and fit.statistics.status == "ok"]
    plausible = [fit for fit in sound if _has_one_more(fit, pick) or _is_close(fit, pick)]
    plausible.sort(key=lambda fit: (not _has_one_more(fit, pick), fit.criteria["bic"]))
    return [replace(fit, choice=None) for fit in plausible[:_MOST_RIVALS]]
