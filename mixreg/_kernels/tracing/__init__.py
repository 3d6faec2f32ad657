"""From a density that is written in NumPy to its exact derivatives, in compiled code.

The density is called once on `Expression` objects, which record what is done to them. The record is
differentiated, and laid out as a tape of instructions that one kernel runs, whatever the law.
"""

from . import functions as functions  # which tells expressions what NumPy's functions mean
