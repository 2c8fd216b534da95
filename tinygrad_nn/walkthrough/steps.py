"""One step of the backward pass finds the gradient of one tensor."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from tinygrad_nn.graph.display import counted, shape_text
from tinygrad_nn.graph.formulas import Formulas
from tinygrad_nn.graph.formulas.derivation import MOST_USES, definitions, shown
from tinygrad_nn.graph.formulas.terms import Term, axes_text, symbol, word
from tinygrad_nn.graph.formulas.text import TEXT
from tinygrad_nn.graph.formulas.uses import Use, sends_gradient
from tinygrad_nn.graph.snapshot import Entry
from tinygrad_nn.ops import windows
from tinygrad_nn.ops.index import SCATTER_ADD
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.shape import BROADCAST_TO
from tinygrad_nn.walkthrough.content import (
    Content,
    Equation,
    Numbers,
    Section,
    Sentence,
    users_line,
)
from tinygrad_nn.walkthrough.document import Document
from tinygrad_nn.walkthrough.shortcuts import prediction_minus_target
from tinygrad_nn.walkthrough.worked import work_through

Rows = Iterator[tuple[str, Content]]

_GLOSSARY = {
    SCATTER_ADD: "puts each number back where it was read, and adds up repeats. The rest is 0.",
    windows.CONV2D_TRANSPOSE: "spreads each output's gradient over its window, times the kernel.",
    windows.CORRELATE: "adds up the input's windows, each times the gradient of its output.",
    windows.TO_WINNERS: "hands each gradient to the largest element of its window.",
    windows.SPREAD: "hands each gradient to every element of its window.",
}


def backward_order(formulas: Formulas) -> list[Entry]:
    """Sort the entries that have a gradient by when the backward pass completes it."""
    completed: dict[Entry, None] = {}
    for user in reversed(formulas.snapshot.entries):
        for position, x in enumerate(user.inputs):
            if sends_gradient(user, position):
                completed.pop(x, None)  # this use comes later in the pass than the others
                completed[x] = None
    return list(completed)


def distinct(*sides: Term) -> list[Term]:
    """Drop the sides of an equation that read the same as an earlier one."""
    return list({TEXT.render(side): side for side in sides}.values())


def forward_line(formulas: Formulas, entry: Entry, remark: str = "") -> Equation:
    """Write Z = t₁ + b = X · W + b."""
    sides = formulas.forward(entry), formulas.forward_in_own_names(entry)
    return Equation([symbol(entry), *distinct(*sides)], remark)


class Step(Document):
    """How one gradient follows from those that are already known.

    >>> x = tn.Tensor(3.0, requires_grad=True)
    >>> y = x**2
    >>> step = tn.explain(y)[0]
    >>> step.name, step.formula, float(step.gradient)
    ('x', '∂y/∂x = 2x', 6.0)
    """

    def __init__(self, formulas: Formulas, entry: Entry, numbers: Mapping[Entry, int]) -> None:
        self._formulas, self._numbers = formulas, numbers
        self.entry = entry
        self.number = numbers[entry]

    @property
    def name(self) -> str:
        """The name of the tensor whose gradient this step finds."""
        return self.entry.name

    @property
    def formula(self) -> str:
        """The gradient's formula, as text."""
        return self._formulas.gradient_text(self.entry)

    @property
    def gradient(self) -> Array:
        """A copy of the gradient's numbers."""
        return np.array(self.entry.grad)

    def _sections(self) -> list[Section]:
        return [self.section()]

    def section(self) -> Section:
        """Lay the step out: forward line, incoming gradient, rule, shapes and numbers."""
        name = self._formulas.gradient_symbol(self.entry)
        return Section([f"Step {self.number:,}: ", name], list(self._rows(name)), is_step=True)

    def _rows(self, name: Term) -> Rows:
        formulas, entry = self._formulas, self.entry
        uses = formulas.uses(entry)
        forms = [formulas.gradient(entry), formulas.gradient_in_own_names(entry)]
        if shortcut := prediction_minus_target(formulas, entry):
            forms[1] = shortcut
        rule = Equation([name, *distinct(*forms)])
        yield from self._use(uses[0], rule) if len(uses) == 1 else self._several_uses(uses, rule)
        if sides := distinct(*work_through(formulas, entry)):
            yield (
                "element" if entry.shape else "numbers",
                Equation(sides, stacked=bool(entry.shape and sides[3:])),
            )
        if entry.shape or not sides:
            yield "result", Numbers(name, entry.grad)

    def _several_uses(self, uses: list[Use], rule: Equation) -> Rows:
        count = f" is used {len(uses):,} times. Each use sends a part back, and the parts add up."
        count += " Below are the first two and the last." * (len(uses) > MOST_USES)
        yield "uses", [symbol(self.entry), count]
        yield "sum", rule
        for use in shown(uses):
            part = word(f"part {uses.index(use) + 1:,}")
            sides = [part, self._formulas.part(use)]
            if self.entry.shape:
                yield from self._use(use, Equation(sides))
                yield "", Numbers(part, use.part)
            else:
                value = Term("value", value=float(use.part))
                yield from self._use(use, Equation(distinct(*sides, value)))

    def _use(self, use: Use, rule: Equation) -> Rows:
        formulas, user = self._formulas, use.user
        line = users_line(user.node.position)
        yield "forward", forward_line(formulas, user, f"line {line.number}" if line else "")
        source = f"from step {self._numbers[user]:,}" if user in self._numbers else ""
        yield "incoming", Numbers(formulas.gradient_symbol(user), user.grad, source)
        yield "rule", rule
        for definition in definitions(*rule.sides):
            yield "where", Equation(definition)
        if use.summed_axes:
            yield "broadcast", _why_summed(use)
        for note in _notes(use, formulas.part(use)):
            yield "note", note
        if self.entry.shape or user.shape:
            operands = _shapes(formulas.part(use)) or _shapes(formulas.gradient_symbol(user))
            arrow = (operands or word("scalar"), word(shape_text(self.entry.shape)))
            yield "shapes", Equation([Term("infix", arrow, "→")])


def _why_summed(use: Use) -> Sentence:
    found, axes, x = use.rule_shape, use.summed_axes, symbol(use.entry)
    copies = int(np.prod([found[axis] for axis in axes]))
    over = "all of them" if len(axes) == len(found) else f"the {axes_text(axes, len(found))}"
    return [
        x,
        f" was stretched from {shape_text(use.entry.shape)} to {shape_text(found)}, so each "
        f"element was used {counted(copies, 'time')}. Sum over {over.replace('the ax', 'ax')}.",
    ]


def _notes(use: Use, part: Term) -> Iterator[Sentence]:
    """Say in words what the formula leaves out."""
    if use.trace is None:
        yield [f"The rule of {use.op.name} is not plain NumPy, so it cannot be written out."]
        return
    steps, called = use.trace.program.instructions, {x.label for x in part.walk()}
    grows = np.size(use.entry.value) > np.size(use.user.value)
    if grows and any(step.op is BROADCAST_TO for step in steps):
        yield ["Each element of ", symbol(use.entry), " gets a copy of this."]
    for op in dict.fromkeys(step.op for step in steps):
        if op in _GLOSSARY and (name := op.name.removesuffix("_add")) in called:
            yield [f"{name} {_GLOSSARY[op]}"]
    if any(map(use.hides, steps)):
        yield ["The reshapes that line the axes up are left out."]


def _shapes(term: Term) -> Term | None:
    """Put shapes in the place of tensors, keeping only the products and sums that they pass."""
    if term.head in ("multiply", "matmul") or term.label == "⊗":
        factors = tuple(filter(None, map(_shapes, term.args)))
        return replace(term, args=factors) if len(factors) > 1 else next(iter(factors), None)
    if term.head in ("negate", "divide"):
        return next(filter(None, map(_shapes, term.args)), None)
    if term.head == "reduce" and (inner := _shapes(term.args[0])):
        return replace(term, args=(inner, *term.args[1:]))
    operands = tuple(filter(None, map(_shapes, term.args))) if term.head == "call" else ()
    if any(x.shape != term.shape for x in operands):
        return replace(term, args=tuple(word(shape_text(x.shape)) for x in operands))
    if not term.shape or term.head == "number":
        return None
    text = shape_text(term.shape)
    return word(text if len(term.shape) == 1 else f"({text})").shaped(term.shape)
