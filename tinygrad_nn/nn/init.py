"""Initial weights, scaled so that signals neither grow nor fade from layer to layer.

A matrix is laid out in×out. A convolution's kernel is out×in×height×width, as in PyTorch.
"""

import math
from numbers import Integral

from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.random import generator


def _fans(shape: tuple[int, ...]) -> tuple[int, int]:
    """Count the inputs that each output sums, and the outputs that each input feeds."""
    if len(shape) < 2 or not all(isinstance(n, Integral) and n > 0 for n in shape):
        raise ValueError(f"weights need two or more positive whole lengths, not {shape}")
    if len(shape) == 2:
        return shape[0], shape[1]
    window = math.prod(shape[2:])
    return shape[1] * window, shape[0] * window


def xavier_uniform(shape: tuple[int, ...], gain: float = 1.0) -> Array:
    """Draw uniform weights with variance 2 / (fan in + fan out), for sigmoid and tanh.

    >>> nn.init.xavier_uniform((3, 4)).shape
    (3, 4)
    """
    limit = gain * math.sqrt(6 / sum(_fans(shape)))
    return generator().uniform(-limit, limit, shape)


def xavier_normal(shape: tuple[int, ...], gain: float = 1.0) -> Array:
    """Draw normal weights with variance 2 / (fan in + fan out).

    >>> nn.init.xavier_normal((3, 4)).shape
    (3, 4)
    """
    return generator().normal(0, gain * math.sqrt(2 / sum(_fans(shape))), shape)


def he_uniform(shape: tuple[int, ...]) -> Array:
    """Draw uniform weights with variance 2 / fan in, for ReLU.

    >>> nn.init.he_uniform((3, 4)).shape
    (3, 4)
    """
    limit = math.sqrt(6 / _fans(shape)[0])
    return generator().uniform(-limit, limit, shape)


def he_normal(shape: tuple[int, ...]) -> Array:
    """Draw normal weights with variance 2 / fan in, for ReLU.

    >>> nn.init.he_normal((3, 4)).shape
    (3, 4)
    """
    return generator().normal(0, math.sqrt(2 / _fans(shape)[0]), shape)
