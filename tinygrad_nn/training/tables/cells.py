"""What a cell means: nothing, a number or a label, however it was typed."""

import math
import re
import unicodedata

_NO_LABEL = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "?"})
_NO_NUMBER = _NO_LABEL | {"-", "--", "–", "—", "."}  # as labels, these may well mean something
_OTHER_MARK = {".": ",", ",": "."}

_NUMBERS = {
    mark: re.compile(
        rf"(?P<whole>[+-]?(?:\d*|[1-9]\d{{0,2}}(?:[{other} '’]\d{{3}})+))"
        rf"(?:[{mark}](?P<fraction>\d*))?(?P<exponent>e[+-]?\d+)?"
    )
    for mark, other in _OTHER_MARK.items()
}
UNIT = re.compile("[$€£¥₹₩₽%]")
MEASUREMENT = re.compile(r"[-+−]?[\d.,]*\d\s?((?:[^\W\d_]|[°℃㎡])[^\d\s]{0,7}[23]?)")
"""A number and its unit, such as 12.5 kg."""
DATE = re.compile(
    r"(\d{1,4}[-/.年]\d{1,2}[-/.月]\d{1,4}日?|\d{1,2}[- ][a-z]{3,9}[- ]\d{2,4})([ t].*)?"
)


def tidy(cell: str) -> str:
    """Drop stray spaces, and characters that cannot be seen."""
    words = " ".join(cell.split())
    return words if words.isprintable() else "".join(filter(str.isprintable, words)).strip()


def key(cell: str) -> str:
    """Give the form in which names and labels are compared: Red, RED and ｒｅｄ are one."""
    return tidy(unicodedata.normalize("NFKC", cell)).casefold()


def quoted(cell: str) -> str:
    """Quote a user's text for a message."""
    return repr(cell if len(cell) <= 40 else cell[:39] + "…")


def label(cell: str, mark: str) -> str | None:
    """Read a cell as a category, or None if it is missing. 2, 2.0 and 2,0 are one category."""
    text = key(cell)
    if text in _NO_LABEL:
        return None
    # Long codes stay text, since floats would merge them.
    value = number(text, mark) if len(text) < 16 and not UNIT.search(text) else None
    return text if value is None or math.isnan(value) else f"{value:.15g}"


def number(cell: str, mark: str) -> float | None:
    """Read a cell as a number: NaN if it is missing, and None if it is a word.

    `mark` is the decimal mark, which matters only where a cell such as 1,234 fits both.
    """
    if _OTHER_MARK[mark] not in cell and "_" not in cell:
        try:
            value = float(cell.replace(",", "."))
            return None if math.isinf(value) else value
        except ValueError:
            pass
    if key(cell) in _NO_NUMBER:
        return math.nan
    found = _with_mark(cell, mark)
    return _with_mark(cell, _OTHER_MARK[mark]) if found is None else found


def marks_that_fit(cell: str) -> list[str]:
    """List the decimal marks with which a cell is a number."""
    return [mark for mark in _NUMBERS if _with_mark(cell, mark) is not None]


def _with_mark(cell: str, mark: str) -> float | None:
    text = key(cell).replace("−", "-")
    text = f"-{text[1:-1]}" if text[:1] + text[-1:] == "()" else text  # an accountant's minus
    parts = _NUMBERS[mark].fullmatch(re.sub(rf" ?{UNIT.pattern} ?", "", text, count=1))
    if not parts or re.search(rf"\d ?{UNIT.pattern} ?\d", text):
        return None
    whole = re.sub("[., '’]", "", parts["whole"])
    try:
        value = float(f"{whole}.{parts['fraction'] or ''}{parts['exponent'] or ''}")
    except ValueError:  # a sign or a mark with no digit
        return None
    return None if math.isinf(value) else value / 100 if "%" in text else value
