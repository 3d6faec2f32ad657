"""Classification, profiles, new labels and tests of terms."""

import numpy as np
import pandas as pd
import pytest
from support import fit, quietly, repeated_measures, two_lines

import mixreg
from mixreg.exceptions import DataError, InferenceWarning

PANEL = repeated_measures()


@pytest.fixture(scope="module")
def grouped():
    return fit("y ~ x", PANEL, gate="~ w", groups="id")


def test_entropy_and_classification_count_groups(grouped):
    posteriors = grouped.posterior(by_group=True)
    pd.testing.assert_frame_equal(
        posteriors, grouped.posterior().groupby(PANEL.id, sort=False).first()
    )
    doubt = -(posteriors * np.log(posteriors)).to_numpy().sum()
    assert grouped.entropy == pytest.approx(1 - doubt / (80 * np.log(2)))
    table, assigned = grouped.classification_table(), posteriors.idxmax(axis=1)
    means = posteriors.groupby(assigned).mean().to_numpy()
    assert list(table["count"]) == list(assigned.value_counts().sort_index())
    np.testing.assert_allclose(table[["posterior[0]", "posterior[1]"]], means)
    own, share = np.diag(means), grouped.group_shares
    np.testing.assert_allclose(table["occ"], own / (1 - own) * (1 - share) / share)
    assert np.isnan(fit("y ~ x", PANEL, 1).entropy)


def test_profiles(grouped):
    data = PANEL.assign(
        side=np.where(PANEL.x > 1, "late", "early"), gaps=PANEL.x.where(PANEL.x > 0.5)
    )
    table, by_row = grouped.profile(data), grouped.posterior()
    for name, values, weights in (
        ("x", data.x, by_row),
        ("gaps", data.gaps.dropna(), by_row[data.gaps.notna()]),
        ("w", data.groupby("id", sort=False).w.first(), grouped.posterior(by_group=True)),
    ):
        mean = np.average(values, weights=weights[1])
        spread = np.average((values - mean) ** 2, weights=weights[1]) ** 0.5
        np.testing.assert_allclose(table.loc[name, 1], [mean, spread])
    assert table.loc[("side", "late"), 0] == pytest.approx(
        np.average(data.x > 1, weights=by_row[0])
    )
    with pytest.raises(ValueError, match="'id', 'x'"):
        grouped.profile(variables=["age"])


def test_weights_count_as_repeated_rows():
    data = two_lines().assign(n=np.resize([1, 4, 0], 300))
    weighted, repeated = (
        fit("y ~ x", data, freq_weights=data.n),
        fit("y ~ x", data.loc[data.index.repeat(data.n)]),
    )
    assert weighted.entropy == pytest.approx(repeated.entropy)
    pd.testing.assert_frame_equal(
        weighted.classification_table(data), repeated.classification_table()
    )
    pd.testing.assert_frame_equal(
        weighted.profile(data, ["w", "f"]), repeated.profile(None, ["w", "f"])
    )


@pytest.mark.parametrize("saved_first", [False, True])
def test_relabelling_changes_only_the_labels(saved_first, tmp_path):
    means, gate = [[0, 4, 8], [1, -1, 2]], [[0, 1, 0], [0, -2, 1]]
    truth = mixreg.MixtureDensity.from_params("y ~ x", means, [0.3] * 3, gate)
    data = truth.simulate({"x": np.linspace(0, 1, 400)})
    old = start = fit("y ~ x", data, 3)
    if saved_first:
        old.save(tmp_path / "old")
        start = mixreg.load(tmp_path / "old")
    start.relabel([2, 0, 1], ["c", "a", "b"]).save(tmp_path / "new")
    new = mixreg.load(tmp_path / "new")
    assert new.llf == old.llf
    pd.testing.assert_frame_equal(
        new.get_prediction(data).summary_frame(), old.get_prediction(data).summary_frame()
    )
    np.testing.assert_allclose(new.posterior(data)[["a", "b", "c"]], old.posterior(), atol=1e-12)
    assert new.shares["c"] == old.shares[2]
    assert new.bse["mean[0].x"] == pytest.approx(old.bse["mean[2].x"])
    assert new.bse["gate[2].x"] == pytest.approx(old.t_test("gate[1].x = gate[2].x").sd.item())
    assert "Gate: a against c" in str(new.summary())
    np.testing.assert_allclose(new.relabel(["a", "b", "c"]).params, old.params)


def test_notes_and_resamples_follow_new_labels(straight_fit):
    new = straight_fit.relabel([1, 0])
    np.testing.assert_allclose(new.bootstrap(10).samples.mean(), new.params, rtol=0.3, atol=0.3)
    data = two_lines()
    held = fit("y ~ x", data, gate="~ w", min_variance=0.15)
    assert "in component 0" in held.notes[-1]
    assert "in component 1" in held.relabel([1, 0]).notes[-1]
    for order, names in (([0, 0], None), ([0], None), ([0, 1], ["a", "a"])):
        with pytest.raises(ValueError, match="must"):
            held.relabel(order, names)


def test_a_start_from_labels(grouped):
    by_group = grouped.posterior(by_group=True).idxmax(axis=1).map({0: "low", 1: "high"})
    for labels in (by_group.sort_index(), PANEL.id.map(by_group)):
        assert grouped.model.fit(start_labels=labels).llf == pytest.approx(grouped.llf)
    data = two_lines()
    start = fit("y ~ x", data.assign(high=data.y > 3), 2, {"start_labels": "high", "maxiter": 1000})
    assert start.n_starts == 1
    with quietly():
        unmoved = start.model.fit(start_labels=data.y > 3, maxiter=0)
    np.testing.assert_allclose(
        unmoved.mean_params[1], np.polyfit(data.x[data.y > 3], data.y[data.y > 3], 1)[::-1]
    )
    with pytest.raises(DataError, match="2 different values"):
        start.model.fit(start_labels=data.f)
    with pytest.raises(DataError, match="within the group"):
        grouped.model.fit(start_labels=PANEL.x > 1)


def test_terms_are_tested_whole():
    results = fit("y ~ x + f", two_lines(), gate="~ w")
    equal = results.wald_test("mean[0].f[T.b] = mean[1].f[T.b], mean[0].f[T.c] = mean[1].f[T.c]")
    assert results.test_equal("f").statistic == pytest.approx(equal.statistic)
    assert results.test_equal("f").pvalue > 0.01 > results.test_equal("x").pvalue
    spreads = results.wald_test("sigma2[0] = sigma2[1]")
    assert results.test_equal("sigma2").statistic == pytest.approx(spreads.statistic)
    table = results.wald_test_terms().table
    assert table.loc["x", "statistic"] == pytest.approx(
        results.wald_test("mean[0].x, mean[1].x").statistic
    )
    assert table["df_constraint"].to_dict() == {
        "Intercept": 2,
        "f": 4,
        "x": 2,
        "gate.Intercept": 1,
        "gate.w": 1,
    }
    assert "P>chi2" in str(results.wald_test_terms())
    with pytest.raises(ValueError, match="'Intercept', 'f', 'x'"):
        results.test_equal("w")


def test_a_term_without_errors_has_no_test(ethanol):
    with pytest.warns(InferenceWarning, match="without a valid standard error"):
        table = fit("NOx ~ E", ethanol, 4, prior=None).wald_test_terms().table
    assert list(table["pvalue"].isna()) == [False, False, True, True]
