"""Why a tensor gets no gradient at all."""

import numpy as np

from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.graph.formulas import Formulas
from tinygrad_nn.graph.formulas.terms import Term, symbol
from tinygrad_nn.graph.naming import find_names
from tinygrad_nn.graph.snapshot import Entry
from tinygrad_nn.ops.logic import detach
from tinygrad_nn.ops.op import Op
from tinygrad_nn.ops.shape import ASTYPE
from tinygrad_nn.origin import Position
from tinygrad_nn.origin.variables import live_variables
from tinygrad_nn.walkthrough.content import Sentence
from tinygrad_nn.walkthrough.why.reason import Reason

_NONE = " gets no gradient: "


def _cut_of(entry: Entry) -> tuple[Op | None, Position | None, bool]:
    """Get the op that stopped the gradient, which may lie in a history that was let go."""
    node = entry.node
    return node.cut or (node.op, node.position, node.under_no_grad)


def _is_deliberate(cut: Entry) -> bool:
    op, _, under_no_grad = _cut_of(cut)
    return under_no_grad or op is detach


def _blame(formulas: Formulas, start: Sentence, cut: Entry) -> Reason:
    """Say how the op that made `cut`, or one behind it, stops a gradient."""
    op, position, under_no_grad = _cut_of(cut)
    users = (formulas.snapshot.entries[index] for index in cut.users)
    if under_no_grad:
        cause, how = "no_grad", " was computed under no_grad, so it counts as a constant."
    elif op is detach and any(x.op is ASTYPE and x.value.dtype.kind != "f" for x in users):
        cause, how = "no_derivative", " is turned into integers, which carry no gradient."
    elif op is detach:
        cause, how = "detached", " was detached, so it counts as a constant."
    else:
        cause = "no_derivative"
        how = f" comes from {op and op.name}, which has no derivative in that input."
    if position == cut.node.position:
        return Reason(cause, formulas, [*start, symbol(cut), how], cut)
    words: Sentence = ["a tensor behind ", symbol(cut), how]
    return Reason(cause, formulas, start + words, position=position)


def _cuts(formulas: Formulas, start: Entry) -> list[Entry]:
    """Follow a tensor's uses for as long as a gradient could come back, and list where not."""
    reached, cuts = {start}, []
    for entry in formulas.snapshot.entries[start.index + 1 :]:
        places = [place for place, x in enumerate(entry.inputs) if x in reached]
        if entry.op and places:
            flows = entry.node.requires_grad and any(map(entry.op.has_rule, places))
            reached.add(entry) if flows else cuts.append(entry)
    return cuts


def why_cut_off(formulas: Formulas, entry: Entry) -> Reason:
    """Explain a tensor that is in the graph, but that the backward pass does not reach."""
    start: Sentence = [symbol(entry), _NONE]
    if entry.node.requires_grad:
        cuts = _cuts(formulas, entry)
        return _blame(formulas, start, next(filter(_is_deliberate, cuts), cuts[0]))
    if entry.node.op and (cut := _first_cut_behind(entry)):
        return _blame(formulas, start, cut)
    words = (
        "nothing that it was computed from has requires_grad=True."
        if entry.node.op
        else "it did not have requires_grad=True when the forward pass ran."
    )
    return Reason("not_required", formulas, [*start, words], entry)


def _first_cut_behind(entry: Entry) -> Entry | None:
    """Find where a result that needs no gradient branched off from tensors that do."""
    behind, seen = [entry], {entry}
    for each in behind:
        fresh = [
            x for x in dict.fromkeys(each.inputs) if x not in seen and not x.node.requires_grad
        ]
        seen.update(fresh)
        behind += fresh
    cuts = [x for x in behind if x.node.cut or any(y.node.requires_grad for y in x.inputs)]
    return min(cuts, key=lambda x: (not _is_deliberate(x), x.index), default=None)


def why_no_gradient_at_all(formulas: Formulas) -> Reason:
    """Explain a loss that has no backward pass."""
    start: Sentence = ["There is nothing to go back through: "]
    if cut := _first_cut_behind(formulas.output):
        return _blame(formulas, start, cut)
    words = "no input has requires_grad=True. Set it on those whose gradient you want."
    return Reason("not_required", formulas, [*start, words])


def why_absent(formulas: Formulas, wanted: Tensor | str) -> Reason:
    """Explain a tensor that is not in the graph, or not in what the graph has kept."""
    tensor = _tensor_called(wanted) if isinstance(wanted, str) else wanted
    if tensor is None:
        formulas.snapshot.find(wanted)  # raises, and lists the names that there are
    assert tensor is not None
    node, entries = tensor._node, formulas.snapshot.entries
    name = Term("name", label=find_names([node]).get(node, "This tensor"))
    start: Sentence = [name, _NONE]
    # A large result that needs no gradient lets go of its history, all but the nearest leaves.
    forgetful = [x for x in entries if x.node.cut]
    for entry in forgetful:
        if any(leaf() is tensor for leaf in entry.node.forgotten or ()):
            return _blame(formulas, start, entry)

    start += [symbol(formulas.output), " was not computed from it, so the two are not connected."]
    copies = (x for x in entries if x.node.op is None and x.role != "number")
    if copy := next((x for x in copies if np.array_equal(x.value, node.value)), None):
        words = " has the same values, but is a separate tensor. Was it copied, as by .data?"
        return Reason("not_connected", formulas, [*start, " ", symbol(copy), words], copy)
    if cut := next(filter(_is_deliberate, forgetful), None):
        return _blame(formulas, [*start, " Or it lies far back, behind this: "], cut)
    hint = " Either it was never used, or a result passed through .item(), .numpy() or .data."
    return Reason("not_connected", formulas, [*start, hint], position=node.position)


def _tensor_called(name: str) -> Tensor | None:
    return next((x for key, x in live_variables() if key == name and isinstance(x, Tensor)), None)
