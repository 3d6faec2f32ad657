"""The objective that relates fitted components to outside variables.

With E the evidence that a unit's responses give for each component, it is the sum of
ln(sum of weight * E * outcome's density). BCH instead weighs each component's log density by E.
Where the fit had delayed entry, the weights are those among the survivors to it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..._likelihood.buffers import MOMENTS, SCORES
from ..._likelihood.terms import Evaluator
from ..._mixtures.mixtures import log_sum, normalised

# The weak prior's spread, on a link's scale. Log odds of 3% are then about one of these from zero.
LINK_SPREAD = 3.0


class Outcome(NamedTuple):
    """A law with its own parameters in each component, in conditioned units."""

    free: np.ndarray  # (count, width): each entry's place among the parameters, or -1
    start: np.ndarray  # (width,): the centre of the prior, and the value of the fixed entries
    spreads: np.ndarray  # (width,): of the prior
    evaluator: Evaluator
    at_entry: Evaluator | None = None  # of having survived to it

    def flat(self, row: np.ndarray) -> np.ndarray:
        """A value for each parameter, from one for each entry."""
        found = np.zeros(self.free.max() + 2)
        found[self.free] = row
        return found[:-1]

    def theta(self, point: np.ndarray) -> np.ndarray:
        return np.where(self.free < 0, self.start, point[self.free])


class Classified(NamedTuple):
    """What the first two steps hand on. Arrays (components, units)."""

    evidence: np.ndarray
    log_entered: np.ndarray  # of surviving to the entry of the fit's own response, or zeros

    def of(self, units: np.ndarray) -> "Classified":
        return Classified(self.evidence[:, units], self.log_entered[:, units])


class Terms(NamedTuple):
    """All that depends on the parameters. Scores are (components, entries, units)."""

    logits: np.ndarray
    logs: np.ndarray | float = 0.0  # of the outcome, given its entry
    scores: np.ndarray | None = None


@dataclass(frozen=True)
class LastStep:
    """Its parameters are the outcome's free ones, and then the gate's, in conditioned units."""

    is_weighted: bool  # as under BCH
    count: int  # of the components
    outcome: Outcome | None
    z: np.ndarray  # (columns, units), without columns if the weights are of no concern
    weights: np.ndarray

    @property
    def first_gate(self) -> int:
        return int(self.outcome.free.max()) + 1 if self.outcome else 0

    def _with_gate(self, of_outcome: np.ndarray | None, of_gate: float) -> np.ndarray:
        gate = np.full((self.count - 1) * len(self.z), of_gate)
        if self.outcome is None or of_outcome is None:
            return gate
        return np.append(self.outcome.flat(of_outcome), gate)

    @property
    def centre(self) -> np.ndarray:
        return self._with_gate(self.outcome.start if self.outcome else None, 0.0)

    @property
    def precisions(self) -> np.ndarray:
        """Of the weak prior about that `centre`."""
        return self._with_gate(self.outcome.spreads if self.outcome else None, LINK_SPREAD) ** -2

    def gate(self, point: np.ndarray) -> np.ndarray:
        return point[self.first_gate :].reshape(self.count - 1, len(self.z))

    def terms(self, point: np.ndarray) -> Terms:
        logits = np.vstack([np.zeros(len(self.weights)), self.gate(point) @ self.z])
        if self.outcome is None:
            return Terms(logits)
        theta = self.outcome.theta(point)
        whole = self.outcome.evaluator(theta, MOMENTS | SCORES)
        if self.outcome.at_entry is None:
            return Terms(logits, whole.logs, whole.scores)
        entry = self.outcome.at_entry(theta, MOMENTS | SCORES)
        scores = np.asarray(whole.scores) - np.asarray(entry.scores)
        return Terms(logits, whole.logs - entry.logs, scores)

    def claims(self, terms: Terms, known: Classified) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each unit's objective, how much it counts in each component, and its weights there."""
        log_weights = normalised(terms.logits + known.log_entered)
        if not len(self.z):
            log_weights = np.zeros_like(log_weights)
        logs = log_weights + terms.logs
        if self.is_weighted:
            return (known.evidence * logs).sum(axis=0), known.evidence, np.exp(log_weights)
        joint = logs + np.log(known.evidence + 1e-300)
        values = log_sum(joint)
        return values, np.exp(joint - values), np.exp(log_weights)

    def scores(self, terms: Terms, known: Classified) -> tuple[float, np.ndarray]:
        """The objective, and (parameters, units) its derivatives."""
        values, claims, weights = self.claims(terms, known)
        of_outcome = np.zeros((self.first_gate + 1, len(values)))  # fixed entries land in the last
        if self.outcome is not None and terms.scores is not None:
            for places, scores in zip(
                self.outcome.free, claims[:, None] * terms.scores, strict=True
            ):
                np.add.at(of_outcome, places, scores)
        of_gate = ((claims - weights)[1:, None] * self.z).reshape(-1, len(values))
        return float(values @ self.weights), np.vstack([of_outcome[:-1], of_gate])

    def gradient(self, terms: Terms, known: Classified) -> np.ndarray:
        return self.scores(terms, known)[1] @ self.weights

    def maximised(
        self, start: np.ndarray, known: Classified, precisions: np.ndarray | float
    ) -> np.ndarray | None:
        """Under a prior with these precisions. None if the climb ends at no maximum."""
        from scipy.optimize import minimize

        centre, total = self.centre, self.weights.sum()

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            value, scores = self.scores(self.terms(point), known)
            pull = precisions * (point - centre)
            value -= pull @ (point - centre) / 2
            return np.nan_to_num(-value / total, nan=np.inf), (pull - scores @ self.weights) / total

        found = minimize(loss, start, jac=True, method="BFGS", options={"gtol": 1e-7})
        return found.x if np.abs(found.jac).max() < 1e-4 else None
