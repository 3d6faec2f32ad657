"""Probabilities too small for a double are zero, and never NaN."""

import numpy as np
import pytest
from scipy import stats

from mixreg._families.registry import family_of, plain_model
from mixreg._families.scalar import Frozen
from mixreg._mixtures.confined import Confined
from mixreg._model.specification import Response


def test_an_inverse_gaussian_spike_has_no_upper_tail():
    phi = np.logspace(-30, -12, 200)[None]
    laws = Frozen(
        family_of(plain_model(Response("inverse-gaussian"))), (np.full((1, 200), 1.7), phi)
    )
    assert (laws.sf(np.full(200, 3.1)) == 0).all()
    assert np.isnan(laws.sf(np.full(200, np.nan))).all()


@pytest.mark.parametrize("bound", [0, 6, 40])
def test_draws_of_truncated_counts_follow_their_law_however_little_is_left(bound):
    whole = Frozen(family_of(plain_model(Response("poisson"))), (np.array([[50.0], [3.0]]),))
    laws = Confined(whole, np.array([float(bound)]), np.array([np.inf]))
    drawn = laws.draw(np.ones((20_000, 1), dtype=int), np.random.default_rng(0)).ravel()
    counts = bound + np.arange(1, 6)
    expected = stats.poisson.pmf(counts, 3) / stats.poisson.sf(bound, 3)
    assert drawn.min() > bound
    assert (drawn[:, None] == counts).mean(axis=0) == pytest.approx(expected, abs=0.012)


def test_moments_above_zero_of_a_spike_beside_a_long_tail():
    mean, shape = np.array([[1e-9], [1e4]]), np.array([[1.0], [1e-9]])
    whole = Frozen(family_of(plain_model(Response("negative-binomial"))), (mean, shape))
    laws = Confined(whole, np.zeros(1), np.array([np.inf]))
    mass = -np.expm1(-shape * np.log1p(mean / shape))
    assert laws.means[..., 0] == pytest.approx(mean / mass, rel=1e-4)
    assert laws.scales[0, 0] == pytest.approx(np.sqrt(1e-9), rel=1e-4)
