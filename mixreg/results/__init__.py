"""The results of a fit."""

from ._results import MixtureResults

__all__ = ["MixtureResults"]
