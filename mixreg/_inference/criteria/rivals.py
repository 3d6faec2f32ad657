"""The fits that the data leave plausible beside a selection's pick."""

from collections.abc import Sequence
from dataclasses import replace

from ..fitted.estimate import Estimate

_CLOSE = 6.0  # in BIC: less is weak evidence
_MOST_MODELS, _MOST_OPTIMA = 5, 2  # each costs an information matrix, and its own predictions


def _is_plausible(fit: Estimate, pick: Estimate) -> bool:
    """BIC often misses a faint component, so the same model with one more always counts."""
    ours, theirs = pick.criteria, fit.criteria
    more = fit.density.layout.k - pick.density.layout.k
    if (
        more == 1
        and fit.recipes.texts == pick.recipes.texts
        and fit.density.family.title == pick.density.family.title
    ):
        return True
    return theirs["bic"] < ours["bic"] + _CLOSE or (abs(more) <= 1 and theirs["aic"] < ours["aic"])


def _other_optima(pick: Estimate) -> list[Estimate]:
    if (source := pick.source) is None or source.fit.restrictions or source.fit.parameters.divided:
        return []
    layout, found = source.setup.family.layout(pick.density.layout.k), []
    if not source.settings.uses_tentative_prior:
        layout = pick.density.layout
    for theta, llf in source.fit.rivals[:_MOST_OPTIMA]:
        if 2 * (source.fit.llf - llf) < _CLOSE:
            fit = source.fit.at(theta, llf, layout)
            density = pick.density.at(fit.parameters.flat())
            found.append(
                Estimate(density, replace(pick.statistics, llf=llf), replace(source, fit=fit))
            )
    return found


def rivals_of(pick: Estimate, fits: Sequence[Estimate]) -> list[Estimate]:
    """Copies of the plausible ones among the sound fits, and the pick's other high optima."""
    models = [
        fit
        for fit in fits
        if fit is not pick and fit.statistics.status == "ok" and _is_plausible(fit, pick)
    ]
    # That with one more component comes first, and then the others by BIC.
    models.sort(
        key=lambda fit: (
            fit.recipes is not pick.recipes or fit.density.layout.k != pick.density.layout.k + 1,
            fit.criteria["bic"],
        )
    )
    return [replace(fit, choice=None) for fit in models[:_MOST_MODELS]] + _other_optima(pick)
