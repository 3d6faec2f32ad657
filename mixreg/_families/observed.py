"""The log probability of what each row tells, in the form that can be traced.

It is that of the `Observation`, with a choice in each row where that takes some rows at a time.
"""

from typing import TYPE_CHECKING

import numpy as np

from .._kernels.tracing.derivatives import contracted
from .._kernels.tracing.expression import Value
from .._mixtures.distributions import log_difference
from .._model.sample import Sample

if TYPE_CHECKING:
    from .scalar import ScalarLaw, Values

_NEGLIGIBLE = 300.0  # a tail so far under another, in its logarithm, takes nothing from it


def _log_between(
    law: "ScalarLaw", values: "Values", lower: np.ndarray, upper: np.ndarray, rows: np.ndarray
) -> Value:
    """In these rows, of a value above `lower` and at most `upper`."""
    least, most = law.support
    has_lower = lower >= least if law.discrete else lower > least
    has_upper = upper < most
    logs: Value = 0.0
    if (chosen := rows & has_lower & ~has_upper).any():
        logs = np.where(chosen, law.log_tail(lower, True, *values), logs)
    if (chosen := rows & ~has_lower & has_upper).any():
        logs = np.where(chosen, law.log_tail(upper, False, *values), logs)
    if (chosen := rows & has_lower & has_upper).any():  # in whichever tail keeps the digits
        below = law.log_tail(upper, False, *values)
        above = law.log_tail(lower, True, *values)
        is_low = below < above
        larger = np.where(is_low, below, above)
        smaller = np.where(
            is_low, law.log_tail(lower, False, *values), law.log_tail(upper, True, *values)
        )
        smaller = np.fmax(smaller, larger - _NEGLIGIBLE)  # whose derivatives may be infinite
        logs = np.where(chosen, contracted(log_difference, larger, smaller), logs)
    return logs


def log_observed(law: "ScalarLaw", values: "Values", sample: Sample) -> Value:
    observation = law.observation
    exact = observation.exact_rows(sample)
    lower, upper = observation.ends(sample)
    if law.discrete:  # counts include both ends
        lower = np.ceil(lower) - 1
    left, right = observation.window(sample, discrete=law.discrete)
    logs = _log_between(law, values, np.maximum(lower, left), np.minimum(upper, right), ~exact)
    if exact.any():
        logs = np.where(exact, law.logpdf(sample.y[:, 0], *values), logs)
    return logs - _log_between(law, values, left, right, np.ones_like(exact))
