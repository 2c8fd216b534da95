"""Choose how much to show, and in which direction, so that a diagram suits a slide.

Sizes are estimated rather than measured, so the DOT does not depend on the installed fonts.
"""

from collections import defaultdict
from typing import Literal

from tinygrad_nn.graph.outline import Block, Outline
from tinygrad_nn.viz.cards import Detail
from tinygrad_nn.viz.numbers import fits

Direction = Literal["LR", "TB", "RL", "BT"]
Style = Literal["cards", "plain"]

_WIDTH, _HEIGHT = 2200, 1250  # a slide of 1920×1080 pixels, with text shrunk a little
_ALWAYS_IN_FULL = 16  # cards


def fitting_detail(outline: Outline) -> Detail:
    """Choose the richest level that stays readable."""
    count = len(outline.blocks)
    is_whole = count == len(outline.block_of)
    if count > _ALWAYS_IN_FULL or not is_whole:
        sizes = [[*map(_size_with_numbers, column)] for column in _columns(outline)]
        width = sum(max(w for w, _ in column) for column in sizes)
        height = max(sum(h for _, h in column) for column in sizes)
        if width > _WIDTH or height > _HEIGHT:
            return "shapes"
    # The formulas of a folded graph would speak of tensors that are not in the picture.
    return "formulas" if is_whole or count <= 4 else "gradients"


def fitting_direction(outline: Outline, detail: Detail, style: Style) -> Direction:
    """Go left to right, unless that makes a long thin strip of low nodes."""
    if style == "cards" and detail != "shapes":
        return "LR"
    columns = _columns(outline)
    length, breadth = len(columns), max(map(len, columns))
    node_width = 230 if style == "cards" else 135

    def excess(across: int, down: int) -> float:
        return max(1, across * node_width / _WIDTH, down * 80 / _HEIGHT)

    return "LR" if excess(length, breadth) <= excess(breadth, length) else "TB"


def has_room_for_corners(outline: Outline) -> bool:
    """Tell whether large arrays can show a few of their numbers as well as statistics."""
    is_small = len(outline.block_of) <= 10
    return is_small and all(len(column) <= 2 for column in _columns(outline))


def total_edge_length(outline: Outline) -> int:
    """Count the columns that edges pass through, which is what makes a layout slow."""
    places = _column_numbers(outline)
    return sum(abs(places[source] - places[target]) for source, target in outline.links)


def _column_numbers(outline: Outline) -> list[int]:
    """Put each block just before its earliest user, much as Graphviz will. The last column is 0."""
    from_end = [0] * len(outline.blocks)
    for source, target in reversed(outline.links):
        if source < target:
            from_end[source] = max(from_end[source], from_end[target] + 1)
    return from_end


def _columns(outline: Outline) -> list[list[Block]]:
    columns = defaultdict(list)
    for block, column in zip(outline.blocks, _column_numbers(outline), strict=True):
        columns[column].append(block)
    return list(columns.values())


def _size_with_numbers(block: Block) -> tuple[int, int]:
    face = block.face
    columns = (1, *face.shape)[-1] or 1
    rows, columns = (face.value.size // columns, columns) if fits(face.shape) else (2, 3)
    table_height = 22 * rows + 10
    height = 65 + table_height + (table_height + 25) * (face.grad is not None)
    return (max(170, 60 * columns + 40), height) if block.kind == "tensor" else (290, height + 80)
