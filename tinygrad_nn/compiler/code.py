"""Turn generated source into a function whose lines show in tracebacks."""

import hashlib
import linecache
import textwrap
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from tinygrad_nn.tracing.names import Names


class Namespace:
    """The globals of a generated function. Objects get there by name, never as text."""

    def __init__(self, *reserved: str) -> None:
        self.names = Names(reserved)
        self.values: dict[str, Any] = {"np": np}
        self._known: dict[int, str] = {}

    def name_of(self, value: Any, wanted: str = "c") -> str:
        """Make a value available to the code, and give its identifier."""
        if value is None or type(value) is bool:
            return repr(value)
        if id(value) not in self._known:
            self._known[id(value)] = name = self.names.new(wanted)
            self.values[name] = value
        return self._known[id(value)]

    def define(self, name: str, source: str) -> Callable[..., Any]:
        """Run the source of a function."""
        file = f"<tn.jit {hashlib.sha256(source.encode()).hexdigest()[:8]} {id(self):x}>"
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        exec(compile(source, file, "exec"), self.values)
        function: Callable[..., Any] = self.values.pop(name)  # or it would keep itself alive
        weakref.finalize(function, linecache.cache.pop, file, None)
        return function


def block(header: str, lines: Iterable[str]) -> str:
    """Write a compound statement."""
    return header + "\n" + textwrap.indent("\n".join(lines) or "pass", "    ")


def listed(opening: str, items: Iterable[str], closing: str) -> str:
    """Write items between brackets, on several lines if they are many."""
    text = ", ".join(items)
    if len(opening + text + closing) <= 92:
        return opening + text + closing
    lines = textwrap.wrap(text, 88, break_long_words=False, break_on_hyphens=False)
    return block(opening, lines) + "\n" + closing
