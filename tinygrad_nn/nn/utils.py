"""Gradient clipping. Call it between `backward()` and `step()`."""

import functools
import math
from collections.abc import Iterable

import numpy as np

from tinygrad_nn.engine.tensor import Tensor, as_tensor
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.probing import quiet


def _pending(parameters: Tensor | Iterable[Tensor]) -> dict[Tensor, Array]:
    """Find the gradients that no step has used. A clipped copy of any other would look new."""
    listed = [parameters] if isinstance(parameters, Tensor) else parameters
    return {p: g for p in listed if (g := p._gradient()) is not None and p._grad_at is not None}


def _norm(gradients: Iterable[Array], order: float) -> Array:
    # In float64, because the square of an exploding float32 gradient overflows.
    sizes = [np.abs(g).astype(float) for g in gradients if g.size]
    if order == math.inf:
        return functools.reduce(np.maximum, [size.max() for size in sizes], 0.0)
    return sum((size**order).sum() for size in sizes) ** (1 / order)


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor], max_norm: float, norm_type: float = 2.0
) -> Tensor:
    """Scale all gradients alike so that their joint norm is at most `max_norm`. Return that norm.

    >>> w = nn.Parameter([1.0, 1.0])
    >>> (w @ [3.0, 4.0]).backward()
    >>> nn.utils.clip_grad_norm_([w], 1.0).item(), w.grad.round(3)
    (5.0, array([0.6, 0.8]))
    """
    if not (max_norm >= 0 and float(norm_type) > 0):
        raise ValueError(f"need max_norm ≥ 0 and norm_type > 0, not {max_norm} and {norm_type}")
    pending = _pending(parameters)
    norm = quiet().run(_norm, pending.values(), float(norm_type))
    scale = np.minimum(max_norm / (norm + 1e-6), 1.0)
    for parameter, g in pending.items():
        parameter._grad = g * scale.astype(g.dtype)
    return as_tensor(norm)


def clip_grad_value_(parameters: Tensor | Iterable[Tensor], clip_value: float) -> None:
    """Limit each element of each gradient to ±`clip_value`.

    >>> w = nn.Parameter([1.0, 1.0])
    >>> (w @ [0.5, -4.0]).backward()
    >>> nn.utils.clip_grad_value_([w], 1.0)
    >>> w.grad
    array([ 0.5, -1. ])
    """
    if not clip_value >= 0:
        raise ValueError(f"clip_value must be at least 0, not {clip_value}")
    for parameter, g in _pending(parameters).items():
        parameter._grad = np.clip(g, -float(clip_value), float(clip_value))
