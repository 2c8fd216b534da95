"""Decide where a formula needs brackets and which signs it takes, for every format at once."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from enum import IntEnum

from tinygrad_nn.graph.display import number_text
from tinygrad_nn.graph.formulas.terms import Term


class Level(IntEnum):
    """How tightly a term holds together. One that is looser than its place gets brackets."""

    RELATION = 0
    SUM = 1
    NEGATIVE = 2
    PRODUCT = 3
    GRADIENT = 4
    POWER = 5
    ATOM = 6


_LEVELS = {
    "infix": Level.RELATION,
    "add": Level.SUM,
    "negate": Level.NEGATIVE,
    **dict.fromkeys(("multiply", "divide", "matmul", "reduce"), Level.PRODUCT),
    **dict.fromkeys(("gradient", "root"), Level.GRADIENT),
    **dict.fromkeys(("power", "transpose"), Level.POWER),
}
_NUMBERS = ("number", "value")


def _digits(term: Term) -> str:
    """Write a constant nearly in full, and a substituted value to the digits that one reads."""
    in_full = term.head == "number" or 1e3 <= abs(term.value) < 1e6
    return number_text(term.value, ".7g" if in_full else ".4g")


def _is_negative(term: Term) -> bool:
    return term.head in _NUMBERS and term.value < 0


def _leftmost(term: Term) -> Term:
    while term.head in ("power", "transpose", "subscript", "element", "matmul"):
        term = term.args[0]
    return term


class Renderer(ABC):
    """Walks a term. A format supplies the pieces."""

    stacks_fractions = True

    @abstractmethod
    def name(self, text: str) -> str:
        """Write a user's name for a tensor."""

    @abstractmethod
    def word(self, text: str) -> str:
        """Write upright text: a number, a function's name or a setting."""

    @abstractmethod
    def sign(self, sign: str) -> str:
        """Write an operator, with the space around it. " " is a product with no sign."""

    @abstractmethod
    def fraction(self, top: str, bottom: str) -> str:
        """Write a quotient."""

    @abstractmethod
    def raised(self, base: str, exponent: Term) -> str:
        """Write a superscript."""

    @abstractmethod
    def lowered(self, base: str, index: str) -> str:
        """Write a subscript, whose text is not yet escaped."""

    def over(self, sign: str, axes: str) -> str:
        """Say along what a sum runs."""
        return self.lowered(sign, axes)

    def fenced(self, inner: str, fences: str = "()") -> str:
        """Put brackets around."""
        return fences[0] + inner + fences[1]

    def root(self, x: Term) -> str:
        """Write a square root."""
        return "√" + self.render(x, Level.ATOM if x.head != "word" else None)

    def equation(self, sides: Sequence[Term]) -> str:
        """Write a = b = c."""
        return self.sign("=").join(map(self.render, sides))

    def render(self, term: Term, place: Level | None = Level.RELATION) -> str:
        """Write a term, in brackets if it is looser than `place`, or if that is None."""
        level = Level.NEGATIVE if _is_negative(term) else _LEVELS.get(term.head, Level.ATOM)
        if term.head == "divide" and self._stacks(term):
            level = Level.GRADIENT
        elif term.head == "infix" and term.label == "⊗":
            level = Level.NEGATIVE
        elif term.head in _NUMBERS and "e" in _digits(term):
            level = min(level, Level.GRADIENT)
        text = self._bare(term)
        return self.fenced(text) if place is None or level < place else text

    def _bare(self, term: Term) -> str:
        args, render = term.args, self.render
        match term.head:
            case "name":
                return self.name(term.label)
            case "word":
                return self.word(term.label)
            case "number" | "value":
                return self.word(_digits(term))
            case "subscript":
                return self.lowered(render(args[0]), args[1].label)
            case "gradient":
                return self.fraction(*(self.word("∂") + render(x) for x in args))
            case "element":
                return render(args[0], Level.ATOM) + self.fenced(self._listed(args[1:]), "[]")
            case "call":
                return self.word(term.label) + self.fenced(self._listed(args))
            case "fence":
                return self.fenced(render(args[0]), term.label)
            case "root":
                return self.root(args[0])
            case "negate":
                return self.word("−") + render(args[0], Level.PRODUCT)
            case "power":
                return self.raised(render(args[0], Level.ATOM), args[1])
            case "transpose":
                return self.raised(render(args[0], Level.ATOM), Term("word", label="T"))
            case "infix":
                joins = term.label in ("and", "or")
                places = (
                    Level.RELATION
                    if joins and x.label not in ("and", "or")
                    else Level.GRADIENT
                    if term.label in ("⊗", "mod")
                    else Level.SUM
                    for x in args
                )
                return self.sign(term.label).join(map(render, args, places))
            case "reduce":
                sign = self.word(term.label)
                sign = self.over(sign, args[1].label) if args[1:] else sign
                return sign + self.sign(" ") + render(args[0], Level.GRADIENT)
            case "add":
                return render(args[0], Level.SUM) + "".join(map(self._added, args[1:]))
            case "divide":
                return self._quotient(term)
            case "multiply" | "matmul":
                return self._product(term)

    def _listed(self, terms: Sequence[Term]) -> str:
        return ", ".join(map(self.render, terms))

    def _added(self, term: Term) -> str:
        if term.head == "negate":
            return self.sign("−") + self.render(term.args[0], Level.PRODUCT)
        if _is_negative(term):
            return self.sign("−") + self.render(Term(term.head, value=-term.value))
        return self.sign("+") + self.render(term, Level.NEGATIVE)

    def _stacks(self, quotient: Term) -> bool:
        # With a gradient on top it would be a tower of fractions, which is hard to read.
        return self.stacks_fractions and all(x.head != "gradient" for x in quotient.args[0].walk())

    def _quotient(self, term: Term) -> str:
        top, bottom = term.args
        if self._stacks(term):
            return self.fraction(self.render(top), self.render(bottom))
        return (
            self.render(top, Level.NEGATIVE) + self.sign("/") + self.render(bottom, Level.GRADIENT)
        )

    def _product(self, term: Term) -> str:
        text, has_tensor = "", False
        numeric = any(x.head == "value" for x in term.walk())
        for i, factor in enumerate(term.args):
            before, first = term.args[i - 1], _leftmost(factor)
            is_coefficient = before.head == "number" or before.label == "½"
            if not i:
                sign = ""
            elif term.head == "matmul":
                sign = self.sign("·")
            elif numeric:
                sign = self.sign("×")
            elif is_coefficient and first.head not in (*_NUMBERS, "divide"):
                is_letter = first.head == "name" and len(first.label) == 1 and first.label.isalpha()
                sign = "" if is_letter and first.label != "e" else self.sign(" ")
            else:
                scales_a_tensor = factor.head == "number" and any(x.shape for x in term.args[i:])
                sign = self.sign("⊙" if has_tensor and (factor.shape or scales_a_tensor) else "·")
            text += sign + self.render(factor, self._place_in(term, i))
            has_tensor = has_tensor or bool(factor.shape)
        return text

    def _place_in(self, product: Term, i: int) -> Level:
        factor, others = product.args[i], product.args[:i] + product.args[i + 1 :]
        unsigned = factor.args[0] if factor.head == "negate" else factor
        is_tight = _LEVELS.get(unsigned.head, Level.ATOM) >= Level.GRADIENT
        if i == 0 and factor.head != "value" and (is_tight or unsigned.head == product.head):
            return Level.NEGATIVE
        if factor.head == "reduce" and i == len(others):
            return Level.PRODUCT
        if factor.head == "matmul" and not any(x.shape for x in others):
            return Level.PRODUCT
        return Level.GRADIENT
