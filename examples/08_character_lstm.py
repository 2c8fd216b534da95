"""A language model predicts the next character. An LSTM does it from all that came before.

It learns the Zen of Python, which comes with Python. So short a text is learned by heart.
"""

import codecs
import contextlib
import sys

import numpy as np

import tinygrad_nn as tn
from tinygrad_nn import nn, optim

with contextlib.redirect_stdout(None):  # importing it prints the text
    import this

text = codecs.decode(this.s, "rot13")
alphabet = sorted(set(text))
ids = np.array([alphabet.index(character) for character in text])

# Each sample is 16 characters, and its targets are the same, one place later.
windows = np.lib.stride_tricks.sliding_window_view(ids, 17)
X, y = windows[:, :-1], windows[:, 1:]


class LanguageModel(nn.Module):
    def __init__(self, characters, width):
        self.embedding = nn.Embedding(characters, 16)
        self.cell = nn.LSTMCell(16, width)
        self.head = nn.Linear(width, characters)

    def forward(self, ids):
        state, outputs = None, []
        for t in range(ids.shape[1]):
            state = self.cell(self.embedding(ids[:, t]), state)
            outputs.append(state[0])
        return self.head(tn.stack(outputs, axis=1))


tn.seed(0)
model = LanguageModel(len(alphabet), 64).astype(np.float32)
optimizer = optim.Adam(model.parameters(), lr=0.02)
epochs = 5 if "--quick" in sys.argv else 30
history = tn.fit(model, X, y, optimizer=optimizer, epochs=epochs, batch_size=60, max_grad_norm=1.0)

written = [alphabet.index(character) for character in "Beautiful"]
with tn.no_grad():
    for _ in range(120):
        written.append(model(np.array([written[-16:]]))[0, -1].argmax().item())
print("".join(alphabet[i] for i in written))

# Counting pairs gives the best possible model that sees only one character.
pairs = np.zeros((len(alphabet), len(alphabet)))
np.add.at(pairs, (ids[:-1], ids[1:]), 1)
floor = -np.log(pairs[ids[:-1], ids[1:]] / pairs.sum(axis=1)[ids[:-1]]).mean()
print(f"\nloss {history.loss[-1]:.2f}; with no memory, at best {floor:.2f}")
assert history.loss[-1] < floor
