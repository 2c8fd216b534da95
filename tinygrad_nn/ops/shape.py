"""Ops that move elements without changing them. Each rule moves the gradient back."""

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tinygrad_nn.ops import kernels, logic
from tinygrad_nn.ops.op import Array, Op, Recorder, VariadicOp

Ints: TypeAlias = int | Sequence[int]


def as_array(x: Array) -> Array:
    """Turn numbers and lists into arrays, and leave Tensors and tracers as they are."""
    if isinstance(x, Recorder):
        return x
    if isinstance(x, list | tuple) and any(isinstance(item, Recorder) for item in x):
        return stack(x)
    return np.asarray(x)


def as_tuple(numbers: Any) -> tuple[int, ...]:
    """Accept one integer or several, as NumPy does for shapes and axes."""
    try:
        return tuple(map(operator.index, numbers))
    except TypeError:
        return (operator.index(numbers),)


def along(axis: int, item: Any) -> tuple[Any, ...]:
    """Build the index that applies `item` to one axis, such as [:, :, item] for axis 2."""
    return (*[slice(None)] * axis, item)


def _inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(order.index(axis) for axis in range(len(order)))


RESHAPE = Op(
    "reshape", lambda x, *, shape: x.reshape(shape), lambda g, y, x, *, shape: g.reshape(x.shape)
)
TRANSPOSE = Op(
    "transpose",
    lambda x, *, axes: x.transpose(axes),
    lambda g, y, x, *, axes: g.transpose(_inverse(axes)),
)
# The engine sums broadcast axes and restores the dtype, so these rules have nothing to do.
BROADCAST_TO = Op("broadcast_to", kernels.broadcast_to, lambda g, y, x, *, shape: g)
ASTYPE = Op("astype", lambda x, *, dtype: x.astype(dtype), lambda g, y, x, *, dtype: g)
copy = Op("copy", np.copy, lambda g, y, x, order="K": g)

CONCATENATE = VariadicOp(
    "concatenate",
    lambda *parts, axis, edges: np.concatenate(parts, axis),
    lambda i, g, y, parts, *, axis, edges: g[along(axis, slice(edges[i], edges[i + 1]))],
)
STACK = VariadicOp(
    "stack",
    lambda *parts, axis: np.stack(parts, axis),
    lambda i, g, y, parts, *, axis: g[along(axis, i)],
)


def reshape(a: Array, shape: Ints, order: str = "C") -> Array:
    """Give the same elements a new shape. One length may be -1.

    >>> tn.reshape(tn.Tensor(np.zeros(6)), (2, -1)).shape
    (2, 3)
    """
    if order == "F":
        return transpose(reshape(transpose(a), as_tuple(shape)[::-1]))
    if order != "C":
        raise ValueError(f"order must be 'C' or 'F', not {order!r}")
    return RESHAPE(as_array(a), shape=as_tuple(shape))


def ravel(a: Array, order: str = "C") -> Array:
    """Lay the elements out along one axis.

    >>> tn.ravel(tn.Tensor(np.zeros((2, 3)))).shape
    (6,)
    """
    return reshape(a, -1, order)


def transpose(a: Array, axes: Ints | None = None) -> Array:
    """Reorder the axes, by default into reverse order.

    >>> tn.transpose(tn.Tensor(np.zeros((2, 3, 4))), (-1, 0, 1)).shape
    (4, 2, 3)
    """
    a = as_array(a)
    order = range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim)
    return TRANSPOSE(a, axes=tuple(order))


def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    """Exchange two axes.

    >>> tn.swapaxes(tn.Tensor(np.zeros((2, 3, 4))), 0, 1).shape
    (3, 2, 4)
    """
    order = list(range(np.ndim(a)))
    first, second = normalize_axis_tuple((axis1, axis2), len(order), allow_duplicate=True)
    order[first], order[second] = second, first
    return transpose(a, order)


def moveaxis(a: Array, source: Ints, destination: Ints) -> Array:
    """Move axes to new places, and keep the others in order.

    >>> tn.moveaxis(tn.Tensor(np.zeros((2, 3, 4))), 0, -1).shape
    (3, 4, 2)
    """
    numbered_axes = np.empty(range(np.ndim(a)))  # axis i has length i, so it has no elements
    return transpose(a, np.moveaxis(numbered_axes, source, destination).shape)


def squeeze(a: Array, axis: Ints | None = None) -> Array:
    """Remove axes of length 1.

    >>> tn.squeeze(tn.Tensor(np.zeros((1, 3, 1)))).shape
    (3,)
    """
    hollow = np.empty(np.shape(a), dtype=[])  # the shape alone, in no memory
    return reshape(a, hollow.squeeze(None if axis is None else as_tuple(axis)).shape)


def expand_dims(a: Array, axis: Ints) -> Array:
    """Insert axes of length 1.

    >>> tn.expand_dims(tn.Tensor(np.zeros(3)), 0).shape
    (1, 3)
    """
    return reshape(a, np.expand_dims(np.empty(np.shape(a), dtype=[]), axis).shape)


def at_least(ndim: int, a: Array) -> Array:
    """Add leading axes of length 1 until there are `ndim`."""
    a = as_array(a)
    return a if a.ndim >= ndim else reshape(a, (1,) * (ndim - a.ndim) + a.shape)


def broadcast_to(array: Array, shape: Ints) -> Array:
    """Repeat the elements to fill a shape, by NumPy's broadcasting rules.

    >>> tn.broadcast_to(tn.Tensor([1.0, 2.0]), (3, 2)).shape
    (3, 2)
    """
    return BROADCAST_TO(array, shape=as_tuple(shape))


def astype(x: Array, dtype: Any, *, copy: bool = True) -> Array:
    """Convert to another dtype. Integers and booleans carry no gradient.

    >>> tn.astype(tn.Tensor([1.0]), np.float32).dtype
    dtype('float32')
    """
    x, dtype = as_array(x), np.dtype(dtype)
    if dtype == x.dtype and not copy:
        return x
    return ASTYPE(x if dtype.kind == "f" else logic.detach(x), dtype=dtype)


def concatenate(arrays: Iterable[Array], axis: int | None = 0) -> Array:
    """Join arrays along an axis that they have.

    >>> tn.concatenate([tn.Tensor([1.0]), tn.Tensor([2.0, 3.0])]).numpy()
    array([1., 2., 3.])
    """
    parts = [ravel(part) if axis is None else as_array(part) for part in arrays]
    ranks = {part.ndim for part in parts}
    if len(ranks) != 1 or ranks == {0}:
        raise ValueError(
            "concatenate needs arrays with the same number of axes, at least one, but got shapes "
            f"{[part.shape for part in parts]}. Use stack to join along a new axis."
        )
    axis = normalize_axis_index(axis or 0, parts[0].ndim)
    edges = (0, *itertools.accumulate(part.shape[axis] for part in parts))
    return CONCATENATE(*parts, axis=axis, edges=edges)


def stack(arrays: Iterable[Array], axis: int = 0) -> Array:
    """Join arrays of one shape along a new axis.

    >>> tn.stack([tn.Tensor(1.0), tn.Tensor(2.0)]).numpy()
    array([1., 2.])
    """
    parts = list(arrays)
    if not parts:
        raise ValueError("stack needs at least one array")
    return STACK(*parts, axis=normalize_axis_index(axis, np.ndim(parts[0]) + 1))


def hstack(tup: Iterable[Array]) -> Array:
    """Join arrays side by side.

    >>> tn.hstack([tn.Tensor(np.zeros((2, 1))), np.ones((2, 3))]).shape
    (2, 4)
    """
    parts = [at_least(1, part) for part in tup]
    return concatenate(parts, axis=1 if parts and parts[0].ndim > 1 else 0)


def vstack(tup: Iterable[Array]) -> Array:
    """Join arrays one below the other.

    >>> tn.vstack([tn.Tensor([1.0, 2.0]), [3.0, 4.0]]).shape
    (2, 2)
    """
    return concatenate([at_least(2, part) for part in tup])


def column_stack(tup: Iterable[Array]) -> Array:
    """Join vectors as the columns of a matrix.

    >>> tn.column_stack([tn.Tensor([1.0, 2.0, 3.0]), np.ones(3)]).shape
    (3, 2)
    """
    return hstack([part if np.ndim(part) > 1 else reshape(part, (-1, 1)) for part in tup])


def merge_axes(a: Array, axes: Sequence[int]) -> Array:
    """Move `axes` to the end, and merge them into one."""
    kept = [axis for axis in range(a.ndim) if axis not in axes]
    lengths = [*(a.shape[axis] for axis in kept), math.prod(a.shape[axis] for axis in axes)]
    return reshape(transpose(a, [*kept, *axes]), lengths)
