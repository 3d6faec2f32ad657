"""Predictions, for anything that can give a mixture for each row."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ._checks import one_of
from ._formula.recipes import Encoded
from ._mixtures import Mixtures
from .distribution import ConditionalDistribution


class Predictor(ABC):
    """What densities, results and averages have in common."""

    @property
    @abstractmethod
    def _responses(self) -> Sequence[str]: ...

    @abstractmethod
    def _mixtures(self, data: Any, *, response: bool = False) -> tuple[Mixtures, Encoded]:
        """The mixture in every row of the data, and the rows."""

    def _by_response(self, values: np.ndarray, index: pd.Index) -> pd.Series | pd.DataFrame:
        if values.ndim == 1:
            return pd.Series(values, index, name=self._responses[0])
        return pd.DataFrame(values, index, list(self._responses))

    def get_distribution(self, data: Any = None) -> ConditionalDistribution:
        """The law of the response in each row.

        Parameters
        ----------
        data : DataFrame or dict, optional
            The covariates. For fits, the training rows by default.

        Returns
        -------
        ConditionalDistribution
        """
        mixtures, rows = self._mixtures(data)
        return ConditionalDistribution(mixtures, rows.index, self._responses)

    def predict(self, data: Any = None, which: str = "mean") -> pd.Series | pd.DataFrame:
        """Predict from the covariates alone.

        Parameters
        ----------
        data : DataFrame or dict, optional
            The covariates. For fits, the training rows by default.
        which : {"mean", "var", "weights", "component_means"}
            The mean or the variance of each response, or the weight or mean of each component.

        Returns
        -------
        Series or DataFrame
            With the index of `data`, and NaN where a covariate is missing.
        """
        one_of(which, "which", ("mean", "var", "weights", "component_means"))
        law = self.get_distribution(data)
        if which in ("mean", "var"):
            return self._by_response(law.mean() if which == "mean" else law.var(), law.index)
        mixtures = law._mixtures
        if which == "weights":
            columns = component_columns(len(mixtures.df))
            return pd.DataFrame(np.exp(mixtures.log_weights.T), law.index, columns)
        columns = component_columns(len(mixtures.df), self._responses)
        means = mixtures.means.transpose(1, 0, 2).reshape(len(law), len(columns))
        return pd.DataFrame(means, law.index, columns)

    def logpdf(self, data: Any = None) -> pd.Series:
        """The log density of each row's response given its covariates, whatever its group.

        Parameters
        ----------
        data : DataFrame or dict, optional
            Covariates and response. For fits, the training rows by default.

        Returns
        -------
        Series
        """
        mixtures, rows = self._mixtures(data, response=True)
        assert rows.y is not None
        law, y = ConditionalDistribution(mixtures, rows.index, self._responses), rows.y
        return pd.Series(law.logpdf(y[:, 0] if mixtures.p == 1 else y), rows.index, name="logpdf")


def component_columns(k: int, responses: Sequence[str] = ()) -> pd.Index:
    if len(responses) > 1:
        return pd.MultiIndex.from_product([range(k), responses], names=["component", "response"])
    return pd.RangeIndex(k, name="component")
