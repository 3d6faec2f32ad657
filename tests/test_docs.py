"""The manual's code, the examples and some studies run."""

import doctest
import importlib
import re
import subprocess
import sys
from decimal import Decimal

import pytest
from support import ROOT

import mixreg

DOCS = ROOT / "docs"
pytestmark = pytest.mark.slow


def output(script, *arguments, folder=None):
    command = [sys.executable, DOCS / script, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, cwd=folder).stdout


sys.path.insert(0, str(DOCS))
outputs = importlib.import_module("outputs")
NUMBER = re.compile(r"-?\d+\.\d+(?:e[+-]\d+)?")


def agree(shown, printed):
    """Words and whole numbers are equal, and other figures to two in their last digit, or 0.1%."""
    shown, printed = (re.sub(r"\d+ of \d+", "", own) for own in (shown, printed))  # of the starts
    if NUMBER.sub("#", shown).split() != NUMBER.sub("#", printed).split():
        return False
    pairs = [
        map(Decimal, own)
        for own in zip(NUMBER.findall(shown), NUMBER.findall(printed), strict=True)
    ]
    return all(
        abs(a - b) <= max(2 * Decimal(10) ** a.as_tuple().exponent, abs(a) / 1000) for a, b in pairs
    )


def test_a_wrong_figure_does_not_agree():
    assert agree("BIC 49.36 K 4", "BIC  49.37 K 4")
    assert not agree("BIC 49.36 K 4", "BIC 49.86 K 4")
    assert not agree("BIC 49.36 K 4", "BIC 49.36 K 5")
    assert not agree("", "49.36")


@pytest.mark.parametrize("page", outputs.PAGES, ids=lambda page: page.name)
def test_each_block_shows_its_real_output_and_its_figures(page):
    for block in outputs.blocks(page):
        assert agree(block.shown, block.printed), block.printed
        assert len(block.figures) == len(block.images)
        assert all((page.parent / image).exists() for image in block.images)


@pytest.mark.parametrize(
    "module",
    [
        "model",
        "density",
        "_selection.select",
        "_selection.ensemble",
        "results._results",
        "results._reading",
        "results._wide",
    ],
)
def test_docstring_examples(module):
    outcome = doctest.testmod(importlib.import_module(f"mixreg.{module}"))
    assert outcome.attempted
    assert not outcome.failed


def test_the_ethanol_example_picks_four_components():
    text = output("examples/ethanol.py")
    assert re.search(r"^BIC +4 .*^Slope +4 ", text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    ("example", "printed"),
    [
        ("regimes", r"lean +peak +0\.(79|80)"),
        ("latent_classes", r"Entropy 0\.9"),
        ("trajectories", r"d1 +0\.9"),
        ("counts", r"negative-binomial +False +1 .*\*"),
        ("growth", r"Random: +~ weeks"),
        ("criteria", r"Slope +4 "),
        ("prediction", r"Held-out log density: +-4\.[2-4]"),
        ("segmentation", r"Cells +\d+"),
    ],
)
def test_each_example_tells_its_story(example, printed, tmp_path):
    assert re.search(printed, output(f"examples/{example}.py", folder=tmp_path))
    figures = {path.name for path in tmp_path.iterdir()}
    assert figures
    assert all(f"figures/{name}" in (DOCS / "examples.md").read_text("utf-8") for name in figures)


def test_the_worked_report_writes_all_that_its_document_needs(tmp_path):
    output("examples/report.py", tmp_path)
    needed = re.findall(
        r"\\(?:input|includegraphics).*{(\w+)}", (tmp_path / "report.tex").read_text()
    )
    assert {*needed, "report", "model"} == {path.stem for path in tmp_path.iterdir()}
    loaded = mixreg.load(tmp_path / "model.json")
    assert loaded.summary(title="Motorcycle crash").as_latex() == (tmp_path / "fit.tex").read_text()


# A quick run is too small to estimate a rate. These studies show a result all the same.
@pytest.mark.parametrize(
    ("study", "printed"),
    [
        ("intervals", r"a level of 6 small counts: 2 samples, 0 refused"),
        ("latent", r"drop +-0\.[3-6]"),
        ("markov", r"three regimes +1\.000"),
        ("real_data", r"fits +flexmix +best_known\n +5 +5 +5"),
        ("search", r"share with K = 1\n +1 +1\.000"),
    ],
)
def test_a_quick_run_of_a_study_shows_its_result(study, printed, tmp_path):
    text = output(f"studies/{study}.py", "--quick", "--jobs", "1", "--out", tmp_path)
    assert re.search(printed, text), text
