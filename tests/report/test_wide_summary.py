"""Ratios, elasticities, the journal table, figures by level, and frames in scikit-learn."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import fit, quietly, two_lines

from mixreg import datasets, fit_ensemble, select_model, summary_wide
from mixreg.sklearn import MixtureRegressor, log_density_scorer

STUDENTS = datasets.load("bioChemists")


@pytest.fixture(scope="module")
def counts():
    return fit("art ~ ment + fem + kid5", STUDENTS, family="poisson", prior="weak")


@pytest.mark.parametrize("at", ["overall", "mean"])
@pytest.mark.parametrize(
    "options", [{"method": own} for own in ("dydx", "eyex", "dyex", "eydx")] + [{"count": True}]
)
def test_effects_are_those_of_statsmodels(options, at):
    formula = "art ~ ment + phd + kid5"
    theirs = smf.poisson(formula, STUDENTS).fit(disp=0).get_margeff(at=at, **options)
    ours = fit(formula, STUDENTS, 1, family="poisson").get_margeff(at=at, **options)
    np.testing.assert_allclose(ours.margeff, theirs.margeff, rtol=1e-5)
    np.testing.assert_allclose(ours.margeff_se, theirs.margeff_se, rtol=1e-3)


def test_ratios_are_those_of_statsmodels():
    theirs = smf.poisson("art ~ ment", STUDENTS).fit(disp=0)
    text = str(fit("art ~ ment", STUDENTS, 1, family="poisson").summary(eform=True))
    shown = np.array(re.search(r"^ment +(.*)", text, re.MULTILINE)[1].split(), dtype=float)
    ratio = np.exp(theirs.params["ment"])
    expected = [ratio, ratio * theirs.bse["ment"], *np.exp(theirs.conf_int().loc["ment"])]
    np.testing.assert_allclose(shown[[0, 1, 4, 5]], expected, atol=6e-5)
    assert "Covariance" not in text


def test_effects_by_subgroup_are_those_on_its_rows(counts):
    found = counts.get_margeff(by="mar").summary_frame()
    single = counts.get_margeff(data=STUDENTS[STUDENTS.mar == "Single"]).summary_frame()
    pd.testing.assert_frame_equal(found.loc["Single"], single)
    assert "fem: Women" in str(summary_wide([counts, counts.get_margeff(by="mar")]))


def test_the_rows_follow_the_formula_and_the_users_wishes(counts):
    def stubs(**options):
        lines = str(summary_wide(counts, **options)).split("Gate")[0].splitlines()[3:]
        return [re.split("  +", line)[0] for line in lines if line[0].isalpha()]

    assert stubs() == ["Intercept", "ment", "fem: Men", "fem: Women", "kid5"]
    wished = stubs(labels={"fem": "Sex"}, order=["kid5"], drop=["Intercept"])
    assert wished == ["kid5", "ment", "Sex: Men", "Sex: Women"]
    with pytest.raises(ValueError, match="'kid5'"):
        summary_wide(counts, labels={"kids": "Children"})


def test_decimals_line_up_and_text_stays_text(counts):
    table = summary_wide(counts, stars=True, labels={"ment": "<b>50% & more"})
    lines = [own for own in str(table).split("Gate")[0].splitlines() if re.search(r"\d\.\d", own)]
    assert len({line.index(".") for line in lines}) == 1
    latex = table.as_latex(caption="A & B", label="tab:a_b")
    assert r"\caption{A \& B}\label{tab:a_b}" in latex
    assert r"50\% \& more" in latex
    assert "<b>" not in table.as_html()


def test_the_error_of_a_certain_share_is_binomial():
    data = two_lines().assign(y=lambda own: own.y + 100.0 * (own.index % 4 == 0))
    text = str(fit("y ~ 1", data).summary())
    error = float(re.search(r"^Component 1 +0.2500 +(\S+)", text, re.MULTILINE)[1])
    assert error == pytest.approx((0.25 * 0.75 / 300) ** 0.5, abs=1e-4)


def test_no_p_value_prints_with_an_exponent(counts):
    assert not re.search(r"\de-\d", f"{counts.wald_test_terms()} {counts.test_equal()}")


def test_a_factor_on_the_axis(counts):
    for figure in (counts.plot("fem"), counts.plot_effect("fem", "component_means")):
        assert [own.get_text() for own in figure.axes[-1].get_xticklabels()] == ["Men", "Women"]


def test_a_selection_plots_only_the_criteria_asked_for():
    selection = select_model("y ~ x", two_lines(), k_components=range(1, 5), effort=0.2)
    (ax,) = selection.plot(criteria=["bic"]).axes
    assert len(ax.lines) == 1
    with pytest.raises(ValueError, match="'caic'"):
        selection.plot(criteria=["dic"])


def test_an_ensemble_has_effects_and_coverage():
    data, new = two_lines(150), two_lines(2000, 1)
    ensemble = fit_ensemble("y ~ x", data, effort=0.1)
    above, below = (ensemble.predict(data.assign(x=data.x + step)) for step in (1e-6, -1e-6))
    assert ensemble.get_margeff().margeff[0] == pytest.approx(
        (above - below).mean() / 2e-6, rel=1e-3
    )
    law = ensemble.get_distribution(new)
    low, high = law.interval(0.9)
    assert law.coverage(new.y)[0.9] == new.y.between(low, high).mean()


def test_the_regressor_takes_text_names_weights_and_a_pipeline():
    features, weights = STUDENTS[["fem", "ment"]], 1 + STUDENTS.kid5
    with quietly():
        regressor = MixtureRegressor(1, family="poisson").fit(features, STUDENTS.art, weights)
    plain = fit("art ~ fem + ment", STUDENTS, 1, family="poisson", freq_weights=weights)
    pd.testing.assert_series_equal(regressor.density_.params, plain.params)
    score = log_density_scorer(
        make_pipeline(FunctionTransformer(), regressor), features, STUDENTS.art
    )
    assert score == pytest.approx(plain.logpdf(STUDENTS).mean())


def test_a_term_keeps_its_place_however_it_is_spaced():
    text = str(summary_wide(fit("art ~ ment + I(ment**2) + kid5", STUDENTS, 1, family="poisson")))
    assert text.index("I(ment ** 2)") < text.index("kid5")
