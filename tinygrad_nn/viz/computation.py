"""`draw`: the graph behind a tensor."""

from collections.abc import Mapping, Sequence
from typing import Any

from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.graph.snapshot import Entry, Snapshot, snapshot
from tinygrad_nn.nn.module import Module
from tinygrad_nn.viz.cards import DETAILS, Detail
from tinygrad_nn.viz.diagram import Diagram
from tinygrad_nn.viz.drawing import Drawing
from tinygrad_nn.viz.fitting import Direction, Style
from tinygrad_nn.viz.themes import ThemeName


def draw(
    tensor: Tensor | Sequence[Tensor],
    *more: Tensor,
    detail: Detail | None = None,
    style: Style = "cards",
    direction: Direction | None = None,
    theme: ThemeName = "light",
    highlight: Tensor | str | None = None,
    depth: int | None = None,
    fold: bool = True,
) -> Diagram:
    """Draw the graph that computed one or more tensors, with the gradients of the first.

    Args:
        tensor: An output, or a list of them.
        *more: Further outputs.
        detail: "shapes", "values", "gradients", "formulas" or "backward" (edges), each adding
            to the one before. Left out, it suits the graph's size, and gradients appear once
            `backward()` was called.
        style: "cards", or "plain" for a small node for each op.
        direction: "LR", "TB", "RL" or "BT". Left out, it suits the graph's shape.
        theme: "light", "dark" or "print".
        highlight: A tensor, or its name. The paths from it to the outputs are lit.
        depth: How many levels of modules to open. Left out, as many as fit.
        fold: Whether a large graph's loops are drawn once and marked ×N.

    >>> x = tn.Tensor([1.0, 2.0], requires_grad=True)
    >>> y = (x * x).sum()
    >>> y.backward()
    >>> "∂y/∂x" in tn.draw(y).svg()
    True
    """
    outputs: list[Any] = [*tensor, *more] if isinstance(tensor, list | tuple) else [tensor, *more]
    _check_outputs(outputs)
    wanted = outputs[0]._node.differentiated if detail is None else detail in DETAILS[2:]
    graph = snapshot(outputs, gradients=wanted)
    drawing = Drawing(
        graph, detail=detail, style=style, direction=direction, depth=depth, fold=fold
    )
    lit = _downstream(graph, highlight) if highlight is not None else set()
    edges = [(x.index, entry.index) for entry in lit for x in entry.inputs if x in lit]
    return drawing.diagram(
        theme, lit=[entry.index for entry in lit], lit_edges=edges, fade_the_rest=bool(lit)
    )


def _check_outputs(outputs: Sequence[object]) -> None:
    if not outputs:
        raise ValueError("draw expects at least one Tensor, but the list is empty")
    for output in outputs:
        if isinstance(output, Tensor):
            continue
        if isinstance(output, Module):
            fix = "Draw its output, as in draw(model(X)), or use draw_network(model)."
        elif isinstance(output, Mapping):
            fix = "Pass a list of its values."
        elif isinstance(output, str):
            fix = "To write a file, use draw(loss).save(path). Options go by keyword."
        elif type(output).__name__ == "Tensor":
            fix = f"This one is from {type(output).__module__}; only a tn.Tensor can be drawn."
        else:
            fix = "Only a Tensor has a graph: start from tn.Tensor(array), and leave out .item()."
        raise TypeError(
            f"draw expects a Tensor, such as a loss, not {type(output).__name__}. {fix}"
        )


def _downstream(graph: Snapshot, start: Tensor | str) -> set[Entry]:
    """Find the entries on any path from a tensor to an output."""
    found = set(graph.find(start))
    for entry in graph.entries:
        if not found.isdisjoint(entry.inputs):
            found.add(entry)
    return found
