"""The softmax family, computed so that scores of any size stay finite."""

import numpy as np

from tinygrad_nn.ops import kernels
from tinygrad_nn.ops.elementwise import gate
from tinygrad_nn.ops.op import Array, Op
from tinygrad_nn.ops.reduce import MAX, SUM, Axes, aligned, normal_axes, reduce_with
from tinygrad_nn.ops.shape import Ints, as_array


def _total(x: Array, axis: Axes) -> Array:
    return SUM(x, axis=axis, keepdims=True)


def _shifted(x: Array, axis: Axes) -> Array:
    # Softmax ignores a common shift, so make the largest score 0: then exp cannot overflow.
    x = x if x.dtype.kind == "f" else x.astype(float)
    return x - MAX(x, axis=axis, keepdims=True) if x.size else x


def _softmax(x: Array, *, axis: Axes) -> Array:
    if axis == (1,) and (quickly := kernels.moderate_softmax(x)) is not None:
        return quickly
    weights = np.exp(_shifted(x, axis))
    return weights / _total(weights, axis)


def _log_softmax(x: Array, *, axis: Axes) -> Array:
    shifted = _shifted(x, axis)
    return shifted - np.log(_total(np.exp(shifted), axis))


def _logsumexp(x: Array, *, axis: Axes, keepdims: bool) -> Array:
    top = MAX(x, axis=axis, keepdims=True) if x.size else _total(x, axis)
    shift = np.where(np.isfinite(top), top, 0.0)  # ∞ − ∞ would be NaN
    logs = np.log(SUM(np.exp(x - shift), axis=axis, keepdims=keepdims))
    return logs + shift.reshape(logs.shape)


def _logsumexp_rule(g: Array, y: Array, x: Array, *, axis: Axes, keepdims: bool) -> Array:
    masked = aligned(y, x, axis, keepdims) == -np.inf  # every score is −∞, so none counts
    shares = SOFTMAX(np.where(masked, 0, x), axis=axis)
    return gate(aligned(g, x, axis, keepdims) * shares, ~masked)


SOFTMAX = Op("softmax", _softmax, lambda g, y, x, *, axis: y * (g - _total(g * y, axis)))
LOG_SOFTMAX = Op(
    "log_softmax", _log_softmax, lambda g, y, x, *, axis: g - np.exp(y) * _total(g, axis)
)
LOGSUMEXP = Op("logsumexp", _logsumexp, _logsumexp_rule)


def softmax(x: Array, axis: Ints | None = -1) -> Array:
    """Turn scores into probabilities that sum to 1 along `axis`.

    >>> tn.softmax(tn.Tensor([1000.0, 1000.0])).numpy()
    array([0.5, 0.5])
    """
    x = as_array(x)
    return SOFTMAX(x, axis=normal_axes(axis, x.ndim))


def log_softmax(x: Array, axis: Ints | None = -1) -> Array:
    """Compute ln softmax(x), also where the probability itself would round to 0.

    >>> tn.log_softmax(tn.Tensor([0.0, 1000.0])).numpy()
    array([-1000.,     0.])
    """
    x = as_array(x)
    return LOG_SOFTMAX(x, axis=normal_axes(axis, x.ndim))


def logsumexp(a: Array, axis: Ints | None = None, *, keepdims: bool = False) -> Array:
    """Compute ln Σ eˣ without overflow.

    >>> tn.logsumexp(tn.Tensor([1000.0, 0.0])).item()
    1000.0
    """
    return reduce_with(LOGSUMEXP, a, axis, keepdims)
