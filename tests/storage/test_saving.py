import copy
import json
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from support import FIXTURES, fit, repeated_measures, two_lines

import mixreg
from mixreg._storage import _checksum
from mixreg.exceptions import SavedModelError

DATA = two_lines()
FORMULA, GATE = "y ~ bs(x, df=4) + poly(w, 2) + C(f, Sum)", "~ standardize(w) + f"


@pytest.fixture(scope="module")
def results():
    return fit(FORMULA, DATA, gate=GATE)


@pytest.fixture
def path(results, tmp_path):
    results.save(tmp_path / "model.json")
    return tmp_path / "model.json"


def test_a_new_process_predicts_and_summarises_the_same(results, path):
    DATA[:50].to_pickle(path.with_name("new.pkl"))
    script = (
        "import mixreg, pandas\n"
        "loaded = mixreg.load('model.json')\n"
        "loaded.get_prediction(pandas.read_pickle('new.pkl')).summary_frame().to_pickle('out.pkl')\n"
        "print(loaded.summary())"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=path.parent, text=True)
    assert printed.rstrip() == str(results.summary())
    expected = results.get_prediction(DATA[:50]).summary_frame()
    np.testing.assert_allclose(pd.read_pickle(path.with_name("out.pkl")), expected, rtol=1e-12)


def assert_shows_the_figures_of(printed, loaded):
    """Every figure that the release printed, but the share of a class without parameters."""
    text, number = re.sub(r"Share of \w+: +\S+", "", printed.read_text("utf-8")), r"-?\d[\d.e+-]*\d"
    figures = set(re.findall(number, text))
    assert len(figures) > 10
    assert figures <= set(re.findall(number, str(loaded.summary())))


@pytest.mark.parametrize("name", ["results", "extended", "density"])
def test_version_1_files_load(name):
    expected = pd.read_csv(FIXTURES / "saved_v1" / "expected.csv")
    loaded = mixreg.load(FIXTURES / "saved_v1" / f"{name}.json")
    np.testing.assert_allclose(loaded.logpdf(expected), expected[name], rtol=1e-10)
    if name != "density":
        assert_shows_the_figures_of(FIXTURES / "saved_v1" / f"{name}.txt", loaded)


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("saved_v[23]*/*.json")), ids=lambda p: f"{p.parent.name}-{p.stem}"
)
def test_later_files_load(path):
    expected, loaded = pd.read_csv(path.with_name("expected.csv")), mixreg.load(path)
    logs = expected.get(f"logpdf_{path.stem}", expected.get(path.stem))
    np.testing.assert_allclose(loaded.logpdf(expected), logs, rtol=1e-9)
    assert_shows_the_figures_of(path.with_suffix(".txt"), loaded)


def test_a_step_of_version_2_keeps_its_intervals_and_its_note():
    loaded = mixreg.load(FIXTURES / "saved_v2_laws" / "step.json")
    ends = loaded.boundaries("x")[["ci_lower", "ci_upper"]]
    np.testing.assert_allclose(ends, [[0.99159031, 1.00629229]], rtol=1e-6)
    ends = loaded.get_prediction({"x": [0.5, 0.99]}).conf_int()
    np.testing.assert_allclose(ends, [[0.48321425, 0.51553818], [0.57224159, 1.5481002]], rtol=0.01)
    assert "so these have no standard errors: gate[1].Intercept, gate[1].x." in loaded.notes[0]


def test_the_notes_of_version_2_follow_new_labels():
    loaded = mixreg.load(FIXTURES / "saved_v2_laws" / "unlike.json")
    assert loaded.notes == ["Held at a bound, so without a standard error: df[1]."]
    loaded = mixreg.load(FIXTURES / "saved_v2_laws" / "skew_t.json")
    assert (
        loaded.relabel([1, 0]).relabel([1, 0]).notes == loaded.notes != loaded.relabel([1, 0]).notes
    )


@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ cr(x, df=3) - 1 + np.log(x + 1):w", "gate": "~ I(w > 0)"},
        {"formula": "y + np.exp(w) ~ x", "covariance": "tied-diag", "variance": "~ center(x)"},
        {"formula": "y ~ x", "gate": "~ w", "groups": "id", "family": "t", "gate_penalty": 1},
    ],
)
def test_every_option_is_saved(options, tmp_path):
    data = repeated_measures()
    results = fit(data=data, **options)
    results.save(tmp_path / "m")
    loaded = mixreg.load(tmp_path / "m")
    assert str(loaded.summary()) == str(results.summary())
    pd.testing.assert_frame_equal(loaded.posterior(data), results.posterior())


def test_the_file_holds_no_rows(tmp_path):
    for n in (300, 30_000):
        fit("y ~ poly(x, 2)", two_lines(n)).save(tmp_path / "m")
        assert (tmp_path / "m").stat().st_size < 8000
    with pytest.raises(TypeError, match="Pass data"):
        mixreg.load(tmp_path / "m").predict()


def test_own_functions_are_passed_by_name(tmp_path):
    def bend(x):
        return x**1.5

    results = fit("y ~ bend(x)", DATA)
    results.save(tmp_path / "m")
    with pytest.raises(SavedModelError, match="bend"):
        mixreg.load(tmp_path / "m")
    loaded = mixreg.load(tmp_path / "m", functions={"bend": bend})
    np.testing.assert_allclose(loaded.predict(DATA), results.predict())


@pytest.mark.parametrize(
    "term",
    [
        "__import__('pathlib').Path('touched').touch()",
        "w.__class__.__mro__",
        "np.savetxt('touched', w)",
        "w.to_csv('touched')",
        "(lambda: open('touched', 'w'))()",
        "[v for v in w]",
        "I(w + 9**9**9)",
    ],
)
def test_edited_terms_are_refused_unevaluated(path, term, monkeypatch):
    monkeypatch.chdir(path.parent)
    path.write_text(path.read_text().replace("standardize(w)", term))
    with pytest.raises(SavedModelError, match="does not allow"):
        mixreg.load(path)
    assert not path.with_name("touched").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[: len(text) // 2], "damaged"),
        (lambda text: "[1]", "not a saved"),
        (lambda text: text.replace('"nobs": 300', '"nobs": 301'), "checksum"),
        (lambda text: json.dumps(json.loads(text) | {"version": 99}), "upgrade"),
    ],
)
def test_damaged_and_newer_files(path, spoil, message):
    path.write_text(spoil(path.read_text()))
    with pytest.raises(SavedModelError, match=message):
        mixreg.load(path)


def edit_and_sign(path, old, new):
    assert old in path.read_text()
    document = json.loads(path.read_text().replace(old, new))
    content = {k: v for k, v in document.items() if k not in ("format", "version", "checksum")}
    path.write_text(json.dumps(document | {"checksum": _checksum(content)}))


def test_a_transform_takes_exactly_its_listed_state(results, path):
    edit_and_sign(path, '"centres":', '"transform": 0, "centres":')
    np.testing.assert_allclose(mixreg.load(path).predict(DATA), results.predict())
    edit_and_sign(path, '"centres":', '"other":')
    with pytest.raises(SavedModelError, match="damaged"):
        mixreg.load(path)


def test_a_failed_save_keeps_the_old_file(results, path, monkeypatch):
    def full_disk(document, file, **options):
        file.write("{")
        raise OSError("No space left")

    before = path.read_bytes()
    monkeypatch.setattr(json, "dump", full_disk)
    with pytest.raises(OSError, match="No space"):
        results.save(path)
    assert [each.read_bytes() for each in path.parent.iterdir()] == [before]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_pickle_and_deepcopy(clone, ethanol_selection):
    def bend(x):
        return x**1.5

    results = fit(FORMULA + " + bend(x)", DATA, gate=GATE)
    twin = clone(results)
    pd.testing.assert_series_equal(twin.predict(DATA), results.predict(DATA))
    assert str(twin.summary()) == str(results.summary())
    assert str(clone(ethanol_selection).summary()) == str(ethanol_selection.summary())


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes")
def test_a_private_file_stays_private(straight_fit, tmp_path):
    (path := tmp_path / "model.json").touch(0o600)
    straight_fit.save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_an_average_is_saved(ethanol_selection, ethanol, tmp_path):
    average = ethanol_selection.average()
    average.save(tmp_path / "m")
    loaded = mixreg.load(tmp_path / "m")
    pd.testing.assert_frame_equal(loaded.table, average.table)
    np.testing.assert_allclose(loaded.logpdf(ethanol), average.logpdf())
    with pytest.raises(TypeError, match="Pass data"):
        loaded.predict()
