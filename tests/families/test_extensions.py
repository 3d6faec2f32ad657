"""Variance formulas, t components, weights, groups and the gate penalty."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import logsumexp
from support import (
    STRUCTURES,
    assert_near_truth,
    check_derivatives,
    fit,
    plain_llf,
    plain_terms,
    quietly,
    repeated_measures,
    two_lines,
)

from mixreg import MixtureDensity, datasets, select_model
from mixreg.exceptions import DataError


def heavy(n=400):
    data = two_lines(n)
    noise = np.random.default_rng(1).standard_t(2.5, (n, 2))
    return data.assign(y=data.y + 0.3 * noise[:, 0], y2=data.y2 + 0.3 * noise[:, 1])


def test_one_t_component_matches_scipy():
    y = stats.t.rvs(4, 3, 2, size=500, random_state=0)
    df, centre, scale = stats.t.fit(y)
    results = fit("y ~ 1", {"y": y}, 1, family="t")
    np.testing.assert_allclose(results.params, [centre, scale**2, df], rtol=1e-3)
    assert results.llf == pytest.approx(stats.t.logpdf(y, df, centre, scale).sum(), abs=1e-5)
    fixed = fit("y ~ 1", {"y": y}, 1, family="t", df=7)
    assert fixed.dim == 2
    assert fixed.covariances.item() == pytest.approx(stats.t.fit(y, f0=7)[2] ** 2, rel=1e-3)


def test_a_variance_formula_matches_direct_optimisation():
    data = datasets.load("engel") / 1000

    def loss(p):
        sd = np.exp((p[2] + p[3] * data.income) / 2)
        return -stats.norm.logpdf(data.foodexp, p[0] + p[1] * data.income, sd).sum()

    direct = optimize.minimize(loss, [0.1, 0.5, -5, 0])
    results = fit("foodexp ~ income", data, 1, variance="~ income")
    assert results.llf == pytest.approx(-direct.fun, abs=1e-6)
    assert results.variance_params.loc["income", 0] == pytest.approx(direct.x[3], rel=1e-4)
    assert results.dim == 4


@pytest.mark.parametrize("covariance", STRUCTURES)
@pytest.mark.parametrize("response", ["y", "y + y2"])
@pytest.mark.parametrize(("family", "variance"), [("t", None), ("gaussian", "~ x"), ("t", "~ x")])
def test_likelihood_and_derivatives(covariance, response, family, variance):
    data = heavy()
    options = {"covariance": covariance, "family": family, "variance": variance}
    results = fit(f"{response} ~ x", data, gate="~ w", **options)
    assert results.llf == pytest.approx(plain_llf(results, variance and data[["x"]].to_numpy()))
    assert results.logpdf().sum() == pytest.approx(results.llf)
    check_derivatives(results)


@pytest.mark.parametrize("method", ["newton", "em"])
def test_everything_together(method):
    data = repeated_measures()
    data["n"] = 1 + data.index % 3
    options = {"gate": "~ w", "groups": "id", "family": "t", "df": 5, "variance": "~ x"}
    results = fit("y ~ x", data, 2, {"method": method}, freq_weights="n", **options)
    check_derivatives(results)
    repeated = fit("y ~ x", data.loc[data.index.repeat(data.n)], **options)
    assert results.llf == pytest.approx(repeated.llf, abs=1e-4)
    np.testing.assert_allclose(results.bse, repeated.bse, rtol=1e-3)


def test_t_and_variance_recover_their_parameters():
    options = {"variance": "~ x", "variance_params": [[1.0, -1.0]], "df": [3, 6]}
    truth = MixtureDensity.from_params(
        "y ~ x", [[0, 6], [1, -1]], [0.2, 0.5], [[0, -1], [0, 2]], **options
    )
    data = truth.simulate({"x": np.linspace(0, 1, 6000)})
    assert_near_truth(fit("y ~ x", data, family="t", variance="~ x"), truth.params)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "cluster"])
def test_weights_equal_repeated_rows(cov_type):
    data = two_lines(200).assign(n=np.arange(200) % 4, site=np.arange(200) % 17)
    options = {
        "cov_type": cov_type,
        "cov_kwds": {"groups": "site"} if cov_type == "cluster" else None,
    }
    formula = "y ~ poly(x, 2) + standardize(w)"
    weighted = fit(formula, data, 2, options, freq_weights="n")
    repeated = fit(formula, data.loc[data.index.repeat(data.n)], 2, options)
    for name in ("llf", "bic", "icl", "nobs", "params", "bse"):
        np.testing.assert_allclose(getattr(weighted, name), getattr(repeated, name), rtol=1e-6)
    check_derivatives(weighted)


@pytest.mark.parametrize("weight", [-1, 0.5, np.inf])
def test_weights_must_be_counts(weight):
    with pytest.raises(DataError, match="whole numbers"):
        fit("y ~ x", two_lines(), freq_weights=np.full(300, weight))


def test_groups_of_one_row_are_no_groups():
    plain, grouped = (fit("y ~ x", two_lines(), groups=g) for g in (None, np.arange(300)))
    for name in ("llf", "bic", "icl", "params", "bse"):
        np.testing.assert_allclose(getattr(grouped, name), getattr(plain, name), rtol=1e-7)


def test_groups_share_a_component():
    data = repeated_measures(300)
    results = fit("y ~ x", data, gate="~ w", groups="id")
    weights, densities = (
        pd.DataFrame(a).groupby(data.id, sort=False) for a in plain_terms(results)
    )
    joint = weights.first() + densities.sum()
    by_group = logsumexp(joint, axis=1)
    np.testing.assert_allclose(results.model.loglikeobs(results.params), by_group)
    assert results.bic == pytest.approx(-2 * by_group.sum() + 8 * np.log(300))
    posterior = np.exp(joint.sub(by_group, axis=0)).loc[data.id]
    np.testing.assert_allclose(results.posterior(), posterior)
    np.testing.assert_allclose(results.posterior(data), posterior)
    assert results.logpdf().sum() == pytest.approx(plain_llf(results))
    assert_near_truth(results, {"mean[0].x": 0.5, "mean[1].x": 0.2, "gate[1].w": 1})
    np.testing.assert_allclose(results.bootstrap(150).bse, results.bse, rtol=0.3)
    check_derivatives(results)


def test_groups_in_selection():
    options = {"gate": "~ w", "groups": "id", "criterion": "cv"}
    selection = select_model("y ~ x", repeated_measures(), k_components=[1, 2], **options)
    assert selection.best.k_components == 2
    assert selection.lr_test(1, 9).pvalue == 0.1
    # Split groups would lose the evidence that their rows share, and score far worse.
    assert selection.table["cv"][1] == pytest.approx(selection.table["aic"][1], abs=15)


def test_the_gate_must_be_constant_within_groups():
    with pytest.raises(DataError, match="'x' is not constant within group"):
        fit("y ~ x", repeated_measures(), gate="~ w + x", groups="id")


def test_the_gate_penalty_is_the_stated_ridge():
    data, strength = two_lines(), 5.0
    results = fit("y ~ x", data, gate="~ w", gate_penalty=strength)
    assert results.llf == pytest.approx(plain_llf(results))
    # With two components the penalty is strength / 4 * (slope * sd(w))**2.
    expected = 0 * results.params
    expected["gate[1].w"] = strength / 2 * results.params["gate[1].w"] * np.var(data.w)
    np.testing.assert_allclose(results.model.score(results.params), expected, atol=1e-5)
    moved = fit("y ~ x", data.assign(w=1e4 * data.w + 9, y=-data.y), gate="~ w", gate_penalty=5)
    assert moved.llf == pytest.approx(results.llf)


def test_t_components_resist_outliers():
    clean = datasets.load("tonedata")
    wild = pd.DataFrame({"stretchratio": np.linspace(1.4, 3, 10), "tuned": [8.0, -4.0] * 5})
    before = fit("tuned ~ stretchratio", clean, family="t")
    after = fit("tuned ~ stretchratio", pd.concat([clean, wild]), family="t")
    lines = [each.mean_params.T.sort_values("stretchratio") for each in (before, after)]
    errors = before.bse.to_numpy()[:4].reshape(2, 2)[lines[0].index]
    assert (np.abs(lines[1].to_numpy() - lines[0].to_numpy()) < 2 * errors).all()


def test_a_variance_formula_helps_on_mcycle():
    options = {"gate": "~ times", "variance": [None, "~ bs(times, df=4)"], "k_components": [1, 2]}
    with quietly():
        table = select_model("accel ~ bs(times, df=10)", datasets.load("mcycle"), **options).table
    by_variance = table[table["status"] == "ok"].groupby("variance")["bic"].min()
    assert by_variance["~ bs(times, df=4)"] < by_variance["~ 1"]
