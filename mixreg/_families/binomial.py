"""Binomial components, for successes out of trials."""

import numpy as np
from scipy.special import betainc, betaln, log_expit, log_ndtr

from .._kernels.compiling import Kernel, inlined
from .._kernels.lanes import Lanes, exp, if_less, load, log, polynomial, store
from .._kernels.special import LOG_ROOT_2PI, log_near_one, magnitude, mills_ratio, normal_density
from .._likelihood.buffers import Workspace
from .._model.conditioning import Conditioning
from .._model.links import CLOGLOG, LOGIT, PROBIT, Link, bounded_exp
from .._model.sample import Sample
from .._model.specification import Specification
from ..exceptions import DataError
from . import linear
from .counts import Counts, check_counts
from .law import OF_NUMBERS, Predictors
from .linear import COLUMNS, PREDICTOR, capped_exp
from .scalar import Moments, Values

_SUCCESSES = COLUMNS
_FAILURES = COLUMNS + 1
_Outcome = tuple[Lanes, Lanes, Lanes]  # a log probability, the size of its slope, its curvature

_SMALL_RATE = 0.01
_chance_per_rate = polynomial([-1 / 720, 1 / 120, -1 / 24, 1 / 6, -1 / 2, 1.0])


@inlined
def _store(row: np.ndarray, at: int, success: _Outcome, failure: _Outcome) -> None:
    y = load(row, _SUCCESSES, at)
    rest = load(row, _FAILURES, at)
    store(row, linear.LOG_DENSITY, at, y * success[0] + rest * failure[0])
    store(row, linear.SCORE, at, y * success[1] - rest * failure[1])
    store(row, linear.CURVATURE, at, y * success[2] + rest * failure[2])
    store(row, linear.METRIC, at, (y + rest) * success[1] * failure[1])


@Kernel
def logit_terms(work: Workspace, k: int, length: int, level: int) -> None:
    for at in range(length):
        z = load(work.row_features, PREDICTOR, at)
        odds = exp(0.0 - magnitude(z))
        likelier = 1.0 / (1.0 + odds)
        loss = log_near_one(1.0 + odds, odds)
        p = if_less(z, 0.0, odds, 1.0) * likelier
        q = if_less(z, 0.0, 1.0, odds) * likelier
        success = if_less(z, 0.0, z, 0.0) - loss, q, p * q
        _store(work.row_features, at, success, (if_less(z, 0.0, 0.0, 0.0 - z) - loss, p, p * q))


@Kernel
def probit_terms(work: Workspace, k: int, length: int, level: int) -> None:
    for at in range(length):
        z = load(work.row_features, PREDICTOR, at)
        ratio = mills_ratio(magnitude(z))
        density = normal_density(z)
        likelier = 1.0 - density * ratio
        log_rarer = log(ratio) - 0.5 * z * z - LOG_ROOT_2PI
        log_likelier = log(likelier)
        steep = 1.0 / ratio
        gentle = density / likelier
        up = if_less(z, 0.0, steep, gentle)
        down = if_less(z, 0.0, gentle, steep)
        success = if_less(z, 0.0, log_rarer, log_likelier), up, up * (up + z)
        failure = if_less(z, 0.0, log_likelier, log_rarer), down, down * (down - z)
        _store(work.row_features, at, success, failure)


@Kernel
def cloglog_terms(work: Workspace, k: int, length: int, level: int) -> None:
    for at in range(length):
        z = load(work.row_features, PREDICTOR, at)
        rate = capped_exp(z)
        survival = exp(0.0 - rate)
        chance = if_less(rate, _SMALL_RATE, _chance_per_rate(rate), 1.0 - survival)
        up = survival * if_less(rate, _SMALL_RATE, 1.0, rate) / chance
        success = log(chance) + if_less(rate, _SMALL_RATE, z, 0.0), up, up * (up + rate - 1.0)
        _store(work.row_features, at, success, (0.0 - rate, rate, rate))


def _cloglog_logs(z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.log(-np.expm1(-bounded_exp(z))), -bounded_exp(z)


# By link: its kernel, and the log probabilities of a success and of a failure.
_LINKS = {
    "logit": (logit_terms, lambda z: (log_expit(z), log_expit(-z))),
    "probit": (probit_terms, lambda z: (log_ndtr(z), log_ndtr(-z))),
    "cloglog": (cloglog_terms, _cloglog_logs),
}


def _trials(sample: Sample) -> np.ndarray:
    return np.broadcast_to(sample.columns.get("trials", 1.0), len(sample))


def _log_ways(trials: np.ndarray, y: np.ndarray) -> np.ndarray:
    return -betaln(y + 1, trials - y + 1) - np.log1p(trials)


class Binomial(Counts):
    """Its values are the log probabilities of a success and of a failure, and the trials."""

    title = "Binomial"
    options = OF_NUMBERS | {"trials", "hurdle"}
    density_work = 800.0
    links = (LOGIT, PROBIT, CLOGLOG)

    def __init__(self, specification: Specification) -> None:
        super().__init__(specification)
        self.terms, self._logs = _LINKS[self.link.name]

    @property
    def range_links(self) -> list[Link]:
        return [self.link]

    def check_values(self, sample: Sample, name: str) -> None:
        check_counts(sample, name)
        rule = "cannot exceed its trials"
        way_out = "Check both columns."
        if "trials" not in sample.columns:
            rule = "must be 0 or 1"
            way_out = "For successes out of several trials, pass trials=."
        y = sample.y[:, 0]
        sample.refuse(y, y > _trials(sample), f"The response {name!r} {rule}", way_out)

    def check_components(self, sample: Sample, k: int) -> None:
        """Teicher's bound: n trials identify at most n parameters."""
        super().check_components(sample, k)
        trials = sample.by_unit(_trials(sample)).max()
        needed = 2 * k - 1 + self.specification.fixed
        if trials < needed and not np.ptp(sample.x, axis=0).any() and not np.ptp(sample.offset):
            more_data = "trials=" if self.specification.hurdle else "groups=, trials="
            raise DataError(
                f"This mixture cannot be identified: with constant means it needs {needed} trials "
                f"in a row or group, and the data have at most {trials:g}. A mixture of Bernoulli "
                f"laws is just another. Add {more_data} or covariates, or use fewer components."
            )

    def on_link_scale(self, sample: Sample) -> np.ndarray:
        trials = _trials(sample)[:, None]
        chance = (np.minimum(sample.y, trials) + 0.5) / (trials + 1)
        if self.link is CLOGLOG:
            return np.log(-np.log1p(-chance))
        return np.log(chance / (1 - chance)) * (0.6 if self.link is PROBIT else 1.0)

    def response_columns(self, sample: Sample) -> list[np.ndarray]:
        return [sample.y[:, 0], _trials(sample) - sample.y[:, 0]]

    def log_constants(self, sample: Sample, conditioning: Conditioning) -> np.ndarray:
        return _log_ways(_trials(sample), sample.y[:, 0])

    def values(self, predictors: Predictors, sample: Sample) -> Values:
        log_success, log_failure = self._logs(predictors["mean"])
        return log_success, log_failure, np.broadcast_to(_trials(sample), log_success.shape)

    def largest(
        self, log_success: np.ndarray, log_failure: np.ndarray, trials: np.ndarray
    ) -> np.ndarray:
        return trials

    def log_probability(
        self,
        counts: np.ndarray,
        log_success: np.ndarray,
        log_failure: np.ndarray,
        trials: np.ndarray,
    ) -> np.ndarray:
        return _log_ways(trials, counts) + counts * log_success + (trials - counts) * log_failure

    def tail_at(
        self,
        counts: np.ndarray,
        upper: bool,
        log_success: np.ndarray,
        log_failure: np.ndarray,
        trials: np.ndarray,
    ) -> np.ndarray:
        if upper:
            return betainc(counts + 1, trials - counts, np.exp(log_success))
        return betainc(trials - counts, counts + 1, np.exp(log_failure))

    def moments(
        self, log_success: np.ndarray, log_failure: np.ndarray, trials: np.ndarray
    ) -> Moments:
        mean = trials * np.exp(log_success)
        return mean, mean * np.exp(log_failure)

    def draw(
        self,
        rng: np.random.Generator,
        log_success: np.ndarray,
        log_failure: np.ndarray,
        trials: np.ndarray,
    ) -> np.ndarray:
        return rng.binomial(trials.astype(int), np.exp(log_success)).astype(float)
