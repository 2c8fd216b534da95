"""Tidy a traced rule as a person would: no factors of 1, no terms of 0, signs and numbers first."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace

from tinygrad_nn.graph.formulas.terms import ONE, ZERO, Shape, Term, negate, number


def tidy(term: Term) -> Term:
    """Simplify a term without changing its value."""
    if term.is_symbol or term.head == "number" or not term.args:
        return term
    term = replace(term, args=tuple(map(tidy, term.args)))
    first, last = term.args[0], term.args[-1]
    match term.head:
        case "multiply" | "divide" | "negate" | "matmul":
            return _Product().times(term).term(term.shape)
        case "add":
            return _tidy_sum(term)
        case "power" if last.head == "number" and last.value in (0, 1):
            return first if last.value else ONE
        case "power" if last.head == "number" and last.value == 0.5:
            return Term("root", (first,), shape=term.shape)
        case "transpose" if first.head == "transpose":
            return first.args[0]
        case "call" if term.label == "exp" and (last.head, last.label) == ("call", "log_softmax"):
            return replace(last, label="softmax")
    return term


def _tidy_sum(term: Term) -> Term:
    parts = [x for arg in term.args for x in (arg.args if arg.head == "add" else [arg])]
    if all(x.head == "number" for x in parts):
        return number(sum(x.value for x in parts))
    parts = [x for x in parts if not (x.head == "number" and x.value == 0)]
    return parts[0] if len(parts) == 1 else replace(term, args=tuple(parts))


@dataclass
class _Product:
    """A sign, and the factors above and below the line."""

    negative: bool = False
    above: list[Term] = field(default_factory=list)
    below: list[Term] = field(default_factory=list)

    def times(self, x: Term, *, inverted: bool = False) -> "_Product":
        side = self.below if inverted else self.above
        if x.head == "negate" or (x.head == "number" and x.value < 0):
            self.negative = not self.negative
            positive = x.args[0] if x.head == "negate" else replace(x, value=-x.value)
            self.times(positive, inverted=inverted)
        elif x.head == "number" and x.args:
            side += x.args
        elif x.head in ("multiply", "divide"):
            for i, factor in enumerate(x.args):
                self.times(factor, inverted=inverted != (x.head == "divide" and i == 1))
        elif x.head == "matmul":
            # A sign on either factor belongs to the whole product.
            self.negative ^= sum(factor.head == "negate" for factor in x.args) % 2 == 1
            bare = [factor.args[0] if factor.head == "negate" else factor for factor in x.args]
            kept = tuple(factor for factor in bare if factor != ONE) or (ONE,)
            side.append(replace(x, args=kept) if len(kept) > 1 else kept[0])
        elif x.head == "number" and x.value == 0.5:
            self.times(number(2), inverted=not inverted)
        else:
            side.append(x)
        return self

    def term(self, shape: Shape) -> Term:
        # Only what cancels outright is cancelled, so that 2 (Y − T) / 12 still shows its n.
        tops, bottoms = (
            Counter(x.value for x in side if x.head == "number" and x.value != 1)
            for side in (self.above, self.below)
        )
        top, bottom = _multiplied(tops - bottoms), _multiplied(bottoms - tops)
        above, below = ([x for x in xs if x.head != "number"] for xs in (self.above, self.below))
        if top.value == 0 and bottom.value:
            return ZERO
        if bottom.value not in (0, 1) and top.value % bottom.value == 0:
            top, bottom = number(top.value / bottom.value), ONE
        result = _joined(top, above, shape)
        if bottom.value != 1 or below:
            result = Term("divide", (result, _joined(bottom, below, shape)), shape=shape)
        if self.negative and result.head == "number":
            return replace(top, value=-top.value)
        return negate(result) if self.negative else result


def _multiplied(counts: Counter[float]) -> Term:
    factors = [*counts.elements()]
    return Term(
        "number", tuple(map(number, factors)) * (len(factors) > 1), value=math.prod(factors)
    )


def _joined(coefficient: Term, factors: list[Term], shape: Shape) -> Term:
    if coefficient.value != 1 or not factors:
        # The chain rule reads as the incoming gradient times a slope: ∂L/∂y · 2x.
        place = int(
            len(factors) > 1
            and "gradient" in (factors[0].head, factors[0].label)
            and factors[0].head != "name"
        )
        factors = [*factors[:place], coefficient, *factors[place:]]
    shape = shape if any(factor.shape for factor in factors) else ()
    return factors[0] if len(factors) == 1 else Term("multiply", tuple(factors), shape=shape)
