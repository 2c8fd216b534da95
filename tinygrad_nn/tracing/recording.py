"""A program while it is being traced."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from tinygrad_nn.ops.logic import ALL_FINITE
from tinygrad_nn.ops.op import Array, Op, Settings
from tinygrad_nn.ops.probing import quiet
from tinygrad_nn.origin import line_of, user_position
from tinygrad_nn.tracing.program import NUMBERS, Instruction, Program, Variable, example_of
from tinygrad_nn.tracing.sketching import sketch
from tinygrad_nn.tracing.spelling import OPERATORS
from tinygrad_nn.tracing.tracer import TraceError

COSTLY = 1 << 16  # elements in an operand


def evaluate(op: Op, values: Sequence[Array], settings: Settings) -> Array:
    """Compute an op as generated code does, where Python numbers give a Python number."""
    value = quiet().run(op.forward, *values, **settings)
    on_numbers = isinstance(value, np.generic) and all(type(x) in NUMBERS for x in values)
    return value.item() if on_numbers and op in OPERATORS else value


class WrongGuess(BaseException):
    """A value that was taken to be finite is not, so the trace has gone the wrong way."""


@dataclass
class Recording(Program):
    """A program that is being traced, with what the tracing has met so far."""

    data: set[Variable] = field(default_factory=set)
    """The variables that are expected to differ from call to call, unlike settings."""
    composites: dict[Variable, Instruction] = field(default_factory=dict)
    """The ops that were broken down, by their results, for a back end that prefers one whole."""
    refusal: TraceError | None = None  # kept in case the traced code swallows it
    formatted: bool = False
    finished: bool = False
    random_state: Any = None  # of the library's generator, as the recorded draws leave it
    inside_ops: list[Op] = field(default_factory=list)  # whose forward functions are being traced
    error_state: Any = field(default_factory=np.geterr)  # NumPy's, when the trace began
    may_defer: bool = False
    deferred: dict[Variable, Instruction] = field(default_factory=dict)
    """The instructions that have not been computed. Their results' examples are only sketches."""
    guesses: list[Variable] = field(default_factory=list)
    """The tests for NaN that were taken to pass, because they were deferred."""

    def defer(self, op: Op, operands: tuple[Any, ...], settings: Settings) -> Instruction | None:
        """Put off computing an op that is costly, or that needs what was put off, if we can."""
        if not self.may_defer:
            return None
        reads = [x for x in operands if type(x) is Variable]
        if not any(x in self.deferred or math.prod(x.shape) >= COSTLY for x in reads):
            return None
        example = sketch(op, [*map(example_of, operands)], settings)
        if example is None:
            return None
        step = Instruction(Variable.like(example), op, operands, settings)
        self.deferred[step.result] = step
        return step

    def guesses_finite(self, variable: Variable) -> bool:
        """Take a deferred test for NaN to pass. The program checks that, as it does any branch."""
        is_test = variable in self.deferred and self.deferred[variable].op is ALL_FINITE
        if is_test:
            self.guesses.append(variable)
        return is_test

    def value_of(self, variable: Variable) -> Array:
        """Get a variable's true value, after catching up with all deferred work if need be."""
        if variable in self.deferred:
            for result, op, operands, settings in self.deferred.values():
                result.example = evaluate(op, [*map(example_of, operands)], settings)
            self.deferred.clear()
            self.check_guesses()
        return variable.example

    def check_guesses(self) -> None:
        """Stop the trace if a guess has proved wrong."""
        if self.may_defer and not all(x.example for x in self.guesses if x not in self.deferred):
            raise WrongGuess

    def check_error_state(self) -> None:
        """Refuse to go on if the traced code has asked NumPy to raise, as programs never do."""
        changes = np.geterr().items() - self.error_state.items()
        if changes and any(how in ("raise", "call") for _, how in changes):
            self.refuse(
                "compiled code cannot raise NumPy's floating-point errors, as np.errstate asks "
                "here. Test the result with np.isfinite instead."
            )

    def refuse(self, reason: str) -> NoReturn:
        """Give up, and point at the user's line."""
        error = TraceError(f"{reason}\n  at {line_of(user_position())}")
        self.refusal = self.refusal or error
        raise error
