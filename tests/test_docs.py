"""The manual's code, the examples and the studies all run."""

import doctest
import importlib
import re
import subprocess
import sys

import matplotlib.pyplot as plt
import pytest
from support import ROOT, quietly

import mixreg

DOCS = ROOT / "docs"
pytestmark = pytest.mark.slow


def output(script, *arguments, folder=None):
    command = [sys.executable, DOCS / script, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, cwd=folder).stdout


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("README.md", "Mixture of Gaussian Regressions"),
        ("docs/guide.md", "Model Selection"),
        ("docs/papers.md", "Marginal Effects"),
        ("docs/extensions.md", "bs(times, df=4)[3]"),
        ("docs/prediction.md", "Ensemble of Mixture Regressions"),
        ("docs/space.md", "Cells:"),
        ("docs/saving.md", "float64"),
    ],
)
def test_the_code_on_a_page_runs(page, printed, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    with quietly():
        exec("\n".join(blocks), {"__name__": "page"})
    plt.close("all")
    assert printed in capsys.readouterr().out


def test_the_page_on_dask_runs_as_a_script(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (DOCS / "dask.md").read_text("utf-8"), re.DOTALL)
    (tmp_path / "page.py").write_text("\n".join(blocks))
    assert "Mixture of Gaussian Regressions" in output(tmp_path / "page.py", folder=tmp_path)


@pytest.mark.parametrize("module", ["model", "density", "_selection.select", "_selection.ensemble"])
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
        ("regimes", r"lean +peak +0\.80"),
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


@pytest.mark.parametrize(
    ("study", "printed", "figures"),
    [
        ("effects", "over the fit", 0),
        ("error_rates", "rejected", 0),
        ("ethanol", "minimal slope", 3),
        ("families", "unweighted", 0),
        ("panels", "history", 0),
        ("peers", "Repeated measures", 0),
        ("prediction", "behind by", 0),
        ("real_data", "The lead", 0),
        ("remote", "passes", 0),
        ("risk", "three-1000", 2),
        ("scaling", "Quantiles", 0),
        ("search", "Many lines", 0),
        ("space", "one cell", 0),
        ("starts", "small-em", 1),
        ("true_model_risk", "risk over dim/2n", 0),
    ],
)
def test_each_study_runs_in_quick_mode(study, printed, figures, tmp_path):
    assert printed in output(f"studies/{study}.py", "--quick", "--jobs", "1", "--out", tmp_path)
    assert len(list(tmp_path.glob("*.png"))) == figures
