"""Ops that combine the elements along some axes. Their rules spread the gradient out again."""

import builtins
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tinygrad_nn.ops import kernels
from tinygrad_nn.ops.elementwise import gate, sqrt
from tinygrad_nn.ops.index import take_along_axis
from tinygrad_nn.ops.logic import argsort
from tinygrad_nn.ops.op import Array, Op
from tinygrad_nn.ops.rearrange import flip
from tinygrad_nn.ops.shape import (
    BROADCAST_TO,
    Ints,
    as_array,
    astype,
    concatenate,
    merge_axes,
    moveaxis,
    ravel,
)

Axes: TypeAlias = tuple[int, ...] | None
"""Axes as the ops take them: sorted and counted from 0, or None for all."""


def normal_axes(axis: Ints | None, ndim: int) -> Axes:
    """Turn NumPy's `axis` argument into `Axes`."""
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim),)
    return None if axis is None else tuple(sorted(normalize_axis_tuple(axis, ndim)))


def aligned(reduced: Array, x: Array, axis: Axes, keepdims: bool) -> Array:
    """Put back the axes that a reduction of `x` removed, so that the two broadcast."""
    if keepdims or axis is None:
        return reduced
    return reduced.reshape([1 if i in axis else length for i, length in enumerate(x.shape)])


def _count(x: Array, axis: Axes) -> int:
    return math.prod(x.shape if axis is None else [x.shape[i] for i in axis])


def _sum_rule(g: Array, y: Array, x: Array, *, axis: Axes, keepdims: bool) -> Array:
    # Every term of a sum has slope 1, so each gets the whole gradient.
    return BROADCAST_TO(aligned(g, x, axis, keepdims), shape=x.shape)


def _mean(x: Array, *, axis: Axes, keepdims: bool) -> Array:
    if x.dtype.char not in "fd":
        return x.mean(axis, keepdims=keepdims)  # NumPy widens these before it adds
    return SUM(x, axis=axis, keepdims=keepdims) / _count(x, axis)


def _mean_rule(g: Array, y: Array, x: Array, *, axis: Axes, keepdims: bool) -> Array:
    return _sum_rule(g / _count(x, axis), y, x, axis=axis, keepdims=keepdims)


def _extreme_rule(g: Array, y: Array, x: Array, *, axis: Axes, keepdims: bool) -> Array:
    # The gradient goes to the element that won. Those that tie share it.
    won = x == aligned(y, x, axis, keepdims)
    winners = SUM(won.astype(x.dtype), axis=axis, keepdims=True)
    return gate(aligned(g, x, axis, keepdims) / winners, won)


def _prod_rule(g: Array, y: Array, x: Array, *, axis: Axes, keepdims: bool) -> Array:
    # Each factor's slope is the product of the others. y / x would fail where x is 0.
    axes = range(x.ndim) if axis is None else axis
    rows = merge_axes(x, axes)
    one = np.ones((*rows.shape[:-1], 1), x.dtype)
    before = cumprod(concatenate([one, rows], -1), -1)[..., :-1]
    after = flip(cumprod(concatenate([one, flip(rows, -1)], -1), -1)[..., :-1], -1)
    others = (before * after).reshape([*rows.shape[:-1], *(x.shape[i] for i in axes)])
    return aligned(g, x, axis, keepdims) * moveaxis(others, range(-len(axes), 0), axes)


def _cumprod_rule(g: Array, y: Array, x: Array, *, axis: int) -> Array:
    # ∂L/∂xᵢ = (x₀ ⋯ xᵢ₋₁)·sᵢ, where sᵢ = gᵢ + xᵢ₊₁·sᵢ₊₁. Doubling the reach of that recurrence
    # solves it in log n steps with no division, so it is right at zeros too.
    s, x, y = (moveaxis(array, axis, 0) for array in (g, x, y))
    links, reach = x[1:], 1
    while reach < len(s):
        s = concatenate([s[:-reach] + links * s[reach:], s[-reach:]])
        links, reach = links[:-reach] * links[reach:], 2 * reach
    return moveaxis(concatenate([s[:1], y[:-1] * s[1:]]), 0, axis)


SUM: Op = Op("sum", kernels.add_up, _sum_rule)
MEAN = Op("mean", _mean, _mean_rule)
MAX = Op("max", kernels.largest, _extreme_rule)
MIN = Op("min", np.min, _extreme_rule)
PROD = Op("prod", np.prod, _prod_rule)
CUMPROD = Op("cumprod", lambda x, *, axis: x.cumprod(axis), _cumprod_rule)
CUMSUM: Op = Op(
    "cumsum",
    lambda x, *, axis: x.cumsum(axis),
    lambda g, y, x, *, axis: flip(CUMSUM(flip(g, axis), axis=axis), axis),
)


def reduce_with(op: Op, a: Array, axis: Ints | None, keepdims: bool, dtype: Any = None) -> Array:
    """Apply a reduction, given NumPy's arguments."""
    a = as_array(a) if dtype is None else astype(a, dtype, copy=False)
    return op(a, axis=normal_axes(axis, a.ndim), keepdims=bool(keepdims))


def sum(a: Array, axis: Ints | None = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """Add up the elements.

    >>> tn.sum(tn.Tensor([[1.0, 2.0], [3.0, 4.0]]), axis=0).numpy()
    array([4., 6.])
    """
    return reduce_with(SUM, a, axis, keepdims, dtype)


def mean(a: Array, axis: Ints | None = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """Average the elements.

    >>> tn.mean(tn.Tensor([1.0, 2.0])).item()
    1.5
    """
    return reduce_with(MEAN, a, axis, keepdims, dtype)


def prod(a: Array, axis: Ints | None = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    """Multiply the elements.

    >>> tn.grad(tn.prod)(np.array([5.0, 0.0, 2.0]))
    array([ 0., 10.,  0.])
    """
    return reduce_with(PROD, a, axis, keepdims, dtype)


def max(a: Array, axis: Ints | None = None, *, keepdims: bool = False) -> Array:
    """Take the largest element. Those that tie share the gradient.

    >>> tn.grad(tn.max)(np.array([2.0, 2.0, 1.0]))
    array([0.5, 0.5, 0. ])
    """
    return reduce_with(MAX, a, axis, keepdims)


def min(a: Array, axis: Ints | None = None, *, keepdims: bool = False) -> Array:
    """Take the smallest element. Those that tie share the gradient.

    >>> tn.min(tn.Tensor([2.0, 1.0])).item()
    1.0
    """
    return reduce_with(MIN, a, axis, keepdims)


def var(
    a: Array,
    axis: Ints | None = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """Compute the variance, dividing by the number of elements less `ddof`.

    >>> tn.var(tn.Tensor([1.0, 3.0])).item()
    1.0
    """
    a = as_array(a) if dtype is None else astype(a, dtype, copy=False)
    deviations = a - mean(a, axis, keepdims=True)
    freedom = builtins.max(_count(a, normal_axes(axis, a.ndim)) - ddof, 0)
    return sum(deviations**2, axis, keepdims=keepdims) / freedom


def root_flat_at_zero(x: Array, root: Callable[[Array], Array] = sqrt) -> Array:
    """Take the root that ends a norm. A cone's tip is its minimum, so give it slope 0."""
    return gate(root(x), x != 0)


def std(
    a: Array,
    axis: Ints | None = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
) -> Array:
    """Compute the standard deviation. Where it is 0, so is its gradient.

    >>> tn.grad(tn.std)(np.array([7.0, 7.0, 7.0]))
    array([0., 0., 0.])
    """
    return root_flat_at_zero(var(a, axis, dtype, ddof=ddof, keepdims=keepdims))


def _with_axis(a: Array, axis: int | None, dtype: Any = None) -> tuple[Array, int]:
    a = as_array(a) if dtype is None else astype(a, dtype, copy=False)
    return (ravel(a), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))


def cumsum(a: Array, axis: int | None = None, dtype: Any = None) -> Array:
    """Compute running totals.

    >>> tn.cumsum(tn.Tensor([1.0, 2.0, 3.0])).numpy()
    array([1., 3., 6.])
    """
    a, axis = _with_axis(a, axis, dtype)
    return CUMSUM(a, axis=axis)


def cumprod(a: Array, axis: int | None = None, dtype: Any = None) -> Array:
    """Compute running products.

    >>> tn.cumprod(tn.Tensor([2.0, 3.0, 4.0])).numpy()
    array([ 2.,  6., 24.])
    """
    a, axis = _with_axis(a, axis, dtype)
    return CUMPROD(a, axis=axis)


def sort(
    a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Array:
    """Sort along an axis. Each element's gradient follows it.

    >>> tn.sort(tn.Tensor([3.0, 1.0, 2.0])).numpy()
    array([1., 2., 3.])
    """
    return take_along_axis(a, argsort(a, axis, kind, stable=stable), axis)
