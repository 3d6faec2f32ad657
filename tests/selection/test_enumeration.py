"""The weak prior, profile intervals, and what a paper says about the choice of K."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq, minimize
from scipy.stats import chi2
from support import fit, plain_llf, quietly, two_lines

import mixreg
from mixreg import MixtureRegression, datasets, select_model
from mixreg.exceptions import CalibrationWarning


@pytest.fixture(scope="module")
def ethanol():
    return select_model("NOx ~ E", datasets.load("ethanol"), prior=None)


@pytest.fixture(scope="module")
def selection():
    return select_model("y ~ x", two_lines(), gate="~ w", k_components=range(1, 4), effort=0.3)


def stepped(n=60):
    rng = np.random.default_rng(3)
    x = rng.random(n)
    return pd.DataFrame({"x": x, "y": np.where(x > 0.5, 4 - x, x) + 0.3 * rng.normal(size=n)})


def test_the_prior_gives_finite_errors_and_reports_the_plain_likelihood():
    plain, weak = (fit("y ~ x", stepped(), prior=own) for own in (None, "weak"))
    assert plain.bse.isna().any()
    assert np.isfinite(weak.conf_int()).all(axis=None)
    assert weak.llf == pytest.approx(plain_llf(weak))
    assert (weak.dim, weak.llf < plain.llf) == (plain.dim, True)


def test_the_prior_depends_on_no_unit():
    data = stepped()
    usual = fit("y ~ x", data, prior="weak")
    moved = fit("y ~ x", data.assign(x=1e3 * data.x + 2020, y=1e-4 * data.y - 5), prior="weak")
    assert moved.llf == pytest.approx(usual.llf + len(data) * np.log(1e4), abs=1e-5)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
def test_the_prior_holds_a_coefficient_that_would_run_off(family):
    data = pd.DataFrame({"f": np.repeat(["a", "b"], 20), "y": [0, 1] * 10 + [0] * 20})
    assert fit("y ~ f", data, 1, family=family, prior=None).bse.isna().any()
    assert np.isfinite(fit("y ~ f", data, 1, family=family, prior="weak").bse).all()


def test_the_prior_moves_little_on_many_rows():
    data = datasets.simulate("straight")
    plain, weak = (fit("y ~ x", data, prior=own) for own in (None, "weak"))
    assert ((weak.params - plain.params).abs() < 0.1 * plain.bse).all()


def brute_force_end(results, name, far):
    model, params, at = results.model, results.params.to_numpy(), results.params.index.get_loc(name)
    positive = results.params.index.str.startswith("sigma2")
    start = np.delete(np.where(positive, np.log(np.abs(params)), params), at)

    def excess(value):
        def loss(others):
            point = np.insert(others, at, 0.0)
            point[positive] = np.exp(point[positive])
            point[at] = value
            return -model.loglike(point)

        return 2 * (results.llf + minimize(loss, start).fun) - chi2.ppf(0.95, 1)

    return brentq(excess, params[at], far, rtol=1e-4)


@pytest.mark.parametrize("name", ["mean[0].x", "sigma2[1]"])
def test_a_profile_matches_brute_force(name):
    results = fit("y ~ x", two_lines(80), gate="~ 1")
    ends, value = results.conf_int(method="profile").loc[name], results.params[name]
    for end in ends:
        expected = brute_force_end(results, name, value + 1.3 * (end - value))
        assert end - value == pytest.approx(expected - value, rel=0.01)


def test_a_step_has_one_sided_intervals_and_its_boundary(ethanol, tmp_path):
    best = ethanol.best
    gate = best.conf_int().filter(like="gate", axis=0)
    assert (np.isinf(gate).sum(axis=1) == 1).all()
    assert "changes from 1 to 3 at 0.80" in " ".join(str(best.summary()).split())
    best.save(tmp_path / "fit.json")
    pd.testing.assert_frame_equal(mixreg.load(tmp_path / "fit.json").conf_int(), best.conf_int())


def test_a_sandwich_has_no_profile_and_names_the_prior():
    results = fit("y ~ x", stepped(), prior=None, fit_options={"cov_type": "HC0"})
    assert results.conf_int().isna().any(axis=None)
    assert "prior='auto'" in str(results.summary())


def test_the_further_criteria_follow_their_definitions(selection):
    table, n = selection.table, 300
    np.testing.assert_allclose(table.abic, -2 * table.llf + table.dim * np.log((n + 2) / 24))
    np.testing.assert_allclose(table.caic, table.bic + table.dim)
    odds = np.exp((table.bic.min() - table.bic) / 2) * (table.status == "ok")
    np.testing.assert_allclose(table.bic_weight, odds / odds.sum())
    assert table.smallest_share[1] == selection.results[1].shares.min()
    assert selection.best_by("caic").k_components == 2


def test_min_share_finds_the_best_optimum_without_a_small_component():
    data = two_lines()
    data.loc[:7, "y"] += 30
    model = MixtureRegression.from_formula("y ~ x", data, 3, gate="~ 1")
    with quietly():
        free, filtered = model.fit(), model.fit(min_share=0.1)
    assert free.shares.min() < 0.05
    assert filtered.shares.min() >= 0.1 or filtered.status == "degenerate"


@pytest.mark.parametrize(
    ("options", "allowed"),
    [
        ({"prior": "strong"}, "'weak'"),
        ({"min_share": 5}, "min_share"),
        ({"criterion": "x"}, "abic"),
    ],
)
def test_an_unknown_value_lists_what_is_allowed(options, allowed):
    with pytest.raises(ValueError, match=allowed):
        select_model("y ~ x", two_lines(), **options)


def test_the_enumeration_has_every_export(selection):
    table = selection.enumeration()
    for text in (table.as_text(), table.as_latex(), table.as_html(), table.as_csv()):
        assert f"{selection.table.caic[1]:.1f}" in text


def test_a_slope_that_the_data_cannot_calibrate_has_no_star():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.random(400)})
    data["y"] = 5.0 * rng.integers(11, size=400) + 0.2 * rng.normal(size=400)
    found = select_model("y ~ 1", data, effort=0.3)
    assert "Slope" not in str(found.summary()).split("Picked by")[1].split("[1]")[0]
    with pytest.warns(CalibrationWarning):
        assert found.best_by("slope").k_components >= 1


def test_a_spread_that_varies_is_named():
    rng = np.random.default_rng(1)
    x = np.exp(rng.normal(size=500))
    data = pd.DataFrame({"x": x, "y": x + 0.2 * x * rng.normal(size=500)})
    with quietly():
        best = select_model("y ~ x", data, k_components=range(1, 4), effort=0.3).best
    assert 'variance="~ np.log(x)"' in " ".join(best.notes)


def test_the_bootstrap_of_a_selection_widens_the_plain_intervals(selection):
    again, new = selection.bootstrap(20), two_lines(5)
    np.testing.assert_allclose(again.picks.sum(), 1.0)
    assert again.picks["bic"].idxmax() == 1
    for method in (lambda own: own.get_prediction(new), lambda own: own.get_margeff()):
        plain, wide = (np.asarray(method(own).conf_int()) for own in (selection.results[1], again))
        assert (wide[:, 0] <= plain[:, 0]).all()
        assert (wide[:, 1] >= plain[:, 1]).all()
        assert (wide != plain).any()
    assert again.picks.equals(selection.bootstrap(20, n_jobs=2).picks)
    assert "resamples" in str(again.summary())
    assert again.plot().axes
