"""Spell mathematical symbols out for a terminal whose encoding lacks them."""

import codecs
import re
import sys
import unicodedata

SPELL_OUT = "tinygrad_nn.spell_out"
"""The name of an error handler for `str.encode` and for text streams."""

_SPELLINGS = str.maketrans(
    {
        **dict(zip("∂−─⊙·×⎡⎢⎣⎤⎥⎦⋮′↓", "d--*.x[[[]]]:'v", strict=True)),
        "σ": "sigmoid",
        "Σ": "sum",
        "Π": "prod",
        "Φ": "Phi",
        "π": "pi",
        "ε": "eps",
        "√": "sqrt",
        "∛": "cbrt",
        "∞": "inf",
        "½": "1/2",
        "±": "+/-",
        "⊗": "outer",
        "→": "->",
        "≈": "~",
        "≠": "!=",
        "≤": "<=",
        "≥": ">=",
        "⌊": "floor(",
        "⌋": ")",
        **dict.fromkeys("…⋯⋱", "..."),
        **dict(zip("₀₁₂₃₄₅₆₇₈₉", "0123456789", strict=True)),
    }
)
_RAISED = re.compile("[ᵀ⁻⁰¹²³⁴-⁹]+")


def _spell_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end]
    text = _RAISED.sub(lambda run: "^" + unicodedata.normalize("NFKC", run[0]), text)
    return text.translate(_SPELLINGS).encode("ascii", "backslashreplace").decode(), error.end


codecs.register_error(SPELL_OUT, _spell_out)


def for_stdout(text: str) -> str:
    """Make text that `print` can write. Under UTF-8 it is unchanged."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text.encode(encoding, SPELL_OUT).decode(encoding)
