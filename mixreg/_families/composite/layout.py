"""Where the parameters of several laws lie in one row of theta.

A row has the means of all responses, the laws' other entries, their log scales, the variance slopes
and the gate. A component leaves fixed whatever its own laws lack. Each law keeps its own units.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._model.blocks import Block, ColumnNames, Label, Mean, VarianceSlopes
from ..._model.conditioning import Conditioning
from ..._model.layout import Layout, Parameters
from ..._model.sample import Sample
from ..._model.specification import Response, Specification
from ..family import Family


@dataclass
class Part:
    """One law. `places` has the entry of the row for each of its own entries."""

    family: Family
    response: Response  # as the whole model describes it, with its columns among all
    component: int  # among the distinct ones
    predictors: list[int]
    places: np.ndarray

    @property
    def layout(self) -> Layout:
        return self.family.layout(1)

    @property
    def mean_columns(self) -> Any:
        return _chosen(self.response.mean_columns)

    @property
    def variance_columns(self) -> Any:
        return _chosen(self.response.variance_columns)

    def of(self, sample: Sample) -> Sample:
        """What this law sees of the rows."""
        y = sample.y[:, list(self.response.columns)] if sample.y.shape[1] else sample.y
        x = sample.x[:, self.mean_columns]
        v = sample.v[:, self.variance_columns]
        columns = {
            n: column
            for n, column in sample.columns.items()
            if n != "trials" or n in self.family.options
        }
        return replace(sample, y=y, x=x, z=sample.z[:, :0], v=v, columns=columns)

    def names(self, names: ColumnNames) -> ColumnNames:
        def some(values: Sequence[str], chosen: Any) -> list[str]:
            return np.array(values, dtype=object)[chosen].tolist()

        return names._replace(
            responses=some(names.responses, list(self.response.columns)),
            predictors=some(names.predictors or names.responses, self.predictors),
            mean=some(names.mean, self.mean_columns),
            gate=(),
            variance=some(names.variance, self.variance_columns),
        )


def _chosen(columns: Sequence[int] | None) -> Any:
    return slice(None) if columns is None else list(columns)


def place(model: Specification, parts: Sequence[Part]) -> tuple[int, int]:
    """Fill each part's `places`. Returns how many other entries and log scales a row has."""
    keys = []
    others = dict[Any, int]()
    scales = dict[Any, int]()
    for part in parts:
        layout = part.layout
        columns = part.response.columns
        key_by_entry = dict[int, Any]()
        for name, block in list(layout.blocks.items())[1:]:
            for j in range(block.size if name != "variance" else 0):
                scale = j - (block.size - block.scale_count)
                known = scales if scale >= 0 else others
                key = columns[scale] if scale >= 0 else (columns, type(block), name, j)
                key_by_entry[layout[name].start + j] = known, known.setdefault(key, len(known))
        keys.append(key_by_entry)
    means = np.arange(model.p * model.d).reshape(model.p, -1)
    slopes = means.size + len(others) + len(scales) + np.arange(model.r)
    for part, key_by_entry in zip(parts, keys, strict=True):
        part.places = np.zeros(part.layout.width, dtype=int)
        part.places[part.layout.means] = means[part.predictors][:, part.mean_columns].ravel()
        part.places[part.layout["variance"]] = slopes[part.variance_columns]
        for entry, (known, number) in key_by_entry.items():
            part.places[entry] = means.size + number + len(others) * (known is scales)
    return len(others), len(scales)


@dataclass(frozen=True)
class Pooled(Block):
    """A stretch of the row, whose entries belong to the parts. Those convert and label them."""

    name: str  # type: ignore[misc]
    entries: slice
    parts: Sequence[Part]

    @property
    def size(self) -> int:
        return self.entries.stop - self.entries.start

    def _inside(self, part: Part) -> tuple[np.ndarray, np.ndarray]:
        """The part's entries that lie here, and where."""
        entries = np.flatnonzero(
            (part.places >= self.entries.start) & (part.places < self.entries.stop)
        )
        return entries, part.places[entries] - self.entries.start

    def _gathered(self, values: Any, absent: float) -> np.ndarray:
        found = np.full(self.size, absent)
        for part in self.parts:
            entries, places = self._inside(part)
            found[places] = values(part.layout)[entries]
        return found

    def free(self, k: int) -> np.ndarray:
        free = np.full((k, self.size), -1)
        numbers = dict[Any, int]()
        for row in range(k):
            for part in self.parts:
                if part.component == row % len(self.specification.components):
                    first, second = part.family.layout(2).free
                    for entry, at in zip(*self._inside(part), strict=True):
                        same = part.places[np.argmax(first == first[entry])]
                        key = same, None if first[entry] == second[entry] else row
                        free[row, at] = (
                            -1 if first[entry] < 0 else numbers.setdefault(key, len(numbers))
                        )
        return free

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:  # type: ignore[override]
        return self._gathered(lambda layout: layout.lower, -np.inf), self._gathered(
            lambda layout: layout.upper, np.inf
        )

    @property
    def start(self) -> np.ndarray:
        return self._gathered(lambda layout: layout.start, 0.0)

    @property
    def has_m_step(self) -> np.ndarray:
        return self._gathered(lambda layout: layout.has_m_step, False)

    @property
    def fixed_value(self) -> np.ndarray:
        return self._gathered(lambda layout: layout.fixed_values, 0.0) * (self.name == "others")

    @property
    def scale_count(self) -> int:
        return self.size * (self.name == "spread")

    def _of_parts(self, *arguments: Any) -> Any:
        raise NotImplementedError("The layout asks the parts.")

    labels = to_user = to_engine = _of_parts  # type: ignore[assignment]


class PooledMean(Pooled):
    def shaped(self, entries: np.ndarray) -> np.ndarray:
        return Mean(self.specification).shaped(entries)

    def flattened(self, values: np.ndarray) -> np.ndarray:
        return Mean(self.specification).flattened(values)


class CompositeLayout(Layout):
    """With fewer or more components than the model describes, those come in turn."""

    def __init__(
        self, model: Specification, blocks: Sequence[Block], k: int, parts: Sequence[Part]
    ) -> None:
        super().__init__(model, blocks, k)
        self.parts = parts
        self.either_side = {
            int(part.places[entry]): starts
            for part in parts
            for entry, starts in part.layout.either_side.items()
        }

    def rows_of(self, part: Part, count: int) -> slice:
        """The components that have this law, among so many."""
        return slice(part.component, count, len(self.specification.components))

    def parameters_of(self, part: Part, matrix: np.ndarray) -> Parameters:
        """A law's parameters, in the components that have it."""
        entries = matrix[self.rows_of(part, len(matrix)), part.places]
        return Parameters(part.family.layout(len(entries)), entries)

    def row_labels(self, names: ColumnNames) -> list[dict[int, Label]]:
        gate = dict(enumerate(self.blocks["gate"].labels(names), self.gate.start))
        rows = [dict(gate) for _ in range(self.k)]
        for part in self.parts:
            part_names = part.names(names)
            labels = part.layout.row_labels(part_names)[0]
            if len(part_names.responses) == 1 < len(names.responses):
                labels = [_of_response(label, part_names) for label in labels]
            for row in rows[self.rows_of(part, self.k)]:
                row.update(zip(part.places.tolist(), labels, strict=True))
        return rows

    def _converted(
        self, way: str, matrix: np.ndarray, conditioning: Conditioning, component: int | None
    ) -> np.ndarray:
        found = np.zeros_like(matrix)
        gate = self.blocks["gate"]
        found[:, self.gate] = getattr(gate, way)({"gate": matrix[:, self.gate]}, conditioning)
        for part, units in zip(self.parts, conditioning.parts, strict=True):
            rows = self.rows_of(part, len(matrix))
            if component is not None:
                rows = slice(None if component in range(self.k)[self.rows_of(part, self.k)] else 0)
            if len(entries := matrix[rows, part.places]):
                found[rows, part.places] = getattr(part.layout, f"rows_{way}")(entries, units)
        return found

    def rows_to_user(
        self, theta: np.ndarray, conditioning: Conditioning, component: int | None = None
    ) -> np.ndarray:
        return self._converted("to_user", theta, conditioning, component)

    def rows_to_engine(self, matrix: np.ndarray, conditioning: Conditioning) -> np.ndarray:
        return self._converted("to_engine", matrix, conditioning, None)

    def check(self, parameters: Parameters, where: str) -> None:
        super().check(parameters, where)
        for part in self.parts:
            self.parameters_of(part, parameters.matrix).check(where)


def _of_response(label: Label, names: ColumnNames) -> Label:
    """The label of a law of one response, among others."""
    (name,) = names.responses
    if label.kind in ("mean", "shared") and len(label.parts) > 1:  # it names its level already
        return label
    caption = f"{name}: {label.caption or label.kind}"
    return replace(label, parts=(name, *label.parts), caption=caption)


def pooled_blocks(
    model: Specification, parts: Sequence[Part], sizes: tuple[int, int]
) -> list[Block]:
    ends = np.cumsum([0, model.p * model.d, *sizes, model.r]).tolist()
    kinds = (
        (PooledMean, "mean"),
        (Pooled, "others"),
        (Pooled, "spread"),
        (Pooled, VarianceSlopes.name),
    )
    return [
        kind(model, name, slice(*ends[j : j + 2]), parts) for j, (kind, name) in enumerate(kinds)
    ]
