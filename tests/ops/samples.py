"""The one table of samples that drives every op's tests.

A sample is a function of arrays and its inputs. It is written in NumPy where NumPy has the
function, so calling it on plain arrays gives an independent value. Otherwise `reference` does.
Integer and boolean inputs are not differentiated.
"""

import importlib
import math
import pkgutil
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import signal, special

import tinygrad_nn as tn
from tinygrad_nn import nn, ops
from tinygrad_nn.ops import windows
from tinygrad_nn.ops.elementwise import gate
from tinygrad_nn.ops.embedding import EMBEDDING
from tinygrad_nn.ops.index import ARRAY, SCATTER_ADD
from tinygrad_nn.ops.linalg import COFACTORS
from tinygrad_nn.ops.products import AFFINE
from tinygrad_nn.ops.windows import CONV2D, MAX_POOL, SUM_POOL, Window


class Sample(NamedTuple):
    name: str
    function: Callable
    inputs: tuple
    reference: Callable

    def tensors(self, dtype=np.float64):
        """The inputs as Tensors. Those of floats require a gradient."""
        return [
            tn.Tensor(x, True, dtype=dtype) if x.dtype.kind == "f" else tn.Tensor(x)
            for x in self.inputs
        ]


SAMPLES: list[Sample] = []
rng = np.random.default_rng(0)


def row(name, function, *inputs, reference=None):
    """Add a sample. An input given as a shape is filled with numbers of either sign."""
    arrays = tuple(real(*x) if isinstance(x, tuple) else np.asarray(x) for x in inputs)
    assert name not in {sample.name for sample in SAMPLES}
    SAMPLES.append(Sample(name, function, arrays, reference or function))


def positive(*shape):
    return np.asarray(rng.uniform(0.2, 0.9, shape))


def real(*shape):
    return np.asarray(positive(*shape) * rng.choice([-1, 1], shape))


def square(*shape):
    """Well-conditioned matrices."""
    return real(*shape, shape[-1]) / 2 + 2 * np.eye(shape[-1])


def built_in_ops():
    modules = [
        importlib.import_module(module.name)
        for module in pkgutil.iter_modules(ops.__path__, "tinygrad_nn.ops.")
    ]
    found = [x for module in modules for x in vars(module).values() if isinstance(x, tn.Op)]
    return list(dict.fromkeys([*found, *ops.logic.STEP_UFUNCS.values()]))


# Elementwise: each on a matrix, a scalar and an empty array.

UNARY = {
    real: "negative positive reciprocal square cbrt abs exp exp2 expm1 log1p sin cos tan arcsin "
    "arccos arctan sinh cosh tanh arcsinh arctanh copy deg2rad rad2deg",
    positive: "sqrt log log2 log10",
    lambda *shape: np.asarray(1 + positive(*shape)): "arccosh",
}
ACTIVATIONS = {
    "sigmoid": special.expit,
    "relu": lambda x: x * (x > 0),
    "softplus": lambda x: np.logaddexp(0, x),
    "log_sigmoid": special.log_expit,
    "silu": lambda x: x * special.expit(x),
    "normal_cdf": special.ndtr,
    "gelu": lambda x: x * special.ndtr(x),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    "elu": lambda x: np.maximum(x, 0) + np.exp(np.minimum(x, 0)) - 1,
}
BINARY = "add subtract multiply divide remainder logaddexp arctan2 hypot maximum minimum power"

for label, shape in {"": (2, 3), " 0-d": (), " empty": (0, 3)}.items():
    for fill, names in UNARY.items():
        for name in names.split():
            row(name + label, getattr(np, name), fill(*shape))
    for name, reference in ACTIVATIONS.items():
        row(name + label, getattr(tn, name), shape, reference=reference)
    for name in BINARY.split():
        row(name + label, getattr(np, name), positive(*shape), shape)
for name in BINARY.split():
    row(f"{name} broadcast", getattr(np, name), positive(2, 1, 3), (4, 1))

row("operators with numbers", lambda x: (2 - x) * 3 / (1 + x**2) + 2**x - 1 / x, (2, 3))
row("bias", lambda x, b: x + b, (4, 3), (3,))
row("used twice", lambda x: x * x + x, (3,))
row("where", lambda x, y: np.where(x > 0, x**2, y), (2, 3), (3,))
row("where 0-d", lambda x: np.where(x > 0, x**2, x), ())
row("clip", lambda x: np.clip(x, -0.5, 0.5), (3, 3))
row("clip by tensors", lambda x, low: np.clip(x, low, None), (3, 3), (3,))
row("gate", lambda x: gate(x, x > 0), (2, 3), reference=lambda x: x * (x > 0))
row(
    "leaky_relu slope",
    tn.leaky_relu,
    (2, 3),
    positive(3),
    reference=lambda x, a: np.maximum(x, a * x),
)
row(
    "elu alpha",
    tn.elu,
    (2, 3),
    positive(),
    reference=lambda x, a: np.where(x > 0, x, a * np.expm1(x)),
)
row("astype", lambda x: x.astype(np.float64).astype(x.dtype) * x, (3,))

# Ops with no derivative, each used as a factor of something that has one.

for name in "equal not_equal less less_equal greater greater_equal floor_divide".split():
    row(name, lambda x, y, name=name: x * getattr(np, name)(x, y), (2, 3), (3,))
for name in "logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor".split():
    row(name, lambda x, y, name=name: x * getattr(np, name)(x > 0, y > 0), (2, 3), (3,))
for name in ("logical_not", "invert"):
    row(name, lambda x, name=name: x * getattr(np, name)(x > 0), (2, 3))
for name in "isnan isinf isfinite signbit sign floor ceil trunc rint round".split():
    row(name, lambda x, name=name: x * getattr(np, name)(3 * x), (2, 3))
row("isclose", lambda x: x * np.isclose(x, 0.5, atol=0.25), (2, 3))
row("any and all", lambda x: x * np.any(x > 0, axis=0) + x * np.all(x < 0.8), (2, 3))
row("argmax and argmin", lambda x: x[np.argmax(x)] * x[np.argmin(x)], (5,))
row("ones_like", lambda x: x + np.ones_like(x) * np.full_like(x, 3), (2, 3))
row("astype int", lambda x: x * (3 * x).astype(int).astype(x.dtype), (2, 3))

# Reductions

REDUCTIONS = {
    name: getattr(np, name) for name in ["sum", "mean", "prod", "max", "min", "var", "std"]
}
for name, function in [*REDUCTIONS.items(), ("logsumexp", tn.logsumexp)]:
    reference = special.logsumexp if name == "logsumexp" else function
    for label, shape, options in [
        ("", (2, 3), {}),
        (" rows", (4, 3), {"axis": 1}),
        (" columns", (4, 3), {"axis": 0, "keepdims": True}),
        (" two axes", (2, 3, 2), {"axis": (-1, 0)}),
        (" 0-d", (), {}),
        (" empty", (0, 3), {"axis": 1}),
    ]:
        row(
            name + label,
            lambda x, f=function, options=options: f(x, **options),
            shape,
            reference=lambda x, f=reference, options=options: f(x, **options),
        )
row("sum of nothing", np.sum, (0, 3))
row("prod of nothing", lambda x: np.prod(x, axis=0), (0, 3))
row("prod with zeros", lambda x: np.prod(x, axis=1), np.array([[5.0, 0, 2], [0, 3, 0]]))
row("var ddof", lambda x: np.var(x, axis=0, ddof=1), (4, 3))
row("average", lambda x, w: np.average(x, axis=0, weights=w), (4, 3), positive(4))
row("add.reduce", np.add.reduce, (4, 3))
for name in ("cumsum", "cumprod", "sort"):
    function = getattr(np, name)
    row(name, lambda x, f=function: f(x, axis=0), (5, 2))
    row(f"{name} flat", lambda x, f=function: f(x, axis=None), (2, 3))
    row(f"{name} 0-d", lambda x, f=function: f(x, axis=None), ())
    row(f"{name} empty", lambda x, f=function: f(x, axis=0), (0, 3))
for name in ("softmax", "log_softmax"):
    ours, theirs = getattr(tn, name), getattr(special, name)
    row(name, ours, (4, 3), reference=lambda x, f=theirs: f(x, axis=-1))
    row(
        f"{name} columns",
        lambda x, f=ours: f(x, axis=0),
        (4, 3),
        reference=lambda x, f=theirs: f(x, axis=0),
    )
    row(f"{name} 0-d", lambda x, f=ours: f(x, axis=None), (), reference=theirs)
    row(f"{name} empty", ours, (0, 3), reference=lambda x: x)

# Shapes

SHAPES = {
    "reshape": lambda x: np.reshape(x, (3, 2, len(x))),
    "reshape F": lambda x: x.reshape(3, 2 * len(x), order="F"),
    "ravel": np.ravel,
    "flatten": lambda x: x.flatten(),
    "transpose": lambda x: x.T,
    "transpose negative axes": lambda x: np.transpose(x, (-1, 0, 1)),
    "swapaxes": lambda x: np.swapaxes(x, 0, -1),
    "moveaxis": lambda x: np.moveaxis(x, (0, 1), (-1, 0)),
    "expand_dims": lambda x: np.expand_dims(x, (0, -1)),
    "squeeze": lambda x: np.squeeze(x[:, :1], axis=1),
    "broadcast_to": lambda x: np.broadcast_to(x[:, :1], (2, *x.shape)),
    "concatenate": lambda x: np.concatenate([x, x[:, :1] ** 2, x], axis=1),
    "concatenate flat": lambda x: np.concatenate([x, x[:, 0]], axis=None),
    "stack": lambda x: np.stack([x, x**2], axis=-2),
    "hstack": lambda x: np.hstack([x, x**2]),
    "vstack": lambda x: np.vstack([x, x**2]),
    "split": lambda x: np.split(x, 3, axis=1)[1] * np.split(x, [1], axis=1)[1],
    "flip": lambda x: np.flip(x, (0, 2)) * np.flip(x),
    "roll": lambda x: np.roll(x, (1, -4), axis=(0, 1)) * np.roll(x, 5),
    "pad": lambda x: np.pad(x, ((1, 0), (0, 2), (1, 1)), constant_values=(2, 3)),
    "pad reflect": lambda x: np.pad(x, ((0, 0), (2, 1), (1, 1)), mode="reflect"),
    "tile": lambda x: np.tile(x, (2, 1, 1, 2)),
    "repeat": lambda x: np.repeat(x, [1, 0, 2], axis=1),
    "repeat flat": lambda x: np.repeat(x, 2),
    "diagonal": lambda x: np.diagonal(x, -1, 1, 2),
    "tril": lambda x: np.tril(x, -1),
    "triu": np.triu,
    "diff": lambda x: np.diff(x, 2, axis=1),
    "append": lambda x: np.append(x, x**2, axis=0),
    "slices": lambda x: x[:, ::-1, None, 1],
    "index with repeats": lambda x: x[:, [0, 0, 2]],
    "index with two arrays": lambda x: x[..., np.array([[0], [2]]), np.array([1, 1, -1])],
    "take": lambda x: np.take(x, [2, 2], axis=1),
    "trace": lambda x: np.trace(x, 0, 1, 2),
}
for name, function in SHAPES.items():
    row(name, function, (2, 3, 2))
    row(f"{name} empty", function, (0, 3, 2))
for name in "ravel transpose squeeze flip atleast_1d atleast_2d".split():
    row(f"{name} 0-d", getattr(np, name), ())
row("stack 0-d", lambda x, y: np.stack([x, y, x]), (), ())
row("hstack 0-d", lambda x, y: np.hstack([x, y]), (), (2,))
row("column_stack", lambda x, y: np.column_stack([x, y]), (3,), (3, 2))
row("broadcast_to 0-d", lambda x: np.broadcast_to(x, (2, 2)), ())
row("index 0-d", lambda x: x[None], ())
row("diag of a vector", lambda x: np.diag(x, -1), (3,))
row("diag of a matrix", lambda x: np.diag(x, 1), (3, 4))
row("one element", lambda x: x[1, -1], (2, 3))
row("rows by labels", lambda x, ids: x[ids], (4, 3), np.array([[0, 2], [2, -1]]))
row("mask", lambda x: x[x > 0], (3, 3))
row(
    "take_along_axis",
    lambda x, ids: np.take_along_axis(x, ids, 1),
    (2, 3),
    np.array([[0, 0], [2, 1]]),
)
row(
    "scatter_add",
    lambda x, ids: SCATTER_ADD(x, ids, key=(ARRAY,), shape=(4,)),
    (3,),
    np.array([2, 0, 2]),
    reference=lambda x, ids: np.bincount(ids, x, 4),
)


def assigning(where):
    def function(x, values):
        x = x * 1
        x[where(x)] = values
        return x

    return function


row("assign slice", assigning(lambda x: (slice(1, None), 0)), (3, 2), (2,))
row("assign broadcast", assigning(lambda x: slice(2)), (3, 2), (2,))
row("assign leading ones", assigning(lambda x: 1), (3, 2), (1, 1, 2))
row("assign element", assigning(lambda x: (1, 0)), (3, 2), ())
row("assign repeats", assigning(lambda x: [0, 2, 0]), (3, 2), (3, 2))
row("assign mask", assigning(lambda x: x > 0), (3, 2), ())
row("assign empty", assigning(lambda x: slice(0)), (3, 2), (0, 2))

# Linear algebra

for a, b in [
    ((2, 3), (3, 4)),
    ((3, 3), (3, 3)),
    ((3,), (3,)),
    ((3,), (3, 2)),
    ((2, 3), (3,)),
    ((2, 2, 3), (3, 2)),
    ((2, 3), (2, 3, 2)),
    ((2, 1, 2, 3), (2, 3, 1)),
    ((3,), (2, 3, 2)),
    ((2, 2, 3), (3,)),
    ((0, 3), (3, 2)),
    ((2, 0), (0, 2)),
]:
    row(f"matmul {a} {b}", np.matmul, a, b)
row("dot", np.dot, (2, 3), (3,))
row("dot 0-d", np.dot, (), (3,))
row("dot 3-d", np.dot, (2, 3), (2, 3, 2))
row("inner", np.inner, (2, 3), (4, 3))
row("vdot", np.vdot, (2, 3), (6,))
row("outer", np.outer, (2, 2), (3,))
row("tensordot", lambda a, b: np.tensordot(a, b, ([0, 2], [1, 0])), (2, 3, 4), (4, 2, 2))
row("tensordot 0 axes", lambda a, b: np.tensordot(a, b, 0), (2,), ())
for subscripts, *shapes in [
    ("ij,jk", (2, 3), (3, 2)),
    ("bij,bkj->bki", (2, 2, 3), (2, 1, 3)),
    ("ii", (3, 3)),
    ("iij->ji", (2, 2, 3)),
    ("ij->", (2, 3)),
    ("ij,k->k", (2, 3), (2,)),
    ("...i,...i->...", (2, 1, 3), (2, 3)),
    ("ij,ij->i", (2, 1), (2, 3)),
    ("i,ij,j", (2,), (2, 3), (3,)),
    (",i", (), (2,)),
    ("ij,jk->ik", (0, 3), (3, 2)),
]:
    row(f"einsum {subscripts}", lambda *xs, s=subscripts: np.einsum(s, *xs), *shapes)
for order in (None, 1, 2, 3, np.inf, -np.inf):
    row(f"norm {order}", lambda x, order=order: np.linalg.norm(x, order, axis=1), (2, 3))
for order in (None, "fro", 1, -1, np.inf):
    row(f"matrix norm {order}", lambda x, order=order: np.linalg.norm(x, order), (2, 3))
row("norm 0-d", np.linalg.norm, ())
row("norm empty", np.linalg.norm, (0,))
for label, shape in {"": (3,), " batch": (2, 2), " 1×1": (1,), " empty": (0, 2)}.items():
    row("inv" + label, np.linalg.inv, square(*shape))
    row("det" + label, np.linalg.det, square(*shape))
    row("slogdet" + label, lambda a: math.prod(np.linalg.slogdet(-a)), square(*shape))
    row("cholesky" + label, np.linalg.cholesky, square(*shape))
    row("solve" + label, np.linalg.solve, square(*shape), (shape[-1], 2))
row("solve vector", np.linalg.solve, square(2, 3), (3,))
row("cholesky upper", lambda a: np.linalg.cholesky(a, upper=True), square(3))
row("det singular", np.linalg.det, np.array([[1.0, 2, 3], [2, 4, 6], [1, 0, 1]]))
row("cofactors", COFACTORS, square(3), reference=lambda a: np.linalg.det(a) * np.linalg.inv(a).T)

# Losses

IDS = np.array([2, 0, 1, 2])
row(
    "absolute_error", nn.absolute_error, (4, 3), (4, 3), reference=lambda y, t: abs(y - t).sum() / 4
)
row(
    "squared_error",
    nn.squared_error,
    (4, 3),
    (4, 3),
    reference=lambda y, t: ((y - t) ** 2).sum() / 8,
)
row("mse_loss", nn.mse_loss, (4, 3), (4, 3), reference=lambda y, t: ((y - t) ** 2).mean())
row(
    "cross_entropy",
    nn.cross_entropy,
    (4, 3),
    IDS,
    reference=lambda z, ids: -special.log_softmax(z, axis=1)[range(4), ids].mean(),
)
row(
    "cross_entropy of probabilities",
    lambda p, t: nn.cross_entropy(p, t, from_logits=False),
    positive(4, 3),
    positive(4, 3),
    reference=lambda p, t: -(t * np.log(p)).sum() / 4,
)
row(
    "binary_cross_entropy",
    nn.binary_cross_entropy,
    (4,),
    positive(4),
    reference=lambda z, t: -(t * special.log_expit(z) + (1 - t) * special.log_expit(-z)).mean(),
)

# Layers

SLIDING = Window(size=(2, 2), stride=(2, 1), before=(1, 0), after=(0, 1))


def windows_of(x, fill=0):
    """NumPy's own view of SLIDING's windows: (batch, channels, height, width, 4)."""
    padded = np.pad(x, ((0, 0), (0, 0), (1, 0), (0, 1)), constant_values=fill)
    views = np.lib.stride_tricks.sliding_window_view(padded, (2, 2), axis=(2, 3))[:, :, ::2]
    return views.reshape(*views.shape[:4], 4)


def onto_pixels(shares):
    """Add what each element of each window holds onto its pixel, in images of shape PIXELS."""
    numbers = windows_of(1 + np.arange(math.prod(PIXELS)).reshape(PIXELS))
    shares = np.broadcast_to(shares, numbers.shape)
    return np.bincount(numbers.ravel(), shares.ravel())[1:].reshape(PIXELS)


def correlated(x, kernel):
    return np.array([[signal.correlate(image, k, "valid")[0] for k in kernel] for image in x])


def distinct(*shape):
    """Numbers far enough apart that no small step changes their order."""
    return rng.permutation(np.linspace(-0.9, 0.9, math.prod(shape))).reshape(shape)


row(
    "conv2d",
    lambda x, kernel: CONV2D(x, kernel, window=Window((2, 2)), groups=1),
    (2, 2, 3, 2),
    (3, 2, 2, 2),
    reference=correlated,
)
row(
    "conv2d padded groups",
    lambda x, kernel: CONV2D(x, kernel, window=SLIDING, groups=2),
    (1, 2, 3, 2),
    (2, 1, 2, 2),
    reference=lambda x, kernel: np.einsum("nchwk,ck->nchw", windows_of(x), kernel.reshape(2, 4)),
)
row(
    "max_pool",
    lambda x: MAX_POOL(x, window=SLIDING),
    distinct(2, 2, 3, 2),
    reference=lambda x: windows_of(x, -np.inf).max(-1),
)
PIXELS, POOLED = (2, 2, 3, 2), (2, 2, 2, 2)
RANKS = rng.permutation(24).reshape(PIXELS)
WON = np.eye(4)[windows_of(RANKS, -1).argmax(-1)]


def by_rank(op):
    def function(values, ranks):
        x = ranks.astype(values.dtype)
        return op(values, x, MAX_POOL(x, window=SLIDING), window=SLIDING)

    return function


row(
    "to_winners",
    by_rank(windows.TO_WINNERS),
    POOLED,
    RANKS,
    reference=lambda g, _: onto_pixels(g[..., None] * WON),
)
row(
    "from_winners",
    by_rank(windows.FROM_WINNERS),
    PIXELS,
    RANKS,
    reference=lambda x, _: (windows_of(x) * WON).sum(-1),
)
row(
    "spread",
    lambda g: windows.SPREAD(g, window=SLIDING, shape=PIXELS),
    POOLED,
    reference=lambda g: onto_pixels(g[..., None]),
)
row(
    "conv2d_transpose",
    lambda g, kernel: windows.CONV2D_TRANSPOSE(g, kernel, window=SLIDING, groups=1, shape=PIXELS),
    POOLED,
    (2, 2, 2, 2),
    reference=lambda g, k: onto_pixels(np.einsum("nohw,ock->nchwk", g, k.reshape(2, 2, 4))),
)
row(
    "correlate",
    lambda x, g: windows.CORRELATE(x, g, window=SLIDING, groups=1),
    PIXELS,
    POOLED,
    reference=lambda x, g: np.einsum("nchwk,nohw->ock", windows_of(x), g).reshape(2, 2, 2, 2),
)
row(
    "sum_pool",
    lambda x: SUM_POOL(x, window=SLIDING),
    (2, 2, 3, 2),
    reference=lambda x: windows_of(x).sum(-1),
)
row("embedding", EMBEDDING, (4, 3), IDS.reshape(2, 2), reference=lambda table, ids: table[ids])
for shape in [(4, 3), (3,), (2, 4, 3), (0, 3)]:
    row(f"affine {shape}", AFFINE, shape, (3, 2), (2,), reference=lambda x, w, b: x @ w + b)
