"""grad and its kin, against closed forms."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

import tinygrad_nn as tn
from tinygrad_nn import Tensor, grad

X = np.array([0.5, -1.0, 2.0])


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize("order", range(1, 7))
def test_any_order(order):
    f = lambda x: np.exp(2 * x) + np.sin(x)  # noqa: E731
    for _ in range(order):
        f = grad(f)
    assert f(0.3) == pytest.approx(2**order * math.exp(0.6) + math.sin(0.3 + order * math.pi / 2))


def test_nested_transforms_keep_their_variables_apart():
    assert grad(lambda x: grad(lambda y: x * y)(1.0))(2.0) == 1
    assert grad(lambda x: x * grad(lambda y: x + y)(1.0))(1.0) == 1
    assert grad(lambda x: x * grad(lambda y: x * y)(x))(3.0) == 6
    assert grad(lambda x: grad(lambda y: x**2)(x))(3.0) == 0
    assert grad(lambda x: tn.jvp(lambda y: x * y**2, (x,), (x,))[1])(2.0) == 24
    assert grad(lambda x: tn.vjp(lambda y: y**3, x)[1](x)[0])(2.0) == 36
    assert tn.jvp(lambda x: tn.jvp(np.sin, (x,), (1.0,))[1], (0.5,), (1.0,))[1] == -math.sin(0.5)


def test_a_pullback_made_outside_is_differentiable_in_its_seed():
    _, pullback = tn.vjp(lambda x: x**2, 3.0)
    assert grad(lambda g: pullback(g)[0])(1.0) == 6


def test_the_same_value_as_two_arguments():
    x = Tensor(3.0, requires_grad=True)
    assert [g.item() for g in grad(lambda a, b: a * b**2, (0, 1))(x, x)] == [9, 18]


def test_lists_and_dicts():
    def f(p, scale):
        return scale * (p["w"] @ X + p["rest"][0] * p["rest"][1][0])

    slopes = grad(f)({"w": np.ones(3), "rest": [2, (5.0,)], "unused": np.ones(2)}, scale=2)
    assert slopes["rest"] == [10, (4,)]
    assert_array_equal(slopes["w"], 2 * X)
    assert_array_equal(slopes["unused"], [0, 0])


def test_arrays_give_arrays_and_tensors_give_tensors():
    w, x = Tensor(2.0, requires_grad=True), Tensor(X, requires_grad=True)
    slope = grad(lambda x: np.sum(w * x**2))
    assert type(slope(X)) is np.ndarray
    assert slope(X.astype("f")).dtype == np.float32
    penalty = slope(x).sum()
    assert (x.grad, w.grad) == (None, None)
    penalty.backward()
    assert (w.grad, x.grad.tolist()) == (2 * X.sum(), [4, 4, 4])


def test_constant_tensors_give_a_constant_unless_a_parameter_is_involved():
    w = Tensor(2.0, requires_grad=True)
    assert not grad(rosenbrock)(Tensor(X)).requires_grad
    grad(lambda x: w * x * x)(Tensor(3.0)).backward()
    assert w.grad == 6


def test_a_transform_works_under_no_grad():
    with tn.no_grad():
        assert grad(grad(lambda x: x**3))(2.0) == 12
        assert not grad(lambda x: x**3)(Tensor(2.0, requires_grad=True)).requires_grad


def test_the_argument_may_be_reassigned():
    def f(x):
        x *= 2
        return np.sum(x * x)

    given, tensor = X.copy(), Tensor(X, requires_grad=True)
    assert_array_equal([grad(f)(given), grad(f)(tensor).data], [8 * X, 8 * X])
    assert_array_equal([given, tensor.data], [X, X])
    assert grad(f)(1.5) == 12


def test_results_share_no_memory():
    a, b = grad(lambda a, b: np.sum(a + b), (0, 1))(X, X)
    a += 1
    assert_array_equal(b, [1, 1, 1])


def test_jacobian_and_hessian():
    assert_allclose(tn.hessian(rosenbrock)(X), optimize.rosen_hess(X))
    outer = tn.jacobian(lambda a, b: np.outer(a, b), 1)(X, np.ones(2))
    assert_array_equal(outer, X[:, None, None] * np.eye(2))
    blocks = tn.hessian(lambda p: p["a"] * np.sum(p["b"] ** 2))({"a": 3.0, "b": X})
    assert_array_equal(blocks["a"]["b"], 2 * X)
    assert_array_equal(blocks["b"]["b"], 6 * np.eye(3))
    assert tn.jacobian(lambda x: x[:0])(X).shape == (0, 3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_tall_jacobian(dtype):
    t, b = np.linspace(0, 1, 50, dtype=dtype), np.array([2, 0.5], dtype)
    found = tn.jacobian(lambda b: b[0] * np.sqrt(t) * np.exp(b[1] * t))(b)
    shape = np.sqrt(t) * np.exp(0.5 * t)
    assert found.dtype == dtype
    assert_allclose(found, np.column_stack([shape, 2 * t * shape]), rtol=1e-6)


def test_outputs_that_are_one_tensor():
    first, second = tn.jacobian(lambda x: [x * 2] * 2)(X)
    assert_array_equal([first, second], [2 * np.eye(3)] * 2)


def test_scipy_minimises_with_our_derivatives():
    options = {"jac": True, "hess": tn.hessian(rosenbrock), "method": "trust-exact", "tol": 1e-10}
    assert_allclose(optimize.minimize(tn.value_and_grad(rosenbrock), X, **options).x, 1)


def test_gradients_of_intermediate_and_unused_tensors():
    x, unused = Tensor(2.0, requires_grad=True), Tensor([1.0], requires_grad=True)
    h = x * x
    found = tn.gradients(h * h * x, [h, x, unused])
    assert [g.tolist() for g in found] == [16, 80, [0]]
    assert (x.grad, h.grad, found[0].requires_grad) == (None, None, False)


def test_higher_orders_see_the_recorded_value():
    w = Tensor(3.0, requires_grad=True)
    y = w**3
    w.data = 1.0
    tn.gradients(y, [w], create_graph=True)[0].backward()
    assert w.grad == 18


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: grad(np.sin)(X), "jacobian"),
        (lambda: grad(lambda x: None)(X), "return"),
        (lambda: grad(np.sum, 1)(X), "argnums"),
        (lambda: tn.jvp(np.sin, (X,), (X[:2],)), "tangent"),
        (lambda: tn.vjp(np.sin, X)[1](X[:2]), "shape"),
        (lambda: tn.gradients(Tensor(1.0), [Tensor(1.0)]), "requires_grad"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()
