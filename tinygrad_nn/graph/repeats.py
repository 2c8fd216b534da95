"""Find the loops and module calls in a computation, from the order in which its ops ran.

A loop leaves no trace in a graph but this: the same few ops, over and over. So each op gets a
token, and wherever a stretch of tokens repeats back to back, it becomes one item.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal, NamedTuple

import numpy as np

from tinygrad_nn.engine.mode import Scope
from tinygrad_nn.graph.snapshot import Entry
from tinygrad_nn.ops.op import Array
from tinygrad_nn.origin import Position

_LONGEST_BODY = 300


@dataclass(eq=False, slots=True)
class Item:
    """An op, a call of a module, or a loop. Items with equal tokens have the same structure."""

    kind: Literal["op", "closed call", "open call", "loop"]
    token: int
    entries: Sequence[Entry] = ()  # of an op or a closed call
    passes: list[list["Item"]] = field(default_factory=list)  # an open call has one
    scope: Scope | None = None
    size: int = 1  # in ops, counting a loop's body once


class Run(NamedTuple):
    """A stretch of `period` items from `start`, which comes `passes` times in a row."""

    start: int
    period: int
    passes: int


@dataclass
class Folder:
    """One way to arrange the results of a graph as items."""

    scopes: dict[Entry, list[Scope]]
    depth: int  # of the modules to open
    least_saving: int | None  # a loop is folded if that hides this many ops; None: never
    by_position: bool = True  # whether ops match only if the same code made them
    _tokens: dict[Hashable, int] = field(default_factory=dict)
    _spans: dict[int, Sequence[Hashable]] = field(default_factory=dict)

    def arrange(self, results: Sequence[Entry], level: int = 0) -> list[Item]:
        """Arrange results that all lie within the same `level` module calls."""

        def call_of(entry: Entry) -> int | None:
            scopes = self.scopes[entry]
            return id(scopes[level]) if level < len(scopes) else None

        items: list[Item] = []
        for call, group in groupby(results, call_of):
            entries = list(group)
            # A frame around a lone activation would say nothing that its card does not.
            if call is None or (len(entries) == 1 and len(entries[0].inputs) == 1):
                items += map(self._op, entries)
            else:
                items.append(self._call(entries, level))
        return self._fold(items)

    def _token(self, *key: Hashable) -> int:
        return self._tokens.setdefault(key, len(self._tokens))

    def _op(self, entry: Entry) -> Item:
        position = entry.node.position if self.by_position else None
        return Item("op", self._token(entry.op, position and self._place(position)), (entry,))

    def _place(self, position: Position) -> Hashable:
        """Find the span in the source. The offset will not do: it shifts once code runs hot."""
        code, offset = position
        if id(code) not in self._spans:  # by id, since hashing a code object is slow
            self._spans[id(code)] = list(code.co_positions())
        return id(code), self._spans[id(code)][offset // 2]

    def _call(self, entries: list[Entry], level: int) -> Item:
        scope = self.scopes[entries[0]][level]
        if level >= self.depth:
            token = self._token("closed", scope.kind, frozenset(entry.op for entry in entries))
            return Item("closed call", token, entries, scope=scope, size=len(entries))
        body = self.arrange(entries, level + 1)
        token = self._token(scope.kind, *(item.token for item in body))
        return Item("open call", token, passes=[body], scope=scope, size=_size(body))

    def _fold(self, items: list[Item]) -> list[Item]:
        """Fold the shortest bodies first, so that an outer loop sees its inner ones as items."""
        while self.least_saving and (runs := _shortest_runs(items, self.least_saving)):
            folded, done = [], 0
            for start, period, count in runs:
                end = start + period * count
                passes = [items[i : i + period] for i in range(start, end, period)]
                token = self._token("loop", *(item.token for item in passes[0]))
                folded += [
                    *items[done:start],
                    Item("loop", token, passes=passes, size=_size(passes[0])),
                ]
                done = end
            items = folded + items[done:]
        return items


def _size(items: list[Item]) -> int:
    return sum(item.size for item in items)


def _shortest_runs(items: list[Item], least_saving: int) -> list[Run]:
    if len(items) < 2:
        return []
    tokens = np.array([item.token for item in items])
    ops_before = np.cumsum([0, *(item.size for item in items)])
    for period in range(1, min(len(items) // 2, _LONGEST_BODY) + 1):
        if runs := list(_runs(tokens, ops_before, period, least_saving)):
            return runs
    return []


def _runs(tokens: Array, ops_before: Array, period: int, least_saving: int) -> Iterator[Run]:
    """Find each stretch that repeats with this period, and is worth folding."""
    same = np.concatenate([[False], tokens[period:] == tokens[:-period], [False]])
    starts, stops = np.flatnonzero(same[1:] != same[:-1]).reshape(-1, 2).T
    worth_it = (stops - starts >= period) & (ops_before[stops] - ops_before[starts] >= least_saving)
    done = 0
    for first, stop in zip(starts[worth_it].tolist(), stops[worth_it].tolist(), strict=True):
        start = max(first, done)  # it may overlap the run before
        count = (stop - start) // period + 1
        if count > 1:
            yield Run(start, period, count)
            done = start + count * period
