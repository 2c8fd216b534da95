"""Ops that slide a window over images of shape (batch, channels, height, width).

Each linear op here comes with its transpose, which carries a gradient back from the windows
to the pixels. They are each other's rules.

The forward functions keep the batch axis last in memory. NumPy then works on long runs even
where the images are small, and the next layer finds them laid out as it wants them.
"""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.ops.elementwise import gate
from tinygrad_nn.ops.op import Array, Op

Pair = tuple[int, int]
Shape = tuple[int, ...]

_CACHED = 1 << 17  # about this many elements stay in the processor's cache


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

    def room(self, shape: Shape, axis: int) -> int:
        """Count the pixels that the window can move by in padded images of this shape."""
        return self.before[axis] + shape[2 + axis] + self.after[axis] - self.reach(axis)

    def stops(self, shape: Shape) -> Pair:
        """Count the places where the window stops, which are the output's height and width."""
        return self.room(shape, 0) // self.stride[0] + 1, self.room(shape, 1) // self.stride[1] + 1


def _batch_last(x: Array) -> Array:
    return np.ascontiguousarray(x.transpose(1, 2, 3, 0))


def _batch_first(x: Array) -> Array:
    return np.ascontiguousarray(x).transpose(3, 0, 1, 2)


def _view(padded: Array, window: Window, shape: Shape) -> Array:
    """View all windows as (channels, kernel rows, kernel columns, height, width, batch)."""
    channel, row, column, image = padded.strides
    within = row * window.dilation[0], column * window.dilation[1]
    between = row * window.stride[0], column * window.stride[1]
    lengths = shape[1], *window.size, *window.stops(shape), shape[0]
    return np.lib.stride_tricks.as_strided(padded, lengths, (channel, *within, *between, image))


def _canvas(window: Window, shape: Shape, dtype: Any, fill: float = 0) -> tuple[Array, Array]:
    """Make blank, padded images. Give the part inside the padding, and the windows onto them."""
    (n, channels, height, width), (top, left), (bottom, right) = shape, window.before, window.after
    padded = np.full((channels, top + height + bottom, left + width + right, n), fill, dtype)
    return padded[:, top : top + height, left : left + width], _view(padded, window, shape)


def _windows(x: Array, window: Window, fill: float = 0) -> Array:
    if window.before == window.after == (0, 0):
        return _view(_batch_last(x), window, x.shape)
    inside, windows = _canvas(window, x.shape, x.dtype, fill)
    inside[...] = x.transpose(1, 2, 3, 0)
    return windows


def _elements(windows: Array) -> list[Array]:
    """For each element of the kernel, view the pixels that it visits."""
    return [windows[:, i, j] for i in range(windows.shape[1]) for j in range(windows.shape[2])]


# Convolution is Y = K·P, where K has a row for each filter and P a column for each window.
# So its rules are matmul's: ∂L/∂K = ∂L/∂Y·Pᵀ, and ∂L/∂P = Kᵀ·∂L/∂Y, added back onto the pixels.


def _bands(windows: Array) -> Iterator[slice]:
    """Cut the output's rows into bands, so that each band of P is used while it is in cache."""
    height = windows.shape[3]
    rows = _CACHED * height // max(windows.size, 1) + 1
    return (slice(start, start + rows) for start in range(0, height, rows))


def _matrices(x: Array, groups: int, axes: int = 1) -> Array:
    """Make a matrix for each group of channels, with the first `axes` axes as its rows."""
    return x.reshape(groups, math.prod(x.shape[:axes]) // groups, math.prod(x.shape[axes:]))


def _conv2d(x: Array, kernel: Array, *, window: Window, groups: int) -> Array:
    windows, K = _windows(x, window), _matrices(kernel, groups)
    y = np.empty((len(kernel), *windows.shape[3:]), np.result_type(x, kernel))
    for band in _bands(windows):
        P = _matrices(windows[:, :, :, band], groups, 3)
        np.matmul(K, P, out=_matrices(y[:, band], groups))
    return _batch_first(y)


def _conv2d_transpose(
    g: Array, kernel: Array, *, window: Window, groups: int, shape: Shape
) -> Array:
    inside, windows = _canvas(window, shape, np.result_type(g, kernel))
    g, K = _batch_last(g), _matrices(kernel, groups)
    for band in _bands(windows):
        targets = windows[:, :, :, band]
        shares = (K.mT @ _matrices(g[:, band], groups)).reshape(targets.shape)
        # Windows overlap, but no one element of the kernel visits a pixel twice.
        for pixels, share in zip(_elements(targets), _elements(shares), strict=True):
            pixels += share
    return _batch_first(inside)


def _correlate(x: Array, g: Array, *, window: Window, groups: int) -> Array:
    windows, g = _windows(x, window), _batch_last(g)
    total: Array = sum(
        _matrices(windows[:, :, :, band], groups, 3) @ _matrices(g[:, band], groups).mT
        for band in _bands(windows)
    )
    return total.mT.copy().reshape(len(g), x.shape[1] // groups, *window.size)


CONV2D: Op = Op(
    "conv2d",
    _conv2d,
    lambda g, y, x, kernel, **how: CONV2D_TRANSPOSE(g, kernel, shape=x.shape, **how),
    lambda g, y, x, kernel, **how: CORRELATE(x, g, **how),
)
CONV2D_TRANSPOSE: Op = Op(
    "conv2d_transpose",
    _conv2d_transpose,
    lambda g, y, z, kernel, *, shape, **how: CONV2D(g, kernel, **how),
    lambda g, y, z, kernel, *, shape, **how: CORRELATE(g, z, **how),
)
CORRELATE: Op = Op(
    "correlate",
    _correlate,
    lambda g, y, x, z, **how: CONV2D_TRANSPOSE(z, g, shape=x.shape, **how),
    lambda g, y, x, z, **how: CONV2D(x, g, **how),
)

# Pooling. Each pixel of a sum gets the whole gradient; of a maximum, only the winner does.


def _sum_pool(x: Array, *, window: Window) -> Array:
    return _batch_first(sum(_elements(_windows(x, window))))


def _spread(g: Array, *, window: Window, shape: Shape) -> Array:
    (inside, windows), g = _canvas(window, shape, g.dtype), _batch_last(g)
    for pixels in _elements(windows):
        pixels += g
    return _batch_first(inside)


def _max_pool(x: Array, *, window: Window) -> Array:
    first, *others = _elements(_windows(x, window, -np.inf))
    largest = first.copy()
    for pixels in others:
        np.maximum(largest, pixels, out=largest)
    return _batch_first(largest)


def _wins(x: Array, y: Array, window: Window) -> Iterator[Array]:
    """For each element of the kernel, mark where it is largest. A tie goes to the first."""
    largest = _batch_last(y)
    undecided = np.ones(largest.shape, bool)
    for pixels in _elements(_windows(x, window, -np.inf)):
        won = (pixels == largest) & undecided
        undecided ^= won
        yield won


def _to_winners(g: Array, x: Array, y: Array, *, window: Window) -> Array:
    (inside, windows), g = _canvas(window, x.shape, g.dtype), _batch_last(g)
    for pixels, won in zip(_elements(windows), _wins(x, y, window), strict=True):
        pixels += gate(g, won)
    return _batch_first(inside)


def _from_winners(values: Array, x: Array, y: Array, *, window: Window) -> Array:
    return _batch_first(sum(map(gate, _elements(_windows(values, window)), _wins(x, y, window))))


SUM_POOL: Op = Op("sum_pool", _sum_pool, lambda g, y, x, **how: SPREAD(g, shape=x.shape, **how))
SPREAD: Op = Op("spread", _spread, lambda g, y, z, *, shape, **how: SUM_POOL(g, **how))
MAX_POOL = Op("max_pool", _max_pool, lambda g, y, x, **how: TO_WINNERS(g, x, y, **how))
TO_WINNERS: Op = Op(
    "to_winners", _to_winners, lambda g, _, z, x, y, **how: FROM_WINNERS(g, x, y, **how), None, None
)
FROM_WINNERS: Op = Op(
    "from_winners",
    _from_winners,
    lambda g, _, z, x, y, **how: TO_WINNERS(g, x, y, **how),
    None,
    None,
)
