"""Formulas as LaTeX, which pdflatex, MathJax and KaTeX all read."""

import unicodedata

from tinygrad_nn.graph.display import printable
from tinygrad_nn.graph.formulas.renderer import Renderer
from tinygrad_nn.graph.formulas.terms import Term

_GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_ACCENTED = set("àáâäåçèéêëìíîïñòóôöøùúûüßÄÅÉÖØÜ")  # which pdflatex's default fonts can make
_SYMBOLS = {
    **{
        unicodedata.lookup(
            f"GREEK {'SMALL' if name.islower() else 'CAPITAL'} LETTER {name.replace('mbd', 'md')}"
        ): f"\\{name} "
        for name in _GREEK.split()
    },
    **{digit: f"{{}}_{i}" for i, digit in enumerate("₀₁₂₃₄₅₆₇₈₉")},
    **{digit: f"{{}}^{i}" for i, digit in enumerate("⁰¹²³⁴⁵⁶⁷⁸⁹")},
    "−": "-",
    "·": r"\cdot ",
    "×": r"\times ",
    "⊙": r"\odot ",
    "⊗": r"\otimes ",
    "≠": r"\ne ",
    "≤": r"\le ",
    "≥": r"\ge ",
    "∞": r"\infty ",
    "…": r"\dots ",
    "′": "{}'",
    "∂": r"\partial ",
    "½": r"\tfrac{1}{2}",
    "→": r"\to ",
    "ᵀ": r"{}^\top ",
    "≈": r"\approx ",
    "⌊": r"\lfloor ",
    "⌋": r"\rfloor ",
    "<": "<",
    ">": ">",
    "|": "|",
    "\\": r"\backslash ",
    "~": r"\sim ",
    "^": r"\hat{}",
    "_": r"\_",
    "{": r"\{",
    "}": r"\}",
    "#": r"\#",
    "$": r"\$",
    "%": r"\%",
    "&": r"\&",
}


def _escaped(character: str, *, in_math: bool) -> str:
    if character in _SYMBOLS:
        return _SYMBOLS[character] if in_math else f"${_SYMBOLS[character]}$"
    if character in _ACCENTED:
        return f"\\textit{{{character}}}" if in_math else character
    if not character.isascii():
        # A document defines \glyph, since pdflatex stops at a character that it has no font for.
        return f"\\glyph{{{ord(character):04X}}}{{{character}}}"
    if character in "\"`'" or (in_math and character in "-:"):
        return f"\\texttt{{{character}}}" if character in "\"`'" else f"\\text{{{character}}}"
    return r"\ " if in_math and character == " " else character


def escape(text: str, *, in_math: bool = False) -> str:
    """Write any text so that LaTeX prints it and does not obey it."""
    return "".join(_escaped(character, in_math=in_math) for character in printable(text))


class _Latex(Renderer):
    def name(self, text: str) -> str:
        escaped = escape(text, in_math=True)
        return escaped if len(text) == 1 else f"\\mathit{{{escaped}}}"

    def word(self, text: str) -> str:
        if text in ("Σ", "Π"):
            return r"\sum" if text == "Σ" else r"\prod"
        escaped = escape(text, in_math=True)
        return (
            f"\\mathrm{{{escaped}}}" if any(c.isalpha() and c.isascii() for c in text) else escaped
        )

    def sign(self, sign: str) -> str:
        if sign.isalpha():
            return f"\\;\\mathrm{{{sign}}}\\;"
        return r"\," if sign == " " else f" {escape(sign, in_math=True).strip()} "

    def fraction(self, top: str, bottom: str) -> str:
        return f"\\frac{{{top}}}{{{bottom}}}"

    def raised(self, base: str, exponent: Term) -> str:
        is_transpose = (exponent.head, exponent.label) == ("word", "T")
        return f"{base}^\\top " if is_transpose else f"{base}^{{{self.render(exponent)}}}"

    def lowered(self, base: str, index: str) -> str:
        return f"{base}_{{{self.word(index)}}}"

    def fenced(self, inner: str, fences: str = "()") -> str:
        left, right = (escape(fence, in_math=True) for fence in fences)
        is_tall = r"\frac" in inner or r"\sum" in inner
        return f"\\left{left}{inner}\\right{right}" if is_tall else left + inner + right

    def root(self, x: Term) -> str:
        return f"\\sqrt{{{self.render(x)}}}"


LATEX = _Latex()
