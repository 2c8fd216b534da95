"""Run the same calls on two copies of a world, one eager and one compiled."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.engine import trees

both_backends = pytest.mark.parametrize("backend", ["numpy", "numba"])


def assert_same(found, expected, tolerance=None):
    """Compare structure, types, shapes and values."""
    assert trees.apply(type, found) == trees.apply(type, expected)
    for a, b in zip(trees.leaves(found), trees.leaves(expected), strict=True):
        if isinstance(a, tn.Tensor):
            assert a.requires_grad == b.requires_grad
            a, b = a.numpy(), b.numpy()
        if a is None or isinstance(a, str):
            assert a == b
            continue
        dtype = np.result_type(b)
        assert (np.shape(a), np.result_type(a)) == (np.shape(b), dtype)
        close = tolerance or (1e-10 if dtype == np.float64 else 1e-4)
        np.testing.assert_allclose(a, b, rtol=close, atol=close / 10)


def compare(scenario, backend="numpy", tolerance=None):
    """Play `scenario(jit)`, a generator of observations. Give the functions that it compiled."""
    compiled = []

    def jit(f):
        compiled.append(tn.jit(f, backend=backend))
        return compiled[-1]

    runs = []
    for decorator in (lambda f: f, jit):
        tn.seed(0)
        runs.append([trees.apply(_frozen, seen) for seen in scenario(decorator)])
    assert runs[0]
    assert_same(runs[1], runs[0], tolerance)
    assert all(f.source for f in compiled)
    return compiled[0]


def _frozen(x):
    return x.copy() if isinstance(x, np.ndarray) else x


def state_of(model, optimizer=None):
    grads = [p.grad for p in model.parameters()]
    return model.state_dict(), grads, optimizer and optimizer.state_dict()
