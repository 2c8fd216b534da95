"""Run a program as the straight-line NumPy that a person might have written."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.compiler.code import Namespace, block, listed
from tinygrad_nn.engine.mutation import VIEW_OPS
from tinygrad_nn.ops import elementwise, index, logic, losses, products, reduce, shape
from tinygrad_nn.tracing.program import JOIN, PIECE, Instruction, Program, Variable, example_of
from tinygrad_nn.tracing.source import Writer
from tinygrad_nn.tracing.spelling import HELPERS, is_primitive, literal

_TUNED = {
    *(*HELPERS, elementwise.gate, logic.ALL_FINITE, losses.ONE_HOT),
    *(products.EINSUM, shape.BROADCAST_TO),
}
_IN_PLACE = {
    elementwise.add: "+",
    elementwise.subtract: "-",
    elementwise.multiply: "*",
    elementwise.divide: "/",
}
_LARGE = 2048  # elements: from here on, new memory costs more than a plainer line is worth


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
        if op is JOIN:
            packing = self.space.name_of(step.settings["packing"], str(step.result.name).upper())
            return f"{packing}.join({', '.join(operands)})"
        if op is products.matmul and ranks == [2, 2]:
            return f"{operands[0]}.dot({operands[1]})"  # it starts up sooner than @
        if op is elementwise.maximum and _is_relu(step):  # NumPy is slow to compare with a number
            zeros = self.space.name_of(np.zeros_like(step.result.example), "ZEROS")
            return f"np.maximum({operands[0]}, {zeros})"
        is_along_matrix = op in (reduce.SUM, reduce.MAX) and step.settings.get("axis")
        if op in _TUNED or is_along_matrix:
            return self.call(step, operands)
        return super().expression(step, operands)


def _is_relu(step: Instruction) -> bool:
    """Tell whether this is max(x, 0), on floats few enough for as many zeros to stay in cache."""
    x, bound = step.operands
    is_zero = type(bound) in (int, float) and bound == 0
    return is_zero and x.dtype.kind == "f" and 512 <= math.prod(x.shape) <= 1 << 16


class _ThriftyWriter(LinkedWriter):
    """Keeps track of which arrays are new, and writes into a large one that is finished with."""

    def __init__(self, program: Program, outputs: Sequence[Any], space: Namespace) -> None:
        super().__init__(program, outputs, space)
        self.owner: dict[Variable, Variable] = {}  # of the memory, where that is new
        self.pieces = [step for step in program.instructions if step.op is PIECE]

    def write(self, step: Instruction) -> None:
        """Add an instruction, in place if it can be."""
        result, op, operands, _ = step
        if op is PIECE:
            self._split(step)
            return
        if op in VIEW_OPS and len(operands) == 1:
            if isinstance(operands[0], Variable) and operands[0] in self.owner:
                self.owner[result] = self.owner[operands[0]]
        elif is_primitive(op) and op not in (shape.BROADCAST_TO, products.EINSUM, index.INDEX):
            self.owner[result] = result

        spare = [
            x
            for x in step.reads
            if self.owner.get(x) is x and self.uses[x] == 1
            if (x.shape, x.dtype) == (result.shape, result.dtype)
        ]
        if op not in _IN_PLACE or not spare or math.prod(result.shape) < _LARGE:
            super().write(step)
            return
        target = spare[0]
        if not self.texts[target].isidentifier():
            expression, self.texts[target] = self.texts[target], self.names.new(result.name)
            self.lines.append(f"{self.texts[target]} = {expression}")
        name, (a, b), symbol = self.texts[target], map(self.text, operands), _IN_PLACE[op]
        if target is operands[0] or symbol in "+*":
            self.lines.append(f"{name} {symbol}= {b if target is operands[0] else a}")
        else:
            self.lines.append(f"np.{op.name}({a}, {b}, out={name})")
        self.texts[result] = name

    def _split(self, step: Instruction) -> None:
        """Write one line for all the pieces of a vector."""
        if step.result in self.texts:
            return
        packing, (vector,) = step.settings["packing"], step.operands
        names = ["_"] * len(packing)
        for piece, _, _, settings in self.pieces:
            if settings["packing"] is packing:
                names[settings["i"]] = self.texts[piece] = self.names.new(piece.name)
                if vector in self.owner:
                    self.owner[piece] = piece
        call = f"] = {self.space.name_of(packing)}.split({self.text(vector)})"
        self.lines.append(listed("[", names, call))


def build(program: Program, outputs: Sequence[Any], name: str) -> Step:
    """Write a program as a NumPy function whose results share memory with nothing."""
    space = Namespace()
    name = space.names.new(name)
    writer = _ThriftyWriter(program, outputs, space)
    for step in program.instructions:
        writer.write(step)
    results, given = [], set()
    for x in outputs:
        memory = writer.owner.get(x) if isinstance(x, Variable) else None
        is_shared = isinstance(example_of(x), np.ndarray) and (memory is None or memory in given)
        results.append(f"np.array({writer.text(x)})" if is_shared else writer.text(x))
        given.add(memory)
    header = listed(f"def {name}(", [writer.text(x) for x in program.inputs], "):")
    source = block(header, [*writer.lines, listed("return [", results, "]")]) + "\n"
    return Step(space.define(name, source), source)
