"""From one neuron and one fruit to a hidden layer and a whole table, as matrix products."""

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn, optim

# A made-up table. The columns are colour (green to red), size and shape (long to round).
FRUITS = {
    "apple": [0.9, 0.5, 0.9],
    "banana": [0.4, 0.6, 0.1],
    "cherry": [1.0, 0.1, 1.0],
    "lemon": [0.4, 0.4, 0.6],
    "melon": [0.1, 1.0, 0.9],
}
X = np.array(list(FRUITS.values()))
x = X[0]

tn.seed(0)
neuron, network = nn.Neuron(3, activation=None), nn.TwoLayerNet(3, 4)
print(f"One neuron, one sample:  y = W'x        {neuron(x):.3f}")
print(f"One neuron, n samples:   Y = XW         {neuron(X).ravel():.3f}")
print(f"p neurons, one sample:   y = V'f(W'x)   {network(x):.3f}")
print(f"p neurons, n samples:    Y = f(XW)V     {network(X).ravel():.3f}")

# The one-sample forms are a row of the batch forms.
assert np.allclose(neuron(x), neuron(X)[0])
assert np.allclose(network(x), network(X)[0])

# With one output for each kind of fruit, the same network learns the table.
classifier = nn.TwoLayerNet(3, 4, outputs=len(FRUITS))
optimizer = optim.Adam(classifier.parameters(), lr=0.1)
for _ in range(300):
    nn.cross_entropy(classifier(X), np.arange(len(FRUITS))).backward()
    optimizer.step()

guesses = [list(FRUITS)[k] for k in classifier(X).argmax(axis=1)]
print("After training:", ", ".join(guesses))
assert guesses == list(FRUITS)
