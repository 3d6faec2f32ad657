"""Responses whose rows exist only between two bounds. Each component is truncated."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .._mixtures.confined import Confined
from .._mixtures.distributions import Distributions
from .._model.sample import Sample
from .._support.checks import LARGEST_VALUE
from .observation import Observation

if TYPE_CHECKING:
    from .._families.law import Law

TRUNCATED = "A truncated response"
_MASS_WORK = 3.0  # times that of a density


@dataclass(frozen=True)
class Truncated(Observation):
    """The values between the bounds are seen as `within` says."""

    within: Observation
    bounded: bool = True  # whether each row has "bounds"
    hurdle: bool = False  # whether zero is a lower bound too

    @property
    def options(self) -> frozenset[str]:
        marks = {TRUNCATED: self.bounded, "hurdle": self.hurdle}
        return self.within.options | {name for name, holds in marks.items() if holds}

    @property
    def hides_values(self) -> bool:
        return self.within.hides_values

    @property
    def changes_means(self) -> bool:
        return True

    @property
    def is_conditional(self) -> bool:
        return self.within.is_conditional

    @property
    def work(self) -> float:
        return _MASS_WORK * self.within.work

    def title(self, law: str) -> str:
        return f"{'Hurdle' if self.hurdle else 'Truncated'} {self.within.title(law)}"

    def bounds(self, sample: Sample) -> np.ndarray:
        """A design holds an open end as the largest value allowed."""
        if not self.bounded:
            return super().bounds(sample)
        ends = sample.columns["bounds"].T
        return np.where(np.abs(ends) > LARGEST_VALUE / 2, np.copysign(np.inf, ends), ends)

    def window(self, sample: Sample, *, discrete: bool) -> tuple[np.ndarray, np.ndarray]:
        left, right = self.bounds(sample)
        if self.hurdle:
            left = np.maximum(left, 0.0)
        return (np.floor(left), np.ceil(right) - 1) if discrete else (left, right)

    def confined(self, laws: Distributions, sample: Sample) -> Confined:
        return Confined(laws, *self.window(sample, discrete=laws.discrete))

    def check(self, law: "Law", sample: Sample, name: str) -> None:
        self.within.check(law, sample, name)
        lower, upper = self.ends(sample)
        left, right = self.bounds(sample)
        sample.refuse(
            sample.y[:, 0],
            (upper <= left) | (lower >= right),
            f"In {name}, each response must lie strictly between its bounds",
            "Drop such rows. If values were recorded at the bound, write censored(...) instead.",
        )

    def ends(self, sample: Sample) -> tuple[np.ndarray, np.ndarray]:
        return self.within.ends(sample)

    def log_probability(self, laws: Distributions, sample: Sample) -> np.ndarray:
        return self.within.log_probability(laws, sample)

    def record(self, law: "Law", sample: Sample, y: np.ndarray) -> Sample:
        return self.within.record(law, sample, y)

    def informative(self, sample: Sample) -> np.ndarray | None:
        return self.within.informative(sample)

    def condition(self, sample: Sample) -> Sample:
        return self.within.condition(sample)

    def standing_in(self, law: "Law", sample: Sample) -> Sample:
        return self.within.standing_in(law, sample)

    def check_estimable(self, sample: Sample) -> None:
        self.within.check_estimable(sample)
