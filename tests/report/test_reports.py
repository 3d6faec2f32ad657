import csv
import io
import re
from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pytest
from statsmodels.iolib.summary import Summary
from support import fit, quietly, two_lines

from mixreg import MixtureRegression, datasets, select_model

LEVEL = "<b>a,b</b> & 5% _x_"


@pytest.fixture(scope="module", params=["fit", "selection"])
def hostile(request):
    data = two_lines().rename(columns={"w": "=1+1"}).replace({"b": LEVEL, "a": "0"})
    formula = f"y ~ Q('=1+1') + C(f, Treatment('0')) + I(f != {LEVEL!r}):x"
    if request.param == "fit":
        return fit(formula, data, gate="~ x").summary(title="=cmd")
    return select_model([formula, "y ~ x"], data, gate="~ x", k_components=[1, 2]).summary()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def test_html_shows_names_as_text(hostile):
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.add(tag)
    parser.handle_data = texts.append
    parser.feed(hostile._repr_html_())
    assert tags == {"div", "p", "strong", "table", "tr", "th", "td"}
    assert any(LEVEL in text for text in texts)


def test_csv_reads_back_and_holds_no_formula(hostile):
    rows = list(csv.reader(io.StringIO(hostile.as_csv())))
    cells = [cell for row in rows for cell in row]
    assert all(cell.data.strip() in cells for row in hostile.tables[1] for cell in row)
    assert any(LEVEL in cell for cell in cells)
    assert not [cell for cell in cells if re.match(r"[=+@]|-\D", cell)]


def test_a_name_that_is_a_formula_is_defused():
    data = two_lines().rename(columns={"x": "=1+1"})
    assert '"\'=1+1"' in MixtureRegression(data.y, data[["=1+1"]]).fit().summary().as_csv()


def test_latex_escapes_names(hostile):
    escaped = r"\textless{}b\textgreater{}a,b\textless{}/b\textgreater{} \& 5\% \_x\_"
    assert escaped in hostile.as_latex()
    assert not re.search(r"(?<!\\)[%_#]|[<>~^]", hostile.as_latex())


def test_the_summary_shows_every_estimate(straight_fit):
    summary = straight_fit.summary()
    assert isinstance(summary, Summary)
    for value in [*straight_fit.params, *straight_fit.bse]:
        assert f"{value:.4f}" in str(summary)
    assert f"({straight_fit.shares[1]:.1%})" in str(summary)
    assert max(map(len, str(summary).splitlines())) == 78


def test_the_selection_marks_each_pick(ethanol_selection):
    frame, text = ethanol_selection.summary_frame(), str(ethanol_selection.summary())
    assert "bic" in frame["picked_by"][3]
    assert f"{frame['bic'][3]:.2f}*" in text
    assert f"{ethanol_selection.kappa['slope']:.3f}" in text


def test_plotted_curves_are_the_components(straight_fit):
    _, ax = plt.subplots()
    assert straight_fit.plot(ax=ax) is ax.figure
    lines = [line.get_xydata() for line in ax.lines if len(line.get_xdata()) > 2]
    assert lines
    for x, y in (line[np.isfinite(line).all(axis=1)].T for line in lines):
        means = straight_fit.predict({"x": x}, "component_means").to_numpy()
        assert np.isclose(means, y[:, None]).all(axis=0).any()


@pytest.mark.parametrize("name", ["plot", "plot_density", "plot_diagnostics"])
@pytest.mark.parametrize("formula", ["FL ~ CL", "FL + RW ~ CL + sp"])
def test_plots_draw_with_labelled_axes(name, formula):
    figure = getattr(fit(formula, datasets.load("crabs")), name)("CL")
    figure.canvas.draw()
    assert "CL" in [ax.get_xlabel() for ax in figure.axes]


def test_several_covariates_need_a_choice():
    with pytest.raises(ValueError, match="'x', 'w'"):
        fit("y ~ x + w", two_lines()).plot()


def test_the_selection_plot_has_a_panel_per_calibration(ethanol):
    assert len(select_model("NOx ~ E", ethanol, prior=None).plot().axes) == 3
    assert len(select_model("y ~ x", two_lines(), k_components=[1, 2]).plot().axes) == 1


@pytest.mark.parametrize("name", datasets.names())
def test_data_sets_come_with_their_credit(name):
    data = datasets.load(name)
    assert len(data) >= 28
    assert all(data.attrs[key] for key in ("credit", "source", "terms"))


def test_greek_and_accents_become_latex_commands():
    data = two_lines().rename(columns={"x": "Δµ²"}).replace({"b": "İzmir", "c": "zoe\u0308"})
    latex = fit("y ~ Q('Δµ²') + f", data, 1).summary().as_latex()
    assert latex.isascii()
    for command in (r"\mathrm{\Delta}", r"\mu}\textsuperscript{2}", r"\.{I}zmir", r"zo\"{e}"):
        assert command in latex


@pytest.mark.parametrize("response", ["y", "y + y2"])
def test_an_integer_level_is_held_and_named(response):
    results = fit(f"{response} ~ x + C(g)", two_lines().assign(g=lambda d: d.index % 4 // 3))
    for figure in (results.plot(), results.plot_density()):
        assert figure.axes[0].get_title("left") == "Other covariates held at g = 0"
    assert results.plot_diagnostics().axes[0].get_xlabel() == "x"
    plt.close("all")


def test_the_plot_of_models_that_tie():
    grid = {"covariance": ["full", "tied"], "gate": ["~ 1", "~ f"], "k_components": [1, 2, 3]}
    with quietly():
        selection = select_model(["w ~ 1", "w ~ x"], two_lines(), **grid)
    legend = [text.get_text() for text in selection.plot().axes[0].get_legend().texts]
    assert f"BIC: K = {selection.best.k_components}" in legend
    plt.close("all")
