"""Run a whole check, from a problem to its report."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tinygrad_nn.check import wording
from tinygrad_nn.check.findings import worst, wrong_shape, wrong_values
from tinygrad_nn.check.judge import Judge
from tinygrad_nn.check.line import Line
from tinygrad_nn.check.problem import Problem
from tinygrad_nn.check.report import Curve, Finding, Report
from tinygrad_nn.check.reweighting import second_opinions
from tinygrad_nn.check.search import Survey, survey

__tracebackhide__ = True  # pytest shows the user's frames, and not those of this module

_ONE_BY_ONE = 128  # elements in all. Beyond that, all but the smallest variables go in groups.
_SMALLEST = 8
_CURVES = 3


def examine(problem: Problem, subject: str, *, trusts_kinks: bool = False) -> Report:
    """Check every variable, and report."""
    if reason := _obstacle(problem):
        return Report("inconclusive", subject, reason=reason)
    # If backward raises, let it do so here, where pytest hides every frame but the user's.
    problem.pull(problem.weights)
    thorough = sum(x.size for x in problem.values) <= _ONE_BY_ONE
    judge, surveys, findings = _search(Judge(problem, trusts_kinks=trusts_kinks), thorough)

    unclear = [found for each in surveys if not each.wrong for found in each.unclear]
    # Randomness that is rare, such as light dropout, may have slipped through the first test.
    if not problem.repeats(32 if findings or unclear or thorough else 1):
        return Report("inconclusive", subject, reason=wording.RANDOM)

    passed = [each for each in surveys if not each.wrong and not each.unclear]
    report = Report("correct", subject, findings, curves=_curves(judge, surveys))
    if findings:
        return replace(report, verdict="wrong", coverage=wording.the_rest(passed))
    if unclear:
        reason, coverage = wording.why_unclear(judge, unclear), wording.the_rest(passed)
        return replace(report, verdict="inconclusive", reason=reason, coverage=coverage)
    if not surveys:
        return Report("inconclusive", subject, reason="Backward gives no gradient to check.")
    return replace(
        report,
        coverage=wording.coverage(passed),
        notes=wording.notes(judge, passed),
        blind_spots=wording.zero_gradients(judge, passed),
    )


def quick_findings(problem: Problem) -> list[Finding]:
    """Look only for what is wrong, at the least cost."""
    return [] if _obstacle(problem) else _search(Judge(problem), thorough=False)[2]


def _search(judge: Judge, thorough: bool) -> tuple[Judge, list[Survey], list[Finding]]:
    """Give the first pass that finds something wrong, or else the very first."""
    surveys = _surveys(judge, thorough=thorough)
    if findings := _findings(judge, surveys):
        return judge, surveys, findings
    for second in second_opinions(judge):
        again = _surveys(second, thorough=False)
        if findings := _findings(second, again):
            return second, again, findings
    return judge, surveys, []


def _obstacle(problem: Problem) -> str:
    if not any(x.size for x in problem.values):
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
    return "" if problem.repeats(1) else wording.RANDOM


def _surveys(judge: Judge, *, thorough: bool) -> list[Survey]:
    return [
        survey(judge, x, one_by_one=thorough or x.value.size <= _SMALLEST) for x in judge.effects
    ]


def _findings(judge: Judge, surveys: Sequence[Survey]) -> list[Finding]:
    wrong, findings = {each.variable: each for each in surveys if each.wrong}, []
    for x, claim in judge.problem.claims.items():
        if claim is not None and claim.shape != x.value.shape:
            findings.append(wrong_shape(judge.problem, x))
        elif x in wrong:
            findings.append(wrong_values(judge, wrong[x]))
    return findings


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
        label = line.variable.label(line.elements[0]) + (", wrong" if wrong else "")
        curves.append(Curve(label, [rung.step for rung in rungs], errors))
    return curves
