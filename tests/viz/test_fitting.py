from itertools import combinations

import numpy as np
import pytest
from matplotlib.figure import Figure

import tinygrad_nn as tn
from tests.viz.svg import box, cards, groups, numbers, overlap, parsed, points, size, texts, words
from tests.viz.test_folding import chain, lstm, mlp_by_hand, rnn, tangle
from tinygrad_nn import nn


def classifier(sizes, samples):
    tn.seed(0)
    model, X = nn.MLP(sizes), np.random.default_rng(0).normal(size=(samples, sizes[0]))
    loss = nn.cross_entropy(model(X), np.arange(samples) % sizes[-1])
    loss.backward()
    return loss, model


def assert_fits(diagram):
    assert np.all(np.array(size(diagram)) <= (1920, 1080))
    boxes = map(box, groups(parsed(diagram), "node"))
    assert not any(overlap(*pair) for pair in combinations(boxes, 2))


@pytest.mark.parametrize(
    ("sizes", "samples"),
    [([3, 4, 2], 5), ([3, 4, 4, 2], 5), ([4, 8, 8, 3], 4), ([784, 128, 64, 32, 10], 32)],
)
def test_an_mlp_fits_a_slide_with_every_gradient(sizes, samples):
    loss, _ = classifier(sizes, samples)
    diagram = tn.draw(loss)
    assert_fits(diagram)
    parameters = groups(parsed(diagram), "parameter")
    assert [len(groups(card, "gradient")) for card in parameters] == [1] * 2 * len(sizes[1:])


@pytest.mark.parametrize(
    ("build", "n"),
    [(chain, 14), (rnn, 3), (rnn, 20), (lstm, 1), (mlp_by_hand, 4)]
    + [(lambda n: tangle(n, n), n) for n in (25, 35, 45, 54)],
)
def test_long_graphs_fit_a_slide(build, n):
    loss = build(n)
    loss.backward()
    assert_fits(tn.draw(loss))


def test_arrows_point_at_the_result_in_a_chain_that_turns():
    root = parsed(tn.draw(chain(14)))
    boxes = [box(*groups(root, f"card-{n}")) for n in range(29)]
    centres = np.reshape(boxes, (29, 2, 2)).mean(axis=1)
    for n in range(28):
        (edge,) = groups(root, f"edge-{n}-{n + 1}")
        distances = np.linalg.norm(centres[n : n + 2] - np.mean(points(edge[-1]), axis=0), axis=1)
        middle = np.linalg.norm(centres[n : n + 2] - np.mean(points(edge[0]), axis=0), axis=1)
        assert distances[1] < middle[1]


def test_a_chosen_detail_keeps_its_numbers_and_a_chosen_direction_never_turns():
    loss, model = classifier([4, 8, 8, 3], 4)
    found = groups(parsed(tn.draw(loss, detail="formulas", highlight="0.weight")), "parameter")
    (card,) = [each for each in found if "lit" in each.get("class")]
    assert "0.weight" in texts(card)
    assert numbers(card, "gradient") == pytest.approx(model[0].weight.grad.ravel(), abs=5e-4)
    lefts = [box(card)[0] for card in cards(tn.draw(chain(14), direction="LR")).values()]
    assert lefts == sorted(lefts)


def test_a_frame_that_is_left_out_is_mentioned():
    loss, _model = classifier([784, 128, 64, 32, 10], 32)
    assert "Not shown: the frame around the model" in words(tn.draw(loss))


def test_a_parameter_is_a_symbol_in_formulas_and_keeps_its_path():
    loss, model = classifier([3, 4, 2], 5)
    assert {"0.weight", "∂loss/∂bias₂"} <= set(texts(parsed(tn.draw(loss, detail="gradients"))))
    assert "0.weight" in words(tn.draw(loss, style="plain"))
    for source in (loss, model):
        ticks = tn.plot_gradient_flow(source, ax=Figure().subplots()).get_xticklabels()
        assert [tick.get_text() for tick in ticks] == ["0.weight", "2.weight"]
