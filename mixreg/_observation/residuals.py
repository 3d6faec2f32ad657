"""Where each response lies in its distribution, whatever way it was observed."""

import numpy as np

from .._mixtures.mixtures import Mixtures
from .._model.sample import Sample
from .observation import Observation


def randomised_tails(
    mixtures: Mixtures, observation: Observation, sample: Sample, shares: np.ndarray
) -> np.ndarray:
    """(2, n): the probability below and above the one response, uniform if the laws are right.

    That of a count, a zero or a range is split between them by the random `shares`.
    """
    lower, upper = observation.ends(sample)
    if mixtures.discrete:
        lower = np.ceil(lower) - 0.5
    elif mixtures.two_part:
        lower = np.nextafter(lower, -np.inf)
    endless = upper == np.inf  # such a range holds the cured too
    below = shares * mixtures.cdf(lower) + (1 - shares) * np.where(endless, 1, mixtures.cdf(upper))
    above = shares * mixtures.sf(lower) + (1 - shares) * np.where(endless, 0, mixtures.sf(upper))
    if observation.is_conditional:
        entry = observation.ends(observation.condition(sample.in_units(None)))[0]
        entered = mixtures.sf(entry)
        below = (below - mixtures.cdf(entry)) / entered
        above = above / entered
    return np.maximum([below, above], 1e-300)
