"""Run a program as the straight-line NumPy that a person might have written."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.compiler.code import Namespace, block, listed
from tinygrad_nn.engine.mutation import VIEW_OPS
from tinygrad_nn.ops import elementwise, index, logic, losses, products, reduce, shape
from tinygrad_nn.tracing.program import Instruction, Program, Variable, example_of
from tinygrad_nn.tracing.source import Writer
from tinygrad_nn.tracing.spelling import HELPERS, is_primitive, literal


class Step(NamedTuple):
    """A program as a function. It returns the outputs, or None if one of its checks fails."""

    run: Callable[..., Any]
    source: str
    uses_numpy: bool = True  # and so needs its warnings turned off


class LinkedWriter(Writer):
    """Writes code for this process, which can call the library's kernels and hold any constant."""

    def __init__(self, program: Program, outputs: Sequence[Any], space: Namespace) -> None:
        super().__init__(program, outputs, space.names)
        self.space = space

    def constant(self, value: Any) -> str:
        """Spell out a number, and refer to anything else by name."""
        if type(value) in (bool, int, float, str, type(None)):
            return literal(value)
        if isinstance(value, np.dtype):
            return self.space.name_of(value, value.name)
        if type(value) is tuple and all(type(item) is int for item in value):
            return repr(value)
        return self.space.name_of(value, "CONSTANT")

    def function(self, step: Instruction) -> str:
        """Name the op's own forward function."""
        return self.space.name_of(
            step.op.forward, f"_{step.op.name}" if step.op in HELPERS else step.op.name
        )

    def expression(self, step: Instruction, operands: Sequence[str]) -> str:
        """Prefer the op's forward function where that is quicker than NumPy's own."""
        op, ranks = step.op, [np.ndim(example_of(x)) for x in step.operands]
        if op is products.matmul and ranks == [2, 2]:
            return f"{operands[0]}.dot({operands[1]})"  # it starts up sooner than @
        is_along_matrix = op in (reduce.SUM, reduce.MAX) and step.settings.get("axis")
        if op in _TUNED or is_along_matrix:
            return self.call(step, operands)
        return super().expression(step, operands)


_TUNED = {
    *HELPERS,
    elementwise.gate,
    logic.ALL_FINITE,
    losses.ONE_HOT,
    products.EINSUM,
    shape.BROADCAST_TO,
}


def build(program: Program, outputs: Sequence[Any], name: str) -> Step:
    """Write a program as a NumPy function whose results share memory with nothing."""
    space = Namespace()
    name = space.names.new(name)
    writer = LinkedWriter(program, outputs, space)
    owner: dict[Variable, Variable] = {}  # of the memory, where that is new
    for step in program.instructions:
        writer.write(step)
        first = step.operands[0]
        if (step.op in VIEW_OPS and len(step.operands) == 1) or step.op is index.INDEX:
            is_gather = len(step.operands) > 1
            if is_gather or (isinstance(first, Variable) and first in owner):
                owner[step.result] = step.result if is_gather else owner[first]
        elif is_primitive(step.op) and step.op not in (shape.BROADCAST_TO, products.EINSUM):
            owner[step.result] = step.result

    results, given = [], set()
    for x in outputs:
        memory = owner.get(x) if isinstance(x, Variable) else None
        is_shared = isinstance(example_of(x), np.ndarray) and (memory is None or memory in given)
        results.append(f"np.array({writer.text(x)})" if is_shared else writer.text(x))
        given.add(memory)
    header = listed(f"def {name}(", [writer.text(x) for x in program.inputs], "):")
    source = block(header, [*writer.lines, listed("return [", results, "]")]) + "\n"
    return Step(space.define(name, source), source)
