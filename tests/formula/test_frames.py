"""Frames and formulas as people bring them."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import fit, quietly, two_lines

from mixreg import MixtureRegression, datasets, select_model
from mixreg.exceptions import DataError, DataWarning, FormulaError, MixregError


@pytest.fixture(params=["fit", "select"])
def run(request):
    """Both ways in, each checking that the frame is left as it was."""

    def call(formula, data, **options):
        before = data.copy(deep=True) if isinstance(data, pd.DataFrame) else None
        try:
            if request.param == "fit":
                return MixtureRegression.from_formula(formula, data, eval_env=1, **options).fit()
            return select_model(formula, data, k_components=2, eval_env=1, **options).best
        finally:
            if before is not None:
                pd.testing.assert_frame_equal(data, before)

    return call


@pytest.fixture(params=["mean", "gate"])
def with_term(request, run):
    """Fits with a term in the mean or in the gate."""

    def call(term, data):
        if request.param == "mean":
            return run(f"y ~ {term}", data, gate="~ w")
        return run("y ~ x", data, gate=f"~ w + {term}")

    return call


@pytest.fixture
def data():
    return two_lines(150).assign(k=np.arange(150) % 7, b=np.arange(150) % 3 == 0)


def assert_same(results, clean):
    assert results.llf == pytest.approx(clean.llf, abs=1e-7)
    np.testing.assert_allclose(results.params, clean.params, rtol=1e-6)


def test_one_mask_serves_all_designs(run, data):
    data.loc[3, "x"] = data.loc[8, "w"] = np.nan
    results = run("y ~ x", data, gate="~ w")
    assert_same(results, run("y ~ x", data.dropna(), gate="~ w"))
    assert results.predict().index.equals(data.dropna().index)
    assert "Rows dropped (missing): 2 " in " ".join(str(results.summary()).split())
    with pytest.raises(DataError, match="'w' is missing"):
        run("y ~ 1", data, gate="~ w", missing="raise")


@pytest.mark.parametrize("term", ["center(x)", "standardize(x)", "bs(x, df=4)", "poly(x, 2)"])
def test_rows_are_dropped_before_transforms_learn(with_term, data, term):
    data.loc[3, "x"] = data.loc[8, "y"] = np.nan
    assert_same(with_term(term, data), with_term(term, data.dropna()))


def test_unused_columns_and_empty_rows_do_not_count(run, data):
    assert_same(run("y ~ x", data.assign(note=np.nan).reindex(range(160))), run("y ~ x", data))


@pytest.mark.parametrize("gap", [False, True])
@pytest.mark.parametrize(
    ("column", "dtype"),
    [
        *[("k", t) for t in ("Int64", "uint8", "int64[pyarrow]", "float32", object)],
        *[("x", t) for t in ("Float64", "double[pyarrow]", object)],
        *[("b", t) for t in ("boolean", "bool[pyarrow]")],
        *[("f", t) for t in ("string", "string[pyarrow]", "category", object)],
    ],
)
def test_dtypes(with_term, data, column, dtype, gap):
    typed = data.astype({column: dtype})
    if gap:
        typed, data = typed.assign(**{column: typed[column].mask(data.index == 4)}), data.drop(4)
    assert_same(with_term(column, typed), with_term(column, data))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda text: text.str.replace(".", ","),
        lambda text: "1 " + text.str[2:5],
        lambda text: text.mask(text.index == 9, "n/a"),
    ],
)
def test_text_that_looks_like_numbers(with_term, data, spoil):
    with pytest.raises(DataError, match=r"'k' is text.*such as '.+read_csv.*C\(k\)"):
        with_term("k", data.assign(k=spoil(data.x.astype(str))))


@pytest.mark.parametrize("kind", [lambda d: d, lambda d: d.date, lambda d: d.astype(str)])
def test_dates(with_term, data, kind):
    with pytest.raises(DataError, match=r"'day' holds dates.*Make it a number"):
        with_term("day", data.assign(day=kind(pd.date_range("2020", periods=150))))


def test_levels_that_look_alike(with_term, data):
    with pytest.warns(DataWarning, match="'A ', 'a'") as caught:
        with_term("f", data.replace({"b": "A "}))
    assert [warning.filename for warning in caught] == [__file__]


def test_an_unused_level(with_term, data):
    unused = data.assign(f=pd.Categorical(data.f, ["_", "a", "b", "c", "d"]))
    assert_same(with_term("f", unused), with_term("f", data))


@pytest.mark.parametrize(
    "index",
    [[7] * 150, np.arange(150)[::-1], pd.MultiIndex.from_product([range(50), list("uvw")])],
)
def test_indexes_are_carried(run, data, index):
    indexed, clean = data.set_axis(index), run("y ~ x", data)
    results = run("y ~ x", indexed)
    assert_same(results, clean)
    for output in (results.predict(), results.posterior(indexed), results.logpdf(indexed)):
        assert output.index.equals(indexed.index)
    np.testing.assert_allclose(results.resid, clean.resid)


@pytest.mark.parametrize(
    ("name", "term", "plain"),
    [
        ("C", "C", "k"),
        ("C", "C(C)", "C(k)"),
        ("I", "I(I**2)", "I(k**2)"),
        ("durée", "durée", "k"),
        ("a b", "Q('a b')", "k"),
    ],
)
def test_awkward_names(with_term, data, name, term, plain):
    assert_same(with_term(term, data.rename(columns={"k": name})), with_term(plain, data))


@pytest.mark.parametrize("convert", [lambda d: {n: d[n].to_numpy() for n in d}, pl.from_pandas])
def test_other_tables(run, data, convert):
    results = run("y ~ x + f", convert(data))
    assert_same(results, run("y ~ x + f", data))
    np.testing.assert_allclose(results.predict(convert(data)), results.predict())


@pytest.mark.parametrize("term", ["Height", "hieght", "np.log(heigt)"])
def test_a_misspelt_column(with_term, data, term):
    with pytest.raises(DataError, match="Did you mean 'height'"):
        with_term(term, data.assign(height=data.x))


@pytest.mark.parametrize(("term", "value"), [("v", np.inf), ("np.log(v)", 0), ("np.log(v)", -1)])
def test_values_that_are_not_finite(with_term, data, term, value):
    with pytest.raises(DataError, match="row 17") as caught:
        with_term(term, data.assign(v=data.x.mask(data.index == 17, value)))
    assert term in str(caught.value)


def test_subsets(run, data):
    assert_same(run("y ~ x", data, subset=data.k > 1), run("y ~ x", data[data.k > 1]))
    with pytest.raises(DataError, match="booleans"):
        run("y ~ x", data, subset=(data.k > 1).astype(int))


@pytest.mark.parametrize("term", ["x + x**2", "x^2", "I(k^2)"])
def test_powers_that_are_not(with_term, data, term):
    with pytest.raises(FormulaError, match=r"I\(.\*\*2\).*poly\(., 2\)"):
        with_term(term, data)


def test_the_square_of_a_sum_keeps_its_meaning(with_term, data):
    assert_same(with_term("(x + k)**2", data), with_term("x * k", data))


@pytest.mark.parametrize(
    ("response", "message"),
    [("f", "response 'f'"), ("b", "response 'b'"), ("y - y2", r"I\("), ("y * y2", r"I\(")],
)
def test_responses_that_would_be_misread(run, data, response, message):
    with pytest.raises(MixregError, match=message):
        run(f"{response} ~ x", data)


@pytest.mark.parametrize(
    ("term", "message"),
    [("x + I(2 * x)", r"'I\(2 \* x\)' is a combination of 'x'"), ("cr(x, df=4)", "constraints")],
)
def test_collinear_columns(with_term, data, term, message):
    with pytest.raises(DataError, match=message):
        with_term(term, data)


def test_a_term_that_looks_at_other_rows(with_term, data):
    with pytest.warns(DataWarning, match="center"):
        results = with_term("I(x - x.mean())", data)
    with pytest.raises(FormulaError, match="center"):
        results.predict(data[:5])


def test_the_callers_names(run, data):
    def bend(x):
        x **= power
        return x

    power, knot = 2, 1  # noqa: F841
    results = run("y ~ bend(x) + I(x > knot)", data)
    assert_same(results, run("y ~ I(x**2) + I(x > 1)", data))


SAVED_AS = {
    "semicolons": ("separator", lambda d: d.to_csv(index=False, sep=";")),
    "tabs": ("separator", lambda d: d.to_csv(index=False, sep="\t")),
    "decimal commas": ("decimal", lambda d: d.to_csv(index=False, decimal=",")),
    "both": ("separator", lambda d: d.to_csv(index=False, sep=";", decimal=",")),
    "other case": ("case", lambda d: d.rename(columns=str.swapcase).to_csv(index=False)),
    "spaces": ("spaces", lambda d: d.rename(columns=" {} ".format).to_csv(index=False)),
    "title": ("skiprows", lambda d: "Measurements,,\n" + d.to_csv(index=False)),
    "byte-order mark": (None, lambda d: "\ufeff" + d.to_csv(index=False)),
    "empty rows": (None, lambda d: d.to_csv(index=False).replace("\n", "\n,,\n\n")),
}


@pytest.mark.parametrize(("name", "formula"), [("ethanol", "NOx ~ E"), ("CO2data", "CO2 ~ GNP")])
@pytest.mark.parametrize("how", SAVED_AS)
def test_files_as_people_save_them(name, formula, how):
    clean, (cause, write) = datasets.load(name), SAVED_AS[how]
    read = pd.read_csv(io.BytesIO(write(clean).encode()))
    if cause:
        with pytest.raises(DataError, match=cause):
            fit(formula, read)
    else:
        assert_same(fit(formula, read), fit(formula, clean))


@st.composite
def columns(draw, n, rng):
    values = draw(
        st.sampled_from(
            [
                rng.normal(size=n),
                rng.normal(size=n) + 1e6,
                rng.standard_cauchy(n),
                rng.integers(3, size=n),
                np.maximum(rng.normal(size=n), 0),
                np.arange(n),
                np.ones(n),
            ]
        )
    )
    column = pd.Series(values * 10.0 ** draw(st.sampled_from([0, 0, -12, -6, 6, 12])))
    column = column.mask(rng.random(n) < draw(st.sampled_from([0, 0, 0.1, 0.6])))
    return column.astype(draw(st.sampled_from([float] * 8 + ["float32", "Float64", object, str])))


@settings(max_examples=300)
@given(st.data(), st.integers(0, 10_000), st.sampled_from([1, 4, 12, 30, 80]), st.integers(1, 4))
def test_any_frame_ends_in_a_finite_fit_or_our_error(source, seed, n, k):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: source.draw(columns(n, rng)) for name in ("y", "y2", "x", "w")})
    formula = source.draw(st.sampled_from(["y ~ x", "y ~ 1", "y + y2 ~ x", "y ~ poly(x, 2)"]))
    extras = [{}, {"gate": "~ w"}, {"family": "t"}, {"variance": "~ w"}, {"covariance": "tied"}]
    with quietly():
        try:
            results = fit(formula, data, k, {"effort": 0.1}, **source.draw(st.sampled_from(extras)))
        except MixregError:
            # A refusal needs a reason: plain, varied and ample columns must be fitted.
            plain = (data.dtypes == "float64").all() and (data.nunique() == n).all()
            assert not (
                plain and n == 80 and data.abs().max(axis=None) < 10 and data.std().min() > 0.1
            )
            return
        assert results.nobs + results.n_dropped == n
        assert results.logpdf(data).count() == results.nobs
        if results.status == "ok":
            assert results.logpdf(data).sum() == pytest.approx(results.llf, rel=1e-3, abs=1e-2)
        assert np.isfinite([results.llf, *results.params, *results.logpdf()]).all()
        assert results.status in str(results.summary())
