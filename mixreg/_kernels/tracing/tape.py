"""From expressions to the instructions that compute them."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .expression import Expression, Graph
from .machine import BY_PRODUCTS, INSTRUCTION_WIDTH, OWN_REGISTERS
from .operations import Operation, Stage

# What an instruction costs in one row, in the multiplications of a kernel that is written out.
_PLAIN_WORK = 2
_WORK = {
    Operation.RECIPROCAL: 6,
    Operation.SQRT: 8,
    Operation.EXP: 8,
    Operation.EXPM1: 12,
    Operation.LOG: 10,
    Operation.LOG1P: 16,
    Operation.MILLS_RATIO: 12,
    Operation.STIRLING_REMAINDER: 50,
    Operation.BETA_FRACTION: 350,
}
# By an operation, and the position and the operation of an argument: the two as one.
_FUSED = {
    (Operation.ADD, 0, Operation.MULTIPLY): Operation.MULTIPLY_ADD,
    (Operation.ADD, 1, Operation.MULTIPLY): Operation.MULTIPLY_ADD,
    (Operation.SUBTRACT, 0, Operation.MULTIPLY): Operation.MULTIPLY_SUBTRACT,
    (Operation.SUBTRACT, 1, Operation.MULTIPLY): Operation.SUBTRACT_PRODUCT,
    (Operation.SELECT, 0, Operation.LESS): Operation.SELECT_IF_LESS,
}


class Tape(NamedTuple):
    code: np.ndarray  # an instruction in each row, as the machine reads them
    stages: list[int]  # where each begins, and where the last ends
    outputs: list[int]  # their registers
    work: np.ndarray  # of each stage, in multiplications for one row


def _computed(expression: Expression) -> Expression:
    while expression.operation is Operation.ALIAS:
        (expression,) = expression.arguments
    return expression


class _Step(NamedTuple):
    result: Expression
    operation: Operation
    arguments: list[Expression]


def _steps(outputs: Sequence[Expression]) -> dict[int, _Step]:
    """All that the outputs need, by number."""
    steps = dict[int, _Step]()
    waiting = list(outputs)
    while waiting:
        result = waiting.pop()
        if result.number not in steps:
            arguments = [_computed(argument) for argument in result.arguments]
            steps[result.number] = _Step(result, result.operation, arguments)
            waiting += arguments
    return steps


def _fuse(steps: dict[int, _Step], outputs: Sequence[Expression]) -> None:
    """A step that serves only one other joins it. Its arguments then come first."""
    uses = Counter(each.number for step in steps.values() for each in step.arguments)
    uses.update(output.number for output in outputs)
    for result, operation, arguments in list(steps.values()):
        for position, inner in enumerate(arguments):
            fused = _FUSED.get((operation, position, inner.operation))
            if fused and uses[inner.number] == 1 and inner.stage == result.stage:
                others = arguments[:position] + arguments[position + 1 :]
                joined = steps.pop(inner.number).arguments + others
                steps[result.number] = _Step(result, fused, joined)
                break


class Assembler:
    """Makes tapes that share their constants, their columns and their registers."""

    def __init__(self, graph: Graph, first_column: int) -> None:
        self._graph = graph
        self._first_column = first_column
        self._columns: dict[bytes, int] = {}
        self.constants: list[float] = []
        self.register_count = OWN_REGISTERS

    @property
    def columns(self) -> list[np.ndarray]:
        """What the table must hold, from the first column on."""
        return [self._graph.columns[digest] for digest in self._columns]

    def _operands(self, result: Expression, steps: dict[int, _Step]) -> list[int]:
        """What an instruction needs to know, after the registers of its arguments."""
        match result.operation:
            case Operation.CONSTANT:
                self.constants.append(result.detail)
                return [len(self.constants) - 1]
            case Operation.COLUMN:
                place = self._columns.setdefault(result.detail, len(self._columns))
                return [self._first_column + place]
            case Operation.PARAMETER:
                return [result.detail]
            case Operation.BY_PRODUCT:
                return [BY_PRODUCTS + result.detail]
            case Operation.STIRLING_REMAINDER | Operation.BETA_FRACTION:
                return [result.number + 1 in steps or result.number + 2 in steps]
        return []

    def tape(self, wanted: Sequence[Expression]) -> Tape:
        outputs = [_computed(output) for output in wanted]
        steps = _steps(outputs)
        _fuse(steps, outputs)
        in_order = sorted(steps.values(), key=lambda step: (step.result.stage, step.result.number))
        last_user = {each.number: step.result for step in in_order for each in step.arguments}
        for output in outputs:
            last_user.pop(output.number, None)

        registers = dict[int, int]()
        unused = list[int]()
        count = OWN_REGISTERS
        code = []
        sizes = np.zeros(len(Stage), dtype=int)
        work = np.zeros(len(Stage))
        for result, operation, arguments in in_order:
            if operation is Operation.COORDINATE:
                registers[result.number] = result.detail
                continue
            operands = [registers[each.number] for each in arguments]
            operands += self._operands(result, steps)
            for argument in arguments:  # what a later stage reads, it reads many times
                is_spent = last_user.get(argument.number) is result
                if is_spent and argument.stage == result.stage:
                    del last_user[argument.number]
                    if registers[argument.number] >= OWN_REGISTERS:
                        unused.append(registers[argument.number])
            if not unused:
                unused.append(count)
                count += 1
            registers[result.number] = unused.pop()
            instruction = [operation, registers[result.number], *operands]
            code.append(instruction + [0] * (INSTRUCTION_WIDTH - len(instruction)))
            sizes[result.stage] += 1
            work[result.stage] += _WORK.get(operation, _PLAIN_WORK)
        self.register_count = max(self.register_count, count)
        return Tape(
            np.array(code, dtype=np.int64),
            [0, *np.cumsum(sizes).tolist()],
            [registers[output.number] for output in outputs],
            work,
        )
