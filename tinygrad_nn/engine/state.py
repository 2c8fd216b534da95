"""What a Tensor holds, `.data` and `.grad`, and how the two stay consistent.

A node's value never changes, yet `W.data[0] += 1` must work. So `.data` is a copy on loan,
and the next op that uses the tensor looks for edits. An edit gives the tensor a new node.
"""

import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from tinygrad_nn.engine import memory
from tinygrad_nn.engine.convert import like, to_array
from tinygrad_nn.engine.hooks import HookHandle
from tinygrad_nn.engine.loan import Loan
from tinygrad_nn.engine.node import Node
from tinygrad_nn.ops.logic import detach
from tinygrad_nn.ops.numpy_like import NumPyLike
from tinygrad_nn.ops.op import Array, Op, Recorder
from tinygrad_nn.origin import user_position

EDIT = Op("edit", lambda x, new: new, lambda g, y, x, new: g, None)
"""A result whose values were overwritten off the record. As in PyTorch, gradients pass."""

_lock = threading.RLock()  # threads may share parameters


class Stateful(NumPyLike):
    """The part of `Tensor` that holds its value and its gradient."""

    _node: Node
    _shared = False  # whether the value may have changed behind our back
    _data_loan: Loan | None = None
    _grad_loan: Loan | None = None
    _grad: Array = None  # of a leaf; a result's gradient is in its node
    _grad_at: Node | None = None  # the value at which `_grad` was taken
    _passes: memory.Passes | None = None

    # The value

    def _current(self) -> Node:
        """Get the node for the value as it is now."""
        if self._data_loan is not None:
            with _lock:
                if (loan := self._data_loan) is not None:
                    if loan.settle() is not self._node.value:
                        self._node = self._successor(loan.original)
                    if not loan.still_held():
                        self._data_loan, self._shared = None, False
        return self._node

    @property
    def _value(self) -> Array:
        """The present value, with no copy. Never write into it."""
        return (self._current() if self._shared else self._node).value

    def _successor(self, value: Array) -> Node:
        """Make the node that this tensor moves to when its value is overwritten."""
        old = self._node
        if old.op is not None and old.requires_grad:
            node = Node(value, True, user_position(), EDIT, (old, Node(value)))
        else:
            node = Node(value, old.requires_grad, old.position)
            node.owner = weakref.ref(self)
            node.hooks = old.hooks
        node.name, node.hint = old.name, old.hint
        return node

    def _move_to(self, node: Node) -> None:
        """Take on a new value. Whoever still holds `.data` sees it too."""
        if self._shared:
            self._current()
        self._node = node
        if (loan := self._data_loan) is not None:
            cannot_hold = isinstance(node.value, Recorder) and not isinstance(loan.array, Recorder)
            if cannot_hold or loan.array.dtype != node.value.dtype:
                self._data_loan = None
            else:
                loan.original = loan.array[...] = node.value

    def _overwrite(self, value: Array) -> None:
        """Replace the value, off the record. `value` is kept, so nobody may write into it."""
        if self._shared:
            self._move_to(self._successor(value))
        else:
            self._node = self._successor(value)

    @property
    def data(self) -> Array:
        """The values, as a writable ndarray. Writing does not affect graphs already recorded."""
        return self._lend()

    @data.setter
    def data(self, data: Array) -> None:
        self._put(data)

    def _lend(self) -> Array:
        with _lock:
            if self._data_loan is None:
                self._data_loan, self._shared = Loan(self._node.value), True
            return self._data_loan.array

    def _put(self, data: Array) -> None:
        value = to_array(data, self.dtype if self.dtype.kind == "f" else None)
        if value.shape != self.shape:
            raise ValueError(f"cannot put data of shape {value.shape} in a tensor of {self.shape}")
        self._node = self._successor(value)
        if self._data_loan is not None and data is self._data_loan.array:
            self._data_loan.original = value  # `W.data -= step` edited the loan, then set it
        else:
            self._data_loan = None

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        shape: tuple[int, ...] = self._node.value.shape
        return shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        dtype: np.dtype[Any] = self._node.value.dtype
        return dtype

    @property
    def name(self) -> str | None:
        """The name given by `name=` or `.named()`, if any."""
        return self._node.name

    # The gradient

    @property
    def is_leaf(self) -> bool:
        """Whether backward stops here: the tensor was made directly, or needs no gradient."""
        return self._node.op is None or not self._node.requires_grad

    @property
    def requires_grad(self) -> bool:
        """Whether backward computes this tensor's gradient. Set it on a leaf to freeze or thaw."""
        return self._current().requires_grad

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        if required == self._node.requires_grad:
            return
        if not self.is_leaf:
            raise RuntimeError("only a leaf can stop requiring a gradient; use .detach() instead")
        value = self._value
        self._overwrite(value.astype(float) if value.dtype.kind != "f" else value)
        self._node.requires_grad = bool(required)

    def detach(self) -> Self:
        """Get the same values as a constant, which no gradient flows through.

        >>> x = tn.Tensor(3.0, requires_grad=True)
        >>> (x * x.detach()).backward()
        >>> x.grad
        array(3.)
        """
        detached: Self = detach(self)
        return detached

    def _gradient(self) -> Array:
        """Get the present gradient with no copy. It is a new array whenever it has changed."""
        is_result = self._node.op is not None
        gradient = self._node.grad if is_result else self._grad
        if (loan := self._grad_loan) is None:
            return gradient
        if loan.original is not gradient:  # a later pass has replaced it
            self._grad_loan = None
        elif is_result:
            gradient = self._node.grad = loan.settle()
        else:
            gradient = self._grad = loan.settle()
        return gradient

    @property
    def grad(self) -> Array:
        """The gradient as a writable ndarray of this tensor's shape and dtype, or None."""
        loan = self._grad_loan
        gradient = self._grad if self._node.op is None else self._node.grad
        if gradient is None:
            return None
        if loan is None or loan.original is not gradient:
            loan = self._grad_loan = Loan(gradient)
        return loan.array

    @grad.setter
    def grad(self, gradient: Array) -> None:
        loan = self._grad_loan
        if loan is not None and gradient is loan.array:
            self._gradient()  # `W.grad *= 0.5` has already edited the loan
            if self._grad_loan is loan:
                return
        gradient = None if gradient is None else like(self._node.value, gradient, "the gradient")
        self._grad_loan = None
        if self._node.op is None:
            self._grad, self._grad_at = gradient, self._current()
        else:
            self._node.grad = gradient

    @staticmethod
    def _deliver(leaves: Sequence[Node], gradients: dict[Node, Array], order: list[Node]) -> None:
        """Add a backward pass's gradients to the leaves' tensors."""
        this_pass = memory.Pass(order)
        with _lock:
            for leaf in leaves:
                tensor = leaf.owner() if leaf.owner else None
                if tensor is None:
                    continue
                # A gradient belongs to the value it was taken at. After a change, start from zero.
                now, earlier = tensor._current() if tensor._shared else tensor._node, tensor._passes
                unchanged = earlier is not None and earlier[0] == now.number
                same_value = tensor._grad_at is leaf and (unchanged or leaf is now)
                same_pass = unchanged and earlier[1][-1:] == [this_pass]  # it saw several values
                so_far = tensor._gradient() if same_value or same_pass else None
                tensor._grad = gradients[leaf] if so_far is None else so_far + gradients[leaf]
                tensor._grad_at, tensor._passes = leaf, this_pass.follow(earlier, now)

    def register_hook(self, hook: Callable[[Array], Array]) -> HookHandle:
        """Call `hook(gradient)` in each backward pass. What it returns replaces the gradient.

        >>> x = tn.Tensor(3.0, requires_grad=True)
        >>> handle = x.register_hook(lambda g: np.clip(g, -1, 1))
        >>> (x * x).backward()
        >>> x.grad
        array(1.)
        >>> handle.remove()
        """
        return HookHandle(self._node, hook)
