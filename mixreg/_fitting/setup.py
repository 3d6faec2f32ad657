"""A model's rows, designs and options: all of it but K, so that a sweep over K shares one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from .._families import Responses, family_of, with_widths
from .._formula.language.syntax import linear_restrictions
from .._formula.tables.frame import Frame, Rows
from .._formula.training.designs import Designs, check_parameters
from .._likelihood.model.cells import Piecewise
from .._likelihood.model.layout import Layout, Parameters
from .._likelihood.model.sample import Sample
from .._likelihood.model.specification import Specification
from .._support.checks import check_limit, listed, whole_number
from .._support.notes import Kind, Note
from .._support.parallel import WorkerPool, one_blas_thread
from ..exceptions import DataError
from .engine.engine import Engine
from .engine.rows import MOST_OUTLIERS, Partial, TiledRows
from .partition.cell_engine import ErrorEngine
from .search.constraints import Restrictions


def checked_k(value: Any) -> int:
    k = whole_number(value, "k_components")
    check_limit("components", k, "k_components", "Use fewer.")
    return k


def _responses(designs: Designs) -> Responses:
    recipes = designs.recipes
    factors = recipes.response.factors
    levels = [factors[name].levels if name in factors else None for name in recipes.responses]
    aliases = {
        own.expression.variables[0]: code
        for code, own in factors.items()
        if own.expression.is_column
    }
    return Responses(
        recipes.responses, levels, aliases, recipes.survival, designs.shared, designs.own_columns
    )


class Setup:
    """Designs with a specification."""

    def __init__(self, designs: Designs, specification: Specification) -> None:
        self.row_counts = designs.training.row_counts
        self._use(designs, specification)
        self.family.check_response(self.sample, self.recipes.response_text)
        if self.specification.cure and not np.isinf(self.sample.columns["upper"]).any():
            raise DataError("cure needs censored times, and every row has its event. Leave it out.")
        if self.recipes.partition and not self.specification.q:
            raise ValueError(
                "partition does not combine with gate='~ 0', under which no cell could differ. "
                "Use gate='~ 1'."
            )
        if specification.zero_inflated:
            self._check_zeros(specification)
        self._tiled: TiledRows | None = None

    def _use(self, designs: Designs, specification: Specification) -> None:
        self.designs, self.sample, self.recipes = designs, designs.sample, designs.recipes
        self.specification = with_widths(specification, self.sample, _responses(designs))
        self.family = family_of(self.specification)

    def _check_zeros(self, specification: Specification) -> None:
        sample, name = self.sample, self.recipes.response.text
        if not (sample.y == 0).any():
            option = "hurdle" if self.specification.response.hurdle else "zero_inflated"
            raise DataError(f"{option} needs zeros, and {name!r} has none. Leave it out.")
        if (zeros := self.family.zeros(sample)) is None:
            return
        if sample.groups is not None:
            raise ValueError(
                "groups does not combine with zero_inflated for a continuous family, since a group "
                "could then be only all zeros or none. Use cov_type='cluster'."
            )
        where = f"The mean, on the rows where {name!r} is not zero"
        self._use(self.designs.with_mean_on(~zeros, where), specification)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_tiled": None}

    def tiled(self, pool: WorkerPool | None = None) -> TiledRows:
        if self._tiled is None:
            with one_blas_thread:
                self._tiled = TiledRows(self.sample, self.specification, pool or WorkerPool())
        return self._tiled

    @property
    def digests(self) -> np.ndarray:
        return self.designs.digests

    def all_rows(self, purpose: str) -> Sample:
        """`sample`, for a purpose that a part of the rows would not serve."""
        return self.sample

    def map_rows(self, function: Callable[[Rows, Sample], Partial]) -> list[Partial]:
        """The function's value on each part of the rows, given as columns and as designs."""
        return [function(self.designs.training.rows, self.sample)]

    def unit_labels(self, units: Any) -> Any:
        return (self.sample.index if self.sample.groups is None else self.sample.group_labels)[
            units
        ]

    def engine(self, k: int, fitted: Parameters | None = None, clusters: Any = None) -> Engine:
        """For the model with k components; with the prior and the cells of `fitted`."""
        data = self.tiled() if fitted is None else self.tiled().with_prior(fitted.prior)
        if isinstance(fitted, Piecewise) and fitted.divided:
            return ErrorEngine(data, self.sample, fitted)
        return Engine(data, k, WorkerPool())

    def size(self, k: int) -> int:
        """Parameters as the limit counts them: tied ones once per component."""
        return k * self.family.layout(1).width

    def check_size(self, k: int) -> None:
        check_parameters(k, self.size(k))

    def check_rows(self, k: int) -> None:
        self.family.check_components(self.sample, k)
        dim, rows = self.family.layout(k).dim, self.row_counts.nobs
        if rows < dim:
            dropped = self.row_counts.dropped
            lost = f" ({dropped} more have missing values)" if dropped else ""
            raise DataError(
                f"With k_components={k} the model has {dim} parameters, but there are only {rows} "
                f"rows{lost}. Use fewer components or terms, or more rows."
            )
        if self.row_counts.groups is not None and self.row_counts.groups < k:
            raise DataError(
                f"There are {self.row_counts.groups} groups, fewer than the {k} components. Use "
                "fewer components."
            )

    def outlier_notes(self, outliers: Sequence[int] | np.ndarray) -> list[Note]:
        """A caution about these units, unless they are many or the family expects them."""
        expected = self.family.heavy_tailed or self.specification.noise
        if expected or not 0 < len(outliers) < MOST_OUTLIERS:
            return []
        unit = "row" if self.sample.groups is None else "group"
        finding = (
            f"The response is a gross outlier in {unit} {listed(self.unit_labels(outliers), 3)}: "
            "over 100 typical residuals from the rest. It takes a component for itself or distorts "
            "one."
        )
        advice = "Check the value."
        if self.specification.family == "gaussian" and not self.specification.spectral:
            advice = "Check the value, or use family='t'."
        return [Note(Kind.OUTLIER, finding, advice, warns=True)]


@dataclass(frozen=True)
class Model:
    """A setup with its number of components. That of a partitioned fit has its cells' gates too."""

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
        training, sample = self.setup.designs.training, self.setup.all_rows("start_labels")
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

    def restrictions(self, constraints: Any) -> Restrictions:
        """The user's, checked, and without those that follow from others."""
        self.setup.all_rows("fit_constrained")
        if self.setup.recipes.partition:
            raise ValueError(
                "fit_constrained does not combine with partition. Use shared= or covariance='tied'."
            )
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
        conditioning = self.setup.tiled().conditioning
        bases = replace(conditioning.bases, gate=conditioning.bases.gate[: layout.q, : layout.q])
        return layout.to_theta(parameters, replace(conditioning, bases=bases))

    def start(self, params: Any) -> np.ndarray:
        """Theta from start_params. Those of a fit in several cells lack a gate, and get none."""
        plain, model = self.setup.family.layout(self.k), Model(self.setup, self.k)
        bare = family_of(plain.specification.with_gate(0)).layout(self.k)
        if self.setup.recipes.partition and np.size(params) == bare.dim:
            model = Model(self.setup, self.k, bare.from_flat(np.zeros(bare.dim)))
        theta = model.theta(params, "start_params")
        return np.pad(theta, ((0, 0), (0, plain.width - theta.shape[1])))
