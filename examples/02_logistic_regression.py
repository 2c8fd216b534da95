"""Three classes need two rows of weights: the last class is the reference."""

import numpy as np

from tinygrad_nn import nn

x = np.array([3.0, 1.0, 2.0])
model = nn.LogisticRegression(3, classes=3)
model.W.data = [[0.4, 0.6, 0.5], [0.3, 0.2, 0.1]]

P = model.probabilities(x)
print(f"Wx            = {model.W @ x:.1f}")
print(f"exp([-Wx, 0]) = {model(x).exp():.4f}")
print(f"P             = {P:.4f}")

rounded = model(x).exp().numpy().round(2)
quoted = rounded / rounded.sum()
print(f"\nThe often-quoted {quoted.round(3)} differs in the third decimal,")
print(f"because it rounds the exponentials to {rounded} before it divides.")

assert np.allclose(P, [0.04560725545899276, 0.20439753831868385, 0.7499952062223235], atol=1e-15)
assert np.allclose(quoted.round(3), [0.045, 0.203, 0.752])
