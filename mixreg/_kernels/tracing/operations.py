"""What an expression can be, and how often it is computed."""

from enum import IntEnum, auto


class Operation(IntEnum):
    CONSTANT = auto()
    PARAMETER = auto()
    COLUMN = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    MULTIPLY_ADD = auto()
    MULTIPLY_SUBTRACT = auto()
    SUBTRACT_PRODUCT = auto()
    NEGATIVE = auto()
    LESS = auto()
    SELECT = auto()
    SELECT_IF_LESS = auto()
    WITHIN = auto()  # its first argument if that is smaller in size than the second, and else zero
    RECIPROCAL = auto()
    SQRT = auto()
    EXP = auto()
    EXPM1 = auto()
    LOG = auto()
    LOG1P = auto()
    MILLS_RATIO = auto()
    # These two also give a slope and a bend, each of which is fetched as a BY_PRODUCT.
    STIRLING_REMAINDER = auto()
    BETA_FRACTION = auto()
    BY_PRODUCT = auto()
    # These two take no instruction.
    COORDINATE = auto()
    ALIAS = auto()  # has its argument's value, and other derivatives


class Stage(IntEnum):
    """An expression is computed anew for each of these, and for no later one."""

    COMPONENT = 0
    ROW = 1
    NODE = 2
