"""Pick out the arrays to differentiate by from a call's arguments, and name them."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from tinygrad_nn.check.problem import Variable
from tinygrad_nn.engine import trees
from tinygrad_nn.engine.convert import to_array
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.ops.op import Array, Op


class Arguments:
    """A call's arguments. Floating-point leaves become variables, and the rest pass through."""

    def __init__(
        self, f: Callable[..., Any], inputs: Sequence[Any], fixed: Callable[[Any], bool]
    ) -> None:
        self.inputs = tuple(inputs)
        self.leaves: list[Any] = []
        self.variables: list[Variable] = []
        self.places: list[int] = []  # of the variables among the leaves
        for position, name in enumerate(input_names(f, len(inputs))):
            for path, leaf in _named_leaves(name, inputs[position]):
                if (value := _floats(leaf)) is not None and not fixed(leaf):
                    given = leaf.name if isinstance(leaf, Tensor) else None
                    self.places.append(len(self.leaves))
                    self.variables.append(Variable(given or path, position, value))
                self.leaves.append(leaf)
        self._nested = any(isinstance(x, list | tuple | dict) for x in inputs)

    def around(self, values: Sequence[Any]) -> Sequence[Any]:
        """Rebuild the arguments with new variables. Arrays are copies, free to be written into."""
        given = dict(zip(self.places, values, strict=False))
        leaves = [given[i] if i in given else _copy(x) for i, x in enumerate(self.leaves)]
        return trees.rebuild(self.inputs, leaves) if self._nested else leaves


def _copy(leaf: Any) -> Any:
    if isinstance(leaf, Tensor):
        return Tensor(leaf._value, name=leaf.name, dtype=float if leaf.dtype.kind == "f" else None)
    return leaf.copy() if isinstance(leaf, np.ndarray) else leaf


def _floats(leaf: Any) -> Array:
    value = leaf._value if isinstance(leaf, Tensor) else leaf
    if not (isinstance(value, float | complex) or hasattr(value, "__array__")):
        return None
    array = np.asanyarray(value)
    return np.asarray(to_array(array, float), order="C") if array.dtype.kind in "fc" else None


def _named_leaves(name: str, tree: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(tree, list | tuple | dict):
        for key, branch in tree.items() if isinstance(tree, dict) else enumerate(tree):
            yield from _named_leaves(f"{name}[{key!r}]", branch)
    else:
        yield name, tree


def input_names(f: Callable[..., Any], count: int) -> list[str]:
    """Name the first `count` positional arguments of a function."""
    if isinstance(f, Op) and type(f) is Op and (rule := next(filter(None, f.rules), None)):
        return input_names(rule, count + 2)[2:]
    try:
        parameters = list(inspect.signature(getattr(f, "forward", f)).parameters.values())
    except (TypeError, ValueError):  # it is not written in Python
        parameters = []
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = ["x"] if count == 1 else [f"x{i}" for i in range(len(names), count)]
    return (names + rest)[:count]


def function_name(f: Callable[..., Any]) -> str:
    """Name a function for a report's title. A lambda has no name."""
    name = f.name if isinstance(f, Op) else getattr(f, "__name__", type(f).__name__)
    if hasattr(f, "__func__"):
        name = f.__func__.__qualname__.rpartition(">.")[2]
    return "" if name in ("<lambda>", "partial") else str(name)


def output_leaves(result: Any) -> list[Any]:
    """List a function's outputs."""
    if result is None:
        raise TypeError("the function to check returned None; is a `return` missing?")
    return [y for y in trees.leaves(result) if y is not None]
