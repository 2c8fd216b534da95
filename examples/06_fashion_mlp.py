"""Reproduce a published result: an MLP with 100 ReLU units scores 0.871 on Fashion-MNIST.

The figure is from table 3 of Xiao, Rasul and Vollgraf (2017).
"""

import numpy as np
from support import fashion_mnist

import tinygrad_nn as tn
from tinygrad_nn import nn, optim

options = fashion_mnist.options(__doc__)
images, tests, epochs, goal = (3000, 500, 3, 0.7) if options.quick else (60_000, 10_000, 10, 0.871)
X, y = fashion_mnist.read(options.data, "train", images)

tn.seed(0)
model = nn.Sequential(nn.Flatten(), nn.MLP([784, 100, 10])).astype(np.float32)
optimizer = optim.Adam(model.parameters(), lr=0.003)
schedule = optim.CosineAnnealingLR(optimizer, T_max=epochs)
tn.fit(model, X, y, optimizer=optimizer, epochs=epochs, batch_size=128, scheduler=schedule)

# The test images are looked at once, after the last epoch.
accuracy = fashion_mnist.accuracy(model, *fashion_mnist.read(options.data, "t10k", tests))
print(f"test accuracy {accuracy:.4f}")
assert accuracy >= goal
