"""Predictions, for anything that can give a mixture for each row."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ._inference.fitted.density import MixtureSource, component_columns
from ._membership.chain.chain import transition_matrices
from ._membership.chain.gate import TRANSITION
from ._membership.logit import mix_rows
from ._mixtures.horizon import AtHorizon, Which
from ._mixtures.mixtures import Deferred, Mixtures, in_blocks
from ._model.sample import Sample
from ._rows import on_parts, require_in_memory
from ._support.facade import Facade, wrap
from ._support.types import Data
from .distribution import ConditionalDistribution, distribution_of

Source = TypeVar("Source", bound=MixtureSource)


class Predictor(Facade[Source]):
    """What densities, results and averages have in common."""

    def _by_response(self, values: np.ndarray, index: pd.Index) -> pd.Series | pd.DataFrame:
        if values.ndim == 1:
            return pd.Series(values, index, name=self._core.responses[0])
        return pd.DataFrame(values, index, self._core.outputs.rename(None))

    def _on_rows(self, method: Callable[..., Any], data: Data | None, **options: Any) -> Any:
        """method(predictor, rows). Rows that are passed need none of the training rows."""
        rows = self._core.lazy_rows() if data is None else data
        if rows is None:
            return method(self, None, **options)
        if self._core.lead.recipes.timeline is not None:
            require_in_memory(rows, "A model with time")
        light = wrap(Predictor, self._core.without_rows())
        return on_parts(rows, partial(method, light, **options), self._core.column_names)

    def _mixtures(
        self, data: Data | None, history: Data | None
    ) -> tuple[Mixtures | Deferred, Sample]:
        if history is None:
            return self._core.deferred(data)
        mixtures, rows = self._core.given(data, history)
        return mixtures.rescaled(), rows

    def get_distribution(
        self, data: Data | None = None, *, history: Data | None = None
    ) -> ConditionalDistribution:
        """The law of the response in each row.

        Parameters
        ----------
        data : DataFrame or dict, optional
            The covariates. For fits, the training rows by default.
        history : DataFrame or dict, optional
            With groups: their rows seen so far, responses included. These tell each group's
            component and random effects. A group that they lack is predicted as a new one.

        Returns
        -------
        ConditionalDistribution
        """
        mixtures, rows = self._mixtures(data, history)
        return distribution_of(self._core, mixtures, rows.index)

    def predict(
        self,
        data: Data | None = None,
        which: str = "mean",
        *,
        history: Data | None = None,
        horizon: float | None = None,
    ) -> pd.Series | pd.DataFrame:
        """Predict from the covariates alone; under a chain, also from each series' earlier rows.

        Parameters
        ----------
        data : DataFrame or dict, optional
            The covariates. For fits, the training rows by default.
        which : str
            The "mean" or the "var" of each response; the "weights" or the "component_means"; the
            "transition" probabilities of a chain; or "restricted_mean" or "sf". A categorical
            response has the probability of each level as its mean; "prob" gives those.
        history : DataFrame or dict, optional
            As in `get_distribution`.
        horizon : float, optional
            For "restricted_mean", the mean time up to it; for "sf", the probability of passing it.
            Both count the cured.

        Returns
        -------
        Series or DataFrame
            With the index of `data`, and NaN where a covariate is missing. Lazy for a Dask frame.
        """
        quantity = self._core.quantity(
            which, horizon, ("mean", "var", "weights", "component_means")
        )
        asked = which if which == "prob" else quantity
        return self._on_rows(Predictor._predict, data, which=asked, history=history)

    def _predict(
        self, data: Data | None, which: Which, history: Data | None
    ) -> pd.Series | pd.DataFrame:
        mixtures, rows = self._mixtures(data, history)
        if which == TRANSITION:
            matrices = transition_matrices(self._core.lead.parameters, rows.columns[TRANSITION])
            moves = pd.MultiIndex.from_product(self._core.moves)
            return pd.DataFrame(matrices.reshape(len(rows), len(moves)), rows.index, moves)
        law = distribution_of(self._core, mixtures, rows.index)
        if isinstance(which, AtHorizon):
            return self._by_response(getattr(law, which.name)(which.horizon), law.index)
        if which == "prob" and len(self._core.responses) > 1:
            items, places, rests = self._core.by_level()
            means = law.mean()[:, places]
            table = pd.DataFrame(np.where(rests, 1 - means, means), law.index, items)
            return table.loc[:, table.columns.get_level_values("level") != "mean"]
        if which in ("mean", "var", "prob"):
            return self._by_response(law.var() if which == "var" else law.mean(), law.index)
        components = self._core.components[: mixtures.k]
        mixtures = mixtures.take(slice(None))
        if which == "weights":
            return pd.DataFrame(np.exp(mixtures.log_weights.T), law.index, components)
        columns = component_columns(components, self._core.outputs)
        means = mixtures.means.transpose(1, 0, 2).reshape(len(law), len(columns))
        return pd.DataFrame(means, law.index, columns)

    def logpdf(self, data: Data | None = None) -> pd.Series:
        """The log density of each row's response given its covariates, whatever its group.

        Under a chain it is given the earlier rows of its series too, so the values sum to llf.
        For a count, a mass at zero or a censored row, it is a log probability.

        Parameters
        ----------
        data : DataFrame or dict, optional
            Covariates and response. For fits, the training rows by default.

        Returns
        -------
        Series
            Lazy for a Dask frame.
        """
        return self._on_rows(Predictor._logpdf, data)

    def _logpdf(self, data: Data | None) -> pd.Series:
        mixtures, rows = self._core.deferred(data, response=True)
        logs = np.empty(len(rows))
        observation = self._core.lead.family.observation
        alone = rows.in_units(None)
        for block, some in in_blocks(mixtures):
            logs[block] = mix_rows(some, observation, alone.take(block)).loglikes
        return pd.Series(logs, rows.index, name="logpdf")
