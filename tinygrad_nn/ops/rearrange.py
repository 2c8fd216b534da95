"""NumPy's other ways of rearranging elements. They are compositions, and need no rules."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tinygrad_nn.ops.elementwise import gate
from tinygrad_nn.ops.index import assign, index, take
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.shape import (
    Ints,
    along,
    as_array,
    as_tuple,
    at_least,
    broadcast_to,
    concatenate,
    copy,
    moveaxis,
    ravel,
    reshape,
)


def array_split(ary: Array, indices_or_sections: Ints, axis: int = 0) -> list[Array]:
    """Cut an array at the given positions, or into a number of nearly equal parts.

    >>> [part.shape for part in tn.array_split(tn.Tensor(np.zeros(5)), 2)]
    [(3,), (2,)]
    """
    ary = as_array(ary)
    axis = normalize_axis_index(axis, ary.ndim)
    runs = np.array_split(np.arange(ary.shape[axis]), np.asarray(indices_or_sections))
    cuts = [slice(run[0], run[-1] + 1) if run.size else slice(0) for run in runs]
    return [index(ary, along(axis, cut)) for cut in cuts]


def split(ary: Array, indices_or_sections: Ints, axis: int = 0) -> list[Array]:
    """Cut an array at the given positions, or into a number of equal parts.

    >>> [part.shape for part in tn.split(tn.Tensor(np.zeros(5)), [2])]
    [(2,), (3,)]
    """
    parts = array_split(ary, indices_or_sections, axis)
    if np.ndim(indices_or_sections) == 0 and parts[0].shape != parts[-1].shape:
        raise ValueError(f"cannot split {np.shape(ary)[axis]} into {len(parts)} equal parts")
    return parts


def flip(m: Array, axis: Ints | None = None) -> Array:
    """Reverse the order along some axes, by default all.

    >>> tn.flip(tn.Tensor([1.0, 2.0, 3.0])).numpy()
    array([3., 2., 1.])
    """
    m = as_array(m)
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return index(m, tuple(slice(None, None, -1 if i in axes else None) for i in range(m.ndim)))


def roll(a: Array, shift: Ints, axis: Ints | None = None) -> Array:
    """Shift elements along an axis. Those that fall off one end come back at the other.

    >>> tn.roll(tn.Tensor([1.0, 2.0, 3.0]), 1).numpy()
    array([3., 1., 2.])
    """
    a = as_array(a)
    if axis is None:
        return reshape(roll(ravel(a), shift, 0), a.shape)
    axes = normalize_axis_tuple(axis, a.ndim, allow_duplicate=True)
    for steps, one_axis in np.broadcast(as_tuple(shift), axes):
        cut = -steps % max(a.shape[one_axis], 1)
        a = concatenate(array_split(a, [cut], one_axis)[::-1], one_axis)
    return a


def pad(array: Array, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Array:
    """Extend the edges. The modes are constant, edge, reflect, symmetric and wrap.

    >>> tn.pad(tn.Tensor([1.0, 2.0]), (1, 2)).numpy()
    array([0., 1., 2., 0., 0.])
    """
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise TypeError(
            f"pad has no rule for mode {mode!r}; use constant, edge, reflect, symmetric or wrap"
        )
    array = as_array(array)
    widths = np.broadcast_to(pad_width, (array.ndim, 2)).tolist()
    fills = np.broadcast_to(as_array(constant_values).astype(array.dtype), (array.ndim, 2))
    if not np.any(widths):
        return copy(array)
    for axis, (sides, values) in enumerate(zip(widths, fills, strict=True)):
        if any(sides) and mode == "constant":
            before, after = (
                broadcast_to(value, (*array.shape[:axis], n, *array.shape[axis + 1 :]))
                for n, value in zip(sides, values, strict=True)
            )
            array = concatenate([before, array, after], axis)
        elif any(sides):
            array = take(array, np.pad(np.arange(array.shape[axis]), sides, mode), axis)
    return array


def tile(A: Array, reps: Ints) -> Array:
    """Repeat the whole array.

    >>> tn.tile(tn.Tensor([1.0, 2.0]), 2).numpy()
    array([1., 2., 1., 2.])
    """
    counts = as_tuple(reps)
    A = at_least(len(counts), A)
    pairs = list(zip((1,) * (A.ndim - len(counts)) + counts, A.shape, strict=True))
    spaced = reshape(A, [n for _, length in pairs for n in (1, length)])
    repeated = broadcast_to(spaced, [n for pair in pairs for n in pair])
    return reshape(repeated, [count * length for count, length in pairs])


def repeat(a: Array, repeats: Ints, axis: int | None = None) -> Array:
    """Repeat each element.

    >>> tn.repeat(tn.Tensor([1.0, 2.0]), 2).numpy()
    array([1., 1., 2., 2.])
    """
    length = np.size(a, axis)
    return take(a, np.repeat(np.arange(length), np.asarray(repeats)), axis)


def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """Read a diagonal of two axes, which becomes the last axis.

    >>> tn.diagonal(tn.Tensor([[1.0, 2.0], [3.0, 4.0]])).numpy()
    array([1., 4.])
    """
    a = moveaxis(a, (axis1, axis2), (-2, -1))
    rows = np.arange(max(-offset, 0), min(a.shape[-2], a.shape[-1] - offset))
    return index(a, (..., rows, rows + offset))


def diag(v: Array, k: int = 0) -> Array:
    """Read the diagonal of a matrix, or build a matrix from its diagonal.

    >>> tn.diag(tn.Tensor([1.0, 2.0])).numpy()
    array([[1., 0.],
           [0., 2.]])
    """
    v = as_array(v)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise ValueError(f"diag needs a vector or a matrix, but got shape {v.shape}")
    rows = np.arange(v.size) + max(-k, 0)
    return assign(np.zeros((v.size + abs(k),) * 2, v.dtype), (rows, rows + k), v)


def _below(m: Array, k: int) -> Array:
    rows, columns = (np.shape(m) * 2)[-2:]  # a vector stands for a square of equal rows
    return np.tri(rows, columns, k, dtype=bool)


def tril(m: Array, k: int = 0) -> Array:
    """Set the elements above a diagonal to zero.

    >>> tn.tril(tn.Tensor([[1.0, 2.0], [3.0, 4.0]])).numpy()
    array([[1., 0.],
           [3., 4.]])
    """
    return gate(m, _below(m, k))


def triu(m: Array, k: int = 0) -> Array:
    """Set the elements below a diagonal to zero.

    >>> tn.triu(tn.Tensor([[1.0, 2.0], [3.0, 4.0]])).numpy()
    array([[1., 2.],
           [0., 4.]])
    """
    return gate(m, ~_below(m, k - 1))


def diff(a: Array, n: int = 1, axis: int = -1) -> Array:
    """Subtract each element from the next, `n` times over.

    >>> tn.diff(tn.Tensor([1.0, 4.0, 9.0])).numpy()
    array([3., 5.])
    """
    if n < 0:
        raise ValueError(f"the order of diff must be at least 0, not {n}")
    a = as_array(a)
    axis = normalize_axis_index(axis, a.ndim)
    for _ in range(n):
        later, earlier = a[along(axis, slice(1, None))], a[along(axis, slice(-1))]
        a = later != earlier if a.dtype.kind == "b" else later - earlier
    return a


def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    """Add values at the end.

    >>> tn.append(tn.Tensor([1.0]), 2.0).numpy()
    array([1., 2.])
    """
    return concatenate([arr, values], axis)
