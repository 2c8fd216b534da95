"""The function along one line through the point being checked."""

import math

import numpy as np

from tinygrad_nn.check.problem import EPSILON, Problem, Variable, norm
from tinygrad_nn.check.slopes import Rung
from tinygrad_nn.ops.op import Array

_LOG_RATIO = math.log(math.pi)  # between steps. It is irrational, so no period fits them all.
_DEPTH = 32  # rungs from a number's size down to its last digit
_SHORT_DEPTH = 20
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
        self.direction = np.ones(1) if self.single else self._random_direction()
        self.evaluations = 0
        self._rungs: dict[int, Rung] = {}
        self.moved = np.zeros(problem.output.size, bool)  # the outputs that have changed so far

    def _random_direction(self) -> Array:
        """Avoid a direction in which the claims cancel, since a wrong factor would cancel too."""
        claims = self.problem.claims[self.variable].ravel()[self.elements]
        while True:
            direction = self.scales * self.problem.random(len(self.elements))
            if not abs(claims @ direction) < norm(claims * direction) / 2:
                return direction

    def along(self, gradient: Array) -> float:
        """Get the slope along this line that a gradient implies."""
        return float(gradient.ravel()[self.elements] @ self.direction)

    def values_at(self, distance: float) -> list[Array]:
        """Get every variable's value at a point of the line."""
        moved = self.variable.value.copy()
        moved.reshape(-1)[self.elements] = self.start + distance * self.direction
        return self.problem.with_value(self.variable, moved)

    def change(self, distance: float) -> Array:
        """Get the change in each weighted output. It is NaN outside the function's domain.

        Subtracting before summing keeps the rounding of unmoved outputs out of the result.
        """
        problem = self.problem
        self.evaluations += 1
        output = problem.output_at(self.values_at(distance), near=abs(distance) < 1e-4 * self.reach)
        output -= problem.output
        output *= problem.weights
        return output

    def step(self, number: int) -> float:
        """Get the step at a rung. Rung 0 is about the scale, and later ones are shorter."""
        return self.exact(0.7 * math.exp(math.log(self.reach) - number * _LOG_RATIO))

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
            self.moved |= sizes > 0
            self._rungs[number] = Rung(
                step,
                float(right.sum()),
                float(left.sum()),
                float(abs(right + left).sum()),
                float(np.fmax.reduce(sizes * self.problem.precision, initial=0.0)),
            )
        return self._rungs[number]

    def ladder(self, *, short: bool = False) -> list[Rung]:
        """List the rungs, smallest first. A `short` ladder leaves out the last few digits.

        The function may vary on the scale of the array, of the smallest element, or of 1.
        """
        sizes = (np.log(self.scales) - np.log(abs(self.start))) / _LOG_RATIO
        smallest = np.where(self.start == 0, 8, sizes).max()
        one = math.log(min(self.scales.max(), 1.0)) / _LOG_RATIO
        tops = {0, int(smallest), int(one)}
        numbers = {top + n for top in tops for n in range(_SHORT_DEPTH if short else _DEPTH)}
        steps = {self.step(number): number for number in numbers}
        rungs = [self.rung(steps[step]) for step in sorted(steps) if step > 0]
        rounding = self.rounding(everywhere=not self.moved.any())
        rounding = rounding if short else max(rounding, _jitter(rungs[:5]))
        return [rung._replace(rounding=rung.rounding + rounding) for rung in rungs]

    def rounding(self, *, everywhere: bool) -> float:
        """Bound the rounding error in the outputs that this line has moved, or in all."""
        problem = self.problem
        errors = problem.weights * problem.precision * problem.output
        total = float(abs(errors).max()) if everywhere else norm(errors[self.moved])
        claim = problem.claims[self.variable]
        if not self.single:  # the moved elements are rounded too
            total += EPSILON * norm(claim.ravel()[self.elements] * self.start)
        return total + _TINY


def _jitter(shortest: list[Rung]) -> float:
    """Over the shortest steps a function is straight, so what strays from that is rounding."""
    step, right, left, *_ = np.array(shortest).T
    strays = [abs(side - side[-1] / step[-1] * step).max() for side in (right, left)]
    return float(np.nan_to_num(np.min(strays), posinf=0.0))
