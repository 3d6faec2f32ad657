"""A row's prediction never depends on the rows that come with it."""

import numpy as np
import pandas as pd
import pytest
from support import fit, two_lines

from mixreg import MixtureRegression
from mixreg.exceptions import DataError

DATA = two_lines()


@pytest.fixture(scope="module")
def results():
    return fit("y ~ bs(x, df=4) + f", DATA, gate="~ standardize(w) + f")


def outputs(results, data):
    kinds = [results.predict(data, w) for w in ("mean", "var", "weights", "component_means")]
    intervals = results.get_prediction(data).summary_frame()
    return pd.concat([*kinds, results.posterior(data), results.logpdf(data), intervals], axis=1)


@pytest.mark.parametrize(
    "new",
    [
        DATA.assign(f=pd.Categorical(DATA.f, ["c", "a", "b"])),
        DATA[DATA.f == "c"],
        DATA[DATA.w > 1],
        DATA[5:6],
        DATA[:0],
    ],
)
def test_the_training_encoding_is_kept(results, new):
    before = new.copy()
    pd.testing.assert_frame_equal(outputs(results, new), outputs(results, None).loc[new.index])
    pd.testing.assert_frame_equal(new, before)


@pytest.mark.parametrize("column", ["x", "w", "f"])
def test_a_missing_value_stays_in_place(results, column):
    new = DATA[10:14].assign(**{column: DATA[column].mask(DATA.index == 11)})
    expected = outputs(results, DATA[10:14])
    expected.loc[11] = np.nan
    pd.testing.assert_frame_equal(outputs(results, new), expected)


def test_values_that_the_fit_never_saw(results):
    with pytest.raises(DataError, match=r"'f' has the value 'z'.*'a', 'b', 'c'"):
        results.predict(DATA.assign(f="z"))
    with pytest.raises(DataError, match=r"bs\(x.*value 9 lies beyond.*cover 0\.0"):
        results.predict(DATA.assign(x=9))


@pytest.mark.parametrize("rows", [0, 1, 7])
def test_constant_formulas_give_a_row_for_each_row(rows):
    assert len(outputs(fit("y ~ 1", DATA), DATA[:rows])) == rows


def test_rows_very_far_out(straight_fit):
    far = pd.DataFrame({"x": [1e12, -1e30, 0.5, 1e90], "y": [0, 1, 1e50, -1e90]})
    assert np.isfinite(straight_fit.logpdf(far)).all()
    np.testing.assert_allclose(straight_fit.posterior(far).sum(axis=1), 1)
    np.testing.assert_allclose(straight_fit.predict(far, "weights").sum(axis=1), 1)


def test_arrays_equal_formulas():
    x, z = (np.column_stack([np.ones(300), DATA[name]]) for name in "xw")
    results, by_formula = (
        MixtureRegression(DATA.y.to_numpy(), x, exog_gate=z).fit(),
        fit("y ~ x", DATA, gate="~ w"),
    )
    np.testing.assert_allclose(results.params, by_formula.params)
    new = {"exog": x[:4], "exog_gate": z[:4]}
    np.testing.assert_allclose(results.predict(new), by_formula.predict(DATA[:4]))
    with pytest.raises(DataError, match="exog_gate"):
        results.predict(x[:4])
    plain = MixtureRegression(DATA.y, DATA[["x"]]).fit()
    assert list(plain.gate_params.index) == ["const", "x"]
    np.testing.assert_allclose(plain.predict(x[:4, 1:]), plain.predict()[:4])


@pytest.mark.parametrize(
    ("endog", "exog", "message"),
    [
        (DATA.y[1:].to_numpy(), DATA.x.to_numpy(), "same number of rows"),
        (DATA.y, np.ones((300, 2, 2)), "shape"),
        (DATA.y.mask(DATA.index == 2), DATA.x, "'y' is missing"),
        (DATA.y[::-1], DATA.x, "index"),
        (DATA.y, DATA[["x", "f"]], "'f' holds text"),
    ],
)
def test_bad_arrays(endog, exog, message):
    with pytest.raises(DataError, match=message):
        MixtureRegression(endog, exog)
