"""Put into words what a check covered, what it met, and why it could not decide."""

from collections.abc import Iterable, Sequence

import numpy as np

from tinygrad_nn.check.findings import plainly
from tinygrad_nn.check.judge import Judge, Measurement
from tinygrad_nn.check.search import Survey
from tinygrad_nn.graph.display import counted

RANDOM = (
    "The function is random: it gives different results for the same inputs, so it has no slope "
    "to measure. Seed its generator inside it, or draw the random numbers outside."
)
_MOST_NAMES = 8


def listed(items: Iterable[str]) -> str:
    """Join names as a sentence would."""
    names = list(dict.fromkeys(items))
    if len(names) > _MOST_NAMES:
        names[_MOST_NAMES - 1 :] = [f"{len(names) - _MOST_NAMES + 1} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def coverage(passed: Sequence[Survey]) -> list[str]:
    """Say which variables were checked, and how."""

    def names(surveys: Sequence[Survey]) -> str:
        shapes = {each.variable.name: each.variable.value.shape for each in surveys}
        return listed(f"{x} ({'×'.join(map(str, s)) or 'scalar'})" for x, s in shapes.items())

    grouped = [each for each in passed if each.groups or each.unsampled]
    lines = []
    if alone := [each for each in passed if each not in grouped]:
        lines.append(f"Checked {names(alone)} against finite differences, element by element.")
    if grouped:
        count = sum(each.variable.value.size - each.unsampled for each in grouped)
        directions = sum(len(each.groups) for each in grouped)
        how = f"along {counted(directions, 'random direction')}" if directions else "by a sample"
        lines.append(f"Checked {names(grouped)} {how}, covering {count:,} elements.")
    return lines


def the_rest(passed: Sequence[Survey]) -> list[str]:
    """Name the variables that are right, where others are not."""
    return [f"Right: {listed(each.variable.name for each in passed)}."] if passed else []


def why_unclear(judge: Judge, unclear: Sequence[Measurement]) -> str:
    """Give the reason for an inconclusive check."""
    found, line = unclear[0], unclear[0].line
    names = listed(each.line.variable.name for each in unclear)
    if not line.single:
        return (
            f"The signal is lost in rounding, or among kinks, along random directions of {names}. "
            "Try smaller inputs, remove large constants, or use float64 throughout."
        )
    where = f"{line.variable.label(line.elements[0])} = {line.start[0]:.6g}"
    finest, rounding = line.ladder()[0], line.rounding(everywhere=True)
    expected = 1e3 * (rounding + abs(found.claim) * finest.step)
    if not (abs(finest.left) <= expected < np.inf and abs(finest.right) <= expected):
        return (
            f"The function has no measurable slope at {where}: it jumps, is infinitely steep, or "
            "is undefined nearby. Choose another point."
        )
    is_flat = not (finest.left or finest.right or judge.hidden)
    if is_flat and found.error * line.reach > 1e10 * rounding:
        return (
            f"The function is a staircase near {where}: flat up close, where backward gives "
            f"{found.claim:.3g}. Either that is wrong, or the signal is lost in rounding inside "
            "the function."
        )
    return (
        f"The signal is lost in rounding for {names}. At {where}, backward gives "
        f"{found.claim:.3g}, but the slope can only be measured to ± {found.error:.0e}. Remove "
        "large constants, avoid saturation, or use float64 throughout."
    )


def notes(judge: Judge, passed: Sequence[Survey]) -> list[str]:
    """Say where a passing check proves less than usual."""
    found = _kinks(passed)
    steep = [each for survey in passed if not survey.is_flat for each in survey.measurements]
    if (precision := max(map(judge.precision, steep), default=0.0)) > 1e-4:
        found.append(
            f"rounding limits this check. An error below {min(precision, 1) * 100:.1g}% of the "
            "largest gradient could pass."
        )
    if faint := [x.line for survey in passed if not survey.is_flat for x in survey.faint]:
        count = counted(sum(len(line.elements) for line in faint), "element")
        names = listed(line.variable.name for line in faint)
        found.append(f"at {count} of {names}, we could confirm only that the gradient is tiny.")
    if skipped := [x.name for x, claim in judge.problem.claims.items() if claim is None]:
        found.append(f"backward gives None for {listed(skipped)}, so that was not checked.")
    return found


def _kinks(passed: Sequence[Survey]) -> list[str]:
    kinks = [each for survey in passed for each in survey.elements.values() if each.kink]
    unsampled = sum(each.unsampled for each in passed)
    found = []
    if kinks:
        first, proviso = plainly(kinks[0])
        where = first.line.variable.label(first.line.elements[0])
        left, right = (0.0 if abs(side) <= first.error else side for side in first.kink or ())
        others = f" So it is at {counted(len(kinks) - 1, 'more kink')}." * (len(kinks) > 1)
        found.append(
            f"{where} sits on a kink, with slope {left:.4g} on the left and {right:.4g} on the "
            f"right{proviso}. The gradient, {first.claim + 0.0:.4g}, is accepted there.{others}"
        )
    if unsampled:
        found.append(f"elements on kinks were sampled, which left {unsampled:,} unchecked.")
    return found


def zero_gradients(judge: Judge, passed: Sequence[Survey]) -> list[str]:
    """Point out gradients that are zero throughout."""
    zeros = [x.variable.name for x in passed if x.is_flat and judge.claims_zero(x.variable)]
    which = "every gradient" if len(zeros) == len(passed) else f"the gradient of {listed(zeros)}"
    return [f"{which} is zero here, so a wrong factor or sign would not show."] if zeros else []
