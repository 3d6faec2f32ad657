"""The 14 covariance structures, and a uniform component for noise."""

import json

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy.special import logsumexp
from support import REFERENCE, check_derivatives, fit, plain_llf, plain_terms, quietly, two_lines

import mixreg
from mixreg import datasets, select_model

MCLUST = json.loads((REFERENCE / "mclust.json").read_text())
DATA, FAITHFUL = two_lines(200), datasets.load("faithful")


@pytest.mark.parametrize("code", MCLUST)
def test_each_structure_matches_mclust(code):
    results = fit("eruptions + waiting ~ 1", FAITHFUL, 2, {"effort": 0.2}, covariance=code)
    assert -1e-3 < results.llf - MCLUST[code]["llf"] < 0.1
    assert results.dim == MCLUST[code]["dim"]


@pytest.mark.parametrize("code", ["VEI", "EVI", "VEE", "EVE", "VVE", "EEV", "VEV", "EVV"])
def test_what_a_structure_shares_and_its_derivatives(code, tmp_path):
    results = fit("y + y2 + w ~ x", DATA, 2, {"effort": 0.2}, covariance=code)
    assert results.llf == pytest.approx(plain_llf(results))
    first, second = results.covariances / np.cbrt(np.linalg.det(results.covariances))[:, None, None]
    assert np.isclose(*np.linalg.det(results.covariances), atol=0) == (code[0] == "E")
    assert np.allclose(*np.linalg.eigvalsh([first, second])) == (code[1] == "E")
    assert np.allclose(first @ second, second @ first) == (code[2] != "V")
    check_derivatives(results)
    expected = np.linalg.inv(-results.model.hessian(results.params))
    np.testing.assert_allclose(results.bse, np.diag(expected) ** 0.5, rtol=1e-4)
    results.save(tmp_path / "m")
    np.testing.assert_allclose(mixreg.load(tmp_path / "m").logpdf(DATA), results.logpdf())
    with quietly():
        history = results.model.fit(method="em", init="lines", effort=0.1, maxiter=15).llf_history
    assert np.diff(history).min() > -1e-8


def test_all_structures_in_one_selection():
    with quietly():
        selection = select_model(
            "eruptions + waiting ~ 1", FAITHFUL, covariance="all", k_components=[2, 3], effort=0.1
        )
    assert set(selection.table["covariance"]) == set(MCLUST)
    assert (selection.best.k_components, selection.best.dim) == (3, 11)
    assert len(selection.plot().axes[1].lines) == 14
    plt.close("all")
    assert len(select_model("waiting ~ 1", FAITHFUL, covariance="all", k_components=2).results) == 2


def test_noise_takes_the_outliers(tmp_path):
    data = DATA.copy()
    data.loc[:19, "y"] = np.random.default_rng(0).uniform(-20, 25, 20)
    results = fit("y ~ x", data, gate="~ w", noise=True)
    log_weights, densities = plain_terms(results)
    joint = log_weights + np.column_stack([densities, np.full(200, -np.log(np.ptp(data.y)))])
    np.testing.assert_allclose(results.logpdf(), logsumexp(joint, axis=1))
    assert results.llf == pytest.approx(results.logpdf().sum())
    assert results.shares[2] == pytest.approx(0.1, abs=0.03)
    np.testing.assert_allclose(results.mean_params, [[1, 5], [0.5, -1]], atol=0.25)
    weights = np.exp(log_weights[:, :2])
    np.testing.assert_allclose(
        results.predict(which="weights"), weights / weights.sum(axis=1, keepdims=True)
    )
    check_derivatives(results)
    results.save(tmp_path / "m")
    assert str(mixreg.load(tmp_path / "m").summary()) == str(results.summary())
    assert set(results.density.simulate(data).component) == {0, 1}
    assert results.get_prediction(data[:2], "weights").summary_frame().shape == (4, 4)
    assert len(results.plot("x").axes[0].get_legend().texts) == 3
    plt.close("all")
    with pytest.raises(ValueError, match="cannot be simulated"):
        results.bootstrap(5, kind="parametric")


def test_the_volume_of_noise_is_the_smaller_box():
    assert "131.869" in str(fit("eruptions + waiting ~ 1", FAITHFUL, noise=True).summary())
