"""From formulas and options that may be lists to a fitted collection of models."""

import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from .._families import ModelOptions, check_comparable, response_families
from .._families.combinations import LASSO, check_options
from .._families.options import check_zeros_formula
from .._fitting.search.concluding import Fit
from .._fitting.search.settings import SearchSettings
from .._formula.language.syntax import Formulas, smooth_arguments
from .._formula.training.designs import Designs
from .._formula.training.dots import without_dots
from .._formula.training.options import RowOptions
from .._formula.training.training import Training
from .._inference.criteria.entries import Entry, described, descriptions
from .._inference.errors.covariance import CovarianceType, cluster_labels
from .._inference.fitted.estimate import Estimate
from .._inference.fitted.estimation import FitOptions
from .._inference.fitted.source import Source
from .._inference.fitted.statistics import LASSO_NOTE
from .._model.specification import Specification
from .._rows import require_in_memory, setup_of, training_of
from .._rows.model import Model, checked_k
from .._rows.setup import Setup
from .._support.caller import warn, warn_of_no_effect
from .._support.checks import LIMITS, check_limit, one_of
from .._support.facade import wrap
from .._support.notes import Kind, Note
from .._support.parallel import thread_count, working
from .._support.types import Data
from ..exceptions import DataError, DataWarning, FitError, FormulaError
from ..model import MixtureRegression
from .duration import warn_if_long
from .grid import (
    all_structures,
    component_lists,
    formula_grid,
    option_lists,
    several,
    specification_grid,
)
from .terms import by_lasso

_CUT_SHORT = Note(
    Kind.DOUBTFUL_SEARCH, "The search was interrupted, so a better optimum may exist."
)
_DEFAULT_KS = range(1, 13)
_FULLEST = 0.8  # parameters per row, at which the default range of K stops


@dataclass
class _Series:
    """The models that differ in K alone. `setup` is the error if the designs failed."""

    texts: Mapping[str, Any]
    setup: Setup | Exception
    ks: Sequence[int]
    settings: SearchSettings

    def __post_init__(self) -> None:
        self.errors: dict[int, Exception] = {}
        for k in self.ks:
            if isinstance(self.setup, Exception):
                self.errors[k] = self.setup
                continue
            self.setup.check_size(k)
            try:
                self.setup.check_rows(k)
                self.settings.check_components(k)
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
    rows = setup.row_counts.nobs
    units = setup.row_counts.units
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
    settings: SearchSettings,
) -> list[_Series]:
    families = response_families(options)
    training.response(grid[0].response, families)  # its errors concern every model
    collection = []
    gated = ks != [1] or any(each.fixed for each in options)
    for formulas in grid:
        designs: Designs | Exception
        try:
            designs = Designs.of_formulas(training, formulas, max(ks or [1]), families, gated=gated)
            sides = designs.recipes.texts
        except (DataError, FormulaError) as error:
            designs, sides = error, formulas.texts
        for each in options:
            setup = designs if isinstance(designs, Exception) else setup_of(designs, each)
            model = setup.specification if isinstance(setup, Setup) else each
            texts = descriptions(sides, model, getattr(designs, "recipes", None))
            collection.append(_Series(texts, setup, ks or _default_ks(setup, most), settings))
    return collection


def _for_transitions(
    rows: RowOptions, transitions: Sequence[Any], options: ModelOptions
) -> RowOptions:
    """A list may set chains against plain mixtures only where both read the rows alike."""
    if all(text is None for text in transitions):
        return replace(rows, transition=None)
    has_zeros = any(
        [*several(options.zero_inflated, "zero_inflated"), *several(options.hurdle, "hurdle")]
    )
    if None in transitions and (rows.groups is not None or has_zeros):
        raise ValueError(
            "Without transition, groups keep to one component and count once in BIC, and zeros are "
            "a component. Select with and without it in two calls, and compare their AIC."
        )
    return rows


def _find_errors_of_the_best(found: Sequence[Estimate | str]) -> None:
    if estimates := [estimate for estimate in found if isinstance(estimate, Estimate)]:
        best = min(estimates, key=lambda fit: (fit.statistics.degenerate, fit.criteria["bic"]))
        best.uncertainty(quiet=True)


def _changed(record: Any) -> dict[str, bool]:
    """By field of a record of options, whether it differs from its default."""
    usual = vars(type(record)())
    return {
        name: value is not usual[name] and not (np.isscalar(value) and value == usual[name])
        for name, value in vars(record).items()
        if name in usual
    }


@dataclass(frozen=True)
class Request:
    """The arguments of `select_model` that describe the models and their search."""

    data: Data | None
    k_components: Any
    sides: Mapping[str, Any]  # the optional formulas by name
    options: ModelOptions
    rows: RowOptions
    search: FitOptions
    terms: str | None

    def check_for_fits(self) -> None:
        """Results that are already fitted take few of them."""
        changed = _changed(self.options) | _changed(self.rows) | _changed(self.search)
        idle = {
            n: changed.pop(n)
            for n in ("method", "init", "maxiter", "effort", "cov_kwds", "missing")
        }
        given = self.data, self.k_components, self.terms, *self.sides.values()
        if any(value is not None for value in given) or any(
            changed[name] for name in changed.keys() - {"seed", "n_jobs", "progress"}
        ):
            raise ValueError(
                "Fitted results are compared as they are, so data, k_components and the options "
                "of a model do not apply. Leave them out, or pass formulas."
            )
        warn_of_no_effect("Fitted results are compared without a new search", **idle)


class Collection:
    """The models of a request, on the rows that all of them can use."""

    interrupted = False  # whether Ctrl-C ended `fitted`

    def __init__(self, formulas: Sequence[str], request: Request, scope: Mapping[str, Any]) -> None:
        data = request.data
        options = request.options
        rows = request.rows
        search = request.search
        ks = None
        if request.k_components is not None:
            ks = sorted(map(checked_k, several(request.k_components, "k_components")))
        sides = {name: several(texts, name) for name, texts in request.sides.items()}
        axes = formulas, *sides.values(), *option_lists(options).values(), ks or _DEFAULT_KS
        check_limit("models", math.prod(map(len, axes)), "The grid", "Compare fewer at a time.")
        clusters = cluster_labels(search.cov_kwds)
        rows = _for_transitions(rows, sides["transition"], options)
        others = [*rows.per_row, *rows.memberships, *["random"] * any(sides["random"])]
        plans = []
        for components in component_lists(options.components):
            plan_options = replace(options, components=components)
            grid = [
                without_dots(each, data, rows, scope, clusters)
                for each in formula_grid(formulas, sides, plan_options.overrides)
            ]
            if several(plan_options.covariance, "covariance") == ["all"]:
                plan_options = replace(plan_options, covariance=all_structures(grid, plan_options))
            own_ks = ks
            if count := len(plan_options.overrides):
                own_ks = [checked_k(plan_options.k(None if count in (ks or [count]) else ks[0]))]  # type: ignore[index]
            plans.append((grid, specification_grid(plan_options, others), own_ks))
        all_models = [model for _, models, _ in plans for model in models]
        check_comparable(all_models)
        check_zeros_formula(any(sides["zeros"]), all_models)
        count = sum(
            len(grid) * len(models) * len(plan_ks or _DEFAULT_KS) for grid, models, plan_ks in plans
        )
        check_limit("models", count, "The grid", "Compare fewer at a time.")
        if request.terms is not None:
            one_of(request.terms, "terms, unless it is None,", ["lasso"])
            require_in_memory(data, LASSO)
            if any(
                smooth_arguments(code)
                for each in grid
                for side in each.sides
                for code in side.factors
            ):
                raise ValueError(
                    f"A smooth does not combine with {LASSO}. Compare formulas instead."
                )
            for _, models, _ in plans:
                check_options(models[0], [LASSO, *others])
        used = dict.fromkeys(
            side for plan in plans for formulas in plan[0] for side in formulas.sides
        )
        self.search = search
        self.training = training_of(data, list(used), scope, rows)
        self.covariance_type = CovarianceType.checked(
            search.cov_type, search.cov_kwds, self.training
        )
        most = _DEFAULT_KS[-1]
        self.notes = [LASSO_NOTE] if request.terms is not None else []
        if request.terms is not None:
            with working(search.n_jobs, search.progress, "Choosing terms") as pool:
                grid, most = by_lasso(
                    self.training, grid, plans[0][1], ks or _DEFAULT_KS, search.settings, pool
                )
            plans = [(grid, *plans[0][1:])]
        most = min(most, int(1 / max(search.settings.min_share, 1e-9)))
        self.series = [
            series
            for plan in plans
            for series in _all_series(self.training, *plan, most, search.settings)
        ]
        if all(len(series.errors) == len(series.ks) for series in self.series):
            raise next(iter(self.series[0].errors.values()))

    def planned(self) -> dict[str, Any]:
        """The columns of the table that are known before any fit, and `nobs`."""
        entries = [each.entry(k) for each in self.series for k in each.ks]
        return described(entries) | {"nobs": self.training.row_counts.units}

    def _source(self, setup: Setup, fit: Fit) -> Source:
        model = wrap(MixtureRegression, Model(setup, len(fit.theta), fit.parameters))
        return Source(
            model, setup, fit, self.search.settings, self.covariance_type.for_model(setup)
        )

    def _estimates(self, plans: Sequence[tuple[Setup, list[int]]]) -> tuple[list[Any], list[str]]:
        """For each plan, an estimate or a reason for each K; and warnings about the data."""
        estimates: list[list[Estimate | str]] = []
        warnings: list[str] = []
        search, clusters = self.search, self.covariance_type.clusters
        warn_if_long(plans, search.settings.effort, thread_count(search.n_jobs))
        sweeps = plans[0][0].sweeps(plans, search.settings, search.workers, clusters)
        with closing(sweeps):
            for (setup, _), swept in zip(plans, sweeps, strict=True):
                self.interrupted = swept.interrupted
                notes = setup.outlier_notes(swept.outliers)
                warnings += [note.text() for note in notes]
                notes += [*self.notes, _CUT_SHORT] if swept.interrupted else self.notes
                found = [
                    fit if isinstance(fit, str) else Estimate.of(self._source(setup, fit), notes)
                    for fit in swept.fits
                ]
                setup.while_at_hand(partial(_find_errors_of_the_best, found))
                estimates.append(found)
        return estimates, warnings

    def fitted(self) -> list[Entry]:
        """One entry for each model. Raises only if no model could be fitted."""
        plans = [
            (series, series.setup, ks)
            for series in self.series
            if isinstance(series.setup, Setup)
            and (ks := [k for k in series.ks if k not in series.errors])
        ]
        estimates, warnings = self._estimates([plan[1:] for plan in plans])
        found = {}
        for (series, _, ks), of_series in zip(plans, estimates, strict=True):
            for k, estimate in zip(ks, of_series, strict=True):
                if isinstance(estimate, str):
                    series.errors[k] = FitError(estimate)
                else:
                    found[id(series), k] = estimate
        if not found and self.interrupted:
            raise KeyboardInterrupt
        if not found:
            raise next(iter(plans[0][0].errors.values()))
        warn(DataWarning, *self.training.finish(), *warnings[:1])
        return [
            series.entry(k, found.get((id(series), k))) for series in self.series for k in series.ks
        ]
