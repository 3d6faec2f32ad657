"""The ensemble, and the scikit-learn estimator around it."""

import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import integrate
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import quietly, two_lines

import mixreg
from mixreg import datasets, fit_ensemble
from mixreg._fitting.ensemble.stacking import stacking_weights
from mixreg.exceptions import DataError
from mixreg.sklearn import MixtureRegressor


@pytest.fixture(scope="module")
def ensemble():
    return fit_ensemble("y ~ x", datasets.simulate("curved", 500), effort=0.5)


def test_it_comes_near_the_truth_and_knows_how_near(ensemble):
    new = datasets.simulate("curved", 4000, seed=1)
    score, truth = ensemble.logpdf(new).mean(), datasets.true_density("curved").logpdf(new).mean()
    assert truth - 0.05 < score < truth
    assert ensemble.cv_logpdf == pytest.approx(score, abs=0.1)
    low, high = ensemble.get_distribution(new[:1500]).interval(0.9)
    assert new.y[:1500].between(low, high).mean() == pytest.approx(0.9, abs=0.035)
    assert ensemble.calibration[0.9] == pytest.approx(0.9, abs=0.035)
    assert ensemble.table["weight"].sum() == pytest.approx(1)


def test_it_is_one_proper_density(ensemble):
    law, grid = ensemble.get_distribution({"x": [0.1, 0.5, 7.0]}), np.linspace(-40, 40, 16001)
    density, cdf = law.pdf(grid[:, None]), law.cdf(grid[:, None])
    np.testing.assert_allclose(integrate.trapezoid(density, grid, axis=0), 1, atol=1e-6)
    np.testing.assert_allclose(integrate.trapezoid(density.T * grid, grid), law.mean(), atol=1e-5)
    crps = integrate.trapezoid((cdf - (grid[:, None] >= 1.0025)) ** 2, grid, axis=0)
    np.testing.assert_allclose(law.crps(1.0025), crps, atol=1e-4)
    ends = law.hdr(0.8).T
    np.testing.assert_allclose(np.nansum(law.cdf(ends[1]) - law.cdf(ends[0]), axis=0), 0.8)


def test_no_prediction_is_thrown_far_outside_the_data(ensemble):
    y, far = datasets.simulate("curved", 500).y, {"x": [-1e6, -30, -2, 3, 30, 1e6]}
    means, reach = ensemble.predict(far, "component_means").to_numpy(), np.ptp(y) / 4 + 1e-9
    assert y.min() - reach <= means.min() <= means.max() <= y.max() + reach
    spread = ensemble.get_distribution(far).std()
    assert (spread > ensemble.get_distribution({"x": [0.1, 0.9]}).std().max()).all()
    assert (spread < np.ptp(y)).all()


def test_many_rows_are_predicted_in_blocks(ensemble):
    new = datasets.simulate("curved", 50_000)
    whole = 8 * len(new) * ensemble.predict(new[:1], "weights").size
    tracemalloc.start()
    try:
        ensemble.predict(new), ensemble.logpdf(new)
        assert tracemalloc.get_traced_memory()[1] < max(whole, 60e6)
    finally:
        tracemalloc.stop()


def test_it_saves_and_draws(ensemble, tmp_path):
    new = datasets.simulate("curved", 50, seed=2)
    new.loc[3, "x"] = np.nan
    ensemble.save(tmp_path / "ensemble.json")
    loaded = mixreg.load(tmp_path / "ensemble.json")
    pd.testing.assert_series_equal(loaded.logpdf(new), ensemble.logpdf(new))
    assert loaded.predict(new).isna().tolist() == [i == 3 for i in range(50)]
    assert str(loaded.summary()) == str(ensemble.summary())
    assert ensemble.plot_density(levels=[0.9]).axes[0].get_xlabel() == "x"
    assert len(loaded.plot_diagnostics(data=new).axes) == 3
    plt.close("all")


def test_neither_threads_nor_units_change_it():
    data = two_lines(120)
    one, two = (fit_ensemble("y ~ x", data, effort=0.1, n_jobs=jobs) for jobs in (1, 2))
    assert one.logpdf().equals(two.logpdf())
    scaled = fit_ensemble("y ~ x", data.assign(x=1e4 * data.x + 1e6, y=data.y / 1e3), effort=0.1)
    assert scaled.cv_logpdf - np.log(1e3) == pytest.approx(one.cv_logpdf, abs=0.03)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "count ~ x", "family": ["poisson", "negative-binomial"], "exposure": "n"},
        {"formula": "count ~ x", "family": "poisson", "zero_inflated": True},
        {"formula": "I(y > 2) ~ x + w", "family": "binomial"},
        {"formula": "np.exp(y / 2) ~ x", "family": "gamma", "sample_weight": "n"},
        {"formula": "censored(y, left=1.2) ~ x + f", "freq_weights": "n"},
        {"formula": "y + y2 ~ x", "family": "t", "groups": "id"},
        {"formula": "np.maximum(y - 1.5, 0) ~ x", "zero_inflated": True},
    ],
)
def test_any_family_predicts_as_well_as_a_fit_of_the_right_size(options):
    data = two_lines(1300).assign(n=lambda d: 1 + d.index % 3, id=lambda d: d.index // 4)
    data["count"] = np.random.default_rng(0).poisson(data.n * data.y**2)
    known, new = data[:300], data[300:]
    ensemble = fit_ensemble(data=known, gate="~ w", effort=0.1, **options)
    single = {**options, "family": np.ravel(options.get("family", "gaussian"))[-1], "groups": None}
    with quietly():
        rival = mixreg.MixtureRegression.from_formula(data=known, gate="~ w", **single).fit(
            effort=0.2
        )
    assert ensemble.logpdf(new).mean() > rival.logpdf(new).mean() - 0.06
    assert ensemble.calibration[0.9] == pytest.approx(0.9, abs=0.06)


def test_what_cannot_be_stacked_is_refused():
    data = two_lines().assign(y=lambda d: d.y.abs().round())
    with pytest.raises(ValueError, match="do not compare"):
        fit_ensemble("y ~ x", data, family=["poisson", "gaussian"])
    with pytest.raises(DataError, match="5 rows or groups"):
        fit_ensemble("y ~ x", data, groups="f")


def test_stacking_finds_the_weights_of_a_known_mixture():
    rng = np.random.default_rng(0)
    y, centres = rng.normal(3.0 * (rng.random(20_000) < 0.3)), np.array([[0.0], [3.0], [9.0]])
    weights = stacking_weights(-((y - centres) ** 2) / 2, np.ones(len(y)))
    np.testing.assert_allclose(weights, [0.7, 0.3, 0.0], atol=0.01)


@pytest.mark.slow
@parametrize_with_checks([MixtureRegressor(effort=0.1)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_the_estimator_works_in_a_pipeline_and_a_grid_search():
    data = two_lines()
    pipeline = make_pipeline(StandardScaler(), MixtureRegressor(effort=0.1))

    def log_density(model, features, y):
        return model[-1].predict_distribution(model[:-1].transform(features)).logpdf(y).mean()

    grid = {"mixtureregressor__k_components": [1, 2]}
    search = GridSearchCV(pipeline, grid, scoring=log_density, cv=3).fit(data[["x", "w"]], data.y)
    assert search.best_params_ == {"mixtureregressor__k_components": 2}


def test_the_estimator_learns_from_tied_rows():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(600, 1))
    y = rng.poisson(0.3 + x[:, 0])
    found = MixtureRegressor(family="poisson", effort=0.1).fit(x, y)
    at_zero = found.predict_distribution([[0], [1]]).cdf([0, 0])
    np.testing.assert_allclose(
        at_zero, [(y[x[:, 0] == level] == 0).mean() for level in (0, 1)], atol=0.04
    )
