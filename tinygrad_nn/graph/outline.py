"""An outline is what a diagram shows of a graph: few blocks, each standing for some entries."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Literal

from tinygrad_nn.engine.mode import Scope
from tinygrad_nn.graph.naming import scopes_of
from tinygrad_nn.graph.repeats import Folder, Item
from tinygrad_nn.graph.snapshot import Entry, Snapshot
from tinygrad_nn.nn.module import Buffer, Parameter

SMALL = 30  # a graph with at most this many tensors is never folded
_GOAL = 25  # blocks, once it is folded
_TOLERATED = 60  # beyond this many blocks, the middle is summarised
_KEPT_AT_EACH_END = 5
_DEEPEST = 12  # modules nested deeper stay closed


@dataclass(eq=False)
class Frame:
    """A box around the blocks of a module call, or around the body of a loop."""

    scope: Scope | None  # None for a loop
    counts: Sequence[int] = ()  # of a loop's passes, each time that it ran


@dataclass(eq=False)
class Block:
    """A tensor, a closed module or a summary, with all its copies in the passes of a loop."""

    kind: Literal["tensor", "module", "summary"]
    copies: list[list[Entry]]
    frames: tuple[Frame, ...] = ()  # outermost first
    scope: Scope | None = None  # of a module
    inner_leaves: list[Entry] = field(default_factory=list)  # such as a module's parameters

    @property
    def face(self) -> Entry:
        """The entry that is shown: the last result of the last pass."""
        return self.copies[-1][-1]

    @property
    def entries(self) -> list[Entry]:
        """All the entries that the block stands for."""
        return [*self.inner_leaves, *(entry for copy in self.copies for entry in copy)]


class Outline:
    """The blocks, leaves first, and the links between them. Literal numbers get no block."""

    def __init__(self, blocks: list[Block]) -> None:
        self.blocks = blocks
        self.block_of = {entry.index: n for n, b in enumerate(blocks) for entry in b.entries}
        """The place in `blocks` for each `Entry.index`."""
        self.links = sorted({link for n in range(len(blocks)) for link in self._links_into(n)})
        """Pairs of places in `blocks`. One that points backwards leads to a loop's next pass."""

    def _links_into(self, target: int) -> Iterator[tuple[int, int]]:
        for copy in self.blocks[target].copies:
            inside = range(copy[0].index, copy[-1].index + 1)
            for entry in copy:
                for operand in entry.inputs:
                    source = self.block_of.get(operand.index)
                    is_carried = operand.inputs and operand.index not in inside
                    if source is not None and (source != target or is_carried):
                        yield source, target

    def fits(self, blocks: int) -> bool:
        """Tell whether there are at most this many blocks, and no thicket of links."""
        return len(self.blocks) <= blocks and len(self.links) <= 2.5 * blocks


def outline(graph: Snapshot, *, depth: int | None = None, fold: bool = True) -> Outline:
    """Outline a graph, hiding no more than it takes to make it readable.

    `depth` is how many levels of modules to open. Left out, it is as many as fit.
    """
    results = [entry for entry in graph.entries if entry.inputs]
    leaves = [entry for entry in graph.entries if entry.role in ("data", "parameter")]
    scopes = {entry: scopes_of(entry.node, _DEEPEST + 1) for entry in results}
    deepest = min(_DEEPEST, max(map(len, scopes.values()), default=0))
    # Closing the only module would leave one block, which says less than a summary does.
    shallowest = int(len({id(each[0]) for each in scopes.values() if each}) == 1)
    depths = [*range(deepest, shallowest - 1, -1)] if depth is None else [min(depth, deepest)]

    def attempt(level: int, saving: int | None, by_position: bool = True) -> Outline:
        items = Folder(scopes, level, saving, by_position).arrange(results)
        blocks = list(_blocks([items], ()))
        return Outline(_with_leaves(blocks, leaves, graph, merge=saving is not None))

    if len(results) + len(leaves) <= SMALL or not fold:
        return attempt(depths[0], None)
    tried = []
    # Long loops first. Then shorter ones, and last, code that was repeated by hand.
    for saving, by_position in ((12, True), (4, True), (4, False)):
        for level in depths:
            tried.append(attempt(level, saving, by_position))
            if tried[-1].fits(_GOAL):
                return tried[-1]
    smallest = min(tried, key=lambda each: len(each.blocks))
    if not smallest.fits(_TOLERATED):
        return _summarised(min(tried[: len(depths)], key=lambda each: len(each.blocks)), graph)
    # A fold that gains little is not worth what it hides.
    most = min(_TOLERATED, len(smallest.blocks) * 4 // 3)
    return next((each for each in tried if each.fits(most)), smallest)


def loop_states(graph: Snapshot) -> list[list[Entry]]:
    """List what each of the longest loops hands from pass to pass, such as a hidden state."""
    results = [entry for entry in graph.entries if entry.inputs]
    items = Folder({entry: [] for entry in results}, 0, least_saving=2).arrange(results)
    folded = Outline(list(_blocks([items], ())))
    carried = [folded.blocks[n] for n in sorted({a for a, b in folded.links if a >= b})]
    most = max((len(block.copies) for block in carried), default=0)
    longest = [block for block in carried if len(block.copies) >= most - 1]
    return [[copy[-1] for copy in block.copies] for block in longest]


def _blocks(passes: list[list[Item]], frames: tuple[Frame, ...]) -> Iterator[Block]:
    """Make one block of each op's copies. This recurses on nesting, not on graph depth."""
    for copies in zip(*passes, strict=True):
        last = copies[-1]
        if last.passes:
            counts = [len(item.passes) for item in copies] if last.kind == "loop" else ()
            inner = [each for item in copies for each in item.passes]
            yield from _blocks(inner, (*frames, Frame(last.scope, counts)))
        else:
            entries = [list(item.entries) for item in copies]
            yield Block("module" if last.scope else "tensor", entries, frames, last.scope)


def _with_leaves(
    blocks: list[Block], leaves: list[Entry], graph: Snapshot, *, merge: bool
) -> list[Block]:
    """Add the leaves. With `merge`, those that play the same part in each pass share a block."""
    parts: dict[Entry, set[tuple[Block, int, int]]] = {leaf: set() for leaf in leaves}
    for block in blocks:
        for copy in block.copies:
            for step, entry in enumerate(copy):
                is_list = len(entry.inputs) > 4  # the operands of a long stack are all alike
                for place, operand in enumerate(entry.inputs):
                    if operand in parts:
                        parts[operand].add((block, step, 0 if is_list else place))

    alike: dict[Hashable, Block] = {}
    outputs = set(graph.outputs)
    for leaf, part in parts.items():
        users = {block for block, _, _ in part}
        host = next(iter(users)) if len(users) == 1 and leaf not in outputs else None
        if host and host.kind == "module" and _is_internal(leaf, part):
            host.inner_leaves.append(leaf)
        else:
            key = (leaf.role, frozenset(part)) if merge else leaf
            alike.setdefault(key, Block("tensor", [])).copies.append([leaf])
    for block in alike.values():
        block.frames = _frames_of_leaf(block, [user for user, _, _ in parts[block.face]])
    return [*alike.values(), *blocks]


def _belongs_to_a_module(leaf: Entry) -> bool:
    owner = leaf.node.owner and leaf.node.owner()
    return leaf.node.hint is not None or isinstance(owner, Parameter | Buffer)


def _is_internal(leaf: Entry, part: set[tuple[Block, int, int]]) -> bool:
    """Tell a module's own tensors, such as weights and masks, from the input that it was given."""
    is_first_operand = any(step == place == 0 for _, step, place in part)
    is_anonymous = leaf.role == "data" and not leaf.given_name
    return _belongs_to_a_module(leaf) or (is_anonymous and not is_first_operand)


def _frames_of_leaf(leaf: Block, users: list[Block]) -> tuple[Frame, ...]:
    """Put a leaf in its module, and in a loop only if each pass has a leaf of its own."""
    levels = zip(*(user.frames for user in users), strict=False)
    shared = [level[0] for level in takewhile(lambda level: len(set(level)) == 1, levels)]
    frames = tuple(takewhile(lambda frame: sum(frame.counts) <= len(leaf.copies), shared))
    return frames if len(leaf.copies) > 1 or _belongs_to_a_module(leaf.face) else ()


def _summarised(large: Outline, graph: Snapshot) -> Outline:
    """Keep how the computation starts and how it ends, and make one block of all the rest."""
    results = [block for block in large.blocks if block.face.inputs]
    head = results[:_KEPT_AT_EACH_END]
    middle = results[_KEPT_AT_EACH_END:-_KEPT_AT_EACH_END]
    tail = results[len(head) + len(middle) :]
    ends = {*head, *tail}
    feeding = {large.blocks[a] for a, b in large.links if large.blocks[b] in ends}
    leaves = [block for block in large.blocks if not block.face.inputs]
    shown = [block for block in leaves if block in feeding or len(leaves) <= 6][:8]

    def merged(blocks: list[Block]) -> list[Block]:
        indices = sorted(entry.index for block in blocks for entry in block.entries)
        entries = [graph.entries[index] for index in indices]
        return [Block("summary", [entries])] if len(blocks) > 1 else blocks

    hidden = merged([block for block in leaves if block not in shown])
    return Outline([*shown, *hidden, *head, *merged(middle), *tail])
