"""Large samples whose information is spread unevenly, against a climb from the truth."""

import numpy as np
import pandas as pd
import patsy
import pytest

from mixreg import MixtureRegression

N = 60_000


def assert_reaches_the_truth(data, labels, terms, rng, **options):
    """Draws y from lines 4 apart, with large effects of every other column."""
    design, k = np.asarray(patsy.dmatrix(terms, data)), labels.max() + 1
    means = 3 * rng.normal(size=(k, design.shape[1]))
    means[:, 0] = 4 * np.arange(k)
    data = data.assign(y=(design * means[labels]).sum(axis=1) + 0.5 * rng.normal(size=len(data)))
    model = MixtureRegression.from_formula(f"y ~ {terms}", data, k, gate="~ 1", **options)
    found, truth = model.fit(), [*means.ravel(), *np.zeros(k - 1), *np.full(k, 0.25)]
    assert found.status == "ok"
    assert found.llf > model.fit(start_params=truth).llf - 1


def test_a_component_of_few_heavy_rows():
    rng = np.random.default_rng(0)
    labels = np.append(np.full(40, 2), rng.integers(2, size=N - 40))
    data = pd.DataFrame({"x": rng.normal(size=N), "w": np.where(labels == 2, 700, 1)})
    assert_reaches_the_truth(data, labels, "x", rng, freq_weights="w")


def test_a_component_of_two_large_groups():
    rng = np.random.default_rng(1)
    group = np.repeat(np.arange(12_002), [6000] * 2 + [4] * 12_000)
    data = pd.DataFrame({"x": rng.normal(size=N), "g": group})
    assert_reaches_the_truth(data, np.where(group < 2, 2, group % 2), "x", rng, groups="g")


@pytest.mark.parametrize("rows", [3000, N])
@pytest.mark.parametrize("terms", ["x + C(f)", "x + C(f, Treatment(3))", "x * C(f, Sum)"])
def test_rare_levels(terms, rows):
    rng = np.random.default_rng(2)
    levels = np.append(np.repeat(np.arange(1, 9), 40), np.zeros(rows - 320, dtype=int))
    data = pd.DataFrame({"x": rng.normal(size=rows), "f": levels})
    assert_reaches_the_truth(data, rng.integers(2, size=rows), terms, rng)


def test_a_component_too_rare_for_the_subsample():
    rng = np.random.default_rng(3)
    x, labels = rng.normal(size=200_000), np.append(np.full(25, 2), np.arange(199_975) % 2)
    y = rng.normal(np.array([0, 4, 14])[labels] + x, 0.5)
    results = MixtureRegression.from_formula("y ~ x", {"x": x, "y": y}, 3, gate="~ 1").fit()
    assert results.shares[2] * len(x) == pytest.approx(25, abs=0.1)
