"""A model's rows, designs and options: all of it but K, so that a sweep over K shares one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from .._families import family_of, with_widths
from .._formula.arrays import named_columns
from .._formula.design import Design
from .._formula.frame import Frame
from .._formula.recipes import Recipes
from .._formula.syntax import Side
from .._formula.training import Training
from .._likelihood.sample import Sample
from .._likelihood.specification import Specification
from .._support.checks import check_limit, listed, whole_number
from .._support.parallel import WorkerPool, one_blas_thread
from ..exceptions import DataError
from .engine import Engine
from .rows import MOST_OUTLIERS, TiledRows

Built = tuple[Design, np.ndarray]


def checked_k(value: Any) -> int:
    k = whole_number(value, "k_components")
    check_limit("components", k, "k_components", "Use fewer.")
    return k


def _check_parameters(k: int, count: int) -> None:
    where = f"The model with {k} components (tied parameters counted in each)"
    check_limit("parameters", count, where, "Use fewer components or terms.")


class Designs:
    """Checked designs on the training rows, which several covariance structures may share."""

    def __init__(
        self,
        training: Training,
        response: Built,
        mean: Built,
        gate: Built | None,
        variance: Built,
        arrays: dict[str, tuple[str, ...]] | None = None,
    ) -> None:
        training.check_rank(mean[0].names, mean[1], "The mean")
        if gate is None:
            gate = training.default_gate(*mean, "Intercept" if arrays is None else "const")
        if gate[1] is not mean[1] or training.groups is not None:
            training.check_gate(*gate)
        self.training = training
        matrices = response[1], mean[1], gate[1], variance[1]
        for matrix in matrices:
            matrix.setflags(write=False)
        self.sample = Sample(
            *matrices,
            training.weights,
            training.groups,
            index=training.rows.index,
            group_labels=training.group_labels,
        )
        designs = response[0], mean[0], gate[0], variance[0]
        columns = training.group_column, training.weight_column, training.weights is not None
        self.recipes = Recipes(*designs, arrays, training.groups is not None, *columns)

    @classmethod
    def of_formulas(
        cls,
        training: Training,
        response: Side,
        mean: Side,
        gate: Side | None,
        variance: Side | None,
        k: int,
    ) -> "Designs":
        """`k` is the most components that they will serve."""
        responses = training.response(response)
        sides = mean, gate or mean, variance and variance.with_intercept()
        d, q, scales = (len(training.recipe(side).names) if side else 1 for side in sides)
        _check_parameters(k, k * (d * responses[1].shape[1] + q + scales))  # at least
        return cls(
            training,
            responses,
            training.design(mean),
            None if gate is None else training.design(gate),
            training.variance(variance),
        )

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, Any], **row_options: Any) -> "Designs":
        frame, names = named_columns({role: a for role, a in arrays.items() if a is not None})
        sides = {
            role: Side(" + ".join(own), tuple((n,) for n in own)) for role, own in names.items()
        }
        training = Training(frame, list(sides.values()), {}, **row_options)
        way_out = "Arrays must hold numbers; MixtureRegression.from_formula codes categories."
        built = {
            role: training.numeric(side, f"In {role}, the column", way_out)
            for role, side in sides.items()
            if role != "endog"
        }
        response, variance = training.response(sides["endog"]), sides.get("exog_variance")
        gate = built.get("exog_gate")
        return cls(training, response, built["exog"], gate, training.variance(variance), names)

    @cached_property
    def fingerprint(self) -> str:
        """Equal for the same responses, in any order and however repeats are written."""
        hashes = pd.util.hash_array(self.sample.y.ravel() + 0.0).reshape(self.sample.y.shape)
        return f"{(hashes.sum(axis=1) * self.sample.counts.astype(np.uint64)).sum():016x}"

    @cached_property
    def grouping(self) -> str:
        """Equal for the same split of the responses into groups, whatever their labels."""
        sample = self.sample
        if sample.groups is None:
            return ""
        hashes = pd.util.hash_array(sample.y[:, 0] + 0.0) * sample.counts.astype(np.uint64)
        by_group = np.zeros(sample.unit_count, dtype=np.uint64)
        np.add.at(by_group, sample.groups, hashes)
        return f"{pd.util.hash_array(by_group).sum():016x}"


class Setup:
    """Designs with a specification."""

    def __init__(self, designs: Designs, specification: Specification) -> None:
        self.designs, self.sample, self.recipes = designs, designs.sample, designs.recipes
        self.specification = with_widths(specification, self.sample)
        self.family = family_of(self.specification)
        self.family.check_response(self.sample, self.recipes.response.text)
        self._tiled: TiledRows | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_tiled": None}

    def tiled(self, pool: WorkerPool | None = None) -> TiledRows:
        if self._tiled is None:
            with one_blas_thread:
                self._tiled = TiledRows(self.sample, self.specification, pool or WorkerPool())
        return self._tiled

    def size(self, k: int) -> int:
        """Parameters as the limit counts them: tied ones once per component."""
        return k * self.family.layout(1).width

    def check_size(self, k: int) -> None:
        _check_parameters(k, self.size(k))

    def check_rows(self, k: int) -> None:
        dim, rows = self.family.layout(k).dim, self.sample.nobs
        if rows < dim:
            dropped = self.designs.training.dropped
            lost = f" ({dropped} more have missing values)" if dropped else ""
            raise DataError(
                f"With k_components={k} the model has {dim} parameters, but there are only {rows} "
                f"rows{lost}. Use fewer components or terms, or more rows."
            )
        if self.sample.groups is not None and self.sample.unit_count < k:
            raise DataError(
                f"There are {self.sample.unit_count} groups, fewer than the {k} components. Use "
                "fewer components."
            )

    def outlier_doubts(self, outliers: Sequence[int] | np.ndarray) -> list[str]:
        """A warning about these units, unless they are many or the family expects them."""
        if not 0 < len(outliers) < MOST_OUTLIERS or self.family.heavy_tailed:
            return []
        training = self.designs.training
        kind, labels = "row", training.rows.index
        if training.group_labels is not None:
            kind, labels = "group", training.group_labels
        return [
            f"The response is a gross outlier in {kind} {listed(labels[outliers], 3)}: over 100 "
            "typical residuals from the rest. It takes a component for itself or distorts one. "
            "Check the value, or use family='t'."
        ]


@dataclass(frozen=True)
class Model:
    """A setup with its number of components."""

    setup: Setup
    k: int

    def __post_init__(self) -> None:
        self.setup.check_size(self.k)
        self.setup.check_rows(self.k)

    @property
    def names(self) -> list[str]:
        """Those of `params`."""
        return list(map(str, self.setup.family.layout(self.k).labels(self.setup.recipes.names)))

    def engine(self) -> Engine:
        return Engine(self.setup.tiled(), self.k, WorkerPool())

    def unit_labels(self, labels: Any) -> np.ndarray:
        """The user's classes as a component for each unit, or -1 where the label is missing."""
        training, sample = self.setup.designs.training, self.setup.sample
        by_group = sample.groups is not None and np.shape(labels) == (sample.unit_count,)
        if by_group and sample.unit_count < len(sample):
            values = Frame(pd.DataFrame(index=training.group_labels)).aligned(
                labels, "start_labels"
            )
            codes, classes = pd.factorize(values, sort=True)
        else:
            by_row, classes = pd.factorize(training.per_row(labels, "start_labels"), sort=True)
            codes = by_row[sample.leaders]
            if len(split := np.flatnonzero(sample.by_row(codes) != by_row)):
                raise DataError(
                    f"start_labels differ within the group of row {training.rows.label(split[0])}. "
                    "A group has one component, so give all its rows one label."
                )
        if len(classes) != self.k:
            raise DataError(
                f"start_labels must have {self.k} different values, one for each component; it has "
                f"{len(classes)}: {listed(classes)}."
            )
        return codes

    def theta(self, params: Any, name: str = "params") -> np.ndarray:
        """The user's flat parameters, checked, in the engine's units."""
        names, layout = self.names, self.setup.family.layout(self.k)
        if isinstance(params, pd.Series) and not pd.api.types.is_integer_dtype(params.index):
            if set(params.index) != set(names):
                odd = sorted(map(str, set(params.index) ^ set(names)))
                raise ValueError(f"The labels of {name} and of this model differ in {listed(odd)}.")
            params = params[names]
        flat = np.asarray(params, dtype=float)
        if flat.shape != (len(names),) or not np.isfinite(flat).all():
            raise ValueError(
                f"{name} must be {len(names)} finite numbers, in the order of model.exog_names; "
                f"its shape is {flat.shape}."
            )
        parameters = layout.from_flat(flat)
        parameters.check(name)
        return layout.to_theta(parameters, self.setup.tiled().conditioning)
