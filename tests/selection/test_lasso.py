"""terms="lasso": the terms of the mean and of the gate, among many that do not matter."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from support import quietly

from mixreg import select_model


def many_columns(rows=500, columns=25):
    """The slopes in x3 cancel in one regression. x7 is in the gate, and f has four levels."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    data["f"], data["g"] = rng.choice(list("abcd"), (2, rows))
    sign = np.where(rng.random(rows) < expit(2 * data.x7), 1, -1)
    return data.assign(y=rng.normal(2 * sign * data.x3 + data.x11 + 1.5 * (data.f == "c"), 0.5))


def chosen(formula, data, **options):
    with quietly():
        options = {"k_components": [1, 2], "effort": 0.3} | options
        return select_model(formula, data, terms="lasso", **options).best


def test_it_finds_the_terms_and_keeps_a_factor_whole():
    best = chosen("y ~ .", many_columns(), k_components=None)
    assert best.k_components == 2
    assert set(best.mean_params.index) == {"Intercept", "x3", "x11", "f[T.b]", "f[T.c]", "f[T.d]"}
    assert list(best.gate_params.index) == ["Intercept", "x7"]
    assert "ignore that selection" in " ".join(str(best.summary()).split())


def test_more_columns_than_rows_and_a_repeated_one():
    data = many_columns(150, 170).assign(twin=lambda d: d.x11)
    names = set(chosen("y ~ . - f", data).mean_params.index)
    assert "x3" in names
    assert len(names & {"x11", "twin"}) == 1
    assert len(names) < 6


def test_splines_shared_terms_and_counts():
    data = many_columns(columns=12)
    data["n"] = np.random.default_rng(1).poisson(np.exp(np.cos(2 * data.x0) + 0.5 * data.x5))
    formula = "n ~ bs(x0, df=6) + bs(x1, df=6) + x2 + g"
    best = chosen(formula, data, family="poisson", shared="~ x5", gate="~ 1")
    assert best.model.formula == "n ~ bs(x0, df=6)"
    assert best.params["shared.x5"] == pytest.approx(0.5, abs=0.1)


def test_noise_leaves_no_term():
    data = many_columns(200, 12).assign(y=np.random.default_rng(2).normal(size=200))
    assert chosen("y ~ .", data).model.formula == "y ~ 1"
