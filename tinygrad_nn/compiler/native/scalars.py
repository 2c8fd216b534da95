"""How each elementwise primitive is spelled for one element.

These are forward functions only: derivative rules reach the back end already traced.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.ops import elementwise as ops
from tinygrad_nn.ops import logic, reduce, shape
from tinygrad_nn.tracing.program import Instruction, example_of
from tinygrad_nn.tracing.spelling import OPERATORS

BOOL, INT = np.dtype(bool), np.dtype(np.int64)
FLOATS = (np.dtype(np.float32), np.dtype(np.float64))
_FEW = 256  # beyond this many elements, NumPy's vectorised functions beat the C library's
_step = logic.STEP_UFUNCS


class Formula(NamedTuple):
    """An expression in the operands {0}, {1} ..., which are first converted to `dtypes`."""

    template: str
    dtypes: list[np.dtype[Any]]


_ARITHMETIC = {
    ops.add: "{0} + {1}",
    ops.subtract: "{0} - {1}",
    ops.multiply: "{0} * {1}",
    ops.negative: "-{0}",
    ops.square: "{0} * {0}",
    ops.absolute: "abs({0})",
    ops.maximum: "larger({0}, {1})",
    ops.minimum: "smaller({0}, {1})",
    _step[np.sign]: "select({0} > {zero}, {one}, select({0} < {zero}, -{one}, {0}))",
}
_REAL = {
    ops.divide: "{0} / {1}",
    ops.reciprocal: "{one} / {0}",
    ops.sqrt: "math.sqrt({0})",
    ops.exp: "exp({0})",
    ops.expm1: "expm1({0})",
    ops.tanh: "tanh({0})",
    ops.log: "log({0})",
    ops.log1p: "log1p({0})",
    ops.normal_cdf: "math.erfc({0} * -0.7071067811865476) / 2",
}
_POWERS = {2: "{0} * {0}", 3: "{0} * {0} * {0}", 0.5: "math.sqrt({0})", -1: "{one} / {0}"}
_LIBRARY = {
    ops.power: "{0} ** {1}",
    **{op: f"math.{op.name}({{0}})" for op in (ops.sin, ops.cos, ops.tan, ops.sinh, ops.cosh)},
}
_COMPARISONS = np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal
_TESTS = {
    **{_step[ufunc]: OPERATORS[_step[ufunc]] for ufunc in _COMPARISONS},
    _step[np.isnan]: "{0} != {0}",
    _step[np.isinf]: "abs({0}) == {infinity}",
    _step[np.isfinite]: "abs({0}) < {infinity}",
}
_LOGIC = {
    **dict.fromkeys([_step[np.logical_and], _step[np.bitwise_and]], "{0} & {1}"),
    **dict.fromkeys([_step[np.logical_or], _step[np.bitwise_or]], "{0} | {1}"),
    **dict.fromkeys([_step[np.logical_xor], _step[np.bitwise_xor]], "{0} ^ {1}"),
    **dict.fromkeys([_step[np.logical_not], _step[np.invert]], "not {0}"),
}

REDUCTIONS = {
    reduce.SUM: ("plus({0}, {1})", 0),
    reduce.MAX: ("larger({0}, {1})", -math.inf),
    reduce.MIN: ("smaller({0}, {1})", math.inf),
    logic.ALL: ("{0} & {1}", True),
    logic.ANY: ("{0} | {1}", False),
}
"""How to take in one more element, and what to start from."""


def is_readable(dtype: np.dtype[Any]) -> bool:
    """Tell whether a kernel can load and store elements of this type."""
    return dtype.isnative and (dtype.kind in "biu" or dtype in FLOATS)


def constant(value: Any, dtype: np.dtype[Any]) -> str:
    """Write a number of a given type."""
    with np.errstate(all="ignore"):
        number = np.asarray(value).astype(dtype)[()]
    short = float(str(number)) if dtype == np.float32 else number.item()  # 0.9, not 0.899999976
    text = repr(short if dtype.type(short) == number else number.item())
    return f"float32({text})" if dtype == np.float32 else f"({text})" if text[0] == "-" else text


def converted(text: str, dtype: np.dtype[Any], wanted: np.dtype[Any]) -> str:
    """Write an element as another type."""
    return text if dtype == wanted else f"({text} != 0)" if wanted == BOOL else f"{wanted}({text})"


def formula_of(step: Instruction) -> Formula | None:
    """Spell an instruction for one element, if it is elementwise and of types that we handle."""
    op, dtype, values = step.op, step.result.dtype, [*map(example_of, step.operands)]
    is_real, template, dtypes = dtype in FLOATS, None, None
    if op in _TESTS:
        dtype = np.result_type(*values)
        dtype = INT if dtype.kind in "bi" else dtype
        template = _TESTS[op] if dtype in FLOATS or len(values) == 2 else None
    elif op in _LOGIC:
        template = _LOGIC[op] if dtype == BOOL else None
    elif op is ops.gate:
        template, dtypes = "select({1}, {0}, {zero})", [dtype, BOOL]
    elif op is ops.where:
        template, dtypes = "select({0}, {1}, {2})", [BOOL, dtype, dtype]
    elif op in (shape.ASTYPE, shape.copy):
        is_rounded = dtype == INT and np.result_type(values[0]).kind == "f"
        template = None if is_rounded else "{0}"  # a NaN has no integer to round to
    elif (
        op is ops.power
        and is_real
        and not hasattr(step.operands[1], "shape")
        and values[1] in _POWERS
    ):
        template = _POWERS[values[1]]
    elif op in _LIBRARY:
        template = _LIBRARY[op] if is_real and math.prod(step.result.shape) <= _FEW else None
    elif dtype != BOOL:
        template = _ARITHMETIC.get(op) or (_REAL.get(op) if is_real else None)
    is_huge = any(type(x) is int and abs(x) >= 2**63 for x in values)
    if template is None or dtype not in (BOOL, INT, *FLOATS) or is_huge:
        return None
    if op is ops.normal_cdf:
        template = f"{dtype}({template})"
    return Formula(with_constants(template, dtype), dtypes or [dtype] * len(values))


def with_constants(template: str, dtype: np.dtype[Any]) -> str:
    """Fill in a template's constants, which must have the operands' type."""
    for name, value in (("{zero}", 0), ("{one}", 1), ("{infinity}", math.inf)):
        template = template.replace(name, constant(value, dtype))
    return template
