"""The report as one web page, with nothing to fetch."""

import io
from collections import Counter
from html import escape
from importlib.resources import files
from pathlib import Path
from string import Template

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

import tinygrad_nn as tn
from tinygrad_nn.cli.report import summary
from tinygrad_nn.nn.layers import weighted_sum
from tinygrad_nn.ops.op import Array
from tinygrad_nn.training.tables.columns import Categorical
from tinygrad_nn.training.tables.files import Table, rows_called
from tinygrad_nn.training.tables.learning import Outcome, loss_of
from tinygrad_nn.training.tables.model import TableModel
from tinygrad_nn.training.tables.problem import Problem

_EXPLAINED_ROWS, _PLOTTED_ROWS = 4, 500
_DECAY = " Weight decay gives up a little of this loss for smaller weights."


def page(path: Path, table: Table, problem: Problem, outcome: Outcome) -> str:
    """Fill in the template. Everything from the user's file is escaped."""
    model, assets = outcome.model, files(__package__)
    rows = outcome.training_rows
    rows = rows if len(rows) <= 5 else rows[:: len(rows) // _EXPLAINED_ROWS][:_EXPLAINED_ROWS]
    outputs = model.classes or [model.target.name]
    return Template((assets / "page.html").read_text("utf-8")).substitute(
        style=(assets / "style.css").read_text("utf-8"),
        target=escape(problem.target),
        scores=_table(summary.scores(outcome), "scores"),
        method=_paragraphs([*summary.verdict(outcome), outcome.method]),
        errors=_confusion(model.target, outcome)
        if isinstance(model.target, Categorical)
        else _scatter(outcome),
        loss=_loss_curve(outcome),
        training=escape(summary.training(outcome)),
        decay=_DECAY if model.hidden or model.classes else "",
        reading=_paragraphs(summary.reading(path, table)),
        columns=_table([["column", "read as"], *summary.columns(problem)], "columns"),
        network=tn.draw_network(model.network, features=model.inputs(), classes=outputs).svg(),
        rows=rows_called(table.row_numbers[rows].tolist()),
        explanation=tn.explain(_named_loss(model, problem, rows))._repr_html_(),
    )


def _named_loss(model: TableModel, problem: Problem, rows: Array) -> tn.Tensor:
    """Run the network on a few rows, with the letters that its diagram uses."""
    layers = model.network.layers[::2]
    letters = {1: [("W", "b")], 2: [("W", "b"), ("V", "c")]}.get(len(layers))
    H = tn.Tensor(model.encode(problem.values, rows), name="X")
    for i, layer in enumerate(layers, 1):
        weight, bias = letters[i - 1] if letters else (f"W{i}", f"b{i}")
        W, b = tn.Tensor(layer.weight.data, True, weight), tn.Tensor(layer.bias.data, True, bias)
        number = "" if letters else i
        Z = weighted_sum(H, W, b).named(f"Z{number}")
        H = Z.relu().named(f"H{number}")
    T = model.encode_target(problem.values, rows)
    T = np.eye(len(model.classes))[T] if model.classes else T
    return loss_of(model)(Z.named("Y"), tn.Tensor(T, name="T")).named("L")


def _paragraphs(lines: list[str]) -> str:
    return "".join(f"<p>{escape(line)}</p>" for line in lines)


def _cells(tag: str, texts: list[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)


def _table(grid: summary.Grid, kind: str) -> str:
    body = "".join(f"<tr>{_cells('th', row[:1])}{_cells('td', row[1:])}</tr>" for row in grid[1:])
    return (
        f'<table class="facts {kind}"><thead><tr>{_cells("th", grid[0])}</tr></thead>{body}</table>'
    )


def _confusion(target: Categorical, outcome: Outcome) -> str:
    counts = Counter(zip(outcome.truth, outcome.predicted, strict=True))
    totals: Counter[str] = Counter(outcome.truth)
    rows = []
    for actual, spelling in target.spellings.items():
        cells = [_cells("th", [spelling])]
        for predicted in target.spellings:
            count, kind = counts[actual, predicted], "right" if actual == predicted else "wrong"
            share = count / max(totals[actual], 1)
            look = f'class="{kind}" style="--share:{share:.2f}"' if count else 'class="none"'
            cells.append(f"<td {look}>{count:,}</td>")
        rows.append(f"<tr>{''.join(cells)}</tr>")
    head = _cells("th", ["true ↓ predicted →", *target.spellings.values()])
    return (
        '<h2>Confusion matrix</h2><div class="wide"><table class="confusion">'
        f"<thead><tr>{head}</tr></thead>{''.join(rows)}</table></div>"
    )


def _svg(figure: Figure) -> str:
    text = io.StringIO()
    with rc_context({"svg.hashsalt": "report"}):  # or ids are random, and no two reports alike
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Type"]))
    return text.getvalue()[text.getvalue().index("<svg") :]


def _figure() -> Figure:
    return Figure(figsize=(4.8, 3.2), layout="constrained")


def _loss_curve(outcome: Outcome) -> str:
    figure = _figure()
    tn.plot_loss(outcome.history, ax=figure.subplots())
    return _svg(figure)


def _scatter(outcome: Outcome) -> str:
    figure, some = _figure(), slice(None, None, len(outcome.truth) // _PLOTTED_ROWS + 1)
    ax = figure.subplots()
    ax.scatter(outcome.truth[some], outcome.predicted[some], s=14, alpha=0.6, linewidths=0)
    ends = [outcome.truth[some].min(), outcome.truth[some].max()]
    ax.plot(ends, ends, color="grey", linewidth=1)
    ax.set(xlabel="true", ylabel="predicted")
    ax.locator_params(nbins=5)  # or long numbers run into each other
    ax.spines[["top", "right"]].set_visible(False)
    return f"<h2>Predicted against true</h2>{_svg(figure)}"
