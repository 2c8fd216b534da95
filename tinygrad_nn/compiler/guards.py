"""Write the code that checks whether a program still applies, and fetches its inputs."""

import keyword
import threading
from types import MethodType

import numpy as np

from tinygrad_nn.compiler.capture import Capture, members_of, same_contents
from tinygrad_nn.compiler.code import Namespace
from tinygrad_nn.compiler.place import ATOMS, MISSING, Kind, Place
from tinygrad_nn.compiler.reach import extras_of
from tinygrad_nn.compiler.watch import Watch
from tinygrad_nn.engine.mode import mode
from tinygrad_nn.tracing.program import Variable


class Guards:
    """Lines that `return MISS` unless everything is as it was when traced."""

    def __init__(self, capture: Capture, space: Namespace, held: set[Variable]) -> None:
        """The inputs in `held` get lines of their own, in `held_lines`, and no local variable."""
        self.capture, self.space, self._held = capture, space, held
        self.lines: list[str] = []
        self.held_lines: list[str] = []
        self.inputs: dict[Variable, str] = {}
        self.objects = {capture.reach.args: "args", capture.reach.kwargs: "kwargs"}
        name = space.name_of(mode, "mode")
        self.require(f"{name}.recording is {mode.recording} and not {name}.transforms")
        for place in capture.reach.places:
            self._guard(place)
        watches = [watch for watch in capture.watches.values() if watch.read or watch.written]
        for watch in watches:
            self._guard_tensor(watch)
        self._keep_apart(watches)
        for watch in capture.watches.values() if capture.reach.probes else ():
            extras = f"{space.name_of(extras_of)}({self.object(watch.place)})"
            self.require(f"{extras} == {space.name_of(extras_of(watch.tensor))}")
        for optimizer, i, watch, before, _ in capture.used:
            if "_grad" in watch.read and watch.gradient is not None:
                is_used = f"{self.object(optimizer)}._used[{i}] is {self.object(watch.place)}._grad"
                self.require(is_used if before else f"not {is_used}")

    def require(self, condition: str, lines: list[str] | None = None) -> None:
        """Add a guard."""
        (self.lines if lines is None else lines).append(f"if not ({condition}): return MISS")

    def object(self, place: Place) -> str:
        """Name the object at a place: a local variable if it may differ, and else a constant."""
        place = place.first or place
        return self.objects.get(place) or self.space.name_of(place.value, place.label)

    def holder(self, place: Place) -> str:
        """Name the object that has the attribute or the item."""
        parent = place.parent
        is_parent = parent is not None and parent.value is place.holder
        return self.object(parent) if parent and is_parent else self.space.name_of(place.holder)

    def access(self, place: Place) -> str:
        """Write the expression that reads a place."""
        holder, key = self.holder(place), place.key
        text = repr(key) if type(key) in (int, str) else self.space.name_of(key)
        if place.is_item:
            return f"{holder}[{text}]"
        if isinstance(place.holder, type):
            return f"{holder}.__dict__[{text}]"
        is_plain = key.isascii() and key.isidentifier() and not keyword.iskeyword(key)
        return f"{holder}.{key}" if is_plain else f"getattr({holder}, {text})"

    def _guard(self, place: Place) -> None:
        value, name_of = place.value, self.space.name_of
        if place.holder is None:
            place.loose = place in self.objects
            read = self.object(place)
        elif value is MISSING and place.is_item:
            self.require(f"{name_of(place.key)} not in {name_of(place.holder)}")
            return
        elif value is MISSING:
            bare = Place(None, place.holder, place.key, place.is_item, place.path, MISSING)
            self.require(f"{name_of(bare.read)}() is {name_of(MISSING)}")
            return
        else:
            read = self.access(place)

        if place.kind is Kind.LIVE:
            self._fetch(read, self.capture.inputs[place])
        elif place.first is not None and place.first.kind is not Kind.CONTENT:
            if place.holder is not None:
                self.require(f"{read} is {self.object(place)}")
        elif place.kind is Kind.CONTENT:
            before = self.capture.contents[place.first or place]
            self.require(f"{name_of(same_contents, 'same_contents')}({read}, {name_of(before)})")
        elif place.loose and place.holder is not None:
            local = self.objects[place] = self.space.names.new(place.label)
            self.require(f"type({local} := {read}) is {name_of(type(value), 'kind')}")
        elif place.holder is not None and (type(place.holder) is not tuple or place.parent.loose):  # type: ignore[union-attr]
            same = f"{read} is {name_of(value, place.label)}"
            if isinstance(value, (*ATOMS, MethodType)) and type(value) not in (bool, type(None)):
                same += f" or type({read}) is {name_of(type(value))} and {read} == {name_of(value)}"
                if isinstance(value, float | np.floating) and value == 0:  # 0.0 == -0.0
                    same += f" and np.signbit({read}) == {bool(np.signbit(value))}"
            self.require(same)

        if place.contents is not None:
            self._guard_length(place)

    def _guard_length(self, place: Place) -> None:
        """Notice new or reordered items, and new attributes, which may hide the class's."""
        value, name, length = place.value, self.object(place), len(place.contents)
        if members_of(value) is not value:
            varies = place.loose or isinstance(value, threading.local)
            attributes = f"{name}.__dict__" if varies else self.space.name_of(vars(value))
            self.require(f"len({attributes}) == {length}")
            return
        if hasattr(value, "__dict__"):  # a subclass of a container
            self.require(f"len({name}.__dict__) == {len(vars(value))}")
        if not place.loose and isinstance(value, tuple):
            return
        if isinstance(place.contents, dict) and value:
            self.require(f"[*{name}] == {self.space.name_of([*value])}")
        else:
            self.require(f"len({name}) == {length}")

    def _fetch(self, read: str, variable: Variable) -> None:
        """Guard an input's type and shape."""
        example, name_of = variable.example, self.space.name_of
        kind = name_of(type(example), type(example).__name__ + "_type")
        if variable in self.inputs:  # it was found in two places
            same = "is" if isinstance(example, np.ndarray) else "=="
            self.require(f"{read} {same} {self.inputs[variable]}")
            return
        is_held = variable in self._held
        name = self.inputs[variable] = read if is_held else self.space.names.new(variable.name)
        condition = f"type({read if is_held else f'{name} := {read}'}) is {kind}"
        if isinstance(example, np.ndarray):
            dtype = name_of(example.dtype, example.dtype.name)
            condition += f" and {name}.shape == {example.shape}"
            condition += f" and ({name}.dtype is {dtype} or {name}.dtype == {dtype})"
        self.require(condition, self.held_lines if is_held else None)

    def _guard_tensor(self, watch: Watch) -> None:
        tensor, node = self.object(watch.place), watch.node
        self.lines.append(f"if {tensor}._shared: {tensor}._current()")
        self._fetch(f"{tensor}._node.value", watch.value)
        if not node.requires_grad:
            self.require(f"not {tensor}._node.requires_grad")
        else:
            hooks = f"{tensor}._node.hooks"
            same = f"{hooks} is {self.space.name_of(node.hooks)}" if node.hooks else f"not {hooks}"
            self.require(f"{tensor}._node.requires_grad and {same}")
            if watch.place.loose or node.op or not node.owner:
                self.require(f"({tensor}._node.op is None) is {node.op is None}")
        if watch.moved and watch.place.loose:
            self.require(f"{tensor}._view is None")
        at = watch.saved.get("_grad_at")
        if "_grad_at" in watch.read:
            self.require(f"{tensor}._grad_at is {'' if at is node else 'not '}{tensor}._node")
        if "_grad" in watch.read and watch.start_gradient is None:
            self.require(f"{tensor}._gradient() is None")
        elif "_grad" in watch.read and watch.start_gradient is not None:
            self._fetch(f"{tensor}._gradient()", watch.start_gradient.variable)
            self.require(f"{tensor}._grad_at is {'' if at is None else 'not '}None")

    def _keep_apart(self, watches: list[Watch]) -> None:
        """Tensors that were different must stay so, if gradients or writes tell them apart."""
        loose = [watch for watch in watches if watch.place.loose]
        distinct = [w for w in watches if w.written or w.moved or w.node.requires_grad]
        for watch in loose:
            rivals = watches if watch in distinct else distinct
            if pinned := {id(rival.tensor) for rival in rivals if not rival.place.loose}:
                self.require(f"id({self.object(watch.place)}) not in {self.space.name_of(pinned)}")
        if len(loose) > 1 and any(watch in distinct for watch in loose):
            ids = ", ".join(f"id({self.object(watch.place)})" for watch in loose)
            self.require(f"len({{{ids}}}) == {len(loose)}")
