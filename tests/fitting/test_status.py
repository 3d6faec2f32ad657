"""A status says what the fit is, and every fit can be used."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.stats import norm
from support import fit, quietly, two_lines

import mixreg
from mixreg.exceptions import DataError, DegenerateFitWarning


@pytest.mark.parametrize("value", [0.0, 7.5])
def test_a_mass_of_equal_values_with_two_strays(value):
    data = two_lines(200)
    data.loc[:79, "y"] = value
    data.loc[:1, "y"] += [0.02, -0.03]
    start = [value, 0, 2.5, 0, 0.4, 1e-4, 2]
    with pytest.warns(DegenerateFitWarning, match="the same response"):
        results = fit("y ~ x", data, 2, {"start_params": start}, gate="~ 1")
    assert results.status == "degenerate"


def test_the_users_floor_holds_on_every_row_at_the_constrained_maximum():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, 400)
    y = np.exp(x) * rng.normal(size=400)
    results = fit("y ~ x", {"x": x, "y": y}, 1, variance="~ x", min_variance=0.4)

    def loss(p):  # the variance is 0.4 at the smallest x
        sd = np.sqrt(0.4 * np.exp(p[2] * (x - x.min())))
        return -norm.logpdf(y, p[0] + p[1] * x, sd).sum()

    assert results.status == "ok"
    assert results.predict(which="var").min() == pytest.approx(0.4)
    assert results.llf == pytest.approx(-minimize(loss, [0, 0, 1]).fun, abs=1e-5)
    assert results.bse.isna().tolist() == [False, False, True, True]


def awkward(rng):
    """Small data with ties, outliers or a floor, and random options."""
    n = rng.choice([25, 60, 150])
    x = [rng.normal(size=n), np.exp(1.5 * rng.normal(size=n))][rng.integers(2)]
    noise = rng.normal(size=n)
    responses = x + noise, np.round(x + 2 * noise), rng.standard_cauchy(n), np.exp(2 * noise)
    data = pd.DataFrame(
        {
            "x": x,
            "y": [*responses, np.maximum(noise, 0)][rng.integers(5)],
            "y2": rng.normal(size=n),
            "g": rng.integers(max(n // 4, 5), size=n),
            "w": rng.integers(1, 5, n),
            "f": rng.choice(list("abcd"), n, p=[0.6, 0.3, 0.07, 0.03]),
        }
    )
    choices = {
        "formula": ["y ~ x", "y ~ x + f", "y + y2 ~ x"],
        "k": [1, 2, 3],
        "gate": ["~ x", "~ 1", "~ x + f"],
        "groups": [None, None, "g"],
        "variance": [None, "~ x", "~ f"],
        "family": ["gaussian", "t"],
        "freq_weights": [None, "w"],
        "covariance": ["full", "tied", "spherical"],
        "gate_penalty": [0, 0.01],
        "min_variance": [None, None, None, 0.05],
    }
    options = {name: values[rng.integers(len(values))] for name, values in choices.items()}
    return data, options | ({"gate": "~ 1"} if options["groups"] else {})


@settings(max_examples=60)
@given(st.integers(0, 10**6))
def test_every_fit_predicts_and_survives_saving(tmp_path_factory, seed):
    data, options = awkward(np.random.default_rng(seed))
    with quietly():
        try:
            results = fit(data=data, fit_options={"effort": 0.2}, **options)
        except DataError as error:
            refusals = "parameters, but there are only|collinear|more than its"
            assert re.search(refusals, str(error))  # noqa: PT017
            assume(False)  # hypothesis fails the test if few draws are left
        results.save(path := tmp_path_factory.mktemp("fit") / "model.json")
    assert np.isfinite(results.predict()).all(axis=None)
    np.testing.assert_allclose(mixreg.load(path).predict(data), results.predict())
    if results.status == "ok":
        low, high = results.get_distribution().marginal("y").interval(0.95)
        assert (high - low).max() < 1e6 * np.ptp(data.y)
