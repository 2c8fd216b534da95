"""A snapshot is a graph with its names, values and gradients, for diagrams and explanations."""

from collections import Counter
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Literal

import numpy as np

from tinygrad_nn.engine.node import Node, ancestors
from tinygrad_nn.engine.sweep import Gradients, sweep
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.graph.naming import find_names
from tinygrad_nn.ops.losses import ONE_HOT
from tinygrad_nn.ops.neural import SOFTMAX
from tinygrad_nn.ops.op import Array, Op, plain
from tinygrad_nn.ops.probing import quiet

Role = Literal["number", "data", "parameter", "result"]


@dataclass(eq=False, slots=True)
class Entry:
    """One node of a snapshot."""

    index: int
    node: Node
    inputs: list["Entry"] = field(repr=False)
    given_name: str | None  # what the user calls it; several entries may share one
    name: str = ""  # unique in the snapshot, except that a number is named by its value
    grad: Array = None
    users: list[int] = field(default_factory=list)  # the index of each entry that uses it

    @property
    def op(self) -> Op | None:
        """The op that made it from `inputs`, or None if it has none."""
        return self.node.op if self.inputs else None

    @property
    def value(self) -> Array:
        """The value that the forward pass saw. Never write into it."""
        return plain(self.node.value)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the value."""
        return np.shape(self.value)

    @property
    def role(self) -> Role:
        """Whether it is a literal number, data, a leaf with a gradient, or an op's result."""
        if self.inputs:
            return "result"
        if self.node.requires_grad:
            return "parameter"
        return "number" if is_number(self.node) else "data"


@dataclass
class Snapshot:
    """The entries in the order that they were computed, and those that were asked for."""

    entries: list[Entry]
    outputs: list[Entry]
    gradients: Gradients  # of the first output, by node; empty if none were asked for

    def find(self, wanted: Tensor | str) -> list[Entry]:
        """Find a tensor or a name. A loop, or a parameter that changed, may give several."""
        if isinstance(wanted, str):
            found = [e for e in self.entries if wanted in (e.name, e.given_name)]
        elif isinstance(wanted, Tensor):
            found = [
                e
                for e in self.entries
                if e.node is wanted._node or (e.node.owner and e.node.owner() is wanted)
            ]
        else:
            raise TypeError(f"expected a Tensor or its name, not {type(wanted).__name__}")
        if not found:
            leaves = [e.name for e in self.entries if e.role in ("parameter", "data")]
            what = repr(wanted) if isinstance(wanted, str) else "that tensor"
            raise ValueError(
                f"{what} is not in this graph, whose leaves are {', '.join(leaves[:12])}"
                + (" and more" if leaves[12:] else "")
            )
        return found


def is_number(node: Node) -> bool:
    """Tell whether a node holds a literal Python number, rather than an array."""
    return type(node.value) in (int, float, bool)


def snapshot(outputs: Sequence[Tensor], *, gradients: bool) -> Snapshot:
    """Capture the graph behind `outputs`.

    The gradients are those of the first output alone. They come from a sweep of their own,
    which runs no hooks and leaves every `.grad` as it is.
    """
    roots = [output._current() if output.is_leaf else output._node for output in outputs]
    # Equal numbers share a node, but each use of one gets an entry, just before its user.
    order = [node for node in ancestors(roots, constants=True) if not is_number(node)]
    names, found = find_names(order), _gradients(roots[0], order) if gradients else {}
    entries: list[Entry] = []
    entry_of: dict[Node, Entry] = {}
    copies: dict[int, Entry] = {}  # the engine copies an array at each use

    def add(node: Node, inputs: list[Entry]) -> Entry:
        name = None if is_number(node) else names.get(node)
        entries.append(Entry(len(entries), node, inputs, name, grad=found.get(node)))
        for operand in dict.fromkeys(inputs):
            operand.users.append(entries[-1].index)
        return entries[-1]

    for node in order:
        is_array = node.owner and not node.requires_grad and node.position is None
        twin = copies.get(id(node.owner)) if is_array else None
        if twin and _holds_the_same(twin.node, node):
            entry_of[node] = twin
            continue
        entry_of[node] = add(node, [entry_of.get(p) or add(p, []) for p in node.parents])
        if is_array:
            copies[id(node.owner)] = entry_of[node]
    _name_uniquely(entries, entry_of[roots[0]])
    return Snapshot(entries, [entry_of[root] for root in roots], found)


def _holds_the_same(a: Node, b: Node) -> bool:
    x, y = plain(a.value), plain(b.value)
    return bool(x.dtype == y.dtype and np.array_equal(x, y, equal_nan=True))


def _gradients(root: Node, order: list[Node]) -> Gradients:
    if not root.requires_grad:
        return {}
    given = root.differentiated and root.grad is not None and root.value.size != 1
    seed = root.grad if given else np.ones(root.value.shape, root.value.dtype)
    return quiet().run(sweep, order, {root: seed})


def _customary_letter(entry: Entry, *taken: Container[str | None]) -> str | None:
    letters = "YT" if entry.op is ONE_HOT else "P" if entry.op is SOFTMAX else ""
    return next((letter for letter in letters if all(letter not in t for t in taken)), None)


def _name_uniquely(entries: list[Entry], output: Entry) -> None:
    uses = Counter(entry.given_name for entry in entries)
    taken = {name for name, n in uses.items() if n == 1}
    # Formulas show the path 2.weight as weight₂, so no other tensor may become weight_2.
    taken |= {"_".join(name.split(".")[::-1]) for name in uses if name and name[0].isdecimal()}
    recomputed = {entry.given_name for entry in entries if entry.inputs}
    stems = {
        role: next((letter for letter in letters if letter not in uses), letters[0])
        for role, letters in {"data": "xca", "parameter": "wpθ", "result": "tuv"}.items()
    }
    counters: dict[str, Iterator[int]] = {}
    for entry in entries:
        is_loss = entry is output and not entry.shape  # a running total ends with its bare name
        if entry.role == "number":
            entry.name = f"{entry.value:g}"
        elif entry.given_name and (uses[entry.given_name] == 1 or is_loss):
            entry.name = entry.given_name
        elif is_loss and "L" not in uses:
            entry.name = "L"
        elif not entry.given_name and (letter := _customary_letter(entry, taken, uses)):
            entry.name = letter
            taken.add(letter)
        else:
            stem = entry.given_name or stems[entry.role]
            is_initial_state = not entry.inputs and stem in recomputed
            numbers = counters.setdefault(stem, count(0 if is_initial_state else 1))
            entry.name = next(name for n in numbers if (name := f"{stem}_{n}") not in taken)
            taken.add(entry.name)
