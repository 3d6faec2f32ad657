"""A stacked ensemble as the package holds it: an average, and how it did on held-out rows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ..._fitting.ensemble.stacking import STAGES, Stacking
from ..._formula.encoding.recipes import Recipes
from ..._formula.tables.frame import Rows
from ..._rows.setup import Setup
from ..._support.checks import check_limit, entropy_of, real_number
from ..._support.parallel import working
from ..._support.types import Data
from ...exceptions import DataError
from .average import Average
from .density import Density
from .estimate import Estimate
from .estimation import FitOptions
from .source import Source

LEVELS = (0.5, 0.8, 0.9, 0.95, 0.99)
FEWEST_UNITS = 5
_MOST_ERRORS = 3.0  # standard errors between an interval's coverage and its level, and
_MOST_SHORTFALL = 0.05  # the shortfall, beyond both of which a note says so


@dataclass(frozen=True)
class Ensemble(Average):
    """Its members share their recipes.

    Attributes
    ----------
    record : dict
        Plain values about its cross-validation, under the keys that a saved file has.
    """

    record: Mapping[str, Any] = field(default_factory=dict)
    setup: Setup | None = None  # none once it has been saved

    @property
    def recipes(self) -> Recipes:
        return self.members[0].recipes

    def rows(self, data: Data | None) -> Any:
        """The data, or else the training rows if there are any."""
        return self.setup.sample if data is None and self.setup is not None else data

    def training_rows(self, purpose: str) -> Rows:
        if self.setup is None:
            raise ValueError(f"{purpose} needs rows, which a saved file does not hold. Pass data.")
        return self.setup.designs.training.rows

    def _with_rows(self, data: Data | None) -> list[tuple[Density, Any]]:
        return super()._with_rows(self.rows(data))

    def described(self) -> Estimate:
        """A member on the training rows, with no fit of its own: all that effects read of those."""
        absent: Any = None
        source = Source(absent, self.setup, absent, absent, absent) if self.setup else None
        return Estimate(self.lead, absent, source)

    def given(self, data: Data | None, history: Data | None) -> Any:
        raise ValueError("An ensemble predicts each row on its own, so it takes no history.")


def stacked(setups: Sequence[Setup], units: np.ndarray, options: FitOptions) -> Ensemble:
    """One setup for each family, on the same designs. `units` codes what is held out whole."""
    effort = real_number(options.effort, "effort")
    entropy = entropy_of(options.seed)
    check_limit("units of effort", effort, "effort", "Three is already a large ensemble.")
    first = setups[0]
    n_jobs = options.n_jobs
    if units.max() + 1 < FEWEST_UNITS:
        raise DataError(
            f"An ensemble needs {FEWEST_UNITS} rows or groups to cross-validate on; the data have "
            f"{units.max() + 1}. Fit one model with MixtureRegression."
        )
    for setup in setups:
        setup.family.check_components(setup.sample, 1)
    stacking = Stacking(first.sample, units, entropy, effort, n_jobs)
    stages = len(setups) * STAGES
    with working(n_jobs, options.progress, "Fitting the ensemble", stages) as pool:
        stack = stacking.run([setup.tiled(pool) for setup in setups], pool)

    shares = stack.scored.counts / stack.scored.counts.sum()
    sizes = {
        "family": [size.kind.specification.family for size in stack.sizes],
        "kind": [size.kind.name for size in stack.sizes],
        "k_components": [size.k for size in stack.sizes],
        "cv_logpdf": stack.scores.tolist(),
        "members": [len(members) for members in stack.members],
        "weight": stack.weights.tolist(),
    }
    logs, means, _ = stack.held_out
    by_unit = np.bincount(units[stacking.scored], shares * (logs - logs @ shares))
    coverage = stack.held_out.coverage(LEVELS, shares).tolist()
    effective = 1 / (np.bincount(units[stacking.scored], shares) ** 2).sum()
    notes = [
        f"The {level:.0%} intervals held only {share:.0%} of the held-out responses."
        for level, share in zip(LEVELS, coverage, strict=True)
        if level - share
        > max(_MOST_ERRORS * np.sqrt(level * (1 - level) / effective), _MOST_SHORTFALL)
    ]
    record = {
        "sizes": sizes,
        "nobs": first.sample.nobs,
        "dropped_rows": first.row_counts.dropped,
        "folds": len(stacking.folds) // stacking.repeats,
        "repeats": stacking.repeats,
        "cv_logpdf": float(logs @ shares),
        "cv_logpdf_error": float(np.linalg.norm(by_unit)),
        "cv_rmse": np.sqrt((means - stack.scored.y.T) ** 2 @ shares).tolist(),
        "levels": list(LEVELS),
        "coverage": coverage,
        "notes": first.designs.notes + notes,
    }
    members = [Density(first.recipes, member) for joined in stack.members for member in joined]
    table = pd.DataFrame(sizes).loc[lambda rows: rows.index.repeat(rows["members"])]
    table = table.assign(weight=table["weight"] / table["members"]).reset_index(drop=True)
    return Ensemble(members, table[["family", "kind", "k_components", "weight"]], (), record, first)
