"""Several laws, gaps, the tables of a latent class model, and variables outside it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from support import check_derivatives, fit, quietly

import mixreg
from mixreg.exceptions import DataError

ITEMS = "a + b + c + d + e ~ 1"


def answers(n=1000, chance=0.8, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"age": rng.normal(size=n)})
    second = data["second"] = (rng.random(n) < expit(data.age)) * 1
    for name in "abcde":
        data[name] = np.where(rng.random(n) < np.where(second, chance, 1 - chance), "yes", "no")
    return data.assign(outcome=second + rng.normal(size=n))


def measures(n=150, seed=0, lost=0.25):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        rng.normal(size=(n, 3)) @ [[1, 0.6, 0.2], [0, 1, 0.5], [0, 0, 1]], columns=list("uvw")
    )
    data += 4.0 * (np.arange(n) % 2)[:, None]
    data = data.assign(count=rng.poisson(1 + 3 * (np.arange(n) % 2)), grade=rng.integers(1, 4, n))
    return data.mask(rng.random(data.shape) < lost).assign(x=rng.normal(size=n))


@pytest.fixture(scope="module")
def classes():
    return fit(ITEMS, answers(), family="multinomial")


@settings(max_examples=6, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from(["full", "diag", "tied", "EVV"]))
def test_a_row_with_gaps_has_the_density_of_what_it_has(seed, covariance):
    data = measures(60, seed)
    with quietly():
        results = fit(
            "u + v + w ~ x",
            data,
            2,
            {"maxiter": 3, "effort": 0.1},
            gate="~ 1",
            missing="partial",
            covariance=covariance,
        )
    used, total = data.loc[results.posterior().index], 0.0
    means = results.predict(used, "component_means").to_numpy().reshape(len(used), 2, 3)
    for y, mean, weights in zip(
        used[list("uvw")].to_numpy(),
        means,
        results.predict(used, "weights").to_numpy(),
        strict=True,
    ):
        has = ~np.isnan(y)
        laws = [
            stats.multivariate_normal(m[has], c[np.ix_(has, has)])
            for m, c in zip(mean, results.covariances, strict=True)
        ]
        total += np.log(weights @ [own.pdf(y[has]) for own in laws])
    assert results.llf == pytest.approx(total) == results.logpdf().sum()


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("u + v + w ~ x", {}),
        ("u + v + w ~ 1", {"family": "t", "df": 6, "variance": "~ x"}),
        ("u + v ~ 1", {"covariance": "VEE"}),
        (
            "u + count + v + grade ~ x",
            {"family": {"u": "gaussian", "v": "gaussian", "count": "poisson", "grade": "ordinal"}},
        ),
        ("count + grade ~ 1", {"family": "multinomial", "gate": "~ x", "prior": "weak"}),
        ("u + v ~ x", {"components": [{"family": "t", "mean": "~ 1"}, {}], "df": 5}),
    ],
)
def test_derivatives_with_gaps(formula, options):
    with quietly():
        results = fit(
            formula,
            measures(),
            2,
            {"effort": 0.1},
            **({"gate": "~ 1", "missing": "partial"} | options),
        )
        check_derivatives(results, loose=True)
        assert results.logpdf().sum() == pytest.approx(results.llf)
        assert results.plot_items().axes
        assert len(results.bivariate_residuals())


def test_the_notes_count_the_rows_with_gaps():
    data = measures()
    some = (data.u.isna() != data.v.isna()).sum()
    assert f"{some} of the dropped rows lack only some" in " ".join(fit("u + v ~ 1", data, 1).notes)
    kept = fit("u + v ~ 1", data, 1, missing="partial")
    assert kept.n_dropped == (data.u.isna() & data.v.isna()).sum()


def test_impute_gives_the_conditional_mean_or_the_likeliest_level(classes):
    data = measures()
    results, before = fit("u + v ~ 1", data, 1, missing="partial"), data.copy()
    (first, second), matrix = results.mean_params.iloc[0], results.covariances[0]
    rows = data.v.isna() & data.u.notna()
    expected = second + matrix[0, 1] / matrix[0, 0] * (data.u[rows] - first)
    np.testing.assert_allclose(results.impute(data).v[rows], expected)
    pd.testing.assert_frame_equal(data, before)
    new = pd.DataFrame([["yes"] * 4 + [None], ["no"] * 4 + [None]], columns=list("abcde"))
    assert classes.impute(new).e.tolist() == ["yes", "no"]


def test_one_class_has_the_binomial_table_and_the_g_squared_of_independence():
    data = answers()
    results = fit("a + b ~ 1", data, 1, family="multinomial")
    row, share = results.item_table().loc[0, "a", "yes"], (data.a == "yes").mean()
    assert [row.coef, row.std_err] == pytest.approx([share, (share * (1 - share) / 1000) ** 0.5])
    table = pd.crosstab(data.a, data.b)
    expected = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood")
    assert results.g_squared.tolist() == pytest.approx([expected.statistic, 1])


@pytest.mark.parametrize("prior", ["auto", None])
def test_an_empty_level_is_sound_and_has_an_interval(prior):
    data = answers(300, 0.95)
    data.loc[data.second == 0, "a"] = "no"
    results = fit(ITEMS, data, family="multinomial", prior=prior)
    table = results.item_table()
    assert results.status == "ok"
    assert ((table.ci_lower >= 0) & (table.ci_lower < table.ci_upper) & (table.ci_upper <= 1)).all()
    assert table.coef.min() < (0.002 if prior else 1e-5)


def test_bivariate_residuals_find_the_pair_that_depends(classes):
    assert classes.bivariate_residuals().pvalue.min() > 0.001
    data = answers()
    data["b"] = data.b.where(data.index % 4 > 0, data.a)
    found = fit(ITEMS, data, family="multinomial").bivariate_residuals()
    assert found.pvalue.idxmin() == ("a", "b")


@pytest.mark.parametrize("method", ["bch", "ml", "two-step"])
def test_certain_classes_give_the_plain_regressions(method):
    data = answers()
    data["mark"] = 30 * data.second + np.random.default_rng(1).normal(size=1000)
    results = fit("mark ~ 1", data)
    found = results.distal("outcome ~ age", data, method).summary_frame()
    plain = smf.ols("outcome ~ age", data[data.second == 1]).fit(cov_type="HC0")
    np.testing.assert_allclose(
        found.loc[1, ["coef", "std_err"]].T, [plain.params, plain.bse], rtol=1e-3
    )
    gate, logit = (
        results.predictors("~ age", data, method),
        smf.logit("second ~ age", data).fit(disp=0, cov_type="HC0"),
    )
    assert list(gate.params.index) == ["gate[1].Intercept", "gate[1].age"]
    np.testing.assert_allclose([gate.params, gate.bse], [logit.params, logit.bse], rtol=1e-3)


@pytest.mark.parametrize("method", ["bch", "ml", "two-step"])
def test_the_correction_undoes_misclassification(method):
    data = answers(8000, 0.72)
    results = fit(ITEMS, data, family="multinomial")
    naive = np.diff(data.outcome.groupby(results.posterior().idxmax(axis=1)).mean())[0]
    found = results.distal(
        "outcome", data.assign(outcome=data.outcome.where(data.index >= 10)), method
    )
    assert naive < 0.8
    assert np.diff(found.params)[0] == pytest.approx(1, abs=0.1)
    assert (found.n_dropped, found.test_equal().pvalue < 1e-6) == (10, True)
    assert results.predictors("~ age", data, method).params["gate[1].age"] == pytest.approx(
        1, abs=0.15
    )
    assert "10 rows with a missing value" in str(found.summary())


def test_groups_match_a_frame_with_a_row_for_each():
    people = answers(200).assign(id=np.arange(200) + 500, ill=lambda own: own.outcome > 0.5)
    visits = people.loc[people.index.repeat(3)].reset_index(drop=True)
    visits["y"] = 2 * visits.second + np.random.default_rng(0).normal(size=600)
    results = fit("y ~ 1", visits, groups="id")
    short, long = (results.distal("ill", own, family="binomial") for own in (people[::-1], visits))
    pd.testing.assert_frame_equal(short.summary_frame(), long.summary_frame(), atol=1e-6)
    assert 0 < short.params[0] < 0.5 < short.params[1] < 1
    with pytest.raises(DataError, match="200 groups"):
        results.distal("outcome", people[:50])


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("a + same ~ 1", "multinomial", "one level"),
        ("a + none ~ 1", "multinomial", "missing in every row"),
        ("a + b ~ 1", {"a": "multinomial", "z": "ordinal"}, "'z', which is no response"),
        ("a + number ~ 1", "multinomial", "limit"),
        ("a + b ~ 1", "multinomial", "cannot be identified"),
    ],
)
def test_bad_responses_are_named(formula, family, message):
    data = answers().assign(same="x", none=np.nan, number=np.arange(1000))
    with pytest.raises(ValueError, match=message):
        mixreg.MixtureRegression.from_formula(formula, data, family=family, missing="partial")
