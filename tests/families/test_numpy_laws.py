"""A law in NumPy alone gives what its kernels give, and censoring wraps any law."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import log_softmax, logsumexp
from support import assert_near_truth, check_derivatives, fit, repeated_measures
from test_laws import CASES, TRUTH, components, fitted, sample

from mixreg._families import family_of
from mixreg._support.facade import unwrap
from mixreg.exceptions import DataError


@pytest.fixture
def without_kernels(monkeypatch):
    def remove(results):
        monkeypatch.setattr(type(unwrap(results).density.family), "kernels", lambda self: {})

    yield remove
    family_of.cache_clear()


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("inflated", [False, True])
def test_numpy_gives_the_fit_and_errors_of_the_kernels(case, inflated, without_kernels):
    fast = fitted(case, inflated)
    errors = fast.bse
    without_kernels(fast)
    slow = fit(
        "y ~ x", sample(case, inflated), gate="~ w", zero_inflated=inflated, **CASES[case][0]
    )
    assert slow.llf == pytest.approx(fast.llf, abs=1e-6)
    np.testing.assert_allclose([slow.params, slow.bse], [fast.params, errors], rtol=1e-4, atol=1e-5)


def test_numpy_with_weighted_groups_in_several_parts(without_kernels):
    data = repeated_measures(2500).assign(n=lambda d: 1 + d.index % 3)
    options = {"groups": "id", "gate": "~ w", "freq_weights": "n", "variance": "~ x"}
    fast = fit("y ~ x", data, 2, {"cov_type": "HC0", "effort": 0.1}, **options)
    errors = fast.bse
    without_kernels(fast)
    slow = fit("y ~ x", data, 2, {"cov_type": "HC0", "start_params": 0.9 * fast.params}, **options)
    np.testing.assert_allclose([slow.params, slow.bse], [fast.params, errors], rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize(
    "case", ["t", "gamma", "weibull", "poisson", "negative-binomial", "binomial"]
)
@pytest.mark.parametrize("kind", ["censored", "interval"])
def test_censoring_wraps_any_law(case, kind):
    data, counts = sample(case), case not in ("t", "gamma", "weibull")
    low, high = np.quantile(data.y, [0.15, 0.85], method="lower")
    if kind == "censored":
        formula = f"censored(y, left={low}, right={high}) ~ x"
        lower = np.where(data.y <= low, -np.inf, np.minimum(data.y, high))
        upper = np.where(data.y >= high, np.inf, np.maximum(data.y, low))
    else:
        formula, step = "interval(lower, upper) ~ x", 2 if counts else 0.25
        lower = np.floor(data.y / step) * step
        upper = lower + step - counts
    data = data.assign(lower=lower, upper=upper)
    results = fit(formula, data, gate="~ w", **CASES[case][0])
    logs = []
    for law in components(case, results, data):
        exact = law.pmf(data.y) if counts else law.pdf(data.y)
        with np.errstate(divide="ignore"):
            logs.append(
                np.log(np.where(lower < upper, law.cdf(upper) - law.cdf(lower - counts), exact))
            )
    weights = log_softmax(results.model.exog_gate @ results.gate_params.to_numpy(), axis=1)
    rows = logsumexp(weights.T + logs, axis=0)
    assert results.llf == pytest.approx(rows.sum(), abs=1e-6)
    np.testing.assert_allclose(results.logpdf(data), rows, atol=1e-7)
    check_derivatives(results)
    assert_near_truth(results, TRUTH)
    residuals = results.plot_diagnostics("x").axes[0].collections[0].get_offsets()[:, 1]
    assert stats.kstest(residuals, "norm").pvalue > 0.001


def test_an_interval_outside_the_laws_range():
    data = sample("gamma").assign(y=lambda d: d.y * (d.index != 5))
    with pytest.raises(DataError, match="row 5"):
        fit("censored(y, left=0) ~ x", data, family="gamma")
