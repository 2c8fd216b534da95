"""Stopping and going on, by state dict, pickle or deep copy, equals never having stopped."""

import copy
import pickle

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import nn, optim

OPTIMIZERS = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "maximize": True}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "weight_decay": 0.01}),
    ("Adam", {}),
    ("Adam", {"betas": (0.5, 0.9), "eps": 1e-3, "weight_decay": 0.1, "amsgrad": True}),
    ("Adam", {"maximize": True, "weight_decay": 0.1}),
    ("AdamW", {}),
    ("AdamW", {"weight_decay": 0.3, "amsgrad": True, "maximize": True}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.8, "momentum": 0.5, "centered": True, "weight_decay": 0.1}),
    ("RMSprop", {"eps": 1e-2, "maximize": True}),
]
SCHEDULES = [("StepLR", 4, 0.5), ("CosineAnnealingLR", 25), ("CosineAnnealingLR", 7, 0.01)]


def build(name, options, schedule):
    model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 2))
    optimizer = getattr(optim, name)(model.parameters(), lr=0.05, **options)
    return model, optimizer, getattr(optim, schedule[0])(optimizer, *schedule[1:])


def train(run, steps):
    model, optimizer, scheduler = run
    for step in steps:
        X = np.random.default_rng(step).normal(size=(6, 3))
        nn.cross_entropy(model(X), np.arange(6) % 2).backward()
        optimizer.step()
        scheduler.step()
    return model.state_dict()


def by_file(run, fresh, path):
    tn.save({str(i): part.state_dict() for i, part in enumerate(run)}, path)
    for i, part in enumerate(fresh):
        part.load_state_dict(tn.load(path)[str(i)])
    return fresh


ROUTES = {
    "file": by_file,
    "pickle": lambda run, fresh, path: pickle.loads(pickle.dumps(run)),
    "deepcopy": lambda run, fresh, path: copy.deepcopy(run),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("case", range(len(OPTIMIZERS)))
def test_resuming(case, route, tmp_path):
    recipe = *OPTIMIZERS[case], SCHEDULES[case % len(SCHEDULES)]
    run = build(*recipe)
    halfway = train(run, range(5))
    resumed = ROUTES[route](run, build(*recipe), tmp_path / "run.safetensors")
    resumed[1].step()  # the last gradient was used before the stop, and must not count again
    found = train(resumed, range(5, 10))
    np.testing.assert_equal(run[0].state_dict(), halfway)
    np.testing.assert_equal(found, train(run, range(5, 10)))


def test_a_schedule_refuses_another_kinds_state():
    _, optimizer, scheduler = build("SGD", {}, SCHEDULES[0])
    with pytest.raises(ValueError, match="does not fit StepLR"):
        scheduler.load_state_dict(optim.CosineAnnealingLR(optimizer, 5).state_dict())
