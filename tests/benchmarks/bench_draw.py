"""From a differentiated loss to SVG text, at teaching sizes and far beyond."""

import random
import subprocess
import sys

import numpy as np

import tinygrad_nn as tn
from tests.benchmarks.harness import around, compare, header, row, show
from tinygrad_nn import Tensor, nn


def _drawing(loss):
    loss.backward()
    return lambda: tn.draw(loss).svg()


def two_layer(rows):
    rng = np.random.default_rng(0)
    X, T = rng.random((rows, 3)), rng.random((rows, 1))
    return _drawing(nn.squared_error(nn.TwoLayerNet(3, 4)(X), T))


def loop(ops):
    y = Tensor(1.0, requires_grad=True)
    for _ in range(ops // 2):
        y = y * 0.999 + 0.001
    return _drawing(y)


def mlp(layers):
    return _drawing(nn.MLP([16] * (layers + 1), activation="tanh")(np.ones((8, 16))).sum())


def no_repeats(ops):
    rng, nodes = random.Random(0), [Tensor(np.ones(3), requires_grad=True)]
    for _ in range(ops):
        op = rng.choice([tn.add, tn.subtract, tn.maximum, tn.tanh, tn.sin, tn.sigmoid])
        nodes.append(op(*[nodes[-1], rng.choice(nodes)][: len(op.rules)]))
    return _drawing(nodes[-1].sum())


def _first_call():
    """Time a process's first diagram, which also loads Graphviz and the fonts."""
    script = (
        f"import time, {__name__} as suite; draw = suite.two_layer(5); "
        "start = time.perf_counter(); draw(); print(time.perf_counter() - start)"
    )
    return np.median(
        [float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5)]
    )


def main(seed):
    header("`draw` to SVG", "Time", "Target")
    row("Two-layer network, 5 rows, first call in a process", show(_first_call()), "0.3 s")
    for title, workload, size, target in [
        ("Two-layer network, {:,} rows", two_layer, 5, "0.3 s"),
        ("Two-layer network, {:,} rows", two_layer, 50_000, ""),
        ("Loop of {:,} ops", loop, 10_000, "2 s"),
        ("Loop of {:,} ops", loop, 100_000, "about 10× the row above"),
        ("MLP of {:,} layers", mlp, 30, ""),
        ("MLP of {:,} layers", mlp, 300, ""),
        ("{:,} ops with no repeats", no_repeats, 10_000, ""),
    ]:
        (size,) = around(seed, size)
        row(title.format(size), show(*compare([workload], size, rounds=1)), target)
