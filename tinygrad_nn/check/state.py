"""Run the user's function many times, and leave no trace of it."""

import inspect
import random
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from tinygrad_nn.engine.mode import mode, recording
from tinygrad_nn.engine.node import Node
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.nn.module import Module
from tinygrad_nn.ops.random import generator


class _Saved:
    """An object's attributes, and the contents of the arrays among them."""

    def __init__(self, item: Any) -> None:
        self.node = item._current() if isinstance(item, Tensor) else None
        self.attributes = dict(vars(item))
        arrays = [x for x in self.attributes.values() if isinstance(x, np.ndarray)]
        self.arrays = [] if self.node else [(x, x.copy()) for x in arrays if x.flags.writeable]

    def restore(self, item: Any) -> None:
        for name in vars(item).keys() - self.attributes.keys():
            del vars(item)[name]
        vars(item).update(self.attributes)
        for array, contents in self.arrays:
            array[...] = contents


class Sandbox:
    """Remembers tensors and modules as they were, before the function can change them."""

    def __init__(self) -> None:
        # The references are weak, since a function may make new modules on every call.
        self._saved: dict[int, tuple[weakref.ref[Any], _Saved]] = {}
        self._draws = generator().bit_generator.state

    def keep(self, item: Tensor | Module) -> None:
        """Save a tensor, or a module with all that is in it."""
        if self._has(item):
            return
        for each in [x for _, x in item._walk()] if isinstance(item, Module) else [item]:
            if not self._has(each):
                self._saved[id(each)] = weakref.ref(each), _Saved(each)
                if isinstance(each, Tensor):
                    hold(each, each._node)

    def _has(self, item: Tensor | Module) -> bool:
        return id(item) in self._saved and self._saved[id(item)][0]() is item

    def rewind(self, *, for_good: bool = False) -> None:
        """Go back to the start, so that each run draws the same dropout and sees the same state."""
        generator().bit_generator.state = self._draws
        for key, (reference, saved) in list(self._saved.items()):
            if (item := reference()) is None:
                del self._saved[key]
            elif for_good or saved.node is None:
                saved.restore(item)
            elif item._node is not saved.node or item._shared:
                hold(item, saved.node)


def hold(tensor: Tensor, node: Node) -> None:
    """Give a saved tensor another value, cut off from its gradient and from arrays on loan."""
    attributes = vars(tensor)
    for name in ("_data_loan", "_grad_loan", "_shared", "_view", "_grad", "_grad_at", "_passes"):
        attributes.pop(name, None)
    tensor._node = node


@contextmanager
def sandbox(f: Callable[..., Any]) -> Iterator[Sandbox]:
    """Record, keep NumPy quiet, and on leaving undo what running `f` did.

    That covers every module that runs, the tensors and modules that `f` names, the object that
    it is a method of, and the global random generators.
    """
    box, outer = Sandbox(), mode.before_module
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    owner = f.__self__ if inspect.ismethod(f) else None
    is_layer = hasattr(owner, "__dict__") and not isinstance(owner, type | Module | Tensor)
    layer = _Saved(owner) if is_layer else None
    mode.before_module = box.keep
    try:
        for item in [owner, *_named_by(f)]:
            if isinstance(item, Tensor | Module):
                box.keep(item)
        with recording(True), np.errstate(all="ignore"):
            yield box
    finally:
        mode.before_module = outer
        box.rewind(for_good=True)
        if layer:
            layer.restore(owner)
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)


def _named_by(f: Callable[..., Any]) -> list[Any]:
    with suppress(TypeError, ValueError):  # it is no plain function, or a variable is unbound
        variables = inspect.getclosurevars(f)
        return [*variables.nonlocals.values(), *variables.globals.values()]
    return []
