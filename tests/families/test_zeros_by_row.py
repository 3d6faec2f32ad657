"""Zero inflation and hurdles in panels."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logsumexp
from support import fit, quietly

from mixreg import select_model


def panel(seed=0):
    rng = np.random.default_rng(seed)
    who, (x, z) = np.repeat(np.arange(50), 5), rng.normal(size=(2, 250))
    counts = rng.poisson(np.exp(1 + 0.3 * x + 0.6 * rng.normal(size=50)[who]))
    return pd.DataFrame({"id": who, "x": x, "z": z, "y": counts * (rng.random(250) > expit(z - 1))})


@pytest.mark.parametrize("kind", ["zero_inflated", "hurdle"])
def test_with_a_random_intercept_llf_is_a_plain_quadrature(kind):
    data = panel()
    options = {"family": "poisson", "groups": "id", "random": "~ 1", "zeros": "~ z", kind: True}
    results = fit("y ~ x", data, 1, **options)
    p, (y, x, z) = results.params, data[["y", "x", "z"]].to_numpy().T
    effects = np.linspace(-8, 8, 1601)[:, None]
    shifts = effects * np.sqrt(results.random_covariances[0, 0, 0])
    rates = np.exp(p["mean[0].Intercept"] + p["mean[0].x"] * x + shifts)
    counts = stats.poisson.pmf(y, rates)
    if kind == "hurdle":
        counts = (y > 0) * counts / -np.expm1(-rates)
    zero = expit(p["zeros[0].Intercept"] + p["zeros[0].z"] * z)
    logs = np.log(zero * (y == 0) + (1 - zero) * counts + 1e-300).reshape(1601, 50, 5).sum(axis=2)
    plain = logsumexp(logs + stats.norm.logpdf(effects) + np.log(0.01), axis=0).sum()
    assert_allclose(results.llf, plain, atol=0.01)
    assert np.abs(results.model.score(p) * results.bse).max() < 1e-2


@pytest.mark.parametrize(
    ("family", "kind"),
    [("poisson", "hurdle"), ("poisson", "zero_inflated"), ("gamma", "zero_inflated")],
)
def test_with_one_component_groups_change_nothing(family, kind):
    options = {"family": family, kind: True}
    by_row = fit("y ~ x", panel(), 1, groups="id", zeros="~ z", **options)
    plain = fit("y ~ x", panel(), 1, gate="~ z", **options)
    assert_allclose(by_row.llf, plain.llf, atol=1e-5)
    assert_allclose(by_row.params.filter(like="zeros"), plain.gate_params[1], atol=1e-3)
    assert_allclose(by_row.predict(), plain.predict(), rtol=1e-3)
    assert_allclose(by_row.get_margeff().margeff, plain.get_margeff().margeff, rtol=1e-3)


def test_a_selection_tells_the_three_kinds_apart():
    kinds = [False, True, "groups"]
    options = {"family": "poisson", "groups": "id", "gate": "~ 1", "k_components": 1}
    with quietly():
        table = select_model("y ~ x", panel(), zero_inflated=kinds, **options).table
    assert table.zero_inflated.tolist() == kinds
    assert table.bic.argmin() == 1


def test_quantiles_between_two_narrow_components_invert_the_tail():
    data = panel()
    noise = np.random.default_rng(0).normal(0, 0.1, 250)
    data["y"] = (data.y > 0) * np.exp(3 * (data.id % 3 == 0) + noise)
    results = fit("y ~ 1", data, family="lognormal", groups="id", zero_inflated=True)
    law, tails = results.get_distribution(data[:1]), np.linspace(0.05, 0.5, 10)[:, None]
    assert_allclose(law.sf(law.isf(tails)), tails, rtol=1e-6)


def test_refusals():
    with pytest.raises(ValueError, match="pass their formula as gate="):
        fit("y ~ x", panel(), 1, family="poisson", zero_inflated=True, zeros="~ z")
    with pytest.raises(ValueError, match="needs groups="):
        fit("y ~ x", panel(), 1, family="poisson", zero_inflated="groups")
    with pytest.raises(ValueError, match="may be negative"):
        fit("y ~ x", panel(), 1, zero_inflated=True, groups="id")
