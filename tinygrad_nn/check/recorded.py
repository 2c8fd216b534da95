"""Pose a recorded function, and then its derivatives, as problems of plain arrays."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

import numpy as np

from tinygrad_nn.check.problem import Problem, Variable
from tinygrad_nn.engine.node import Node, ancestors
from tinygrad_nn.engine.partials import pull_back
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.ops.op import Array

__tracebackhide__ = True


class Run(NamedTuple):
    """One recorded call: a leaf for each variable, and the outputs."""

    leaves: list[Node]
    outputs: list[Node]


Record = Callable[[Sequence[Array]], Run]


def problems_by_order(
    variables: list[Variable], record: Record
) -> Iterator[tuple[Problem, Record]]:
    """Give the problem of the first derivative, of the second, and so on.

    Each is the backward pass of the one before, whose incoming gradient becomes an input too.
    """
    for order in count():
        problem = _problem(variables, record)
        yield problem, record
        gs, position = problem.shaped(problem.weights), variables[-1].position + 1
        name = "g" + "′" * order
        names = [f"{name}[{i}]" for i in range(len(gs))] if len(gs) > 1 else [name]
        record = _backward_pass(record, len(variables))
        variables = variables + [
            Variable(f"incoming {x}", position, g) for x, g in zip(names, gs, strict=True)
        ]


def _problem(variables: Sequence[Variable], record: Record) -> Problem:
    def forward(values: Sequence[Array]) -> list[Array]:
        if not any(isinstance(x, np.ndarray) and type(x) is not np.ndarray for x in values):
            return [np.asarray(y.value) for y in record(values).outputs]
        # A Tensor holds only plain arrays, so run the recorded ops again on the watched ones.
        leaves, outputs = record([np.asarray(x) for x in values])
        known = dict(zip(leaves, values, strict=True))
        for node in ancestors(outputs):
            if node.op and node.parents:
                known[node] = node.op(
                    *(known.get(x, x.value) for x in node.parents), **node.settings
                )
        return [np.asarray(known.get(y, y.value)) for y in outputs]

    def backward(values: Sequence[Array], gs: Sequence[Array]) -> list[Array]:
        leaves, outputs = record(values)
        return [g._value for g in pull_back(outputs, gs, leaves, create_graph=False, warn=False)]

    return Problem(variables, forward, backward)


def _backward_pass(record: Record, inputs: int) -> Record:
    def record_backward(values: Sequence[Array]) -> Run:
        leaves, outputs = record(values[:inputs])
        gs = [Node(value, True) for value in values[inputs:]]
        found = pull_back(outputs, [*map(Tensor._of, gs)], leaves, create_graph=True, warn=False)
        return Run(leaves + gs, [g._node for g in found])

    return record_backward
