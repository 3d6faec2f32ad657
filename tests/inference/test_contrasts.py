"""Effects and boundaries are exact, or say why they cannot be."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import expit
from support import fit, quietly, two_lines

from mixreg.exceptions import ArgumentWarning

# Each term, its values and its derivative.
TRANSFORMS = {
    "x": (lambda x: x, np.ones_like),
    "np.log(x)": (np.log, lambda x: 1 / x),
    "np.log1p(x)": (np.log1p, lambda x: 1 / (1 + x)),
    "np.log(1 + x)": (np.log1p, lambda x: 1 / (1 + x)),
    "np.sqrt(x)": (np.sqrt, lambda x: 0.5 / np.sqrt(x)),
    "I(1 / x)": (lambda x: 1 / x, lambda x: -1 / x**2),
    "I(x**3)": (lambda x: x**3, lambda x: 3 * x**2),
    "np.arcsinh(x)": (np.arcsinh, lambda x: 1 / np.hypot(1, x)),
    "I(x / (1 + x))": (lambda x: x / (1 + x), lambda x: 1 / (1 + x) ** 2),
    "np.maximum(x - 0.5, 0)": (lambda x: np.maximum(x - 0.5, 0), lambda x: 1.0 * (x > 0.5)),
    "center(np.log(x))": (np.log, lambda x: 1 / x),
}


@settings(max_examples=60)
@given(st.sampled_from(list(TRANSFORMS)), st.integers(-11, -1), st.integers(0, 10**6))
def test_effects_are_derivatives_over_twelve_orders_of_magnitude(term, lowest, seed):
    rng, (function, derivative) = np.random.default_rng(seed), TRANSFORMS[term]
    x = 10 ** rng.uniform(lowest, lowest + 12, 300)
    scaled = function(x) / np.abs(function(x)).max()
    data = pd.DataFrame({"x": x, "y": scaled + rng.normal(0, 0.1, 300)})
    data["count"] = rng.poisson(np.exp(1 + scaled))
    with quietly():
        line, rate = fit(f"y ~ {term}", data, 1), fit(f"count ~ {term}", data, 1, family="poisson")
    slopes = line.params.iloc[1] * derivative(x)
    assert line.get_margeff().margeff == pytest.approx(slopes.mean(), rel=1e-3, abs=0)
    exact = rate.params.iloc[1] * derivative(x) * rate.predict()
    assert rate.get_margeff().margeff == pytest.approx(exact.mean(), rel=1e-3, abs=0)
    for row in (x.argmin(), x.argmax()):
        found = line.get_margeff(at={"x": x[row]}).margeff
        assert found == pytest.approx(slopes[row], rel=1e-3, abs=1e-12 * np.abs(slopes).max())


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_a_gate_on_a_skewed_covariate(seed):
    rng = np.random.default_rng(seed)
    logs, middle = rng.uniform(-14, 14, 1500), rng.uniform(-8, 8)
    upper = rng.random(1500) < expit(2 - (logs - middle) ** 2 / 4)
    data = pd.DataFrame({"x": np.exp(logs), "y": 5 * upper + rng.normal(size=1500)})
    data = data.sort_values("x")
    results = fit("y ~ 1", data, gate="~ np.log(x) + I(np.log(x)**2)")
    weights, (_, b, c) = results.predict(which="weights"), results.gate_params[1]
    exact = weights[0] * weights[1] * (b + 2 * c * np.log(data.x)) / data.x
    assert results.get_margeff("weights").margeff[1] == pytest.approx(exact.mean(), rel=1e-3, abs=0)
    changes = np.flatnonzero(np.diff(weights.idxmax(axis=1)))
    found = results.boundaries("x")["at"].to_numpy()
    assert len(found) == len(changes) == 2
    assert (data.x.iloc[changes] < found).all()
    assert (found < data.x.iloc[changes + 1]).all()


@pytest.mark.parametrize(
    "term", ["np.where(k > 2, 1, 0)", "np.floor(x)", "np.sign(x - 1)", "I((x > 1) * 1.0)"]
)
def test_a_jump_is_left_out_and_named(term):
    data = two_lines().assign(k=np.resize([1, 2, 3, 4], 300))
    effects = fit(f"y ~ {term}", data, 1).get_margeff()
    assert effects.margeff == pytest.approx(0, abs=1e-9)
    assert f"leaves out the jumps of {term}" in effects.notes[0]


def test_smooth_terms_get_no_note():
    formula = "y ~ bs(x, df=5) + np.log(x) + np.abs(w) + np.sin(9 * w):x"
    assert not fit(formula, two_lines(), 1).get_margeff().notes


def test_zeros_under_a_logarithm_a_root_and_a_corner():
    data = two_lines().assign(x=lambda d: np.maximum(d.w, 0) * 1e5)
    results = fit("y ~ np.log1p(x)", data, 1)
    exact = results.params.iloc[1] * (1 / (1 + data.x)).mean()
    assert results.get_margeff().margeff == pytest.approx(exact, rel=1e-5)
    effects = fit("y ~ np.sqrt(x) + w", data, 1).get_margeff()
    assert np.isnan(effects.margeff).tolist() == [True, False]
    assert f"is infinite in {(data.x == 0).sum()} of the rows" in effects.notes[0]
    results = fit("y ~ np.maximum(k, 2)", data.assign(k=np.resize([1, 2, 3], 300)), 1)
    assert results.get_margeff().margeff == pytest.approx(results.params.iloc[1] / 2)
    assert "corner in 100 of the rows" in results.get_margeff().notes[0]


def test_a_season_in_epoch_seconds():
    t = 1.7e9 + np.linspace(0, 86400 * 30.3, 500)
    turn = 2 * np.pi / 86400
    results = fit("y ~ np.sin(turn * t)", {"t": t, "y": np.sin(turn * t) + np.cos(t)}, 1)
    exact = results.params.iloc[1] * turn * np.cos(turn * t[7])
    assert results.get_margeff(at={"t": t[7]}).margeff == pytest.approx(exact, rel=1e-3)


def test_across_a_step_of_the_gate_the_effect_is_that_of_a_stated_change(ethanol_selection):
    results = ethanol_selection.best
    x = results.model.exog[:, 1]
    below, above = (np.clip(x + side * x.std() / 4, x.min(), x.max()) for side in (-1, 1))
    change = (results.predict({"E": above}) - results.predict({"E": below})) / (above - below)
    effects = results.get_margeff()
    assert effects.margeff == pytest.approx(change.mean())
    assert f"from {x.std() / 4:.3g} below each row" in " ".join(effects.notes)


def test_mean_by_position_is_ambiguous(straight_fit):
    with pytest.warns(ArgumentWarning, match="at='mean'"):
        found = straight_fit.get_margeff("mean")
    assert found.margeff == straight_fit.get_margeff(which="mean").margeff
    with pytest.raises(ValueError, match="at='overall'"):
        straight_fit.get_margeff("overall")
    with pytest.raises(ValueError, match=r"alpha=0\.1"):
        straight_fit.get_prediction().conf_int(0.1)


@pytest.mark.parametrize("at", ["overall", "mean"])
def test_effects_on_the_weights_count_each_group_once(at):
    rng = np.random.default_rng(0)
    w = rng.normal(0, 1.5, 200)
    who = np.repeat(np.arange(200), np.where(w > 1, 20, 3))
    upper = (rng.random(200) < expit(1.5 * w))[who]
    data = pd.DataFrame({"id": who, "w": w[who], "y": 3 * upper + rng.normal(size=len(who))})
    results = fit("y ~ 1", data, groups="id", gate="~ w")
    a, b = results.gate_params[1]
    chance = expit(a + b * (w if at == "overall" else w.mean()))
    for rows in (None, data):
        found = results.get_margeff("weights", at, data=rows).margeff[1]
        assert found == pytest.approx(np.mean(b * chance * (1 - chance)))
