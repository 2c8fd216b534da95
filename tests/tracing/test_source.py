"""Standalone source: it needs only NumPy, reads well, and computes what the engine does."""

import math

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.ops.samples import SAMPLES
from tinygrad_nn.tracing.names import Names
from tinygrad_nn.tracing.program import CHECKS, Program
from tinygrad_nn.tracing.recording import Recording
from tinygrad_nn.tracing.source import standalone
from tinygrad_nn.tracing.spelling import literal
from tinygrad_nn.tracing.stand_in import StandIn
from tinygrad_nn.tracing.tracer import Tracer


def load(code):
    body = "\n    ".join([*code.lines, f"return [{', '.join(code.results)}]"])
    source = f"{code.preamble}\ndef f({', '.join(code.parameters)}):\n    {body}"
    assert "tinygrad_nn" not in source
    exec(source, namespace := {})
    return namespace["f"]


def value_and_gradients(sample, inputs):
    tensors = [tn.Tensor(x, x.dtype.kind == "f") for x in inputs]
    result = sample.function(*tensors)
    slopes = tn.gradients(np.sin(result).sum(), [x for x in tensors if x.requires_grad])
    return [x._value for x in (result, *slopes)]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
@pytest.mark.filterwarnings("ignore:invalid value")  # in elements that are then gated away
def test_every_sample(sample):
    program = Recording()
    traced = value_and_gradients(sample, [StandIn.input(program, x) for x in sample.inputs])
    program.instructions = [step for step in program.instructions if step.op not in CHECKS]
    f = load(standalone(program, [getattr(x, "variable", x) for x in traced]))
    others = [np.asarray(x * 1.001) if x.dtype.kind == "f" else x for x in sample.inputs]
    for found, expected in zip(f(*others), value_and_gradients(sample, others), strict=True):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


def test_it_reads_as_a_person_would_write_it():
    program = Program()
    X, W = Tracer.input(program, np.ones((5, 3)), "X"), Tracer.input(program, np.ones((3, 4)), "W")
    np.exp(X)
    H, again = tn.relu(X @ W), tn.relu(X @ W)
    dW = X.T.T.T @ (1.0 * (H - (again - 2)))
    H.variable.name, dW.variable.name = "H", "dW"
    assert standalone(program, [dW.variable]).lines == [
        "H = np.maximum(X @ W, 0)",
        "dW = X.T @ (H - (H - 2))",
    ]


def test_an_op_that_cannot_be_traced_is_copied():
    scale = 3.0
    erf = tn.Op("erf", lambda x: scale * np.array([math.erf(v) for v in np.asarray(x)]), None)
    program = Program()
    y = erf(Tracer.input(program, np.zeros(2)))
    assert load(standalone(program, [y.variable]))(np.array([0.0, 9.0]))[0].tolist() == [0, 3]


def test_any_text_becomes_an_identifier_of_its_own():
    names = Names()
    texts = ["a", "a", "a_1", "np", "lambda", "0.weight", "x\n); import os", "权重", "", "ﬁ", "fi"]
    made = [names.new(text) for text in texts]
    exec(f"def f({', '.join(made)}): pass", {})
    assert "np" not in made
    assert "权重" in made


@pytest.mark.parametrize("dtype", [bool, np.uint8, int, np.float32, float, np.longdouble])
def test_literals_read_back_exactly(dtype):
    numbers = np.array([1, 2, 4], dtype) / dtype(3)
    for x in (numbers.astype(dtype), np.ones((2, 0), dtype), np.full(3, numbers[1]), numbers[0]):
        np.testing.assert_array_equal(eval(literal(x)), x, strict=True)
