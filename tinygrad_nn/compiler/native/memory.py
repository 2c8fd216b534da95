"""Where the elements of each array lie."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

Shape = tuple[int, ...]
LINE = 64  # bytes in a cache line
_NARROW = 32  # loops along rows no longer than this vectorise badly


@dataclass(eq=False)
class Buffer:
    """A run of elements: an array that Python holds, or a part of the preallocated workspace."""

    name: str
    dtype: np.dtype[Any]
    size: int
    ndim: int | None = None  # of the array, if Python holds it


class View(NamedTuple):
    """An array within a buffer. Strides and the offset count elements."""

    buffer: Buffer
    shape: Shape
    strides: Shape
    offset: int = 0

    def order(self) -> list[int]:
        """List the axes from the slowest in memory to the fastest."""
        return order_of(self.strides)

    def is_dense(self) -> bool:
        """Tell whether each element has memory of its own, unlike a broadcast one."""
        return all(s or n == 1 for n, s in zip(self.shape, self.strides, strict=True))

    def through(self, function: Callable[[Any], Any]) -> "View | None":
        """Let NumPy work out the view that `function` takes of this one. None if it copies."""
        memory = np.empty(self.buffer.size, np.int8)
        seen = function(as_strided(memory[self.offset :], self.shape, self.strides))
        if not np.may_share_memory(seen, memory):
            return None
        return View(self.buffer, seen.shape, seen.strides, seen.ctypes.data - memory.ctypes.data)

    def broadcast(self, shape: Shape) -> "View":
        """Repeat the elements to fill a shape."""
        strides = [s if n > 1 else 0 for n, s in zip(self.shape, self.strides, strict=True)]
        padded = (0,) * len(shape) + tuple(strides)
        return self._replace(shape=shape, strides=padded[len(padded) - len(shape) :])

    def along(self, axes: Sequence[int]) -> "View":
        """Keep these axes, in this order."""
        shape, strides = (tuple(x[axis] for axis in axes) for x in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)


def order_of(strides: Sequence[int]) -> list[int]:
    """List the axes from the longest stride to the shortest."""
    return sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))


def best_order(shape: Shape) -> list[int]:
    """Choose a layout. Scores for a few classes go class by class, so that loops are long."""
    axes = list(range(len(shape)))
    if len(shape) > 1 and shape[-1] <= _NARROW and max(shape) >= max(16, 2 * shape[-1]):
        axes.append(axes.pop(shape.index(max(shape))))
    return axes


def whole(buffer: Buffer, shape: Shape, order: Sequence[int] | None = None) -> View:
    """View all of a buffer, with the axes laid out in `order`."""
    axes = list(range(len(shape)) if order is None else order)
    strides = [
        math.prod(shape[a] for a in axes[axes.index(axis) + 1 :]) for axis in range(len(shape))
    ]
    return View(buffer, shape, tuple(strides))


def allocate(lives: dict[Buffer, tuple[int, int]]) -> tuple[dict[Buffer, int], dict[Any, Any]]:
    """Give each buffer an offset in its dtype's workspace, reusing those that are finished with."""
    offsets: dict[Buffer, int] = {}
    lengths: dict[np.dtype[Any], int] = {}
    latest: dict[tuple[Any, int], list[Buffer]] = {}
    for buffer, (start, _) in sorted(lives.items(), key=lambda item: item[1]):
        length = -(-buffer.size // 64) * 64  # whole cache lines
        alike = latest.setdefault((buffer.dtype, length), [])
        if finished := next((other for other in alike if lives[other][1] < start), None):
            alike.remove(finished)
            offsets[buffer] = offsets[finished]
        else:
            offsets[buffer] = lengths.get(buffer.dtype, 0)
            lengths[buffer.dtype] = offsets[buffer] + length
        alike.insert(0, buffer)
    return offsets, {dtype: aligned((length,), dtype) for dtype, length in lengths.items()}


def aligned(shape: Shape, dtype: np.dtype[Any]) -> Any:
    """Make zeros that start at a cache line, since a vector that straddles two is slow.

    The memory is no array's, so a view of the result counts as a reference to the result.
    """
    memory = bytearray(math.prod(shape) * dtype.itemsize + LINE)
    return np.ndarray(shape, dtype, memory, -np.frombuffer(memory, np.uint8).ctypes.data % LINE)


def aligned_copy(x: Any) -> Any:
    """Copy an array to the start of a cache line."""
    copy = aligned(x.shape, x.dtype)
    copy[...] = x
    return copy
