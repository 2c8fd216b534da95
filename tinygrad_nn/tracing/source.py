"""Write a program as straight-line NumPy, the way a person would.

`explain(...).to_python()` uses `standalone`, and `tn.jit` builds on `Writer`.
"""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.tracing.copying import Definitions
from tinygrad_nn.tracing.names import Names
from tinygrad_nn.tracing.program import CHECKS, Instruction, Program, Variable
from tinygrad_nn.tracing.simplify import must_run, simplify, to_primitives
from tinygrad_nn.tracing.spelling import HELPERS, is_primitive, literal, spell

_LONGEST_FOLDED = 60
_COUNTER = re.compile(r"(?:(?<=_)|(?<=\btmp))\d+\b")


def tidy(expression: str) -> str:
    """Drop the brackets that an expression does not need."""
    # The passes of a loop differ only in their counters, so each form is parsed once.
    counters = iter(_COUNTER.findall(expression))
    return _COUNTER.sub(lambda _: next(counters), _unparsed(_COUNTER.sub("0", expression)))


@lru_cache(maxsize=1024)
def _unparsed(expression: str) -> str:
    return ast.unparse(ast.parse(expression, mode="eval"))


class Writer:
    """Writes instructions as lines. A value that has no name and one use gets no line."""

    def __init__(self, program: Program, outputs: Sequence[Any], names: Names) -> None:
        self.names = names
        self.lines: list[str] = []
        self.definitions = Definitions(names)
        self.texts = {x: names.new(x.name) for x in program.inputs}
        self.uses = Counter(x for step in program.instructions for x in step.reads)
        self.uses.update(x for x in outputs if isinstance(x, Variable))

    def text(self, operand: Any) -> str:
        """Get the expression for a variable or a constant."""
        return self.texts[operand] if isinstance(operand, Variable) else self.constant(operand)

    def constant(self, value: Any) -> str:
        """Get the expression for a constant. A long one is defined above the function."""
        if not hasattr(value, "_fields"):
            text = literal(value)
            if len(text) <= _LONGEST_FOLDED or not isinstance(value, np.ndarray):
                return text
        return self.definitions.name_of(value, "CONSTANT")

    def function(self, step: Instruction) -> str:
        """Get the name by which to call the forward function of an op that has no spelling."""
        return self.definitions.name_of(step.op, step.op.name)

    def call(self, step: Instruction, operands: Sequence[str]) -> str:
        """Write an instruction as a call of its op's forward function."""
        settings = [f"{name}={self.constant(value)}" for name, value in step.settings.items()]
        return f"{self.function(step)}({', '.join([*operands, *settings])})"

    def expression(self, step: Instruction, operands: Sequence[str]) -> str:
        """Write what an instruction computes."""
        if step.op in HELPERS:
            self.definitions.statements[step.op.name] = HELPERS[step.op]
        return spell(step, operands) if is_primitive(step.op) else self.call(step, operands)

    def write(self, step: Instruction) -> None:
        """Add an instruction, as a line or as part of a later one."""
        text = tidy(self.expression(step, [f"({self.text(x)})" for x in step.operands]))
        result = step.result
        if step.op in CHECKS:
            failed = tidy(f"not ({text})").removeprefix("not not ")
            self.lines.append(f"if {failed}: return None")
        elif (
            self.uses[result] == 1
            and result.name is None
            and len(text) <= _LONGEST_FOLDED
            and not must_run(step)
        ):
            self.texts[result] = text
        else:
            self.texts[result] = self.names.new(result.name)
            self.lines.append(f"{self.texts[result]} = {text}")


class Code(NamedTuple):
    """The parts of a module that needs only NumPy."""

    preamble: str  # the import, and any helper functions and constants
    parameters: list[str]  # one identifier for each input of the program
    lines: list[str]  # the function's statements, not indented
    results: list[str]  # one expression for each output


def standalone(
    program: Program,
    outputs: Sequence[Any],
    reserved: Iterable[str] = (),
    comments: Mapping[Variable, str] | None = None,
) -> Code:
    """Write the code that computes `outputs`, which are variables of `program` or constants.

    A variable that has a name gets a line of its own, with its comment above the work for it.
    No identifier will be one of `reserved`.
    """
    comments = comments or {}
    flat, found = to_primitives(program, [*outputs, *comments])
    program, outputs = simplify(flat, found[: len(outputs)])
    _, commented = simplify(flat, found[len(outputs) :]) if comments else (flat, [])
    notes = {id(x): text for x, text in reversed([*zip(commented, comments.values(), strict=True)])}
    writer, start = Writer(program, outputs, Names(reserved)), 0
    for step in program.instructions:
        writer.write(step)
        if note := notes.get(id(step.result)):
            printable = "".join(c if c.isprintable() else " " for c in note)
            writer.lines.insert(start, f"# {printable}")
        if note or step.result.name:
            start = len(writer.lines)
    results = [writer.text(x) for x in outputs]
    preamble = "\n\n\n".join(["import numpy as np", *writer.definitions.statements.values()])
    return Code(preamble, [writer.texts[x] for x in program.inputs], writer.lines, results)
