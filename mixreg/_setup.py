"""A model's rows, designs and options: all of it but K, so that a sweep over K shares one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ._checks import check_limit, listed, one_of, real_number, whole_number
from ._fitting.problem import Problem, Specification
from ._fitting.sample import Sample
from ._formula.arrays import named_columns
from ._formula.design import Design
from ._formula.recipes import Encoded, Recipes
from ._formula.syntax import Side
from ._formula.training import Training
from ._likelihood.layout import COVARIANCES, Structure
from ._parallel import Crew, one_blas_thread
from .exceptions import DataError

Built = tuple[Design, np.ndarray]


def checked_k(value: Any) -> int:
    k = whole_number(value, "k_components")
    check_limit("components", k, "k_components", "Use fewer.")
    return k


@dataclass(frozen=True)
class Options:
    """The arguments that shape the objective, apart from the formulas."""

    covariance: str
    family: str
    df: float | None
    gate_penalty: float
    min_variance: Any

    def __post_init__(self) -> None:
        one_of(self.covariance, "covariance", COVARIANCES)
        one_of(self.family, "family", ("gaussian", "t"))
        real_number(self.gate_penalty, "gate_penalty", zero=True)
        if self.df is not None:
            if self.family != "t":
                raise ValueError("df fixes the degrees of freedom of family='t'; pass that too.")
            if real_number(self.df, "df") > 1e6:
                raise ValueError("A t with df over 1e6 is Gaussian: use family='gaussian'.")
        for floor in () if self.min_variance is None else np.ravel(self.min_variance):
            real_number(floor, "min_variance")

    def specification(self, sample: Sample) -> Specification:
        p, d, q, r = (matrix.shape[1] for matrix in (sample.y, sample.x, sample.z, sample.v))
        floors = None
        if self.min_variance is not None:
            if np.size(self.min_variance) not in (1, p):
                raise ValueError(f"min_variance must be one number, or one per response ({p}).")
            floors = np.full(p, np.ravel(self.min_variance), dtype=float)
        df = None if self.df is None else float(self.df)
        structure = Structure(p, d, q, r, self.covariance, self.family, df)
        return Specification(structure, float(self.gate_penalty), floors)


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
        self.sample = Sample(*matrices, training.weights, training.groups)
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
    def encoded(self) -> Encoded:
        sample = self.sample
        designs = sample.x, sample.z, sample.v, sample.y
        return Encoded(self.training.rows.index, *designs, sample.groups, sample.weights)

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

    def __init__(self, designs: Designs, options: Options) -> None:
        self.designs, self.sample, self.recipes = designs, designs.sample, designs.recipes
        self.specification = options.specification(self.sample)
        self.structure = self.specification.structure
        self._problem: Problem | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_problem": None}

    def problem(self, crew: Crew | None = None) -> Problem:
        if self._problem is None:
            with one_blas_thread:
                self._problem = Problem(self.sample, self.specification, crew or Crew())
        return self._problem

    def size(self, k: int) -> int:
        """Parameters as the limit counts them: tied ones once per component."""
        return k * self.structure.shape(k).width

    def check_size(self, k: int) -> None:
        _check_parameters(k, self.size(k))

    def check_rows(self, k: int) -> None:
        dim, rows = self.structure.dim(k), self.sample.nobs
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

    def outlier_doubts(self, strays: Sequence[int] | np.ndarray) -> list[str]:
        """Ten strays or more are a cluster of their own, not slips."""
        if not 0 < len(strays) < 10 or self.structure.family == "t":
            return []
        training = self.designs.training
        kind, labels = "row", training.rows.index
        if training.group_labels is not None:
            kind, labels = "group", training.group_labels
        return [
            f"The response is a gross outlier in {kind} {listed(labels[strays], 3)}: over 100 "
            "typical residuals from the rest. It takes a component for itself or distorts one. "
            "Check the value, or use family='t'."
        ]
