"""Know the rows in which people sum up a table, which are not data."""

import math
from collections.abc import Iterable

import numpy as np

from tinygrad_nn.ops.op import Array
from tinygrad_nn.training.tables.cells import marks_that_fit, number

TOTALS = frozenset({"total", "totals", "grand total", "sum", "合计", "总计"})
AVERAGES = frozenset({"average", "averages", "avg", "mean", "median", "平均", "平均值"})
_FEWEST_ROWS = 4  # with fewer, a row may well hold their averages by chance


def caption_of(cells: Iterable[str]) -> str:
    """Give the first cell that is not blank, where a total would say that it is one."""
    return next(filter(str.strip, cells), "").strip(" :：").casefold()


def averages_below(cells: Array) -> int:
    """Count the last rows that hold averages. "Average" may be a category, so check the sums."""
    captions: list[str] = []
    for row in cells[: _FEWEST_ROWS - 1 : -1]:
        if (caption := caption_of(row)) not in AVERAGES or caption in captions:
            break
        captions.append(caption)
    above, below = np.split(cells, [len(cells) - len(captions)])
    return len(below) if all(_sums_up(above, row) for row in below) else 0


def _sums_up(above: Array, row: Array) -> bool:
    first, *others = np.flatnonzero(row)
    is_category = caption_of(row) in {caption_of([cell]) for cell in set(above[:, first])}
    return (
        not is_category and bool(others) and all(_is_average(row[j], above[:, j]) for j in others)
    )


def _is_average(cell: str, column: Array) -> bool:
    """Tell whether a cell is the mean or the median of a column, rounded to any place."""
    for mark in marks_that_fit(cell):
        values = np.array([number(each, mark) for each in column.tolist()], float)
        if (values := values[~np.isnan(values)]).size:
            shown = number(cell, mark) or 0.0
            places = next((n for n in range(12) if math.isclose(round(shown, n), shown)), 12)
            if min(abs(values.mean() - shown), abs(np.median(values) - shown)) <= 0.51 / 10**places:
                return True
    return False
