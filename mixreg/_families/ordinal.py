"""Ordinal components: P(y <= level j) = F(threshold j - x'beta)."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.special import log_expit, log_ndtr

from .._likelihood.buffers import LLF
from .._likelihood.terms import UNLIKELY, Linearised, LinearTerm, RowTerms
from .._mixtures.categorical import OnLevels
from .._mixtures.distributions import log_difference
from .._model.blocks import Block, ColumnNames, Entries, Label, Mean, numbered
from .._model.conditioning import Conditioning, triangular_factor
from .._model.layout import Parameters
from .._model.links import LOGIT, PROBIT
from .._model.sample import Sample
from ..exceptions import DataError
from .categorical import Categorical
from .law import Predictors

_FAR = 1e4  # stands for the infinite threshold beyond each end
_LOG_GAPS = -20.0, 6.0  # a level is then all but empty, or its neighbours are


class Thresholds(Block):
    """The engine holds the first, and the logarithms of the gaps between them."""

    name = "threshold"

    @property
    def size(self) -> int:
        return len(self.specification.response.levels) - 1

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:  # type: ignore[override]
        gaps = np.arange(self.size) > 0
        return np.where(gaps, _LOG_GAPS[0], -np.inf), np.where(gaps, _LOG_GAPS[1], np.inf)

    def free(self, k: int) -> np.ndarray:
        return numbered(k, self.size)

    @property
    def start(self) -> np.ndarray:
        """Equally likely levels."""
        link = PROBIT if self.specification.response.link else LOGIT
        cuts = link.of(np.arange(1, self.size + 1) / (self.size + 1))
        return np.append(cuts[0], np.log(np.diff(cuts)))

    def labels(self, names: ColumnNames) -> list[Label]:
        cuts = [f"{low}|{high}" for low, high in pairwise(self.specification.response.levels)]
        return [Label("threshold", (cut,), caption=f"threshold {cut}") for cut in cuts]

    @staticmethod
    def cuts(entries: np.ndarray) -> np.ndarray:
        return np.cumsum(np.hstack([entries[:, :1], np.exp(entries[:, 1:])]), axis=1)

    def to_user(self, engine: Entries, conditioning: Conditioning) -> np.ndarray:
        cuts = self.cuts(engine[self.name])
        if self.specification.response.has_constant:  # centred covariates bring an intercept
            return cuts - Mean(self.specification).to_user(engine, conditioning)[:, :1]
        return cuts

    def to_engine(self, user: Entries, conditioning: Conditioning) -> np.ndarray:
        cuts = user[self.name]
        return np.hstack([cuts[:, :1], np.log(np.maximum(np.diff(cuts), np.exp(_LOG_GAPS[0])))])

    def check(self, values: np.ndarray, where: str) -> None:
        if not (np.isfinite(values).all() and (np.diff(values) >= 0).all()):
            raise ValueError(f"In {where}, each component's thresholds must be finite and rise.")


class Ordinal(Categorical):
    """Its predictors are the mean's, and the thresholds above and below each row's level."""

    title = "Ordinal"
    links = (LOGIT, PROBIT)
    options = frozenset({"random", "offset"})

    def blocks(self) -> list[Block]:
        return [Mean(self.specification), Thresholds(self.specification)]

    def check_values(self, sample: Sample, name: str) -> None:
        if self.specification.response.has_constant:
            return
        factor = triangular_factor(np.column_stack([sample.x, np.ones(len(sample))]))
        if factor[-1, -1] < 1e-9:
            raise DataError(
                f"The thresholds of {name!r} take the place of the intercept. Take '0 +' out of "
                "the formula; in exog, put the constant first or leave it out."
            )

    def on_link_scale(self, sample: Sample) -> np.ndarray:
        middles = (self.codes(sample) + 0.5) / len(self.levels)
        return self.link.of(middles)[:, None] + 0.0 * sample.y

    def identified(self, theta: np.ndarray) -> np.ndarray:
        if self.specification.response.has_constant:
            theta = theta.copy()
            theta[..., self.specification.d] -= theta[..., 0]
            theta[..., 0] = 0.0
        return theta

    def _log_chance(self, upper: np.ndarray, lower: np.ndarray) -> np.ndarray:
        """ln(F(upper) - F(lower)), in the tail that keeps the digits."""
        log_cdf = log_ndtr if self.link is PROBIT else log_expit
        far = upper + lower > 0
        larger = np.where(far, -lower, upper)
        smaller = np.where(far, -upper, lower)
        return log_difference(log_cdf(larger), log_cdf(np.minimum(smaller, larger)))

    def _log_density(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """That of F, and its derivative."""
        if self.link is PROBIT:
            return -(z * z + np.log(2 * np.pi)) / 2, -z
        return -np.abs(z) - 2 * np.log1p(np.exp(-np.abs(z))), -np.tanh(z / 2)

    def named_predictors(self, parameters: Parameters, sample: Sample) -> dict[str, np.ndarray]:
        mean = self.predictors(parameters, sample)[..., 0]
        return {"mean": mean, "threshold": parameters["threshold"]}

    def at(self, predictors: Predictors, sample: Sample) -> OnLevels:
        gaps = predictors["threshold"][:, None] - predictors["mean"][..., None]
        gaps = np.pad(gaps, ((0, 0), (0, 0), (1, 1)), constant_values=(-np.inf, np.inf))
        return OnLevels(self._log_chance(gaps[..., 1:], gaps[..., :-1]), self.levels)

    def linearised(self, sample: Sample, conditioning: Conditioning) -> Linearised:
        d = self.specification.d
        count = len(self.levels) - 1
        codes = self.codes(sample)
        x = np.linalg.solve(conditioning.bases.mean.T, sample.x.T)
        mean = LinearTerm(0, np.arange(d), x)
        entries = d + np.arange(count)
        offset = sample.offset.T
        within = [np.arange(count)[:, None] <= highest for highest in (codes, codes - 1)]

        def at(theta: np.ndarray) -> tuple[list[np.ndarray], list[LinearTerm]]:
            steps = theta[:, entries]
            rates = np.hstack([np.ones((len(steps), 1)), np.exp(steps[:, 1:])])[..., None]
            cuts = np.pad(Thresholds.cuts(steps), ((0, 0), (1, 1)), constant_values=(-_FAR, _FAR))
            terms = [LinearTerm(j, entries, rates * used) for j, used in enumerate(within, 1)]
            return [theta[:, :d] @ x + offset, cuts[:, codes + 1], cuts[:, codes]], [mean, *terms]

        return at

    def row_terms(
        self, values: Sequence[np.ndarray], sample: Sample, level: int, *, mean_only: bool = False
    ) -> RowTerms:
        upper = values[1] - values[0]
        lower = values[2] - values[0]
        logs = np.fmax(self._log_chance(upper, lower), UNLIKELY)
        if level == LLF:
            return RowTerms(logs)
        (above, above_slope), (below, below_slope) = map(self._log_density, (upper, lower))
        up = np.exp(above - logs)
        down = -np.exp(below - logs)
        high = up * (up - above_slope)
        low = down * (down - below_slope)
        both = up * down
        pairs = {(1, 1): high, (2, 2): low, (2, 1): both, (1, 0): -high - both, (2, 0): -low - both}
        pairs[0, 0] = high + low + 2 * both
        return RowTerms(logs, [-up - down, up, down], pairs, pairs)  # the log density is concave

    @property
    def exponentials(self) -> np.ndarray:
        return self.specification.d + np.arange(1, len(self.levels) - 1)
