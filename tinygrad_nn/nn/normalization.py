"""Layers that standardise their input, then scale and shift it by learned amounts."""

import math
from collections.abc import Sequence

import numpy as np

from tinygrad_nn.engine.tensor import Tensor, as_tensor
from tinygrad_nn.nn.arguments import floats, fraction, misfit, whole
from tinygrad_nn.nn.module import Buffer, Module, Parameter
from tinygrad_nn.nn.networks import called
from tinygrad_nn.ops.elementwise import square
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.shape import as_tuple


def _standardised(x: Tensor, axes: tuple[int, ...], eps: float) -> tuple[Tensor, Tensor, Tensor]:
    """Give (x − mean) / √(variance + ε) over some axes, with that mean and variance."""
    mean = called("mean", x.mean(axes, keepdims=True))
    centered = called("centered", x - mean)
    variance = called("variance", square(centered).mean(axes, keepdims=True))
    return called("normalized", centered / (variance + eps).sqrt()), mean, variance


class LayerNorm(Module):
    """Standardise each sample over its last axes, which have the shape `normalized_shape`.

    >>> nn.LayerNorm(2)([[1.0, 3.0]]).numpy().round(3)
    array([[-1.,  1.]])
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        shape = tuple(whole(normalized_shape=n) for n in as_tuple(normalized_shape))
        self.normalized_shape, self.eps = shape, eps
        self.weight = Parameter(np.ones(shape)) if elementwise_affine else None
        self.bias = Parameter(np.zeros(shape)) if elementwise_affine and bias else None

    def forward(self, x: Array) -> Tensor:
        """Standardise, scale and shift."""
        x = floats(x) if self.weight is None else as_tensor(x, self.weight.dtype)
        axes = tuple(range(-len(self.normalized_shape), 0))
        if x.shape[axes[0] :] != self.normalized_shape:
            raise misfit(self, x, f"a shape that ends in {self.normalized_shape}")
        y, _, _ = _standardised(x, axes, self.eps)
        y = y if self.weight is None else y * self.weight
        return y if self.bias is None else y + self.bias


class _BatchNorm(Module):
    _ranks: tuple[int, ...]
    _layout: str

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
    ) -> None:
        self.num_features, self.eps = whole(num_features=num_features), eps
        self.momentum = None if momentum is None else fraction(momentum=momentum)
        self.weight = Parameter(np.ones(num_features)) if affine else None
        self.bias = Parameter(np.zeros(num_features)) if affine else None
        self.track_running_stats = track_running_stats
        if track_running_stats:
            self.running_mean = Buffer(np.zeros(num_features))
            self.running_var = Buffer(np.ones(num_features))
            self.num_batches_tracked = Buffer(0)

    def forward(self, x: Array) -> Tensor:
        """Standardise by the batch's statistics in training, and by their averages after."""
        own = self.running_mean if self.track_running_stats else self.weight
        x = floats(x) if own is None else as_tensor(x, own.dtype)
        if x.ndim not in self._ranks or x.shape[1] != self.num_features:
            raise misfit(self, x, self._layout.format(self.num_features))

        def per_channel(values: Tensor) -> Tensor:
            return values if x.ndim == 2 else values.reshape(-1, *[1] * (x.ndim - 2))

        if self.training or not self.track_running_stats:
            count = x.shape[0] * math.prod(x.shape[2:])
            if count < 2:
                raise misfit(self, x, "two or more samples in training (to predict, call .eval())")
            y, mean, variance = _standardised(x, (0, *range(2, x.ndim)), self.eps)
            if self.track_running_stats:
                self._track(mean, variance, count)
        else:
            spread = (per_channel(self.running_var) + self.eps).sqrt()
            y = called("normalized", (x - per_channel(self.running_mean)) / spread)
        if self.weight is not None and self.bias is not None:
            y = y * per_channel(self.weight) + per_channel(self.bias)
        return y

    def _track(self, mean: Tensor, variance: Tensor, count: int) -> None:
        """Move the running averages toward this batch's mean and unbiased variance."""
        batches = self.num_batches_tracked._value + 1
        self.num_batches_tracked._overwrite(batches[...])
        rate = 1 / batches if self.momentum is None else self.momentum
        unbiased = variance._value * (count / (count - 1))
        for running, latest in ((self.running_mean, mean._value), (self.running_var, unbiased)):
            moved = (1 - rate) * running._value + rate * latest.reshape(-1)
            running._overwrite(moved.astype(running.dtype))


class BatchNorm1d(_BatchNorm):
    """Standardise each feature over the batch. `momentum=None` averages all batches equally.

    >>> layer = nn.BatchNorm1d(1)
    >>> layer([[1.0], [3.0]]).numpy().round(3).ravel(), layer.running_mean.numpy()
    (array([-1.,  1.]), array([0.2]))
    """

    _ranks, _layout = (2, 3), "shape (batch, {0}) or (batch, {0}, length)"


class BatchNorm2d(_BatchNorm):
    """Standardise each channel over the batch and the pixels.

    >>> nn.BatchNorm2d(3)(np.ones((5, 3, 8, 8))).shape
    (5, 3, 8, 8)
    """

    _ranks, _layout = (4,), "images of shape (batch, {0}, height, width)"
