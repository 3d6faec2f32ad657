"""What the laws of a positive mean share: the log link, or the identity or the inverse."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from .._kernels.compiling import Kernel
from .._model.conditioning import Bases, Conditioning
from .._model.links import IDENTITY, INVERSE, LOG
from .._model.sample import Sample
from .._model.specification import Specification
from .law import OF_A_SPREAD, OF_DURATIONS, Predictors
from .linear import LinearFamily

_LEAST_PREDICTOR = 1e-100  # where a link's predictor is not positive, and so gives no mean
_HALVINGS = 30


class Amounts(LinearFamily):
    """Its dispersion is a `RelativeDispersion`."""

    links = (LOG, IDENTITY, INVERSE)
    support = (0, np.inf)
    has_boundaries = False
    options = OF_DURATIONS | OF_A_SPREAD
    density_work = 500.0

    def __init__(self, specification: Specification) -> None:
        super().__init__(specification)
        self.heavy_tailed = self.link is INVERSE  # the reciprocal of a small amount is huge

    def exact_kernels(self) -> Mapping[str, Kernel]:
        return super().exact_kernels() if self.link is LOG and hasattr(self, "terms") else {}

    def means(self, predictors: Predictors) -> np.ndarray:
        least = -np.inf if self.link is LOG else _LEAST_PREDICTOR
        return super().means({"mean": np.maximum(predictors["mean"], least)})

    def variation(self, predictors: Predictors) -> np.ndarray:
        """The standard deviation over the mean."""
        return np.exp(predictors[str(self.dispersion)])

    def mean_unit(self, predictors: Predictors) -> np.ndarray:
        relative = np.minimum(self.variation(predictors), 1.0)
        return relative if self.link is LOG else relative * np.abs(predictors["mean"])

    def units_of(self, sample: Sample, bases: Bases) -> Conditioning:
        """Under another link, the pilot follows that of the logarithms, and stays positive."""
        if self.link is LOG:
            return super().units_of(sample, bases)
        seen = sample if (zeros := self.zeros(sample)) is None else sample.take(~zeros)
        logs = Conditioning.of(replace(seen, y=np.log(seen.y)), self.specification, bases)
        aims = self.link.of(np.exp(seen.x @ logs.pilot))
        pilot = np.linalg.lstsq(seen.x / aims, 1 - seen.offset / aims)[0]
        level = np.linalg.lstsq(seen.x, np.median(aims) - seen.offset + 0 * aims)[0]
        for _ in range(_HALVINGS):
            if (sample.x @ pilot + sample.offset).min() > aims.min() / 2:
                break
            pilot = (pilot + level) / 2
        size = float(np.median(aims))
        sized = {name: getattr(logs, name) * size for name in ("spread", "resolution", "grid")}
        return replace(logs, pilot=pilot, relative_spread=logs.spread[0, 0], **sized)
