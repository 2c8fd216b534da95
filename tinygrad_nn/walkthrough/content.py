"""What an explanation is made of, before it is given a format."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tinygrad_nn.graph.display import cells, shape_text, statistics
from tinygrad_nn.graph.formulas.terms import Term
from tinygrad_nn.graph.formulas.text import TEXT
from tinygrad_nn.ops.op import Array
from tinygrad_nn.origin import Line, Position, line_of

_MOST_ROWS, _MOST_COLUMNS = 8, 7

Sentence = list[str | Term]


class Equation(NamedTuple):
    """a = b = c, and perhaps a few words after it."""

    sides: Sequence[Term]
    remark: str = ""
    stacked: bool = False  # whether each side is long enough for a line of its own


class Numbers(NamedTuple):
    """A name, and the array that it stands for. With `blank`, the reader is to fill it in."""

    name: Term
    array: Array
    remark: str = ""
    blank: bool = False

    def grid(self) -> list[list[str]]:
        """Lay out the numbers, or their corners. Further axes become matrices in a stack."""
        array = np.asarray(self.array)
        if not array.size or (array.ndim > 2 and self._is_large()):
            return []
        if not array.ndim:
            return [["?" if self.blank else TEXT.render(Term("value", value=float(array)))]]
        stacked = array.reshape(-1, array.shape[-1])
        rows, columns = (5, 5) if self._is_large() else (_MOST_ROWS, _MOST_COLUMNS)
        grid = cells(stacked, rows, columns, decimals=3 if np.abs(array).max() >= 1 else 4)
        return [["?" if self.blank else cell.text for cell in row] for row in grid]

    def _is_large(self) -> bool:
        *rows, columns = (1, *np.shape(self.array))
        return bool(np.prod(rows) > _MOST_ROWS or columns > _MOST_COLUMNS)

    def caption(self) -> str:
        """Give the shape, and sum up an array that is not shown in full."""
        parts = [shape_text(np.shape(self.array))] if np.ndim(self.array) else []
        if self._is_large() and not self.blank:
            parts += [" ".join(pair) for pair in statistics(self.array)]
        return ", ".join(filter(None, [*parts, self.remark]))


def users_line(position: Position | None) -> Line | None:
    """Look up a line, unless it is in an installed package, as when a command made the graph."""
    line = line_of(position) if position else None
    return None if line and {"site-packages", "dist-packages"} & {*Path(line.file).parts} else line


Content = Sentence | Equation | Numbers | Line


class Section(NamedTuple):
    """A title, and rows that each have a short label or none."""

    title: Sentence
    rows: list[tuple[str, Content]]
    is_step: bool = False  # which makes it a part of the section before it
