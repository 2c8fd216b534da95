"""Compare the claimed slope along a line with the measured one, at as little cost as will do."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tinygrad_nn.check.line import USUAL_RUNG, Line
from tinygrad_nn.check.noise import backward_noise, forward_noise
from tinygrad_nn.check.problem import Problem, Variable, norm
from tinygrad_nn.check.slopes import Slopes, slopes_by_step
from tinygrad_nn.check.swallowing import hidden_rounding
from tinygrad_nn.ops.op import Array

MATCH = 1e-7
"""Two numbers this close, relative to their size, are equal: float32 cannot tell them apart."""

SHARP = 1e-3
"""A measurement counts if its error is below this share of the gradient."""

_AMPLY = 1e-3  # a shortcut must be this much sharper than is needed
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


class Judge:
    """Measures lines for one problem. With `trusts_kinks`, it accepts any claim at a kink."""

    def __init__(self, problem: Problem, *, trusts_kinks: bool = False) -> None:
        self.problem, self.trusts_kinks = problem, trusts_kinks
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

    @cached_property
    def hidden(self) -> float:
        """The rounding error inside the function that its values do not show."""
        return hidden_rounding(self.problem)

    def claims_zero(self, x: Variable) -> bool:
        """Tell whether a variable's whole gradient is zero, or mere rounding error."""
        claim = abs(self.problem.claims[x].ravel())
        return not claim.any() or norm(claim) <= norm(self.noise[x])

    def precision(self, found: Measurement) -> float:
        """Give a measurement's error as a share of its variable's largest gradient."""
        return float(found.error * found.line.reach / self.effects[found.line.variable].max())

    def measure(self, line: Line, *, hurry: bool = False) -> Measurement:
        """Try the cheap ways first. With `hurry`, a cheap one may also find a claim wrong."""
        claim = line.along(self.problem.claims[line.variable])
        effects = self.effects[line.variable]
        enough = SHARP * (effects.max() if line.single else norm(effects)) / line.reach
        found = self._glance(line, claim, enough)
        if (hurry or not line.single) and not found:  # a group is only a lead to follow
            found = _steady(line, claim, _AMPLY * enough)
        found = found or _short_climb(line, claim, enough) or self._study(line, claim, enough)
        if found.wrong and found.kink and self.trusts_kinks:
            return found._replace(wrong=False)
        if found.wrong and np.isfinite(claim) and self.hidden:  # the last innocent reason
            blurred = self._weigh(line, claim, slopes_by_step(line.ladder(), self.hidden))
            found = found if blurred.wrong else blurred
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
            is_flat = claim == usual.bend == usual.central == 0 and blur <= _AMPLY * enough
            return Measurement(line, claim, 0.0, blur) if is_flat else None

        for slope in _cheap_slopes(line):
            if abs(slope - claim) <= close < np.inf:
                # Halfway between the sides of a kink is a fair gradient, but worth a mention.
                may_be_kink = line.single and usual.bend > 0.01 * usual.step * abs(claim)
                return None if may_be_kink else Measurement(line, claim, slope, close)
        return None

    def _study(self, line: Line, claim: float, enough: float) -> Measurement:
        """Climb the whole ladder, first taking the function's values as exact, then as noisy."""
        ladder = line.ladder()
        history = slopes_by_step(ladder)
        exact = _accepted(line, claim, history[-1])
        if exact.kink and exact.error <= _AMPLY * enough:
            return exact
        near = [rung for rung in ladder if rung.step < 1e-3 * line.reach]
        has_flat_side = not (any(rung.left for rung in near) and any(rung.right for rung in near))
        if has_flat_side and not claim and exact.error < np.inf:
            return exact  # a stair that wide is no rounding

        # Noise matters unless the finest steps and a long one tell the same story.
        slope, error = history[-1].best
        doubt = error + abs(line.rung(USUAL_RUNG - 3).central - slope)
        is_plain = max(enough, 1e6 * doubt) < abs(slope)
        noise = 0.0 if is_plain else forward_noise(line, ladder)
        found = self._weigh(line, claim, slopes_by_step(ladder, noise) if noise else history)
        if exact.error < SHARP * abs(claim) and (found.wrong or found.error > enough):
            # The finest steps confirm the claim, and longer ones cross stairs. Tall stairs are
            # meant, as in x % 1. Low ones may be meant or be rounding, and we cannot tell.
            if not found.wrong or noise > 1e-4 * abs(self.problem.output).max():
                return exact
            return Measurement(line, claim, found.slope, abs(found.slope - claim))
        return found

    def _weigh(self, line: Line, claim: float, history: list[Slopes]) -> Measurement:
        """Rule out every innocent reason for a gap before calling a claim wrong."""
        slopes = history[-1]
        slope, error = slopes.best
        if not np.isfinite(claim):
            is_finite = error < max(abs(slope), SHARP)
            error = error if is_finite else np.inf
            return Measurement(line, claim, slope, error, wrong=is_finite, kink=slopes.kink)
        slack = self._slack(line, claim) if slopes.refutes(claim) else 0.0
        if not slopes.refutes(claim, slack):
            return _accepted(line, claim, slopes, slack)

        gap = abs(slope - claim)
        step = next(each.step for each in history if each.refutes(claim, slack))
        could_be_misled = step > 1e-4 * line.reach or slopes.allows(claim, slack)
        # A group's verdict only decides whether to look closer, so it may err on that side.
        is_final = line.single or error + gap <= SHARP * self.effects[line.variable].max()
        if could_be_misled and is_final and self._varies(line, claim, step, gap):
            return Measurement(line, claim, slope, error + gap)
        return Measurement(line, claim, slope, error + slack, wrong=True, kink=slopes.kink)

    def _slack(self, line: Line, claim: float) -> float:
        """Bound the part of a claim that is rounding error, or that rounding hides from us."""
        problem, x = self.problem, line.variable
        slack = norm(self.noise[x][line.elements] * line.direction)
        slack += MATCH * abs(claim) * line.single
        # An output that never moved may have been due to, by less than its last digit.
        visible = line.along(problem.claims_at(problem.values, problem.weights * line.moved)[x])
        hidden = 4 * line.rounding(everywhere=True) / line.step(0)
        return slack + float(np.fmin(abs(claim - visible), hidden))

    def _varies(self, line: Line, claim: float, step: float, gap: float) -> bool:
        """Tell whether backward itself says that a step spans a kink or an oscillation."""

        def offset(distance: float) -> float:
            around = (self.problem.claims_at(line.values_at(t)) for t in (-distance, distance))
            return sum(line.along(claims[line.variable]) for claims in around) / 2 - claim

        offsets = np.array([offset(step / 2**k) for k in range(6)])
        return bool((abs(4 * offsets[1:] - offsets[:-1]) > gap).any())  # plain curvature cancels


def _cheap_slopes(line: Line) -> Iterator[float]:
    """Try the usual step, then longer ones against rounding, then a shorter one against kinks."""
    if line.step(USUAL_RUNG + 2) > 0:
        yield line.rung(USUAL_RUNG).central
        short, long = line.rung(USUAL_RUNG - 4), line.rung(USUAL_RUNG - 5)
        ratio = (long.step / short.step) ** 2
        yield (ratio * short.central - long.central) / (ratio - 1)
        yield line.rung(USUAL_RUNG + 2).central


def _short_climb(line: Line, claim: float, enough: float) -> Measurement | None:
    """Confirm a claim that looks about right, if nothing is going on at the finest steps."""
    if not abs(line.rung(USUAL_RUNG).central - claim) <= enough:
        return None
    ladder = line.ladder(short=True)
    found, finest = _accepted(line, claim, slopes_by_step(ladder)[-1]), ladder[0]
    stray = max(finest.bend, abs(finest.central - claim) * finest.step)
    is_straight = stray <= enough * finest.step + 100 * finest.rounding
    return found if is_straight and found.error <= _AMPLY * enough else None


def _accepted(line: Line, claim: float, slopes: Slopes, slack: float = 0.0) -> Measurement:
    """Say how precisely the slopes confirm a claim. If they do not, the error is infinite."""
    (slope, error), kink = slopes.best, slopes.kink
    slack = max(slack, MATCH * abs(claim) * line.single)
    if not np.isfinite(claim + slope) or slopes.refutes(claim, slack):
        return Measurement(line, claim, slope, np.inf)
    # Where the other side is spoilt, one side that agrees is enough.
    options = [(error if kink else max(error, abs(slope - claim)), slope)]
    options += [(side.error, side.value) for side in slopes.sides if side.agrees(claim, slack)]
    error, slope = min(options)
    return Measurement(line, claim, slope, error + slack, kink=kink)


def _steady(line: Line, claim: float, least: float) -> Measurement | None:
    """Trust two quite different steps that give the same slope, and show no kink.

    A slope below `least` may be a remnant of rounding, and needs the whole ladder.
    """
    long, short = line.rung(USUAL_RUNG), line.rung(USUAL_RUNG + 2)
    slope, error = long.central, 10 * abs(long.central - short.central) + MATCH * abs(long.central)
    smooth = short.bend / short.step <= long.bend / long.step / 3 + error
    if smooth and max(least, 1e5 * error) < abs(slope) and not abs(slope - claim) <= 100 * error:
        return Measurement(line, claim, slope, error, wrong=True)
    return None
