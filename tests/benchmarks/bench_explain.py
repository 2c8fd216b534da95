"""Time `explain`, from the loss to each finished output. No peer offers it."""

import numpy as np

import tinygrad_nn as tn
from tests.benchmarks.harness import around, header, median_seconds, row, show
from tinygrad_nn import Tensor, nn

OUTPUTS = {
    "text": str,
    "stepper page": lambda explanation: explanation.to_html(),
    "Python": lambda explanation: explanation.to_python(),
}


def two_layer_network(rng, n, m, p):
    return nn.squared_error(nn.TwoLayerNet(m, p)(rng.random((n, m))), rng.random((n, 1)))


def convolutional_network(rng, n):
    layers = nn.Conv2d(1, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8 * 13**2, 10)
    scores = nn.Sequential(*layers)(rng.random((n, 1, 28, 28)))
    return nn.cross_entropy(scores, rng.integers(10, size=n))


def attention(rng, length, width):
    X = rng.normal(size=(8, length, width))
    Q, K, V = (X @ Tensor(rng.normal(size=(width, width)), True) for _ in range(3))
    return ((Q @ K.mT / width**0.5).softmax() @ V).mean()


def loop(ops):
    w, b, h = (Tensor(x, requires_grad=True) for x in (0.9, 0.1, 0.5))
    for _ in range(ops // 3):
        h = tn.tanh(w * h + b)
    return h


def main(seed):
    rng = np.random.default_rng(seed)
    (ops,) = around(seed, 10_000)
    losses = {
        "two-layer network (target 0.3 s)": two_layer_network(rng, *around(seed, 5, 3, 4)),
        "CNN on 28×28 images": convolutional_network(rng, *around(seed, 64)),
        "attention": attention(rng, *around(seed, 128, 64)),
        f"loop of {ops // 10:,} ops": loop(ops // 10),
        f"loop of {ops:,} ops (target 2 s)": loop(ops),
    }
    header("`explain`", *OUTPUTS)
    for name, loss in losses.items():
        calls = [
            lambda write=write, loss=loss: write(tn.explain(loss)) for write in OUTPUTS.values()
        ]
        row(name, *(show(median_seconds(call)) for call in calls))
