"""Saved files as public objects."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from ._inference.fitted.average import Average
from ._inference.fitted.density import Density
from ._inference.fitted.ensemble import Ensemble
from ._inference.fitted.estimate import Estimate
from ._selection.averaging import AveragedDensity
from ._selection.ensemble import EnsembleDensity
from ._storage.files import read
from ._support.facade import wrap
from .density import MixtureDensity
from .results import MixtureResults


def load(
    path: str | os.PathLike[str], *, functions: Mapping[str, Any] | None = None, family: Any = None
) -> Any:
    """Load what the `save` of results, a density, an average or an ensemble wrote.

    The terms of its formulas are checked against a small syntax before any is evaluated.

    Parameters
    ----------
    path : str or path
        The file.
    functions : dict, optional
        By name, the functions and other objects of your own that the formulas use.
    family : SciPy distribution or list of them, optional
        The law of your own that the model was fitted with.

    Returns
    -------
    MixtureResults, MixtureDensity, AveragedDensity or EnsembleDensity
        Loaded results hold no rows, so their methods need `data`.
    """
    saved = read(path, functions or {}, [] if family is None else list(np.ravel(family)))
    public: dict[type, Any] = {
        Density: MixtureDensity,
        Estimate: MixtureResults,
        Average: AveragedDensity,
        Ensemble: EnsembleDensity,
    }
    return wrap(public[type(saved)], saved)
