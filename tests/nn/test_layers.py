"""What the layers promise beyond PyTorch's numbers: dtypes, copies, errors and clipping."""

import pickle

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn, optim

rng = np.random.default_rng(0)
IMAGES, ROWS, SEQUENCES = (rng.normal(size=s) for s in [(2, 2, 5, 5), (3, 4), (3, 2, 4)])
LAYERS = {
    "Conv2d": (lambda: nn.Conv2d(2, 3, 2, padding=1), [IMAGES]),
    "MaxPool2d": (lambda: nn.MaxPool2d(2), [IMAGES]),
    "AvgPool2d": (lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False), [IMAGES]),
    "Flatten": (nn.Flatten, [IMAGES]),
    "Dropout": (lambda: nn.Dropout(0.3), [ROWS]),
    "BatchNorm1d": (lambda: nn.BatchNorm1d(4, momentum=None), [ROWS]),
    "BatchNorm2d": (lambda: nn.BatchNorm2d(2), [IMAGES]),
    "LayerNorm": (lambda: nn.LayerNorm(4), [ROWS]),
    "Embedding": (lambda: nn.Embedding(5, 2), [np.array([[4, 0], [4, 1]])]),
    "RNNCell": (lambda: nn.RNNCell(4, 2), [ROWS]),
    "GRUCell": (lambda: nn.GRUCell(4, 2), [ROWS]),
    "LSTMCell": (lambda: nn.LSTMCell(4, 2), [ROWS]),
    "MultiheadAttention": (lambda: nn.MultiheadAttention(4, 2, 0.2), [SEQUENCES] * 3),
}
every_layer = pytest.mark.parametrize(("build", "inputs"), LAYERS.values(), ids=LAYERS)


def output(layer, *inputs):
    result = layer(*inputs)
    return result[0] if isinstance(result, tuple) else result


def tensors(inputs, dtype=float):
    return [tn.Tensor(x, True, dtype=dtype) if x.dtype.kind == "f" else x for x in inputs]


@every_layer
def test_float32_stays_float32(build, inputs):
    layer = build().astype(np.float32)
    assert output(layer, *tensors(inputs, np.float32)).dtype == np.float32
    assert all(x.dtype in (np.float32, np.int64) for x in layer.state_dict().values())


@every_layer
def test_a_pickled_layer_gives_the_same_output(build, inputs):
    layer = build()
    output(layer, *inputs)
    twin = pickle.loads(pickle.dumps(layer.eval()))
    np.testing.assert_array_equal(output(twin, *inputs).numpy(), output(layer, *inputs).numpy())


@every_layer
def test_layers_check_draw_and_explain(build, inputs):
    tn.seed(0)
    layer = build()
    report = tn.gradcheck(
        lambda *xs: output(layer, *xs).sin(), *tensors(inputs), params=layer.parameters()
    )
    assert report.verdict == "correct"
    loss = output(layer, *tensors(inputs)).sin().sum()
    assert "sin" in tn.draw(loss).source
    assert "∂" in str(tn.explain(loss))


@every_layer
def test_layers_compile(build, inputs):
    def run(compile):
        tn.seed(0)
        layer, xs = build(), tensors(inputs)
        optimizer = optim.SGD([x for x in (*xs, *layer.parameters()) if x.dtype == float], lr=0.1)

        @compile
        def step():
            loss = output(layer, *xs).sin().sum()
            loss.backward()
            optimizer.step()
            return loss

        return np.hstack(
            [*(step().item() for _ in range(3)), *map(np.ravel, layer.state_dict().values())]
        )

    np.testing.assert_allclose(run(tn.jit(backend="numpy")), run(lambda f: f), atol=1e-12)


def test_dropout_keeps_the_mean_and_masks_the_gradient_alike():
    tn.seed(0)
    x = tn.Tensor(np.ones(100_000), requires_grad=True)
    y = nn.Dropout(0.2)(x)
    y.sum().backward()
    assert (y.numpy() == 0).mean() == pytest.approx(0.2, abs=0.005)
    assert set(y.numpy()) == {0, 1.25}
    np.testing.assert_array_equal(x.grad, y.numpy())
    assert not nn.Dropout(1)(x).numpy().any()


def test_causal_attention_ignores_later_positions():
    x = tn.Tensor(SEQUENCES, requires_grad=True)
    nn.MultiheadAttention(4, 2)(x, x, x, is_causal=True)[0][1].sum().backward()
    assert x.grad[:2].all()
    assert not x.grad[2].any()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: nn.Conv2d(1, 2, 3)(np.ones((5, 8, 8))), r"add the axis with X\[:, None\]"),
        (lambda: nn.Conv2d(2, 2, 7)(IMAGES), "no smaller than its window"),
        (lambda: nn.Conv2d(2, 2, 3)(ROWS), r"\(batch, channels, height, width\)"),
        (lambda: nn.Conv2d(2, 2, 0), "kernel_size must be a whole number"),
        (lambda: nn.Conv2d(2, 2, 3, 2, "same"), "'same' with stride 1"),
        (lambda: nn.Conv2d(2, 3, 3, groups=2), "must divide"),
        (lambda: nn.MaxPool2d(2, padding=2), "more than half"),
        (lambda: nn.Flatten()(np.ones(3)), "axes 1 to -1"),
        (lambda: nn.Dropout(20), "between 0 and 1"),
        (lambda: nn.BatchNorm1d(4)(ROWS[:1]), r"call \.eval\(\)"),
        (lambda: nn.BatchNorm1d(1)(ROWS), r"shape \(batch, 1\)"),
        (lambda: nn.LayerNorm(1)(ROWS), r"ends in \(1,\)"),
        (lambda: nn.Embedding(3, 2)([0, -1]), "id -1 is not between 0 and 2"),
        (lambda: nn.Embedding(3, 2)([3]), "id 3 is not between 0 and 2"),
        (lambda: nn.Embedding(3, 2)([0.5]), "integer ids"),
        (lambda: nn.GRUCell(4, 2)(SEQUENCES), "one time step"),
        (lambda: nn.RNNCell(4, 2)(ROWS, np.ones(2)), r"a state of shape \(3, 2\)"),
        (lambda: nn.LSTMCell(4, 2)(ROWS, np.ones((3, 2))), "is a pair"),
        (lambda: nn.MultiheadAttention(4, 3), "must divide"),
        (lambda: nn.MultiheadAttention(4, 2)(ROWS, ROWS, ROWS[:2]), "one length"),
        (lambda: nn.MultiheadAttention(4, 2)(ROWS, ROWS, ROWS, np.ones(3, int)), "booleans"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((ValueError, IndexError, TypeError), match=message):
        mistake()


@pytest.mark.parametrize("clip", [nn.utils.clip_grad_norm_, nn.utils.clip_grad_value_])
def test_clipping_does_not_revive_a_used_gradient(clip):
    once, always = nn.Parameter(0.0), nn.Parameter(0.0)
    optimizer = optim.SGD([once, always], lr=1.0)
    (0.5 * once).backward()
    optimizer.step()
    (5 * always).backward()
    clip([once, always], 1.0)
    optimizer.step()
    assert (once.item(), always.item()) == pytest.approx((-0.5, -1.0))


def test_clipping_reaches_a_gradient_whose_parameter_was_edited():
    w = nn.Parameter([0.0, 0.0])
    (w @ [30.0, 40.0]).backward()
    w.data += 1
    assert nn.utils.clip_grad_norm_(w, 5.0).item() == 50
    np.testing.assert_allclose(w.grad, [3, 4])


def test_clipping_an_exploding_float32_gradient_keeps_its_direction():
    w = nn.Parameter([0.0, 0.0], dtype=np.float32)
    w.grad = [3e30, 4e30]
    nn.utils.clip_grad_norm_([w], 1.0)
    np.testing.assert_allclose(w.grad, [0.6, 0.8], rtol=1e-6)
