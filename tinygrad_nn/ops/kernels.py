"""Forward functions on plain arrays, for what NumPy lacks or does slowly."""

import math
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy import ndarray

from tinygrad_nn.ops.op import Array

Axes = tuple[int, ...]

_add: Any = np.add.reduce
_maximum: Any = np.maximum.reduce
vdot: Any = getattr(np.vdot, "__wrapped__", np.vdot)  # skips dispatch, and never warns
_BITS = {size: np.dtype(f"i{size}") for size in (2, 4, 8)}
_SMALL = 512  # below this many elements, the number of NumPy calls is all that counts
_IN_CACHE = 1 << 14


def matmul(a: Array, b: Array) -> Array:
    """Compute a @ b. For matrices, `dot` does the same and starts up sooner."""
    return a.dot(b) if type(a) is type(b) is ndarray and a.ndim == b.ndim == 2 else a @ b


def gate(x: Array, keep: Array, *, overwrite: bool = False) -> Array:
    """Compute `np.where(keep, x, 0)` with no branch, by multiplying the bits of x by 0 or 1."""
    if type(x) is ndarray and x.size > _SMALL and x.itemsize in _BITS:
        bits = x.view(_BITS[x.itemsize])
        return np.multiply(bits, np.asarray(keep, bool), bits if overwrite else None).view(x.dtype)
    return np.where(keep, x, 0)[()]  # for scalars a scalar, as a ufunc gives


def broadcast_to(x: Array, *, shape: Axes) -> Array:
    """Repeat `x` to fill `shape`. Copying a small array is quicker than setting up a view."""
    x = np.asarray(x)
    if math.prod(shape) > 8 * _SMALL or x.ndim > len(shape):
        return np.broadcast_to(x, shape)
    out = np.empty(shape, x.dtype)
    out[...] = x
    return out


@lru_cache(maxsize=64)
def _ones(shape: int | Axes, dtype: np.dtype[Any]) -> Array:
    return np.ones(shape, dtype)


def add_up(x: Array, *, axis: Axes | None = None, keepdims: bool = False) -> Array:
    """Sum. NumPy is slow along one axis of a narrow matrix, so BLAS does those."""
    if type(x) is ndarray and x.ndim == 2 and x.dtype.char in "fd":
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
    if axis == (1,) and type(x) is ndarray and x.ndim == 2 and x.shape[1] <= 32 <= len(x):
        x = np.asfortranarray(x)
    return _maximum(x, axis, keepdims=keepdims)


def moderate_softmax(z: Array) -> Array:
    """Compute the softmax of each row with no shift, or give None if the scores need one."""
    if type(z) is not ndarray or z.ndim != 2 or z.dtype.char not in "fd" or not z.size:
        return None
    flat, classes = z.ravel("K"), z.shape[1]
    if not -40 < flat[flat.argmin()] <= flat[flat.argmax()] < 40:  # float32 still holds e⁻⁸⁰
        return None
    weights = np.exp(z)
    # A square of ones puts each row's total in every column, which spares a slow broadcast.
    weights /= weights.dot(_ones((classes, classes if classes <= 16 else 1), z.dtype))
    return weights


@lru_cache(maxsize=64)
def _identity(length: int, dtype: np.dtype[Any]) -> Array:
    return np.eye(length, dtype=dtype)


def one_hot(ids: Array, *, classes: int, dtype: np.dtype[Any]) -> Array:
    """Make rows that are 1 at each class id, and refuse ids that are not classes."""
    if type(ids) is ndarray and ids.dtype == np.intp and ids.size and classes <= 64:
        # Read as unsigned, a negative id is huge, so one maximum checks both ends.
        unsigned = ids.ravel().view(np.uintp)
        if unsigned[unsigned.argmax()] < classes:
            return _identity(classes, dtype).take(ids, 0)
    rows = (ids[..., None] == np.arange(classes)).astype(dtype)
    if np.count_nonzero(rows) != ids.size:
        stray = ids[~rows.any(-1)].flat[0]
        raise ValueError(
            f"class id {stray} is not one of the {classes} classes, "
            f"which are the whole numbers from 0 to {classes - 1}"
        )
    return rows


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
        tails = map(math.erfc, (x.ravel() / -np.sqrt(2)).tolist())
        return (np.fromiter(tails, x.dtype, x.size) / 2).reshape(x.shape)
    if x.size > _IN_CACHE:  # the polynomial passes over its array forty times
        blocks = np.array_split(x.ravel(), -(-x.size // _IN_CACHE))
        return np.concatenate([*map(normal_cdf, blocks)]).reshape(x.shape)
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
    if not np.isfinite(a).all():
        return a * np.nan
    if determinant.all() and np.isfinite(result := determinant * np.linalg.inv(a).mT).all():
        return result
    u, singular_values, vt = np.linalg.svd(a)
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, singular_values[..., None, :]).prod(-1)
    return np.linalg.det(u @ vt)[..., None, None] * (u * others[..., None, :]) @ vt
