"""How NumPy code spells each primitive op. Any other op is traced down to these."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygrad_nn.ops import elementwise, index, linalg, logic, losses, products, reduce, shape
from tinygrad_nn.ops.op import Op
from tinygrad_nn.tracing.program import EXPECT, EXPECT_SHAPE, ITEM, Instruction, example_of

Spelling = str | Callable[[Instruction, Sequence[str]], str]
"""A format string over the operands and settings, or a function of the operands' texts."""


def literal(value: Any) -> str:
    """Write a number, a setting or an array as an expression that needs only NumPy."""
    if isinstance(value, np.ndarray) and value.ndim:
        return _array(value)
    if isinstance(value, np.longdouble):  # no Python number can hold it
        return f"np.longdouble({str(value)!r})"
    if isinstance(value, np.ndarray | np.generic):
        return f"{literal(value.dtype)}({literal(value.item())})"
    if isinstance(value, np.dtype):
        return "np.longdouble" if value.char == "g" else f"np.{value.name}"
    if isinstance(value, type) and issubclass(value, np.generic | int | float):
        return literal(np.dtype(value))
    if isinstance(value, float) and not np.isfinite(value):
        return repr(value).replace("inf", "np.inf").replace("nan", "np.nan")
    if isinstance(value, list):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{literal(key)}: {literal(x)}' for key, x in value.items())}}}"
    if isinstance(value, tuple):
        return f"({''.join(literal(item) + ', ' for item in value)})"
    if value is None or value is ... or type(value) in (bool, int, float, str, slice):
        return repr(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as source")


def is_uniform(array: Any) -> bool:
    """Tell whether an array has elements, all with the same bits."""
    return bool(array.size) and array.tobytes() == array.flat[0].tobytes() * array.size


def _array(array: Any) -> str:
    dtype = "" if array.dtype == float else f", dtype={literal(array.dtype)}"
    if not array.size or is_uniform(array):
        fill = array.flat[0].item() if array.size else 0
        if fill in (0, 1):
            return f"np.{'ones' if fill else 'zeros'}({array.shape}{dtype})"
        return f"np.full({array.shape}, {literal(fill)}{dtype})"
    if array.dtype == int and np.array_equal(array, np.arange(len(array))):
        return f"np.arange({len(array)})"
    return f"np.array({literal(array.tolist())}{'' if array.dtype == int else dtype})"


def _subscript(key: Sequence[Any], arrays: Sequence[str]) -> str:
    remaining = iter(arrays)

    def spell(item: Any) -> str:
        if isinstance(item, slice):
            bounds = ("" if b is None else str(b) for b in (item.start, item.stop, item.step))
            return ":".join(bounds).removesuffix(":")
        return next(remaining) if item is index.ARRAY else "..." if item is ... else literal(item)

    return ", ".join(map(spell, key)) or "()"


def _reduction(name: str) -> Spelling:
    def spell(step: Instruction, texts: Sequence[str]) -> str:
        axis = step.settings.get("axis")
        axis = axis[0] if isinstance(axis, tuple) and len(axis) == 1 else axis
        options = [f"axis={literal(axis)}"] * (axis is not None)
        options += ["keepdims=True"] * bool(step.settings.get("keepdims"))
        if isinstance(example_of(step.operands[0]), np.ndarray | np.generic):
            return f"{texts[0]}.{name}({', '.join(options)})"
        return f"np.{name}({', '.join([texts[0], *options])})"

    return spell


def _transpose(step: Instruction, texts: Sequence[str]) -> str:
    axes = step.settings["axes"]
    order = tuple(range(len(axes)))
    if axes == order[::-1]:
        return f"{texts[0]}.T"
    swaps_last_two = axes == (*order[:-2], *order[:-3:-1])
    return f"{texts[0]}.mT" if swaps_last_two else f"{texts[0]}.transpose{axes}"


def _full(step: Instruction, texts: Sequence[str]) -> str:
    result = step.result
    return (
        f"np.full({result.shape}, {literal(step.settings['fill_value'])}, {literal(result.dtype)})"
    )


_step = logic.STEP_UFUNCS
OPERATORS: dict[Op, str] = {
    elementwise.add: "{0} + {1}",
    elementwise.subtract: "{0} - {1}",
    elementwise.multiply: "{0} * {1}",
    elementwise.divide: "{0} / {1}",
    elementwise.remainder: "{0} % {1}",
    elementwise.power: "{0} ** {1}",
    elementwise.negative: "-{0}",
    elementwise.absolute: "abs({0})",
    _step[np.floor_divide]: "{0} // {1}",
    _step[np.equal]: "{0} == {1}",
    _step[np.not_equal]: "{0} != {1}",
    _step[np.less]: "{0} < {1}",
    _step[np.less_equal]: "{0} <= {1}",
    _step[np.greater]: "{0} > {1}",
    _step[np.greater_equal]: "{0} >= {1}",
    _step[np.bitwise_and]: "{0} & {1}",
    _step[np.bitwise_or]: "{0} | {1}",
    _step[np.bitwise_xor]: "{0} ^ {1}",
}
"""What Python has an operator for. Given Python numbers, these give Python numbers."""

_SPELLINGS: dict[Op, Spelling] = {
    **OPERATORS,
    ITEM: "{0}.item()",
    EXPECT: lambda step, texts: texts[0] if step.settings["truth"] else f"not {texts[0]}",
    EXPECT_SHAPE: "np.shape({0}) == {shape}",
    elementwise.gate: "np.where({1}, {0}, 0)",
    elementwise.where: "np.where({0}, {1}, {2})",
    elementwise.normal_cdf: "normal_cdf({0})",
    products.matmul: "{0} @ {1}",
    products.EINSUM: lambda step, xs: (
        f"np.einsum({step.settings['subscripts']!r}, {', '.join(xs)})"
    ),
    shape.RESHAPE: lambda step, xs: f"{xs[0]}.reshape({str(step.settings['shape'])[1:-1] or ()})",
    shape.TRANSPOSE: _transpose,
    shape.BROADCAST_TO: "np.broadcast_to({0}, {shape})",
    shape.ASTYPE: "{0}.astype({dtype})",
    shape.copy: "np.copy({0})",
    shape.CONCATENATE: lambda step, xs: (
        f"np.concatenate([{', '.join(xs)}], {step.settings['axis']})"
    ),
    shape.STACK: lambda step, xs: f"np.stack([{', '.join(xs)}], {step.settings['axis']})",
    index.INDEX: lambda step, xs: f"{xs[0]}[{_subscript(step.settings['key'], xs[1:])}]",
    index.SCATTER_ADD: lambda step, xs: (
        f"scatter_add({step.result.shape}, "
        f"np.s_[{_subscript(step.settings['key'], xs[1:])}], {xs[0]})"
    ),
    index.ASSIGN: lambda step, xs: (
        f"assign({xs[0]}, np.s_[{_subscript(step.settings['key'], xs[2:])}], {xs[1]})"
    ),
    reduce.SUM: _reduction("sum"),
    reduce.MAX: _reduction("max"),
    reduce.MIN: _reduction("min"),
    reduce.PROD: _reduction("prod"),
    reduce.CUMSUM: "{0}.cumsum({axis})",
    reduce.CUMPROD: "{0}.cumprod({axis})",
    logic.ANY: _reduction("any"),
    logic.ALL: _reduction("all"),
    logic.ARGMAX: _reduction("argmax"),
    logic.ARGMIN: _reduction("argmin"),
    logic.ARGSORT: "np.argsort({0}, {axis}, {kind})",
    logic.ROUND: "np.round({0}, {decimals})",
    logic.ISCLOSE: "np.isclose({0}, {1}, {rtol}, {atol}, {equal_nan})",
    logic.FULL_LIKE: _full,
    logic.ALL_FINITE: "np.isfinite({0}).all()",
    losses.ONE_HOT: "({0}[..., None] == np.arange({classes})).astype({dtype})",
    linalg.SOLVE: "np.linalg.solve({0}, {1})",
    linalg.inv: "np.linalg.inv({0})",
    linalg.det: "np.linalg.det({0})",
    linalg.DET_SIGN: "np.linalg.slogdet({0}).sign",
    linalg.LOG_ABS_DET: "np.linalg.slogdet({0}).logabsdet",
    linalg.CHOLESKY: "np.linalg.cholesky({0})",
}

HELPERS = {
    elementwise.normal_cdf: '''\
def normal_cdf(x):
    """The probability that a standard normal variable is below x."""
    from math import erfc

    return np.vectorize(erfc, otypes=[np.result_type(x, 1.0)])(-x / 2**0.5) / 2''',
    index.SCATTER_ADD: '''\
def scatter_add(shape, index, values):
    """Add the values into zeros. A place that is named twice gets both."""
    total = np.zeros(shape, values.dtype)
    np.add.at(total, index, values)
    return total''',
    index.ASSIGN: '''\
def assign(x, index, values):
    """What x would be after x[index] = values."""
    x = np.array(x)
    x[index] = values
    return x''',
}
"""The functions that some spellings call. Each has its op's name."""


def is_primitive(op: Op) -> bool:
    """Tell whether NumPy code can spell `op` directly."""
    forward = op.forward
    is_ufunc = isinstance(forward, np.ufunc) and getattr(np, forward.__name__, None) is forward
    return is_ufunc or op in _SPELLINGS


def spell(step: Instruction, operands: Sequence[str]) -> str:
    """Write a primitive instruction as an expression, given its operands in brackets."""
    spelling = _SPELLINGS.get(step.op)
    if callable(spelling):
        return spelling(step, operands)
    settings = {name: literal(value) for name, value in step.settings.items()}
    if spelling is None:
        options = [f"{name}={text}" for name, text in settings.items()]
        return f"np.{step.op.forward.__name__}({', '.join([*operands, *options])})"
    return spelling.format(*operands, **settings)
