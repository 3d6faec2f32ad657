"""Bad scaling, spikes, separation and limits."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from support import fit, plain_llf, quietly, two_lines

from mixreg import MixtureRegression, datasets, select_model
from mixreg._fitting.starts import starts
from mixreg.exceptions import (
    DataError,
    DataWarning,
    DegenerateFitWarning,
    LimitError,
    SelectionWarning,
)


@pytest.mark.parametrize("column", ["x", "y"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-8, 0), (1e8, 0), (1, 1e6)])
def test_units(column, scale, shift):
    data = two_lines()
    moved, clean = (
        fit("y ~ x", data.assign(**{column: data[column] * scale + shift})),
        fit("y ~ x", data),
    )
    assert moved.llf == pytest.approx(clean.llf - 300 * np.log(scale) * (column == "y"), abs=1e-5)
    assert np.isfinite(moved.bse).all()


@pytest.mark.parametrize(
    ("terms", "origin", "unit"), [("x + I(x**2) + I(x**3)", 1990, 15), ("x", 1.7e9, 3600)]
)
def test_calendar_years_and_epoch_seconds(terms, origin, unit):
    data = two_lines()
    dated = fit(f"y ~ {terms}", data.assign(x=origin + unit * data.x))
    assert dated.llf == pytest.approx(fit(f"y ~ {terms}", data).llf, abs=1e-4)
    assert dated.status == "ok"


@pytest.mark.parametrize("seed", range(4))
def test_a_truly_tight_component_is_sound(seed):
    rng = np.random.default_rng(seed)
    x = rng.random(500)
    y = np.append(2 - x[:100] + rng.normal(0, 1e-4, 100), 1 + x[100:] + rng.normal(size=400))
    results = fit("y ~ x", {"x": x, "y": y})
    assert results.status == "ok"
    assert results.covariances.min() ** 0.5 == pytest.approx(1e-4, rel=0.25)


def test_small_clusters_far_apart_are_sound():
    rng = np.random.default_rng(0)
    results = fit("y ~ x", {"x": rng.random(20), "y": rng.normal(np.arange(20) % 2 * 500)})
    assert results.status == "ok"
    assert results.covariances.max() < 3


SPIKES = {
    "a line": lambda d: d.assign(y=d.y.mask(d.index < 120, 3 * d.x)),
    "all on a line": lambda d: d.assign(y=3 * d.x),
    "zeros": lambda d: d.assign(y=d.y.mask(d.index < 90, 0)),
    "a repeated point": lambda d: d.assign(
        x=d.x.mask(d.index < 100, 1), y=d.y.mask(d.index < 100, 9)
    ),
}


@pytest.mark.parametrize("spike", SPIKES.values(), ids=SPIKES)
def test_spikes_are_reported(spike):
    data = spike(two_lines())
    with pytest.warns(DegenerateFitWarning, match=r"Component \d has collapsed") as caught:
        results = MixtureRegression.from_formula("y ~ x", data, 3).fit()
    assert [warning.filename for warning in caught] == [__file__]
    assert results.status == "degenerate"
    assert np.isfinite(results.llf)
    with pytest.warns(UserWarning, match="degenerate"):
        selection = select_model("y ~ x", data, k_components=[1, 2, 3])
    assert selection.best.status == "ok" or "ok" not in set(selection.table["status"])


def test_heaped_responses_are_never_picked_in_silence():
    data = datasets.load("geyser")
    with quietly():
        selection = select_model("duration ~ waiting", data, k_components=range(1, 7))
    assert selection.best.status == "ok"
    assert selection.best.covariances.min() > 1e-3
    start = {"start_labels": np.select([data.duration == 4, data.duration < 3], [0, 1], 2)}
    with pytest.warns(DegenerateFitWarning, match="same response"):
        spike = fit("duration ~ waiting", data, 3, start)
    assert spike.bic < selection.best.bic
    with pytest.warns(SelectionWarning, match="passes over a degenerate fit"):
        assert select_model([spike, selection.best]).best.llf == selection.best.llf


def test_the_users_floor():
    results = fit("y ~ x", SPIKES["zeros"](two_lines()), 3, min_variance=0.01)
    assert results.covariances.min() == pytest.approx(0.01)
    assert results.status == "ok"
    assert "min_variance" in " ".join(results.notes)


def test_one_gross_outlier():
    data = two_lines()
    clean = fit("y ~ x", data[1:])
    data.loc[0, "y"] = 1e6
    with pytest.warns(DataWarning, match="row 0"), pytest.warns(DegenerateFitWarning):
        results = fit("y ~ x", data, 3)
    np.testing.assert_allclose(results.mean_params[[0, 1]], clean.mean_params, atol=1e-3)


@pytest.mark.parametrize(
    ("data", "k", "message"),
    [
        (two_lines().assign(y=2.0), 2, "'y' is constant"),
        (two_lines(7), 2, "8 parameters, but there are only 7 rows"),
        *[(two_lines(), k, "positive integer") for k in (0, -1, 2.5, "2", True)],
    ],
)
def test_impossible_requests(data, k, message):
    with pytest.raises(ValueError, match=message):
        fit("y ~ x", data, k)


def test_a_separating_gate(ethanol):
    results = fit("NOx ~ E", ethanol, 4)
    assert results.status == "ok"
    assert "The gate separates" in " ".join(results.notes)
    assert results.bse.filter(regex="mean|sigma").gt(0).all()
    assert results.llf == pytest.approx(plain_llf(results))


def test_a_step_in_a_gap():
    rng = np.random.default_rng(0)
    x = np.append(rng.uniform(0, 0.45, 50), rng.uniform(0.55, 1, 50))
    data = pd.DataFrame({"x": x, "y": rng.normal(20 * (x > 0.5))})
    default, maximum = fit("y ~ x", data), fit("y ~ x", data, prior=None)
    supremum = sum(fit("y ~ x", data[i : i + 50], 1).llf for i in (0, 50))
    assert maximum.llf == pytest.approx(supremum, abs=1e-3)
    assert default.predict({"x": [0.47, 0.53]}, "weights").min(axis=None) > 0.005
    for results in default, maximum:
        assert "The gate separates" in " ".join(results.notes)
        (boundary,) = results.boundaries("x").itertuples()
        assert boundary.ci_lower < x[:50].max() < x[50:].min() < boundary.ci_upper


def test_a_level_that_a_component_hardly_sees():
    data = two_lines()
    rare = [*data.index[data.y > 3.5][:20], data.index[data.y < 1.2][0]]
    data["g"] = np.where(data.index.isin(rare), "rare", "common")
    assert "mean[0].g[T.rare]" in " ".join(fit("y ~ x + g", data, gate="~ w").notes)


def test_a_failed_start_stops_no_other(monkeypatch, straight_fit):
    usual = starts.lines
    monkeypatch.setattr(starts, "lines", lambda *arguments: usual(*arguments) * np.nan)
    assert straight_fit.model.fit().llf == pytest.approx(straight_fit.llf)


WIDE = pd.DataFrame({"y": np.arange(1e5) % 11, "x": np.arange(1e5), "id": np.arange(100_000)})


@pytest.mark.parametrize(
    "call",
    [
        lambda: fit("y ~ C(id)", WIDE),
        lambda: fit("y ~ x", WIDE, gate="~ C(id)"),
        lambda: fit("y ~ C(id % 900) * C(id % 901)", WIDE),
        lambda: fit("y ~ poly(x, 50000)", WIDE),
        lambda: fit("y ~ bs(x, df=50000)", WIDE),
        lambda: fit("y ~ x", WIDE, 10**6),
        lambda: fit("y ~ C(id % 30)", WIDE, 100),
        lambda: fit("y ~ C(id % 900)", WIDE, 50),
        lambda: select_model("y ~ x", WIDE, gate="~ C(id % 900)", k_components=range(1, 50)),
        lambda: select_model("y ~ x", WIDE, k_components=range(1, 10**9)),
        lambda: select_model([f"y ~ I(x**{i})" for i in range(200)], WIDE),
        lambda: MixtureRegression(np.ones(3), np.ones((3, 5000))),
    ],
)
def test_limits_are_checked_before_anything_large_is_allocated(call):
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match="the limit is"):
            call()
        assert tracemalloc.get_traced_memory()[1] < 2e8
    finally:
        tracemalloc.stop()


def test_later_changes_to_the_frame_do_not_reach_the_model():
    data = two_lines()
    model, before = (
        MixtureRegression.from_formula("y ~ x", data),
        fit("y ~ x", data, 2, {"effort": 1}),
    )
    data.loc[:, ["x", "y"]] = 0.0
    assert model.fit().llf == before.llf
    with pytest.raises(DataError, match="constant"):
        fit("y ~ x", data)
