"""prior="auto": maximum likelihood where that is regular, and else the mode, with a note."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from support import fit, quietly, two_lines

import mixreg
from mixreg import MixtureRegression, select_model, summary_wide
from mixreg.exceptions import DataError, InferenceWarning


def test_an_ordinary_fit_has_the_figures_of_maximum_likelihood():
    data = two_lines().assign(high=lambda d: 1 * (d.y > 2.5))
    ours, theirs = (
        fit("high ~ w + f", data, 1, family="binomial"),
        smf.logit("high ~ w + f", data).fit(disp=0),
    )
    assert ours.prior is None
    np.testing.assert_allclose([ours.params, ours.bse], [theirs.params, theirs.bse], rtol=1e-7)


@given(st.integers(0, 10**6), st.sampled_from([30, 60, 200]), st.sampled_from(["gaussian", "t"]))
def test_the_default_is_the_mode_or_the_maximum_beside_it(seed, n, family):
    options = {"gate": "~ w", "family": family}
    with quietly():
        data = two_lines(n, seed)
        default, mode = fit("y ~ x", data, **options), fit("y ~ x", data, prior="weak", **options)
        maximum = fit("y ~ x", data, 2, {"start_params": mode.params}, prior=None, **options)
        regular = maximum.status == mode.status == "ok" and maximum.bse.notna().all()
    expected = maximum if regular and maximum.llf < mode.llf + 1 else mode
    assert default.prior == expected.prior
    np.testing.assert_allclose(default.params, expected.params, rtol=1e-3, atol=1e-5)


def test_the_talks_algorithm_stays_maximum_likelihood(ethanol):
    with quietly():
        default, plain = (
            MixtureRegression.from_formula("NOx ~ E", ethanol, 4, **options).fit(
                method="em", init="lines", maxiter=50
            )
            for options in ({}, {"prior": None})
        )
    assert default.prior is None
    pd.testing.assert_series_equal(default.params, plain.params)


def test_tables_and_files_say_which_estimates_they_hold(ethanol_selection, tmp_path):
    assert ethanol_selection.table["prior"].tolist()[:4] == [None, "weak", "weak", "weak"]
    assert "8.00m" in str(ethanol_selection.enumeration())
    for results, words in zip(
        ethanol_selection.results, ["maximum likelihood", "weak prior"], strict=False
    ):
        results.save(tmp_path / "fit.json")
        loaded = mixreg.load(tmp_path / "fit.json")
        assert loaded.prior == results.prior
        assert words in str(summary_wide(loaded))


def test_a_constrained_fit_drops_the_prior_too():
    model = MixtureRegression.from_formula("y ~ x + w", two_lines(), 1)
    results, ols = model.fit_constrained("mean[0].w = 0"), smf.ols("y ~ x", two_lines()).fit()
    assert (results.prior, results.llf) == (None, pytest.approx(ols.llf))


@pytest.mark.parametrize("prior", ["auto", "weak"])
def test_the_prior_does_not_hide_that_a_model_is_not_identified(prior):
    rng = np.random.default_rng(0)
    f = rng.choice(["a", "b"], 500)
    data = pd.DataFrame({"f": f, "y": 1 * (rng.random(500) < np.where(f == "a", 0.3, 0.6))})
    results = fit("y ~ f", data, family="binomial", prior=prior)
    assert results.notes[0].startswith("The data do not identify")
    assert "*" not in str(summary_wide(results, stars=True)).split("[1]")[0]
    with pytest.warns(InferenceWarning, match="do not identify"):
        assert results.bse.notna().all()


def test_binary_items_identify_no_more_than_their_table_has_cells():
    data = pd.DataFrame(np.random.default_rng(0).integers(2, size=(300, 3)), columns=list("abc"))
    with pytest.raises(DataError, match="only 7 free cells"):
        fit("a + b + c ~ 1", data, 3, family="binomial")
    assert len(select_model("a + b + c ~ 1", data, family="binomial", effort=0.1).table) == 2
