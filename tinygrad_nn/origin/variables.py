"""Read from the bytecode what the user's code did with a result.

Bytecode is there when the source is not, and after the function has returned.
"""

import dis
from bisect import bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from types import CodeType
from typing import Any

from tinygrad_nn.origin.position import Position, user_frames

_STORES = ("STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF")
_TAKE_APART = ("LOAD_ATTR", "LOAD_METHOD", "UNPACK")
_PREFIXES = ("PRECALL", "EXTENDED_ARG", "NOP")


@lru_cache(maxsize=256)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


def _index_at(code: CodeType, offset: int) -> int:
    return bisect_right(_instructions(code), offset, key=lambda step: step.offset) - 1


@lru_cache(maxsize=4096)
def assigned_name(position: Position) -> str | None:
    """Name the variable or attribute that received the value computed at `position`.

    This follows the value down Python's stack, so `a, b = f(), g()` names both results.
    """
    code, offset = position
    steps, index = _instructions(code), _index_at(code, offset)
    index += steps[index].opname == "PRECALL"  # Python 3.11 splits a call in two
    above = 0  # how many values lie on top of ours
    while (index := index + 1) < len(steps):
        step = steps[index]
        name, count = step.opname, step.arg or 0
        if name.startswith(_STORES):
            # Python 3.13 merges neighbours, as in STORE_FAST_STORE_FAST.
            variables = step.argval if isinstance(step.argval, tuple) else (step.argval,)
            if above < name.count("STORE"):
                return str(variables[above])
            above += dis.stack_effect(step.opcode, step.arg)
        elif name == "STORE_ATTR" and above == 1:
            return str(step.argval)
        elif name == "SWAP":
            above = {0: count - 1, count - 1: 0}.get(above, above)
        elif name == "BUILD_TUPLE" and steps[index + 1].opname == "UNPACK_SEQUENCE":
            above, index = (count - 1 - above if above < count else above), index + 1
        elif name == "JUMP_FORWARD":
            index = _index_at(code, step.argval) - 1
        elif name == "COPY" and above == 0:
            continue  # `a = b = value`: follow the copy
        elif "JUMP" in name or (above == 0 and name.startswith(_TAKE_APART)):
            return None
        else:
            above += dis.stack_effect(step.opcode, step.arg)
            if above < 0 or (above == 0 and name not in _PREFIXES):
                return None  # the value was used up by a larger expression
    return None


def is_percent_formatting(position: Position) -> bool:
    """Tell whether the code at `position` is applying `%`, as in `"%.3f" % loss`."""
    step = _instructions(position[0])[_index_at(*position)]
    return step.opname == "BINARY_OP" and step.argrepr in ("%", "%=")


def live_variables(depth: int = 4) -> Iterator[tuple[str, Any]]:
    """Go through the variables of the user's nearest few callers, innermost first."""
    frames = list(islice(user_frames(), depth))
    for namespace in [frame.f_locals for frame in frames] + [f.f_globals for f in frames[:1]]:
        # Notebooks keep old outputs in `_`, `_1` and the like.
        yield from [item for item in namespace.items() if not item[0].startswith(("_", "@", "."))]
