"""Start-stop rows: those of a group are stretches of one life, whose covariates may change."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from .._mixtures.confined import Confined
from .._mixtures.distributions import Distributions
from .._model.sample import Sample
from .censored import with_ends
from .survival import Survival

if TYPE_CHECKING:
    from .._families.law import Law

EPISODES = "episodes"
_OWN_LIVES = "If each row is a life of its own, as for patients in hospitals, pass episodes=False."
_ROUNDING = 1e-9  # relative: a start that was computed may fall so far before the last stop


def _of_each_life(reduction: np.ufunc, values: np.ndarray, sample: Sample) -> np.ndarray:
    """In each row, the least or the greatest value of its subject."""
    found = values[sample.leaders].copy()
    reduction.at(found, sample.unit_of_row, values)
    return sample.by_row(found)


def _resumed_at(sample: Sample) -> np.ndarray:
    """The start of each row that is not its subject's first, and zero in those."""
    start = sample.columns["entry"]
    return np.where(start > _of_each_life(np.minimum, start, sample), start, 0.0)


@dataclass(frozen=True)
class Episodes(Survival):
    """A later row counts given that its start was reached, within the subject's own component.

    Only the first start selects the subjects, and so conditions the whole mixture.
    """

    delayed_entry: bool = True

    @property
    def options(self) -> frozenset[str]:
        return super().options | {EPISODES}

    @property
    def joins_rows(self) -> bool:
        return True

    def log_probability(self, laws: Distributions, sample: Sample) -> np.ndarray:
        logs = super().log_probability(laws, sample)
        resumed = _resumed_at(sample)
        if (later := resumed > 0).any():
            logs[:, later] -= laws.take(later).logsf(resumed[later])
        return np.where(np.isnan(logs) & later, -np.inf, logs)  # the start was out of reach

    def condition(self, sample: Sample) -> Sample:
        first_start = sample.columns["entry"] - _resumed_at(sample)
        unresumed = replace(sample, columns={**sample.columns, "entry": np.zeros(len(sample))})
        return with_ends(unresumed, first_start, np.full(len(sample), np.inf))

    def continued(self, sample: Sample, past: Sample, units: np.ndarray) -> Sample:
        """A subject's time lies beyond its last stop."""
        stops = _of_each_life(np.maximum, self.ends(past)[0], past)[past.leaders]
        survived = np.where(units < 0, 0.0, stops[units])
        return replace(sample, columns={**sample.columns, "survived": survived})

    def confined(self, laws: Distributions, sample: Sample) -> Distributions:
        if "survived" not in sample.columns:
            return laws
        return Confined(laws, sample.columns["survived"], np.full(len(sample), np.inf))

    def standing_in(self, law: "Law", sample: Sample) -> Sample:
        """Where a life was cut says nothing of its length."""
        return replace(sample, y=_of_each_life(np.maximum, sample.y[:, 0], sample)[:, None])

    def check(self, law: "Law", sample: Sample, name: str) -> None:
        super().check(law, sample, name)
        start, stop = sample.columns["entry"], self.ends(sample)[0]
        order = np.lexsort([start, sample.unit_of_row])
        same_life = np.diff(sample.unit_of_row[order]) == 0
        earlier, later = order[:-1][same_life], order[1:][same_life]
        rows = np.arange(len(sample))
        overlapping = np.isin(rows, later[start[later] < stop[earlier] * (1 - _ROUNDING)])
        rule = f"In {name}, a group's rows are episodes, so each must start after the last stop"
        sample.refuse(start, overlapping, rule, _OWN_LIVES)
        rule = f"In {name}, a group's rows are episodes, so only the last may stop at an event"
        sample.refuse(stop, np.isin(rows, earlier) & self.exact_rows(sample), rule, _OWN_LIVES)
