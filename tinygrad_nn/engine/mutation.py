"""Writing into Tensors as into NumPy arrays: `x += 1`, `x[0] = 5`, and through views.

No array in the graph is ever written into. The write is an op like any other, and the
tensor moves on to the node that it makes.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.engine.mode import mode, recording
from tinygrad_nn.engine.node import Node
from tinygrad_nn.engine.state import Stateful
from tinygrad_nn.ops import functions
from tinygrad_nn.ops.index import ASSIGN, INDEX, assign, split_index
from tinygrad_nn.ops.logic import STEP_UFUNCS
from tinygrad_nn.ops.op import Array, Op, Recorder, Settings, plain
from tinygrad_nn.ops.products import EINSUM
from tinygrad_nn.ops.shape import RESHAPE, TRANSPOSE

VIEW_OPS = frozenset({INDEX, RESHAPE, TRANSPOSE})
MAY_BE_VIEWS = VIEW_OPS | {EINSUM}  # as in einsum("ii->i", x)


class View(NamedTuple):
    """How a tensor that NumPy would make a view, such as `h[0]` or `h.T`, follows its base."""

    base: "Mutable"
    owner: "Mutable"  # the base at the end of the chain, which is no view itself
    seen: Node  # the owner's node when the view was last brought up to date
    op: Op
    places: Sequence[Array]  # integers that were computed, as in h[h.argmax()]
    settings: Settings

    def of(self, base: Array) -> Array:
        """Take the same view of another array."""
        return self.op(base, *self.places, **self.settings)


def written_back(
    op: Op, base: Array, new: Array, places: Sequence[Array], settings: Settings
) -> Array:
    """Give what `base` becomes when the view that `op` took of it is set to `new`."""
    if op is INDEX:
        return ASSIGN(base, new, *places, **settings)
    if op is EINSUM:
        return assign(base, tuple(op(i, **settings) for i in np.indices(base.shape)), new)
    return op.pull(0, new, None, [base], settings)  # undoing a reshape or a transpose is its rule


def _in_place(op: Op, symbol: str) -> Callable[[Any, Array], Any]:
    def update(self: "Mutable", other: Array) -> "Mutable":
        self._check_writable(symbol)
        result: Mutable = op(self, other)
        if not isinstance(plain(self._node.value), np.ndarray) and self._node.owner is None:
            return result  # NumPy's scalars do not change either: the variable is rebound
        if result.shape != self.shape:
            raise ValueError(
                f"`{symbol}` cannot grow a tensor of shape {self.shape} to {result.shape}; "
                f"write x = x {symbol[:-1]} y"
            )
        self._write(result.astype(self.dtype, copy=False) if self.dtype.kind == "f" else result)
        return self

    return update


class Mutable(Stateful):
    """The part of `Tensor` that can be written into."""

    _view: View | None = None

    __iadd__ = _in_place(functions.add, "+=")
    __isub__ = _in_place(functions.subtract, "-=")
    __imul__ = _in_place(functions.multiply, "*=")
    __itruediv__ = _in_place(functions.divide, "/=")
    __ipow__ = _in_place(functions.power, "**=")
    __imod__ = _in_place(functions.remainder, "%=")
    __imatmul__ = _in_place(functions.matmul, "@=")
    __ifloordiv__ = _in_place(STEP_UFUNCS[np.floor_divide], "//=")
    __iand__ = _in_place(STEP_UFUNCS[np.bitwise_and], "&=")
    __ior__ = _in_place(STEP_UFUNCS[np.bitwise_or], "|=")
    __ixor__ = _in_place(STEP_UFUNCS[np.bitwise_xor], "^=")

    def __setitem__(self, where: Any, values: Array) -> None:
        self._check_writable("[...] =")
        if isinstance(values, Mutable) and values._view and values._view.base is self:
            key, arrays = split_index(where)
            if not arrays and values._view.settings == {"key": key}:
                return  # `h[0] += 1` has already written through the view `h[0]`
        self._write(assign(self, where, values))

    def fill(self, value: Array) -> None:
        """Set every element to `value`."""
        self[...] = value

    @property
    def _owner(self) -> "Mutable":
        """The tensor that a write to this one changes: itself, unless it is a view."""
        return self._view.owner if self._view else self

    def _chain(self) -> list["Mutable"]:
        """List this tensor, its base, that one's base, and so on."""
        chain = [self]
        while view := chain[-1]._view:
            chain.append(view.base)
        return chain

    def _check_writable(self, how: str) -> None:
        node = self._owner._node
        if mode.recording and node.requires_grad and node.owner is not None:
            raise RuntimeError(
                f"`{how}` would change a leaf that requires a gradient. To update a parameter, "
                f"do it under `with tn.no_grad():` or on its `.data`. To compute with a changed "
                f"version, start from `x = x.copy()`."
            )

    def _write(self, result: "Mutable") -> None:
        """Take on the value of `result`. A view passes the change on to its base."""
        *views, owner = self._chain()
        for tensor in views:
            assert tensor._view is not None
            base, _, _, op, places, settings = tensor._view
            result = written_back(op, base, result, places, settings)
        node = result._node
        if not isinstance(node.value, Recorder):
            node.value = np.asarray(node.value)  # stay an array, which aliases see change
        if mode.recording and (node.requires_grad or not owner._node.requires_grad):
            node.name = owner._node.name
            owner._move_to(node)
        else:
            owner._overwrite(node.value)

    def _become_view(
        self, base: Array, op: Op, values: Sequence[Array], settings: Settings
    ) -> None:
        """Follow `base` from now on, if NumPy's result shares memory with it."""
        value, places = plain(self._node.value), values[1:]
        is_view = isinstance(value, np.ndarray) and isinstance(base, Mutable)
        is_view = is_view and all(isinstance(plain(place), np.integer) for place in places)
        if is_view and (op in (INDEX, TRANSPOSE) or np.may_share_memory(value, plain(values[0]))):
            owner = base._owner
            self._view, self._shared = View(base, owner, owner._node, op, places, settings), True

    def _current(self) -> Node:
        if self._view is None:
            return super()._current()
        if self._view.owner._current() is not self._view.seen:
            *views, owner = self._chain()
            for tensor in reversed(views):
                tensor._renew(owner)
        return self._node

    def _renew(self, owner: "Mutable") -> None:
        """Take the view again, from a base that is up to date."""
        view, old = self._view, self._node
        assert view is not None
        if view.seen is not owner._node:
            # A view that was taken under no_grad stays off the record, and no other does.
            with recording(not old.under_no_grad):
                self._node = view.of(self._of(view.base._node))._node
            self._node.name, self._node.position = old.name, old.position
            self._view = view._replace(owner=owner, seen=owner._node)

    @staticmethod
    def _of(node: Node) -> "Mutable":
        raise NotImplementedError

    def _move_to(self, node: Node) -> None:
        if self._view is not None:  # it gets a value of its own, so it stops following its base
            self._view, self._shared = None, False
        super()._move_to(node)

    def _put(self, data: Array) -> None:
        if self._view is None:
            super()._put(data)
        else:
            with recording(False):
                self[...] = data

    def _lend(self) -> Array:
        *views, owner = self._chain()
        array = Stateful._lend(owner)
        for tensor in reversed(views):
            assert tensor._view is not None
            array = tensor._view.of(array)
        return array
