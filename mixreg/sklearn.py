"""mixreg as a scikit-learn estimator. It needs the extra ``sklearn``."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import check_random_state
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from ._families import ModelOptions
from ._formula.language.syntax import Formulas
from ._formula.tables.frame import Frame
from ._formula.training.designs import Designs
from ._formula.training.dots import without_dots
from ._formula.training.options import RowOptions
from ._formula.training.training import Training
from ._inference.fitted.ensemble import FEWEST_UNITS, stacked
from ._inference.fitted.estimation import FitOptions, fitted
from ._model.specification import CATEGORICAL
from ._rows.model import Model, checked_k
from ._rows.setup import Setup
from ._selection.ensemble import EnsembleDensity
from ._support.advice import advice_for
from ._support.checks import one_of
from ._support.facade import wrap
from .distribution import ConditionalDistribution
from .model import MixtureRegression
from .results import MixtureResults

__all__ = ["MixtureRegressor", "log_density_scorer"]


def _merged(
    features: pd.DataFrame, y: np.ndarray, weights: Any
) -> tuple[pd.DataFrame, np.ndarray, Any]:
    """Copies of a row as one, in order, so that no fold is tested on a copy of a row it has seen.

    Where equal features have unequal responses, equal rows are ties and not copies. They stay
    apart: holding them out together would hide that response from the fit.
    """
    codes = [pd.factorize(column, sort=True)[0] for _, column in features.items()]
    _, firsts, places = np.unique(
        np.column_stack([*codes, y]), axis=0, return_index=True, return_inverse=True
    )
    if len(firsts) < FEWEST_UNITS or features.iloc[firsts].duplicated().any():
        return features, y, weights
    totals = np.bincount(places.ravel(), weights)
    return (
        features.iloc[firsts].reset_index(drop=True),
        y[firsts],
        None if (totals == 1).all() else totals,
    )


def _apart_from_the_intercept(features: pd.DataFrame) -> pd.DataFrame:
    """A design from patsy has a column with the name of the model's own constant."""
    name = "Intercept"
    while name in features:
        name += "_"
    return features.rename(columns={"Intercept": name})


class MixtureRegressor(RegressorMixin, BaseEstimator):
    """A regressor that predicts a whole distribution. Redundant features are passed over.

    Parameters
    ----------
    k_components : int, optional
        Fit one mixture with so many components. By default, the ensemble of `fit_ensemble`.
    gate : {"linear", "constant"}
        Whether the weights depend on the features.
    family : str or SciPy distribution
        As in `MixtureRegression`.
    gate_penalty, prior
        As in `MixtureRegression`, for one mixture. The ensemble learns its own.
    effort, n_jobs
        As in `MixtureRegression.fit`.
    random_state : int, RandomState or None
        Seeds the fit.

    Attributes
    ----------
    density_ : EnsembleDensity or MixtureResults
        The fit. It has the names of a frame's columns, or else ``const``, ``x0``, ``x1`` and so on.
    """

    def __init__(
        self,
        k_components: int | None = None,
        *,
        gate: str = "linear",
        family: Any = "gaussian",
        gate_penalty: float = 0.0,
        effort: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = 0,
        prior: str | None = "auto",
    ) -> None:
        self.k_components = k_components
        self.gate = gate
        self.family = family
        self.gate_penalty = gate_penalty
        self.effort = effort
        self.prior = prior
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _features(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """A frame with names keeps them, and its text and categories. All else must be numbers."""
        if hasattr(X, "columns") and not isinstance(X, pd.DataFrame):
            X = Frame.of(X).table
        if isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X):
            validate_data(self, X, skip_check_array=True, reset=reset)
            if X.isna().any(axis=None):
                raise ValueError(
                    f"X contains NaN, in {X.columns[X.isna().any()][0]!r}. Impute it first."
                )
            return _apart_from_the_intercept(X.reset_index(drop=True))
        names = getattr(self, "feature_names_in_", None)
        table = pd.DataFrame(
            validate_data(self, X, dtype=float, reset=reset, ensure_min_samples=1 + reset)
        )
        if names is not None and not reset:
            return _apart_from_the_intercept(table.set_axis(names, axis=1))
        table = table.add_prefix("x")
        table.insert(0, "const", 1.0)
        return table

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the features `X` to the response `y`. `sample_weight` weighs the rows."""
        self.__dict__.pop("density_", None)  # a fit that fails leaves no earlier one behind
        if y is None:
            raise ValueError("MixtureRegressor requires y to be passed, but the target y is None.")
        features = self._features(X, reset=True)
        y = column_or_1d(check_array(y, ensure_2d=False), warn=True)
        check_consistent_length(features, y, sample_weight)
        if sample_weight is not None:
            sample_weight = check_array(sample_weight, ensure_2d=False, dtype=float)
        if self.k_components is None and np.ndim(sample_weight) < 2:
            features, y, sample_weight = _merged(features, y, sample_weight)
        with advice_for(MixtureRegressor):
            return self._fitted(features, y.astype(float), sample_weight)

    def _designs(self, features: pd.DataFrame, y: np.ndarray, weights: Any) -> Designs:
        rows = RowOptions("raise", "drop")
        if weights is not None:  # whole numbers are repeats, as scikit-learn has them
            if not weights.any():
                raise ValueError("Every sample_weight is zero. Give some rows a positive weight.")
            rows = replace(
                rows, **{"sample_weight" if (weights % 1).any() else "freq_weights": weights}
            )
        constant = one_of(self.gate, "gate", ("linear", "constant")) == "constant"
        if not hasattr(self, "feature_names_in_"):
            arrays = {
                "endog": y,
                "exog": features,
                "exog_gate": features[["const"]] if constant else None,
            }
            return Designs.of_arrays(arrays, rows, {"": "gaussian"})
        name = "y" + "_" * max(len(feature) for feature in features) * ("y" in features)
        data = features.assign(**{name: y})
        formulas = without_dots(
            Formulas.of(f"{name} ~ .", gate="~ 1" if constant else None), data, rows, {}
        )
        return Designs.of_formulas(
            Training(data, formulas.sides, {}, rows), formulas, 1, {"": "gaussian"}
        )

    def _fitted(self, features: pd.DataFrame, y: np.ndarray, weights: Any) -> Self:
        prior = None if self.k_components is None else self.prior
        options = ModelOptions(self.family, gate_penalty=self.gate_penalty, prior=prior)
        if {*options.families} & {*CATEGORICAL}:
            raise ValueError("A regressor predicts numbers. For levels, use MixtureRegression.")
        setup = Setup(self._designs(features, y, weights), options.specification())
        setup.designs.training.finish()
        seed = int(check_random_state(self.random_state).randint(2**31 - 1))
        search = FitOptions(seed=seed, effort=self.effort, n_jobs=self.n_jobs, progress=False)
        if self.k_components is None:
            self.density_: Any = wrap(
                EnsembleDensity, stacked([setup], np.arange(len(setup.sample)), search)
            )
        else:
            model = Model(setup, checked_k(self.k_components))
            self.density_ = wrap(
                MixtureResults, fitted(wrap(MixtureRegression, model), model, search)
            )
        return self

    def predict_distribution(self, X: Any) -> ConditionalDistribution:
        """The law of the response in each row of `X`."""
        check_is_fitted(self, "density_")
        features = self._features(X, reset=False)
        if not hasattr(self, "feature_names_in_") and isinstance(X, pd.DataFrame):
            features = self._features(X.to_numpy(), reset=False)
        return self.density_.get_distribution(features)

    def predict(self, X: Any) -> np.ndarray:
        """The mean of the response in each row of `X`."""
        return self.predict_distribution(X).mean()


def log_density_scorer(estimator: Any, X: Any, y: Any) -> float:
    """The mean log density of `y`, for ``scoring=``. Higher is better.

    Parameters
    ----------
    estimator : MixtureRegressor or Pipeline
        A fitted regressor, or a pipeline that ends in one.
    X, y : array_like
        The features and the response.
    """
    while isinstance(estimator, Pipeline):
        X = estimator[:-1].transform(X) if len(estimator) > 1 else X
        estimator = estimator[-1]
    if not isinstance(estimator, MixtureRegressor):
        raise TypeError(
            f"log_density_scorer needs a MixtureRegressor, or a Pipeline that ends in one; got "
            f"{type(estimator).__name__}."
        )
    return float(estimator.predict_distribution(X).logpdf(np.ravel(y)).mean())
