"""The laws that a component can have, and the check of a model's options."""

from .combinations import allows, check_comparable
from .options import ABSENT, ModelOptions, check_zeros_formula, response_families
from .registry import FAMILIES, family_of, takes
from .widths import Responses, with_widths

__all__ = [
    "ABSENT",
    "FAMILIES",
    "ModelOptions",
    "Responses",
    "allows",
    "check_comparable",
    "check_zeros_formula",
    "family_of",
    "response_families",
    "takes",
    "with_widths",
]
