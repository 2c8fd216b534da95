"""A node is one value in the graph, with the op and the parents that made it."""

import itertools
import weakref
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any

from tinygrad_nn.engine.mode import Scope
from tinygrad_nn.ops.op import NO_SETTINGS, Array, Op, Settings
from tinygrad_nn.origin import Position

_numbers = itertools.count()


class Node:
    """A value never changes once it is in a node. A Tensor that changes gets a new node.

    That is why backward differentiates the forward pass that ran, whatever happened since.
    Nodes point only to their parents, so a graph has no cycles and is freed when dropped.
    """

    __slots__ = (
        *("value", "requires_grad", "position", "op", "parents", "settings", "scope", "grad"),
        *("number", "owner", "name", "hint", "hooks", "released", "__dict__", "__weakref__"),
    )

    # What few nodes have. These defaults cost nothing when a node is made.
    differentiated = False  # backward was called on it
    under_no_grad = False
    history_bytes = 0
    forgotten: "frozenset[weakref.ref[Any]] | None" = None  # leaves behind a dropped history
    cut: tuple[Op | None, Position | None, bool] | None = None  # and where it lost their gradient

    def __init__(
        self,
        value: Array,
        requires_grad: bool = False,
        position: Position | None = None,
        op: Op | None = None,
        parents: Sequence["Node"] = (),
        settings: Settings = NO_SETTINGS,
        scope: Scope | None = None,
    ) -> None:
        self.value = value
        self.requires_grad = requires_grad
        self.position = position
        self.op = op
        self.parents = parents
        self.settings = settings
        self.scope = scope
        self.grad: Array = None  # of a result, from the latest backward pass
        self.owner: weakref.ref[Any] | None = None  # the Tensor or array that a leaf came from
        self.name: str | None = None  # given by the user
        self.hint: str | None = None  # suggested by a layer, in case the user gives no name
        self.hooks: Sequence[Callable[[Any], Any]] = ()
        self.released = False  # whether its parents were let go: see `memory`
        # A node is made after its parents, so sorting by number sorts the graph.
        self.number = next(_numbers)


def passes_gradient(op: Op, parents: Sequence[Node]) -> bool:
    """Tell whether the op has a rule for some parent that requires a gradient."""
    for position, parent in enumerate(parents):  # any() is slower
        if parent.requires_grad and op.has_rule(position):
            return True
    return False


def ancestors(roots: Iterable[Node], *, constants: bool = False, since: int = 0) -> list[Node]:
    """List the roots and what their gradients flow to, with parents before children.

    `constants` includes nodes that need no gradient, and `since` leaves out older nodes.
    """
    seen = {*roots}
    found = [*seen]
    for node in found:  # the list grows as we go, so a deep graph needs no recursion
        if node.released:
            raise RuntimeError(
                "this graph was released to save memory: it was differentiated, its parameters "
                "changed, and backward ran again. Run the forward pass anew. To carry a value "
                "from step to step, such as a hidden state, keep value.detach()."
            )
        for parent in node.parents:
            wanted = parent.requires_grad or constants
            if wanted and parent not in seen and parent.number >= since:
                seen.add(parent)
                found.append(parent)
    found.sort(key=_by_number)
    return found


_by_number = attrgetter("number")
