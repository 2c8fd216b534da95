"""The report's facts in words, and their layout for a terminal."""

from itertools import groupby
from pathlib import Path

from rich.cells import cell_len

from tinygrad_nn.training.tables.cells import tidy
from tinygrad_nn.training.tables.files import Table
from tinygrad_nn.training.tables.learning import Outcome
from tinygrad_nn.training.tables.problem import Problem

Grid = list[list[str]]


def reading(path: Path, table: Table) -> list[str]:
    """Say how the file was read."""
    size = f"{len(table.cells):,} rows and {sum(map(bool, table.names)):,} columns"
    return [f"Read {size} from {tidy(path.name)} ({table.form}).", *table.notes]


def columns(problem: Problem) -> Grid:
    """Tabulate what became of each column. A long run of like columns takes one line."""
    grid = []
    for decision, run in groupby(problem.decisions, problem.decisions.__getitem__):
        names = list(run)
        if len(names) > 5:
            names, decision = [f"{names[0]} … {names[-1]}"], f"{len(names)} columns: {decision}"
        grid += [[name, decision] for name in names]
    return grid


def training(outcome: Outcome) -> str:
    """Say what was trained, and for how long."""
    model, history = outcome.model, outcome.history
    kind = "Logistic regression" if model.classes else "Linear regression"
    sizes = " → ".join(map(str, model.sizes))
    text = f"{'A ReLU network' if model.hidden else kind}, {sizes}, for {len(history.loss)} epochs."
    if history.best_epoch is not None:
        text += (
            f" Epoch {history.best_epoch + 1} did best on a tenth of the training rows and is kept."
        )
    return text


def scores(outcome: Outcome) -> Grid:
    """Tabulate the held-out scores, with a header row."""
    grid = [["held out", "model", f"baseline: {outcome.baseline}"]]
    for name, *values in outcome.scores():
        style = ",.0f" if 1e3 <= values[0] < 1e12 else ",.4g"
        style = {"accuracy": ".1%", "R²": ".3f"}.get(name, style)
        grid.append([name, *(format(value, style) for value in values)])
    return grid


def verdict(outcome: Outcome) -> list[str]:
    """Say so if the model is no better than the baseline."""
    _, ours, baseline = outcome.scores()[0]
    is_better = ours > baseline if outcome.model.classes else ours < baseline
    advice = "More rows, other columns or another --hidden may help."
    return [] if is_better else [f"The model does not beat the baseline. {advice}"]


def _aligned(grid: Grid) -> list[str]:
    widths = [min(max(map(cell_len, column)), 32) for column in zip(*grid, strict=True)]

    def padded(cell: str, width: int) -> str:
        return f"  {cell}{' ' * (width - cell_len(cell))}"

    return ["".join(map(padded, row, widths)).rstrip() for row in grid]


def what_was_read(path: Path, table: Table, problem: Problem) -> str:
    """List the columns, and what became of each."""
    return "\n".join([*reading(path, table), "", *_aligned(columns(problem))])


def how_it_did(outcome: Outcome) -> str:
    """Give the scores."""
    lines = [training(outcome), outcome.method, "", *_aligned(scores(outcome)), *verdict(outcome)]
    return "\n" + "\n".join(lines)
