"""Matrix products, and the other sums of products."""

import string
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from tinygrad_nn.ops import kernels
from tinygrad_nn.ops.elementwise import multiply
from tinygrad_nn.ops.op import Array, Op, VariadicOp
from tinygrad_nn.ops.rearrange import diagonal
from tinygrad_nn.ops.reduce import sum as add_up
from tinygrad_nn.ops.shape import as_array, merge_axes, ravel, reshape


def _matmul_left_rule(g: Array, y: Array, a: Array, b: Array) -> Array:
    """For Y = A·B, ∂L/∂A = ∂L/∂Y · Bᵀ."""
    if a.ndim == b.ndim == 2:
        return kernels.matmul(g, b.T)
    if b.ndim == 1:
        return g * b if a.ndim == 1 else g[..., None] * b[None, :]
    if a.ndim == 1:
        return b @ g if b.ndim == 2 else _rows((b @ g[..., None])[..., 0]).sum(0)
    return g @ b.mT


def _matmul_right_rule(g: Array, y: Array, a: Array, b: Array) -> Array:
    """For Y = A·B, ∂L/∂B = Aᵀ · ∂L/∂Y."""
    if a.ndim == b.ndim == 2:
        return kernels.matmul(a.T, g)
    if a.ndim == 1:
        return g * a if b.ndim == 1 else a[:, None] * g[..., None, :]
    if b.ndim <= 2 < a.ndim:  # one B serves a whole batch, which is then just more rows
        a, g = _rows(a), _rows(g) if b.ndim == 2 else g.reshape(-1)
    return a.mT @ g


def _rows(x: Array) -> Array:
    return x.reshape(int(np.prod(x.shape[:-1])), x.shape[-1])


matmul = Op("matmul", kernels.matmul, _matmul_left_rule, _matmul_right_rule)

AFFINE = Op(
    "affine",
    lambda x, w, b: kernels.matmul(x, w) + b,
    lambda g, y, x, w, b: _matmul_left_rule(g, y, x, w),
    lambda g, y, x, w, b: _matmul_right_rule(g, y, x, w),
    lambda g, y, x, w, b: g,
)
"""A layer's x·W + b as one node, for a matrix W and a vector b."""


def dot(a: Array, b: Array) -> Array:
    """Multiply as `np.dot` does, which for vectors and matrices is `a @ b`.

    >>> tn.dot(tn.Tensor([1.0, 2.0]), [3.0, 4.0]).item()
    11.0
    """
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return multiply(a, b)
    return matmul(a, b) if np.ndim(b) <= 2 else tensordot(a, b, (-1, -2))


def inner(a: Array, b: Array) -> Array:
    """Sum products over the last axis of both.

    >>> tn.inner(tn.Tensor([1.0, 2.0]), [3.0, 4.0]).item()
    11.0
    """
    return tensordot(a, b, (-1, -1)) if np.ndim(a) and np.ndim(b) > 1 else dot(a, b)


def outer(a: Array, b: Array) -> Array:
    """Multiply every element of `a` by every element of `b`.

    >>> tn.outer(tn.Tensor([1.0, 2.0]), [3.0, 4.0, 5.0]).shape
    (2, 3)
    """
    return reshape(a, (-1, 1)) * reshape(b, (1, -1))


def vdot(a: Array, b: Array) -> Array:
    """Sum the products of corresponding elements."""
    return matmul(ravel(a), ravel(b))


def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    """Sum products over pairs of axes.

    >>> tn.tensordot(tn.Tensor(np.ones((2, 3, 4))), np.ones((3, 4, 5))).shape
    (2, 5)
    """
    a, b = as_array(a), as_array(b)
    if isinstance(axes, int | np.integer):
        axes = range(-int(axes), 0), range(axes)
    a_axes, b_axes = normalize_axis_tuple(axes[0], a.ndim), normalize_axis_tuple(axes[1], b.ndim)
    if [a.shape[i] for i in a_axes] != [b.shape[i] for i in b_axes]:
        raise ValueError(
            f"tensordot cannot pair axes {a_axes} of shape {a.shape} with axes {b_axes} of "
            f"shape {b.shape}: their lengths must be equal"
        )
    a, b = merge_axes(a, a_axes), merge_axes(b, b_axes)
    return reshape(_rows(a) @ _rows(b).T, a.shape[:-1] + b.shape[:-1])


def trace(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    """Add up a diagonal.

    >>> tn.trace(tn.Tensor([[1.0, 2.0], [3.0, 4.0]])).item()
    5.0
    """
    return add_up(diagonal(a, offset, axis1, axis2), -1)


def _einsum(*operands: Array, subscripts: str) -> Array:
    # Planning the contraction lets NumPy use BLAS, but takes longer than a small product.
    worth_planning = len(operands) > 1 and np.prod([float(np.size(x)) for x in operands]) > 1e6
    return np.einsum(subscripts, *operands, optimize=bool(worth_planning))


def _einsum_rule(
    position: int, g: Array, y: Array, inputs: Sequence[Array], *, subscripts: str
) -> Array:
    """Swap the roles of one input and the output: "ij,jk->ik" gives "ik,jk->ij"."""
    left, output = subscripts.split("->")
    terms, x = left.split(","), inputs[position]
    own = terms.pop(position)
    operands = [g, *inputs[:position], *inputs[position + 1 :]]
    terms.insert(0, output)
    present = {
        pair
        for term, operand in zip(terms, operands, strict=True)
        for pair in zip(term, np.shape(operand), strict=True)
    }
    spare = (letter for letter in string.ascii_letters if letter not in subscripts)
    result = ""
    for letter, length in zip(own, x.shape, strict=True):
        if letter in result and length > 1:  # x was read along a diagonal
            result += next(spare)
            terms.append(letter + result[-1])
            operands.append(np.eye(length, dtype=x.dtype))
        elif length == 1 or (letter, length) not in present:  # x was broadcast, or just summed
            result += next(spare) if length == 1 else letter
            terms.append(result[-1])
            operands.append(np.ones(length, x.dtype))
        else:
            result += letter
    return EINSUM(*operands, subscripts=f"{','.join(terms)}->{result}")


EINSUM: VariadicOp = VariadicOp("einsum", _einsum, _einsum_rule)


def einsum(subscripts: str, *operands: Array, optimize: Any = None) -> Array:
    """Sum products in Einstein's notation. Large products are always optimised.

    >>> tn.einsum("ij,j", tn.Tensor([[1.0, 2.0], [3.0, 4.0]]), [1.0, 1.0]).numpy()
    array([3., 7.])
    """
    if not isinstance(subscripts, str):
        raise TypeError("einsum takes its subscripts as a string, such as 'ij,jk->ik'")
    left, arrow, output = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(operands):
        raise ValueError(f"{subscripts!r} names {len(terms)} operands, but got {len(operands)}")
    if not arrow:
        output = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    # The rule needs a letter for every axis, so spell out each "...".
    hidden = [
        np.ndim(x) - len(t) + 3 if "..." in t else 0 for t, x in zip(terms, operands, strict=True)
    ]
    batch = "".join(c for c in string.ascii_letters if c not in subscripts)[: max(0, *hidden)]
    if batch and "..." not in output:
        raise ValueError(f"the output of {subscripts!r} needs '...' too")
    terms = [t.replace("...", batch[len(batch) - n :]) for t, n in zip(terms, hidden, strict=True)]
    return EINSUM(*operands, subscripts=f"{','.join(terms)}->{output.replace('...', batch)}")
