"""Intervals stay in their range, and tests claim no more than the data give."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from support import fit, quietly, two_lines

from mixreg import summary_wide
from mixreg.exceptions import InferenceWarning


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("which", ["mean", "component_means"])
def test_an_interval_is_built_on_the_links_scale(family, which):
    rng = np.random.default_rng(0)
    x = rng.normal(size=600)  # so many that the likelihood is all but quadratic
    y = 1 * (2 * x + rng.logistic(size=600) > 0)
    ours = fit("y ~ x", {"x": x, "y": y}, 1, family=family).get_prediction(which=which)
    law = sm.families.Binomial() if family == "binomial" else sm.families.Poisson()
    theirs = sm.GLM(y, sm.add_constant(x), law).fit(tol=1e-12).get_prediction()
    np.testing.assert_allclose(ours.conf_int().reshape(-1, 2), theirs.conf_int(), rtol=1e-5)


def test_a_mixtures_interval_stays_under_its_trials():
    rng = np.random.default_rng(0)
    x = rng.normal(size=80)
    y = rng.binomial(9, 1 / (1 + np.exp(-2 * x - 3 * (np.arange(80) % 2))))
    results = fit("y ~ x", {"x": x, "y": y, "n": 9}, family="binomial", trials="n", gate="~ 1")
    for which in ("mean", "component_means"):
        ends = results.get_prediction({"x": np.arange(-9, 9), "n": 9}, which).conf_int()
        assert 0 <= ends.min() < 0.01 < 8.99 < ends.max() <= 9


def test_few_clusters_are_counted_warned_of_and_get_no_stars():
    data = two_lines().assign(few=np.arange(300) % 4, many=np.arange(300) % 50)
    results = fit("y ~ w", data, 1)
    few, many = (results.get_robustcov_results("cluster", {"groups": g}) for g in ("few", "many"))
    with pytest.warns(InferenceWarning, match="4 clusters"):
        few.conf_int()
    assert "No. Clusters: 50" in " ".join(str(many.summary()).split())
    for own, starred in ((few, False), (many, True)):
        assert ("*" in str(summary_wide(own, stars=True).tables[0].as_text())) == starred


def test_a_coefficient_on_two_rows_gets_no_stars():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=200), "g": ["b"] * 2 + ["a"] * 198})
    data["y"] = data.x + 6 * (np.arange(200) % 2) + 1.5 * (data.g == "b") + rng.normal(0, 0.3, 200)
    with quietly():
        results = fit("y ~ x + g", data, gate="~ 1").relabel([1, 0])
    table = summary_wide(results, model_names=np.array(["one"]), stars=[0.01, 0.1])
    lines = {line[0]: line for line in str(table).splitlines() if line}
    assert "*" not in lines["g"]
    assert lines["x"].count("*") == 4
    assert "* p < 0.1, ** p < 0.01." in str(table)
