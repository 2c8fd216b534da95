"""Run a program as the straight-line NumPy that a person might have written."""

import math
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.compiler import blas
from tinygrad_nn.compiler.code import Namespace, block, listed
from tinygrad_nn.compiler.rewrites import LARGE, is_relu
from tinygrad_nn.engine.mutation import VIEW_OPS
from tinygrad_nn.ops import elementwise, index, logic, losses, products, reduce, shape
from tinygrad_nn.tracing.program import (
    CHECKS,
    ITEM,
    JOIN,
    PIECE,
    Instruction,
    Program,
    Variable,
    example_of,
)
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
        return super().expression(step, self.with_zeros(step, operands))

    def with_zeros(self, step: Instruction, operands: Sequence[str]) -> Sequence[str]:
        """Give a ReLU an array of zeros, if that stays in cache. NumPy is slow with a number."""
        if not (is_relu(step) and 512 <= math.prod(step.result.shape) <= 1 << 18):
            return operands
        return [operands[0], self.space.name_of(np.zeros_like(step.result.example), "ZEROS")]


class _ThriftyWriter(LinkedWriter):
    """Keeps track of which arrays are new, and writes into a large one that is finished with."""

    def __init__(self, program: Program, outputs: Sequence[Any], space: Namespace) -> None:
        super().__init__(program, outputs, space)
        self.owner: dict[Variable, Variable] = {}  # of the memory, where that is new
        self.pieces = [step for step in program.instructions if step.op is PIECE]
        self.last_update = _last_update(program.instructions)

    def expression(self, step: Instruction, operands: Sequence[str]) -> str:
        """Spell what only this back end does: joining arrays, and multiplying in halves."""
        if step.op is JOIN:
            packing = self.space.name_of(step.settings["packing"], str(step.result.name).upper())
            return f"{packing}.join({', '.join(operands)})"
        if step.op is products.matmul and blas.is_worth_halving(*map(example_of, step.operands)):
            name = self.space.name_of(blas.dot_in_halves, "dot_in_halves")
            return f"{name}({', '.join(operands)})"
        return super().expression(step, operands)

    def write(self, step: Instruction) -> None:
        """Add an instruction, in place if it can be."""
        result, op, operands, settings = step
        if op is PIECE:
            self._split(step)
            return
        if op in VIEW_OPS and len(operands) == 1:
            if isinstance(operands[0], Variable) and operands[0] in self.owner:
                self.owner[result] = self.owner[operands[0]]
        elif op is JOIN:
            is_unread = all(self.uses[x] == 1 for x in step.reads)
            if settings["is_slot"] and is_unread and result in self.last_update:
                self.owner[result] = result  # an optimiser updates these in place in eager too
        elif is_primitive(op) and op not in (shape.BROADCAST_TO, products.EINSUM, index.INDEX):
            self.owner[result] = result

        spare = [
            x
            for x in step.reads
            if self.owner.get(x) is x and self.uses[x] == 1
            if (x.shape, x.dtype) == (result.shape, result.dtype)
        ]
        if not (spare and math.prod(result.shape) >= LARGE and _can_overwrite(step, spare[0])):
            super().write(step)
            return
        target = spare[0]
        if not self.texts[target].isidentifier():
            expression, self.texts[target] = self.texts[target], self.names.new(result.name)
            self.lines.append(f"{self.texts[target]} = {expression}")
        self.lines.append(self._overwriting(step, target))
        self.texts[result] = self.texts[target]

    def _overwriting(self, step: Instruction, target: Variable) -> str:
        op, name, texts = step.op, self.texts[target], [*map(self.text, step.operands)]
        is_first = target is step.operands[0]
        if op in _IN_PLACE and (is_first or _IN_PLACE[op] in "+*"):
            return f"{name} {_IN_PLACE[op]}= {texts[1] if is_first else texts[0]}"
        if op is elementwise.gate:
            return f"{name} = {self.function(step)}({', '.join(texts)}, overwrite=True)"
        ufunc = op.name if op in _IN_PLACE else op.forward.__name__
        return f"np.{ufunc}({', '.join(self.with_zeros(step, texts))}, out={name})"

    def _split(self, step: Instruction) -> None:
        """Write one line for all the pieces of a vector."""
        if step.result in self.texts:
            return
        packing, (vector,) = step.settings["packing"], step.operands
        names = ["_"] * len(packing)
        for piece, _, operands, settings in self.pieces:
            if operands[0] is vector and settings["packing"] is packing:
                names[settings["i"]] = self.texts[piece] = self.names.new(piece.name)
                if vector in self.owner:
                    self.owner[piece] = piece
        call = f"] = {self.space.name_of(packing, 'PACKING')}.split({self.text(vector)})"
        self.lines.append(listed("[", names, call))


def _can_overwrite(step: Instruction, target: Variable) -> bool:
    if step.op is elementwise.gate:
        return target is step.operands[0]
    is_ufunc = isinstance(step.op.forward, np.ufunc) and is_primitive(step.op)
    return step.op in _IN_PLACE or (is_ufunc and not step.settings)


def _last_update(steps: list[Instruction]) -> set[Variable]:
    """Find the results of a bundled update that ends a program, when the call is sure to finish."""
    ending = [*takewhile(lambda step: step.op not in CHECKS, reversed(steps))]
    ops = [step.op for step in ending if step.op is not ITEM]
    return {step.result for step in ending} if ops[:1] == [PIECE] else set()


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
