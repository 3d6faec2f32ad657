"""The plots of a fit. Matplotlib loads when the first is drawn."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from .._inference.fitted.estimate import Estimate
from .._report.plots.plot_data import PlotData
from .._support.checks import checked_labels
from .._support.facade import Core, Facade, unwrap
from .._support.types import Data

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


Plot = TypeVar("Plot", bound=Callable[..., "Figure"])


def _with_labels(plot: Plot) -> Plot:
    """Takes the plot's argument `labels`. Names that the figure does not show are passed over."""

    @wraps(plot)
    def drawn(*arguments: Any, labels: Mapping[str, str] | None = None, **options: Any) -> "Figure":
        from .._report.plots.canvas import labelled

        with labelled(checked_labels(labels)):
            return plot(*arguments, **options)

    return cast(Plot, drawn)


def _on_the_plotted_rows(plot: Plot) -> Plot:
    """Without data, a fit to rows on other machines shows a sample of them, and says so."""

    @wraps(plot)
    def drawn(self: Any, *arguments: Any, data: Data | None = None, **options: Any) -> "Figure":
        line = ""
        if data is None:
            data, line = unwrap(self).plotted_rows()
        figure = plot(self, *arguments, data=data, **options)
        if line:
            figure.supxlabel(line, x=0.99, ha="right", fontsize="small", color="0.4")
        return figure

    return cast(Plot, drawn)


class DensityPlots(Facade[Core]):
    """Those that need only the conditional density, so that an ensemble has them too."""

    @_with_labels
    @_on_the_plotted_rows
    def plot_density(
        self,
        x: str | None = None,
        *,
        data: Data | None = None,
        at: Mapping[str, Any] | None = None,
        response: str | None = None,
        levels: Sequence[float] = (0.5, 0.8, 0.95),
        ax: "Axes | None" = None,
        labels: Mapping[str, str] | None = None,
    ) -> "Figure":
        """The conditional density as nested highest-density bands, with its mean and the rows.

        Parameters
        ----------
        x, data, at, response, ax
            As in `MixtureResults.plot`.
        levels : sequence of float
            The probability within each band.
        labels : dict, optional
            New names for variables, as in `mixreg.summary_wide`.

        Returns
        -------
        Figure
        """
        from .._report.plots import fit_plots

        return fit_plots.density(PlotData(self._core, data, x, at, response), levels, ax)

    @_with_labels
    @_on_the_plotted_rows
    def plot_diagnostics(
        self,
        x: str | None = None,
        *,
        data: Data | None = None,
        response: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> "Figure":
        """Quantile residuals, which are standard normal if the fitted density is right.

        Those of counts, zeros and censored rows are randomised. Counts also get a rootogram.

        Parameters
        ----------
        x : str, optional
            The covariate to plot them against. By default the only one, or the predicted mean.
        data, response
            As in `MixtureResults.plot`.
        labels : dict, optional
            New names for variables, as in `mixreg.summary_wide`.

        Returns
        -------
        Figure
        """
        from .._report.plots.diagnostics import diagnostics

        return diagnostics(PlotData(self._core, data, x, None, response))


class Plots(DensityPlots[Estimate]):
    """Each returns its figure."""

    @_with_labels
    @_on_the_plotted_rows
    def plot(
        self,
        x: str | None = None,
        *,
        data: Data | None = None,
        at: Mapping[str, Any] | None = None,
        response: str | None = None,
        ax: "Axes | None" = None,
        labels: Mapping[str, str] | None = None,
    ) -> "Figure":
        """The rows coloured by component, with the mean curves, above the weights.

        A categorical response shows its levels' probabilities instead.

        Parameters
        ----------
        x : str, optional
            The covariate on the axis, a number or a factor. Needed if there are several.
        data : DataFrame or dict, optional
            The rows to show; the training rows by default.
        at : dict, optional
            Values of the other covariates; by default their median or most frequent level.
        response : str, optional
            The one response to show.
        ax : Axes, optional
            Draw here, one response and without the weights.
        labels : dict, optional
            New names for variables, as in `mixreg.summary_wide`.

        Returns
        -------
        Figure
        """
        from .._report.plots import factor_plots, fit_plots, item_plots

        shown = PlotData(self._core, data, x, at, response, factors=True)
        model = self._core.density.layout.specification
        several = len(shown.responses) > 1
        has_levels = any(y in shown.responses and level != "mean" for y, level in self._core.items)
        if shown.on_levels and not has_levels:
            return factor_plots.components(shown, ax)
        if has_levels and shown.numeric and not shown.on_levels and not several:
            return item_plots.levels(shown, ax)
        if has_levels or (several and model.composite and not shown.numeric):
            return self.plot_items(data=data)
        return fit_plots.components(shown, ax)

    @_with_labels
    def plot_items(
        self,
        alpha: float = 0.05,
        *,
        data: Data | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> "Figure":
        """The profile of each component over the responses, as `item_table` gives it.

        Parameters
        ----------
        alpha, data
            As in `item_table`.
        labels : dict, optional
            New names for variables, as in `mixreg.summary_wide`.

        Returns
        -------
        Figure
        """
        from .._report.plots import item_plots

        return item_plots.items(self._core, alpha, data)

    @_with_labels
    @_on_the_plotted_rows
    def plot_survival(
        self,
        by: str | None = None,
        *,
        data: Data | None = None,
        ax: "Axes | None" = None,
        labels: Mapping[str, str] | None = None,
    ) -> "Figure":
        """The fitted survival curve, averaged over the rows, on top of Kaplan and Meier's.

        Parameters
        ----------
        by : str, optional
            A column, for a pair of curves in each of its levels. Without it, the plot also has
            each component's curve.
        data, ax
            As in `plot`.
        labels : dict, optional
            New names for variables, as in `mixreg.summary_wide`.

        Returns
        -------
        Figure
        """
        from .._report.plots import survival_plot

        return survival_plot.draw(PlotData(self._core, data, None, None, None), by, ax)

    @_with_labels
    def plot_effect(
        self,
        variable: str,
        which: str = "mean",
        *,
        at: Mapping[str, Any] | None = None,
        response: str | None = None,
        alpha: float = 0.05,
        data: Data | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> "Figure":
        """A prediction along one variable, above that variable's effect, with confidence bands.

        Parameters
        ----------
        variable : str
            A number or a factor.
        at, alpha, data
            As in `boundaries`.
        which : {"mean", "weights", "component_means"}
            As in `predict`.
        response : str, optional
            The one to show, if there are several; or the level of a categorical response.
        labels : dict, optional
            New names for variables, as in `mixreg.summary_wide`.

        Returns
        -------
        Figure
        """
        from .._report.plots import effect_plot

        return effect_plot.draw(self._core, variable, which, at or {}, response, alpha, data)

    @_with_labels
    def plot_smooths(
        self, alpha: float = 0.05, *, labels: Mapping[str, str] | None = None
    ) -> "Figure":
        """Each smooth on the scale of its predictor, centred, with a band. A surface has contours.

        Parameters
        ----------
        alpha : float
            One minus the level of the bands, which holds on average along a curve.
        labels : dict, optional
            New names for variables, as in `mixreg.summary_wide`.

        Returns
        -------
        Figure
        """
        from .._report.plots import smooth_plots

        return smooth_plots.draw(self._core, alpha)

    @_with_labels
    def plot_regimes(
        self,
        *,
        data: Data | None = None,
        kind: str = "smoothed",
        response: str | None = None,
        series: Any = None,
        labels: Mapping[str, str] | None = None,
    ) -> "Figure":
        """For a chain: the series, coloured by state, over the states' probabilities.

        A panel shows each state's mean response and its share of the series, at each time.

        Parameters
        ----------
        data : DataFrame or dict, optional
            The rows to show; the training rows by default.
        kind : {"smoothed", "filtered", "predicted"}
            As in `posterior`.
        response : str, optional
            The response to show; by default the first.
        series : label, optional
            The one of `groups` to show.
        labels : dict, optional
            New names for variables, as in `mixreg.summary_wide`.

        Returns
        -------
        Figure
        """
        from .._report.plots import regime_plot

        return regime_plot.draw(self._core, data, kind, response, series)

    @_with_labels
    @_on_the_plotted_rows
    def plot_trajectories(
        self,
        x: str | None = None,
        *,
        data: Data | None = None,
        at: Mapping[str, Any] | None = None,
        response: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> "Figure":
        """A panel for each component, with its mean and a line for each of up to 300 groups.

        Parameters
        ----------
        x, data, at, response
            As in `plot`.
        labels : dict, optional
            New names for variables, as in `mixreg.summary_wide`.

        Returns
        -------
        Figure
        """
        from .._report.plots import class_plots

        return class_plots.trajectories(PlotData(self._core, data, x, at, response))

    @_with_labels
    @_on_the_plotted_rows
    def plot_map(
        self,
        which: str = "labels",
        *,
        data: Data | None = None,
        at: Mapping[str, float] | None = None,
        image: bool = False,
        ax: "Axes | None" = None,
        labels: Mapping[str, str] | None = None,
    ) -> "Figure":
        """The rows at their coordinates, with the cells of the partition drawn over them.

        Parameters
        ----------
        which : {"labels", "weights"}
            Each row's most probable component, or a panel with the weight of each component.
        data : DataFrame or dict, optional
            As in `plot`.
        at : dict, optional
            With three coordinates, the one to slice across and where; by default the last one's
            median.
        image : bool
            Let the first coordinate run down and the second across, as an image's do.
        ax : Axes, optional
            Draw the labels here.
        labels : dict, optional
            New names for variables, as in `mixreg.summary_wide`.

        Returns
        -------
        Figure
        """
        from .._report.plots import map_plot

        return map_plot.draw(PlotData(self._core, data, None, None, None), which, at, image, ax)

    @_with_labels
    @_on_the_plotted_rows
    def plot_pairs(
        self, *, data: Data | None = None, labels: Mapping[str, str] | None = None
    ) -> "Figure":
        """Each pair of responses, with the components' ellipses at two standard deviations.

        Parameters
        ----------
        data : DataFrame or dict, optional
            As in `plot`.
        labels : dict, optional
            New names for variables, as in `mixreg.summary_wide`.

        Returns
        -------
        Figure
        """
        from .._report.plots import class_plots

        return class_plots.pairs(PlotData(self._core, data, None, None, None))

    @_with_labels
    @_on_the_plotted_rows
    def plot_posteriors(
        self, *, data: Data | None = None, labels: Mapping[str, str] | None = None
    ) -> "Figure":
        """A rootogram of each component's posteriors. A well separated one has few in the middle.

        Parameters
        ----------
        data : DataFrame or dict, optional
            As in `plot`.
        labels : dict, optional
            New names for variables, as in `mixreg.summary_wide`.

        Returns
        -------
        Figure
        """
        from .._report.plots import class_plots

        return class_plots.posteriors(self._core, data)
