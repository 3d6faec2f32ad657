"""Fits against OLS, published figures and simulation."""

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from scipy.stats import norm
from support import REFERENCE, STRUCTURES, assert_near_truth, fit, quietly, two_lines

from mixreg import MixtureRegression, datasets
from mixreg.exceptions import ConvergenceWarning


@pytest.mark.parametrize("terms", ["x", "x * f", "bs(x, df=5) + w", "0 + f + np.log(x)"])
def test_one_component_is_ols(terms):
    data, new = two_lines(), two_lines(20, 1).assign(x=np.linspace(0.2, 1.8, 20))
    ours, ols = fit(f"y ~ {terms}", data, 1), smf.ols(f"y ~ {terms}", data).fit()
    pd.testing.assert_series_equal(ours.mean_params[0], ols.params, check_names=False, rtol=1e-9)
    assert ours.llf == pytest.approx(ols.llf, abs=1e-9)
    assert ours.aic == pytest.approx(ols.aic + 2)
    np.testing.assert_allclose(ours.predict(new), ols.predict(new), rtol=1e-9)


def test_published_co2_fit():
    results = fit("CO2 ~ GNP", datasets.load("CO2data"), gate="~ 1")
    assert results.llf == pytest.approx(-66.93977, abs=1e-4)
    assert results.status == "ok"


@pytest.mark.parametrize("covariance", STRUCTURES)
def test_structures_match_mclust(covariance):
    code = dict(zip(STRUCTURES, ["VVV", "VVI", "VII", "EEE", "EEI", "EII"], strict=True))[
        covariance
    ]
    mclust = json.loads((REFERENCE / "mclust.json").read_text())[code]
    results = fit("eruptions + waiting ~ 1", datasets.load("faithful"), covariance=covariance)
    assert results.llf == pytest.approx(mclust["llf"], abs=1e-3)
    assert results.dim == mclust["dim"]


def test_two_responses_recover_their_parameters():
    results = fit("y + y2 ~ x", two_lines(4000), gate="~ w")
    means = {"mean[0].y.x": 0.5, "mean[0].y2.x": -1, "mean[1].y.Intercept": 5, "mean[1].y2.x": 2}
    spreads = {"cov[0].y.y": 0.09, "cov[0].y.y2": -0.06, "cov[1].y.y2": 0.15, "cov[1].y2.y2": 0.25}
    assert_near_truth(results, means | spreads | {"gate[1].w": 1.5, "gate[1].Intercept": 0})


def test_labels_and_shapes(straight_fit):
    means = [f"mean[{k}].{name}" for k in (0, 1) for name in ("Intercept", "x")]
    others = ["gate[1].Intercept", "gate[1].x", "sigma2[0]", "sigma2[1]"]
    assert list(straight_fit.params.index) == means + others
    assert straight_fit.covariances.shape == (2, 1, 1)
    assert (straight_fit.gate_params[0] == 0).all()
    assert straight_fit.penalties.to_dict() == pytest.approx({"aic": 8, "bic": 4 * np.log(600)})
    assert "sigma2.y2" in fit("y + y2 ~ x", two_lines(), covariance="tied-diag").params


@given(st.integers(0, 1000), st.sampled_from(STRUCTURES), *[st.integers(-8, 8)] * 3)
def test_units_change_only_the_units(seed, covariance, x_power, y_power, y2_power):
    data = two_lines(150, seed)
    a, b = 10.0**y_power, 10.0 ** (y_power if "spherical" in covariance else y2_power)
    scaled = data.assign(x=(data.x + 40) * 10.0**x_power, y=(data.y - 7) * a, y2=data.y2 * b)
    before, after = (fit("y + y2 ~ x", each, covariance=covariance) for each in (data, scaled))
    assert after.llf == pytest.approx(before.llf - 150 * np.log(a * b), abs=1e-6)
    np.testing.assert_allclose(after.posterior(), before.posterior(), atol=1e-6)


@given(st.integers(0, 2**40))
def test_the_same_seed_gives_the_same_fit(seed):
    model = MixtureRegression.from_formula("y ~ x", two_lines(100), 4)
    with quietly():
        first, second = (model.fit(seed=seed, effort=0.1) for _ in range(2))
    assert first.params.equals(second.params)


def test_the_order_of_components_depends_on_neither_seed_nor_rows(ethanol):
    first = fit("NOx ~ E", ethanol, 4)
    for seed in (1, np.random.default_rng(2)):
        other = fit("NOx ~ E", ethanol[::-1], 4, {"seed": seed})
        np.testing.assert_allclose(other.mean_params, first.mean_params, rtol=1e-4)


@pytest.mark.parametrize("init", ["lines", "random", "small-em", "cluster"])
@pytest.mark.parametrize("method", ["em", "newton"])
def test_every_start_and_method_solves_an_easy_problem(straight_fit, init, method):
    results = straight_fit.model.fit(init=init, method=method)
    assert results.llf == pytest.approx(straight_fit.llf, abs=1e-4)
    assert results.converged


def test_one_em_step_is_weighted_least_squares(straight_fit):
    model = straight_fit.model
    start = straight_fit.params * 1.1
    with pytest.warns(ConvergenceWarning):
        before, after = (model.fit(method="em", start_params=start, maxiter=n) for n in (0, 1))
    np.testing.assert_allclose(before.params, start)
    for k, weights in before.posterior().items():
        line = np.polyfit(model.exog[:, 1], model.endog, 1, w=np.sqrt(weights))[::-1]
        np.testing.assert_allclose(after.mean_params[k], line, rtol=1e-7)


def test_maxiter_bounds_the_iterations(ethanol):
    with pytest.warns(ConvergenceWarning, match="maxiter"):
        results = fit("NOx ~ E", ethanol, 4, {"maxiter": 4})
    assert results.status == "not converged"
    assert len(results.llf_history) <= 5


def test_effort_widens_the_search(straight_fit):
    wide = straight_fit.model.fit(effort=3)
    assert wide.n_starts > 2 * straight_fit.n_starts
    assert 1 < wide.n_starts_at_best <= wide.n_starts


def test_poly_is_orthonormal_and_spans_the_powers():
    data = two_lines()
    tensor = fit("y ~ poly(x, 2) * poly(w, 2)", data, 1)
    powers = smf.ols("y ~ (x + I(x**2)) * (w + I(w**2))", data).fit()
    assert tensor.llf == pytest.approx(powers.llf)
    np.testing.assert_allclose(tensor.predict(data[:3]), powers.predict(data[:3]))
    columns = tensor.model.exog[:, 1:3]
    np.testing.assert_allclose(columns.T @ columns, np.eye(2), atol=1e-12)


def test_the_default_gate_has_a_constant():
    assert list(fit("y ~ 0 + x", two_lines()).gate_params.index) == ["Intercept", "x"]
    assert len(fit("y ~ 0 + f", two_lines()).gate_params) == 3


def test_many_covariates():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(5000), rng.normal(size=(5000, 20))])
    means, weights = x @ rng.normal(size=(21, 4)), softmax(x @ rng.normal(0, 0.3, (21, 4)), axis=1)
    labels = (weights.cumsum(axis=1) < rng.random((5000, 1))).sum(axis=1)
    y = rng.normal(means[np.arange(5000), labels])
    truth = logsumexp(norm.logpdf(y[:, None], means), b=weights, axis=1).sum()
    assert MixtureRegression(y, x, 4).fit().llf > truth


def test_many_parameters_converge():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.ones(4000), rng.normal(size=(4000, 60))])
    labels = rng.integers(2, size=4000)
    y = rng.normal((x @ rng.normal(0, 0.3, (61, 2)))[np.arange(4000), labels] + 8 * labels)
    results = MixtureRegression(y, x, 2).fit()
    assert results.status == "ok"
    assert np.abs(results.model.score(results.params)).max() < 1e-3
    assert (results.posterior().idxmax(axis=1) == labels).mean() > 0.95


def test_a_subsample_search_finds_a_rare_component():
    data = datasets.simulate("straight", 120_000)
    data.loc[:599, "y"] = np.random.default_rng(1).normal(-5 - data.x[:600], 0.5)
    results = fit("y ~ x", data, 3)
    assert results.shares[0] == pytest.approx(0.005, rel=0.15)
    assert np.abs(results.model.score(results.params)).max() < 1e-2
