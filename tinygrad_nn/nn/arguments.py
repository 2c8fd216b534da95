"""Checks on a layer's settings and inputs, with messages that name them."""

from numbers import Integral
from typing import Any

from tinygrad_nn.engine.tensor import Tensor, as_tensor
from tinygrad_nn.ops.op import Array


def whole(least: int = 1, **setting: Any) -> int:
    """Check one whole number, given by keyword so that the message can name it."""
    ((name, value),) = setting.items()
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, not {value!r}")
    return int(value)


def pair(least: int = 1, **setting: Any) -> tuple[int, int]:
    """Get a number for the rows and one for the columns, from one number or two."""
    ((name, value),) = setting.items()
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    rows, columns = value if is_pair else (value, value)
    return whole(least, **{name: rows}), whole(least, **{name: columns})


def fraction(**setting: float) -> float:
    """Check one number between 0 and 1."""
    ((name, value),) = setting.items()
    if not 0 <= value <= 1:
        raise ValueError(f"{name} must be between 0 and 1, not {value}")
    return float(value)


def floats(x: Array) -> Tensor:
    """Get the input of a layer that has no weights to take a dtype from."""
    tensor = as_tensor(x)
    return tensor if tensor.dtype.kind == "f" else tensor.astype(float)


def misfit(layer: object, x: Tensor, expected: str) -> ValueError:
    """Make the error for an input of the wrong shape."""
    return ValueError(f"{type(layer).__name__} expects {expected}, but got shape {x.shape}")
