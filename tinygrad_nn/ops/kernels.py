"""Forward functions on plain arrays, for what NumPy lacks or does slowly."""

import math
from functools import cache, lru_cache
from typing import Any

import numpy as np

from tinygrad_nn.ops.op import Array

Axes = tuple[int, ...]

_add: Any = np.add.reduce
_maximum: Any = np.maximum.reduce
_BITS = {2: np.int16, 4: np.int32, 8: np.int64}
_SMALL = 512  # below this many elements, the number of NumPy calls is all that counts


def all_finite(x: Array) -> bool:
    """Tell whether `x` is free of NaN and infinity. One dot product settles the usual case."""
    if type(x) is not np.ndarray:
        return math.isfinite(x)
    flat = x.ravel("K")
    return math.isfinite(flat.dot(flat)) or bool(np.isfinite(flat).all())


def gate(x: Array, keep: Array) -> Array:
    """Compute `np.where(keep, x, 0)` with no branch, by multiplying the bits of x by 0 or 1."""
    if type(x) is np.ndarray and x.size > _SMALL and x.itemsize in _BITS:
        return (x.view(_BITS[x.itemsize]) * np.asarray(keep, bool)).view(x.dtype)
    return np.where(keep, x, 0)


def broadcast_to(x: Array, *, shape: Axes) -> Array:
    """Repeat `x` to fill `shape`. Copying a small array is quicker than setting up a view."""
    x = np.asarray(x)
    if math.prod(shape) > 8 * _SMALL or x.ndim > len(shape):
        return np.broadcast_to(x, shape)
    out = np.empty(shape, x.dtype)
    out[...] = x
    return out


@lru_cache(maxsize=64)
def _ones(length: int, dtype: np.dtype[Any]) -> Array:
    return np.ones(length, dtype)


def add_up(x: Array, *, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """Sum. NumPy is slow along one axis of a narrow matrix, so BLAS does those."""
    if type(x) is np.ndarray and x.ndim == 2 and x.dtype.char in "fd":
        rows, columns = x.shape
        if axis == (0,) and rows <= 8 * _SMALL:
            total = _ones(rows, x.dtype).dot(x)
            return total[None] if keepdims else total
        if axis == (1,) and columns <= 128:  # longer rows gain accuracy from pairwise sums
            total = x.dot(_ones(columns, x.dtype))
            return total[:, None] if keepdims else total
    return _add(x, axis, keepdims=keepdims)


def largest(x: Array, *, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """Take the maximum. Many short rows are quicker to reduce as a few long columns."""
    if axis == (1,) and type(x) is np.ndarray and x.ndim == 2 and x.shape[1] <= 32 <= len(x):
        x = np.asfortranarray(x)
    return _maximum(x, axis, keepdims=keepdims)


@cache
def _tail_polynomial() -> list[float]:
    """Fit exp(z²)·erfc(z) for z in [0, 26] by a polynomial in u = (z − 4) / (z + 4)."""

    def scaled_tail(us: Array) -> Array:
        return np.array([math.exp(z * z) * math.erfc(z) for z in 4 * (1 + us) / (1 - us)])

    fit = np.polynomial.Chebyshev.interpolate(scaled_tail, 19, domain=[-1, 22 / 30])
    return [float(c) for c in fit.convert(kind=np.polynomial.Polynomial).coef[::-1]]


def normal_cdf(x: Array) -> Array:
    """Compute Φ(x), the probability that a standard normal variable is below x."""
    x = np.asarray(x, np.result_type(x, 1.0))
    if x.size <= _SMALL:
        halves = [math.erfc(-value / math.sqrt(2)) / 2 for value in x.ravel().tolist()]
        return np.array(halves, x.dtype).reshape(x.shape)
    z = np.abs(x) / math.sqrt(2)
    u = 1 - 8 / (z + 4)
    tail = np.zeros_like(u)
    for coefficient in _tail_polynomial():
        tail *= u
        tail += coefficient
    tail *= np.exp(-z * z) / 2
    return np.abs((x > 0) - tail)


def cofactors(a: Array) -> Array:
    """Compute the matrix of cofactors, det(A)·A⁻ᵀ, also where A is singular."""
    determinant = np.linalg.det(a)[..., None, None]
    if not all_finite(a):
        return a * np.nan
    if determinant.all() and all_finite(result := determinant * np.linalg.inv(a).mT):
        return result
    u, singular_values, vt = np.linalg.svd(a)
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, singular_values[..., None, :]).prod(-1)
    return np.linalg.det(u @ vt)[..., None, None] * (u * others[..., None, :]) @ vt
