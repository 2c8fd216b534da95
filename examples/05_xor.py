"""No straight line separates XOR. One hidden layer does."""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn

X = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
y = np.array([0, 1, 1, 0])

tn.seed(0)
line = nn.Linear(2, 1)
network = nn.MLP([2, 8, 1], activation="tanh")

losses = {}
for name, model in {"a line": line, "a hidden layer": network}.items():
    history = tn.fit(model, X, y, nn.binary_cross_entropy, epochs=400, progress=False)
    losses[name] = history.loss[-1]
    print(f"{name:>15}: P(1) = {model(X).sigmoid().ravel():.2f}, loss {losses[name]:.3f}")

# The best that a line can do is to answer ½ everywhere, which costs ln 2.
assert abs(losses["a line"] - np.log(2)) < 0.01
assert ((network(X).numpy().ravel() > 0) == y).all()
