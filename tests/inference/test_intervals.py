"""Intervals stay in range, agree with their tests, and do not collapse where the data are thin."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit
from support import fit, quietly, repeated_measures, two_lines

import mixreg
from mixreg import select_model
from mixreg.exceptions import InferenceWarning

PRIORS = pytest.mark.parametrize("prior", ["auto", None])


def level_without_events(rows=5):
    y = np.append(np.zeros(rows), np.arange(200) % 5 == 0)
    return pd.DataFrame({"f": ["b"] * rows + ["a"] * 200, "y": y})


@PRIORS
@pytest.mark.parametrize("alpha", [0.1, 0.05, 0.01])
@pytest.mark.parametrize("rows", [3, 30])
def test_a_chance_that_was_never_seen_gets_the_exact_limit(rows, alpha, prior):
    results = fit("y ~ f", level_without_events(rows), 1, family="binomial", prior=prior)
    exact = stats.binomtest(0, rows).proportion_ci(1 - alpha).high
    ((lower, upper),) = results.get_prediction({"f": ["b"]}).conf_int(alpha=alpha)
    assert (lower, upper) == pytest.approx((0, exact), rel=0.15, abs=1e-3)
    assert results.get_margeff().conf_int(alpha)[1].item() == pytest.approx(exact - 0.2, abs=0.06)


@given(st.integers(0, 10**6), st.integers(2, 8), st.floats(0.02, 0.98), st.floats(0.002, 0.3))
def test_intervals_of_chances_stay_in_range_and_agree_with_the_tests(seed, rows, chance, alpha):
    rng = np.random.default_rng(seed)
    y = np.append(rng.random(rows + 40) < chance, [0, 1])
    data = pd.DataFrame({"f": ["b"] * rows + ["a"] * 42, "x": rng.normal(size=len(y)), "y": y})
    with quietly():
        results = fit("y ~ f + x", data, 1, family="binomial")
        ends = results.get_prediction().conf_int(alpha=alpha)
        effects = results.get_margeff().summary_frame(alpha)
    assert ((ends >= 0) & (ends <= 1)).all()
    assert effects.loc["f[T.b]", ["ci_lower", "ci_upper"]].abs().max() <= 1
    assert ((effects.pvalue < alpha) == (effects.ci_lower * effects.ci_upper > 0)).all()


def test_the_mean_of_a_truncated_response_stays_within_its_bounds():
    data = pd.DataFrame({"x": np.arange(12.0), "y": np.random.default_rng(1).exponential(size=12)})
    ends = fit("truncated(y, left=0) ~ x", data, 1).get_prediction({"x": [-30.0, 60]}).conf_int()
    assert ends.min() >= 0


@PRIORS
def test_resampling_does_not_collapse_on_a_level_without_events(prior):
    results = fit("y ~ f", level_without_events(3), 1, family="binomial", prior=prior)
    with quietly():
        assert results.bootstrap(30).conf_int().loc["mean[0].f[T.b]", 1] > 0


@PRIORS
@pytest.mark.parametrize("rows", [1, 2])
def test_a_sandwich_gives_a_rare_level_at_least_the_models_error(rows, prior):
    data = two_lines().assign(g=lambda d: d.index < rows)
    data.loc[data.g, "y"] = 2.0
    results = fit("y ~ g", data, 1, prior=prior)
    name = "mean[0].g[T.True]"
    assert results.get_robustcov_results().bse[name] == pytest.approx(results.bse[name], rel=0.01)


def test_a_sandwich_does_not_collapse_on_a_separated_level_of_the_gate():
    rng, rows = np.random.default_rng(0), np.arange(300)
    upper = (rng.random(300) < 0.2) & (rows >= 14)
    data = pd.DataFrame({"g": rows < 14, "y": 8 * upper + rng.normal(size=300)})
    results = fit("y ~ 1", data, 2, {"cov_type": "HC0"}, gate="~ g")
    model_based = results.get_robustcov_results("nonrobust").bse["gate[1].g[T.True]"]
    assert results.bse["gate[1].g[T.True]"] == pytest.approx(model_based, rel=0.01)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
def test_a_law_with_a_kink_has_the_errors_of_its_expected_information(cov_type):
    rng = np.random.default_rng(0)
    x = rng.normal(size=500)
    data = pd.DataFrame({"x": x, "y": x + rng.laplace(size=500)})
    results = fit("y ~ x", data, 1, {"cov_type": cov_type}, family=stats.laplace)
    expected = results.params["scale[0]"] / np.sqrt([500, x @ x, 500])
    np.testing.assert_allclose(results.bse, expected, rtol=0.15)
    np.testing.assert_allclose(
        results.params[:2], smf.quantreg("y ~ x", data).fit().params, atol=5e-3
    )


def test_the_profile_of_a_level_without_events_has_its_one_end():
    data = level_without_events(3)
    results = fit("y ~ f", data, 1, family="binomial", prior=None)

    def excess(value):
        offset = value * (data.f == "b")
        return 2 * (results.llf - smf.logit("y ~ 1", data, offset=offset).fit(disp=0).llf) - 3.8415

    ends = results.conf_int().loc["mean[0].f[T.b]"]
    assert ends.tolist() == [-np.inf, pytest.approx(brentq(excess, -2, 5), abs=0.02)]


def test_the_profile_of_no_overdispersion_has_an_upper_end():
    y = np.random.default_rng(0).binomial(12, 0.25, 500)
    results = fit("y ~ 1", {"y": y}, 1, family="negative-binomial", prior=None)
    lower, upper = results.conf_int().loc["alpha[0]"]
    fall = results.llf - stats.nbinom.logpmf(y, 1 / upper, 1 / (1 + upper * y.mean())).sum()
    assert (lower, 2 * fall) == pytest.approx((0, 3.8415), abs=0.05)


def panel(subjects, seed=0):
    rng = np.random.default_rng(seed)
    who, t = np.repeat(np.arange(subjects), 6), np.tile(np.arange(6.0), subjects)
    y = rng.normal(size=subjects)[who] + 0.1 * t + 0.3 * rng.normal(size=len(t))
    return pd.DataFrame({"id": who, "t": t, "y": y})


def test_a_balanced_panel_gets_the_t_interval_of_its_groups_means():
    data = panel(9)
    results = fit("y ~ 1", data, 1, groups="id")
    test = stats.ttest_1samp(data.groupby("id").y.mean(), 0)
    assert results.cov_type == "cluster"
    assert results.conf_int().iloc[0].tolist() == pytest.approx(test.confidence_interval())
    assert results.get_prediction(data[:1]).conf_int()[0] == pytest.approx(
        test.confidence_interval()
    )
    hypothesis = "mean[0].Intercept = 0"
    for pvalue in (
        results.pvalues.iloc[0],
        results.t_test(hypothesis).pvalue,
        results.wald_test(hypothesis).pvalue,
    ):
        assert pvalue == pytest.approx(test.pvalue)
    with pytest.warns(InferenceWarning, match="model-based"):
        assert results.conf_int(method="profile").notna().all(axis=None)


def test_other_panels_keep_the_models_errors():
    few = fit("y ~ t", panel(7), 1, groups="id")
    assert (few.cov_type, few.notes[0][:18]) == ("nonrobust", "With only 7 groups")
    assert fit("y ~ t", panel(30), 1, groups="id", random="~ 1").cov_type == "nonrobust"
    named = fit("y ~ t", panel(30), 1, {"cov_type": "nonrobust"}, groups="id")
    np.testing.assert_allclose(named.bse, fit("y ~ t", panel(30), 1).bse, rtol=1e-6)


def test_a_panels_t_quantiles_survive_saving_and_new_labels(tmp_path):
    results = fit("y ~ x", repeated_measures(20), groups="id", gate="~ 1")
    results.save(tmp_path / "fit.json")
    loaded = mixreg.load(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(loaded.summary_frame(), results.summary_frame())
    pd.testing.assert_frame_equal(
        loaded.relabel([1, 0]).conf_int(), results.relabel([1, 0]).conf_int(), rtol=1e-5
    )


@pytest.fixture(scope="module")
def faint():
    rng = np.random.default_rng(2)
    x = rng.uniform(-2, 2, 500)
    y = x + (rng.random(500) < expit(1.2 * x - 1.5)) * 0.8 * (1 + 0.3 * x) + rng.normal(size=500)
    data = pd.DataFrame({"x": x, "w": rng.normal(size=500), "y": y})
    return data, select_model(["y ~ x", "y ~ x + w"], data, k_components=[1, 2], effort=0.3)


def test_a_picks_intervals_hold_those_of_the_fit_with_one_more_component(faint):
    data, selection = faint
    best, (given_k, larger) = selection.best, selection.results[:2]
    assert (best.k_components, best.model.formula) == (1, "y ~ x")
    ours, plain, theirs = (own.get_prediction(data[:20]) for own in (best, given_k, larger))
    np.testing.assert_array_equal(
        [ours.predicted_mean, ours.se_mean], [plain.predicted_mean, plain.se_mean]
    )
    assert (ours.conf_int()[:, 0] <= theirs.conf_int()[:, 0] + 0.01 * theirs.se_mean).all()
    assert (np.ptp(ours.conf_int(), axis=1) > np.ptp(plain.conf_int(), axis=1)).all()
    effects = best.get_margeff()
    assert "allow for the choice" in " ".join(effects.notes)
    assert np.ptp(effects.conf_int().to_numpy()) > np.ptp(
        given_k.get_margeff().conf_int().to_numpy()
    )
    pd.testing.assert_frame_equal(best.conf_int(), given_k.conf_int())
    assert "as given" in str(best.summary())


def test_a_picks_file_and_its_other_errors_allow_for_the_choice(faint, tmp_path):
    data, selection = faint
    best = selection.best
    best.save(tmp_path / "fit.json")
    loaded = mixreg.load(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(
        loaded.get_prediction(data).summary_frame(), best.get_prediction().summary_frame()
    )
    assert str(loaded.get_margeff(data=data)) == str(best.get_margeff())
    assert "allow for the choice" in " ".join(best.get_robustcov_results().get_margeff().notes)


def test_rows_without_a_rivals_column_are_still_predicted(faint):
    with pytest.warns(InferenceWarning, match=r"do not allow for the model 'y ~ x \+ w'"):
        assert np.isfinite(faint[1].best.get_prediction({"x": [0.0]}).conf_int()).all()


@pytest.mark.parametrize("which", ["mean", "weights", "component_means"])
def test_margins_average_the_predictions_over_the_rows(which):
    data = two_lines()
    results = fit("y ~ x + f", data, gate="~ w + x")
    margins = results.get_prediction(which=which, at={"x": [0.5, 1.5], "f": "b"})
    expected = [
        np.ravel(results.predict(data.assign(x=x, f="b"), which).mean()) for x in (0.5, 1.5)
    ]
    np.testing.assert_allclose(margins.predicted_mean.reshape(2, -1), expected)
    assert margins.summary_frame().index.names[:2] == ["x", "f"]
    assert margins.summary_frame().notna().all(axis=None)


def test_margins_of_one_line_are_its_predictions_at_the_mean():
    data = two_lines()
    margins = fit("y ~ x + w", data, 1, {"cov_type": "HC0"}).get_prediction(at={"x": [1, 2]})
    ols = (
        smf.ols("y ~ x + w", data)
        .fit(cov_type="HC0")
        .get_prediction(pd.DataFrame({"x": [1, 2], "w": data.w.mean()}))
    )
    np.testing.assert_allclose(margins.conf_int(), ols.conf_int())
    with pytest.raises(ValueError, match="no new response"):
        margins.conf_int(obs=True)


def test_a_components_effect_is_that_among_its_own_rows():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 50, 2000)
    young = rng.random(2000) < expit(8 - 0.6 * x)
    y = np.where(young, 7 + 0.14 * x - 0.0045 * x**2, 5 + 0.02 * x) + 0.35 * rng.normal(size=2000)
    effects = fit("y ~ x + I(x**2)", {"x": x, "y": y}, gate="~ x").get_margeff("component_means")
    assert effects.margeff[1] == pytest.approx((0.14 - 0.009 * x[young]).mean(), abs=0.01)
