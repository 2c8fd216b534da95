"""Ways in which the chosen inputs could let a wrong gradient pass."""

from collections.abc import Iterator, Sequence

import numpy as np

from tinygrad_nn.check.problem import Problem, Variable, norm
from tinygrad_nn.engine.node import Node
from tinygrad_nn.ops import elementwise
from tinygrad_nn.ops.op import Array
from tinygrad_nn.origin import Line, line_of

_BEND_AT_ZERO = (elementwise.relu, elementwise.absolute, elementwise.LEAKY_RELU, elementwise.ELU)
_CHOOSE = (elementwise.maximum, elementwise.minimum)


def in_values(inputs: Sequence[Variable]) -> Iterator[str]:
    """Look for coincidences among the inputs."""
    for i, x in enumerate(inputs):
        value = x.value
        if value.size > 1 and (value == value.flat[0]).all():
            yield f"every element of {x.name} is {value.flat[0]:g}, so a mix-up would not show."
        elif value.ndim > 1 and value.shape[-1] > 1 and np.array_equal(value, value.mT):
            yield f"{x.name} is symmetric, so a missing transpose would not show."
        elif twin := next((y for y in inputs[:i] if np.array_equal(value, y.value)), None):
            yield f"{x.name} equals {twin.name}, so taking one for the other would not show."


def in_signs(problem: Problem, inputs: Sequence[Variable]) -> Iterator[str]:
    """Look for an input that stays on one side of a kink at zero, in code that we cannot see."""
    for x in inputs:
        positive = (x.value > 0).all()
        if x.value.size and (positive or (x.value < 0).all()) and _bends_at_zero(problem, x):
            side = "positive" if positive else "negative"
            yield (
                f"every element of {x.name} is {side}, and the function has a kink at 0, as a "
                "ReLU has. Only one side of it was used."
            )


def _bends_at_zero(problem: Problem, x: Variable) -> bool:
    def at(factor: float) -> Array:
        return problem.output_at(problem.with_value(x, factor * x.value))

    middle = at(0.0)
    long, short = (norm(at(t) + at(-t) - 2 * middle) / t for t in (1e-3, 1e-5))
    noise = 1e7 * norm(problem.precision * middle)
    return bool(noise < short and abs(long - short) < 0.1 * short)


def in_graph(order: Sequence[Node]) -> Iterator[str]:
    """Look for ops with two branches, of which the inputs used only one."""
    used: dict[tuple[str, Line | None], set[bool]] = {}
    for node in order:
        values = [parent.value for parent in node.parents]
        if node.op in _BEND_AT_ZERO:
            branch = values[0] > 0
        elif node.op in _CHOOSE:
            branch = values[0] > values[1]
        elif node.op is elementwise.where:
            branch = values[0] != 0
        else:
            continue
        assert node.op is not None
        place = node.position and line_of(node.position)
        used.setdefault((node.op.name, place), set()).update(np.unique(branch).tolist())
    for (name, place), branches in used.items():
        if len(branches) == 1:
            yield f"only one side of {name} was used, at {place}"
