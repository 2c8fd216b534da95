"""Each layer's outputs, gradients and buffers, beside PyTorch's in float64."""

import random

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
rng = np.random.default_rng(0)


def twins(name, *arguments, **options):
    """Build the layer in both libraries, with the same random parameters."""
    ours = getattr(nn, name)(*arguments, **options)
    theirs = getattr(torch.nn, name)(*arguments, **options).double()
    for parameter in ours.parameters():
        parameter.data = rng.normal(size=parameter.shape)
    theirs.load_state_dict({k: torch.tensor(laid_out(k, v)) for k, v in ours.state_dict().items()})
    return ours, theirs


def laid_out(name, array):
    return array.T if name == "out_proj.weight" else array


def close(ours, theirs):
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours, theirs.detach().numpy(), rtol=1e-9, atol=1e-11)


def agree(layers, *inputs, call=lambda layer, *xs, **options: layer(*xs, **options), **options):
    ours, theirs = layers
    xs = [tn.Tensor(x, x.dtype.kind == "f") for x in inputs]
    ts = [torch.tensor(x, requires_grad=x.dtype.kind == "f") for x in inputs]
    as_torch = {k: torch.tensor(v) if isinstance(v, np.ndarray) else v for k, v in options.items()}
    results = call(ours, *xs, **options), call(theirs, *ts, **as_torch)
    our_loss = their_loss = 0
    for y, t in zip(*(r if isinstance(r, tuple) else [r] for r in results), strict=True):
        assert (y is None) == (t is None)
        if y is not None:
            close(y.numpy(), t)
            weights = rng.normal(size=y.shape)
            our_loss += (y * weights).sum()
            their_loss += (t * torch.tensor(weights)).sum()
    ours.zero_grad()
    theirs.zero_grad()
    our_loss.backward()
    their_loss.backward()
    for x, t in zip(xs, ts, strict=True):
        if x.requires_grad:
            close(x.grad, t.grad)
    for name, parameter in ours.named_parameters():
        close(laid_out(name, parameter.grad), theirs.get_parameter(name).grad)
    for name, value in ours.state_dict().items():
        close(laid_out(name, value), theirs.state_dict()[name])


def normal(*shape):
    return rng.normal(size=shape)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("seed", range(40))
def test_conv2d(seed):
    pick = random.Random(seed).choice
    groups, stride = pick([1, 1, 2]), pick([1, 1, 2, (3, 1)])
    layers = twins(
        "Conv2d",
        2,
        pick([2, 6]),
        pick([1, 2, 3, (2, 4)]),
        stride=stride,
        padding=pick([0, 1, (2, 0), "valid", "same" if stride == 1 else 2]),
        dilation=pick([1, 1, (2, 1)]),
        groups=groups,
        bias=pick([True, False]),
        padding_mode=pick(["zeros", "zeros", "reflect", "replicate", "circular"]),
    )
    agree(layers, normal(*pick([(), (1,), (3,)]), 2, pick([5, 8]), pick([6, 7])))


@pytest.mark.parametrize(("batch", "groups"), [(0, 1), (40, 1), (40, 2)])
def test_conv2d_on_no_images_and_on_enough_for_several_bands(batch, groups):
    agree(twins("Conv2d", 4, 6, 3, padding=1, groups=groups), normal(batch, 4, 19, 16))


@pytest.mark.parametrize("name", ["MaxPool2d", "AvgPool2d"])
@pytest.mark.parametrize("seed", range(50))
def test_pooling(name, seed):
    pick = random.Random(seed).choice
    options = {"dilation": pick([1, 1, 2])}
    if name == "AvgPool2d":
        options = {"count_include_pad": pick([True, False])}
    sizes = pick([2, 3, (2, 3)]), pick([None, 1, 2, (3, 2)]), pick([0, 1, (0, 1)])
    layers = twins(name, *sizes, ceil_mode=pick([True, False]), **options)
    # Rounding makes ties, and padding must not win against negative pixels.
    agree(layers, normal(*pick([(), (3,)]), 2, pick([5, 6, 8]), pick([5, 7])).round() - 1)


def test_a_last_window_may_overhang_a_small_image():
    agree(twins("MaxPool2d", 2, ceil_mode=True), normal(2, 1, 1, 3))


@pytest.mark.parametrize(
    "options",
    [{}, {"momentum": None}, {"affine": False, "eps": 0.1}, {"track_running_stats": False}],
)
@pytest.mark.parametrize(
    ("name", "shape"),
    [("BatchNorm1d", (4, 3)), ("BatchNorm1d", (1, 3, 5)), ("BatchNorm2d", (2, 3, 4, 2))],
)
def test_batch_norm(name, shape, options):
    layers = twins(name, 3, **options)
    for _ in range(3):
        agree(layers, 5 + 2 * normal(*shape))
    agree([layer.eval() for layer in layers], normal(*shape))


@pytest.mark.parametrize("options", [{}, {"elementwise_affine": False}, {"bias": False}])
@pytest.mark.parametrize("shape", [4, (3, 4)])
def test_layer_norm(shape, options):
    agree(twins("LayerNorm", shape, **options), normal(2, 3, 4))


@pytest.mark.parametrize("padding_idx", [None, 0, -1])
def test_embedding(padding_idx):
    agree(twins("Embedding", 4, 3, padding_idx), np.array([[0, 3, 3], [1, 0, 3]]))


@pytest.mark.parametrize("axes", [(), (0,), (1, 2), (-2, -1)])
def test_flatten(axes):
    agree(twins("Flatten", *axes), normal(2, 3, 4, 2))


def unrolled(cell, sequence, *state):
    state = state if len(state) == 2 else next(iter(state), None)
    for x in sequence:
        state = cell(x, state)
    return state


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("starts_from_zero", [True, False])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("RNNCell", {}),
        ("RNNCell", {"nonlinearity": "relu", "bias": False}),
        ("GRUCell", {}),
        ("GRUCell", {"bias": False}),
        ("LSTMCell", {}),
        ("LSTMCell", {"bias": False}),
    ],
)
def test_cells(name, options, starts_from_zero, batch):
    state = [normal(*batch, 4) for _ in range(0 if starts_from_zero else 1 + (name == "LSTMCell"))]
    agree(twins(name, 3, 4, **options), normal(5, *batch, 3), *state, call=unrolled)


LATER = ~np.tri(3, 5, dtype=bool)


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("build", [{}, {"bias": False}, {"kdim": 3, "vdim": 4}])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"need_weights": False},
        {"average_attn_weights": False},
        {"attn_mask": LATER, "is_causal": True},
        {"attn_mask": normal(4, 3, 5)},
        {"attn_mask": LATER, "key_padding_mask": np.arange(5) > np.array([[1], [3]])},
    ],
)
def test_attention(batch_first, build, options):
    inputs = normal(2, 3, 6), normal(2, 5, build.get("kdim", 6)), normal(2, 5, build.get("vdim", 6))
    layers = twins("MultiheadAttention", 6, 2, batch_first=batch_first, **build)
    agree(layers, *(x if batch_first else x.swapaxes(0, 1) for x in inputs), **options)


def test_self_attention_of_one_sequence():
    agree(twins("MultiheadAttention", 6, 3), normal(4, 6), call=lambda layer, x: layer(x, x, x))


def test_a_query_with_no_key_to_attend_to():
    # PyTorch's fused path gives such a query weights of 0, where its other path gives NaN.
    padding = np.array([[True, False, False], [False, False, False]])
    agree(
        twins("MultiheadAttention", 6, 2),
        *[normal(3, 2, 6) for _ in range(3)],
        attn_mask=~np.tri(3, dtype=bool),
        key_padding_mask=padding,
        need_weights=False,
    )


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("xavier_uniform", "xavier_uniform_"),
        ("xavier_normal", "xavier_normal_"),
        ("he_uniform", "kaiming_uniform_"),
        ("he_normal", "kaiming_normal_"),
    ],
)
@pytest.mark.parametrize("shape", [(100, 400), (64, 32, 5, 5)])
def test_initial_weights_have_the_same_distribution(ours, theirs, shape):
    tn.seed(0)
    torch.manual_seed(0)
    expected = getattr(torch.nn.init, theirs)(
        torch.empty(shape[::-1] if len(shape) == 2 else shape)
    )
    found, levels = getattr(nn.init, ours)(shape), [0.01, 0.25, 0.75, 0.99]
    np.testing.assert_allclose(np.quantile(found, levels), np.quantile(expected, levels), rtol=0.05)
