"""Ops that are constant wherever they are continuous, so that no gradient flows through them."""

import math
import operator
from typing import Any

import numpy as np
from numpy import ndarray

from tinygrad_nn.ops import kernels
from tinygrad_nn.ops.op import Array, Op, Recorder

STEP_UFUNCS: dict[Any, Op] = {
    ufunc: Op(ufunc.__name__, ufunc, *[None] * ufunc.nin)
    for ufunc in (
        *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
        *(np.logical_and, np.logical_or, np.logical_xor, np.logical_not),
        *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert),
        *(np.isnan, np.isinf, np.isfinite, np.signbit, np.sign),
        *(np.floor, np.ceil, np.trunc, np.rint, np.floor_divide),
    )
}

ARGMAX = Op("argmax", np.argmax, None)
ARGMIN = Op("argmin", np.argmin, None)
ARGSORT = Op("argsort", np.argsort, None)
ANY = Op("any", np.any, None)
ALL = Op("all", np.all, None)
ROUND = Op("round", np.round, None)
ISCLOSE = Op("isclose", np.isclose, None, None)
FULL_LIKE = Op("full_like", np.full_like, None)

detach = Op("detach", lambda x: x, None)


def all_finite(x: Array) -> Array:
    """Tell whether `x` is free of NaN and infinity. One dot product settles the usual case."""
    if type(x) is not ndarray:
        return ALL_FINITE(x) if isinstance(x, Recorder) else math.isfinite(x)
    flat = x.ravel("K")
    return math.isfinite(kernels.vdot(flat, flat)) or bool(np.isfinite(flat).all())


ALL_FINITE: Op = Op("all_finite", all_finite, None)


def argmax(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """Find the position of the largest element.

    >>> tn.argmax(tn.Tensor([1.0, 5.0, 2.0])).item()
    1
    """
    return ARGMAX(a, axis=axis, keepdims=keepdims)


def argmin(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
    """Find the position of the smallest element.

    >>> tn.argmin(tn.Tensor([1.0, 5.0, 2.0])).item()
    0
    """
    return ARGMIN(a, axis=axis, keepdims=keepdims)


def argsort(
    a: Array, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None
) -> Array:
    """Find the order that sorts `a`.

    >>> tn.argsort(tn.Tensor([1.0, 5.0, 2.0])).numpy()
    array([0, 2, 1])
    """
    return ARGSORT(a, axis=axis, kind="stable" if stable else kind)


def any_(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Tell whether some element is true."""
    return ANY(a, axis=axis, keepdims=keepdims)


def all_(a: Array, axis: Any = None, *, keepdims: bool = False) -> Array:
    """Tell whether every element is true."""
    return ALL(a, axis=axis, keepdims=keepdims)


def round_(a: Array, decimals: int = 0) -> Array:
    """Round to a number of decimals."""
    return ROUND(a, decimals=operator.index(decimals))


def isclose(
    a: Array, b: Array, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """Compare elements within a tolerance."""
    return ISCLOSE(a, b, rtol=rtol, atol=atol, equal_nan=equal_nan)


def full_like(a: Array, fill_value: Array, dtype: Any = None, *, shape: Any = None) -> Array:
    """Make an array like `a` that holds `fill_value`, and can be assigned into.

    >>> tn.full_like(tn.Tensor([1.0, 2.0]), 7).numpy()
    array([7., 7.])
    """
    if isinstance(fill_value, int | float):
        return FULL_LIKE(a, fill_value=fill_value, dtype=dtype, shape=shape)
    filled = zeros_like(a, dtype, shape=shape)
    filled[...] = fill_value
    return filled


def zeros_like(a: Array, dtype: Any = None, *, shape: Any = None) -> Array:
    """Make zeros like `a`, which can be assigned into.

    >>> tn.zeros_like(tn.Tensor([1.0, 2.0])).numpy()
    array([0., 0.])
    """
    return full_like(a, 0, dtype, shape=shape)


def ones_like(a: Array, dtype: Any = None, *, shape: Any = None) -> Array:
    """Make ones like `a`, which can be assigned into.

    >>> tn.ones_like(tn.Tensor([1.0, 2.0])).numpy()
    array([1., 1.])
    """
    return full_like(a, 1, dtype, shape=shape)
