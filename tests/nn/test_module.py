"""Finding, saving and loading parameters."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn


class Nested(nn.Module):
    def __init__(self):
        self.shared = nn.Linear(2, 2, bias=False)
        self.blocks = [self.shared, {"gain": nn.Parameter(1.0)}]
        self.plain = Tensor(1.0, requires_grad=True)
        self.count, self.constant, self.itself = nn.Buffer(0), Tensor(1.0), self


def test_parameters_are_found_everywhere_and_once():
    model = Nested()
    model.cached = model.shared(np.ones(2))
    names = ["shared.weight", "blocks.1.gain", "plain"]
    assert [name for name, _ in model.named_parameters()] == names
    assert list(model.state_dict()) == [*names, "count"]


def test_modes_reach_inner_modules():
    model = Nested().eval()
    assert not model.shared.training
    assert model.train().shared.training


def test_a_state_dict_is_a_copy_that_loads():
    source, target = Nested(), Nested()
    state = source.state_dict()
    target.load_state_dict(state)
    state["shared.weight"][:] = 0
    assert source.shared.weight.data.all()
    assert_array_equal(target.shared.weight.data, source.shared.weight.data)


@pytest.mark.parametrize(
    "change", [{"plain": np.ones(2)}, {"stranger": 1.0}, {"plain": "text"}], ids=str
)
def test_a_state_that_does_not_fit_changes_nothing(change):
    model = Nested()
    before = model.shared.weight.numpy()
    with pytest.raises((ValueError, TypeError), match=r"plain|stranger|text"):
        model.load_state_dict(Nested().state_dict() | change)
    assert_array_equal(model.shared.weight.data, before)


def test_a_parameter_cannot_be_dropped_by_assignment():
    layer = nn.Linear(2, 2)
    for value in (np.ones((2, 2)), layer.weight - 1):
        with pytest.raises(TypeError, match=r"weight\.data"):
            layer.weight = value
    with tn.no_grad():
        layer.weight -= 1
    assert len(layer.parameters()) == 2


def test_a_model_with_an_op_as_activation_pickles():
    model = nn.TwoLayerNet(2, 2, activation=tn.tanh)
    assert_array_equal(pickle.loads(pickle.dumps(model))([1, 2]).data, model([1, 2]).data)
