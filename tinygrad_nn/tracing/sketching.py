"""Tell the type and shape of an op's result without computing it.

A trace needs few of its values, and on large arrays computing them would take most of its time.
"""

from collections.abc import Sequence

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tinygrad_nn.ops import elementwise, logic, products, reduce, shape
from tinygrad_nn.ops.op import Array, Op, Settings
from tinygrad_nn.ops.probing import quiet
from tinygrad_nn.tracing.program import EXPECT, ITEM, JOIN, NUMBERS, PIECE
from tinygrad_nn.tracing.spelling import OPERATORS

# Which values these ops are given decides neither the shape of their result nor whether they raise.
_ELEMENTWISE = {*OPERATORS, elementwise.gate, elementwise.where, shape.ASTYPE}
_REDUCTIONS = {reduce.SUM, reduce.MAX, reduce.MIN, logic.ARGMAX, logic.ARGMIN, logic.ALL_FINITE}
_QUICK = {shape.TRANSPOSE, shape.BROADCAST_TO, EXPECT, ITEM, JOIN, PIECE}


def sketch(op: Op, operands: Sequence[Array], settings: Settings) -> Array | None:
    """Make something of the result's type and shape, with meaningless elements, if we know how."""
    arrays = [x for x in operands if type(x) not in NUMBERS]
    if not all(type(x) is np.ndarray or isinstance(x, np.generic) for x in arrays):
        return None
    if not arrays and op is not EXPECT:
        return None  # Python's own arithmetic raises, and changes type, depending on values
    if op in (elementwise.power, ITEM) and np.result_type(*operands).kind != "f":
        return None  # an integer can be refused for its sign or its size
    try:
        if op in _QUICK:
            return quiet().run(op.forward, *operands, **settings)
        shapes = [getattr(x, "shape", ()) for x in operands]
        if not all(map(all, shapes)) or (whole := _shape(op, shapes, settings)) is None:
            return None
        # One element of each operand shows which dtype comes out, and whether as an array.
        corners = [
            x[(slice(1),) * len(s)] if s else x for x, s in zip(operands, shapes, strict=True)
        ]
        corner = quiet().run(op.forward, *corners, **settings)
    except Exception:  # the real call will say what is wrong
        return None
    return np.broadcast_to(corner, whole) if whole else corner


def _shape(op: Op, shapes: list[tuple[int, ...]], settings: Settings) -> tuple[int, ...] | None:
    if op in _REDUCTIONS:
        axis, (lengths,) = settings.get("axis"), shapes
        axes = range(len(lengths)) if axis is None else normalize_axis_tuple(axis, len(lengths))
        kept = settings.get("keepdims")
        return tuple(1 if i in axes else n for i, n in enumerate(lengths) if kept or i not in axes)
    if op is products.matmul:
        (*left, rows, inner), (*right, other, columns) = shapes
        batch = np.broadcast_shapes(left, right)
        return (*batch, rows, columns) if inner == other else None
    is_ufunc = isinstance(op.forward, np.ufunc) and not op.forward.signature
    return np.broadcast_shapes(*shapes) if is_ufunc or op in _ELEMENTWISE else None
