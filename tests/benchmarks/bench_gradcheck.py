"""A gradient check beside `torch.autograd.gradcheck`, on a whole model, and on injected faults."""

from importlib.util import find_spec

import numpy as np

import tinygrad_nn as tn
from tests.benchmarks.harness import around, header, median_seconds, ratio, row, show
from tests.check.faults import tally
from tinygrad_nn import nn

FUNCTIONS = {
    "a scalar loss": lambda x, w: (x @ w).tanh().sum(),
    "an array result": lambda x, w: (x @ w).tanh(),
    "elementwise": lambda x, w: x.sigmoid() * w.sum(),
}


def operands(rows, columns):
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, columns)), rng.normal(size=(columns, rows)) / columns**0.5


def ours(name, rows, columns):
    inputs = operands(rows, columns)
    return lambda: tn.gradcheck(FUNCTIONS[name], *inputs)


def pytorch(name, rows, columns, fast_mode):
    import torch

    inputs = [torch.tensor(x, requires_grad=True) for x in operands(rows, columns)]
    return lambda: torch.autograd.gradcheck(FUNCTIONS[name], inputs, fast_mode=fast_mode)


def model(batch, inputs, hidden, activation):
    tn.seed(0)
    rng = np.random.default_rng(0)
    faulty = tn.Op("tanh", np.tanh, lambda g, y, x: g * (1 - y))
    act = {"relu": tn.relu, "tanh": tn.tanh, "a faulty op": faulty}[activation]
    first, second = nn.Linear(inputs, hidden), nn.Linear(hidden, 10)
    x, y = rng.random((batch, inputs)), rng.integers(0, 10, batch)

    def check():
        report = tn.gradcheck(
            lambda: nn.cross_entropy(second(act(first(x))), y),
            params=first.parameters() + second.parameters(),
            raise_on_failure=False,
        )
        assert report.verdict == ("wrong" if act is faulty else "correct")

    return check


def main(seed):
    # One process will do, as PyTorch is loaded only after all of our own timings.
    header("Gradient check of an MLP", "Parameters", "Batch", "tinygrad_nn")
    batch, inputs, hidden = around(seed, 128, 784, 128)
    for activation in ("relu", "tanh", "a faulty op"):
        seconds = median_seconds(model(batch, inputs, hidden, activation))
        row(activation, f"{(inputs + 11) * hidden + 10:,}", batch, show(seconds))

    header("Gradient check", "Inputs", "tinygrad_nn", "PyTorch", "Speed-up", "PyTorch, `fast_mode`")
    cases = [(name, *around(seed, 20, 25)) for name in FUNCTIONS]
    cases.append(("a scalar loss", *around(seed, 3, 4)))
    our_times = [median_seconds(ours(*case)) for case in cases]
    for (name, rows, columns), mine in zip(cases, our_times, strict=True):
        theirs, fast = (
            find_spec("torch") and median_seconds(pytorch(name, rows, columns, fast_mode))
            for fast_mode in (False, True)
        )
        times = show(mine), show(theirs), ratio(theirs, mine), show(fast)
        row(name, f"{2 * rows * columns:,}", *times)

    header("Built-in rules at scales from 1e-8 to 1e8", "Checks")
    for outcome, count in sorted(tally(seed, share=1).items()):
        row(outcome, count)
