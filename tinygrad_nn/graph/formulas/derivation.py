"""The formulas of a snapshot. Each is worked out when it is asked for."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from tinygrad_nn.engine.node import Node
from tinygrad_nn.graph.formulas.notation import write
from tinygrad_nn.graph.formulas.terms import DOTS, ONE, Shape, Term, call, reduction, symbol, total
from tinygrad_nn.graph.formulas.text import TEXT
from tinygrad_nn.graph.formulas.tidy import tidy
from tinygrad_nn.graph.formulas.uses import Use, sends_gradient
from tinygrad_nn.graph.snapshot import Entry, Snapshot
from tinygrad_nn.ops.shape import ASTYPE, RESHAPE

MOST_USES = 4
"""Of more uses than this, only the first two and the last are written out."""

_DEEPEST = 6  # how many unnamed results in a row are put back into the formula that uses them
_MOST_INPUTS = 3  # of an op whose operands are put back, since a stack may have thousands
_LONGEST = 24  # in symbols


def display_name(entry: Entry) -> str:
    """Give an entry's name as it is shown: h₁ for the first of several, and else as typed."""
    return TEXT.render(symbol(entry))


def as_given(entry: Entry) -> Entry:
    """Look past the changes of type and of axes of length 1 that line a target up with a loss."""
    while entry.op in (RESHAPE, ASTYPE) and not entry.given_name and entry.grad is None:
        if np.squeeze(entry.value).shape != np.squeeze(entry.inputs[0].value).shape:
            break
        entry = entry.inputs[0]
    return entry


def shown(uses: list[Use]) -> list[Use]:
    """Choose the uses to write out."""
    return uses if len(uses) <= MOST_USES else [*uses[:2], uses[-1]]


def with_dots(terms: list[Term], count: int) -> Term:
    """Add up the terms that were `shown` out of `count`."""
    return total(terms if len(terms) == count else [*terms[:-1], DOTS, terms[-1]])


class Formulas:
    """The forward line and the gradient formula of each entry.

    `depth` says how many unnamed results in a row to replace by their own formulas, so that
    a formula is in the user's names: Z = X · W + b rather than Z = t₁ + b.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.output = snapshot.outputs[0]
        self._uses: dict[Entry, list[Use]] = {}
        self._operands: dict[Entry, dict[Entry, list[Use]]] = {}

    @cached_property
    def _names(self) -> set[str]:
        return {entry.name for entry in self.snapshot.entries}

    @cached_property
    def _unnamed(self) -> set[str]:
        return {x.name for x in self.snapshot.entries if x.inputs and not x.given_name}

    def _free_name(self, *wishes: str) -> str:
        return next((name for name in wishes if name not in self._names), f"{wishes[0]}′")

    @cached_property
    def loss(self) -> Term:
        """The name of what is differentiated. An output of several elements is not it."""
        if math.prod(self.output.shape) == 1:
            return symbol(self.output)
        return Term("name", label=self._free_name("L", "J"))

    def uses(self, entry: Entry) -> list[Use]:
        """List the uses that send the entry a gradient, in the order of the forward pass."""
        if entry not in self._uses:
            users = (self.snapshot.entries[index] for index in entry.users)
            self._uses[entry] = [use for x in users for use in self._uses_by(x).get(entry, ())]
        return self._uses[entry]

    def _uses_by(self, user: Entry) -> dict[Entry, list[Use]]:
        # Go through an op's inputs once, since a stack may have thousands.
        if user not in self._operands:
            found = self._operands[user] = {}
            values = [x.value for x in user.inputs]
            # The graph's own node lets go of its parents as training goes on.
            node = Node(user.value, op=user.op, parents=[x.node for x in user.inputs])
            for position, x in enumerate(user.inputs):
                if sends_gradient(user, position):
                    found.setdefault(x, []).append(Use(user, position, node, values))
        return self._operands[user]

    # Forward

    def forward(self, entry: Entry, depth: int = 0) -> Term:
        """Write what an entry was computed from."""
        if entry.op is None:
            return symbol(entry)
        operands = [self._operand(x, depth) for x in entry.inputs]
        settings = {"shape": entry.shape} if entry.op is RESHAPE else entry.node.settings  # no −1
        return write(entry.op, operands, settings, entry.shape)

    @staticmethod
    def is_temporary(entry: Entry) -> bool:
        """Tell whether an entry is just a part of a larger expression in the user's code."""
        unnamed = not entry.given_name and symbol(entry).head == "subscript"
        return unnamed and entry.op is not None and len(entry.users) == 1

    def _operand(self, entry: Entry, depth: int) -> Term:
        if depth and (source := as_given(entry)) is not entry:
            return symbol(source).shaped(entry.shape)
        if depth and self.is_temporary(entry) and len(entry.inputs) <= _MOST_INPUTS:
            return self.forward(entry, depth - 1)
        return symbol(entry)

    def _in_own_names(self, formula: Callable[[Entry, int], Term], entry: Entry) -> Term:
        """Replace the unnamed results in a formula, if that gets rid of all and stays short."""
        if not self.is_temporary(entry):
            term = formula(entry, _DEEPEST)
            numbered = (
                f"{x.args[0].label}_{x.args[1].label}" for x in term.walk() if x.head == "subscript"
            )
            is_short = (
                term.size + sum(x.size for _, x in definitions(term)) <= _LONGEST
                and len(definitions(term)) <= 1
            )
            if is_short and self._unnamed.isdisjoint(numbered):
                return term
        return formula(entry, 0)

    def forward_in_own_names(self, entry: Entry) -> Term:
        """Write what an entry was computed from, with no unnamed results if possible."""
        return self._in_own_names(self.forward, entry)

    # Backward

    def gradient_symbol(self, entry: Entry) -> Term:
        """Write ∂L/∂entry."""
        return Term("gradient", (self.loss, symbol(entry)), shape=entry.shape)

    def incoming(self, entry: Entry) -> Term:
        """Write an entry's gradient as a factor. That of the loss is 1, and so drops out."""
        is_one = entry is self.output and math.prod(entry.shape) == 1
        return ONE if is_one else self.gradient_symbol(entry)

    def part(self, use: Use, depth: int = 0) -> Term:
        """Write what one use adds to the gradient."""
        user = use.user
        term = self._rule(use, self.incoming(user), depth)
        if depth and self.is_temporary(user) and len(self.uses(user)) <= 2:
            # A formula leaves out that it is spread over a shape. Elementwise ops don't mind,
            # but a sum does: the sum of r over three elements is not Σ r.
            g = self.gradient(user, depth - 1)
            if g.size <= _LONGEST and (use.op.elementwise or _fills(g, user.shape)):
                direct = self._rule(use, g, depth)
                term = direct if not use.summed_axes or _fills(direct, use.rule_shape) else term
        if axes := use.summed_axes:
            return reduction("Σ", term, axes, len(use.rule_shape)).shaped(use.entry.shape)
        return term

    def _rule(self, use: Use, g: Term, depth: int) -> Term:
        user, entry = use.user, use.entry
        depth *= len(user.inputs) <= _MOST_INPUTS
        inputs = [self._operand(x, depth) for x in user.inputs]
        term = use.formula(g, self._operand(user, depth), inputs)
        if term is None:  # say what the chain rule says, with the slope left as a name
            slope = Term("gradient", (symbol(user), symbol(entry)))
            slope = call(f"{use.op.name}′", *inputs) if len(inputs) == 1 else slope
            factors = (g, slope.shaped(use.rule_shape))
            term = Term("multiply" if use.op.elementwise else "matmul", factors, "", use.rule_shape)
        return self.with_probabilities(tidy(term))

    def with_probabilities(self, term: Term) -> Term:
        """Call softmax(Z) by its usual letter, so that cross-entropy reads (P − Y) / n."""
        if (term.head, term.label) == ("call", "softmax"):
            return Term("name", (term,), self._free_name("P", "Q"), term.shape)
        if term.is_symbol:
            return term
        return replace(term, args=tuple(map(self.with_probabilities, term.args)))

    def gradient(self, entry: Entry, depth: int = 0) -> Term:
        """Write an entry's gradient: the sum of what its uses send back."""
        if entry is self.output:
            return ONE if np.all(entry.grad == 1) else Term("word", label="given")
        uses = self.uses(entry)
        return with_dots([self.part(use, depth) for use in shown(uses)], len(uses))

    def gradient_in_own_names(self, entry: Entry) -> Term:
        """Write an entry's gradient, with no unnamed results if possible."""
        return self._in_own_names(self.gradient, entry)

    # As text, for the cards of a diagram

    def forward_text(self, entry: Entry) -> str:
        """Write a line such as "Z = X · W". A leaf has only its name."""
        name = display_name(entry)
        return f"{name} = {TEXT.render(self.forward(entry))}" if entry.op else name

    def gradient_name(self, entry: Entry) -> str:
        """Write "∂L/∂W"."""
        return TEXT.render(self.gradient_symbol(entry))

    def gradient_text(self, entry: Entry) -> str:
        """Write a line such as "∂L/∂W = Xᵀ · ∂L/∂Z", or nothing if there is no gradient."""
        if entry.grad is None:
            return ""
        term = min(self.gradient_in_own_names(entry), self.gradient(entry), key=lambda x: x.size)
        lines = [(self.gradient_symbol(entry), term), *definitions(term)]
        return ", ".join(map(TEXT.equation, lines))


def _fills(term: Term, shape: Shape) -> bool:
    """Tell whether a term has `shape` as it is written, without being broadcast to it."""
    if term.is_symbol or term.head in ("matmul", "transpose", "element", "reduce"):
        return term.shape == shape
    return not shape or any(_fills(arg, shape) for arg in term.args)


def definitions(*terms: Term) -> list[tuple[Term, Term]]:
    """List the letters that the terms introduce, each with what it stands for."""
    letters = (x for term in terms for x in term.walk() if x.head == "name" and x.args)
    return [(letter, letter.args[0]) for letter in dict.fromkeys(letters)]
