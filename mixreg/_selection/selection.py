"""The public face of a fitted collection."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from .._inference.criteria.comparison import Comparison, checked_criterion
from .._inference.criteria.reselection import reselected
from .._inference.fitted.source import Source
from .._inference.resampling.outcomes import LikelihoodRatioResults
from .._inference.resampling.resampling import LikelihoodRatio, Resampling, recursion_of
from .._rows.model import checked_k
from .._support.caller import warn
from .._support.checks import real_number
from .._support.facade import Facade, wrap
from .._support.parallel import working
from .._support.types import Seed
from ..exceptions import DegenerateFitWarning
from ..results import MixtureResults
from .averaging import AveragedDensity
from .bootstrap import SelectionBootstrap

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .._report.tables.tables import Summary


class ModelSelection(Facade[Comparison]):
    """The fits of a collection of models, as `select_model` returns them.

    Attributes
    ----------
    results : list of MixtureResults or None
        The fits in the order of `table`, with None where one failed. Their intervals take
        their model as given.
    criterion : str or float
        The criterion behind `best`.
    calibrations : dict
        The `Calibration` of "slope" and of "jump", where they could be calibrated.
    """

    def __init__(self, comparison: Comparison) -> None:
        self._core = comparison
        self.criterion = comparison.criterion
        self.calibrations = comparison.calibrations
        self.results = [wrap(MixtureResults, fit) if fit else None for fit in comparison.estimates]
        self._picks: dict[int, MixtureResults] = {}

    def __repr__(self) -> str:
        return f"<ModelSelection of {len(self.results)} models; see summary()>"

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    @property
    def table(self) -> pd.DataFrame:
        """One row per model. Every criterion is -2 llf + 2 pen, so lower is better."""
        return self._core.table

    @property
    def kappa(self) -> dict[str, float]:
        """By criterion, the kappa in pen = kappa * dim (or the penalty shape)."""
        return {n: value for n, value in self._core.kappa.items() if n not in ("abic", "caic")}

    @property
    def notes(self) -> list[str]:
        """Failures and warnings, as `summary` prints them."""
        return [note.text() for note in self._core.notes]

    def _fit(self, criterion: str | float) -> MixtureResults:
        position = self._core.pick(criterion)
        if position not in self._picks:
            self._picks[position] = wrap(MixtureResults, self._core.picked(criterion))
        return self._picks[position]

    @property
    def best(self) -> MixtureResults:
        """The fit that `criterion` picks. Its predictions and effects allow for the choice."""
        return self._fit(self.criterion)

    def best_by(self, criterion: str | float) -> MixtureResults:
        """The fit that another criterion picks, with a warning if that choice is doubtful.

        Parameters
        ----------
        criterion : {"aic", "bic", "abic", "caic", "icl", "slope", "jump", "cv"} or float
            A number is the kappa in pen = kappa * dim (or the penalty shape). "cv" runs the
            cross-validation on first use, and adds its columns to `table`.

        Returns
        -------
        MixtureResults
        """
        criterion = checked_criterion(criterion)
        fit = self._fit(criterion)
        self._core.warn(criterion)
        return fit

    def summary(self) -> "Summary":
        """Every model under every criterion, with each criterion's pick and kappa.

        Returns
        -------
        statsmodels.iolib.summary.Summary
        """
        from .._report.tables.selection_summary import summarise

        return summarise(self._core)

    def summary_frame(self) -> pd.DataFrame:
        """`table`, with the criteria that pick each model in the column `picked_by`."""
        picks = self._core.picks()
        names = [
            ", ".join(str(c) for c in picks if picks[c] == i) for i in range(len(self.results))
        ]
        return self.table.assign(picked_by=names)

    def plot(self, criteria: Sequence[str] | None = None) -> "Figure":
        """The criteria across K and, where calibrated, the slope fit and the dimension jump.

        Parameters
        ----------
        criteria : list of str, optional
            Only these, such as ``["bic"]``, and only the panels that they need.
        """
        from .._report.plots.selection_plot import draw

        return draw(self._core, criteria)

    def average(self, temperature: float = 10.0) -> AveragedDensity:
        """Average the sound fits of all models, and the other sound optima that the search met.

        Parameters
        ----------
        temperature : float
            Weights are proportional to exp(-BIC / (2 * temperature)). At 1 they are the usual
            BIC weights, which all but choose one model; flatter ones predict better.

        Returns
        -------
        AveragedDensity
        """
        temperature = real_number(temperature, "temperature")
        fits = {i: fit for i, fit in enumerate(self._core.estimates) if fit is not None}
        sound = {i: fit for i, fit in fits.items() if fit.statistics.status != "degenerate"}
        if not sound:
            warn(DegenerateFitWarning, "No fit is sound, so the average is of degenerate ones.")
        return AveragedDensity(sound or fits, temperature)

    def lr_test(
        self,
        k: int,
        n_boot: int = 199,
        *,
        seed: Seed = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> LikelihoodRatioResults:
        """Test k components against k + 1, by simulating the likelihood ratio from the k fit.

        The formulas and structure are those of `best`. The data and every simulated sample get
        the same search, from 1 to k + 1 components.

        Parameters
        ----------
        k : int
            The number of components under the null hypothesis.
        n_boot : int
            The number of simulated samples.
        seed, n_jobs, progress
            As in `MixtureRegression.fit`.

        Returns
        -------
        LikelihoodRatioResults
        """
        criterion = "bic" if self.criterion in self._core.uncalibrated else self.criterion
        source = self._core.fit_picked(criterion).with_rows("lr_test")
        return _lr_test(source, checked_k(k), Resampling.checked(n_boot, seed, n_jobs, progress))

    def enumeration(
        self,
        lr_test: bool = False,
        *,
        n_boot: int = 99,
        seed: Seed = 0,
        n_jobs: int | None = None,
        progress: bool | None = None,
    ) -> "Summary":
        """The table that papers print: each model's llf, dim, criteria, entropy and smallest share.

        Parameters
        ----------
        lr_test : bool
            Add the p-value of the bootstrap likelihood ratio test of each K against K - 1.
        n_boot, seed, n_jobs, progress
            As in `lr_test`.

        Returns
        -------
        statsmodels.iolib.summary.Summary
            Print it, or call ``as_latex``, ``as_html`` or ``as_csv``.
        """
        from .._report.tables.selection_summary import enumerate_models

        tests = {}
        resampling = Resampling.checked(n_boot, seed, n_jobs, progress)
        for position, fit in enumerate(self._core.estimates if lr_test else ()):
            if fit and (k := fit.density.layout.k) > 1 and not fit.statistics.degenerate:
                tests[position] = _lr_test(fit.with_rows("lr_test"), k - 1, resampling).pvalue
        return enumerate_models(self._core, tests if lr_test else None)

    def bootstrap(
        self,
        n_boot: int = 200,
        seed: Seed = 0,
        n_jobs: int | None = None,
        *,
        progress: bool | None = None,
    ) -> SelectionBootstrap:
        """Repeat the selection on resamples, for intervals that allow for having chosen the model.

        Rows, or whole groups or clusters, are drawn with replacement. Every model climbs from the
        optima that the selection found.

        Parameters
        ----------
        n_boot : int
            The number of resamples.
        seed, n_jobs, progress
            As in `MixtureRegression.fit`.

        Returns
        -------
        SelectionBootstrap
        """
        resampled = reselected(self._core, Resampling.checked(n_boot, seed, n_jobs, progress))
        return wrap(SelectionBootstrap, resampled)


def _lr_test(source: Source, k: int, resampling: Resampling) -> LikelihoodRatioResults:
    sweep = source.sweep(range(1, checked_k(k + 1) + 1))
    source.setup.check_size(k + 1)
    source.setup.check_rows(k + 1)
    with working(resampling.n_jobs, False, "") as pool:
        smaller, larger = LikelihoodRatio(sweep).fits(sweep.sample, sweep.settings, pool)
    if smaller.collapsed.any() or larger.collapsed.any():
        warn(
            DegenerateFitWarning,
            f"The fit with {k} or {k + 1} components is degenerate, so the test may reflect a "
            "spike rather than a component. Its notes say why.",
        )
    null = resampling.run(LikelihoodRatio(sweep, smaller.parameters, recursion_of(source.setup)))
    return LikelihoodRatioResults(k, 2 * (larger.llf - smaller.llf), np.array(null))
