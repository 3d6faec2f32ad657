"""Probabilities too small for a double are zero, and never NaN."""

import numpy as np

from mixreg._families.registry import family_of, plain_model
from mixreg._families.scalar import Frozen
from mixreg._model.specification import Response


def test_an_inverse_gaussian_spike_has_no_upper_tail():
    phi = np.logspace(-30, -12, 200)[None]
    laws = Frozen(
        family_of(plain_model(Response("inverse-gaussian"))), (np.full((1, 200), 1.7), phi)
    )
    assert (laws.sf(np.full(200, 3.1)) == 0).all()
    assert np.isnan(laws.sf(np.full(200, np.nan))).all()
