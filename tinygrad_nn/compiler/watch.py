"""Put tracers beneath a Tensor for the length of a trace, and see what is done to it."""

import weakref
from functools import cache
from typing import Any

from tinygrad_nn.compiler.place import Place
from tinygrad_nn.compiler.results import Sealed, sealed
from tinygrad_nn.engine.node import Node
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.tracing.recording import Recording
from tinygrad_nn.tracing.stand_in import StandIn

STALE = Node(None)
"""Stands for any value that a tensor has moved on from."""


class Watch:
    """One tensor during a trace. Only what is read before it is written needs a guard."""

    def __init__(self, place: Place, name: str, program: Recording) -> None:
        tensor: Tensor = place.value
        self.place, self.tensor = place, tensor
        self.kind: Any = type(tensor)
        self.node, self.gradient = tensor._current(), tensor._gradient()
        self.name = name
        self.read: set[str] = set()
        self.written: set[str] = set()
        self.saved = {**vars(tensor), "_shared": tensor._shared}  # quicker there than in the class
        self.base = tensor._chain()[-1]
        self.loans = [x.array for x in (self.base._data_loan, tensor._grad_loan) if x is not None]

        value = StandIn.input(program, self.node.value, self.name)
        self.value = value.variable
        if self.node.requires_grad or place.is_argument:
            program.data.add(self.value)
        if tensor.is_leaf:
            self.start = Node(value, self.node.requires_grad, self.node.position)
            self.start.owner = self.node.owner and weakref.ref(tensor)
            self.start.hooks = list(self.node.hooks)
        else:
            self.start = sealed(Sealed, value)
            self.start.differentiated = self.node.differentiated
        self.start.name, self.start.hint = self.node.name, self.node.hint
        self.start_gradient = None
        if self.gradient is not None:
            self.start_gradient = StandIn.input(program, self.gradient, f"old_d{self.name}")
            program.data.add(self.start_gradient.variable)

    def begin(self) -> None:
        """Swap the tensor's state for tracers."""
        tensor, at = self.tensor, self.tensor._grad_at
        vars(tensor).update(
            _node=self.start,
            _grad=self.start_gradient,
            _grad_at=self.start if at is self.node else at and STALE,
            _watch=self,
            _shared=False,
            **dict.fromkeys(["_data_loan", "_grad_loan", "_view", "_passes"]),
        )
        tensor.__class__ = _watched(self.kind)

    def settle(self) -> None:
        """Note how the function left the tensor, its edits to `.data` and `.grad` included."""
        tensor = self.tensor
        tensor.__class__ = self.kind
        self.end, self.end_gradient = tensor._current(), tensor._gradient()
        self.end_at = tensor._grad_at
        loans = {"data": tensor._data_loan, "grad": tensor._grad_loan}
        self.lent = {attribute: loan.array for attribute, loan in loans.items() if loan}
        self.moved = self.end is not self.start
        self.has_new_gradient = self.end_gradient is not self.start_gradient or (
            "_grad" in self.written - self.read
        )

    def restore(self) -> None:
        """Put the tensor back as it was."""
        self.tensor.__class__ = self.kind
        vars(self.tensor).clear()
        vars(self.tensor).update(self.saved)


def _logged(name: str) -> property:
    def read(tensor: Any) -> Any:
        written = tensor._watch.written
        is_moot = name == "_grad_at" and "_grad" in written and vars(tensor)["_grad"] is None
        if name not in written and not is_moot:
            tensor._watch.read.add(name)
        return vars(tensor)[name]

    def write(tensor: Any, value: Any) -> None:
        tensor._watch.written.add(name)
        vars(tensor)[name] = value

    return property(read, write)


@cache
def _watched(kind: Any) -> type[Tensor]:
    members: dict[str, Any] = {name: _logged(name) for name in ("_node", "_grad", "_grad_at")}
    # A copy or a pickle is of the class that the tensor really has.
    members["__reduce_ex__"] = lambda self, _: (object.__new__, (kind,), self.__getstate__())
    return type(kind.__name__, (kind,), members)
