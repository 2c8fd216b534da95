"""The function along one line through the point being checked."""

import math

import numpy as np

from tinygrad_nn.check.problem import EPSILON, Problem, Variable, flatten, norm
from tinygrad_nn.check.slopes import Rung
from tinygrad_nn.ops.op import Array

_RATIO = math.pi  # between steps. With an irrational one, no period fits into them all.
_DEPTH = 31  # rungs from a number's size down to its last digit
_MOST_RUNGS = 64  # beyond those, at either end
_TINY = float(np.finfo(float).tiny)  # below it, numbers lose their digits

USUAL_RUNG = 10
"""A step of about ∛ε times the scale, which suits a central difference on most functions."""


class Line:
    """Move one element, or many in a random direction, and watch the weighted outputs."""

    def __init__(self, problem: Problem, variable: Variable, elements: Array) -> None:
        self.problem, self.variable, self.elements = problem, variable, elements
        self.start = variable.value.ravel()[elements]
        self.scales = variable.scales[elements]
        self.single = len(elements) == 1
        # For one element, a slope along the line is that element's gradient.
        self.reach = float(self.scales[0]) if self.single else 1.0
        self.direction = np.ones(1) if self.single else self.scales * problem.random(len(elements))
        self.evaluations = 0
        self._place = problem.variables.index(variable)
        self._rungs: dict[int, Rung] = {}
        self._moved = np.zeros(problem.output.size, bool)

    def along(self, gradient: Array) -> float:
        """Get the slope along this line that a gradient implies."""
        return float(gradient.ravel()[self.elements] @ self.direction)

    def values_at(self, distance: float) -> list[Array]:
        """Get every variable's value at a point of the line."""
        values = list(self.problem.values)
        moved = values[self._place] = values[self._place].copy()
        moved.reshape(-1)[self.elements] = self.start + distance * self.direction
        return values

    def change(self, distance: float) -> Array:
        """Get the change in each weighted output. It is NaN outside the function's domain.

        Subtracting before summing keeps the rounding of unmoved outputs out of the result.
        """
        problem = self.problem
        self.evaluations += 1
        try:
            output = flatten(problem.forward(self.values_at(distance)))
        except (ValueError, ArithmeticError, AssertionError):
            output = np.zeros(0)
        except Exception:
            if abs(distance) < 1e-4 * self.reach:
                raise  # so close to the user's own point, this is no matter of domains
            output = np.zeros(0)
        if output.shape != problem.output.shape:
            return problem.output * np.nan
        output -= problem.output
        output *= problem.weights
        return output

    def step(self, number: int) -> float:
        """Get the step at a rung. Rung 0 is about the scale, and later ones are shorter."""
        return self.exact(0.7 * self.reach * _RATIO**-number)

    def exact(self, distance: float) -> float:
        """Round a distance so that one element can move by exactly that much, either way."""
        size = math.copysign(self.start[0], distance)
        return (size + distance) - size if self.single else distance

    def rung(self, number: int) -> Rung:
        """Evaluate the function a step to either side."""
        if number not in self._rungs:
            step = self.step(number)
            right, left = self.change(step), self.change(-step)
            sizes = np.fmax(abs(right), abs(left))
            self._moved |= sizes > 0
            self._rungs[number] = Rung(
                step,
                float(right.sum()),
                float(left.sum()),
                float(abs(right + left).sum()),
                float(np.fmax.reduce(sizes * self.problem.precision, initial=0.0)),
            )
        return self._rungs[number]

    def ladder(self, deepest: float = math.inf) -> list[Rung]:
        """List the rungs, from the last digit of the smallest element up to a step of about 1."""
        sizes = abs(self.start) / self.scales
        below = -math.log(max(sizes.min(), _TINY), _RATIO) if sizes.all() else 8
        above = -math.log(min(self.scales.max(), 1.0), _RATIO)
        bottom = min(_DEPTH + min(below, _MOST_RUNGS), deepest)
        numbers = range(int(bottom), -int(min(above, _MOST_RUNGS)) - 1, -1)
        rungs = [self.rung(number) for number in numbers if self.step(number) > 0]
        rounding = max(self.rounding(everywhere=not self._moved.any()), _jitter(rungs[:6]))
        return [rung._replace(rounding=rung.rounding + rounding) for rung in rungs]

    def rounding(self, *, everywhere: bool) -> float:
        """Bound the rounding error in the outputs that this line has moved, or in all."""
        problem = self.problem
        errors = problem.weights * problem.precision * problem.output
        total = float(abs(errors).max()) if everywhere else norm(errors[self._moved])
        claim = problem.claims[self.variable]
        if not self.single:  # the moved elements are rounded too
            total += EPSILON * norm(claim.ravel()[self.elements] * self.start)
        return total + _TINY


def _jitter(shortest: list[Rung]) -> float:
    """Over the shortest steps a function is straight, so what strays from that is rounding."""
    step, right, left, *_ = np.array(shortest).T
    strays = [abs(side - side[-1] / step[-1] * step).max() for side in (right, left)]
    return float(np.nan_to_num(np.min(strays), posinf=0.0))
