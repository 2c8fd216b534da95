"""For notes and notebooks, with the formulas between dollar signs."""

import re
from collections.abc import Iterable, Sequence

from tinygrad_nn.graph.display import printable
from tinygrad_nn.graph.formulas.latex import LATEX
from tinygrad_nn.graph.formulas.terms import Term
from tinygrad_nn.graph.formulas.text import TEXT
from tinygrad_nn.origin import Line
from tinygrad_nn.walkthrough.content import Content, Equation, Numbers, Section, Sentence
from tinygrad_nn.walkthrough.formats.latex import matrix


def write(sections: Sequence[Section]) -> str:
    """Write sections as Markdown."""
    paragraphs = []
    for section in sections:
        if section.title:
            paragraphs.append(f"{'###' if section.is_step else '##'} {_sentence(section.title)}")
        for label, content in section.rows:
            paragraphs.append(f"**{label}** {_row(content)}" if label else _row(content).strip())
    return "\n\n".join(paragraphs).replace(" \n", "\n") + "\n"


def _escape(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>$&#|~]", r"\\\g<0>", printable(text))


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}"


def _is_safe_in_maths(terms: Iterable[Term]) -> bool:
    """Viewers differ over odd characters in maths, so a name that has one is shown as code."""
    labels = (x.label for term in terms for x in term.walk() if x.head in ("name", "call", "word"))
    return not any(
        re.search(r"[$<`\\&#%{}~^\"'*]", label) or r"\glyph" in LATEX.word(label)
        for label in labels
    )


def _inline(term: Term) -> str:
    return (
        f"${LATEX.render(term).strip()}$" if _is_safe_in_maths([term]) else _code(TEXT.render(term))
    )


def _sentence(parts: Sentence) -> str:
    return "".join(_escape(x) if isinstance(x, str) else _inline(x) for x in parts)


def _row(content: Content) -> str:
    if isinstance(content, Line):
        return _code(printable(content))
    if isinstance(content, Numbers):
        if _is_safe_in_maths([content.name]):
            return _escape(content.caption()) + _display(matrix(content))
        nameless = matrix(content._replace(name=Term("word")))
        shown = _display(nameless) if nameless else ""
        return f"{_inline(content.name)} {_escape(content.caption())}{shown}"
    if not isinstance(content, Equation):
        return _sentence(content)
    if not _is_safe_in_maths(content.sides):
        return f"{_code(TEXT.equation(content.sides))} {_escape(content.remark)}"
    if not content.stacked:
        return _escape(content.remark) + _display(LATEX.equation(content.sides))
    first, *others = map(LATEX.render, content.sides)
    return _display(f"\\begin{{aligned}} {first} &= " + r" \\ &= ".join(others) + r" \end{aligned}")


def _display(maths: str) -> str:
    return f"\n\n$$\n{maths}\n$$"
