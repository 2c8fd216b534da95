"""The networks against their closed forms and against published figures."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from statsmodels.datasets import anes96

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn, optim

rng = np.random.default_rng(0)
X, T = rng.random((5, 3)), rng.random((5, 1))


def test_one_neuron_on_one_sample_and_on_a_batch():
    neuron = nn.Neuron(3)
    W = neuron.W.data
    assert_allclose(neuron(X[2]).data, expit(W.T @ X[2]), strict=True)
    assert_allclose(neuron(X).data, expit(X @ W), strict=True)


def test_hidden_neurons_on_one_sample_and_on_a_batch():
    model = nn.TwoLayerNet(3, 4)
    W, V = model.W.data, model.V.data
    assert (W.shape, V.shape) == ((3, 4), (4, 1))
    assert_allclose(model(X[2]).data, V.T @ expit(W.T @ X[2]), strict=True)
    assert_allclose(model(X).data, expit(X @ W) @ V, strict=True)


def test_the_gradients_of_w_and_v():
    model = nn.TwoLayerNet(3, 4)
    nn.squared_error(model(X), T).backward()
    H, V = expit(X @ model.W.data), model.V.data
    dY = (H @ V - T) / 5
    assert_allclose(model.V.grad, H.T @ dY)
    assert_allclose(model.W.grad, X.T @ (dY @ V.T * H * (1 - H)))


def test_mazurs_worked_example():
    model = nn.TwoLayerNet(2, 2, outputs=2, bias=True)
    W, V = [[0.15, 0.25], [0.2, 0.3]], [[0.4, 0.5], [0.45, 0.55]]
    model.load_state_dict({"W": W, "V": V, "b": [0.35, 0.35], "c": [0.6, 0.6]})
    loss = nn.squared_error(model([[0.05, 0.1]]).sigmoid(), [[0.01, 0.99]])
    loss.backward()
    optim.SGD([model.W, model.V], lr=0.5).step()
    found = [
        loss.item(),
        model.V.grad[0, 0],
        model.W.grad[0, 0],
        model.V.data[0, 0],
        model.W.data[0, 0],
    ]
    published = [0.298371109, 0.082167041, 0.000438568, 0.35891648, 0.149780716]
    assert_allclose(found, published, rtol=0, atol=1e-8)


def test_logistic_regressions_worked_example():
    model = nn.LogisticRegression(3, 3)
    model.W.data = [[0.4, 0.6, 0.5], [0.3, 0.2, 0.1]]
    expected = [0.04560725545899276, 0.20439753831868385, 0.7499952062223235]
    assert_allclose(model([3, 1, 2]).data, [-2.8, -1.3, 0])
    assert_allclose(model.probabilities([3, 1, 2]).data, expected, rtol=1e-14)
    assert_allclose(model.probabilities([[3, 1, 2]] * 2).data, [expected] * 2, rtol=1e-14)
    rounded = np.exp(model([3, 1, 2]).data).round(2)
    assert_allclose((rounded / rounded.sum()).round(3), [0.045, 0.203, 0.752])


def test_with_two_classes_the_last_has_a_sigmoid():
    model = nn.LogisticRegression(3, 2)
    model.W.data = w = rng.normal(size=(1, 3))
    P = model.probabilities(X)
    P[:, 1].sum().backward()
    p = expit(X @ w[0])
    assert_allclose(P.data[:, 1], p)
    assert_allclose(model.W.grad[0], p * (1 - p) @ X)


def test_extreme_scores_stay_finite():
    model = nn.LogisticRegression(1, 3)
    model.W.data = [[1000.0], [-1000.0]]
    P = model.probabilities([[1.0], [-1.0]])
    P[0, 0].backward()
    assert_allclose(P.data, [[0, 1, 0], [1, 0, 0]])
    assert np.isfinite(model.W.grad).all()


def test_statas_log_likelihood_on_anes96():
    data = anes96.load_pandas().data
    features = data[["logpopul", "selfLR", "age", "educ", "income"]].to_numpy()
    features = Tensor((features - features.mean(0)) / features.std(0))
    party = data["PID"].to_numpy()
    model = nn.LogisticRegression(5, classes=7, bias=True)
    optimizer = optim.Adam(model.parameters(), lr=0.1)
    for _ in range(500):
        loss = nn.cross_entropy(model(features), party)
        loss.backward()
        optimizer.step()
    assert -loss.item() * len(party) == pytest.approx(-1461.922747, abs=1e-4)


@pytest.mark.parametrize("activation", ["relu", "Tanh", "softplus", tn.silu, None])
def test_an_mlp_is_linear_layers_with_activations_between(activation):
    model = nn.MLP([3, 4, 2], activation)
    first, _, last = model
    first.bias.data = rng.normal(size=4)
    f = getattr(tn, activation.lower()) if isinstance(activation, str) else activation or np.copy
    assert_allclose(model(X).data, f(X @ first.weight.data + first.bias.data) @ last.weight.data)


def test_a_float32_model_stays_float32():
    model = nn.MLP([3, 4, 2]).astype(np.float32)
    loss = nn.cross_entropy(model(X), [0, 1, 0, 1, 1])
    loss.backward()
    optim.Adam(model.parameters(), lr=np.float64(0.1)).step()
    assert {x.dtype for p in model.parameters() for x in (loss, p, p.grad)} == {np.dtype("f")}


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.MLP([3]),
        lambda: nn.Linear(0, 2),
        lambda: nn.Linear(2.5, 2),
        lambda: nn.Neuron(2, "sigmod"),
        lambda: nn.LogisticRegression(2, 1),
    ],
)
def test_impossible_networks_are_refused(build):
    with pytest.raises(ValueError, match=r"need|unknown"):
        build()
