"""The user's code position: cheap to record, and turned into a line only when shown."""

import linecache
import os
import sys
import warnings
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import NamedTuple

Position = tuple[CodeType, int]
"""A code object and the offset of the instruction that it was running."""

_LIBRARY = os.path.dirname(os.path.dirname(__file__)) + os.sep
_DEMO = os.path.join(_LIBRARY, "cli", "commands", "demo.py")  # it is written as a user would


class _IsOurs(dict[str, bool]):
    """Whether a file is part of this library. Every op asks, and a lookup is quickest."""

    def __missing__(self, file: str) -> bool:
        return self.setdefault(file, file.startswith(_LIBRARY) and file != _DEMO)


_is_ours = _IsOurs()


def user_position(skip: int = 1) -> Position:
    """Find the innermost caller outside this library, starting `skip` frames up."""
    frame = sys._getframe(skip)
    while _is_ours[frame.f_code.co_filename] and (caller := frame.f_back):
        frame = caller
    return frame.f_code, frame.f_lasti


class Line(NamedTuple):
    """A line of source. `text` is empty where Python has kept no source."""

    file: str
    number: int
    text: str

    def __str__(self) -> str:
        place = f"{os.path.basename(self.file)}, line {self.number}"
        return f"{place}: {self.text}" if self.text else place


def line_of(position: Position) -> Line:
    """Look up the source line of a position."""
    code, offset = position
    numbers = (number for start, end, number in code.co_lines() if start <= offset < end)
    number = next(numbers, None) or code.co_firstlineno
    return Line(code.co_filename, number, linecache.getline(code.co_filename, number).strip())


def warn_user(message: str, category: type[Warning]) -> None:
    """Issue a warning that points at the user's line rather than the library's."""
    frame, level = sys._getframe(), 1
    while _is_ours[frame.f_code.co_filename] and frame.f_back:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def called_by_user() -> bool:
    """Tell whether the function that asks was called from outside this library."""
    return not _is_ours[sys._getframe(2).f_code.co_filename]


def user_frames() -> Iterator[FrameType]:
    """Go through the callers outside this library, innermost first."""
    frame = sys._getframe().f_back
    while frame is not None:
        if not _is_ours[frame.f_code.co_filename]:
            yield frame
        frame = frame.f_back
