"""Line a loss's target up with its prediction, or say why the two do not fit."""

import math
from typing import Any

import numpy as np

from tinygrad_nn.engine.tensor import Tensor, as_tensor
from tinygrad_nn.ops.losses import ONE_HOT
from tinygrad_nn.ops.op import Array


def one_hot(ids: Array, classes: int | None = None, dtype: Any = float) -> Tensor:
    """Turn class ids, counted from 0, into rows that are 1 at the class and 0 elsewhere.

    >>> nn.one_hot([2, 0], 3).numpy()
    array([[0., 0., 1.],
           [1., 0., 0.]])
    """
    ids = as_tensor(ids)
    classes = int(ids._value.max()) + 1 if classes is None else classes
    rows: Tensor = ONE_HOT(ids, classes=classes, dtype=np.dtype(dtype))
    return rows


def as_prediction(prediction: Array) -> Tensor:
    """Get the prediction as a Tensor of floats that has at least one sample."""
    y = as_tensor(prediction)
    if 0 in y.shape:
        raise ValueError(f"the batch is empty: the prediction has shape {y.shape}")
    return y if y.dtype.kind == "f" else y.astype(float)


def _like(y: Tensor, t: Tensor) -> Tensor:
    t = t if t.shape == y.shape else t.reshape(y.shape)
    return t if t.dtype == y.dtype else t.astype(y.dtype)


def _mismatch(y: Tensor, t: Tensor, accepted: str) -> ValueError:
    return ValueError(
        f"the prediction has shape {y.shape} and the target has shape {t.shape}. "
        f"The target must be {accepted}."
    )


def value_targets(y: Tensor, target: Array, *, class_ids: bool = True) -> tuple[Tensor, int]:
    """Get a target of the prediction's shape and dtype, and count the samples."""
    t = as_tensor(target)
    shape, given = y.shape, t.shape
    samples = shape[0] if shape else 1
    if given in (shape, (*shape, 1)) or shape == (*given, 1) or y.size == t.size == 1:
        return _like(y, t), samples
    if class_ids and shape and t.dtype.kind in "iu":
        if len(shape) == 1 and given in ((), (1,)):
            return one_hot(t.reshape(()) if given else t, shape[0], y.dtype), 1
        if given == shape[:-1]:
            return one_hot(t, shape[-1], y.dtype), samples
    ids = ", or one integer class id for each sample" if class_ids else ""
    raise _mismatch(y, t, f"values of the prediction's shape{ids}")


def class_targets(y: Tensor, target: Array) -> tuple[Tensor, int]:
    """Get one row of probabilities for each row of the prediction, and count those rows."""
    t = as_tensor(target)
    shape, given = y.shape, t.shape
    if not shape or shape[-1] < 2:
        raise ValueError(
            f"cross_entropy needs a score for each of two or more classes, but the prediction "
            f"has shape {shape}. For one score per sample, use binary_cross_entropy."
        )
    rows = shape[:-1]
    if given == rows or given == (*rows, 1):
        ids = t if given == rows else t.reshape(rows)
        return one_hot(ids, shape[-1], y.dtype), math.prod(rows)
    if given != shape:
        raise _mismatch(y, t, f"class ids of shape {rows}, or probabilities of shape {shape}")
    if not t.requires_grad:
        check_probabilities(t, "the target", rows_sum_to_one=True)
    return _like(y, t), math.prod(rows)


def check_probabilities(x: Tensor, what: str, *, rows_sum_to_one: bool = False) -> None:
    """Refuse values outside [0, 1] and, if asked, rows that do not sum to 1."""
    p = x._value
    if ((p < 0) | (p > 1)).any():
        raise ValueError(
            f"{what} must be probabilities between 0 and 1, but runs from "
            f"{float(p.min()):.4g} to {float(p.max()):.4g}"
        )
    if rows_sum_to_one and (np.abs(p.sum(-1) - 1) > 1e-5).any():
        raise ValueError(
            f"each row of {what} must sum to 1, but the sums run from "
            f"{float(p.sum(-1).min()):.6g} to {float(p.sum(-1).max()):.6g}. "
            "Divide each row by its sum."
        )
