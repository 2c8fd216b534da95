"""Three ways to measure how wrong a prediction is."""

import math

from tinygrad_nn import nn

five = [0.1, 0.2, 0.25, 0.4, 0.05]
print(f"Class 3 as a target: {nn.one_hot(3, 5):.0f}\n")

rows = [
    ("absolute error of 0.8 against 1", nn.absolute_error(0.8, 1), 0.2),
    ("squared error of 0.8 against 1", nn.squared_error(0.8, 1), 0.02),
    ("absolute error against class 3", nn.absolute_error(five, 3), 1.2),
    ("squared error against class 3", nn.squared_error(five, 3), 0.2375),
    # Cross-entropy is -ln 0.4. Minimised without the minus sign, it would drive 0.4 to 0.
    (
        "cross-entropy against class 3",
        nn.cross_entropy(five, 3, from_logits=False),
        0.916290731874155,
    ),
]
for description, loss, expected in rows:
    print(f"{description:33}{loss:.6f}")
    assert math.isclose(loss.item(), expected)
