"""Who is in each component, and how surely."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..._formula.tables.frame import Frame, refuse_disguised, tidy
from ..._mixtures.mixtures import Mixtures, normalised
from ..._model.links import LOGIT
from ..._model.sample import Sample
from ..._support.caller import warn
from ..._support.checks import one_of
from ..._support.types import Data
from ...exceptions import DataError, DataWarning
from ..errors.bands import Band, Range
from ..fitted.estimate import Estimate
from .delta import quantities
from .moves import chain_share_errors

_AVERAGED_UNITS = 20_000  # enough for an error
_MOST_LEVELS = 30  # a variable with more is an identifier, which is profiled only on request


def _warn_of_partial_units(estimate: Estimate, rows: Sample) -> None:
    """A table of the groups, or of some visits, gives other posteriors than all their rows do."""
    statistics = estimate.statistics
    count = rows.unit_count
    partial = len(rows) == count and statistics.nobs > statistics.unit_count
    if estimate.source and not (fitted := estimate.source.setup.sample).rows_are_units:
        places = fitted.unit_labels.get_indexer(rows.unit_labels)
        if (places >= 0).all() and rows.index.isin(fitted.index).all():
            partial = len(rows) < np.bincount(fitted.unit_of_row)[places].sum()
    if partial:
        warn(
            DataWarning,
            "These data hold only one or some of each group's rows, and the posteriors rest on "
            "those alone. For the fit's own, merge the columns into the frame of all rows.",
        )


def _posteriors(
    estimate: Estimate, data: Data | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Sample]:
    """(rows, k); each row's weight; that of its unit, on the unit's first row; and the rows."""
    posteriors, rows = estimate.density.posteriors(estimate.rows(data))
    weights: np.ndarray | None = rows.row_weights
    if data is not None:
        weights = estimate.row_weights(estimate.density.recipes.frame(data))
        if not rows.rows_are_units:
            _warn_of_partial_units(estimate, rows)
    known = ~np.isnan(posteriors[:, 0])
    if not known.any():
        raise DataError("The data have no complete row.")
    row_weights = unit_weights = known * (1.0 if weights is None else weights)
    surveyed = estimate.density.recipes.surveyed
    if not rows.rows_are_units:
        unit_weights = np.zeros(len(rows))
        unit_weights[rows.leaders] = (row_weights if surveyed else known)[rows.leaders]
    if surveyed:  # counts then add up to the number of units
        unit_weights = unit_weights / unit_weights[unit_weights > 0].mean()
    return np.nan_to_num(posteriors), row_weights, unit_weights, rows


def unit_posteriors(estimate: Estimate, data: Data | None) -> tuple[np.ndarray, np.ndarray]:
    """(units, k), and how much each unit counts."""
    posteriors, _, weights, _ = _posteriors(estimate, data)
    return posteriors[weights > 0], weights[weights > 0]


def share_errors(estimate: Estimate) -> np.ndarray:
    """A share is the mean weight: it varies with the gate, and with the covariates drawn."""
    if estimate.known_share_errors is not None:
        return estimate.known_share_errors
    density = estimate.density
    unknown = np.full(len(estimate.components), np.nan)
    if estimate.source is None or not density.parameters.holds_gate:
        return unknown
    if density.recipes.transition is not None:
        estimate.known_share_errors = chain_share_errors(estimate)
        return estimate.known_share_errors
    sample = estimate.source.setup.sample
    observation = density.family.observation
    if observation.is_conditional and observation.ends(observation.condition(sample))[0].any():
        return unknown  # the survivors' shares are not the mean weights
    step = sample.unit_count // _AVERAGED_UNITS + 1
    firsts = np.arange(len(sample))[sample.leaders][::step]
    counts = sample.unit_counts[::step]
    rows = sample.in_units(None).take(firsts)
    weights = Mixtures(
        normalised(density.parameters.logits(rows)), density.mixtures(rows, response=True)[0].parts
    )
    gradient = np.vstack(
        [
            quantity.gradient(counts / counts.sum())
            for quantity in quantities(density, rows, weights, "weights")
        ]
    )
    drawn = (
        np.diag(np.atleast_2d(np.cov(weights.weights, aweights=counts, ddof=0)))
        / estimate.statistics.units
    )
    estimate.known_share_errors = np.sqrt(
        ((gradient @ estimate.uncertainty(quiet=True).root) ** 2).sum(axis=1) + drawn
    )
    return estimate.known_share_errors


def share_band(estimate: Estimate) -> Band:
    """The components' shares of the independent units."""
    shares = np.array(estimate.statistics.unit_shares)
    return Band(shares, share_errors(estimate), Range([LOGIT]))


def classification_table(estimate: Estimate, data: Data | None) -> pd.DataFrame:
    posteriors, weights = unit_posteriors(estimate, data)
    components = estimate.components
    shares = np.average(posteriors, axis=0, weights=weights)
    members = (posteriors.argmax(axis=1) == np.arange(len(components))[:, None]) * weights
    counts = members.sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        means = members @ posteriors / counts[:, None]
        odds = np.diag(means) / (1 - np.diag(means)) / (shares / (1 - shares))
    whole = (counts == counts.round()).all()
    columns = {"count": counts.astype(int) if whole else counts, "share": counts / counts.sum()}
    columns |= {
        f"posterior[{name}]": column for name, column in zip(components, means.T, strict=True)
    }
    return pd.DataFrame(columns | {"occ": odds}, components)


def _statistics(column: pd.Series, claims: np.ndarray) -> Iterator[tuple[Any, np.ndarray]]:
    """`claims` is (rows, k), and sums to one over the rows."""
    if column.dtype.kind in "iuf":
        values = column.to_numpy(float)
        mean = np.where(claims > 0, values[:, None] * claims, 0.0).sum(axis=0)
        yield "mean", mean
        variance = ((values[:, None] - mean) ** 2 * claims).sum(axis=0)
        yield "std", np.where(np.isinf(mean), np.inf, np.sqrt(variance))
    else:
        codes, levels = pd.factorize(column, sort=True)
        yield from zip(
            levels,
            np.array([np.bincount(codes, of_component) for of_component in claims.T]).T,
            strict=True,
        )


def profile(estimate: Estimate, data: Data | None, variables: Any) -> pd.DataFrame:
    posteriors, row_weights, unit_weights, rows = _posteriors(estimate, data)
    if data is None:
        training = estimate.with_rows("profile").setup.designs.training
        if not training.source.names:
            raise ValueError("A pickled fit does not hold the frame of its rows. Pass it as data.")
        frame = Frame(training.source.table[training.keep])
        if estimate.recipes.arrays is not None:  # that table shares its memory with the user's
            frame = Frame(pd.DataFrame({name: training.rows.columns[name] for name in frame.names}))
    else:
        frame = estimate.density.recipes.frame(data)
    recipes = estimate.density.recipes
    names = [n for n in frame.names if n not in recipes.unit_columns]
    if variables is not None:
        names = [one_of(str(name), "A variable", frame.names) for name in np.ravel(variables)]
    table: dict[tuple[str, Any], np.ndarray] = {}
    for name in names:
        used = (row_weights > 0) & ~frame.missing(name)
        if frame.raw(name).ndim > 1 or not used.any():
            continue
        column = tidy(frame.raw(name).array[used])
        weights = row_weights[used]
        if column.dtype.kind not in "iufb":
            if variables is None and column.nunique() > _MOST_LEVELS:
                continue
            if variables is not None and column.nunique() > _MOST_LEVELS:
                refuse_disguised(column, name)
        if (
            not rows.rows_are_units
            and (column.groupby(rows.unit_of_row[used]).nunique() == 1).all()
        ):
            owners = rows.unit_of_row[used]  # a trait of the groups counts once for each
            of_unit = np.bincount(rows.unit_of_row + 1, unit_weights)[1:]
            weights = of_unit[owners] / np.bincount(owners)[owners]
        claims = posteriors[used] * weights[:, None]
        with np.errstate(invalid="ignore"):
            table |= {
                (name, key): values for key, values in _statistics(column, claims / claims.sum(0))
            }
    index = pd.MultiIndex.from_tuples(list(table), names=["variable", "statistic"])
    return pd.DataFrame(list(table.values()), index, estimate.components)
