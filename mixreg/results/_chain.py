"""The part of the results that a Markov chain adds: its moves, its path and forecasts."""

import numpy as np
import pandas as pd

from .._inference.effects.moves import durations
from .._inference.fitted.chain_density import ChainDensity, chain_of
from .._inference.fitted.estimate import Estimate
from .._inference.fitted.forecast import forecast
from .._support.checks import entropy_of, whole_number
from .._support.facade import Facade
from .._support.types import Data, Seed
from ..distribution import ConditionalDistribution, distribution_of


class Regimes(Facade[Estimate]):
    """What needs `transition`."""

    def _chain(self, name: str) -> ChainDensity:
        """For a property, whose absence must be an AttributeError."""
        try:
            return chain_of(self._core.density, name)
        except ValueError as error:
            raise AttributeError(str(error)) from None

    @property
    def transition_matrix(self) -> pd.DataFrame:
        """The probability of each move, from rows to columns; averaged over the training rows."""
        states = self._core.components
        matrix = self._chain("transition_matrix").mean_matrix
        return pd.DataFrame(matrix, states.rename("from"), states.rename("to"), copy=True)

    @property
    def durations(self) -> pd.Series:
        """The expected stay in each state under `transition_matrix`, in periods."""
        matrix = self._chain("durations").mean_matrix
        return pd.Series(durations(matrix), self._core.components, name="duration")

    def decode(self, data: Data | None = None) -> pd.Series:
        """The likeliest path of states, which may differ from each row's likeliest state.

        Parameters
        ----------
        data : DataFrame or dict, optional
            Times, covariates and responses; the training rows by default.

        Returns
        -------
        Series
            The state of each row, or NaN where it is incomplete. The states of periods without
            a row are summed over.
        """
        density = chain_of(self._core.density, "decode")
        rows = density.in_units(self._core.rows(data), response=True)
        states = density.chain.decoded(density.family, density.parameters, rows)
        path = pd.Series(density.components[states], rows.index, name="component")
        return path.where(states >= 0)

    def forecast(
        self, steps: int = 1, data: Data | None = None, *, seed: Seed = 0
    ) -> ConditionalDistribution:
        """The law of the response in the periods that follow each fitted series.

        It takes the parameters as known.

        Parameters
        ----------
        steps : int
            The number of periods.
        data : DataFrame or dict, optional
            Their covariates, if the model has any: rows with their times, or else in order. For a
            panel it has the column of `groups` too, and only its series are forecast.
        seed : int, Generator or None
            Seeds the paths that are simulated where the response is lagged. Any other forecast is
            exact.

        Returns
        -------
        ConditionalDistribution
            Its index has the times, after the series in a panel.
        """
        density = chain_of(self._core.density, "forecast")
        rng = np.random.default_rng(entropy_of(seed))
        return distribution_of(density, *forecast(density, whole_number(steps, "steps"), data, rng))
