"""The results of a fit."""

from ._results import MixtureResults, summary_wide

__all__ = ["MixtureResults", "summary_wide"]
