"""Compiles a law that has no kernels, for given rows."""

import numpy as np

from ..._families.family import Family
from ..._kernels.tracing.expression import Graph, Untraceable
from ..._likelihood.traced.program import Traced, compiled
from ..._model.conditioning import Conditioning
from ..._model.sample import Sample

# Of the columns that tapes may need, about 100 MB. So many rows are searched on a subsample, which
# is compiled, and NumPy takes the last few passes over them all.
_MOST_CELLS = 1.2e7
_OTHER_COLUMNS = 6  # about so many hold the response and its ends


def traced_law(
    family: Family, sample: Sample, conditioning: Conditioning
) -> tuple[Traced | None, list[np.ndarray]]:
    """With the columns that it reads. None for a law that has kernels, or stays in NumPy."""
    model = family.specification
    experts = family.layout(1).gate.start
    cells = len(sample) * (experts + _OTHER_COLUMNS)
    if family.kernels() or not family.is_traceable or cells > _MOST_CELLS:
        return None, []
    graph = Graph(len(sample))
    try:
        with np.errstate(all="ignore"):
            rows = family.in_support(sample.in_units(None))
            pieces = family.pieces(graph, np.arange(experts), rows, conditioning)
            return compiled(graph, pieces, experts, model.d + model.p + model.r)
    except Untraceable:
        return None, []
