"""Convolutions use the same weights all over an image, and pass 0.90 on Fashion-MNIST."""

import numpy as np
from support import fashion_mnist

import tinygrad_nn as tn
from tinygrad_nn import nn, optim

options = fashion_mnist.options(__doc__)
images, tests, epochs, goal = (1500, 300, 1, 0.6) if options.quick else (60_000, 10_000, 4, 0.90)
X, y = fashion_mnist.read(options.data, "train", images)

tn.seed(0)
model = nn.Sequential(
    nn.Conv2d(1, 16, 3, padding=1),
    nn.MaxPool2d(2),  # 16 × 14 × 14
    nn.ReLU(),
    nn.Conv2d(16, 32, 3, padding=1),
    nn.MaxPool2d(2),  # 32 × 7 × 7
    nn.ReLU(),
    nn.Flatten(),
    nn.MLP([32 * 7 * 7, 64, 10]),
).astype(np.float32)
optimizer = optim.Adam(model.parameters(), lr=0.002)
schedule = optim.CosineAnnealingLR(optimizer, T_max=epochs)
tn.fit(model, X, y, optimizer=optimizer, epochs=epochs, batch_size=64, scheduler=schedule)

# The test images are looked at once, after the last epoch.
accuracy = fashion_mnist.accuracy(model, *fashion_mnist.read(options.data, "t10k", tests))
print(f"test accuracy {accuracy:.4f}")
assert accuracy >= goal
