"""CNN and LSTM steps beside PyTorch, `fit` beside its peers, and `train` on large tables."""

import json
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

from tests.benchmarks.harness import ROUNDS, around, compare, header, ratio, row, show
from tests.benchmarks.training_steps import ADAM_RATE, learning

# Steps: forward, backward and Adam, in float32. Each model is written once for both libraries.


def _cnn(nn, n, channels):
    layers = [nn.Conv2d(1, channels, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(channels, 2 * channels, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(2 * channels * 49, 10))
    return model, model, (n, 1, 28, 28)


def _lstm(nn, n, length, m, p):
    cell, head = nn.LSTMCell(m, p), nn.Linear(p, 10)

    def forward(X):
        state = None
        for t in range(length):
            state = cell(X[:, t], state)
        return head(state[0])

    return nn.Sequential(cell, head), forward, (n, length, m)


def _fused_lstm(nn, n, length, m, p):
    lstm, head = nn.LSTM(m, p, batch_first=True), nn.Linear(p, 10)
    return nn.Sequential(lstm, head), lambda X: head(lstm(X)[0][:, -1]), (n, length, m)


MODELS = {"cnn": _cnn, "lstm": _lstm, "fused lstm": _fused_lstm}


def _step(model, forward, shape, optim, loss, tensor):
    rng = np.random.default_rng(0)
    X, y = tensor(rng.normal(size=shape).astype("f")), tensor(rng.integers(10, size=shape[0]))
    optimizer = optim.Adam(model.parameters(), ADAM_RATE)

    def step():
        optimizer.zero_grad()
        value = loss(forward(X), y)
        value.backward()
        optimizer.step()
        return value.item()

    return learning(step)


def our_step(kind, *sizes):
    from tinygrad_nn import nn, optim

    model, forward, shape = MODELS[kind](nn, *sizes)
    return _step(model.astype(np.float32), forward, shape, optim, nn.cross_entropy, np.asarray)


def pytorch_step(kind, *sizes):
    import torch

    loss = torch.nn.functional.cross_entropy
    return _step(*MODELS[kind](torch.nn, *sizes), torch.optim, loss, torch.from_numpy)


def pytorch_fused_step(_, *sizes):
    return pytorch_step("fused lstm", *sizes)


# Whole runs on the digits data, with Adam in float64. MLPClassifier's default batch is 200.
# With no batch size, ours and scikit-learn's use their own defaults.
# Each contender imports its library, and gives a function that trains and returns the accuracy.


def our_fit(X, y, p, epochs, batch):
    import tinygrad_nn as tn

    def run():
        model = tn.nn.MLP([64, p, 10])
        optimizer = tn.optim.Adam(model.parameters()) if batch else None
        tn.fit(model, X, y, optimizer=optimizer, epochs=epochs, batch_size=batch, progress=False)
        return (model(X).numpy().argmax(1) == y).mean()

    return run


def scikit_learn_fit(X, y, p, epochs, batch):
    from sklearn.neural_network import MLPClassifier

    warnings.simplefilter("ignore")  # that it has not converged
    options = {"hidden_layer_sizes": [p], "max_iter": epochs, "n_iter_no_change": epochs}
    options["batch_size"] = batch or "auto"
    return lambda: MLPClassifier(**options).fit(X, y).score(X, y)


def pytorch_fit(X, y, p, epochs, batch):
    import torch

    X, y, nn = torch.from_numpy(X), torch.from_numpy(y), torch.nn
    torch.optim.Adam([torch.zeros(1)])  # the first optimiser imports much more of PyTorch

    def run():
        model = nn.Sequential(nn.Linear(64, p), nn.ReLU(), nn.Linear(p, 10)).double()
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(epochs):
            for rows in torch.randperm(len(X)).split(batch):
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(X[rows]), y[rows]).backward()
                optimizer.step()
        return (model(X).argmax(1) == y).double().mean()

    return run


def jax_fit(X, y, p, epochs, batch):
    import jax

    jax.config.update("jax_enable_x64", True)
    rng, xp = np.random.default_rng(0), jax.numpy

    def logits(weights, X):
        return xp.maximum(X @ weights[0] + weights[1], 0) @ weights[2] + weights[3]

    def loss(weights, X, y):
        return -jax.nn.log_softmax(logits(weights, X))[xp.arange(len(X)), y].mean()

    @jax.jit
    def step(weights, means, squares, t, X, y):
        grads, t = jax.grad(loss)(weights, X, y), t + 1
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, grads)
        squares = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, squares, grads)
        rate = 1e-3 * (1 - 0.999**t) ** 0.5 / (1 - 0.9**t)
        moved = jax.tree.map(
            lambda w, m, v: w - rate * m / (v**0.5 + 1e-8), weights, means, squares
        )
        return moved, means, squares, t

    def run():
        weights = [rng.normal(0, 0.1, shape) for shape in [(64, p), p, (p, 10), 10]]
        state = jax.device_put([weights, [0 * w for w in weights], [0 * w for w in weights], 0])
        for _ in range(epochs):
            for rows in np.split(rng.permutation(len(X)), range(batch, len(X), batch)):
                state = step(*state, X[rows], y[rows])
        return (np.argmax(logits(state[0], X), 1) == y).mean()

    return run


FITS = {
    "`tn.fit`": our_fit,
    "`MLPClassifier`": scikit_learn_fit,
    "PyTorch loop": pytorch_fit,
    "`jax.jit` loop": jax_fit,
}


def _first_run(name, folder, *sizes):
    """Time the first run in a process, so that any compiling counts."""
    try:
        run = FITS[name](*(np.load(Path(folder, f"{x}.npy")) for x in "Xy"), *sizes)
    except ModuleNotFoundError:
        return None
    start = time.perf_counter()
    assert float(run()) > 0.9, f"{name} did not learn"
    return time.perf_counter() - start


def _train(table):
    """Give the command's seconds, imports included, and its peak memory in megabytes."""
    start = time.perf_counter()
    from tinygrad_nn.cli.commands.train import run

    run(Path(table), "label", out=Path(table).with_suffix(""))
    seconds, status = time.perf_counter() - start, Path("/proc/self/status")
    # Linux alone has it. getrusage would count the process that started this one, too.
    peak = status.exists() and int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    return seconds, peak


def _in_process(function, *arguments):
    command = [sys.executable, "-m", __spec__.name, function.__name__, json.dumps(arguments)]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def _write_table(path, n):
    """Make up 16 columns of numbers with gaps, 3 of categories, and a label."""
    rng = np.random.default_rng(0)
    numbers, kinds = rng.normal(size=(n, 16)), rng.integers(8, size=(n, 3))
    labels = np.where(numbers[:, 0] * numbers[:, 1] + (kinds[:, 0] > 3) > 0.5, "yes", "no")
    cells = np.where(rng.random((n, 16)) < 0.002, "", numbers.round(4).astype(str))
    rows = np.column_stack([cells, np.char.add("kind ", kinds.astype(str)), labels]).tolist()
    path.write_text("\n".join(map(",".join, [[*(f"x{i}" for i in range(19)), "label"], *rows])))


def main(seed):
    header("Step", "tinygrad_nn", "PyTorch eager", "Speed-up", "PyTorch's fused `nn.LSTM`")
    n, channels = around(seed, 64, 16)
    times = compare([our_step, pytorch_step], "cnn", n, channels, rounds=2)
    name = f"CNN, {n} images of 28×28, {channels} and {2 * channels} filters"
    row(name, *map(show, times), ratio(times[1], times[0]), "")
    sizes = around(seed, 32, 32, 32, 128)
    *times, fused = compare([our_step, pytorch_step, pytorch_fused_step], "lstm", *sizes, rounds=2)
    name = "LSTMCell, {} sequences of {} steps, {}→{}".format(*sizes)
    row(name, *map(show, times), ratio(times[1], times[0]), show(fused))

    with tempfile.TemporaryDirectory() as folder:
        from sklearn.datasets import load_digits

        X, y = load_digits(return_X_y=True)
        np.save(Path(folder, "X"), X / 16)
        np.save(Path(folder, "y"), y)
        header("Digits, compiling included", *FITS, "Speed-up over scikit-learn")
        (p,) = around(seed, 100)
        for epochs, batch in [(200, None), (200, 200), (50, 32)]:
            arguments = folder, p, epochs, batch
            ours, target, *others = FITS
            pairs = [
                [_in_process(_first_run, name, *arguments) for name in (ours, target)]
                for _ in range(3 * ROUNDS)
            ]
            times = [*map(statistics.median, zip(*pairs, strict=True))]
            loops = [show(_in_process(_first_run, n, *arguments)) if batch else "" for n in others]
            name = f"64→{p}→10, {epochs} epochs, {f'batches of {batch}' if batch else 'defaults'}"
            row(name, *map(show, times), *loops, ratio(times[1], times[0]))

        header("`tinygrad-nn train`, 20 columns", "Time", "Peak memory")
        for n in (10_000, 100_000):
            _write_table(table := Path(folder, f"{n}.csv"), n)
            seconds, peak = _in_process(_train, str(table))
            row(f"{n:,} rows", show(seconds), f"{peak:.0f} MB" if peak else "not measured")


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*json.loads(sys.argv[2]))))
