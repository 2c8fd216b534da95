"""What `train` and `predict` both take."""

import enum
from pathlib import Path
from typing import Annotated

import typer


class Mark(enum.StrEnum):
    """A decimal mark."""

    point = "point"
    comma = "comma"


MARKS: dict[Mark | None, str | None] = {Mark.point: ".", Mark.comma: ",", None: None}

TablePath = Annotated[
    Path, typer.Argument(metavar="TABLE", help="A CSV, TSV, delimited .txt or xlsx file.")
]
Decimal = Annotated[
    Mark | None, typer.Option(help="The decimal mark, where cells such as 1,234 leave it open.")
]
Encoding = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="The text encoding, such as utf-8 or gbk, if it is misjudged."
    ),
]
