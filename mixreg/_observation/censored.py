"""Responses that are known only to lie between two ends.

The parameters and the distributions are those of the latent response.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from .._mixtures.distributions import Distributions
from .._model.sample import Sample
from ..exceptions import DataError
from .grid import Grid
from .observation import Observation

if TYPE_CHECKING:
    from .._families.law import Law

CENSORED = "A censored response"
_TAIL_WORK = 3.0  # times that of a density


def with_ends(sample: Sample, lower: np.ndarray, upper: np.ndarray) -> Sample:
    """Rows that tell these ends. `y` is the middle, the only finite end, or a typical value."""
    ends = np.column_stack([lower, upper])
    closed = np.isfinite(ends)
    y = np.where(closed, ends, 0.0).sum(axis=1) / np.maximum(closed.sum(axis=1), 1)
    if closed.any():
        y[~closed.any(axis=1)] = np.median(y[closed.any(axis=1)])
    y[np.isnan(lower)] = np.nan
    columns = {**sample.columns, "lower": lower, "upper": upper}
    return replace(sample, y=y[:, None], columns=columns)


@dataclass(frozen=True)
class Censored(Observation):
    """Its columns are the ends. With "left" and "right", any value past those is censored."""

    @property
    def options(self) -> frozenset[str]:
        return frozenset({CENSORED})

    @property
    def hides_values(self) -> bool:
        return True

    @property
    def work(self) -> float:
        return _TAIL_WORK

    def title(self, law: str) -> str:
        return f"Censored {law}"

    def ends(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        return sample.columns["lower"], sample.columns["upper"]

    def log_probability(self, laws: Distributions, sample: Sample) -> np.ndarray:
        exact = self.exact_rows(sample)
        if exact.all():
            return laws.log_density(sample.y)
        lower, upper = (end[~exact] for end in self.ends(sample))
        if laws.discrete:  # counts include both ends
            lower = np.ceil(lower) - 1
        logs = np.empty(laws.size)
        logs[:, ~exact] = laws.take(~exact).log_between(lower, upper)
        logs[:, exact] = laws.take(exact).log_density(sample.y[exact])
        return logs

    def record(self, law: "Law", sample: Sample, y: np.ndarray) -> Sample:
        if "left" not in sample.columns:
            grid = Grid.of(*self.ends(sample), discrete=law.discrete)
            return with_ends(sample, *grid.ends(y[:, 0]))
        left = sample.columns["left"]
        right = sample.columns["right"]
        values = np.clip(y[:, 0], left, right)
        lower = np.where(values <= left, -np.inf, values)
        upper = np.where(values >= right, np.inf, values)
        return with_ends(sample, lower, upper)

    def informative(self, sample: Sample) -> np.ndarray | None:
        lower, upper = self.ends(sample)
        closed = np.isfinite(upper - lower)
        return closed if closed.any() else None

    def standing_in(self, law: "Law", sample: Sample) -> Sample:
        """A bound may lie outside the law's range. Its row then takes the nearest value inside."""
        if law.discrete:
            return replace(sample, y=np.maximum(sample.y, 0))
        inside = sample.y[(sample.y > law.support[0]) & (sample.y < law.support[1])]
        nearest = np.clip(sample.y, inside.min(), inside.max()) if len(inside) else 0.5
        return replace(sample, y=np.where(self.exact_rows(sample)[:, None], sample.y, nearest))

    def check(self, law: "Law", sample: Sample, name: str) -> None:
        exact = self.exact_rows(sample)
        law.check_values(replace(sample, y=np.where(exact[:, None], sample.y, np.nan)), name)
        lower, upper = self.ends(sample)
        least = law.support[0]
        most = sample.columns.get("trials", law.support[1])
        if law.discrete:
            empty = np.floor(np.minimum(upper, most)) < np.ceil(np.maximum(lower, least))
        else:
            too_low = upper < least if law.has_zero_mass else upper <= least
            empty = too_low | (lower >= most)
        rule = f"Each interval of {name} must hold a value that its law can give"
        sample.refuse(sample.y[:, 0], ~exact & empty, rule, "Correct that row, or its bounds.")

    def check_estimable(self, sample: Sample) -> None:
        lower, upper = map(np.unique, self.ends(sample))
        ends = np.union1d(lower, upper)
        one_sided = min(len(lower), len(upper)) == 1 or np.isfinite(ends).sum() <= 2
        if self.informative(sample) is None and one_sided:
            raise DataError(
                f"Every row is censored, the first at {sample.y[0, 0]:g}, so the response's level "
                "and spread cannot be estimated. Check the bounds, or use family='binomial'."
            )
