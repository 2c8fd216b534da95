"""Run a whole check, from a problem to its report."""

from collections.abc import Iterator, Sequence

import numpy as np

from tinygrad_nn.check.findings import plainly, worst, wrong_shape, wrong_values
from tinygrad_nn.check.judge import Judge, Measurement
from tinygrad_nn.check.line import Line
from tinygrad_nn.check.problem import Problem
from tinygrad_nn.check.report import Curve, Report
from tinygrad_nn.check.search import Survey, survey

_ONE_BY_ONE = 200  # elements in all. The variables that do not fit in are checked in groups.
_CURVES = 3
_RANDOM = (
    "The function gives different results for the same inputs, so it has no slope to measure. "
    "Seed its random generator inside it, or draw the random numbers outside."
)


def examine(problem: Problem, subject: str, *, brief: bool = False) -> Report:
    """Check every variable. A `brief` check is after the findings alone, at the least cost."""
    if reason := _obstacle(problem):
        return Report("inconclusive", subject, reason=reason)
    judge = Judge(problem)
    allowance, surveys = 0 if brief else _ONE_BY_ONE, {}
    for x in sorted(judge.effects, key=lambda x: x.value.size):
        allowance -= x.value.size
        surveys[x] = survey(judge, x, one_by_one=allowance >= 0 or x.value.size <= 8)
    done = [surveys[x] for x in judge.effects]

    findings = []
    for x, claim in problem.claims.items():
        if claim is not None and claim.shape != x.value.shape:
            findings.append(wrong_shape(problem, x))
        elif x in surveys and surveys[x].wrong:
            findings.append(wrong_values(judge, surveys[x]))
    unclear = [found for each in done if not each.wrong for found in each.unclear]
    # Randomness that is rare, such as light dropout, may have slipped through the first test.
    if not problem.repeats(32 if findings or unclear else 1):
        return Report("inconclusive", subject, reason=_RANDOM)

    curves = [] if brief else _curves(judge, done)
    passed = [each for each in done if not each.wrong and not each.unclear]
    coverage = _coverage(
        passed, "Checked" if len(passed) == len(done) and not findings else "Right:"
    )
    notes = [*_notes(problem, passed)]
    if findings:
        return Report("wrong", subject, findings, "", coverage, notes, [], curves)
    if unclear:
        return Report("inconclusive", subject, [], _why(unclear), coverage, notes, [], curves)
    if not done and not any(x.value.size == 0 for x in problem.variables):
        return Report("inconclusive", subject, reason="Backward returned no gradient to check.")
    zeros = [
        each.variable.name for each in done if _is_flat(each) and judge.claims_zero(each.variable)
    ]
    which = "every gradient" if len(zeros) == len(done) else f"the gradient of {listed(zeros)}"
    spots = [f"{which} is zero here, so a wrong factor or sign would not show."] if zeros else []
    return Report("correct", subject, [], "", coverage, notes, spots, curves)


def listed(names: Sequence[str], most: int = 8) -> str:
    """Join names as a sentence would."""
    names = [*names[: most - 1], f"{len(names) - most + 1} more"] if len(names) > most else names
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def _obstacle(problem: Problem) -> str:
    if not any(x.value.size for x in problem.variables):
        return (
            "There is nothing to check: no input holds floating-point numbers. Integers are "
            "passed through, so write 2.0 for 2."
        )
    if not problem.output.size:
        return "There is nothing to check: the function returns no numbers."
    if not (finite := np.isfinite(problem.output)).all():
        return (
            f"The forward pass is not finite: it gives {problem.output[~finite][0]} in "
            f"{(~finite).sum():,} of {finite.size:,} places. Choose inputs inside its domain."
        )
    return "" if problem.repeats(1) else _RANDOM


def _measurements(each: Survey) -> list[Measurement]:
    return [*each.elements.values(), *each.groups]


def _is_flat(each: Survey) -> bool:
    return all(abs(found.slope) <= found.error or not found.claim for found in _measurements(each))


def _why(unclear: Sequence[Measurement]) -> str:
    found, line = unclear[0], unclear[0].line
    names = listed([*dict.fromkeys(each.line.variable.name for each in unclear)])
    if not line.single:
        return (
            f"The gradient of {names} could not be settled along random directions, because of "
            "rounding or many kinks. Try smaller inputs, or float64 throughout."
        )
    where = f"{line.variable.label(line.elements[0])} = {line.start[0]:.6g}"
    ladder = line.ladder()
    if (
        not np.isfinite(found.error)
        or max(abs(ladder[0].right), abs(ladder[0].left)) > 1e3 * ladder[0].rounding
    ):
        return (
            f"The function has no measurable slope at {where}: it jumps, is infinitely steep, or "
            "is undefined nearby. Choose another point."
        )
    return (
        f"The signal is lost in rounding for {names}. At {where}, backward gives "
        f"{found.claim:.3g}, but the slope can only be measured to ± {found.error:.0e}. Remove "
        "large constants from the result, avoid saturation, or use float64 throughout."
    )


def _coverage(passed: Sequence[Survey], lead: str) -> list[str]:
    def names(surveys: Sequence[Survey]) -> str:
        xs = [each.variable for each in surveys]
        return listed([f"{x.name} ({'×'.join(map(str, x.value.shape)) or 'scalar'})" for x in xs])

    alone = [each for each in passed if not each.groups and not each.unsampled]
    grouped = [each for each in passed if each.groups or each.unsampled]
    lines = []
    if alone:
        lines.append(f"{lead} {names(alone)} against finite differences, element by element.")
    if grouped:
        count = sum(each.variable.value.size - each.unsampled for each in grouped)
        directions = sum(len(_measurements(each)) for each in grouped)
        along = f"{directions} random direction{'s' * (directions > 1)}"
        lines.append(f"{lead} {names(grouped)} along {along}, which cover {count:,} elements.")
    return lines


def _notes(problem: Problem, passed: Sequence[Survey]) -> Iterator[str]:
    singles = [(each.variable, *item) for each in passed for item in each.elements.items()]
    if kinks := [(x.label(element), found) for x, element, found in singles if found.kink]:
        (where, found), unsampled = kinks[0], sum(each.unsampled for each in passed)
        found, proviso = plainly(found)
        others = f" So do {len(kinks) - 1} more." if len(kinks) > 1 else ""
        others += f" Another {unsampled:,} elements on kinks were not checked." if unsampled else ""
        left, right = (0.0 if abs(side) <= found.error else side for side in found.kink or ())
        yield (
            f"{where} sits on a kink, with slope {left:.4g} on the left and {right:.4g} on the "
            f"right{proviso}. Its gradient, {found.claim + 0.0:.4g}, is accepted there.{others}"
        )
    faint = [
        found
        for each in passed
        if not _is_flat(each)
        for found in _measurements(each)
        if found.claim and found.error > abs(found.claim) and not found.kink
    ]
    if faint:
        count = sum(len(found.line.elements) for found in faint)
        names = listed([*dict.fromkeys(found.line.variable.name for found in faint)])
        yield (
            f"rounding hides the gradient of {count:,} element{'s' * (count > 1)} of {names}. "
            "We could confirm only that it is tiny beside the others."
        )
    if skipped := [x.name for x, claim in problem.claims.items() if claim is None]:
        yield f"backward gives None for {listed(skipped)}, so that was not checked."


def _curves(judge: Judge, surveys: Sequence[Survey]) -> list[Curve]:
    """Record error against step size for the worst elements, or else for a large one."""
    if wrong := [each for each in surveys if each.wrong]:
        lines = [worst(each)[1].line for each in wrong[:_CURVES]]
    else:
        largest = [(x.variable, judge.effects[x.variable].argmax(keepdims=True)) for x in surveys]
        lines = [Line(judge.problem, x, element) for x, element in largest[:1]]
    curves = []
    for line in lines:
        claim = line.along(judge.problem.claims[line.variable])
        rungs = [line.rung(n) for n in range(0, 29, 1 if wrong else 2) if line.step(n) > 0]
        size = abs(claim) or abs(np.median([rung.central for rung in rungs])) or 1.0
        errors = [max(abs(rung.central - claim) / size, 1e-17) for rung in rungs]
        curves.append(Curve(line.variable.label(line.elements[0]), [r.step for r in rungs], errors))
    return curves
