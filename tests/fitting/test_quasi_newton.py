"""L-BFGS and its short pass, against Newton's method and the full pass."""

import numpy as np
import pytest
from support import repeated_measures, two_lines

from mixreg import MixtureRegression
from mixreg._fitting.engine.engine import Engine
from mixreg._likelihood.buffers import HESSIAN, SCORES
from mixreg._likelihood.climbing import NEWTON, QUASI_NEWTON
from mixreg._support.parallel import WorkerPool

ROWS = two_lines(700).assign(copies=lambda d: 1 + d.index % 3)
MODELS = {
    "plain": (ROWS, {"gate": "~ w"}),
    "weights and noise": (ROWS, {"gate": "~ w", "freq_weights": "copies", "noise": True}),
    "tied and shared": (ROWS, {"gate": "~ w", "covariance": "tied", "shared": "~ f"}),
    "held by a floor": (ROWS, {"gate": "~ w", "min_variance": 0.16}),
    "prior": (ROWS, {"gate": "~ w", "prior": "weak"}),
    "t": (ROWS, {"gate": "~ w", "family": "t", "df": 5}),
    "groups": (repeated_measures(400), {"gate": "~ w", "groups": "id"}),
}


@pytest.fixture(params=MODELS)
def near_the_top(request):
    """An engine, a theta some way off its optimum, and the floors."""
    data, options = MODELS[request.param]
    model = MixtureRegression.from_formula("y ~ x", data, 2, **options)
    found = model.fit(effort=0.3)._core.source.fit
    engine = Engine(model._core.setup.tiled(WorkerPool()), 2, WorkerPool())
    shift = np.random.default_rng(0).normal(0, 0.1, engine.layout.dim)
    return engine, found.theta + np.append(shift, 0.0)[engine.layout.free], found.floors


def test_the_short_pass_gives_the_gradient_of_the_full_one(near_the_top):
    engine, theta, _ = near_the_top

    def seen(level):
        value, sums, solver = engine.derivatives(theta, level)
        return np.concatenate([[value], solver.gradient, sums.rows, sums.support, sums.units])

    np.testing.assert_allclose(seen(SCORES), seen(HESSIAN), rtol=1e-9, atol=1e-9)


def test_it_climbs_to_the_top_that_newton_reaches(near_the_top):
    engine, theta, floors = near_the_top
    exact, quick = (engine.new_batch(theta[None], floors) for _ in range(2))
    engine.climb(exact, np.array([0]), NEWTON, 200, 1e-8)
    (trace,) = engine.climb(quick, np.array([0]), QUASI_NEWTON, 200, 1e-8)
    assert quick.converged[0]
    assert quick.objective[0] == pytest.approx(exact.objective[0], abs=1e-4)
    assert quick.llf[0] > trace[0] + 1
    assert (quick.theta >= quick.lower).all()
