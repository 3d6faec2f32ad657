"""Fits to a Dask frame, on a cluster of two processes, against the same fits in memory."""

import gc
import os
import signal
import time
from itertools import pairwise

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from support import fit, quietly, repeated_measures, two_lines

import mixreg
from mixreg import MixtureRegression, select_model
from mixreg._fitting.search.settings import SearchSettings
from mixreg._likelihood.buffers import SCORES
from mixreg._rows.dask import rows as remote_rows
from mixreg._support.facade import unwrap
from mixreg._support.parallel import Workers
from mixreg.exceptions import DataError, DataWarning, FormulaError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def client():
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **local) as cluster, Client(cluster) as client:
        yield client


def spread(data, count=4):
    """In partitions of which the first and one in the middle are empty."""
    cuts = np.linspace(0, len(data), count + 1).astype(int)
    cuts = [0, *cuts[:2], *cuts[1:]]
    parts = [data.iloc[a:b] for a, b in pairwise(cuts)]
    return dd.from_map(lambda i: parts[i], range(len(parts)), meta=data.iloc[:0])


def awkward(n, order):
    """Missing values, and a level that only the last few rows have."""
    data = two_lines(n).assign(count=np.arange(n) % 3, site=np.arange(n) % 40)
    data = data.sort_values(order, ignore_index=True) if order else data
    data.loc[::37, "x"], data.loc[5::91, "y"] = np.nan, np.nan
    data.loc[n - 40 :, "f"] = "z"
    return data


def assert_same(remote, local):
    assert (remote.nobs, remote.n_dropped, remote.status) == (local.nobs, local.n_dropped, "ok")
    assert remote.llf == pytest.approx(local.llf, abs=1e-5)
    assert remote.bic == pytest.approx(local.bic, abs=1e-4)
    assert remote.entropy == pytest.approx(local.entropy, abs=1e-5)
    assert list(remote.params.index) == list(local.params.index)
    assert ((remote.params - local.params) / local.bse).abs().max() < 1e-2
    np.testing.assert_allclose(remote.bse, local.bse, rtol=1e-3)
    assert unwrap(remote).statistics.fingerprint == unwrap(local).statistics.fingerprint


@pytest.mark.parametrize(("n", "order"), [(900, "y"), (70_000, None), (70_000, "x")])
def test_the_fit_equals_that_in_memory(client, n, order):
    data, formula = awkward(n, order), "y ~ poly(x, 2) + f"
    options = {"gate": "~ standardize(w, ddof=1) + center(np.exp(center(x)))"}
    remote, local = (fit(formula, own, **options) for own in (spread(data), data))
    assert_same(remote, local)
    for kind in (("HC0",), ("cluster", {"groups": "site"})):
        assert_same(remote.get_robustcov_results(*kind), local.get_robustcov_results(*kind))
    for asked in ({}, {"at": "mean"}, {"which": "var"}, {"which": "weights", "at": {"w": 1.0}}):
        ours, theirs = (own.get_margeff(**asked).summary_frame() for own in (remote, local))
        np.testing.assert_allclose(ours.iloc[:, :2], theirs.iloc[:, :2], rtol=2e-3, atol=1e-5)
    assert remote.model.loglike(local.params) == pytest.approx(local.llf, abs=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y + y2 ~ x", "family": "t", "df": 6, "freq_weights": "count"},
        {"formula": "y ~ x", "shared": "~ w", "sample_weight": "site", "gate_penalty": 5.0},
        {"formula": "np.round(y**2) ~ x", "family": "poisson", "zero_inflated": True, "k": 1},
        {"formula": "censored(y, left=1.2) ~ x", "offset": "y2"},
        {"formula": "y ~ x", "variance": "~ x", "noise": 50.0, "k": 1},
    ],
)
def test_options(client, options):
    data = awkward(70_000, "w")
    with quietly():
        assert_same(*(fit(data=own, gate="~ w", **options) for own in (spread(data, 3), data)))


@pytest.mark.parametrize(("subjects", "random"), [(100, None), (15_000, "~ 1")])
def test_groups_must_lie_within_a_partition(client, subjects, random):
    data, options = repeated_measures(subjects), {"groups": "id", "gate": "~ w", "random": random}
    data["y"] += np.sin(data["id"]) * 0.3 * bool(random)
    with pytest.raises(DataError, match=r"lies in \d partitions.*shuffle\(on='id'\)"):
        fit("y ~ x", spread(data), **options)
    frame = spread(data).shuffle(on="id").persist()
    remote, local = (fit("y ~ x", own, **options) for own in (frame, data))
    assert_same(remote, local)
    assert_same(remote.get_robustcov_results("HC0"), local.get_robustcov_results("HC0"))
    assert remote.n_groups == subjects
    posterior = remote.posterior(by_group=True).compute().sort_index()
    np.testing.assert_allclose(posterior, local.posterior(by_group=True).sort_index(), atol=1e-4)


def passes(results):
    return unwrap(results).source.setup.rows().passes


def test_a_selection_shares_its_passes(client):
    data = mixreg.datasets.simulate("curved", 60_000)
    options = {"k_components": [1, 2, 3], "effort": 0.1}
    with quietly():
        remote, local = (select_model("y ~ x", own, **options) for own in (spread(data), data))
        alone = [fit("y ~ x", spread(data), k, {"effort": 0.1}) for k in (1, 2, 3)]
    np.testing.assert_allclose(remote.table["llf"], local.table["llf"], atol=1e-3)
    assert passes(remote.best) < 0.8 * sum(map(passes, alone))


def test_designs_that_do_not_fit_are_rebuilt(client, monkeypatch):
    frame = spread(awkward(900, "y"))
    kept = fit("y ~ x", frame)
    monkeypatch.setattr(remote_rows, "_KEPT_SHARE", 0.0)
    assert fit("y ~ x", frame).params.equals(kept.params)


def test_output_is_lazy_for_any_model(client, tmp_path):
    data = awkward(900, None)
    frame, local = spread(data), fit("y ~ x + f", data, gate="~ w")
    local.save(tmp_path / "model.json")
    average = select_model("y ~ x", data, k_components=[2], effort=0.1).average()
    for model in (local, local.density, mixreg.load(tmp_path / "model.json"), average):
        for method in ("predict", "logpdf", "posterior")[: 2 if model is average else 3]:
            lazy = getattr(model, method)(frame)
            assert isinstance(lazy, dd.Series | dd.DataFrame)
            np.testing.assert_allclose(lazy.compute(), getattr(model, method)(data))
    remote = fit("y ~ x + f", frame, gate="~ w")
    assert remote.fittedvalues.compute().index.equals(local.fittedvalues.index)
    assert remote.logpdf().sum().compute() == pytest.approx(local.llf)
    assert "A random sample: " in remote.plot_diagnostics().get_supxlabel()
    with pytest.raises(DataError, match="no column 'w'"):
        local.predict(frame[["x", "f"]])


@pytest.mark.parametrize(
    ("column", "value", "options"),
    [
        ("x", np.inf, {}),
        ("x", np.nan, {"missing": "raise"}),
        ("x", -1.0, {"formula": "y ~ center(np.log(x))"}),
        ("y", 2.5, {"family": "poisson"}),
        ("w", -3.0, {"sample_weight": "w"}),
    ],
)
def test_bad_input_in_a_late_partition_gets_the_same_error(client, column, value, options):
    data = two_lines(70_000).assign(y=lambda d: d.y.abs().round(), w=1.0)
    data.loc[69_000, column] = value
    messages = []
    for own in (data, spread(data)):
        with pytest.raises(DataError, match="69000") as error:
            fit(data=own, **{"formula": "y ~ x"} | options)
        messages.append(str(error.value))
    assert messages[0] == messages[1]


def test_a_gross_outlier_is_named(client):
    data = two_lines(60_000)
    data.loc[59_000, "y"] = 1e4
    with pytest.warns(DataWarning, match="row 59000"):
        fit("y ~ x", spread(data), 1)


def test_what_needs_rows_in_memory_is_refused_by_name(client):
    data = two_lines()
    frame = spread(data)
    results = fit("y ~ x", frame)
    for name, call in {
        "bootstrap": results.bootstrap,
        "endog": lambda: results.model.endog,
        "Without data=, get_distribution": results.get_distribution,
        "profile": results.profile,
        "fit_constrained": lambda: results.model.fit_constrained("mean[0].x = 0"),
        "method='em'": lambda: results.model.fit(method="em"),
        "freq_weights as values": lambda: fit("y ~ x", frame, freq_weights=np.ones(300)),
        "subset": lambda: fit("y ~ x", frame, subset=data.x > 1),
        "partition": lambda: fit("y ~ x", frame, partition="w"),
        "criterion='cv'": lambda: select_model("y ~ x", frame, criterion="cv"),
        "lasso": lambda: select_model("y ~ x", frame, terms="lasso"),
    }.items():
        with pytest.raises(ValueError, match=f"{name}.*stay on the workers"):
            call()
    for call in (results.get_distribution, lambda own: mixreg.fit_ensemble("y ~ x", own)):
        with pytest.raises(TypeError, match="never collected"):
            call(frame)
    with pytest.raises(TypeError, match="never collected"):
        MixtureRegression(frame["y"], frame[["x"]])
    with pytest.raises(FormulaError, match="depends on the other rows"):
        fit("y ~ I(x - x.mean())", frame)


def before_pass(monkeypatch, number, action):
    usual = remote_rows.RemoteRows._pass

    def disturbed(self, functions):
        if self.passes == number:
            action()
        return usual(self, functions)

    monkeypatch.setattr(remote_rows.RemoteRows, "_pass", disturbed)


def test_ctrl_c_leaves_nothing_on_the_cluster(client, monkeypatch, capsys):
    def interrupt():
        held.update(client.cluster.scheduler.tasks)
        raise KeyboardInterrupt

    gc.collect()
    frame, held = spread(two_lines(60_000)), set()
    before_pass(monkeypatch, 2, interrupt)
    with pytest.raises(KeyboardInterrupt) as still_referenced:
        select_model("y ~ x", frame, k_components=[1, 2, 3], effort=0.1, progress=True)
    deadline = time.monotonic() + 30
    while held & set(client.cluster.scheduler.tasks) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert held
    assert not held & set(client.cluster.scheduler.tasks), still_referenced
    assert "Passes over the rows: 2" in capsys.readouterr().err


def test_a_worker_that_is_killed_changes_nothing(client, monkeypatch):
    frame = spread(two_lines(60_000))
    expected, victim = fit("y ~ x", frame), next(iter(client.run(os.getpid).values()))
    before_pass(monkeypatch, 3, lambda: os.kill(victim, signal.SIGKILL))
    found = fit("y ~ x", frame)
    client.wait_for_workers(2)
    assert victim not in client.run(os.getpid).values()
    pd.testing.assert_frame_equal(found.summary_frame(), expected.summary_frame(), check_exact=True)


def test_a_subsample_stands_for_all_rows_wherever_they_are(client):
    data = two_lines(70_000).assign(times=lambda rows: 1 + rows.index % 3)
    ratios = []
    for rows in data, spread(data):
        setup = unwrap(MixtureRegression.from_formula("y ~ x", rows, freq_weights="times")).setup
        with setup.problem(SearchSettings(0), Workers(1, False), None) as problem:
            searched = problem.to_search()
            ratios.append(searched.data.stands_for)
            assert ratios[-1] * searched.data.sample.counts.sum() == pytest.approx(data.times.sum())
            # Each engine counts rows as the rule that judges it does.
            for each in problem, searched:
                theta = each.engine(1).layout.start[None]
                counted = each.engine(1).at_hand(each.engine(1).sums(theta, SCORES).rows)
                assert counted.sum() == pytest.approx(each.rule.data.sample.counts.sum())
    assert ratios[0] == pytest.approx(ratios[1], rel=0.05)
