"""Leaving the graph: conversion to arrays, numbers and text, and copies by pickling.

A plain array has no history. So while recording, a tensor that requires a gradient converts
only when asked by name (`.numpy()`, `.item()`), never behind the user's back.
"""

import operator
import weakref
from copy import deepcopy
from typing import Any, Self

import numpy as np

from tinygrad_nn.engine import trees
from tinygrad_nn.engine.mode import mode
from tinygrad_nn.engine.mutation import Mutable
from tinygrad_nn.engine.node import Node
from tinygrad_nn.ops.dispatch import NO_GRADIENT_TO_LOSE, Function
from tinygrad_nn.ops.op import Array, plain
from tinygrad_nn.origin import is_percent_formatting, user_position


class Convertible(Mutable):
    """The part of `Tensor` that talks to code which knows nothing of graphs."""

    def _plain(self) -> Array:
        return plain(self._value)

    def _would_lose_gradient(self) -> bool:
        node = self._current()
        return node.requires_grad and mode.recording and not node.differentiated

    def numpy(self) -> Array:
        """Copy the values into an ndarray, which is not part of the graph.

        >>> tn.Tensor([1.0, 2.0], requires_grad=True).numpy()
        array([1., 2.])
        """
        return np.copy(self._value)

    def item(self) -> Any:
        """Get the only element as a Python number.

        >>> tn.Tensor([2.5], requires_grad=True).item()
        2.5
        """
        value = self._value
        if type(value) is np.float64 or type(value) is np.float32:
            return float(value)  # ten times as quick as their own .item()
        if value.shape and value.size != 1:
            raise ValueError(f"expected one element, but the tensor has shape {value.shape}")
        return value.item()

    def tolist(self) -> Any:
        """Get the values as nested lists of Python numbers."""
        return self._value.tolist()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if self._would_lose_gradient():
            raise TypeError(
                "turning this Tensor into an ndarray would drop its gradient. To join Tensors, use "
                "np.stack or np.concatenate. To fill a buffer, make it with np.zeros_like(tensor). "
                "Write array @ tensor for array.dot(tensor), and leave out np.asarray. "
                "To leave the graph on purpose, use .detach() or .numpy()."
            )
        return np.array(self._value, dtype)

    def __float__(self) -> float:
        if self._would_lose_gradient() and not is_percent_formatting(user_position()):
            raise TypeError(
                "turning this Tensor into a float would drop its gradient. Use np.exp and its kin "
                "in place of the math module. To fill a buffer, make it with "
                "np.zeros_like(tensor). To leave the graph on purpose, use .item() or .detach()."
            )
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.dtype.kind not in "iu" or self.shape:
            raise TypeError(f"an index must be one integer, not {self.dtype} of shape {self.shape}")
        return operator.index(self._value)

    def __bool__(self) -> bool:
        return bool(self._value)

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.item(), digits)

    def _without_rule(self, name: str, function: Function, args: Any, options: Any) -> Any:
        """Let NumPy work on plain values, provided that no gradient is lost by it."""

        def unwrap(x: Any) -> Any:
            if not isinstance(x, Convertible):
                return x
            if x._would_lose_gradient() and function not in NO_GRADIENT_TO_LOSE:
                raise TypeError(_no_rule(name, options))
            value = x._value
            if isinstance(value, np.ndarray):  # NumPy must not write into the graph's array
                return x.data if not x.requires_grad or not mode.recording else x.numpy()
            return value

        return function(*trees.apply(unwrap, args), **trees.apply(unwrap, options))

    def __format__(self, spec: str) -> str:
        if not spec:
            return str(self)
        if self.size == 1:
            return format(self.item(), spec)
        return np.array2string(self.numpy(), formatter={"all": lambda x: format(x, spec)})

    def __repr__(self) -> str:
        kind, node = type(self).__name__, self._node
        parts = [np.array2string(np.asarray(self._plain()), separator=", ", prefix=f"{kind}(")]
        if self.dtype.name not in ("float64", "int64", "bool"):
            parts.append(f"dtype={self.dtype}")
        if node.name is not None:
            parts.append(f"name={node.name!r}")
        if node.requires_grad:
            parts.append(f"op={node.op.name}" if node.op else "requires_grad=True")
        return f"{kind}({', '.join(parts)})"

    # Pickling a tensor, or copying a leaf, gives a leaf with the same value and gradient.

    def __copy__(self) -> Self:
        if self._would_lose_gradient() and self._node.owner is None:
            return self.copy()  # a result, or a transform's argument, stays in its graph
        twin = object.__new__(type(self))
        twin.__setstate__(self.__getstate__())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = self.__copy__()
        twin._grad = deepcopy(twin._grad, memo)  # an optimiser knows a used gradient by identity
        return twin

    def __getstate__(self) -> dict[str, Any]:
        node = self._current()
        return {
            "value": np.array(node.value),
            "requires_grad": node.requires_grad,
            "names": (node.name, node.hint),
            "grad": self._gradient() if node.op is None else None,
            "grad_is_current": self._grad_at is node,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        node = self._node = Node(state["value"], state["requires_grad"])
        node.owner = weakref.ref(self)
        node.name, node.hint = state["names"]
        self._grad, self._grad_at = state["grad"], node if state["grad_is_current"] else None


def _no_rule(name: str, options: dict[str, Any]) -> str:
    if options.get("out") is not None:
        return (
            f"np.{name} cannot write a Tensor into an ndarray without dropping its gradient. Write "
            "`a = a + t` in place of `a += t`, or make the buffer with np.zeros_like(tensor)."
        )
    return (
        f"np.{name} has no derivative rule, so it would drop the gradient. Build it from "
        "functions that have one, define it with tn.Op, or use .detach() to treat it as constant."
    )
