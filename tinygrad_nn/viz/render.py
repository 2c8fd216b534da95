"""Run Graphviz: the copy that comes with pygraphviz, or else a `dot` on the PATH."""

import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from tinygrad_nn.viz.markup import INVISIBLE

_graphviz = threading.Lock()  # it keeps global state


def render(source: str, file_format: str) -> bytes:
    """Lay out DOT source, and render it as svg, png or pdf."""
    try:
        import pygraphviz
    except ImportError:
        return _render_by_program(source, file_format)
    with _graphviz, tempfile.TemporaryFile() as messages:
        with _stderr_into(messages):
            picture: bytes = pygraphviz.AGraph(string=source).draw(format=file_format, prog="dot")
        # Graphviz drops a label that it cannot parse, and says so only on stderr.
        messages.seek(0)
        if errors := re.findall(r"^Error.*", messages.read().decode(errors="replace"), re.M):
            raise RuntimeError(f"Graphviz could not draw this diagram. {errors[0]}")
    return picture


@contextmanager
def _stderr_into(file: IO[bytes]) -> Iterator[None]:
    """Divert what C code prints, such as fontconfig's remarks on the system's settings."""
    original = os.dup(2)
    try:
        os.dup2(file.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


def _render_by_program(source: str, file_format: str) -> bytes:
    import graphviz

    try:
        picture: bytes = graphviz.pipe("dot", file_format, source.encode(), quiet=True)
    except graphviz.ExecutableNotFound:
        raise RuntimeError(
            "drawing needs Graphviz. Run `pip install pygraphviz`, which includes it, or install "
            "it from graphviz.org and put `dot` on the PATH. Without it, .source and "
            ".save('graph.dot') still work."
        ) from None
    return picture


# Inline SVGs share their page's ids, so the parts of a diagram go by class alone.
_TIDYING = [
    (r"(?s)^.*?(?=<svg )|<!--.*?-->\n?|<title>.*?</title>\n?", ""),
    (r'<g id="a_([a-z]+)"><a [^>]*>', r'<g class="\1">'),
    (r"</a>\n", ""),
    (r'<g id="[^"]*"', "<g"),
    (r'<g class="cluster">\s*</g>\n', ""),
    (r'<svg width="(\d+)pt" height="(\d+)pt"\s', r'<svg width="\1" height="\2"'),
    (rf'<text [^>]*fill="{INVISIBLE}"[^>]*>[^<]*</text>\n', ""),
    (r'<polygon fill="none" stroke="none"[^>]*>\n', ""),
    (r"(?<= )(&#160;)+", lambda spaces: " " * spaces[0].count(";")),
    ("&#45;", "-"),
]


def tidy_svg(svg: str) -> str:
    """Make Graphviz's SVG fit to put in a page: sized in pixels, with no ids or hidden text."""
    for pattern, replacement in _TIDYING:
        svg = re.sub(pattern, replacement, svg)  # type: ignore[call-overload]
    return svg
