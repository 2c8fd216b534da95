"""Graphs outlive backward, do not pile up, and are freed without recursion or the collector."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn, optim


@pytest.fixture(autouse=True)
def no_collector():
    gc.disable()
    yield
    gc.enable()


def megabytes_kept(run):
    tracemalloc.start()
    kept = run()
    size, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del kept
    return size / 1e6


def test_a_deep_graph_is_differentiated_and_freed():
    x = Tensor(0.0, requires_grad=True)
    y = x + 1
    first = weakref.ref(y._node)
    for _ in range(100_000):
        y = y + 1
    y.backward()
    assert x.grad == 1
    del y
    assert first() is None


def test_a_deep_chain_of_views():
    x = Tensor(np.ones((2, 2)), requires_grad=True)
    base = view = x * 1
    for _ in range(20_000):
        view = view.T
    view[0, 1] = 5
    assert base.data[0, 1] == 5


X = np.ones((500, 100))  # 0.4 MB, copied into each step's graph
KEEPERS = {
    "the loss": lambda kept, loss, part: kept.append(loss),
    "a term of the loss": lambda kept, loss, part: kept.append(part),
    "a running total": lambda kept, loss, part: kept.append(
        kept.pop() + loss * 2 if kept else loss
    ),
    "a detached loss": lambda kept, loss, part: kept.append(loss.detach()),
}


@pytest.mark.parametrize("keep", KEEPERS.values(), ids=KEEPERS)
@pytest.mark.parametrize("update", ["optimiser", "data", "new tensor"])
def test_kept_losses_keep_no_large_arrays(keep, update):
    def train():
        W, kept = nn.Parameter(np.ones((100, 1))), []
        optimizer = optim.SGD([W], lr=1e-3)
        for _ in range(150):
            part = (X @ W).mean()
            loss = part + (W * W).sum()
            loss.backward()
            if update == "optimiser":
                optimizer.step()
            elif update == "data":
                W.data[:] -= 1e-3 * W.grad
            else:
                W = nn.Parameter(W.data - 1e-3 * W.grad)
            keep(kept, loss, part)
        return kept

    assert megabytes_kept(train) < 5


@pytest.mark.parametrize("recording", [True, False])
def test_a_long_computation_without_gradients_keeps_no_history(recording):
    def simulate():
        state = Tensor(X, requires_grad=not recording)
        for _ in range(100):
            state = (state * 1.01) if recording else tn.no_grad()(lambda s: s * 1.01)(state)
        return state

    assert megabytes_kept(simulate) < 2


def test_losses_kept_without_backward():
    def evaluate():
        W, kept = nn.Parameter(np.ones((100, 1))), []
        for _ in range(100):
            with tn.no_grad():
                kept.append((X[:300] @ W).mean())
            kept.append((X[:300] @ W).mean())
            W.data -= tn.gradients(kept[-1], [W])[0].data
        return kept

    assert megabytes_kept(evaluate) < 2


def test_a_released_graph_says_so_and_keeps_its_values():
    w = nn.Parameter(3.0)
    h = w * w
    old = h + 1
    old.backward()
    w.data -= 1
    assert tn.gradients(old, [h])[0].item() == 1  # still whole after the step
    (w * w).backward()
    with pytest.raises(RuntimeError, match="released"):
        old.backward()
    assert (old.data, h.data, w.grad) == (10, 9, 4)


def test_training_one_model_leaves_the_graph_of_another():
    a, b = nn.Parameter(3.0), nn.Parameter(1.0)
    loss = a * a
    loss.backward()
    a.data -= 1
    for _ in range(20):
        (b * b).backward()
        b.data /= 2
    assert tn.gradients(loss, [a])[0].item() == 6


def test_a_subgraph_of_unchanged_parameters_survives():
    """As in a GAN: the generator's output is used again after the critic's step."""
    generator, critic = nn.Parameter(2.0), nn.Parameter(3.0)
    fake = generator * generator
    for _ in range(3):
        (critic * fake).backward()
        critic.data += 1
        (critic * critic).backward()
    generator.grad = None
    (critic * fake).backward()
    assert generator.grad == 6 * 4


def test_a_model_and_its_graph_form_no_cycle():
    model = nn.MLP([2, 2, 1])
    model.last_output = model(np.ones(2))
    model.last_output.backward()
    watched = [weakref.ref(model), weakref.ref(model.last_output._node)]
    del model
    assert [ref() for ref in watched] == [None, None]
