"""New rows, forecasts and simulation under a chain."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import fit, regimes

import mixreg
from mixreg.exceptions import DataError

CHAIN = {"transition": "~ 1", "time": "t"}


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + lag(y, 1) + np.tanh(lag(x, 2))"])
def test_later_rows_continue_their_series_and_others_start_afresh(formula, tmp_path):
    data = regimes(6, 40, echo=0.3)
    early, late = data[data.t < 30], data[data.t >= 30]
    results = fit(formula, early, groups="id", **CHAIN)
    results.save(tmp_path / "fit.json")
    whole = results.logpdf(data)
    for fitted in results, mixreg.load(tmp_path / "fit.json"):
        assert_allclose(fitted.logpdf(late[::-1]), whole[late.index[::-1]])
        assert_allclose(fitted.predict(late), results.predict(data)[late.index])
        overlapping = data[data.t >= 29]
        afresh = fitted.logpdf(overlapping.assign(id=overlapping.id + 100))
        assert_allclose(fitted.logpdf(overlapping), afresh)
        last = data[data.t == 39].drop(columns="y")
        assert_allclose(
            fitted.predict(last, history=data[data.t < 39]), results.predict(data)[last.index]
        )


def test_a_forecast_takes_the_last_states_through_each_periods_matrix():
    data = regimes(1, 205, slope=1.0)
    early, late = data[:200], data[200:]
    results = fit("y ~ x", early, transition="~ z", time="t")
    weights = results.posterior(kind="filtered").iloc[-1].to_numpy()
    matrices = results.predict(late, "transition").to_numpy().reshape(5, 2, 2)
    means = results.predict(late, "component_means").to_numpy()
    expected = []
    for matrix, centres in zip(matrices, means, strict=True):
        weights = weights @ matrix
        expected.append(
            weights @ stats.norm.cdf(1.0, centres, np.sqrt(results.covariances.ravel()))
        )
    for given in late, late[::-1], late[["x", "z"]]:  # their responses must not be looked at
        law = results.forecast(5, given)
        assert_allclose(law.cdf(1.0), expected)
        assert law.index.tolist() == list(range(200, 205))
    with pytest.raises(DataError, match="coming values of 'x', 'z'"):
        results.forecast(5)
    with pytest.raises(DataError, match="each of the 6 periods"):
        results.forecast(6, late)


def test_the_forecast_of_one_state_with_a_lag_is_that_of_an_autoregression():
    data = regimes(3, 80, echo=0.7).assign(id=lambda rows: rows.id.map("abc".__getitem__))
    results = fit("y ~ lag(y, 1)", data, 1, groups="id", **CHAIN)
    constant, slope, variance = results.params
    law = results.forecast(4)
    powers = slope ** np.arange(5)
    last = data.groupby("id").y.last().to_numpy()
    means = constant * powers[:4].cumsum() + np.outer(last, powers[1:])
    assert_allclose(law.mean(), means.ravel(), atol=0.12)
    assert_allclose(law.mean()[::4], means[:, 0])
    assert_allclose(law.var(), np.tile(variance * (powers[:4] ** 2).cumsum(), 3), rtol=0.06)
    assert law.index[5] == ("b", 81)
    assert len(results.forecast(2, pd.DataFrame({"id": ["c", "c"]}))) == 2
    with pytest.raises(DataError, match="'d' was not in the fit"):
        results.forecast(1, pd.DataFrame({"id": ["d"]}))


@pytest.mark.parametrize("transition", ["~ z", None])
def test_a_simulation_feeds_its_own_draws_into_the_lags(transition):
    data = regimes(1, 500, echo=0.6, slope=1.0)
    options = {"transition": transition, "time": "t"}
    results = fit("y ~ x + lag(y, 1)", data, **options)
    blank = data.assign(y=data.y.where(data.t == 0))
    drawn = results.density.simulate(blank, seed=1)
    assert drawn.y[0] == data.y[0]
    again = fit("y ~ x + lag(y, 1)", drawn, **options)
    assert ((again.params - results.params).abs() < 4 * again.bse).all()
    with pytest.raises(DataError, match="nothing to start from"):
        results.density.simulate(data.assign(y=np.nan))


def test_simulated_states_move_with_the_fitted_matrix():
    results = fit("y ~ 1", regimes(1, 300), **CHAIN)
    states = results.density.simulate({"t": np.arange(40_000)}).component.to_numpy()
    moves = pd.crosstab(states[:-1], states[1:], normalize="index")
    assert_allclose(moves, results.transition_matrix, atol=0.012)


def test_a_lagged_level_is_simulated_and_a_computed_response_is_refused():
    data = regimes(1, 200).assign(sign=lambda rows: np.where(rows.y > 1, "high", "low"))
    results = fit("sign ~ lag(sign, 1)", data, 1, family="binomial", **CHAIN)
    stays = results.predict(pd.DataFrame({"lag(sign, 1)": ["high", "low"]})).to_numpy()
    first = stays[int(data.sign.iloc[-1] == "low")]
    assert_allclose(results.forecast(2).mean(), [first, stays @ [1 - first, first]], atol=0.02)
    with pytest.raises(ValueError, match="Make the response a column"):
        fit("np.tanh(y) ~ lag(y, 1)", data, 1, **CHAIN).forecast(2)


def test_rows_without_a_time_get_the_long_run_unless_they_bring_responses():
    data = regimes(1, 200)
    results = fit("y ~ x", data, **CHAIN)
    weights = results.predict({"x": [0.0]}, "weights").to_numpy()
    assert_allclose(weights @ results.transition_matrix.to_numpy(), weights)
    for method in results.predict, results.logpdf, results.posterior:
        with pytest.raises(DataError, match="no time"):
            method(data.drop(columns="t"))
