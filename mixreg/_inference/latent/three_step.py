"""Relating fitted components to variables outside the model, allowing for misclassification.

As the evidence for each component, the two-step method takes the responses' density (Bakk and Kuha
2018), ML the chance of the unit's assignment (Vermunt 2010), and BCH the inverse of those chances
(Bolck, Croon and Hagenaars 2004). Errors come from each unit's influence through all three steps.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ...exceptions import FitError
from .last_step import Classified, LastStep
from .units import STEP, Evidence, TrainingUnits

AUTO, BCH, ML, TWO_STEP = METHODS = "auto", "bch", "ml", "two-step"
_DIFFERENCE = 1e-4  # in conditioned units, and in a chance of assignment
_FLAT = 1e-6  # information for each unit, under which the data do not fix a parameter
_LOADING = 1e-2  # of a direction that nothing fixes: a value that moves more has no error
_NEAR = 0.3  # standard errors: a maximum so close to the mode is reported in its place


class Classifier:
    """The second step: from each unit's responses to the evidence that a method takes."""

    def __init__(self, units: TrainingUnits, method: str) -> None:
        self.units = units
        self.method = method
        self.assigned = units.assigned
        if method != TWO_STEP and not self.assigned.any(axis=1).all():
            raise FitError(
                f"No unit is assigned to component {self.assigned.any(axis=1).argmin()}, so its "
                "errors cannot be undone. Use method='two-step', or fewer components."
            )

    def chances(self, evidence: Evidence) -> np.ndarray:
        """Of each assignment (columns), given the true component."""
        counts = (evidence.posteriors * self.units.weights) @ self.assigned.T
        return counts / counts.sum(axis=1, keepdims=True)

    def classified(self, of_units: Evidence, chances: np.ndarray | None = None) -> Classified:
        if self.method == TWO_STEP:
            evidence = np.exp(of_units.logs - of_units.logs.max(axis=0))
        else:
            chances = self.chances(of_units) if chances is None else chances
            evidence = (np.linalg.inv(chances).T if self.method == BCH else chances) @ self.assigned
        return Classified(evidence, of_units.log_entered)


@dataclass(frozen=True)
class Solution:
    """The last step's estimates with their covariance, and the directions that are left open."""

    method: str
    step: LastStep
    point: np.ndarray
    has_prior: bool
    covariance: np.ndarray
    flat: np.ndarray

    def delta(self, values_at: Callable[[np.ndarray], np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """A function's values, and a root of their covariance."""
        point = self.point
        rises = [values_at(point + h) - values_at(point - h) for h in STEP * np.eye(len(point))]
        slopes = np.array(rises).T / (2 * STEP)
        sizes = np.linalg.norm(slopes, axis=1)
        slopes[np.linalg.norm(slopes @ self.flat, axis=1) > _LOADING * sizes] = np.nan
        variances, axes = np.linalg.eigh(self.covariance)
        return values_at(point), slopes @ axes * np.sqrt(np.maximum(variances, 0.0))


class ThreeSteps:
    """One method, on the units `seen`. The step has a gate, which BCH needs only as its subject."""

    def __init__(self, units: TrainingUnits, seen: np.ndarray, step: LastStep, method: str) -> None:
        self.units = units
        self.seen = seen
        self.classifier = Classifier(units, method)
        self.known = self.classifier.classified(units.fitted).of(seen)
        self.step = replace(step, is_weighted=method == BCH)
        if method == BCH and step.outcome is not None:
            self.step = replace(self.step, z=step.z[:0])

    def _information(self, point: np.ndarray) -> np.ndarray:
        step = self.step
        rises = [
            step.gradient(step.terms(point - h), self.known)
            - step.gradient(step.terms(point + h), self.known)
            for h in _DIFFERENCE * np.eye(len(point))
        ]
        return (np.array(rises) + np.array(rises).T) / (4 * _DIFFERENCE)

    def _plain_maximum(self, start: np.ndarray) -> np.ndarray | None:
        return self.step.maximised(start, self.known, 0.0)

    def estimates(self) -> tuple[np.ndarray, bool]:
        """The maximum, or the mode under a weak prior where that is far; and whether it is that."""
        step, precisions = self.step, self.step.precisions
        posteriors = self.known._replace(evidence=self.units.fitted.posteriors[:, self.seen])
        start = replace(step, is_weighted=True).maximised(step.centre, posteriors, precisions)
        start = step.centre if start is None else start
        if step.is_weighted:
            if (maximum := self._plain_maximum(start)) is None:
                raise FitError(
                    "BCH's negative weights leave no maximum, as they may for a rare outcome or "
                    "blurred components. Leave out method, or use method='two-step'."
                )
            return maximum, False
        if (mode := step.maximised(start, self.known, precisions)) is None:
            raise FitError(
                "The last step has no maximum: an outcome may be constant in one component. Use "
                "fewer terms, or a family that suits its values."
            )
        if (maximum := self._plain_maximum(mode)) is not None:
            variances = np.diag(np.linalg.inv(self._information(mode) + np.diag(precisions)))
            is_fixed = np.linalg.eigvalsh(self._information(maximum))[0] > _FLAT * len(self.seen)
            if is_fixed and ((maximum - mode) ** 2 < _NEAR**2 * variances).all():
                return maximum, False
        return mode, True

    def _influences(self, point: np.ndarray) -> np.ndarray:
        """(parameters, all units): on the gradient."""
        step, units, classifier = self.step, self.units, self.classifier
        fitted = units.fitted
        terms = step.terms(point)
        influences = np.zeros((len(point), len(units.weights)))
        influences[:, self.seen] = step.scores(terms, self.known)[1]
        gradient = step.gradient(terms, self.known)

        def slope(of_units: Evidence, chances: np.ndarray | None = None) -> np.ndarray:
            known = classifier.classified(of_units, chances).of(self.seen)
            return step.gradient(terms, known) - gradient

        for moved in units.moved():  # through the estimates of the first step
            influences += np.outer(slope(moved), moved.loglikes - fitted.loglikes) / STEP**2
        if classifier.method == TWO_STEP:
            return influences
        chances = classifier.chances(fitted)
        sizes = fitted.posteriors @ units.weights
        for k, s in np.ndindex(chances.shape):  # and through those of the second
            changed = chances.copy()
            changed[k, s] += _DIFFERENCE
            influence = fitted.posteriors[k] * (classifier.assigned[s] - chances[k, s]) / sizes[k]
            influences += np.outer(slope(fitted, changed) / _DIFFERENCE, influence)
        return influences

    def at(self, point: np.ndarray, *, has_prior: bool = False, few: bool = False) -> Solution:
        """With sandwich errors. Those collapse on `few` units, so the model's are then a floor."""
        prior = np.diag(self.step.precisions * has_prior)
        sizes, axes = np.linalg.eigh(self._information(point) + prior)
        fixed = sizes > (0.0 if has_prior else _FLAT * self.step.weights.sum())
        root = axes[:, fixed] / np.sqrt(sizes[fixed])
        scatter = self.units.scatter(self._influences(point)) + prior
        ratios, directions = np.linalg.eigh(root.T @ scatter @ root)
        root = root @ directions
        covariance = root * np.maximum(ratios, float(few or has_prior)) @ root.T
        method = self.classifier.method
        return Solution(method, self.step, point, has_prior, covariance, axes[:, ~fixed])

    def solved(self, *, few: bool = False) -> Solution:
        point, has_prior = self.estimates()
        return self.at(point, has_prior=has_prior, few=few)
