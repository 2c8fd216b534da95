"""Why a gradient is zero or tiny: follow it back towards the loss, to the op that lost it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tinygrad_nn.engine.sweep import sweep
from tinygrad_nn.graph.display import counted, number_text
from tinygrad_nn.graph.formulas import Formulas
from tinygrad_nn.graph.formulas.terms import symbol
from tinygrad_nn.graph.formulas.uses import Use
from tinygrad_nn.graph.snapshot import Entry
from tinygrad_nn.ops import elementwise as ew
from tinygrad_nn.ops.index import ASSIGN, INDEX
from tinygrad_nn.ops.neural import SOFTMAX
from tinygrad_nn.ops.op import Array
from tinygrad_nn.ops.products import AFFINE, EINSUM, matmul
from tinygrad_nn.ops.reduce import MAX, MIN, PROD
from tinygrad_nn.walkthrough.content import Sentence
from tinygrad_nn.walkthrough.why.reason import Reason

_FLAT = 1e-3  # a slope below this counts as saturated
_VANISHED = 1e-7  # of the gradient that the backward pass started from
_MOST_SUSPECTS = 8  # each costs a backward pass

_SATURATING = {ew.sigmoid, ew.tanh, ew.softplus, ew.log_sigmoid, ew.gelu, ew.silu, ew.ELU}
_SELECTING = {ew.where, ew.gate, ew.maximum, ew.minimum, INDEX, ASSIGN, MAX, MIN}
_PRODUCTS = {ew.multiply, matmul, AFFINE, EINSUM, PROD}


def _size(array: Array) -> float:
    return float(np.abs(array).max(initial=0))


def _figure(x: float) -> str:
    return number_text(float(x), ".3g")


class _Link(NamedTuple):
    """A use on the way to the loss, with the size of the gradient before and after its rule."""

    use: Use
    incoming: float
    outgoing: float
    cancels: bool  # the parts are sizeable, but they add up to nothing

    @property
    def gain(self) -> float:
        return self.outgoing / self.incoming if self.incoming else 1.0


def _strongest_route(formulas: Formulas, entry: Entry) -> Iterator[_Link]:
    while uses := formulas.uses(entry):
        sizes = [(_size(use.pull(use.user.grad)), _size(use.user.grad)) for use in uses]
        outgoing, incoming = max(sizes)
        use = uses[sizes.index((outgoing, incoming))]
        rounding = 100 * np.finfo(entry.grad.dtype).eps * outgoing
        yield _Link(use, incoming, outgoing, outgoing > 0 and _size(entry.grad) <= rounding)
        entry = use.user


def why_small(formulas: Formulas, entry: Entry) -> Reason:
    """Explain a finite gradient, or say that nothing is wrong with it."""
    name, size = formulas.gradient_symbol(entry), _size(entry.grad)
    start: Sentence = [name, f" is at most {_figure(size)} in size: " if size else " is zero: "]
    route = list(_strongest_route(formulas, entry)) if np.size(entry.grad) else []
    has_vanished = size <= _VANISHED * _size(formulas.output.grad)
    for link in route:
        use = link.use
        saturates = (use.op in _SATURATING or use.op is SOFTMAX) and link.gain < _FLAT
        if link.cancels and has_vanished:
            return Reason("cancelled", formulas, [*start, *_cancelling(use)], use.user)
        underflows = link.incoming < 1e6 * np.finfo(use.user.grad.dtype).tiny
        if saturates or (has_vanished and link.gain < _VANISHED and not underflows):
            cause, words = _loss_at(use, link.gain)
            return Reason(cause, formulas, [*start, *words], use.user)
    if reason := _lost_in_part(formulas, entry):
        return reason
    if has_vanished and route and any(link.gain < 1 for link in route):
        worst = min(
            (link for link in route if link.outgoing), key=lambda x: x.gain, default=route[0]
        )
        shrinking = counted(sum(link.gain < 1 for link in route), "op")
        text = f"it vanishes on the way back, through {shrinking} that each shrink it. The worst multiplies it by {_figure(worst.gain)}."
        return Reason("vanishing", formulas, [*start, text], worst.use.user)
    zeros = np.count_nonzero(entry.grad == 0)
    some = f" {zeros:,} of its {np.size(entry.grad):,} elements are 0." if zeros else ""
    return Reason(
        "none",
        formulas,
        [name, f" arrives, and is finite. Its largest element has size {_figure(size)}.{some}"],
    )


def _cancelling(use: Use) -> Sentence:
    return [
        "the parts that the uses of ",
        symbol(use.entry),
        " send back cancel, so a small change to it does not move the loss.",
    ]


def _loss_at(use: Use, gain: float) -> tuple[str, Sentence]:
    """Say why a rule gives nothing, or almost nothing, although a gradient came in."""
    op, x, user = use.op, symbol(use.entry), symbol(use.user)
    values = np.asarray(use.entry.value)
    low, high = (_figure(values.min()), _figure(values.max())) if values.size else ("", "")
    span = f" is {low}" if low == high else f" runs from {low} to {high}"
    if _is_relu(use):
        return "dead_relu", [
            "the ReLU is dead. Its slope is 0 unless its input is positive, and wherever a gradient comes in, ",
            x,
            " is not. ",
            x,
            f"{span}.",
        ]
    if op in _SATURATING or (op is SOFTMAX and np.max(use.user.value) > 1 - _FLAT):
        return "saturated", [
            f"{op.name} is saturated. ",
            x,
            f"{span}, where it is flat, and passes on {_figure(gain)} of the gradient. Scale the inputs or the weights down.",
        ]
    if op is SOFTMAX:
        return "cancelled", [
            "every element of ",
            user,
            " gets the same gradient, and their sum is always 1.",
        ]
    if op in _SELECTING:
        return "not_selected", [
            f"{op.name} did not select ",
            x,
            ", so it has no effect on ",
            user,
            ".",
        ]
    others = [y for place, y in enumerate(use.user.inputs[:2]) if place != use.position]
    if op in _PRODUCTS and others and _size(others[0].value) <= _VANISHED:
        nearly = "nearly " * bool(_size(others[0].value))
        return "zero_factor", [
            x,
            " is multiplied by ",
            symbol(others[0]),
            f", which is {nearly}zero.",
        ]
    return "flat", [
        user,
        " has slope 0" if gain == 0 else " is nearly flat",
        " in ",
        x,
        " at these values, as at a minimum. ",
        x,
        f"{span}.",
    ]


def _is_relu(use: Use) -> bool:
    floor_is_zero = any(not x.node.requires_grad and not np.any(x.value) for x in use.user.inputs)
    return use.op is ew.relu or (use.op is ew.maximum and floor_is_zero)


def _lost_in_part(formulas: Formulas, entry: Entry) -> Reason | None:
    """Find units that are flat for every sample, and see what would come back if they were not."""
    entries, reached, suspects = formulas.snapshot.entries, {entry}, []
    for each in entries[entry.index :]:
        for use in formulas.uses(each) if each in reached else ():
            reached.add(use.user)
            if (_is_relu(use) or use.op in _SATURATING) and each.shape and np.size(each.value):
                flat = np.abs(use.send(np.ones_like(use.user.grad))) < _FLAT
                unit_axis = 1 if flat.ndim == 4 else flat.ndim - 1  # images have channels first
                units = flat.all(tuple(np.delete(range(flat.ndim), unit_axis)), keepdims=True)
                suspects += [(use, units)] * bool(units.any() and use.user.shape == each.shape)
    for use, units in suspects[:_MOST_SUSPECTS]:
        order = [x.node for x in entries[entry.index : use.entry.index + 1]]
        withheld = sweep(order, {use.entry.node: use.user.grad * units}).get(entry.node, 0)
        share = 0 if _is_relu(use) else _FLAT
        lost = np.count_nonzero((np.abs(entry.grad) <= share * np.abs(withheld)) & (withheld != 0))
        if lost:
            numbers = [*map(str, np.flatnonzero(units))]
            listed = ", ".join(numbers[:8]) + ", …" * (len(numbers) > 8)
            cause, state = (
                ("dead_relu", "dead: the ReLU's input is never positive")
                if _is_relu(use)
                else ("saturated", f"saturated: {use.op.name} is flat for every sample")
            )
            words: Sentence = [
                formulas.gradient_symbol(entry),
                f" is {'nearly ' * bool(share)}zero in {lost:,} of {np.size(entry.grad):,} elements. In ",
                symbol(use.user),
                f", {f'units {listed} are' if numbers[1:] else f'unit {listed} is'} {state}.",
            ]
            return Reason(cause, formulas, words, use.user)
    return None
