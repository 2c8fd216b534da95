from types import SimpleNamespace

import numpy as np
import pytest

from tinygrad_nn import Tensor, nn


@pytest.fixture
def net():
    """The two-layer network with a bias, and its gradients worked out by hand."""
    rng = np.random.default_rng(0)
    X, T = Tensor(rng.random((5, 3))), Tensor(rng.random((5, 1)))
    W = Tensor(rng.normal(size=(3, 4)), requires_grad=True)
    b = Tensor(rng.normal(size=4), requires_grad=True)
    V = Tensor(rng.normal(size=(4, 1)), requires_grad=True)
    Z = X @ W + b
    H = Z.sigmoid()
    Y = H @ V
    L = nn.squared_error(Y, T)

    h = 1 / (1 + np.exp(-X.data @ W.data - b.data))
    dY = (h @ V.data - T.data) / 5
    dH = dY @ V.data.T
    dZ = dH * h * (1 - h)
    by_hand = {"Y": dY, "H": dH, "V": h.T @ dY, "Z": dZ, "b": dZ.sum(0), "W": X.data.T @ dZ}
    return SimpleNamespace(X=X, T=T, W=W, b=b, V=V, H=H, L=L, by_hand=by_hand)
