"""No false alarm on hard right gradients, and no false pass once they are spoilt."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.check.zoo import ZOO


def negate(gradient):
    return -gradient


def stretch(gradient):
    return 1.005 * gradient


def drop_the_largest(gradient):
    return np.where(abs(gradient) == abs(gradient).max(), 0, gradient)


def spoilt(backward, spoil):
    def wrong(*arguments):
        result = backward(*arguments)
        first, *others = result if isinstance(result, tuple) else [result]
        return spoil(np.asarray(first, float)), *others

    return wrong


@pytest.mark.parametrize("name", ZOO)
def test_right_gradient_passes(name):
    assert tn.check_backward(*ZOO[name](np.random.default_rng(0))).verdict == "correct"


@pytest.mark.parametrize("spoil", [negate, stretch, drop_the_largest])
@pytest.mark.parametrize("name", ZOO)
def test_spoilt_gradient_fails(name, spoil):
    forward, backward, *inputs = ZOO[name](np.random.default_rng(1))
    report = tn.check_backward(forward, spoilt(backward, spoil), *inputs, raise_on_failure=False)
    assert report.verdict == "wrong"
    assert [finding.input for finding in report.findings] == [0]
