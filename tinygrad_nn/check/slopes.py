"""Estimate a slope, and the error of that estimate, from difference quotients.

A large step suffers from curvature and a small one from rounding, and no one step suits every
function. So we take a whole ladder of steps, extrapolate neighbouring rungs to a step of zero
(Richardson extrapolation), and keep the result that the evidence supports best.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tinygrad_nn.ops.op import Array

_ORDERS = 4  # how many powers of the step extrapolation may cancel


class Rung(NamedTuple):
    """How the function changed over one step to each side."""

    step: float
    right: float  # f(x + step) − f(x)
    left: float  # f(x − step) − f(x)
    bend: float  # |right + left|, taken for each output alone and then added up
    rounding: float  # the error that storing these values in floating point brings

    @property
    def central(self) -> float:
        """The central difference quotient."""
        return (self.right - self.left) / (2 * self.step)


class Estimate(NamedTuple):
    """A number, give or take `error`."""

    value: float
    error: float

    def agrees(self, value: float, slack: float = 0.0) -> bool:
        """Tell whether `value` is within the error."""
        return abs(self.value - value) <= self.error + slack


class Slopes(NamedTuple):
    """The slope seen from the left, from the right and from both, with steps up to `step`."""

    step: float
    left: Estimate
    right: Estimate
    central: Estimate
    bend: Estimate

    @property
    def at_kink(self) -> bool:
        """Whether the two sides clearly differ."""
        return not self.left.agrees(self.right.value, self.right.error)

    @property
    def sides(self) -> list[Estimate]:
        """The sides that have a slope. At a jump or at the edge of the domain, one has none."""
        best = min(self.left.error, self.right.error)
        return [
            side
            for side in (self.left, self.right)
            if side.error < np.inf and (side.error == best or side.error < abs(side.value))
        ]

    @property
    def best(self) -> Estimate:
        """The one number that describes the slope best."""
        sides = self.sides
        if not sides or (self.central.error <= max(s.error for s in sides) and not self.at_kink):
            return self.central
        return Estimate(sum(s.value for s in sides) / len(sides), max(s.error for s in sides))

    @property
    def kink(self) -> tuple[float, float] | None:
        """The slopes on the left and on the right, if both exist and they differ."""
        is_kink = self.at_kink and len(self.sides) == 2
        return (self.left.value, self.right.value) if is_kink else None

    def refutes(self, claim: float, slack: float = 0.0) -> bool:
        """Tell whether the claim is off, assuming that there is no kink too faint to see."""
        is_off = not self.central.agrees(claim, slack + self.central.error)
        is_best = self.best is self.central and self.central.error < np.inf
        return (is_best and is_off) or not self.allows(claim, slack)

    def allows(self, claim: float, slack: float = 0.0) -> bool:
        """Tell whether the claim lies between the one-sided slopes, as far as we know them."""
        sides = [side for side in (self.left, self.right) if side.error < np.inf]
        if not sides:
            return True
        low = min(side.value - side.error for side in sides)
        high = max(side.value + side.error for side in sides)
        if self.at_kink and self.bend.error < self.bend.value:
            # Each output has a kink of its own, and may take its own side of it.
            slack += max(0.0, self.bend.value + self.bend.error - (high - low)) / 2
        return low - slack <= claim <= high + slack


def slopes_by_step(rungs: Sequence[Rung], noise: float = 0.0) -> list[Slopes]:
    """Give the best slopes known at each rung, going up from the smallest step.

    `noise` is the error in the function's values, where that is more than their rounding.
    """
    step, right, left, bend, rounding = np.array(rungs).T
    blur = np.maximum(rounding, noise) / step
    series = [
        _climb(*_extrapolate(-left / step, 2 * blur, step, 1)),
        _climb(*_extrapolate(right / step, 2 * blur, step, 1)),
        _climb(*_extrapolate((right - left) / (2 * step), blur, step, 2)),
        _climb(*_extrapolate(bend / step, 4 * blur, step, 1)),
    ]
    return [*map(Slopes, step.tolist(), *series)]


def _extrapolate(
    quotients: Array, blur: Array, steps: Array, power: int
) -> tuple[Array, Array, Array]:
    """For each rung, get a slope from it and those below, its error, and the share of noise.

    The quotients' own error is a series in `steps ** power`.
    """
    count = len(quotients)
    table = np.full((3, _ORDERS + 1, count), np.nan)  # Neville's table, an order in each row
    values, errors, blurs = table
    values[0], blurs[0] = quotients, blur
    for order in range(1, _ORDERS + 1):
        weight = 1 / ((steps[order:] / steps[:-order]) ** power - 1)
        below, above = values[order - 1, order - 1 : -1], values[order - 1, order:]
        values[order, order:] = below + weight * (below - above)
        blurs[order, order:] = (1 + weight) * blurs[order - 1, order - 1 : -1]
        blurs[order, order:] += weight * blurs[order - 1, order:]
        # A value is only as good as its agreement with a lower order and with a lower rung.
        errors[order, order:] = abs(values[order, order:] - below)
        errors[order, 1:] = np.maximum(errors[order, 1:], abs(np.diff(values[order])))
    errors[:] = np.nan_to_num(2 * errors + blurs, nan=np.inf, posinf=np.inf)
    best_values, best_errors, best_blurs = table[:, errors.argmin(axis=0), np.arange(count)]
    return best_values, best_errors, best_blurs


def _climb(values: Array, errors: Array, blurs: Array) -> list[Estimate]:
    """Go up the ladder for as long as larger steps confirm what the smaller ones said.

    A derivative is a limit, so small steps have the last word. A large step may well give a
    steady answer that is false: it can jump over a kink, or over a whole oscillation.
    """
    best, low, high = Estimate(np.nan, np.inf), -np.inf, np.inf
    found, climbing = [], True
    for value, error, blur in zip(values.tolist(), errors.tolist(), blurs.tolist(), strict=True):
        if climbing and error < np.inf:
            if best.error == np.inf and error > 100 * blur:
                error += abs(value)  # still changing at the smallest step: there may be no limit
            low, high = max(low, value - 3 * error), min(high, value + 3 * error)
            climbing = low <= high and error <= 30 * best.error
            if climbing and error < best.error:
                best = Estimate(value, error)
        found.append(best)
    return found
