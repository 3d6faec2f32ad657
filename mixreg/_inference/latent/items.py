"""The responses of a latent class model: their table, what is left of their dependence, gaps."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from ..._support.checks import listed
from ..._support.types import Data
from ...exceptions import DataError
from ..effects.averaging import held_values
from ..effects.margins import Margins
from ..fitted.density import Density
from ..fitted.estimate import Estimate
from .units import STEP, TrainingUnits

_EXPLAINED = 1e-3  # the share of a product's variance under which the model has fitted it


def item_table(estimate: Estimate, alpha: float, data: Data | None) -> pd.DataFrame:
    items, places, rests = estimate.by_level()
    k = estimate.density.layout.k
    approximation = estimate.approximation()
    if approximation.mode is None and not estimate.statistics.degenerate:
        # Log odds run off with any empty level, while the other probabilities keep their errors.
        uncertainty = approximation.uncertainty
        valid = replace(uncertainty, unidentified=uncertainty.unidentified & ~uncertainty.runaway)
        approximation = replace(approximation, uncertainty=valid)
    # The gate's covariates do not matter, so a saved file needs no rows for them.
    held = (
        {}
        if estimate.recipes.mean.variables or estimate.recipes.columns or data is not None
        else held_values(estimate, {}, None)
    )
    band = approximation.band(Margins.of(estimate, "component_means", held, data))
    table = np.column_stack([band.value, band.error, band.interval(alpha)])
    table = table[: k * len(estimate.items)].reshape(k, -1, 4)[:, places]
    value, error, lower, upper = np.moveaxis(table[:, rests], 2, 0)
    table[:, rests] = np.stack([1 - value, error, 1 - upper, 1 - lower], axis=2)
    arrays = [
        estimate.components[:k].repeat(len(items)),
        *(np.tile(items.get_level_values(j), k) for j in (0, 1)),
    ]
    index = pd.MultiIndex.from_arrays(arrays, names=["component", *items.names])
    return pd.DataFrame(table.reshape(-1, 4), index, ["coef", "std_err", "ci_lower", "ci_upper"])


def _residuals(estimate: Estimate, units: TrainingUnits) -> list[np.ndarray]:
    """For each response, (k, rows, columns): zero in a gap, and without its first level."""
    laws = estimate.density.mixtures(units.sample)[0]
    found = []
    levels = estimate.recipes.levels
    for j, (name, y) in enumerate(zip(estimate.responses, units.sample.y.T, strict=True)):
        marginal = laws.marginal(j)
        if marginal.means.shape[2] > 1:
            residuals = ((y[:, None] == np.array(list(levels[name]))) - marginal.means)[..., 1:]
        else:  # as the score of a regression on the other response has them
            residuals = (y[:, None] - marginal.means) / marginal.stacked(lambda laws: laws.scales)[
                ..., None
            ] ** (2 * (not marginal.discrete))
        found.append(np.where(np.isnan(y)[:, None], 0.0, residuals))
    return found


def bivariate_residuals(estimate: Estimate) -> pd.DataFrame:
    """The score test of a dependence that is the same in all components."""
    names = estimate.responses
    if len(names) < 2:
        raise ValueError("Bivariate residuals need several responses, as in 'a + b + c ~ 1'.")
    units = TrainingUnits(estimate, "bivariate_residuals")
    sample = units.sample
    residuals = _residuals(estimate, units)
    claims = sample.by_row(units.fitted.posteriors.T).T[: len(residuals[0])]
    scores = (
        np.array([evidence.loglikes - units.fitted.loglikes for evidence in units.moved()]) / STEP
    )
    on_scores = np.linalg.pinv((scores * np.sqrt(units.weights)).T, 1e-6) * np.sqrt(units.weights)
    rows = {}
    for i, j in combinations(range(len(names)), 2):
        products = np.einsum("kn,kna,knb->abn", claims, residuals[i], residuals[j])
        products = np.array(
            [sample.by_unit(product) for product in products.reshape(-1, len(sample))]
        )
        left = products - products @ on_scores.T @ scores
        sizes, axes = np.linalg.eigh(units.scatter(left))
        kept = (
            sizes
            > _EXPLAINED * np.einsum("ab,ac,cb->b", axes, units.scatter(products), axes) + 1e-9
        )
        statistic = (
            ((left @ units.weights @ axes[:, kept]) ** 2 / sizes[kept]).sum()
            if kept.any()
            else np.nan
        )
        rows[names[i], names[j]] = statistic, int(kept.sum()), chdtrc(kept.sum(), statistic)
    index = pd.MultiIndex.from_tuples(rows, names=["response", "with"])
    return pd.DataFrame(list(rows.values()), index, ["statistic", "df", "pvalue"])


def _filled(column: pd.Series, gaps: np.ndarray, means: np.ndarray, levels: list[Any]) -> pd.Series:
    """With the means in its gaps, or the likeliest levels. It keeps its type if that holds them."""
    if not levels:
        filled = column.astype(float)
        filled.iloc[gaps] = means[:, 0]
        return filled
    likeliest = means.argmax(axis=1) if means.shape[1] > 1 else (means[:, 0] > 0.5).astype(int)
    filled = column.astype(object)
    filled.iloc[gaps] = [levels[j] for j in likeliest]
    if column.dtype.kind == "b":
        filled = filled.map(bool, na_action="ignore")
    if isinstance(column.dtype, pd.CategoricalDtype):
        absent = [level for level in levels if level not in column.cat.categories]
        return filled.astype(column.cat.add_categories(absent).dtype)
    # A column that was read empty is of floats, whatever its levels are.
    return filled.infer_objects() if column.isna().all() else filled.astype(column.dtype)


def imputed(density: Density, data: Data | None) -> pd.DataFrame:
    recipes = density.recipes
    expressions = [factor.expression for factor in recipes.response.factors.values()]
    if computed := [expression.code for expression in expressions if not expression.is_column]:
        raise DataError(
            f"impute fills columns, and {listed(computed)} is computed. Fit with it as a column."
        )
    frame = recipes.frame(data)
    with_gaps = replace(density, recipes=replace(recipes, partial=True))
    mixtures = with_gaps.mixtures(frame)[0]
    rows = with_gaps.recipes.encode(frame, response=True)
    posteriors = with_gaps.posteriors(frame)[0].T[: mixtures.k]
    weights = np.where(np.isnan(posteriors), mixtures.weights, posteriors / posteriors.sum(axis=0))
    expected = np.einsum(
        "kn,kno->no", weights, mixtures.stacked(lambda laws: laws.expected(rows.y))
    )
    table = frame.table.copy()
    owners = density.items.get_level_values("response")
    for name, expression in zip(density.responses, expressions, strict=True):
        values = expected[:, owners == name]
        column = frame.raw(expression.variables[0]).name
        gaps = table[column].isna().to_numpy() & ~np.isnan(values[:, 0])
        if gaps.any():
            levels = list(recipes.levels.get(name, {}).values())
            table[column] = _filled(table[column], gaps, values[gaps], levels)
    return table
