"""Start-stop rows, and quantities at a horizon."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from support import fit, quietly

import mixreg
from mixreg.exceptions import DataError

FORMULA = "survival(stop, event, entry=start) ~ x"


def lives(n=200, seed=0, cured=0.0):
    rng = np.random.default_rng(seed)
    x, start = rng.normal(size=n), rng.uniform(0, 0.8, n) * (rng.random(n) < 0.5)
    life = np.where(rng.random(n) < 0.5, 2, 9) * np.exp(0.3 * x) * rng.weibull(4, n)
    life[rng.random(n) < cured] = np.inf
    end = rng.uniform(8, 25, n)
    data = {"id": range(n), "x": x, "start": start, "stop": np.minimum(life, end)}
    return pd.DataFrame(data).assign(event=life < end)[life > start]


def cut(data, at):
    split = (data.start < at) & (at < data.stop)
    parts = data[~split], data[split].assign(stop=at, event=False), data[split].assign(start=at)
    return pd.concat(parts).sample(frac=1, random_state=0, ignore_index=True)


@pytest.mark.parametrize(
    ("k", "options"), [(2, {}), (1, {"cure": True}), (1, {"random": "~ 1", "groups": "family"})]
)
def test_cutting_lives_changes_no_estimate(k, options):
    whole = lives(cured=0.3 * options.get("cure", 0))
    options = {"family": "weibull", "gate": "~ 1"} | options | {"groups": "id"}
    if "random" in options:  # one row for each subject cannot be told from the law's spread
        options["family"] = "exponential"
        whole["stop"] = whole.start + (whole.stop - whole.start) ** 3
    with quietly():
        one, many = (fit(FORMULA, data, k, **options) for data in (whole, cut(cut(whole, 1.5), 5)))
    assert_allclose(many.llf, one.llf, atol=1e-4)
    assert_allclose(many.params, one.params, rtol=2e-3, atol=1e-3)
    assert_allclose(many.bse, one.bse, rtol=1e-2)
    assert_allclose(many.bic, one.bic, atol=1e-3)


def test_a_covariate_that_changes_has_the_plain_likelihood():
    data = cut(lives(), 2.5)
    data["x"] += data.start == 2.5

    def llf(point):
        law = stats.weibull_min(np.exp(point[2]), scale=np.exp(point[0] + point[1] * data.x))
        ends = np.where(data.event, law.logpdf(data.stop), law.logsf(data.stop))
        return (ends - law.logsf(data.start)).sum()

    plain = optimize.minimize(lambda point: -llf(point), [1.0, 0.0, 0.0])
    results = fit(FORMULA, data, 1, family="weibull", groups="id")
    assert_allclose(results.llf, -plain.fun, atol=1e-5)
    assert_allclose(results.params[:2], plain.x[:2], atol=1e-4)


def test_rows_that_are_no_episodes_are_refused_with_advice_that_runs(tmp_path):
    data = lives().assign(id=lambda rows: rows.id // 4)
    with pytest.raises(DataError, match=r"after the last stop.*episodes=False"):
        fit(FORMULA, data, 1, family="weibull", groups="id")
    revived = cut(lives(), 1.5).assign(event=True)
    with pytest.raises(DataError, match="only the last may stop at an event"):
        fit(FORMULA, revived, 1, family="weibull", groups="id")
    results = fit(FORMULA, data, 1, family="weibull", groups="id", episodes=False)
    assert_allclose(results.llf, fit(FORMULA, data, 1, family="weibull").llf)


@pytest.fixture(scope="module")
def cure():
    with quietly():
        return fit("survival(stop, event) ~ x", lives(cured=0.3), 2, family="weibull", cure=True)


def test_a_restricted_mean_is_the_area_under_sf(cure):
    law = cure.get_distribution({"x": [0.5]})
    area = integrate.quad(lambda time: law.sf(time)[0], 0, 7)[0]
    assert_allclose(law.restricted_mean(7), area, rtol=1e-6)
    assert_allclose(law.expect(lambda y: np.minimum(y, 7)), area, rtol=1e-6)
    assert_allclose(cure.predict({"x": [0.5]}, "restricted_mean", horizon=7), area, rtol=1e-6)
    assert_allclose(law.restricted_mean([[0], [1e-9]]), [[0], [1e-9]], rtol=1e-6)


@pytest.mark.parametrize("which", ["sf", "restricted_mean"])
def test_errors_and_effects_at_a_horizon_match_differences(cure, which):
    rows, covariance = pd.DataFrame({"x": [-1.0, 0.5]}), cure.cov_params().to_numpy()
    density = mixreg._support.facade.unwrap(cure).density

    def at(params):
        moved = mixreg._support.facade.wrap(mixreg.MixtureDensity, density.at(params))
        return moved.predict(rows, which, horizon=6).to_numpy()

    slopes = optimize.approx_fprime(cure.params.to_numpy(), at, 1e-7)
    predicted = cure.get_prediction(rows, which, horizon=6)
    assert_allclose(predicted.se_mean**2, np.diag(slopes @ covariance @ slopes.T), rtol=1e-3)
    above, below = (cure.predict(rows + step, which, horizon=6) for step in (1e-4, -1e-4))
    effects = cure.get_margeff(which, horizon=6, data=rows)
    assert_allclose(effects.margeff, (above - below).mean() / 2e-4, rtol=1e-4)
    assert " 6" in effects.about["Effect on"]


def test_a_horizon_is_needed_there_and_refused_elsewhere(cure):
    with pytest.raises(ValueError, match="needs a time"):
        cure.predict(which="sf")
    with pytest.raises(ValueError, match="horizon needs which"):
        cure.get_margeff(horizon=3)
