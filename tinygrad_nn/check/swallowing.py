"""Find rounding that leaves no trace in a function's values.

From outside, `(sin(x) + 1e16) - 1e16` is the constant 0, and any other gradient looks wrong. So
we run the function on arrays that watch its sums. Where a sum swallows one of its terms, they
change its last digit, and we see how far the outputs follow.
"""

from typing import Any

import numpy as np

from tinygrad_nn.check.problem import Problem
from tinygrad_nn.engine import trees

_RUNS = 3  # since the changes to two sums may cancel
_SWALLOWED = 1e3  # a term this many times the sum's last digit has kept only three of its own


def hidden_rounding(problem: Problem) -> float:
    """Estimate the error in the weighted outputs from large numbers that cancel inside."""
    rng: np.random.Generator | None = np.random.default_rng(0)

    class Watched(np.ndarray[Any, Any]):
        def __getitem__(self, index: Any) -> Any:
            return watched(super().__getitem__(index))

        def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
            terms, options = trees.apply(plain, (inputs, options))
            is_sum = method == "__call__" and ufunc in (np.add, np.subtract)
            least = np.minimum(*map(np.abs, terms)) if is_sum else 0.0  # before += overwrites it
            result = getattr(ufunc, method)(*terms, **options)
            if rng and is_sum and result.dtype.kind == "f":
                digit = abs(np.spacing(result))
                is_swallowed = (least > 0) & (least < _SWALLOWED * digit)
                result += np.where(is_swallowed, digit * rng.integers(-3, 4, result.shape), 0)
            return watched(result)

    def watched(x: Any) -> Any:
        is_float = isinstance(x, np.ndarray | np.generic) and x.dtype.kind == "f"
        return np.asarray(x).view(Watched) if rng and is_float else x

    def plain(x: Any) -> Any:
        return x.view(np.ndarray) if isinstance(x, Watched) else x

    values = [watched(x) for x in problem.values]
    try:
        outputs = [problem.output_at(values) for _ in range(_RUNS)]
    finally:
        rng = None  # an array that the function has kept is an ordinary one from now on
    moves = np.fmax.reduce(abs(np.array(outputs) - problem.output))
    is_hidden = (_SWALLOWED * problem.precision * abs(problem.output) < moves) & (moves < np.inf)
    return float(abs(problem.weights * moves)[is_hidden].max(initial=0.0))
