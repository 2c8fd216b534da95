"""Write the code that hands a program's outputs on: to tensors, to places and to the caller."""

import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tinygrad_nn.compiler import results
from tinygrad_nn.compiler.capture import Capture
from tinygrad_nn.compiler.code import Namespace
from tinygrad_nn.compiler.guards import Guards
from tinygrad_nn.compiler.place import ATOMS, Kind, Place, put
from tinygrad_nn.compiler.watch import STALE, Watch
from tinygrad_nn.engine import node as graph
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.nn import losses
from tinygrad_nn.ops.elementwise import sigmoid
from tinygrad_nn.ops.neural import SOFTMAX
from tinygrad_nn.tracing.program import Variable
from tinygrad_nn.tracing.stand_in import StandIn
from tinygrad_nn.tracing.tracer import TraceError

_probe = object()
ALONE = sys.getrefcount(_probe)
"""What `getrefcount` says of an object that only one variable or attribute holds."""


@dataclass(eq=False)
class Output:
    """A value that the program must give, and the variable that the calling code has it in."""

    operand: Any
    name: str
    # State can be updated in place for as long as nobody else holds its array.
    is_state: bool = False
    replaces: Variable | None = None
    holders: list[str] = field(default_factory=list)  # the expressions that may hold the array
    tensor: str | None = None  # whose value it is


def held_inputs(capture: Capture) -> set[Variable]:
    """Choose the inputs that can be updated in place: parameters and optimisers' slots."""
    pairs = [
        (w.value, w.end.value) for w in capture.watches.values() if w.moved and not w.place.loose
    ]
    shared = {place.first for place in capture.reach.places}
    for place, variable in capture.inputs.items():
        if capture.reach.optimizer_of(place) and place not in shared and place.first is None:
            pairs.append((variable, capture.writes.get(place, capture.stand_ins[place])))
    return {
        old
        for old, new in pairs
        if type(new) is StandIn
        and new.variable is not old
        and type(old.example) is type(new.variable.example) is np.ndarray
        and (old.shape, old.dtype) == (new.shape, new.dtype)
    }


class Effects:
    """The outputs that a program needs, and the lines that follow a successful run of it."""

    def __init__(self, capture: Capture, guards: Guards, held: set[Variable] | None) -> None:
        """With `held` None, the back end returns new arrays for everything."""
        self.capture, self.guards, self._held = capture, guards, held
        self.space: Namespace = guards.space
        self.outputs: list[Output] = []
        self.lines: list[str] = []
        self._built: dict[int, str] = {}
        self._gradients: dict[Watch, Output] = {}
        for place, variable in capture.inputs.items():
            if type(variable.example) is np.ndarray and not capture.reach.optimizer_of(place):
                self._built[id(capture.stand_ins[place])] = guards.inputs[variable]
        for watch in capture.watches.values():
            for attribute, array in watch.lent.items():
                self._built[id(array)] = f"{guards.object(watch.place)}.{attribute}"
        self._live = set(self._built)  # the arrays that the caller can reach by another route
        self.result = self._build(capture.result, "result")
        building, self.lines = self.lines, []  # it may read .data and .grad, so they come first
        for watch in capture.watches.values():
            self._update_tensor(watch)
        for optimizer, i, watch, _, after in capture.used:
            if after is not None:
                used = f"{guards.object(optimizer)}._used[{i}]"
                self.lines.append(
                    f"{used} = {f'{guards.object(watch.place)}._grad' if after else None}"
                )
                if watch in self._gradients:
                    self._gradients[watch].holders.append(used)
        self.lines += building
        self._update_places()
        self._refuse_overlaps()

    def _output(self, value: Any, name: str, replaces: Variable | None = None) -> Output:
        operand = value.variable if type(value) is StandIn else value
        if isinstance(operand, Variable):
            operand.name = operand.name or name
        output = Output(operand, self.space.names.new(name))
        if self._held and replaces in self._held:
            output.is_state, output.replaces = True, replaces
        self.outputs.append(output)
        return output

    def _update_tensor(self, watch: Watch) -> None:
        tensor, end, path = self.guards.object(watch.place), watch.end, watch.place.path
        if list(end.hooks) != list(watch.node.hooks):
            raise TraceError(f"the function changes the hooks of {path}; do that outside it")
        if watch.moved:
            if (end.op and end.requires_grad) or watch.base is not watch.tensor:
                raise TraceError(
                    f"the function writes into {path}, which is a view or would become part of a "
                    "graph. Start from a .copy(), or write under tn.no_grad()."
                )
            output = self._output(end.value, f"new_{watch.name}", watch.value)
            output.tensor = tensor
            overwrite = f"{tensor}._overwrite({output.name})"
            if not output.is_state and watch.node.requires_grad and watch.node.op is None:
                # A node that only its tensor holds can take the new value with nobody the wiser.
                self.lines += [
                    f"if {tensor}._shared or count({tensor}._node) > {ALONE}: {overwrite}",
                    f"else: {tensor}._node.value = {output.name}",
                ]
            elif not output.is_state:
                self.lines.append(overwrite)
            if end.requires_grad != watch.node.requires_grad:
                self.lines.append(f"{tensor}.requires_grad = {end.requires_grad}")
        if watch.has_new_gradient and watch.node.op is None:
            if watch.end_gradient is None:
                self.lines.append(f"{tensor}._grad = None")
            else:
                output = self._gradients[watch] = self._output(watch.end_gradient, f"d{watch.name}")
                is_array = isinstance(watch.end_gradient, np.ndarray)
                output.is_state = self._held is not None and is_array and not watch.place.loose
                output.holders.append(f"{tensor}._grad")
                self.lines.append(f"{tensor}._grad = {output.name}")
        if "_grad_at" in watch.written:
            at = self.space.name_of(watch.end_at and STALE, "STALE")
            self.lines.append(
                f"{tensor}._grad_at = {f'{tensor}._node' if watch.end_at is end else at}"
            )

    def _update_places(self) -> None:
        capture, writes = self.capture, dict(self.capture.writes)
        self._overwritten: list[Place] = []
        for place, variable in capture.inputs.items():
            stand_in = capture.stand_ins[place]
            if stand_in.variable is variable or place.first:
                continue
            if capture.reach.optimizer_of(place):  # its slots are an optimiser's own
                writes.setdefault(place, stand_in)
            else:
                output = self._output(stand_in, f"new_{place.label}")
                self.lines.append(f"{self.guards.inputs[variable]}[...] = {output.name}")
                self._overwritten.append(place)
        for place, value in writes.items():
            target = self.guards.access(place)
            if self._held and (old := capture.inputs.get(place)) in self._held:
                output = self._output(value, f"new_{old.name}", old)
                output.holders.append(target)
                continue
            text = self._build(
                value, f"new_{getattr(capture.inputs.get(place), 'name', place.label)}"
            )
            if place.is_item:
                self.lines.append(f"{target} = {text}")
            else:
                holder, setter = self.guards.holder(place), self.space.name_of(put, "put")
                self.lines.append(f"{setter}({holder}, {place.key!r}, False, {text})")

    def _refuse_overlaps(self) -> None:
        """A tracer does not see a write that reaches its memory by way of another array."""
        capture, guards = self.capture, self.guards
        arrays = [
            place
            for place in capture.inputs
            if type(place.value) is np.ndarray
            and not (place.first or capture.reach.optimizer_of(place))
        ]
        overlaps = []
        for place in self._overwritten:
            mine = guards.inputs[capture.inputs[place]]
            guards.require(f"{mine}.flags.writeable")
            if not place.value.flags.writeable:
                raise ValueError("assignment destination is read-only")
            for other in arrays:
                if other is not place:
                    theirs = guards.inputs[capture.inputs[other]]
                    guards.require(f"not np.shares_memory({mine}, {theirs})")
                    overlaps += [(place, other)] * np.shares_memory(place.value, other.value)
        changed = [w for w in capture.watches.values() if w.moved or w.has_new_gradient]
        for watch in capture.watches.values():
            for place in arrays if watch in changed else self._overwritten if watch.read else ():
                if any(np.may_share_memory(place.value, loan) for loan in watch.loans):
                    overlaps.append((watch.place, place))
            if watch.read and watch.base is not watch.tensor:
                overlaps += [(w.place, watch.place) for w in changed if w.tensor is watch.base]
        if overlaps:
            first, second = overlaps[0]
            raise TraceError(
                f"{first.path} and {second.path} share memory, and the function changes one of "
                f"them. Take the view, or the .data, inside the function."
            )

    def _build(self, x: Any, name: str) -> str:
        """Write the expression that makes a value like `x` from the outputs."""
        if id(x) not in self._built:
            self._built[id(x)] = self._expression(x, name)
        return self._built[id(x)]

    def _expression(self, x: Any, name: str) -> str:
        name_of, place = self.space.name_of, self.capture.reach.found.get(id(x))
        if type(x) is StandIn:
            if x._view and id(x._view.owner) in self._live and (view := self._view(x, name)):
                return view
            twins = [o for o in self.outputs if o.operand is x.variable and x.variable.is_number]
            return (twins[0] if twins else self._output(x, name)).name
        if place is not None and place.kind is not Kind.CONTENT:
            return self.guards.object(place)
        if isinstance(x, str | bytes) and self.capture.program.formatted:
            raise TraceError(
                "the function gives back text after formatting a traced value, and the text would "
                "never change. Return the number, and format it outside the function."
            )
        if isinstance(x, ATOMS):
            return name_of(x)
        if type(x) is np.ndarray and x.dtype.kind != "O":
            return f"{name_of(x.copy())}.copy()"
        if isinstance(x, Tensor):
            text = self._tensor(x, name)
        elif type(x) is dict:
            items = (f"{self._build(key, name)}: {self._build(x[key], str(key))}" for key in x)
            text = f"{{{', '.join(items)}}}"
        elif type(x) in (list, tuple) or (isinstance(x, tuple) and hasattr(x, "_fields")):
            text = "".join(f"{self._build(item, name)}, " for item in x)
            kind = name_of(type(x)) if hasattr(x, "_fields") else ""
            text = f"[{text}]" if type(x) is list else f"{kind}({text})"
        else:
            raise TraceError(
                f"the function returns or stores a {type(x).__name__}, which compiled code cannot "
                "make. Use Tensors, arrays and numbers, alone or in tuples, lists and dicts."
            )
        local = self.space.names.new(name)
        self.lines.append(f"{local} = {text}")
        return local

    def _view(self, x: StandIn, name: str) -> str | None:
        """Take a view of a live array again, so that a write into the result reaches the array."""
        views = []
        while x._view:
            views.append(x._view)
            x = x._view.base
        if any(np.ndim(i) for view in views for i in view.indices):
            return None
        name_of, local, base = self.space.name_of, self.space.names.new(name), self._built[id(x)]
        for view in reversed(views):
            operands = ", ".join([base, *(self._build(i, "i") for i in view.indices)])
            call = f"{name_of(view.op.forward)}({operands}, **{name_of(view.settings)})"
            self.lines.append(f"{local} = {call}")
            base = local
        return local

    def _tensor(self, x: Tensor, name: str) -> str:
        name_of, node, gradient = self.space.name_of, x._current(), x._gradient()
        value = self._output(node.value, name).name
        if gradient is not None:
            is_seed = type(gradient) is not StandIn and not gradient.shape
            gradient = name_of(gradient) if is_seed else self._output(gradient, f"d{name}").name
        local, new = self.space.names.new("tensor"), name_of(object.__new__, "new")
        if node.op is None or not node.requires_grad:
            leaf = name_of(results.leaf, "leaf")
            made = f"{leaf}({name_of(type(x))}, {value}, {node.requires_grad}, {gradient})"
            self.lines.append(f"{local} = {made}")
            if node.under_no_grad:
                self.lines.append(f"{local}._node.under_no_grad = True")
        else:  # in line, since a call would be a tenth of a small step's time
            kind = results.Differentiated if node.differentiated else results.Sealed
            self.lines += [
                f"{local} = {new}({name_of(Tensor, 'Tensor')})",
                f"{local}._node = node = {new}({name_of(kind, kind.__name__)})",
                f"node.value, node.grad = {value}, {gradient}",
                f"node.number = next({name_of(graph._numbers, 'numbers')})",
            ]
        if node.name is not None:
            self.lines.append(f"{local}._node.name = {name_of(node.name)}")
        if node.op in (SOFTMAX, sigmoid) or node in losses._probabilities:
            self.lines.append(f"{name_of(losses.mark_as_probabilities)}({local})")
        return local
