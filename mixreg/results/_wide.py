"""The table of a paper, for any results."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._support.facade import unwrap
from .._support.notes import ranked
from ._reading import MarginalEffects
from ._relation import RelationResults
from ._results import MixtureResults

if TYPE_CHECKING:
    from .._report.tables.tables import Summary

# The words before and after the response.
_EFFECTS_ON = {
    "mean": ("the mean of ", ""),
    "var": ("the variance of ", ""),
    "weights": ("the weight of each component of ", ", which is its chance of membership"),
    "component means": ("each component's mean of ", ""),
}


def _columns(result: Any, eform: bool) -> Any:
    from .._report.tables import wide_summary

    if isinstance(result, MixtureResults):
        return wide_summary.of_fit(unwrap(result), eform)
    frame = result.summary_frame()
    notes = [note.finding for note in ranked(unwrap(result).notes)]
    if isinstance(result, MarginalEffects):
        about = result.about
        found = wide_summary.of_frame(frame, about["Method"], about["Std. errors"], notes)
        place = "averaged over the rows" if about["At"] == "overall" else f"at {about['At']}"
        before, after = _EFFECTS_ON.get(about["Effect on"], (f"the {about['Effect on']} of ", ""))
        found.subject = f"Effects ({about['Method']}) are on {before}", f"{after}, {place}."
        found.responses = unwrap(result).responses
        return found
    test = result.test_equal() if unwrap(result).terms else None
    return wide_summary.of_relation(unwrap(result), frame, test, notes, eform)


def summary_wide(
    results: Any,
    *,
    model_names: Sequence[str] | None = None,
    stars: bool | Sequence[float] = False,
    title: str = "",
    eform: bool = False,
    labels: Mapping[str, str] | None = None,
    order: Sequence[str] = (),
    drop: Sequence[str] = (),
    digits: int | None = None,
) -> "Summary":
    """A table as a paper prints it: components side by side, with errors under the estimates.

    Parameters
    ----------
    results : one result, or a list
        Fits, or what their `get_margeff`, `distal` and `predictors` return.
    model_names : list of str, optional
        A heading for each; by default a fit's K.
    stars : bool or list of float
        Mark p-values under 0.05, 0.01 and 0.001, or under these levels. An estimate whose test a
        note warns against is not marked.
    title : str
        Printed above the table.
    eform : bool
        Show coefficients on a log or logit scale as ratios.
    labels : dict, optional
        New names for variables, or for single rows such as ``"health: poor"``.
    order, drop : list of str
        The variables or rows to put first, and to leave out. The rest follow the formula.
    digits : int, optional
        The decimals. By default three, or as many as a number's error needs.

    Returns
    -------
    statsmodels.iolib.summary.Summary
        Print it, or call ``as_latex`` (which needs booktabs), ``as_html`` or ``as_csv``.

    Examples
    --------
    >>> from mixreg import MixtureRegression, datasets, summary_wide
    >>> results = MixtureRegression.from_formula("NOx ~ E", datasets.load("ethanol")).fit()
    >>> "Equivalence ratio" in summary_wide(results, labels={"E": "Equivalence ratio"}).as_html()
    True
    """
    from .._report.tables.wide_summary import checked_style, summarise

    given = list(results) if isinstance(results, Iterable) else [results]
    if not given or not all(
        isinstance(result, MixtureResults | MarginalEffects | RelationResults) for result in given
    ):
        raise TypeError(
            "results must be a fit or a list of fits, effects, or results of distal or predictors. "
            "From selection.results, leave out the None of any model that failed."
        )
    if model_names is not None and (isinstance(model_names, str) or len(model_names) != len(given)):
        raise ValueError(
            f"model_names must be a list with a name for each of the {len(given)} fits."
        )
    style = checked_style(stars, labels, order, drop, digits)
    return summarise([_columns(result, eform) for result in given], model_names, style, title)
