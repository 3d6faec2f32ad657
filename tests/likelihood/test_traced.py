"""Laws that are traced and compiled, against the same laws by differences in NumPy."""

from copy import copy
from itertools import product

import numpy as np
import pytest
from conformance.catalogue import Case
from numpy.testing import assert_allclose
from scipy import special
from support import quietly

from mixreg._families import FAMILIES
from mixreg._families.durations import Lognormal
from mixreg._fitting.engine import tracing
from mixreg._fitting.engine.engine import Engine
from mixreg._likelihood.buffers import HESSIAN, LLF, MOMENTS, SCORES
from mixreg._support.parallel import WorkerPool

TAILS = [("censored",), ("interval",), ("truncated", "interval"), ("survival",), ("hurdle",)]
OTHERS = [(), ("variance",), ("random", "offset"), ("partial",), ("groups",), ("transition",)]
OTHERS += [("zero_inflated", "offset"), ("zeros",), ("zeros", "random")]
TAILS += [("hurdle", "groups")]
WITHOUT_TAILS = "skew-normal", "skew-t", "inverse-gaussian"


def rows_of(case, **changes):
    return case.model(case.data(), **changes)._core.setup.tiled(WorkerPool())


def assert_numpy_agrees(rows):
    in_numpy = copy(rows)
    in_numpy.traced = None
    compiled, plain = (Engine(each, 2, WorkerPool()) for each in (rows, in_numpy))
    layout = compiled.layout
    theta = layout.start + np.random.default_rng(0).normal(0, 0.3, (1, 2, layout.width))
    (theta,) = compiled.new_batch(theta, np.array(-9.0)).theta
    assert_allclose(compiled.sums(theta, LLF).llf, plain.sums(theta, LLF).llf, rtol=1e-8)
    for level in SCORES | MOMENTS, HESSIAN:
        ours, theirs = (engine.derivatives(theta, level)[2] for engine in (compiled, plain))
        for name in "gradient", "metric", "information":
            expected = getattr(theirs, name)
            assert_allclose(getattr(ours, name), expected, atol=1e-4 * np.abs(expected).max())


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "tweedie"])
def test_each_law_is_compiled_under_each_feature_and_numpy_agrees(family):
    is_elliptical = family in ("gaussian", "t")
    for features in OTHERS + TAILS * (family not in WITHOUT_TAILS):
        case = Case(family, features)
        if case.is_taken() and not (is_elliptical and case.has("partial")):
            rows = rows_of(case)
            assert (rows.traced is None) == bool(rows.family.kernels()), case
            if rows.traced is not None:
                assert_numpy_agrees(rows)


@pytest.mark.parametrize(
    ("family", "link"),
    [*product(["binomial"], ["probit", "cloglog"]), ("ordinal", "probit"), ("gamma", "inverse")],
)
def test_other_links_and_two_random_effects(family, link):
    assert_numpy_agrees(rows_of(Case(family, ("random",), link=link), random="~ 1 + z"))


def test_a_law_with_a_function_that_cannot_be_traced_fits_in_numpy(monkeypatch):
    case = Case("lognormal", ("censored",))
    compiled = case.model(case.data()).fit(effort=0.2)

    def log_tail(self, z, upper):
        return np.log(special.erfc((z if upper else -z) / np.sqrt(2)) / 2)

    monkeypatch.setattr(Lognormal, "standard_log_tail", log_tail)
    assert rows_of(case).traced is None
    assert_allclose(case.model(case.data()).fit(effort=0.2).params, compiled.params, atol=1e-4)


def test_rows_too_many_for_the_tapes_columns_stay_in_numpy(monkeypatch):
    monkeypatch.setattr(tracing, "_MOST_CELLS", 1000)
    assert rows_of(Case("weibull")).traced is None


@pytest.mark.parametrize("family", ["negative-binomial-1", "poisson", "gaussian", "t", "beta"])
def test_a_truncated_component_that_runs_off_gains_nothing_from_rounding(family):
    case = Case(family, ("truncated",), "far bound")
    data = case.data()
    with quietly():
        results = case.model(data, prior=None).fit(effort=0.2)
    assert_allclose(results.llf, results.logpdf(data).sum(), rtol=1e-7)
