"""Sound fits are found and accepted, unsound ones are not, and one fit is reported one way."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import fit, quietly, repeated_measures, two_lines

from mixreg import select_model
from mixreg.exceptions import DataError


@pytest.mark.parametrize(("side", "seed"), [("left", 0), ("left", 1), ("right", 2), ("right", 3)])
def test_a_class_wholly_beyond_a_limit_is_a_finding(side, seed):
    rng, sign = np.random.default_rng(seed), 1 if side == "left" else -1
    x, beyond = rng.normal(size=500), rng.random(500) < 0.4
    y = sign * np.maximum(np.where(beyond, -8, 5 + x) + 0.7 * rng.normal(size=500), 0)
    with quietly():
        best = select_model(
            f"censored(y, {side}=0) ~ x", {"x": x, "y": y}, k_components=[1, 2, 3], gate="~ 1"
        ).best
    k = int(side == "right")
    assert (best.k_components, best.status) == (2, "ok")
    assert best.shares[k] == pytest.approx(beyond.mean(), abs=0.01)
    assert f"mean[{k}].Intercept, mean[{k}].x, sigma2[{k}]" in " ".join(best.notes)
    assert best.prior == "weak"


@pytest.mark.parametrize(
    ("response", "random"), [("w", "~ 1"), ("I(w + x)", "~ 1"), ("I(w * x)", "~ x")]
)
def test_no_variation_within_groups_is_refused(response, random):
    with pytest.raises(DataError, match="does not vary within the groups"):
        fit(f"{response} ~ x", repeated_measures(), 1, groups="id", random=random)


@pytest.mark.parametrize("shape", [0.02, 0.1, 0.3, 1e5])
def test_a_gamma_of_any_shape_converges(shape):
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    y = np.exp(0.3 * x) * rng.gamma(shape, 1 / shape, 1000)
    best = select_model("y ~ x", {"x": x, "y": y}, family="gamma", k_components=[1, 2]).best
    assert (best.k_components, best.status) == (1, "ok")
    assert best.llf > stats.gamma(shape, scale=np.exp(0.3 * x) / shape).logpdf(y).sum()


def test_one_component_with_groups_takes_the_default_gate():
    data = repeated_measures()
    assert fit("y ~ x", data, 1, groups="id").llf == pytest.approx(fit("y ~ x", data, 1).llf)
    assert select_model("y ~ x", data, k_components=1, groups="id").best.dim == 3
    with pytest.raises(DataError, match="not constant within group"):
        fit("y ~ x", data, 2, groups="id")


def test_components_ascend_under_open_intervals():
    rng = np.random.default_rng(0)
    y, cut = 4 * (rng.random(2000) < 0.5) + rng.normal(0, 0.5, 2000), rng.uniform(-3, 7, 2000)
    data = pd.DataFrame(
        {"lo": np.where(y > cut, cut, np.nan), "hi": np.where(y > cut, np.nan, cut)}
    )
    found = fit("interval(lo, hi) ~ 1", data).mean_params.iloc[0]
    np.testing.assert_allclose(found, [0, 4], atol=0.2)


@pytest.mark.parametrize("structure", ["VEE", "EVE", "VVE", "EEV", "VEV", "EVV"])
def test_axes_come_in_one_order(structure):
    data = two_lines(400).assign(y3=lambda d: d.y + np.cos(50 * d.w))
    fits = [fit("y + y2 + y3 ~ x", data, 2, {"seed": s}, covariance=structure) for s in range(4)]
    same = [own for own in fits if own.llf > max(each.llf for each in fits) - 1e-4]
    assert len(same) > 1
    for own in same:
        np.testing.assert_allclose(own.params, same[0].params, atol=1e-3)
        assert own.logpdf(data).sum() == pytest.approx(own.llf)
