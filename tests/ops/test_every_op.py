"""Every row of the sample table: value, derivatives, dtype, and inputs left alone."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.ops.samples import SAMPLES, built_in_ops
from tinygrad_nn.engine.node import ancestors
from tinygrad_nn.ops import elementwise, logic
from tinygrad_nn.ops.random import RANDOM_OPS

every_sample = pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)


def along(sample, directions):
    """The reference as a function of how far the inputs have moved along each direction."""

    def moved(*steps):
        shifts = [
            sum(step * direction[i] for step, direction in zip(steps, directions, strict=True))
            for i in range(len(sample.inputs))
        ]
        pairs = zip(sample.inputs, shifts, strict=True)
        return sample.reference(*(x + s if x.dtype.kind == "f" else x for x, s in pairs))

    return moved


def slope(f, h):
    """A five-point finite difference at 0."""
    return (8 * (f(h) - f(-h)) - (f(2 * h) - f(-2 * h))) / (12 * h)


def variables(tensors):
    return {i: x for i, x in enumerate(tensors) if x.requires_grad}


def dot_with(direction, tensors, y, create_graph=False):
    xs = variables(tensors)
    slopes = tn.gradients(y, list(xs.values()), create_graph)
    return sum((g * direction[i]).sum() for i, g in zip(xs, slopes, strict=True))


@every_sample
def test_value(sample):
    result, expected = sample.function(*sample.tensors()), sample.reference(*sample.inputs)
    assert isinstance(result, tn.Tensor)
    assert (result.shape, result.dtype) == (np.shape(expected), np.result_type(expected))
    np.testing.assert_allclose(result.data, expected, rtol=1e-12, atol=1e-14)


@every_sample
def test_gradient_of_each_element(sample):
    tensors = sample.tensors()
    result = sample.function(*tensors)
    weights = np.random.default_rng(1).normal(size=result.shape)
    result.backward(weights)
    for i, x in variables(tensors).items():
        expected = np.zeros(x.shape)
        for element in np.ndindex(x.shape):
            unit = [np.zeros(each.shape) for each in tensors]
            unit[i][element] = 1
            expected[element] = np.sum(weights * slope(along(sample, [unit]), 1e-5))
        found = np.zeros(x.shape) if x.grad is None else x.grad
        assert found.shape == x.shape
        np.testing.assert_allclose(found, expected, rtol=1e-7, atol=1e-8)


@every_sample
def test_second_derivative(sample):
    rng = np.random.default_rng(2)
    tensors = sample.tensors()
    u, v = ([rng.uniform(-1, 1, x.shape) for x in tensors] for _ in range(2))
    result = sample.function(*tensors)
    weights = rng.normal(size=result.shape)
    # The sine makes the incoming gradient depend on the inputs, even for a linear op.
    loss = np.sum(weights * np.sin(result))
    found = dot_with(v, tensors, dot_with(u, tensors, loss, create_graph=True))
    moved = along(sample, [u, v])
    expected = slope(lambda s: slope(lambda t: np.sum(weights * np.sin(moved(s, t))), 1e-4), 1e-4)
    assert found.item() == pytest.approx(expected, rel=1e-5, abs=2e-6)


@every_sample
def test_forward_mode(sample):
    rng = np.random.default_rng(3)
    direction = [rng.uniform(-1, 1, x.shape) for x in sample.inputs]
    floats = [i for i, x in enumerate(sample.inputs) if x.dtype.kind == "f"]

    def function(*xs):
        given = dict(zip(floats, xs, strict=True))
        return sample.function(*(given.get(i, x) for i, x in enumerate(sample.inputs)))

    _, rate = tn.jvp(function, [sample.inputs[i] for i in floats], [direction[i] for i in floats])
    np.testing.assert_allclose(rate, slope(along(sample, [direction]), 1e-5), rtol=1e-7, atol=1e-8)


@every_sample
def test_float32_stays_float32(sample):
    single, double = sample.tensors(np.float32), sample.tensors()
    results = [sample.function(*tensors) for tensors in (single, double)]
    assert results[0].dtype == np.float32
    np.testing.assert_allclose(results[0].data, results[1].data, rtol=1e-4, atol=1e-5)
    for result in results:
        result.backward(np.ones(result.shape))
    for x, exact in zip(single, double, strict=True):
        if exact.grad is not None:
            assert x.grad.dtype == np.float32
            np.testing.assert_allclose(x.grad, exact.grad, rtol=1e-3, atol=1e-4)


@every_sample
def test_inputs_are_left_alone(sample):
    tensors = sample.tensors()
    result = sample.function(*tensors)
    recorded = {node: np.copy(node.value) for node in ancestors([result._node], constants=True)}
    seed = np.ones(result.shape)
    result.backward(seed)
    assert (seed == 1).all()
    for x, original in zip(tensors, sample.inputs, strict=True):
        np.testing.assert_array_equal(x.data, original)
    for node, value in recorded.items():
        np.testing.assert_array_equal(node.value, value)


def test_every_op_has_a_row():
    results = [sample.function(*sample.tensors())._node for sample in SAMPLES]
    used = {node.op for node in ancestors(results, constants=True)}
    # A random op has no one value, and all_finite is the engine's own check.
    assert set(built_in_ops()) - used == {logic.ALL_FINITE, *RANDOM_OPS}


def test_the_elementwise_ops_are_recognised():
    declared = {op for op in vars(elementwise).values() if isinstance(op, tn.Op)}
    found = {op for op in built_in_ops() if op.elementwise and any(op.rules)}
    assert {op.name for op in found ^ declared} == {"copy"}
