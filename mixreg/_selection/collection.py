"""From the arguments of select_model to a fitted collection."""

import inspect
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .._families import check_comparable, takes
from .._fitting.search.fit import Fit
from .._fitting.search.settings import SearchSettings
from .._fitting.setup import Model, Setup, checked_k
from .._fitting.sweep import Sweep
from .._formula.language.syntax import Formulas
from .._formula.tables.foreign import is_remote
from .._formula.training.designs import Designs, row_options
from .._formula.training.dots import without_dots
from .._formula.training.training import Training
from .._inference.criteria.comparison import Comparison, Folding, checked_criterion
from .._inference.criteria.entries import Entry, described, descriptions
from .._inference.errors.covariance import CovarianceType
from .._inference.fitted.estimate import Estimate, Source
from .._inference.fitted.estimation import PASSES, remote_estimates
from .._inference.fitted.statistics import LASSO_NOTE
from .._likelihood.model.specification import Specification
from .._remote.frames import refuse
from .._remote.setup import RemoteSetup, setup_of
from .._remote.training import training_of
from .._support.caller import caller_scope, warn, warn_of_no_effect
from .._support.checks import LIMITS, check_limit, one_of, whole_number
from .._support.facade import unwrap, wrap
from .._support.parallel import run_tasks, working
from ..exceptions import DataError, DataWarning, FitError, FormulaError
from ..model import MixtureRegression
from ..results import MixtureResults
from .grid import GRID_OPTIONS, all_structures, formula_grid, several, specification_grid
from .selection import ModelSelection
from .shapes import shape_values
from .terms import by_lasso

_NOT_CANDIDATES = (
    "select_model takes formulas or fits, as in select_model('y ~ x', data). For arrays, pass "
    "[MixtureRegression(y, X, k).fit() for k in range(1, 6)]."
)
# The arguments that still apply to fitted results, and those that only warn there.
_FOR_FITS = (
    "candidates",
    "criterion",
    "penalty_shape",
    "cv_folds",
    "eval_env",
    "seed",
    "n_jobs",
    "progress",
)
_IDLE_FOR_FITS = ("method", "init", "maxiter", "effort", "cov_kwds", "missing")
_DEFAULT_KS = range(1, 13)
_FULLEST = 0.8  # parameters per row, at which the default range of K stops


@dataclass
class _Series:
    """The models that differ in K alone. `setup` is the error if the designs failed."""

    texts: Mapping[str, Any]
    setup: Setup | Exception
    ks: Sequence[int]

    def __post_init__(self) -> None:
        self.errors: dict[int, Exception] = {}
        for k in self.ks:
            if isinstance(self.setup, Exception):
                self.errors[k] = self.setup
                continue
            self.setup.check_size(k)
            try:
                self.setup.check_rows(k)
            except DataError as error:
                self.errors[k] = error

    def entry(self, k: int, estimate: Estimate | None = None) -> Entry:
        dim = self.setup.family.layout(k).dim if isinstance(self.setup, Setup) else math.nan
        dim = dim if estimate is None else estimate.density.dim
        return Entry(k, self.texts, dim, estimate, str(self.errors.get(k, "")))


def _is_identified(setup: Setup, k: int) -> bool:
    try:
        setup.family.check_components(setup.sample, k)
    except DataError:
        return False
    return True


def _default_ks(setup: Setup | Exception, most: int) -> list[int]:
    if isinstance(setup, Exception):
        return [1]
    rows, units = setup.row_counts.nobs, setup.row_counts.units
    return [1] + [
        k
        for k in range(2, most + 1)
        if setup.family.layout(k).dim <= _FULLEST * rows
        and setup.size(k) <= LIMITS["parameters"]
        and k <= units / 2
        and _is_identified(setup, k)
    ]


def _all_series(
    training: Training,
    grid: Sequence[Formulas],
    options: Sequence[Specification],
    ks: Sequence[int] | None,
    most: int,
) -> list[_Series]:
    binary = all(takes(each.family, "trials") for each in options)
    training.response(grid[0].response, binary=binary)  # its errors concern every model
    collection, gated = [], ks != [1] or any(each.fixed for each in options)
    for formulas in grid:
        designs: Designs | Exception
        try:
            designs = Designs.of_formulas(
                training, formulas, max(ks or [1]), binary=binary, gated=gated
            )
            sides = designs.recipes.texts
        except (DataError, FormulaError) as error:
            designs, sides = error, formulas.texts
        for each in options:
            setup = designs if isinstance(designs, Exception) else setup_of(designs, each)
            texts = descriptions(sides, setup.specification if isinstance(setup, Setup) else each)
            collection.append(_Series(texts, setup, ks or _default_ks(setup, most)))
    if all(len(series.errors) == len(series.ks) for series in collection):
        raise next(iter(collection[0].errors.values()))
    return collection


def _fitted(
    collection: Sequence[_Series],
    settings: SearchSettings,
    covariance_type: CovarianceType,
    notes: Sequence[str],
    n_jobs: int | None,
    progress: bool | None,
) -> tuple[list[Entry], list[str]]:
    """The entries, and warnings about the data."""
    plans = [
        (series, series.setup, ks)
        for series in collection
        if isinstance(series.setup, Setup)
        and (ks := [k for k in series.ks if k not in series.errors])
    ]

    def source_of(setup: Setup, fit: Fit) -> Source:
        model = wrap(MixtureRegression, Model(setup, len(fit.theta), fit.parameters))
        return Source(model, setup, fit, settings, covariance_type)

    estimates, all_warnings = list[list[Estimate | str]](), list[str]()
    if remote := [(setup, ks) for _, setup, ks in plans if isinstance(setup, RemoteSetup)]:
        with working(n_jobs, progress, PASSES) as pool:
            for own, ks in remote:
                search = settings, covariance_type, None
                estimates.append(remote_estimates(own, ks, partial(source_of, own), search, pool))
                all_warnings += own.outlier_warnings(own.outliers)
    else:
        sweeps = [Sweep(setup.sample, setup.specification, ks, settings) for _, setup, ks in plans]
        with working(n_jobs, progress, "Fitting models", sum(len(c.ks) for c in sweeps)) as pool:
            outcomes = run_tasks(Sweep.run, sweeps, pool, n_jobs)
        for (_, setup, _), (fits, outliers) in zip(plans, outcomes, strict=True):
            all_warnings += (warnings := setup.outlier_warnings(outliers))
            estimates.append(
                [
                    f
                    if isinstance(f, str)
                    else Estimate.of(source_of(setup, f), [*warnings, *notes])
                    for f in fits
                ]
            )
    found = {}
    for (series, _, ks), of_series in zip(plans, estimates, strict=True):
        for k, estimate in zip(ks, of_series, strict=True):
            if isinstance(estimate, str):
                series.errors[k] = FitError(estimate)
            else:
                found[id(series), k] = estimate
    if not found:
        raise next(iter(plans[0][0].errors.values()))
    return [f.entry(k, found.get((id(f), k))) for f in collection for k in f.ks], all_warnings[:1]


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
    data: Any = None,
    *,
    k_components: int | Iterable[int] | None = None,
    gate: str | Sequence[str | None] | None = None,
    covariance: str | Sequence[str] = "full",
    variance: str | Sequence[str | None] | None = None,
    family: str | Sequence[str] = "gaussian",
    criterion: str | float = "bic",
    penalty_shape: Any = None,
    cv_folds: int = 5,
    df: float | None = None,
    freq_weights: Any = None,
    groups: Any = None,
    gate_penalty: float = 0.0,
    min_variance: Any = None,
    subset: Any = None,
    missing: str = "drop",
    eval_env: int | Mapping[str, Any] = 0,
    seed: Any = 0,
    method: str = "newton",
    init: str = "auto",
    maxiter: int | None = None,
    effort: float = 1.0,
    cov_type: str = "nonrobust",
    cov_kwds: Mapping[str, Any] | None = None,
    n_jobs: int | None = None,
    progress: bool | None = None,
    shared: str | Sequence[str | None] | None = None,
    link: str | Sequence[str] | None = None,
    zero_inflated: bool | Sequence[bool] = False,
    random: str | Sequence[str | None] | None = None,
    noise: bool | float | Sequence[bool | float] = False,
    collinear: str = "raise",
    terms: str | None = None,
    partition: Any = None,
    offset: Any = None,
    exposure: Any = None,
    trials: Any = None,
    sample_weight: Any = None,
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
    criterion : {"bic", "aic", "icl", "slope", "jump", "cv"} or float
        What picks ``best``. A number is the kappa in pen = kappa * dim.
    penalty_shape : "theorem", callable or array_like, optional
        Replaces dim for "slope", "jump" and a number: see `theorem_shape`. A callable gets the
        table's columns up to `dim`, and `nobs`, and returns one value per model.
    cv_folds : int
        The number of folds for "cv".
    terms : {None, "lasso"}
        With "lasso", the candidates are the best few sets of the formulas' terms along penalised
        paths, for the mean and for the gate. Each is then fitted without a penalty.
    df, gate_penalty, min_variance, subset, missing, collinear, eval_env
        As in `MixtureRegression.from_formula`.
    freq_weights, groups, sample_weight, offset, exposure, trials, partition
        As in `MixtureRegression.from_formula`.
    seed, method, init, maxiter, effort, cov_type, cov_kwds, n_jobs, progress
        As in `MixtureRegression.fit`.

    Returns
    -------
    ModelSelection

    Examples
    --------
    >>> from mixreg import datasets, select_model
    >>> select_model("NOx ~ E", datasets.load("ethanol")).best.k_components
    4
    """
    arguments = dict(locals())
    criterion, settings = (
        checked_criterion(criterion),
        SearchSettings.checked(seed, method, init, effort, maxiter),
    )
    first = np.ravel(candidates[:1] if isinstance(candidates, list) else candidates)[:1]
    if any(isinstance(each, np.number) for each in first):
        raise TypeError(_NOT_CANDIDATES)
    folds = whole_number(cv_folds, "cv_folds", 2)
    check_limit("folds", folds, "cv_folds", "Five or ten are usual.")
    folding, candidates = (
        Folding(folds, settings.entropy, n_jobs, progress),
        several(candidates, "candidates"),
    )

    if not all(isinstance(candidate, str | MixtureResults) for candidate in candidates):
        raise TypeError(_NOT_CANDIDATES)
    if any(isinstance(candidate, MixtureResults) for candidate in candidates):
        _check_for_fits(arguments)
        entries = _given(candidates)
        shape = shape_values(
            penalty_shape, described(entries) | {"nobs": unwrap(candidates[0]).statistics.units}
        )
    else:
        ks = (
            None
            if k_components is None
            else sorted(map(checked_k, several(k_components, "k_components")))
        )
        lists = {
            name: several(arguments[name], name) for name in (*Formulas.OPTIONAL, *GRID_OPTIONS)
        }
        axes = candidates, *lists.values(), ks or _DEFAULT_KS
        check_limit("models", math.prod(map(len, axes)), "The grid", "Compare fewer at a time.")
        scope = caller_scope(eval_env)
        grid = [without_dots(each, arguments, scope) for each in formula_grid(candidates, lists)]
        if lists["covariance"] == ["all"]:
            lists["covariance"] = all_structures(grid, arguments)
        options = specification_grid(arguments, lists)
        count = len(grid) * len(options) * len(ks or _DEFAULT_KS)
        check_limit("models", count, "The grid", "Compare fewer at a time.")
        sides = [side for formulas in grid for side in formulas.sides]
        for what, asked in (("terms='lasso'", terms), ("criterion='cv'", criterion == "cv")):
            if asked and is_remote(data):
                raise refuse(what)
        training = training_of(data, list(dict.fromkeys(sides)), scope, **row_options(arguments))
        covariance_type = CovarianceType.checked(cov_type, cov_kwds, training)
        most, notes = _DEFAULT_KS[-1], []
        if terms is not None:
            one_of(terms, "terms, unless it is None,", ["lasso"])
            if partition is not None:
                raise ValueError(
                    "terms='lasso' does not combine with partition. Choose terms without it."
                )
            with working(n_jobs, progress, "Choosing terms") as pool:
                grid, most = by_lasso(training, grid, options, ks or _DEFAULT_KS, settings, pool)
            notes.append(LASSO_NOTE)
        collection = _all_series(training, grid, options, ks, most)
        models = described([each.entry(k) for each in collection for k in each.ks])
        shape = shape_values(penalty_shape, models | {"nobs": training.row_counts.units})
        entries, warnings = _fitted(collection, settings, covariance_type, notes, n_jobs, progress)
        warn(DataWarning, *training.finish(), *warnings)
        if partition is not None:  # dim is known only now
            shape = shape_values(
                penalty_shape, described(entries) | {"nobs": training.row_counts.units}
            )
    comparison = Comparison(entries, criterion, shape, folding)
    comparison.warn(criterion, *comparison.failures())
    return ModelSelection(comparison)


def _check_for_fits(arguments: Mapping[str, Any]) -> None:
    changed = {
        name: arguments[name] is not usual.default
        and not (np.isscalar(arguments[name]) and arguments[name] == usual.default)
        for name, usual in inspect.signature(select_model).parameters.items()
        if name not in _FOR_FITS
    }
    idle = {name: changed.pop(name) for name in _IDLE_FOR_FITS}
    if any(changed.values()):
        raise ValueError(
            "Fitted results are compared as they are, so data, k_components and the options "
            "of a model do not apply. Leave them out, or pass formulas."
        )
    warn_of_no_effect("Fitted results are compared without a new search", **idle)
