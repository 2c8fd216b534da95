"""A Tensor as a notebook shows it: a card with its values and, if it has one, its gradient."""

from html import escape

import numpy as np

from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.graph.display import cells, printable, shape_text, statistics
from tinygrad_nn.ops.op import Array, plain
from tinygrad_nn.origin import assigned_name
from tinygrad_nn.viz.markup import shades
from tinygrad_nn.viz.themes import THEMES

_THEME = THEMES["light"]  # the card brings its own background, so it suits a dark page too
_MOST_ROWS, _MOST_COLUMNS, _MOST_MATRICES = 12, 10, 3


def tensor_html(tensor: Tensor) -> str:
    """Write a Tensor as HTML with inline styles. A large one shows its corners and statistics.

    >>> from tinygrad_nn.viz import tensor_html
    >>> "2×3" in tensor_html(tn.Tensor(np.ones((2, 3))))
    True
    """
    node = tensor._current()
    name = node.name or node.hint or (node.position and assigned_name(node.position)) or "Tensor"
    role = "result" if node.op else "parameter" if node.requires_grad else "data"
    facts = [node.op.name if node.op else role, shape_text(tensor.shape), str(tensor.dtype)]
    parts = [
        f'<div style="background:{getattr(_THEME, role)};color:#fff;padding:4px 10px">'
        f"<b>{escape(printable(name))}</b>&emsp;{escape(printable(' · '.join(facts)))}</div>",
        _array(plain(node.value), _THEME.value),
    ]
    if (gradient := tensor._gradient()) is not None:
        band = f"background:{_THEME.gradient_band};color:{_THEME.gradient_ink};padding:3px 10px"
        parts += [f'<div style="{band}">gradient</div>', _array(plain(gradient), _THEME.gradient)]
    card = (
        f"display:inline-block;max-width:100%;overflow-x:auto;border:1px solid {_THEME.border};"
        f"border-radius:6px;background:{_THEME.card};color:{_THEME.ink};font:13px sans-serif"
    )
    return f'<div style="{card}">{"".join(parts)}</div>'


def _array(array: Array, shade: str) -> str:
    array = np.asarray(array)
    if not array.size:
        return _note("empty")
    parts, leading = [], array.shape[:-2]
    for _, index in zip(range(_MOST_MATRICES), np.ndindex(leading), strict=False):
        parts += [_note(f"[{', '.join(map(str, index))}, :, :]")] * bool(index)
        parts.append(_table(array[index], shade))
    rows, columns = np.atleast_2d(array).shape[-2:]
    if rows > _MOST_ROWS or columns > _MOST_COLUMNS or np.prod(leading) > _MOST_MATRICES:
        summary = ", ".join(f"{label} {figure}" for label, figure in statistics(array))
        parts.append(_note(f"of all {array.size:,} elements: {summary}"))
    return "".join(parts)


def _note(words: str) -> str:
    return f'<div style="color:{_THEME.muted};padding:3px 10px">{words}</div>'


def _table(matrix: Array, shade: str) -> str:
    grid = cells(matrix, _MOST_ROWS, _MOST_COLUMNS, decimals=4)
    rows = (
        "".join(
            f'<td style="background:{colour or _THEME.card};color:{_THEME.ink};padding:2px 7px;'
            f'text-align:right;border:1px solid {_THEME.card}">{each.text}</td>'
            for each, colour in zip(*pair, strict=True)
        )
        for pair in zip(grid, shades(grid, _THEME.card, shade), strict=True)
    )
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table style="border-collapse:collapse;margin:6px;font:inherit">{body}</table>'
