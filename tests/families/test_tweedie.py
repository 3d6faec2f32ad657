"""The Tweedie law, against statsmodels and against the compound law that defines it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from support import assert_near_truth, check_derivatives, fit

from mixreg import select_model


def compound(mean, phi, power):
    rate = mean ** (2 - power) / (phi * (2 - power))
    return rate, (2 - power) / (power - 1), phi * (power - 1) * mean ** (power - 1)


def claims(n=600, power=1.4, phi=1.5, gap=0.0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    rate, shape, scale = compound(np.exp(0.5 + 0.4 * x + gap * (rng.random(n) < 0.5)), phi, power)
    return pd.DataFrame({"x": x, "y": rng.gamma(rng.poisson(rate) * shape, scale)})


@pytest.mark.parametrize("power", [1.1, 1.5, 1.9])
def test_at_a_fixed_power_the_coefficients_are_those_of_a_glm(power):
    data = claims(power=power)
    family = sm.families.Tweedie(var_power=power)
    theirs = sm.GLM.from_formula("y ~ x", data, family=family).fit(tol=1e-12)
    ours = fit("y ~ x", data, 1, family="tweedie", power=power)
    np.testing.assert_allclose(ours.mean_params[0], theirs.params, rtol=1e-5)
    assert ours.dim == 3


@pytest.mark.parametrize(("power", "phi"), [(1.15, 2.0), (1.5, 0.01), (1.85, 1.0)])
def test_the_density_and_the_tails_are_those_of_a_poisson_sum_of_gammas(power, phi):
    data = claims(80, power, phi)
    results = fit("y ~ x", data, 1, family="tweedie")
    rate, shape, scale = compound(results.predict().to_numpy(), *results.params.iloc[2:])
    counts = np.arange(1, 3000)[:, None]
    chances, amounts = stats.poisson.pmf(counts, rate), stats.gamma(counts * shape, scale=scale)
    density = (chances * amounts.pdf(data.y.where(data.y > 0, 1))).sum(axis=0)
    np.testing.assert_allclose(results.logpdf(), np.where(data.y > 0, np.log(density), -rate))
    law = results.get_distribution()
    np.testing.assert_allclose(law.sf(data.y), (chances * amounts.sf(data.y)).sum(axis=0))
    np.testing.assert_allclose(law.cdf(0), np.exp(-rate))


def test_scores_and_information_match_differences():
    check_derivatives(fit("y ~ x", claims(80), 1, family="tweedie", variance="~ x"), loose=True)


def test_two_components_and_their_powers_are_found():
    results = fit("y ~ x", claims(1000, gap=3.0), family="tweedie", gate="~ 1", covariance="tied")
    assert_near_truth(results, {"mean[0].x": 0.4, "mean[1].Intercept": 3.5, "power": 1.4})


def test_units_change_only_the_intercept_and_phi():
    data = claims()
    small = fit("y ~ x", data, 1, family="tweedie", prior="weak")
    large = fit("y ~ x", data.assign(y=1e6 * data.y), 1, family="tweedie", prior="weak")
    power = small.params["power[0]"]
    assert large.params["power[0]"] == pytest.approx(power, rel=1e-5)
    assert large.params["phi[0]"] == pytest.approx(
        small.params["phi[0]"] * 1e6 ** (2 - power), 1e-3
    )


def test_it_compares_with_other_models_of_zeros_and_with_no_others():
    data = claims(200)
    own = fit("y ~ x", data, 1, family="tweedie")
    two_part = fit("y ~ x", data, 1, family="gamma", zero_inflated=True)
    assert len(select_model([own, two_part]).table) == 2
    with pytest.raises(ValueError, match="gives zero a probability"):
        select_model("y ~ x", data, family=["tweedie", "gaussian"])


@pytest.mark.parametrize(
    ("options", "message"),
    [({"family": "tweedie", "power": 2}, "'gamma'"), ({"power": 1.5}, "needs family='tweedie'")],
)
def test_a_wrong_power_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        fit("y ~ x", claims(50), 1, **options)
