"""s(...), against plain linear algebra, and against mgcv 1.9 by REML."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize
from support import fit, quietly

import mixreg
from mixreg import datasets, select_model, summary_wide
from mixreg._formula.language.splines import Spline


def curves(n=300, seed=0, upper=0.5):
    rng = np.random.default_rng(seed)
    x, z = rng.random((2, n))
    second = rng.random(n) < upper
    mean = np.where(second, 3 + x, np.sin(2 * np.pi * x))
    data = {"x": x, "z": z, "y": mean + 0.25 * rng.normal(size=n), "mean": mean}
    return pd.DataFrame(data).assign(g=np.where(second, "b", "a"))


@given(st.integers(0, 99), st.sampled_from([None, 3.0]), st.integers(4, 15))
def test_the_basis_is_orthonormal_and_its_roughness_is_the_squared_bend(seed, period, k):
    x = np.random.default_rng(seed).uniform(0, 3, 80)
    spline = Spline()
    spline.memorize_chunk(x, k=k, period=period)
    basis = np.column_stack([np.ones(80), spline.transform(x)])
    assert_allclose(basis.T @ basis / 80, np.eye(k), atol=1e-8)
    grid = np.linspace(0, 3, 6001)
    bends = np.diff(spline.transform(grid), 2, axis=0)
    products = bends.T @ bends
    expected = np.diag(spline.roughness) / spline.roughness[-1]
    assert_allclose(products / products[-1, -1], expected, atol=5e-3)
    far = spline.transform(np.array([6.0, 9.0, 12.0]))
    assert_allclose(far[1] - far[0], 0 if period else far[2] - far[1], atol=1e-6)


def test_one_curve_is_the_fit_by_plain_reml():
    data = curves(120, upper=0)
    results = fit("y ~ s(x)", data, 1)
    spline = Spline()
    spline.memorize_chunk(data.x.to_numpy())
    x, y = results.model.exog, data.y.to_numpy()

    def at(log_strength):
        penalty = np.exp(log_strength) * np.diag([0, *spline.roughness])
        inverse = np.linalg.inv(x.T @ x + penalty)
        variance = (y @ y - y @ x @ inverse @ x.T @ y) / (120 - 2)
        criterion = 118 * np.log(variance) - np.linalg.slogdet(inverse)[1] - 8 * log_strength
        return criterion, inverse, variance

    best = optimize.minimize_scalar(lambda log: at(log)[0], bounds=(-10, 10)).x
    _, inverse, variance = at(best)
    assert_allclose(results.dim, np.trace(inverse @ x.T @ x) + 1, atol=0.05)
    assert_allclose(results.predict(), x @ inverse @ x.T @ y, atol=2e-3)
    assert_allclose(results.bse[:10], np.sqrt(variance * np.diag(inverse)), rtol=0.02)


def test_the_motorcycle_has_mgcvs_degrees_of_freedom_and_a_note_that_can_be_followed():
    results = fit("accel ~ s(times)", datasets.load("mcycle"), 1)
    assert_allclose(results.smooth_table().edf, 8.44, atol=0.1)  # with bs="cr"
    assert "k=20" in results.notes[0]
    assert not fit("accel ~ s(times, k=20)", datasets.load("mcycle"), 1).notes


@pytest.fixture(scope="module")
def two():
    return fit("y ~ s(x)", curves())


def test_each_component_has_its_own_smoothness_and_keeps_it(two, tmp_path):
    edf = two.smooth_table().edf["s(x)"]
    assert edf[0] > 5
    assert edf[1] < 2.5
    assert two.gate_params.index.tolist() == ["Intercept", "x"]
    assert_allclose(two.dim, edf.sum() + 6)
    turned = two.relabel([1, 0])
    assert_allclose(turned.smooth_table().edf, edf[::-1])
    assert_allclose(turned.bse["mean[1].s(x)[3]"], two.bse["mean[0].s(x)[3]"], rtol=1e-6)
    turned.save(tmp_path / "fit.json")
    assert mixreg.load(tmp_path / "fit.json").smooth_table().equals(turned.smooth_table())


def test_tables_and_plots_show_curves_and_no_basis(two):
    for table in two.summary(), summary_wide(two, stars=True):
        assert "s(x)[" not in table.as_text()
        assert f"{two.smooth_table().edf.iloc[0]:.1f}"[:2] in table.as_text()
    (ax,) = two.plot_smooths(labels={"x": "Dose"}).axes
    grid, drawn = ax.lines[0].get_data()
    means = two.predict({"x": grid}, "component_means")[0]
    assert_allclose(drawn, means - two.params["mean[0].Intercept"], atol=1e-9)
    assert ax.get_xlabel() == "Dose"


def test_a_smooth_by_a_factor_has_a_curve_for_each_level():
    data = curves().rename(columns={"z": "s"})
    results = fit("y ~ g + s + s(x, by=g)", data, 1)
    edf = results.smooth_table().edf.droplevel("component")
    assert edf["s(x):g[a]"] > 5 > 2.5 > edf["s(x):g[b]"]
    assert np.abs(results.predict() - data["mean"]).mean() < 0.06


@pytest.mark.parametrize(
    ("formula", "options", "names"),
    [
        ("y ~ s(x, z)", {}, ["s(x, z)"] * 2),
        ("y ~ s(x)", {"shared": "~ s(z)", "variance": "~ s(z)"}, ["s(x)", "s(x)", "s(z)"]),
        ("y ~ x", {"gate": "~ s(x, period=1)"}, ["gate: s(x, period=1)"]),
    ],
)
def test_smooths_stand_anywhere(formula, options, names):
    with quietly():
        results = fit(formula, curves(), **options)
    assert results.status == "ok"
    assert results.smooth_table().index.get_level_values(0).tolist()[: len(names)] == names
    assert ((results.posterior()[1] > 0.5) == (curves().g == "b")).mean() > 0.98
    assert results.plot_smooths().axes


def test_bic_prefers_one_curve_to_several_lines_and_the_caution_says_so():
    with quietly():
        selection = select_model(["y ~ x", "y ~ s(x)"], curves(upper=0), k_components=[1, 2])
    assert (selection.best.model.formula, selection.best.k_components) == ("y ~ s(x)", 1)
    assert "s(x) for x" in selection.results[1].notes[0]


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ s(np.round(2 * x))", {}, "at least 5 distinct values"),
        ("y ~ s(x, k=500)", {}, "limit"),
        ("y ~ s(np.round(8 * x), k=12)", {}, "Lower it"),
        ("y ~ s(x, 20)", {}, r"write s\(x, k=20\)"),
        ("y ~ I(2 * s(x))", {}, "a term of its own"),
        ("y ~ s(x):s(z)", {}, r"write s\(x, z\)"),
        ("y ~ s(x)", {"partition": "z"}, "does not combine"),
        ("y ~ x", {"random": "~ s(x)", "groups": "g"}, "cannot have random effects"),
    ],
)
def test_refusals(formula, options, message):
    with pytest.raises(ValueError, match=message):
        fit(formula, curves(), 1, **options)
