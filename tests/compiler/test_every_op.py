"""Every sample of every op, and random programs, compiled against eager."""

import os
import random

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.comparing import assert_same, both_backends
from tests.ops.samples import SAMPLES


def with_gradients(function):
    def run(*arrays):
        tensors = [tn.Tensor(x, x.dtype.kind == "f") for x in arrays]
        result = function(*tensors)
        (result * result).sum().backward()
        return result.numpy(), [x.grad for x in tensors]

    return run


def moved(inputs, dtype=np.float64):
    return [np.asarray(x * 1.0001, dtype) if x.dtype.kind == "f" else x for x in inputs]


def check(function, inputs, others, backend, tolerance=None):
    compiled = tn.jit(function, backend=backend)
    for arguments in (inputs, others):
        assert_same(compiled(*arguments), function(*arguments), tolerance)
    assert sum(entry.variables["calls"] for entry in compiled._entries) == 2


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_sample_with_numpy(sample, either_size):
    check(with_gradients(sample.function), sample.inputs, moved(sample.inputs), "numpy")


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
@pytest.mark.parametrize("dtype", [np.float64])
def test_sample_with_numba(sample, dtype, interpreted):
    inputs = moved(sample.inputs, dtype)
    check(with_gradients(sample.function), inputs, moved(inputs, dtype), "numba")


def random_program(seed, length):
    """Make a function of three matrices from broadcasts, views, reductions and products."""
    rng = random.Random(seed)
    unary = [
        *(tn.tanh, tn.sigmoid, tn.relu, tn.softplus, tn.gelu, tn.softmax, tn.sin, abs),
        lambda x: x.T,
        lambda x: x[::-1],
        lambda x: x[:, : max(1, x.shape[1] // 2)],
        lambda x: x[[0, -1, 0]],
        lambda x: x.reshape(x.shape[::-1]),
        lambda x: x.sum(0, keepdims=True) / len(x),
        lambda x: x - x.max(1, keepdims=True),
        lambda x: x - x.mean(),
        lambda x: tn.log_softmax(x, 0),
        lambda x: np.where(x > 0.1, x**2, x / 3),
        lambda x: np.concatenate([x, -x], 1),
    ]
    choices = [(rng.random(), rng.choice(unary), rng.random(), rng.random()) for _ in range(length)]

    def function(*xs):
        values = list(xs)
        for kind, op, i, j in choices:
            a = values[-1 - int(i**3 * len(values))]
            fits = [
                b
                for b in values
                if all(1 in (m, n) or m == n for m, n in zip(a.shape, b.shape, strict=True))
            ]
            chains = [b for x in values for b in (x, x.T) if len(b) == a.shape[1]]
            if kind < 0.5:
                values.append(op(a))
            elif kind < 0.8:
                b = fits[int(j * len(fits))]
                values.append(a + b if kind < 0.65 else a * tn.tanh(b))
            else:
                values.append(a @ chains[int(j * len(chains))] / a.shape[1])
        return values[-1] + sum(x.mean() for x in values[::3])

    n, m, p = (rng.choice([1, 3, 7, 17, 40]) for _ in range(3))
    dtype, numbers = rng.choice([np.float32, np.float64]), np.random.default_rng(seed)
    inputs = [
        [numbers.normal(size=s).astype(dtype) for s in [(n, m), (m, p), (1, m)]] for _ in "ab"
    ]
    return with_gradients(function), *inputs


@both_backends
@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_PROGRAMS", 20))))
def test_random_program(seed, backend, interpreted, either_size):
    function, inputs, others = random_program(seed, 12)
    check(function, inputs, others, backend, 1e-9 if inputs[0].dtype == float else 2e-2)


@pytest.mark.parametrize("seed", range(100, 103))
def test_random_program_as_machine_code(seed):
    function, inputs, others = random_program(seed, 10)
    check(function, inputs, others, "numba", 1e-9 if inputs[0].dtype == float else 2e-2)
