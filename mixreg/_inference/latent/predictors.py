"""A multinomial logit of membership on covariates that the fit need not have seen."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..._formula.encoding.smooths import splines_of
from ..._formula.language.syntax import one_sided
from ..._formula.training.options import RowOptions
from ..._formula.training.training import Training
from ..._model.conditioning import triangular_factor
from ..._support.caller import warn
from ..._support.types import Data
from ...exceptions import DataWarning
from ..fitted.estimate import Estimate
from .last_step import LastStep
from .matching import matched, one_row_each
from .relation import Estimates, Relation, notes_and_counts, units_of
from .three_step import AUTO, ML, TWO_STEP, ThreeSteps


def predictors(
    estimate: Estimate, formula: Any, data: Data | None, method: str, scope: Mapping[str, Any]
) -> Relation:
    units = units_of(estimate, method, "predictors")
    side = one_sided(formula, "The formula of predictors")
    table, codes = matched(units, data)
    count = len(estimate.components)
    training = Training(table, [side], scope, RowOptions())
    design, z = training.independent(*training.design(side), "The predictors")
    if splines_of(design):
        raise ValueError("A smooth does not combine with predictors. Put it in gate=, or use cr.")
    warn(DataWarning, *training.finish())
    rows = training.sample(z[:, :0], z, z, z[:, :0])
    sample, seen = one_row_each(rows, codes[training.keep], formula)
    if method == AUTO:
        method = ML if units.is_assigned_alike(design.variables) else TWO_STEP
    basis = triangular_factor(sample.z)
    step = LastStep(False, count, None, np.linalg.solve(basis.T, sample.z.T), units.weights[seen])
    with np.errstate(all="ignore"):
        solution = ThreeSteps(units, seen, step, method).solved()
        values, root = solution.delta(
            lambda point: np.linalg.solve(basis, step.gate(point).T).T.ravel()
        )
    names = [f"gate[{k}].{name}" for k in range(1, count) for name in design.names]
    estimates = Estimates(pd.Series(values, pd.Index(names, name="parameter")), root)
    width = len(design.names)
    return Relation(
        "Predictors of Membership",
        {"Gate": formula, "Reference": f"component {estimate.components[0]}", "Method": method},
        estimate.components,
        estimates,
        estimates,
        {name: [-1, *range(j, len(names), width)] for j, name in enumerate(design.names)},
        {
            term: np.array(design.names)[columns].tolist()
            for term, columns in design.terms.items()
            if term != "Intercept"
        },
        design,
        *notes_and_counts(units, seen, solution, []),
        ratio="odds ratio",
    )
