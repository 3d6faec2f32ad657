"""All the checked designs of one model on its training rows."""

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..._model.sample import Sample
from ..._support.checks import check_limit
from ...exceptions import FormulaError
from ..encoding.design import Design
from ..encoding.recipes import Recipes
from ..encoding.smooths import splines_of
from ..language.syntax import STATIONARY_GATE, Formulas, Side
from .options import RowOptions
from .training import Training

Built = tuple[Design, np.ndarray]


def check_parameters(k: int, count: int) -> None:
    where = f"The model with {k} components (tied parameters counted in each)"
    check_limit("parameters", count, where, "Use fewer components or terms.")


class Designs:
    """Several specifications may share them.

    Attributes
    ----------
    shared : int
        How many of the mean's last columns have one coefficient for all components.
    own_columns : list
        For each of unlike components, its columns of the mean's design and of the variance's.
    notes : list of str
        Which columns were dropped.
    """

    def __init__(
        self,
        training: Training,
        formulas: Formulas,
        response: Built,
        arrays: dict[str, tuple[str, ...]] | None = None,
        *,
        gated: bool = True,
    ) -> None:
        """Without `gated`, the model has one component in all, and so no use for its gate."""
        self.training = training
        self.shared = 0
        earlier_drops = len(training.drops)
        terms = formulas.shared_terms()
        mean = training.independent(*training.design(formulas.mean), "The mean")
        if formulas.transition is not None:
            gate = training.first_gate(formulas.gate)
        elif formulas.gate is None:
            lines = training.design(formulas.mean.straightened()) if splines_of(mean[0]) else mean
            gate = training.default_gate(*lines, "Intercept" if arrays is None else "const")
            gate = gate if gated else training.unused_gate(*gate)
        else:
            gate = training.design(formulas.gate)
        if gate[1] is not mean[1] or not training.rows_are_units:
            gate = training.checked_gate(*gate)
        if terms:
            mean = self._with_shared(formulas)
        variance = training.variance(formulas.variance)
        self.own_columns: list[tuple[tuple[int, ...], tuple[int, ...]]] = []
        if formulas.components:
            mean, variance = self._of_components(formulas)
        matrices = response[1], mean[1], gate[1], variance[1]
        for matrix in matrices:
            matrix.setflags(write=False)
        sample = training.sample(*matrices)
        further: dict[str, Design] = {}
        for name in "random", "zeros":
            if (side := getattr(formulas, name)) is not None:
                further[name], matrix = training.independent(*training.design(side), name)
                sample = replace(sample, columns={**sample.columns, name: matrix})
        if formulas.transition is not None:
            is_stationary = gate[0].text == STATIONARY_GATE.text
            built = training.transition(formulas.transition, is_stationary=is_stationary)
            further["transition"] = built[0]
            sample = replace(sample, columns={**sample.columns, "transition": built[1]})
        if bounds := training.bounds(formulas.response):
            sample = replace(sample, columns={**sample.columns, "bounds": bounds[1]})
        self.recipes = Recipes(
            response[0],
            mean[0],
            gate[0],
            variance[0],
            arrays=arrays,
            weight_column=training.weight_column,
            weighted=sample.surveyed or training.weights is not None,
            surveyed=sample.surveyed,
            shared=formulas.shared.text if formulas.shared and terms else None,
            columns=training.column_names,
            namesakes=training.namesakes,
            random=further.get("random"),
            zeros=further.get("zeros"),
            transition=further.get("transition"),
            **training.recipe_options,
            bounds=bounds and bounds[0],
            partial=training.partial,
            components=[
                {
                    name: f"~ {text.text}"
                    for name, text in zip(("mean", "variance"), each, strict=True)
                    if text
                }
                for each in formulas.components
            ],
        )
        self.recipes = self.recipes.with_timeline(training.timeline)
        if self.recipes.timeline is not None:
            sample = replace(sample, columns={**sample.columns, **training.time_columns})
        self.sample = self.recipes.with_response(sample)
        self.notes = training.drops[earlier_drops:]

    def with_mean_on(self, rows: np.ndarray, where: str) -> "Designs":
        """With the mean's columns checked on these rows, or dropped if the user asked for that."""
        design, x = self.recipes.mean, self.sample.x
        for columns, _ in self.own_columns:
            self.training.check_rank([design.names[j] for j in columns], x[rows][:, columns], where)
        if self.own_columns:
            return self
        earlier_drops = len(self.training.drops)
        kept, x = self.training.independent(design, x, where, rows)
        if kept is design:
            return self
        changed = copy(self)
        changed.recipes = replace(self.recipes, mean=kept)
        changed.sample = replace(self.sample, x=x)
        changed.shared = len(set(design.names[len(design.names) - self.shared :]) & set(kept.names))
        changed.notes = self.notes + self.training.drops[earlier_drops:]
        return changed

    def _of_components(self, formulas: Formulas) -> tuple[Built, Built]:
        """The columns of all components' means, and of their variances."""
        training = self.training
        each = []
        for number, (mean, variance) in enumerate(formulas.components):
            of_component = replace(formulas, mean=mean)
            built = training.independent(*training.design(mean), f"The mean of component {number}")
            each.append(
                (
                    self._with_shared(of_component) if of_component.shared_terms() else built,
                    training.variance(variance),
                )
            )
        texts = formulas.mean.text, formulas.variance.text if formulas.variance else "1"
        found = []
        columns = []
        for built, text, last in zip(zip(*each, strict=True), texts, (self.shared, 0), strict=True):  # type: ignore[assignment]
            design = Design.joined([design for design, _ in built], text, last)
            values = {
                n: column
                for design, matrix in built
                for n, column in zip(design.names, matrix.T, strict=True)
            }
            matrix = np.reshape([values[name] for name in design.names], (-1, len(training.rows))).T
            found.append((design, matrix))
            columns.append([tuple(map(design.names.index, recipe.names)) for recipe, _ in built])
        if len(each) > 1:
            self.own_columns = list(zip(*columns, strict=True))
        return found[0], found[1]

    def _with_shared(self, formulas: Formulas) -> Built:
        unshared = formulas.mean.terms
        shared = formulas.shared_terms()
        whole, matrix = self.training.design(Side(formulas.mean.text, unshared + shared))
        design, count = whole.with_last(shared, unshared)
        if count == len(design.names):
            raise FormulaError("shared leaves the components no term of their own. Share fewer.")
        matrix = np.asfortranarray(matrix[:, [whole.names.index(name) for name in design.names]])
        last = set(design.names[len(design.names) - count :])
        design, matrix = self.training.independent(design, matrix, "The mean with its shared terms")
        self.shared = len(last & set(design.names))
        return design, matrix

    @classmethod
    def of_formulas(
        cls,
        training: Training,
        formulas: Formulas,
        k: int,
        families: Mapping[str, str],
        *,
        gated: bool = True,
    ) -> "Designs":
        """`k` is the most components that they will serve."""
        training.check_observation(formulas.response, formulas.sides[1:])
        response = training.response(formulas.response, families)
        variance = formulas.variance
        sides = (
            formulas.mean,
            formulas.transition or formulas.gate or formulas.mean,
            variance and variance.with_intercept(),
        )
        d, q, scales = (len(training.recipe(side).names) if side else 1 for side in sides)
        check_parameters(k, k * (d * len(formulas.response.terms) + q + scales))  # at least
        if formulas.shared is not None and not formulas.shared_terms():
            raise FormulaError(
                "shared has no term. To share the intercept, write '0 +' in the formula as well."
            )
        return cls(training, formulas, response, gated=gated)

    @classmethod
    def of_arrays(
        cls,
        arrays: Mapping[str, Any],
        options: RowOptions,
        families: Mapping[str, str],
        *,
        gated: bool = True,
    ) -> "Designs":
        """`arrays` has those of the constructor by name, or None."""
        roles = {"endog": "response", "exog": "mean"} | {f"exog_{n}": n for n in Formulas.OPTIONAL}
        frame, names, options = options.with_arrays(arrays)
        sides = {
            role: Side(" + ".join(columns), tuple((n,) for n in columns))
            for role, columns in names.items()
            if role in roles
        }
        training = Training(frame, list(sides.values()), {}, options)
        way_out = "Arrays must hold numbers; MixtureRegression.from_formula codes categories."
        for role, side in list(sides.items())[1:]:
            training.numeric(side, f"In {role}, the column", way_out)
        named: Any = {roles[role]: side for role, side in sides.items()}
        formulas = Formulas(**named)
        response = training.response(formulas.response, families)
        return cls(training, formulas, response, names, gated=gated)

    @cached_property
    def digests(self) -> np.ndarray:
        return digests_of(self.sample)


def digests_of(sample: Sample) -> np.ndarray:
    """Two hashes, which add up over parts of the rows, whatever their order and their repeats.

    The first is equal for the same responses, and the second for the same split into groups.
    """
    hashes = np.zeros(len(sample), dtype=np.uint64)
    for column in sample.y.T:
        hashes += pd.util.hash_array(column + 0.0)
    for name in ("bounds", "entry"):  # a conditional likelihood compares only with its like
        for column in np.atleast_2d(sample.columns[name].T) if name in sample.columns else ():
            hashes += pd.util.hash_array(column + 0.0)
    if "lower" in sample.columns:
        hashes += pd.util.hash_array(sample.columns["upper"] - sample.columns["lower"])
    # Each row's repeats, or its sampling weight to six digits.
    times = np.round(sample.row_weights * (1e6 if sample.surveyed else 1)).astype(np.uint64)
    by_unit = np.zeros(0 if sample.rows_are_units else sample.unit_count, dtype=np.uint64)
    if not sample.rows_are_units:
        np.add.at(by_unit, sample.unit_of_row, pd.util.hash_array(sample.y[:, 0] + 0.0) * times)
    return np.array([(hashes * times).sum(), pd.util.hash_array(by_unit).sum()], dtype=np.uint64)
