"""Identifiers for generated code."""

import keyword
import unicodedata
from collections import Counter
from collections.abc import Iterable
from types import CodeType

from tinygrad_nn.tracing.spelling import HELPERS

_RESERVED = {"np", "abs", "__debug__", *keyword.kwlist, *(op.name for op in HELPERS)}


class Names:
    """Turns any text into identifiers that are safe, and differ from each other."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = {*_RESERVED, *reserved}
        self._counts: Counter[str] = Counter()

    def new(self, text: str | None) -> str:
        """Make a name that resembles `text`, or a numbered one for None."""
        letters = unicodedata.normalize("NFKC", text or "tmp")  # as Python itself reads names
        if not letters.isidentifier():
            words = "".join(c if f"_{c}".isidentifier() else " " for c in letters).split()
            letters = "_".join(words)
        stem = letters[:40] or "x"
        name = stem = stem if stem.isidentifier() else f"x{stem}"
        while name in self._taken or (name == "tmp" and not text):
            self._counts[stem] += 1
            name = f"{stem}{'_' * bool(text)}{self._counts[stem]}"
        self._taken.add(name)
        return name


def codes_in(code: CodeType) -> list[CodeType]:
    """List a function's code, and that of the functions and comprehensions inside it."""
    found = [code]
    for each in found:
        found += [inner for inner in each.co_consts if isinstance(inner, CodeType)]
    return found
