"""A place is an attribute or an item that a compiled function may read or assign."""

import enum
import threading
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

MISSING: Any = object()
ATOMS = (bool, int, float, complex, str, bytes, range, slice, type(None), np.generic, np.dtype)


class Kind(enum.Enum):
    """How compiled code treats a value."""

    FIXED = "it must stay the same"
    LIVE = "it is an input, so only its type and shape must stay the same"
    TENSOR = "its value and gradient are inputs"
    CONTENT = "it cannot be an input, so its elements must stay the same"


@dataclass(eq=False)
class Place:
    """An attribute or an item, and the value that it had when the call began."""

    parent: "Place | None"
    holder: Any
    key: Any
    is_item: bool
    path: str
    value: Any
    kind: Kind = Kind.FIXED
    loose: bool = False  # another object of the same make may stand here next time
    writable: bool = True
    first: "Place | None" = None  # where the same object was found before
    contents: Any = None  # a copy of the object's items or attributes

    @property
    def label(self) -> str:
        """A short name for the value."""
        is_named = self.is_item and isinstance(self.key, str)
        return self.key if is_named else self.path.rpartition(".")[2]

    @property
    def is_argument(self) -> bool:
        """Whether the value is passed in, alone or in lists, tuples and dicts."""
        place = self
        while place.parent is not None and place.is_item:
            place = place.parent
        return place.parent is None and place.loose

    @property
    def can_be_set(self) -> bool:
        """Whether another value can be put here."""
        return self.holder is not None and not isinstance(self.holder, tuple)

    def read(self) -> Any:
        """Get what is here now."""
        try:
            if self.is_item:
                is_absent = isinstance(self.holder, dict) and self.key not in self.holder
                return MISSING if is_absent else self.holder[self.key]
            if isinstance(self.holder, type):
                return vars(self.holder)[self.key]
            return _storage(self.holder).__getattribute__(self.holder, self.key)
        except (LookupError, AttributeError, ValueError):  # ValueError is an empty cell's
            return MISSING


def put(holder: Any, key: Any, is_item: bool, value: Any) -> None:
    """Set an item or an attribute, past any `__setattr__`."""
    if is_item and value is MISSING:
        del holder[key]
    elif is_item:
        holder[key] = value
    elif value is MISSING:
        _storage(holder).__delattr__(holder, key)
    else:
        _storage(holder).__setattr__(holder, key, value)


@dataclass
class InContext:
    """Shows the value of a context variable as an attribute, so that it has a place."""

    variable: ContextVar[Any]

    @property
    def value(self) -> Any:
        """What the variable holds in the present context."""
        return self.variable.get()


def _storage(holder: Any) -> Any:
    """Find the built-in class that keeps an object's attributes."""
    if isinstance(holder, threading.local):
        return threading.local
    return type if isinstance(holder, type) else object
