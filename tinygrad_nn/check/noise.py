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
            heights.append(_stair_height(line, sign * near[-1], ladder[0].step))
            if heights[-1] <= ladder[0].rounding:
                break
    return min(heights, default=0.0)


def _stair_height(line: Line, end: float, resolution: float) -> float:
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
    first, last = point(np.copysign(resolution, end)), point(end)
    view, seen = [first, between(first, last), last], []
    while abs(view[2][0] - view[0][0]) > max(16 * resolution, 64 * EPSILON * abs(view[2][0])):
        a, b, c = view
        points = [a, between(a, b), b, between(b, c), c]
        view = max((points[i : i + 3] for i in range(3)), key=roughness)
        seen.append(roughness(view))

    # Many small stairs add up like a random walk, whose roughness falls by √2. Allow for that.
    left = np.maximum.accumulate(seen[::-1])[::-1] * 2 ** (np.arange(len(seen)) / 2)
    lasting = (r for k, r in enumerate(seen[:-4]) if r * 2 ** (k / 2) <= 4 * left[k:-3].min())
    return 2 * max(lasting, default=0.0)


def backward_noise(problem: Problem) -> dict[Variable, Array]:
    """Bound the rounding error in each element of the claimed gradients.

    `1 - sigmoid(30)` is right in only three digits, and that is no mistake in the calculus.
    """
    claims = problem.claims_at(problem.values)
    weights = problem.weights
    # Backward is linear in the incoming gradient, so scaling that changes only the rounding.
    scaled = [(k, problem.claims_at(problem.values, k * weights)) for k in (1 + 7e-7, 1 - 4e-7)]
    wobbles = {x: np.fmax(*(abs(g[x] / k - claims[x]) for k, g in scaled)) for x in claims}
    largest = {x: np.fmax.reduce(abs(g[np.isfinite(g)]), initial=0.0) for x, g in claims.items()}

    # An exact gradient moves by a hair when the inputs do. A rounded one waits, then jumps.
    jumps = {x: np.zeros(x.value.size) for x in claims}
    for distance in np.geomspace(1e-15, 0.1, 12):
        for x, moved in problem.claims_at(problem.nudged(distance)).items():
            jumps[x] = np.where(jumps[x] > 0, jumps[x], abs(moved - claims[x]))
            plausible = max(
                1e-6 * largest[x], 64 * EPSILON * abs(weights).max() * (distance < 0.01)
            )
            wobbles[x] = np.fmax(wobbles[x], np.where(jumps[x] <= plausible, jumps[x], 0.0))
    return {
        x: 8 * np.nan_to_num(wobbles[x], posinf=0.0) + 4 * EPSILON * largest[x] * (g == 0)
        for x, g in claims.items()
    }
