"""How rows come to their components: each by a logit, by group, in cells, or along a chain."""

from collections.abc import Collection
from dataclasses import astuple

from .._model.sample import Sample
from .._model.specification import Specification
from .by_group import ByGroup
from .chain.chain import STATIONARY, Chain
from .in_cells import InCells
from .membership import Membership


def membership_of(specification: Specification, sample: Sample) -> Membership:
    """The model's, for these rows. Rows in one independent unit share their component."""
    membership = specification.membership
    return membership if sample.rows_are_units else ByGroup(*astuple(membership))


def membership_with(options: Collection[str], logit: Membership) -> Membership:
    """The kind that has these `options`, with that gate and fixed component."""
    gate = logit.columns, logit.fixed, logit.volume, logit.transition_columns
    if Chain.options <= set(options):
        return Chain(*gate, STATIONARY in options)
    return InCells(*gate) if InCells.options <= set(options) else logit
