"""Any law beside a mass at zero, which each row draws anew within its group's component."""

import numpy as np
from scipy.special import log_expit

from .._kernels.tracing.expression import Value
from .._mixtures.with_zeros import WithZeros
from .._model.blocks import Block, ColumnNames, Entries, Label, numbered
from .._model.conditioning import Conditioning
from .._model.layout import Parameters
from .._model.sample import Sample
from .extended import Extended
from .law import Law, Predictors


class ZerosLogit(Block):
    """The coefficients of the log odds of such a zero. Without a formula, only a constant."""

    name = "zeros"

    @property
    def size(self) -> int:
        return self.specification.predictors.zeros

    def free(self, k: int) -> np.ndarray:
        return numbered(k, self.size)

    def labels(self, names: ColumnNames) -> list[Label]:
        return [Label("zeros", (column,), caption=f"zeros: {column}") for column in names.zeros]

    def design(self, sample: Sample) -> np.ndarray:
        return sample.zeros_design

    def to_user(self, engine: Entries, conditioning: Conditioning) -> np.ndarray:
        return engine["zeros"] @ np.linalg.inv(conditioning.bases.zeros).T

    def to_engine(self, user: Entries, conditioning: Conditioning) -> np.ndarray:
        return user["zeros"] @ conditioning.bases.zeros.T


class ZerosByRow(Extended):
    """Under a hurdle, the observation has already confined the inner law above zero."""

    def __init__(self, law: Law) -> None:
        super().__init__(law, ZerosLogit(law.specification))
        self.title = law.title if self.specification.hurdle else f"Zero-Inflated {law.title}"
        self.has_zero_mass = not law.discrete

    def confined_at(self, predictors: Predictors, sample: Sample) -> WithZeros:
        laws = self.law.confined_at(predictors, sample)
        return WithZeros(laws, np.broadcast_to(predictors["zeros"], laws.size))

    def distributions(self, parameters: Parameters, sample: Sample) -> WithZeros:
        return self.confined_at(self.named_predictors(parameters, sample), sample)

    @property
    def is_traceable(self) -> bool:
        return self.law.is_traceable and not self.observation.hides_values

    def traced_logs(self, predictors: Predictors, sample: Sample) -> Value:
        is_zero = sample.y[:, 0] == 0
        of_law = log_expit(-predictors["zeros"]) + self.law.traced_logs(predictors, sample)
        at_zero = log_expit(predictors["zeros"])
        if self.discrete:  # the law has zeros of its own, unless it is confined above them
            has_zeros = self.observation.window(sample, discrete=True)[0] < 0
            at_zero = np.where(has_zeros, np.logaddexp(at_zero, of_law), at_zero)
        return np.where(is_zero, at_zero, of_law)

    def zeros(self, sample: Sample) -> None:
        """Each component can give them."""

    def working_response(self, sample: Sample) -> np.ndarray:
        return self.law.working_response(self.law.in_support(sample))

    def check_response(self, sample: Sample, name: str) -> None:
        if self.support[0] < 0:
            raise ValueError(
                "With groups or transition, zero_inflated does not apply to family="
                f"{self.specification.family!r}, whose values may be negative. Use a positive "
                "law, such as 'lognormal'."
            )
        super().check_response(sample, name)
