"""A compiled training step beside `jax.jit` and NumPy by hand, and the time that compiling takes.

Our side is the whole call: other NumPy arrays in each time, guards on, `.item()` out.
"""

import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tests.benchmarks import training_steps as steps
from tests.benchmarks.harness import ROUNDS, compare, header, ratio, row, show


def _compiled(backend, sizes):
    import tinygrad_nn as tn

    step, X, y = steps.our_step(*sizes)
    step, batches = tn.jit(step, backend), itertools.cycle([(X, y), (X.copy(), y.copy())])

    def call():
        X, y = next(batches)
        return step(X, y).item()

    return steps.learning(call)


def with_numba(*sizes):
    import numba  # noqa: F401 (so that the harness can say if it is not installed)

    return _compiled("numba", sizes)


def with_numpy(*sizes):
    return _compiled("numpy", sizes)


def matmuls_alone(*sizes):
    X, _, weights = steps.data(*sizes)
    W, V = (w for w in weights if w.ndim == 2)
    H, Z = X @ W, X @ W @ V
    dH, dW, dV = (np.empty_like(x) for x in (H, W, V))
    products = [(X, W, H), (H, V, Z), (H.T, Z, dV), (Z, V.T, dH), (X.T, dH, dW)]
    return lambda: [np.matmul(a, b, out=c) for a, b, c in products]


CONTENDERS = {
    "Numba": with_numba,
    "`jax.jit`": steps.jax_jit,
    "Its matmuls alone": matmuls_alone,
    "NumPy back end": with_numpy,
    "NumPy by hand": steps.by_hand,
}


def _first_call(backend, folder, *sizes):
    """Time the first call in a process, and the part of it that goes to making its code."""
    import platformdirs

    from tinygrad_nn.compiler import Compiled

    def timed(function, *args):
        start = time.perf_counter()
        result = function(*args)
        seconds.append(time.perf_counter() - start)
        return result

    platformdirs.user_cache_path = lambda name: Path(folder)
    seconds, trace = [], Compiled._trace
    Compiled._trace = lambda *args: timed(trace, *args)
    timed(steps.jax_jit(*sizes) if backend == "jax" else _compiled(backend, sizes))
    return seconds[-1], sum(seconds[:-1])


def _in_process(backend, *arguments):
    if find_spec(backend) is None:
        return None, None
    command = [sys.executable, "-m", __spec__.name, json.dumps([backend, *arguments])]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def _first_calls(sizes):
    with tempfile.TemporaryDirectory() as folder:
        numpy, *others = (
            _in_process(b, folder, *sizes) for b in ("numpy", "numba", "numba", "jax")
        )
    return [*numpy, *(whole for whole, _ in others)]


def main(seed):
    ratios = "Numba's speed-up over JAX", "Numba ÷ matmuls", "NumPy back end ÷ by hand"
    header("Compiled step", *CONTENDERS, *ratios)
    for name, sizes in steps.workloads(seed):
        numba, jax, matmuls, numpy, by_hand = times = compare(CONTENDERS.values(), *sizes, rounds=2)
        row(
            name, *map(show, times), ratio(jax, numba), ratio(numba, matmuls), ratio(numpy, by_hand)
        )

    columns = "NumPy back end", "of which tracing", "Numba", "Numba, from its cache", "`jax.jit`"
    header("First call", *columns)
    for name, sizes in steps.workloads(seed):
        runs = zip(*(_first_calls(sizes) for _ in range(ROUNDS)), strict=True)
        row(name, *(show(None if None in each else statistics.median(each)) for each in runs))


if __name__ == "__main__":
    print(json.dumps(_first_call(*json.loads(sys.argv[1]))))
