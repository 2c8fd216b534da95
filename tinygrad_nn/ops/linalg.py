"""What `np.linalg` offers: norms, solving, inverses, determinants and Cholesky factors."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tinygrad_nn.ops import kernels, reduce
from tinygrad_nn.ops.index import ARRAY, SCATTER_ADD
from tinygrad_nn.ops.op import Array, Op
from tinygrad_nn.ops.shape import Ints, as_array, astype


def _cofactors_rule(g: Array, y: Array, a: Array) -> Array:
    # A cofactor is ± the determinant of a minor, so its gradient is the minor's cofactors.
    n = a.shape[-1]
    if n < 2:
        return g * 0
    others = np.array([np.delete(np.arange(n), i) for i in range(n)])
    rows, columns = others[:, None, :, None], others[None, :, None, :]
    signed = g * (1 - 2 * (np.indices((n, n)).sum(0) % 2)).astype(a.dtype)
    parts = signed[..., None, None] * COFACTORS(a[..., rows, columns])
    return SCATTER_ADD(parts, rows, columns, key=(..., ARRAY, ARRAY), shape=a.shape)


def _cholesky_rule(g: Array, lower: Array, a: Array) -> Array:
    # NumPy reads only the lower triangle of A, so only that triangle has a gradient.
    n = a.shape[-1]
    halved_triangle = np.tri(n, dtype=a.dtype) - np.eye(n, dtype=a.dtype) / 2
    inverse = inv(lower)
    full = inverse.mT @ (lower.mT @ g * halved_triangle) @ inverse
    return (full + full.mT) * halved_triangle


SOLVE: Op = Op(
    "solve",
    np.linalg.solve,
    lambda g, x, a, b: -SOLVE(a.mT, g) @ x.mT,
    lambda g, x, a, b: SOLVE(a.mT, g),
)
inv = Op("inv", np.linalg.inv, lambda g, y, a: -y.mT @ g @ y.mT)
COFACTORS: Op = Op("cofactors", kernels.cofactors, _cofactors_rule)
det = Op("det", np.linalg.det, lambda g, y, a: g[..., None, None] * COFACTORS(a))
DET_SIGN = Op("det_sign", lambda a: np.linalg.slogdet(a).sign, None)
LOG_ABS_DET = Op(
    "log_abs_det",
    lambda a: np.linalg.slogdet(a).logabsdet,
    lambda g, y, a: g[..., None, None] * inv(a).mT,
)
CHOLESKY = Op("cholesky", np.linalg.cholesky, _cholesky_rule)


def solve(a: Array, b: Array) -> Array:
    """Solve a·x = b for x.

    >>> tn.solve(tn.Tensor([[2.0, 0.0], [0.0, 4.0]]), [2.0, 2.0]).numpy()
    array([1. , 0.5])
    """
    b = as_array(b)
    return SOLVE(a, b[:, None])[..., 0] if b.ndim == 1 else SOLVE(a, b)


class SignAndLog(NamedTuple):
    """A determinant as its sign and the logarithm of its size."""

    sign: Array
    logabsdet: Array


def slogdet(a: Array) -> SignAndLog:
    """Compute a determinant's sign and logarithm, which does not overflow.

    >>> tn.slogdet(tn.Tensor(np.eye(3))).logabsdet.item()
    0.0
    """
    return SignAndLog(DET_SIGN(a), LOG_ABS_DET(a))


def cholesky(a: Array, *, upper: bool = False) -> Array:
    """Factor a positive definite matrix as L·Lᵀ. As in NumPy, one triangle of it is read.

    >>> tn.cholesky(tn.Tensor([[4.0, 2.0], [2.0, 10.0]])).numpy()
    array([[2., 0.],
           [1., 3.]])
    """
    return CHOLESKY(as_array(a).mT).mT if upper else CHOLESKY(a)


def norm(x: Array, ord: Any = None, axis: Ints | None = None, keepdims: bool = False) -> Array:
    """Measure a vector or a matrix, as `np.linalg.norm` does. The gradient at zero is 0.

    >>> tn.norm(tn.Tensor([3.0, 4.0])).item()
    5.0
    """
    x = as_array(x)
    x = x if x.dtype.kind == "f" else astype(x, float)
    axes = tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)
    if ord is None or (ord, len(axes)) in ((2, 1), ("fro", 2)):
        return reduce.root_flat_at_zero(reduce.sum(x**2, axis, keepdims=keepdims))
    if len(axes) == 2 and ord in (1, -1, np.inf, -np.inf):
        totals = reduce.sum(np.abs(x), axes[0] if abs(ord) == 1 else axes[1], keepdims=True)
        return (reduce.max if ord > 0 else reduce.min)(totals, axes, keepdims=keepdims)
    if len(axes) != 1 or isinstance(ord, str):
        raise TypeError(
            f"norm has no rule for ord={ord!r} over {len(axes)} axes. Vectors take any number, "
            "and matrices 'fro', ±1 or ±inf; define another norm with tn.Op."
        )
    if np.isinf(ord):
        return (reduce.max if ord > 0 else reduce.min)(np.abs(x), axes, keepdims=keepdims)
    if ord == 0:
        return reduce.sum(x != 0, axes, x.dtype, keepdims=keepdims)
    total = reduce.sum(np.abs(x) ** ord, axes, keepdims=keepdims)
    return reduce.root_flat_at_zero(total, lambda total: total ** (1 / ord))
