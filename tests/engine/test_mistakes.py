"""Mistakes are named at the user's line."""

import warnings

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn


def message_of(error, call):
    with pytest.raises(error) as caught:
        call()
    return str(caught.value)


def test_a_matmul_error_has_names_shapes_a_fix_and_the_line():
    X, W = np.ones((5, 3)), Tensor(np.ones((4, 3)))
    message = message_of(ValueError, lambda: X @ W)
    for part in ("X of shape (5, 3)", "W of shape (4, 3)", "X @ W.T", "lambda: X @ W"):
        assert part in message


def test_a_broadcast_error_suggests_a_new_axis():
    scores, totals = Tensor(np.ones((5, 3))), Tensor(np.ones(5))
    assert "totals[:, None]" in message_of(ValueError, lambda: scores / totals)


def test_a_layer_error_names_its_parameter():
    model, features = nn.TwoLayerNet(3, 4, bias=True), np.ones((5, 2))
    message = message_of(ValueError, lambda: model(features))
    assert "columns of features (2) must match the rows of W (3)" in message


def test_errors_keep_their_kind():
    x = Tensor(np.ones((2, 2)))
    assert "x of shape (2, 2)" in message_of(IndexError, lambda: x[5])
    assert "x of shape (2, 2)" in message_of(ValueError, lambda: x.reshape(3))
    assert "Singular" in message_of(np.linalg.LinAlgError, lambda: np.linalg.inv(x))
    assert "axis 2" in message_of(ValueError, lambda: x.sum(2))


def test_a_column_against_a_vector_warns_once_for_each_line():
    column, vector = Tensor(np.ones((3, 1))), np.ones(3)
    with warnings.catch_warnings(record=True, action="always") as caught:
        for _ in range(3):
            assert (column - vector).shape == (3, 3)
            assert (column - vector[None, :]).shape == (3, 3)
            assert np.maximum(vector, column).shape == (3, 3)
    assert [(w.category, w.filename) for w in caught] == [(tn.BroadcastWarning, __file__)] * 2
    assert "vector[:, None]" in str(caught[0].message)


def warning_of(loss):
    with pytest.warns(tn.NonFiniteWarning) as caught:
        loss.backward()
    (warning,) = caught
    assert warning.filename == __file__
    return str(warning.message)


def test_a_nan_is_traced_to_its_op_line_element_and_operand():
    x = Tensor([[1.0, -1.0]], requires_grad=True)
    logs = np.log(x)
    message = warning_of((logs @ np.ones((2, 2))).exp().sum())
    for part in ("log(-1) gives nan", "[0, 1]", "logs = np.log(x)"):
        assert part in message


def test_an_infinite_slope_is_traced_too():
    x = Tensor([4.0, 1.0], requires_grad=True)
    roots = np.sqrt(x * 2 - 2)
    message = warning_of(roots.sum())
    for part in ("gradient of x", "derivative of sqrt(0) gives inf", "[1]", "roots = "):
        assert part in message


@pytest.mark.parametrize("target", [0.0, 1.0])
@pytest.mark.parametrize("squash", [tn.sigmoid, lambda z: 1 / (1 + np.exp(-z))])
def test_a_saturated_cross_entropy_suggests_the_stable_op(target, squash):
    p = squash(Tensor([0.0, 50.0], requires_grad=True))
    message = warning_of(-(target * np.log(p) + (1 - target) * np.log(1 - p)).mean())
    assert "log(0) gives -inf" in message
    assert "log_sigmoid" in message


def test_a_hand_written_softmax_that_overflows():
    weights = np.exp(Tensor([1000.0, 0.0], requires_grad=True))
    assert "exp(1000) gives inf" in warning_of(-np.log(weights / weights.sum())[0])


def test_harmless_nans_are_not_blamed():
    x = Tensor([-1.0, 0.0], requires_grad=True)
    harmless = np.where(x > 0, np.sqrt(x), 0) + tn.softmax(x + np.array([0, -np.inf]))
    assert "divide(1, 0)" in warning_of((harmless + 1 / x).sum())


def test_a_nan_in_the_data_is_named():
    features, W = np.array([[1.0, 2.0], [np.nan, 1.0]]), Tensor([1.0, 1.0], requires_grad=True)
    assert "features already holds nan at element [1, 0]" in warning_of((features @ W).sum())
    assert "features already holds nan" in warning_of((features @ W)[0])


def test_a_users_op_is_on_the_same_footing():
    root = tn.Op("root", lambda x: x**0.5, lambda g, y, x: g / (2 * y))
    assert tn.grad(tn.grad(root))(4.0) == -1 / 32
    assert tn.grad(lambda x: root(x)[1])(np.array([0.0, 4.0])).tolist() == [0, 0.25]
    scale = tn.Op("scale", lambda x, k: x * k, lambda g, y, x, k: g * k, lambda g, y, x, k: g * x)
    assert tn.grad(lambda k: scale(np.ones((2, 3)), k).sum())(np.ones(3)).tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    "wrong", [lambda g: g.T, lambda g: g[0], lambda g: np.stack([g, g]), lambda g: None]
)
def test_a_rule_with_an_impossible_shape_is_named(wrong):
    bad = tn.Op("bad", lambda x: x * 2, lambda g, y, x: wrong(g))
    loss = bad(Tensor(np.ones((2, 3)), requires_grad=True)).sum()
    assert "rule of op 'bad' for input 1" in message_of(ValueError, loss.backward)


def test_a_users_op_cannot_damage_the_graph():
    def rule(g, y, x, *, scale):
        g *= x > 0
        x *= 0
        return g * scale

    op = tn.Op("ramp", lambda x, *, scale: np.maximum(x, 0) * scale, rule)
    a, b, scale = Tensor([1.0, -1.0], True), Tensor([1.0, 1.0], True), np.array([2.0, 2.0])
    loss = ((op(a, scale=scale) + b) * np.ones(2)).sum()
    scale[:] = 0
    loss.backward()
    assert [x.tolist() for x in (a, a.grad, b.grad)] == [[1, -1], [2, 0], [1, 1]]
    assert "positional input" in message_of(TypeError, lambda: op(a, scale=b))


def test_a_missing_rule_is_named():
    product, x = tn.Op("product", np.multiply, lambda g, y, a, b: g * b), Tensor(1.0, True)
    assert "no rule for input 2" in message_of(TypeError, lambda: product(x, x).backward())
    assert "one rule" in message_of(TypeError, lambda: tn.Op("f", np.exp))


def test_an_argument_of_grad_is_not_named_after_its_gradient():
    with pytest.warns(tn.NonFiniteWarning, match="the gradient of an input is"):
        slope = tn.grad(np.sqrt)(0.0)
    assert slope == np.inf
