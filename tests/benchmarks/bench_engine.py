"""The cost of the engine itself: a long chain of scalar ops, depth, and importing."""

import os
import subprocess
import sys
import tracemalloc

from tests.benchmarks.harness import around, compare, header, ratio, row, show


def _chain(make, length):
    def run():
        y = make(0.5)
        for _ in range(length // 2):
            y = y * 1.0001 + 0.001
        y.backward()

    return run


def ours(length):
    import tinygrad_nn as tn

    return _chain(lambda x: tn.Tensor(x, requires_grad=True), length)


def pytorch(length):
    import torch

    return _chain(lambda x: torch.tensor(x, dtype=torch.float64, requires_grad=True), length)


def micrograd(length):
    from micrograd.engine import Value

    sys.setrecursionlimit(10 * length)  # its backward recurses
    return _chain(Value, length)


def importing(module):
    # An installed package has its bytecode compiled, so let the warm-up run write it.
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    return lambda: subprocess.run([sys.executable, "-c", f"import {module}"], check=True, env=env)


def import_ours():
    return importing("tinygrad_nn")


def import_numpy():
    return importing("numpy")


def peak_megabytes(call):
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


def main(seed):
    header(
        "Scalar ops, with backward",
        "tinygrad_nn",
        "Peak memory",
        "PyTorch",
        "micrograd",
        "Speed-up over PyTorch",
    )
    (length,) = around(seed, 10_000)
    for n in (length, 10 * length):
        mine, theirs, tiny = compare([ours, pytorch, micrograd], n)
        memory = f"{peak_megabytes(ours(n)):.1f} MB"
        row(f"{n:,}", show(mine), memory, show(theirs), show(tiny), ratio(theirs, mine))

    header("`import tinygrad_nn`", "`import numpy`", "Ratio")
    mine, numpy = compare([import_ours, import_numpy], rounds=5)
    row(show(mine), show(numpy), ratio(mine, numpy))
