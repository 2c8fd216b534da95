"""Read from the bytecode which variables stood on either side of an operator.

That names an array which was never assigned where we could see it, such as an argument of a
function that has returned, or the variable of a `for` loop.
"""

import dis
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_LOADS = ("LOAD_FAST", "LOAD_NAME", "LOAD_GLOBAL", "LOAD_DEREF")


class _Step(NamedTuple):
    growth: int  # of Python's stack
    variable: str | None  # that it loads


@lru_cache(maxsize=256)
def operand_names(code: CodeType) -> dict[int, tuple[str | None, str | None]]:
    """Name the operands of each operator, by its offset. An expression has no name."""
    found = {}
    steps: list[_Step] = []
    for instruction in dis.get_instructions(code):
        if instruction.is_jump_target:  # what came before depends on the way that was taken
            steps.clear()
        if instruction.opname == "BINARY_OP":
            earlier = steps[-50:]
            right = _pop_operand(earlier)
            found[instruction.offset] = (_pop_operand(earlier), right)
        steps += _steps(instruction)
    return found


def _steps(instruction: dis.Instruction) -> list[_Step]:
    name, variables = instruction.opname, instruction.argval
    if name == "EXTENDED_ARG":
        return []
    if "FAST" in name and isinstance(variables, tuple):  # Python 3.13 merges neighbours
        first = _Step(1, variables[0]) if name.startswith("LOAD") else _Step(-1, None)
        return [first, _Step(1, variables[1]) if name.endswith("LOAD_FAST") else _Step(-1, None)]
    growth = dis.stack_effect(instruction.opcode, instruction.arg)
    return [_Step(growth, variables if name.startswith(_LOADS) and growth == 1 else None)]


def _pop_operand(steps: list[_Step]) -> str | None:
    """Take off the steps that made the value on top of the stack."""
    taken: list[_Step] = []
    growth = 0
    while steps and growth < 1:
        taken.append(steps.pop())
        growth += taken[-1].growth
    return taken[0].variable if len(taken) == 1 else None
