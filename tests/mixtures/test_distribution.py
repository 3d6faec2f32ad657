import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from support import fit, two_lines

from mixreg import MixtureDensity, datasets, divergences
from mixreg._families.registry import family_of, plain_model
from mixreg._families.scalar import Frozen
from mixreg._mixtures import scores
from mixreg._mixtures.mixtures import Mixtures

ROWS = {"x": [0.0, 0.4, 1.0]}


@st.composite
def densities(draw, student=False):
    k, rng = draw(st.integers(1, 4)), np.random.default_rng(draw(st.integers(0, 10_000)))
    means, gate = rng.normal(0, 3, (2, 2, k))
    df = rng.uniform(1, 20, k) if student and draw(st.booleans()) else None
    return MixtureDensity.from_params("y ~ x", means, 10 ** rng.uniform(-4, 1, k), gate, df=df)


def gaussian(mean, sd):
    return MixtureDensity.from_params("y ~ x", [[mean], [1.0]], [sd**2])


@given(densities(student=True))
def test_quantiles_invert_the_cdf_far_in_the_tails(density):
    law = density.get_distribution(ROWS)
    q = np.array([1e-100, 1e-12, 0.01, 0.3, 0.5, 0.9, 1 - 1e-9])[:, None] * np.ones(3)
    np.testing.assert_allclose(law.cdf(law.ppf(q)), q, rtol=1e-9)
    np.testing.assert_allclose(law.sf(law.isf(q)), q, rtol=1e-9)


@given(densities())
def test_the_density_integrates_to_one_and_to_its_moments(density):
    law = density.get_distribution({"x": [0.4]})
    centres = density.predict({"x": [0.4]}, "component_means").to_numpy()
    grid = np.sort(centres + np.linspace(-9, 9, 4001)[:, None] * density.covariances.T**0.5, None)
    pdf = law.pdf(grid[:, None])[:, 0]
    total, mean = (integrate.trapezoid(pdf * grid**power, grid) for power in (0, 1))
    assert total == pytest.approx(1, abs=1e-4)
    assert mean == pytest.approx(law.mean()[0], abs=1e-3)
    assert integrate.trapezoid(pdf * (grid - mean) ** 2, grid) == pytest.approx(law.var(), 1e-3)


@given(densities(student=True), st.floats(0.05, 0.99))
def test_regions_hold_their_mass_at_one_height(density, mass):
    law = density.get_distribution(ROWS)
    lower, upper = law.hdr(mass).T
    np.testing.assert_allclose(np.nansum(law.cdf(upper) - law.cdf(lower), axis=0), mass, 1e-7)
    heights = law.pdf(np.vstack([lower, upper]))
    np.testing.assert_allclose(np.nanmin(heights, axis=0), np.nanmax(heights, axis=0), 1e-5)
    low, high = law.interval(mass)
    assert (np.nansum(upper - lower, axis=0) <= (high - low) * (1 + 1e-7)).all()


def test_modes_merge_where_the_components_meet():
    density = MixtureDensity.from_params("y ~ x", [[0, 0], [-1, 1]], [1, 1])
    modes = density.get_distribution({"x": [0.9, 1.2, 10]}).modes()
    np.testing.assert_allclose(modes[[0, 2]], [[0, np.nan], [-10, 10]], atol=1e-7)
    assert 0.5 < modes[1, 1] == pytest.approx(1.2 * np.tanh(1.2 * modes[1, 1]))


def test_draws_follow_the_cdf(straight_fit):
    law = straight_fit.get_distribution(ROWS)
    draws = law.rvs(3000, random_state=0)
    assert draws.shape == (3000, 3)
    assert stats.kstest(law.cdf(draws).ravel(), "uniform").pvalue > 0.01


def test_several_responses():
    law = fit("y + y2 ~ x", two_lines()).get_distribution({"x": [0.5]})
    draws = law.rvs(40_000, random_state=0)[:, 0]
    np.testing.assert_allclose(draws.mean(axis=0), law.mean()[0], atol=0.03)
    np.testing.assert_allclose(np.cov(draws.T), law.cov()[0], rtol=0.03)
    along = integrate.quad(lambda y: law.pdf([y, 0.3])[0], -5, 10)[0]
    assert law.marginal("y2").pdf(0.3)[0] == pytest.approx(along)
    with pytest.raises(ValueError, match="marginal"):
        law.ppf(0.5)


@pytest.mark.parametrize("design", ["straight", "curved"])
def test_simulated_designs_follow_their_definition(design):
    data = datasets.simulate(design, 20_000)
    x, second = data.x, data.component == 1
    lines = {
        "straight": (8 - 15 * x, 0.6 + 0.4 * x),
        "curved": (7.4 - 22 * x + 15 * x**2, -0.4 * x**2),
    }
    noise = (data.y - np.where(second, *lines[design][::-1])) / np.sqrt(0.3 + 0.1 * second)
    assert stats.kstest(noise, "norm").pvalue > 0.01
    assert second.mean() == pytest.approx((1 / (1 + np.exp(7 - 15 * x))).mean(), abs=0.01)


def test_given_parameters_reproduce_a_fit():
    data = two_lines()
    results = fit("y + y2 ~ poly(x, 2) + f", data, gate="~ w")
    tables = results.mean_params, results.covariances, results.gate_params
    density = MixtureDensity.from_params(results.model.formula, *tables, gate="~ w", data=data)
    np.testing.assert_allclose(density.logpdf(data), results.logpdf())
    with pytest.raises(AttributeError):
        density.dim = 3
    with pytest.raises(ValueError, match="positive"):
        MixtureDensity.from_params("y ~ 1", [[0, 1]], [1, -1])


@pytest.mark.parametrize(("gap", "a", "b"), [(0.5, 1, 2), (3, 1, 1), (0.1, 1e-3, 1), (0, 1, 1e-3)])
def test_divergences_of_single_gaussians(gap, a, b):
    s, t = gaussian(0, a), gaussian(gap, b)
    kl = np.log(b / a) + (a**2 + gap**2) / (2 * b**2) - 0.5
    overlap = np.sqrt(2 * a * b / (a**2 + b**2)) * np.exp(-(gap**2) / (4 * (a**2 + b**2)))
    assert divergences.kl(s, t, ROWS) == pytest.approx(kl, rel=1e-7)
    assert divergences.hellinger2(s, t, ROWS) == pytest.approx(2 - 2 * overlap, abs=1e-7)


@given(densities(), densities(), st.floats(0.01, 0.99))
def test_divergences_are_ordered(s, t, rho):
    jkl = divergences.jkl(s, t, ROWS, rho)
    assert 0 <= jkl <= min(divergences.kl(s, t, ROWS), -np.log(1 - rho) / rho) + 1e-7
    for divergence in (divergences.kl, divergences.jkl, divergences.hellinger2):
        assert divergence(s, s, ROWS) == pytest.approx(0, abs=1e-12)


def test_divergences_see_a_needle():
    s = MixtureDensity.from_params("y ~ 1", [[0, 0.7]], [1, 1e-6])
    t = MixtureDensity.from_params("y ~ 1", [[0.2, 0.701]], [2, 2e-6])
    y = np.union1d(np.linspace(-14, 14, 400_001), np.linspace(0.68, 0.72, 400_001))
    p = (stats.norm.pdf(y) + stats.norm.pdf(y, 0.7, 1e-3)) / 2
    q = (stats.norm.pdf(y, 0.2, 2**0.5) + stats.norm.pdf(y, 0.701, 2e-6**0.5)) / 2
    for divergence, integrand in (
        (divergences.kl, p * np.log(p / q)),
        (divergences.jkl, 2 * p * np.log(2 * p / (p + q))),
        (divergences.hellinger2, (p**0.5 - q**0.5) ** 2),
    ):
        assert divergence(s, t, ROWS) == pytest.approx(integrate.trapezoid(integrand, y), abs=1e-6)


def test_divergences_of_several_responses_state_their_error():
    s, t = (MixtureDensity.from_params("a + b ~ 1", [[[0, m]]], [np.eye(2)]) for m in (0, 1))
    found = divergences.kl(s, t, ROWS)
    assert abs(found - 0.5) < 4 * found.se < 0.02
    assert found == divergences.kl(s, t, ROWS)


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.floats(-8, 8))
def test_the_crps_of_an_ensembles_many_components_is_within_a_thousandth(seed, log_unit):
    rng, k, unit = np.random.default_rng(seed), 300, 10**log_unit
    hills = rng.integers(rng.integers(1, 6), size=k)
    widths = np.exp(rng.normal(0, 1.5, 5))[hills]
    means = (rng.normal(0, 3, 5)[hills] + widths * rng.normal(0, 0.5, k)) * unit
    scales, weights = widths * np.exp(rng.normal(0, 0.5, k)) * unit, rng.dirichlet([0.3] * k)
    laws = Frozen(family_of(plain_model()), (means[:, None], scales[:, None]))
    y = rng.choice(means, p=weights)

    def distance(gap, scale):
        return stats.foldnorm.mean(np.abs(gap) / scale, scale=scale)

    pairs = distance(means - means[:, None], np.hypot(scales, scales[:, None]))
    exact = weights @ distance(means - y, scales) - weights @ pairs @ weights / 2
    mixtures = Mixtures(np.log(weights)[:, None], (laws,))
    assert scores.crps(mixtures, np.array([y]))[0] == pytest.approx(exact, rel=1e-3)
