"""Threads, processes, a cluster, progress, interruption and the compiler's cache."""

import signal
import subprocess
import sys

import joblib
import pandas as pd
import pytest
from support import fit, two_lines

from mixreg import datasets, select_model


def work(n_jobs):
    def bend(x):
        return x**1.5

    grid = {"gate": ["~ 1", "~ w"], "k_components": [1, 2], "criterion": "cv", "effort": 0.1}
    selection = select_model(["y ~ x", "y ~ bend(x)"], two_lines(), n_jobs=n_jobs, **grid)
    test = selection.lr_test(1, 6, n_jobs=n_jobs)
    samples = selection.best.bootstrap(12, n_jobs=n_jobs).samples
    return selection.table, samples, pd.DataFrame(test.null_statistics)


def assert_equal_work(found):
    for each, serial in zip(found, work(None), strict=True):
        pd.testing.assert_frame_equal(each, serial, check_exact=True)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_results_do_not_depend_on_the_backend(backend):
    with joblib.parallel_config(backend=backend):
        found = work(2)
    assert_equal_work(found)


def test_a_dask_cluster_gives_the_same_results():
    from distributed import Client, LocalCluster

    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    with LocalCluster(n_workers=2, processes=True, **local) as cluster, Client(cluster) as client:
        with joblib.parallel_config(backend="dask"):
            found = work(-1)
        assert any(client.run(lambda: "mixreg" in sys.modules).values())
    assert_equal_work(found)


@pytest.mark.parametrize("n", [2000, 100_000])
def test_one_fit_does_not_depend_on_its_threads(n):
    data = datasets.simulate("curved", n)
    one, three = (fit("y ~ x", data, 3, {"n_jobs": jobs}) for jobs in (1, 3))
    assert one.params.equals(three.params)


def test_progress_shows_only_when_asked_or_watched(capsys):
    select_model("y ~ x", two_lines(), k_components=[1, 2])
    assert "Fitting" not in capsys.readouterr().err
    select_model("y ~ x", two_lines(), k_components=[1, 2], progress=True)
    assert "2/2" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_stops_hours_of_work(n_jobs):
    script = (
        "import signal, mixreg\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "mixreg.select_model('y ~ x', mixreg.datasets.simulate('curved', 20000), effort=100, "
        f"covariance=['full', 'tied'], k_components=range(1, 60), progress=True, n_jobs={n_jobs})"
    )
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True) as job:
        try:
            next(line for line in job.stderr if "/118" in line and " 0/" not in line)
            job.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in job.communicate(timeout=120)[1]
        finally:
            job.kill()


def test_a_gaussian_fit_compiles_no_other_family():
    script = (
        "import sys, mixreg\n"
        "mixreg.select_model('NOx ~ E', mixreg.datasets.load('ethanol'), k_components=2)\n"
        "from mixreg._kernels.compiling import Kernel\n"
        "folders = 'mixreg._families', 'mixreg._likelihood.traced'\n"
        "modules = [m for name, m in sys.modules.items() if name.startswith(folders)]\n"
        "kernels = [k for m in modules for k in vars(m).values() if isinstance(k, Kernel)]\n"
        "print({k.function.__module__ for k in kernels if k.is_compiled})"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.strip() == "{'mixreg._families.gaussian'}"


def test_kernels_run_where_no_cache_can_be_written():
    script = (
        "import tempfile\n"
        "def refuse(*args, **options): raise PermissionError\n"
        "tempfile.TemporaryFile = refuse\n"  # how numba probes each folder
        "import mixreg\n"
        "data = mixreg.datasets.load('CO2data')\n"
        "print(mixreg.MixtureRegression.from_formula('CO2 ~ GNP', data, gate='~ 1').fit().llf)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "compiling its kernels" in done.stderr
    assert float(done.stdout) == pytest.approx(-66.940, abs=1e-3)


def test_heavy_libraries_wait_until_they_are_needed():
    script = (
        "import sys, mixreg\n"
        "mixreg.select_model('NOx ~ E', mixreg.datasets.load('ethanol'), k_components=2)\n"
        "print([m for m in ('scipy.stats', 'statsmodels', 'matplotlib') if m in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
