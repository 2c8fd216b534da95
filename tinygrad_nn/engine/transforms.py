"""Derivatives of functions: `grad` and its kin, all built on the one backward sweep.

Each call gives the function's arguments nodes of their own, and sweeps back only as far as
those. So nested calls cannot confuse their variables, and `.grad` is never touched.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tinygrad_nn.engine import nonfinite, trees
from tinygrad_nn.engine.convert import like, to_array
from tinygrad_nn.engine.hooks import run_hooks
from tinygrad_nn.engine.mode import mode, recording
from tinygrad_nn.engine.node import Node, ancestors
from tinygrad_nn.engine.sweep import Gradients, sweep, value_of
from tinygrad_nn.engine.tensor import Tensor, as_tensor
from tinygrad_nn.ops.elementwise import add
from tinygrad_nn.ops.op import Array, Recorder
from tinygrad_nn.ops.probing import quiet
from tinygrad_nn.ops.shape import copy, stack
from tinygrad_nn.origin import user_position

Function = Callable[..., Any]
Argnums = int | Sequence[int]


def _as_operand(node: Node) -> Array:
    """Show a rule the recorded value as a Tensor, so that the rule's own ops are recorded."""
    return (
        node.value
        if isinstance(node.value, int | float) and not node.requires_grad
        else Tensor._of(node)
    )


def pull_back(
    outputs: Sequence[Node],
    seeds: Sequence[Array],
    inputs: Sequence[Node],
    *,
    create_graph: bool,
    warn: bool = True,
) -> list[Tensor]:
    """Sweep from the outputs to the inputs. An input that has no effect gets zeros."""
    order = ancestors(outputs, since=min((node.number for node in inputs), default=0))
    wanted = set(inputs)
    for node in order:
        if node.requires_grad and not wanted.isdisjoint(node.parents):
            wanted.add(node)

    start: Gradients = {}
    with recording(create_graph):
        for output, given in zip(outputs, seeds, strict=True):
            if output in wanted:
                seed = _seed(output, given, create_graph)
                start[output] = start[output] + seed if output in start else seed
        read = _as_operand if create_graph else value_of
        order = [node for node in order if node in wanted]
        found = quiet().run(sweep, order, start, read, wanted, run_hooks)

    values = {node: g._value if isinstance(g, Tensor) else g for node, g in found.items()}
    for output in outputs if warn else ():
        nonfinite.warn_if_any(output, [node for node in inputs if node in found], values)
    results = [found.get(node) for node in inputs]
    return [
        Tensor._of(g._current() if isinstance(g, Tensor) else Node(_or_zeros(g, node)))
        for g, node in zip(results, inputs, strict=True)
    ]


def _or_zeros(g: Array, node: Node) -> Array:
    return np.zeros(node.value.shape, node.value.dtype) if g is None else g


def _seed(output: Node, given: Array, create_graph: bool) -> Array:
    if create_graph and isinstance(given, Tensor) and given.shape == output.value.shape:
        return given.astype(output.value.dtype, copy=False)
    value = like(output.value, given._value if isinstance(given, Tensor) else given, "the vector")
    return Tensor._of(Node(value)) if create_graph else value


def gradients(y: Tensor, xs: Tensor | Sequence[Tensor], create_graph: bool = False) -> list[Tensor]:
    """Differentiate the scalar `y` with respect to each of `xs`, leaving `.grad` alone.

    With `create_graph`, the results can be differentiated again.

    >>> x = tn.Tensor(2.0, requires_grad=True)
    >>> (slope,) = tn.gradients(x**3, [x], create_graph=True)
    >>> (curvature,) = tn.gradients(slope, [x])
    >>> slope.item(), curvature.item()
    (12.0, 12.0)
    """
    tensors = [xs] if isinstance(xs, Tensor) else list(xs)
    if not all(isinstance(x, Tensor) and x.requires_grad for x in tensors):
        raise ValueError("gradients needs Tensors with requires_grad=True to differentiate by")
    if not isinstance(y, Tensor):
        raise TypeError(f"gradients needs a Tensor to differentiate, not {type(y).__name__}")
    _check_scalar(y, "gradients")
    if y._node.under_no_grad:
        raise RuntimeError("gradients cannot differentiate a result computed under no_grad")

    # A leaf may have changed since the forward pass, which recorded its earlier nodes.
    versions: dict[Any, list[Node]] = {x: [x._node] for x in tensors}
    for node in ancestors([y._node]) if any(x.is_leaf for x in tensors) else ():
        if node.owner and (x := node.owner()) in versions and node not in versions[x]:
            versions[x].append(node)
    inputs = [node for nodes in versions.values() for node in nodes]
    found = pull_back([y._node], [np.ones(y.shape)], inputs, create_graph=create_graph)
    by_node = dict(zip(inputs, found, strict=True))
    with recording(create_graph):
        return [functools.reduce(add, [by_node[node] for node in versions[x]]) for x in tensors]


def _check_scalar(y: Any, caller: str) -> None:
    if not isinstance(y, Tensor) or y.size != 1:
        found = f"shape {y.shape}" if isinstance(y, Tensor) else f"a {type(y).__name__}"
        raise ValueError(
            f"{caller} needs a scalar result, but got {found}. Reduce it with .sum() or .mean(), "
            "or use tn.jacobian."
        )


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
        self.keeps_graph = self.gives_tensors and mode.recording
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
        _check_scalar(call.y, "grad")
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


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """Make the Jacobian of `f`, which has the output's shape followed by the input's.

    >>> tn.jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """

    def evaluate(*args: Any, **options: Any) -> Any:
        call = _call_on(f, argnums, args, options)
        xs, ys = call.inputs, call.outputs
        blocks = _derivative_blocks(call.pull, ys, xs)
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
