"""Find everything that a call can reach: its arguments, closure and globals, and theirs.

That is how parameters and optimisers are found without being declared, and it is the list of
things that may have changed by the next call.
"""

import array
import enum
import functools
import gc
import io
import operator
import random
import sys
import weakref
from collections import deque
from collections.abc import Container, Iterable, Iterator
from contextvars import ContextVar
from types import CodeType, FunctionType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from tinygrad_nn.compiler.place import ATOMS, MISSING, InContext, Kind, Place
from tinygrad_nn.compiler.usage import is_library, names_in_methods, usage_of
from tinygrad_nn.engine.mode import no_grad
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.nn.module import Module
from tinygrad_nn.ops.op import Op
from tinygrad_nn.optim.optimizer import Optimizer
from tinygrad_nn.tracing.tracer import TraceError

MOST_PLACES = 20_000
_GENERATORS = (np.random.Generator, np.random.RandomState, np.random.BitGenerator, random.Random)
_INERT = (io.IOBase, enum.Enum, no_grad, np.ufunc, CodeType)
_DICT_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))
_REFLECTION = {"getattr", "vars", "__dict__", "asdict", "astuple", "attrgetter", "copy", "replace"}


def extras_of(tensor: Tensor) -> list[str]:
    """Name the attributes that a user has put on a tensor, such as a velocity."""
    return [
        key for key in vars(tensor) if not hasattr(Tensor, key) and key not in ("_node", "_watch")
    ]


def is_numeric(x: Any) -> bool:
    """Tell whether `x` is a plain array or a number, which a tracer can stand in for."""
    if type(x) is np.ndarray or issubclass(type(x), np.generic):
        return bool(x.dtype.kind in "fiub")
    return type(x) in (int, float)


class Reach:
    """The places that a call can reach, parents before children.

    Of users' objects, only the attributes that some reachable code names are followed. A path
    in `changing` has been seen to change from call to call.
    """

    def __init__(self, f: Any, args: Any, kwargs: Any, changing: Container[str]) -> None:
        self._changing = changing
        self._names: set[str] = set()
        code = getattr(f, "__code__", None)
        self._parameters = (
            code.co_varnames[hasattr(f, "__self__") : code.co_argcount] if code else ()
        )
        while True:  # a function found late may name attributes of an object found early
            known = len(self._names)
            self._walk(f, args, kwargs)
            if len(self._names) == known:
                break

    def _walk(self, f: Any, args: Any, kwargs: Any) -> None:
        self.args = Place(None, None, None, False, "args", args, loose=True)
        self.kwargs = Place(None, None, None, False, "kwargs", kwargs, loose=True)
        root = Place(None, None, None, False, getattr(f, "__name__", "function"), f)
        self.places = [root, self.args, self.kwargs]
        self.found: dict[int, Place] = {}
        self.generators: list[Place] = []
        self.optimizers: list[Place] = []
        self._keys: dict[tuple[int, Any, bool], Place] = {}
        for place in self.places:  # the list grows as we go
            self._classify(place)
            if len(self.places) > MOST_PLACES:
                raise TraceError(
                    f"the function can reach more than {MOST_PLACES:,} values, such as "
                    f"{self.places[-1].path}, and each call would have to check them all. "
                    "Pass in just the arrays that it needs."
                )

    def _add(self, parent: Place, holder: Any, key: Any, path: str, **options: bool) -> None:
        is_item = options.pop("is_item", False)
        if (id(holder), key, is_item) not in self._keys:
            place = self._keys[id(holder), key, is_item] = Place(
                parent, holder, key, is_item, path, None
            )
            place.value, place.writable = place.read(), options.get("writable", True)
            self.places.append(place)

    def _classify(self, place: Place) -> None:
        value, parent = place.value, place.parent
        changes = place.path in self._changing
        if isinstance(value, ATOMS) or value is MISSING:
            is_real = isinstance(value, float | np.generic) and parent in (self.args, self.kwargs)
            is_rate = isinstance(place.holder, Optimizer) and place.key == "lr"
            if (is_numeric(value) and place.writable and (changes or is_real or is_rate)) or (
                place.key == "step" and self.optimizer_of(place)
            ):
                place.kind = Kind.LIVE
            return
        is_empty_tuple = type(value) is tuple and not value  # there is only one
        if not is_empty_tuple and (first := self.found.setdefault(id(value), place)) is not place:
            place.first, place.kind = first, first.kind
            if first.kind is Kind.LIVE and not place.writable:
                first.kind = place.kind = Kind.CONTENT
            return
        is_passed = place.is_argument and isinstance(value, Tensor | list | tuple | dict)
        is_code = callable(value) or isinstance(value, ModuleType | Optimizer)
        place.loose = place.loose or is_passed or (changes and not is_code)
        if isinstance(value, Tensor):
            place.kind = Kind.TENSOR
            for key in extras_of(value):
                self._add(place, value, key, f"{place.path}.{key}")
            if value._node.hooks:
                self._add_fixed(place, value._node.hooks, f"the hooks of {place.path}")
        elif is_numeric(value) and place.writable:
            place.kind = Kind.LIVE
        elif isinstance(value, list | tuple | deque | dict | MappingProxyType):
            self._open_container(place)
        elif isinstance(value, set | frozenset | bytearray | array.array) or (
            hasattr(type(value), "__array__") and is_library(type(value).__module__)
        ):
            place.kind = Kind.CONTENT
            self._open_keys(place, value if isinstance(value, set | frozenset) else ())
        else:
            self._open_object(place)

    @property
    def probes(self) -> bool:
        """Whether the code may ask if an attribute is there."""
        return not self._names.isdisjoint({"hasattr", "getattr", "AttributeError"})

    def optimizer_of(self, place: Place) -> Place | None:
        """Find the optimiser, if this place is one of its slots."""
        slots = place.parent and place.parent.parent
        is_slot = slots and slots.key == "slots" and isinstance(slots.holder, Optimizer)
        return slots.parent if slots and is_slot else None

    def items_of(self, place: Place) -> list[Place]:
        """List the places in a tuple."""
        return [self._keys[id(place.value), i, True] for i in range(len(place.value))]

    def _add_fixed(self, parent: Place, value: Any, path: str) -> None:
        """Follow a link that cannot be pointed elsewhere."""
        self.places.append(Place(parent, None, None, False, path, value, writable=False))

    def _open_keys(self, place: Place, keys: Iterable[Any]) -> None:
        """Follow the objects among a dict's keys or a set's members."""
        for i, key in enumerate(keys):
            if isinstance(key, tuple | frozenset):
                self._open_keys(place, key)
            elif not isinstance(key, ATOMS):
                self._add_fixed(place, key, f"list({place.path})[{i}]")

    def _open_container(self, place: Place) -> None:
        value = place.value
        key: Any
        is_mapping = isinstance(value, dict | MappingProxyType)
        items = value.values() if is_mapping else value
        self._open_keys(place, value if is_mapping else ())
        if len(value) > 64 and all(isinstance(x, ATOMS) for x in items):
            place.kind = Kind.CONTENT
            return
        place.contents = dict(value) if is_mapping else list(value)
        # A tuple takes a tracer by being replaced as a whole.
        writable = place.writable if isinstance(value, tuple) else hasattr(value, "__setitem__")
        for i, key in enumerate(value if is_mapping else range(len(value))):
            path = f"{place.path}[{key if isinstance(key, ATOMS) else i!r}]"
            if place is self.kwargs or (place is self.args and key < len(self._parameters)):
                path = key if is_mapping else self._parameters[key]
            self._add(place, value, key, path, is_item=True, writable=writable)
        for key in self._names.intersection(getattr(value, "__dict__", ())):
            self._add(place, value, key, f"{place.path}.{key}")
        self._open_class(place, type(value))

    def _open_object(self, place: Place) -> None:
        value, path = place.value, place.path
        logger = getattr(sys.modules.get("logging"), "Logger", ())  # it is slow to import
        if isinstance(value, (*_INERT, logger)) or hasattr(type(value), "writelines"):
            place.loose = False
        elif isinstance(value, _GENERATORS):
            self.generators.append(place)
        elif isinstance(value, Iterator):
            raise TraceError(
                f"the function can reach the iterator {path}, which compiled code would not "
                "advance. Call next() outside the function, and pass the item in."
            )
        elif isinstance(value, FunctionType):
            self._open_function(place)
        elif isinstance(value, ModuleType):
            names = () if is_library(value.__name__) else self._wanted(vars(value))
            for key in names:
                self._add(place, vars(value), key, f"{path}.{key}", is_item=True)
        elif isinstance(value, type):
            self._open_class(place, value, "__init__")
            self._open_class(place, type(value))
        elif isinstance(value, Op):
            for function in (value.forward, *value.rules):
                self._add_fixed(place, function, f"the op {value.name}")
        elif isinstance(value, weakref.ref):
            self._add_fixed(place, value(), f"{path}()")
        elif isinstance(value, memoryview):
            self._add_fixed(place, value.obj, f"{path}.obj")
        elif isinstance(value, _DICT_VIEWS):
            self._add_fixed(place, gc.get_referents(value)[0], f"{path}.mapping")
        elif isinstance(value, ContextVar):
            self._add(place, InContext(value), "value", f"{path}.get()", writable=False)
        elif isinstance(value, operator.attrgetter | operator.methodcaller):
            self._names.add("attrgetter")
        elif links := _links(value):
            for key in links:
                self._add_fixed(place, getattr(value, key), "self" if key == "__self__" else path)
            for key in self._wanted(
                vars(value) if "__wrapped__" in links and hasattr(value, "__dict__") else ()
            ):
                if key[0] != "_" and key != "traces":
                    self._add(place, value, key, f"{path}.{key}")
        else:
            self._open_instance(place)

    def _open_function(self, place: Place) -> None:
        function, code = place.value, place.value.__code__
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            self._add(place, cell, "cell_contents", name)
        if is_library(function.__globals__.get("__name__")):
            return
        usage, namespace = usage_of(code), function.__globals__
        self._names |= usage.attributes
        names = list(usage.variables)  # with the builtins, which a new global would hide
        if not {"globals", "eval", "exec"}.isdisjoint(names):
            names += [name for name in namespace if name != "__builtins__"]
            self._names.add("vars")
        for name in names:
            self._add(place, namespace, name, name, is_item=True)
        place.contents = dict(vars(function))
        for name in usage.modules:
            self._add_fixed(place, sys.modules.get(name), name)
        for key in ("__code__", "__defaults__", "__kwdefaults__", *self._wanted(vars(function))):
            if getattr(function, key) is not None:
                self._add(place, function, key, f"{place.path}.{key}")

    def _wanted(self, attributes: Any) -> list[str]:
        """Choose the attributes that the code may use."""
        everything = not self._names.isdisjoint(_REFLECTION)
        return [k for k in attributes if k in self._names or (everything and k[:2] != "__")]

    def _open_class(self, place: Place, kind: type, *also: str) -> None:
        heirs: list[type] = []  # any of which may come to hide what it inherits
        for base in kind.__mro__:
            if not is_library(base.__module__):
                heirs.append(base)
                members = vars(base)
                special = [k for k in members if k[:2] == "__" and callable(members[k])]
                special = [k for k in special if k in also or k not in ("__init__", "__repr__")]
                for key in self._wanted(members) + special:
                    for owner in heirs:
                        self._add(place, owner, key, f"{owner.__name__}.{key}")
            elif base is not kind:
                self._names |= names_in_methods(base) - _REFLECTION

    def _open_instance(self, place: Place) -> None:
        value, kind = place.value, type(place.value)
        attributes = getattr(value, "__dict__", None)
        members = [item for base in kind.__mro__ for item in vars(base).items()]
        slots = [k for k, x in members if isinstance(x, MemberDescriptorType) and k[:2] != "__"]
        keys = [*(attributes or ()), *(slots if hasattr(kind, "__slots__") else ())]
        place.loose = place.loose and bool(keys)
        if not is_library(kind.__module__):
            self._open_class(place, kind)
            # `parameters()` finds a module's layers whatever they are called.
            layers = [
                k for k in keys if isinstance(value, Module) and _has_state(getattr(value, k))
            ]
            keys = self._wanted(keys) + layers
        if isinstance(value, Optimizer):
            self.optimizers.append(place)
            keys = [key for key in keys if key not in ("_used", "_bundle")]
        place.contents = None if attributes is None else dict(attributes)
        for key in keys:
            self._add(place, value, key, f"{place.path}.{key}")


def _has_state(x: Any) -> bool:
    if isinstance(x, dict | list | tuple):
        return any(map(_has_state, x.values() if isinstance(x, dict) else x))
    return isinstance(x, Module) or (isinstance(x, Tensor) and x.is_leaf)


def _links(x: Any) -> list[str]:
    """Name the read-only attributes by which a method or a wrapper holds what it calls."""
    if isinstance(x, functools.partial):
        return ["func", "args", "keywords"]
    if not is_library(type(x).__module__):
        return []
    is_routine = callable(x) or hasattr(type(x), "__get__")
    keys = ("__self__", "__func__", "__wrapped__", "fget", "fset") if is_routine else ()
    return [key for key in keys if getattr(x, key, None) is not None]
