"""Keep a modest matrix product on the quickest path through NumPy's BLAS.

With AVX-512, OpenBLAS multiplies small matrices where they lie, on one thread. Just past its
limit, it repacks them and starts threads, whose cores then pass the step's arrays to and fro.
"""

from functools import cache
from typing import Any

import numpy as np

from tinygrad_nn.ops.op import Array

_SMALL = 10**6  # multiplications: OpenBLAS's limit
_FEWEST_ROWS = 16


@cache
def _has_small_kernels() -> bool:
    config: Any = np.show_config(mode="dicts")
    blas = config.get("Build Dependencies", {}).get("blas", {}).get("name", "")
    features = config.get("SIMD Extensions", {}).get("found", ())
    return "openblas" in blas and not {"AVX512_SKX", "X86_V4"}.isdisjoint(features)


def is_worth_halving(a: Array, b: Array) -> bool:
    """Tell whether a @ b is too large for the small kernels, and half of it is not."""
    if not (a.ndim == b.ndim == 2 and a.dtype == b.dtype and a.dtype.char in "fd"):
        return False
    fits = (len(a) + 1) // 2 * b.size <= _SMALL < len(a) * b.size
    return fits and len(a) >= 2 * _FEWEST_ROWS and _has_small_kernels()


def dot_in_halves(a: Array, b: Array) -> Array:
    """Compute a @ b, for two matrices of one dtype."""
    product, half = np.empty((len(a), b.shape[1]), a.dtype), len(a) // 2
    np.matmul(a[:half], b, product[:half])
    np.matmul(a[half:], b, product[half:])
    return product
