"""Graphviz's HTML-like labels, in which users' text stays text."""

import html
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from xml.etree import ElementTree

from tinygrad_nn.graph.display import Cell, printable
from tinygrad_nn.viz.themes import Theme, mix

FONT_SIZE = 14
INVISIBLE = "transparent"  # text of this colour keeps its room, so the layout does not move
_MOST_LINES = 8


def escape(words: object) -> str:
    """Make any text safe inside a label. A label may not be empty, so that gives a space."""
    return html.escape(printable(words)).replace("\\", "\\\\") or " "


def wrapped(words: str, length: int) -> list[str]:
    """Break text into lines after spaces, losing none. Past eight lines, the rest is cut."""
    shortest, longest = length // 3, max(length, 30)
    the_rest = rf".{{1,{length + shortest}}}$"
    to_equals, to_space = rf".{{{shortest - 1},{length}}}= ", rf".{{{shortest},{length}}} "
    pattern = rf"(?s){the_rest}|{to_equals}|{to_space}|.{{{length},{longest}}}? |.{{1,{longest}}}"
    lines = re.findall(pattern, words[: 2 * longest * _MOST_LINES]) or [""]
    return lines if len(lines) <= _MOST_LINES else [*lines[: _MOST_LINES - 1], "…"]


def text(
    words: str, colour: str, *, bold: bool = False, size: int = FONT_SIZE, length: int = 48
) -> str:
    """Mark up text, on several lines if it is long."""
    lines = "<br/>".join(map(escape, wrapped(words, length)))
    return (
        f'<font color="{colour}" point-size="{size}">{f"<b>{lines}</b>" if bold else lines}</font>'
    )


def blanked(words: str, colour: str, *, length: int) -> str:
    """Mark up an equation with its right-hand side invisible, to take up the same room."""
    left, equals, right = text(words, colour, length=length).partition(" = ")
    return f'{left}{equals}</font><font color="{INVISIBLE}">{right}' if equals else left


def _tag(name: str, content: str, attributes: dict[str, object]) -> str:
    given = "".join(f' {key}="{value}"' for key, value in attributes.items() if value is not None)
    return f"<{name}{given}>{content}</{name}>"


def cell(content: str, *, part: str | None = None, **attributes: object) -> str:
    """Make a table cell. `part` becomes its class in the SVG."""
    return _tag("td", content, {"id": part, "title": part, **attributes})


def table(rows: Iterable[str | Sequence[str]], **attributes: object) -> str:
    """Make a table from rows, each of which is one cell or several."""
    content = "".join(f"<tr>{''.join(row)}</tr>" for row in rows)
    bare = dict.fromkeys(["border", "cellborder", "cellspacing", "cellpadding"], 0)
    return _tag("table", content, {**bare, **attributes})


def estimated_size(label: str) -> tuple[float, float]:
    """Estimate the width and height of a table, without asking which fonts are installed."""
    return _size(ElementTree.fromstring(label))


def _size(element: ElementTree.Element, padding: int = 0) -> tuple[float, float]:
    if element.tag == "font":
        size, lines = int(element.get("point-size", FONT_SIZE)), list(element.itertext())
        letter = size * (0.59 if element.find("b") is None else 0.74)
        return letter * max(map(_letters, lines), default=0), 1.2 * size * len(lines)
    padding = int(element.get("cellpadding", padding))
    if element.tag == "td":
        width, height = _size(element[0]) if len(element) else (0, 0)
        return max(width + 2 * padding, int(element.get("width", 0))), height + 2 * padding
    gap, edge = int(element.get("cellspacing", 0)), 2 * int(element.get("border", 0))
    rows = [[_size(each, padding) for each in row] for row in element]
    width = max(sum(across + gap for across, _ in row) for row in rows)
    return width + edge, sum(max(down for _, down in row) + gap for row in rows) + edge


def _letters(line: str) -> float:
    wide = sum(unicodedata.east_asian_width(c) == "W" for c in line)
    return len(line) + wide - 0.4 * len(re.findall(r"[ .,/()·₀-₉fijlrt]", line))


def shades(grid: list[list[Cell]], weakest: str, strongest: str) -> list[list[str | None]]:
    """Colour each finite number by its size, relative to the largest."""

    def size(each: Cell) -> float | None:
        return abs(each.value) if each.value is not None and math.isfinite(each.value) else None

    sizes = [[size(each) for each in row] for row in grid]
    largest = max(x or 0 for row in sizes for x in row) or 1
    return [[mix(weakest, strongest, x / largest) if x else None for x in row] for row in sizes]


def heat_map(
    grid: list[list[Cell]], theme: Theme, shade: str, *, blank: bool = False, rule_every: int = 0
) -> str:
    """Make a table of numbers in columns of equal width, each shaded by its size."""
    width = 9 * max(len(each.text) for row in grid for each in row) + 6

    def number(each: Cell, background: str | None) -> str:
        colour = theme.muted if each.value is None else theme.ink
        if each.value is not None and not math.isfinite(each.value):
            colour, background = "#ffffff", theme.alarm
        if blank:
            colour, background = INVISIBLE, theme.frame
        is_centred = each.value is None or len(grid) == len(grid[0]) == 1
        return cell(
            f'<font color="{colour}">{each.text}</font>',
            bgcolor=background,
            align=None if is_centred else "right",
            width=None if each.value is None else width,
        )

    if len(grid) == len(grid[0]) == 1:  # with nothing to compare it to, a tint will do
        shade = mix(theme.card, shade, 0.5)
    rows = []
    for i, pair in enumerate(zip(grid, shades(grid, theme.card, shade), strict=True)):
        if i and rule_every and i % rule_every == 0:
            rows.append(
                [cell("", bgcolor=theme.line, colspan=len(grid[0]), cellpadding=0, height=1)]
            )
        rows.append([*map(number, *pair)])
    return table(rows, cellspacing=1, cellpadding=2)
