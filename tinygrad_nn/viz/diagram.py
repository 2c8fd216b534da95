"""A finished diagram, and the ways to get it out."""

import os
import re
from functools import cached_property
from pathlib import Path

import graphviz

from tinygrad_nn.viz.markup import FONT_SIZE
from tinygrad_nn.viz.render import render, tidy_svg
from tinygrad_nn.viz.themes import FONT, Theme

_SUFFIXES = (".svg", ".png", ".pdf", ".dot")


class Diagram:
    """A picture that can be saved, and that a notebook displays. `source` is its DOT.

    >>> diagram = tn.draw(tn.Tensor(2.0, requires_grad=True) ** 2)
    >>> diagram.source.startswith("digraph"), diagram.svg().startswith("<svg")
    (True, True)
    """

    def __init__(self, source: str) -> None:
        self.source = source

    @cached_property
    def _svg(self) -> str:
        return tidy_svg(render(self.source, "svg").decode())

    def svg(self) -> str:
        """Get the picture as SVG text, for a file or to put in a web page."""
        return self._svg

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the picture as SVG, PNG, PDF or DOT, by the suffix of `path`. Return the path."""
        path = Path(path)
        suffix = path.suffix.lower()
        if suffix not in _SUFFIXES:
            raise ValueError(
                f"cannot tell a format from the name {path.name!r}; "
                f"end it in one of {', '.join(_SUFFIXES)}"
            )
        if suffix == ".png":
            content = render(self.source.replace("{", f"{{ dpi={self._resolution()}", 1), "png")
        elif suffix == ".pdf":
            content = render(self.source, "pdf")
        else:
            content = (self.svg() if suffix == ".svg" else self.source).encode()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    def _resolution(self) -> int:
        """Fill a slide of 1920×1080 pixels, but never make text smaller than in the SVG."""
        width, height = map(int, re.findall(r"\d+", self.svg()[:50])[:2])
        return int(72 * min(max(min(1918 / width, 1078 / height), 1), 3))

    def _repr_svg_(self) -> str:
        return self.svg()

    def __repr__(self) -> str:
        return "<Diagram: use .save('graph.svg'), .svg() or .source>"


def new_graph(theme: Theme, **attributes: str) -> graphviz.Digraph:
    """Start a DOT graph in a theme's colours."""
    font = {"fontname": FONT, "fontsize": str(FONT_SIZE), "fontcolor": theme.ink}
    return graphviz.Digraph(
        graph_attr={"bgcolor": theme.page, "pad": "0.15", **font, **attributes},
        node_attr={"shape": "plain", **font},
        edge_attr={"color": theme.line, "penwidth": "1.4", "arrowsize": "0.8", **font},
    )
