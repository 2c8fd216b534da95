"""`tinygrad-nn predict`: apply a model from `train` to another table."""

import csv
import io
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from tinygrad_nn.cli.table_options import MARKS, Decimal, Encoding, TablePath

# A spreadsheet that splits at semicolons starts a new cell after one, quoted or not.
_FORMULA = re.compile(r"(^|;)(?=[\s\"]*[-=+@＝＋－＠])")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?")


def run(
    model_file: Annotated[
        Path, typer.Argument(metavar="MODEL", help="The model.safetensors that train wrote.")
    ],
    path: TablePath,
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy this column to the output. May be repeated."),
    ] = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Print a prediction for each row of a table, as CSV. Columns are matched by name."""
    import numpy as np

    from tinygrad_nn.training.tables.cells import tidy
    from tinygrad_nn.training.tables.columns import Reader
    from tinygrad_nn.training.tables.files import read_table
    from tinygrad_nn.training.tables.model import TableModel

    model = TableModel.load(model_file / "model.safetensors" if model_file.is_dir() else model_file)
    table = read_table(path, [feature.name for feature in model.features], encoding)
    names = [table.names[table.position(name)] for name in keep or ()]
    columns = [[as_text(tidy(cell)) for cell in table.column(name)] for name in names]
    values = model.read(Reader(table, MARKS[decimal]))
    outputs = model.predict(values, np.arange(len(table.cells)))
    if len(broken := np.argwhere(~np.isfinite(outputs))):
        raise ValueError(
            f"row {table.row_numbers[broken[0, 0]]} has numbers too large to work with"
        )

    target = model.target.name
    names.append(f"predicted {target}" if target in names else target)
    if model.classes:
        labels = [*map(as_text, model.classes)]
        names += [f"P({label})" for label in model.classes]
        columns.append([labels[i] for i in outputs.argmax(axis=1)])
        columns += [[f"{p:.6f}" for p in column.tolist()] for column in outputs.T]
    else:
        columns.append([f"{value:.10g}" for value in outputs.tolist()])

    for note in table.notes:
        print(note, file=sys.stderr)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(as_text, names))
    writer.writerows(zip(*columns, strict=True))


def as_text(cell: str) -> str:
    """Put an apostrophe before whatever a spreadsheet would take for a formula."""
    return cell if _NUMBER.fullmatch(cell) else _FORMULA.sub(r"\1'", cell)
