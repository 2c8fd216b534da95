"""Work out what the user calls each node."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from tinygrad_nn.engine.mode import Scope
from tinygrad_nn.engine.node import Node
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.nn.module import Module
from tinygrad_nn.origin import assigned_name
from tinygrad_nn.origin.variables import live_variables


def find_names(order: Sequence[Node]) -> dict[Node, str]:
    """Name the nodes that have a name. Several may share one, as `h` does in a loop.

    In order of preference: an explicit name, a parameter's path in its model, the variable
    that the result was assigned to, a variable that holds it now, and a layer's suggestion.
    """
    assigned, (held, modules) = dict(_assigned(order)), _held_by_callers()
    paths = _parameter_paths([*called_modules(order), *modules])
    uses = Counter(assigned.values())
    names = {}
    for node in order:
        owner = id(node.owner()) if node.owner else None
        variable, holder = assigned.get(node), held.get(id(node)) or held.get(owner)
        # A helper that makes several tensors gives each the same local name.
        variable = holder if holder and (not variable or uses[variable] > 1) else variable
        if name := node.name or paths.get(owner) or variable or node.hint:
            names[node] = name
    return names


def _assigned(order: Sequence[Node]) -> Iterator[tuple[Node, str]]:
    placed = (node for node in order if node.position and not (node.op is None and node.hint))
    for position, group in groupby(placed, key=lambda node: node.position):
        if position and (name := assigned_name(position)):
            # One call may make many nodes, of which the last is its result. A loop repeats them.
            run = list(group)
            period = (
                _period([node.op for node in run]) if run[0].scope is run[-1].scope else len(run)
            )
            yield from ((node, name) for node in run[period - 1 :: period])


def _period(items: list[object]) -> int:
    lengths = (n for n in range(1, min(len(items), 32)) if len(items) % n == 0)
    return next((n for n in lengths if items[n:] == items[:-n]), len(items))


def _held_by_callers() -> tuple[dict[int | None, str], list[Module]]:
    """Find the callers' variables by the id of what they hold, and the models among them."""
    held: dict[int | None, str] = {}
    modules = []
    for name, value in live_variables():
        if isinstance(value, Module):
            modules.append(value)
        members = value.items() if type(value) is dict and len(value) <= 100 else ()
        for label, item in [(name, value), *members]:
            if isinstance(label, str) and item is not None:
                held.setdefault(id(item), label)
                if isinstance(item, Tensor):
                    held.setdefault(id(item._node), label)
    return held, modules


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


def _parameter_paths(modules: Sequence[Module]) -> dict[int | None, str]:
    """Find each parameter's path in the largest model that has it."""
    states = sorted((module._state() for module in modules), key=len)
    return {id(tensor): path for state in states for path, tensor in state.items()}
