"""A small matrix product as loops over tiles that stay in vector registers.

At these sizes, calling BLAS and letting it repack the matrices takes longer than the product.
"""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba.core import cgutils

_variable: Any = cgutils.alloca_once
INDEX, _LANE = ir.IntType(64), ir.IntType(32)


class Matrix(NamedTuple):
    """Elements in memory."""

    pointer: Any
    row_stride: int
    column_stride: int


@cache
def _registers() -> tuple[int, int]:
    """Get the width of a vector register in bytes, and how many a tile may fill."""
    return (64, 24) if binding.get_host_cpu_features().get("avx512f") else (32, 12)


def forbid_unrolling(back_edge: Any) -> None:
    """Mark a loop. Unrolling gains nothing here, and would take half of the compile time."""
    module = back_edge.module
    hint = module.add_metadata(["llvm.loop.unroll.disable"])
    loop = module.add_metadata([f"loop {len(module.metadata)}", hint])
    loop.operands = (loop, hint)  # a loop's metadata must begin with itself
    back_edge.set_metadata("llvm.loop", loop)


def product_function(module: Any, element: Any, sizes: Any, strides: list[tuple[int, int]]) -> Any:
    """Get the function of three pointers for one product. The steps of a recurrence share it."""
    name = f"matmul {element} {sizes} {strides}"
    if name not in module.globals:
        function = ir.Function(
            module, ir.FunctionType(ir.VoidType(), [element.as_pointer()] * 3), name
        )
        function.linkage = "internal"
        function.attributes.add("noinline")
        builder = ir.IRBuilder(function.append_basic_block())
        matrices = [Matrix(x, *steps) for x, steps in zip(function.args, strides, strict=True)]
        _Multiplier(builder, element, *matrices).write(*sizes)
        builder.ret_void()
    return module.globals[name]


class _Multiplier:
    """Writes C = A·B for B with contiguous rows."""

    def __init__(self, builder: Any, element: Any, c: Matrix, a: Matrix, b: Matrix) -> None:
        self.builder, self.element, self.c, self.a, self.b = builder, element, c, a, b
        self.bytes = 4 if element == ir.FloatType() else 8

    def write(self, rows: int, inner: int, columns: int) -> None:
        """Cover C with tiles."""
        width, registers = _registers()
        lanes = width // self.bytes
        vectors = min(-(-columns // lanes), registers // 6)
        tallest = min(registers // vectors, 8)
        height = -(-rows // -(-rows // tallest))  # as even as can be
        for start, count, size in _blocks(columns, vectors * lanes):
            widths = [min(lanes, size - at) for at in range(0, size, lanes)]
            with self._loop(start, count, size) as j:
                for top, tiles, tall in _blocks(rows, height):
                    with self._loop(top, tiles, tall) as i:
                        self._tile(i, j, tall, widths, inner)

    @contextmanager
    def _loop(self, start: int, count: int, step: int) -> Iterator[Any]:
        builder = self.builder
        entry, body = builder.block, builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        index = builder.phi(INDEX)
        index.add_incoming(INDEX(start), entry)
        yield index
        following, after = builder.add(index, INDEX(step)), builder.append_basic_block()
        index.add_incoming(following, builder.block)
        goes_on = builder.icmp_signed("<", following, INDEX(start + count * step))
        forbid_unrolling(builder.cbranch(goes_on, body, after))
        builder.position_at_end(after)

    def _corner(self, matrix: Matrix, row: Any, column: Any) -> Any:
        builder = self.builder
        down = builder.mul(row, INDEX(matrix.row_stride))
        across = builder.mul(column, INDEX(matrix.column_stride))
        return builder.gep(matrix.pointer, [builder.add(down, across)])

    def _at(self, corner: Any, offset: int, kind: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(corner, [INDEX(offset)]), kind.as_pointer())

    def _tile(self, i: Any, j: Any, height: int, widths: list[int], inner: int) -> None:
        builder, a, b, c = self.builder, self.a, self.b, self.c
        kinds = [ir.VectorType(self.element, width) for width in widths]
        starts = [0, *itertools.accumulate(widths[:-1])]
        totals = [[_variable(builder, kind) for kind in kinds] for _ in range(height)]
        for row in totals:
            for total, kind in zip(row, kinds, strict=True):
                builder.store(kind(None), total)

        with self._loop(0, inner, 1) as k:
            left, right = self._corner(a, i, k), self._corner(b, k, j)
            places = [self._at(right, at, kind) for at, kind in zip(starts, kinds, strict=True)]
            vectors = [builder.load(place, align=1) for place in places]
            for r, row in enumerate(totals):
                factor = builder.load(self._at(left, r * a.row_stride, self.element))
                spread = {width: self._spread(factor, width) for width in dict.fromkeys(widths)}
                for total, vector, width in zip(row, vectors, widths, strict=True):
                    term = builder.fmul(spread[width], vector, flags=["contract"])
                    builder.store(
                        builder.fadd(builder.load(total), term, flags=["contract"]), total
                    )

        corner = self._corner(c, i, j)
        for r, row in enumerate(totals):
            for total, kind, at in zip(row, kinds, starts, strict=True):
                vector, first = builder.load(total), r * c.row_stride + at * c.column_stride
                if c.column_stride == 1:
                    builder.store(vector, self._at(corner, first, kind), align=1)
                    continue
                for lane in range(kind.count):
                    place = self._at(corner, first + lane * c.column_stride, self.element)
                    builder.store(builder.extract_element(vector, _LANE(lane)), place)

    def _spread(self, factor: Any, width: int) -> Any:
        kind = ir.VectorType(self.element, width)
        first = self.builder.insert_element(kind(None), factor, _LANE(0))
        return self.builder.shuffle_vector(first, first, ir.VectorType(_LANE, width)(None))


def _blocks(length: int, size: int) -> list[tuple[int, int, int]]:
    """Split a length into runs of equal blocks: where each starts, how many, and how large."""
    count, rest = divmod(length, size)
    return [(0, count, size)] * bool(count) + [(count * size, 1, rest)] * bool(rest)
