"""Which rows of a frame belong to which of a fit's units."""

import numpy as np
import pandas as pd

from ..._formula.tables.frame import Frame
from ..._formula.training.training import Training
from ..._model.sample import Sample
from ..._support.checks import listed
from ..._support.types import Data
from ...exceptions import DataError
from .units import TrainingUnits

_ROUNDING = 1e-5  # of a column's range: single precision, or a file's digits, may change so much


def _differing(ours: pd.Series, theirs: pd.Series) -> np.ndarray:
    """The positions at which the fit had a value, and the frame has another."""
    known = ours.notna().to_numpy()
    numbers = [
        pd.to_numeric(column.astype(object), errors="coerce").to_numpy(float, na_value=np.nan)
        for column in (ours, theirs)
    ]
    differs = (ours.astype(str).str.strip() != theirs.astype(str).str.strip().array).to_numpy(bool)
    finite = numbers[0][np.isfinite(numbers[0])]
    slack = _ROUNDING * np.ptp(finite) if len(finite) else 0.0
    return np.flatnonzero(
        known & differs & ~np.isclose(numbers[0], numbers[1], rtol=1e-7, atol=slack)
    )


def _check_same_rows(table: pd.DataFrame, training: Training) -> None:
    """A frame that was sorted and numbered anew has the fit's labels on other rows."""
    columns = training.rows.columns
    used = [name for name, column in columns.items() if name in table and column.ndim == 1]
    witnesses = {name: columns[name] for name in used}
    if not used and training.source.names:  # then any column that the fit's frame had too
        source = training.source.table[training.keep]
        witnesses = {name: source[name] for name in table if name in source}
    for name, ours in witnesses.items():
        if len(differing := _differing(ours, table[name])):
            raise DataError(
                f"data has the fit's row labels, but another value of {name!r} in row "
                f"{listed(table.index[differing[:1]])}, so its rows may be in another order. Keep "
                "the index when you sort or merge. If you recoded that column, leave it out."
            )


def matched(units: TrainingUnits, data: Data | None) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows of the data that belong to the fit, and the unit of each."""
    table = Frame.of(data).table
    sample = units.sample
    training = units.source.setup.designs.training
    column = units.estimate.recipes.group_column
    labels = sample.group_labels
    if labels is not None and column is not None and column in (*table, table.index.name):
        of_rows = labels.get_indexer(table.get(column, table.index))
        if len(np.unique(of_rows[of_rows >= 0])) == len(labels):
            return table[of_rows >= 0], of_rows[of_rows >= 0]
    else:
        rows = None
        are_unique = table.index.is_unique and sample.index.is_unique
        if table.index.equals(training.source.index):
            rows = table[training.keep]
        elif are_unique and sample.index.isin(table.index).all():
            rows = table.loc[sample.index]
        if rows is not None:
            _check_same_rows(rows, training)
            return rows, sample.by_row(np.arange(sample.unit_count))
    groups = f", nor all of its {len(labels)} groups in {column!r}" if labels is not None else ""
    raise DataError(
        f"data has not all of the fit's {len(sample)} rows by their index{groups}. Merge its "
        "columns into the frame of the fit, with NaN where a value is unknown."
    )


def one_row_each(sample: Sample, codes: np.ndarray, text: str) -> tuple[Sample, np.ndarray]:
    """The first row of each unit, and those units."""
    seen, firsts, places = np.unique(codes, return_index=True, return_inverse=True)
    values = np.column_stack([sample.y, sample.x, *sample.columns.values()])
    slack = 1e-9 * np.ptp(np.where(np.isfinite(values), values, values[:, :1]), axis=0)
    alike = np.isclose(values, values[firsts][places], rtol=0, atol=slack)
    if len(odd := np.flatnonzero(~alike.all(axis=1))):
        raise DataError(
            f"In {text}, the values vary within the group of row {listed(sample.index[odd[:1]])}. "
            "A group has one component, so give it one value, such as its last."
        )
    return sample.take(firsts), seen
