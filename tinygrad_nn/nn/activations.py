"""Activation functions, by name and as layers."""

from collections.abc import Callable

from tinygrad_nn.engine.tensor import Tensor, as_tensor
from tinygrad_nn.nn.module import Module
from tinygrad_nn.ops import functions
from tinygrad_nn.ops.op import Array

Activation = str | Callable[[Array], Array] | None


def identity(x: Array) -> Array:
    """Leave the weighted sum as it is."""
    return x


_NAMES = ("sigmoid", "tanh", "relu", "gelu", "silu", "elu", "leaky_relu", "softplus")
_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    **{name: getattr(functions, name) for name in _NAMES},
    **dict.fromkeys(["none", "identity", "linear"], identity),
}


def activation_function(activation: Activation) -> Callable[[Array], Array]:
    """Look up an activation by name. A function is taken as it is, and None means none."""
    function = activation if callable(activation) else _FUNCTIONS.get(str(activation).lower())
    if function is None:
        choices = ", ".join(_NAMES)
        raise ValueError(f"unknown activation {activation!r}; use {choices}, None or a function")
    return function


class Apply(Module):
    """A layer that applies an activation, given by name or as a function.

    >>> nn.Apply("softplus")([0.0]).numpy().round(3)
    array([0.693])
    """

    def __init__(self, activation: Activation) -> None:
        activation_function(activation)
        self.activation = activation

    def forward(self, x: Array) -> Tensor:
        """Apply the activation to each element."""
        result: Tensor = activation_function(self.activation)(as_tensor(x))
        return result


class _Fixed(Module):
    _function: Callable[[Array], Tensor]
    _is_ours = True

    def forward(self, x: Array) -> Tensor:
        """Apply the activation to each element."""
        return type(self)._function(as_tensor(x))


class Sigmoid(_Fixed):
    """The layer σ(x) = 1 / (1 + e⁻ˣ).

    >>> nn.Sigmoid()(0.0).item()
    0.5
    """

    _function = functions.sigmoid


class Tanh(_Fixed):
    """The layer tanh(x).

    >>> nn.Tanh()(0.0).item()
    0.0
    """

    _function = functions.tanh


class ReLU(_Fixed):
    """The layer max(x, 0).

    >>> nn.ReLU()([-1.0, 2.0]).numpy()
    array([0., 2.])
    """

    _function = functions.relu


class GELU(_Fixed):
    """The layer x·Φ(x), where Φ is the standard normal distribution function.

    >>> round(nn.GELU()(1.0).item(), 4)
    0.8413
    """

    _function = functions.gelu


def activation_layer(activation: Activation) -> Module:
    """Make a new layer for an activation."""
    for layer in (Sigmoid, Tanh, ReLU, GELU):
        if layer._function is activation_function(activation):
            return layer()
    return Apply(activation)
