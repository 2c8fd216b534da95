"""Turn the measurements of a wrong gradient into a finding, with the likely cause."""

import math
from collections.abc import Iterator

import numpy as np

from tinygrad_nn.check.diagnosis import Diagnosis, diagnose
from tinygrad_nn.check.judge import Judge, Measurement
from tinygrad_nn.check.line import USUAL_RUNG, Line
from tinygrad_nn.check.problem import Problem, Variable
from tinygrad_nn.check.report import Finding
from tinygrad_nn.check.search import Survey
from tinygrad_nn.ops.op import Array

_SAMPLE = 12  # elements of a large variable to measure, so that a pattern can show
_DIAGONAL = Diagnosis(
    "diagonal",
    "backward follows only the direct path, as if the function were elementwise. Each element "
    "also moves other outputs, through a mean, a sum or a softmax.",
)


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
    if abs(found.slope) <= found.error and not found.kink:  # as when outputs have a fixed sum
        found = found._replace(slope=0.0)
        proviso = proviso or ", for an incoming gradient of ones" * (judge.problem.output.size > 1)
    cause, text = _diagnose(judge, survey)
    bad, measured = len(survey.wrong), len(survey.elements)
    if x.value.size == 1:
        extent = "wrong"
    elif measured == x.value.size:
        extent = f"{bad} of {measured} elements {'is' if bad == 1 else 'are'} wrong"
    else:
        extent = f"wrong at {bad} of {measured} elements measured singly, out of {x.value.size:,}"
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


def _diagnose(judge: Judge, survey: Survey) -> Diagnosis:
    problem, x = judge.problem, survey.variable
    claim = problem.claims[x]
    if np.isfinite(claim).all() and all(found.kink for found in survey.wrong.values()):
        return Diagnosis(
            "kink", "at a kink, a gradient must lie between the slopes of the two sides."
        )
    right, tolerance = np.full((2, claim.size), np.nan)
    for element, found in survey.elements.items():
        if not found.kink:
            right[element], tolerance[element] = found.slope, found.error
    tolerance = 2 * tolerance + judge.noise[x]
    right, tolerance = right.reshape(claim.shape), tolerance.reshape(claim.shape)

    def terms(index: tuple[int, ...]) -> Array:
        line = survey.elements[int(np.ravel_multi_index(index, claim.shape)) if index else 0].line
        step = line.step(USUAL_RUNG)
        return (line.change(step) - line.change(-step)) / (2 * step)

    shapes = {y.name: y.value.shape for y in problem.variables} | {"the output": problem.shapes[0]}
    sizes = {f"axis {i} of {y} has length {n}": n for y in shapes for i, n in enumerate(shapes[y])}
    sizes |= {f"{y} has {math.prod(s)} elements": math.prod(s) for y, s in shapes.items()}
    local = None
    if (problem.weights != 1).any():
        local = problem.claims_at(problem.values, np.ones_like(problem.weights))[x]
        local = local.reshape(claim.shape)
    first = diagnose(
        claim, right, name=x.name, tolerance=tolerance, sizes=sizes, local=local, terms=terms
    )
    if x in problem.nonlinear and first.cause != "missing_upstream" and not judge.claims_zero(x):
        if problem.claims_at(problem.values, 0 * problem.weights)[x].any():
            text = "a part of it is not multiplied by the incoming gradient."
            return Diagnosis("missing_upstream", text)
        text = "it is not proportional to the incoming gradient. Is that clipped or rectified?"
        return Diagnosis("nonlinear", text)
    if first.cause in ("unknown", "order") and (abs(right) > 10 * tolerance).any():
        for repaired, diagnosis in _repairs(problem, x):
            if (abs(repaired.reshape(claim.shape) - right) <= tolerance)[np.isfinite(right)].all():
                return diagnosis
    could_be_diagonal = first.cause in ("unknown", "overwrite", "missing_sum")
    if could_be_diagonal and local is not None and problem.shapes == [claim.shape]:
        index = x.index(worst(survey)[0])
        is_coupled = (abs(terms(index)) > tolerance[index]).sum() > 1
        is_elementwise = np.allclose(claim.ravel(), problem.weights * local.ravel(), atol=0.0)
        if is_coupled and is_elementwise and len(survey.wrong) == len(survey.elements):
            return _DIAGONAL
    return first


def _repairs(problem: Problem, x: Variable) -> Iterator[tuple[Array, Diagnosis]]:
    """Undo a few common slips from outside, by changing what backward is given or returns."""
    outputs, weights = problem.shaped(problem.output), problem.shaped(problem.weights)

    def given(y: Variable, value: Array) -> Array:
        return problem.claims_at(problem.with_value(y, value))[x]

    for y in problem.variables:
        other = problem.claims[y]
        if y is not x and other is not None and other.shape == x.value.shape:
            text = f"the gradient of {x.name} is returned in the place of {y.name}."
            yield other, Diagnosis("swapped", text)
        if _is_square(y.value):
            text = f"backward uses {y.name} where its transpose is needed, or the reverse."
            yield given(y, y.value.mT.copy()), Diagnosis("transpose", text)
        if y is x and [x.value.shape] == problem.shapes:
            text = f"backward uses the input {x.name} where its formula needs the output."
            yield given(y, outputs[0]), Diagnosis("input_for_output", text)
    if len(weights) == 1 and _is_square(weights[0]):
        text = "the incoming gradient is transposed, or a transpose of it is missing."
        repaired = problem.claims_at(problem.values, weights[0].mT.ravel())[x]
        yield repaired, Diagnosis("transpose", text)


def _is_square(value: Array) -> bool:
    return bool(value.ndim > 1 and value.shape[-1] == value.shape[-2] > 1)
