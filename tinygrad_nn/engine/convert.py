"""Turn what users pass into values that are safe to keep in a graph."""

import weakref
from functools import lru_cache
from typing import Any, cast

import numpy as np
from numpy import ndarray

from tinygrad_nn.engine.node import Node
from tinygrad_nn.ops.op import Array, Recorder

_KINDS = {"c": "complex numbers", "U": "text", "S": "text", "T": "text", "M": "dates"}

# Loops use the same few numbers over and over, and their nodes can be shared.
_number = lru_cache(maxsize=256, typed=True)(Node)


def to_array(data: Any, dtype: Any = None, *, needs_float: bool = False) -> Array:
    """Copy `data` into an array of real numbers, or say why that cannot be done."""
    if type(data) is ndarray:
        array: Array = data.copy("K")
    elif isinstance(data, Recorder) and data._level < 2:  # a tracer stands in for an array
        array = np.copy(cast(Any, data))
    else:
        array = _from_python(data)
    if array.dtype.kind not in "fiub":
        _check_real(array.dtype)
    if dtype is not None and array.dtype != dtype:
        _check_real(np.dtype(dtype))
        array = array.astype(dtype)
    return array.astype(float) if needs_float and array.dtype.kind != "f" else array


def _from_python(data: Any) -> Array:
    if getattr(data, "mask", None) is not None and isinstance(data, ndarray):
        raise TypeError("a masked array would lose its mask; pass array.filled(...) instead")
    try:
        return np.array(data)
    except ValueError as error:
        raise ValueError(
            f"ragged data: the rows of a Tensor need equal lengths ({error})"
        ) from None


def _check_real(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "fiub":
        found = _KINDS.get(dtype.kind, "Python objects, such as None, text or ragged rows")
        raise TypeError(f"a Tensor holds real numbers, not {found} (dtype {dtype})")


def constant(x: Any, dtype: Any = None, *, keep_scalar: bool = True) -> Node:
    """Make the node for an operand that is not a Tensor."""
    if keep_scalar and (type(x) is float or type(x) is int):
        return _number(x) if x else Node(x)  # 0.0 == -0.0, so zeros cannot be looked up
    value = to_array(x, dtype)
    if keep_scalar and not value.ndim:
        return Node(value.item())  # unlike NumPy's scalars, Python's leave float32 as it is
    node = Node(value)
    if isinstance(x, ndarray):
        node.owner = weakref.ref(x)  # so that a diagram can find the array's name
    return node


def like(value: Array, data: Any, what: str) -> Array:
    """Copy `data` into an array with the shape and dtype of `value`."""
    array = to_array(data, value.dtype)
    if array.shape != value.shape:
        raise ValueError(f"{what} has shape {array.shape}, but the tensor has shape {value.shape}")
    return array


def seed_for(root: Node, grad: Array) -> Array:
    """Make the gradient that a backward pass starts from: ∂L/∂L = 1, unless one is given."""
    if not root.requires_grad:
        cause = "was computed under no_grad" if root.under_no_grad else "depends on no such tensor"
        raise RuntimeError(
            f"backward needs a result of tensors with requires_grad=True, but this one {cause}"
        )
    if grad is not None:
        return like(root.value, grad, "the gradient given to backward")
    if not root.value.shape:
        return root.value.dtype.type(1.0)
    if root.value.size != 1:
        raise ValueError(
            f"backward needs a scalar, but this tensor has shape {root.value.shape}. Reduce it "
            "with .sum() or .mean(), or pass a gradient of that shape: backward(grad)."
        )
    return np.ones(root.value.shape, root.value.dtype)
