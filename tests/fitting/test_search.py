"""The search is steady, says when it is not, and finds no components in noise."""

import numpy as np
import pandas as pd
import pytest
from support import fit, quietly

from mixreg import MixtureDensity, datasets, select_model
from mixreg._fitting.search.exploration import Exploration


@pytest.mark.filterwarnings("ignore:These 3 components need not be classes")
def test_every_seed_picks_the_same_fit():
    picks = [
        select_model(
            "foodexp ~ income", datasets.load("engel"), k_components=range(1, 5), seed=seed
        ).best
        for seed in range(3)
    ]
    assert np.ptp([pick.bic for pick in picks]) < 0.1


@pytest.mark.parametrize(("largest", "deepened"), [(4, {2, 3}), (10, {2})])
def test_a_sweep_that_calibrates_searches_needless_components_alike(monkeypatch, largest, deepened):
    rounds, run = set(), Exploration._round

    def recorded(self, k, priority):
        rounds.add(k)
        run(self, k, priority)

    monkeypatch.setattr(Exploration, "_round", recorded)
    with quietly():
        select_model(
            "y ~ x", datasets.simulate("straight", 600), k_components=range(1, largest + 1)
        )
    assert rounds & {2, 3} == deepened


def noise(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(100, 5)), columns=list("abcdy"))
    return data.assign(y=data.sum(axis=1))


@pytest.mark.parametrize("seed", range(3))
def test_rows_that_line_up_by_chance_are_no_component(seed):
    data, formula = noise(seed), "y ~ a + b + c + d"
    with quietly():
        assert select_model(formula, data, k_components=range(1, 4)).best.k_components == 1


def test_a_narrow_component_that_gains_too_little_is_degenerate():
    data = noise(0)
    data.loc[:11, "y"] = (
        data[:12][list("abcd")].sum(axis=1) + data.a[:12] + 0.12 * (-1.0) ** np.arange(12)
    )
    start = [0, 1, 1, 1, 1, 0, 2, 1, 1, 1, -2, 1, 0.01]
    with quietly():
        results = fit(
            "y ~ a + b + c + d", data, 2, {"start_params": start, "maxiter": 0}, gate="~ 1"
        )
    assert results.status == "degenerate"
    assert "chance" in results.notes[0]


def test_a_small_component_far_from_the_rest_is_real():
    data = noise(0)
    data.loc[:21, "y"] = 30 + 0.02 * (-1.0) ** np.arange(22)
    results = fit("y ~ a + b + c + d", data, gate="~ 1")
    assert results.status == "ok"
    assert results.shares[1] == pytest.approx(0.22)


def test_many_lines_are_all_found():
    rng = np.random.default_rng(0)
    truth = MixtureDensity.from_params(
        "y ~ x", [np.arange(14), rng.normal(0, 0.2, 14)], [0.01] * 14
    )
    results = fit("y ~ x", truth.simulate({"x": rng.random(900)}), 14, {"effort": 0.3})
    assert results.llf > results.model.fit(start_params=truth.params).llf - 1


def test_an_optimum_seen_once_is_reported():
    with quietly():
        selection = select_model(
            "accel ~ times", datasets.load("mcycle"), k_components=[7, 8], effort=0.05
        )
    assert selection.table["starts_at_best"].min() == 1
    assert any("no second start" in note and "effort" in note for note in selection.notes)


def test_rounds_stop_once_several_starts_agree_and_effort_asks_for_more(monkeypatch):
    rounds, run = [], Exploration._round

    def recorded(self, k, priority):
        rounds.append(k)
        run(self, k, priority)

    monkeypatch.setattr(Exploration, "_round", recorded)
    data, counts, llf = datasets.load("tonedata"), [], []
    for effort in 1, 4:
        with quietly():
            found = select_model(
                "tuned ~ stretchratio", data, k_components=range(1, 6), effort=effort
            )
        counts.append(len(rounds) - sum(counts))
        llf.append(found.best.llf)
    assert counts[0] <= 15 < counts[1]
    assert llf[0] == pytest.approx(llf[1], abs=0.01)
