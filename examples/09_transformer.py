"""A small transformer learns to reverse digits, and its attention shows how."""

import sys

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn

LENGTH, WIDTH = 6, 32


class Transformer(nn.Module):
    def __init__(self):
        self.digit = nn.Embedding(10, WIDTH)
        self.position = nn.Embedding(LENGTH, WIDTH)  # attention alone knows nothing of order
        self.attention = nn.MultiheadAttention(WIDTH, num_heads=2, batch_first=True)
        self.feed_forward = nn.MLP([WIDTH, 2 * WIDTH, WIDTH], activation="gelu")
        self.norms = [nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)]
        self.head = nn.Linear(WIDTH, 10)

    def attend(self, digits):
        x = self.digit(digits) + self.position(np.arange(LENGTH))
        normed = self.norms[0](x)
        gathered, weights = self.attention(normed, normed, normed)
        return x + gathered, weights

    def forward(self, digits):
        x, _ = self.attend(digits)
        return self.head(x + self.feed_forward(self.norms[1](x)))


numbers = np.random.default_rng(0).choice(10**LENGTH, 2500, replace=False)
digits = numbers[:, None] // 10 ** np.arange(LENGTH) % 10
X, unseen = digits[:2000], digits[2000:]

tn.seed(0)
model = Transformer().astype(np.float32)
tn.fit(model, X, X[:, ::-1], epochs=3 if "--quick" in sys.argv else 10, batch_size=50)

with tn.no_grad():
    answers = model(unseen).argmax(axis=-1).numpy()
    weights = model.attend(unseen)[1].mean(axis=0).numpy()
accuracy = (answers == unseen[:, ::-1]).all(axis=1).mean()
print(f"{unseen[0]} → {answers[0]}; {accuracy:.1%} of unseen sequences are reversed exactly")
print(f"Where each position looks:\n{weights.round(2)}")
assert accuracy > 0.95
assert (weights.argmax(axis=1) == np.arange(LENGTH)[::-1]).all()
