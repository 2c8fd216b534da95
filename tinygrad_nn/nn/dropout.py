"""Dropout."""

from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.nn.arguments import floats, fraction
from tinygrad_nn.nn.module import Module
from tinygrad_nn.nn.networks import called
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.random import DROPOUT_MASK


class Dropout(Module):
    """In training, zero each element with probability p, and scale the rest by 1 / (1 − p).

    That keeps the mean, so after `eval()` the layer does nothing.

    >>> np.unique(nn.Dropout(0.5)(np.ones(100)).numpy())
    array([0., 2.])
    >>> nn.Dropout(0.5).eval()(np.ones(3)).numpy()
    array([1., 1., 1.])
    """

    def __init__(self, p: float = 0.5) -> None:
        self.p = fraction(p=p)

    def forward(self, x: Array) -> Tensor:
        """Multiply by a fresh random mask."""
        return dropout(floats(x), self.p if self.training else 0)


def dropout(x: Tensor, p: float) -> Tensor:
    """Drop elements with probability p."""
    return x * called("mask", DROPOUT_MASK(x, p=p)) if p else x
