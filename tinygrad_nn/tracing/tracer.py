"""A tracer carries a real value, and adds each op applied to it to a program.

Because the value is real, no op needs a rule for the shape of its result.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygrad_nn.ops.dispatch import Function
from tinygrad_nn.ops.numpy_like import NumPyLike
from tinygrad_nn.ops.op import Array, Op, Settings, plain
from tinygrad_nn.tracing.program import ITEM, Instruction, Program, Variable


class TraceError(RuntimeError):
    """The code did something that cannot be written down as a fixed list of array operations.

    >>> try:
    ...     tn.jit(lambda x: x * np.random.rand())(np.ones(2))
    ... except tn.TraceError as error:
    ...     print(str(error).split(",")[0])
    the function draws from np.random
    """


class Tracer(NumPyLike):
    """A stand-in for an array. It sits beneath a Tensor, as the value of its node."""

    _level = 1

    def __init__(self, program: Program, value: Array, name: str | None = None) -> None:
        self.program = program
        self.value = value
        self.variable = Variable.like(value, name)

    @classmethod
    def input(cls, program: Program, value: Array, name: str | None = None) -> "Tracer":
        """Declare an input of `program`."""
        tracer = cls(program, value, name)
        program.inputs.append(tracer.variable)
        return tracer

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self.variable.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return self.variable.dtype

    def item(self) -> Any:
        """Stand in for the only element as a Python number."""
        return ITEM(self)

    def _plain(self) -> Array:
        return self.value

    def _record(self, op: Op, operands: Sequence[Array], settings: Settings) -> "Tracer":
        result = type(self)(self.program, op(*map(plain, operands), **settings))
        written = tuple(x.variable if isinstance(x, Tracer) else x for x in operands)
        self.program.instructions.append(Instruction(result.variable, op, written, settings))
        return result

    def _without_rule(self, name: str, function: Function, args: Any, options: Any) -> Any:
        raise TraceError(f"np.{name} cannot be traced")

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        raise TraceError("a traced value cannot be turned into an ndarray")

    def __bool__(self) -> bool:
        raise TraceError("a branch on a traced value cannot be written down; use np.where")
