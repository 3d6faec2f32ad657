"""What makes large work bearable: light fits, Ctrl-C, and scores that do not list every count."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import fit, quietly, two_lines

from mixreg import MixtureDensity, select_model
from mixreg._fitting.search import exploration
from mixreg.exceptions import SelectionInterrupted


def test_models_that_cannot_win_are_fitted_lightly_and_change_no_pick(monkeypatch):
    options = {"gate": "~ w", "k_components": range(1, 7), "effort": 0.3}
    full = select_model("y ~ x", two_lines(1000), **options)
    monkeypatch.setattr(exploration, "_WIDE_PASS", 0.0)
    light = select_model("y ~ x", two_lines(1000), **options)
    assert light.best.llf == pytest.approx(full.best.llf)
    assert light.results[-1].n_starts == 1 < full.results[-1].n_starts
    assert light.table.llf.is_monotonic_increasing


def test_an_interrupted_selection_keeps_its_models(monkeypatch):
    survey = exploration.Exploration._survey

    def until_three(self, k):
        if k == 3:
            raise KeyboardInterrupt
        survey(self, k)

    monkeypatch.setattr(exploration.Exploration, "_survey", until_three)
    with quietly(), pytest.raises(SelectionInterrupted) as stopped:
        select_model("y ~ x", two_lines(), k_components=range(1, 5))
    monkeypatch.undo()
    kept = stopped.value.selection
    assert [own is None for own in kept.results] == [False, False, True, True]
    assert kept.best.llf == pytest.approx(fit("y ~ x", two_lines()).llf, abs=1e-3)


@pytest.mark.parametrize("family", ["poisson", "negative-binomial"])
def test_scores_and_modes_of_large_counts_match_their_sums(family):
    rng = np.random.default_rng(0)
    rates = np.repeat([2000, 5000], 100) * (1 if family == "poisson" else rng.gamma(50, 0.02, 200))
    data = pd.DataFrame({"y": rng.poisson(rates)})
    law, grid = fit("y ~ 1", data, family=family).get_distribution(data[:3]), np.arange(20_000.0)
    chances, y = law.pmf(grid[:, None]), np.array([2010.0, 3500.5, 5100.0])
    below = np.cumsum(chances, axis=0)
    before = np.clip(y - grid[:, None], 0, 1)
    expected = (before * below**2 + (1 - before) * (1 - below) ** 2).sum(axis=0)
    np.testing.assert_allclose(law.crps(y), expected, rtol=1e-4)
    assert law.modes()[0].tolist() == [
        chances[:3200, 0].argmax(),
        3200 + chances[3200:, 0].argmax(),
    ]


def test_the_crps_of_many_gaussians_is_within_a_thousandth():
    from mixreg._mixtures.mixtures import Mixtures
    from mixreg._mixtures.scores import crps

    rng = np.random.default_rng(0)
    means, scales = rng.standard_t(3, (10, 60)), np.exp(rng.normal(-1, 1, (10, 60)))
    members = [
        MixtureDensity.from_params("y ~ 1", [m], s**2)._core
        for m, s in zip(means, scales, strict=True)
    ]
    pooled = Mixtures.pooled(
        [own.mixtures(pd.DataFrame(index=[0]))[0] for own in members], np.full(10, 0.1)
    )

    def distance(gap, scale):
        return np.mean(stats.foldnorm.mean(np.abs(gap) / scale, scale=scale))

    m, s = means.ravel(), scales.ravel()
    expected = distance(m - 0.3, s) - distance(m - m[:, None], np.hypot(s, s[:, None])) / 2
    assert crps(pooled, np.array([0.3]))[0] == pytest.approx(expected, rel=1e-3)
