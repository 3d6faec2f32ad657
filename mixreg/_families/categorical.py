"""What the laws on levels share, and multinomial components."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from .._likelihood.buffers import HESSIAN, LLF
from .._likelihood.terms import RowTerms
from .._mixtures.categorical import OnLevels, level_values
from .._mixtures.mixtures import normalised
from .._model.conditioning import Bases, Conditioning
from .._model.layout import Parameters
from .._model.links import LOGIT, Link
from .._model.sample import Sample
from .._model.specification import Specification
from ..exceptions import DataError
from .family import Functional, MeanSlope
from .law import Law, Predictors

WORKING_LOGIT = 2.0  # a row's own level starts so far ahead of the reference, or behind it


def check_cells(model: Specification, sample: Sample, dim: int) -> None:
    """Without covariates or groups, the table of the responses is all that the data say."""
    binary = "trials" not in sample.columns
    cells = math.prod(
        2.0 if law.family == "binomial" and binary else float(len(law.levels))
        for law in model.components[0]
    )
    varying = np.ptp(sample.x, axis=0).any() or np.ptp(sample.z, axis=0).any()
    if dim >= cells > 0 and not varying and sample.rows_are_units and not np.ptp(sample.offset):
        raise DataError(
            f"This mixture cannot be identified: it has {dim} parameters, and the table of the "
            f"responses has only {cells - 1:g} free cells. Use fewer components, or add "
            "responses, covariates or groups=."
        )


class Categorical(Law):
    """The engine works on the link's own scale, from coefficients of zero."""

    discrete = True
    options = frozenset[str]()

    @property
    def levels(self) -> tuple[Any, ...]:
        return self.specification.response.levels

    def codes(self, sample: Sample) -> np.ndarray:
        """From 0; a gap has the code after the last."""
        return np.searchsorted(level_values(self.levels), sample.y[:, 0])

    @property
    def range_links(self) -> list[Link]:
        return [LOGIT] * len(self.levels)

    def units_of(self, sample: Sample, bases: Bases) -> Conditioning:
        unit = Conditioning.unit(self.specification)
        return Conditioning(bases, unit.pilot, unit.spread, unit.resolution, unit.grid)

    def check_components(self, sample: Sample, k: int) -> None:
        check_cells(self.specification, sample, self.layout(k).dim)

    @property
    def is_traceable(self) -> bool:
        return True

    def traced_terms(self, values: Sequence[Any], sample: Sample) -> RowTerms:
        return self.row_terms(values, sample, HESSIAN)


class Multinomial(Categorical):
    """Each level but the first has a linear predictor, its log odds against that one."""

    title = "Multinomial"
    links = (LOGIT,)

    @property
    def row_work(self) -> float:
        return self.density_work * len(self.levels)

    def on_link_scale(self, sample: Sample) -> np.ndarray:
        """Zero throughout for a gap."""
        codes = self.codes(sample)[:, None]
        return WORKING_LOGIT * ((codes == np.arange(1, len(self.levels))) - 1.0 * (codes == 0))

    def named_predictors(self, parameters: Parameters, sample: Sample) -> dict[str, np.ndarray]:
        return {"mean": np.moveaxis(self.predictors(parameters, sample), 2, 0)}

    def at(self, predictors: Predictors, sample: Sample) -> OnLevels:
        logits = predictors["mean"]
        logs = normalised(np.concatenate([0.0 * logits[:1], logits]))
        return OnLevels(np.moveaxis(logs, 0, 2), self.levels)

    def row_terms(
        self, values: Sequence[np.ndarray], sample: Sample, level: int, *, mean_only: bool = False
    ) -> RowTerms:
        codes = self.codes(sample)
        top = np.maximum(reduce(np.maximum, values), 0.0)
        odds = [np.exp(logit - top) for logit in values]
        mass = sum(odds, np.exp(-top))
        own = sum(logit * (codes == j) for j, logit in enumerate(values, 1))
        chosen = own - top - np.log(mass)
        if level == LLF:
            return RowTerms(chosen)
        chances = [each / mass for each in odds]
        pairs = {
            (i, j): chances[i] * ((i == j) - chances[j])
            for i in range(len(values))
            for j in range(i + 1)
        }
        return RowTerms(chosen, [(codes == j) - p for j, p in enumerate(chances, 1)], pairs, pairs)

    def mean_slopes(
        self, parameters: Parameters, sample: Sample, instead: Functional | None = None
    ) -> list[list[MeanSlope]]:
        chances = np.moveaxis(self.distributions(parameters, sample).means, 2, 0)
        entries = np.arange(parameters.layout.means.stop).reshape(len(chances) - 1, -1)
        return [
            [
                MeanSlope(places, sample.x, chance * ((i == j) - chances[j]))
                for j, places in enumerate(entries, 1)
            ]
            for i, chance in enumerate(chances)
        ]
