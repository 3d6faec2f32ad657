"""Errors and intervals where the usual ones would be far too tight."""

import copy
import pickle

import numpy as np
import pytest
from scipy.special import expit
from support import fit, quietly, two_lines

from mixreg import select_model
from mixreg.exceptions import DataError, InferenceWarning


def test_intervals_beside_a_step_cover_and_stay_tight_far_from_it():
    where, covered, widths = np.array([0.485, 0.1]), [], []
    truth = 3 * expit(80 * (where - 0.5))
    for seed in range(120):
        rng = np.random.default_rng(seed)
        x = rng.random(120)
        y = 3 * (rng.random(120) < expit(80 * (x - 0.5))) + 0.2 * rng.normal(size=120)
        results = fit("y ~ x", {"x": x, "y": y}, 2, {"effort": 0.2})
        low, high = results.get_prediction({"x": where}).conf_int().T
        covered.append((low < truth) & (truth < high))
        widths.append(high[1] - low[1])
    assert (np.mean(covered, axis=0) > 0.88).all()
    assert np.median(widths) < 0.2


@pytest.mark.parametrize("by", ["groups", "cluster"])
def test_a_component_of_one_group_has_no_sandwich_error(by):
    rng, site = np.random.default_rng(0), np.repeat(np.arange(8), 50)
    data = {"site": site, "x": rng.normal(size=400), "y": rng.normal(9.0 * (site == 0))}
    plain = fit("y ~ x", data, gate="~ 1", groups="site" if by == "groups" else None)
    kind = ("HC0",) if by == "groups" else ("cluster", {"groups": "site"})
    robust = plain.get_robustcov_results(*kind)
    with pytest.warns(InferenceWarning, match="single group"):
        missing = robust.bse.isna()
    assert list(missing.index[missing]) == ["mean[1].Intercept", "mean[1].x", "sigma2[1]"]
    assert plain.bse.notna().all()
    with pytest.warns(InferenceWarning):
        assert robust.bootstrap(30).bse.isna().equals(missing)


def test_more_restrictions_than_clusters():
    data = two_lines().assign(site=np.arange(300) % 3)
    results = fit("y ~ x", data, 2, {"cov_type": "cluster", "cov_kwds": {"groups": "site"}})
    assert np.isfinite(results.wald_test("mean[0].x = 0.5, mean[1].x = -1").statistic)
    with pytest.raises(ValueError, match="clusters"):
        results.wald_test("mean[0].x = 0.5, mean[1].x = -1, gate[1].x = 0")


def test_other_errors_keep_the_fit(ethanol):
    with quietly():
        results = select_model("NOx ~ E", ethanol, k_components=range(1, 8)).results[2]
    assert results.get_robustcov_results("HC0").params.equals(results.params)
    direct = fit("y ~ x", two_lines(), 2, {"cov_type": "HC0"})
    assert fit("y ~ x", two_lines()).get_robustcov_results().bse.equals(direct.bse)


def test_clusters_as_people_pass_them():
    data = two_lines().assign(site=np.arange(300) % 30)
    results = fit("y ~ x", data, 2, {"effort": 1})
    expected = results.get_robustcov_results("cluster", {"groups": "site"}).bse
    for model, groups in ((copy.deepcopy(results.model), "site"), (results.model, data[["site"]])):
        assert model.fit(cov_type="cluster", cov_kwds={"groups": groups}).bse.equals(expected)
    with pytest.raises(DataError, match=r"pickled.*data\['site'\]"):
        pickle.loads(pickle.dumps(results)).get_robustcov_results("cluster", {"groups": "site"})
