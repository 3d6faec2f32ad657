"""Cautions reach every table, most serious first, and their advice can be followed."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import fit, quietly, repeated_measures, two_lines

import mixreg
from mixreg import datasets, select_model, summary_wide
from mixreg.exceptions import DataError, DataWarning, FormulaError, SelectionWarning


def words(text):
    return " ".join(text.split())


def advised(notes):
    """The options that the first note names, as keyword arguments."""
    pairs = re.findall(r"""(\w+)=(?:'([^']*)'|"([^"]*)")""", notes[0])
    return {name: single or double for name, single, double in pairs}


@pytest.fixture(scope="module")
def engel():
    with pytest.warns(SelectionWarning, match="need not be classes"):
        return select_model(
            "foodexp ~ income", datasets.load("engel"), k_components=range(1, 5), effort=0.3
        )


@pytest.mark.parametrize("export", ["as_text", "as_latex", "as_html", "as_csv"])
def test_every_table_carries_the_caution(engel, export, tmp_path):
    engel.best.save(tmp_path / "fit.json")
    tables = [engel.enumeration(), engel.summary()]
    for results in engel.best, mixreg.load(tmp_path / "fit.json"), engel.best.relabel([2, 0, 1]):
        assert "need not be classes" in results.notes[0]
        effects = results.get_margeff(at={"income": 900})
        tables += [
            results.summary(),
            summary_wide(results),
            effects.summary(),
            summary_wide(effects),
        ]
    for table in tables:
        assert "need not be classes" in words(getattr(table, export)())


def test_the_advised_spread_does_beat_the_components(engel):
    formula = "foodexp ~ " + re.search(r"\bs\(.*?\)", engel.best.notes[0])[0]
    assert (
        fit(formula, datasets.load("engel"), 1, **advised(engel.best.notes)).bic
        < engel.best.bic - 10
    )


def test_real_classes_get_no_caution():
    data = two_lines().set_axis(pd.date_range("2000", periods=300))
    assert select_model("y ~ x", data, gate="~ w", k_components=range(1, 4)).best.notes == []
    notes = fit("y ~ x", repeated_measures(), groups="id", gate="~ w").notes
    assert [note[:10] for note in notes] == ["The errors"]


def test_overdispersed_counts_are_told_of_the_negative_binomial():
    data = {"y": np.random.default_rng(0).negative_binomial(2, 0.2, 500)}
    results = fit("y ~ 1", data, family="poisson")
    assert fit("y ~ 1", data, 1, **advised(results.notes)).bic < results.bic


def test_levels_that_differ_by_subject_are_told_of_random_effects():
    rng, who = np.random.default_rng(0), np.repeat(np.arange(60), 6)
    data = {"id": who, "y": rng.normal(size=60)[who] + 0.3 * rng.normal(size=360)}
    results = fit("y ~ 1", data, 3, groups="id")
    assert fit("y ~ 1", data, 1, groups="id", **advised(results.notes)).bic < results.bic


def test_serial_correlation_is_found_whatever_the_order_of_the_rows():
    walk = np.random.default_rng(0).normal(size=200).cumsum()
    data = pd.DataFrame({"y": walk}, pd.period_range("1960", periods=200, freq="Q"))
    assert "serially correlated" in fit("y ~ 1", data.sample(frac=1, random_state=0), 1).notes[0]
    assert fit("y ~ previous", data.assign(previous=data.y.shift()), 1).notes == []


def test_blurred_classes_are_noted_on_the_pick():
    rng = np.random.default_rng(0)
    data = {"y": rng.normal(2.0 * (rng.random(3000) < 0.5))}
    best = select_model("y ~ 1", data, k_components=[1, 2], effort=0.2).best
    assert best.k_components == 2
    assert "ICL picks K = 1" in " ".join(best.notes)


def test_notes_use_the_components_names():
    held = fit("y ~ x", two_lines(), gate="~ w", min_variance=0.15).relabel(
        [1, 0], ["upper", "lower"]
    )
    assert "in component lower" in held.notes[-1]


def test_no_floor_is_advised_to_a_law_without_one():
    y = np.append(np.random.default_rng(0).beta(2, 3, 100), np.full(60, 0.5))
    with quietly():
        selection = select_model("y ~ 1", {"y": y}, family="beta", k_components=[1, 2], effort=0.2)
    said = " ".join([*selection.notes, *selection.results[1].notes])
    assert "degenerate" in said
    assert "min_variance" not in said


def test_the_second_part_of_a_hurdle_formula_is_its_gate():
    data = two_lines().assign(y=lambda d: np.random.default_rng(0).poisson(1, len(d)))
    with pytest.raises(FormulaError, match="gate='~ z'"):
        fit("y ~ x | w", data, 1, family="poisson", hurdle=True)
    assert "gate[1].w" in fit("y ~ x", data, 1, family="poisson", hurdle=True, gate="~ w").params


def test_a_hurdle_drops_a_level_of_zeros_when_it_is_told_to():
    data = two_lines().assign(
        y=lambda d: np.random.default_rng(0).poisson(2, len(d)) * (d.f != "c")
    )
    with pytest.raises(DataError, match="collinear='drop'"):
        fit("y ~ f", data, 1, family="poisson", hurdle=True)
    with pytest.warns(DataWarning, match=r"f\[T.c\]"):
        results = fit("y ~ f", data, 1, family="poisson", hurdle=True, collinear="drop")
    np.testing.assert_allclose(
        results.predict({"f": list("abc")}), data.groupby("f").y.mean(), atol=0.02
    )


@pytest.mark.parametrize("response", ["f", "C(f)"])
def test_the_advised_order_of_levels_runs(response):
    with pytest.raises(DataError, match="no stated order") as raised:
        fit(f"{response} ~ x", two_lines(), 1, family="ordinal")
    term = re.search(r"write (C.*)\.", str(raised.value))[1].replace("...", "'a', 'b', 'c'")
    assert fit(f"{term} ~ x", two_lines(), 1, family="ordinal").status == "ok"


def test_a_newer_scipy_class_is_told_its_classic_law():
    with pytest.raises(TypeError, match=r"stats\.norm"):
        fit("y ~ x", two_lines(), 1, family=stats.Normal())


def test_small_amounts_are_no_outliers_under_the_inverse_link():
    rng = np.random.default_rng(1)
    x = rng.uniform(1, 3, 2000)
    data = {"x": x, "y": rng.exponential(1, 2000) / (0.5 + 0.3 * x)}
    assert fit("y ~ x", data, 1, family="gamma", link="inverse").notes == []
