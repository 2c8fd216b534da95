"""The library's one source of randomness."""

from functools import cache

import numpy as np

from tinygrad_nn.ops.op import Array, Op


@cache
def generator() -> "np.random.Generator":
    """Get the generator behind initial weights, dropout and shuffling."""
    return np.random.default_rng()


def seed(n: int) -> None:
    """Make initial weights, dropout and shuffling repeat from run to run.

    >>> tn.seed(0); first = nn.Linear(2, 2).weight.numpy()
    >>> tn.seed(0); second = nn.Linear(2, 2).weight.numpy()
    >>> bool((first == second).all())
    True
    """
    generator().bit_generator.state = np.random.default_rng(n).bit_generator.state


def _dropout_mask(x: Array, *, p: float) -> Array:
    kept = generator().random(x.shape, np.float32) >= p
    return kept * np.result_type(x, 1.0).type(1 / (1 - p) if p < 1 else 0)


DROPOUT_MASK = Op("dropout_mask", _dropout_mask, None)
"""Zeros with probability p, and 1 / (1 − p) elsewhere. It reads only its input's shape."""

RANDOM_OPS = frozenset({DROPOUT_MASK})
"""Ops that give another result on each call."""
