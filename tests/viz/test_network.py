from itertools import combinations

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.viz.svg import SVG, box, groups, overlap, parsed, points, size, texts, words
from tinygrad_nn import Tensor, nn
from tinygrad_nn.ops.random import generator


def neurons(diagram):
    return {texts(g)[0]: g for g in groups(parsed(diagram), "neuron")}


def shown(neuron):
    return [float(text.replace("−", "-")) for text in texts(neuron)[1:]]


def centre(neuron):
    circle = neuron.find(f"{SVG}ellipse")
    return np.array([float(circle.get("cx")), float(circle.get("cy"))])


@pytest.mark.parametrize("samples", [(), (5,)])
def test_the_four_matrix_cases(samples):
    X = np.random.default_rng(0).random((*samples, 3))
    neuron, net = nn.Neuron(3), nn.TwoLayerNet(3, 4)
    y = 1 / (1 + np.exp(-X @ neuron.W.data))
    H = 1 / (1 + np.exp(-X @ net.W.data))
    one, two = tn.draw_network(neuron, X), tn.draw_network(net, X)
    assert shown(neurons(one)["y"]) == pytest.approx(y.ravel(), abs=0.005)
    assert shown(neurons(two)["h₃"]) == pytest.approx(H[..., 2].ravel(), abs=0.005)
    assert shown(neurons(two)["y"]) == pytest.approx((H @ net.V.data).ravel(), abs=0.005)
    assert ("Y = σ(X · W)" if samples else "y = σ(Wᵀx)") in words(one)
    assert ("Y = H · V" if samples else "y = Vᵀh") in words(two)


def test_logistic_regression_has_a_reference_class():
    model = nn.LogisticRegression(3, 3)
    model.W.data = [[0.4, 0.6, 0.5], [0.3, 0.2, 0.1]]
    found = neurons(tn.draw_network(model, [3, 1, 2]))
    values = [shown(found[name])[0] for name in ("z₁", "z₂", "p₁", "p₂", "p₃")]
    assert values == [2.8, 1.3, 0.05, 0.2, 0.75]
    symbols = words(tn.draw_network(model))
    assert "w₂₃" in symbols
    assert "w₃₂" not in symbols


@pytest.mark.parametrize(("m", "p"), [(2, 2), (3, 4), (4, 3), (5, 4), (2, 8), (6, 6)])
def test_neurons_are_in_order_and_each_label_lies_on_its_own_edge(m, p):
    diagram = tn.draw_network(nn.TwoLayerNet(m, p), labels="symbols")
    found, digits = neurons(diagram), "₁₂₃₄₅₆₇₈"
    heights = [centre(found[f"h{j}"])[1] for j in digits[:p]]
    assert heights == sorted(heights)
    labels = {texts(g)[0]: box(g) for g in groups(parsed(diagram), "weight")}
    assert not any(overlap(*pair) for pair in combinations(labels.values(), 2))
    edges = {
        f"w{i}{j}": (centre(found[f"x{i}"]), centre(found[f"h{j}"]))
        for i in digits[:m]
        for j in digits[:p]
    }
    for name in edges:
        x, y = np.reshape(labels[name], (2, 2)).mean(axis=0)
        gaps = {n: abs(np.interp(x, *np.transpose(ends)) - y) for n, ends in edges.items()}
        assert gaps.pop(name) < 1
        assert min(gaps.values()) > 10


def test_edges_show_sign_and_size():
    model = nn.Neuron(3)
    model.W.data = [[2.0], [-1.0], [0.25]]
    edges = sorted(groups(parsed(tn.draw_network(model)), "edge"), key=lambda e: points(e)[0][1])
    assert [edge.get("class").split()[1] for edge in edges] == ["positive", "negative", "positive"]
    widths = [float(edge[0].get("stroke-width")) for edge in edges]
    assert widths[0] > widths[1] > widths[2]
    assert tn.draw_network(model, theme="print").svg().count("stroke-dasharray") == 1


def test_wide_and_deep_models_get_an_ellipsis():
    diagram = tn.draw_network(nn.MLP([784, *[100] * 29, 10]))
    assert all(part in words(diagram) for part in ("input (784)", "x₇₈₄", "⋮", "25 more layers"))
    assert size(diagram)[1] <= 1080


def test_a_users_own_module_is_drawn_and_left_as_it_was():
    class Net(nn.Module):
        def __init__(self):
            self.A, self.a = nn.Parameter([[1.0, -1.0]]), nn.Parameter([0.5, 0.5])
            self.drop, self.out = nn.Dropout(0.5), nn.Linear(2, 1)

        def forward(self, x):
            return self.out(self.drop((x @ self.A + self.a).relu()))

    model, state = Net(), generator().bit_generator.state
    diagram = tn.draw_network(model, [2.0])
    assert [shown(neurons(diagram)[name]) for name in ("h₁", "h₂")] == [[2.5], [0]]
    assert "h = ReLU(Wᵀx + b)" in words(diagram)
    assert model.drop.training
    assert model.A.grad is None
    assert generator().bit_generator.state == state


class Residual(nn.Module):
    def __init__(self):
        self.layer = nn.Linear(2, 2)

    def forward(self, x):
        return x + self.layer(x)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tn.draw_network(Tensor(1.0)), TypeError, r"expects a model.*tn\.draw"),
        (lambda: tn.draw_network(nn.Conv2d(1, 2, 3)), ValueError, "fully connected"),
        (lambda: tn.draw_network(nn.LSTMCell(2, 3)), ValueError, "fully connected"),
        (lambda: tn.draw_network(nn.Embedding(5, 3)), ValueError, "fully connected"),
        (lambda: tn.draw_network(Residual()), ValueError, "skips"),
        (lambda: tn.draw_network(nn.Neuron(3), [1, 2]), ValueError, "takes 3 features"),
        (lambda: tn.draw_network(nn.Neuron(3), features=["a"]), ValueError, "needs 3 names"),
        (lambda: tn.draw_matrices(np.ones((2, 3))), TypeError, "two matrices"),
        (lambda: tn.draw_matrices(Tensor(1.0) + 1), ValueError, "no product"),
        (lambda: tn.draw_matrices(np.ones((2, 3)), np.ones((2, 3))), ValueError, "must match"),
    ],
)
def test_wrong_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_matrix_blocks_work_one_element_out():
    A, B = np.array([[1, 2], [3, 4], [5, 6]]), np.array([[7], [-8]])
    found = texts(parsed(tn.draw_matrices(A, B)))
    assert found[:3] == ["A", "B", "Z"]
    assert {"n×m = 3×2", "m×p = 2×1", "n×p = 3×1", "−9", "−11", "−13"} <= set(found)
    assert found[-1].endswith("1 × 7 + 2 × (−8) = −9")


def test_matrix_blocks_of_a_model_and_of_large_arrays():
    assert "p×k = 4×1" in words(tn.draw_matrices(nn.TwoLayerNet(3, 4), np.ones((5, 3))))
    assert words(tn.draw_matrices(np.ones((400, 500)), np.ones((500, 9)))).endswith("= 500")
