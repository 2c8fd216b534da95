"""Each loss as one op, so that it is one node in a graph and has its textbook rule.

`y` is the prediction, `z` its logits and `t` the target, all of one shape, and `n` is the
number of samples. The functions in `nn.losses` check and align their arguments first.
"""

import numpy as np
from numpy import ndarray

from tinygrad_nn.ops import kernels
from tinygrad_nn.ops.elementwise import gate, sigmoid, softplus
from tinygrad_nn.ops.neural import LOG_SOFTMAX, SOFTMAX
from tinygrad_nn.ops.op import Array, Op

_total = np.add.reduce


def _sum_of_squares(x: Array) -> Array:
    return kernels.vdot(x, x) if type(x) is ndarray else _total(x**2, None)


def _weighted(t: Array, logs: Array) -> Array:
    return gate(t * logs, t != 0)  # a class that is not the target counts 0, even against ln 0


def _cross_entropy(z: Array, t: Array, *, n: int) -> Array:
    if type(t) is ndarray and (p := kernels.moderate_softmax(z)) is not None:
        return 0 - kernels.vdot(t, np.log(p)) / n
    return 0 - _total(_weighted(t, LOG_SOFTMAX(z, axis=(z.ndim - 1,))), None) / n


ONE_HOT = Op("one_hot", kernels.one_hot, None)

ABSOLUTE_ERROR = Op(
    "absolute_error",
    lambda y, t, *, n: _total(np.abs(y - t), None) / n,
    lambda g, loss, y, t, *, n: g * np.sign(y - t) / n,
    lambda g, loss, y, t, *, n: g * np.sign(t - y) / n,
)
SQUARED_ERROR = Op(
    "squared_error",
    lambda y, t, *, n: _sum_of_squares(y - t) / (2 * n),
    lambda g, loss, y, t, *, n: g * (y - t) / n,
    lambda g, loss, y, t, *, n: g * (t - y) / n,
)
MSE_LOSS = Op(
    "mse_loss",
    lambda y, t, *, n: _sum_of_squares(y - t) / n,
    lambda g, loss, y, t, *, n: g * 2 * (y - t) / n,
    lambda g, loss, y, t, *, n: g * 2 * (t - y) / n,
)
# The short rule, (P − T) / n, holds because each row of t sums to 1. So t is a constant here.
CROSS_ENTROPY = Op(
    "cross_entropy",
    _cross_entropy,
    lambda g, loss, z, t, *, n: g * (SOFTMAX(z, axis=(z.ndim - 1,)) - t) / n,
    None,
)
LOG_LOSS = Op(
    "log_loss",
    lambda y, t, *, n: 0 - _total(_weighted(t, np.log(y)), None) / n,
    lambda g, loss, y, t, *, n: -g * gate(t / y, (t != 0) | (y != 0)) / n,
    lambda g, loss, y, t, *, n: -g * np.log(y) / n,
)
BINARY_CROSS_ENTROPY = Op(
    "binary_cross_entropy",
    lambda z, t, *, n: _total(_weighted(t, softplus(-z)) + _weighted(1 - t, softplus(z)), None) / n,
    lambda g, loss, z, t, *, n: g * (sigmoid(z) - t) / n,
    lambda g, loss, z, t, *, n: -g * z / n,
)
