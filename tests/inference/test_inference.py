import numpy as np
import pytest
import statsmodels.formula.api as smf
from statsmodels.iolib.summary2 import summary_col
from statsmodels.tools.numdiff import approx_hess3
from support import STRUCTURES, differences, fit, quietly, two_lines

from mixreg.exceptions import InferenceWarning


@pytest.mark.parametrize("covariance", STRUCTURES)
def test_errors_match_the_numerical_hessian(covariance):
    results = fit("y + y2 ~ x", two_lines(), gate="~ w", covariance=covariance)
    hessian = approx_hess3(results.params.to_numpy(), results.model.loglike, 1e-4)
    np.testing.assert_allclose(results.bse, np.sqrt(np.diag(np.linalg.inv(-hessian))), rtol=2e-4)


@pytest.mark.parametrize(
    ("cov_type", "factor"), [("nonrobust", 297 / 300), ("HC0", 1), ("cluster", 297 / 299)]
)
def test_errors_match_ols_up_to_its_small_sample_factor(cov_type, factor):
    data = two_lines()
    keywords = {"groups": np.arange(300) % 25} if cov_type == "cluster" else None
    options = {"cov_type": cov_type, "cov_kwds": keywords}
    ours, ols = fit("y ~ x + w", data, 1, options), smf.ols("y ~ x + w", data).fit(**options)
    np.testing.assert_allclose(ours.bse[:3], ols.bse * np.sqrt(factor), rtol=1e-8)


def test_the_sandwich_of_a_mixture():
    results = fit("y ~ x", two_lines(), 2, {"cov_type": "HC0"}, gate="~ w")
    scores = differences(results.model.loglikeobs, results.params.to_numpy())
    bread = np.linalg.inv(results.model.hessian(results.params))
    np.testing.assert_allclose(results.cov_params(), bread @ scores @ scores.T @ bread, atol=1e-8)


def test_hypotheses_in_words(straight_fit):
    contrast = np.array([0, 1, 0, -1, 0, 0, 0, 0])
    z = contrast @ straight_fit.params / np.sqrt(contrast @ straight_fit.cov_params() @ contrast)
    assert straight_fit.t_test("mean[0].x = mean[1].x").tvalue == pytest.approx(z)
    assert straight_fit.wald_test("mean[0].x = mean[1].x").statistic == pytest.approx(z**2)
    assert straight_fit.wald_test("mean[0].x = 0.4, mean[1].x = -15").pvalue > 0.01
    assert "coef" in str(straight_fit.t_test(contrast))
    with pytest.raises(ValueError, match="slope"):
        straight_fit.t_test("slope = 0")


def test_intervals_of_variances_stay_positive():
    results = fit("y ~ x", two_lines(6), 1)
    assert results.params["sigma2[0]"] < 2 * results.bse["sigma2[0]"]
    assert results.conf_int().loc["sigma2[0]", 0] > 0


@pytest.mark.parametrize("kind", ["rows", "parametric"])
def test_the_bootstrap_agrees_with_the_information(straight_fit, kind):
    boot = straight_fit.bootstrap(200, kind=kind)
    np.testing.assert_allclose(boot.bse, straight_fit.bse, rtol=0.25)
    assert boot.summary_frame().eval("ci_lower < coef < ci_upper").all()


def test_the_bootstrap_keeps_crossing_components_apart():
    data = two_lines(400)
    data["y"] = np.where(data.index % 2, 2, -2) * (data.x - 1) + 0.2 * data.w
    slopes = fit("y ~ x", data, gate="~ 1").bootstrap(50).samples["mean[0].x"]
    assert slopes.std() < 0.1


def test_the_delta_method(straight_fit):
    def mean(p, x):
        weight = 1 / (1 + np.exp(-p[4] - p[5] * x))
        return (1 - weight) * (p[0] + p[1] * x) + weight * (p[2] + p[3] * x)

    x = np.array([0.1, 0.45, 0.9])
    slopes = differences(lambda p: mean(p, x), straight_fit.params.to_numpy())
    frame = straight_fit.get_prediction({"x": x}).summary_frame(0.1)
    errors = np.sqrt(np.diag(slopes.T @ straight_fit.cov_params().to_numpy() @ slopes))
    np.testing.assert_allclose(frame["mean_se"], errors, rtol=1e-6)
    np.testing.assert_allclose(frame["mean_ci_upper"] - frame["mean"], 1.644854 * errors, 1e-5)
    law = straight_fit.get_distribution({"x": x})
    np.testing.assert_allclose(law.cdf(frame["obs_ci_lower"]), 0.05)


def test_a_singular_information_names_its_parameters():
    model = fit("y ~ x", two_lines(), 2, gate="~ 1", covariance="tied").model
    line = fit("y ~ x", two_lines(), 1).params.to_numpy()
    with quietly():
        twins = model.fit(start_params=[*line[:2], *line[:2], 0.0, line[2]], maxiter=0)
    with pytest.warns(InferenceWarning, match=r"gate\[1\].Intercept"):
        errors = twins.bse
    assert np.isnan(errors["gate[1].Intercept"])
    assert errors["sigma2"] > 0


def test_summary_col_accepts_results(straight_fit):
    text = str(summary_col([straight_fit, fit("y ~ x", two_lines(), 1)], stars=True))
    assert f"{straight_fit.params['mean[1].x']:.4f}***" in text
    assert f"({straight_fit.bse['gate[1].x']:.4f})" in text
