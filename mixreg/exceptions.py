"""The errors and warnings that mixreg raises. Each warning has a category, to be filtered by."""

__all__ = [
    "ArgumentWarning",
    "CalibrationError",
    "CalibrationWarning",
    "ConvergenceWarning",
    "DataError",
    "DataWarning",
    "DegenerateFitWarning",
    "FitError",
    "FormulaError",
    "InferenceWarning",
    "LimitError",
    "MixregError",
    "MixregWarning",
    "SavedModelError",
    "SelectionInterrupted",
    "SelectionWarning",
]


class MixregError(ValueError):
    """Base of the errors below."""


class DataError(MixregError):
    """The data cannot be used as they are."""


class FormulaError(MixregError):
    """A formula is wrong, or would not mean what it seems to."""


class LimitError(MixregError):
    """The request is past one of the stated limits."""


class FitError(MixregError):
    """No start led to a finite fit."""


class CalibrationError(MixregError):
    """The slope heuristic or the dimension jump cannot be applied to these models."""


class SavedModelError(MixregError):
    """A model cannot be saved, or a saved file cannot be loaded."""


class MixregWarning(UserWarning):
    """Base of the warnings below."""


class ArgumentWarning(MixregWarning):
    """An argument was given to a call in which it has no effect."""


class DataWarning(MixregWarning):
    """The data were used, but may not be what you meant."""


class ConvergenceWarning(MixregWarning):
    """The returned fit stopped before it reached an optimum."""


class DegenerateFitWarning(MixregWarning):
    """A component of the returned fit has collapsed."""


class InferenceWarning(MixregWarning):
    """Some standard errors or resamples are missing."""


class CalibrationWarning(MixregWarning):
    """A calibrated penalty cannot be trusted."""


class SelectionWarning(MixregWarning):
    """A selection will take hours, some models failed, or the pick is at the edge."""


class SelectionInterrupted(KeyboardInterrupt):
    """Ctrl-C during `select_model`.

    Attributes
    ----------
    selection : ModelSelection
        The models that had been reached, compared by BIC.
    """

    def __init__(self, selection: object) -> None:
        super().__init__(
            "After this KeyboardInterrupt, the models fitted so far are in its `selection`. At a "
            "prompt or in a notebook, that is sys.last_value.selection."
        )
        self.selection = selection
