"""A tracer that can pass for an ndarray or a number in anybody's code.

It can be written into, and it breaks composite ops down into primitives. Where code asks for
its value, as `if` does, it answers, and adds a check that later calls give the same answer.
"""

import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.engine import trees
from tinygrad_nn.engine.mutation import MAY_BE_VIEWS, written_back
from tinygrad_nn.ops import functions, logic, shape
from tinygrad_nn.ops.dispatch import Function
from tinygrad_nn.ops.index import ARRAY, INDEX, assign, index
from tinygrad_nn.ops.op import Array, Op, Recorder, Settings, VariadicOp, plain
from tinygrad_nn.ops.probing import quiet
from tinygrad_nn.ops.random import RANDOM_OPS, generator
from tinygrad_nn.origin import is_percent_formatting, user_position
from tinygrad_nn.tracing.messages import is_being_printed, is_raising
from tinygrad_nn.tracing.program import (
    CHECKS,
    EXPECT,
    EXPECT_SHAPE,
    ITEM,
    NUMBERS,
    Instruction,
    Variable,
)
from tinygrad_nn.tracing.recording import Recording, evaluate
from tinygrad_nn.tracing.spelling import is_primitive
from tinygrad_nn.tracing.tracer import TraceError, Tracer

# fmt: off
_WRITERS = frozenset({
    "at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask", "save", "savetxt",
    "savez", "savez_compressed",
})
# fmt: on
_VALUES = (np.ndarray, *NUMBERS)
_ROWS = Op("rows", lambda length, *bounds: np.arange(*slice(*bounds).indices(length)), None)


class _View(NamedTuple):
    base: "StandIn"
    owner: "StandIn"  # the base at the end of the chain
    seen: Variable  # the owner's, when the view was last brought up to date
    op: Op
    indices: Sequence[Array]
    settings: Settings


def _in_place(op: Op) -> Callable[["StandIn", Array], Array]:
    def update(self: "StandIn", other: Array) -> Array:
        result = op(self, other)
        if not isinstance(self, np.ndarray):
            return result  # numbers do not change: the variable is rebound
        if result.shape != self.shape or not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise TypeError(f"cannot write {result.dtype} of shape {result.shape} in place")
        self[...] = result
        return self

    return update


class StandIn(Tracer):
    """A writable tracer. A write is an op like any other, and moves it on to a new variable."""

    program: Recording
    _view: _View | None = None

    def __init__(self, program: Recording, variable: Variable) -> None:
        self.program, self._variable = program, variable

    @classmethod
    def input(cls, program: Any, value: Array, name: str | None = None) -> "StandIn":
        """Declare an input of `program`."""
        program.inputs.append(Variable.like(value, name))
        return cls(program, program.inputs[-1])

    @property
    def variable(self) -> Variable:  # type: ignore[override]
        """The variable that holds the present value. A view follows its base."""
        stale, x = [], self
        while (view := x._view) and view.seen is not view.owner._variable:
            stale.append((x, view))
            x = view.base
        for x, view in reversed(stale):
            x._variable = view.op(view.base, *view.indices, **view.settings)._variable
            x._view = view._replace(seen=view.owner._variable)
        return self._variable

    def _view_by(self, op: Op, indices: Sequence[Array], settings: Settings) -> _View:
        owner = self._view.owner if self._view else self
        return _View(self, owner, owner._variable, op, indices, settings)

    @property
    def value(self) -> Array:
        """The present value."""
        return self.program.value_of(self.variable)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.variable.example)  # so that `isinstance` answers as it would untraced

    # Recording

    def _record(self, op: Op, operands: Sequence[Array], settings: Settings) -> Any:
        program = self.program
        if program.finished or any(getattr(x, "program", program) is not program for x in operands):
            raise TraceError("a traced value was kept after its call; return it instead")
        if op is logic.detach or (op is shape.copy and isinstance(self, np.ndarray)):
            return StandIn(program, self.variable)
        settings = {name: trees.apply(_pinned, value) for name, value in settings.items()}
        if op in RANDOM_OPS:
            return self._draw(op, operands, settings)
        if not (is_primitive(op) or op in CHECKS):
            traced = self._trace_forward(op, operands, settings)
            return self._append(op, operands, settings, True) if traced is None else traced
        masked = op is INDEX and any(np.result_type(plain(x)).kind == "b" for x in operands[1:])
        result = self._append(op, operands, settings, masked)
        may_be_view = op in MAY_BE_VIEWS and self is operands[0]
        if may_be_view and np.may_share_memory(result.variable.example, self.variable.example):
            result._view = self._view_by(op, operands[1:], settings)
        return result

    def _append(
        self, op: Op, operands: Sequence[Array], settings: Settings, any_shape: bool = False
    ) -> "StandIn":
        program = self.program
        program.check_error_state()
        written = tuple([x.variable if type(x) is StandIn else _as_constant(x) for x in operands])
        step = program.defer(op, written, settings)
        if step is None:
            value = evaluate(op, [*map(plain, operands)], settings)
            if type(value) not in _VALUES and not issubclass(type(value), np.generic):
                program.refuse(
                    f"{op.name} gave a {type(value).__name__}, where compiled code needs one "
                    "array. Call it outside the compiled function, and pass the result in."
                )
            step = Instruction(Variable.like(value), op, written, settings)
        result = step.result
        program.instructions.append(step)
        if op in RANDOM_OPS or not program.data.isdisjoint(step.reads):
            program.data.add(result)
        traced = StandIn(program, result)
        if any_shape:
            EXPECT_SHAPE(traced, shape=result.shape)
        return traced

    def _draw(self, op: Op, operands: Sequence[Array], settings: Settings) -> "StandIn":
        in_step = self.program.random_state == generator().bit_generator.state
        # A random op reads only shapes, so it need not wait for its operands.
        hollow = [np.broadcast_to(x.dtype.type(0), x.shape) for x in operands]
        result = self._append(op, hollow, settings)
        if in_step:
            self.program.random_state = generator().bit_generator.state
        return result

    def _trace_forward(self, op: Op, operands: Sequence[Array], settings: Settings) -> Any:
        """Record what the op's forward function does, if that is a straight line of NumPy."""
        program = self.program
        if op in program.inside_ops:  # the forward function comes down to the op itself
            return None
        length, refusal = len(program.instructions), program.refusal
        copies = [StandIn(program, x.variable) if type(x) is StandIn else x for x in operands]
        program.inside_ops.append(op)
        try:
            result = quiet().run(op.forward, *copies, **settings)
        except Exception:  # if the fault is the op's own, it recurs on plain values
            result = None
        finally:
            program.inside_ops.pop()
        if type(result) is StandIn and program.refusal is refusal:
            if all(type(x) is StandIn for x in operands):
                whole = Instruction(
                    result.variable, op, tuple(x.variable for x in operands), settings
                )
                program.composites.setdefault(result.variable, whole)
            return StandIn(program, result.variable)
        del program.instructions[length:]
        program.refusal = refusal
        return None

    def _without_rule(self, name: str, function: Function, args: Any, options: Any) -> Any:
        """Record a call of a NumPy function that is none of our ops."""
        if options.get("out") is not None or function.__name__ in _WRITERS:
            self.program.refuse(
                f"np.{name} would write a traced value into a plain array. Write `a = a + x` in "
                "place of `a += x`, or make the buffer with np.zeros_like(x)."
            )
        if self.program.inside_ops:
            self.program.refuse(f"np.{name} is not a primitive")
        leaves = trees.leaves((args, options))
        traced = [i for i, x in enumerate(leaves) if isinstance(x, Recorder)]
        fixed = [None if i in traced else _kept(x) for i, x in enumerate(leaves)]
        layout = trees.rebuild((args, options), [None] * len(leaves))

        def forward(*values: Array) -> Array:
            given = dict(zip(traced, values, strict=True))
            positional, keywords = trees.rebuild(layout, map(given.get, range(len(fixed)), fixed))
            return function(*positional, **keywords)

        op = VariadicOp(function.__name__, forward, forward, differentiable=0)
        return self._append(op, [leaves[i] for i in traced], {}, any_shape=True)

    def __getitem__(self, where: Any) -> Any:
        bounds = (where.start, where.stop, where.step) if type(where) is slice else ()
        if not any(type(bound) is StandIn for bound in bounds):
            return index(self, where)
        # X[i : i + n] takes its rows by number, so that one program serves every i.
        rows = _ROWS(len(self), *bounds)
        result = index(self, rows)
        result._view = self._view_by(INDEX, [rows], {"key": (ARRAY,)})
        return result

    # Writing

    __iadd__ = _in_place(functions.add)
    __isub__ = _in_place(functions.subtract)
    __imul__ = _in_place(functions.multiply)
    __itruediv__ = _in_place(functions.divide)
    __ipow__ = _in_place(functions.power)
    __imod__ = _in_place(functions.remainder)
    __imatmul__ = _in_place(functions.matmul)
    __ifloordiv__ = _in_place(logic.STEP_UFUNCS[np.floor_divide])
    __iand__ = _in_place(logic.STEP_UFUNCS[np.bitwise_and])
    __ior__ = _in_place(logic.STEP_UFUNCS[np.bitwise_or])
    __ixor__ = _in_place(logic.STEP_UFUNCS[np.bitwise_xor])

    def __setitem__(self, where: Any, values: Array) -> None:
        if isinstance(values, Recorder) and values._level > self._level:
            if values._would_lose_gradient():  # type: ignore[attr-defined]
                raise TypeError("writing this Tensor into an ndarray would drop its gradient")
            values = values._value  # type: ignore[attr-defined]
        whole = where is ... or (type(where) is slice and where == slice(None))
        if whole and type(values) is StandIn and values.shape == self.shape != ():
            result = values.astype(self.dtype, copy=False)
        else:
            result = assign(self, where, values)
        target = self
        while target._view is not None:
            target, _, _, op, indices, settings = target._view
            result = written_back(op, target, result, indices, settings)
        target._variable = result.variable

    def fill(self, value: Array) -> None:
        """Set every element to `value`."""
        self[...] = value

    # Asking for the value

    def item(self) -> Any:
        """Stand in for the only element as a Python number."""
        return self if self.variable.is_number else ITEM(self)

    def tolist(self) -> Any:
        """Stand in for the elements as nested lists of Python numbers."""
        return [row.tolist() for row in self] if self.shape else self.item()

    def __bool__(self) -> bool:
        if self.program.inside_ops:
            self.program.refuse("the op branches on a value")
        truth = self.program.guesses_finite(self.variable) or bool(self.value)
        EXPECT(self, truth=truth)
        return truth

    def _pin(self, what: str | None = None) -> Array:
        """Give the value away, and check on later calls that it is the same."""
        if what and self.variable in self.program.data:
            self.program.refuse(
                f"turning a traced value into {what} would freeze it at this call's value. Use it "
                "as it is, with NumPy's functions in place of the math module, np.stack in place "
                "of np.array, np.take(a, ids, 0) for a[ids] on an array made in the function, and "
                ".item() in place of float(); or convert it outside the function."
            )
        value = self.value
        same = self == value if np.all(value == value) else (self == value) | (self != self)
        bool(same.all() if self.shape else same)
        return value

    def _for_text(self) -> Array:
        """Give the value away to be formatted. Text can choose a key, unless it is just printed."""
        self.program.formatted = True
        return self.value if self.program.finished or is_being_printed() else self._pin()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        array = np.array(self._pin("an ndarray"), dtype)
        array.flags.writeable = bool(copy)  # a write would not reach the original
        return array

    def __float__(self) -> float:
        if is_percent_formatting(user_position()) or is_raising(sys._getframe(1)):
            return float(self._for_text())
        return float(self._pin("a float"))

    def __int__(self) -> int:
        whole: Any = np.trunc(self) if self.dtype.kind == "f" else self
        return int(whole._pin())

    def __index__(self) -> int:
        operator.index(self.value)
        return operator.index(self._pin())

    def __round__(self, digits: int | None = None) -> Any:
        return int(np.rint(self)) if digits is None else np.round(self, digits).item()

    def __floor__(self) -> int:
        return int(np.floor(self))

    def __ceil__(self) -> int:
        return int(np.ceil(self))

    def __hash__(self) -> int:
        return hash(self.value if self.shape else self._pin())

    def __format__(self, spec: str) -> str:
        return format(self._for_text(), spec)

    def __str__(self) -> str:
        return format(self, "")

    def __repr__(self) -> str:
        return repr(self._for_text())

    def __deepcopy__(self, memo: object = None) -> "StandIn":
        return StandIn(self.program, self.variable)

    __copy__ = __deepcopy__


def _pinned(setting: Any) -> Any:
    return setting._pin("an op's setting") if type(setting) is StandIn else _kept(setting)


def _as_constant(x: Any) -> Any:
    return np.array(x) if isinstance(x, tuple | range) else _kept(x)


def _kept(x: Any) -> Any:
    """Copy a constant array, which the traced code may yet write into."""
    return x.copy() if isinstance(x, np.ndarray) and x.flags.writeable else x
