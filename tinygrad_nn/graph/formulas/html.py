"""Formulas as HTML. The stepper's style sheet typesets it, with no script and no maths font."""

from html import escape

from tinygrad_nn.graph.display import printable
from tinygrad_nn.graph.formulas.renderer import Renderer
from tinygrad_nn.graph.formulas.terms import Term


def _span(kind: str, inner: str) -> str:
    return f'<span class="tn-{kind}">{inner}</span>'


class _Html(Renderer):
    def name(self, text: str) -> str:
        return f"<var>{escape(printable(text))}</var>"

    def word(self, text: str) -> str:
        unbroken = escape(printable(text)).replace(" ", "&nbsp;")
        return _span("big", text) if text in ("Σ", "Π") else unbroken

    def sign(self, sign: str) -> str:
        # A long line may break before a sum's or an equation's sign.
        written = _span("sign", escape(sign.strip()))
        return f"<wbr>{written}" if sign in ("+", "−", "=", "→") else written

    def fraction(self, top: str, bottom: str) -> str:
        return _span("fraction", f"<span>{top}</span><span>{bottom}</span>")

    def raised(self, base: str, exponent: Term) -> str:
        return f"{base}<sup>{self.render(exponent)}</sup>"

    def lowered(self, base: str, index: str) -> str:
        return f"{base}<sub>{self.word(index)}</sub>"

    def fenced(self, inner: str, fences: str = "()") -> str:
        is_tall = "tn-fraction" in inner
        left, right = (_span("tall", fence) if is_tall else fence for fence in fences)
        return left + inner + right

    def root(self, x: Term) -> str:
        return "√" + _span("root", self.render(x))


HTML = _Html()
