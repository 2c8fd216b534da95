"""Each way in, at a usual size and at ten times that size: time and peak memory."""

import subprocess
import sys
import tempfile

import autograd
import autograd.numpy as anp
import numpy as np

import tinygrad_nn as tn
from tests.benchmarks.bench_engine import peak_megabytes
from tests.benchmarks.harness import around, header, median_seconds, row, show
from tests.benchmarks.training_steps import our_step


def rosenbrock(xp):
    return lambda x: xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def gradient(library, xp, n):
    f, x = library.grad(rosenbrock(xp)), np.linspace(0, 1, n)
    return lambda: f(x)


def hessian(library, xp, n):
    f, x = library.hessian(rosenbrock(xp)), np.linspace(0, 1, n)
    return lambda: f(x)


def jacobian(library, xp, n):
    t = np.linspace(0, 1, n)
    f = library.jacobian(lambda b: b[0] / (1 + xp.exp(b[1] - b[2] * t)))
    return lambda: f(np.ones(3))


def training_step(library, xp, n):
    step, X, y = our_step(n, 50, 50, 7)
    return (lambda: step(X, y)) if library is tn else None


def command(*arguments):
    with tempfile.TemporaryDirectory() as folder:
        line = [sys.executable, "-m", "tinygrad_nn", *arguments]
        return median_seconds(
            lambda: subprocess.run(line, cwd=folder, capture_output=True, check=True)
        )


def main(seed):
    header("Call", "Time", "Peak memory", "HIPS autograd")
    for title, workload, size in [
        ("`grad` of a NumPy function, {:,} inputs", gradient, 10),
        ("`grad` of a NumPy function, {:,} inputs", gradient, 20_000),
        ("`jacobian` of a curve fit, {:,} points", jacobian, 200),
        ("`hessian`, {:,} inputs", hessian, 20),
        ("Eager training step, {:,} rows", training_step, 2_000),
    ]:
        for n in np.multiply(*around(seed, size), [1, 10]).tolist():
            ours, theirs = workload(tn, np, n), workload(autograd, anp, n)
            times = show(median_seconds(ours)), show(median_seconds(theirs)) if theirs else ""
            row(title.format(n), times[0], f"{peak_megabytes(ours):.2f} MB", times[1])

    header("Command", "Time")
    row("`tinygrad-nn demo`", show(command("demo")))
    for n in (5, 50_000):
        seconds = command("explain", "sum(sigmoid(X @ W) @ V)", f"X={n}x3", "W=3x4", "V=4x1")
        row(f"`tinygrad-nn explain`, two layers and {n:,} rows", show(seconds))
