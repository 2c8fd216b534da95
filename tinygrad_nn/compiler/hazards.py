"""Notice what a traced function does that a program cannot repeat."""

import pickle
import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from os import urandom
from types import FrameType
from typing import Any

import numpy as np

from tinygrad_nn.compiler.reach import Reach
from tinygrad_nn.engine import nonfinite
from tinygrad_nn.engine.node import Node
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.ops.index import INDEX
from tinygrad_nn.ops.random import generator
from tinygrad_nn.optim.optimizer import Optimizer
from tinygrad_nn.tracing.recording import Recording
from tinygrad_nn.tracing.stand_in import StandIn

_RECORD, _REPR = Tensor._record.__code__, Tensor.__repr__.__code__
_USES = (_RECORD, Tensor._lend.__code__, Optimizer.step.__code__)
_FAULTS = (nonfinite.forward_fault.__code__, nonfinite.backward_fault.__code__)
_WATCHED = {*map(id, (_REPR, *_USES, *_FAULTS))}  # by id, since code is slow to hash
_ADVICE = (
    "and compiled code would repeat the same numbers on every call. Draw them outside the "
    "function and pass them in. nn.Dropout is fresh on each call."
)


class NotFinite(BaseException):
    """Backward met a NaN. The call must run eagerly, since only the graph can say why."""


@contextmanager
def randomness_watched(reach: Reach, program: Recording) -> Iterator[None]:
    """Refuse draws that were not recorded, and leave every generator as it was."""
    sources: dict[str, Any] = {"np.random": np.random, "random": random}
    sources |= {place.path: place.value for place in reach.generators}
    before = {name: _state(source) for name, source in sources.items()}
    own = program.random_state = _state(generator())
    try:
        yield
        for name, source in sources.items():
            if source is not generator() and pickle.dumps(_state(source)) != pickle.dumps(
                before[name]
            ):
                program.refuse(f"the function draws from {name}, {_ADVICE}")
        if _state(generator()) != program.random_state:
            program.refuse(f"the function makes layers, calls tn.seed or shuffles, {_ADVICE}")
    finally:
        for name, source in sources.items():
            _state(source, before[name])
        _state(generator(), own)


def _state(source: Any, new: Any = None) -> Any:
    """Get or set the state of any kind of generator."""
    source = source.bit_generator if isinstance(source, np.random.Generator) else source
    if isinstance(source, random.SystemRandom):
        return None
    if isinstance(source, np.random.BitGenerator):
        source.state = new or source.state
        return source.state
    name = "_state" if hasattr(source, "get_state") else "state"
    return getattr(source, f"set{name}")(new) if new else getattr(source, f"get{name}")()


@contextmanager
def calls_watched(reach: Reach, program: Recording) -> Iterator[list[Node]]:
    """Look out for the few calls that matter, with Python's profiling hook. Collect the nodes."""
    nodes: list[Node] = []
    rows: list[tuple[Tensor, Node]] = []  # x[i] is a view in eager, but not for a traced i
    start = Node(None).number

    def is_hidden(x: Any) -> bool:
        node = vars(x)["_node"] if isinstance(x, Tensor) else None
        is_old = node is not None and node.number < start and type(node.value) is not StandIn
        return (is_old or isinstance(x, Optimizer)) and id(x) not in reach.found

    def hook(frame: FrameType, event: str, argument: Any) -> None:
        if id(frame.f_code) in _WATCHED:
            if event == "call":
                called(frame)
            elif event == "return" and frame.f_code is _RECORD and argument is not None:
                recorded(frame, argument)
        elif argument is urandom and event == "c_call":
            program.refuse(f"the function makes a generator with no seed, {_ADVICE}")

    def called(frame: FrameType) -> None:
        variables = frame.f_locals
        if frame.f_code in _FAULTS:
            raise NotFinite
        if frame.f_code is _REPR:
            if type(value := variables["self"]._value) is StandIn:
                value._for_text()
        elif any(map(is_hidden, variables.get("operands", [variables["self"]]))):
            program.refuse(
                "the function got a tensor or an optimiser by a route that cannot be followed, "
                "such as a cache. Pass it in as an argument."
            )

    def recorded(frame: FrameType, result: Tensor) -> None:
        nodes.append(node := result._node)
        numbers = [parent.value for parent in node.parents[1:] if node.op is INDEX]
        if numbers and node.value.shape and all(isinstance(i, int) for i in numbers):
            base = frame.f_locals["operands"][0]
            rows.extend([(result, node), (base, base._node)])

    outer: Any = sys.getprofile()
    sys.setprofile(hook)
    try:
        yield nodes
        if sys.getprofile() is not hook:  # Python drops a hook that raises
            raise RuntimeError("the function replaced the profiling hook, or swallowed its error")
        if any(tensor._current() is not node for tensor, node in rows):
            raise RuntimeError("a Tensor was indexed by a changing number, and then written into")
    finally:
        sys.setprofile(outer if callable(outer) else None)
        if hasattr(outer, "enable"):  # cProfile before Python 3.12
            outer.enable()
