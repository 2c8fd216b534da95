"""For browsers and notebooks. The look is in `page/formulas.css`."""

from collections.abc import Sequence
from html import escape

from tinygrad_nn.graph.display import printable
from tinygrad_nn.graph.formulas.html import HTML
from tinygrad_nn.origin import Line
from tinygrad_nn.walkthrough.content import Content, Equation, Numbers, Section, Sentence

_EQUALS = HTML.sign("=")


def write(sections: Sequence[Section]) -> str:
    """Write sections as HTML elements."""
    return "\n".join(map(_section, sections))


def _section(section: Section) -> str:
    tag = "h3" if section.is_step else "h2"
    title = f"<{tag}>{_sentence(section.title)}</{tag}>" if section.title else ""
    rows = "".join(
        f'<dt>{_text(label)}</dt><dd class="tn-{escape(label.partition(" ")[0])}">{_row(x)}</dd>'
        for label, x in section.rows
    )
    labelled = any(label for label, _ in section.rows)
    return f'<section>{title}<dl class="{"tn-labelled" * labelled}">{rows}</dl></section>'


def _text(text: object) -> str:
    return escape(printable(text))


def _maths(html: str) -> str:
    return f'<span class="tn-maths">{html}</span>'


def _remark(text: str) -> str:
    return f" <small>{_text(text)}</small>" if text else ""


def _sentence(parts: Sentence) -> str:
    return "".join(_text(x) if isinstance(x, str) else _maths(HTML.render(x)) for x in parts)


def _row(content: Content) -> str:
    if isinstance(content, Line):
        return f"<code>{_text(content)}</code>"
    if isinstance(content, Numbers):
        return _numbers(content) + _remark(content.caption())
    if not isinstance(content, Equation):
        return _sentence(content)
    if not content.stacked:
        return _maths(HTML.equation(content.sides)) + _remark(content.remark)
    first, second, *others = map(HTML.render, content.sides)
    return _maths(f"<br>{_EQUALS}".join([first + _EQUALS + second, *others]))


def _numbers(numbers: Numbers) -> str:
    name, grid = HTML.render(numbers.name), numbers.grid()
    if not grid:
        return _maths(name)
    cells = [
        '<span class="tn-blank"></span>' if x == "?" else f"<span>{x}</span>"
        for row in grid
        for x in row
    ]
    if not getattr(numbers.array, "ndim", 0):
        return _maths(f"{name}{_EQUALS}{cells[0]}")
    matrix = f'<span class="tn-matrix" style="--columns:{len(grid[0])}">{"".join(cells)}</span>'
    return _maths(f"{name}{_EQUALS}{matrix}")
