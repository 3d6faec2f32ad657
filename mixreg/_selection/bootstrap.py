"""The public face of a selection's bootstrap."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from .._inference.criteria.reselection import Reselection
from .._inference.effects.effect_tables import effects_under
from .._inference.effects.effects import EffectRequest
from .._inference.effects.prediction import PredictionResults, predictions
from .._support.checks import one_of
from .._support.facade import Facade
from .._support.types import Data
from ..results import MarginalEffects, effects_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .._report.tables.tables import Summary


class SelectionBootstrap(Facade[Reselection]):
    """What `ModelSelection.bootstrap` returns.

    Its intervals run between percentiles of the resamples' picks, and always hold the pick's own.
    """

    def __repr__(self) -> str:
        return f"<SelectionBootstrap of {len(self._core.outcomes)} resamples; see summary()>"

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    @property
    def picks(self) -> pd.DataFrame:
        """The share of the resamples in which each criterion (columns) picks each model (rows)."""
        picks = pd.DataFrame([outcome.picks for outcome in self._core.outcomes])
        count = len(self._core.selection.entries)
        return pd.DataFrame(
            {name: np.bincount(pick, minlength=count) / len(pick) for name, pick in picks.items()}
        )

    @property
    def n_failed(self) -> int:
        """The resamples that are left out, since no model had a sound fit."""
        return self._core.failed

    def get_prediction(self, data: Data | None = None) -> PredictionResults:
        """The picked fit's predicted means, with errors and intervals that allow for the choice.

        Parameters
        ----------
        data : DataFrame or dict, optional
            The covariates; the training rows by default.
        """
        selection = self._core.selection
        encoded = {}
        for fit in filter(None, selection.estimates):
            if id(fit.recipes) not in encoded:
                encoded[id(fit.recipes)] = fit.recipes.encode(fit.rows(data))
        draws = [
            density.mixtures(encoded[id(density.recipes)])[0].mean()
            for density in self._core.densities
        ]
        best = selection.picked(selection.criterion)
        return predictions(best, data, "mean", draws=np.array(draws))

    def get_margeff(
        self, which: str = "mean", at: Any = "overall", *, data: Data | None = None, **options: Any
    ) -> MarginalEffects:
        """The picked fit's effects, with errors and intervals that allow for the choice.

        Parameters
        ----------
        which : {"mean", "var"}
            Components differ from one K to another, so only these compare.
        at, data, **options
            As in `MixtureResults.get_margeff`.
        """
        selection = self._core.selection
        request = EffectRequest(one_of(which, "which", ("mean", "var")), at, data, **options)
        best = selection.picked(selection.criterion)
        fits = [
            selection.estimates[outcome.picks[selection.criterion]]
            for outcome in self._core.outcomes
        ]
        return effects_of(best, request, effects_under(best, request, fits, self._core.densities))

    def summary(self) -> "Summary":
        """How often each criterion picks each model.

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        from .._report.tables.selection_summary import summarise_picks

        return summarise_picks(
            self._core.selection, self.picks, len(self._core.outcomes), self.n_failed
        )

    def plot(self) -> "Figure":
        """How often each criterion picks each K."""
        from .._report.plots.selection_plot import draw_picks

        return draw_picks(self._core.selection, self.picks)
