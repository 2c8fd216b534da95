"""Listen to the faint outputs too.

If an element feeds a large output and a tiny one, a mistake in the tiny one's share of its
gradient is drowned. A second pass gives such outputs larger weights.
"""

from functools import cached_property

import numpy as np

from tinygrad_nn.check.judge import Judge
from tinygrad_nn.check.problem import Variable
from tinygrad_nn.ops.op import Array

_FAINT = 1e-4
_MOST_GAIN = 1e8


class _Levelled(Judge):
    def __init__(self, first: Judge, gains: Array) -> None:
        problem = first.problem.weighted(first.problem.weights * gains)
        super().__init__(problem, trusts_kinks=first.trusts_kinks)
        self._first, self._gain = first, gains.max()

    @cached_property
    def noise(self) -> dict[Variable, Array]:
        """Larger weights also amplify what backward loses to rounding."""
        own, first = super().noise, self._first.noise
        return {x: own[x] + self._gain * first[x].max(initial=0.0) for x in own}


def levelled(judge: Judge) -> Judge | None:
    """If some outputs move far less than others, get a judge for whom they all count."""
    problem = judge.problem
    if problem.output.size == 1:
        return None
    moves = np.nan_to_num(abs(problem.output_at(problem.nudged(1e-6)) - problem.output), posinf=0)
    is_real = moves > 1e3 * problem.precision * abs(problem.output)  # and not mere rounding
    if not (is_real & (moves < _FAINT * moves.max())).any():
        return None
    return _Levelled(judge, np.where(is_real, np.minimum(moves.max() / moves, _MOST_GAIN), 1.0))
