"""A network solves a differential equation with no data: the equation is the loss.

The damped oscillator u″ + 2δu′ + ω²u = 0, with u(0) = 1 and u′(0) = 0.
"""

import sys

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn, optim

DAMPING, FREQUENCY = 0.5, 3.0
steps, tolerance = (500, 0.1) if "--quick" in sys.argv else (4000, 0.005)

tn.seed(0)
network = nn.MLP([1, 32, 32, 1], activation="tanh")
optimizer = optim.Adam(network.parameters(), lr=0.02)
schedule = optim.CosineAnnealingLR(optimizer, T_max=steps)


def u(t):
    return 1 + t * t.tanh() * network(t - 1)  # this form meets both initial conditions


t = Tensor(np.linspace(0, 2, 40)[:, None], requires_grad=True)
for _ in range(steps):
    position = u(t)
    # Each u depends on its own t alone, so the gradient of the sum holds each du/dt.
    (velocity,) = tn.gradients(position.sum(), [t], create_graph=True)
    (acceleration,) = tn.gradients(velocity.sum(), [t], create_graph=True)
    residual = acceleration + 2 * DAMPING * velocity + FREQUENCY**2 * position
    optimizer.zero_grad()
    (residual**2).mean().backward()
    optimizer.step()
    schedule.step()

times = np.linspace(0, 2, 201)[:, None]
w = np.sqrt(FREQUENCY**2 - DAMPING**2)
exact = np.exp(-DAMPING * times) * (np.cos(w * times) + DAMPING / w * np.sin(w * times))
error = np.abs(u(Tensor(times)).numpy() - exact).max()
print(f"largest error against the exact solution: {error:.5f}")
assert error < tolerance
