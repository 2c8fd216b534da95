"""A compiled training step beside `jax.jit` and NumPy by hand, and the time that compiling takes.

Our side is the whole call: other NumPy arrays in each time, guards on, `.item()` out.
"""

import itertools
import json
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from tests.benchmarks import training_steps as steps
from tests.benchmarks.harness import compare, header, ratio, row, show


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
    """Time the first call in a process: imports, tracing and compiling or loading."""
    import platformdirs

    platformdirs.user_cache_path = lambda name: Path(folder)
    call = steps.jax_jit(*sizes) if backend == "jax" else _compiled(backend, sizes)
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _in_process(backend, *arguments):
    if find_spec(backend) is None:
        return None
    command = [sys.executable, "-m", __spec__.name, json.dumps([backend, *arguments])]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def main(seed):
    ratios = "Numba's speed-up over JAX", "Numba ÷ matmuls", "NumPy back end ÷ by hand"
    header("Compiled step", *CONTENDERS, *ratios)
    for name, sizes in steps.workloads(seed):
        numba, jax, matmuls, numpy, by_hand = times = compare(CONTENDERS.values(), *sizes, rounds=2)
        row(
            name, *map(show, times), ratio(jax, numba), ratio(numba, matmuls), ratio(numpy, by_hand)
        )

    header("First call", "NumPy back end", "Numba", "Numba, from its cache", "`jax.jit`")
    for name, sizes in list(steps.workloads(seed))[::2]:
        with tempfile.TemporaryDirectory() as folder:
            times = [_in_process(b, folder, *sizes) for b in ("numpy", "numba", "numba", "jax")]
        row(name, *map(show, times))


if __name__ == "__main__":
    print(_first_call(*json.loads(sys.argv[1])))
