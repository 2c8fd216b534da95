"""Right backward passes that are hard to check. Each entry makes one from a random generator."""

import math

import numpy as np
from scipy import special

ZOO = {}
f32 = np.float32


def entry(make):
    ZOO[make.__name__.replace("_", " ")] = make
    return make


def elementwise(name, f, slope, draw):
    ZOO[name] = lambda rng: (f, lambda g, x: g * slope(x), np.asarray(draw(rng)))


def normal(scale=1.0, size=5, centre=0.0):
    return lambda rng: centre + scale * rng.normal(size=size)


def decades(low, high, size=6, centre=0.0):
    return lambda rng: centre + 10 ** rng.uniform(low, high, size)


def beside(*points):
    return lambda rng: np.append(points, rng.normal(size=3))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def relu(x):
    return np.maximum(x, 0)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def softmax_back(g, y):
    return y * (g - (g * y).sum(-1, keepdims=True))


# Scales

for k in (1e-30, 1e-12, 1e12, 1e150):
    elementwise(f"{k} sin", lambda x, k=k: k * np.sin(x), lambda x, k=k: k * np.cos(x), normal())
    elementwise(f"square at {k}", np.square, lambda x: 2 * x, normal(k))
for k in (1e-8, 1e3, 1e7, 1e9):
    elementwise(
        f"sin {k}x", lambda x, k=k: np.sin(k * x), lambda x, k=k: k * np.cos(k * x), normal()
    )
elementwise("sin at 1e9", np.sin, np.cos, normal(1e9))
elementwise("cos at 1e-8", np.cos, lambda x: -np.sin(x), normal(1e-8))
elementwise("exp at 1e-20", np.exp, np.exp, normal(1e-20))
elementwise("exp of everything", np.exp, np.exp, lambda rng: rng.uniform(-700, 700, 6))
elementwise("cube over decades", lambda x: x**3, lambda x: 3 * x**2, decades(-9, 9))
elementwise(
    "whole periods",
    lambda x: np.sin(2048 * np.pi * x),
    lambda x: 2048 * np.pi * np.cos(2048 * np.pi * x),
    beside(0, 1),
)
elementwise(
    "narrow bump",
    lambda x: np.exp(-1e12 * (x - 1) ** 2),
    lambda x: -2e12 * (x - 1) * np.exp(-1e12 * (x - 1) ** 2),
    normal(1e-6, centre=1),
)
elementwise("ripple", lambda x: x + 1e-7 * np.sin(1e7 * x), lambda x: 1 + np.cos(1e7 * x), normal())

# Kinks and jumps

elementwise("relu on its kink", relu, lambda x: x > 0, beside(0, 1))
elementwise("relu, other convention", relu, lambda x: x >= 0, beside(0, 1))
elementwise("relu a hair away", relu, lambda x: x > 0, beside(1e-12, -1e-12, 1e-300, -1e-9, 1))
elementwise("abs", np.abs, np.sign, beside(0, 1e-10))
elementwise("relu plus 1000", lambda x: relu(x) + 1e3, lambda x: x > 0, beside(0, 1e-7, -1e-11, 1))
elementwise(
    "leaky",
    lambda x: np.maximum(x, 0.999 * x),
    lambda x: np.where(x > 0, 1, 0.999),
    beside(0, 1e-6),
)
elementwise("clip", lambda x: np.clip(x, -1, 1), lambda x: abs(x) < 1, beside(1, -1, 1 - 1e-9, 0.5))
elementwise(
    "narrow clip", lambda x: np.clip(x, -1e-7, 1e-7), lambda x: abs(x) < 1e-7, beside(0, 5e-8, 2e-7)
)
elementwise("huber", lambda x: special.huber(1, x), lambda x: np.clip(x, -1, 1), beside(1, -1, 0))
elementwise("sawtooth", lambda x: x % 1, np.ones_like, beside(2, 3 - 1e-8, 1e8 + 0.5))
elementwise("x floor x", lambda x: x * np.floor(x), np.floor, beside(2, 3 + 1e-9, 2.5))
elementwise(
    "threshold",
    lambda x: np.where(x > 1, x**2, 0),
    lambda x: 2 * x * (x > 1),
    beside(1, 1 + 1e-8, 1 - 1e-8, 2),
)

# Poles and the edges of domains

elementwise("log", np.log, np.reciprocal, decades(-200, 200))
elementwise("reciprocal", np.reciprocal, lambda x: -(x**-2), decades(-12, 3))
elementwise(
    "shifted pole", lambda x: 1 / (x - 1), lambda x: -((x - 1) ** -2), decades(-9, -1, centre=1)
)
elementwise("tan", np.tan, lambda x: np.cos(x) ** -2, decades(-9, -1, centre=np.pi / 2))
elementwise("sqrt", np.sqrt, lambda x: 0.5 / np.sqrt(x), decades(-20, 2))
elementwise(
    "arccos", np.arccos, lambda x: -1 / np.sqrt((1 - x) * (1 + x)), decades(-10, -1, centre=-1)
)
elementwise(
    "power at its edge", lambda x: x**1.5, lambda x: 1.5 * x**0.5, lambda rng: [0, *rng.random(3)]
)
elementwise("entropy", lambda x: x * np.log(x), lambda x: np.log(x) + 1, decades(-14, 0))
elementwise("math.log raises", np.vectorize(math.log), np.reciprocal, decades(-9, 0))

# Cancellation and saturation

for k in (1e4, 1e9):
    elementwise(f"offset {k}", lambda x, k=k: np.sin(x) + k, np.cos, normal())
    elementwise(f"hidden offset {k}", lambda x, k=k: (np.sin(x) + k) - k, np.cos, normal())
elementwise("1 - cos", lambda x: 1 - np.cos(x), np.sin, normal(1e-4))
elementwise("naive softplus", lambda x: np.log(1 + np.exp(x)), sigmoid, beside(-20, -33, -50, 40))
elementwise("log sigmoid", special.log_expit, lambda x: 1 - sigmoid(x), beside(20, 30, 36, 50))
elementwise("tanh", np.tanh, lambda x: 1 - np.tanh(x) ** 2, beside(10, 17, 19, -25, 800))
elementwise(
    "sigmoid", sigmoid, lambda x: sigmoid(x) * (1 - sigmoid(x)), beside(30, 37, -40, -720, -800)
)
elementwise("expm1", np.expm1, lambda x: np.expm1(x) + 1, beside(-30, -40))
elementwise(
    "gelu",
    lambda x: x / 2 * (1 + special.erf(x / 2**0.5)),
    lambda x: special.ndtr(x) + x * np.exp(-x * x / 2) / (2 * np.pi) ** 0.5,
    beside(-6, -8, -9, -20),
)

# float32 inside

elementwise("float32 result", lambda x: np.sin(x.astype(f32)), np.cos, normal())
elementwise(
    "float32 hidden",
    lambda x: np.exp(x.astype(f32)).astype(float) * 1.1,
    lambda x: 1.1 * np.exp(x),
    normal(),
)
elementwise(
    "float32 tanh",
    lambda x: 1.1 * np.tanh(x.astype(f32)).astype(float),
    lambda x: 1.1 / np.cosh(x) ** 2,
    beside(5, 8, 12),
)
elementwise(
    "float32 branch", lambda x: x + np.sin(x.astype(f32)), lambda x: 1 + np.cos(x), normal()
)
elementwise("float32 relu", lambda x: relu(x.astype(f32)), lambda x: x > 0, beside(0, 1e-4, 1))
elementwise("float32 backward", np.sin, lambda x: np.cos(x.astype(f32)), beside(1.57))
elementwise(
    "float32 sigmoid back",
    sigmoid,
    lambda x: (y := sigmoid(x).astype(f32)) * (1 - y),
    beside(8, 14, 20),
)


@entry
def float32_network(rng):
    def forward(x, w, v):
        return np.mean(np.tanh(x.astype(f32) @ w.astype(f32)) @ v.astype(f32))

    def backward(g, x, w, v):
        x, w, v = (a.astype(f32) for a in (x, w, v))
        h = np.tanh(x @ w)
        dz = f32(g) / len(x) * v * (1 - h * h)
        return dz @ w.T, x.T @ dz, f32(g) * h.mean(0)

    return forward, backward, rng.normal(size=(3, 2)), rng.normal(size=(2, 4)), rng.normal(size=4)


# Layers


@entry
def softmax_of_large_scores(rng):
    return (
        softmax,
        lambda g, x: softmax_back(g, softmax(x)),
        rng.normal(size=(3, 4)) * [[1], [10], [100]],
    )


@entry
def cross_entropy(rng):
    def forward(z, y):
        return -np.mean(np.log(softmax(z))[range(len(y)), y])

    def backward(g, z, y):
        return g * (softmax(z) - np.eye(z.shape[1])[y]) / len(y), None

    return forward, backward, 10 * rng.normal(size=(4, 3)), rng.integers(0, 3, 4)


@entry
def batch_norm_after_a_bias(rng):
    def normalised(x):
        spread = np.sqrt(x.var(0) + 1e-5)
        return (x - x.mean(0)) / spread, spread

    def backward(g, x, bias, gain):
        h, spread = normalised(x + bias)
        dh = g * gain
        dx = (dh - dh.mean(0) - h * (dh * h).mean(0)) / spread
        return dx, dx.sum(0), (g * h).sum(0)

    x = 100 + rng.normal(size=(4, 3))
    return lambda x, b, gain: normalised(x + b)[0] * gain, backward, x, *rng.normal(size=(2, 3))


@entry
def causal_attention(rng):
    mask = np.triu(np.full((3, 3), -np.inf), 1)

    def backward(g, q, k, v):
        p = softmax(q @ k.T + mask)
        ds = softmax_back(g @ v.T, p)
        return ds @ k, ds.T @ q, p.T @ g

    return lambda q, k, v: softmax(q @ k.T + mask) @ v, backward, *rng.normal(size=(3, 3, 2))


@entry
def max_pool_with_ties(rng):
    x = np.append(rng.integers(0, 2, (3, 4)), rng.normal(size=(1, 4)), axis=0)
    return lambda x: x.max(1), lambda g, x: g[:, None] * np.eye(4)[x.argmax(1)], x


@entry
def relu_layer_on_a_zero_row(rng):
    x, w = rng.normal(size=(3, 2)) * [[1], [0], [1]], rng.normal(size=(2, 5))
    return lambda x: relu(x @ w), lambda g, x: (g * (x @ w > 0)) @ w.T, x


@entry
def naive_variance(rng):
    x = 1e4 + rng.normal(size=5)
    return lambda x: np.mean(x * x) - x.mean() ** 2, lambda g, x: g * 2 * (x - x.mean()) / 5, x


@entry
def ill_conditioned_inverse(rng):
    a = 1 / (1 + np.add.outer(range(4), range(4))) + 1e-6 * rng.normal(size=(4, 4))
    return np.linalg.inv, lambda g, a: -np.linalg.inv(a).T @ g @ np.linalg.inv(a).T, a


@entry
def sorting(rng):
    return (
        np.sort,
        lambda g, x: g[x.argsort().argsort()],
        np.append([1, 1 + 1e-9], rng.normal(size=3)),
    )


@entry
def norm_of_a_zero_row(rng):
    def backward(g, x):
        return g[:, None] * x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-300)

    return lambda x: np.linalg.norm(x, axis=1), backward, rng.normal(size=(2, 3)) * [[0], [1]]


@entry
def writes_into_everything(rng):
    buffer = np.empty(4)

    def forward(x):
        x *= 2
        return np.sin(x, out=buffer)

    def backward(g, x):
        x *= 2
        g *= 2 * np.cos(x, out=x)
        return g

    return forward, backward, rng.normal(size=4)


@entry
def keeps_a_cache(rng):
    cache = []
    return (
        lambda x: cache.append(np.exp(x)) or cache[-1],
        lambda g, x: g * cache.pop(),
        rng.normal(size=4),
    )


# Large inputs

elementwise("large sin", np.sin, np.cos, normal(size=5000))
elementwise("large log", np.log, np.reciprocal, decades(-12, 6, 3000))
elementwise("large exp", np.exp, np.exp, normal(30, 3000))
elementwise("large tanh", np.tanh, lambda x: 1 - np.tanh(x) ** 2, normal(10, 3000))
elementwise(
    "large oscillation",
    lambda x: np.sin(1e5 * x),
    lambda x: 1e5 * np.cos(1e5 * x),
    normal(size=3000),
)
elementwise("large float32", lambda x: np.sin(x.astype(f32)), np.cos, normal(size=3000))
elementwise("large offset", lambda x: np.sin(x) + 1e7, np.cos, normal(size=3000))
elementwise("large relu", relu, lambda x: x > 0, normal(size=5000))
elementwise("large relu on kinks", relu, lambda x: x > 0, lambda rng: relu(rng.normal(size=3000)))
elementwise("large sqrt", np.sqrt, lambda x: 0.5 / np.sqrt(x), decades(-15, 1, 3000))
elementwise("large x floor x", lambda x: x * np.floor(x), np.floor, normal(10, 3000))


@entry
def large_sum(rng):
    return lambda x: np.sum(x**2), lambda g, x: g * 2 * x, rng.normal(size=5000)


@entry
def large_float32_mean(rng):
    x = rng.normal(size=1000)
    return (
        lambda x: np.mean(np.sin(x.astype(f32)), dtype=float),
        lambda g, x: g * np.cos(x) / x.size,
        x,
    )


@entry
def large_softmax(rng):
    return softmax, lambda g, x: softmax_back(g, softmax(x)), 8 * rng.normal(size=(40, 30))


@entry
def large_relu_network(rng):
    x = rng.normal(size=(64, 30))

    def backward(g, w, v):
        h = relu(x @ w)
        dy = g * 2 * (h @ v) / (len(x) * v.shape[1])
        return x.T @ (dy @ v.T * (h > 0)), h.T @ dy

    w, v = rng.normal(size=(30, 60)), rng.normal(size=(60, 5))
    return lambda w, v: np.mean((relu(x @ w) @ v) ** 2), backward, w, v


@entry
def saturated_losses_of_each_sample(rng):
    x = rng.normal(size=(8, 3)) * [[1], [1], [1], [10], [20], [30], [50], [90]]
    return (
        lambda w: np.logaddexp(0, -x @ w),
        lambda g, w: (g * (sigmoid(x @ w) - 1)) @ x,
        rng.normal(size=3),
    )
