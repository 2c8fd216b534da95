import random
import warnings

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.viz.svg import cards, groups, numbers, parsed, texts, words
from tinygrad_nn import Tensor, nn
from tinygrad_nn.graph.outline import outline
from tinygrad_nn.graph.snapshot import snapshot


def weights(*shape):
    return Tensor(np.full(shape, 0.1), requires_grad=True)


def rnn(steps):
    W, U, b = weights(3, 4), weights(4, 4), weights(4)
    h = np.zeros((2, 4))
    for x in np.ones((steps, 2, 3)):
        h = tn.tanh(x @ W + h @ U + b)
    return h.sum()


def rnn_with_a_loss_at_each_step(steps):
    W, U, X = weights(3, 4), weights(4, 4), Tensor(np.ones((steps, 3)))
    h, losses = Tensor(np.zeros(4)), []
    for t in range(steps):
        h = (X[t] @ W + h @ U).tanh()
        losses.append(((h - t) ** 2).mean())
    return np.stack(losses).mean()


def lstm(steps):
    cell, state = nn.LSTMCell(3, 4), None
    for x in np.ones((steps, 2, 3)):
        state = cell(x, state)
    return state[0].sum()


def chain(steps):
    y = weights()
    for _ in range(steps):
        y = y * 0.999 + 0.001
    return y


def mlp(layers):
    return nn.MLP([4, *range(5, 5 + layers), 3])(np.ones((2, 4))).sum()


def mlp_by_hand(layers):
    h = np.ones(4)
    for W, b in [(weights(4, 4), weights(4)) for _ in range(layers)]:
        h = (h @ W + b).relu()
    return h.sum()


def unrolled(lines):
    namespace = {"h": weights(2), "tn": tn}
    exec("h = tn.sin(h) * h\n" * lines, namespace)
    return namespace["h"].sum()


def nested(outer):
    y = weights()
    for i in range(outer):
        for _ in range(20 + i):
            y = y.sin()
        y = y + 1
    return y


def tangle(seed, ops):
    rng, nodes = random.Random(seed), [weights(2) for _ in range(1 + ops // 20)]
    for _ in range(ops):
        op = rng.choice([tn.add, tn.subtract, tn.maximum, tn.tanh, tn.sin, tn.sigmoid])
        nodes.append(op(*[nodes[-1], rng.choice(nodes)][: len(op.rules)]))
    return nodes[-1].sum()


@pytest.mark.parametrize(
    ("build", "n"),
    [
        (rnn, 20),
        (rnn, 7),
        (rnn_with_a_loss_at_each_step, 20),
        (lstm, 20),
        (chain, 3000),
        (mlp, 30),
        (mlp_by_hand, 30),
        (unrolled, 40),
        (nested, 10),
    ],
)
def test_repeats_fold_into_a_block_marked_with_their_count(build, n):
    loss = build(n)
    loss.backward()
    diagram = tn.draw(loss)
    root = parsed(diagram)
    assert len(groups(root, "node")) <= 25
    assert any(texts(frame) == [f"×{n:,}"] for frame in groups(root, "cluster"))
    assert "folded into" in words(diagram)


def test_a_folded_loop_shows_its_last_pass_and_the_whole_gradient():
    x = Tensor(2.0, requires_grad=True)
    y = x
    for _ in range(100):
        y = y * 1.01
    y.backward()
    found = cards(tn.draw(y))
    assert numbers(found["y"], "value") == pytest.approx([2 * 1.01**100], rel=1e-3)
    assert numbers(found["x"], "gradient") == pytest.approx([1.01**100], rel=1e-3)


def test_small_graphs_are_never_folded():
    diagram = tn.draw(chain(14))
    assert len(cards(diagram)) == 29
    assert "folded" not in words(diagram)


def test_folding_can_be_switched_off_up_to_a_limit():
    assert len(cards(tn.draw(chain(40), fold=False))) == 81
    with pytest.raises(ValueError, match="2,001 nodes"):
        tn.draw(chain(1000), fold=False)


def test_depth_opens_modules():
    model = nn.Sequential(nn.MLP([3, 4, 4]), nn.Linear(4, 1))
    out = model(np.ones(3))

    def frames(depth):
        return sorted(texts(g)[0] for g in groups(parsed(tn.draw(out, depth=depth)), "cluster"))

    assert frames(0) == []
    assert frames(1) == ["Sequential"]
    assert frames(2) == ["0: MLP", "1: Linear", "Sequential"]
    assert len(frames(None)) == 5
    closed = words(tn.draw(out, depth=0))
    assert all(name in closed for name, _ in model.named_parameters())


def test_a_nan_inside_a_folded_loop_still_stands_out():
    y = Tensor(30.5, requires_grad=True)
    with warnings.catch_warnings(action="ignore"):
        for _ in range(100):
            root = y.sqrt()
            y = root * root - 1
    assert "NaN starts at root₃₂" in words(tn.draw(y))


def test_a_graph_with_no_repeats_is_summarised():
    diagram = tn.draw(tangle(0, 3000))
    assert len(groups(parsed(diagram), "node")) <= 25
    assert "more ops" in words(diagram)


def test_a_wide_stack_of_leaves_is_one_card():
    assert "×500" in words(tn.draw(np.stack([weights(2) for _ in range(500)])))


@pytest.mark.parametrize("seed", range(24))
def test_an_outline_loses_no_tensor_and_no_edge_and_invents_none(seed):
    builders = [rnn, lstm, mlp, nested, *[lambda n: tangle(seed, n * n)] * 2]
    graph = snapshot([builders[seed % 6](2 + seed)], gradients=False)
    found = outline(graph)
    tensors = [entry.index for entry in graph.entries if entry.role != "number"]
    assert sorted(entry.index for block in found.blocks for entry in block.entries) == tensors
    edges = {
        (found.block_of[x.index], found.block_of[entry.index])
        for entry in graph.entries
        for x in entry.inputs
        if x.role != "number"
    }
    assert {(a, b) for a, b in edges if a != b} <= set(found.links) <= edges
    assert len(found.blocks) <= 60
