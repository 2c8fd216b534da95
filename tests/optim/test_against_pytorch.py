"""Trajectories of optimisers, schedules and clipping, beside PyTorch's in float64."""

import numpy as np
import pytest

from tests.optim.test_resuming import OPTIMIZERS, SCHEDULES
from tinygrad_nn import nn, optim

torch = pytest.importorskip("torch", reason="PyTorch is not installed")


def trajectory(library, name, options, schedule=None, clip=None):
    """Train a small network for 25 steps, and list its parameters after each."""
    layers, optimizers, tensor = library
    rng = np.random.default_rng(0)
    W, b, spare = (layers.Parameter(tensor(rng.normal(size=s))) for s in [(3, 2), (2,), ()])
    optimizer = getattr(optimizers, name)([W, b, spare], **{"lr": 0.05} | options)
    scheduler = schedule and getattr(optimizers.lr_scheduler, schedule[0])(optimizer, *schedule[1:])
    visited = []
    for step in range(25):
        optimizer.zero_grad()
        loss = ((tensor(rng.normal(size=(4, 3))) @ W + b).tanh() ** 2).sum()
        (loss + spare**2 if step % 3 == 1 else loss).backward()  # one gradient comes and goes
        norm = clip and getattr(layers.utils, clip[0])([W, b, spare], *clip[1:])
        optimizer.step()
        if scheduler:
            scheduler.step()
        visited.append([*W.reshape(-1).tolist(), *b.tolist(), spare.item(), float(norm or 0)])
    return visited


def agree(*arguments, **options):
    ours = trajectory((nn, optim, np.asarray), *arguments, **options)
    theirs = trajectory((torch.nn, torch.optim, torch.tensor), *arguments, **options)
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-11)


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS, ids=str)
def test_optimizers(name, options):
    agree(name, options)


@pytest.mark.parametrize("schedule", SCHEDULES, ids=str)
def test_schedules(schedule):
    agree("AdamW", {}, schedule=schedule)


@pytest.mark.parametrize(
    "clip",
    [
        ("clip_grad_norm_", 2.0),
        ("clip_grad_norm_", 3.0, 1),
        ("clip_grad_norm_", 0.5, float("inf")),
        ("clip_grad_value_", 0.3),
    ],
    ids=str,
)
def test_clipping(clip):
    agree("SGD", {"momentum": 0.5}, clip=clip)
