"""Work one element of a gradient through, by following it back through the traced rule."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from tinygrad_nn.graph.formulas import Formulas
from tinygrad_nn.graph.formulas.notation import write
from tinygrad_nn.graph.formulas.terms import (
    DOTS,
    ONE,
    ZERO,
    Shape,
    Term,
    number,
    symbol,
    total,
    word,
)
from tinygrad_nn.graph.formulas.tidy import tidy
from tinygrad_nn.graph.formulas.uses import Use, settled
from tinygrad_nn.graph.snapshot import Entry
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.products import matmul
from tinygrad_nn.tracing.program import Instruction, Variable, example_of

_LARGEST = 256  # elements in any array of the rule
_MOST_TERMS = 5  # in a sum that is written in full
_LONGEST = 120  # in symbols

_Item = TypeVar("_Item")
Leaf = Callable[[Term, Shape, float], Term]
"""Writes one element of a tensor, given the tensor's term, the element's index and its value."""


def by_name(tensor: Term, index: Shape, value: float) -> Term:
    """Write an element as W[0, 2]."""
    if tensor.head == "number" or not index:
        return tensor.shaped(())
    if tensor.head == "gradient":
        return Term("gradient", (tensor.args[0], by_name(tensor.args[1], index, value)))
    return Term("element", (tensor, word(", ".join(map(str, index)))))


def by_value(tensor: Term, index: Shape, value: float) -> Term:
    """Write an element as its number."""
    return (
        tensor.shaped(())
        if tensor.head == "number"
        else Term("value", (), tensor.head, value=value)
    )


def work_through(formulas: Formulas, entry: Entry) -> list[Term]:
    """List the sides of an equation for the largest element, or none if it would not be clear."""
    uses = formulas.uses(entry)
    if not 0 < np.size(entry.grad) <= _LARGEST or not 0 < len(uses) <= _MOST_TERMS:
        return []
    index = tuple(map(int, np.unravel_index(np.argmax(np.abs(entry.grad)), entry.shape)))
    try:
        named, substituted = (
            total([tidy(_Element(formulas, use, leaf).of_part(index)) for use in uses])
            for leaf in (by_name, by_value)
        )
    except _Unclear:
        return []
    name, value = formulas.gradient_symbol(entry), float(entry.grad[index])
    sides = [by_name(name, index, value), *[named] * bool(index), substituted]
    return [*sides, by_value(name, index, value)] if substituted.size <= _LONGEST else []


class _Unclear(Exception):
    """The rule is too large, or too opaque, to follow by hand."""


def _added(items: Sequence[_Item], term_of: Callable[[_Item], Term]) -> Term:
    if len(items) > _MOST_TERMS:
        return total([term_of(items[0]), term_of(items[1]), DOTS, term_of(items[-1])])
    return total([*map(term_of, items)]) if items else ZERO


def _broadcast_from(shape: Shape, index: Shape) -> Shape:
    return tuple(
        i if n > 1 else 0 for i, n in zip(index[len(index) - len(shape) :], shape, strict=True)
    )


class _Element:
    """Writes single elements of the values in one rule."""

    def __init__(self, formulas: Formulas, use: Use, leaf: Leaf) -> None:
        user, trace = use.user, use.trace
        terms = use.terms(formulas.incoming(user), symbol(user), [*map(symbol, user.inputs)])
        if trace is None or terms is None or any(math.prod(x.shape) > _LARGEST for x in terms):
            raise _Unclear
        self.formulas, self.use, self.leaf, self.terms = formulas, use, leaf, terms
        self.result = trace.result
        self.steps = {step.result: step for step in trace.program.instructions}
        self.budget = 10 * _LONGEST

    def of_part(self, index: Shape) -> Term:
        """Write an element of the use's part, which sums over wherever broadcasting put it."""
        found, own = self.use.rule_shape, self.use.entry.shape
        if len(found) < len(own):
            raise _Unclear
        places = [place for place in np.ndindex(found) if _broadcast_from(own, place) == index]
        return _added(places, lambda place: self.at(self.result, place))

    def at(self, x: Any, index: Shape) -> Term:
        value = float(np.asarray(example_of(x))[index])
        self.budget -= 1
        if self.budget < 0:
            raise _Unclear
        if not isinstance(x, Variable) or self.terms[x] == ONE:  # such as a count of ties
            return number(value)
        step = self.steps.get(x)
        if step and step.op.elementwise:
            shapes = [np.shape(example_of(operand)) for operand in step.operands]
            operands = [*map(self.at, step.operands, (_broadcast_from(s, index) for s in shapes))]
            return settled(step, operands) or write(step.op, operands, step.settings, ())
        if step and step.op is matmul:
            return self._row_times_column(step, index)
        if step and (weights := _weights(step, index)) is not None:
            return _added(weights, lambda item: self._weighted(step.operands[0], *item))
        tensor = self.formulas.with_probabilities(tidy(self.terms[x]))
        if x is self.result and not tensor.is_symbol and tensor.head != "number":
            raise _Unclear
        return self.leaf(tensor, index, value)

    def _weighted(self, x: Any, index: Shape, weight: float) -> Term:
        element = self.at(x, index)
        return element if weight == 1 else Term("multiply", (element, Term("value", value=weight)))

    def _row_times_column(self, step: Instruction, index: Shape) -> Term:
        a, b = step.operands
        left, right = (np.shape(example_of(x)) for x in step.operands)
        rest = list(index)
        column = [rest.pop()] if len(right) > 1 else []
        row = [rest.pop()] if len(left) > 1 else []

        def product(k: int) -> Term:
            in_a = (*_broadcast_from(left[:-2], tuple(rest)), *row, k)
            in_b = (*_broadcast_from(right[:-2], tuple(rest)), k, *column)
            return Term("multiply", (self.at(a, in_a), self.at(b, in_b)))

        return _added(range(left[-1]), product)


def _weights(step: Instruction, index: Shape) -> list[tuple[Shape, float]] | None:
    """If an op is linear in its first operand, as moving and summing are, find what it adds up."""
    x, *others = (np.asarray(example_of(operand)) for operand in step.operands)
    if x.dtype.kind != "f":
        return None

    def output(probe: Array) -> float:
        return float(np.asarray(step.op(probe, *others, **step.settings))[index])

    try:
        weights = np.array([output(unit.reshape(x.shape)) for unit in np.eye(x.size)])
        mixed = np.cos(np.arange(1.0, x.size + 1))
        probes = (mixed, -mixed)
        if not all(np.isclose(output(p.reshape(x.shape)), p @ weights) for p in probes):
            return None
    except ValueError:  # such as a singular matrix
        return None
    pairs = zip(np.ndindex(x.shape), weights.tolist(), strict=True)
    return list(itertools.compress(pairs, weights))
