"""The likelihood and its derivatives against plain computations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp, softmax
from support import STRUCTURES, check_derivatives, fit, plain_llf, plain_terms, quietly, two_lines

from mixreg import MixtureRegression, datasets

seeds = st.integers(0, 10_000)
structures = st.sampled_from(STRUCTURES)
responses = st.sampled_from(["y", "y + y2", "y + y2 + w"])


@given(seeds, structures, responses, st.integers(1, 4), st.integers(80, 200))
def test_llf_and_posteriors_equal_a_plain_density(seed, covariance, response, k, n):
    with quietly():
        results = fit(f"{response} ~ x", two_lines(n, seed), k, covariance=covariance)
    joint = np.add(*plain_terms(results))
    rows = logsumexp(joint, axis=1)
    assert results.llf == pytest.approx(rows.sum(), abs=1e-7)
    assert results.model.loglike(results.params) == pytest.approx(rows.sum(), abs=1e-7)
    np.testing.assert_allclose(results.model.loglikeobs(results.params), rows, atol=1e-7)
    np.testing.assert_allclose(results.logpdf(), rows, atol=1e-7)
    np.testing.assert_allclose(results.posterior(), softmax(joint, axis=1), atol=1e-7)
    np.testing.assert_allclose(results.predict(which="weights").sum(axis=1), 1)
    assert results.dim == len(results.params)
    certainty = np.log(softmax(joint, axis=1).max(axis=1)).sum()
    assert results.icl == pytest.approx(results.bic - 2 * certainty)


@pytest.mark.parametrize("covariance", STRUCTURES)
@pytest.mark.parametrize("response", ["y", "y + y2", "y + y2 + w"])
def test_score_and_hessian(covariance, response):
    check_derivatives(fit(f"{response} ~ x", two_lines(150), covariance=covariance))


@given(seeds, structures, st.integers(2, 3))
def test_score_and_hessian_with_any_data(seed, covariance, k):
    data = two_lines(200, seed)
    with quietly():
        results = fit("y + y2 ~ x", data, k, {"maxiter": 2}, gate="~ w", covariance=covariance)
    check_derivatives(results, seed)


@given(seeds, structures, responses, st.integers(2, 3))
def test_em_never_lowers_the_likelihood(seed, covariance, response, k):
    options = {"method": "em", "init": "lines", "seed": seed, "maxiter": 40}
    with quietly():
        results = fit(f"{response} ~ x", two_lines(120, seed), k, options, covariance=covariance)
    assert len(results.llf_history) > 1
    assert np.diff(results.llf_history).min() > -1e-8
    assert results.llf_history[-1] == pytest.approx(results.llf)


def test_llf_is_accurate_on_many_rows():
    results = MixtureRegression.from_formula("y ~ x", datasets.simulate("curved", 70_001), 3).fit()
    assert results.llf == pytest.approx(plain_llf(results), rel=1e-12)


def test_parameters_are_checked(straight_fit):
    model, params = straight_fit.model, straight_fit.params
    assert model.loglike(params[::-1]) == pytest.approx(straight_fit.llf)
    with pytest.raises(ValueError, match="8 finite numbers"):
        model.loglike(params.to_numpy()[1:])
    params["sigma2[0]"] = -1
    with pytest.raises(ValueError, match="positive"):
        model.loglike(params)
