"""Why is this gradient missing, zero or NaN?"""

import numpy as np

from tinygrad_nn.engine.node import ancestors
from tinygrad_nn.engine.nonfinite import backward_fault, forward_fault
from tinygrad_nn.engine.tensor import Tensor
from tinygrad_nn.graph.formulas import Formulas
from tinygrad_nn.graph.formulas.terms import symbol
from tinygrad_nn.graph.snapshot import Entry
from tinygrad_nn.ops.probing import quiet
from tinygrad_nn.walkthrough.content import Sentence
from tinygrad_nn.walkthrough.why.missing import why_absent, why_cut_off, why_no_gradient_at_all
from tinygrad_nn.walkthrough.why.reason import Reason
from tinygrad_nn.walkthrough.why.small import why_small

__all__ = ["Reason", "why", "why_no_gradient_at_all"]


def why(formulas: Formulas, wanted: Tensor | str) -> Reason:
    """Find what happened to a tensor's gradient. Of several with one name, take the earliest."""
    try:
        found = formulas.snapshot.find(wanted)
    except ValueError:
        return why_absent(formulas, wanted)
    entry = next((each for each in found if each.grad is not None), None)
    if entry is None:
        return why_cut_off(formulas, found[-1])
    ancestors([formulas.output.node])  # what follows needs the graph, so raise if it was released
    if not np.isfinite(entry.grad).all():
        return _why_not_finite(formulas, entry)
    if not np.isfinite(formulas.output.value).all():
        return _why_not_finite(formulas, formulas.output)
    return quiet().run(why_small, formulas, entry)


def _why_not_finite(formulas: Formulas, entry: Entry) -> Reason:
    """Trace the entry's gradient, or if that is finite, its value."""
    if np.isfinite(entry.grad).all():
        name, array = symbol(entry), entry.value
        fault = forward_fault(entry.node, formulas.snapshot.gradients)
    else:
        name, array = formulas.gradient_symbol(entry), entry.grad
        fault = backward_fault(entry.node, formulas.snapshot.gradients)
    what, *more = (line.strip() for line in str(fault).splitlines())
    advice = "".join(f" {line}" for line in more if not line.startswith("at "))
    kind = "NaN" if np.isnan(array).any() else "an infinity"
    culprit = next((x for x in formulas.snapshot.entries if x.node is fault.node), None)
    words: Sentence = [name, f" holds {kind}: {what}.{advice}"]
    return Reason("non_finite", formulas, words, culprit, fault.node.position)
