"""A setup with its number of components, and what the user may give in its terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._families.combinations import check_options
from .._families.registry import family_of
from .._fitting.engine.engine import Engine
from .._fitting.fit import strategy_of
from .._fitting.search.constraints import Restrictions
from .._formula.language.syntax import linear_restrictions
from .._formula.tables.frame import Frame
from .._model.layout import Layout, Parameters
from .._support.checks import check_limit, listed, whole_number
from ..exceptions import DataError
from .setup import Setup


def checked_k(value: Any) -> int:
    k = whole_number(value, "k_components")
    check_limit("components", k, "k_components", "Use fewer.")
    return k


@dataclass(frozen=True)
class Model:
    """A setup with its number of components. That of a fit has its parameters too."""

    setup: Setup
    k: int
    fitted: Parameters | None = None

    @property
    def layout(self) -> Layout:
        return self.fitted.layout if self.fitted else self.setup.family.layout(self.k)

    def __post_init__(self) -> None:
        self.setup.check_size(self.k)
        self.setup.check_rows(self.k)

    @property
    def names(self) -> list[str]:
        """Those of `params`."""
        return list(map(str, self.layout.labels(self.setup.recipes.names)))

    def engine(self) -> Engine:
        return self.setup.engine(self.k, self.fitted)

    def unit_labels(self, labels: Any) -> np.ndarray:
        """The user's classes as a component for each unit, or -1 where the label is missing."""
        training = self.setup.designs.training
        sample = self.setup.all_rows("start_labels")
        if np.shape(labels) == (sample.unit_count,) and sample.unit_count < len(sample):
            values = Frame(pd.DataFrame(index=sample.unit_labels)).aligned(labels, "start_labels")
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

    def restrictions(self, constraints: Any) -> Restrictions:
        """The user's, checked, and without those that follow from others."""
        self.setup.all_rows("fit_constrained")
        check_options(self.setup.specification, ["fit_constrained"])
        matrix, values = linear_restrictions(constraints, self.names, "The constraints")
        kept: list[int] = []
        for row in range(len(matrix)):
            if np.linalg.matrix_rank(matrix[[*kept, row]]) > len(kept):
                kept.append(row)
        if not np.allclose(matrix @ np.linalg.lstsq(matrix, values)[0], values):
            raise ValueError("The constraints contradict each other. Give fewer.")
        if not 0 < len(kept) < matrix.shape[1]:
            raise ValueError("The constraints must restrict some parameters, and leave some free.")
        return Restrictions(matrix[kept], values[kept])

    def theta(self, params: Any, name: str = "params") -> np.ndarray:
        """The user's flat parameters, checked, in the engine's units."""
        names, layout = self.names, self.layout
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

    def start(self, params: Any) -> np.ndarray:
        """Theta from start_params. Those of a fit whose gate was profiled out get none."""
        plain = self.setup.family.layout(self.k)
        model = Model(self.setup, self.k)
        bare = family_of(plain.specification.with_gate(0)).layout(self.k)
        if strategy_of(plain.specification).goes_further and np.size(params) == bare.dim:
            model = Model(self.setup, self.k, bare.from_flat(np.zeros(bare.dim)))
        theta = model.theta(params, "start_params")
        return np.pad(theta, ((0, 0), (0, plain.width - theta.shape[1])))
