"""Run a forward function without NumPy's warnings, and find out how it behaves."""

import contextvars
from collections.abc import Callable
from typing import Any

import numpy as np

# NumPy keeps its error state in a context variable. Running in a copy of this context
# is ten times cheaper than `with np.errstate(...)`, which matters once for every op.
# A NaN is not an error until it reaches a loss or a gradient, and `backward` reports that.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")
quiet = _QUIET.copy


def acts_elementwise(forward: Callable[..., Any], arity: int) -> bool:
    """Move one element of every input, and see whether any other element of the output moves."""
    if isinstance(forward, np.ufunc):
        return forward.signature is None
    sample = np.array([[0.5, 0.2, 0.7], [0.3, 0.8, 0.1], [0.6, 0.4, 0.9]])
    try:
        before = quiet().run(forward, *(sample.copy() for _ in range(arity)))
        for element in np.ndindex(sample.shape):
            moved = sample.copy()
            moved[element] = 0.95
            after = np.array(quiet().run(forward, *(moved.copy() for _ in range(arity))))
            after[element] = before[element]
            if after.shape != sample.shape or not np.array_equal(before, after, equal_nan=True):
                return False
    except Exception:  # it wants other shapes, other types or settings
        return False
    return True
