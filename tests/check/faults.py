"""Inject faults into the built-in rules, and count what the checker makes of them."""

import warnings
from collections import Counter
from contextlib import contextmanager
from unittest import mock

import numpy as np

import tinygrad_nn as tn
from tests.ops.samples import SAMPLES
from tinygrad_nn.engine.node import ancestors

SCALES = [1e-8, 1e-4, 1.0, 1e4, 1e8]


def first_element_doubled(part):
    part = np.array(part, float, order="C")
    part.reshape(-1)[:1] *= 2
    return part


FAULTS = {
    "sign": lambda pull, g: -pull(g),
    "0.1% too large": lambda pull, g: 1.001 * pull(g),
    "zero": lambda pull, g: 0 * pull(g),
    "no upstream": lambda pull, g: pull(np.ones_like(g)),
    "one element": lambda pull, g: first_element_doubled(pull(g)),
    "reversed": lambda pull, g: np.flip(pull(g)),
}


@contextmanager
def injected(op, fault):
    right = op.pull

    def pull(position, g, *rest):
        return fault(lambda g: right(position, g, *rest), g)

    with mock.patch.object(op, "pull", pull):
        yield


def gradients(f, inputs):
    """The engine's own gradients, by which we know whether a fault changed anything."""
    xs = [tn.Tensor(x, x.dtype.kind == "f") for x in inputs]
    y = f(*xs)
    with warnings.catch_warnings(action="error", category=tn.NonFiniteWarning):
        y.backward(np.random.default_rng(0).uniform(1.5, 2, y.shape))
    return [x.grad for x in xs if x.grad is not None], y


def trials(rng, share):
    """Give each sample `share` times on average, with its result or its inputs scaled."""
    for sample in SAMPLES:
        for _ in range(int(share + rng.random()) * all(x.size for x in sample.inputs)):
            k, scale_inputs = rng.choice(SCALES), rng.random() < 0.5
            if scale_inputs:
                yield sample.function, [x * k if x.dtype.kind == "f" else x for x in sample.inputs]
            else:
                yield (lambda *xs, f=sample.function, k=k: k * f(*xs)), sample.inputs


def tally(seed, share):
    rng, counts = np.random.default_rng(seed), Counter()
    for f, inputs in trials(rng, share):
        try:
            right, y = gradients(f, inputs)
        except (ValueError, tn.NonFiniteWarning):  # the scaled inputs left the domain
            continue
        unchanged = tn.gradcheck(f, *inputs, raise_on_failure=False)
        counts[f"unchanged: {unchanged.verdict}"] += 1
        ops = [node.op for node in ancestors([y._node]) if node.op]
        if not ops or not unchanged:
            continue
        op = ops[rng.integers(len(ops))]
        with injected(op, FAULTS[rng.choice(list(FAULTS))]):
            spoilt, _ = gradients(f, inputs)
            gap = max(abs(a - b).max() for a, b in zip(right, spoilt, strict=True))
            if gap <= 1e-6 * max(abs(a).max() for a in right):
                continue  # such as the sign of a zero
            report = tn.gradcheck(f, *inputs, raise_on_failure=False)
        counts[f"faulty: {report.verdict}"] += 1
        counts["faulty: op named"] += any(finding.op == op.name for finding in report.findings)
    return counts
