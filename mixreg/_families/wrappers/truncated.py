"""Any law of a response whose rows exist only between two bounds."""

import numpy as np

from ..._laws.laws import Laws
from ..._laws.truncated import TruncatedLaws
from ..._likelihood.law import Law, Predictors, Wrapper
from ..._likelihood.model.layout import Parameters
from ..._likelihood.model.sample import Sample
from ..._support.checks import LARGEST_VALUE

_MASS_WORK = 3.0  # times that of a density


def bounds_of(sample: Sample) -> np.ndarray:
    """(2, rows). A design holds an open end as the largest value allowed."""
    ends = sample.columns.get("bounds", np.full((len(sample), 2), [-np.inf, np.inf])).T
    return np.where(np.abs(ends) > LARGEST_VALUE / 2, np.copysign(np.inf, ends), ends)


class Truncated(Wrapper):
    """Each component is truncated. Under a hurdle, that is at zero too."""

    def __init__(self, law: Law) -> None:
        super().__init__(law)
        hurdle = self.specification.response.hurdle
        self.title = f"{'Hurdle' if hurdle else 'Truncated'} {law.title}"
        self.has_linked_mean, self.density_work = False, law.density_work * _MASS_WORK

    def _confined(self, laws: Laws, sample: Sample) -> TruncatedLaws:
        left, right = bounds_of(sample)
        if self.specification.response.hurdle:
            left = np.maximum(left, 0.0)
        if self.discrete:
            left, right = np.floor(left), np.ceil(right) - 1
        return TruncatedLaws(laws, left, right)

    def at(self, predictors: Predictors, sample: Sample) -> TruncatedLaws:
        return self._confined(self.law.at(predictors, sample), sample)

    def laws(self, parameters: Parameters, sample: Sample) -> TruncatedLaws:
        return self._confined(self.law.laws(parameters, sample), sample)

    def check_response(self, sample: Sample, name: str) -> None:
        self.law.check_response(sample, name)
        y, (left, right) = sample.y[:, 0], bounds_of(sample)
        lower, upper = (sample.columns.get(end, y) for end in ("lower", "upper"))
        sample.refuse(
            y,
            (upper <= left) | (lower >= right),
            f"In {name}, each response must lie strictly between its bounds",
            "Drop such rows. If values were recorded at the bound, write censored(...) instead.",
        )
