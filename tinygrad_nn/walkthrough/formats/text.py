"""For the terminal."""

import textwrap
import unicodedata
from collections.abc import Sequence

from tinygrad_nn.graph.display import printable
from tinygrad_nn.graph.formulas.text import TEXT
from tinygrad_nn.origin import Line
from tinygrad_nn.walkthrough.content import Content, Equation, Numbers, Section, Sentence

_WIDTH = 100
_GLUE = "\0"  # stands for a space at which a line must not break


def write(sections: Sequence[Section]) -> str:
    """Write sections as plain text."""
    return "\n\n".join(map(_section, sections))


def sentence(parts: Sentence) -> str:
    """Write a sentence on one line."""
    return "".join(printable(x) if isinstance(x, str) else TEXT.render(x) for x in parts)


def _section(section: Section) -> str:
    title = sentence(section.title)
    lines = [title] if section.is_step else [title, "─" * _width(title)] if title else []
    widest = max((len(label) for label, _ in section.rows), default=0)
    margin = max(widest, 9) + 2 if widest else 0
    for label, content in section.rows:
        first, *rest = _lines(content, _WIDTH - margin - 2)
        lines += [f"  {label:<{margin}}{first}", *(" " * (margin + 2) + line for line in rest)]
    return "\n".join(line.rstrip() for line in lines)


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in text)


def _lines(content: Content, width: int) -> list[str]:
    if isinstance(content, Equation):
        return _equation(content, width)
    if isinstance(content, Numbers):
        return _numbers(content)
    if isinstance(content, Line):
        return [printable(content)]
    return _wrapped(sentence(content), width)


def _wrapped(text: str, width: int, indent: int = 0) -> list[str]:
    options = {"break_long_words": False, "break_on_hyphens": False}
    return textwrap.wrap(text, width, subsequent_indent=" " * indent, **options) or [""]  # type: ignore[arg-type]


def _equation(equation: Equation, width: int) -> list[str]:
    first, *others = map(TEXT.render, equation.sides)
    lines = [" = ".join([first, *others])]
    if others and (equation.stacked or _width(lines[0]) > width):
        margins = [first, *[" " * _width(first)] * (len(others) - 1)]
        lines = []
        for margin, side in zip(margins, others, strict=True):
            glued = f"{margin} = {side}".replace(" ", _GLUE)
            for sign in "+−":
                glued = glued.replace(f"{_GLUE}{sign}{_GLUE}", f" {sign}{_GLUE}")
            lines += [x.replace(_GLUE, " ") for x in _wrapped(glued, width, _width(first) + 3)]
    return [*lines[:-1], f"{lines[-1]}    {printable(equation.remark)}"]


def _numbers(numbers: Numbers) -> list[str]:
    name, grid, caption = TEXT.render(numbers.name), numbers.grid(), numbers.caption()
    if not grid:
        return [f"{name}: {caption}"]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    rows = ["  ".join(map(str.rjust, row, widths)) for row in grid]
    if getattr(numbers.array, "ndim", 0):
        fences = ["[]"] if len(rows) == 1 else ["⎡⎤", *["⎢⎥"] * (len(rows) - 2), "⎣⎦"]
        rows = [f"{fence[0]} {row} {fence[1]}" for row, fence in zip(rows, fences, strict=True)]
    lines = [f"{name} = {rows[0]}", *(" " * (_width(name) + 3) + row for row in rows[1:])]
    if _width(lines[0]) + len(caption) > _WIDTH - 20:
        return [*lines, " " * (_width(name) + 3) + caption]
    return [f"{lines[0]}    {caption}", *lines[1:]]
