"""Tell text that is only shown to somebody from text that may steer the code, as a key does."""

import dis
import sys
from functools import lru_cache
from types import CodeType, FrameType

from tinygrad_nn.origin.position import user_frames

_SHOWERS = {"print", "pprint", "display", "write", "debug", "info", "warning", "warn", "error"}
_FORMATTERS = sys.stdlib_module_names | {"numpy"}


def is_being_printed() -> bool:
    """Tell whether the user's code is in the middle of a call such as `print(...)`."""
    for frame in user_frames():
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if package == "logging":
            return True
        if package not in _FORMATTERS:
            return any(frame.f_lasti in span for span in _printing(frame.f_code))
    return False


def is_raising(frame: FrameType) -> bool:
    """Tell whether a frame is in the middle of a `raise` statement."""
    steps = list(dis.get_instructions(frame.f_code))
    now = [step for step in steps if step.offset <= frame.f_lasti][-1]
    return any(step.opname == "RAISE_VARARGS" and _encloses(step, now) for step in steps)


@lru_cache(maxsize=256)
def _printing(code: CodeType) -> list[range]:
    """Find the offsets from where each such function is loaded to where it is called."""
    steps, spans = list(dis.get_instructions(code)), []
    for i, load in enumerate(steps):
        if load.opcode in dis.hasname and load.argval in _SHOWERS:
            calls = (s for s in steps[i:] if s.opname.startswith("CALL") and _encloses(s, load))
            call = next(calls, None)
            # Unless they start together, the name is an argument, as in f(self.error, str(k)).
            if call and _span(call)[0] == _span(load)[0]:
                spans.append(range(load.offset, steps[steps.index(call) + 1].offset))
    return spans


def _span(step: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]]:
    line, last_line, column, last_column = (x or 0 for x in step.positions or [0] * 4)
    return (line, column), (last_line, last_column)


def _encloses(outer: dis.Instruction, inner: dis.Instruction) -> bool:
    return _span(outer)[0] <= _span(inner)[0] and _span(inner)[1] <= _span(outer)[1]
