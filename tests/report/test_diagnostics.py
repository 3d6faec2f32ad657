"""A right model looks right."""

import numpy as np
import pandas as pd
import pytest
from support import fit, two_lines


@pytest.mark.parametrize("method", ["plot", "plot_density", "plot_trajectories"])
@pytest.mark.parametrize("other", [{"formula": "y ~ x + g"}, {"formula": "y ~ x", "offset": "o"}])
def test_rows_are_adjusted_to_the_values_that_are_held(method, other):
    rng = np.random.default_rng(0)
    g = rng.choice(["a", "b", "c"], 600, p=[0.6, 0.2, 0.2])
    x, errors = rng.uniform(0, 1, 600) + (g != "a"), rng.normal(0, 0.2, 600)
    data = pd.DataFrame({"x": x, "g": g, "o": 3.0 * (g != "a"), "id": np.arange(600) // 3})
    results = fit(data=data.assign(y=x + data.o + errors), k=1, groups="id", **other)
    clouds = getattr(results, method)("x").axes[0].collections
    points = np.vstack([own.get_offsets() for own in clouds if len(own.get_offsets()) > 1])
    np.testing.assert_allclose(np.sort(points[:, 1] - points[:, 0]), np.sort(errors), atol=0.1)


def test_zeros_have_their_own_bar():
    y = np.random.default_rng(0).negative_binomial(1, 1 / 30, 3000)
    results = fit("y ~ 1", {"y": y}, 1, family="negative-binomial")
    first = results.plot_diagnostics().axes[2].patches[0]
    assert first.get_height() == pytest.approx(np.sqrt((y == 0).sum()))
    assert results.plot().axes[0].patches[0].get_data().values[0] == pytest.approx((y == 0).mean())


def test_a_mass_at_zero_is_no_bar_of_a_density():
    data = two_lines().assign(y=lambda d: d.y * (d.w > 0))
    heights, edges, _ = (
        fit("y ~ 1", data, 1, zero_inflated=True).plot().axes[0].patches[0].get_data()
    )
    assert heights @ np.diff(edges) == pytest.approx((data.y != 0).mean())
