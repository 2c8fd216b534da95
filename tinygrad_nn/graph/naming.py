"""Work out what the user calls each node."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from tinygrad_nn.engine.mode import Scope
from tinygrad_nn.engine.node import Node
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.graph.operands import operand_names
from tinygrad_nn.nn.module import Module
from tinygrad_nn.origin import assigned_name
from tinygrad_nn.origin.variables import live_variables

Variables = Iterable[tuple[str, Any]]

_MOST_MEMBERS = 100  # of a list or dict that is searched for names


def find_names(order: Sequence[Node]) -> dict[Node, str]:
    """Name the nodes that have a name. Several may share one, as `h` does in a loop.

    In order of preference: an explicit name, a parameter's path in its model, the variable
    that the result was assigned to, a variable that holds it now, a layer's suggestion, its
    place in a list, and the variable that it was read from.
    """
    variables = list(live_variables())
    held, listed = _by_identity(variables), _by_identity(_list_members(variables))
    held = _by_identity(_dict_members(variables)) | held
    models = [value for _, value in variables if isinstance(value, Module)]
    paths = _parameter_paths(called_modules(order), models, held)
    assigned, read = dict(_assigned(order)), dict(_read_from(order))
    # A helper that makes several tensors gives each the same local name.
    uses = Counter(assigned.values())
    collections = {name for name, value in variables if isinstance(value, tuple | list | dict)}
    names = {}
    for node in order:
        owner = node.owner and node.owner()
        key = id(node if owner is None else owner)
        variable, holder = assigned.get(node), held.get(id(node)) or held.get(key)
        if variable in collections and (node.hint or key in listed):
            variable = None  # the call returned several tensors
        if holder and (not variable or uses[variable] > 1):
            variable = holder
        name = node.name or paths.get(key) or variable or node.hint
        if not name and (node.op is None or node in assigned):
            name = listed.get(key) or read.get(node)
        if name:
            names[node] = name
    return names


def _assigned(order: Sequence[Node]) -> Iterator[tuple[Node, str]]:
    placed = (node for node in order if node.position and not (node.op is None and node.hint))
    for position, group in groupby(placed, key=lambda node: node.position):
        if position and (name := assigned_name(position)):
            yield from ((node, name) for node in _results_of_calls(list(group)))


def _results_of_calls(run: list[Node]) -> list[Node]:
    """One call may make many nodes, of which the last is its result. A loop repeats the call."""
    if run[-1].op is None:
        return run
    # The modules that this call entered were entered from the same place.
    calls = [next((s for s in scopes_of(n) if s.position == n.position), None) for n in run]
    if calls[0] and calls[-1]:
        ends = zip(run, calls, [*calls[1:], None], strict=True)
        return [node for node, call, following in ends if call is not following]
    period = _period([node.op for node in run])
    return run[period - 1 :: period]


def _period(items: list[object]) -> int:
    lengths = (n for n in range(1, min(len(items), 32)) if len(items) % n == 0)
    return next((n for n in lengths if items[n:] == items[:-n]), len(items))


def _read_from(order: Sequence[Node]) -> Iterator[tuple[Node, str]]:
    for node in reversed(order):  # so that in a dict, a leaf's first use wins
        if node.position and len(node.parents) == 2 and not all(p.op for p in node.parents):
            code, offset = node.position
            names = operand_names(code).get(offset, ())
            pairs = zip(node.parents, names, strict=False)
            yield from ((parent, name) for parent, name in pairs if name and parent.op is None)


def _dict_members(variables: Variables) -> Iterator[tuple[str, Any]]:
    for _, value in variables:
        if type(value) is dict and len(value) <= _MOST_MEMBERS:
            yield from ((key, item) for key, item in value.items() if isinstance(key, str))


def _list_members(variables: Variables) -> Iterator[tuple[str, Any]]:
    for name, value in variables:
        if type(value) in (list, tuple) and len(value) <= _MOST_MEMBERS:
            yield from ((f"{name}[{n}]", item) for n, item in enumerate(value))


def _by_identity(variables: Variables) -> dict[int, str]:
    """Give the first name for each object, and for each Tensor's node, by its id."""
    names: dict[int, str] = {}
    for name, value in variables:
        names.setdefault(id(value), name)
        if isinstance(value, Tensor):
            names.setdefault(id(value._node), name)
    return names


def scopes_of(node: Node, limit: int | None = None) -> list[Scope]:
    """List the module calls that a node was made in, outermost first, up to `limit`."""
    scopes, scope = [], node.scope
    while scope is not None:
        scopes.append(scope)
        scope = scope.outer
    return scopes[::-1][:limit]


def called_modules(order: Sequence[Node]) -> list[Module]:
    """List the outermost modules that made any of the nodes."""
    outermost = (scopes_of(node)[0].module() for node in order if node.scope)
    return list({id(module): module for module in outermost if module is not None}.values())


def _parameter_paths(
    called: list[Module], others: list[Module], held: dict[int, str]
) -> dict[int, str]:
    """Find each parameter's path in the largest model that has it.

    Where several models took part, as an encoder and a decoder do, a path starts with the model.
    """
    homes: dict[int, tuple[Module, str]] = {}
    states = [(model, model._state()) for model in [*others, *called]]
    for model, state in sorted(states, key=lambda pair: len(pair[1])):
        homes |= {id(tensor): (model, path) for path, tensor in state.items()}
    used = {id(homes[id(x)][0]) for _, state in states[len(others) :] for x in state.values()}
    return {
        key: f"{held[id(model)]}.{path}" if len(used) > 1 and id(model) in held else path
        for key, (model, path) in homes.items()
    }
