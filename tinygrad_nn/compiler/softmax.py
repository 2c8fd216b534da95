"""Keep a softmax whole for NumPy, which is slow to run one line by line."""

import numpy as np

from tinygrad_nn.ops import kernels
from tinygrad_nn.ops.losses import CROSS_ENTROPY
from tinygrad_nn.ops.neural import SOFTMAX
from tinygrad_nn.ops.op import Array, Op
from tinygrad_nn.tracing.program import Instruction, Program, Variable
from tinygrad_nn.tracing.recording import Recording


def _cross_entropy(z: Array, t: Array, p: Array, *, n: int) -> Array:
    """Compute the loss from p, the softmax of z, unless that has underflowed."""
    if p.flat[p.argmin()] > 1e-35:
        return 0 - kernels.vdot(t, np.log(p)) / n
    return CROSS_ENTROPY.forward(z, t, n=n)


_LOSS = Op("cross_entropy", _cross_entropy, None)


def with_whole_softmax(program: Recording) -> Program:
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
    return Program(program.inputs, steps)


def _are_float_matrices(xs: list[Variable]) -> bool:
    return all(len(x.shape) == 2 and all(x.shape) and x.dtype.char in "fd" for x in xs)
