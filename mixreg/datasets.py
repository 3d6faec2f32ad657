"""Real data sets, and two simulated designs."""

import tomllib
from pathlib import Path

import numpy as np
import pandas as pd

from ._support.checks import check_limit, entropy_of, one_of, whole_number
from ._support.types import Seed
from .density import MixtureDensity

__all__ = ["info", "load", "names", "simulate", "true_density"]

# Coefficients of 1, x and x**2, for each of the two components.
_DESIGNS = {
    "straight": ("y ~ x", [[8.0, 0.6], [-15.0, 0.4]]),
    "curved": ("y ~ x + I(x**2)", [[7.4, 0.0], [-22.0, 0.0], [15.0, -0.4]]),
}


def _folder() -> Path:
    """The data are inside an installed package, and beside the package in a checkout."""
    installed = Path(__file__).with_name("_data")
    return installed if installed.is_dir() else Path(__file__).parents[1] / "datasets"


def _credits() -> dict[str, dict[str, str]]:
    return tomllib.loads((_folder() / "credits.toml").read_text(encoding="utf-8"))


def names() -> list[str]:
    """The names that `load` accepts."""
    return list(_credits())


def info(name: str) -> dict[str, str]:
    """A data set's `description`, `credit`, the `source` of this copy and its `terms`."""
    return _credits()[one_of(name, "name", names())]


def load(name: str) -> pd.DataFrame:
    """Load a real data set.

    Parameters
    ----------
    name : str
        One of `names`, such as "ethanol".

    Returns
    -------
    DataFrame
        A fresh copy, with what `info` gives in its ``attrs``.
    """
    about = info(name)
    data = pd.read_csv(_folder() / f"{name}.csv")
    data.attrs.update(about)
    return data


def true_density(design: str) -> MixtureDensity:
    """The density of y given x in a simulated design.

    Both designs are mixreg's own. The second component has the weight logistic(15x - 7), and the
    variances are 0.3 and 0.4.

    Parameters
    ----------
    design : {"straight", "curved"}
        The means are 8 - 15x and 0.6 + 0.4x, or 7.4 - 22x + 15x**2 and -0.4x**2.

    Returns
    -------
    MixtureDensity
    """
    formula, means = _DESIGNS[one_of(design, "design", _DESIGNS)]
    gate = [[0.0, -7.0], [0.0, 15.0]]
    return MixtureDensity.from_params(formula, means, [0.3, 0.4], gate, gate="~ x", eval_env={})


def simulate(design: str, n: int = 2000, *, seed: Seed = 0) -> pd.DataFrame:
    """Draw a sample of a simulated design, with x uniform on [0, 1].

    Parameters
    ----------
    design : {"straight", "curved"}
        See `true_density`.
    n : int
        The number of rows.
    seed : int, Generator or None
        Seeds the draws.

    Returns
    -------
    DataFrame
        The columns x, y and component.
    """
    check_limit("design cells", 2 * whole_number(n, "n"), "n", "Simulate fewer rows.")
    rng = np.random.default_rng(entropy_of(seed))
    return true_density(design).simulate({"x": rng.random(n)}, seed=rng)
