"""The results of a fit."""

from ._plots import DensityPlots as DensityPlots
from ._reading import MarginalEffects as MarginalEffects
from ._reading import effects_of as effects_of
from ._relation import RelationResults as RelationResults
from ._results import MixtureResults
from ._wide import summary_wide

__all__ = ["MixtureResults", "summary_wide"]
