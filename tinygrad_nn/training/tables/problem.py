"""Decide what to learn from a table: which columns, which rows, and which kind of answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from tinygrad_nn.ops.op import Array
from tinygrad_nn.training.tables.cells import quoted
from tinygrad_nn.training.tables.columns import (
    MISSING,
    Categorical,
    Column,
    Numeric,
    Reader,
    is_identifier,
)
from tinygrad_nn.training.tables.files import rows_called, some

MAX_CATEGORIES, MAX_CLASSES = 1_000, 100

_FEW_CODES = 20  # a target with no more whole numbers than this may be class codes


@dataclass
class Problem:
    """The columns that were read, and the rows that can be learned from."""

    target: str
    values: dict[str, Array] = field(default_factory=dict)
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)  # of columns of labels
    units: dict[str, str] = field(default_factory=dict)
    decisions: dict[str, str] = field(default_factory=dict)  # what became of each column
    rows: Array = None

    @property
    def classifies(self) -> bool:
        """Whether the target is a class, not a quantity."""
        return self.target in self.spellings

    def fitted(self, name: str, rows: Array) -> Column:
        """Fit a column's encoding to some rows alone."""
        if name in self.spellings:
            return Categorical.fitted(name, self.values[name][rows], self.spellings[name])
        return Numeric.fitted(name, self.values[name][rows], self.units[name])

    def missing(self, name: str) -> Array:
        """Mark the rows where a column has no value."""
        values = self.values[name]
        return values == MISSING if name in self.spellings else np.isnan(values)


def pose(
    reader: Reader,
    target: str,
    task: str | None = None,
    categorical: Sequence[str] = (),
    ignore: Sequence[str] = (),
) -> Problem:
    """Read every column. `task`, `categorical` and `ignore` overrule the guesses."""
    table = reader.table
    target = table.names[table.position(target)]
    categorical, ignore = (
        [table.names[table.position(n)] for n in g] for g in (categorical, ignore)
    )
    if target in ignore:
        raise ValueError(f"the target {quoted(target)} cannot be ignored")
    problem = Problem(target)
    _read_target(problem, reader, "classification" if target in categorical else task)
    for position, name in enumerate(table.names):
        if not name and (table.cells[:, position] != "").any():
            problem.decisions[f"(column {position + 1})"] = "left out: it has no name"
        elif name in ignore:
            problem.decisions[name] = "left out, as asked"
        elif name and name != target:
            problem.decisions[name] = _read_feature(problem, reader, name, name in categorical)

    features = [name for name in problem.values if name != target]
    if not features:
        reasons = [f"{quoted(n)} is {why}" for n, why in problem.decisions.items() if n != target]
        raise ValueError(f"no column is left to predict {quoted(target)} from. {some(reasons)}")
    unlabelled = problem.missing(target)
    bare = np.all([problem.missing(name) for name in features], axis=0) & ~unlabelled
    bare &= len(features) > 1  # that a lone feature is missing may be what tells
    for rows, lack in ((unlabelled, f"no {quoted(target)}"), (bare, "nothing to predict from")):
        if rows.any():
            numbers = table.row_numbers[rows].tolist()
            table.notes.append(f"Left out {rows_called(numbers)}, with {lack}.")
    problem.rows = np.flatnonzero(~unlabelled & ~bare)
    problem.decisions[target] = (
        f"the target: {_task_in_words(problem)} ({problem.decisions[target]})"
    )
    return problem


def _read_target(problem: Problem, reader: Reader, task: str | None) -> None:
    name, why = problem.target, "as asked"
    kind = reader.kind(name)
    if task == "regression" or (task is None and kind == "numbers"):
        problem.units[name] = reader.unit(name)
        values = problem.values[name] = reader.numbers(
            name, problem.units[name], " For classes, add --task classification."
        )
        if task is None:
            are_codes = _are_codes(values[~np.isnan(values)])
            task, other = ("classification", "regression")[:: 1 if are_codes else -1]
            why = f"it holds {'a few whole numbers' if are_codes else 'quantities'}"
            why += f"; --task {other} overrules this"
    elif task is None:
        why = "it holds text"
    if task != "regression":
        problem.values[name], problem.spellings[name] = reader.labels(name)
    problem.decisions[name] = why


def _task_in_words(problem: Problem) -> str:
    name, count = quoted(problem.target), len(set(problem.values[problem.target][problem.rows]))
    if count < 2:
        raise ValueError(f"there is nothing to learn: {name} needs two different values")
    if problem.classifies and count > MAX_CLASSES:
        raise ValueError(f"{name} has {count:,} classes, and the limit is {MAX_CLASSES}")
    return f"classification into {count} classes" if problem.classifies else "regression"


def _are_codes(values: Array) -> bool:
    """Class codes are a few whole numbers that repeat, such as 0 and 1, or 1 to 5."""
    distinct = np.unique(values)
    if (distinct != np.round(distinct)).any() or len(distinct) > min(_FEW_CODES, len(values) - 1):
        return False
    are_consecutive = len(distinct) > 0 and np.ptp(distinct) < len(distinct)
    repeats = len(values) / max(len(distinct), 1)
    return len(distinct) <= 2 or repeats >= 10 or (are_consecutive and repeats >= len(distinct) / 3)


def _read_feature(problem: Problem, reader: Reader, name: str, as_labels: bool) -> str:
    """Add a column to the problem if it can help, and say what was decided."""
    kind = "labels" if as_labels else reader.kind(name)
    if kind in ("dates", "nothing"):
        return f"left out: it holds {kind}"
    if kind == "numbers":
        unit = problem.units[name] = reader.unit(name)
        values = reader.numbers(name, unit, f" For categories, add --categorical {quoted(name)}.")
        decision = f"numbers in {unit}" if unit else "numbers"
    else:
        values, spellings = reader.labels(name)
        shown = sorted(spelling for label, spelling in spellings.items() if label != MISSING)
        decision = f"{len(shown):,} categories" if len(shown) != 1 else "1 category"
        decision += f": {some([quoted(s)[1:-1] for s in shown], 5)}"
    if is_identifier(name, values) and not as_labels:
        return "left out: it differs in nearly every row, like a name or an id"
    if kind == "labels":
        if len(shown) > MAX_CATEGORIES:
            raise ValueError(
                f"column {quoted(name)} has {len(shown):,} categories, and the limit is "
                f"{MAX_CATEGORIES:,}. Group them, or add --ignore {quoted(name)}."
            )
        problem.spellings[name] = spellings
    problem.values[name] = values
    if not problem.fitted(name, slice(None)).inputs():
        del problem.values[name]
        problem.spellings.pop(name, None)
        return "left out: it is the same in every row"
    gaps = problem.missing(name).sum()
    return f"{decision} ({gaps:,} missing)" if gaps else decision
