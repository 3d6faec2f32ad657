import numpy as np
import pytest
from scipy import stats
from support import assert_near_truth, check_derivatives, fit, quietly, two_lines

import mixreg
from mixreg.exceptions import DataError, FormulaError

DATA = two_lines(600).assign(top=lambda d: 4.2 + 0.2 * d.x)
ENDS = DATA.assign(lo=np.floor(DATA.y * 2) / 2, hi=np.ceil(DATA.y * 2) / 2)
ENDS = ENDS.assign(lo=ENDS.lo.where(DATA.y > 1), hi=ENDS.hi.where(DATA.y < 4.5, np.inf))
ENDS.loc[::7, ["lo", "hi"]] = np.repeat(DATA.y[::7].to_numpy()[:, None], 2, axis=1)


@pytest.mark.parametrize("response", ["censored(y, left=1.2, right=top)", "interval(lo, hi)"])
def test_a_censored_mixture(response, tmp_path):
    results = fit(f"{response} ~ x", ENDS, gate="~ w")
    lower, upper = ENDS.lo.fillna(-np.inf), ENDS.hi
    if "top" in response:
        y = ENDS.y.clip(1.2, ENDS.top)
        lower, upper = y.where(y > 1.2, -np.inf), y.where(y < ENDS.top, np.inf)
    law = stats.norm(results.predict(which="component_means").T, results.covariances[:, 0] ** 0.5)
    chances = np.where(lower == upper, law.pdf(lower), law.cdf(upper) - law.cdf(lower))
    rows = np.log((results.predict(which="weights") * chances.T).sum(axis=1))
    assert results.llf == pytest.approx(rows.sum())
    results.save(tmp_path / "m")
    np.testing.assert_allclose(mixreg.load(tmp_path / "m").logpdf(ENDS), rows, atol=1e-9)
    check_derivatives(results)
    assert_near_truth(
        results, {"mean[0].x": 0.5, "mean[1].x": -1, "sigma2[0]": 0.09, "sigma2[1]": 0.25}
    )
    if "top" in response:
        np.testing.assert_allclose(
            results.bootstrap(30, kind="parametric").bse / results.bse, 1, atol=0.5
        )
    else:
        with pytest.raises(ValueError, match="kind='rows'"):
            results.bootstrap(5, kind="parametric")


def test_far_into_the_tails():
    data = ENDS.assign(hi=np.where(ENDS.index % 2, ENDS.hi, ENDS.lo + 1e-9)).dropna()
    model, params = fit("interval(lo, hi) ~ x", data, 1).model, np.array([-500.0, 1.0, 0.25])
    law = stats.norm(-500 + data.x, 0.5)
    between = law.logsf(data.lo) + np.log1p(
        -np.exp(law.logsf(data.hi) - law.logsf(data.lo + 0.0) - 1e-300) + (data.hi - data.lo < 1e-6)
    )
    expected = np.where(
        data.hi - data.lo < 1e-6,
        law.logpdf(data.lo) + np.log((data.hi - data.lo).replace(0, 1)),
        between,
    )
    np.testing.assert_allclose(model.loglikeobs(params), expected, rtol=1e-10)
    assert model.fit(start_params=params).llf == pytest.approx(model.fit().llf)


def test_rows_without_either_end_are_dropped():
    data = ENDS.copy()
    data.loc[:4, ["lo", "hi"]] = np.nan
    results = fit("interval(lo, hi) ~ x", data, 1)
    assert results.n_dropped == 5
    assert list(results.logpdf(data).isna()[4:6]) == [True, False]


@pytest.mark.parametrize(
    ("formula", "error", "message"),
    [
        ("interval(top, y) ~ x", DataError, "lower end must not be above.* in row"),
        ("censored(y, left=100) ~ x", DataError, "Every row is censored"),
        ("censored(y, left=2, right=1) ~ x", FormulaError, "left must be under right"),
        ("censored(y) ~ x", FormulaError, "needs a bound"),
        ("y2 ~ censored(y, 0)", FormulaError, "alone on the left"),
    ],
)
def test_impossible_censoring(formula, error, message):
    with pytest.raises(error, match=message):
        fit(formula, ENDS)


def test_a_collapse_on_equal_values_names_the_ways_out():
    with quietly():
        note = fit("y ~ x", DATA.assign(y=(DATA.y - 2).clip(0))).notes[0]
    assert "zero_inflated=True" in note
    assert "censored(" in note
