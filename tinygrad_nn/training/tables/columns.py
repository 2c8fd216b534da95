"""Read whole columns as numbers or as labels, and encode them as a network's inputs."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tinygrad_nn.ops.op import Array
from tinygrad_nn.training.tables import cells
from tinygrad_nn.training.tables.cells import quoted
from tinygrad_nn.training.tables.files import Table

MISSING = "(missing)"

_ID_NAME = re.compile(r"(.*[ _.-])?(id|no\.?|nr\.?|index|row|#)|unnamed: \d+|.*(编号|序号|学号)")


@dataclass
class Reader:
    """Reads a table's columns. `decimal` is the decimal mark, if the user has named it."""

    table: Table
    decimal: str | None = None

    def unit(self, name: str) -> str:
        """Find the unit that follows most of a column's numbers, as in 12 kg, if there is one."""
        spread = _spread(self.table.column(name))
        matches = filter(None, map(cells.MEASUREMENT.fullmatch, spread))
        units = Counter(match[1].lower() for match in matches)
        present = sum(1 for cell in spread if cells.label(cell, ".")) if units else 0
        common = [unit for unit, count in units.items() if 2 * count > present]
        return next((unit for unit in common if not re.fullmatch("e[23]", unit)), "")

    def _bare(self, name: str, unit: str) -> list[str]:
        column = self.table.column(name)
        suffix = re.compile(rf"(?<=\d)\s?{re.escape(unit)}$", re.IGNORECASE)
        return [suffix.sub("", cell) for cell in column] if unit else column

    def numbers(self, name: str, unit: str, fix: str = "") -> Array:
        """Read a column as floats, with NaN where a cell is missing. A word is an error."""
        column = self._bare(name, unit)
        mark = self._mark(name, column)
        values = [cells.number(cell, mark) for cell in column]
        if None in values:
            row = values.index(None)
            raise ValueError(
                f"{self.table.place(row, name)}: {quoted(column[row])} is not a number, in a "
                f"column of {unit or 'numbers'}. Correct it, or leave the cell empty.{fix}"
            )
        self._check_units(name, column, values)
        return np.array(values)

    def labels(self, name: str) -> tuple[Array, dict[str, str]]:
        """Read a column as categories, and give the most common spelling of each."""
        column = self.table.column(name)
        mark = self.decimal or _evidence(column) or "."
        counts = Counter(column)
        meaning = {cell: cells.label(cell, mark) or MISSING for cell in counts}
        spellings = {meaning[cell]: cells.tidy(cell) for cell, _ in counts.most_common()[::-1]}
        return np.array([meaning[cell] for cell in column], object), spellings | {MISSING: MISSING}

    def kind(self, name: str) -> str:
        """Tell whether a column holds "numbers", "labels", "dates" or "nothing"."""
        counts = Counter(_spread(self._bare(name, self.unit(name))))
        values = {cell: cells.number(cell, ".") for cell in counts}
        words = [cell for cell, value in values.items() if value is None]
        numbers = [cell for cell, value in values.items() if value is not None and value == value]

        def total(group: list[str]) -> int:
            return sum(counts[cell] for cell in group)

        # A column that is mostly numbers stays one, so that a stray word is reported.
        if numbers and (total(numbers) >= total(words) or len(numbers) > 2 * len(words)):
            return "numbers"
        if 2 * total([w for w in words if cells.DATE.fullmatch(cells.key(w))]) > total(words):
            return "dates"
        return "labels" if any(cells.label(cell, ".") for cell in counts) else "nothing"

    def _mark(self, name: str, column: list[str]) -> str:
        """Settle whether 1,234 is a thousand or about one, by what other cells show."""
        delimiter = self.table.delimiter
        if mark := self.decimal or _evidence(column):
            return mark
        row = next((i for i, cell in enumerate(column) if _is_ambiguous(cell)), None)
        if row is None or (delimiter in (None, ",") and "." in column[row]):
            return "."
        if len(self._marks_elsewhere) == 1:
            return next(iter(self._marks_elsewhere))
        usual = "," if delimiter == ";" else "."
        if usual in column[row]:
            return usual
        raise ValueError(
            f"{self.table.place(row, name)}: {quoted(column[row])} may have a decimal mark or a "
            "thousands separator. Add --decimal point or --decimal comma."
        )

    @cached_property
    def _marks_elsewhere(self) -> set[str]:
        return {mark for column in self.table.cells.T if (mark := _evidence(column.tolist()))}

    def _check_units(self, name: str, column: list[str], values: list[float | None]) -> None:
        """Refuse 45 among percentages, and dollars among euros."""
        units = Counter(cells.UNIT.findall("".join(column)))
        if not units:
            return
        usual = units.most_common(1)[0][0]
        for row, (cell, value) in enumerate(zip(column, values, strict=True)):
            is_bare = usual == "%" and value == value and value != 0 and "%" not in cell
            if is_bare or set(cells.UNIT.findall(cell)) - {usual}:
                other = next(i for i, each in enumerate(column) if usual in each)
                raise ValueError(
                    f"{self.table.place(row, name)}: {quoted(cell)} is not in the same unit as "
                    f"{quoted(column[other])} in row {self.table.row_numbers[other]}"
                )


def _spread(column: list[str]) -> list[str]:
    """Take enough cells, from all over a column, to judge it by."""
    filled = [*filter(None, column)]
    return filled[:: len(filled) // 1000 + 1]


def _is_ambiguous(cell: str) -> bool:
    return ("." in cell or "," in cell) and len(cells.marks_that_fit(cell)) == 2


def _evidence(column: list[str]) -> str | None:
    """Find the decimal mark from the first cell that fits only one, such as 2,5 or 1.000.000."""
    seen = set()
    for cell in column:
        if ("." in cell or "," in cell) and cell not in seen:
            if len(marks := cells.marks_that_fit(cell)) == 1:
                return marks[0]
            seen.add(cell)
    return None


def is_identifier(name: str, values: Array) -> bool:
    """Tell whether a column only names the rows. A network would learn it by heart."""
    if values.dtype == object:
        present = values[values != MISSING]
        return len(present) >= 20 and len(set(present)) > 0.9 * len(present)
    named_so = _ID_NAME.fullmatch(cells.key(re.sub("(?<=[a-z])I[Dd]$", " id", name)))
    is_whole = bool((values == np.round(values)).all())
    return bool(named_so) and is_whole and len(np.unique(values)) == len(values)


@dataclass
class Numeric:
    """A column of numbers, scaled to mean 0 and spread 1. A missing one becomes the mean."""

    name: str
    unit: str
    mean: float
    spread: float
    marks_missing: bool  # whether a second input says that the number was missing

    @classmethod
    def fitted(cls, name: str, values: Array, unit: str = "") -> "Numeric":
        """Take the scale from the training rows."""
        present = values[~np.isnan(values)]
        if not len(present) or present.min() == present.max():
            return cls(name, unit, float(present[:1].sum()), 0.0, 0 < len(present) < len(values))
        size = np.abs(present).max()  # divided out, so that no square overflows
        mean, spread = size * (present / size).mean(), size * (present / size).std()
        return cls(name, unit, float(mean), float(spread), len(present) < len(values))

    def inputs(self) -> list[str]:
        """Name the inputs. A column that never varies has nothing to teach, and gets none."""
        return [self.name] * (self.spread > 0) + [f"{self.name} {MISSING}"] * self.marks_missing

    def encode(self, values: Array, out: Array) -> None:
        """Write the inputs into `out`, which starts as zeros."""
        missing = np.isnan(values)
        if self.spread:
            out[:, 0] = np.where(missing, 0, (values - self.mean) / self.spread)
        if self.marks_missing:
            out[:, -1] = missing


@dataclass
class Categorical:
    """A column of labels, with an input for each. One that training never saw sets none."""

    name: str
    spellings: dict[str, str]

    @classmethod
    def fitted(cls, name: str, labels: Array, spellings: dict[str, str]) -> "Categorical":
        """Take the categories from the training rows, with numbers in their own order."""

        def order(label: str) -> tuple[float, str]:
            value = cells.number(label, ".")
            return (np.inf if value is None or value != value else value), label

        return cls(name, {label: spellings[label] for label in sorted(set(labels), key=order)})

    def inputs(self) -> list[str]:
        """Name the inputs. A column that never varies has nothing to teach, and gets none."""
        names = [f"{self.name} = {spelling}" for spelling in self.spellings.values()]
        return names if len(names) > 1 else []

    def ids(self, labels: Array) -> Array:
        """Number the labels, with −1 for those that are not known."""
        known = {label: i for i, label in enumerate(self.spellings)}
        return np.array([known.get(label, -1) for label in labels], int)

    def encode(self, labels: Array, out: Array) -> None:
        """Write the inputs into `out`, which starts as zeros."""
        ids = self.ids(labels)
        out[ids >= 0, ids[ids >= 0]] = 1


Column = Numeric | Categorical
