"""Find the op at fault, by checking the nodes of the recorded graph one at a time."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from tinygrad_nn.check.arguments import input_names
from tinygrad_nn.check.problem import Problem, Variable
from tinygrad_nn.check.recorded import Record, Run, problems_by_order
from tinygrad_nn.check.report import Finding, Report
from tinygrad_nn.check.verdict import examine, quick_findings
from tinygrad_nn.engine.node import Node, ancestors
from tinygrad_nn.engine.sweep import fitted
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.ops.logic import detach
from tinygrad_nn.ops.op import Array
from tinygrad_nn.origin import line_of

__tracebackhide__ = True

_MOST_NODES = 400


_Merge = Callable[[Sequence[Array]], list[Array]]


class _Fault(NamedTuple):
    node: Node
    finding: Finding  # of the node alone, so `input` is the position of its parent


def examine_graph(problem: Problem, record: Record, subject: str) -> Report:
    """Check a function of Tensors, and trace each wrong gradient to where it went wrong."""
    try:
        report = examine(problem, subject)
    except ValueError:
        # The engine refuses a rule's result if it has the wrong shape. That is a finding too.
        faults = {}
        with suppress(ValueError):  # the error came from inside a rule
            faults = _faults(record(problem.values), problem.variables)
        if not any(fault.finding.index is None for fault in faults.values()):
            raise
        findings = [
            _blamed(replace(fault.finding, input=x.position, name=x.name), fault)
            for x, fault in faults.items()
        ]
        return Report("wrong", subject, findings)
    if not report.findings:
        return report

    run = record(problem.values)
    by_name = {(x.position, x.name): x for x in problem.variables}
    wrong = [by_name[finding.input, finding.name] for finding in report.findings]
    leaves = [run.leaves[problem.variables.index(x)] for x in wrong]
    faults = _faults(Run(leaves, run.outputs), wrong)
    findings = [
        _blamed(finding, faults[x]) if x in faults else _no_op_at_fault(finding, leaf, run.outputs)
        for finding, x, leaf in zip(report.findings, wrong, leaves, strict=True)
    ]
    if all(finding.cause == "kink" and not finding.op for finding in findings):
        # Where several kinks meet, each op may take its own side, and the sum need lie on none.
        report = examine(problem, subject, trusts_kinks=True)
        notes = [*report.notes, "every op is right where these kinks meet."]
        return replace(report, notes=notes) if report else report
    return replace(report, findings=findings)


def blame_rule(findings: Sequence[Finding], graph: Sequence[Node], order: int) -> list[Finding]:
    """Find an op whose rule is right, but fails when it is differentiated further."""
    unexplained = [x for x in findings if x.op in (None, detach.name)]
    suspects = _suspects([node for node in graph if node.op])[: _MOST_NODES // 10]
    node = next((node for node in suspects if unexplained and _fails_at(order, node)), None)
    if node is None:
        return list(findings)
    text = (
        "a rule gives the right values, but its own derivative is wrong. Does it leave the graph "
        "through .data, .numpy() or .detach()?"
    )
    position = _operands(node)[0][0].position
    local = replace(findings[0], input=position, name="", cause="detached", explanation=text)
    return [_blamed(x, _Fault(node, local)) if x in unexplained else x for x in findings]


def _fails_at(order: int, node: Node) -> bool:
    variables, merged = _operands(node)

    def record(values: Sequence[Array]) -> Run:
        assert node.op is not None
        leaves = [Node(value, True) for value in values]
        result = node.op(*merged([*map(Tensor._of, leaves)]), **node.settings)
        return Run(leaves, [result._node])

    problem, _ = next(islice(problems_by_order(variables, record), order - 1, None))
    return bool(quick_findings(problem))


def _reached_from(leaves: Sequence[Node], order: Sequence[Node]) -> dict[Node, set[int]]:
    """Find for each node which of the leaves it was computed from."""
    sources = {leaf: {i} for i, leaf in enumerate(leaves)}
    for node in order:
        if found := [sources[parent] for parent in node.parents if parent in sources]:
            sources[node] = set().union(*found)
    return sources


def _faults(run: Run, variables: Sequence[Variable]) -> dict[Variable, _Fault]:
    """Find for each variable a faulty rule that its gradient passes through."""
    order = ancestors(run.outputs)
    sources = _reached_from(run.leaves, order)
    faults: dict[Variable, _Fault] = {}
    for node in _suspects([node for node in order if node.op and node in sources]):
        if all(variables[i] in faults for i in sources[node]):
            continue
        for finding in _check_node(node):
            for i in sources.get(node.parents[finding.input], ()):
                faults.setdefault(variables[i], _Fault(node, finding))
    return {x: faults[x] for x in variables if x in faults}


def _suspects(nodes: Sequence[Node]) -> list[Node]:
    """Put the users' own ops first, and in a loop, one round of every op before the next."""
    rounds: Counter[object] = Counter()
    ranks = {}
    for node in reversed(nodes):
        assert node.op is not None
        rounds[node.op, node.position] += 1
        ranks[node] = rounds[node.op, node.position] - node.op.is_users * _MOST_NODES // 2
    return sorted(ranks, key=ranks.__getitem__)[:_MOST_NODES]


def _operands(node: Node) -> tuple[list[Variable], _Merge]:
    """Get the operands that a gradient flows to, and a way to put others in their places."""
    op, operands = node.op, [parent.value for parent in node.parents]
    assert op is not None
    positions = [i for i, p in enumerate(node.parents) if p.requires_grad and op.has_rule(i)]
    names = input_names(op, len(operands))

    def merged(values: Sequence[Array]) -> list[Array]:
        moved = dict(zip(positions, values, strict=True))
        return [moved[i].copy() if i in moved else x for i, x in enumerate(operands)]

    variables = [Variable(names[i], i, np.array(operands[i], float, order="C")) for i in positions]
    return variables, merged


def _check_node(node: Node) -> list[Finding]:
    """Check one op's rules, at the values that it really received."""
    op, (variables, merged) = node.op, _operands(node)
    assert op is not None

    def forward(values: Sequence[Array]) -> list[Array]:
        return [np.asarray(op(*merged(values), **node.settings))]

    def backward(values: Sequence[Array], gs: Sequence[Array]) -> list[Array]:
        (out,), (g,), gradients = forward(values), gs, []
        for position in (x.position for x in variables):
            part = op.pull(position, g.copy(), out, merged(values), node.settings)
            try:
                gradients.append(fitted(part, g, node, position))
            except ValueError:
                gradients.append(part)
        return gradients

    return quick_findings(Problem(variables, forward, backward))


def _blamed(finding: Finding, fault: _Fault) -> Finding:
    """Take the cause from the op alone, where no other op has blurred the pattern."""
    node, local = fault
    assert node.op is not None
    which = f", in its rule for {local.name}" if local.name else ""
    source = [f"Faulty op: {node.op.name}{which}", *_used_at(node)]
    rule = node.op.rules[min(local.input, len(node.op.rules) - 1)]
    if code := getattr(rule, "__code__", None):
        source.append(f"  rule at {line_of((code, -1))}")
    best = finding if local.cause == "unknown" else local
    return replace(
        finding, cause=best.cause, explanation=best.explanation, op=node.op.name, source=source
    )


def _used_at(node: Node) -> Iterator[str]:
    if node.position:
        yield f"  used at {line_of(node.position)}"


def _no_op_at_fault(finding: Finding, leaf: Node, outputs: Sequence[Node]) -> Finding:
    """Every rule is right, so look for a path that the gradient was kept from taking."""
    order = ancestors(outputs, constants=True, since=leaf.number)
    sources = _reached_from([leaf], order)
    for node in order:
        if node.op and (how := _how_it_cuts(node, sources)):
            return replace(
                finding,
                cause="zero" if finding.cause == "zero" else "detached",
                explanation=f"{how} keeps the gradient from a path that the result depends on.",
                op=node.op.name,
                source=[f"Faulty op: {node.op.name}", *_used_at(node)],
            )
    hint = (
        "No op was found at fault. Does a value leave the graph through .data, .numpy() or "
        ".item(), does a hook change the gradient, or do several kinks meet here?"
    )
    return replace(finding, source=[hint])


def _how_it_cuts(node: Node, reached: Container[Node]) -> str:
    op = node.op
    arriving = [i for i, p in enumerate(node.parents) if p.requires_grad and p in reached]
    if op is None or not arriving:
        return ""
    if op is detach:
        return "detach"
    if op.is_users and not all(map(op.has_rule, arriving)):
        return "a rule of None"
    return "no_grad" if node.under_no_grad else ""
