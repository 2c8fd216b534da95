"""Keep graphs for as long as they can be drawn and explained, but do not let them pile up.

Both rules work by taking a node's parents away. The node keeps its value, and what nobody
else holds is then freed.
"""

import weakref
from collections import deque
from typing import Any

import numpy as np

from tinygrad_nn.engine.mode import mode
from tinygrad_nn.engine.node import Node
from tinygrad_nn.ops.logic import detach

_HISTORY_BYTES = 1 << 19
_SHORT_HISTORY_BYTES = 1 << 15  # for what people collect in lists, such as validation losses
_NODE_BYTES = 1 << 8  # counted for each node, so that a long history of scalars ends too
_MOST_NEARBY = 256
_RECENT_PASSES = 8

# Once it has freed a block this large, glibc keeps freed memory for reuse. Otherwise it hands
# each step's arrays back to the system, and the next step pays for fresh pages.
np.empty(31 << 20, np.uint8)


def _bytes(node: Node) -> int:
    return _NODE_BYTES + int(getattr(node.value, "nbytes", 0))


def _nearby(node: Node) -> list[Node]:
    """List a node and its ancestors, or the nearest of them if there are many."""
    found, seen = [node], {node}
    for each in found:
        if len(found) > _MOST_NEARBY:
            break
        for parent in each.parents:
            if parent not in seen:
                seen.add(parent)
                found.append(parent)
    return found


def _cuts_gradient(node: Node) -> bool:
    return not node.requires_grad and any(parent.requires_grad for parent in node.parents)


def limit_history(node: Node) -> None:
    """Let a result that needs no gradient remember how it was made only while that is small."""
    total, cuts_a_graph = 0, False
    for parent in node.parents:
        cuts_a_graph = cuts_a_graph or parent.requires_grad
        if parent.requires_grad and parent.parents:
            total += sum(map(_bytes, _nearby(parent)))
        else:
            total += _bytes(parent) + parent.history_bytes
    if not mode.recording:
        node.under_no_grad = True
    # A mask such as `x > 0` is part of the computation that is being recorded.
    is_recorded = mode.recording and node.op is not detach
    limit = _HISTORY_BYTES if is_recorded and node.value.shape else _SHORT_HISTORY_BYTES
    if total <= limit or (cuts_a_graph and is_recorded):
        node.history_bytes = total
        return
    owners: set[weakref.ref[Any]] = set()
    for ancestor in _nearby(node):
        owners.update(ancestor.forgotten or ())
        if ancestor.cut:
            node.cut = ancestor.cut
        elif _cuts_gradient(ancestor) and (
            not node.cut or ancestor.op is detach or ancestor.under_no_grad
        ):
            node.cut = ancestor.op, ancestor.position, ancestor.under_no_grad
        if ancestor.requires_grad and ancestor.owner and ancestor.owner() is not None:
            owners.add(ancestor.owner)
    node.forgotten, node.parents = frozenset(o for o in owners if o() is not None), ()


Passes = tuple[int, list["Pass"]]
"""The number of a leaf's node, and the backward passes that reached it at that value."""


class Pass:
    """A backward pass. Its graph is released once a later pass finds its parameters changed."""

    def __init__(self, order: list[Node]) -> None:
        self._nodes = [*map(weakref.ref, order)]
        # A parameter that was replaced, not changed, gets no later pass to notice.
        _recent.append(self)
        if len(_recent) > _RECENT_PASSES:
            _recent.popleft()._release_if_orphaned(self)

    def follow(self, earlier: Passes | None, now: Node) -> Passes:
        """Note that this pass reached a leaf whose value is `now`, after `earlier` ones."""
        if earlier is not None:
            number, passes = earlier
            if number == now.number:
                if len(passes) % 64 == 0:
                    passes[-64:] = [each for each in passes[-64:] if each._results()]
                passes.append(self)
                return earlier
            for each in passes:
                if each._nodes and each is not self:
                    each._release(self)
        return now.number, [self]

    def _results(self) -> list[Node]:
        """List the nodes that are still held and still have parents, oldest first."""
        return [node for ref in self._nodes if (node := ref()) and node.parents]

    def _release(self, in_use: "Pass") -> None:
        results, self._nodes = self._results(), []
        if not results:
            return
        kept = {ref() for ref in in_use._nodes}
        outdated: set[Node] = set()
        for node in results:
            if any(p in outdated or p.released or _has_changed(p) for p in node.parents):
                outdated.add(node)
        for node in outdated - kept:
            node.parents, node.grad, node.released = (), None, True

    def _release_if_orphaned(self, in_use: "Pass") -> None:
        if self._nodes and (results := self._results()):
            parents = {parent for node in results for parent in node.parents}
            is_large = sum(_bytes(node) - _NODE_BYTES for node in parents) > 1 << 15
            if is_large and any(p.requires_grad and p.owner and p.owner() is None for p in parents):
                self._release(in_use)


_recent: deque[Pass] = deque()


def _has_changed(node: Node) -> bool:
    if node.owner is None or not node.requires_grad:
        return False
    tensor = node.owner()
    return tensor is None or tensor._current() is not node
