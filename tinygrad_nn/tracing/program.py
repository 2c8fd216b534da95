"""A program is a flat list of instructions. Formulas and generated code are both read off it."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.ops.op import Op, Settings


@dataclass(eq=False)
class Variable:
    """An array that a program is given or computes."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    name: str | None = None


class Instruction(NamedTuple):
    """`result = op(*operands, **settings)`. An operand is a Variable or a constant."""

    result: Variable
    op: Op
    operands: tuple[Any, ...]
    settings: Settings


@dataclass
class Program:
    """Inputs, and the instructions that were applied to them, in order."""

    inputs: list[Variable] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)
