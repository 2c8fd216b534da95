"""The functions that generated kernels call. Each is written straight into the calling loop."""

import ast
from collections.abc import Callable
from typing import Any

from numba import types
from numba.extending import intrinsic

from tinygrad_nn.compiler.native import series
from tinygrad_nn.compiler.native.products import INDEX, forbid_unrolling, product_function

_inline: Callable[[Any], Any] = intrinsic


@_inline
def unaliased(typing: Any) -> Any:
    """Promise that no array which the kernel writes overlaps another, so loops can vectorise."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        for argument in builder.function.args:
            if argument.type.is_pointer:
                argument.add_attribute("noalias")
        return context.get_dummy_value()

    return types.none(), write


@_inline
def not_unrolled(typing: Any) -> Any:
    """Keep the loops above as loops. They are still vectorised."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        earlier = set()
        for block in builder.function.blocks:
            earlier.add(id(block))
            if block.is_terminated and not earlier.isdisjoint(map(id, block.terminator.operands)):
                forbid_unrolling(block.terminator)
        return context.get_dummy_value()

    return types.none(), write


@_inline
def pointer(typing: Any, array: Any, offset: Any) -> Any:
    """Point at an element. Unlike an array, a pointer has no negative indices to look out for."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])

    element = types.uint8 if array.dtype == types.boolean else array.dtype
    return types.CPointer(element)(array, types.intp), write  # type: ignore[no-untyped-call]


@_inline
def claim(typing: Any, elements: Any, i: Any) -> Any:
    """Write an element back as it is, which takes its cache line from the other cores."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place, size = builder.gep(values[0], [values[1]]), elements.dtype.bitwidth // 8
        # Being atomic, these are not optimised away.
        builder.store_atomic(
            builder.load_atomic(place, "monotonic", size), place, "monotonic", size
        )
        return context.get_dummy_value()

    return types.none(elements, types.intp), write


@_inline
def select(typing: Any, condition: Any, yes: Any, no: Any) -> Any:
    """Compute `yes if condition else no` with no branch."""
    return yes(types.boolean, yes, yes), lambda context, builder, _, values: builder.select(*values)


@_inline
def plus(typing: Any, total: Any, term: Any) -> Any:
    """Add a term to a sum, whose terms may be taken in any order."""

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        is_real = isinstance(total, types.Float)
        return builder.fadd(*values, flags=["reassoc", "nsz"]) if is_real else builder.add(*values)

    return total(total, total), write


def _extreme(comparison: str) -> Any:
    def extreme(typing: Any, a: Any, b: Any) -> Any:
        def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            if not isinstance(a, types.Float):
                return builder.select(builder.icmp_signed(comparison, *values), *values)
            is_nan = builder.fcmp_unordered("!=", values[0], values[0])  # which wins, as in NumPy
            wins = builder.or_(builder.fcmp_ordered(comparison, *values), is_nan)
            return builder.select(wins, *values)

        return a(a, a), write

    return _inline(extreme)


def _of_one_real(function: Callable[[series.Real], series.Real]) -> Any:
    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return function(series.Real(builder, values[0])).value

    return _inline(lambda typing, x: (x(x), write))


larger, smaller = _extreme(">"), _extreme("<")
exp, expm1, tanh = map(_of_one_real, (series.exp, series.expm1, series.tanh))
log, log1p = map(_of_one_real, (series.log, series.log1p))


def _matmul(typing: Any, c: Any, a: Any, b: Any, layout: Any) -> Any:
    """Compute C = A·B. `layout` spells out the three sizes, then each offset and strides."""
    if not isinstance(layout, types.StringLiteral):
        return None
    sizes, *places = ast.literal_eval(layout.literal_value)

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        corners = [builder.gep(x, [INDEX(at)]) for x, (at, *_) in zip(values, places, strict=False)]
        strides = [(down, across) for _, down, across in places]
        element = context.get_value_type(c.dtype)
        builder.call(product_function(builder.module, element, sizes, strides), corners)
        return context.get_dummy_value()

    return types.none(c, a, b, layout), write


matmul = intrinsic(prefer_literal=True)(_matmul)
