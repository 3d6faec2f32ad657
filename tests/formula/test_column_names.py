"""No argument, column or frame is taken for something else, and errors name a way out."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.exceptions import NotFittedError
from support import fit, repeated_measures, two_lines

import mixreg
from mixreg import MixtureRegression, fit_ensemble
from mixreg.exceptions import ArgumentWarning, DataError, DataWarning, FormulaError
from mixreg.sklearn import MixtureRegressor


@pytest.mark.parametrize("option", ["exposure", "offset"])
def test_a_column_that_only_shares_an_options_name(option, tmp_path):
    data = two_lines().assign(y=lambda d: d.y.round().abs(), **{option: lambda d: 3 + d.x})
    results = fit("y ~ w", data, 1, family="poisson", **{option: data[option] / 5})
    results.save(tmp_path / "m")
    for own in (results, mixreg.load(tmp_path / "m")):
        with pytest.warns(DataWarning, match=f"column '{option}'"):
            own.predict(data)
    results.get_margeff(at={"w": 0, option: 1}), results.boundaries("w")
    same = fit("y ~ w", data, 1, family="poisson", **{option: data[option]})
    assert same.predict(data).mean() == pytest.approx(data.y.mean())


def test_a_covariate_named_like_an_option_keeps_its_gaps():
    data = two_lines().assign(offset=lambda d: d.w.mask(d.index == 3))
    assert fit("y ~ offset", data, 1, offset="x").n_dropped == 1


def test_an_event_flag_is_no_bound():
    data = two_lines().assign(y=lambda d: d.y + 3, event=lambda d: d.w > 0)
    with pytest.raises(FormulaError, match=r"'event'.*event flag"):
        fit("censored(y, event) ~ x", data, 1)
    for codes in (data.event * 1, data.event + 1):
        with pytest.warns(DataWarning, match="event flag"):
            fit("censored(y, event) ~ x", data.assign(event=codes), 1)


def test_one_column_of_responses_is_no_grid(straight_fit):
    data = mixreg.datasets.simulate("straight", 50)
    law = straight_fit.get_distribution(data)
    np.testing.assert_array_equal(law.logpdf(data[["y"]]), straight_fit.logpdf(data))
    with pytest.warns(ArgumentWarning, match="is a grid"):
        assert law.cdf(data[["y"]].to_numpy()).shape == (50, 50)
    assert law.cdf(np.zeros((7, 1))).shape == (7, 50)
    with pytest.warns(ArgumentWarning, match="another order"):
        law.crps(data.y.sort_values())


def test_a_table_of_responses_is_matched_by_name():
    data = two_lines()
    results = fit("y + y2 ~ x", data, 1)
    np.testing.assert_allclose(
        results.get_distribution().logpdf(data[["y2", "y"]]), results.logpdf()
    )


def test_simulate_keeps_a_covariate_named_component():
    data = two_lines().rename(columns={"x": "component"})
    drawn = fit("y ~ component", data).density.simulate(data)
    assert drawn.component.equals(data.component)
    assert set(drawn.component_) == {0, 1}


def test_a_reference_by_position_counts_levels_without_rows():
    data = two_lines().assign(g=pd.Categorical(list("acd") * 100, list("abcd")))
    names = fit("y ~ C(g, Treatment(2))", data, 1).mean_params.index
    assert [name[-2] for name in names[1:]] == ["a", "d"]


@pytest.mark.parametrize("visits", [1, 2])
def test_some_rows_of_each_group_are_not_its_data(visits):
    data = repeated_measures()
    results = fit("y ~ x", data, groups="id", gate="~ 1")
    for method in (results.profile, results.classification_table):
        with pytest.warns(DataWarning, match="each group's rows"):
            method(data.groupby("id").head(visits))
        method(data[data.id < 40])


def test_ordered_levels_keep_their_order_from_every_kind_of_frame():
    levels, data = ["survived", "dead"], two_lines()
    data["b"] = pd.Categorical.from_codes(1 * (data.w + data.y > 3), levels, ordered=True)
    table = pa.Table.from_pandas(data)
    frames = (
        table,
        pa.concat_tables([table[:100], table[100:]]),
        table.to_pandas(types_mapper=pd.ArrowDtype),
        pl.from_pandas(data).with_columns(pl.col("b").cast(str).cast(pl.Enum(levels))),
    )
    expected = fit("b ~ w", data, 1, family="binomial").params
    for frame in frames:
        np.testing.assert_allclose(fit("b ~ w", frame, 1, family="binomial").params, expected)


def test_wide_and_sparse_integers():
    data = two_lines().assign(k=np.arange(300) % 3)
    wide = pl.from_pandas(data).with_columns(pl.col("k").cast(pl.Int128))
    expected = fit("y ~ k", data, 1).params
    for frame in (wide, data.astype({"k": "Sparse[int]", "y": "Sparse[float]"})):
        np.testing.assert_allclose(fit("y ~ k", frame, 1).params, expected)


def test_the_codes_of_categories_are_those_of_the_fit():
    data = two_lines().astype({"f": "category"})
    results, some = fit("y ~ f.cat.codes", data, 1), data[data.f != "a"]
    fewer = some.assign(f=some.f.cat.remove_unused_categories())
    pd.testing.assert_series_equal(results.predict(fewer), results.predict(some))


def test_later_edits_do_not_reach_a_fit():
    data = two_lines()
    x = np.column_stack([np.ones(300), data.x])
    fits = fit("y ~ x", data), MixtureRegression(data.y.to_numpy(), x).fit(effort=0.2)
    before = [own.profile() for own in fits]
    data["w"] *= 100
    data.loc[:, "x"] = x[:, 1] = 0.0
    for own, table in zip(fits, before, strict=True):
        pd.testing.assert_frame_equal(own.profile(), table)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no pwd module")
def test_import_without_a_home(tmp_path):
    unset = ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    code = "import pwd; pwd.getpwuid = {}.__getitem__; import mixreg"
    subprocess.run([sys.executable, "-c", code], env=environment, cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("formula", "advice"),
    [
        ("y ~ x + offset(w)", "offset="),
        ("cbind(y, y2) ~ x", "trials="),
        ("y ~ x + (1 | f)", "random="),
        ("y ~ x + (1 + x || f)", "random="),
        ("y ~ as.factor(f)", r"C\(x\)"),
        ("y ~ relevel(f, 'b')", "Treatment"),
    ],
)
def test_the_habits_of_r(formula, advice):
    with pytest.raises(FormulaError, match=advice):
        fit(formula, two_lines())


def test_advice_names_no_option_that_the_caller_lacks():
    data = two_lines().assign(n=np.arange(300) % 5, id=np.arange(300) // 3)
    for call, lacking in (
        (lambda: MixtureRegressor(1, family="poisson").fit(data[["x"]], data.y), "exposure="),
        (lambda: fit_ensemble("y ~ x + (1 | id)", data), "random="),
        (lambda: MixtureRegression(data.y, data[["x"]], groups=data.id), "gate="),
    ):
        with pytest.raises(ValueError, match=r"from_formula|exog_gate") as error:
            call()
        assert lacking not in str(error.value)


def test_a_failed_fit_leaves_the_estimator_unfitted():
    data = two_lines()
    estimator = MixtureRegressor(2, effort=0.1).fit(data[["x"]], data.y)
    with pytest.raises(DataError):
        estimator.fit(data[["x"]][:4], data.y[:4])
    with pytest.raises(NotFittedError):
        estimator.predict(data[["x"]])
