"""Trace a NaN or an infinity to the op that first made it, from what the graph has kept."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tinygrad_nn.engine.mistakes import name_of
from tinygrad_nn.engine.node import Node
from tinygrad_nn.engine.sweep import Gradients, fitted
from tinygrad_nn.ops import elementwise
from tinygrad_nn.ops.index import INDEX
from tinygrad_nn.ops.logic import all_finite
from tinygrad_nn.ops.op import Array, plain
from tinygrad_nn.ops.probing import quiet
from tinygrad_nn.origin import line_of, warn_user

Element = tuple[int, ...]


class NonFiniteWarning(RuntimeWarning):
    """Backward met a NaN or an infinity, in the loss or in a leaf's gradient.

    >>> import warnings
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     tn.sqrt(tn.Tensor(0.0, requires_grad=True)).backward()
    >>> caught[0].category is tn.NonFiniteWarning
    True
    """


class Fault(NamedTuple):
    """Where a NaN or an infinity began, in the forward pass or in the backward one."""

    node: Node
    element: Element
    value: float
    in_backward: bool

    def __str__(self) -> str:
        node, op = self.node, self.node.op
        where = f" at element {list(self.element)}" if self.element else ""
        if op is None or not node.parents:
            text = f"the input {name_of(node) or 'array'} already holds {self.value}{where}"
        elif self.in_backward:
            text = f"the derivative of {op.name}({self._operands()}) gives {self.value}{where}"
        else:
            text = f"{op.name}({self._operands()}) gives {self.value}{where}"
        if op is None and self.in_backward:
            text = f"the gradient given to backward, or by a hook, holds {self.value}{where}"
        line = f"\n  at {line_of(node.position)}" if node.position else ""
        advice = _advice(self)
        return text + line + (f"\n  {advice}" if advice else "")

    def _operands(self) -> str:
        def describe(parent: Node) -> str:
            value = np.asarray(plain(parent.value))
            if _is_elementwise(self.node) or not value.ndim:
                return f"{value[_element_in(value, self.element)]:.6g}"
            span = f", from {value.min():.3g} to {value.max():.3g}" if value.size else ""
            return f"{name_of(parent) or 'an array'} of shape {value.shape}{span}"

        return ", ".join(map(describe, self.node.parents[:4]))


def warn_if_any(root: Node, leaves: Sequence[Node], gradients: Gradients) -> None:
    """Warn if the loss or a leaf's gradient is not finite, and say where that began."""
    if not all_finite(root.value):
        warn_user(f"the loss is not finite: {forward_fault(root, gradients)}", NonFiniteWarning)
        return
    for leaf in leaves:
        if not all_finite(gradients[leaf]):
            name, fault = name_of(leaf) or "an input", backward_fault(leaf, gradients)
            warn_user(f"the gradient of {name} is not finite: {fault}", NonFiniteWarning)
            return


def _is_elementwise(node: Node) -> bool:
    return node.op is not None and node.op.elementwise


def _bad(value: Array) -> Array:
    return ~np.isfinite(plain(value))


def _first(mask: Array) -> Element:
    return tuple(int(i) for i in np.unravel_index(np.argmax(mask), np.shape(mask)))


def _element_in(value: Array, element: Element) -> Element:
    """Find the element of an operand that broadcasting put at `element` of the result."""
    shape = np.shape(value)
    tail = element[len(element) - len(shape) :]
    return tuple(i if length > 1 else 0 for i, length in zip(tail, shape, strict=True))


def _at(value: Array, element: Element) -> float:
    return float(np.asarray(plain(value))[_element_in(value, element)])


def forward_fault(node: Node, gradients: Gradients, element: Element | None = None) -> Fault:
    """Follow a value that is not finite upstream, to a node whose inputs were still finite."""
    element = _first(_bad(node.value)) if element is None else element
    while source := _source(node, element, gradients):
        node, element = source
    return Fault(node, element, _at(node.value, element), in_backward=False)


def _source(node: Node, element: Element, gradients: Gradients) -> tuple[Node, Element] | None:
    parents = node.parents
    if parents and node.op is elementwise.where:
        parents = [parents[1 if _at(parents[0].value, element) else 2]]
    if _is_elementwise(node):
        bad = [p for p in parents if not np.isfinite(_at(p.value, element))]
        return (bad[0], _element_in(bad[0].value, element)) if bad else None
    if parents and node.op is INDEX:
        x, *arrays = (plain(parent.value) for parent in parents)
        place = INDEX(np.arange(x.size).reshape(x.shape), *arrays, **node.settings)[element]
        return parents[0], tuple(int(i) for i in np.unravel_index(place, x.shape))
    for parent in parents:
        if (mask := _bad(parent.value)).any():
            # Prefer an element that mattered to one that was masked out anyway.
            used = mask & (plain(gradients.get(parent, 1)) != 0)
            return parent, _first(used if used.any() else mask)
    return None


def backward_fault(node: Node, gradients: Gradients) -> Fault:
    """Follow a gradient that is not finite downstream, to the rule that first returned one."""
    uses: dict[Node, list[tuple[Node, int]]] = {}
    for user in gradients:
        for position, parent in enumerate(user.parents):
            if user.op and parent.requires_grad and user.op.has_rule(position):
                uses.setdefault(parent, []).append((user, position))

    while found := quiet().run(_bad_use, uses.get(node, []), gradients):
        node, element, value = found
        g = gradients[node]
        if np.isfinite(_at(g, element)) if _is_elementwise(node) else all_finite(plain(g)):
            if source := _source(node, element, gradients) if _is_elementwise(node) else None:
                return forward_fault(source[0], gradients, source[1])
            for parent in () if _is_elementwise(node) else node.parents:
                if not all_finite(plain(parent.value)):
                    return forward_fault(parent, gradients)
            return Fault(node, element, value, in_backward=True)
    element = _first(_bad(gradients[node]))
    return Fault(
        Node(node.value, position=node.position), element, _at(gradients[node], element), True
    )


def _bad_use(
    uses: list[tuple[Node, int]], gradients: Gradients
) -> tuple[Node, Element, float] | None:
    """Find a use whose share of the gradient is not finite."""
    for user, position in uses:
        assert user.op is not None
        g, inputs = plain(gradients[user]), [plain(parent.value) for parent in user.parents]
        part = user.op.pull(position, g, plain(user.value), inputs, user.settings)
        if not all_finite(fitted(part, g, user, position)):
            mask = _bad(part) & (g != 0) if user.op.elementwise else _bad(part)
            return user, _first(mask), _at(part, _first(mask))
    return None


def _upstream_ops(node: Node) -> set[str]:
    """Name the ops up to four steps before a node."""
    layer, names = list(node.parents), set()
    for _ in range(4):
        names |= {each.op.name for each in layer if each.op}
        layer = [parent for each in layer for parent in each.parents[:2]]
    return names


def _advice(fault: Fault) -> str:
    node = fault.node
    if node.op is None or not node.parents:
        return ""
    name, before = node.op.name, _upstream_ops(node)
    operand = _at(node.parents[0].value, fault.element) if node.op.elementwise else np.nan
    if name.startswith("log") and operand < 0 and name != "log1p":
        return "The logarithm needs a positive number."
    written_out = {"exp", "add", "divide"} <= before and "sum" not in before  # 1 / (1 + exp(-z))
    if name.startswith("log") and ("sigmoid" in before or written_out):
        return (
            "A sigmoid rounded to 0 or 1. Use tn.log_sigmoid(z) for log(σ(z)) and "
            "tn.log_sigmoid(-z) for log(1 − σ(z)), or nn.binary_cross_entropy on the logits."
        )
    if name.startswith("log") and before & {"softmax", "exp"}:
        return "Use tn.log_softmax or tn.logsumexp, or nn.cross_entropy on the logits."
    if name == "exp":
        return "It overflowed. tn.softmax, tn.logsumexp, tn.sigmoid and tn.softplus do not."
    if name in ("sqrt", "power") and operand == 0:
        return "The slope at 0 is infinite. Add a small number first, or use np.linalg.norm."
    if name in ("sqrt", "power") and operand < 0:
        return "A negative number has no real root."
    return (
        "The divisor is 0."
        if name == "divide" and not _at(node.parents[1].value, fault.element)
        else ""
    )
