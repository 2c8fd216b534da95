"""Check a backward pass that was written by hand, in plain NumPy."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygrad_nn.check import blind_spots
from tinygrad_nn.check.arguments import Arguments, function_name, output_leaves
from tinygrad_nn.check.problem import Problem
from tinygrad_nn.check.report import GradientError, Report
from tinygrad_nn.check.state import sandbox
from tinygrad_nn.check.verdict import examine
from tinygrad_nn.engine import trees
from tinygrad_nn.engine.convert import to_array
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.ops.op import Array

__tracebackhide__ = True


def check_backward(
    forward: Callable[..., Any],
    backward: Callable[..., Any],
    *inputs: Any,
    raise_on_failure: bool = True,
) -> Report:
    """Check that `backward(g, *inputs)` is the gradient of `forward(*inputs)`.

    `g` is the incoming gradient, shaped like the output. `backward` returns a gradient, or a
    tuple with one for each input, where None skips that input. Each call of it comes right
    after a call of `forward` on the same inputs, so a layer may keep values between the two.

    Any verdict but "correct" raises `GradientError`, unless `raise_on_failure` is false.

    >>> x = np.array([0.5, -1.0, 2.0])
    >>> tn.check_backward(np.sin, lambda g, x: g * np.cos(x), x).verdict
    'correct'
    """
    if not (callable(forward) and callable(backward)):
        raise TypeError("check_backward takes two functions, forward and backward, then the inputs")
    arguments = Arguments(forward, inputs, fixed=lambda _: False)

    def fresh(values: Sequence[Array]) -> Sequence[Any]:
        return arguments.around([x.copy() if x.ndim else x[()] for x in values])

    def run(values: Sequence[Array]) -> list[Array]:
        box.rewind()
        return [_array(y) for y in output_leaves(forward(*fresh(values)))]

    def pull(values: Sequence[Array], gs: Sequence[Array]) -> list[Array]:
        box.rewind()
        result, remaining = forward(*fresh(values)), iter(gs)
        g = trees.apply(lambda y: None if y is None else next(remaining)[()], result)
        return _gradients(arguments, backward(g, *fresh(values)))

    with sandbox(forward) as box:
        problem = Problem(arguments.variables, run, pull)
        report = examine(problem, function_name(forward))
        if report:
            checked = [x for x in problem.variables if problem.claims[x] is not None]
            report.blind_spots.extend(blind_spots.in_signs(problem, checked))
            report.blind_spots.extend(blind_spots.in_values(checked))
    if raise_on_failure and not report:
        raise GradientError(report)
    return report


def _array(y: Any) -> Array:
    return to_array(y._value if isinstance(y, Tensor) else np.asarray(y))


def _gradients(arguments: Arguments, returned: Any) -> list[Array]:
    """Line up what backward returned with the variables."""
    inputs = arguments.inputs
    if returned is None:
        raise TypeError("backward returned None; is a `return` missing?")
    positions = sorted({x.position for x in arguments.variables})
    is_one = not isinstance(returned, tuple | list) or (
        len(positions) == 1
        and isinstance(inputs[positions[0]], tuple | list)
        and len(returned) == len(inputs[positions[0]]) != len(inputs) - (len(inputs) == 1)
    )
    given = [returned] if is_one else list(returned)
    if len(given) not in (len(inputs), len(positions)):
        raise ValueError(
            f"backward returned {len(given)} gradient{'s' * (len(given) != 1)} for "
            f"{len(inputs)} input{'s' * (len(inputs) != 1)}. Return a tuple with one for each "
            "input, and None for an input that needs no gradient."
        )
    by_position = dict(
        zip(positions if len(given) < len(inputs) else range(len(given)), given, strict=True)
    )
    leaves = []
    for position, tree in enumerate(inputs):
        if (gradient := by_position.get(position)) is None:
            leaves += [None] * len(trees.leaves(tree))
            continue
        try:
            is_array = isinstance(gradient, np.ndarray) and isinstance(tree, list | tuple)
            leaves += trees.matched(tree, list(gradient) if is_array else gradient)
        except ValueError as error:
            raise ValueError(f"backward's gradient for input {position}: {error}") from None
    return [None if leaves[i] is None else _array(leaves[i]) for i in arguments.places]
