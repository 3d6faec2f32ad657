"""Probabilities too small for a double are zero, and never NaN."""

import numpy as np

from mixreg._families.inverse_gaussian import InverseGaussianLaws


def test_an_inverse_gaussian_spike_has_no_upper_tail():
    phi = np.logspace(-30, -12, 200)[None]
    laws = InverseGaussianLaws(np.full((1, 200, 1), 1.7), phi)
    assert (laws.sf(np.full(200, 3.1)) == 0).all()
    assert np.isnan(laws.sf(np.full(200, np.nan))).all()
