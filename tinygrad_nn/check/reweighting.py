"""Check once more with another incoming gradient, where the first could hide a bug."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tinygrad_nn.check.judge import Judge
from tinygrad_nn.check.problem import OTHER_WEIGHT, Variable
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


def second_opinions(judge: Judge) -> Iterator[Judge]:
    """Give a judge for each further incoming gradient that is worth a pass."""
    problem = judge.problem
    if problem.nonlinear:
        yield Judge(
            problem.weighted(OTHER_WEIGHT * problem.weights), trusts_kinks=judge.trusts_kinks
        )

    # If an element feeds a large output and a faint one, the faint one's share is drowned.
    moved = problem.output_at(problem.nudged(1e-6, problem.random_way()))
    moves = np.nan_to_num(abs(moved - problem.output), posinf=0)
    is_real = moves > 1e3 * problem.precision * abs(problem.output)  # and not mere rounding
    if (is_real & (moves < _FAINT * moves.max())).any():
        yield _Levelled(judge, np.where(is_real, np.minimum(moves.max() / moves, _MOST_GAIN), 1.0))
