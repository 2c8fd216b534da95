"""Find the header and the rows in a text file or a workbook, as people save them."""

import csv
import difflib
import io
import math
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.graph.display import counted
from tinygrad_nn.ops.op import Array
from tinygrad_nn.training.tables.cells import key, quoted, tidy
from tinygrad_nn.training.tables.summaries import AVERAGES, TOTALS, averages_below, caption_of

MAX_BYTES, MAX_CELLS, MAX_COLUMNS = 200_000_000, 20_000_000, 2_000

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "cp1252"]
_DELIMITERS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars", " ": "spaces"}
_TOP = 50  # the header is among this many rows


class Row(NamedTuple):
    """A row's cells, and its number in a spreadsheet or an editor."""

    number: int
    cells: list[str]

    def filled(self) -> int:
        """Count the cells that are not blank."""
        return sum(1 for cell in self.cells if cell.strip())


class Sheet(NamedTuple):
    """The rows that hold anything, and how they were read."""

    rows: Iterator[Row]
    delimiter: str | None
    form: str
    notes: Sequence[str] = ()


@dataclass
class Table:
    """Text cells under named columns."""

    names: list[str]
    cells: Array
    row_numbers: Array
    delimiter: str | None  # None for a workbook
    form: str  # how the file was read, in words
    notes: list[str] = field(default_factory=list)
    _latest: dict[str, list[str]] = field(default_factory=dict)

    @cached_property
    def _keys(self) -> list[str]:
        return [key(name) for name in self.names]

    def position(self, name: str) -> int:
        """Find a column, whatever its letter case and spaces."""
        keys = self._keys
        if keys.count(key(name)) > 1:
            raise ValueError(f"two columns are called {quoted(name)}; rename one")
        if key(name) not in keys:
            raise _no_column(name, self.names)
        return keys.index(key(name))

    def column(self, name: str) -> list[str]:
        """Get a column's cells."""
        if name not in self._latest:  # a column is asked for several times in a row
            self._latest = {name: self.cells[:, self.position(name)].tolist()}
        return self._latest[name]

    def place(self, row: int, name: str) -> str:
        """Say where a cell is, as the user would look for it."""
        return f"row {self.row_numbers[row]}, column {quoted(name)}"


def some(items: Sequence[Any], most: int = 6) -> str:
    """List the first few items."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(str, items[:most])) + rest


def rows_called(numbers: Sequence[int]) -> str:
    """Name some rows."""
    return f"row{'s' * (len(numbers) > 1)} {some(numbers)}"


def _no_column(name: str, names: Sequence[str]) -> ValueError:
    by_key = {key(each): quoted(each) for each in names if each.strip()}
    close = difflib.get_close_matches(key(name), by_key, 1)
    hint = f" Did you mean {by_key[close[0]]}?" if close else ""
    listed = some([*by_key.values()], 20)
    return ValueError(f"there is no column {quoted(name)}. The columns are {listed}.{hint}")


def read_table(path: Path, wanted: Sequence[str], encoding: str | None = None) -> Table:
    """Read the table whose header has the `wanted` names. In a workbook, the first such sheet."""
    _refuse_over(MAX_BYTES, path.stat().st_size, f"bytes in {path.name}")
    sheets = (
        _workbook(path) if path.suffix.lower() in _WORKBOOKS else [_text(path, wanted[0], encoding)]
    )
    problems = []
    for sheet in sheets:
        top = list(islice(sheet.rows, _TOP))
        if not top:
            continue
        header = _header(top, wanted)
        present = {key(cell) for cell in header.cells}
        if absent := [name for name in wanted if key(name) not in present]:
            is_plain = sheet.delimiter is None or "".join([*header.cells, *wanted]).isascii()
            fix = "" if is_plain else " If letters look wrong, add --encoding."
            problem = _no_column(absent[0], header.cells)
            problems.append(ValueError(f"{problem} ({path.name}: {sheet.form}.){fix}"))
            continue
        return _table(header, top, sheet)
    raise problems[0] if problems else ValueError(f"{path.name} is empty")


def _refuse_over(limit: int, count: int, what: str) -> None:
    if count > limit:
        raise ValueError(f"there are more {what} than the limit of {limit:,}")


def _header(top: list[Row], wanted: Sequence[str]) -> Row:
    """A title fills few cells. Of the other rows, take the first with most of the names."""
    widest, keys = max(row.filled() for row in top), {key(name) for name in wanted}

    def merit(row: Row) -> tuple[int, bool]:
        is_wide = 2 * row.filled() > widest
        return len(keys & {key(cell) for cell in row.cells}), is_wide

    return max(top, key=merit)


def _table(header: Row, top: list[Row], sheet: Sheet) -> Table:
    names = [tidy(cell) for cell in header.cells]
    width = max(i for i, name in enumerate(names) if name) + 1
    _refuse_over(MAX_COLUMNS, width, "columns")
    skipped = {"above the header": [row.number for row in top[: top.index(header)]]}
    body = chain(top[top.index(header) + 1 :], sheet.rows)
    blocks, numbers = [], []
    data = _data_rows(body, header, width, skipped)
    while block := list(islice(data, 5000)):  # NumPy keeps text in a quarter of Python's memory
        blocks.append(np.strings.strip(np.array([row.cells[:width] for row in block], "T")))
        numbers += [row.number for row in block]
        _refuse_over(MAX_CELLS, len(numbers) * width, "cells")
    if not blocks:
        raise ValueError(f"there are no rows below the header, which is row {header.number}")
    cells = np.concatenate(blocks)
    kept = len(cells) - averages_below(cells)
    skipped["the average of the rows above"] = numbers[kept:]
    cells, numbers = cells[:kept], numbers[:kept]
    notes = [*sheet.notes]
    notes += [f"Skipped {rows_called(found)}: {why}." for why, found in skipped.items() if found]
    if empty := numbers[-1] - header.number - len(numbers):
        notes.append(f"Passed over {counted(empty, 'line')} with no data.")
    return Table(names[:width], cells, np.array(numbers), sheet.delimiter, sheet.form, notes)


def _data_rows(
    rows: Iterable[Row], header: Row, width: int, skipped: dict[str, list[int]]
) -> Iterator[Row]:
    """Pass on the rows that hold data, and note the others in `skipped`."""
    doubtful: list[Row] = []  # footnotes and totals, unless data follows
    summaries = {*TOTALS, *AVERAGES}
    previous = header.number
    for row in rows:
        set_apart = bool(doubtful) or row.number > previous + 1
        previous = row.number
        if row.cells == header.cells:
            skipped.setdefault("the header again", []).append(row.number)
        elif caption_of(row.cells) in (summaries if set_apart else summaries & TOTALS) or (
            (len(row.cells) < width or (set_apart and width > 2)) and row.filled() == 1
        ):
            doubtful.append(row)
        else:
            for each in (*doubtful, row):
                if len(each.cells) != width:
                    _check_width(each, header, width)
                summaries.discard(caption_of(each.cells))  # here it is a category
                yield each
            doubtful = []
    skipped["a note or a total below the table"] = [row.number for row in doubtful]


def _check_width(row: Row, header: Row, width: int) -> None:
    if len(row.cells) < width:
        raise ValueError(
            f"row {row.number} ends before column {quoted(header.cells[len(row.cells)])}: it has "
            f"{len(row.cells)} of {width} cells. A missing value needs an empty cell."
        )
    for position, cell in enumerate(row.cells[width:], width + 1):
        if cell.strip():
            raise ValueError(
                f"row {row.number} has {quoted(cell)} in column {position}, but the header (row "
                f"{header.number}) ends at column {width}. Name that column, or put quotes around "
                "text that holds the delimiter."
            )


def _text(path: Path, name: str, encoding: str | None) -> Sheet:
    import clevercsv
    from charset_normalizer import from_bytes

    # Tables look like noise beside prose, so no encoding is ruled out for the look of its text.
    encodings = [encoding] if encoding else _ENCODINGS
    matches = from_bytes(
        path.read_bytes(), cp_isolation=encodings, threshold=math.inf, preemptive_behaviour=False
    )
    # Other text is hardly ever valid UTF-8 by chance, so that outweighs any score.
    match = next((each for each in matches if each.encoding == "utf_8"), matches.best())
    if match is None or "\0" in (text := str(match)):
        raise ValueError(
            f"{path.name} holds NUL bytes, or is not text in {' or '.join(encodings)}. "
            "Save it as CSV in UTF-8, or name its --encoding."
        )
    lines = io.StringIO(text, newline=None).readlines()
    top = [line[:30_000] for line in islice(filter(str.strip, lines), _TOP)]
    # Only what occurs in a line that could be the header can be the delimiter.
    headers = "".join([line for line in top if key(name) in key(line)] or top)
    candidates = [each for each in ",;\t|" if each in headers]
    dialect = clevercsv.Sniffer().sniff("".join(top)[:30_000], delimiters=candidates)
    lone = candidates[0] if candidates else " " if path.suffix.lower() == ".txt" else "\t"
    delimiter = (dialect and dialect.delimiter) or lone
    used, notes = match.encoding.replace("_", "-").upper(), []
    if used != "UTF-8":  # only the user can tell a wrong guess, and only by seeing some letters
        odd = next((line for line in lines if not line.isascii()), "")
        word = re.search(r"\w{0,20}[^\0-\x7f]\w{0,20}", odd)
        hint = f", as in {quoted(word[0])}. If that looks wrong, add --encoding" if word else ""
        notes = [f"The text is read as {used}{hint}."]
    form = f"{used}, split at {_DELIMITERS[delimiter]}"
    return Sheet(_records(lines, delimiter), delimiter, form, notes)


def _records(lines: list[str], delimiter: str) -> Iterator[Row]:
    reader, done = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for cells in reader:
            if reader.line_num > done + 1:  # a cell with line breaks, or one that swallowed rows
                first, second = (line.count(delimiter) for line in lines[done : done + 2])
                if first == second > 0:
                    raise csv.Error("its text runs on into the next row")
            if "".join(cells).strip():
                yield Row(done + 1, cells)
            done = reader.line_num
    except csv.Error as error:
        raise ValueError(f"row {done + 1} seems to leave a quote open: {error}") from None


def _workbook(path: Path) -> Iterator[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            _check_unpacked(path)
        with CalamineWorkbook.from_path(path) as book:
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(
                    name, load_merged_cells=path.suffix.lower() != ".ods"
                )
                _refuse_over(MAX_CELLS, sheet.height * sheet.width, f"cells in {quoted(name)}")
                grid = enumerate(_unmerged(sheet), 1)
                rows = (Row(number, [*map(_as_text, cells)]) for number, cells in grid)
                yield Sheet(filter(Row.filled, rows), None, f"sheet {quoted(name)}")
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path.name} cannot be read as a workbook: {error}") from None


def _unmerged(sheet: Any) -> list[list[Any]]:
    """Get a sheet's values. A cell that is merged down several rows belongs to each of them."""
    grid: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges or ():
        for row in grid[top + 1 : bottom + 1] if left == right else ():
            row[left : left + 1] = grid[top][left : left + 1]
    return grid


def _check_unpacked(path: Path) -> None:
    """A small workbook can unpack to any size, and a sheet is loaded as one full rectangle."""
    with zipfile.ZipFile(path) as archive:
        parts = archive.infolist()
        _refuse_over(5 * MAX_BYTES, sum(part.file_size for part in parts), "unpacked bytes")
        for part in parts:
            with archive.open(part) as file:
                corner = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', file.read(2000))
            if corner:
                columns = sum((c - 64) * 26**i for i, c in enumerate(corner[1][::-1]))
                extent = f"cells up to {corner[1].decode()}{corner[2].decode()}, blank ones too,"
                _refuse_over(5 * MAX_CELLS, columns * int(corner[2]), extent)


def _as_text(cell: Any) -> str:
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
