"""Notice where several steps collapse into the formula that every textbook prints."""

import numpy as np

from tinygrad_nn.graph.formulas import Formulas
from tinygrad_nn.graph.formulas.derivation import as_given
from tinygrad_nn.graph.formulas.terms import Term, call, negate, number, symbol, total
from tinygrad_nn.graph.formulas.tidy import tidy
from tinygrad_nn.graph.snapshot import Entry
from tinygrad_nn.ops import elementwise, losses
from tinygrad_nn.ops.neural import LOG_SOFTMAX, LOGSUMEXP, softmax
from tinygrad_nn.ops.op import Array

_LOGARITHMS = {elementwise.log, elementwise.log_sigmoid, losses.LOG_LOSS, LOG_SOFTMAX, LOGSUMEXP}
_NEAR = 16  # a loss written out by hand ends within this many ops of its scores


@np.errstate(all="ignore")
def prediction_minus_target(formulas: Formulas, scores: Entry) -> Term | None:
    """Give (P − Y) / n if that is the gradient, however the cross-entropy was spelled."""
    entries = formulas.snapshot.entries
    after = [scores]
    for entry in after:
        after += [entries[i] for i in entry.users[:_NEAR] if entries[i] not in after]
        if len(after) > _NEAR:
            return None
    if not np.size(scores.grad) or not any(x.op in _LOGARITHMS for x in after):
        return None
    operands = dict.fromkeys(x for entry in after for x in entry.inputs)
    targets = [x for x in operands if x.shape == scores.shape and not x.node.requires_grad]
    squashed = {"σ": elementwise.sigmoid(scores.value)}
    if scores.shape:
        squashed["softmax"] = softmax(scores.value)
    for name, p in squashed.items():
        for target in targets:
            for n in {1, np.size(p), *scores.shape[:1]}:
                if _agree(scores.grad, (p - target.value) / n):
                    known = [x for x in after[1:] if x.shape == scores.shape and _agree(x.value, p)]
                    term = symbol(known[0]) if known else call(name, symbol(scores))
                    error = total(
                        [formulas.with_probabilities(term), negate(symbol(as_given(target)))]
                    )
                    return tidy(Term("divide", (error, number(n)), shape=scores.shape))
    return None


def _agree(a: Array, b: Array) -> bool:
    precision = 100 * np.finfo(np.result_type(a, 1.0)).eps
    return bool(0 < np.abs(b).max() < np.inf and np.abs(a - b).max() <= precision * np.abs(b).max())
