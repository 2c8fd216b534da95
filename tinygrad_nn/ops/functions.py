"""The array functions that the package offers at its top level, as in `tn.exp`."""

import numpy as np

from tinygrad_nn.ops.elementwise import (
    absolute,
    add,
    arccos,
    arccosh,
    arcsin,
    arcsinh,
    arctan,
    arctan2,
    arctanh,
    cbrt,
    clip,
    cos,
    cosh,
    divide,
    elu,
    exp,
    exp2,
    expm1,
    gelu,
    hypot,
    leaky_relu,
    log,
    log1p,
    log2,
    log10,
    log_sigmoid,
    logaddexp,
    maximum,
    minimum,
    multiply,
    negative,
    normal_cdf,
    power,
    reciprocal,
    relu,
    remainder,
    sigmoid,
    silu,
    sin,
    sinh,
    softplus,
    sqrt,
    square,
    subtract,
    tan,
    tanh,
    where,
)
from tinygrad_nn.ops.index import take, take_along_axis
from tinygrad_nn.ops.linalg import cholesky, det, inv, norm, slogdet, solve
from tinygrad_nn.ops.logic import (
    STEP_UFUNCS,
    argmax,
    argmin,
    argsort,
    full_like,
    ones_like,
    zeros_like,
)
from tinygrad_nn.ops.neural import log_softmax, logsumexp, softmax
from tinygrad_nn.ops.op import Op
from tinygrad_nn.ops.products import dot, einsum, inner, matmul, outer, tensordot, trace
from tinygrad_nn.ops.rearrange import (
    append,
    array_split,
    diag,
    diagonal,
    diff,
    flip,
    pad,
    repeat,
    roll,
    split,
    tile,
    tril,
    triu,
)
from tinygrad_nn.ops.reduce import cumprod, cumsum, max, mean, min, prod, sort, std, sum, var
from tinygrad_nn.ops.shape import (
    astype,
    broadcast_to,
    column_stack,
    concatenate,
    expand_dims,
    hstack,
    moveaxis,
    ravel,
    reshape,
    squeeze,
    stack,
    swapaxes,
    transpose,
    vstack,
)

abs = absolute
sign, isnan, isinf, isfinite = (STEP_UFUNCS[f] for f in (np.sign, np.isnan, np.isinf, np.isfinite))

# fmt: off
__all__ = [
    "abs", "absolute", "add", "append", "arccos", "arccosh", "arcsin", "arcsinh", "arctan",
    "arctan2", "arctanh", "argmax", "argmin", "argsort", "array_split", "astype", "broadcast_to",
    "cbrt", "cholesky", "clip", "column_stack", "concatenate", "cos", "cosh", "cumprod", "cumsum",
    "det", "diag", "diagonal", "diff", "divide", "dot", "einsum", "elu", "exp", "exp2",
    "expand_dims", "expm1", "flip", "full_like", "gelu", "hstack", "hypot", "inner", "inv",
    "isfinite", "isinf", "isnan", "leaky_relu", "log", "log1p", "log2", "log10", "log_sigmoid",
    "log_softmax", "logaddexp", "logsumexp", "matmul", "max", "maximum", "mean", "min", "minimum",
    "moveaxis", "multiply", "negative", "norm", "normal_cdf", "ones_like", "outer", "pad", "power",
    "prod", "ravel", "reciprocal", "relu", "remainder", "repeat", "reshape", "roll", "sigmoid",
    "sign", "silu", "sin", "sinh", "slogdet", "softmax", "softplus", "solve", "sort", "split",
    "sqrt", "square", "squeeze", "stack", "std", "subtract", "sum", "swapaxes", "take",
    "take_along_axis", "tan", "tanh", "tensordot", "tile", "trace", "transpose", "tril", "triu",
    "var", "vstack", "where", "zeros_like",
]
# fmt: on


def _document(name: str, op: Op) -> None:
    """Give a bare op its own help text, in place of the one for the class."""
    operands = ", ".join(["x"] * len(op.rules))
    op.__doc__ = (
        f"Apply {op.name} to Tensors or arrays. docs/reference.md has its derivative.\n\n"
        f">>> x = tn.Tensor(np.eye(2) / 2 + 0.25, requires_grad=True)\n"
        f">>> tn.{name}({operands}).requires_grad\n{any(op.rules)}\n"
    )


for _name in __all__:
    if isinstance(_op := globals()[_name], Op):
        _document(_name, _op)
