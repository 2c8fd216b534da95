"""Reading and writing parts of an array.

Reading (`index`) and adding into zeros (`scatter_add`) are each other's rule. An index is
split into its arrays, which are operands, and a `key` that has `ARRAY` in their places.
"""

import enum
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from tinygrad_nn.ops.elementwise import gate
from tinygrad_nn.ops.op import Array, Recorder, VariadicOp
from tinygrad_nn.ops.shape import along, as_array, ravel

Key: TypeAlias = tuple[Any, ...]


class _Slot(enum.Enum):
    ARRAY = "array"


ARRAY = _Slot.ARRAY


def split_index(index: Any) -> tuple[Key, list[Array]]:
    """Separate an index into its key and its arrays."""
    key: list[Any] = []
    arrays = []
    for item in index if isinstance(index, tuple) else (index,):
        if isinstance(item, slice):
            bounds = item.start, item.stop, item.step
            key.append(slice(*[b if b is None else operator.index(b) for b in bounds]))
        elif isinstance(item, Recorder | np.ndarray | list | tuple | range):
            array = as_array(item)
            arrays.append(array.astype(np.intp) if array is not item and not array.size else array)
            key.append(ARRAY)
        elif hasattr(item, "__array__") and np.ndim(item):  # such as a pandas column
            arrays.append(np.asarray(item))
            key.append(ARRAY)
        else:
            key.append(item)
    return tuple(key), arrays


def join_index(key: Key, arrays: Sequence[Array]) -> Key:
    """Put the arrays back into their places in the key."""
    remaining = iter(arrays)
    return tuple([next(remaining) if item is ARRAY else item for item in key]) if arrays else key


def _scatter_add(values: Array, *arrays: Array, key: Key, shape: tuple[int, ...]) -> Array:
    total, index = np.zeros(shape, values.dtype), join_index(key, arrays)
    if all(np.result_type(array).kind == "b" for array in arrays):
        total[index] = values  # slices and masks never name an element twice
        return total
    width = total[:1].size
    if len(key) == 1 and width >= 256:  # long rows, as of an embedding, add up fastest one by one
        for row, value in zip(
            np.ravel(index[0]).tolist(), values.reshape(-1, *shape[1:]), strict=True
        ):
            total[row] += value
        return total
    # np.add.at is fast on one axis only, so work out where each value lands in the flat array.
    if len(key) == 1:
        places = np.asarray(index[0], np.intp)[..., None] * width + np.arange(width)
    else:
        places = np.arange(total.size).reshape(shape)[index]
    np.add.at(total.reshape(-1), places.reshape(-1), values.reshape(-1))
    return total


def _assign(x: Array, values: Array, *arrays: Array, key: Key) -> Array:
    result = np.array(x)
    result[join_index(key, arrays)] = values
    return result


def _assign_rule(position: int, g: Array, y: Array, inputs: Sequence[Array], *, key: Key) -> Array:
    _, values, *arrays = inputs
    if position == 0:
        return ASSIGN(g, 0, *arrays, key=key)  # what was overwritten has no effect
    written = INDEX(g, *arrays, key=key)
    if any(np.result_type(array).kind != "b" for array in arrays):
        # Of several values written to one element, only the last has an effect.
        turns = np.arange(written.size).reshape(written.shape)
        last_turns = ASSIGN(np.zeros(g.shape, int), turns, *arrays, key=key)
        written = gate(written, INDEX(last_turns, *arrays, key=key) == turns)
    # NumPy lets the values have extra leading axes of length 1, or be broadcast.
    shape = (1,) * (written.ndim - values.ndim) + values.shape[-written.ndim or values.ndim :]
    spread = tuple(axis for axis, length in enumerate(shape) if length != written.shape[axis])
    return (written.sum(spread) if spread else written).reshape(values.shape)


INDEX: VariadicOp = VariadicOp(
    "index",
    lambda x, *arrays, key: x[join_index(key, arrays)],
    lambda _, g, y, xs, *, key: SCATTER_ADD(g, *xs[1:], key=key, shape=xs[0].shape),
    differentiable=1,
)
SCATTER_ADD: VariadicOp = VariadicOp(
    "scatter_add",
    _scatter_add,
    lambda _, g, y, xs, *, key, shape: INDEX(g, *xs[1:], key=key),
    differentiable=1,
)
ASSIGN: VariadicOp = VariadicOp("assign", _assign, _assign_rule, differentiable=2)


def index(x: Array, where: Any) -> Array:
    """Compute `x[where]`."""
    key, arrays = split_index(where)
    return INDEX(x, *arrays, key=key)


def assign(x: Array, where: Any, values: Array) -> Array:
    """Compute what `x` would be after `x[where] = values`."""
    key, arrays = split_index(where)
    return ASSIGN(
        x, as_array(values) if isinstance(values, list | tuple) else values, *arrays, key=key
    )


def take(a: Array, indices: Array, axis: int | None = None) -> Array:
    """Pick positions along an axis.

    >>> tn.take(tn.Tensor([5.0, 6.0, 7.0]), [2, 2, 0]).numpy()
    array([7., 7., 5.])
    """
    a = ravel(a) if axis is None else as_array(a)
    positions = as_array(indices)
    if positions.dtype.kind == "b" or not positions.size:
        positions = positions.astype(np.intp)  # NumPy's take reads booleans as 0 and 1
    return index(a, along(normalize_axis_index(axis or 0, a.ndim), positions))


def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    """Pick positions along an axis, separately for each row.

    >>> tn.take_along_axis(tn.Tensor([[1.0, 2.0], [3.0, 4.0]]), np.array([[1], [0]]), 1).numpy()
    array([[2.],
           [3.]])
    """
    arr, indices = ravel(arr) if axis is None else as_array(arr), as_array(indices)
    if indices.ndim != arr.ndim or indices.dtype.kind not in "iu":
        raise ValueError(
            f"take_along_axis needs integer indices with {arr.ndim} axes, like the array of shape "
            f"{arr.shape}, but got {indices.dtype} of shape {indices.shape}"
        )
    grid: list[Array] = list(np.indices(arr.shape, sparse=True))
    grid[normalize_axis_index(axis or 0, arr.ndim)] = indices
    return index(arr, tuple(grid))
