"""Rewrite a program so that NumPy runs it in fewer calls, and over less memory."""

import math

import numpy as np

from tinygrad_nn.ops import elementwise, kernels, logic
from tinygrad_nn.ops.losses import CROSS_ENTROPY
from tinygrad_nn.ops.neural import SOFTMAX
from tinygrad_nn.ops.op import Array, Op
from tinygrad_nn.tracing.program import Instruction, Program, Variable
from tinygrad_nn.tracing.recording import Recording

LARGE = 2048  # elements: from here on, new memory costs more than a plainer line is worth


def _cross_entropy(z: Array, t: Array, p: Array, *, n: int) -> Array:
    """Compute the loss from p, the softmax of z, unless that has underflowed."""
    if p.flat[p.argmin()] > 1e-35:
        return 0 - kernels.vdot(t, np.log(p)) / n
    return CROSS_ENTROPY.forward(z, t, n=n)


_LOSS = Op("cross_entropy", _cross_entropy, None)


def for_numpy(program: Recording) -> Program:
    """Apply every rewrite. What they leave unused is for `simplify` to remove."""
    return Program(program.inputs, _with_masks_from_relus(_with_whole_softmax(program)))


def is_relu(step: Instruction) -> bool:
    """Tell whether this is max(x, 0) on floats."""
    return _is_against_zero(step, elementwise.maximum)


def _is_against_zero(step: Instruction, op: Op) -> bool:
    if step.op is not op or type(step.operands[1]) not in (int, float):
        return False
    return bool(step.operands[1] == 0 and step.operands[0].dtype.kind == "f")


def _with_masks_from_relus(steps: list[Instruction]) -> list[Instruction]:
    """Ask whether max(x, 0) is positive in place of x, so that it can overwrite x."""
    relus: dict[Variable, Variable] = {}
    for i, step in enumerate(steps):
        if is_relu(step) and math.prod(step.result.shape) >= LARGE:
            relus[step.operands[0]] = step.result
        elif _is_against_zero(step, logic.STEP_UFUNCS[np.greater]) and step.operands[0] in relus:
            steps[i] = step._replace(operands=(relus[step.operands[0]], 0))
    return steps


def _with_whole_softmax(program: Recording) -> list[Instruction]:
    """Put the softmax of a matrix together again. A cross-entropy shares it with its gradient."""
    steps = []
    for step in program.instructions:
        whole = program.composites.get(step.result, step)
        if whole.op not in (SOFTMAX, CROSS_ENTROPY) or not _are_float_matrices(whole.reads):
            steps.append(step)
        elif whole.op is SOFTMAX:
            steps.append(whole)
        else:
            z, t = whole.operands
            p = Variable.like(z.example)
            steps.append(Instruction(p, SOFTMAX, (z,), {"axis": (1,)}))
            steps.append(Instruction(whole.result, _LOSS, (z, t, p), whole.settings))
    return steps


def _are_float_matrices(xs: list[Variable]) -> bool:
    return all(len(x.shape) == 2 and all(x.shape) and x.dtype.char in "fd" for x in xs)
