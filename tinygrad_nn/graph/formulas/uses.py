"""Each use of a tensor sends a part of its gradient back. Tracing the rule gives its formula."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tinygrad_nn.engine.node import Node
from tinygrad_nn.engine.sweep import broadcast_axes, fitted
from tinygrad_nn.graph.formulas.notation import swaps_last_two, write
from tinygrad_nn.graph.formulas.terms import ONE, Shape, Term, literal, number, reduction, word
from tinygrad_nn.graph.snapshot import Entry
from tinygrad_nn.ops import elementwise, logic, shape
from tinygrad_nn.ops.index import INDEX
from tinygrad_nn.ops.op import Array, Op, plain
from tinygrad_nn.ops.probing import quiet
from tinygrad_nn.ops.products import AFFINE, matmul
from tinygrad_nn.ops.reduce import PROD, SUM
from tinygrad_nn.tracing.program import Instruction, Program, Variable, example_of
from tinygrad_nn.tracing.tracer import Tracer

LONGEST_RULE = 60
"""A formula of more symbols than this teaches nothing."""

_WITHOUT_TIES = {logic.STEP_UFUNCS[np.equal]: False, logic.STEP_UFUNCS[np.not_equal]: True}
_CONNECTIVES = {logic.STEP_UFUNCS[ufunc] for ufunc in (np.bitwise_and, np.bitwise_or, np.invert)}


def sends_gradient(user: Entry, position: int) -> bool:
    """Tell whether the backward pass goes from `user` to its input at `position`."""
    reached = user.grad is not None and user.inputs[position].grad is not None
    return reached and user.op is not None and user.op.has_rule(position)


class Trace(NamedTuple):
    """A rule as a program, whose inputs are the gradient, the op's output and the op's inputs."""

    program: Program
    result: Any  # a Variable, or a constant


@dataclass(eq=False)
class Use:
    """The input at `position` of the op that made `user`."""

    user: Entry
    position: int
    node: Node  # of the user, with its parents
    values: Sequence[Array]  # of all the user's inputs

    @property
    def entry(self) -> Entry:
        """The tensor that is used."""
        return self.user.inputs[self.position]

    @property
    def op(self) -> Op:
        """The op that uses it."""
        assert self.user.op is not None
        return self.user.op

    def pull(self, g: Array) -> Array:
        """Apply the rule to a gradient of the user. Broadcast axes are not yet summed."""
        return self.apply(g, self.user.value, self.values)

    def apply(self, g: Array, out: Array, inputs: Sequence[Array]) -> Array:
        """Call the rule, on arrays or on tracers."""
        settings = self.user.node.settings
        return quiet().run(self.op.pull, self.position, g, out, inputs, settings)

    def send(self, g: Array) -> Array:
        """Compute what a gradient of the user adds to the gradient of the tensor."""
        return plain(quiet().run(fitted, self.pull(g), g, self.node, self.position))

    @property
    def part(self) -> Array:
        """What this use adds to the gradient of the tensor."""
        return self.send(self.user.grad)

    @cached_property
    def rule_shape(self) -> Shape:
        """The shape of what the rule returns."""
        trace = self.trace
        return np.shape(example_of(trace.result) if trace else self.pull(self.user.grad))

    @property
    def summed_axes(self) -> Shape:
        """The axes along which the tensor was broadcast, which the engine sums over."""
        own, found = self.entry.shape, self.rule_shape
        axes = broadcast_axes(own, found) if len(found) >= len(own) else ()
        return axes if any(found[axis] != 1 for axis in axes) else ()

    @cached_property
    def trace(self) -> Trace | None:
        """Run the rule on tracers. None if it leaves NumPy, or looks at values."""
        program = Program()
        given = [self.user.grad, self.user.value, *self.values]
        tracers = [Tracer.input(program, value) for value in given]
        # Rules are given Python's numbers as they are, and may tell them from arrays.
        g, out, *inputs = (x.value if x.variable.is_number else x for x in tracers)
        try:
            result = self.apply(g, out, inputs)
        except Exception:  # the rule ran on arrays, so only the tracing can be at fault
            return None
        return Trace(program, result.variable if isinstance(result, Tracer) else result)

    def terms(self, g: Term, out: Term, inputs: Sequence[Term]) -> dict[Variable, Term] | None:
        """Write each value in the rule, if that can be traced and is short enough to read."""
        if self.trace is None or self.op is PROD:  # whose rule is an algorithm, not a formula
            return None
        terms = dict(zip(self.trace.program.inputs, (g, out, *inputs), strict=True))
        for step in self.trace.program.instructions:
            operands = [terms[x] if isinstance(x, Variable) else constant(x) for x in step.operands]
            terms[step.result] = settled(step, operands) or self._written(step, operands)
            if terms[step.result].size > LONGEST_RULE:
                return None
        return terms

    def formula(self, g: Term, out: Term, inputs: Sequence[Term]) -> Term | None:
        """Write the rule in the given terms."""
        if (terms := self.terms(g, out, inputs)) is None or self.trace is None:
            return None
        if self._sums_over_a_batch:
            x, batch = inputs[0], self.user.inputs[0].shape[:-2]
            each = Term("transpose", (x,), shape=(*batch, *x.shape[:-3:-1])), g
            product = Term("matmul", each, shape=batch + self.entry.shape)
            summed = reduction("Σ", product, range(len(batch)), len(product.shape))
            return summed.shaped(self.entry.shape)
        result = self.trace.result
        return terms[result] if isinstance(result, Variable) else constant(result)

    @property
    def _sums_over_a_batch(self) -> bool:
        """Whether one W serves a batch of products, which its rule does as one tall product."""
        is_weight = self.op in (matmul, AFFINE) and self.position == 1
        return is_weight and len(self.entry.shape) <= 2 < len(self.user.inputs[0].shape)

    def hides(self, step: Instruction) -> bool:
        """Tell whether an instruction only lays out the axes for one of the library's rules."""
        moves = step.op is shape.RESHAPE or (
            step.op is shape.TRANSPOSE and not swaps_last_two(step.settings["axes"])
        )
        is_shown = self.op.is_users or step.op is self.op or self._sums_over_a_batch
        return moves and not (is_shown or _only_lines_up(step))

    def _written(self, step: Instruction, operands: list[Term]) -> Term:
        x, result = operands[0], step.result.shape
        if step.op in (shape.BROADCAST_TO, shape.ASTYPE, shape.copy):
            return x.shaped(result) if x.head == "number" else x
        if step.op is logic.FULL_LIKE:
            return constant(step.result.example)
        if step.op is shape.RESHAPE and step.op is not self.op and _makes_a_column(x, step):
            key = tuple(None if n == 1 else slice(None) for n in result)
            return write(INDEX, [x], {"key": key}, result)
        if self.hides(step) or (_only_lines_up(step) and step.op is not self.op):
            return x.shaped(result) if x.shape else x
        term = write(step.op, operands, step.settings, result)
        is_outer = step.op is elementwise.multiply and self.op in (matmul, AFFINE) and result[1:]
        if is_outer and all(operand.shape for operand in operands):
            return replace(term, head="infix", label="⊗")
        if step.op.elementwise and not any(operand.shape for operand in operands):
            return term.shaped(())
        return term


def constant(value: Array) -> Term:
    """Write a constant that a rule made for itself."""
    value = np.asarray(plain(value))
    if not value.ndim or (value.dtype.kind in "fb" and _is_uniform(value)):
        return literal(float(value.flat[0])).shaped(value.shape)
    if value.ndim == 1 and value.size < 6:
        return word(f"[{', '.join(f'{x:.4g}' for x in value.tolist())}]").shaped(value.shape)
    is_identity = value.ndim == 2 and np.array_equal(value, np.eye(*value.shape))
    return word("I" if is_identity else "constant").shaped(value.shape)


def _is_uniform(value: Array) -> bool:
    return bool(value.size and (value == value.flat[0]).all())


def settled(step: Instruction, operands: Sequence[Term]) -> Term | None:
    """Leave out a rule's provision for ties and zeros, if there are none in this pass."""
    first, value = operands[0], np.asarray(step.result.example)
    if step.op is elementwise.where and first.head == "number":
        return operands[1 if first.value else 2]
    joins_settled = step.op in _CONNECTIVES and any(x.head == "number" for x in operands)
    if _is_uniform(value) and (joins_settled or _WITHOUT_TIES.get(step.op) == value.flat[0]):
        return number(int(value.flat[0]))
    counts_ties = step.op is SUM and first.head == "fence" and first.args[0].label == "="
    return ONE if counts_ties and (value == 1).all() else None


def _makes_a_column(x: Term, step: Instruction) -> bool:
    """Tell whether a reshape adds axes that broadcasting would put elsewhere, as in m[:, None]."""
    after = step.result.shape
    adds_axes = x.shape == tuple(n for n in after if n != 1)
    return adds_axes and x.shape != after[len(after) - len(x.shape) :]


def _only_lines_up(step: Instruction) -> bool:
    """Tell whether an instruction just adds or removes axes of length 1."""
    if step.op not in (INDEX, shape.RESHAPE):
        return False
    before, after = ([n for n in x.shape if n != 1] for x in (step.operands[0], step.result))
    key = step.settings.get("key", ())
    return before == after and all(item in (None, ..., slice(None), 0) for item in key)
