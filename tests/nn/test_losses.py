"""The losses: worked numbers, how targets are read, and what is refused."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn

FIVE = [0.1, 0.2, 0.25, 0.4, 0.05]
DISTANCES = [nn.absolute_error, nn.squared_error, nn.mse_loss]


def of_probabilities(prediction, target):
    return nn.cross_entropy(prediction, target, from_logits=False)


def test_one_output():
    assert nn.absolute_error(0.8, 1).item() == pytest.approx(0.2)
    assert nn.squared_error(0.8, 1).item() == pytest.approx(0.02)


@pytest.mark.parametrize(
    ("prediction", "target"),
    [(FIVE, 3), (FIVE, [3]), ([FIVE], [3]), ([FIVE] * 2, [3, 3]), ([FIVE], [[0, 0, 0, 1, 0]])],
)
def test_five_classes(prediction, target):
    assert nn.absolute_error(prediction, target).item() == pytest.approx(1.2)
    assert nn.squared_error(prediction, target).item() == pytest.approx(0.2375)
    assert of_probabilities(prediction, target).item() == pytest.approx(
        0.916290731874155, abs=1e-15
    )
    assert nn.cross_entropy(np.log(prediction), target).item() == pytest.approx(0.916290731874155)


def test_two_vectors_are_samples_except_in_cross_entropy():
    assert nn.squared_error(FIVE, [0, 0, 0, 1, 0]).item() == pytest.approx(0.2375 / 5)
    assert of_probabilities(FIVE, [0, 0, 0, 1, 0]).item() == pytest.approx(-math.log(0.4))


@pytest.mark.parametrize("loss", DISTANCES)
def test_a_column_and_a_vector_are_aligned(loss):
    values = np.arange(3)
    assert loss(values[:, None], values).item() == loss(values, values[:, None]).item() == 0


def test_extreme_and_masked_logits():
    z = Tensor([[1000.0, -1000.0, -np.inf]], requires_grad=True)
    loss = nn.cross_entropy(z, [1])
    loss.backward()
    assert (loss.item(), z.grad.tolist()) == (2000, [[1, -1, 0]])
    assert nn.binary_cross_entropy([1000.0, -1000.0], [0, 0]).item() == 500


def test_certain_predictions():
    p = Tensor([1.0, 0.0], requires_grad=True)
    loss = of_probabilities(p, 0) + nn.binary_cross_entropy(p, [1, 0], from_logits=False)
    loss.backward()
    assert (loss.item(), p.grad.tolist()) == (0, [-1.5, 0.5])


def test_a_sequence_has_its_classes_last():
    z, ids = np.random.default_rng(0).normal(size=(2, 4, 3)), np.arange(8).reshape(2, 4) % 3
    assert_allclose(
        nn.cross_entropy(z, ids).data, nn.cross_entropy(z.reshape(8, 3), ids.ravel()).data
    )


def test_a_target_that_requires_a_gradient():
    z, t = np.log([[0.25, 0.75]]), Tensor([[0.5, 0.5]], requires_grad=True)
    nn.cross_entropy(z, t).backward()
    assert_allclose(t.grad, -z)


Z = Tensor(np.zeros((4, 3)), requires_grad=True)
IDS = [0, 1, 2, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.cross_entropy(Z, [0, 1, 3, 0]), "class id 3"),
        (lambda: nn.cross_entropy(Z, [0, 1, -1, 0]), "class id -1"),
        (lambda: nn.cross_entropy(Z, [0, 1, 0.5, 0]), "class id 0.5"),
        (lambda: nn.cross_entropy(Z, IDS[:3]), r"shape \(3,\)"),
        (lambda: nn.cross_entropy(Z, np.ones((4, 3))), "sum to 1"),
        (lambda: nn.cross_entropy(Z[:, :1], [0] * 4), "binary_cross_entropy"),
        (lambda: nn.cross_entropy(Z.softmax(), IDS), "logits"),
        (lambda: nn.cross_entropy(nn.LogisticRegression(3, 3).probabilities(Z), IDS), "logits"),
        (lambda: tn.no_grad()(lambda: nn.cross_entropy(Z.softmax()[0], 0))(), "logits"),
        (lambda: nn.binary_cross_entropy(nn.Neuron(3)(Z).ravel(), [0] * 4), "logits"),
        (lambda: nn.binary_cross_entropy(Z.sigmoid().flatten().clip(0.1, 0.9), [0] * 12), "logits"),
        (lambda: nn.binary_cross_entropy(Z[:, 0], IDS), "between 0 and 1"),
        (lambda: of_probabilities(Z - 1, IDS), "between 0 and 1"),
        (lambda: nn.squared_error(Z, np.zeros(4)), r"shape \(4,\)"),
        (lambda: nn.squared_error(Z, np.zeros((1, 3))), r"shape \(1, 3\)"),
        (lambda: nn.mse_loss(Z[:0], np.zeros((0, 3))), "empty"),
        (lambda: nn.cross_entropy(Z[:0], []), "empty"),
    ],
)
def test_what_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
