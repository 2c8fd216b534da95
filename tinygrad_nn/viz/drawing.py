"""Turn a graph's outline into DOT: cards, the frames around them and the edges between them."""

from collections import defaultdict
from collections.abc import Collection, Container
from typing import Literal

import graphviz

from tinygrad_nn.graph.display import counted
from tinygrad_nn.graph.outline import Block, Frame, outline
from tinygrad_nn.graph.snapshot import Snapshot
from tinygrad_nn.viz.alerts import Alert, alerts
from tinygrad_nn.viz.captions import Captions
from tinygrad_nn.viz.cards import DETAILS, Cards, Detail, includes
from tinygrad_nn.viz.diagram import Diagram, new_graph
from tinygrad_nn.viz.markup import text
from tinygrad_nn.viz.themes import Theme, ThemeName, one_of, theme_named

Direction = Literal["LR", "TB", "RL", "BT"]
Style = Literal["cards", "plain"]

_MOST_BLOCKS = 400  # Graphviz takes minutes over a tangle much larger than this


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
        if not self.outline.fits(_MOST_BLOCKS):
            raise ValueError(
                f"unfolded, this graph has {len(self.outline.blocks):,} nodes and "
                f"{len(self.outline.links):,} edges, and the limit is {_MOST_BLOCKS} and "
                f"{2.5 * _MOST_BLOCKS:,.0f}. Leave out fold=False, or draw a part of it."
            )
        self.card_of = self.outline.block_of
        self.detail = detail or self._fitting_detail()
        self.direction = direction or self._fitting_direction()
        self._captions = Captions(graph)
        self._alerts: dict[int, list[Alert]] = defaultdict(list)
        for alert in alerts(graph):
            earlier = self._alerts[self.card_of[alert.entry.index]]
            if all(each.is_error != alert.is_error for each in earlier):
                earlier.append(alert)

    def _fitting_detail(self) -> Detail:
        blocks = self.outline.blocks
        are_tiny = all(block.face.value.size <= 4 for block in blocks)
        if len(blocks) <= 16:
            return "formulas"
        return "gradients" if len(blocks) <= (40 if are_tiny else 20) else "shapes"

    def _fitting_direction(self) -> Direction:
        """Go left to right, unless that makes a long thin strip of low cards."""
        ranks = [1] * len(self.outline.blocks)
        for source, target in self.outline.links:
            if source < target:
                ranks[target] = max(ranks[target], ranks[source] + 1)
        is_low = self.detail == "shapes" and self.style == "cards"
        return "TB" if max(ranks) > (16 if self.style == "plain" else 9 if is_low else 99) else "LR"

    def diagram(
        self,
        theme: ThemeName = "light",
        *,
        blank_values: Container[int] = (),
        blank_gradients: Container[int] = (),
        lit: Collection[int] = (),
        lit_edges: Collection[tuple[int, int]] = (),
    ) -> Diagram:
        """Draw it. Entries are given by index, and edges as (operand, result). Nothing moves."""
        colours, blocks = theme_named(theme), self.outline.blocks
        corners = len(blocks) <= 10
        cards = Cards(self._captions, colours, self.detail, corners, blank_values, blank_gradients)
        dot = new_graph(colours, rankdir=self.direction, nodesep="0.25", ranksep="0.4")
        if not self.outline.fits(60):
            dot.attr(splines="line", nslimit="2", mclimit="0.2")
        if note := self._footnote():
            dot.attr(label=f"<{text(note, colours.muted, length=90)}>")

        lit_cards = {self.card_of.get(index) for index in lit}
        self._add_blocks(dot, list(range(len(blocks))), 0, cards, lit_cards)
        lit_links = {(self.card_of.get(a), self.card_of.get(b)) for a, b in lit_edges}
        for link in self.outline.links:
            self._add_edge(dot, *link, colours, is_lit=link in lit_links)
        return Diagram(dot.source)

    def _footnote(self) -> str:
        """Say what the picture hides."""
        blocks, notes = self.outline.blocks, []
        if len(self.card_of) > len(blocks):
            tensors = counted(len(self.card_of), "tensor")
            notes.append(f"{tensors} folded into {counted(len(blocks), 'block')}.")
        if any(block.kind == "module" for block in blocks):
            notes.append("Raise depth= to open the modules.")
        if self.detail == "shapes" and self.style == "cards" and len(blocks) > 16:
            notes.append("Numbers are hidden: see detail=.")
        return " ".join(notes)

    def _add_blocks(
        self,
        dot: graphviz.Digraph,
        places: list[int],
        level: int,
        cards: Cards,
        lit: Container[int],
    ) -> None:
        framed: dict[Frame, list[int]] = defaultdict(list)
        for n in places:
            block = self.outline.blocks[n]
            if level < len(block.frames):
                framed[block.frames[level]].append(n)
            else:
                self._add_block(dot, n, block, cards, is_lit=n in lit)
        theme = cards.theme
        for frame, members in framed.items():
            is_loop = frame.scope is None
            title = text(self._captions.frame(frame), theme.ink, bold=is_loop, size=15)
            with dot.subgraph(name=f"cluster_{members[0]}_{level}") as cluster:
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
                self._add_blocks(cluster, members, level + 1, cards, lit)

    def _add_block(
        self, dot: graphviz.Digraph, n: int, block: Block, cards: Cards, *, is_lit: bool
    ) -> None:
        theme, found = cards.theme, self._alerts.get(n, [])
        border = theme.alarm if found and found[0].is_error else theme.border
        border = theme.lit if is_lit else border
        classes = {"class": f"card-{n} {block.face.role}{' lit' if is_lit else ''}"}
        if self.style == "cards":
            dot.node(f"n{n}", f"<{cards.card(block, found, border)}>", **classes)
            return
        is_op = block.kind == "tensor" and block.face.inputs and not found
        dot.node(
            f"n{n}",
            f"<{cards.plain(block, found)}>",
            shape="ellipse" if is_op else "box",
            style="filled" if is_op else "filled,rounded",
            margin="0.02" if is_op else "0.12,0.06",
            fillcolor=theme.card if block.face.inputs else getattr(theme, block.face.role),
            color=theme.line if border == theme.border else border,
            penwidth="1.5",
            **classes,
        )

    def _add_edge(
        self, dot: graphviz.Digraph, source: int, target: int, theme: Theme, *, is_lit: bool
    ) -> None:
        ends = f"n{source}", f"n{target}"
        look = {"class": f"edge-{source}-{target}{' lit' if is_lit else ''}"}
        if is_lit:
            look |= {"color": theme.lit, "penwidth": "3"}
        if source >= target:
            look |= {"label": f"<{text(' next pass ', theme.muted)}>", "constraint": "false"}
        dot.edge(*ends, **look)
        if includes(self.detail, "backward") and self._passes_gradient(source, target):
            look = {"class": f"back-{source}-{target}", "color": theme.negative}
            dot.edge(*ends, dir="back", style="dashed", constraint="false", **look)

    def _passes_gradient(self, source: int, target: int) -> bool:
        return any(
            x.grad is not None and self.card_of.get(x.index) == source and entry.op.has_rule(place)
            for entry in self.outline.blocks[target].entries
            if entry.op and entry.grad is not None
            for place, x in enumerate(entry.inputs)
        )
