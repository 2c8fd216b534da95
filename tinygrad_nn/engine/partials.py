"""Gradients with respect to chosen tensors, which can be recorded and differentiated again."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygrad_nn.engine import nonfinite
from tinygrad_nn.engine.convert import like
from tinygrad_nn.engine.hooks import run_hooks
from tinygrad_nn.engine.memory import Pass
from tinygrad_nn.engine.mode import recording
from tinygrad_nn.engine.node import Node, ancestors
from tinygrad_nn.engine.sweep import Gradients, sweep, value_of
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.ops.elementwise import add
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.probing import quiet


def _as_operand(node: Node) -> Array:
    """Show a rule the recorded value as a Tensor, so that the rule's own ops are recorded."""
    return (
        node.value
        if isinstance(node.value, int | float) and not node.requires_grad
        else Tensor._of(node)
    )


def pull_back(
    outputs: Sequence[Node],
    seeds: Sequence[Array],
    inputs: Sequence[Node],
    *,
    create_graph: bool,
    warn: bool = True,
) -> list[Tensor]:
    """Sweep from the outputs to the inputs. An input that has no effect gets zeros."""
    order = ancestors(outputs, since=min((node.number for node in inputs), default=0))
    wanted = set(inputs)
    for node in order:
        if node.requires_grad and not wanted.isdisjoint(node.parents):
            wanted.add(node)

    start: Gradients = {}
    with recording(create_graph):
        for output, given in zip(outputs, seeds, strict=True):
            if output in wanted:
                seed = _seed(output, given, create_graph)
                start[output] = start[output] + seed if output in start else seed
        read = _as_operand if create_graph else value_of
        order = [node for node in order if node in wanted]
        found = quiet().run(sweep, order, start, read, wanted, run_hooks)

    values = {node: g._value if isinstance(g, Tensor) else g for node, g in found.items()}
    for output in outputs if warn else ():
        nonfinite.warn_if_any(output, [node for node in inputs if node in found], values)
    results = [found.get(node) for node in inputs]
    return [
        Tensor._of(g._current() if isinstance(g, Tensor) else Node(_or_zeros(g, node)))
        for g, node in zip(results, inputs, strict=True)
    ]


def _or_zeros(g: Array, node: Node) -> Array:
    return np.zeros(node.value.shape, node.value.dtype) if g is None else g


def _seed(output: Node, given: Array, create_graph: bool) -> Array:
    if create_graph and isinstance(given, Tensor) and given.shape == output.value.shape:
        return given.astype(output.value.dtype, copy=False)
    value = like(output.value, given._value if isinstance(given, Tensor) else given, "the vector")
    seed = Node(value)
    seed.hint = "seed"
    return Tensor._of(seed) if create_graph else value


def gradients(y: Tensor, xs: Tensor | Sequence[Tensor], create_graph: bool = False) -> list[Tensor]:
    """Differentiate the scalar `y` with respect to each of `xs`, leaving `.grad` alone.

    With `create_graph`, the results can be differentiated again.

    >>> x = tn.Tensor(2.0, requires_grad=True)
    >>> (slope,) = tn.gradients(x**3, [x], create_graph=True)
    >>> (curvature,) = tn.gradients(slope, [x])
    >>> slope.item(), curvature.item()
    (12.0, 12.0)
    """
    tensors = [xs] if isinstance(xs, Tensor) else list(xs)
    if not all(isinstance(x, Tensor) and x.requires_grad for x in tensors):
        raise ValueError("gradients needs Tensors with requires_grad=True to differentiate by")
    if not isinstance(y, Tensor):
        raise TypeError(f"gradients needs a Tensor to differentiate, not {type(y).__name__}")
    check_scalar(y, "gradients")
    root = y._current()
    if root.under_no_grad:
        raise RuntimeError("gradients cannot differentiate a result computed under no_grad")

    # A leaf may have changed since the forward pass, which recorded its earlier nodes.
    versions: dict[Any, list[Node]] = {x: [x._node] for x in tensors}
    order = ancestors([root]) if any(x.is_leaf for x in tensors) else []
    for node in order:
        if node.owner and (x := node.owner()) in versions and node not in versions[x]:
            versions[x].append(node)
    inputs = [node for nodes in versions.values() for node in nodes]
    found = pull_back([root], [np.ones(y.shape)], inputs, create_graph=create_graph)
    if order and not create_graph:  # so that kept losses are released here too
        this_pass = Pass(order)
        for x in filter(lambda x: x.is_leaf, tensors):
            x._passes = this_pass.follow(x._passes, x._current())
    by_node = dict(zip(inputs, found, strict=True))
    with recording(create_graph):
        return [functools.reduce(add, [by_node[node] for node in versions[x]]) for x in tensors]


def check_scalar(y: Any, caller: str) -> None:
    """Refuse a result that has no single gradient."""
    if not isinstance(y, Tensor) or y.size != 1:
        found = f"shape {y.shape}" if isinstance(y, Tensor) else f"a {type(y).__name__}"
        raise ValueError(
            f"{caller} needs a scalar result, but got {found}. Reduce it with .sum() or .mean(), "
            "or use tn.jacobian."
        )
