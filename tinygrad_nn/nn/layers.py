"""The fully connected layer, and stacks of layers."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from tinygrad_nn.engine.tensor import Tensor, as_tensor
from tinygrad_nn.nn.activations import Activation, activation_layer
from tinygrad_nn.nn.init import xavier_uniform
from tinygrad_nn.nn.module import Module, Parameter
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.products import AFFINE


def weighted_sum(x: Array, weights: Tensor, bias: Tensor | None) -> Tensor:
    """Compute x·W + b. An array is converted to the weights' dtype."""
    x = x if isinstance(x, Tensor) else as_tensor(x, weights.dtype)
    total: Tensor = x @ weights if bias is None else AFFINE(x, weights, bias)
    return total


class Linear(Module):
    """The layer x·W + b, from m features to p. `weight` has shape (m, p).

    >>> nn.Linear(3, 2)(np.ones((5, 3))).shape
    (5, 2)
    """

    _is_ours = True

    def __init__(self, m: int, p: int, bias: bool = True) -> None:
        self.weight = Parameter(xavier_uniform((m, p)))
        self.bias = Parameter(np.zeros(p)) if bias else None

    def forward(self, x: Array) -> Tensor:
        """Map the last axis of `x` from m features to p."""
        return weighted_sum(x, self.weight, self.bias)


class Sequential(Module):
    """Layers, or plain functions, applied one after the other.

    >>> model = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
    >>> model(np.ones((5, 3))).shape, model[0].weight.shape
    ((5, 1), (3, 4))
    """

    def __init__(self, *layers: Any) -> None:
        for layer in layers:
            if not callable(layer) or isinstance(layer, type):
                raise TypeError(
                    f"Sequential takes layers one by one, as in Sequential(nn.Linear(2, 3), "
                    f"nn.ReLU()), but got {layer!r}"
                )
        self.layers = list(layers)
        is_plain = type(self).forward is Sequential.forward
        self._is_ours = is_plain and all(isinstance(layer, Module) for layer in layers)

    def forward(self, x: Any) -> Any:
        """Feed each layer's output to the next."""
        for layer in self.layers:
            x = layer(x)
        return x

    def _members(self) -> Mapping[str, Any]:
        # The layers go by their numbers, as in PyTorch: "0.weight".
        return {str(i): layer for i, layer in enumerate(self.layers)} | vars(self)

    def __getitem__(self, position: int | slice) -> Any:
        chosen = self.layers[position]
        return Sequential(*chosen) if isinstance(position, slice) else chosen

    def __iter__(self) -> Iterator[Any]:
        return iter(self.layers)

    def __len__(self) -> int:
        return len(self.layers)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.layers))})"


class MLP(Sequential):
    """Linear layers of the given sizes with an activation between them. It returns logits.

    >>> nn.MLP([4, 16, 3])
    MLP(Linear(weight=4×16, bias=16), ReLU(), Linear(weight=16×3, bias=3))
    """

    def __init__(
        self, sizes: Sequence[int], activation: Activation = "relu", bias: bool = True
    ) -> None:
        if np.ndim(sizes) != 1 or len(sizes) < 2:
            raise ValueError(f"MLP needs a list of sizes from input to output, not {sizes!r}")
        layers = []
        for m, p in pairwise(sizes):
            layers += [Linear(m, p, bias), activation_layer(activation)]
        super().__init__(*layers[:-1])
