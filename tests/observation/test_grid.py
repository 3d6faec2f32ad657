"""Rounded responses are simulated on the grid that their intervals show."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import fit, quietly, two_lines

from mixreg import select_model
from mixreg._observation.grid import Grid


@settings(max_examples=40, derandomize=True)
@given(st.floats(1e-3, 1e3), st.floats(-5, 5), st.booleans(), st.integers(0, 99))
def test_new_values_are_rounded_as_the_old_were(step, shift, open_ends, seed):
    def rounded(values):
        middle = step * (np.round(values / step - shift) + shift)
        lower, upper = middle - step / 2, middle + step / 2
        if not open_ends:
            return lower, upper
        first, last = step * (shift - 2.5), step * (shift + 2.5)
        lower[values < first], upper[values < first] = -np.inf, first
        lower[values > last], upper[values > last] = last, np.inf
        return lower, upper

    old, new = step * (shift + np.random.default_rng(seed).normal(0, 3, (2, 300)))
    grid = Grid.of(*rounded(old), discrete=False)
    np.testing.assert_allclose(grid.ends(new), rounded(new), atol=1e-6 * step)


def test_classes_of_counts_hold_both_ends():
    grid = Grid.of(np.array([0.0, 5, 15, 20]), np.array([4.0, 9, 19, np.inf]), discrete=True)
    lower, upper = grid.ends(np.array([4.0, 5, 14, 80]))
    assert (lower.tolist(), upper.tolist()) == ([0, 5, 10, 20], [4, 9, 14, np.inf])


def rounded_lines():
    data = two_lines(200)
    return data.assign(low=data.y.round() - 0.5, high=data.y.round() + 0.5)


def test_the_parametric_bootstrap_gives_the_models_errors():
    results = fit("interval(low, high) ~ x", rounded_lines(), gate="~ w")
    with quietly():
        errors = results.bootstrap(n_boot=60, kind="parametric").bse
    ratios = (errors / results.bse).filter(like="mean")
    assert ratios.between(0.7, 1.4).all(), ratios


def test_a_second_line_is_found_by_lr_test():
    with quietly():
        selection = select_model(
            "interval(low, high) ~ x", rounded_lines(), k_components=[1, 2], effort=0.1
        )
        assert selection.lr_test(1, n_boot=19).pvalue == 0.05


@pytest.mark.parametrize("high", [[1.0, 2, 5, 10], [1.0, 2.5, 3.5, 6]])
def test_uneven_intervals_are_refused(high):
    data = pd.DataFrame({"low": [0.0, 1, 2, 5] * 10, "high": high * 10})
    with pytest.raises(ValueError, match="even grid"):
        fit("interval(low, high) ~ 1", data, 1).bootstrap(n_boot=5, kind="parametric")
