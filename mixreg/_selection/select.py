"""The public call that fits a collection of models, or takes fitted ones, and compares them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._families import ModelOptions, check_comparable
from .._formula.training.options import RowOptions
from .._inference.criteria.comparison import Comparison, Folding, checked_criterion
from .._inference.criteria.entries import Entry, described
from .._inference.fitted.estimation import FitOptions
from .._rows import require_in_memory
from .._support.caller import caller_scope
from .._support.checks import check_limit, whole_number
from .._support.facade import gathered, unwrap
from .._support.types import Data, PerRow, Seed
from ..exceptions import DataError, SelectionInterrupted
from ..results import MixtureResults
from .collection import Collection, Request
from .grid import several
from .selection import ModelSelection
from .shapes import shape_values

_NOT_CANDIDATES = (
    "select_model takes formulas or fits, as in select_model('y ~ x', data). For arrays, pass "
    "[MixtureRegression(y, X, k).fit() for k in range(1, 6)]."
)


def _given(fits: Sequence[Any]) -> list[Entry]:
    if not all(isinstance(fit, MixtureResults) for fit in fits):
        raise TypeError("candidates must be all formulas or all fitted results, not a mix.")
    estimates = [unwrap(fit) for fit in fits]
    check_comparable([estimate.density.layout.specification for estimate in estimates])
    first = estimates[0].statistics
    for position, fit in enumerate(each.statistics for each in estimates):
        if (fit.nobs, fit.n_groups) != (first.nobs, first.n_groups):
            cause = f"use different rows or groups ({first.nobs} and {fit.nobs} rows)"
        elif fit.fingerprint != first.fingerprint:
            cause = "have different rows or responses"
        elif len({fit.grouping, first.grouping} - {""}) > 1:
            cause = "split the rows into different groups"
        else:
            continue
        raise DataError(
            f"The results 0 and {position} {cause}, so their likelihoods do not compare. Fit all "
            "on the same rows and response, or pass the formulas to select_model."
        )
    return [Entry.of(estimate) for estimate in estimates]


def select_model(
    candidates: Any,
    data: Data | None = None,
    *,
    k_components: int | Iterable[int] | None = None,
    gate: str | Sequence[str | None] | None = None,
    covariance: str | Sequence[str] = "full",
    variance: str | Sequence[str | None] | None = None,
    family: Any = "gaussian",
    criterion: str | float = "bic",
    penalty_shape: Any = None,
    cv_folds: int = 5,
    df: float | None = None,
    freq_weights: PerRow | None = None,
    groups: PerRow | None = None,
    gate_penalty: float = 0.0,
    min_variance: Any = None,
    subset: Any = None,
    missing: str = "drop",
    eval_env: int | Mapping[str, Any] = 0,
    seed: Seed = 0,
    method: str = "newton",
    init: str = "auto",
    maxiter: int | None = None,
    effort: float = 1.0,
    cov_type: str | None = None,
    cov_kwds: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    shared: str | Sequence[str | None] | None = None,
    link: str | Sequence[str] | None = None,
    zero_inflated: bool | str | Sequence[bool | str] = False,
    random: str | Sequence[str | None] | None = None,
    noise: bool | float | Sequence[bool | float] = False,
    collinear: str = "raise",
    terms: str | None = None,
    partition: Any = None,
    offset: PerRow | None = None,
    exposure: PerRow | None = None,
    trials: PerRow | None = None,
    sample_weight: PerRow | None = None,
    prior: str | None = "auto",
    min_share: float = 0.0,
    hurdle: bool | Sequence[bool] = False,
    cure: bool | Sequence[bool] = False,
    components: Any = None,
    quadrature: int | None = None,
    power: float | None = None,
    zeros: str | Sequence[str | None] | None = None,
    episodes: bool = True,
    transition: str | Sequence[str | None] | None = None,
    time: PerRow | None = None,
) -> ModelSelection:
    """Fit a collection of models on the same rows, and compare them under every criterion.

    Parameters
    ----------
    candidates : str, list of str or list of MixtureResults
        Formulas with one response, or fits, which are then compared as they are.
    data : DataFrame or dict
        The columns, for formulas. Those of a Dask DataFrame stay on its workers.
    k_components : int or iterable of int, optional
        The numbers of components. By default 1 to 12, as far as the rows allow.
    gate, covariance, variance, shared, random, family, link, zero_inflated, noise : optional
        As in `MixtureRegression.from_formula`, or lists: the collection is the full grid.
        ``covariance="all"`` is every structure that differs for the response.
    hurdle, zeros, cure, components, transition : optional
        Likewise. A `family` dict or a `components` list is one model, and a list of those a grid.
    criterion : {"bic", "aic", "abic", "caic", "icl", "slope", "jump", "cv"} or float
        What picks ``best``. A number is the kappa in pen = kappa * dim.
    penalty_shape : "theorem", callable or array_like, optional
        Replaces dim for "slope", "jump" and a number: see `theorem_shape`. A callable gets the
        table's columns up to `dim`, and `nobs`, and returns one value per model.
    cv_folds : int
        The number of folds for "cv".
    terms : {None, "lasso"}
        With "lasso", the candidates are the best few sets of the formulas' terms along penalised
        paths, for the mean and for the gate. Each is then fitted without a penalty.
    df, power, prior, quadrature, gate_penalty, min_variance, subset, missing, collinear, eval_env
        As in `MixtureRegression.from_formula`.
    freq_weights, groups, sample_weight, offset, exposure, trials, partition, episodes, time
        As in `MixtureRegression.from_formula`.
    seed, method, init, maxiter, effort, min_share, cov_type, cov_kwds, n_jobs, progress
        As in `MixtureRegression.fit`.

    Returns
    -------
    ModelSelection

    Examples
    --------
    >>> from mixreg import datasets, select_model
    >>> select_model("RW ~ CL", datasets.load("crabs")).best.k_components
    2
    """
    rows = gathered(RowOptions, locals())
    options = gathered(ModelOptions, locals())
    search = gathered(FitOptions, locals())
    sides = {"gate": gate, "variance": variance, "shared": shared, "random": random, "zeros": zeros}
    sides["transition"] = transition
    request = Request(data, k_components, sides, options, rows, search, terms)
    criterion = checked_criterion(criterion)
    folds = whole_number(cv_folds, "cv_folds", 2)
    check_limit("folds", folds, "cv_folds", "Five or ten are usual.")
    folding = Folding(folds, search.settings.entropy, n_jobs, progress)
    first = np.ravel(candidates[:1] if isinstance(candidates, list) else candidates)[:1]
    if any(isinstance(each, np.number) for each in first):
        raise TypeError(_NOT_CANDIDATES)
    candidates = several(candidates, "candidates")
    if not all(isinstance(candidate, str | MixtureResults) for candidate in candidates):
        raise TypeError(_NOT_CANDIDATES)
    if any(isinstance(candidate, MixtureResults) for candidate in candidates):
        request.check_for_fits()
        entries = _given(candidates)
        interrupted = False
    else:
        if criterion == "cv":
            require_in_memory(data, "criterion='cv'")
        collection = Collection(candidates, request, caller_scope(eval_env))
        shape_values(penalty_shape, collection.planned())  # a wrong one is refused before the work
        entries = collection.fitted()
        interrupted = collection.interrupted
    units = next(entry.estimate for entry in entries if entry.estimate).statistics.units
    shape = shape_values(penalty_shape, described(entries) | {"nobs": units})
    if interrupted:
        raise SelectionInterrupted(ModelSelection(Comparison(entries, "bic", shape, folding)))
    comparison = Comparison(entries, criterion, shape, folding)
    comparison.warn(criterion, *comparison.failures())
    return ModelSelection(comparison)
