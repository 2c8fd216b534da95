"""A compiled step beside `torch.compile`, which needs a C++ compiler and a while to run it."""

from tests.benchmarks import training_steps as steps
from tests.benchmarks.bench_compiled import with_numba
from tests.benchmarks.harness import compare, header, ratio, row, show


def torch_compile(*sizes):
    import torch

    step = steps.pytorch(*sizes, compile=torch.compile)
    step(), step()  # the optimiser's state appears in the first, so the second compiles again
    return step


def main(seed):
    header("Compiled step", "Numba", "`torch.compile`", "Speed-up")
    for name, sizes in steps.workloads(seed):
        ours, theirs = compare([with_numba, torch_compile], *sizes, rounds=1)
        row(name, show(ours), show(theirs), ratio(theirs, ours))
