"""A module is an object whose attributes hold parameters, and whose `forward` uses them."""

import weakref
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np

from tinygrad_nn.engine.convert import to_array
from tinygrad_nn.engine.mode import Scope, mode
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.ops.op import Array
from tinygrad_nn.origin import user_position


class Parameter(Tensor):
    """A Tensor that a module trains. It requires a gradient unless told otherwise.

    >>> nn.Parameter(np.zeros(2))
    Parameter([0., 0.], requires_grad=True)
    """

    def __init__(
        self, data: Any, requires_grad: bool = True, name: str | None = None, dtype: Any = None
    ) -> None:
        super().__init__(data, requires_grad, name, dtype)


class Buffer(Tensor):
    """A Tensor that a module saves but does not train, such as a running mean.

    >>> nn.Buffer(np.zeros(2))
    Buffer([0., 0.])
    """


class Module:
    """The base of layers and networks. Assign parameters to attributes, and write `forward`.

    Parameters and other modules are found in lists, tuples and dicts too.

    >>> class Scale(nn.Module):
    ...     def __init__(self):
    ...         self.factor = nn.Parameter(2.0)
    ...     def forward(self, x):
    ...         return self.factor * x
    >>> Scale()(3.0).item()
    6.0
    """

    training = True
    _is_ours = False  # a shortcut for the commonest layers: see `Scope`

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "forward" in vars(cls) and "_is_ours" not in vars(cls):
            cls._is_ours = False

    def forward(self, *inputs: Any, **options: Any) -> Any:
        """Compute the output. Call the module itself, not this method."""
        raise NotImplementedError(f"{type(self).__name__} needs a forward method")

    def __call__(self, *inputs: Any, **options: Any) -> Any:
        """Run `forward`, and note on each node that this module made it."""
        if mode.before_module:
            mode.before_module(self)
        outer = mode.scope
        position = outer.position if outer and outer.is_ours else user_position(2)
        mode.scope = Scope(weakref.ref(self), type(self), position, outer, self._is_ours)
        try:
            return self.forward(*inputs, **options)
        finally:
            mode.scope = outer

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(vars(self).get(name), Parameter) and isinstance(value, np.ndarray | list):
            raise TypeError(f"that would drop the parameter {name}; assign to {name}.data instead")
        if (
            isinstance(vars(self).get(name), Parameter)
            and isinstance(value, Tensor)
            and not _is_state(value)
        ):
            raise TypeError(
                f"{name} is a parameter; assign to {name}.data, or wrap in nn.Parameter"
            )
        if isinstance(value, Tensor) and _is_state(value) and value._node.hint is None:
            value._node.hint = name
        super().__setattr__(name, value)

    def _members(self) -> Mapping[str, Any]:
        return vars(self)

    def _walk(self) -> Iterator[tuple[str, Any]]:
        """Go through this module and all modules and tensors in it, each once, with its path."""
        seen: set[int] = set()
        pending: list[tuple[str, Any]] = [("", self)]
        while pending:
            path, item = pending.pop()
            if not isinstance(item, Module | Tensor | list | tuple | dict) or id(item) in seen:
                continue
            seen.add(id(item))
            if isinstance(item, Module | Tensor):
                yield path, item
            if not isinstance(item, Tensor):
                members = item._members() if isinstance(item, Module) else item
                pairs = members.items() if isinstance(members, Mapping) else enumerate(members)
                pending += [(f"{path}.{key}" if path else str(key), x) for key, x in pairs][::-1]

    def named_modules(self) -> list[tuple[str, "Module"]]:
        """List this module, named "", and all modules in it with their paths."""
        return [(path, item) for path, item in self._walk() if isinstance(item, Module)]

    def _state(self) -> dict[str, Tensor]:
        return {p: x for p, x in self._walk() if isinstance(x, Tensor) and _is_state(x)}

    def named_parameters(self) -> list[tuple[str, Tensor]]:
        """List the parameters with their paths. A shared one is listed once.

        >>> [name for name, _ in nn.MLP([2, 3, 1]).named_parameters()]
        ['0.weight', '0.bias', '2.weight', '2.bias']
        """
        return [(path, x) for path, x in self._state().items() if not isinstance(x, Buffer)]

    def parameters(self) -> list[Tensor]:
        """List the parameters, for an optimiser."""
        return [parameter for _, parameter in self.named_parameters()]

    def zero_grad(self) -> None:
        """Forget the parameters' gradients."""
        for parameter in self.parameters():
            parameter.grad = None

    def train(self, mode: bool = True) -> Self:
        """Switch layers such as dropout to their training behaviour."""
        for _, module in self.named_modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        """Switch layers such as dropout to their behaviour for prediction."""
        return self.train(False)

    def astype(self, dtype: Any) -> Self:
        """Convert the parameters and the floating-point buffers, in place.

        >>> nn.Linear(2, 2).astype(np.float32).weight.dtype
        dtype('float32')
        """
        if np.dtype(dtype).kind != "f":
            raise TypeError(f"parameters need a floating-point dtype, not {np.dtype(dtype)}")
        for tensor in self._state().values():
            if tensor.dtype.kind == "f" and tensor.dtype != dtype:
                gradient = None if tensor._grad_at is None else tensor.grad  # drop a used one
                tensor._overwrite(tensor._value.astype(dtype))
                tensor.grad = gradient
        return self

    def state_dict(self) -> dict[str, Array]:
        """Copy the parameters and buffers into a dict of arrays."""
        return {path: tensor.numpy() for path, tensor in self._state().items()}

    def load_state_dict(self, state: Mapping[str, Array]) -> None:
        """Set the parameters and buffers. If anything does not fit, nothing is changed."""
        own = self._state()
        problems = [f"{path} is missing" for path in own if path not in state]
        problems += [f"{path} is not in the model" for path in state if path not in own]
        problems += [
            f"{path} has shape {np.shape(state[path])} where the model has {tensor.shape}"
            for path, tensor in own.items()
            if path in state and np.shape(state[path]) != tensor.shape
        ]
        if problems:
            raise ValueError(f"the state does not fit {type(self).__name__}: {'; '.join(problems)}")
        given = {path: x._value if isinstance(x, Tensor) else x for path, x in state.items()}
        values = {path: to_array(given[path], tensor.dtype) for path, tensor in own.items()}
        for path, tensor in own.items():
            tensor._overwrite(values[path])

    def __repr__(self) -> str:
        parts = [
            f"{name}={'×'.join(map(str, x.shape)) or 'scalar'}"
            if isinstance(x, Tensor)
            else f"{name}={x!r}"
            for name, x in vars(self).items()
            if isinstance(x, Parameter | Module | int | float | str)
            and name != "training"
            and name[0] != "_"
        ]
        return f"{type(self).__name__}({', '.join(parts)})"


def _is_state(tensor: Tensor) -> bool:
    """A plain leaf that requires a gradient counts too, or it would silently go untrained."""
    return isinstance(tensor, Parameter | Buffer) or (tensor.is_leaf and tensor.requires_grad)
