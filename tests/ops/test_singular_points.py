"""Saturation, ties, zeros, and elements that were not selected."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import tinygrad_nn as tn
from tinygrad_nn import grad

CASES = {
    "tanh saturates": (np.tanh, 750.0, 0),
    "sigmoid saturates": (tn.sigmoid, -900.0, 0),
    "softplus saturates": (lambda x: tn.softplus(x).sum(), [-1000, 1000], [0, 1]),
    "log_sigmoid saturates": (lambda x: tn.log_sigmoid(x).sum(), [-1000, 1000], [1, 0]),
    "elu, silu and gelu saturate": (
        lambda x: (x.elu() + x.silu() + x.gelu()).sum(),
        [-1000, 1000],
        [0, 3],
    ),
    "softmax saturates": (lambda x: tn.softmax(x)[0], [-1000, 1000], [0, 0]),
    "log_softmax saturates": (lambda x: tn.log_softmax(x)[0], [-1000, 1000], [1, -1]),
    "unselected branch": (lambda x: np.where(x < 1, 3 * x, np.sqrt(x - 1)), 0.0, 3),
    "unselected element": (lambda x: (x / np.array([4, 0]))[0], [2, 2], [0.25, 0]),
    "unselected by a mask": (lambda x: np.log(x)[x > 0].sum(), [0, 2, -1], [0, 0.5, 0]),
    "unselected by max": (lambda x: np.log(x).max(), [0, 2], [0, 0.5]),
    "unselected by relu": (lambda x: np.sqrt(tn.relu(x)), -1.0, 0),
    "unselected by maximum": (lambda x: np.sqrt(np.maximum(x, 0)), -1.0, 0),
    "unselected, then broadcast": (lambda x: (x / np.array([4, 0]))[0], 2.0, 0.25),
    "unselected, at second order": (grad(lambda x: np.where(x < 1, x**3, np.sqrt(x - 1))), 0.5, 3),
    "a zero gradient is no mask": (grad(lambda x: (np.exp(x) - 1) ** 2), 0.0, 2),
    "norm at 0": (lambda v: 5 * np.linalg.norm(v) ** 2, [0, 0], [0, 0]),
    "3-norm at 0": (lambda v: np.linalg.norm(v, 3), [0, 0], [0, 0]),
    "hypot at 0": (lambda v: np.hypot(*v), [0, 0], [0, 0]),
    "std of equals": (np.std, [7, 7, 7], [0, 0, 0]),
    "std of equals that round": (np.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    "prod with a zero": (np.prod, [5, 0, 2], [0, 10, 0]),
    "prod with two zeros": (lambda x: grad(np.prod)(x)[0], [0, 0, 2], [0, 2, 0]),
    "cumprod with a zero": (lambda x: np.cumprod(x).sum(), [5, 0, 2], [1, 15, 0]),
    "prod that underflows": (np.prod, [2.0**-600, 2.0**-600], [2.0**-600, 2.0**-600]),
    "third derivative of x²": (grad(grad(lambda x: x**2)), 0.0, 0),
    "x⁰ at 0": (lambda x: x**0, 0.0, 0),
    "a polynomial at 0": (lambda x: np.sum(x ** np.arange(3)), 0.0, 1),
    "0ᵖ": (lambda p: 0.0**p, 3.0, 0),
    "∂²xᵖ/∂x∂p at p = 0": (lambda p: grad(lambda x: x**p)(2.0), 0.0, 0.5),
    "tie in max": (np.max, [2, 2, 1], [0.5, 0.5, 0]),
    "tie in min": (np.min, [1, 2, 1], [0.5, 0, 0.5]),
    "tie in maximum": (lambda x: np.maximum(x, x), 1.0, 1),
    "repeated indices": (lambda x: x[[0, 0, 2]].sum(), [1, 1, 1], [2, 0, 1]),
    "a masked score": (lambda x: tn.logsumexp(x + np.array([0, -np.inf])), [1, 1], [1, 0]),
    "det of a singular matrix": (np.linalg.det, [[1, 2], [2, 4]], [[4, -2], [-2, 1]]),
}


@pytest.mark.parametrize(("f", "x", "expected"), CASES.values(), ids=CASES)
def test_gradient(f, x, expected):
    assert_allclose(grad(f)(np.array(x, float)), expected, rtol=1e-12, atol=1e-300)


@pytest.mark.parametrize("f", [tn.logsumexp, lambda x: np.logaddexp(x[0], x[1])])
def test_scores_that_are_all_masked(f):
    with pytest.warns(tn.NonFiniteWarning):
        value, gradient = tn.value_and_grad(f)(np.full(3, -np.inf))
    assert value == -np.inf
    assert_array_equal(gradient, [0, 0, 0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(3, 5), (700, 5), (40, 200), (9000, 2)])
def test_the_kernels_for_larger_arrays(shape, dtype):
    x = (np.random.default_rng(0).normal(size=shape) * 4).astype(dtype)
    x[0, 0], tolerance = 30, {"rtol": 3e-4 if dtype == np.float32 else 1e-11}
    exact = x.astype(float)
    for axis in (0, 1):
        assert_allclose(tn.sum(abs(x), axis), abs(exact).sum(axis), **tolerance)
        assert_array_equal(tn.max(x, axis), x.max(axis))
        assert_allclose(tn.softmax(x, axis), special.softmax(exact, axis), **tolerance)
    assert_allclose(tn.normal_cdf(x), special.ndtr(exact), atol=1e-37, **tolerance)
    assert_allclose(
        grad(lambda x: np.sqrt(tn.relu(x)).sum())(x)[x > 0], 0.5 / exact[x > 0] ** 0.5, **tolerance
    )
    assert not grad(lambda x: np.sqrt(tn.relu(x)).sum())(x)[x < 0].any()


@pytest.mark.parametrize("width", [3, 300])
def test_repeated_rows_add_up(width):
    rng = np.random.default_rng(0)
    ids, g = rng.integers(-4, 4, (5, 2)), rng.normal(size=(5, 2, width))
    expected = np.zeros((4, width))
    np.add.at(expected, ids, g)
    assert_allclose(tn.vjp(lambda x: x[ids], np.ones((4, width)))[1](g)[0], expected)
