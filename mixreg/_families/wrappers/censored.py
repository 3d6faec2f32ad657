"""Any law of a response that is known only to lie between two ends."""

from dataclasses import replace

import numpy as np

from ..._likelihood.law import Law, Wrapper
from ..._likelihood.model.sample import Sample
from ...exceptions import DataError

_TAIL_WORK = 3.0  # times that of a density


def widths(sample: Sample) -> np.ndarray:
    return sample.columns["upper"] - sample.columns["lower"]


class Censored(Wrapper):
    """The parameters and the distributions are those of the latent response.

    Those distributions give the probability of a censored row themselves, from its two ends.
    """

    def __init__(self, law: Law) -> None:
        super().__init__(law)
        self.title, self.density_work = f"Censored {law.title}", _TAIL_WORK * law.density_work

    def check_response(self, sample: Sample, name: str) -> None:
        lower, upper, censored = (
            sample.columns["lower"],
            sample.columns["upper"],
            widths(sample) > 0,
        )
        self.law.check_response(
            replace(sample, y=np.where(censored[:, None], np.nan, sample.y)), name
        )
        least, most = self.support[0], sample.columns.get("trials", self.support[1])
        empty = (upper <= least) | (lower >= most)
        if self.discrete:
            empty = np.floor(np.minimum(upper, most)) < np.ceil(np.maximum(lower, least))
        rule = f"Each interval of {name} must hold a value that its law can give"
        sample.refuse(sample.y[:, 0], censored & empty, rule, "Correct that row, or its bounds.")

    def standing_in(self, sample: Sample) -> Sample:
        """A bound may lie outside the law's range. Its row then takes the nearest value inside."""
        if self.discrete:
            return replace(sample, y=np.maximum(sample.y, 0))
        inside = sample.y[(sample.y > self.support[0]) & (sample.y < self.support[1])]
        y = np.clip(sample.y, *((inside.min(), inside.max()) if len(inside) else (0.5, 0.5)))
        zeros = self.zeros(sample)
        return replace(sample, y=y if zeros is None else np.where(zeros[:, None], 0.0, y))

    def check_components(self, sample: Sample, k: int) -> None:
        lower, upper = (np.unique(sample.columns[end]) for end in ("lower", "upper"))
        ends = np.union1d(lower, upper)
        one_sided = min(len(lower), len(upper)) == 1 or np.isfinite(ends).sum() <= 2
        if np.isinf(widths(sample)).all() and one_sided:
            raise DataError(
                f"Every row is censored, the first at {sample.y[0, 0]:g}, so the response's level "
                "and spread cannot be estimated. Check the bounds, or use family='binomial'."
            )
        self.law.check_components(sample, k)

    def informative(self, sample: Sample) -> np.ndarray | None:
        closed = np.isfinite(widths(sample))
        return closed if closed.any() else None

    def observed(self, sample: Sample, y: np.ndarray) -> Sample:
        if "left" not in sample.columns:
            raise ValueError(
                "New responses cannot be simulated for interval(...) or survival(...), whose rows "
                "do not say how other values would have been recorded. Use "
                "bootstrap(kind='rows'), or BIC."
            )
        left, right = sample.columns["left"], sample.columns["right"]
        y = np.clip(y[:, 0], left, right)
        ends = {"lower": np.where(y <= left, -np.inf, y), "upper": np.where(y >= right, np.inf, y)}
        return replace(sample, y=y[:, None], columns={**sample.columns, **ends})
