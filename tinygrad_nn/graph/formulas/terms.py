"""A formula is a tree of terms. Text, LaTeX and HTML are all written from the same tree."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from tinygrad_nn.graph.snapshot import Entry

PATH = re.compile(r"(?P<place>[0-9]+(\.[0-9]+)*)\.(?P<stem>[^\W\d]+)")
"""A parameter's name in a Sequential, such as 0.weight."""

Shape = tuple[int, ...]
Head = Literal[
    "name",  # a tensor, called `label`. One that we introduce has its definition as an argument
    "number",  # a constant, `value`. One that tidying multiplied out has its factors as arguments
    "value",  # a number in the place of a term whose head is `label`. Tidying leaves it alone
    "word",  # upright text, such as a setting
    "subscript",  # h₁
    "gradient",  # ∂L/∂x
    "element",  # x[0, 2]
    "add",  # a + b − c, where c is negated
    "negate",
    "multiply",
    "divide",
    "matmul",
    "power",
    "transpose",
    "root",
    "infix",  # a `label` b, as in a > b
    "call",  # `label`(a, b)
    "reduce",  # `label` a, as in Σ a; a second argument says along what
    "fence",  # the two characters of `label` around a, as in |a|
]


@dataclass(frozen=True)
class Term:
    """A formula, or a part of one."""

    head: Head
    args: tuple["Term", ...] = ()
    label: str = ""
    shape: Shape = ()
    value: float = 0

    @cached_property
    def size(self) -> int:
        """How many symbols a reader has to take in."""
        return (
            1 if self.is_symbol or self.head == "number" else 1 + sum(arg.size for arg in self.args)
        )

    @property
    def is_symbol(self) -> bool:
        """Whether it stands for one tensor, rather than computing something."""
        return self.head in ("name", "subscript", "gradient")

    def shaped(self, shape: Shape) -> "Term":
        """Get the same formula with another shape."""
        return replace(self, shape=shape)

    def walk(self) -> Iterator["Term"]:
        """Go through this term and all of its parts."""
        yield self
        for arg in self.args:
            yield from arg.walk()


def number(value: float) -> Term:
    """Make a constant."""
    return Term("number", value=value)


def word(text: str) -> Term:
    """Make upright text."""
    return Term("word", label=text)


def call(function: str, *args: Term) -> Term:
    """Make `function(*args)`."""
    return Term("call", args, function)


def negate(x: Term) -> Term:
    """Make −x."""
    return Term("negate", (x,), shape=x.shape)


def total(terms: Sequence[Term]) -> Term:
    """Make a + b + …."""
    return terms[0] if len(terms) == 1 else Term("add", tuple(terms), shape=terms[0].shape)


ZERO, ONE, DOTS = number(0), number(1), word("…")
_FAMILIAR = {
    math.pi: word("π"),
    math.log(2): call("ln", number(2)),
    math.log(10): call("ln", number(10)),
    math.sqrt(2 * math.pi): Term("root", (word("2π"),)),
}


def literal(value: float) -> Term:
    """Write a number from the code as it was probably typed: √3 rather than 1.732051."""
    if 1 < value < 1000 and value % 1 and math.sqrt(round(value * value)) == value:
        return Term("root", (number(round(value * value)),))
    return _FAMILIAR.get(value) or number(value)


def symbol(entry: Entry) -> Term:
    """Make the term that stands for an entry.

    Subscripts are the numbers that we added, and a layer's place: 0.weight is weight₀.
    """
    if entry.role == "number":
        return literal(entry.value)
    stem, _, count = entry.name.rpartition("_")
    if entry.name != entry.given_name and count.isdecimal():
        return Term("subscript", (Term("name", label=stem), word(count)), shape=entry.shape)
    if path := PATH.fullmatch(entry.name):
        place = word(path["place"].replace(".", ","))
        return Term("subscript", (Term("name", label=path["stem"]), place), shape=entry.shape)
    return Term("name", label=entry.name, shape=entry.shape)


def axes_text(axes: Sequence[int], ndim: int) -> str:
    """Say what a reduction runs over."""
    if ndim == 2 and len(axes) == 1:
        return ("rows", "columns")[axes[0]]
    return f"{'axis' if len(axes) == 1 else 'axes'} {', '.join(map(str, axes))}"


def reduction(label: str, x: Term, axes: Sequence[int] | None, ndim: int) -> Term:
    """Make Σ x or the like, over some of the `ndim` axes of x."""
    everything = axes is None or len(axes) == ndim
    return Term("reduce", (x,) if everything else (x, word(axes_text(axes or (), ndim))), label)
