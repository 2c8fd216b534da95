"""Compare the claimed slope along a line with the measured one, at as little cost as will do."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tinygrad_nn.check.line import USUAL_RUNG, Line
from tinygrad_nn.check.noise import backward_noise, forward_noise
from tinygrad_nn.check.problem import Problem, Variable, norm
from tinygrad_nn.check.slopes import Estimate, Slopes, slopes_by_step
from tinygrad_nn.ops.op import Array

MATCH = 1e-7
"""Two numbers this close, relative to their size, are equal: float32 cannot tell them apart."""

SHARP = 1e-3
"""A measurement counts if its error is below this share of the gradient."""

_GROUP_MATCH = 3e-5  # of the faintest element in a group


class Measurement(NamedTuple):
    """What we found along a line."""

    line: Line
    claim: float
    slope: float
    error: float
    wrong: bool = False
    sharp: bool = True  # precise enough to mean something
    kink: tuple[float, float] | None = None  # the slopes on the left and on the right
    step: float = 0.0  # the shortest that shows a wrong claim to be wrong


class Judge:
    """Measures lines for one problem."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.effects = {
            x: abs(np.nan_to_num(claim.ravel(), posinf=0.0, neginf=0.0)) * x.scales
            for x, claim in problem.claims.items()
            if claim is not None and claim.shape == x.value.shape and claim.size
        }
        """How far each element is claimed to move the result, when it moves by its own scale."""

    @cached_property
    def noise(self) -> dict[Variable, Array]:
        """The rounding error in each claimed gradient."""
        return backward_noise(self.problem)

    def claims_zero(self, x: Variable) -> bool:
        """Tell whether a variable's whole gradient is zero, or mere rounding error."""
        claim = abs(self.problem.claims[x].ravel())
        return not claim.any() or norm(claim) <= norm(self.noise[x])

    def measure(self, line: Line, *, hurry: bool = False) -> Measurement:
        """Try the cheap ways first. With `hurry`, a cheap one may also find a claim wrong."""
        claim = line.along(self.problem.claims[line.variable])
        effects = self.effects[line.variable]
        enough = SHARP * (effects.max() if line.single else norm(effects)) / line.reach
        found = self._glance(line, claim, enough) or (_steady(line, claim) if hurry else None)
        found = found or self._study(line, claim, enough)
        if found.error <= max(enough, SHARP * abs(found.slope)) or found.wrong:
            return found
        # A gradient of zero has no size of its own to compare with.
        others = max(1.0, *(each.max() for each in self.effects.values()))
        is_zero = found.error * line.reach <= SHARP * others and self.claims_zero(line.variable)
        return found._replace(sharp=is_zero)

    def _glance(self, line: Line, claim: float, enough: float) -> Measurement | None:
        """Settle the easy lines. A close match is no accident, so it needs no error estimate."""
        usual = line.rung(USUAL_RUNG)
        faintest = self.effects[line.variable][line.elements].min()
        close = MATCH * abs(claim) if line.single else _GROUP_MATCH * faintest
        if not close:
            blur = line.rounding(everywhere=True) / usual.step
            is_flat = claim == usual.bend == usual.central == 0 and blur <= 1e-3 * enough
            return Measurement(line, claim, 0.0, blur) if is_flat else None

        def extrapolated() -> float:
            short, long = line.rung(USUAL_RUNG - 4), line.rung(USUAL_RUNG - 5)
            ratio = (long.step / short.step) ** 2
            return (ratio * short.central - long.central) / (ratio - 1)

        tries: list[Callable[[], float]] = [lambda: usual.central, extrapolated]
        for attempt in [*tries, lambda: line.rung(USUAL_RUNG + 2).central]:
            if (
                line.step(USUAL_RUNG + 2) > 0
                and abs((slope := attempt()) - claim) <= close < np.inf
            ):
                # Halfway between the sides of a kink is a fair gradient, but worth a mention.
                if line.single and usual.bend > 0.01 * usual.step * abs(claim):
                    return None
                return Measurement(line, claim, slope, close)
        return None

    def _study(self, line: Line, claim: float, enough: float) -> Measurement:
        """Climb the ladder, and rule out every innocent reason before calling a claim wrong."""
        if abs(line.rung(USUAL_RUNG).central - claim) <= enough:
            slopes = slopes_by_step(line.ladder(deepest=2 * USUAL_RUNG))[-1]
            found = _agreement(line, claim, slopes, 0.0)
            if found and found.error <= 1e-3 * enough:
                return found

        ladder = line.ladder()
        exact = _agreement(line, claim, slopes_by_step(ladder)[-1], 0.0)
        if exact and exact.kink and exact.error <= 1e-3 * enough:
            return exact
        noise = forward_noise(line, ladder)
        history = slopes_by_step(ladder, noise)
        if found := _agreement(line, claim, history[-1], 0.0):
            return exact if exact and claim and found.error > enough >= exact.error else found
        slack = norm(self.noise[line.variable][line.elements] * line.direction)
        if found := _agreement(line, claim, history[-1], slack):
            return found

        slopes = history[-1]
        slope, error = _best(slopes)
        step = next(each.step for each in history if not each.allows(claim, slack))
        if exact and claim:  # true of the finest steps only: are those stairs meant?
            is_meant = noise > 1e-4 * abs(self.problem.output * self.problem.weights).max()
            return exact if is_meant else Measurement(line, claim, slope, abs(slope - claim))
        if line.single and self._varies(line, claim, step, abs(slope - claim)):
            return Measurement(line, claim, slope, error + abs(slope - claim))
        return Measurement(line, claim, slope, error, True, True, _kink(slopes), step)

    def _varies(self, line: Line, claim: float, step: float, gap: float) -> bool:
        """Tell whether backward itself says that the step was too long to see its slope."""
        if step < 1e-4 * line.reach or not np.isfinite(claim):
            return False
        around = [self.problem.claims_at(line.values_at(t)) for t in (-step, step)]
        slopes = np.array([line.along(each[line.variable]) for each in around])
        return bool(abs(slopes.mean() - claim) > gap / 2 or np.ptp(slopes) > 100 * gap + abs(claim))


def _agreement(line: Line, claim: float, slopes: Slopes, slack: float) -> Measurement | None:
    """Accept the claim if the slopes allow it, and say how precisely they pin it down."""
    central, sides = slopes.central, slopes.sides
    if not np.isfinite(claim):
        known = any(side.error < abs(side.value) or side.error < 1 for side in sides)
        return None if known else Measurement(line, claim, np.nan, np.inf)
    slack += MATCH * abs(claim) * line.single
    if not slopes.allows(claim, slack):
        return None
    if central.agrees(claim, slack) and central.error < np.inf and not slopes.at_kink:
        return Measurement(line, claim, central.value, central.error + slack)
    if len(sides) == 1 and not sides[0].agrees(claim, slack):
        return Measurement(line, claim, sides[0].value, np.inf)
    slope, error = _best(slopes)
    if not slopes.at_kink:
        error = max(error, abs(slope - claim))
    return Measurement(line, claim, slope, error + slack, kink=_kink(slopes))


def _best(slopes: Slopes) -> Estimate:
    sides = slopes.sides
    if not sides or (slopes.central.error < min(s.error for s in sides) and not slopes.at_kink):
        return slopes.central
    return Estimate(sum(s.value for s in sides) / len(sides), max(s.error for s in sides))


def _kink(slopes: Slopes) -> tuple[float, float] | None:
    is_kink = slopes.at_kink and len(slopes.sides) == 2
    return (slopes.left.value, slopes.right.value) if is_kink else None


def _steady(line: Line, claim: float) -> Measurement | None:
    """Trust two quite different steps that give the same slope, and show no kink."""
    long, short = line.rung(USUAL_RUNG), line.rung(USUAL_RUNG + 2)
    slope, error = long.central, 10 * abs(long.central - short.central) + MATCH * abs(long.central)
    smooth = short.bend / short.step <= long.bend / long.step / 3 + error
    if smooth and error < 1e-5 * abs(slope) and not abs(slope - claim) <= 100 * error:
        return Measurement(line, claim, slope, error, wrong=True, step=long.step)
    return None
