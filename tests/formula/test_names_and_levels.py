"""Odd column names, reference levels, hints, and tables from other libraries."""

import tracemalloc
import unicodedata

import numpy as np
import pandas as pd
import patsy.builtins
import polars as pl
import pytest
from support import fit, two_lines

import mixreg
from mixreg.exceptions import DataError, DataWarning, FormulaError, LimitError

DATA = two_lines(200).assign(g=1 + np.arange(200) % 4)


@pytest.mark.parametrize("name", ["dose-rate", "PM2.5", "w/day", "weight (kg)", "w:high"])
@pytest.mark.parametrize("term", ["{}", "f + np.exp({})"])
def test_a_name_that_would_be_read_as_code(name, term):
    data = DATA.rename(columns={"x": name}).assign(dose=DATA.w)
    with pytest.raises(FormulaError) as caught:
        fit("y ~ " + term.format(name), data)
    assert f"Q({name!r})" in str(caught.value)
    assert fit(f"y ~ Q({name!r})", data).llf == pytest.approx(fit("y ~ x", DATA).llf)


@pytest.mark.parametrize("name", ["x ", " x"])
def test_spaces_around_a_name(name):
    with pytest.raises(DataError, match=rf"Did you mean '{name}'.*str\.strip"):
        fit("y ~ w + x + f", DATA.rename(columns={"x": name}))
    assert (
        fit("y ~ w + x + f", DATA.assign(**{name: 1.0}), 1).dim == fit("y ~ w + x + f", DATA, 1).dim
    )


def test_an_operation_that_is_also_a_name_warns():
    with pytest.warns(DataWarning, match=r"Q\('x:w'\)"):
        fit("y ~ x:w", DATA.assign(**{"x:w": 1.0}), 1)


def test_a_reference_without_rows():
    with pytest.raises(FormulaError, match="2, has no rows"):
        fit("y ~ C(g, Treatment(2), levels=[1, 2, 3, 4])", DATA, 1, subset=DATA.g != 2)
    with pytest.warns(DataWarning, match="the reference is 4"):
        fit("y ~ C(g, Treatment(2))", DATA, 1, subset=DATA.g != 2)
    with pytest.warns(DataWarning, match="so 3 is the reference"):
        fit("y ~ C(g, levels=[2, 3, 4, 1])", DATA, 1, subset=DATA.g != 2)


def test_a_position_counts_among_the_declared_levels():
    results = fit("y ~ C(f, Treatment(1), levels=['a', 'b', 'c'])", DATA, 1, subset=DATA.f != "a")
    assert results.mean_params.index[1].endswith("[T.c]")


DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA.g, "D")


@pytest.mark.parametrize(
    ("column", "reference"),
    [
        (pd.cut(DATA.g, [0.0, 1, 2, 3, 4]), "pd.Interval(1, 2)"),
        (pd.cut(DATA.g, [0, 1, 2, 3, 4]), "'(1, 2]'"),
        (DAYS, "pd.Timestamp('2020-01-03')"),
        (DAYS, "'2020-01-03'"),
        (DAYS.dt.date, "pd.Timestamp('2020-01-03')"),
    ],
)
def test_references_that_are_bins_or_dates(column, reference, tmp_path):
    data = DATA.assign(level=column)
    results = fit(f"y ~ C(level, Treatment({reference}))", data, 1)
    assert results.params.iloc[0] == pytest.approx(DATA.y[DATA.g == 2].mean())
    results.save(tmp_path / "model.json")
    np.testing.assert_allclose(
        mixreg.load(tmp_path / "model.json").predict(data), results.predict()
    )


def test_patsys_own_c():
    assert patsy.builtins.C
    assert fit("y ~ patsy.builtins.C(g)", DATA, 1).llf == pytest.approx(
        fit("y ~ C(g)", DATA, 1).llf
    )


def test_a_series_is_a_column_or_a_row_by_what_the_model_needs():
    results = fit("y ~ x", DATA, 1)
    expected = results.predict({"x": [0.5, 1.0]}).to_numpy()
    column = pd.Series([0.5, 1.0], ["oslo", "lima"], name="x")
    np.testing.assert_allclose(results.predict(column), expected)
    np.testing.assert_allclose(results.predict(pd.Series({"x": 0.5, "w": 3}, name=7)), expected[0])


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("standardize(c)", "constant"),
        ("poly(x, 2, raw=True)", r"I\(x\*\*2\)"),
        ("center(x, scale=True)", r"center\(...\) got an unexpected keyword"),
        ("kids", r"such as '0', apart from '2\+'"),
    ],
)
def test_hints_name_the_cause(term, message):
    with pytest.raises((DataError, FormulaError), match=message):
        fit(f"y ~ x + {term}", DATA.assign(c=0.1, kids=["0", "1", "2+", "0"] * 50))


def test_levels_that_differ_in_normal_form():
    spellings = {f: unicodedata.normalize(form, "é") for f, form in (("a", "NFC"), ("b", "NFD"))}
    with pytest.warns(DataWarning, match="normal form"):
        fit("y ~ f", DATA.replace(spellings), 1)


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.DataFrame.to_arrow])
def test_polars_integers_with_gaps_stay_integers(convert):
    ids = [None] + [2**60 + i // 5 for i in range(1, 200)]
    frame = pl.DataFrame({"y": DATA.y.tolist(), "id": ids, "g": [*DATA.g[:-1], None]})
    for groups in ("id", frame["id"]):
        results = fit("y ~ C(g)", convert(frame), 1, gate="~ 1", groups=groups)
        assert (results.n_groups, results.nobs) == (40, 198)
    assert results.mean_params.index[1] == "C(g)[T.2]"


@pytest.mark.parametrize(("dtype", "first"), [(pl.Enum(list("cba")), "b"), (pl.Categorical, "b")])
def test_polars_categories(dtype, first):
    frame = pl.DataFrame({"y": DATA.y.tolist(), "f": pl.Series(sorted(DATA.f)[::-1], dtype=dtype)})
    last = "c" if dtype == pl.Categorical else "a"
    assert list(fit("y ~ f", frame, 1).mean_params.index[1:]) == [f"f[T.{first}]", f"f[T.{last}]"]


@pytest.mark.parametrize(
    "term",
    [
        "te(cr(x, df=300), cr(w, df=300))",
        "bs(x, df=np.int64(50000))",
        "bs(x, knots=np.arange(9e4))",
    ],
)
def test_wide_splines_are_refused_before_they_are_evaluated(term):
    data = two_lines(50_000)
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match="design columns"):
            fit(f"y ~ {term}", data)
        assert tracemalloc.get_traced_memory()[1] < 3e7
    finally:
        tracemalloc.stop()
