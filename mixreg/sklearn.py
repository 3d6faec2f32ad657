"""mixreg as a scikit-learn estimator. It needs the extra ``sklearn``."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from ._families import ModelOptions
from ._fitting.setup import Model, Setup, checked_k
from ._formula.training.designs import Designs
from ._formula.training.options import RowOptions
from ._inference.fitted.ensemble import stacked
from ._inference.fitted.estimation import FitOptions, fitted
from ._selection.ensemble import EnsembleDensity
from ._support.advice import advice_for
from ._support.checks import one_of
from ._support.facade import wrap
from .distribution import ConditionalDistribution
from .model import MixtureRegression
from .results import MixtureResults

__all__ = ["MixtureRegressor"]


class MixtureRegressor(RegressorMixin, BaseEstimator):
    """A regressor that predicts a whole distribution. Redundant features are passed over.

    Parameters
    ----------
    k_components : int, optional
        Fit one mixture with so many components. By default, the ensemble of `fit_ensemble`.
    gate : {"linear", "constant"}
        Whether the weights depend on the features.
    family : str
        As in `MixtureRegression`.
    gate_penalty : float
        As in `MixtureRegression`, for one mixture. The ensemble learns its own.
    effort, n_jobs
        As in `MixtureRegression.fit`.
    random_state : int, RandomState or None
        Seeds the fit.

    Attributes
    ----------
    density_ : EnsembleDensity or MixtureResults
        The fit, whose columns are named ``const``, ``x0``, ``x1`` and so on.
    """

    def __init__(
        self,
        k_components: int | None = None,
        *,
        gate: str = "linear",
        family: str = "gaussian",
        gate_penalty: float = 0.0,
        effort: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.k_components, self.gate, self.family = k_components, gate, family
        self.gate_penalty, self.effort = gate_penalty, effort
        self.n_jobs, self.random_state = n_jobs, random_state

    @staticmethod
    def _with_constant(features: np.ndarray) -> pd.DataFrame:
        table = pd.DataFrame(features).add_prefix("x")
        table.insert(0, "const", 1.0)
        return table

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the features `X`, (rows, columns), to the response `y`."""
        self.__dict__.pop("density_", None)  # a fit that fails leaves no earlier one behind
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        with advice_for(MixtureRegressor):
            return self._fitted(X, y)

    def _fitted(self, X: np.ndarray, y: np.ndarray) -> Self:
        exog = self._with_constant(X)
        constant = one_of(self.gate, "gate", ("linear", "constant")) == "constant"
        arrays = {
            "endog": y.astype(float),
            "exog": exog,
            "exog_gate": exog[["const"]] if constant else None,
        }
        designs = Designs.of_arrays(arrays, RowOptions("raise", "drop"), binary=False)
        options = ModelOptions(self.family, gate_penalty=self.gate_penalty)
        setup = Setup(designs, options.specification())
        setup.designs.training.finish()
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        search = FitOptions(seed=seed, effort=self.effort, n_jobs=self.n_jobs, progress=False)
        if self.k_components is None:
            self.density_: Any = wrap(EnsembleDensity, stacked([setup], np.arange(len(y)), search))
        else:
            model = Model(setup, checked_k(self.k_components))
            self.density_ = wrap(
                MixtureResults, fitted(wrap(MixtureRegression, model), model, search)
            )
        return self

    def predict_distribution(self, X: Any) -> ConditionalDistribution:
        """The law of the response in each row of `X`."""
        check_is_fitted(self, "density_")
        features = validate_data(self, X, dtype=float, reset=False)
        return self.density_.get_distribution(self._with_constant(features))

    def predict(self, X: Any) -> np.ndarray:
        """The mean of the response in each row of `X`."""
        return self.predict_distribution(X).mean()
