"""Fits for prediction: components that share a prior, whose spreads are learnt from the fit.

Each component is a common centre plus its own deviation. Each column of the mean and of the gate
has its own prior variance, so that columns which tell nothing are shrunk away. The constants were
settled on rows held out of training sets: see docs/accuracy.md.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ..._likelihood import given
from ..._likelihood.buffers import MOMENTS, OWN_ONLY, SCORES
from ..engine.degeneracy import DegeneracyRule
from ..engine.engine import Engine
from ..engine.rows import TiledRows

_STEPS = 20  # of L-BFGS, between two updates of the prior


class _Prior(NamedTuple):
    first_variance: float  # of a deviation, summed over the columns
    pooling: float  # imagined coefficients that draw a column's variance towards that of all
    inflation: float  # of each update
    flat: float  # the precision of a deviation in what no slope measures, such as an intercept


# By block. Laplace's method understates the variance of a gate that nearly separates.
_PRIORS = {
    "mean": _Prior(0.25, 2.0, 1.0, 1e-4),
    "gate": _Prior(24.0, 4.0, 3.0, 1e-3),
}
_SPENT_INFLATION = 1.25  # a component also chose its rows, which its coefficients do not count
_VAGUE = 1e-2  # added to a step's metric, so that no step is wild
_VARIANCE_RANGE = 1e-6, 1e5
_CUT, _KICK = 1.0, 0.3  # a split's change in the logit over its rows, and in the mean over its sd


@dataclass(frozen=True)
class Shrunk:
    """A fit in the engine's units. Prior variances are those of standardised slopes."""

    theta: np.ndarray
    centre: np.ndarray
    centre_variances: dict[str, np.ndarray]  # by block; a gate has no centre
    deviation_variances: dict[str, np.ndarray]
    spent: np.ndarray  # each component's effective number of mean coefficients


def _standardiser(design: np.ndarray, basis: np.ndarray) -> np.ndarray:
    """Takes conditioned coefficients to the effects of a standard deviation of each column."""
    return (design.std(axis=0)[:, None] * np.linalg.inv(basis))[np.ptp(design, axis=0) > 0]


def _regular(matrices: np.ndarray) -> np.ndarray:
    """With diagonals raised past rounding, for a component whose rows are few and very precise."""
    return matrices * (1 + 1e-10 * np.eye(matrices.shape[-1]))


def _relearnt_variances(
    old: np.ndarray, effects: np.ndarray, rows: np.ndarray, covariances: np.ndarray, pooling: float
) -> np.ndarray:
    """MacKay's update, from some rows of coefficients and the covariance of each."""
    if not len(old):
        return old
    errors = ((effects @ covariances) * effects).sum(axis=-1)
    determined = np.clip(1 - errors / old, 1e-3, 1.0).sum(axis=0)
    squares = ((rows @ effects.T) ** 2).sum(axis=0)
    typical = np.exp(np.log((squares + 0.1 * old) / (determined + 0.1)).mean())
    return np.clip((squares + pooling * typical) / (determined + pooling), *_VARIANCE_RANGE)


class Shrinker:
    """Makes such fits on any rows that are in the coordinates of `whole`."""

    def __init__(self, whole: TiledRows) -> None:
        sample, conditioning = whole.sample, whole.conditioning
        self.layout = layout = whole.family.layout(1)
        self.floors = DegeneracyRule(whole).deep
        bases = conditioning.bases
        self.effects = {
            "mean": np.kron(np.eye(layout.p), _standardiser(sample.x, bases.mean)),
            "gate": _standardiser(sample.z, bases.gate),
        }
        self.gate_constant = bases.gate_constant
        constant = np.linalg.solve(bases.mean.T, np.average(sample.x, 0, sample.counts))
        pilot = bases.mean @ conditioning.pilot @ np.linalg.inv(conditioning.spread)
        slopes = pilot - np.outer(constant, constant @ pilot)
        self.level = layout.start.copy()  # the law that no covariate moves
        self.level[layout.means] = -slopes.T.ravel()
        if layout.scales.stop:
            self.level[layout.scales] += 0.5 * np.log1p((slopes**2).sum(axis=0))
        self.upper = layout.upper.copy()  # no spread need exceed the range of all rows
        self.upper[layout.scales] = self.level[layout.scales] + np.log1p(np.ptp(whole.flat.y))
        self.moving = layout.free[0] >= 0
        self.moving[layout.gate] = True  # the prior stands in for a reference component

    def first(self) -> Shrunk:
        """One component without slopes."""
        shares = {name: np.ones(len(effect)) / len(effect) for name, effect in self.effects.items()}
        explained = 1 + (self.level[self.layout.means] ** 2).sum()
        centre = {"mean": explained * shares["mean"]}
        deviation = {name: _PRIORS[name].first_variance * share for name, share in shares.items()}
        return Shrunk(self.level[None], self.level, centre, deviation, np.zeros(1))

    def fitted(self, engine: Engine, fit: Shrunk, stages: int) -> Shrunk:
        """Climb and relearn the prior, in turns."""
        information = self._information(engine, fit.theta)
        for _ in range(stages):
            fit = self._climbed(engine, fit, information)
            information = self._information(engine, fit.theta)
            fit = self._relearnt(fit, information)
        return fit

    def split(self, engine: Engine, fit: Shrunk, k: int, rng: np.random.Generator) -> Shrunk:
        """With k components. The large and wide ones are likelier to be cut, through the middle."""
        flat = engine.data.flat
        layout = engine.layout
        theta = fit.theta.copy()
        claims = (engine.posteriors(theta).T + 1e-100) * flat.unit_weights
        scales = np.exp(theta[:, layout.scales]) if layout.scales.stop else np.ones((layout.k, 1))
        odds = claims.sum(axis=1) ** 2 * scales.mean(axis=1)
        to_conditioned = np.linalg.pinv(self.effects["gate"])
        halves = []
        for source in np.argsort(rng.exponential(size=layout.k) / odds)[: k - layout.k]:
            shares = claims[source] / claims[source].sum()
            change = np.zeros(layout.width)
            normal = to_conditioned @ rng.normal(0, np.sqrt(fit.deviation_variances["gate"]))
            along = flat.z @ normal
            middle = shares @ flat.z @ normal
            width = np.sqrt(shares @ (along - middle) ** 2) + 1e-3 * along.std() + 1e-300
            change[layout.gate] = (normal - middle * self.gate_constant) * _CUT / width
            x = shares @ flat.x
            kick = rng.normal(0, _KICK * scales[source])
            change[layout.means] = np.outer(kick, x / (x @ x + _VAGUE)).ravel()
            theta[source, layout.gate] -= np.log(2) * self.gate_constant
            halves.append(theta[source] + change)
            theta[source] -= change
        return replace(fit, theta=np.vstack([theta, *halves]))

    def _precisions(self, fit: Shrunk) -> tuple[np.ndarray, np.ndarray]:
        """Of a deviation, and of the centre. Spreads and tails deviate by about 1 in logarithm."""
        deviation = np.eye(self.layout.width)
        centre = 1e-8 * np.eye(self.layout.width)
        for name, effects in self.effects.items():
            square = self.layout[name], self.layout[name]
            deviation[square] *= _PRIORS[name].flat
            deviation[square] += effects.T @ (effects / fit.deviation_variances[name][:, None])
            if name in fit.centre_variances:
                centre[square] += effects.T @ (effects / fit.centre_variances[name][:, None])
        return deviation, centre

    def _information(self, engine: Engine, theta: np.ndarray) -> np.ndarray:
        """(k, width, width): that of each component's row, had the components been observed."""
        layout = engine.layout
        flat = engine.data.flat
        work = engine.workspace()
        engine.sums(theta, MOMENTS | SCORES | OWN_ONLY)
        blocks = np.zeros((layout.k, layout.width, layout.width))
        metric = work.solver.own_metric
        weights = softmax(layout.logit_rows(theta) @ flat.z.T, axis=0)
        fill = (engine.family.kernels() or given.KERNELS)["information"]
        for k, block in enumerate(blocks):
            metric[:] = 0.0
            fill(work, k, 0)
            block[layout.experts, layout.experts] = np.tril(metric) + np.tril(metric, -1).T
            variance = flat.unit_weights * weights[k] * (1 - weights[k])
            block[layout.gate, layout.gate] = (flat.z.T * variance) @ flat.z
        return blocks * np.outer(self.moving, self.moving)

    def _spent(self, information: np.ndarray, deviation: np.ndarray) -> np.ndarray:
        shares = np.linalg.solve(_regular(information + deviation), information)
        means = self.layout.means
        return shares[:, means, means].trace(axis1=1, axis2=2)

    def _climbed(self, engine: Engine, fit: Shrunk, information: np.ndarray) -> Shrunk:
        """Towards the posterior's mode, in coordinates where a unit step is about one of EM."""
        from scipy.optimize import minimize

        layout = engine.layout
        deviation, centre = self._precisions(fit)
        k = engine.layout.k
        metrics = np.concatenate([information + deviation, [information.sum(axis=0) + centre]])
        metrics = _regular(metrics) + _VAGUE * np.eye(layout.width)
        moves = np.linalg.inv(np.linalg.cholesky(metrics)).swapaxes(1, 2) * self.moving[:, None]
        moves[k, layout.gate] = 0.0
        if k == 1:
            moves[0, layout.experts] = 0.0
        # As in REML, the coefficients that a component has fitted do not count among its rows.
        spent = information[:, layout.scales, layout.scales].trace(axis1=1, axis2=2) / 2
        spent = np.minimum(_SPENT_INFLATION * self._spent(information, deviation), spent)
        widening = np.zeros((k, layout.width))
        lower = engine.lower_bounds(self.floors)[0]
        widening[:, layout.scales] = spent[:, None] / layout.p
        start = np.vstack([fit.theta - fit.centre, fit.centre])

        def at(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            """The deviations above the centre, and theta."""
            parts = start + (moves @ point.reshape(k + 1, -1, 1))[..., 0]
            free = parts[:k] + parts[k]
            return parts, np.where(self.moving, np.clip(free, lower, self.upper), free)

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            parts, theta = at(point)
            sums = engine.sums(theta, SCORES)
            gaps = parts[k] - self.level
            sums.gradient[:, layout.gate] = (sums.posterior_gate - sums.prior_gate)[:k]
            slopes = (sums.gradient + widening) * (theta == parts[:k] + parts[k])
            pulls = parts[:k] @ deviation
            pull = centre @ gaps
            penalty = (np.vdot(pulls, parts[:k]) + pull @ gaps) / 2 - np.vdot(widening, theta)
            gradient = np.vstack([pulls - slopes, pull - slopes.sum(axis=0)])
            if not np.isfinite(sums.llf[0] + gradient.sum()):
                return 1e300, 0.0 * point
            return penalty - sums.llf[0], (gradient[:, None] @ moves).ravel()

        options = {"maxiter": _STEPS, "maxfun": 2 * _STEPS, "ftol": 0.0, "gtol": 1e-2}
        with np.errstate(all="ignore"):
            found = minimize(
                loss, np.zeros(start.size), jac=True, method="L-BFGS-B", options=options
            )
        parts, theta = at(found.x)
        return replace(fit, theta=theta, centre=parts[k])

    def _relearnt(self, fit: Shrunk, information: np.ndarray) -> Shrunk:
        def updated(
            old: Mapping[str, np.ndarray], rows: np.ndarray, precisions: np.ndarray
        ) -> dict[str, np.ndarray]:
            covariances = np.linalg.inv(_regular(precisions))
            new = dict(old)
            for name in old:
                entries = self.layout[name]
                prior = _PRIORS[name]
                new[name] = prior.inflation * _relearnt_variances(
                    old[name],
                    self.effects[name],
                    rows[:, entries],
                    covariances[:, entries, entries],
                    prior.pooling,
                )
            return new

        deviation, centre = self._precisions(fit)
        deviations = fit.deviation_variances
        pooled = information.sum(axis=0) + centre + _VAGUE**2 * np.eye(len(centre))
        centres = updated(fit.centre_variances, (fit.centre - self.level)[None], pooled[None])
        learnt = updated(deviations, fit.theta - fit.centre, information + deviation)
        if len(fit.theta) == 1:  # only its gate deviates, and only from a component without a row
            learnt = deviations | {"gate": learnt["gate"]} if self.layout.count > 1 else deviations
        return Shrunk(fit.theta, fit.centre, centres, learnt, self._spent(information, deviation))
