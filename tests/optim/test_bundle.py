"""Updating small parameters as one vector gives what updating each alone gives."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tinygrad_nn import nn, optim


class Normalised(optim.Adam):
    def update(self, w, g, slots):
        return super().update(w, g / np.linalg.norm(g) + 0.1 * w, slots)


@pytest.mark.parametrize(
    "make",
    [
        lambda ps: optim.Adam(ps, 0.1, amsgrad=True),
        lambda ps: optim.SGD(ps, 0.1, momentum=0.9),
        lambda ps: optim.RMSprop(ps, momentum=0.5, centered=True),
        Normalised,
    ],
)
@pytest.mark.parametrize("skipped_step", [None, 4])
def test_together_equals_alone(make, skipped_step):
    rng = np.random.default_rng(0)
    ours = [nn.Parameter(rng.normal(size=shape)) for shape in [(2, 3), (), (3,)]]
    twins = copy.deepcopy(ours)
    together, alone = make(ours), [make([twin]) for twin in twins]
    for step in range(8):
        if step == 2:  # a copy's slots are no longer views of one vector
            ours, together = copy.deepcopy((ours, together))
        for parameters in (ours, twins):
            sum((p**2).sin().sum() for p in parameters[step == skipped_step :]).backward()
        for optimizer in (together, *alone):
            optimizer.step()
    for parameter, twin in zip(ours, twins, strict=True):
        assert_allclose(parameter.data, twin.data, rtol=1e-12)
