"""What each training unit says of its component, and how that moves with the estimates."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..._likelihood.terms import UNLIKELY
from ..._model.layout import Parameters
from ..errors.covariance import CovarianceType
from ..fitted.estimate import Estimate

STEP = 1e-4  # in standard errors


class Evidence(NamedTuple):
    """Arrays (components, units), and the units' log-likelihoods."""

    logs: np.ndarray  # the log density of the unit's responses, given any entry
    log_entered: np.ndarray  # of surviving to that entry
    posteriors: np.ndarray
    loglikes: np.ndarray


class TrainingUnits:
    """The groups of a fit, or else its rows."""

    def __init__(self, estimate: Estimate, purpose: str) -> None:
        self.estimate = estimate
        self.source = estimate.with_rows(purpose)
        self.sample = self.source.setup.all_rows(purpose)
        self.weights = np.asarray(self.sample.unit_counts)
        self.fitted = self._evidence(estimate.density.parameters)

    def _evidence(self, parameters: Parameters) -> Evidence:
        mixed = self.estimate.density.family.mix(parameters, self.sample)
        logs = np.maximum(mixed.log_densities, UNLIKELY)
        entered = np.zeros_like(logs)
        if mixed.condition is not None:
            entered = np.maximum(mixed.condition.log_densities, UNLIKELY / 2)
        return Evidence(logs - entered, entered, mixed.posteriors, mixed.loglikes)

    def is_assigned_alike(self, variables: Collection[str]) -> bool:
        """Whether the chances of each assignment are free of these, as BCH and ML suppose."""
        recipes = self.estimate.recipes
        within = {*recipes.mean.variables, *recipes.variance.variables}
        return bool(self.assigned.any(axis=1).all()) and not within & set(variables)

    @property
    def assigned(self) -> np.ndarray:
        """(components, units), by the responses alone, so that nothing else bears on the errors."""
        shares = np.log(self.fitted.posteriors @ self.weights + 1e-300)[:, None]
        return (self.fitted.logs + shares).argmax(axis=0) == np.arange(len(shares))[:, None]

    def moved(self) -> Iterator[Evidence]:
        """A STEP along each of independent directions, in which the information is one."""
        estimate = self.estimate
        source = self.source
        density = self.estimate.density
        uncertainty = estimate.uncertainty(quiet=True)
        if source.covariance_type.name != "nonrobust":
            model_based = replace(source, covariance_type=CovarianceType("nonrobust"))
            uncertainty = model_based.uncertainty(brief=True)
        for direction in uncertainty.root.T:
            yield self._evidence(
                density.at(density.parameters.flat() + STEP * direction).parameters
            )

    def scatter(self, influences: np.ndarray) -> np.ndarray:
        """The variance of the weighted sum of influences (values, units), by the fit's clusters."""
        weighted = influences * self.weights
        clusters = self.source.covariance_type.clusters
        if clusters is not None:
            weighted = np.array([np.bincount(clusters, values) for values in weighted])
        return (
            weighted @ (weighted if clusters is not None or self.sample.surveyed else influences).T
        )
