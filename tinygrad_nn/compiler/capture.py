"""Run a function once on tracers, note what it did, and undo all of it."""

import contextvars
import copy
from collections import Counter, deque
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.compiler.bundling import TracedBundle
from tinygrad_nn.compiler.hazards import calls_watched, randomness_watched
from tinygrad_nn.compiler.place import MISSING, InContext, Kind, Place, put
from tinygrad_nn.compiler.reach import Reach, extras_of
from tinygrad_nn.compiler.watch import Watch
from tinygrad_nn.engine.node import Node
from tinygrad_nn.origin import assigned_name
from tinygrad_nn.tracing.program import Variable
from tinygrad_nn.tracing.recording import Recording
from tinygrad_nn.tracing.stand_in import StandIn
from tinygrad_nn.tracing.tracer import TraceError


class Used(NamedTuple):
    """Whether an optimiser had used a parameter's gradient before the call, and after it."""

    optimizer: Place
    position: int
    watch: Watch
    before: bool
    after: bool | None  # None if the call did not step this parameter


class Capture:
    """One traced call: its program, its result, and the places that it wrote to."""

    def __init__(self, f: Callable[..., Any], reach: Reach, *, native: bool, defers: bool) -> None:
        args, kwargs = reach.args.value, reach.kwargs.value
        self.reach, self.program, self.native = reach, Recording(may_defer=defers), native
        self.inputs: dict[Place, Variable] = {}
        self.stand_ins: dict[Place, Any] = {}
        self.writes: dict[Place, Any] = {}
        self.used: list[Used] = []
        originals = [place for place in reach.places if place.first is None]
        tensors = [place for place in originals if place.kind is Kind.TENSOR]
        self.watches = {
            id(place.value): Watch(place, name, self.program)
            for place, name in zip(tensors, _tensor_names(tensors), strict=True)
        }
        self.contents = {p: snapshot(p.value) for p in originals if p.kind is Kind.CONTENT}

        with ExitStack() as undo:
            self._substitute(undo)
            try:
                with (
                    randomness_watched(reach, self.program),
                    calls_watched(reach, self.program) as nodes,
                ):
                    self.result = self._call(f, self.stand_ins.get(reach.args, args), kwargs)
            except Exception:
                if self.program.refusal is None:
                    raise
            finally:
                self.program.check_guesses()  # in case the function swallowed the news
                self.program.may_defer = False
            if self.program.refusal is not None:
                raise self.program.refusal
            self._find_writes()
        _name_variables(nodes)

    def _call(self, f: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        variables = [place for place in self.reach.places if type(place.holder) is InContext]
        if not variables:
            return f(*args, **kwargs)
        context = contextvars.copy_context()  # since setting a variable cannot be undone
        result = context.run(f, *args, **kwargs)
        for place in variables:
            if context.run(place.read) is not place.value:
                raise _changed(place)
        return result

    def _substitute(self, undo: ExitStack) -> None:
        """Put a tracer in each live place, having arranged for everything to be put back."""
        places = self.reach.places
        counters: dict[tuple[Place, int], Place] = {}
        undo.callback(self._restore)
        for watch in self.watches.values():
            undo.callback(watch.restore)
            watch.begin()
        for place in self.reach.optimizers:
            used = place.value._used
            place.value._bundle = None if self.native else TracedBundle()  # loops need no bundle
            undo.callback(used.__setitem__, slice(None), list(used))
            for i, parameter in enumerate(place.value.params):
                watch = self.watches[id(parameter)]
                before = used[i] is watch.gradient is not None
                used[i] = watch.start_gradient if before else MISSING
                self.used.append(Used(place, i, watch, before, None))

        for place in places:
            if place.kind is Kind.LIVE:
                twin, name, optimizer = place.first, place.label, self.reach.optimizer_of(place)
                if optimizer and place.key == "step":  # equal counts share their arithmetic
                    twin, name = counters.setdefault((optimizer, place.value), place), "steps"
                elif optimizer and place.parent:
                    name += "_" + self.watches[id(optimizer.value.params[place.parent.key])].name
                stand_in = self.stand_ins.get(twin) if twin else None
                if stand_in is None:
                    stand_in = StandIn.input(self.program, place.value, name)
                self.stand_ins[place], self.inputs[place] = stand_in, stand_in.variable
                if type(place.value) is np.ndarray and (optimizer or place.is_argument):
                    self.program.data.add(stand_in.variable)
        for place in places:
            if isinstance(place.value, tuple):
                self._rebuilt(place)
        for place, stand_in in self.stand_ins.items():
            if place.can_be_set:
                put(place.holder, place.key, place.is_item, stand_in)

    def _rebuilt(self, place: Place) -> Any:
        """Get what stands at a place during the trace. A tuple is made anew around its tracers."""
        value, original = place.value, place.first or place
        if isinstance(value, tuple) and place not in self.stand_ins and original.contents:
            children = self.reach.items_of(original)
            items = [self._rebuilt(child) for child in children]
            if any(child in self.stand_ins for child in children):
                self.stand_ins[place] = tuple.__new__(type(value), items)
        return self.stand_ins.get(place, value)

    def _find_writes(self) -> None:
        for watch in self.watches.values():
            watch.settle()
            for key in extras_of(watch.tensor):
                if key not in watch.saved:
                    place = Place(
                        watch.place, watch.tensor, key, False, f"{watch.place.path}.{key}", MISSING
                    )
                    self.writes[place] = place.read()
        for k, (place, i, watch, before, _) in enumerate(self.used):
            now = place.value._used[i]
            if now is not (watch.start_gradient if before else MISSING):
                self.used[k] = self.used[k]._replace(after=now is watch.end_gradient)

        known = {(id(place.holder), place.key) for place in self.reach.places}
        for place in self.reach.places:
            if place.can_be_set and place.read() is not self.stand_ins.get(place, place.value):
                self.writes[place] = place.read()
            if place in self.contents and not same_contents(place.value, self.contents[place]):
                raise _changed(place)
            if place.contents is None:
                continue
            value, is_item = place.value, members_of(place.value) is place.value
            if isinstance(place.contents, list):
                if len(value) != len(place.contents):
                    raise _changed(place)
            elif place.contents.keys() - members_of(value).keys() or (
                is_item and not _starts_with(value, place.contents)
            ):
                raise _changed(place)
            else:
                for key, now in members_of(value).items():
                    is_new = now is not place.contents.get(key, MISSING)
                    if is_new and (id(value), key) not in known and key != "_bundle":
                        path = f"{place.path}[{key!r}]" if is_item else f"{place.path}.{key}"
                        self.writes[Place(place, value, key, is_item, path, MISSING)] = now
        for place, now in self.writes.items():
            if now is MISSING or place.parent is self.reach.kwargs:
                raise _changed(place)

    def _restore(self) -> None:
        for place in self.reach.places:
            value = place.value
            if place in self.contents:
                _refill(value, self.contents[place])
            elif place.contents is not None and hasattr(members := members_of(value), "clear"):
                _refill(members, place.contents)
            if place.holder is not None and place.read() is not value:
                put(place.holder, place.key, place.is_item, value)


def members_of(x: Any) -> Any:
    """Get a container's items or an object's attributes."""
    is_container = isinstance(x, list | tuple | deque | dict) or not hasattr(x, "__dict__")
    return x if is_container else vars(x)


def _starts_with(mapping: Any, before: Any) -> bool:
    """Tell whether a mapping still has its old keys, in their old order."""
    return list(mapping)[: len(before)] == list(before)


def _refill(container: Any, contents: Any) -> None:
    if isinstance(container, np.ndarray):
        if not same_contents(container, contents):
            container[...] = contents
    elif isinstance(container, dict):
        if not _starts_with(container, contents):
            container.clear()
        for key in container.keys() - contents.keys():
            del container[key]
        for key, value in contents.items():
            if container.get(key, MISSING) is not value:
                container[key] = value
    elif hasattr(container, "clear"):
        container.clear()
        (container.update if isinstance(container, set) else container.extend)(contents)


def snapshot(x: Any) -> Any:
    """Copy the elements of a collection or a table."""
    return x.copy() if hasattr(x, "copy") else copy.deepcopy(x)


def same_contents(x: Any, before: Any) -> bool:
    """Tell whether `x` still has the elements that `snapshot` copied."""
    if type(x) is not type(before) and type(before) is not dict:
        return False
    if hasattr(x, "equals"):
        return bool(x.equals(before))
    if hasattr(x, "__array__"):
        mine, theirs = (np.ma.filled(each) for each in (x, before))
        return (mine.shape, mine.dtype, mine.tobytes()) == (
            theirs.shape,
            theirs.dtype,
            theirs.tobytes(),
        )
    return bool(x == before) and (not isinstance(before, dict) or [*x] == [*before])


def _changed(place: Place) -> TraceError:
    return TraceError(
        f"the function adds to, removes from or edits {place.path}, which compiled code would not "
        "do again. Return the value, and store it outside the function."
    )


def _tensor_names(places: list[Place]) -> list[str]:
    """Name tensors as their layers or their variables do, and number namesakes: weight1."""
    names = [p.value._node.name or p.value._node.hint or p.label for p in places]
    totals, so_far = Counter(names), Counter[str]()
    for i, name in enumerate(names):
        so_far[name] += 1
        names[i] += str(so_far[name]) * (totals[name] > 1)
    return names


def _name_variables(nodes: list[Node]) -> None:
    """Call values what the user's code calls them, and their gradients likewise: H and dH."""
    for node, following in zip(nodes, [*nodes[1:], None], strict=False):
        ends_a_call = node.position and (following is None or following.position != node.position)
        name = node.name or (ends_a_call and assigned_name(node.position)) or node.hint
        for value, text in ((node.value, name), (node.grad, f"d{name}")):
            if name and type(value) is StandIn:
                value.variable.name = value.variable.name or text
