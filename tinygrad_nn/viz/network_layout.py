"""Place neurons in columns, in their own order, and each label on its own edge.

Graphviz would reorder the neurons to save crossings, so here it only paints what we place.
"""

import math
from dataclasses import dataclass, field

import graphviz
import numpy as np

from tinygrad_nn.graph.display import number_text
from tinygrad_nn.viz.diagram import Diagram, new_graph
from tinygrad_nn.viz.markup import cell, table, text, wrapped
from tinygrad_nn.viz.themes import Theme, mix

Point = tuple[float, float]

_LINE = 18  # the height of a line of text
_LETTER = 9  # about its width, and rather more than less
_LABEL_HEIGHT = 21
_STOPS = np.linspace(0.1, 0.9, 97)  # where along its edge a label may go


@dataclass(eq=False)
class Neuron:
    """A neuron, a constant or an ellipsis. `index` is a neuron's place in its layer."""

    kind: str  # "input", "hidden", "output", "bias", "constant" or "gap"
    symbol: str
    values: list[str] = field(default_factory=list)
    index: int | None = None
    name: str = ""


@dataclass
class Connection:
    """An edge. One with no weight only shows that its target depends on its source."""

    source: Neuron
    target: Neuron
    weight: float | None = None
    label: str = ""


@dataclass
class Column:
    """A layer, with the edges that lead into it."""

    title: str
    caption: list[str]
    neurons: list[Neuron]
    connections: list[Connection] = field(default_factory=list)


def network_diagram(columns: list[Column], theme: Theme) -> Diagram:
    """Draw columns of neurons from left to right."""
    dot = new_graph(theme, layout="nop2", outputorder="edgesfirst", splines="line")
    neurons = [neuron for column in columns for neuron in column.neurons]
    lines = max(len(neuron.values) for neuron in neurons)
    symbols = (7 * len(neuron.symbol) + 18 for neuron in neurons)  # mostly small raised digits
    numbers = (_LETTER * len(value) + 20 for neuron in neurons for value in neuron.values)
    width = max(62 if lines else 48, *symbols, *numbers)
    size = (width, width if lines <= 1 else _LINE * (lines + 1) + 12)
    places, stops = _arrange(columns, size)
    ids = {neuron: f"n{k}_{j}" for k, c in enumerate(columns) for j, neuron in enumerate(c.neurons)}

    for neuron in neurons:
        _add_neuron(dot, ids[neuron], neuron, places[neuron], size, theme)
    connections = [each for column in columns for each in column.connections]
    weights = [abs(c.weight) for c in connections if c.weight and math.isfinite(c.weight)]
    largest = max(weights, default=0)
    for n, (each, stop) in enumerate(zip(connections, stops, strict=True)):
        look, ink = _edge_look(each.weight, largest, theme, bold=len(connections) < 80)
        dot.edge(ids[each.source], ids[each.target], **look)
        if each.label:
            start, end = np.array(places[each.source]), np.array(places[each.target])
            _put(
                dot,
                f"label{n}",
                text(each.label, ink),
                start + stop * (end - start),
                "weight",
                shape="box",
                style="filled,rounded",
                fillcolor=theme.page,
                color=look["color"],
                fixedsize="true",
                width=f"{_label_width(each.label) / 72:.3f}",
                height=f"{_LABEL_HEIGHT / 72:.3f}",
                margin="0",
            )

    top = max(y for _, y in places.values()) + size[1] / 2
    for k, column in enumerate(columns):
        x = places[column.neurons[0]][0]
        _put(dot, f"title{k}", text(column.title, theme.ink, bold=True, size=15), (x, top + 28))
        for row, line in enumerate(column.caption):
            ink = theme.muted if row else theme.ink
            _put(dot, f"caption{k}_{row}", text(line, ink, size=15), (x, -top - 28 - 22 * row))
    _put(dot, "key", _key(largest, theme), (places[neurons[-1]][0] / 2, -top - 90))
    return Diagram(dot.source)


def _arrange(columns: list[Column], size: Point) -> tuple[dict[Neuron, Point], list[float]]:
    """Spread the neurons until no label lies on another, or on an edge that is not its own."""
    tallest = max(len(column.neurons) for column in columns)
    widths = [_LETTER * max(map(len, [c.title, *c.caption])) for c in columns]
    is_busy = any(sum(bool(each.label) for each in c.connections) > 8 for c in columns)
    attempts = []
    for spread in (1, 1.15, 1.3, 1.5, 1.7, 2, 2.4, 3, 4, 5):
        step = max(size[1] + 16, min(130 if is_busy else 100, 700 / tallest) * spread)
        places: dict[Neuron, Point] = {}
        stops: list[float] = []
        x, clashes, overlaps = 0.0, 0, 0
        for k, column in enumerate(columns):
            labelled = sum(bool(each.label) for each in column.connections)
            gap = (440 if labelled > 8 else 260) * spread if labelled else max(220, 30 * tallest)
            x += max(gap, (widths[k - 1] + widths[k]) / 2 + 24) if k else 0
            for j, neuron in enumerate(column.neurons):
                places[neuron] = (x, ((len(column.neurons) - 1) / 2 - j) * step)
            found, crossed, covered = _place_labels(column.connections, places, size)
            stops, clashes, overlaps = stops + found, clashes + crossed, overlaps + covered
        # Beyond the size of a slide, only labels that hide one another are worth more room.
        is_too_large = x > 1650 or step * (tallest - 1) + size[1] > 900
        attempts.append(((overlaps, is_too_large, 0 if is_too_large else clashes), places, stops))
        if not overlaps and (is_too_large or not clashes):
            break
    return min(attempts, key=lambda attempt: attempt[0])[1:]


def _label_width(label: str) -> float:
    return sum(_LETTER if c.isascii() or c == "−" else 6.5 for c in label) + 12


def _place_labels(
    connections: list[Connection], places: dict[Neuron, Point], size: Point
) -> tuple[list[float], int, int]:
    """Choose a stop for each label. Count those that meet another edge, and another label."""
    if not any(each.label for each in connections):
        return [0.5] * len(connections), 0, 0
    starts = np.array([places[each.source] for each in connections])
    ends = np.array([places[each.target] for each in connections])
    (left, _), (right, _) = starts[0], ends[0]
    slopes = (ends - starts)[:, 1] / (right - left)
    half_width = max(_label_width(each.label) for each in connections) / 2
    xs = left + _STOPS * (right - left)
    heights = starts[:, 1:] + slopes[:, None] * (xs - left)  # by edge and stop
    on_a_neuron = np.minimum(xs - left, right - xs) < size[0] / 2 + half_width + 8
    reach = (_LABEL_HEIGHT / 2 + 2 + np.abs(slopes) * half_width)[:, None]
    # Edges are easiest to tell apart near the layer that has fewer neurons.
    ideal = 0.35 if len({*starts[:, 1]}) >= len({*ends[:, 1]}) else 0.65

    taken = np.empty((0, 2))
    stops, crossed, covered = [], 0, 0
    for ys in heights:
        clearances = np.abs(heights - ys) - reach
        crossings = (clearances < 0).sum(axis=0) - 1
        crowding = np.clip(1 - clearances / 20, 0, 1).sum(axis=0)
        is_near = np.abs(taken[:, :1] - xs) < 2 * half_width + 2
        hides = on_a_neuron | (is_near & (np.abs(taken[:, 1:] - ys) < _LABEL_HEIGHT + 2)).any(
            axis=0
        )
        best = np.argmin(1000 * hides + 10 * crossings + crowding + np.abs(_STOPS - ideal))
        stops.append(float(_STOPS[best]))
        taken = np.vstack([taken, (xs[best], ys[best])])
        crossed, covered = crossed + bool(crossings[best]), covered + bool(hides[best])
    return stops, crossed, covered


def _put(
    dot: graphviz.Digraph, name: str, label: str, at: Point, kind: str = "note", **look: str
) -> None:
    dot.node(name, f"<{label}>", pos=f"{at[0]:.1f},{at[1]:.1f}", **{"class": kind}, **look)


def _add_neuron(
    dot: graphviz.Digraph, name: str, neuron: Neuron, at: Point, size: Point, theme: Theme
) -> None:
    if neuron.kind == "gap":
        _put(dot, name, text(neuron.symbol, theme.muted, bold=True, size=26), at)
        return
    is_constant = neuron.index is None
    width, height = (size[0], size[0]) if is_constant else size
    tint = {
        "input": mix(theme.card, theme.line, 0.4),
        "hidden": theme.value,
        "output": theme.gradient,
    }
    rows = [cell(text(neuron.symbol, theme.ink, bold=True, size=15))]
    rows += [cell(text(value, theme.ink)) for value in neuron.values]
    _put(
        dot,
        name,
        table(rows),
        at,
        "neuron",
        shape="circle" if width == height else "box",
        style=f"filled,{'dashed' if is_constant else 'rounded'}",
        fixedsize="true",
        width=f"{width / 72:.3f}",
        height=f"{height / 72:.3f}",
        margin="0",
        fillcolor=mix(theme.card, tint.get(neuron.kind, theme.card), 0.45),
        color=theme.line,
        penwidth="1.6",
    )
    if neuron.name:
        # A box of generous width, with the text against its inner side, needs no measuring.
        room = max(map(_room_for, wrapped(neuron.name, 24)))
        side, align = (-1, "right") if neuron.kind == "input" else (1, "left")
        words = text(neuron.name, theme.ink, size=15, length=24)
        label = table([cell(words, width=room, align=align, balign=align)])
        _put(dot, f"{name}_name", label, (at[0] + side * ((width + room) / 2 + 10), at[1]), "name")


def _room_for(line: str) -> int:
    return sum(10 if c.isascii() and not (c.isupper() or c in "mw@%&") else 16 for c in line) + 2


def _edge_look(
    weight: float | None, largest: float, theme: Theme, *, bold: bool
) -> tuple[dict[str, str], str]:
    """Give an edge's attributes, and the colour for its label."""
    if not weight:
        head = "normal" if weight is None else "none"
        return {"color": theme.border, "penwidth": "1", "arrowhead": head}, theme.muted
    if not math.isfinite(weight):
        return {"color": theme.alarm, "style": "dotted", "arrowhead": "none"}, theme.alarm
    ink, strength = theme.positive if weight > 0 else theme.negative, abs(weight) / largest
    return {
        "color": mix(theme.page, ink, 0.45 + 0.55 * strength),
        "penwidth": f"{0.7 + (3.8 if bold else 2) * strength:.2f}",
        "style": "dashed" if weight < 0 and theme.positive == theme.negative else "solid",
        "arrowhead": "none",
        "class": "positive" if weight > 0 else "negative",
    }, ink


def _key(largest: float, theme: Theme) -> str:
    if not largest:
        return text("Every weight shown is 0.", theme.muted)
    dash = "╸╸╸" if theme.positive == theme.negative else "━━"
    parts = [
        text("━━ positive", theme.positive),
        text(f"{dash} negative", theme.negative),
        text(f"thickest: {number_text(largest, '.3g')}", theme.muted),
    ]
    return table([[*map(cell, parts)]], cellpadding=8)
