"""Counts and proportions as people bring them: wrong values, factors, and fits at a boundary."""

import numpy as np
import pandas as pd
import pytest
from support import check_derivatives, fit, quietly

import mixreg
from mixreg import MixtureRegression, datasets, select_model
from mixreg.exceptions import DataError

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"x": RNG.normal(size=300), "g": RNG.choice(list("abc"), 300), "n": 20})
DATA = DATA.assign(y=RNG.binomial(20, 0.3, 300), yes=RNG.random(300) < 0.5)


@pytest.mark.parametrize(
    ("column", "value", "options", "message"),
    [
        ("y", -1, {"family": "poisson"}, "'y' must hold counts.* -1 in row 7"),
        ("y", 2.5, {"family": "negative-binomial"}, "'y' must hold counts.* 2.5 in row 7"),
        ("y", 21, {"family": "binomial", "trials": "n"}, "'y' cannot exceed.* 21 in row 7"),
        ("y", 5, {"family": "binomial"}, "must be 0 or 1.*trials="),
        ("n", 0, {"family": "poisson", "exposure": "n"}, "'n'.* positive.* 0 in row 7"),
        ("n", 20.5, {"family": "binomial", "trials": "n"}, "'n'.* whole.* 20.5 in row 7"),
        ("n", np.inf, {"offset": "n"}, "'n'.* finite"),
        ("n", -2, {"sample_weight": "n"}, "'n'.* -2 in row 7"),
        ("y", -3, {"family": "gamma", "zero_inflated": True}, "'y' must be positive.* -3 in row 7"),
    ],
)
def test_a_wrong_value_is_named(column, value, options, message):
    data = DATA.assign(**{column: DATA[column].astype(float).mask(DATA.index == 7, value)})
    with pytest.raises(DataError, match=message):
        fit("y ~ x", data, **options)


def test_a_binary_response_may_be_a_factor(tmp_path):
    data = DATA.assign(word=np.where(DATA.yes, "yes", "no"), number=1 * DATA.yes)
    fits = [fit(f"{name} ~ x", data, 1, family="binomial") for name in ("yes", "number", "word")]
    for each in fits:
        np.testing.assert_allclose(each.params, fits[0].params)
    assert fits[2].notes == ["A success is 'yes', and a failure 'no'."]
    fits[2].save(tmp_path / "m")
    assert set(mixreg.load(tmp_path / "m").density.simulate(data).word) == {"no", "yes"}
    with pytest.raises(DataError, match="two levels"):
        fit("g ~ x", data, family="binomial")
    with pytest.raises(DataError, match="cannot be identified"):
        fit("yes ~ 1", data, family="binomial", gate="~ x")
    assert len(select_model("yes ~ 1", data, family="binomial").results) == 1


@pytest.mark.parametrize(
    ("formula", "options", "lacking"),
    [
        ("I(y * (g != 'c')) ~ g", {"family": "poisson"}, ["mean[0].g[T.c]"]),
        ("I(yes | (g == 'b')) ~ g + x", {"family": "binomial"}, ["mean[0].g[T.b]"]),
        (
            "I(x > 0) ~ x",
            {"family": "binomial", "link": "probit"},
            ["mean[0].Intercept", "mean[0].x"],
        ),
        ("y ~ x", {"family": "negative-binomial"}, ["alpha[0]"]),
        (
            "I(y // 4) ~ x",
            {"family": "poisson", "zero_inflated": True, "gate": "~ 1"},
            ["gate[1].Intercept"],
        ),
        ("censored(I(y * (g != 'c')), left=0) ~ g", {}, ["mean[0].g[T.c]"]),
    ],
)
def test_a_boundary_is_sound_and_has_a_note(formula, options, lacking):
    maximum, default = (
        fit(formula, DATA, 1, prior=None, **options),
        fit(formula, DATA, 1, **options),
    )
    assert list(maximum.bse.index[maximum.bse.isna()]) == lacking
    assert (default.prior, default.bse.isna().any()) == ("weak", False)
    for results in maximum, default:
        assert results.status == "ok"
        assert any("boundary" in note and lacking[0] in note for note in results.notes)


def test_new_rows_must_bring_their_exposure():
    results = fit("y ~ x", DATA, 1, family="poisson", exposure="n")
    rates = results.predict({"x": 0.0, "n": [1, 10, np.nan]})
    np.testing.assert_allclose(rates, np.exp(results.params.iloc[0]) * np.array([1, 10, np.nan]))
    with pytest.raises(DataError, match="new rows need it too"):
        results.predict({"x": [0.0]})
    x = results.model.exog
    arrays = MixtureRegression(DATA.y, x, 1, family="poisson", exposure=DATA.n).fit()
    np.testing.assert_allclose(arrays.predict({"exog": x, "exposure": DATA.n}), results.predict())


def test_selection_across_families():
    data = datasets.load("bioChemists")
    with quietly():
        selection = select_model(
            "art ~ ment",
            data,
            k_components=[1, 2],
            family=["poisson", "negative-binomial"],
            zero_inflated=[False, True],
            gate="~ 1",
            effort=0.2,
        )
    assert list(selection.table["dim"]) == [2, 5, 3, 6, 3, 7, 4, 8]
    assert selection.best.params.index[-1] == "alpha[0]"
    assert "Zero inflated" in str(selection.summary())
    for options in ({"family": ["poisson", "gaussian"]}, {"zero_inflated": [False, True]}):
        with pytest.raises(ValueError, match="do not compare"):
            select_model("art ~ ment", data, **options)


def test_groups_of_counts_with_a_class_of_zeros():
    who = np.arange(300) // 5
    data = DATA.assign(id=who, y=RNG.poisson(np.choose(who % 3, [0, 1, 6])))
    results = fit("y ~ x", data, family="poisson", zero_inflated="groups", groups="id", gate="~ 1")
    np.testing.assert_allclose(results.group_shares, 1 / 3, atol=0.04)
    check_derivatives(results)


def test_huge_counts_keep_their_digits():
    data = DATA.assign(y=RNG.poisson(np.exp(20 + 0.001 * DATA.x)))
    results = fit("y ~ x", data, 1, family="poisson")
    assert results.params.to_numpy() == pytest.approx([20, 0.001], abs=1e-5)
    assert results.bse.notna().all()
