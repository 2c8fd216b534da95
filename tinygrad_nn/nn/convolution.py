"""Layers for images of shape (batch, channels, height, width), or one image without the batch."""

import math
from typing import Any

import numpy as np

from tinygrad_nn.engine.tensor import Tensor, as_tensor
from tinygrad_nn.nn.arguments import floats, misfit, pair, whole
from tinygrad_nn.nn.init import he_uniform
from tinygrad_nn.nn.module import Module, Parameter
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.rearrange import pad
from tinygrad_nn.ops.windows import CONV2D, MAX_POOL, SUM_POOL, Window

Size = int | tuple[int, int]

_PADDING_MODES = {"zeros": None, "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class _Sliding(Module):
    """A layer that slides a window over each image."""

    def __init__(self, kernel_size: Size, stride: Size, padding: Size, dilation: Size) -> None:
        self.kernel_size, self.stride = kernel_size, stride
        margin = pair(0, padding=padding)
        self._window = Window(
            pair(kernel_size=kernel_size),
            pair(stride=stride),
            pair(dilation=dilation),
            margin,
            margin,
        )

    def _fitted(self, shape: tuple[int, ...]) -> Window:
        return self._window

    def _slide(self, x: Tensor, window: Window) -> Any:
        raise NotImplementedError

    def _apply(self, x: Tensor) -> Tensor:
        if x.ndim not in (3, 4):
            raise misfit(self, x, "images of shape (batch, channels, height, width)")
        images = x if x.ndim == 4 else x[None]
        window = self._fitted(images.shape)
        if min(window.stops(images.shape)) < 1:
            raise misfit(self, x, f"images no smaller than its window of {self._window.size}")
        y: Tensor = self._slide(images, window)
        return y if x.ndim == 4 else y[0]


class Conv2d(_Sliding):
    """Slide learned filters over images. `weight` is out × in × height × width.

    `padding` is a number, a pair, "valid" or "same".

    >>> nn.Conv2d(1, 8, 3, padding="same")(np.ones((5, 1, 28, 28))).shape
    (5, 8, 28, 28)
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
    ) -> None:
        super().__init__(kernel_size, stride, 0 if isinstance(padding, str) else padding, dilation)
        window = self._window
        if padding == "same" and window.stride == (1, 1):
            rows, columns = window.reach(0), window.reach(1)
            self._window = window._replace(
                before=((rows - 1) // 2, (columns - 1) // 2), after=(rows // 2, columns // 2)
            )
        elif isinstance(padding, str) and padding != "valid":
            raise ValueError(
                f"padding must be a number, 'valid', or 'same' with stride 1, not {padding!r}"
            )
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"padding_mode must be one of {', '.join(_PADDING_MODES)}")
        self.groups, self._padding_mode = whole(groups=groups), _PADDING_MODES[padding_mode]
        if whole(in_channels=in_channels) % groups or whole(out_channels=out_channels) % groups:
            raise ValueError(f"groups={groups} must divide {in_channels} and {out_channels}")
        self.weight = Parameter(he_uniform((out_channels, in_channels // groups, *window.size)))
        self.bias = Parameter(np.zeros(out_channels)) if bias else None

    def forward(self, x: Array) -> Tensor:
        """Give each filter's weighted sum at each place."""
        return self._apply(as_tensor(x, self.weight.dtype))

    def _slide(self, x: Tensor, window: Window) -> Any:
        channels = self.weight.shape[1] * self.groups
        if x.shape[1] != channels:
            fix = " (for grey images, add the axis with X[:, None])" if channels == 1 else ""
            raise misfit(self, x, f"images of shape (batch, {channels}, height, width){fix}")
        if self._padding_mode:
            margins = [(0, 0), (0, 0), *zip(window.before, window.after, strict=True)]
            x, window = pad(x, margins, self._padding_mode), Window(*window[:3])
        y = CONV2D(x, self.weight, window=window, groups=self.groups)
        return y if self.bias is None else y + self.bias.reshape(-1, 1, 1)


class _Pool(_Sliding):
    def __init__(
        self, kernel_size: Size, stride: Size | None, padding: Size, dilation: Size, ceil_mode: bool
    ) -> None:
        super().__init__(kernel_size, kernel_size if stride is None else stride, padding, dilation)
        self._ceil_mode = ceil_mode
        if any(2 * self._window.before[axis] > self._window.size[axis] for axis in (0, 1)):
            raise ValueError(f"padding {padding} is more than half of the kernel {kernel_size}")

    def forward(self, x: Array) -> Tensor:
        """Reduce each window of each channel to one number."""
        return self._apply(floats(x))

    def _fitted(self, shape: tuple[int, ...]) -> Window:
        """With `ceil_mode`, pad so that a last window which starts in the image fits."""
        window = self._window
        after = list(window.after)
        for axis in (0, 1) if self._ceil_mode else ():
            room = window.room(shape, axis)
            last_start = math.ceil(room / window.stride[axis]) * window.stride[axis]
            if last_start < window.before[axis] + shape[2 + axis]:
                after[axis] += last_start - room
        return window._replace(after=(after[0], after[1]))


class MaxPool2d(_Pool):
    """Keep the largest element of each window. It alone gets the gradient.

    >>> nn.MaxPool2d(2)([[[1.0, 2.0], [4.0, 3.0]]]).numpy()
    array([[[4.]]])
    """

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        dilation: Size = 1,
        *,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__(kernel_size, stride, padding, dilation, ceil_mode)

    def _slide(self, x: Tensor, window: Window) -> Any:
        return MAX_POOL(x, window=window)


class AvgPool2d(_Pool):
    """Average each window.

    >>> nn.AvgPool2d(2)([[[1.0, 2.0], [4.0, 3.0]]]).numpy()
    array([[[2.5]]])
    """

    def __init__(
        self,
        kernel_size: Size,
        stride: Size | None = None,
        padding: Size = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
    ) -> None:
        super().__init__(kernel_size, stride, padding, 1, ceil_mode)
        self._count_padding = count_include_pad

    def _slide(self, x: Tensor, window: Window) -> Any:
        total = SUM_POOL(x, window=window)
        if window.before == window.after == (0, 0):
            return total / math.prod(window.size)
        # Near the edges fewer elements count, so pool a picture of those that do.
        margins = [(0, 0), (0, 0), *zip(window.before, window.after, strict=True)]
        counted = np.pad(np.ones((1, 1, *x.shape[2:]), x.dtype), margins)
        if self._count_padding:
            counted[..., : x.shape[2] + 2 * margins[2][0], : x.shape[3] + 2 * margins[3][0]] = 1
        return total / SUM_POOL(counted, window=Window(window.size, window.stride))


class Flatten(Module):
    """Merge axes into one, by default all but the batch.

    >>> nn.Flatten()(np.ones((5, 8, 7, 7))).shape
    (5, 392)
    """

    def __init__(self, start_dim: int = 1, end_dim: int = -1) -> None:
        self.start_dim, self.end_dim = start_dim, end_dim

    def forward(self, x: Array) -> Tensor:
        """Merge the axes from `start_dim` to `end_dim`, both included."""
        x = as_tensor(x)
        first, last = (dim + x.ndim if dim < 0 else dim for dim in (self.start_dim, self.end_dim))
        if not 0 <= first <= last < x.ndim:
            raise misfit(self, x, f"an input with axes {self.start_dim} to {self.end_dim}")
        merged = math.prod(x.shape[first : last + 1])
        flat: Tensor = x.reshape(*x.shape[:first], merged, *x.shape[last + 1 :])
        return flat
