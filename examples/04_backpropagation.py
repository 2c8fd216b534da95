"""Matt Mazur's "A Step by Step Backpropagation Example", with every step explained."""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn

X, T = Tensor([[0.05, 0.1]]), Tensor([[0.01, 0.99]])
W = Tensor([[0.15, 0.25], [0.2, 0.3]], requires_grad=True)
V = Tensor([[0.4, 0.5], [0.45, 0.55]], requires_grad=True)

H = (X @ W + 0.35).sigmoid()
Y = (H @ V + 0.6).sigmoid()
L = nn.squared_error(Y, T)
L.backward()
print(tn.explain(L))

W.data -= 0.5 * W.grad
V.data -= 0.5 * V.grad

print(f"\n{'':18}{'here':>12}{'published':>13}")
for name, found, published in [
    ("loss", L.item(), 0.298371109),
    ("dL/dV[0, 0]", V.grad[0, 0], 0.082167041),
    ("dL/dW[0, 0]", W.grad[0, 0], 0.000438568),
    ("new V[0, 0]", V.data[0, 0], 0.35891648),
    ("new W[0, 0]", W.data[0, 0], 0.149780716),
]:
    print(f"{name:18}{found:12.9f}{published:13.9f}")
    assert np.abs(found - published) < 1e-8
