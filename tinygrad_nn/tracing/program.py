"""A program is a flat list of instructions. Formulas and generated code are both read off it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.ops.op import Array, Op, Settings

NUMBERS = (bool, int, float)


@dataclass(eq=False)
class Variable:
    """An array that a program is given or computes. `example` is its value when traced."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    name: str | None = None
    example: Array = field(default=None, repr=False)

    @classmethod
    def like(cls, value: Array, name: str | None = None) -> "Variable":
        """Make the variable for an array or a number."""
        return cls(np.shape(value), np.asarray(value).dtype, name, value)

    @property
    def is_number(self) -> bool:
        """Whether it is a Python number, which unlike an array leaves float32 as it is."""
        return type(self.example) in NUMBERS


class Instruction(NamedTuple):
    """`result = op(*operands, **settings)`. An operand is a Variable or a constant."""

    result: Variable
    op: Op
    operands: tuple[Any, ...]
    settings: Settings

    @property
    def reads(self) -> list[Variable]:
        """The operands that are not constants."""
        return [x for x in self.operands if isinstance(x, Variable)]


@dataclass
class Program:
    """Inputs, and the instructions that were applied to them, in order."""

    inputs: list[Variable] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)


def example_of(operand: Any) -> Array:
    """Get the value that an operand had when it was traced."""
    return operand.example if isinstance(operand, Variable) else operand


ITEM = Op("item", lambda x: np.asarray(x).item(), None)
"""The only element of an array, as a Python number."""

# Arrays end to end in one vector, and the i-th of them again. `packing` knows their shapes.
JOIN = Op("join", lambda *arrays, packing, is_slot: packing.join(*arrays), None)
PIECE = Op("piece", lambda vector, *, packing, i: packing.split(vector)[i], None)

# A program is a straight line, so it holds only while what it assumed stays true.
EXPECT = Op("expect", lambda x, *, truth: bool(x) == truth, None)
EXPECT_SHAPE = Op("expect_shape", lambda x, *, shape: np.shape(x) == shape, None)
CHECKS = frozenset({EXPECT, EXPECT_SHAPE})
