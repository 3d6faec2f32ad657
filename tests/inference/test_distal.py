"""Outcomes of classes under any law. Where the classes are certain, plain fits must agree."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.stats.multitest import multipletests
from support import fit, quietly

from mixreg import summary_wide
from mixreg.exceptions import DataError


def people(gap, k=2, n=400, seed=0):
    rng = np.random.default_rng(seed)
    true, age = rng.integers(k, size=n), rng.normal(size=n)
    life = np.exp(1.5 - 0.5 * true) * rng.weibull(1 + true)
    data = pd.DataFrame({"true": true, "age": age, "y": gap * true + rng.normal(size=n)})
    data["cost"] = rng.lognormal(0, 0.2 + true)
    data["ill"] = 1 * (rng.random(n) < expit(true + 0.5 * age - 1))
    data["dead"] = 1 * (rng.random(n) < np.where(true, 0.92, 0.02))
    data["start"] = rng.uniform(0, 1, n)
    data = data.assign(t=np.where(life > data.start, np.minimum(life, 6), np.nan), d=life < 6)
    return data, fit("y ~ 1", data, k, covariance="tied")


@pytest.fixture(scope="module")
def certain():
    data, results = people(30, k=3, n=600)
    return data, results.relabel([0, 1, 2], names=["Low", "Mid", "High"])


def test_adjusted_contrasts_are_those_of_a_logit(certain):
    data, results = certain
    found = results.distal("ill ~ 1", data, family="binomial", shared="~ age")
    plain = smf.logit("ill ~ C(true) + age", data).fit(disp=0, cov_type="HC0")
    pairs = found.pairwise(None)
    assert pairs.index.tolist() == [("Mid", "Low"), ("High", "Low"), ("High", "Mid")]
    assert_allclose(pairs.coef[:2], plain.params[1:3], atol=1e-4)
    assert_allclose(pairs.std_err[:2], plain.bse[1:3], rtol=1e-3)
    assert_allclose(found.pairwise().pvalue, multipletests(pairs.pvalue, method="holm")[1])
    assert_allclose(found.t_test("shared.age = 0").tvalue, plain.tvalues["age"], rtol=1e-3)
    both = "mean[0].Intercept = mean[1].Intercept, mean[0].Intercept = mean[2].Intercept"
    assert_allclose(found.wald_test(both).statistic, found.test_equal().statistic)
    with pytest.raises(ValueError, match="'holm'"):
        found.pairwise("nonsense")


@pytest.mark.parametrize("method", ["bch", "ml", "two-step"])
def test_medians_under_delayed_entry_are_each_classes_own(certain, method):
    data, results = certain
    outcome = "survival(t, d, entry=start)"
    found = results.distal(outcome, data, method, family="weibull")
    classes = data.dropna().groupby("true")
    alone = [fit(f"{outcome} ~ 1", rows, 1, family="weibull") for _, rows in classes]
    medians = [each.get_distribution().median()[0] for each in alone]
    assert_allclose(found.params, medians, rtol=1e-3)
    lines = found.plot_survival().axes[0].lines
    assert [line.get_label() for line in lines] == ["Low", "Mid", "High"]
    for line, median in zip(lines, found.params, strict=True):
        assert_allclose(np.interp(median, *line.get_data()), 0.5, atol=0.005)


def test_each_class_has_its_own_spread(certain):
    data, results = certain
    logs = np.log(data.cost).groupby(data.true)
    expected = np.exp(logs.mean() + logs.var(ddof=0) / 2)
    assert_allclose(results.distal("cost", data, family="lognormal").params, expected, rtol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_a_rare_outcome_gets_a_sound_answer_and_says_how(seed):
    data, results = people(2, seed=seed)
    bare, formula = (results.distal(y, data, family="binomial") for y in ("dead", "dead ~ 1"))
    assert_allclose(bare.test_equal().statistic, formula.test_equal().statistic, rtol=1e-4)
    assert bare.test_equal().pvalue < 0.01
    assert ((bare.conf_int() > 0) & (bare.conf_int() < 1)).all(axis=None)
    assert any("two-step" in note for note in bare.notes)


@pytest.mark.parametrize("kind", [object, "category"])
def test_a_frame_in_another_order_is_refused(kind):
    data, _ = people(2)
    data["f"] = pd.Series(np.where(data.age > 0, "old", "young"), dtype=kind)
    data["y"] = data.y.round().astype("Int64").mask(data.index % 50 == 3)
    with quietly():
        results = fit("y ~ f", data, gate="~ 1", covariance="tied")
    moved = data.sort_values("cost", ignore_index=True)
    for columns in ["f", "cost"], ["y", "cost"], ["cost"]:
        with pytest.raises(DataError, match="another order"):
            results.distal("cost", moved[columns])
    kept = results.distal("cost", data.sort_values("cost"))
    assert_allclose(kept.params, results.distal("cost", data).params)


def test_the_wide_table_has_the_names_and_the_test_and_no_stars_against_zero(certain):
    data, results = certain
    found = results.distal("ill", data, family="binomial")
    body = summary_wide(found, stars=True).as_text().split("[1]")[0]
    assert "High" in body
    assert "*" not in body
    assert f"{found.test_equal().statistic:.2f}" in body
    assert "Low (ref.)" in summary_wide(results.predictors("~ age", data)).as_text()


def test_two_step_predictors_on_the_gates_own_terms_are_the_gate_under_delayed_entry():
    rng = np.random.default_rng(1)
    x, entry = rng.normal(size=800), rng.uniform(0, 1.5, 800)
    life = np.where(rng.random(800) < expit(0.5 * x), np.inf, rng.weibull(2, 800))
    data = pd.DataFrame({"x": x, "t": np.minimum(life, 4), "d": life < 4, "e": entry})[life > entry]
    results = fit("survival(t, d, entry=e) ~ x", data, 1, family="weibull", cure=True)
    assert_allclose(results.predictors("~ x", data).params, results.gate_params[1], atol=1e-3)
