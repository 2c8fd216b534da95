import io
import math
import warnings

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn
from tinygrad_nn.training.history import History


@pytest.fixture
def ax():
    return Figure().subplots()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_loss_curves(ax):
    assert tn.plot_loss(History([3.0, 2.0], [4.0, 2.5]), ax=ax) is ax
    assert [list(line.get_ydata()) for line in ax.lines] == [[3, 2], [4, 2.5]]
    assert (legend(ax), ax.get_yscale()) == (["training", "validation"], "linear")


def test_losses_may_be_tensors_and_may_diverge(ax):
    x = Tensor(1.0, requires_grad=True)
    tn.plot_loss([x * 1, x * 1e4, np.inf], ax=ax)
    assert list(ax.lines[0].get_ydata()[:2]) == [1, 1e4]
    assert (ax.get_yscale(), ax.texts[0].get_position()[0]) == ("log", 3)


def test_a_second_call_adds_to_the_legend(ax):
    tn.plot_loss({"a": [2, 1]}, ax=ax)
    tn.plot_loss({"b": [3, 1]}, ax=ax)
    assert legend(ax) == ["a", "b"]


def test_names_stay_text(ax):
    has_chinese = any("CJK" in font.name for font in fontManager.ttflist)
    names = ["_first", r"$\oops$", *["权重"] * has_chinese]
    tn.plot_loss({name: [2, 1] for name in names}, ax=ax)
    with warnings.catch_warnings(action="error"):  # a missing glyph is a warning
        ax.figure.savefig(io.BytesIO())
    assert len(legend(ax)) == len(names)


@pytest.mark.parametrize(
    "model",
    [
        lambda X: X @ np.array([1.0, -2.0]) + 0.5,
        lambda X: (X @ np.array([1.0, -2.0]) + 0.5) / 100,
        lambda X: (X @ np.array([[1.0], [-2.0]]) + 0.5).sigmoid(),
        lambda X: X @ np.array([[0, 1.0], [2.0, 0]]) + [0, 0.5],
    ],
    ids=["logit", "small logit", "probability", "two scores"],
)
def test_the_boundary_of_a_linear_model_is_its_line(model, ax):
    X = np.random.default_rng(0).normal(size=(20, 2))
    y = np.where(X[:, 0] > 0, "yes", "no")
    tn.plot_decision_boundary(model, X, y, ax=ax)
    border = next(c for c in ax.collections if getattr(c, "filled", True) is False)
    x1, x2 = border.get_paths()[0].vertices.T
    assert x1 - 2 * x2 + 0.5 == pytest.approx(0, abs=1e-3)
    assert legend(ax) == ["no", "yes"]
    np.testing.assert_array_equal(ax.collections[-1].get_offsets(), X[y == "yes"])


def shrinking(steps, dtype):
    w, h = Tensor(0.5, True, dtype=dtype), Tensor(np.ones(4), dtype=dtype)
    for _ in range(steps):
        h = h * w + 1
    return h.sum()


def test_gradient_by_step_goes_below_the_smallest_float32(ax):
    tn.plot_gradient_flow(shrinking(400, np.float32), ax=ax)
    assert (ax.get_yscale(), ax.get_xlabel()) == ("log", "time step")
    np.testing.assert_allclose(ax.lines[0].get_ydata(), 2 * 0.5 ** np.arange(399, -1, -1), 1e-5)


def test_gradient_by_step_goes_below_the_smallest_float64(ax):
    tn.plot_gradient_flow(shrinking(1500, float), ax=ax)
    assert ax.lines[0].get_ydata()[0] == pytest.approx(-1498 * math.log10(2))


def test_gradient_by_layer_agrees_with_backward(ax):
    model = nn.MLP([3] * 13, activation="sigmoid")
    loss = model(np.ones(3)).sum()
    loss.backward()
    tn.plot_gradient_flow({"loss": loss, "model": model}, ax=ax)
    norms = [np.linalg.norm(layer.weight.grad) for layer in model.layers[::2]]
    assert len(ax.lines) == 2
    for line in ax.lines:
        np.testing.assert_allclose(line.get_ydata(), norms)


def test_tiny_and_zero_gradients_are_told_apart(ax):
    tiny, zero = Tensor([1.0, 1.0], True), Tensor(1.0, True)
    ((tiny * [3e-200, 4e-200]).sum() + zero * 0).backward()
    tn.plot_gradient_flow([tiny, zero], ax=ax)
    assert ax.lines[0].get_ydata()[0] / 5e-200 == pytest.approx(1)
    assert legend(ax) == ["exactly 0"]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: tn.plot_loss([]), ValueError, "no losses"),
        (lambda: tn.plot_loss(np.ones((3, 2))), TypeError, "one number for each step"),
        (lambda: tn.plot_loss([1], ax=Figure()), TypeError, "Axes"),
        (lambda: tn.plot_gradient_flow(nn.Neuron(2)), ValueError, "backward"),
        (lambda: tn.plot_gradient_flow(np.ones(2)), TypeError, "expects a loss"),
        (
            lambda: tn.plot_decision_boundary(nn.Neuron(3), np.ones((2, 3)), [0, 1]),
            ValueError,
            "two of the features",
        ),
        (
            lambda: tn.plot_decision_boundary(nn.Neuron(2), np.ones((2, 2)), [0]),
            ValueError,
            "each of 2 samples",
        ),
    ],
)
def test_wrong_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_each_column_of_a_dataframe_is_a_loss_curve():
    frame = pytest.importorskip("pandas").DataFrame([[5.0, 4.0], [2.0, 3.0]])
    assert [list(line.get_ydata()) for line in tn.plot_loss(frame).lines] == [[5, 2], [4, 3]]
