"""Measure how much rounding error a function really has.

It can be far more than the last digit of the result: there may be float32 inside, or a large
number that was added and taken away again. No formula sees that, so we look.
"""

from collections.abc import Sequence

import numpy as np

from tinygrad_nn.check.line import Line
from tinygrad_nn.check.problem import EPSILON, Problem, Variable
from tinygrad_nn.check.slopes import Rung
from tinygrad_nn.ops.op import Array

_SPLIT = 0.447  # where to cut an interval: off centre, or a regular staircase could look straight


def forward_noise(line: Line, ladder: Sequence[Rung]) -> float:
    """Find the height of the stairs that rounding makes of the function.

    Stairs are everywhere, while a true jump or a pole is on one side. So the smoother side counts.
    """
    heights = []
    for sign, changes in ((1, [r.right for r in ladder]), (-1, [r.left for r in ladder])):
        steps = [r.step for r, y in zip(ladder, changes, strict=True) if 0 < abs(y) < np.inf]
        if steps:
            near = [step for step in steps if step <= max(0.02 * line.reach, 30 * steps[0])]
            heights.append(_stair_height(line, sign * near[-1], ladder[0]))
            if heights[-1] <= 2 * ladder[0].rounding:
                break
    return min(heights, default=0.0)


def _stair_height(line: Line, end: float, finest: Rung) -> float:
    """Zoom in on the roughest spot between 0 and `end`, and see how much roughness remains.

    Halving the view divides the roughness of a curve by 4 and of a kink by 2. Stairs stay.
    """

    def point(t: float) -> tuple[float, float]:
        return line.exact(t), float(line.change(line.exact(t)).sum())

    def between(a: tuple[float, float], b: tuple[float, float]) -> tuple[float, float]:
        return point(a[0] + _SPLIT * (b[0] - a[0]))

    def roughness(view: Sequence[tuple[float, float]]) -> float:
        (t0, y0), (t1, y1), (t2, y2) = view
        gap = abs(y1 - y0 - (y2 - y0) * ((t1 - t0) / (t2 - t0)))
        return gap if gap < np.inf else 0.0

    # Stay clear of the point itself, which may sit on a jump.
    first, last = point(np.copysign(finest.step, end)), point(end)
    view, seen = [first, between(first, last), last], []
    while abs(view[2][0] - view[0][0]) > max(16 * finest.step, 64 * EPSILON * abs(view[2][0])):
        a, b, c = view
        points = [a, between(a, b), b, between(b, c), c]
        view = max((points[i : i + 3] for i in range(3)), key=roughness)
        seen.append(roughness(view))
        if max(seen[-4:]) <= finest.rounding and len(seen) >= 4:
            return 2 * finest.rounding

    # Go back out for as long as the roughness grows no faster than a random walk's, by √2 at
    # each doubling, as it does when many small stairs add up.
    height, limit = 0.0, np.inf
    for roughest in np.maximum.accumulate(seen[::-1])[3:].tolist():
        if roughest > limit:
            break
        height, limit = roughest, 2**0.5 * min(limit, 4 * roughest)
    return 2 * height


def backward_noise(problem: Problem) -> dict[Variable, Array]:
    """Bound the rounding error in each element of the claimed gradients.

    `1 - sigmoid(30)` is right in only three digits, and that is no mistake in the calculus.
    """
    claims = problem.claims_at(problem.values)
    weights, way = problem.weights, problem.random_way()
    # Backward is linear in the incoming gradient, so scaling that changes only the rounding.
    scaled = [(k, problem.claims_at(problem.values, k * weights)) for k in (1 + 7e-7, 1 - 4e-7)]
    wobbles = {x: np.fmax(*(abs(g[x] / k - claims[x]) for k, g in scaled)) for x in claims}
    largest = {x: np.fmax.reduce(abs(g[np.isfinite(g)]), initial=0.0) for x, g in claims.items()}

    # Over the first few ulps, rounding keeps jittering. A kink would jump once and stay.
    near = [problem.claims_at(problem.nudged(k * EPSILON, way)) for k in (2, 5, 9, 14)]
    size = max(abs(weights).max(), *largest.values())
    for x in claims:
        wobbles[x][wobbles[x] > max(1e-4 * largest[x], 1e-9 * size)] = 0.0  # no mere rounding
        jitter = np.ptp([each[x] for each in near], axis=0)
        wobbles[x] = np.fmax(wobbles[x], np.where(jitter <= 1e-9 * size, jitter, 0.0))

    # An exact gradient moves by a hair when the inputs do. A rounded one waits, then jumps.
    jumps = {x: np.zeros(x.value.size) for x in claims}
    for distance in np.geomspace(1e-15, 0.1, 18):
        for x, moved in problem.claims_at(problem.nudged(distance, way)).items():
            jumps[x] = np.where(jumps[x] > 0, jumps[x], abs(moved - claims[x]))
            ulps = 64 * EPSILON * abs(weights).max() * (distance < 0.01)
            is_small = jumps[x] <= max(3e-6 * largest[x], ulps)
            wobbles[x] = np.fmax(wobbles[x], np.where(is_small, jumps[x], 0.0))

    # Saturation rounds a tiny gradient to exactly 0. Unlike a forgotten one, that zero is gone
    # when the inputs are less extreme.
    for x, claim in claims.items():
        wobbles[x] = np.nan_to_num(wobbles[x], posinf=0.0)
        saturated = (claim == 0) & (problem.claims_elsewhere[x] > 0)
        wobbles[x][saturated] = max(EPSILON * largest[x], wobbles[x].max(initial=0.0))
    return {x: 8 * wobble for x, wobble in wobbles.items()}
