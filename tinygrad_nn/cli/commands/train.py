"""`tinygrad-nn train`: from a table to a trained network and its report."""

import enum
import sys
from pathlib import Path
from typing import Annotated

import typer

from tinygrad_nn.cli.table_options import MARKS, Decimal, Encoding, TablePath

_MOST_LAYERS = 20


class Task(enum.StrEnum):
    """What kind of answer to learn."""

    classification = "classification"
    regression = "regression"


def run(
    path: TablePath,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column to predict.")],
    hidden: Annotated[
        str,
        typer.Option(
            metavar="SIZES",
            help="Neurons in each hidden layer, as in 16 or 32,16. "
            "0 gives logistic or linear regression.",
        ),
    ] = "16",
    seed: Annotated[int, typer.Option(min=0, help="Fixes the split and the training.")] = 0,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where to write.", show_default="TABLE-model"),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace a model that is already there.")
    ] = False,
    task: Annotated[
        Task | None,
        typer.Option(metavar="KIND", help="classification or regression, to overrule the guess."),
    ] = None,
    categorical: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Read this column as categories. May be repeated."),
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Leave this column out. May be repeated."),
    ] = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
) -> None:
    """Train a network to predict one column of a table, and write a report that explains it."""
    import tinygrad_nn as tn
    from tinygrad_nn.cli import report
    from tinygrad_nn.training.checkpoints import replace_file
    from tinygrad_nn.training.tables.columns import Reader
    from tinygrad_nn.training.tables.files import read_table
    from tinygrad_nn.training.tables.learning import learn
    from tinygrad_nn.training.tables.problem import pose

    sizes, out = _sizes(hidden), out or Path(f"{path.stem}-model")
    model_file, report_file = out / "model.safetensors", out / "report.html"
    if out.exists() and not out.is_dir():
        raise ValueError(f"--out needs a folder, but {out} is a file")
    for file in (model_file, report_file):
        if file.exists() and not overwrite:
            raise ValueError(
                f"{file} exists. Add --overwrite to replace it, or choose another --out."
            )

    table = read_table(path, [target], encoding)
    problem = pose(Reader(table, MARKS[decimal]), target, task, categorical or (), ignore or ())
    print(report.what_was_read(path, table, problem), flush=True)
    tn.seed(seed)
    outcome = learn(problem, sizes, progress=sys.stderr.isatty())
    print(report.how_it_did(outcome))
    outcome.model.save(model_file)
    replace_file(report_file, report.page(path, table, problem, outcome).encode(errors="replace"))
    print(f"\nWrote {model_file} and {report_file}")


def _sizes(hidden: str) -> list[int]:
    parts = [part.strip() for part in hidden.split(",")]
    sizes = [int(part) for part in parts if part.isdecimal() and int(part)]
    if parts != ["0"] and not len(sizes) == len(parts) <= _MOST_LAYERS:
        raise ValueError(
            f"--hidden takes 0, or up to {_MOST_LAYERS} sizes as in 16 or 32,16, not {hidden!r}"
        )
    return sizes
