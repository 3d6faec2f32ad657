import sys

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

from mixreg import MixtureRegression, datasets, select_model
from mixreg.exceptions import SelectionWarning

matplotlib.use("Agg")
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _figures_closed():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


@pytest.fixture
def ethanol():
    return datasets.load("ethanol")


@pytest.fixture(scope="session")
def ethanol_selection():
    with pytest.warns(SelectionWarning, match="need not be classes"):
        return select_model("NOx ~ E", datasets.load("ethanol"), k_components=range(1, 13))


@pytest.fixture(scope="session")
def straight_fit():
    return MixtureRegression.from_formula("y ~ x", datasets.simulate("straight", 600), 2).fit()


def pytest_addoption(parser):
    parser.addoption("--whole", action="store_true", help="all of the conformance suite")
