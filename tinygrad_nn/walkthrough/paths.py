"""A gradient is the sum, over every route from the loss, of the slopes multiplied along it."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from tinygrad_nn.graph.formulas import Formulas, display_name
from tinygrad_nn.graph.formulas.terms import DOTS, Term, symbol, word
from tinygrad_nn.graph.formulas.uses import Use
from tinygrad_nn.graph.snapshot import Entry
from tinygrad_nn.ops.op import Array
from tinygrad_nn.walkthrough.content import Content, Equation, Numbers, Section
from tinygrad_nn.walkthrough.document import Document

_MOST_ROUTES = 1000
_LONGEST = 8  # links that are written out in full


class Route(NamedTuple):
    """One way from the loss to a tensor, and what reaches the tensor along it."""

    uses: list[Use]
    contribution: Array

    @property
    def names(self) -> list[str]:
        """The names along the route, from the loss."""
        return [self.uses[0].user.name, *(use.entry.name for use in self.uses)]


class Paths(Document):
    """The routes to a tensor. Iterate for those listed; `rest` is what the others contribute."""

    def __init__(self, formulas: Formulas, target: Entry, limit: int) -> None:
        if not (isinstance(limit, int) and 1 <= limit <= _MOST_ROUTES):
            raise ValueError(f"limit must be from 1 to {_MOST_ROUTES:,} routes, not {limit!r}")
        self._formulas, self._target = formulas, target
        # Count the routes without walking them, since each branch can double their number.
        counts, self._distance = {target: 1}, {target: 0}
        self._onward: dict[Entry, list[Use]] = {}
        for entry in formulas.snapshot.entries[target.index :]:
            for use in formulas.uses(entry) if entry in counts else ():
                counts[use.user] = counts.get(use.user, 0) + counts[entry]
                distance = self._distance[entry] + 1
                self._distance[use.user] = min(distance, self._distance.get(use.user, distance))
                self._onward.setdefault(use.user, []).append(use)
        self.count = counts[formulas.output]
        """How many routes there are in all."""
        self._routes = sorted(islice(self._walk(), limit), key=lambda route: len(route.uses))
        listed = sum(route.contribution for route in self._routes)
        self.rest = target.grad - listed if self.count > limit else np.zeros_like(target.grad)

    def _walk(self) -> Iterator[Route]:
        """Go depth first, by the shortest way first. Routes share the work on a common start."""
        output, trail = self._formulas.output, list[Use]()
        stack = [(use, output.grad, 0) for use in self._choices(output)]
        while stack:
            use, incoming, depth = stack.pop()
            trail[depth:] = [use]
            g = use.send(incoming)
            if use.entry is self._target:
                yield Route(list(trail), np.array(g))
            else:
                stack += [(onward, g, depth + 1) for onward in self._choices(use.entry)]

    def _choices(self, entry: Entry) -> list[Use]:
        return sorted(self._onward[entry], key=lambda use: self._distance[use.entry])[::-1]

    def __len__(self) -> int:
        return len(self._routes)

    def __getitem__(self, position: int) -> Route:
        return self._routes[position]

    def __iter__(self) -> Iterator[Route]:
        return iter(self._routes)

    def _sections(self) -> list[Section]:
        name, rows = self._formulas.gradient_symbol(self._target), list[tuple[str, Content]]()
        for n, route in enumerate(self._routes, 1):
            stops = [symbol(route.uses[0].user), *(symbol(use.entry) for use in route.uses)]
            stops = stops if len(stops) <= _LONGEST + 1 else [*stops[:3], DOTS, *stops[-3:]]
            remark = f"{len(route.uses):,} ops" if DOTS in stops else _which_operands(route)
            rows.append((f"route {n}", Equation([Term("infix", tuple(stops), "→")], remark)))
            rows.append(("", _slopes(route) or Numbers(word("contribution"), route.contribution)))
        if self.count > len(self):
            others = f"from the other routes ({_amount(self.count - len(self))})"
            rows.append(("rest", Numbers(word("contribution"), self.rest, others)))
        rows.append(("sum", Numbers(name, self._target.grad)))
        routes = "1 route" if self.count == 1 else f"{_amount(self.count)} routes"
        title = [routes, " from ", symbol(self._formulas.output), " to ", symbol(self._target)]
        return [Section(title, rows)]  # type: ignore[arg-type]


def _amount(count: int) -> str:
    return f"{count:,}" if count < 10**15 else f"about 1e{round(math.log10(count))}"


def _which_operands(route: Route) -> str:
    """Tell apart the routes through an op that takes one tensor twice, as x · x does."""
    twice = (use for use in route.uses if use.user.inputs.count(use.entry) > 1)
    return ", ".join(f"by operand {use.position + 1} of {display_name(use.user)}" for use in twice)


def _slopes(route: Route) -> Equation | None:
    """Write a short route through scalars as the product of its slopes."""
    if len(route.uses) > _LONGEST or any(use.user.shape or use.entry.shape for use in route.uses):
        return None
    names = [Term("gradient", (symbol(use.user), symbol(use.entry))) for use in route.uses]
    slopes = [
        Term("value", value=float(use.send(np.ones_like(use.user.grad)))) for use in route.uses
    ]
    products = [
        Term("multiply", tuple(names)),
        *[Term("multiply", tuple(slopes))] * (len(slopes) > 1),
    ]
    return Equation([*products, Term("value", value=float(route.contribution))])
