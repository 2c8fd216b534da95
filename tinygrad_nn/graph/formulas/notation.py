"""How a textbook writes each op. An op that is not listed here is written as a function call."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygrad_nn.graph.display import shape_text
from tinygrad_nn.graph.formulas.terms import (
    DOTS,
    ONE,
    Head,
    Shape,
    Term,
    call,
    negate,
    number,
    reduction,
    word,
)
from tinygrad_nn.ops import elementwise as ew
from tinygrad_nn.ops import index, linalg, logic, losses, neural, products, reduce, shape
from tinygrad_nn.ops.op import Op, Settings

Notation = Callable[..., Term]
_MOST_OPERANDS = 5
_HALF = word("½")


def write(op: Op, operands: Sequence[Term], settings: Settings, result: Shape) -> Term:
    """Write `op(*operands, **settings)`, whose result has the shape `result`."""
    if op in _NOTATION:
        return _NOTATION[op](*operands, **settings).shaped(result)
    if len(operands) > _MOST_OPERANDS:
        operands = [*operands[:2], DOTS, operands[-1]]
    shown = [_setting(key, value) for key, value in settings.items() if _is_telling(key, value)]
    return call(op.name, *operands, *shown).shaped(result)


def _is_telling(key: str, value: Any) -> bool:
    is_simple = isinstance(value, int | float | str | tuple) and len(str(value)) <= 16
    is_implied = key in ("edges", "keepdims", "classes", "shape") or (key, str(value)) == (
        "groups",
        "1",
    )
    return is_simple and value is not False and not is_implied


def _setting(key: str, value: Any) -> Term:
    alike = isinstance(value, tuple) and len({*map(str, value)}) == 1
    return word(f"{key}={value[0] if alike else value}")


def _of(head: Head, label: str = "") -> Notation:
    return lambda *operands, **_: Term(
        head, operands, label, max((x.shape for x in operands), key=len)
    )


_times, _over, _power, _plus = _of("multiply"), _of("divide"), _of("power"), _of("add")


def _minus(a: Term, b: Term) -> Term:
    return _plus(a, negate(b))


def _condition(mask: Term) -> Term:
    return mask.args[0] if (mask.head, mask.label) == ("fence", "[]") else mask


def _test(relation: str) -> Notation:
    """Write a mask in Iverson's brackets: [x > 0] is 1 where that holds, and 0 elsewhere."""

    def notation(*operands: Term) -> Term:
        inner = [_condition(x) if relation in ("and", "or") else x for x in operands]
        return Term("fence", (Term("infix", tuple(inner), relation),), "[]")

    return notation


def _reducing(label: str) -> Notation:
    return lambda x, *, axis, keepdims: reduction(label, x, axis, len(x.shape))


def _along(name: str) -> Notation:
    def notation(x: Term, *, axis: tuple[int, ...] | None) -> Term:
        is_last = axis == (len(x.shape) - 1,) or len(x.shape) < 2
        return call(name, x) if is_last else call(name, x, _setting("axis", axis))

    return notation


def swaps_last_two(axes: Shape) -> bool:
    """Tell whether this order of axes is the transpose of a matrix, or of each in a batch."""
    n = len(axes)
    return axes == (*range(n - 2), n - 1, n - 2)


def _transpose(x: Term, *, axes: Shape) -> Term:
    if swaps_last_two(axes):
        return Term("transpose", (x,))
    return call("transpose", x, word(str(axes)))


def _key(key: index.Key, arrays: Sequence[Term]) -> list[Term]:
    def item(part: Any) -> Term:
        if isinstance(part, slice):
            bounds = [part.start, part.stop] + [part.step] * (part.step is not None)
            return word(":".join("" if bound is None else str(bound) for bound in bounds))
        return (
            _condition(part) if isinstance(part, Term) else word("…" if part is ... else str(part))
        )

    return [*map(item, index.join_index(key, arrays))]


def _place(key: index.Key, arrays: Sequence[Term]) -> Term:
    return Term("element", (word("at "), *_key(key, arrays)))


def _scatter(x: Term, *arrays: Term, key: index.Key, shape: Shape) -> Term:
    if not arrays and None in key and all(part in (None, ..., slice(None)) for part in key):
        return Term("element", (x, *_key(tuple(0 if part is None else part for part in key), ())))
    return call("scatter", x, _place(key, arrays))


def _averaged(errors: Term, y: Term, n: int, *factors: Term) -> Term:
    """Write a loss that adds up `errors` and divides by n, which may be just their mean."""
    is_mean = n == math.prod(y.shape) != 1
    added = Term("reduce", (errors,), "mean" if is_mean else "Σ") if y.shape else errors
    scaled = _times(*factors, added) if factors else added
    return scaled if is_mean or n == 1 else _over(scaled, number(n))


def _squared_difference(y: Term, t: Term) -> Term:
    return _power(_minus(y, t), number(2))


def _log_loss(p: Term, t: Term, *, n: int) -> Term:
    return negate(_averaged(_times(t, call("ln", p).shaped(p.shape)), p, n))


_RELATIONS: dict[Any, str] = {
    np.equal: "=",
    np.not_equal: "≠",
    np.less: "<",
    np.greater: ">",
    np.less_equal: "≤",
    np.greater_equal: "≥",
    np.logical_and: "and",
    np.logical_or: "or",
    np.bitwise_and: "and",
    np.bitwise_or: "or",
}
_FUNCTIONS = {
    ew.sigmoid: "σ",
    ew.log: "ln",
    ew.relu: "ReLU",
    ew.gelu: "GELU",
    ew.silu: "SiLU",
    ew.normal_cdf: "Φ",
    ew.maximum: "max",
    ew.minimum: "min",
}
_NOTATION: dict[Op, Notation] = {
    **{op: _of("call", name) for op, name in _FUNCTIONS.items()},
    **{logic.STEP_UFUNCS[ufunc]: _test(sign) for ufunc, sign in _RELATIONS.items()},
    **{
        logic.STEP_UFUNCS[ufunc]: lambda mask: _of("fence", "[]")(call("not", _condition(mask)))
        for ufunc in (np.logical_not, np.invert)
    },
    logic.STEP_UFUNCS[np.floor]: _of("fence", "⌊⌋"),
    logic.STEP_UFUNCS[np.floor_divide]: lambda a, b: Term("fence", (_over(a, b),), "⌊⌋"),
    ew.add: _plus,
    ew.subtract: _minus,
    ew.multiply: _times,
    ew.gate: _times,
    ew.divide: _over,
    ew.negative: negate,
    ew.power: _power,
    ew.remainder: _of("infix", "mod"),
    ew.square: lambda x: _power(x, number(2)),
    ew.reciprocal: lambda x: _over(ONE, x),
    ew.exp2: lambda x: _power(number(2), x),
    ew.expm1: lambda x: _minus(call("exp", x), ONE),
    ew.log1p: lambda x: call("ln", _plus(ONE, x)),
    ew.log_sigmoid: lambda x: call("ln", call("σ", x)),
    ew.sqrt: _of("root"),
    ew.absolute: _of("fence", "||"),
    ew.where: lambda mask, a, b: call("where", _condition(mask), a, b),
    products.matmul: _of("matmul"),
    products.AFFINE: lambda x, w, b: _plus(Term("matmul", (x, w)), b),
    products.EINSUM: lambda *xs, subscripts: call("einsum", word(subscripts), *xs),
    linalg.inv: lambda a: _power(a, number(-1)),
    linalg.SOLVE: lambda a, b: Term("matmul", (_power(a, number(-1)), b)),
    linalg.LOG_ABS_DET: lambda a: call("ln", Term("fence", (call("det", a),), "||")),
    reduce.SUM: _reducing("Σ"),
    reduce.PROD: _reducing("Π"),
    reduce.MEAN: _reducing("mean"),
    reduce.MAX: _reducing("max"),
    reduce.MIN: _reducing("min"),
    neural.SOFTMAX: _along("softmax"),
    neural.LOG_SOFTMAX: _along("log_softmax"),
    shape.TRANSPOSE: _transpose,
    shape.RESHAPE: lambda x, *, shape: call("reshape", x, word(shape_text(shape))),
    shape.BROADCAST_TO: lambda x, *, shape: call("broadcast", x, word(shape_text(shape))),
    shape.ASTYPE: lambda x, *, dtype: call(str(dtype), x),
    index.INDEX: lambda x, *arrays, key: Term("element", (x, *_key(key, arrays))),
    index.SCATTER_ADD: _scatter,
    index.ASSIGN: lambda x, new, *arrays, key: call("replace", x, _place(key, arrays), new),
    losses.SQUARED_ERROR: lambda y, t, *, n: _averaged(_squared_difference(y, t), y, n, _HALF),
    losses.MSE_LOSS: lambda y, t, *, n: _averaged(_squared_difference(y, t), y, n),
    losses.ABSOLUTE_ERROR: lambda y, t, *, n: _averaged(Term("fence", (_minus(y, t),), "||"), y, n),
    losses.LOG_LOSS: _log_loss,
    losses.CROSS_ENTROPY: lambda z, t, *, n: call("cross_entropy", z, t),
    losses.BINARY_CROSS_ENTROPY: lambda z, t, *, n: call("binary_cross_entropy", z, t),
}
