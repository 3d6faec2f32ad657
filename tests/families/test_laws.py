"""Every family, held to SciPy's law, to numerical derivatives and to statsmodels' fits."""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, logsumexp
from support import assert_near_truth, check_derivatives, fit, quietly

import mixreg


def binomial(link):
    return {"family": "binomial", "trials": "n", "link": link}


# By case: its options, a component's extra parameter, and SciPy's law given the predictor.
CASES = {
    "gaussian": ({"offset": "o"}, ("sigma2", 0.2), lambda z, d, v: stats.norm(z + d.o, v**0.5)),
    "t": ({"family": "t", "df": 5}, ("sigma2", 0.1), lambda z, d, v: stats.t(5, z, v**0.5)),
    "poisson": (
        {"family": "poisson", "exposure": "n"},
        None,
        lambda z, d, _: stats.poisson(d.n * np.exp(z)),
    ),
    "negative-binomial": (
        {"family": "negative-binomial", "exposure": "n"},
        ("alpha", 0.15),
        lambda z, d, a: stats.nbinom(1 / a, 1 / (1 + a * d.n * np.exp(z))),
    ),
    "binomial": (binomial("logit"), None, lambda z, d, _: stats.binom(d.n, expit(z))),
    "probit": (binomial("probit"), None, lambda z, d, _: stats.binom(d.n, stats.norm.cdf(z))),
    "cloglog": (binomial("cloglog"), None, lambda z, d, _: stats.binom(d.n, stats.gumbel_l.cdf(z))),
    "gamma": (
        {"family": "gamma", "offset": "o"},
        ("shape", 6.0),
        lambda z, d, a: stats.gamma(a, 0, np.exp(z + d.o) / a),
    ),
    "weibull": (
        {"family": "weibull"},
        ("shape", 3.0),
        lambda z, d, c: stats.weibull_min(c, 0, np.exp(z)),
    ),
}
TRUTH = {
    "mean[0].Intercept": -1.0,
    "mean[0].x": 0.4,
    "mean[1].Intercept": 1.0,
    "mean[1].x": -0.3,
    "gate[1].w": 1.0,
}
cases = pytest.mark.parametrize("case", CASES)
inflation = pytest.mark.parametrize("inflated", [False, True])


@cache
def sample(case, inflated=False, rows=700):
    rng, (_, extra, law) = np.random.default_rng(1), CASES[case]
    data = pd.DataFrame(rng.uniform(-1, 1, (rows, 3)), columns=["x", "w", "o"])
    data["n"] = rng.integers(8, 20, rows)
    second = rng.random(rows) < expit(data.w)
    y = law(np.where(second, 1 - 0.3 * data.x, 0.4 * data.x - 1), data, extra and extra[1]).rvs(
        random_state=rng
    )
    return data.assign(y=y * (rng.random(rows) > 0.25 * inflated))


@cache
def fitted(case, inflated):
    return fit(
        "y ~ x",
        sample(case, inflated),
        2,
        {"effort": 0.3},
        gate="~ w",
        zero_inflated=inflated,
        **CASES[case][0],
    )


def components(case, results, data):
    _, extra, law = CASES[case]
    predictors = (results.model.exog @ results.mean_params.to_numpy()).T
    return [
        law(z, data, extra and results.params[f"{extra[0]}[{k}]"]) for k, z in enumerate(predictors)
    ]


@cases
@inflation
def test_density_derivatives_and_recovery(case, inflated):
    results, data = fitted(case, inflated), sample(case, inflated)
    laws, zero = components(case, results, data), data.y.to_numpy() == 0
    if hasattr(laws[0].dist, "pmf"):
        logs = [law.logpmf(data.y) for law in laws]
    else:
        logs = [np.where(zero, -np.inf, law.logpdf(data.y)) for law in laws]
    logits = (results.model.exog_gate @ results.gate_params.to_numpy()).T
    joint = logits + np.array([*logs, *[np.where(zero, 0, -np.inf)] * inflated])
    rows = logsumexp(joint, axis=0) - logsumexp(logits, axis=0)
    assert results.llf == pytest.approx(rows.sum(), abs=1e-7)
    np.testing.assert_allclose(results.logpdf(data), rows, atol=1e-9)
    np.testing.assert_allclose(results.model.loglikeobs(results.params), rows, atol=1e-9)
    np.testing.assert_allclose(
        results.posterior().T, np.exp(joint - logsumexp(joint, axis=0)), atol=1e-9
    )
    np.testing.assert_allclose(results.shares, results.posterior().mean())
    check_derivatives(results)
    assert_near_truth(results, TRUTH)
    expected = np.linalg.inv(-results.model.hessian(results.params))
    np.testing.assert_allclose(results.cov_params(), expected, rtol=1e-4, atol=1e-9)


@cases
@inflation
def test_the_distribution(case, inflated):
    results, data = fitted(case, inflated), sample(case, inflated)
    law, weights = results.get_distribution(), results.predict(which="weights").to_numpy().T
    laws = components(case, results, data) + [stats.binom(np.ones(len(data)), 0)] * inflated
    np.testing.assert_allclose(
        law.cdf(data.y), (weights * [own.cdf(data.y) for own in laws]).sum(0), atol=1e-12
    )
    mean = (weights * [own.mean() for own in laws]).sum(0)
    square = (weights[:2] * [own.var() + own.mean() ** 2 for own in laws[:2]]).sum(0)
    np.testing.assert_allclose(
        [law.mean(), law.var(), law.expect(np.square)], [mean, square - mean**2, square], 1e-7
    )
    for order in (0.02, 0.3, 0.6, 0.999):
        quantile = law.ppf(order)
        assert (law.cdf(quantile) > order - 1e-9).all()
        assert (law.cdf(quantile - 1e-6) < order).all()
    draws, region = law.rvs(60, 0), law.hdr(0.8)
    inside = ((draws[..., None] >= region[..., 0]) & (draws[..., None] <= region[..., 1])).any(-1)
    assert 0.79 < inside.mean() < (0.9 if hasattr(laws[0].dist, "pmf") else 0.81)
    assert np.isfinite(law.modes()[:, 0]).all()
    one, y = results.get_distribution(data[:1]), data.y[0] + 0.25
    grid, step = np.linspace(-20, 180, 100_001, retstep=True)
    squares = (one.cdf(grid[:, None])[:, 0] - (grid >= y)) ** 2
    assert one.crps(y)[0] == pytest.approx(squares.sum() * step, abs=3e-3)


@pytest.mark.parametrize("case", ["negative-binomial", "probit", "gamma", "weibull"])
@inflation
def test_each_comes_whole(case, inflated, tmp_path):
    results, data = fitted(case, inflated), sample(case, inflated)
    results.relabel([1, 0]).relabel([1, 0]).save(tmp_path / "m")
    loaded = mixreg.load(tmp_path / "m")
    assert str(loaded.summary()) == str(results.summary())
    np.testing.assert_allclose(loaded.relabel([1, 0]).bse, results.relabel([1, 0]).bse, rtol=1e-6)
    pd.testing.assert_frame_equal(
        loaded.get_prediction(data).summary_frame(), results.get_prediction().summary_frame()
    )
    above, below = (results.predict(data.assign(w=data.w + step)) for step in (1e-6, -1e-6))
    assert results.get_margeff().summary_frame().loc["w", "coef"] == pytest.approx(
        (above - below).mean() / 2e-6
    )
    for kind in ("rows", "parametric"):
        ratios = results.bootstrap(150, kind=kind).bse / results.bse  # each within about 6%
        np.testing.assert_allclose(ratios, 1, atol=0.25)
        assert ratios.mean() == pytest.approx(1, abs=0.12)
    other = results.model.fit(start_params=0.9 * results.params, maxiter=1000).density
    assert mixreg.divergences.kl(results, other, data[:5]) < 1e-9
    residuals = results.plot_diagnostics("x").axes[0].collections[0].get_offsets()[:, 1]
    assert stats.kstest(residuals, "norm").pvalue > 0.01
    for figure in (results.plot("x"), results.plot_density("x"), results.plot_effect("x")):
        assert figure.axes[0].lines
    plt.close("all")


@pytest.mark.parametrize("case", ["poisson", "binomial", "probit", "cloglog", "gamma"])
def test_one_component_is_a_glm(case):
    data, links = sample(case), sm.families.links
    x, y, options = sm.add_constant(data.x), np.column_stack([data.y, data.n - data.y]), {}
    family = sm.families.Binomial({"probit": links.Probit(), "cloglog": links.CLogLog()}.get(case))
    if case == "poisson":
        y, family, options = data.y, sm.families.Poisson(), {"exposure": data.n.to_numpy()}
    if case == "gamma":
        y, family, options = data.y, sm.families.Gamma(links.Log()), {"offset": data.o}
    ours = fit("y ~ x", data, 1, **CASES[case][0])
    scale = 1 / ours.params.get("shape[0]", 1.0)
    theirs = sm.GLM(y, x, family, **options).fit(method="newton", tol=1e-12, scale=scale)
    np.testing.assert_allclose(
        [ours.params[:2], ours.bse[:2]], [theirs.params, theirs.bse], rtol=1e-5
    )
    assert ours.llf == pytest.approx(theirs.llf)


def test_one_component_matches_statsmodels_count_models():
    data = mixreg.datasets.load("bioChemists")
    x = sm.add_constant(data[["kid5", "ment"]])
    with quietly():
        ours = fit("art ~ kid5 + ment", data, 1, family="negative-binomial")
    theirs = sm.NegativeBinomial(data.art, x).fit(
        method="bfgs", gtol=1e-9, disp=0, maxiter=500, warn_convergence=False
    )
    np.testing.assert_allclose([ours.params, ours.bse], [theirs.params, theirs.bse], rtol=1e-4)
    ours = fit("art ~ kid5 + ment", data, 1, family="poisson", zero_inflated=True)
    theirs, order = sm.ZeroInflatedPoisson(data.art, x, x), [3, 4, 5, 0, 1, 2]
    params = ours.params.to_numpy()[order]
    assert theirs.loglike(params) == pytest.approx(ours.llf)
    np.testing.assert_allclose(theirs.score(params), 0, atol=1e-4)
    hessian = sm.tools.numdiff.approx_fprime(params, theirs.score, centered=True)
    np.testing.assert_allclose(
        ours.bse.to_numpy()[order], np.diag(np.linalg.inv(-hessian)) ** 0.5, rtol=1e-4
    )
