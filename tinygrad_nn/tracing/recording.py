"""A program while it is being traced."""

from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from tinygrad_nn.origin import line_of, user_position
from tinygrad_nn.tracing.program import Instruction, Program, Variable
from tinygrad_nn.tracing.tracer import TraceError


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
    inside_op: int = 0
    error_state: Any = field(default_factory=np.geterr)  # NumPy's, when the trace began

    def check_error_state(self) -> None:
        """Refuse to go on if the traced code has asked NumPy to raise, as programs never do."""
        if any(
            how in ("raise", "call") for _, how in np.geterr().items() - self.error_state.items()
        ):
            self.refuse(
                "compiled code cannot raise NumPy's floating-point errors, as np.errstate asks "
                "here. Test the result with np.isfinite instead."
            )

    def refuse(self, reason: str) -> NoReturn:
        """Give up, and point at the user's line."""
        error = TraceError(f"{reason}\n  at {line_of(user_position())}")
        self.refusal = self.refusal or error
        raise error
