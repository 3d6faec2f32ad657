"""Shared coefficients, equal weights and linear restrictions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import optimize
from support import assert_near_truth, check_derivatives, fit, plain_llf, two_lines

import mixreg
from mixreg import MixtureRegression
from mixreg.exceptions import FormulaError

DATA = two_lines(400).assign(y=lambda d: d.y + 0.7 * d.w + (d.f == "b"))


@pytest.mark.parametrize(
    ("response", "method"), [("y", "newton"), ("y", "em"), ("y + y2", "newton")]
)
def test_shared_terms(response, method):
    results = fit(
        f"{response} ~ x", DATA, 2, {"method": method, "effort": 0.2}, shared="~ w + f", gate="~ w"
    )
    assert results.llf == pytest.approx(plain_llf(results))
    np.testing.assert_allclose(results.model.score(results.params), 0, atol=0.02)
    check_derivatives(results)
    if response == "y":
        assert_near_truth(results, {"shared.w": 0.7, "shared.f[T.b]": 1, "mean[1].x": -1})
        assert results.dim == 11


def test_shared_terms_are_coded_as_in_one_formula():
    results = fit("y ~ x", DATA, 1, shared="~ f + x:f")
    expected = smf.ols("y ~ x + f + x:f", DATA).fit().params
    pd.testing.assert_series_equal(
        results.mean_params[0][expected.index], expected, check_names=False
    )
    assert list(results.gate_params.index) == ["Intercept", "x"]
    assert "shared.Intercept" in fit("y ~ 0 + x", DATA, shared="~ 1").params
    with pytest.raises(FormulaError, match="in both"):
        fit("y ~ x", DATA, shared="~ x")


def test_restrictions_agree_with_options_that_impose_the_same(tmp_path):
    model = MixtureRegression.from_formula("y ~ x + w", DATA, gate="~ 1")
    restricted = model.fit_constrained(
        "mean[0].w = mean[1].w, sigma2[0] = sigma2[1], gate[1].Intercept = 0"
    )
    same = fit("y ~ x", DATA, shared="~ w", covariance="tied", gate="~ 0")
    assert (restricted.llf, restricted.dim, restricted.bic) == pytest.approx(
        (same.llf, same.dim, same.bic)
    )
    assert restricted.bse["mean[1].w"] == pytest.approx(same.bse["shared.w"], rel=1e-3)
    assert restricted.bse["gate[1].Intercept"] == 0
    np.testing.assert_allclose(same.predict(which="weights"), 0.5)
    x = restricted.model.exog
    arrays = MixtureRegression(
        DATA.y, x[:, :2], exog_shared=x[:, 2], exog_gate=x[:, 0], covariance="tied"
    ).fit()
    assert arrays.llf > same.llf
    for results in (restricted, same):
        results.save(tmp_path / "m")
        assert str(mixreg.load(tmp_path / "m").summary()) == str(results.summary())
    assert restricted.bootstrap(5).bse["gate[1].Intercept"] < 1e-8
    with pytest.raises(ValueError, match="constraints fix it"):
        restricted.t_test("sigma2[0] = sigma2[1]")


def test_components_keep_the_numbers_of_the_restrictions():
    model = MixtureRegression.from_formula("y ~ x", two_lines(), gate="~ w")
    results = model.fit_constrained("mean[0].x = -1, 2 * mean[0].x = -2")
    assert (results.params["mean[0].x"], results.dim) == pytest.approx((-1, 7))
    assert results.llf > model.fit().llf - 3
    for constraints, message in (
        ("mean[0].x = 1, mean[0].x = 2", "contradict"),
        ("x = 0", "parameters are"),
        ("sigma2[0] = -1", "No fit meets"),
    ):
        with pytest.raises(ValueError, match=message):
            model.fit_constrained(constraints)


def test_a_curved_restriction_reaches_the_optimum_of_a_plain_search():
    model = MixtureRegression.from_formula("y ~ x", two_lines(), gate="~ w")
    results = model.fit_constrained("sigma2[0] + sigma2[1] = 0.5")
    assert results.status == "ok"
    assert results.params.iloc[-2:].sum() == pytest.approx(0.5, abs=1e-8)
    plain = optimize.minimize(
        lambda rest: -model.loglike(np.append(rest, 0.5 - rest[-1])),
        model.fit().params.iloc[:-1],
        bounds=[(None, None)] * 6 + [(0.01, 0.49)],
    )
    assert results.llf == pytest.approx(-plain.fun, abs=1e-4)


def test_a_restriction_is_met_from_many_orders_of_magnitude_away():
    data = two_lines().assign(age=lambda d: 200 + d.x)
    data["y"] += np.random.default_rng(1).normal(size=len(data)) * np.exp(data.x)
    model = MixtureRegression.from_formula("y ~ x", data, 1, variance="~ age")
    assert abs(np.log10(model.fit().params["sigma2[0]"])) > 20
    assert model.fit_constrained("sigma2[0] = 1").params["sigma2[0]"] == pytest.approx(1)
