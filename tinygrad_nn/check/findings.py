"""Turn the measurements of a wrong gradient into a finding, with the likely cause."""

import math

import numpy as np

from tinygrad_nn.check.diagnosis import Diagnosis, diagnose
from tinygrad_nn.check.judge import Judge, Measurement
from tinygrad_nn.check.line import USUAL_RUNG, Line
from tinygrad_nn.check.problem import Problem, Variable
from tinygrad_nn.check.report import Finding
from tinygrad_nn.check.search import Survey
from tinygrad_nn.ops.op import Array

_SAMPLE = 12  # elements of a large variable to measure, so that a pattern can show


def wrong_shape(problem: Problem, x: Variable) -> Finding:
    """Describe a gradient that does not even have its variable's shape."""
    cause, text = diagnose(problem.claims[x], x.value, name=x.name)
    return Finding(x.position, x.name, None, np.nan, np.nan, cause, text, ["wrong shape"])


def worst(survey: Survey) -> tuple[int, Measurement]:
    """Pick the wrong element that is furthest off."""
    return max(
        survey.wrong.items(),
        key=lambda item: np.nan_to_num(abs(item[1].claim - item[1].slope), nan=np.inf),
    )


def wrong_values(judge: Judge, survey: Survey) -> Finding:
    """Describe a gradient with wrong elements."""
    x = survey.variable
    survey.measure(judge, judge.problem.rng.permutation(x.value.size)[:_SAMPLE])
    element, found = worst(survey)
    found, proviso = plainly(found)
    cause, text = _diagnose(judge.problem, survey)
    bad, measured = len(survey.wrong), len(survey.elements)
    if x.value.size == 1:
        extent = "wrong"
    elif measured == x.value.size:
        extent = f"{bad} of {measured} elements {'is' if bad == 1 else 'are'} wrong"
    else:
        extent = (
            f"wrong at {bad} of the {measured} elements measured alone, out of {x.value.size:,}"
        )
    claim, slope = _told_apart(found.claim, found.slope)
    slope = f"is {slope} ± {found.error:.0e}"
    if found.kink:
        slope = "is {:.6g} on the left and {:.6g} on the right".format(*found.kink)
    at = f"At {x.label(element)} = {x.value.flat[element]:.6g}"
    evidence = [extent, f"{at}, backward gives {claim} but the slope {slope}{proviso}."]
    index = x.index(element)
    return Finding(x.position, x.name, index, found.claim, found.slope, cause, text, evidence)


def plainly(found: Measurement) -> tuple[Measurement, str]:
    """Measure again for an incoming gradient of ones, which gives numbers that people know.

    If that hides what was found, keep to the random one, and give the words that say so.
    """
    line, problem = found.line, found.line.problem
    if (problem.weights == 1).all():
        return found, ""
    ones = problem.weighted(np.ones_like(problem.weights))
    again = Judge(ones).measure(Line(ones, line.variable, line.elements))
    if again.wrong == found.wrong and bool(again.kink) == bool(found.kink):
        return again, ""
    return found, ", for a random incoming gradient"


def _told_apart(a: float, b: float) -> tuple[str, str]:
    """Write two numbers with enough digits to show how they differ."""
    same = math.log10(abs(a) / abs(a - b)) if 0 < abs(a) < np.inf and 0 < abs(a - b) < np.inf else 0
    digits = max(6, int(same) + 3)
    return f"{a + 0.0:.{digits}g}", f"{b + 0.0:.{digits}g}"


def _diagnose(problem: Problem, survey: Survey) -> Diagnosis:
    x, claim = survey.variable, problem.claims[survey.variable]
    if np.isfinite(claim).all() and all(found.kink for found in survey.wrong.values()):
        return Diagnosis(
            "kink", "at a kink, a gradient must lie between the slopes of the two sides."
        )
    right, tolerance = np.full((2, claim.size), np.nan)
    for element, found in survey.elements.items():
        if not found.kink:
            right[element], tolerance[element] = found.slope, found.error
    right, tolerance = right.reshape(claim.shape), tolerance.reshape(claim.shape)

    def terms(index: tuple[int, ...]) -> Array:
        line = survey.elements[int(np.ravel_multi_index(index, claim.shape)) if index else 0].line
        step = line.step(USUAL_RUNG)
        return (line.change(step) - line.change(-step)) / (2 * step)

    for other, theirs in problem.claims.items():
        if other is not x and theirs is not None and theirs.shape == claim.shape:
            if not (abs(theirs - right) > tolerance + 1e-6 * abs(right)).any() and theirs.any():
                text = f"the gradient of {x.name} was returned in the place of {other.name}."
                return Diagnosis("swapped", text)

    shapes = {y.name: y.value.shape for y in problem.variables} | {"the output": problem.shapes[0]}
    sizes = {f"axis {i} of {y} has length {n}": n for y in shapes for i, n in enumerate(shapes[y])}
    sizes |= {f"{y} has {math.prod(s)} elements": math.prod(s) for y, s in shapes.items()}
    local = None
    if (problem.weights != 1).any():
        local = problem.claims_at(problem.values, np.ones_like(problem.weights))[x]
        local = local.reshape(claim.shape)
    return diagnose(
        claim, right, name=x.name, tolerance=tolerance, sizes=sizes, local=local, terms=terms
    )
