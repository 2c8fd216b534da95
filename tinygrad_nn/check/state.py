"""Run the user's function many times, and leave no trace of it."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from tinygrad_nn.engine.mode import mode, recording
from tinygrad_nn.engine.node import Node
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.nn.module import Buffer, Module
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.random import generator


class Sandbox:
    """Remembers tensors and modules as they were, before the function can change them."""

    def __init__(self) -> None:
        self._saved: dict[int, tuple[Any, dict[str, Any]]] = {}
        self._starts: list[tuple[Tensor, Node]] = []
        self._arrays: list[tuple[Array, Array]] = []
        self._draws = generator().bit_generator.state
        self.modules: list[Module] = []

    def keep(self, item: Tensor | Module) -> None:
        """Save a tensor, or a module with all that is in it."""
        if id(item) in self._saved:
            return
        for each in [x for _, x in item._walk()] if isinstance(item, Module) else [item]:
            if id(each) in self._saved:
                continue
            if isinstance(each, Tensor):
                self._starts.append((each, each._current()))
            else:
                self.modules.append(each)
                arrays = [x for x in vars(each).values() if isinstance(x, np.ndarray)]
                self._arrays += [(x, x.copy()) for x in arrays if x.flags.writeable]
            self._saved[id(each)] = each, dict(vars(each))
            if isinstance(each, Tensor):
                hold(each, each._node)

    def rewind(self) -> None:
        """Go back to the start, so that each run draws the same dropout and sees the same state."""
        generator().bit_generator.state = self._draws
        for tensor, node in self._starts:
            if tensor._node is not node or isinstance(tensor, Buffer):
                hold(tensor, node)
        for module in self.modules:
            self._restore(module)
        for array, original in self._arrays:
            array[...] = original

    def close(self) -> None:
        """Put everything back."""
        self.rewind()
        for item, _ in self._saved.values():
            self._restore(item)

    def _restore(self, item: Tensor | Module) -> None:
        vars(item).clear()
        vars(item).update(self._saved[id(item)][1])


def hold(tensor: Tensor, node: Node) -> None:
    """Give a saved tensor another value, cut off from its gradient and from arrays on loan."""
    for name in ("_data_loan", "_grad_loan", "_shared", "_view", "_grad", "_grad_at", "_passes"):
        vars(tensor).pop(name, None)
    tensor._node = node


@contextmanager
def sandbox() -> Iterator[Sandbox]:
    """Record, keep NumPy quiet, and on leaving restore modules and the global random states."""
    __tracebackhide__ = True
    box, outer = Sandbox(), getattr(mode, "before_module", None)
    numpy_state, python_state = np.random.get_state(), random.getstate()  # noqa: NPY002
    mode.before_module = box.keep
    try:
        with recording(True), np.errstate(all="ignore"):
            yield box
    finally:
        mode.before_module = outer
        box.close()
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)
