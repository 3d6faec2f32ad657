"""All of a model's designs together, and their application to new rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._likelihood.blocks import ColumnNames
from .._likelihood.sample import Sample
from .._support.caller import warn
from ..exceptions import DataError, DataWarning
from .arrays import named_columns
from .design import Design
from .factors import Factor
from .frame import Frame


def _in_place(values: np.ndarray, complete: np.ndarray) -> np.ndarray:
    if len(values) == len(complete):
        return values
    padded = np.full((len(complete), values.shape[1]), np.nan)
    padded[complete] = values
    return padded


def masking_variables(designs: list[Design]) -> list[str]:
    """The columns in which a missing value makes the row unusable."""
    expressions = [factor.expression for design in designs for factor in design.factors.values()]
    return list(dict.fromkeys(n for e in expressions if not e.reads_gaps for n in e.variables))


@dataclass(frozen=True)
class Recipes:
    """The response and the three designs."""

    response: Design
    mean: Design
    gate: Design
    variance: Design
    # For a model built from arrays, the names given to each array's columns.
    arrays: dict[str, tuple[str, ...]] | None = None
    grouped: bool = False
    group_column: str | None = None
    weight_column: str | None = None
    weighted: bool = False

    @property
    def covariates(self) -> list[str]:
        return list(
            dict.fromkeys(self.mean.variables + self.gate.variables + self.variance.variables)
        )

    @property
    def factors(self) -> dict[str, Factor]:
        """Those of the covariates, by their code."""
        return self.mean.factors | self.gate.factors | self.variance.factors

    @property
    def formula(self) -> str:
        return f"{self.response.text} ~ {self.mean.text}"

    @property
    def names(self) -> ColumnNames:
        return ColumnNames(
            self.response.names, self.mean.names, self.gate.names, self.variance.names
        )

    def frame(self, data: Any) -> Frame:
        if data is None:
            raise TypeError("Pass data: this object holds no training rows.")
        if self.arrays is not None:
            if isinstance(data, np.ndarray | list | tuple):
                data = {"exog": data}
            if isinstance(data, Mapping) and data and set(data) <= set(self.arrays):
                data = named_columns(data, self.arrays)[0]
            absent = [
                name for name in self.covariates if name not in Frame.of(data, self.covariates)
            ]
            if absent:
                raise DataError(
                    f"The data lack {absent[0]!r}. This model was built from arrays: pass a dict "
                    f"with the keys {', '.join(self.arrays)}, or a frame with the same names."
                )
        return Frame.of(data, self.covariates)

    def encode(
        self, data: Any, *, response: bool = False, by_group: bool = False, groups: Any = None
    ) -> Sample:
        """The designs on some data, with the response and the groups if they are asked for."""
        if isinstance(data, Sample):
            return data
        frame = self.frame(data)
        designs = [self.mean, self.gate, self.variance] + [self.response] * response
        complete = np.ones(len(frame), dtype=bool)
        for name in masking_variables(designs):
            complete &= ~frame.missing(name)
        codes = weights = labels = None
        if groups is not None or (by_group and self.grouped):
            groups = self.group_column if groups is None else groups
            if groups is None:
                raise DataError("The model has groups: pass groups= for these rows too.")
            codes, labels = pd.factorize(column := frame.aligned(groups, "groups"))
            labels = labels.rename(column.name)
            complete &= codes >= 0
            if self.weight_column is not None and self.weight_column in frame:
                complete &= ~frame.missing(self.weight_column)
                weights = frame.raw(self.weight_column).to_numpy(float, na_value=np.nan)
            elif self.weighted and response:
                warn(
                    DataWarning,
                    "The fit had freq_weights, and these rows bring none, so each counts once in "
                    "its group's posterior. Fit with freq_weights as the name of a column, and "
                    "keep that column in the data.",
                )
            codes = np.where(complete, codes, -1)
        rows = frame.take({name for design in designs for name in design.variables}, complete)
        x, z, v, *y = (_in_place(design.matrix(rows), complete) for design in designs)
        return Sample(
            y[0] if y else x[:, :0], x, z, v, weights, codes, index=frame.index, group_labels=labels
        )
