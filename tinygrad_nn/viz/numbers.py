"""An array as a table in a diagram: all its numbers if they fit, and a summary if not."""

from typing import Literal

import numpy as np

from tinygrad_nn.graph.display import cells, statistics
from tinygrad_nn.ops.op import Array
from tinygrad_nn.viz.markup import INVISIBLE, cell, heat_map, table, text
from tinygrad_nn.viz.themes import Theme

Room = Literal["ample", "enough", "tight", "least"]
"""With ample room a large array shows its corners. With the least, only a tiny one is in full."""

_MOST_ROWS, _MOST_COLUMNS, _MOST_CELLS = 8, 8, 48


def _fits(shape: tuple[int, ...], room: Room) -> bool:
    """Tell whether a card has room for every number of an array."""
    *slices, rows, columns = (1, 1, *shape)
    rows *= int(np.prod(slices))
    if room == "least":
        return rows <= 4 and columns <= 2
    return rows <= _MOST_ROWS and columns <= _MOST_COLUMNS and rows * columns <= _MOST_CELLS


def numbers_table(
    array: Array, theme: Theme, *, is_gradient: bool, room: Room, blank: bool = False
) -> str:
    """Show an array. One that is too large gets statistics."""
    array = np.asarray(array)
    shade, decimals = (theme.gradient, 3) if is_gradient else (theme.value, 2)
    muted, ink = (INVISIBLE, INVISIBLE) if blank else (theme.muted, theme.ink)
    if not array.size:
        return text("empty", muted)
    if _fits(array.shape, room):
        # Further axes become matrices, one below the other.
        stacked = array.reshape(-1, array.shape[-1]) if array.ndim else array
        grid = cells(stacked, _MOST_ROWS, _MOST_COLUMNS, decimals)
        height = array.shape[-2] if array.ndim > 2 else len(grid)
        return heat_map(grid, theme, shade, blank=blank, rule_every=height)

    found = [each for each in statistics(array) if room != "least" or each[0] != "mean"]
    labels, figures = zip(*found, strict=True)
    heads = [cell(text(label, muted)) for label in labels]
    row = [cell(text(figure, ink), width=9 * max(len(figure), 4) + 12) for figure in figures]
    summary = table([heads, row], cellpadding=1)
    if room != "ample" or array.ndim > 2:
        return summary
    columns = 5 if array.ndim == 1 or array.shape[1] <= 5 else 4
    excerpt = heat_map(cells(array, 4, columns, decimals), theme, shade, blank=blank)
    return table([cell(excerpt), cell(summary)])
