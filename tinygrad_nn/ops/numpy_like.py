"""The operators, methods and NumPy protocols that Tensors and tracers share."""

import inspect
import math
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, Protocol, Self, TypeVar, cast

import numpy as np

from tinygrad_nn.ops import functions as f
from tinygrad_nn.ops import index, logic
from tinygrad_nn.ops.dispatch import STAND_INS, Function
from tinygrad_nn.ops.op import NO_SETTINGS, Array, Op, Recorder, plain
from tinygrad_nn.ops.shape import copy as _copy

_T = TypeVar("_T")


class _Method(Protocol):
    def __get__(self, instance: _T, owner: Any = None, /) -> Callable[..., _T]: ...


def _method(function: Function) -> _Method:
    """Offer `function(x, ...)` as `x.function(...)`."""

    def method(self: Array, *args: Any, **options: Any) -> Array:
        return function(self, *args, **options)

    method.__doc__ = function.__doc__
    return method if isinstance(function, Op) else function


def _operators(op: Op) -> tuple[_Method, _Method]:
    """Make the methods for `self ∘ other` and `other ∘ self`."""

    # A Tensor records whatever the other operand is, so there is no need to look at that.
    def forward(self: Recorder, other: Array) -> Array:
        return self._record(op, (self, other), NO_SETTINGS) if self._level > 1 else op(self, other)

    def reflected(self: Recorder, other: Array) -> Array:
        return self._record(op, (other, self), NO_SETTINGS) if self._level > 1 else op(other, self)

    return forward, reflected


def _step(ufunc: Any) -> Op:
    return logic.STEP_UFUNCS[ufunc]


class NumPyLike(Recorder):
    """A recorder that can be used wherever NumPy code expects an array."""

    __array_priority__ = 1000
    __pandas_priority__ = 5000

    def _without_rule(self, name: str, function: Function, args: Any, options: Any) -> Any:
        """Handle a NumPy call that none of our functions stands in for."""
        raise NotImplementedError

    def __array_function__(self, function: Function, types: Any, args: Any, options: Any) -> Any:
        return self._dispatch(function, function, args, options)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        if method != "__call__":
            return self._dispatch((ufunc, method), getattr(ufunc, method), args, options)
        if options.get("dtype") is not None and np.dtype(options["dtype"]).kind == "f":
            dtype = options.pop("dtype")
            args = tuple(f.astype(x, dtype, copy=False) for x in args)
        return self._dispatch(ufunc, ufunc, args, options)

    def _dispatch(self, key: Any, function: Function, args: Any, options: Any) -> Any:
        stand_in = STAND_INS.get(key)
        out = options.get("out")
        out = out[0] if isinstance(out, tuple) else out
        rest = {option: value for option, value in options.items() if option != "out"}
        if stand_in is None or not isinstance(out, NumPyLike | None):
            return self._without_rule(_name(key), function, args, options)
        mask = rest.pop("where", True) if isinstance(key, np.ufunc) and out is not None else True
        dtype = None if _accepts(stand_in, args, rest) else rest.pop("dtype", None)
        if not _accepts(stand_in, args, rest):
            unknown = ", ".join(f"{option}=..." for option in rest) or "these arguments"
            return self._without_rule(f"{_name(key)} with {unknown}", function, args, options)
        result = stand_in(*args, **rest)
        result = result if dtype is None else f.astype(result, dtype, copy=False)
        if out is None:
            return result
        out[...] = result if mask is True else f.where(mask, result, out)  # type: ignore[index]
        return out

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def T(self) -> Self:
        """The transpose: the axes in reverse order."""
        return self.transpose()

    @property
    def mT(self) -> Self:
        """The transpose of each matrix in a batch: the last two axes exchanged."""
        return self.swapaxes(-1, -2)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[i] for i in range(len(self)))

    def __contains__(self, value: Array) -> bool:
        return bool((self == value).any())

    __getitem__ = _method(index.index)
    __add__, __radd__ = _operators(f.add)
    __sub__, __rsub__ = _operators(f.subtract)
    __mul__, __rmul__ = _operators(f.multiply)
    __truediv__, __rtruediv__ = _operators(f.divide)
    __mod__, __rmod__ = _operators(f.remainder)
    __pow__, __rpow__ = _operators(f.power)
    __matmul__, __rmatmul__ = _operators(f.matmul)
    __floordiv__, __rfloordiv__ = _operators(_step(np.floor_divide))
    __and__, __rand__ = _operators(_step(np.bitwise_and))
    __or__, __ror__ = _operators(_step(np.bitwise_or))
    __xor__, __rxor__ = _operators(_step(np.bitwise_xor))
    __lt__, __gt__ = _method(_step(np.less)), _method(_step(np.greater))
    __le__, __ge__ = _method(_step(np.less_equal)), _method(_step(np.greater_equal))
    __neg__, __pos__ = _method(f.negative), _method(_copy)
    __abs__, __invert__ = _method(f.abs), _method(_step(np.invert))

    # `x == None` and `x == "auto"` are questions about the object, not about its elements.
    def __eq__(self, other: Array) -> Any:
        return NotImplemented if isinstance(other, str | None) else _step(np.equal)(self, other)

    def __ne__(self, other: Array) -> Any:
        return NotImplemented if isinstance(other, str | None) else _step(np.not_equal)(self, other)

    __hash__ = object.__hash__

    def reshape(self, *lengths: Any, order: str = "C") -> Self:
        """Give the same elements a new shape: `x.reshape(2, 3)` or `x.reshape((2, 3))`."""
        reshaped: Self = f.reshape(self, lengths[0] if len(lengths) == 1 else lengths, order)
        return reshaped

    def transpose(self, *axes: Any) -> Self:
        """Reorder the axes, by default into reverse order."""
        transposed: Self = f.transpose(self, axes[0] if len(axes) == 1 else axes or None)
        return transposed

    def copy(self) -> Self:
        """Make a copy that can be written into, and that gradients flow through."""
        in_c_order = np.asarray(plain(self)).flags.c_contiguous
        copied: Self = _copy(self) if in_c_order else _copy(self, order="C")
        return copied

    def nonzero(self) -> tuple[Array, ...]:
        """Find the positions of the elements that are not zero."""
        return np.nonzero(cast(Any, self))

    def flatten(self, order: str = "C") -> Self:
        """Copy the elements out along one axis."""
        return self.ravel(order).copy()

    abs = _method(f.abs)
    all = _method(logic.all_)
    any = _method(logic.any_)
    arccos = _method(f.arccos)
    arccosh = _method(f.arccosh)
    arcsin = _method(f.arcsin)
    arcsinh = _method(f.arcsinh)
    arctan = _method(f.arctan)
    arctanh = _method(f.arctanh)
    argmax = _method(f.argmax)
    argmin = _method(f.argmin)
    argsort = _method(f.argsort)
    astype = _method(f.astype)
    broadcast_to = _method(f.broadcast_to)
    cbrt = _method(f.cbrt)
    clip = _method(f.clip)
    cos = _method(f.cos)
    cosh = _method(f.cosh)
    cumprod = _method(f.cumprod)
    cumsum = _method(f.cumsum)
    diagonal = _method(f.diagonal)
    dot = _method(f.dot)
    elu = _method(f.elu)
    exp = _method(f.exp)
    exp2 = _method(f.exp2)
    expand_dims = _method(f.expand_dims)
    expm1 = _method(f.expm1)
    flip = _method(f.flip)
    gelu = _method(f.gelu)
    leaky_relu = _method(f.leaky_relu)
    log = _method(f.log)
    log10 = _method(f.log10)
    log1p = _method(f.log1p)
    log2 = _method(f.log2)
    log_sigmoid = _method(f.log_sigmoid)
    log_softmax = _method(f.log_softmax)
    logsumexp = _method(f.logsumexp)
    matmul = _method(f.matmul)
    max = _method(f.max)
    maximum = _method(f.maximum)
    mean = _method(f.mean)
    min = _method(f.min)
    minimum = _method(f.minimum)
    moveaxis = _method(f.moveaxis)
    norm = _method(f.norm)
    power = _method(f.power)
    prod = _method(f.prod)
    ravel = _method(f.ravel)
    reciprocal = _method(f.reciprocal)
    relu = _method(f.relu)
    repeat = _method(f.repeat)
    round = _method(logic.round_)
    sigmoid = _method(f.sigmoid)
    sign = _method(f.sign)
    silu = _method(f.silu)
    sin = _method(f.sin)
    sinh = _method(f.sinh)
    softmax = _method(f.softmax)
    softplus = _method(f.softplus)
    sqrt = _method(f.sqrt)
    square = _method(f.square)
    squeeze = _method(f.squeeze)
    std = _method(f.std)
    sum = _method(f.sum)
    swapaxes = _method(f.swapaxes)
    take = _method(f.take)
    tan = _method(f.tan)
    tanh = _method(f.tanh)
    trace = _method(f.trace)
    var = _method(f.var)


def _name(key: Any) -> str:
    if isinstance(key, tuple):
        return f"{key[0].__name__}.{key[1]}"
    package = getattr(key, "__module__", "").partition(".")[2]
    return f"{package}.{key.__name__}" if package in ("linalg", "fft") else str(key.__name__)


def _accepts(stand_in: Function, args: Any, options: Any) -> bool:
    """Tell whether our function has all the arguments that NumPy's was called with."""
    if isinstance(stand_in, Op):
        return not options and len(args) == len(stand_in.rules)
    return _binds(stand_in, len(args), tuple(options))


@cache
def _binds(function: Function, positional: int, keywords: tuple[str, ...]) -> bool:
    try:
        inspect.signature(function).bind(*range(positional), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True
