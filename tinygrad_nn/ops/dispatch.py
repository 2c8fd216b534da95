"""Which of our functions stands in for each NumPy function."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tinygrad_nn.ops import functions, logic, products, shape
from tinygrad_nn.ops.op import Array, Recorder

Function = Callable[..., Any]


def _where(condition: Array, *branches: Array) -> Array:
    return functions.where(condition, *branches) if branches else np.nonzero(condition != 0)


def _average(a: Array, axis: Any = None, weights: Array = None, *, keepdims: bool = False) -> Array:
    if weights is None:
        return functions.mean(a, axis, keepdims=keepdims)
    a, weights = shape.as_array(a), shape.as_array(weights)
    if weights.shape != a.shape:
        if axis is None or weights.shape != (a.shape[axis],):
            raise ValueError(f"weights of shape {weights.shape} do not fit shape {a.shape}")
        weights = shape.moveaxis(shape.at_least(a.ndim, weights), -1, axis)
    return (a * weights).sum(axis, keepdims=keepdims) / weights.sum(axis, keepdims=keepdims)


def _partial(reduction: Function, neutral: float, combine: Function) -> Function:
    """Give a reduction NumPy's `where` and `initial`."""

    def reduce(
        a: Array,
        axis: Any = None,
        *rest: Any,
        where: Array = True,
        initial: Array = None,
        **more: Any,
    ) -> Array:
        kept = a if where is True else functions.where(where, a, neutral)
        result = reduction(kept, axis, *rest, **more)
        return result if initial is None else combine(result, initial)

    return reduce


def _mean(
    a: Array, axis: Any = None, dtype: Any = None, *, where: Array = True, keepdims: bool = False
) -> Array:
    if where is True:
        return functions.mean(a, axis, dtype, keepdims=keepdims)
    total = functions.sum(functions.where(where, a, 0.0), axis, dtype, keepdims=keepdims)
    return total / np.broadcast_to(where, a.shape).sum(axis, total.dtype, keepdims=keepdims)


def _reducing(reduction: Function) -> Function:
    """Give a reduction the arguments of `ufunc.reduce`, whose default axis is 0."""
    return lambda a, axis=0, **options: reduction(a, axis, **options)


STAND_INS: dict[Any, Function] = {
    # Whatever we offer under a name that NumPy has too.
    **{
        getattr(module, name): getattr(functions, name)
        for module in (np, np.linalg)
        for name in functions.__all__
        if hasattr(module, name) and (module is np or not hasattr(np, name))
    },
    **logic.STEP_UFUNCS,
    np.where: _where,
    np.mean: _mean,
    np.sum: _partial(functions.sum, 0, functions.add),
    np.prod: _partial(functions.prod, 1, functions.multiply),
    **dict.fromkeys([np.max, np.amax], _partial(functions.max, -np.inf, functions.maximum)),
    **dict.fromkeys([np.min, np.amin], _partial(functions.min, np.inf, functions.minimum)),
    np.fabs: functions.abs,
    np.average: _average,
    np.copy: shape.copy,
    np.positive: shape.copy,
    np.vdot: products.vdot,
    np.empty_like: functions.zeros_like,
    np.any: logic.any_,
    np.all: logic.all_,
    np.round: logic.round_,
    np.around: logic.round_,
    np.isclose: logic.isclose,
    np.allclose: lambda *args, **options: bool(logic.isclose(*args, **options).all()),
    np.deg2rad: lambda x: x * (math.pi / 180),
    np.radians: lambda x: x * (math.pi / 180),
    np.rad2deg: lambda x: x * (180 / math.pi),
    np.degrees: lambda x: x * (180 / math.pi),
    np.atleast_1d: partial(shape.at_least, 1),
    np.atleast_2d: partial(shape.at_least, 2),
    np.fliplr: lambda m: functions.flip(m, 1),
    np.flipud: lambda m: functions.flip(m, 0),
    np.matrix_transpose: lambda x: x.mT,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.size: lambda a, axis=None: a.size if axis is None else a.shape[axis],
    np.result_type: lambda *xs: np.result_type(
        *(x.dtype if isinstance(x, Recorder) else x for x in xs)
    ),
    (np.add, "reduce"): _reducing(functions.sum),
    (np.multiply, "reduce"): _reducing(functions.prod),
    (np.maximum, "reduce"): _reducing(functions.max),
    (np.minimum, "reduce"): _reducing(functions.min),
}

NO_GRADIENT_TO_LOSE = frozenset(
    {np.nonzero, np.flatnonzero, np.argwhere, np.count_nonzero, np.searchsorted, np.digitize}
    | {np.array_equal, np.iscomplexobj, np.isrealobj, np.linalg.matrix_rank, np.argpartition}
    | {np.triu_indices_from, np.tril_indices_from, np.diag_indices_from}
    | {np.array2string, np.array_str, np.shares_memory, np.may_share_memory}
)
"""NumPy functions that give positions, counts, facts or text, and so may see plain values."""
