"""Weights that are piecewise logistic, against exhaustive search and plain NumPy."""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import expit, logsumexp
from support import differences, fit, quietly

import mixreg
from mixreg import MixtureRegression, select_model
from mixreg._fitting.partition.partitions import Partitioner
from mixreg._support.parallel import WorkerPool
from mixreg.exceptions import DataError

PLANE = {"gate": "~ 1", "partition": ["r", "c"]}


def image(rows=27, columns=34, seed=0):
    """A slanted border, across which both the level and the slope in x change."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(np.indices((rows, columns)).reshape(2, -1).T, columns=["r", "c"])
    label, x = (data.r > 6 + 0.4 * data.c).astype(int), rng.normal(size=len(data))
    return data.assign(x=x, label=label, y=rng.normal(label * (1.5 + x)))


def best_by_exhaustion(positions, densities, price):
    """The best llf less the cells' price, over every recursive halving of the box."""

    @cache
    def best(low, high):
        inside = ((positions >= low) & (positions < high)).all(axis=1)
        if not inside.any():
            return 0.0
        own = densities[inside]
        found = minimize_scalar(lambda p: -np.log(own @ [p, 1 - p]).sum(), bounds=(0, 1))
        values = [-found.fun - price]
        for axis in np.flatnonzero(np.ptp(positions[inside], axis=0)):
            middle = (low[axis] + high[axis]) / 2
            cut = [(*end[:axis], middle, *end[axis + 1 :]) for end in (high, low)]
            values.append(best(low, cut[0]) + best(cut[1], high))
        return max(values)

    return best(tuple(positions.min(axis=0)), tuple(positions.max(axis=0) + 1e-9))


@settings(max_examples=25)
@given(st.integers(0, 10**6), st.integers(1, 3), st.booleans())
def test_the_partition_is_the_best_of_all(seed, axes, on_grid):
    rng = np.random.default_rng(seed)
    size = 60 if on_grid else 24
    positions = rng.integers(0, 6, (size, axes)) * 1.0 if on_grid else rng.random((size, axes))
    label = np.sin(positions / positions.max() @ rng.normal(0, 4, axes)) > 0
    densities = stats.norm.pdf(rng.normal(4.0 * label)[:, None], [0, 4])
    box = np.array([positions.min(axis=0), positions.max(axis=0)])
    ones = np.ones((size, 1))
    search = Partitioner(ones, ones[:, 0], positions, box, 2, np.zeros((0, 0)), WorkerPool())
    search.set_densities(densities)
    tree, gates = search.best()
    second = expit(gates[tree.locate(positions), 1, 0])
    value = np.log(densities[:, 0] * (1 - second) + densities[:, 1] * second).sum()
    expected = best_by_exhaustion(positions, densities, search.price)
    assert value - search.price * len(gates) == pytest.approx(expected, abs=0.02 * len(gates))


@pytest.fixture(scope="module")
def constant():
    return fit("y ~ x", image(), **PLANE)


def test_llf_and_dim_follow_from_the_tables():
    data = image()
    results = fit("y ~ x", data, gate="~ x", partition=["r", "c"])
    cells, second = results.cells, np.full(len(data), np.nan)
    for cell in cells.to_dict("records"):
        inside = np.all([data[n].between(cell[f"{n}_lower"], cell[f"{n}_upper"]) for n in "rc"], 0)
        second[inside] = expit(cell["gate[1].Intercept"] + cell["gate[1].x"] * data.x[inside])
    means = results.model.exog @ results.mean_params.to_numpy()
    logs = stats.norm.logpdf(data[["y"]], means, results.covariances.ravel() ** 0.5)
    plain = logsumexp(logs, axis=1, b=np.column_stack([1 - second, second])).sum()
    assert results.llf == pytest.approx(plain)
    assert results.model.loglike(results.params) == pytest.approx(plain)
    assert len(cells) > 1
    assert (results.dim, cells["rows"].sum()) == (6 + 2 * len(cells), len(data))


def test_cells_label_far_better_and_a_tilted_one_needs_no_cut(constant):
    data = image()
    tilted = fit("y ~ x", data, gate="~ r + c", partition=["r", "c"])
    plain, cut, best = (
        (own.posterior().idxmax(axis=1) != data.label).mean()
        for own in (fit("y ~ x", data, gate="~ 1"), constant, tilted)
    )
    assert best < cut < plain / 3
    assert len(tilted.cells) == 1


def test_where_position_tells_nothing_the_fit_is_the_plain_one():
    data = image().assign(y=lambda d: np.random.default_rng(1).normal(4.0 * (d.x > 0.3)))
    results, plain = fit("y ~ 1", data, **PLANE), fit("y ~ 1", data, gate="~ 1")
    assert (len(results.cells), results.dim) == (1, plain.dim)
    pd.testing.assert_frame_equal(results.summary_frame(), plain.summary_frame(), rtol=1e-4)


def test_errors_allow_for_the_gates_of_the_cells():
    t = np.arange(1200)
    rng = np.random.default_rng(0)
    y = rng.normal(3.0 * (rng.random(1200) < np.where(t < 600, 0.2, 0.75)))
    data = pd.DataFrame({"t": t, "y": y, "late": t >= 600})
    results, known = fit("y ~ 1", data, partition="t"), fit("y ~ 1", data, gate="~ late")
    assert results.cells["t_lower"].tolist() == [0, 599.5]
    assert results.llf == pytest.approx(known.llf, abs=1e-3)
    for kind in ("nonrobust", "HC0"):
        ours, theirs = (own.get_robustcov_results(kind).bse for own in (results, known))
        np.testing.assert_allclose(ours, theirs[ours.index], rtol=5e-3)
    np.testing.assert_allclose(results.bootstrap(60).bse, results.bse, rtol=0.35)
    np.testing.assert_allclose(
        differences(results.model.loglike, results.params.to_numpy()), 0, atol=0.1
    )


def test_row_order_and_arrays_change_nothing(constant):
    data = image().sample(frac=1, random_state=0)
    assert fit("y ~ x", data, **PLANE).llf == pytest.approx(constant.llf, abs=1e-3)
    exog = data[["x"]].assign(const=1.0)
    model = MixtureRegression(data.y, exog, exog_gate=exog[["const"]], partition=data[["r", "c"]])
    results = model.fit(effort=0.3, n_jobs=2)
    assert results.llf == pytest.approx(constant.llf, abs=1e-3)
    np.testing.assert_allclose(
        results.predict(data.assign(const=1)), constant.predict(data), atol=1e-2
    )
    assert constant.model.fit(start_params=constant.params).llf == pytest.approx(
        constant.llf, abs=1e-3
    )


def test_new_places_saving_and_relabelling(constant, tmp_path):
    new = pd.DataFrame({"r": [0, -50, 26, 99, np.nan], "c": [33, 80, 0, -9, 1], "x": 0.0})
    weights = constant.predict(new, "weights").to_numpy()
    np.testing.assert_array_equal(weights[[0, 2]], weights[[1, 3]])
    assert weights[0, 0] > 0.9 > 0.1 > weights[2, 0]
    assert np.isnan(weights[4]).all()
    constant.save(tmp_path / "model.json")
    loaded = mixreg.load(tmp_path / "model.json")
    assert str(loaded.summary()) == str(constant.summary())
    assert f"Cells: {len(constant.cells)} " in " ".join(str(loaded.summary()).split())
    pd.testing.assert_frame_equal(loaded.cells, constant.cells)
    for own in (constant, loaded):
        swapped = own.relabel([1, 0])
        np.testing.assert_allclose(swapped.predict(new, "weights"), weights[:, ::-1])
        np.testing.assert_allclose(swapped.bse.sort_values(), constant.bse.sort_values(), rtol=1e-6)


def test_what_rests_on_the_weights_has_no_error(constant):
    assert np.isnan(constant.get_prediction(which="weights").se_mean).all()
    assert np.isnan(constant.get_margeff().margeff_se).all()
    slopes = constant.get_margeff("component_means").summary_frame().loc["x"]
    np.testing.assert_allclose(
        slopes["std_err"], constant.bse[["mean[0].x", "mean[1].x"]], rtol=1e-5
    )
    with pytest.raises(ValueError, match="plot_map"):
        constant.boundaries("x")


def test_selection_counts_every_cell():
    options = {"k_components": [1, 2, 3], "effort": 0.1, "penalty_shape": "theorem", "cv_folds": 2}
    with quietly():
        selection = select_model("y ~ x", image(), **options, **PLANE)
        selection.best_by("cv")
    assert selection.best.k_components == 2
    assert selection.table["dim"].tolist() == [own.dim for own in selection.results]
    assert selection.table["cv"][1] < selection.table["cv"][0] - 100


@pytest.mark.parametrize(
    ("change", "partition", "message"),
    [
        (lambda d: d, ["r", "depth"], "no column 'depth'"),
        (lambda d: d.assign(c=d.c.mask(d.index == 5)), ["r", "c"], "'c' is missing .* rows: 5"),
        (
            lambda d: d.assign(c=np.where(d.c > 3, "east", "west")),
            ["r", "c"],
            "'c' must hold numbers",
        ),
        (lambda d: d.assign(c=1), ["r", "c"], "'c' is constant"),
        (lambda d: d, ["r", "c", "x", "label"], "one to three .*'label'"),
    ],
)
def test_bad_coordinates_are_named(change, partition, message):
    with pytest.raises(DataError, match=message):
        MixtureRegression.from_formula("y ~ x", change(image()), partition=partition)


@pytest.mark.parametrize("partition", [["r"], ["r", "c"], ["r", "x"], ["r", "c", "x"]])
def test_maps_show_the_cells(partition):
    results = fit("y ~ 1", image(), partition=partition)
    for which in ("labels", "weights"):
        ax = results.plot_map(which).axes[0]
        assert ax.get_xlabel() == "r"
        if len(partition) == 2:
            assert len(ax.collections[-1].get_paths()) == len(results.cells)
    plt.close("all")


def test_a_copy_of_a_component_is_no_class():
    rng, data = np.random.default_rng(0), image(40, 40)
    data["y"] = rng.normal(3.0 * data.r.between(12, 26))  # one band, with a border on each side
    options = {"gate": "~ r", "partition": ["r", "c"], "k_components": [2, 3], "effort": 0.3}
    selection = select_model("y ~ 1", data, **options)
    assert selection.best.k_components == 2
    assert "repeats another component" in selection.results[1].notes[0]
