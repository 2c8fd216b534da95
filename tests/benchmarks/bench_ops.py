"""Forward plus backward for each family of ops, beside PyTorch, on small and large arrays.

Ours are called as NumPy functions where NumPy has them, which is the slower way in.
"""

import numpy as np

from tests.benchmarks.harness import around, compare, header, ratio, row, show


def families(xp, is_torch, ids):
    """Functions of a square matrix. `xp` is torch, or NumPy with our extra functions."""
    solve = xp.linalg.solve
    return {
        "arithmetic": lambda x: (x * x + x) / 3,
        "exp, tanh": lambda x: xp.tanh(xp.exp(-x)),
        "sigmoid, relu": lambda x: x.sigmoid().relu(),
        "gelu": lambda x: xp.nn.functional.gelu(x) if is_torch else x.gelu(),
        "where": lambda x: xp.where(x > 0, x, 2 * x),
        "sum, mean, max": lambda x: xp.sum(x, 0) * xp.mean(x, 1) + xp.amax(x, 1),
        "var": lambda x: xp.var(x, 1),
        "softmax": lambda x: x.softmax(-1) * x,
        "cumsum": lambda x: xp.cumsum(x, 1),
        "prod": lambda x: xp.prod(x, 1),
        "sort": lambda x: xp.sort(x, 1)[0] if is_torch else xp.sort(x, 1),
        "shapes": lambda x: xp.concatenate([x.T.reshape(-1), x.reshape(-1)]),
        "slices": lambda x: x[1:, ::2],
        "gather, scatter-add": lambda x: x[ids],
        "matmul": lambda x: x @ x,
        "einsum": lambda x: xp.einsum("ij,kj->ik", x, x),
        "solve": lambda x: solve(x, x[:, :2]),
    }


def _data(n):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n, n)) / n**0.5 + np.eye(n), rng.integers(n, size=2 * n)


def _forward_and_backward(f, x):
    def run():
        x.grad = None
        f(x).sum().backward()

    return run


def ours(family, n):
    import tinygrad_nn as tn

    data, ids = _data(n)
    return _forward_and_backward(families(np, False, ids)[family], tn.Tensor(data, True))


def pytorch(family, n):
    import torch

    data, ids = map(torch.tensor, _data(n))
    return _forward_and_backward(families(torch, True, ids)[family], data.requires_grad_())


def main(seed):
    sizes = around(seed, 16, 700)
    header("Family", *(c for n in sizes for c in (f"{n}×{n}", "PyTorch", "Speed-up")))
    for family in families(np, False, None):
        pairs = [compare([ours, pytorch], family, n, rounds=1) for n in sizes]
        row(family, *(c for a, b in pairs for c in (show(a), show(b), ratio(b, a))))
