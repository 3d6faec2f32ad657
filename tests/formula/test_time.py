"""Times as people hold them, and lags."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import fit, regimes

import mixreg
from mixreg import MixtureRegression
from mixreg.exceptions import DataError, FormulaError

ROWS = 90
KEPT = np.setdiff1d(np.arange(ROWS - 2), [7, 30, 31])
TIMES = {
    "floats": np.arange(ROWS) * 1.0,
    "every other year": 1800 + 2 * np.arange(ROWS),
    "periods": pd.period_range("1990Q2", periods=ROWS, freq="Q"),
    **{
        frequency: pd.date_range("1999-12-24", periods=ROWS, freq=frequency)
        for frequency in ("D", "B", "W", "28D", "MS", "ME", "QS", "YE", "15min")
    },
    "mid-month": pd.date_range("2000-01-01", periods=ROWS, freq="MS") + pd.Timedelta(days=14),
    "days over a change of clocks": pd.date_range("2021-03-01", periods=ROWS, tz="Europe/Paris"),
    "hours over one": pd.date_range("2021-03-26", periods=ROWS, freq="h", tz="Europe/Paris"),
}


@pytest.fixture(scope="module")
def plain():
    data = regimes(1, ROWS).iloc[KEPT]
    return data, fit("y ~ lag(y, 1)", data, transition="~ 1", time="t")


def _at(results, data, **options):
    model = MixtureRegression.from_formula("y ~ lag(y, 1)", data, transition="~ 1", **options)
    return model.fit(start_params=results.params)


@pytest.mark.parametrize("name", TIMES)
def test_any_regular_time_gives_the_same_fit_and_goes_on_in_its_own_steps(name, plain, tmp_path):
    data, results = plain
    times = TIMES[name]
    _at(results, data.assign(t=times[KEPT])[::-1], time="t").save(tmp_path / "fit.json")
    loaded = mixreg.load(tmp_path / "fit.json")
    assert_allclose(loaded.llf, results.llf)
    assert loaded.forecast(2).index.tolist() == list(times[-2:])


def test_a_dated_index_text_and_values_serve_as_time(plain):
    data, results = plain
    dates = TIMES["MS"][KEPT]
    indexed = data.set_index(dates).drop(columns="t")
    for rows, time in (indexed, None), (data, dates.strftime("%Y-%m-%d")), (data, data.t):
        assert_allclose(_at(results, rows, time=time).llf, results.llf)
    assert_allclose(_at(results, indexed).logpdf(indexed).sum(), results.llf)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (None, "needs to know the order"),
        (np.arange(ROWS) // 2, "twice in one series.*groups="),
        (1990 + np.arange(ROWS) / 4, "1990.25.*Count the periods"),
        (TIMES["MS"].strftime("%Y%m").astype(int), "dates written as numbers"),
        (TIMES["D"].strftime("%Y%m%d").astype(int), "dates written as numbers"),
        (TIMES["D"].strftime("%d/%m/%Y"), "pd.to_datetime"),
        (TIMES["D"][0] + pd.to_timedelta(np.cumsum(1 + np.arange(ROWS) % 5), "D"), "irregular"),
        (np.cumsum(1000 + np.arange(ROWS)), "irregular: it skips"),
    ],
)
def test_other_times_are_refused_with_the_way_out(times, message):
    with pytest.raises(DataError, match=message):
        MixtureRegression.from_formula("y ~ 1", regimes(1, ROWS), transition="~ 1", time=times)


def test_lags_go_by_time_within_each_series_and_leave_the_frame_alone():
    data = regimes(5, 30, echo=0.5).sample(frac=0.9, random_state=0)
    data.loc[data.index[0], "x"] = np.nan  # its response is still the next row's lag
    before = data.copy()
    formula = "y ~ x + lag(y) + I(lag(x, 2) ** 2)"
    results = fit(formula, data, 1, time="t", groups="id")
    pd.testing.assert_frame_equal(data, before)
    shifted = data.merge(data.assign(t=data.t + 1)[["id", "t", "y"]], on=["id", "t"])
    shifted = shifted.merge(data.assign(t=data.t + 2)[["id", "t", "x"]], on=["id", "t"])
    expected = smf.ols("y_x ~ x_x + y_y + I(x_y ** 2)", shifted).fit()
    assert results.nobs == expected.nobs
    assert_allclose(results.params[:4], expected.params)


@pytest.mark.parametrize(
    ("term", "message"),
    [("lag(y, 0)", "positive whole"), ("lag(y, -1)", "positive whole"), ("lag(y + 1)", "a column")],
)
def test_a_wrong_lag_is_refused(term, message):
    with pytest.raises(FormulaError, match=message):
        MixtureRegression.from_formula(f"y ~ {term}", regimes(1, ROWS), time="t")


def test_a_function_of_the_users_keeps_the_name_lag():
    def lag(x):
        return 2 * x

    data = regimes(1, ROWS)
    assert_allclose(fit("y ~ lag(x)", data, 1).llf, fit("y ~ x", data, 1).llf)
