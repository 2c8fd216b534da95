"""Lower a program to loops, matrix products, and whatever is left to NumPy."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygrad_nn.compiler.code import Namespace
from tinygrad_nn.compiler.native import scalars
from tinygrad_nn.compiler.native.memory import Buffer, Shape, View, best_order, order_of, whole
from tinygrad_nn.compiler.native.scalars import BOOL, FLOATS, INT, REDUCTIONS, Formula
from tinygrad_nn.compiler.native.stages import Check, InNumPy, Product, Schedule, Statement
from tinygrad_nn.engine.mutation import VIEW_OPS
from tinygrad_nn.ops import index, logic, losses, products, shape
from tinygrad_nn.tracing.program import EXPECT, EXPECT_SHAPE, ITEM, Instruction, Program, Variable

_LARGEST_OWN_PRODUCT = 1 << 21  # multiplications; BLAS's blocking and threads win beyond this
Store = tuple[Any, Variable | None]
"""An output that goes into an array of the caller's: the input that it replaces, or one more.

An input is overwritten only once nothing can fail. The other arrays may be written at any time.
"""


class Plan(Schedule):
    """How to compute a program. `views` says where each variable's elements will be."""

    def __init__(
        self, program: Program, outputs: Sequence[Any], stores: Sequence[Store], space: Namespace
    ) -> None:
        super().__init__()
        self.space = space
        self.views: dict[Variable, View] = {}
        self.prologue: list[Instruction] = []  # what NumPy can do before any kernel runs
        self.held: dict[Variable, str] = {}  # the variables that Python has, by name
        self.permuted: set[Variable] = set()  # those that it has with their axes in another order
        self.used_by_blas: set[Buffer] = set()
        self._ready: dict[Variable, int] = {}  # from which stage on
        self._stored = {x for x, _ in stores if isinstance(x, Variable)}
        for x in program.inputs:
            self._hold(x, range(len(x.shape)))
        self.destinations: list[str] = []
        targets = [self.views[old] if old else self._destination(x) for x, old in stores]
        self._homes = {
            x: target
            for (x, old), target in zip(stores, targets, strict=True)
            if isinstance(x, Variable) and old is None
        }
        # State is written in place only once nothing can fail. So find the last thing that can,
        # and start new loops after it, which the writes may then join.
        last = max((i for i, s in enumerate(program.instructions) if s.op is EXPECT), default=-1)
        for i, step in enumerate(program.instructions):
            self._lower(step)
            if i == last:
                self.closed = len(self.stages)

        replaced = {self.views[old].buffer for _, old in stores if old is not None}
        self.outputs = [self._out_of(replaced, x) for x in outputs]
        stores = [(self._out_of(replaced, x), old) for x, old in stores]
        fallible = [i + 1 for i, s in enumerate(self.stages) if isinstance(s, Check | InNumPy)]
        self.closed = max(fallible, default=0)
        self.late_stores: list[tuple[str, Any]] = []
        for (x, _), target in zip(stores, targets, strict=True):
            if (
                isinstance(x, Variable)
                and x in self.views
                and self.views[x].buffer is target.buffer
            ):
                continue
            if scalars.is_readable(x.dtype) and target.buffer.size:
                self._copy(self._view(x), target)
            else:
                self.late_stores.append((target.buffer.name, x))
        for x in self.outputs:
            if isinstance(x, Variable) and x in self.views:
                self.keep(self.views[x].buffer, len(self.stages))

    # Memory

    def _out_of(self, replaced: set[Buffer], x: Any) -> Any:
        """Copy an output that is a view of an input which is about to be overwritten."""
        if not (isinstance(x, Variable) and x in self.views and self.views[x].buffer in replaced):
            return x
        copy = dataclasses.replace(x)
        self._lower(Instruction(copy, logic.detach if x.is_number else shape.copy, (x,), {}))
        return copy

    def _hold(self, x: Variable, order: Sequence[int]) -> None:
        self.held[x], self._ready[x] = self.space.names.new(x.name), len(self.stages)
        if list(order) != sorted(order):
            self.permuted.add(x)
        if not x.is_number:
            buffer = Buffer(self.held[x], x.dtype, math.prod(x.shape), len(x.shape))
            self.views[x] = whole(buffer, x.shape, order)

    def _destination(self, x: Any) -> View:
        self.destinations.append(self.space.names.new(f"into_{getattr(x, 'name', 'array')}"))
        return whole(
            Buffer(self.destinations[-1], x.dtype, math.prod(x.shape), len(x.shape)), x.shape
        )

    def _new(self, name: str | None, shape: Shape, dtype: Any, order: Sequence[int] | None) -> View:
        return whole(Buffer(self.space.names.new(name), dtype, math.prod(shape)), shape, order)

    def _result(self, x: Variable, operands: Sequence[Any] = ()) -> View:
        """Make room for a variable, laid out like an operand of its size."""
        views = [v for v in operands if isinstance(v, View) and v.shape == x.shape and v.is_dense()]
        order = None if x in self._stored else views[0].order() if views else best_order(x.shape)
        self.views[x] = self._homes.get(x) or self._new(x.name, x.shape, x.dtype, order)
        return self.views[x]

    def _view(self, x: Any) -> Any:
        """Get an operand's View. A constant number, or one that Python has, stays as it is."""
        if isinstance(x, Variable):
            return self.views.get(x, x)
        if np.ndim(x) == 0:
            return x
        name = self.space.name_of(np.array(x, order="C"), "CONSTANT")
        return whole(Buffer(name, x.dtype, x.size, x.ndim), x.shape)

    # Statements

    def _each(
        self, target: View, formula: Formula, operands: Sequence[Any], start: Any = None
    ) -> None:
        """Compute each element of the target, looping in the order that it, or its source, lies."""
        lead = target if start is None else operands[0]
        axes = [axis for axis in lead.order() if target.shape[axis] > 1]
        spread = [
            x.broadcast(target.shape).along(axes) if isinstance(x, View) else x for x in operands
        ]
        waits = [self._ready.get(x, 0) for x in operands if isinstance(x, Variable)]
        self.fuse(Statement(target.along(axes), formula, spread, start), max(waits, default=0))

    def _copy(self, source: Any, target: View) -> View:
        self._each(target, Formula("{0}", [target.buffer.dtype]), [source])
        return target

    def _reduce(self, op: Any, x: View, axes: Any, name: str | None, dtype: Any) -> View:
        axes = range(len(x.shape)) if axes is None else np.atleast_1d(axes) % max(len(x.shape), 1)
        kept = tuple(1 if axis in axes else length for axis, length in enumerate(x.shape))
        template, start = REDUCTIONS[op]
        target = self._new(name, kept, dtype, x.order())
        self._each(target.broadcast(x.shape), Formula(template, [dtype]), [x], start)
        return target

    def _holds_everywhere(self, template: str, x: View, dtype: Any) -> View:
        each = self._new(None, x.shape, BOOL, x.order())
        self._each(each, Formula(scalars.with_constants(template, dtype), [dtype]), [x])
        return self._reduce(logic.ALL, each, None, "ok", BOOL).along([])

    def _viewed(self, x: View, function: Callable[[Any], Any]) -> View:
        """Take a view, of a copy if need be."""
        seen = x.through(function) or self._contiguous(x).through(function)
        assert seen is not None
        return seen

    def _contiguous(self, x: View) -> View:
        return self._copy(x, self._new(None, x.shape, x.buffer.dtype, None))

    # Instructions

    def _lower(self, step: Instruction) -> None:
        arrays = [x for x in (step.result, *step.operands) if hasattr(x, "shape")]
        can_read = all(scalars.is_readable(x.dtype) and math.prod(x.shape) for x in arrays)
        operands = [*map(self._view, step.operands)] if can_read else []
        on_arrays = any(isinstance(x, View) for x in operands)
        is_arithmetic = step.result.is_number and step.op not in (ITEM, EXPECT, logic.ALL_FINITE)
        if step.op is EXPECT_SHAPE or (
            on_arrays and not is_arithmetic and self._natively(step, operands)
        ):
            return  # whatever NumPy computes has its shape checked in any case
        is_early = all(self._ready.get(x) == 0 for x in step.reads)
        if is_early:
            self.prologue.append(step)
        else:
            self.append(InNumPy(step), [self.views[x] for x in step.reads if x in self.views])
        self._hold(step.result, order_of(getattr(step.result.example, "strides", ())))
        if is_early:
            self._ready[step.result] = 0
        elif step.result in self.views:
            self._note_write(self.views[step.result], len(self.stages) - 1, in_register=False)

    def _natively(self, step: Instruction, operands: list[Any]) -> bool:
        """Plan an instruction as loops, if we know how."""
        (result, op, _, settings), x = step, operands[0]
        key = settings.get("key", ())
        is_slicing = all(
            item is not index.ARRAY and not isinstance(item, bool | np.bool_) for item in key
        )
        key = key if ... in key else (*key, ...)  # so that one element is a view too
        if formula := scalars.formula_of(step):
            self._each(self._result(result, operands), formula, operands)
        elif op in (shape.CONCATENATE, shape.STACK):
            target, axis = self._result(result), settings["axis"]
            for i, part in enumerate(operands):
                place = slice(*settings["edges"][i : i + 2]) if op is shape.CONCATENATE else i
                self._copy(part, self._part(target, (*shape.along(axis, place), ...)))
        elif not isinstance(x, View):
            return False
        elif op is EXPECT:
            self.append(Check(x, settings["truth"]), [x])
        elif op is ITEM:
            self.views[result] = x.along([])
        elif op is shape.BROADCAST_TO:
            self.views[result] = x.broadcast(result.shape)
        elif op is index.INDEX and is_slicing:
            self.views[result] = self._part(x, key)
        elif op in VIEW_OPS and op is not index.INDEX:
            self.views[result] = self._viewed(x, lambda array: op.forward(array, **settings))
        elif op is index.SCATTER_ADD and is_slicing:
            self._copy(x, self._part(self._copy(0, self._result(result)), key))
        elif op is index.ASSIGN and is_slicing and np.broadcast_to(0, x.shape)[key].size:
            self._copy(operands[1], self._part(self._copy(x, self._result(result, [x])), key))
        elif op in REDUCTIONS and _can_reduce(op, result.dtype):
            total = self._reduce(op, x, settings.get("axis"), result.name, result.dtype)
            self.views[result] = self._viewed(total, lambda array: array.reshape(result.shape))
        elif op is logic.ALL_FINITE and x.buffer.dtype in FLOATS:
            self.views[result] = self._holds_everywhere("abs({0}) < {infinity}", x, x.buffer.dtype)
        elif op is losses.ONE_HOT and x.buffer.dtype.kind in "iu" and result.dtype in FLOATS:
            self._one_hot(result, x, settings["classes"])
        else:
            return op is products.matmul and self._product(result, *operands)
        return True

    def _part(self, x: View, key: Any) -> View:
        return self._viewed(x, lambda array: array[key])

    def _one_hot(self, result: Variable, ids: View, classes: int) -> None:
        in_range = self._holds_everywhere(f"({{0}} >= 0) & ({{0}} < {classes:d})", ids, INT)
        self.append(Check(in_range, True), [in_range])
        operands = [self._part(ids, (..., None)), self._view(np.arange(classes))]
        formula = Formula(f"{result.dtype}({{0}} == {{1}})", [INT, INT])
        self._each(self._result(result), formula, operands)

    def _product(self, result: Variable, a: View, b: View) -> bool:
        if result.dtype not in FLOATS or len(b.shape) > 2:
            return False
        a, b = (
            x
            if x.buffer.dtype == result.dtype
            else self._copy(x, self._new(None, x.shape, result.dtype, None))
            for x in (a, b)
        )
        a = self._viewed(a, lambda array: array.reshape(-1, array.shape[-1]))
        b = self._viewed(b, lambda array: array.reshape(len(array), -1))
        (rows, inner), columns = a.shape, b.shape[1]
        by_blas = rows * inner * columns > _LARGEST_OWN_PRODUCT
        is_plain = result in self._stored or len(result.shape) > 2
        order = None if is_plain else best_order((rows, columns))
        home = self._homes.get(result) or self._new(result.name, result.shape, result.dtype, None)
        c = whole(home.buffer, (rows, columns), order)
        if by_blas:
            a, b = (x if x.is_dense() else self._contiguous(x) for x in (a, b))
            self.append(Product(c, a, b, by_blas), [a, b], c)
            self.used_by_blas |= {a.buffer, b.buffer, c.buffer}
        else:
            # Vectors run along the rows of the right-hand matrix, so (AB)ᵀ = BᵀAᵀ may be quicker.
            swapped = (c.along([1, 0]), b.along([1, 0]), a.along([1, 0]))
            target, a, b = min((c, a, b), swapped, key=_cycles)
            b = b if _has_dense_rows(b) else self._contiguous(b)
            self.append(Product(target, a, b, by_blas), [a, b], target)
        self.views[result] = self._viewed(c, lambda array: array.reshape(result.shape))
        return True


def _can_reduce(op: Any, dtype: np.dtype[Any]) -> bool:
    start = REDUCTIONS[op][1]
    return (
        dtype in FLOATS or (dtype == INT and start == 0) or (dtype == BOOL and type(start) is bool)
    )


def _has_dense_rows(x: View) -> bool:
    return x.strides[1] == 1 or x.shape[1] == 1


def _cycles(product: tuple[View, View, View]) -> float:
    """Estimate the time of our kernel: its vector operations, and the elements moved singly."""
    c, a, b = product
    vectors = -(-c.shape[1] * c.buffer.dtype.itemsize // 64)
    moved = sum(math.prod(x.shape) for x in (c, b) if not _has_dense_rows(x))
    return math.prod(a.shape) * vectors * 0.6 + moved
