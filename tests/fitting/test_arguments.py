"""An argument has its effect, or the call says that it has none."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support import fit, quietly, repeated_measures, two_lines

from mixreg import MixtureRegression, datasets, select_model
from mixreg.exceptions import ArgumentWarning, DataError, DataWarning, LimitError


def test_em_converges_at_ems_pace():
    data = datasets.load("tonedata")
    em, newton = (
        fit("tuned ~ stretchratio", data, 2, {"method": m, "effort": 0.1}) for m in ("em", "newton")
    )
    assert em.llf == pytest.approx(newton.llf, abs=1e-5)
    assert len(em.llf_history) > 1.5 * len(newton.llf_history)
    em, newton = (em.model.fit(method=method).llf_history for method in ("em", "newton"))
    assert len(em) > len(newton)


@pytest.mark.parametrize("maxiter", [0, 1, 5, 12])
@pytest.mark.parametrize("columns", [2, 45])
@pytest.mark.parametrize("method", ["newton", "em"])
def test_maxiter_bounds_every_kind_of_step(columns, maxiter, method):
    rng = np.random.default_rng(0)
    model = MixtureRegression(rng.normal(size=600), rng.normal(size=(600, columns)), 3)
    with quietly():
        results = model.fit(maxiter=maxiter, effort=0.1, method=method)
    assert len(results.llf_history) <= maxiter + 1


def test_arguments_without_effect_warn(straight_fit):
    with pytest.warns(ArgumentWarning, match="method, effort"):
        assert select_model([straight_fit], effort=3, method="em").best.llf == straight_fit.llf
    with pytest.warns(ArgumentWarning, match="effort"):
        straight_fit.model.fit(start_params=straight_fit.params, effort=3)


def test_weights_that_new_rows_do_not_bring():
    data = repeated_measures()
    results = fit("y ~ x", data, gate="~ w", groups="id", freq_weights=1 + data.index % 3)
    with pytest.warns(DataWarning, match="freq_weights"):
        results.posterior(data)


def test_fits_compare_only_on_the_same_groups():
    data = two_lines(120).assign(a=np.arange(120) // 4, b=np.arange(120) % 30)
    a, b, renamed = (fit("y ~ x", data, 1, gate="~ 1", groups=g) for g in ("a", "b", -data.a))
    assert len(select_model([a, renamed]).table) == 2
    with pytest.raises(DataError, match="different groups"):
        select_model([a, b])


def test_shares_of_groups_are_not_shares_of_rows():
    subject = np.repeat(np.arange(100), np.where(np.arange(100) < 50, 2, 18))
    y = np.random.default_rng(0).normal(10.0 * (subject >= 50))
    results = fit("y ~ 1", {"y": y, "id": subject}, groups="id")
    np.testing.assert_allclose([results.group_shares, results.shares], [[0.5, 0.5], [0.1, 0.9]])
    assert "Component 0 (50.0% of groups)" in str(results.summary())


@pytest.mark.parametrize("convert", [lambda y: y, np.asarray, list])
def test_select_model_takes_no_arrays(convert):
    data = two_lines(3000)
    with pytest.raises(TypeError, match="formulas or fits"):
        select_model(convert(data.y), data[["x"]])


def test_huge_weights_are_not_expanded():
    selection = select_model("y ~ x", two_lines().assign(n=10**6), freq_weights="n", k_components=2)
    for call in (lambda: selection.best.bootstrap(kind="parametric"), lambda: selection.lr_test(1)):
        with pytest.raises(LimitError, match="repeated rows"):
            call()
    assert selection.best.bootstrap(5).bse.notna().all()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinities")
def test_all_cores_means_those_that_the_process_may_use():
    script = (
        "import os\n"
        "os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])\n"
        "from mixreg._support.parallel import thread_count\n"
        "print(thread_count(-1))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "1"
