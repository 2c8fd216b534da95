"""The Tensors that a compiled call returns. They have values, but no graph."""

import weakref
from typing import Any

from tinygrad_nn.engine.node import Node
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.ops.op import NO_SETTINGS, Array, Op
from tinygrad_nn.tracing.tracer import TraceError


class Sealed(Node):
    """A result that depends on parameters by a graph which is not there to go through.

    It still requires a gradient, so that nothing takes it for a constant. A compiled call makes
    one by setting `value` and `number` alone; the class supplies the rest.
    """

    requires_grad, op, parents, settings = True, Op("compiled", lambda x: x, None), (), NO_SETTINGS
    position = scope = grad = owner = name = hint = None
    hooks = ()

    @property
    def released(self) -> bool:  # type: ignore[override]
        """Stop whatever walks the graph."""
        raise TraceError(
            "a graph does not cross into or out of a compiled function, so this tensor cannot be "
            "differentiated, drawn or explained here. Keep the forward pass and backward() in one "
            "compiled function, call the original (step.__wrapped__), or use .detach()."
        )


class Differentiated(Sealed):
    """A loss that `backward()` was called on."""

    differentiated = True


def sealed(kind: type[Sealed], value: Array) -> Node:
    """Make a node of one of these kinds."""
    node = object.__new__(kind)
    node.value, node.number = value, Node(None).number
    return node


def leaf(kind: type[Tensor], value: Array, requires_grad: bool, grad: Any) -> Tensor:
    """Make a tensor as its constructor would, but around `value` itself."""
    tensor = object.__new__(kind)
    node = tensor._node = Node(value, requires_grad)
    node.owner = weakref.ref(tensor)
    if grad is not None:
        tensor._grad, tensor._grad_at = grad, node
    return tensor
