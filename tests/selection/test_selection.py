import json
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from support import REFERENCE, fit, quietly, two_lines

from mixreg import datasets, dimension_jump, select_model, slope_heuristic, theorem_shape
from mixreg.exceptions import CalibrationError, CalibrationWarning, DataError, SelectionWarning

DIMS = 5 * np.arange(1, 16) - 2.0


@pytest.mark.slow
def test_the_talks_result_on_ethanol(ethanol):
    hits = 0
    for seed in range(10):
        with quietly():
            options = {"k_components": range(1, 13), "prior": None, "seed": seed}
            selection = select_model("NOx ~ E", ethanol, **options)
            bic, slope, aic = (selection.best_by(c).k_components for c in ("bic", "slope", "aic"))
        hits += bic == slope == 4 < aic and 0.7 < selection.kappa["slope"] / 2 < 1.5
        assert selection.results[3].llf >= 15
        assert selection.table["llf"].is_monotonic_increasing
    assert hits >= 9


def test_criteria_follow_their_penalties(ethanol_selection):
    table, kappa = ethanol_selection.table, ethanol_selection.kappa
    assert list(table.columns) == [
        *("k_components", "formula", "gate", "covariance", "dim", "llf"),
        *("aic", "bic", "icl", "slope", "jump", "status", "starts_at_best", "entropy"),
        *("abic", "caic", "bic_weight", "smallest_share", "prior"),
    ]
    assert (table["dim"] == 5 * table["k_components"] - 2).all()
    assert kappa["bic"] == pytest.approx(np.log(88) / 2)
    for name, value in kappa.items():
        np.testing.assert_allclose(table[name], 2 * (value * table["dim"] - table["llf"]))
        assert ethanol_selection.best.penalties[name] == pytest.approx(18 * value)
    assert ethanol_selection.best_by(100).k_components == 1


@pytest.mark.parametrize(("name", "rule"), [("slope", slope_heuristic), ("jump", dimension_jump)])
def test_calibration_matches_capushe(name, rule):
    for case in json.loads((REFERENCE / "calibration.json").read_text()):
        with quietly():
            found = rule(case["dim"], case["llf"])
        assert found.selected == case[name]["selected"]
        assert found.kappa_min == pytest.approx(case[name]["kappa_min"], rel=1e-4)


def test_a_slope_from_models_that_are_all_too_small_is_doubted(ethanol_selection):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(2000, 12))).add_prefix("x")
    data["y"] = data.sum(axis=1) + 5 * rng.normal(size=2000)
    formulas = ["y ~ " + " + ".join(data.columns[:count]) for count in range(1, 13)]
    with pytest.warns(CalibrationWarning, match="not too large"):
        selection = select_model(formulas, data, k_components=1, criterion="slope")
    assert sum("mean little" in note for note in selection.notes) == 1
    assert "mean little" in str(selection.best.summary())
    assert "mean little" not in str(select_model(selection.results[:2]).best.summary())
    assert not any("not too large" in note for note in ethanol_selection.notes)


@pytest.mark.parametrize("rule", [slope_heuristic, dimension_jump])
def test_calibration_says_when_it_cannot_be_trusted(rule):
    llf = np.minimum(20 * DIMS, 247 + DIMS)
    assert (rule(DIMS, llf).selected, rule(DIMS, llf).kappa) == (2, pytest.approx(2))
    assert rule(DIMS, llf, shape=4 * DIMS).kappa == pytest.approx(0.5)
    with pytest.warns(CalibrationWarning, match="far out of line"):
        rule(DIMS, llf + 900 * (DIMS == 58))
    with pytest.raises(CalibrationError, match="not positive"):
        rule(DIMS, -DIMS)
    with pytest.raises(CalibrationError, match="at least 1"):
        rule(DIMS[:5], llf[:5])


def test_a_grid_shares_its_rows():
    data = two_lines()
    data.loc[3, "w"] = np.nan
    grid = {"gate": ["~ 1", "~ w"], "covariance": ["full", "tied"], "k_components": [1, 2, 3]}
    selection = select_model(["y ~ 1", "y ~ x"], data, **grid)
    assert [each.nobs for each in selection.results] == [299] * 24
    best = selection.table.sort_values("bic").iloc[0]
    assert list(best[:4]) == [2, "y ~ x", "~ w", "full"]
    assert selection.best.llf == best["llf"]
    assert (selection.table["dim"] == [each.dim for each in selection.results]).all()


def test_a_failed_model_keeps_its_row():
    with pytest.warns(SelectionWarning, match="2 of 4 models failed.*collinear"):
        selection = select_model(["y ~ x", "y ~ x + I(2 * x)"], two_lines(), k_components=[1, 2])
    assert list(selection.table["status"]) == ["ok", "ok", "failed", "failed"]
    assert selection.results[2:] == [None, None]
    assert selection.best.k_components == 2
    assert "failed" in str(selection.summary())
    with pytest.raises(CalibrationError, match="Widen k_components"):
        selection.best_by("slope")


def test_the_largest_k_is_a_doubtful_pick(ethanol):
    with pytest.warns(SelectionWarning, match="largest K"):
        select_model("NOx ~ E", ethanol, k_components=[1, 2, 3])


def test_fitted_results_are_compared_as_they_are(ethanol_selection, ethanol):
    fits = [fit("NOx ~ E", ethanol, k) for k in (2, 4)] + ethanol_selection.results
    with quietly():
        selection = select_model(fits)
    assert list(selection.table["llf"]) == [each.llf for each in fits]
    assert "slope" in selection.best.penalties
    assert "slope" not in fits[0].penalties
    for other in (fit("NOx ~ E", ethanol[1:]), fit("np.log(NOx) ~ E", ethanol)):
        with pytest.raises(DataError, match="do not compare"):
            select_model([fits[0], other])


def test_the_default_range_follows_the_rows():
    with quietly():
        table = select_model("CO2 ~ GNP", datasets.load("CO2data")).table
    assert list(table["k_components"]) == [1, 2, 3, 4]


def test_the_theorems_shape(ethanol_selection):
    fits, k = ethanol_selection.results, np.arange(1, 13)
    for given, shape in (
        ("theorem", (1 + np.log(88)) * (5 * k - 2) + k),
        (theorem_shape(3, k**2), (3 + np.log(88)) * (5 * k - 2) + k**2),
        (lambda models: models["dim"] ** 1.1, (5 * k - 2) ** 1.1),
    ):
        with quietly():
            selection = select_model(fits, penalty_shape=given)
            table = selection.table
            kappa = slope_heuristic(table["dim"], table["llf"], shape=shape).kappa
        np.testing.assert_allclose(table["slope"], 2 * (kappa * shape - table["llf"]))
        pd.testing.assert_series_equal(table["bic"], ethanol_selection.table["bic"])


def test_leave_one_out_matches_least_squares():
    data = two_lines(40)
    selection = select_model("y ~ x", data, k_components=1, criterion="cv", cv_folds=40)
    values = []
    for row in data.itertuples():
        rest = data.drop(row.Index)
        line = np.polyfit(rest.x, rest.y, 1)
        variance = np.var(rest.y - np.polyval(line, rest.x))
        values.append(
            np.log(2 * np.pi * variance) + (row.y - np.polyval(line, row.x)) ** 2 / variance
        )
    assert selection.table["cv"][0] == pytest.approx(np.sum(values))
    assert selection.table["cv_se"][0] == pytest.approx(np.std(values, ddof=1) * np.sqrt(40))


@pytest.mark.parametrize("level", ["A first", "z last"])
def test_a_level_that_is_wholly_held_out_gets_no_effect(level):
    data = two_lines().assign(f="usual", y=lambda d: d.y + 1000)
    data.loc[0, "f"] = level
    options = {"gate": "~ w + f", "variance": "~ f", "k_components": 2, "min_variance": 0.01}
    with quietly():
        plain = select_model("y ~ x", data, gate="~ w", k_components=2, criterion="cv")
        rare = select_model("y ~ x + f", data, criterion="cv", **options)
    assert rare.table["cv"][0] == pytest.approx(plain.table["cv"][0], abs=3)


def test_cv_runs_on_request_and_survives_splines_and_rare_levels():
    data = two_lines()
    data.loc[0, "f"] = "rare"
    with quietly():
        selection = select_model("y ~ bs(x, df=4) + f", data, gate="~ w", k_components=[1, 2])
        assert "cv" not in selection.table
        assert selection.best_by("cv").k_components == 2
    assert np.isfinite(selection.table[["cv", "cv_se"]]).all(axis=None)


def test_the_bootstrap_test_rejects_too_few_components():
    selection = select_model("y ~ x", two_lines(150), gate="~ w", k_components=[1, 2], effort=0.3)
    assert selection.lr_test(1, 19).pvalue == 1 / 20
    enough = selection.lr_test(2, 19)
    assert enough.pvalue == (1 + (enough.null_statistics >= enough.statistic).sum()) / 20 > 0.05
    gain = np.diff(selection.table["llf"])[0]
    assert selection.lr_test(1, 2).statistic == pytest.approx(2 * gain)
    assert 4 < np.median(enough.null_statistics) < 25  # a needless component has five parameters
    assert enough.null_statistics.min() > -1e-6


def test_an_average_mixes_its_members(ethanol_selection, ethanol):
    average = ethanol_selection.average()
    weights, members = average.table["weight"], average.members
    np.testing.assert_allclose(np.diff(np.log(weights)), -np.diff(average.table["bic"]) / 20)
    density = weights @ np.exp([each.logpdf(ethanol) for each in members])
    np.testing.assert_allclose(average.logpdf(ethanol), np.log(density))
    np.testing.assert_allclose(average.predict(), weights @ [m.predict(ethanol) for m in members])
    law = average.get_distribution(ethanol[:5])
    np.testing.assert_allclose(law.cdf(law.ppf(0.3)), 0.3)


def test_a_clean_selection_is_silent(capsys):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        select_model("RW ~ CL", datasets.load("crabs")).best.summary()
    assert not caught
    assert not capsys.readouterr().out


def test_hours_of_work_are_announced_before_any_fit_with_what_to_narrow():
    data = datasets.simulate("curved", 20_000)
    options = {"family": ["skew-t", "gaussian"], "k_components": range(1, 31), "effort": 20}
    with pytest.raises(SelectionWarning) as caught:  # warnings are errors, and this stops it
        select_model("y ~ x", data, **options)
    assert re.search(r"may take up to [\d.,]+ hours", message := str(caught.value))
    for way in "fewer than 2 sets", "k_components under 30", "effort from 20", "Skew-t", "n_jobs":
        assert way in message
