"""Ops that act on each element alone.

In every rule `g` is the incoming gradient and `y` the op's output. The chain rule makes each
of them `g` times the derivative that a textbook prints.
"""

import math
import operator

import numpy as np

from tinygrad_nn.ops import kernels
from tinygrad_nn.ops.op import Array, Op

# Arithmetic

add = Op("add", operator.add, lambda g, y, a, b: g, lambda g, y, a, b: g)
subtract = Op("subtract", operator.sub, lambda g, y, a, b: g, lambda g, y, a, b: -g)
multiply = Op("multiply", operator.mul, lambda g, y, a, b: g * b, lambda g, y, a, b: g * a)
divide = Op("divide", operator.truediv, lambda g, y, a, b: g / b, lambda g, y, a, b: -g * y / b)
remainder = Op("remainder", np.remainder, lambda g, y, a, b: g, lambda g, y, a, b: -g * (a // b))
negative = Op("negative", operator.neg, lambda g, y, x: -g)
reciprocal = Op("reciprocal", np.reciprocal, lambda g, y, x: -g * y**2)
square = Op("square", np.square, lambda g, y, x: g * 2 * x)
sqrt = Op("sqrt", np.sqrt, lambda g, y, x: g / (2 * y))
cbrt = Op("cbrt", np.cbrt, lambda g, y, x: g / (3 * y**2))
absolute = Op("abs", np.abs, lambda g, y, x: g * np.sign(x))


def _power_base_rule(g: Array, y: Array, x: Array, p: Array) -> Array:
    # x⁰ is constant, but p·xᵖ⁻¹ would make its slope 0·∞ at x = 0.
    if isinstance(p, int | float):
        return g * p * x ** (p - 1 if p else 0)
    return g * p * x ** np.where((x == 0) & (p == 0), 0, p - 1.0)


def _power_exponent_rule(g: Array, y: Array, x: Array, p: Array) -> Array:
    return g * y * np.log(x + (x == 0))  # 0ᵖ is constant, so ln 1 stands in for ln 0


power = Op("power", operator.pow, _power_base_rule, _power_exponent_rule)

# Exponentials and logarithms

exp = Op("exp", np.exp, lambda g, y, x: g * y)
exp2 = Op("exp2", np.exp2, lambda g, y, x: g * y * math.log(2))
expm1 = Op("expm1", np.expm1, lambda g, y, x: g * np.exp(x))
log = Op("log", np.log, lambda g, y, x: g / x)
log2 = Op("log2", np.log2, lambda g, y, x: g / (x * math.log(2)))
log10 = Op("log10", np.log10, lambda g, y, x: g / (x * math.log(10)))
log1p = Op("log1p", np.log1p, lambda g, y, x: g / (1 + x))
logaddexp = Op(
    "logaddexp",
    np.logaddexp,
    lambda g, y, a, b: gate(g * sigmoid(a - b), a != -np.inf),
    lambda g, y, a, b: gate(g * sigmoid(b - a), b != -np.inf),
)

# Trigonometric and hyperbolic functions

sin = Op("sin", np.sin, lambda g, y, x: g * np.cos(x))
cos = Op("cos", np.cos, lambda g, y, x: -g * np.sin(x))
tan = Op("tan", np.tan, lambda g, y, x: g * (1 + y**2))
arcsin = Op("arcsin", np.arcsin, lambda g, y, x: g / np.sqrt(1 - x**2))
arccos = Op("arccos", np.arccos, lambda g, y, x: -g / np.sqrt(1 - x**2))
arctan = Op("arctan", np.arctan, lambda g, y, x: g / (1 + x**2))
arctan2 = Op(
    "arctan2",
    np.arctan2,
    lambda g, y, a, b: g * b / (a**2 + b**2),
    lambda g, y, a, b: -g * a / (a**2 + b**2),
)
hypot = Op(
    "hypot",
    np.hypot,
    lambda g, y, a, b: gate(g * a / y, y != 0),
    lambda g, y, a, b: gate(g * b / y, y != 0),
)
sinh = Op("sinh", np.sinh, lambda g, y, x: g * np.cosh(x))
cosh = Op("cosh", np.cosh, lambda g, y, x: g * np.sinh(x))
tanh = Op("tanh", np.tanh, lambda g, y, x: g * (1 - y**2))
arcsinh = Op("arcsinh", np.arcsinh, lambda g, y, x: g / np.hypot(x, 1))
arccosh = Op("arccosh", np.arccosh, lambda g, y, x: g / np.sqrt(x**2 - 1))
arctanh = Op("arctanh", np.arctanh, lambda g, y, x: g / (1 - x**2))

# Selection. `gate(x, keep)` is x·[keep], but exactly 0 where `keep` is false, even if x is
# infinite there. Where two candidates tie, each gets half of the gradient.

gate: Op = Op("gate", kernels.gate, lambda g, y, x, keep: gate(g, keep), None)
where = Op(
    "where",
    np.where,
    None,
    lambda g, y, condition, a, b: gate(g, condition),
    lambda g, y, condition, a, b: gate(g, np.logical_not(condition)),
)
maximum = Op(
    "maximum",
    np.maximum,
    lambda g, y, a, b: gate(g, a > b) + gate(g, a == b) / 2,
    lambda g, y, a, b: gate(g, b > a) + gate(g, a == b) / 2,
)
minimum = Op(
    "minimum",
    np.minimum,
    lambda g, y, a, b: gate(g, a < b) + gate(g, a == b) / 2,
    lambda g, y, a, b: gate(g, b < a) + gate(g, a == b) / 2,
)


def clip(
    a: Array, a_min: Array = None, a_max: Array = None, *, min: Array = None, max: Array = None
) -> Array:
    """Limit the elements to a range. Either bound may be None.

    >>> tn.clip(tn.Tensor([-2.0, 0.5, 2.0]), 0, 1).numpy()
    array([0. , 0.5, 1. ])
    """
    clipped = a
    for limit, bound in ((maximum, a_min), (maximum, min), (minimum, a_max), (minimum, max)):
        clipped = clipped if bound is None else limit(clipped, bound)
    return clipped.copy() if clipped is a else clipped


# Activations


def _sigmoid(x: Array) -> Array:
    # Far to the left the exponential overflows, and 1/∞ is the right answer, 0.
    return 1 / (1 + np.exp(0.0 - x))  # -x would wrap around for unsigned integers


def _softplus(x: Array) -> Array:
    return np.maximum(x, 0) + np.log1p(np.exp(0.0 - np.abs(x)))


def _normal_pdf(x: Array) -> Array:
    return np.exp(-(x**2) / 2) / math.sqrt(2 * math.pi)


sigmoid: Op = Op("sigmoid", _sigmoid, lambda g, y, x: g * y * (1 - y))
relu = Op("relu", lambda x: np.maximum(x, 0), lambda g, y, x: gate(g, x > 0))
softplus = Op("softplus", _softplus, lambda g, y, x: g * sigmoid(x))
log_sigmoid = Op("log_sigmoid", lambda x: -softplus(0.0 - x), lambda g, y, x: g * sigmoid(-x))
silu = Op("silu", lambda x: x * sigmoid(x), lambda g, y, x: g * (y + sigmoid(x) * (1 - y)))
normal_cdf = Op("normal_cdf", kernels.normal_cdf, lambda g, y, x: g * _normal_pdf(x))
gelu = Op(
    "gelu", lambda x: x * normal_cdf(x), lambda g, y, x: g * (normal_cdf(x) + x * _normal_pdf(x))
)
LEAKY_RELU = Op(
    "leaky_relu",
    lambda x, slope: np.where(x > 0, x, slope * x),
    lambda g, y, x, slope: np.where(x > 0, g, slope * g),
    lambda g, y, x, slope: gate(g * x, x <= 0),
)
ELU = Op(
    "elu",
    lambda x, alpha: np.where(x > 0, x, alpha * np.expm1(x)),
    lambda g, y, x, alpha: np.where(x > 0, g, g * alpha * np.exp(x)),
    lambda g, y, x, alpha: gate(g * np.expm1(x), x <= 0),
)


def leaky_relu(x: Array, negative_slope: Array = 0.01) -> Array:
    """Keep positive elements, and scale the others by `negative_slope`.

    >>> tn.leaky_relu(tn.Tensor([-2.0, 3.0]), 0.1).numpy()
    array([-0.2,  3. ])
    """
    return LEAKY_RELU(x, negative_slope)


def elu(x: Array, alpha: Array = 1.0) -> Array:
    """Keep positive elements, and turn the others into α·(eˣ − 1).

    >>> tn.elu(tn.Tensor([-100.0, 3.0])).numpy()
    array([-1.,  3.])
    """
    return ELU(x, alpha)
