"""What each thread is doing at the moment: recording or not, and inside which module."""

import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ContextDecorator, contextmanager
from dataclasses import dataclass
from typing import Any

from tinygrad_nn.origin import Position


@dataclass(slots=True, eq=False)
class Scope:
    """One call of a module. Nodes remember it, so that diagrams can name and group them."""

    module: "weakref.ref[Any]"
    kind: type
    position: Position
    outer: "Scope | None"
    is_ours: bool  # its forward is not the user's, so `position` holds for what it calls too


class _Mode(threading.local):
    def __init__(self) -> None:
        self.recording = True
        self.scope: Scope | None = None
        self.before_module: Callable[[Any], None] | None = None  # told of each module's call
        self.transforms = 0  # how many calls of `grad` and its kin are under way


mode = _Mode()


@contextmanager
def recording(enabled: bool) -> Iterator[None]:
    """Switch recording on or off in this thread, and put it back afterwards."""
    before, mode.recording = mode.recording, enabled
    try:
        yield
    finally:
        mode.recording = before


class no_grad(ContextDecorator):
    """Compute without gradients in this thread. It works as a context and as a decorator.

    >>> W = tn.Tensor([1.0, 2.0], requires_grad=True)
    >>> with tn.no_grad():
    ...     W -= 0.5
    >>> W.data
    array([0.5, 1.5])
    """

    def __init__(self) -> None:
        self._before: dict[int, list[bool]] = {}  # one object may serve many threads and depths

    def __enter__(self) -> None:
        self._before.setdefault(threading.get_ident(), []).append(mode.recording)
        mode.recording = False

    def __exit__(self, *error: object) -> None:
        mode.recording = self._before[threading.get_ident()].pop()
