"""`draw_matrices`: products as blocks, X (n×m) · W (m×p) = Z (n×p)."""

from itertools import chain, count

import numpy as np

from tinygrad_nn.engine.mode import recording
from tinygrad_nn.engine.node import Node
from tinygrad_nn.engine.tensor import Tensor, as_tensor
from tinygrad_nn.graph.display import Cell, cells, counted, shape_text, subscript
from tinygrad_nn.graph.formulas import Formulas, display_name
from tinygrad_nn.graph.snapshot import Entry, Snapshot, snapshot
from tinygrad_nn.nn.module import Module
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.products import AFFINE, matmul
from tinygrad_nn.ops.shape import TRANSPOSE
from tinygrad_nn.viz.diagram import Diagram, new_graph
from tinygrad_nn.viz.markup import cell, table, text
from tinygrad_nn.viz.neurons import evaluating
from tinygrad_nn.viz.themes import Theme, ThemeName, mix, theme_named

Grid = list[list[Cell]]

_MOST_PRODUCTS = 4
_MOST_PLACES = 6  # rows or columns of a block


def draw_matrices(left: Array, right: Array = None, *, theme: ThemeName = "light") -> Diagram:
    """Draw matrix products as blocks, and work one element out from its row and its column.

    Give two matrices, as in `draw_matrices(X, W)`, or a model and its input, or one Tensor.
    For a model or a Tensor, the first few products on the way to the result are drawn.

    >>> X, W = np.ones((5, 3)), np.ones((3, 4))
    >>> "m×p = 3×4" in tn.draw_matrices(X, W).svg()
    True
    """
    colours = theme_named(theme)
    graph, products = _products(left, right)
    letters = chain("mpkqrs", (f"d{subscript(n)}" for n in count(1)))
    lines: list[str] = []
    widths: dict[int, str] = {}  # the letter for the output width of the product before
    for product in products[:_MOST_PRODUCTS]:
        inner = widths.get(product.inputs[0].shape[-1]) or next(letters)
        outer = next(letters)
        widths = {_as_matrices(product)[2].shape[1]: outer}
        lines += _product_lines(product, Formulas(graph), ("n", inner, outer), colours)
    if hidden := products[_MOST_PRODUCTS:]:
        lines.append(text(f"and {counted(len(hidden), 'more product')}", colours.muted))
    dot = new_graph(colours, ranksep="0.1")
    for n, line in enumerate(lines):
        dot.node(f"line{n}", f"<{line}>")
        if n:
            dot.edge(f"line{n - 1}", f"line{n}", style="invis", minlen="1" if n % 2 else "4")
    return Diagram(dot.source)


def _products(left: Array, right: Array) -> tuple[Snapshot, list[Entry]]:
    if right is None and not isinstance(left, Tensor):
        raise TypeError(
            "draw_matrices expects two matrices, a model and its input, or a Tensor that was "
            f"computed with @, but got only a {type(left).__name__}"
        )
    is_pair = right is not None and not isinstance(left, Module)
    with evaluating(left), recording(True):
        result = left if right is None else _product(left, right) if is_pair else left(right)
    graph = snapshot([result], gradients=False)
    products = [
        entry
        for entry in (graph.outputs if is_pair else graph.entries)
        if entry.op in (matmul, AFFINE)
        and all(len(x.shape) <= 2 and x.value.size for x in entry.inputs[:2])
    ]
    if not products:
        raise ValueError(
            "draw_matrices found no product of matrices or vectors to draw. Give it two of them, "
            "as in draw_matrices(X, W); of a batch of matrices, pick one."
        )
    taken = {entry.name for entry in graph.entries}
    for entry, letter in zip([*products[0].inputs[:2], products[0]], "XWZ", strict=True):
        if not entry.given_name and letter not in taken and not _is_transposed(entry):
            entry.name = letter
    return graph, products


def _product(left: Array, right: Array) -> Tensor:
    a, b = (as_tensor(x)._current() for x in (left, right))
    # The node is made by hand, since the engine lets go of large operands that need no gradient.
    value = matmul(Tensor._of(a), Tensor._of(b)).numpy()
    return Tensor._of(Node(value, op=matmul, parents=(a, b)))


def _as_matrices(product: Entry) -> tuple[Array, Array, Array]:
    """A vector is a row on the left of a product, and a column on its right."""
    a, b = np.atleast_2d(product.inputs[0].value), product.inputs[1].value
    b = b.reshape(len(b), -1)
    return a, b, np.reshape(product.value, (len(a), b.shape[1]))


def _is_transposed(entry: Entry) -> bool:
    return entry.op is TRANSPOSE and not entry.given_name


def _product_lines(
    product: Entry, formulas: Formulas, letters: tuple[str, str, str], theme: Theme
) -> tuple[str, str]:
    """Make the row of blocks, and the line that works out their first element."""
    a, b, result = _as_matrices(product)
    n, m, p = letters
    row, column = mix(theme.card, theme.value, 0.8), mix(theme.card, theme.gradient, 0.8)
    left, right, *bias = product.inputs
    blocks = [
        ("", left, a, f"{n}×{m}", (1, None), row),
        ("·", right, b, f"{m}×{p}", (None, 1), column),
        *(("+", x, np.atleast_2d(x.value), f"1×{p}", (1, 1), column) for x in bias),
        ("=", product, result, f"{n}×{p}", (1, 1), mix(theme.card, theme.lit, 0.3)),
    ]
    names, bodies, sizes, grids = [], [], [], []
    for sign, entry, matrix, size, lit, shade in blocks:
        name = (
            formulas.forward_text(entry).partition(" = ")[2]
            if _is_transposed(entry)
            else display_name(entry)
        )
        grids.append(cells(matrix, _MOST_PLACES, _MOST_PLACES))
        names += [cell(""), cell(text(name, theme.ink, bold=True, size=18))]
        bodies += [
            cell(text(sign, theme.ink, bold=True, size=26)),
            cell(_block(grids[-1], lit, shade, theme)),
        ]
        sizes += [cell(""), cell(text(f"{size} = {shape_text(matrix.shape)}", theme.muted))]
    worked = f"{display_name(product)}, row 1, column 1:  {_worked(*grids)}"
    return table([names[1:], bodies[1:], sizes[1:]], cellpadding=4), text(
        worked, theme.ink, length=100
    )


def _block(grid: Grid, lit: tuple[int | None, int | None], shade: str, theme: Theme) -> str:
    """Draw a grid, with its first `lit[0]` rows and `lit[1]` columns shaded (None: all)."""
    width = max(34, 10 * max(len(each.text) for row in grid for each in row) + 10)

    def square(i: int, j: int, each: Cell) -> str:
        is_lit = i < (lit[0] or len(grid)) and j < (lit[1] or len(grid[0]))
        background = shade if is_lit else theme.card
        return cell(text(each.text, theme.ink), bgcolor=background, width=width, height=30)

    rows = [[square(i, j, each) for j, each in enumerate(row)] for i, row in enumerate(grid)]
    size = {"width": (width + 1) * len(grid[0]) + 1, "height": 31 * len(grid) + 1}
    return table(rows, cellspacing=1, bgcolor=theme.line, fixedsize="true", **size)


def _worked(left: Grid, right: Grid, *rest: Grid) -> str:
    """Write the sum with the numbers as the blocks show them, rounded."""

    def factor(each: Cell) -> str:
        return f"({each.text})" if each.text.startswith("−") else each.text

    pairs = [(x, row[0]) for x, row in zip(left[0], right, strict=True)]
    *bias, total = (grid[0][0] for grid in rest)
    terms = ["⋯" if x.value is None else f"{factor(x)} × {factor(w)}" for x, w in pairs]
    shown = [*(each for pair in pairs for each in pair), *bias, total]
    is_exact = all(each.value is None or each.value.is_integer() for each in shown)
    return f"{' + '.join([*terms, *map(factor, bias)])} {'=' if is_exact else '≈'} {total.text}"
