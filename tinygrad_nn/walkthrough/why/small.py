"""Why a gradient is zero or tiny: follow it back towards the loss, to the op that lost it."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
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
_SELECTING = {ew.where, ew.maximum, ew.minimum, INDEX, ASSIGN, MAX, MIN}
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
        underflows = link.incoming < 1e6 * np.finfo(use.user.grad.dtype).tiny
        if link.cancels and has_vanished:
            words: Sentence = ["what the uses of ", symbol(use.entry), " send back cancels out."]
            return Reason("cancelled", formulas, start + words, use.user)
        if not underflows and (saturates or (has_vanished and link.gain < _VANISHED)):
            cause, words, culprit = _loss_at(use, link.gain)
            return Reason(cause, formulas, start + words, culprit)
    if reason := _lost_in_part(formulas, entry):
        return reason
    shrinking = [link for link in route if 0 < link.gain < 1]
    if has_vanished and shrinking:
        by_line = defaultdict[object, float](float)  # in a loop, one line does it many times over
        for link in shrinking:
            by_line[link.use.user.node.position] -= math.log(link.gain)
        worst = max(shrinking, key=lambda x: (by_line[x.use.user.node.position], -x.gain))
        text = (
            f"it vanishes on the way back, shrunk by {counted(len(shrinking), 'op')}. "
            f"This line does most, and here multiplies it by {_figure(worst.gain)}."
        )
        return Reason("vanishing", formulas, [*start, text], worst.use.user)
    text = f" arrives, and is finite. Its largest element has size {_figure(size)}."
    if zeros := np.count_nonzero(entry.grad == 0):
        text += f" It is 0 in {zeros:,} of {counted(np.size(entry.grad), 'element')}."
    return Reason("none", formulas, [name, text])


def _span(entry: Entry) -> Sentence:
    values = np.asarray(entry.value)
    low, high = _figure(values.min()), _figure(values.max())
    return [symbol(entry), f" is {low}" if low == high else f" runs from {low} to {high}"]


def _loss_at(use: Use, gain: float) -> tuple[str, Sentence, Entry]:
    """Say why a rule gives nothing, or almost nothing, although a gradient came in."""
    op, user, x, span = use.op, use.user, symbol(use.entry), _span(use.entry)
    if _is_relu(user):
        dead = "the ReLU is dead. Wherever a gradient comes in, its input is not positive. "
        return "dead_relu", [dead, *span, "."], user
    if op in _SATURATING or op is ew.exp or (op is SOFTMAX and np.max(user.value) > 1 - _FLAT):
        flat = f", where it is flat and passes on {_figure(gain)} of the gradient."
        return "saturated", [f"{op.name} is saturated. ", *span, flat], user
    if op is SOFTMAX:
        alike = " all get the same gradient, and their sum is always 1."
        return "cancelled", ["the elements of ", symbol(user), alike], user
    if op in _SELECTING:
        return "not_selected", [f"{op.name} selects no element of ", x, " that matters."], user
    other = next((y for i, y in enumerate(user.inputs[:2]) if i != use.position), None)
    if op in _PRODUCTS and other and (size := _size(other.value)) <= _VANISHED:
        words: Sentence = [x, " is multiplied by ", symbol(other), ", which is "]
        if _is_relu(other) and not size:
            return "dead_relu", [*words, "zero because its ReLU is dead."], other
        return "zero_factor", [*words, "nearly zero." if size else "zero."], user
    if op in (matmul, AFFINE, EINSUM):
        words = ["the products that ", symbol(user), " sends back to ", x, " add up to nothing."]
        return "cancelled", words, user
    if op is ew.divide and _size(user.inputs[0].value) <= _VANISHED and use.position:
        return "zero_factor", ["what ", x, " divides is zero, or nearly."], user
    if op is ew.divide:
        cause = "saturated" if _follows_exp(user.inputs[1]) else "flat"
        return cause, ["it is divided by a huge number. ", *_span(user.inputs[1]), "."], user
    slope = " is nearly flat in " if gain else " has slope 0 in "
    return "flat", [symbol(user), slope, x, " here. ", *span, "."], user


def _follows_exp(entry: Entry) -> bool:
    """Recognise the 1 + exp(−x) of a sigmoid that is written out by hand."""
    return entry.op is ew.add and any(x.op is ew.exp for x in entry.inputs)


def _is_relu(entry: Entry) -> bool:
    floor_is_zero = any(not x.node.requires_grad and not np.any(x.value) for x in entry.inputs)
    return entry.op is ew.relu or (entry.op is ew.maximum and floor_is_zero)


def _flat_units(formulas: Formulas, entry: Entry) -> Iterator[tuple[Use, Array]]:
    """Find the activations after `entry` that have units which are flat for every sample."""
    reached = {entry}
    for each in formulas.snapshot.entries[entry.index :]:
        for use in formulas.uses(each) if each in reached else ():
            reached.add(use.user)
            is_activation = use.op in _SATURATING or _is_relu(use.user)
            if is_activation and each.shape == use.user.shape != () and np.size(each.value):
                flat = np.abs(use.send(np.ones_like(use.user.grad))) < _FLAT
                unit_axis = 1 if flat.ndim == 4 else flat.ndim - 1  # images have channels first
                units = flat.all(tuple(np.delete(range(flat.ndim), unit_axis)), keepdims=True)
                if units.any():
                    yield use, units


def _lost_in_part(formulas: Formulas, entry: Entry) -> Reason | None:
    """See which elements of the gradient would come back if flat units let it through."""
    for use, units in islice(_flat_units(formulas, entry), _MOST_SUSPECTS):
        order = [x.node for x in formulas.snapshot.entries[entry.index : use.entry.index + 1]]
        withheld = sweep(order, {use.entry.node: use.user.grad * units}).get(entry.node, 0)
        is_dead = _is_relu(use.user)
        is_lost = np.abs(entry.grad) <= (0 if is_dead else _FLAT) * np.abs(withheld)
        if lost := np.count_nonzero(is_lost & (withheld != 0)):
            numbers = [*map(str, np.flatnonzero(units))]
            listed = ", ".join(numbers[:8]) + ", …" * (len(numbers) > 8)
            state = "dead: the ReLU is 0" if is_dead else f"saturated: {use.op.name} is flat"
            words: Sentence = [
                formulas.gradient_symbol(entry),
                " is zero" if is_dead else " is nearly zero",
                f" in {lost:,} of {counted(np.size(entry.grad), 'element')}. In ",
                symbol(use.user),
                f", units {listed} are" if numbers[1:] else f", unit {listed} is",
                f" {state} for every sample.",
            ]
            return Reason("dead_relu" if is_dead else "saturated", formulas, words, use.user)
    return None
