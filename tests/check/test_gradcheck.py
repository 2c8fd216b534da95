"""Functions of Tensors: models, higher orders, the faulty op, and what is left untouched."""

import random

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.check.faults import tally
from tinygrad_nn import Tensor, nn, optim
from tinygrad_nn.ops.logic import detach
from tinygrad_nn.ops.random import generator

rng = np.random.default_rng(0)
X, LABELS = rng.normal(size=(6, 4)), rng.integers(0, 3, 6)
bad_cube = tn.Op("cube", lambda x: x**3, lambda g, y, x: -g * 3 * x**2)


@pytest.fixture(autouse=True)
def seeded():
    tn.seed(0)


def check(*arguments, **options):
    return tn.gradcheck(*arguments, raise_on_failure=False, **options)


def said(report):
    return " ".join(str(report).split())


def network():
    return nn.Sequential(
        nn.Linear(4, 5), nn.BatchNorm1d(5), nn.ReLU(), nn.Dropout(0.3), nn.Linear(5, 3)
    )


def test_faults_injected_into_the_built_in_rules_are_caught():
    counts = tally(seed=0, share=0.4)
    assert counts["faulty: wrong"] == counts["faulty: op named"] > 100
    assert counts["unchanged: wrong"] == counts["faulty: correct"] == 0
    assert counts["unchanged: inconclusive"] + counts["faulty: inconclusive"] <= 3


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_a_model_with_dropout_and_batch_norm(dtype):
    model = network().astype(dtype)
    report = check(lambda: nn.cross_entropy(model(X), LABELS), params=model.parameters())
    assert report.verdict == "correct"
    assert "0.weight (4×5)" in said(report)
    assert {x.dtype for x in model.parameters()} == {np.dtype(dtype)}


@pytest.mark.parametrize(
    ("make", "shape"),
    [
        (lambda: nn.Sequential(nn.Conv2d(2, 3, 3), nn.ReLU(), nn.MaxPool2d(2)), (2, 2, 8, 8)),
        (lambda: nn.LSTMCell(3, 4), (2, 3)),
        (lambda: nn.LayerNorm(4), (3, 4)),
        (lambda: nn.MLP([30, 40, 40, 3]), (16, 30)),
    ],
)
def test_layers_by_their_inputs_and_parameters(make, shape):
    layer = make()
    assert check(layer, np.random.default_rng(1).normal(size=shape), params=layer)


def test_an_image_with_a_blank_background():
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.Tanh(), nn.MaxPool2d(2))
    image = np.random.default_rng(0).random((2, 1, 12, 12)) * (np.arange(12) > 7)
    report = check(lambda x: model(x).sum(), image)
    assert report.verdict == "correct"
    assert "on kinks were sampled" in said(report)


def test_a_large_model_is_covered_in_few_runs():
    model, runs = nn.MLP([784, 128, 10]), []
    x, y = rng.random((8, 784)), rng.integers(0, 10, 8)
    report = check(lambda: runs.append(1) or nn.cross_entropy(model(x), y), params=model)
    assert "covering 101,770 elements" in said(report)
    assert len(runs) < 500


@pytest.mark.parametrize(
    "form",
    [
        nn.Module.parameters,
        nn.Module.named_parameters,
        lambda m: m,
        lambda m: dict(m.named_parameters()),
        lambda m: iter(m.parameters()),
    ],
)
def test_the_faulty_op_is_named_with_its_lines(form):
    model = nn.TwoLayerNet(4, 3)

    def loss(x):
        hidden = bad_cube(tn.tanh(x @ model.W))
        return (hidden @ model.V).sum()

    report = check(loss, X, params=form(model))
    found = [(x.input, x.name, x.op, x.cause) for x in report.findings]
    assert found == [(0, "x", "cube", "sign"), (1, "W", "cube", "sign")]
    assert "hidden = bad_cube(tn.tanh(x @ model.W))" in said(report)
    assert "-g * 3 * x**2" in said(report)
    assert "Right: V." in said(report)


def test_each_argument_gets_its_own_faulty_op():
    half = tn.Op("half", np.square, lambda g, y, x: g * x)
    report = check(lambda a, b: bad_cube(a) + half(b), X, X + 1)
    assert [(x.op, x.cause) for x in report.findings] == [("cube", "sign"), ("half", "scale")]


def test_a_faulty_op_early_in_a_long_loop():
    def f(x):
        x = bad_cube(x)
        for _ in range(600):
            x = x + 0.001
        return x

    assert check(f, 0.7).findings[0].op == "cube"


def test_a_rule_of_the_wrong_shape():
    product = tn.Op("product", np.matmul, lambda g, y, a, b: b @ g.T, lambda g, y, a, b: a.T @ g)
    (finding,) = check(lambda a, b: product(a, b).sum(), X, X.T[:, :3]).findings
    assert (finding.name, finding.op, finding.cause) == ("a", "product", "transpose")


def test_a_path_that_was_cut():
    (finding,) = check(lambda x: x * x.detach(), X).findings
    assert (finding.cause, finding.op) == ("detached", "detach")
    product = tn.Op("product", np.multiply, lambda g, y, a, b: g * b, None)
    assert "a rule of None" in said(check(lambda x: product(x, x), X))
    report = check(lambda x: nn.Dropout(0.5)(x) * x.numpy(), X)
    assert (report.verdict, report.findings[0].op) == ("wrong", None)
    assert ".numpy()" in said(report)


def test_kinks_that_meet_are_accepted_unless_they_cancel():
    def f(x):
        return 2 * tn.relu(x) + tn.relu(-x) * -1

    assert "every op is right where these kinks meet" in said(check(f, 0.0))
    assert check(lambda x: tn.relu(x) - tn.relu(-x), 0.0).verdict == "wrong"  # this is just x


def test_higher_orders():
    assert "order 3" in said(check(lambda x, w: tn.softmax(x @ w), X[:2], X.T[:, :2], order=3))
    assert check(tn.relu, X, order=2)
    assert check(lambda x: tn.grad(lambda y: tn.sin(y * y).sum())(x), X[0], order=2)


@pytest.mark.parametrize("rule", [lambda g, y, x: g * detach(y), lambda g, y, x: detach(g) * y])
def test_a_rule_that_is_right_to_first_order_only(rule):
    exp = tn.Op("my_exp", np.exp, rule)
    assert check(lambda x: exp(x).sum(), X)
    report = check(lambda x: exp(x).sum(), X, order=2)
    assert (report.verdict, report.findings[0].op) == ("wrong", "my_exp")
    assert "at order 2" in said(report)


def test_trees_constants_and_several_outputs():
    def f(layer, x, ids, mask):
        assert (ids.dtype.kind, mask.requires_grad) == ("i", False)
        return {"y": x[ids] @ layer["W"] * mask, "rest": [layer["b"][0] ** 2, ids]}

    layer = {"W": Tensor(X.T, True), "b": [0.5]}
    report = check(f, layer, X, Tensor([0, 0, 2]), Tensor(np.ones(6)))
    assert "layer['W'] (4×6), layer['b'][0] (scalar) and x (6×4)" in said(report)
    assert report.verdict == "correct"


def test_a_tensor_is_checked_if_none_requires_a_gradient():
    assert check(bad_cube, Tensor(X)).verdict == "wrong"


def test_under_no_grad():
    with tn.no_grad():
        assert [check(f, X).verdict for f in (tn.tanh, bad_cube)] == ["correct", "wrong"]
        assert not (Tensor(1.0, True) * 2).requires_grad


def test_one_side_of_a_relu():
    assert "only one side of relu" in check(lambda x: tn.relu(x * x), X).blind_spots[0]
    assert check(tn.relu, X).blind_spots == []


def test_checks_that_would_prove_nothing():
    model, other = nn.Linear(4, 1), nn.Linear(4, 1)
    loss = model(X).sum()
    assert "beforehand" in check(lambda: loss, params=model).reason
    assert "none of the parameters" in check(lambda: model(X), params=other).reason
    assert "nothing to check" in check(lambda: model(X)).reason
    assert "random" in check(lambda x: x * np.random.random(), X).reason  # noqa: NPY002


@pytest.mark.parametrize("crash_at", [1, 2, 9, None])
def test_training_goes_on_as_if_nothing_had_happened(crash_at):
    def train(interrupt):
        tn.seed(0), np.random.seed(0), random.seed(0)  # noqa: NPY002
        model, x, runs = network().astype(np.float32), Tensor(X, True), []
        step = optim.Adam(model.parameters())
        held = model.parameters()[0].data
        pending = nn.cross_entropy(model(x), LABELS)
        nn.cross_entropy(model(x), LABELS).backward()

        def loss(x):
            runs.append((np.random.random(), random.random()))  # noqa: NPY002
            y = nn.cross_entropy(model(x), LABELS)
            y.backward()
            if len(runs) == crash_at:
                raise KeyError
            return y

        if interrupt and crash_at:
            with pytest.raises(KeyError):
                check(loss, x, params=model.parameters())
        elif interrupt:
            assert check(loss, x, params=model.parameters())
        pending.backward()
        gradients = [each.grad.copy() for each in (x, *model.parameters())]
        step.step()
        draws = generator().random(), np.random.random(), random.random()  # noqa: NPY002
        return [*gradients, *model.state_dict().values(), held, x.data, np.array(draws)]

    for found, expected in zip(train(True), train(False), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


def test_statistics_are_kept_however_the_layer_is_reached():
    layers, direct = {"norm": nn.BatchNorm1d(4)}, nn.BatchNorm1d(4)
    assert check(lambda x: layers["norm"](x) + direct.forward(x), X)
    assert not layers["norm"].running_mean.numpy().any()
    assert not direct.running_mean.numpy().any()


def test_a_numpy_layer_keeps_its_statistics_and_inputs():
    class Centre:
        def __init__(self):
            self.total, self.batches = np.zeros(4), 0

        def forward(self, x):
            self.total += x.sum(0)
            self.batches += 1
            x -= x.mean(0)
            return x

    layer, x = Centre(), X.copy()
    assert tn.check_backward(layer.forward, lambda g, x: g - g.mean(0), x)
    assert (layer.batches, layer.total.any(), (x == X).all()) == (0, False, True)


@pytest.mark.parametrize(
    ("error", "words", "f", "options"),
    [
        (TypeError, "needs a function", Tensor(1.0), {}),
        (ValueError, "order", tn.exp, {"order": 0}),
        (TypeError, "params takes Tensors", tn.exp, {"params": [X]}),
        (ValueError, "leaves", tn.exp, {"params": [Tensor(1.0, True) * 2]}),
        (ValueError, "matmul", lambda x: x @ x, {}),
    ],
)
def test_misuse_is_named(error, words, f, options):
    with pytest.raises(error, match=words):
        check(f, X, **options)
