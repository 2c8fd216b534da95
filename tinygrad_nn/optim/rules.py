"""The update rules, with PyTorch's options and results."""

from collections.abc import Iterable

import numpy as np

from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.ops.op import Array
from tinygrad_nn.optim.bundle import Slots, elementwise
from tinygrad_nn.optim.optimizer import Optimizer, at_least_zero


def _moving_average(slots: Slots, name: str, value: Array, decay: float) -> Array:
    """Compute average ← decay·average + (1 − decay)·value, in place."""
    average = slots[name]
    average *= decay
    average += (1 - decay) * value
    slots[name] = average
    return average


class SGD(Optimizer):
    """Gradient descent, w ← w − lr·g, with optional momentum and weight decay.

    >>> w = nn.Parameter(3.0)
    >>> (w * w).backward()
    >>> optim.SGD([w], lr=0.25).step()
    >>> w.item()
    1.5
    """

    options = ("momentum", "dampening", "weight_decay", "nesterov", "maximize")

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, ["velocity"] if momentum else [])
        if nesterov and (not momentum or dampening):
            raise ValueError("nesterov needs a momentum and no dampening")
        self.momentum = at_least_zero(momentum=momentum)
        self.dampening = at_least_zero(dampening=dampening)
        self.weight_decay = at_least_zero(weight_decay=weight_decay)
        self.nesterov, self.maximize = nesterov, maximize

    @elementwise
    def update(self, w: Array, g: Array, slots: Slots) -> Array:
        """Step against the gradient, or against a velocity that it feeds."""
        g = _descent_gradient(w, g, self.weight_decay, self.maximize)
        if self.momentum:
            push = g * (1 - self.dampening * (slots["step"] > 1)) if self.dampening else g
            velocity = slots["velocity"] = self.momentum * slots.get("velocity", 0) + push
            g = g + self.momentum * velocity if self.nesterov else velocity
        return w - self.lr * g


class Adam(Optimizer):
    """Adam: step along the average gradient, divided by its typical size.

    >>> w = nn.Parameter(3.0)
    >>> (w * w).backward()
    >>> optim.Adam([w], lr=0.1).step()
    >>> round(w.item(), 6)
    2.9
    """

    options = ("betas", "eps", "weight_decay", "amsgrad", "maximize")

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, ["mean", "square", *["max_square"] * amsgrad])
        self.betas = at_least_zero(1, beta1=betas[0]), at_least_zero(1, beta2=betas[1])
        self.eps = at_least_zero(eps=eps)
        self.weight_decay = at_least_zero(weight_decay=weight_decay)
        self.amsgrad, self.maximize = amsgrad, maximize

    @elementwise
    def update(self, w: Array, g: Array, slots: Slots) -> Array:
        """Apply weight decay as part of the gradient, then take Adam's step."""
        return self._advance(w, _descent_gradient(w, g, self.weight_decay, self.maximize), slots)

    def _advance(self, w: Array, g: Array, slots: Slots) -> Array:
        beta1, beta2 = self.betas
        mean = _moving_average(slots, "mean", g, beta1)
        square = _moving_average(slots, "square", g * g, beta2)
        if self.amsgrad:
            square = slots["max_square"] = np.maximum(slots["max_square"], square)
        # Both averages start at 0, so early on they are too small by these factors.
        mean_bias, size_bias = 1 - beta1 ** slots["step"], (1 - beta2 ** slots["step"]) ** 0.5
        rate = self.lr * size_bias / mean_bias
        return w - rate * (mean / (np.sqrt(square) + self.eps * size_bias))


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, not through the gradient.

    >>> w = nn.Parameter(2.0)
    >>> (0 * w).backward()
    >>> optim.AdamW([w], lr=0.1, weight_decay=0.5).step()
    >>> w.item()
    1.9
    """

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, maximize=maximize)

    @elementwise
    def update(self, w: Array, g: Array, slots: Slots) -> Array:
        """Shrink the weights, then take Adam's step."""
        shrunk = w * (1 - self.lr * self.weight_decay)
        return self._advance(shrunk, -g if self.maximize else g, slots)


class RMSprop(Optimizer):
    """RMSprop: step along the gradient, divided by its recent typical size.

    >>> w = nn.Parameter(3.0)
    >>> (w * w).backward()
    >>> optim.RMSprop([w], lr=0.01).step()
    >>> round(w.item(), 6)
    2.9
    """

    options = ("alpha", "eps", "weight_decay", "momentum", "centered", "maximize")

    def __init__(
        self,
        params: Iterable[Tensor],
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        super().__init__(
            params, lr, ["square", *["mean"] * centered, *["velocity"] * bool(momentum)]
        )
        self.alpha = at_least_zero(1, alpha=alpha)
        self.eps = at_least_zero(eps=eps)
        self.weight_decay = at_least_zero(weight_decay=weight_decay)
        self.momentum = at_least_zero(momentum=momentum)
        self.centered, self.maximize = centered, maximize

    @elementwise
    def update(self, w: Array, g: Array, slots: Slots) -> Array:
        """Scale the gradient by its root mean square, or by its standard deviation."""
        g = _descent_gradient(w, g, self.weight_decay, self.maximize)
        square = _moving_average(slots, "square", g * g, self.alpha)
        if self.centered:
            square = square - _moving_average(slots, "mean", g, self.alpha) ** 2
        step = g / (np.sqrt(square) + self.eps)
        if self.momentum:
            step = slots["velocity"] = self.momentum * slots.get("velocity", 0) + step
        return w - self.lr * step


def _descent_gradient(w: Array, g: Array, weight_decay: float, maximize: bool) -> Array:
    """Get the gradient of what is minimised: ±loss + ½·weight_decay·w²."""
    g = -g if maximize else g
    return g + weight_decay * w if weight_decay else g
