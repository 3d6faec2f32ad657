"""Mixtures of Gaussian regressions with logistic weights, by formula."""

from . import datasets, divergences, exceptions
from ._inference.criteria.calibration import dimension_jump, slope_heuristic
from ._loading import load
from ._selection.averaging import AveragedDensity
from ._selection.ensemble import EnsembleDensity, fit_ensemble
from ._selection.select import select_model
from ._selection.selection import ModelSelection
from ._selection.shapes import theorem_shape
from .density import MixtureDensity
from .distribution import ConditionalDistribution
from .model import MixtureRegression
from .results import MixtureResults, summary_wide

__version__ = "0.1.0"

__all__ = [
    "AveragedDensity",
    "ConditionalDistribution",
    "EnsembleDensity",
    "MixtureDensity",
    "MixtureRegression",
    "MixtureResults",
    "ModelSelection",
    "datasets",
    "dimension_jump",
    "divergences",
    "exceptions",
    "fit_ensemble",
    "load",
    "select_model",
    "slope_heuristic",
    "summary_wide",
    "theorem_shape",
]
