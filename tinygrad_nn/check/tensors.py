"""Check the gradients that the engine computes for a function of Tensors."""

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from tinygrad_nn.check import blind_spots
from tinygrad_nn.check.arguments import Arguments, function_name, output_leaves
from tinygrad_nn.check.blame import blame_rule, examine_graph
from tinygrad_nn.check.problem import Variable
from tinygrad_nn.check.recorded import Run, problems_by_order
from tinygrad_nn.check.report import GradientError, Report
from tinygrad_nn.check.state import Sandbox, hold, sandbox
from tinygrad_nn.engine import trees
from tinygrad_nn.engine.node import Node, ancestors
from tinygrad_nn.engine.tensor import Tensor, as_tensor
from tinygrad_nn.graph.naming import find_names
from tinygrad_nn.nn.module import Module
from tinygrad_nn.ops.op import Array

__tracebackhide__ = True


def gradcheck(
    f: Callable[..., Any],
    *inputs: Any,
    params: Iterable[Tensor] | Mapping[str, Tensor] | Module = (),
    order: int = 1,
    raise_on_failure: bool = True,
) -> Report:
    """Check the gradients of `f(*inputs)` against finite differences, in float64.

    Floating-point inputs are checked, also inside lists and dicts, and so are `params`: Tensors
    that `f` uses without receiving them. If any Tensor among these requires a gradient, those
    that do not are constants. `order=2` checks second derivatives as well, and so on.

    Any verdict but "correct" raises `GradientError`, unless `raise_on_failure` is false.

    >>> model, X = nn.Linear(2, 1), np.array([[0.5, -1.0], [2.0, 0.3]])
    >>> tn.gradcheck(lambda: model(X).tanh().sum(), params=model.parameters()).verdict
    'correct'
    """
    if not callable(f):
        raise TypeError(
            f"gradcheck needs a function that computes the result, not a {type(f).__name__}"
        )
    if not isinstance(order, int | np.integer) or order < 1:
        raise ValueError(f"order must be a whole number from 1 up, not {order!r}")
    with sandbox(f) as box:
        function = _Function(f, inputs, _parameters(params), box)
        report = function.check(order)
    if raise_on_failure and not report:
        raise GradientError(report)
    return report


def _parameters(params: Any) -> dict[Tensor, str | None]:
    """Take Tensors, with or without names, in any of the forms that a module hands them out."""
    items = params.named_parameters() if isinstance(params, Module) else params
    items = [items] if isinstance(items, Tensor | np.ndarray) else items
    found: dict[Tensor, str | None] = {}
    for item in items.items() if isinstance(items, Mapping) else items:
        name, tensor = item if isinstance(item, tuple) and len(item) == 2 else (None, item)
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"params takes Tensors, such as model.parameters(), not {type(tensor).__name__}. "
                "Pass arrays as inputs."
            )
        if not tensor.is_leaf:
            raise ValueError("params takes leaves, but one of them is the result of an op")
        found.setdefault(tensor, name)
    return found


class _Function:
    """The user's function, as one of plain arrays: first the inputs, then the parameters."""

    def __init__(
        self,
        f: Callable[..., Any],
        inputs: Sequence[Any],
        params: Mapping[Tensor, str | None],
        box: Sandbox,
    ) -> None:
        tensors = [x for x in [*trees.leaves(inputs), *params] if isinstance(x, Tensor)]
        is_marked = any(x.requires_grad for x in tensors)

        def fixed(x: Any) -> bool:
            return is_marked and isinstance(x, Tensor) and not x.requires_grad

        self.f, self.box = f, box
        self.arguments = Arguments(f, inputs, fixed)
        self.params = {x: x._current() for x in params if x.dtype.kind == "f" and not fixed(x)}
        self.labels = params
        self.variables = [*self.arguments.variables]
        for position, x in enumerate(params, len(inputs)):
            if x in self.params:
                name = f"params[{position - len(inputs)}]"
                self.variables.append(
                    Variable(name, position, np.array(x._value, float, order="C"))
                )
        for x in params:
            box.keep(x)

    def record(self, values: Sequence[Array]) -> Run:
        """Call the function, with new leaves in place of its inputs and parameters."""
        self.box.rewind()
        leaves = [Node(value, True) for value in values]
        count = len(self.arguments.variables)
        for (tensor, own), leaf in zip(self.params.items(), leaves[count:], strict=True):
            leaf.owner, leaf.name, leaf.hint = weakref.ref(tensor), own.name, own.hint
            hold(tensor, leaf)
        result = self.f(*self.arguments.around([*map(Tensor._of, leaves[:count])]))
        return Run(leaves, [as_tensor(y)._current() for y in output_leaves(result)])

    def check(self, order: int) -> Report:
        """Check each order in turn, up to the first that fails."""
        first = self.record([x.value for x in self.variables])
        graph, subject = ancestors(first.outputs), function_name(self.f)
        self._name_parameters(first, graph)
        if self._uses_old_results(first, graph):
            return Report("inconclusive", subject, reason=_PRECOMPUTED)

        reports = []
        for problem, record in islice(problems_by_order(self.variables, self.record), order):
            reports.append(report := examine_graph(problem, record, subject))
            if not report:
                return report if len(reports) == 1 else _at_order(report, len(reports), graph)
        report = reports[0]
        if self.params and set(first.leaves).isdisjoint(graph):
            return Report("inconclusive", subject, reason=_UNUSED)
        if order > 1:
            report.coverage.append(f"Checked their derivatives up to order {order} likewise.")
        report.blind_spots.extend(blind_spots.in_graph(graph))
        report.blind_spots.extend(blind_spots.in_values(self.arguments.variables))
        return report

    def _name_parameters(self, run: Run, graph: list[Node]) -> None:
        count = len(self.arguments.variables)
        names = find_names([*run.leaves, *graph]) if self.params else {}
        for x, leaf, tensor in zip(
            self.variables[count:], run.leaves[count:], self.params, strict=True
        ):
            x.name = self.labels[tensor] or names.get(leaf) or x.name

    def _uses_old_results(self, run: Run, graph: list[Node]) -> bool:
        owned = (node for node in graph if node.owner and isinstance(node.owner(), Tensor))
        old = (node for node in owned if node.requires_grad and node not in run.leaves)
        return any(node.owner and node.owner() in self.params for node in old)


_UNUSED = "There is nothing to check: the result depends on none of the parameters."
_PRECOMPUTED = (
    "The function uses a result that was computed from the parameters beforehand, which cannot "
    "follow when they move. Run the whole forward pass inside it: lambda: loss(model(X), y)."
)


def _at_order(report: Report, order: int, graph: Sequence[Node]) -> Report:
    subject = f"{report.subject or 'the function'} at order {order}"
    findings = blame_rule(report.findings, graph, order)
    return replace(
        report, subject=subject, findings=findings, coverage=[f"Right up to order {order - 1}."]
    )
