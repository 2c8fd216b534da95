"""Turn a graph's outline into DOT: cards, the frames around them and the edges between them."""

from collections import defaultdict
from collections.abc import Collection, Container
from dataclasses import replace

import graphviz

from tinygrad_nn.graph.display import counted
from tinygrad_nn.graph.outline import Frame, outline
from tinygrad_nn.graph.snapshot import Snapshot
from tinygrad_nn.viz.alerts import Alert, alerts
from tinygrad_nn.viz.captions import Captions
from tinygrad_nn.viz.cards import DETAILS, Cards, Detail, includes
from tinygrad_nn.viz.diagram import Diagram, new_graph
from tinygrad_nn.viz.fitting import (
    Direction,
    Style,
    fitting_detail,
    fitting_direction,
    has_room_for_corners,
    total_edge_length,
)
from tinygrad_nn.viz.markup import cell, table, text
from tinygrad_nn.viz.themes import Theme, ThemeName, faded, one_of, theme_named

# Graphviz takes minutes over a tangle much larger than this.
_MOST_BLOCKS, _LONGEST_EDGES = 400, 15_000


class Drawing:
    """One layout of a snapshot, which can be rendered with different parts blanked or lit.

    In the SVG, the card of `outline.blocks[n]` has the class `card-n`, and its parts have the
    classes `header`, `value`, `formula` and `gradient`. The edge from card a to card b has the
    class `edge-a-b`. `card_of` gives the card for an `Entry.index`, also in a folded graph.
    """

    def __init__(
        self,
        graph: Snapshot,
        *,
        detail: Detail | None = None,
        style: Style = "cards",
        direction: Direction | None = None,
        depth: int | None = None,
        fold: bool = True,
    ) -> None:
        one_of("detail", detail, (*DETAILS, None))
        one_of("direction", direction, ("LR", "TB", "RL", "BT", None))
        if depth is not None and (not isinstance(depth, int) or depth < 0):
            raise ValueError(f"depth counts the levels of modules to open, from 0; got {depth!r}")
        self.graph, self.style = graph, one_of("style", style, ("cards", "plain"))
        self.outline = outline(graph, depth=depth, fold=fold)
        if not self.outline.fits(_MOST_BLOCKS) or total_edge_length(self.outline) > _LONGEST_EDGES:
            raise ValueError(
                f"unfolded, this graph has {len(self.outline.blocks):,} nodes and "
                f"{len(self.outline.links):,} edges, too many to lay out: the limit is "
                f"{_MOST_BLOCKS} nodes, and fewer in a tangle. Leave out fold=False."
            )
        self.card_of = self.outline.block_of
        self.detail = detail or fitting_detail(self.outline)
        self._detail_was_chosen = detail is not None
        self.direction = direction or fitting_direction(self.outline, self.detail, style)
        self._captions = Captions(graph)
        self._alerts: dict[int, list[Alert]] = defaultdict(list)
        for alert in alerts(graph):
            earlier = self._alerts[self.card_of[alert.entry.index]]
            if all(each.is_error != alert.is_error for each in earlier):
                earlier.append(alert)

    def diagram(
        self,
        theme: ThemeName = "light",
        *,
        blank_values: Container[int] = (),
        blank_gradients: Container[int] = (),
        lit: Collection[int] = (),
        lit_edges: Collection[tuple[int, int]] = (),
        fade_the_rest: bool = False,
    ) -> Diagram:
        """Draw it. Entries are given by index, and edges as (operand, result). Nothing moves."""
        colours, blocks = theme_named(theme), self.outline.blocks
        corners = has_room_for_corners(self.outline)
        cards = Cards(self._captions, colours, self.detail, corners, blank_values, blank_gradients)
        dot = new_graph(
            colours, rankdir=self.direction, nodesep="0.25", ranksep="0.4", newrank="true"
        )
        if not self.outline.fits(60):
            dot.attr(splines="line", nslimit="2", mclimit="0.2")
        if notes := [cell(text(note, colours.muted, length=90)) for note in self._footnotes()]:
            dot.attr(label=f"<{table(notes)}>")

        rest = replace(cards, theme=faded(colours)) if fade_the_rest else cards
        lit_cards = {self.card_of.get(index) for index in lit}
        nodes = [
            self._node(n, cards if n in lit_cards else rest, is_lit=n in lit_cards)
            for n in range(len(blocks))
        ]
        self._add_nodes(dot, dict(enumerate(nodes)), 0, colours)
        lit_links = {(self.card_of.get(a), self.card_of.get(b)) for a, b in lit_edges}
        for link in self.outline.links:
            is_lit = link in lit_links
            self._add_edge(dot, *link, colours if is_lit else rest.theme, is_lit=is_lit)
        return Diagram(dot.source)

    def _footnotes(self) -> list[str]:
        """Say what the picture hides."""
        blocks, notes = self.outline.blocks, []
        if len(self.card_of) > len(blocks):
            tensors = counted(len(self.card_of), "tensor")
            notes.append(f"{tensors} folded into {counted(len(blocks), 'block')}.")
        if any(frame.counts for block in blocks for frame in block.frames):
            notes[-1] += " A loop shows its last pass."
        hidden = ["the insides of modules"] * any(block.kind == "module" for block in blocks)
        if self.style == "cards" and not self._detail_was_chosen:
            if self.detail == "shapes":
                hidden.append("numbers")
            elif self.detail == "gradients" and self.graph.gradients:
                hidden.append("gradient formulas")
        return notes + [f"Not shown: {', '.join(hidden)}."] * bool(hidden)

    def _add_nodes(
        self, dot: graphviz.Digraph, nodes: dict[int, dict[str, str]], level: int, theme: Theme
    ) -> None:
        """Add nodes that share their first `level` frames."""
        framed: dict[Frame, dict[int, dict[str, str]]] = defaultdict(dict)
        for n, attributes in nodes.items():
            frames = self.outline.blocks[n].frames
            if level < len(frames):
                framed[frames[level]][n] = attributes
            else:
                dot.node(f"n{n}", **attributes)
        for frame, members in framed.items():
            is_loop = frame.scope is None
            title = text(
                self._captions.frame(frame), theme.ink, bold=is_loop, size=20 if is_loop else 15
            )
            with dot.subgraph(name=f"cluster_{min(members)}_{level}") as cluster:
                cluster.attr(
                    label=f"<{title}>",
                    labeljust="l",
                    labelloc="b" if self.direction == "BT" else "t",
                    style="rounded,filled,dashed" if is_loop else "rounded,filled",
                    color=theme.line if is_loop else theme.border,
                    penwidth="2" if is_loop else "1",
                    fillcolor=theme.page if level % 2 else theme.frame,
                    margin="10",
                )
                self._add_nodes(cluster, members, level + 1, theme)

    def _node(self, n: int, cards: Cards, *, is_lit: bool) -> dict[str, str]:
        theme, block, found = cards.theme, self.outline.blocks[n], self._alerts.get(n, [])
        border = theme.alarm if found and found[0].is_error else theme.border
        border = theme.lit if is_lit else border
        classes = {"class": f"card-{n} {block.face.role}{' lit' if is_lit else ''}"}
        if self.style == "cards":
            return {"label": f"<{cards.card(block, found, border)}>", **classes}
        is_op = block.kind == "tensor" and block.face.inputs and not found
        return {
            "label": f"<{cards.plain(block, found)}>",
            "shape": "ellipse" if is_op else "box",
            "style": "filled" if is_op else "filled,rounded",
            "margin": "0.02" if is_op else "0.12,0.06",
            "fillcolor": theme.card if block.face.inputs else getattr(theme, block.face.role),
            "color": theme.line if border == theme.border else border,
            "penwidth": "1.5",
            **classes,
        }

    def _add_edge(
        self, dot: graphviz.Digraph, source: int, target: int, theme: Theme, *, is_lit: bool
    ) -> None:
        ends = f"n{source}", f"n{target}"
        look = {"class": f"edge-{source}-{target}{' lit' if is_lit else ''}"}
        if is_lit:
            look |= {"color": theme.lit, "penwidth": "3"}
        if self.detail != "shapes" and self.style == "cards" and self._needs_room(source, target):
            look["minlen"] = "2"
        # Laying a loop's return out as an edge that leads forwards keeps the body in order.
        returns = source >= target
        if returns:
            ends = ends[::-1]
            look |= {
                "label": f"<{text(' next pass ', theme.muted)}>",
                "dir": "back",
                "weight": "0",
                "style": "dashed",
            }
        dot.edge(*ends, **look)
        if includes(self.detail, "backward") and self._passes_gradient(source, target):
            look = {"class": f"back-{source}-{target}", "color": theme.negative}
            dot.edge(*ends, dir="forward" if returns else "back", style="dashed", **look)

    def _needs_room(self, source: int, target: int) -> bool:
        """A model's input and target go before and after its frame, not above and below it."""
        start, end = self.outline.blocks[source], self.outline.blocks[target]
        if end.frames and end.frames[0].scope:
            return not start.frames and start.face.role == "data"
        if start.frames and start.frames[0].scope and not end.frames:
            return any(
                x.role != "number" and x.grad is None and x.node.scope is None
                for x in end.face.inputs
            )
        return False

    def _passes_gradient(self, source: int, target: int) -> bool:
        return any(
            x.grad is not None and self.card_of.get(x.index) == source and entry.op.has_rule(place)
            for entry in self.outline.blocks[target].entries
            if entry.op and entry.grad is not None
            for place, x in enumerate(entry.inputs)
        )
