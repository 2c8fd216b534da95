"""Ops that slide a window over images of shape (batch, channels, height, width).

`unfold` copies out every window, which turns convolution into a matrix product and pooling
into a reduction. `fold` adds windows back into place. Each is the other's rule.

Windows have shape (channels, kernel elements, height, width, batch). With the batch last,
NumPy works on long runs of memory even where the images are small.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tinygrad_nn.ops.elementwise import gate
from tinygrad_nn.ops.op import Array, Op

Pair = tuple[int, int]


class Window(NamedTuple):
    """How a window slides. Each field has an entry for the rows and one for the columns."""

    size: Pair
    stride: Pair = (1, 1)
    dilation: Pair = (1, 1)
    before: Pair = (0, 0)  # padding
    after: Pair = (0, 0)

    def reach(self, axis: int) -> int:
        """Count the pixels from the window's first element to its last."""
        return self.dilation[axis] * (self.size[axis] - 1) + 1

    def room(self, shape: tuple[int, ...], axis: int) -> int:
        """Count the pixels that the window can move by in padded images of this shape."""
        return self.before[axis] + shape[2 + axis] + self.after[axis] - self.reach(axis)

    def stops(self, shape: tuple[int, ...]) -> Pair:
        """Count the places where the window stops, which are the output's height and width."""
        return self.room(shape, 0) // self.stride[0] + 1, self.room(shape, 1) // self.stride[1] + 1

    def views(self, padded: Array, stops: Pair) -> Iterator[Array]:
        """For each element of the kernel, view the pixels that it visits."""
        for i, j in np.ndindex(self.size):
            corner = padded[:, i * self.dilation[0] :, j * self.dilation[1] :]
            yield corner[:, :: self.stride[0], :: self.stride[1]][:, : stops[0], : stops[1]]

    def canvas(self, shape: tuple[int, ...], fill: float, dtype: Array) -> tuple[Array, Array]:
        """Make padded images with the batch last, and view the part inside the padding."""
        (n, channels, height, width), (top, left) = shape, self.before
        size = channels, top + height + self.after[0], left + width + self.after[1], n
        padded = np.full(size, fill, dtype)
        return padded, padded[:, top : top + height, left : left + width]


def _batch_last(x: Array) -> Array:
    return x.transpose(1, 2, 3, 0)


def _batch_first(x: Array) -> Array:
    return x.transpose(3, 0, 1, 2)


def _visited(x: Array, window: Window, fill: float) -> Iterator[Array]:
    if window.before == window.after == (0, 0):
        padded = np.ascontiguousarray(_batch_last(x))
    else:
        padded, inside = window.canvas(x.shape, fill, x.dtype)
        inside[...] = _batch_last(x)
    return window.views(padded, window.stops(x.shape))


def _unfold(x: Array, *, window: Window, fill: float = 0) -> Array:
    windows = np.empty(_windows_shape(x.shape, window), x.dtype)
    for k, view in enumerate(_visited(x, window, fill)):
        windows[:, k] = view
    return windows


def _fold(windows: Array, *, window: Window, shape: tuple[int, ...]) -> Array:
    padded, inside = window.canvas(shape, 0, windows.dtype)
    for k, view in enumerate(window.views(padded, window.stops(shape))):
        view += windows[:, k]
    return _batch_first(np.ascontiguousarray(inside))


def _windows_shape(shape: tuple[int, ...], window: Window) -> tuple[int, ...]:
    return shape[1], window.size[0] * window.size[1], *window.stops(shape), shape[0]


UNFOLD: Op = Op(
    "unfold", _unfold, lambda g, y, x, *, window, fill=0: FOLD(g, window=window, shape=x.shape)
)
FOLD: Op = Op("fold", _fold, lambda g, y, x, *, window, shape: UNFOLD(g, window=window))

# Convolution is Y = K·unfold(X), with a row of K for each filter. So it has matmul's rules.


def _matrices(x: Array, groups: int, axes: int = 1) -> Array:
    """Make a matrix for each group of channels, with the first `axes` axes as its rows."""
    rows, columns = int(np.prod(x.shape[:axes])), int(np.prod(x.shape[axes:]))
    return x.reshape(groups, rows // groups, columns)


def _conv2d(x: Array, kernel: Array, *, window: Window, groups: int) -> Array:
    y = _matrices(kernel, groups) @ _matrices(UNFOLD(x, window=window), groups, 2)
    return _batch_first(y.reshape(len(kernel), *window.stops(x.shape), len(x)))


def _image_rule(
    g: Array, y: Array, x: Array, kernel: Array, *, window: Window, groups: int
) -> Array:
    windows = _matrices(kernel, groups).mT @ _matrices(_batch_last(g), groups)
    return FOLD(windows.reshape(_windows_shape(x.shape, window)), window=window, shape=x.shape)


def _kernel_rule(
    g: Array, y: Array, x: Array, kernel: Array, *, window: Window, groups: int
) -> Array:
    windows = _matrices(UNFOLD(x, window=window), groups, 2)
    return (_matrices(_batch_last(g), groups) @ windows.mT).reshape(kernel.shape)


CONV2D = Op("conv2d", _conv2d, _image_rule, _kernel_rule)

# Pooling


def _max_pool(x: Array, *, window: Window) -> Array:
    first, *others = _visited(x, window, -np.inf)
    largest = first.copy()
    for view in others:
        np.maximum(largest, view, out=largest)
    return _batch_first(largest)


def _winners(x: Array, y: Array, *, window: Window) -> Array:
    """Mark the largest element of each window. Of several, the first wins, as in PyTorch."""
    won, largest = np.empty(_windows_shape(x.shape, window), bool), _batch_last(y)
    undecided = np.ones(largest.shape, bool)
    for k, view in enumerate(_visited(x, window, -np.inf)):
        np.logical_and(view == largest, undecided, out=won[:, k])
        undecided ^= won[:, k]
    return won


def _per_window(g: Array) -> Array:
    """Lay the gradient out in memory as windows are, with one element to stand for all."""
    n, channels, height, width = g.shape
    return _batch_last(g).reshape(-1).reshape(channels, 1, height, width, n)


def _max_pool_rule(g: Array, y: Array, x: Array, *, window: Window) -> Array:
    windows = gate(_per_window(g), WINNERS(x, y, window=window))
    return FOLD(windows, window=window, shape=x.shape)


def _sum_pool_rule(g: Array, y: Array, x: Array, *, window: Window) -> Array:
    windows = np.broadcast_to(_per_window(g), _windows_shape(x.shape, window))
    return FOLD(windows, window=window, shape=x.shape)


WINNERS = Op("winners", _winners, None, None)
MAX_POOL = Op("max_pool", _max_pool, _max_pool_rule)
SUM_POOL = Op(
    "sum_pool", lambda x, *, window: _batch_first(sum(_visited(x, window, 0))), _sum_pool_rule
)
