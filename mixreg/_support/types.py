"""The kinds of argument that users pass."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

# Columns by name. The frames of polars, Arrow and Dask are taken as pandas' is.
Data: TypeAlias = pd.DataFrame | Mapping[str, Any]
# The name of a column, or a value for each row.
PerRow: TypeAlias = str | pd.Series | np.ndarray | Sequence[Any]
Seed: TypeAlias = int | np.random.Generator | None
# A code for each unit; or where the rows are not in memory, the name of a column.
Clusters: TypeAlias = np.ndarray | str | None
