"""Choose how much to show, and in which direction, so that a diagram fits a slide.

Sizes are estimated rather than measured, so the DOT does not depend on the installed fonts.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import Literal

from tinygrad_nn.graph.outline import Block, Frame, Outline
from tinygrad_nn.viz.cards import Detail
from tinygrad_nn.viz.numbers import Room

Direction = Literal["LR", "TB", "RL", "BT"]
Style = Literal["cards", "plain"]
Sizes = Sequence[tuple[float, float]]  # the width and height of each block

NODE_GAP, FRAME_MARGIN = 18, 10
_FRAME_TITLE = 26
_WIDTH, _HEIGHT = 1880, 1000  # of 1920×1080 pixels, less the footnote and an allowance for error


@dataclass(frozen=True)
class Layout:
    """One way to draw an outline. A rank is a column, or a row if the graph runs downwards."""

    outline: Outline
    detail: Detail
    room: Room
    direction: Direction = "LR"
    is_packed: bool = False  # with smaller gaps, and no frame around the only model
    strips: int = 1  # a long chain winds back and forth in several

    @property
    def rank_gap(self) -> int:
        """The pixels between two ranks."""
        return 20 if self.is_packed else 29

    @cached_property
    def hides_a_frame(self) -> bool:
        """Whether the outermost frame is left out."""
        outermost = {frame for block in self.outline.blocks for frame in block.frames[:1]}
        return self.is_packed and len(outermost) == 1 and outermost.pop().scope is not None

    def frames(self, n: int) -> tuple[Frame, ...]:
        """List the frames that are drawn around a block, outermost first."""
        return self.outline.blocks[n].frames[self.hides_a_frame :]

    def least_span(self, source: int, target: int) -> int:
        """Count the ranks that an edge must advance."""
        ends = self.outline.blocks[source], self.outline.blocks[target]
        return 2 if self.detail != "shapes" and not self.is_packed and _needs_room(*ends) else 1

    @cached_property
    def ranks(self) -> list[int]:
        """Put each block just before its earliest user, much as Graphviz will."""
        from_end = [0] * len(self.outline.blocks)
        for a, b in reversed(self.outline.links):
            if a < b:
                from_end[a] = max(from_end[a], from_end[b] + self.least_span(a, b))
        count = max(from_end) + 1
        length = math.ceil(count / self.strips)
        places = (divmod(count - 1 - each, length) for each in from_end)
        return [length - 1 - place if strip % 2 else place for strip, place in places]


def _needs_room(start: Block, end: Block) -> bool:
    """Inputs go before a frame and a model's target after it, not above and below it."""
    if end.frames:
        return not start.frames and not start.face.inputs
    if start.frames and start.frames[0].scope:
        return any(
            x.role != "number" and x.grad is None and x.node.scope is None for x in end.face.inputs
        )
    return False


def fitting_layout(
    outline: Outline,
    detail: Detail | None,
    direction: Direction | None,
    sizes: Callable[[Detail, Room], Sizes],
) -> Layout:
    """Choose the richest layout that fits, or else the one that comes nearest."""
    sizes, excesses = cache(sizes), {}
    # Frames would not survive the turns.
    may_turn = direction is None and not any(block.frames for block in outline.blocks)
    for layout in _layouts(outline, detail, may_turn):
        width, height = _extent(layout, sizes(layout.detail, layout.room))
        excesses[layout] = max(width / _WIDTH, height / _HEIGHT)
        if excesses[layout] <= 1:
            break
    best = min(excesses, key=excesses.__getitem__)
    return replace(best, direction=direction or best.direction)


def _layouts(outline: Outline, chosen: Detail | None, may_turn: bool) -> Iterator[Layout]:
    """List the layouts from the best to the smallest. A detail that was chosen is kept."""
    is_whole = len(outline.blocks) == len(outline.block_of)
    # The formulas of a folded graph would speak of tensors that are not in the picture.
    richest = chosen or ("formulas" if is_whole or len(outline.blocks) <= 4 else "gradients")
    if richest != "shapes":
        if len(outline.block_of) <= 10:
            yield Layout(outline, richest, "ample")
        yield Layout(outline, richest, "enough")
        details: list[Detail] = [richest] if chosen else [richest, "gradients"]
        rooms: list[Room] = ["tight"] if chosen else ["tight", "least"]
        for room, detail in product(rooms, details):
            yield from (Layout(outline, detail, room, is_packed=packed) for packed in (False, True))
            if may_turn:
                yield from (Layout(outline, detail, room, strips=n) for n in (2, 3))
        if chosen:
            return
    directions: list[Direction] = ["LR", "TB"]
    for is_packed, direction in product((False, True), directions):
        yield Layout(outline, "shapes", "enough", direction, is_packed)
    yield Layout(outline, "shapes", "tight", is_packed=True)
    if may_turn:
        for strips, direction in product(range(2, 7), directions):
            yield Layout(outline, "shapes", "enough", direction, strips=strips)


def total_edge_length(outline: Outline) -> int:
    """Count the ranks that edges pass through, which is what makes a layout slow."""
    rank = Layout(outline, "shapes", "enough").ranks
    return sum(abs(rank[source] - rank[target]) for source, target in outline.links)


def _extent(layout: Layout, sizes: Sizes) -> tuple[float, float]:
    """Estimate the picture's width and height."""
    is_across = layout.direction == "LR"
    lengths, breadths = zip(*(size if is_across else size[::-1] for size in sizes), strict=True)
    outline, rank = layout.outline, layout.ranks
    thickness: dict[int, float] = defaultdict(float)
    for place, length in zip(rank, lengths, strict=True):
        thickness[place] = max(thickness[place], length + layout.rank_gap)
    frames = {frame for n in range(len(rank)) for frame in layout.frames(n)}
    length = sum(thickness.values()) + len(frames) * (FRAME_MARGIN + _FRAME_TITLE * (not is_across))
    length += 100 * is_across * any(source >= target for source, target in outline.links)

    def breadth(members: Sequence[int], level: int) -> float:
        """Stack up each rank. A frame is as broad in all of its ranks as in its broadest."""
        stacks: dict[int, float] = defaultdict(float)
        framed: dict[Frame, list[int]] = defaultdict(list)
        for n in members:
            if inner := layout.frames(n)[level:]:
                framed[inner[0]].append(n)
            else:
                stacks[rank[n]] += breadths[n] + NODE_GAP
        for inside in framed.values():
            whole = breadth(inside, level + 1) + 2 * FRAME_MARGIN + _FRAME_TITLE * is_across
            for place in range(min(rank[n] for n in inside), max(rank[n] for n in inside) + 1):
                stacks[place] += whole
        return max(stacks.values())

    passing = Counter(r for a, b in outline.links for r in range(*sorted((rank[a], rank[b]))))
    across = breadth(range(len(rank)), 0) + NODE_GAP * max(passing.values(), default=0)
    return (length, across) if is_across else (across, length)
