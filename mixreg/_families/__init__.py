"""The laws that a component can have, one in each file, and the check of a model's options."""

from .options import ABSENT, ModelOptions, check_comparable, with_widths
from .registry import FAMILIES, family_of, takes

__all__ = [
    "ABSENT",
    "FAMILIES",
    "ModelOptions",
    "check_comparable",
    "family_of",
    "takes",
    "with_widths",
]
