"""Losses take `(prediction, target)`, sum over a sample's outputs and average over samples."""

import weakref

from tinygrad_nn.engine.mutation import VIEW_OPS
from tinygrad_nn.engine.node import Node
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.nn.targets import as_prediction, check_probabilities, class_targets, value_targets
from tinygrad_nn.ops import losses as ops
from tinygrad_nn.ops.elementwise import maximum, minimum, sigmoid
from tinygrad_nn.ops.logic import detach
from tinygrad_nn.ops.neural import SOFTMAX
from tinygrad_nn.ops.op import Array, Op
from tinygrad_nn.ops.shape import ASTYPE, copy

_KEEP_VALUES = VIEW_OPS | {ASTYPE, copy, detach, maximum, minimum}  # the last two make up clip
_probabilities: "weakref.WeakSet[Node]" = weakref.WeakSet()


def mark_as_probabilities(tensor: Tensor) -> Tensor:
    """Note that a tensor holds probabilities, so that a loss does not take it for logits."""
    _probabilities.add(tensor._node)
    return tensor


def _refuse_probabilities(logits: Tensor, loss: str) -> None:
    node = logits._owner._node
    while node.op in _KEEP_VALUES and node.parents:
        node = node.parents[0]
    if node.op is SOFTMAX or node.op is sigmoid or node in _probabilities:
        raise ValueError(
            f"{loss} expects logits, but got probabilities, and would squash them a second time. "
            "Pass the scores from before the softmax or sigmoid, or add from_logits=False."
        )


def _distance(op: Op, prediction: Array, target: Array) -> Tensor:
    y = as_prediction(prediction)
    t, samples = value_targets(y, target)
    loss: Tensor = op(y, t, n=y.size if op is ops.MSE_LOSS else samples)
    return loss


def absolute_error(prediction: Array, target: Array) -> Tensor:
    """Compute (1/n) Σ |y − t|.

    >>> round(nn.absolute_error(0.8, 1).item(), 6)
    0.2
    """
    return _distance(ops.ABSOLUTE_ERROR, prediction, target)


def squared_error(prediction: Array, target: Array) -> Tensor:
    """Compute (1/n) Σ ½ (y − t)². The ½ cancels in the gradient, (y − t) / n.

    >>> round(nn.squared_error([0.1, 0.2, 0.25, 0.4, 0.05], 3).item(), 6)
    0.2375
    """
    return _distance(ops.SQUARED_ERROR, prediction, target)


def mse_loss(prediction: Array, target: Array) -> Tensor:
    """Average (y − t)² over all elements, as PyTorch does.

    >>> nn.mse_loss([[1.0, 3.0]], [[0.0, 0.0]]).item()
    5.0
    """
    return _distance(ops.MSE_LOSS, prediction, target)


def cross_entropy(prediction: Array, target: Array, from_logits: bool = True) -> Tensor:
    """Compute −(1/n) Σ t ln p, where p is the softmax of the prediction's last axis.

    The target is class ids, or rows of probabilities. With `from_logits=False`, the
    prediction is p itself.

    >>> round(nn.cross_entropy([0.1, 0.2, 0.25, 0.4, 0.05], 3, from_logits=False).item(), 6)
    0.916291
    """
    y = as_prediction(prediction)
    t, samples = class_targets(y, target)
    if from_logits:
        _refuse_probabilities(y, "cross_entropy")
    else:
        check_probabilities(y, "with from_logits=False, the prediction")
    if from_logits and t.requires_grad:  # the short rule takes the target for a constant
        return -(t * y.log_softmax()).sum() / samples
    loss: Tensor = (ops.CROSS_ENTROPY if from_logits else ops.LOG_LOSS)(y, t, n=samples)
    return loss


def binary_cross_entropy(prediction: Array, target: Array, from_logits: bool = True) -> Tensor:
    """Compute −(1/n) Σ [t ln p + (1 − t) ln(1 − p)], where p is the prediction's sigmoid.

    With `from_logits=False`, the prediction is p itself.

    >>> round(nn.binary_cross_entropy([0.0], [1]).item(), 6)
    0.693147
    """
    y = as_prediction(prediction)
    t, samples = value_targets(y, target, class_ids=False)
    check_probabilities(t, "the target")
    if from_logits:
        _refuse_probabilities(y, "binary_cross_entropy")
        loss: Tensor = ops.BINARY_CROSS_ENTROPY(y, t, n=samples)
    else:
        check_probabilities(y, "with from_logits=False, the prediction")
        loss = ops.LOG_LOSS(y, t, n=samples) + ops.LOG_LOSS(1 - y, 1 - t, n=samples)
    return loss
