"""The five training steps (forward, backward, update), written for each contender.

Every step takes NumPy arrays or the contender's own, and returns the loss as a Python number.
"""

import numpy as np

from tests.benchmarks.harness import around

# samples, features, hidden neurons, outputs. One output means sigmoid, squared error and SGD in
# float64. Several mean ReLU, cross-entropy and Adam in float32.
SIZES = [
    (5, 3, 4, 1),
    (150, 4, 16, 3),
    (64, 64, 64, 10),
    (128, 784, 256, 10),
    (1024, 1024, 1024, 10),
]
SGD_RATE, ADAM_RATE = 0.01, 1e-5  # small, so that no loss reaches 0 while it is being timed


def workloads(seed):
    for *sizes, k in SIZES:
        n, m, p = around(seed, *sizes)
        yield f"{n} × {m}→{p}→{k}", (n, m, p, k)


def data(n, m, p, k):
    rng = np.random.default_rng(0)
    X, W, V = rng.normal(size=(n, m)), rng.normal(size=(m, p)), rng.normal(size=(p, k))
    if k == 1:
        return X, rng.random((n, 1)), [W, V]
    weights = [W / m**0.5, np.zeros(p), V / p**0.5, np.zeros(k)]
    return X.astype("f"), rng.integers(k, size=n), [w.astype("f") for w in weights]


def learning(step):
    step.learns = True
    return step


def our_step(n, m, p, k):
    """Give an ordinary training step, `step(X, y)`, and its data."""
    from tinygrad_nn import nn, optim

    X, y, weights = data(n, m, p, k)
    model = nn.TwoLayerNet(m, p) if k == 1 else nn.MLP([m, p, k]).astype(np.float32)
    model.load_state_dict(dict(zip(model.state_dict(), weights, strict=True)))
    parameters, criterion = model.parameters(), nn.squared_error if k == 1 else nn.cross_entropy
    optimizer = optim.SGD(parameters, SGD_RATE) if k == 1 else optim.Adam(parameters, ADAM_RATE)

    def step(X, y):
        optimizer.zero_grad()
        loss = criterion(model(X), y)
        loss.backward()
        optimizer.step()
        return loss

    return step, X, y


def ours(*sizes):
    step, X, y = our_step(*sizes)
    return learning(lambda: step(X, y).item())


def _logits(xp, X, W, b, V, c):
    return xp.maximum(X @ W + b, 0) @ V + c


def _loss(xp, weights, X, y):
    """The loss in the NumPy dialect of JAX, HIPS autograd or MyGrad."""
    if len(weights) == 2:
        return xp.sum((1 / (1 + xp.exp(-(X @ weights[0]))) @ weights[1] - y) ** 2) / (2 * len(X))
    Z = _logits(xp, X, *weights)
    Z = Z - xp.max(Z, axis=1, keepdims=True)
    return xp.mean(xp.log(xp.sum(xp.exp(Z), axis=1)) - Z[np.arange(len(X)), y])


def _update(xp, weights, grads, means, squares, t):
    if len(weights) == 2:
        return [w - SGD_RATE * g for w, g in zip(weights, grads, strict=True)], means, squares
    means = [0.9 * m + 0.1 * g for m, g in zip(means, grads, strict=True)]
    squares = [0.999 * v + 0.001 * (g * g) for v, g in zip(squares, grads, strict=True)]
    bias = (1 - 0.999**t) ** 0.5
    rate = ADAM_RATE * bias / (1 - 0.9**t)
    triples = zip(weights, means, squares, strict=True)
    return [w - rate * m / (xp.sqrt(v) + 1e-8 * bias) for w, m, v in triples], means, squares


def _functional(value_and_grad, sizes, xp=np, compile=lambda f: f):
    X, y, weights = data(*sizes)
    state = [weights, [0 * w for w in weights], [0 * w for w in weights], 0]

    @compile
    def advance(weights, means, squares, t, X, y):
        loss, grads = value_and_grad(weights, X, y)
        return loss, *_update(xp, weights, grads, means, squares, t + 1), t + 1

    X, y = xp.asarray(X), xp.asarray(y)

    def step():
        loss, *state[:] = advance(*state, X, y)
        return loss.item()

    return learning(step)


def by_hand(*sizes):
    def value_and_grad(weights, X, y):
        if len(weights) == 2:
            W, V = weights
            H = 1 / (1 + np.exp(-(X @ W)))
            error = H @ V - y
            dY = error / len(X)
            return (error**2).sum() / (2 * len(X)), [X.T @ (dY @ V.T * H * (1 - H)), H.T @ dY]
        W, b, V, c = weights
        H = np.maximum(X @ W + b, 0)
        Z = H @ V + c
        P = np.exp(Z - Z.max(1, keepdims=True))
        P /= P.sum(1, keepdims=True)
        rows = np.arange(len(X))
        loss = -np.log(P[rows, y]).mean()
        P[rows, y] -= 1
        P /= len(X)
        dH = P @ V.T * (H > 0)
        return loss, [X.T @ dH, dH.sum(0), H.T @ P, P.sum(0)]

    return _functional(value_and_grad, sizes)


def jax_jit(*sizes):
    import jax

    jax.config.update("jax_enable_x64", sizes[-1] == 1)
    differentiated = jax.value_and_grad(lambda *args: _loss(jax.numpy, *args))
    return _functional(differentiated, sizes, jax.numpy, jax.jit)


def hips_autograd(*sizes):
    import autograd
    import autograd.numpy as anp

    return _functional(autograd.value_and_grad(lambda *args: _loss(anp, *args)), sizes)


def my_grad(*sizes):
    import mygrad

    def value_and_grad(weights, X, y):
        tensors = [mygrad.tensor(w, copy=False) for w in weights]
        loss = _loss(mygrad, tensors, X, y)
        loss.backward()
        return loss, [w.grad for w in tensors]

    return _functional(value_and_grad, sizes)


def pytorch_modules(*sizes):
    """The same step as ours, line for line: a model of modules, a loss function, an optimiser."""
    import torch
    from torch import nn

    (X, y, weights), (_, m, p, k) = data(*sizes), sizes
    activation = nn.Sigmoid() if k == 1 else nn.ReLU()
    model = nn.Sequential(nn.Linear(m, p, bias=k > 1), activation, nn.Linear(p, k, bias=k > 1))
    for parameter, w in zip(model.parameters(), weights, strict=True):
        parameter.data = torch.tensor(w.T.copy())
    X, y = torch.from_numpy(X), torch.from_numpy(y)
    if k == 1:  # mse_loss is twice the squared error, so half the rate takes the same step
        criterion, optimizer = (
            nn.functional.mse_loss,
            torch.optim.SGD(model.parameters(), SGD_RATE / 2),
        )
    else:
        criterion, optimizer = (
            nn.functional.cross_entropy,
            torch.optim.Adam(model.parameters(), ADAM_RATE),
        )

    def step():
        optimizer.zero_grad()
        loss = criterion(model(X), y)
        loss.backward()
        optimizer.step()
        return loss.item()

    return learning(step)


def pytorch(*sizes, compile=lambda f: f):
    """PyTorch at its leanest: bare tensors and no modules."""
    import torch

    X, y, weights = data(*sizes)
    X, y, functional = torch.from_numpy(X), torch.from_numpy(y), torch.nn.functional
    weights = [torch.tensor(w, requires_grad=True) for w in weights]
    is_small = len(weights) == 2
    optimizer = (
        torch.optim.SGD(weights, SGD_RATE) if is_small else torch.optim.Adam(weights, ADAM_RATE)
    )

    @compile
    def step():
        optimizer.zero_grad()
        if is_small:
            loss = functional.mse_loss(torch.sigmoid(X @ weights[0]) @ weights[1], y) / 2
        else:
            W, b, V, c = weights
            loss = functional.cross_entropy(torch.addmm(c, torch.addmm(b, X, W).relu(), V), y)
        loss.backward()
        optimizer.step()
        return loss

    return learning(lambda: step().item())
