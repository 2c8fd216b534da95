"""What is probably wrong in a graph, and should stand out in its diagram."""

import math
from typing import NamedTuple

from tinygrad_nn.engine.mistakes import is_suspicious_broadcast
from tinygrad_nn.engine.nonfinite import Fault, backward_fault, forward_fault
from tinygrad_nn.graph.display import shape_text
from tinygrad_nn.graph.formulas import display_name
from tinygrad_nn.graph.snapshot import Entry, Snapshot
from tinygrad_nn.ops.logic import all_finite


class Alert(NamedTuple):
    """A remark on one entry. It is an error, or else a caution."""

    entry: Entry
    message: str
    is_error: bool


def alerts(graph: Snapshot) -> list[Alert]:
    """Find where a NaN or an infinity began, and each column that was spread against a vector."""
    found = [
        Alert(entry, _broadcast_message(entry), is_error=False)
        for entry in graph.entries
        if entry.op and _is_square(entry) and is_suspicious_broadcast(entry.op, entry.node.parents)
    ]
    fault = _fault(graph)
    entry = fault and next((e for e in graph.entries if e.node is fault.node), None)
    if fault and entry:
        # A literal NaN has no card, so the op that uses it takes the blame.
        blamed = graph.entries[entry.users[0]] if entry.role == "number" else entry
        what = "NaN" if math.isnan(fault.value) else "Infinity"
        cause = str(fault).splitlines()[0]
        found.insert(0, Alert(blamed, f"{what} starts at {display_name(blamed)}: {cause}", True))
    return found


def _is_square(entry: Entry) -> bool:
    shape = entry.node.value.shape
    return bool(len(shape) == 2 and shape[0] == shape[1])


def _broadcast_message(entry: Entry) -> str:
    operands = " and ".join(
        f"{display_name(x)} {shape_text(x.shape)}" for x in entry.inputs if x.shape
    )
    return f"Suspicious broadcast: {operands} give {shape_text(entry.shape)}"


def _fault(graph: Snapshot) -> Fault | None:
    """Only what reaches an output or a leaf's gradient counts: a masked −∞ is no fault."""
    for output in graph.outputs:
        if not all_finite(output.value):
            return forward_fault(output.node, graph.gradients)
    for entry in graph.entries:
        if not entry.inputs and entry.grad is not None and not all_finite(entry.grad):
            return backward_fault(entry.node, graph.gradients)
    return None
