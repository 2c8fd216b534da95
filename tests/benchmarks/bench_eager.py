"""An eager training step beside PyTorch, JAX, HIPS autograd, MyGrad and NumPy by hand."""

from tests.benchmarks import training_steps as steps
from tests.benchmarks.harness import compare, header, ratio, row, show

CONTENDERS = {
    "tinygrad_nn": steps.ours,
    "PyTorch": steps.pytorch_modules,
    "PyTorch, no modules": steps.pytorch,
    "`jax.jit`": steps.jax_jit,
    "HIPS autograd": steps.hips_autograd,
    "MyGrad": steps.my_grad,
    "NumPy by hand": steps.by_hand,
}


def main(seed):
    header("Eager step", *CONTENDERS, "Speed-up over PyTorch", "and with no modules")
    for name, sizes in steps.workloads(seed):
        times = compare(CONTENDERS.values(), *sizes)
        row(name, *map(show, times), ratio(times[1], times[0]), ratio(times[2], times[0]))
