"""Turn a graph's outline into DOT: cards, the frames around them and the edges between them."""

from collections import defaultdict
from collections.abc import Collection, Container
from dataclasses import replace
from numbers import Integral

import graphviz

from tinygrad_nn.graph.display import counted
from tinygrad_nn.graph.outline import Frame, outline
from tinygrad_nn.graph.snapshot import Snapshot
from tinygrad_nn.viz.alerts import Alert, alerts
from tinygrad_nn.viz.captions import Captions
from tinygrad_nn.viz.cards import DETAILS, Cards, Detail, includes
from tinygrad_nn.viz.diagram import Diagram, new_graph
from tinygrad_nn.viz.fitting import (
    FRAME_MARGIN,
    NODE_GAP,
    Direction,
    Sizes,
    Style,
    fitting_layout,
    total_edge_length,
)
from tinygrad_nn.viz.markup import cell, estimated_size, table, text
from tinygrad_nn.viz.numbers import Room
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
        if depth is not None and (not isinstance(depth, Integral) or depth < 0):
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
        self._detail_was_chosen = detail is not None
        self._captions = Captions(graph)
        self._alerts: dict[int, list[Alert]] = defaultdict(list)
        for alert in alerts(graph):
            earlier = self._alerts[self.card_of[alert.entry.index]]
            if all(each.is_error != alert.is_error for each in earlier):
                earlier.append(alert)
        drawn = "shapes" if style == "plain" else detail
        self._layout = fitting_layout(self.outline, drawn, direction, self._sizes)
        self.detail, self.direction = detail or self._layout.detail, self._layout.direction

    def _sizes(self, detail: Detail, room: Room) -> Sizes:
        cards = Cards(self._captions, theme_named("light"), detail, room)
        nodes = (self._node(n, cards, is_lit=False) for n in range(len(self.outline.blocks)))
        across, down = (
            (1.65, 1.5) if self.style == "plain" else (1, 1)
        )  # an ellipse goes around the text
        sizes = (estimated_size(node["label"][1:-1]) for node in nodes)
        return [(across * width, down * height) for width, height in sizes]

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
        room = self._layout.room
        cards = Cards(self._captions, colours, self.detail, room, blank_values, blank_gradients)
        gaps = {"nodesep": f"{NODE_GAP / 72:.2f}", "ranksep": f"{self._layout.rank_gap / 72:.2f}"}
        dot = new_graph(colours, rankdir=self.direction, newrank="true", **gaps)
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
        # Graphviz keeps a cluster compact, but would let the rest drift into a staircase.
        with dot.subgraph(name="all" if room == "ample" else "cluster_all") as everything:
            everything.attr(label="", style="invis", margin="5")
            self._add_nodes(everything, dict(enumerate(nodes)), 0, colours)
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
        hidden += ["the frame around the model"] * self._layout.hides_a_frame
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
            frames = self._layout.frames(n)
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
                    margin=str(FRAME_MARGIN),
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
        # Graphviz gets an edge that leads against the ranks the other way round, with its arrow
        # at the tail. That keeps a loop's body in order, and makes a long chain turn.
        is_reversed = source >= target
        if is_reversed:
            label = text(" next pass ", theme.muted)
            look |= {"label": f"<{label}>", "weight": "0", "style": "dashed"}
        span = self._layout.least_span(source, target)
        if self._layout.strips > 1:
            step = self._layout.ranks[target] - self._layout.ranks[source]
            is_reversed, span = step < 0, abs(step)
        pinned = {"minlen": str(span)} if span != 1 else {}
        if is_reversed:
            ends, look["dir"] = ends[::-1], "back"
        dot.edge(*ends, **look, **pinned)
        if includes(self.detail, "backward") and self._passes_gradient(source, target):
            look = {"class": f"back-{source}-{target}", "color": theme.negative, **pinned}
            dot.edge(*ends, dir="forward" if is_reversed else "back", style="dashed", **look)

    def _passes_gradient(self, source: int, target: int) -> bool:
        return any(
            x.grad is not None and self.card_of.get(x.index) == source and entry.op.has_rule(place)
            for entry in self.outline.blocks[target].entries
            if entry.op and entry.grad is not None
            for place, x in enumerate(entry.inputs)
        )
