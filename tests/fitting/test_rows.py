"""The optimiser needs nothing of the rows but what their protocol offers."""

import numpy as np
import pytest
from support import fit, two_lines

from mixreg._fitting.engine.engine import Optimiser
from mixreg._likelihood.climbing import NEWTON
from mixreg._support.facade import unwrap
from mixreg._support.parallel import WorkerPool


class Parts:
    """Rows that exist only as three parts."""

    def __init__(self, whole):
        self.family, self.conditioning = whole.family, whole.conditioning
        self._parts = [
            whole.like(whole.sample.take(slice(i, None, 3)), WorkerPool()) for i in range(3)
        ]

    def map(self, function):
        return [function(part) for part in self._parts]


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_climb_on_parts_reaches_the_same_optimum(family):
    results = fit("np.round(np.exp(y)) ~ x", two_lines(), gate="~ w", family=family, prior=None)
    source = unwrap(results).source
    optimiser = Optimiser(Parts(source.setup.tiled()), 2)
    batch = optimiser.new_batch(0.9 * source.fit.theta[None], source.fit.floors)
    optimiser.climb(batch, np.arange(1), NEWTON, 100, 1e-10)
    assert batch.converged[0]
    np.testing.assert_allclose(batch.theta[0], source.fit.theta, atol=1e-5)
