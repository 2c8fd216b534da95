"""Formulas as Unicode text, for terminals and diagrams."""

from tinygrad_nn.graph.display import printable, subscript
from tinygrad_nn.graph.formulas.renderer import Level, Renderer
from tinygrad_nn.graph.formulas.terms import Term

_RAISED = str.maketrans("0123456789−T", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻ᵀ")


class _Text(Renderer):
    stacks_fractions = False

    def name(self, text: str) -> str:
        return printable(text)

    word = name

    def sign(self, sign: str) -> str:
        return " " if sign == " " else f" {sign} "

    def fraction(self, top: str, bottom: str) -> str:
        return f"{top}/{bottom}"

    def raised(self, base: str, exponent: Term) -> str:
        text = self.render(exponent)
        if exponent.head in ("number", "word") and all(ord(c) in _RAISED for c in text):
            return base + text.translate(_RAISED)
        return f"{base}^{self.render(exponent, Level.ATOM)}"

    def lowered(self, base: str, index: str) -> str:
        return base + ",".join(subscript(int(n)) for n in index.split(","))

    def over(self, sign: str, axes: str) -> str:
        return f"{sign} over {axes} of"


TEXT = _Text()
