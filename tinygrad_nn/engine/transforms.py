"""Derivatives of functions: `grad` and its kin, all built on the one backward sweep.

Each call gives the function's arguments nodes of their own, and sweeps back only as far as
those. So nested calls cannot confuse their variables, and `.grad` is never touched.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygrad_nn.engine import trees
from tinygrad_nn.engine.convert import to_array
from tinygrad_nn.engine.mode import mode, recording
from tinygrad_nn.engine.node import Node, ancestors
from tinygrad_nn.engine.partials import check_scalar, pull_back
from tinygrad_nn.engine.tensor import Tensor, as_tensor
from tinygrad_nn.ops.logic import all_finite
from tinygrad_nn.ops.op import Array, Recorder
from tinygrad_nn.ops.shape import copy, stack
from tinygrad_nn.origin import user_position

Function = Callable[..., Any]
Argnums = int | Sequence[int]


def _variable(x: Array) -> Node:
    """Give an argument a node of its own, linked to its past if that is being recorded."""
    if isinstance(x, Tensor) and x.requires_grad and mode.recording:
        node: Node = copy(x)._node
        node.value = node.parents[0].value  # a scalar stays a scalar
        return node
    value = to_array(x._value if isinstance(x, Tensor) else x, needs_float=True)
    is_scalar = isinstance(x, int | float | np.generic) and not isinstance(value, Recorder)
    return Node(value[()] if is_scalar else value, True, user_position())


def _as_output(y: Array) -> Tensor:
    if y is None:
        raise TypeError("the function to differentiate returned None; is a `return` missing?")
    return Tensor._of(as_tensor(y)._current())


class _Call:
    """One recorded call of a function, which can be pulled back any number of times."""

    def __init__(self, f: Function, xs: Sequence[Any], *others: Any) -> None:
        given = trees.leaves([xs, others])
        self.gives_tensors = mode.transforms > 0 or any(isinstance(x, Tensor) for x in given)
        self.xs = trees.apply(lambda _: None, tuple(xs))
        self.inputs = [_variable(x) for x in trees.leaves(xs)]
        mode.transforms += 1
        try:
            with recording(True):
                result = f(*trees.rebuild(self.xs, map(Tensor._of, self.inputs)))
                self.y = trees.apply(_as_output, result)
        finally:
            mode.transforms -= 1
        self.outputs = [y._node for y in trees.leaves(self.y)]
        self.keeps_graph = self.gives_tensors and mode.recording and self._is_needed(given)

    def _is_needed(self, given: list[Any]) -> bool:
        """Tell whether anything outside this call may want the gradient of our results."""
        if mode.transforms or any(isinstance(x, Tensor) and x.requires_grad for x in given):
            return True
        first, own = min((x.number for x in self.inputs), default=0), set(self.inputs)
        return any(
            node.requires_grad and (node.number < first or (node.op is None and node not in own))
            for result in ancestors(self.outputs, since=first)
            for node in (result, *result.parents)
        )

    def pull(self, seeds: Sequence[Array], *, create_graph: bool = False) -> list[Tensor]:
        create_graph = create_graph or self.keeps_graph
        return pull_back(self.outputs, seeds, self.inputs, create_graph=create_graph)

    def hand_back(self, tree: Any) -> Any:
        """Arrays in, arrays out."""
        if not self.gives_tensors:
            return trees.apply(lambda x: x.numpy() if x.shape else x.numpy()[()], tree)
        return trees.apply(lambda x: Tensor._of(x._node) if self.keeps_graph else x.detach(), tree)


def _call_on(f: Function, argnums: Argnums, args: Sequence[Any], options: dict[str, Any]) -> _Call:
    """Call `f`, with the arguments at `argnums` as the variables."""
    positions = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(-len(args) <= position < len(args) for position in positions):
        raise ValueError(f"argnums={argnums}, but the call has {len(args)} positional arguments")
    if len({position % len(args) for position in positions}) != len(positions):
        raise ValueError(f"argnums={argnums} names an argument twice")

    def of_variables(*xs: Any) -> Any:
        merged = list(args)
        for position, x in zip(positions, xs, strict=True):
            merged[position] = x
        return f(*merged, **options)

    return _Call(of_variables, [args[position] for position in positions], args, options)


def _per_argument(call: _Call, argnums: Argnums, leaves: Sequence[Any]) -> Any:
    tree = trees.rebuild(call.xs, leaves)
    return tree[0] if isinstance(argnums, int) else tree


def value_and_grad(f: Function, argnums: Argnums = 0) -> Function:
    """Make a function that returns both `f` and its gradient, as `scipy.optimize` likes.

    >>> tn.value_and_grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0]))
    (np.float64(5.0), array([2., 4.]))
    """

    def evaluate(*args: Any, **options: Any) -> Any:
        call = _call_on(f, argnums, args, options)
        check_scalar(call.y, "grad")
        slopes = call.pull([np.ones(call.y.shape)])
        return call.hand_back((call.y, _per_argument(call, argnums, slopes)))

    return evaluate


def grad(f: Function, argnums: Argnums = 0) -> Function:
    """Make the gradient of a scalar function, with respect to the arguments at `argnums`.

    An argument may be a number, an array, or lists, tuples and dicts of them.

    >>> tn.grad(tn.grad(lambda x: x**3))(2.0)
    np.float64(12.0)
    """
    both = value_and_grad(f, argnums)
    return lambda *args, **options: both(*args, **options)[1]


def vjp(f: Function, *xs: Any) -> tuple[Any, Function]:
    """Evaluate `f`, and get the function that pulls an output gradient back to the inputs.

    The pullback returns a tuple, with one gradient for each of `xs`.

    >>> y, pullback = tn.vjp(lambda x: x**2, np.array([1.0, 2.0]))
    >>> pullback(np.array([1.0, 10.0]))
    (array([ 2., 40.]),)
    """
    call = _Call(f, xs)

    def pullback(g: Any) -> Any:
        seeds = trees.matched(call.y, g)
        if mode.transforms or any(isinstance(seed, Tensor) for seed in seeds):
            return trees.rebuild(call.xs, call.pull(seeds, create_graph=mode.recording))
        return call.hand_back(trees.rebuild(call.xs, call.pull(seeds)))

    return call.hand_back(call.y), pullback


def _push_forward(call: _Call) -> Callable[[Sequence[Array]], list[Tensor]]:
    """Get forward mode from reverse: the pullback is u ↦ Jᵀu, so its own pullback is v ↦ Jv."""
    seeds = [Node(np.ones(y.value.shape, np.result_type(y.value, 1.0)), True) for y in call.outputs]
    pulled = pull_back(
        call.outputs, [*map(Tensor._of, seeds)], call.inputs, create_graph=True, warn=False
    )
    nodes = [g._node for g in pulled]
    return lambda vs: pull_back(nodes, vs, seeds, create_graph=call.keeps_graph, warn=False)


def jvp(f: Function, xs: Any, tangents: Any) -> tuple[Any, Any]:
    """Evaluate `f(*xs)`, and how fast it changes as `xs` move along `tangents`.

    >>> tn.jvp(lambda x, y: x * y, (2.0, 3.0), (1.0, 0.0))
    (np.float64(6.0), np.float64(3.0))
    """
    if not isinstance(xs, list | tuple):
        xs, tangents = (xs,), (tangents,)
    call = _Call(f, xs, tangents)
    directions = trees.matched(call.xs, tangents)
    for x, direction in zip(call.inputs, directions, strict=True):
        if np.shape(direction) != x.value.shape:
            raise ValueError(
                f"a tangent has shape {np.shape(direction)}, its input {x.value.shape}"
            )
    rates = _push_forward(call)(directions)
    result: tuple[Any, Any] = call.hand_back((call.y, trees.rebuild(call.y, rates)))
    return result


def _derivative_blocks(
    linear: Callable[[Sequence[Array]], list[Tensor]], sources: list[Node], targets: list[Node]
) -> list[list[Tensor]]:
    """Apply a linear map to every unit vector. Block [s][t] has shape s.shape + t.shape."""
    blocks: list[list[Tensor]] = []
    for source in sources:
        rows = []
        for element in np.ndindex(source.value.shape):
            units = [np.zeros(node.value.shape) for node in sources]
            units[sources.index(source)][element] = 1
            rows.append(linear(units))
        blocks.append([])
        for t, target in enumerate(targets):
            shape = source.value.shape + target.value.shape
            block = stack([row[t] for row in rows]) if rows else Tensor(np.zeros(0))
            blocks[-1].append(block.reshape(shape))
    return blocks


def _by_columns(call: _Call) -> list[list[Tensor]] | None:
    """Build a tall Jacobian, as in curve fitting, with one sweep for each input element."""
    xs, ys = call.inputs, call.outputs
    if sum(y.value.size for y in ys) <= 4 * sum(x.value.size for x in xs) + 4:
        return None
    try:
        columns = _derivative_blocks(_push_forward(call), xs, ys)
    except TypeError:  # a user's rule that works on plain arrays only
        return None
    if not all(all_finite(block._value) for column in columns for block in column):
        return None  # going by rows says where the NaN began

    def turned(block: Tensor, x: Node) -> Tensor:
        axes = range(x.value.ndim)
        return block.moveaxis(axes, range(-len(axes), 0)).astype(x.value.dtype, copy=False)

    return [[*map(turned, row, xs)] for row in zip(*columns, strict=True)]


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """Make the Jacobian of `f`, which has the output's shape followed by the input's.

    >>> tn.jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """

    def evaluate(*args: Any, **options: Any) -> Any:
        call = _call_on(f, argnums, args, options)
        blocks = _by_columns(call) or _derivative_blocks(call.pull, call.outputs, call.inputs)
        by_output = [_per_argument(call, argnums, row) for row in blocks]
        return call.hand_back(trees.rebuild(call.y, by_output))

    return evaluate


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """Make the matrix of second derivatives of `f`.

    >>> tn.hessian(lambda x: x[0] ** 2 * x[1])(np.array([2.0, 3.0]))
    array([[6., 4.],
           [4., 0.]])
    """
    return jacobian(jacobian(f, argnums), argnums)
