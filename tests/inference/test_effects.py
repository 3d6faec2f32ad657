"""Marginal effects, intervals for the parts of a prediction, boundaries and expectations."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from support import differences, fit, two_lines

import mixreg
from mixreg import MixtureDensity

DATA = two_lines(400).assign(pos=lambda d: np.exp(d.w), flag=lambda d: d.x > 1.2)
WHICH = ["mean", "var", "weights", "component_means"]


@pytest.fixture(scope="module")
def results():
    formula = "y ~ poly(x, 2) + np.log(pos):x + C(f, Treatment('b'))"
    return fit(formula, DATA, gate="~ cr(pos, df=3) - 1 + x")


def averaged(results, data, changes, which):
    if which != "component_means":
        return np.ravel(changes.mean())
    weights = results.predict(data, "weights")
    return np.ravel((changes * weights).sum() / weights.sum())


def by_differences(results, data, name, which):
    above, below = (
        results.predict(data.assign(**{name: data[name] + h}), which) for h in (1e-6, -1e-6)
    )
    return averaged(results, data, (above - below) / 2e-6, which)


@pytest.mark.parametrize("which", WHICH)
def test_effects_are_differences_of_predict(results, which):
    table = results.get_margeff(which=which).summary_frame()["coef"]
    for name in ("x", "pos"):
        expected = by_differences(results, DATA, name, which)
        np.testing.assert_allclose(np.ravel(table[name]), expected, rtol=1e-4, atol=1e-6)
    for level in "ac":
        change = results.predict(DATA.assign(f=level), which) - results.predict(
            DATA.assign(f="b"), which
        )
        np.testing.assert_allclose(
            np.ravel(table[f"f[T.{level}]"]), averaged(results, DATA, change, which), atol=1e-10
        )


def test_a_spline_is_not_stepped_past_its_ends():
    results = fit("y ~ bs(x, df=5) + I(x > 1)", DATA, 1)
    assert "leaves out the jumps of I(x > 1)" in str(results.get_margeff())
    inner = DATA.assign(x=DATA.x.clip(DATA.x.min() + 2e-6, DATA.x.max() - 2e-6))
    assert results.get_margeff().margeff == pytest.approx(
        by_differences(results, inner, "x", "mean"), abs=1e-4
    )


@pytest.mark.parametrize("which", WHICH)
def test_errors_follow_the_delta_method(which):
    results, at = fit("y ~ x", DATA, gate="~ w"), {"x": 0.7, "w": 0.2}

    def effect(params):
        means, gate, spreads = (
            params[:4].reshape(2, 2).T,
            [[0, params[4]], [0, params[5]]],
            params[6:],
        )
        density = MixtureDensity.from_params("y ~ x", means, spreads, gate, gate="~ w")
        return np.concatenate([by_differences(density, pd.DataFrame([at]), n, which) for n in at])

    slopes = differences(effect, results.params.to_numpy(), 1e-3)
    expected = np.sqrt(np.diag(slopes.T @ results.cov_params().to_numpy() @ slopes))
    np.testing.assert_allclose(
        results.get_margeff(which, at).margeff_se, expected, rtol=2e-3, atol=1e-6
    )


@pytest.mark.parametrize("at", ["overall", "mean"])
def test_one_component_matches_statsmodels(at):
    data = DATA.assign(count=np.random.default_rng(0).poisson(np.exp(DATA.x)), d=1.0 * DATA.flag)
    ours = fit("count ~ x + w + flag", data, 1, family="poisson").get_margeff(at=at).summary_frame()
    theirs = smf.poisson("count ~ x + w + d", data).fit(disp=0).get_margeff(at, dummy=True)
    ours = ours.loc[["x", "w", "flag[T.True]"]]
    np.testing.assert_allclose(ours["coef"], theirs.margeff, rtol=1e-5)
    np.testing.assert_allclose(ours["std_err"], theirs.margeff_se, rtol=1e-4)
    ols = smf.ols("y ~ f + x", data).fit(cov_type="HC0")
    ours = fit("y ~ f + x", data, 1).get_robustcov_results().get_margeff(at=at).summary_frame()
    np.testing.assert_allclose(
        ours[["coef", "std_err"]].T, [ols.params[1:], ols.bse[1:]], rtol=1e-6
    )
    assert list(ours.index) == list(ols.params.index[1:])


def test_weights_count_as_repeated_rows():
    data = DATA.assign(n=np.resize([1, 5, 2], len(DATA)))
    weighted, repeated = (
        fit("y ~ x * w", data, freq_weights="n"),
        fit("y ~ x * w", data.loc[data.index.repeat(data.n)]),
    )
    for effects in (weighted.get_margeff(), weighted.get_margeff(data=data)):
        np.testing.assert_allclose(
            effects.summary_frame(), repeated.get_margeff().summary_frame(), 1e-5, 1e-8
        )


def test_loaded_results_need_rows_only_for_averages(results, tmp_path):
    results.save(tmp_path / "m")
    loaded, at = mixreg.load(tmp_path / "m"), {"x": 1, "pos": 2, "f": "c"}
    assert str(loaded.get_margeff(at=at)) == str(results.get_margeff(at=at))
    assert str(loaded.get_margeff(data=DATA)) == str(results.get_margeff())
    pd.testing.assert_frame_equal(loaded.boundaries("pos"), results.boundaries("pos"))
    with pytest.raises(ValueError, match="Pass data="):
        loaded.get_margeff()


def test_unknown_variables_get_a_list_of_the_known(results):
    for call in (lambda: results.get_margeff(at={"z": 1}), lambda: results.boundaries("f")):
        with pytest.raises(ValueError, match="'x', 'pos'"):
            call()


def test_beside_a_step_maximum_likelihood_takes_its_errors_from_the_mode(ethanol):
    maximum, mode = (
        fit("NOx ~ E", ethanol, 4, prior=prior).get_margeff() for prior in (None, "weak")
    )
    assert maximum.margeff_se == pytest.approx(mode.margeff_se, rel=0.1)
    assert maximum.conf_int()[0].item() <= mode.conf_int()[0].item()


def test_intervals_for_weights_and_component_means(straight_fit):
    x = np.array([-3, 0.45, 0.5, np.nan])
    design, covariance = np.column_stack([np.ones(4), x]), straight_fit.cov_params().to_numpy()
    table = straight_fit.get_prediction({"x": x}, "weights").summary_frame()
    error = np.sqrt(np.diag(design @ covariance[4:6, 4:6] @ design.T))
    lower = stats.logistic.cdf(design @ straight_fit.params[4:6] - 1.959964 * error)
    np.testing.assert_allclose(table["mean_ci_lower"].xs(1, level="component"), lower, rtol=1e-5)
    np.testing.assert_allclose(table["mean"].unstack(), straight_fit.predict({"x": x}, "weights"))
    table = straight_fit.get_prediction({"x": x}, "component_means").summary_frame()
    error = np.sqrt(np.diag(design @ covariance[2:4, 2:4] @ design.T))
    np.testing.assert_allclose(table["mean_se"].xs(1, level="component"), error)


def test_several_responses_add_a_level():
    results = fit("y + y2 ~ x", DATA, gate="~ w")
    effects = results.get_margeff("component_means").summary_frame()
    assert effects.loc[("x", 1, "y2"), "std_err"] == pytest.approx(results.bse["mean[1].y2.x"])
    table = results.get_prediction(DATA[:3], "component_means").summary_frame()
    assert (
        table.loc[(2, 1, "y2"), "mean"]
        == results.predict(DATA[:3], "component_means").loc[2, (1, "y2")]
    )


def test_boundaries(ethanol_selection, straight_fit):
    table = ethanol_selection.best.boundaries("E")
    np.testing.assert_allclose(table["at"], [0.80, 0.97, 1.13], atol=0.01)
    assert ((table.ci_lower < table["at"]) & (table["at"] < table.ci_upper)).all()
    assert (table.ci_upper - table.ci_lower).max() < 0.15
    (row,), (a, b) = straight_fit.boundaries("x").itertuples(), straight_fit.gate_params[1]
    slopes = np.array([-1 / b, a / b**2])
    error = np.sqrt(slopes @ straight_fit.cov_params().to_numpy()[4:6, 4:6] @ slopes)
    assert (row.at, row.ci_upper) == pytest.approx((-a / b, -a / b + 1.959964 * error))
    assert fit("y ~ x", DATA, gate="~ 1").boundaries("x").empty


def test_expectations(straight_fit):
    new = {"x": [0.1, 0.5, np.nan, 0.9]}
    law, weights = straight_fit.get_distribution(new), straight_fit.predict(new, "weights")
    exact = weights * np.exp(
        straight_fit.predict(new, "component_means") + straight_fit.covariances.ravel() / 2
    )
    np.testing.assert_allclose(law.expect(np.exp), exact.sum(axis=1, skipna=False), rtol=1e-9)
    np.testing.assert_allclose(law.expect(lambda y: y > 0.8), law.sf(0.8), atol=1e-7)
    heavy = MixtureDensity.from_params("y ~ x", [[0.0], [1.0]], [2.0], df=3).get_distribution(new)
    np.testing.assert_allclose(heavy.expect(np.square), heavy.var() + heavy.mean() ** 2, rtol=1e-7)
    assert not np.isfinite(heavy.expect(np.exp)).any()
