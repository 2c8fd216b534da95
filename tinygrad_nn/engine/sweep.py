"""Backpropagation: the chain rule, applied to each node from the last to the first."""

import math
from collections.abc import Callable, Container
from functools import lru_cache
from operator import attrgetter

import numpy as np
from numpy import float64

from tinygrad_nn.engine.mistakes import check_rule_result
from tinygrad_nn.engine.node import Node
from tinygrad_nn.ops.elementwise import gate
from tinygrad_nn.ops.logic import all_finite
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.reduce import SUM

Gradients = dict[Node, Array]
Reader = Callable[[Node], Array]

value_of: Reader = attrgetter("value")


def sweep(
    order: list[Node],
    gradients: Gradients,
    read: Reader = value_of,
    wanted: Container[Node] | None = None,
    run_hooks: Callable[[Node, Array], Array] | None = None,
) -> Gradients:
    """Fill in `gradients`, which at first holds only those of the outputs.

    `order` has parents before children. Going through it backwards, a node's gradient is
    complete when we reach it, because everything that used the node came later.

    `read` decides what the rules see: plain values, or Tensors that record the sweep itself.
    `wanted` narrows the sweep to some of the nodes.
    """
    for node in reversed(order):
        g = gradients.get(node)
        if g is None:
            continue
        if run_hooks and node.hooks:
            g = gradients[node] = run_hooks(node, g)
        op, parents = node.op, node.parents
        if op is None:
            continue
        out, inputs = read(node), [*map(read, parents)]
        for position, parent in enumerate(parents):
            needed = parent.requires_grad if wanted is None else parent in wanted
            if needed and (len(parents) == op.smooth_inputs or op.has_rule(position)):
                part = fitted(op.pull(position, g, out, inputs, node.settings), g, node, position)
                # A value that was used twice gets both parts. Add out of place, since a
                # rule may hand one array to several parents.
                gradients[parent] = gradients[parent] + part if parent in gradients else part
    return gradients


def fitted(part: Array, g: Array, node: Node, position: int) -> Array:
    """Make what a rule returned into a gradient for the input, so that no rule has to."""
    x = node.parents[position].value
    if type(part) is type(x) is float64 and math.isfinite(part):
        return part  # a plain number needs none of the following
    is_stretched = getattr(part, "shape", None) != x.shape
    if is_stretched:
        part = check_rule_result(part, node, position)

    # An element with gradient 0 has no effect on the loss, even if its slope is ∞ or NaN.
    if part is not g and node.op.elementwise and not all_finite(part):  # type: ignore[union-attr]
        part = gate(part, (g != 0) | np.isfinite(part))

    # Broadcasting used each element several times, so each gets the sum of those uses.
    if is_stretched:
        part = SUM(part, axis=broadcast_axes(x.shape, part.shape), keepdims=False)
        part = part if part.shape == x.shape else part.reshape(x.shape)

    return part if part.dtype == x.dtype else part.astype(x.dtype)


@lru_cache(maxsize=1024)
def broadcast_axes(shape: tuple[int, ...], stretched: tuple[int, ...]) -> tuple[int, ...]:
    """List the axes along which broadcasting stretched `shape` into `stretched`."""
    added = len(stretched) - len(shape)
    return tuple(i for i, n in enumerate(stretched) if i < added or shape[i - added] != n)
