"""Relating fitted components to variables outside the model, allowing for misclassification.

With E the evidence that a unit's responses give for each component, the last step maximises the sum
of ln(sum of weight * E * outcome's density). The two-step method takes the responses' density as
E (Bakk and Kuha 2018), and ML the chance of the unit's assignment (Vermunt 2010). BCH weighs each
component's log density by the inverse of those chances (Bolck, Croon and Hagenaars 2004).
Errors come from each unit's influence through all three steps.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..._likelihood.buffers import MOMENTS, SCORES
from ..._likelihood.terms import Evaluator
from ..._mixtures.mixtures import log_sum, normalised
from ..._model.layout import Layout
from ...exceptions import FitError
from .units import STEP, Evidence, TrainingUnits

METHODS = "bch", "ml", "two-step"
_DIFFERENCE = 1e-4  # in conditioned units, and in a chance of assignment
_FLAT = 1e-6  # information for each unit, under which the data do not fix a parameter


class Outcome(NamedTuple):
    """A law with its own parameters in each component. `layout` has no gate."""

    layout: Layout
    evaluator: Evaluator


@dataclass(frozen=True)
class LastStep:
    """Its parameters are the outcome's free ones, and then the gate's, in conditioned units."""

    method: str
    count: int  # of the components
    outcome: Outcome | None
    z: np.ndarray  # (columns, units), possibly without columns
    weights: np.ndarray

    @property
    def first_gate(self) -> int:
        return self.outcome.layout.dim if self.outcome else 0

    def theta(self, point: np.ndarray) -> np.ndarray:
        layout = self.outcome.layout  # type: ignore[union-attr]
        return np.where(layout.free < 0, layout.start, point[layout.free])

    def gate(self, point: np.ndarray) -> np.ndarray:
        return point[self.first_gate :].reshape(self.count - 1, len(self.z))

    def terms(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
        """Log weights, their sum with the outcome's log densities, and its scores."""
        gate = normalised(np.vstack([np.zeros(len(self.weights)), self.gate(point) @ self.z]))
        if self.outcome is None:
            return gate, gate, None
        at_point = self.outcome.evaluator(self.theta(point), MOMENTS | SCORES)
        return gate, gate + at_point.logs, at_point.scores

    def scores(
        self, terms: tuple[Any, ...], evidence: np.ndarray, *, weighted: bool = False
    ) -> tuple[float, np.ndarray]:
        """The objective, and (parameters, units) its derivatives."""
        gate, logs, of_outcome = terms
        if weighted or self.method == "bch":
            claims = evidence
            values = (evidence * logs).sum(axis=0)
        else:
            values = log_sum(joint := logs + np.log(evidence + 1e-300))
            claims = np.exp(joint - values)
        scores = np.zeros((self.first_gate + 1, len(values)))
        for k in range(self.count if self.outcome else 0):
            np.add.at(scores, self.outcome.layout.free[k], claims[k] * of_outcome[k])  # type: ignore[union-attr]
        of_gate = (claims - np.exp(gate))[1:, None] * self.z
        return float(values @ self.weights), np.vstack(
            [scores[:-1], of_gate.reshape(-1, len(values))]
        )

    def gradient(self, terms: tuple[Any, ...], evidence: np.ndarray) -> np.ndarray:
        return self.scores(terms, evidence)[1] @ self.weights

    def maximised(
        self, start: np.ndarray, evidence: np.ndarray, *, weighted: bool = False
    ) -> np.ndarray:
        from scipy.optimize import minimize

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            value, scores = self.scores(self.terms(point), evidence, weighted=weighted)
            return -value / self.weights.sum(), -scores @ self.weights / self.weights.sum()

        return minimize(
            loss, start, jac=True, method="BFGS", options={"gtol": 1e-3 if weighted else 1e-7}
        ).x


class Classifier:
    """Units are assigned by their responses alone, so that nothing else bears on the errors."""

    def __init__(self, units: TrainingUnits, method: str) -> None:
        self.units = units
        self.method = method
        fitted = units.fitted
        shares = np.log(fitted.posteriors @ units.weights + 1e-300)[:, None]
        self.assigned = (fitted.logs + shares).argmax(axis=0) == np.arange(len(shares))[:, None]
        if method != "two-step" and not self.assigned.any(axis=1).all():
            raise FitError(
                f"No unit is assigned to component {self.assigned.any(axis=1).argmin()}, so its "
                "errors cannot be undone. Use method='two-step', or fewer components."
            )

    def chances(self, evidence: Evidence) -> np.ndarray:
        """Of each assignment (columns), given the true component."""
        counts = (evidence.posteriors * self.units.weights) @ self.assigned.T
        return counts / counts.sum(axis=1, keepdims=True)

    def evidence(self, of_units: Evidence, chances: np.ndarray | None = None) -> np.ndarray:
        if self.method == "two-step":
            return np.exp(of_units.logs - of_units.logs.max(axis=0))
        chances = self.chances(of_units) if chances is None else chances
        return (np.linalg.inv(chances).T if self.method == "bch" else chances) @ self.assigned


def solved(
    units: TrainingUnits, step: LastStep, seen: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The estimates on the units `seen`, their covariance, and the directions left open."""
    classifier = Classifier(units, step.method)
    fitted = units.fitted
    evidence = classifier.evidence(fitted)[:, seen]
    start = np.zeros((step.count - 1) * len(step.z))
    if step.outcome:
        layout = step.outcome.layout
        start = np.append(layout.flatten(np.tile(layout.start, (step.count, 1))), start)
    point = step.maximised(
        step.maximised(start, fitted.posteriors[:, seen], weighted=True), evidence
    )
    terms = step.terms(point)
    steps = _DIFFERENCE * np.eye(len(point))
    influences = np.zeros((len(point), len(units.weights)))
    influences[:, seen] = step.scores(terms, evidence)[1]
    gradient = step.gradient(terms, evidence)
    if not np.abs(gradient).max() < 1e-3 * step.weights.sum():
        raise FitError(
            "The last step has no maximum: the components are too hard to tell apart for this "
            "method, or an outcome is constant in one. Try method='two-step', or fewer terms."
        )

    def slope(of_units: Evidence, chances: np.ndarray | None = None) -> np.ndarray:
        return step.gradient(terms, classifier.evidence(of_units, chances)[:, seen]) - gradient

    for moved in units.moved():  # through the estimates of the first step
        influences += np.outer(slope(moved), moved.loglikes - fitted.loglikes) / STEP**2
    chances = classifier.chances(fitted)
    sizes = fitted.posteriors @ units.weights
    for k, s in np.ndindex(chances.shape) if step.method != "two-step" else ():  # and the second
        changed = chances.copy()
        changed[k, s] += _DIFFERENCE
        influence = fitted.posteriors[k] * (classifier.assigned[s] - chances[k, s]) / sizes[k]
        influences += np.outer(slope(fitted, changed) / _DIFFERENCE, influence)
    rises = [
        step.gradient(step.terms(point - h), evidence)
        - step.gradient(step.terms(point + h), evidence)
        for h in steps
    ]
    sizes, axes = np.linalg.eigh((np.array(rises) + np.array(rises).T) / (4 * _DIFFERENCE))
    fixed = sizes > _FLAT * step.weights.sum()
    inverse = (axes[:, fixed] / sizes[fixed]) @ axes[:, fixed].T
    return point, inverse @ units.scatter(influences) @ inverse, axes[:, ~fixed]
