"""A Tensor is an array that records what is done to it."""

import weakref
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy import float64

from tinygrad_nn.engine import memory, mistakes, nonfinite
from tinygrad_nn.engine.convert import constant, seed_for, to_array
from tinygrad_nn.engine.hooks import run_hooks
from tinygrad_nn.engine.interop import Convertible
from tinygrad_nn.engine.mode import mode
from tinygrad_nn.engine.mutation import MAY_BE_VIEWS
from tinygrad_nn.engine.node import Node, ancestors, passes_gradient
from tinygrad_nn.engine.sweep import sweep, value_of
from tinygrad_nn.ops.op import Array, Op, Settings
from tinygrad_nn.ops.probing import quiet
from tinygrad_nn.origin import user_position

NUMPY_VALUES = frozenset({np.ndarray, float64, np.float32, float, int})


class Tensor(Convertible):
    """An array whose operations are recorded in a graph, so that they can be differentiated.

    The data is copied. Integers become float64 if they require a gradient.

    >>> x = tn.Tensor([1.0, 2.0, 3.0], requires_grad=True)
    >>> y = (x * x).sum()
    >>> y.backward()
    >>> x.grad
    array([2., 4., 6.])
    """

    _level = 2

    def __init__(
        self, data: Any, requires_grad: bool = False, name: str | None = None, dtype: Any = None
    ) -> None:
        value = to_array(data, dtype, needs_float=requires_grad)
        self._node = Node(value, bool(requires_grad), user_position())
        self._node.owner = weakref.ref(self)
        if name is not None:
            self.named(name)

    @staticmethod
    def _of(node: Node) -> "Tensor":
        """Make a handle to a node that exists already."""
        tensor = object.__new__(Tensor)
        tensor._node = node
        return tensor

    def _record(self, op: Op, operands: Sequence[Array], settings: Settings) -> "Tensor":
        """The forward pass, one op at a time: compute the value, and remember how."""
        parents, values, requires_grad, compute = [], [], False, op.compute
        for x in operands:
            if isinstance(x, Tensor):
                parent = x._current() if x._shared else x._node
                requires_grad = requires_grad or parent.requires_grad
            else:
                parent = constant(x)
            parents.append(parent)
            values.append(value := parent.value)
            if type(value) not in NUMPY_VALUES:
                compute = op  # which hands the op to a tracer, if that is what the value is

        try:
            value = quiet().run(compute, *values, **settings)
        except (ValueError, IndexError, TypeError) as error:
            mistakes.explain_failure(error, op, parents)
            raise
        if type(value) is not float64:
            value = mistakes.check_result(value, op, parents)

        if requires_grad and len(parents) != op.smooth_inputs:
            requires_grad = passes_gradient(op, parents)
        requires_grad, scope = requires_grad and mode.recording, mode.scope
        position = scope.position if scope and scope.is_ours else user_position(3)
        node = Node(value, requires_grad, position, op, parents, settings, scope)
        if not requires_grad:
            memory.limit_history(node)

        result = object.__new__(Tensor)
        result._node = node
        if op in MAY_BE_VIEWS:
            result._become_view(operands[0], op, values, settings)
        return result

    def backward(self, grad: Array = None) -> None:
        """Compute the gradient of this tensor with respect to everything it was made from.

        A tensor with several elements needs `grad`, the gradient that arrives at it.
        Leaves add the result to their `.grad`, until their value changes.

        >>> x = tn.Tensor(3.0, requires_grad=True)
        >>> (2 * x**2 + 1).backward()
        >>> x.grad
        array(12.)
        """
        root = self._current()
        order = ancestors([root])
        seeds = {root: seed_for(root, grad)}
        gradients = quiet().run(sweep, order, seeds, value_of, None, run_hooks)

        leaves = []
        for node, gradient in gradients.items():
            if node.op is None:
                leaves.append(node)
            else:
                node.grad = gradient
        root.differentiated = True
        self._deliver(leaves, gradients, order)
        nonfinite.warn_if_any(root, leaves, gradients)

    def named(self, name: str) -> Self:
        """Set the name that diagrams and explanations use, and return this tensor.

        >>> tn.Tensor(1.0).named("rate").name
        'rate'
        """
        if not isinstance(name, str):
            raise TypeError(f"a name must be a string, not {type(name).__name__}")
        self._node.name = name
        return self


def as_tensor(x: Array, dtype: Any = None) -> Tensor:
    """Let an array be used as a constant Tensor. `dtype` applies to arrays, not to Tensors."""
    return x if isinstance(x, Tensor) else Tensor._of(constant(x, dtype, keep_scalar=False))
