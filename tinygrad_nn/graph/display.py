"""Numbers, shapes and users' text, as every diagram and explanation writes them."""

import math
import unicodedata
from typing import NamedTuple

import numpy as np

from tinygrad_nn.ops.op import Array

_SUBSCRIPTS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")


def printable(text: object) -> str:
    """Drop the control characters, which no picture can show and some formats forbid."""
    spaced = str(text).translate(dict.fromkeys(map(ord, "\t\n\r\u2028\u2029"), " "))
    hidden = ("Cc", "Cs")
    return "".join(
        c for c in spaced if unicodedata.category(c) not in hidden and c not in "\ufffe\uffff"
    )


def shape_text(shape: tuple[int, ...]) -> str:
    """Write a shape as 5×3. A vector is (5,), so that it is not taken for a value or a column."""
    return f"({shape[0]},)" if len(shape) == 1 else "×".join(map(str, shape)) or "scalar"


def subscript(*indices: int) -> str:
    """Write indices as in w₁₂, or as in w₁,₁₂ where one has several digits."""
    return ("," if max(indices) > 9 else "").join(map(str, indices)).translate(_SUBSCRIPTS)


def counted(n: int, noun: str) -> str:
    """Write "1 op" or "3,000 ops"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def number_text(x: float, spec: str = ".4g") -> str:
    """Write one number, with a true minus sign and a short exponent."""
    if not math.isfinite(x):
        return "NaN" if math.isnan(x) else "∞" if x > 0 else "−∞"
    digits, _, exponent = format(x, spec).partition("e")
    if float(digits) == 0:
        return "0" if exponent else digits.lstrip("-")
    return (f"{digits}e{int(exponent)}" if exponent else digits).replace("-", "−")


def _table_texts(values: list[float], decimals: int) -> list[str]:
    """Write a table's numbers alike, except that a large one gives up some of its decimals."""
    sizes = [abs(x) for x in values if math.isfinite(x)]
    largest, is_alone = max(sizes, default=0), len(values) == 1

    def spec(x: float) -> str:
        if largest < 1e6 and all(size % 1 == 0 for size in sizes):
            return ".0f"
        if not (1e-4 if is_alone else 1e-3) <= largest < 1e6:
            return ".1e"
        if is_alone:
            return ".4g" if largest < 1e3 else ".0f"
        if largest < 1:
            return f".{max(decimals, 1 - math.floor(math.log10(largest)))}f"
        return f".{sum(abs(x) < 10**power for power in range(1, decimals + 1))}f"

    return [number_text(x, spec(x)) for x in values]


class Cell(NamedTuple):
    """One cell of a table. `value` is None for an ellipsis."""

    text: str
    value: float | None


def shown_indices(length: int, limit: int) -> list[int | None]:
    """Pick at most `limit` places from the two ends of an axis. None stands for the rest."""
    if length <= limit:
        return list(range(length))
    return [*range(limit // 2), None, *range(length - (limit - 1) // 2, length)]


def cells(array: Array, rows: int, columns: int, decimals: int = 2) -> list[list[Cell]]:
    """Lay out a scalar, a vector (as a row) or a matrix, with ellipses if it does not fit."""
    matrix = np.atleast_2d(array)
    down, across = shown_indices(len(matrix), rows), shown_indices(matrix.shape[1], columns)
    values = {
        (i, j): matrix[i, j].item() for i in down for j in across if i is not None and j is not None
    }
    if matrix.dtype.kind == "f":
        texts = dict(zip(values, _table_texts(list(values.values()), decimals), strict=True))
    else:
        texts = {place: number_text(x, "d") for place, x in values.items()}

    def cell(i: int | None, j: int | None) -> Cell:
        if i is None or j is None:
            return Cell("⋱" if i is j else "⋮" if i is None else "⋯", None)
        return Cell(texts[i, j], float(values[i, j]))

    return [[cell(i, j) for j in across] for i in down]


def log10_norm(array: Array) -> float:
    """Get log₁₀ of the Euclidean norm, also where the squares would underflow or overflow."""
    sizes = np.abs(np.asarray(array, float))
    largest = float(sizes.max(initial=0))
    if largest == 0 or not math.isfinite(largest):
        return -math.inf if largest == 0 else largest
    with np.errstate(under="ignore"):
        return math.log10(largest) + math.log10(np.square(sizes / largest).sum()) / 2


def _short(x: float) -> str:
    return number_text(x, ".3g" if 0.01 <= abs(x) < 999 else ".1e")


def norm_text(array: Array) -> str:
    """Write the Euclidean norm."""
    with np.errstate(all="ignore"):
        return _short(float(np.power(10.0, log10_norm(array))))


def statistics(array: Array) -> list[tuple[str, str]]:
    """Sum up an array that is too large to show, as pairs of a label and a number."""
    values = np.asarray(array, float).ravel()
    finite = values[np.isfinite(values)]
    found = []
    if finite.size:
        with np.errstate(all="ignore"):
            measures = {"min": finite.min(), "mean": finite.mean(), "max": finite.max()}
        rounding = 4 * np.finfo(np.result_type(array, np.float32)).eps * np.abs(finite).max()
        if abs(measures["mean"]) < rounding:  # as for the gradient of a softmax, which sums to 0
            measures["mean"] = 0
        found = [(label, _short(x)) for label, x in measures.items()]
    counts = {"NaN": np.isnan(values).sum(), "infinite": np.isinf(values).sum()}
    return found + [(label, f"{n:,}") for label, n in counts.items() if n]
