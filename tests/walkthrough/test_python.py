import ast
import inspect

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.ops.samples import SAMPLES
from tinygrad_nn import Tensor, nn

rng = np.random.default_rng(0)


def load(loss):
    source = tn.explain(loss).to_python()
    imports = [x for x in ast.walk(ast.parse(source)) if isinstance(x, ast.Import | ast.ImportFrom)]
    modules = {getattr(x, "module", x.names[0].name).partition(".")[0] for x in imports}
    assert modules <= {"numpy", "math", "itertools", "typing", "operator", "functools"}
    namespace = {}
    exec(source, namespace)
    return namespace["gradients"]


def test_it_reads_like_code_written_by_hand(net):
    source = tn.explain(net.L).to_python()
    for line in ("Z = X @ W + b", "dV = H.T @ dY", "dZ = dH * H * (1 - H)", "dW = X.T @ dZ"):
        assert f"\n    {line}\n" in source
    found = load(net.L)(W=net.W.data, b=net.b.data, V=net.V.data)  # the data may be left out
    assert found.keys() == {"W", "b", "V"}
    for name, gradient in found.items():
        np.testing.assert_allclose(gradient, net.by_hand[name])


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.name)
def test_every_op_on_new_values(sample):
    def run(arrays):
        xs = {f"x{i}": Tensor(x, x.dtype.kind == "f", f"x{i}") for i, x in enumerate(arrays)}
        out = sample.function(*xs.values())
        return xs, (out * np.cos(np.arange(out.size)).reshape(out.shape)).sum()

    gradients = load(run(sample.inputs)[1])
    new = [x * rng.uniform(0.85, 1, x.shape) if x.dtype.kind == "f" else x for x in sample.inputs]
    xs, loss = run([*map(np.asarray, new)])
    loss.backward()
    found = gradients(**{name: x.data for name, x in xs.items()})
    assert found.keys() == {name for name, x in xs.items() if x.grad is not None}
    for name, gradient in found.items():
        assert np.shape(gradient) == xs[name].shape
        np.testing.assert_allclose(gradient, xs[name].grad, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_model_whose_names_are_not_identifiers(dtype):
    layers = nn.Conv2d(1, 2, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Dropout(0.5)
    model = nn.Sequential(*layers, nn.Linear(72, 3)).astype(dtype)
    X, y = Tensor(rng.normal(size=(4, 1, 14, 14)), dtype=dtype), Tensor([0, 1, 2, 0])
    loss = nn.cross_entropy(model(X), y)
    loss.backward()
    parameters = dict(model.named_parameters())
    found = load(loss)(X=X.data, y=y.data, **{name: x.data for name, x in parameters.items()})
    for name, parameter in parameters.items():
        assert found[name].dtype == dtype
        np.testing.assert_allclose(found[name], parameter.grad, atol=1e-5)


@pytest.mark.parametrize(
    "name", ["np", "given", "lambda", "leaves", "dx", 'a\'\n"""\\', "权重", "ﬁ", "float", "P"]
)
def test_any_name_stays_a_name(name):
    a, x = Tensor(2.0, True, name), Tensor(3.0, True)
    assert load(a * x**2)(**{name: 5, "x": 1}) == {name: 1, "x": 10}


def test_an_unselected_element_gives_zero_on_new_values_too():
    x = Tensor([1.0, 4.0], requires_grad=True)
    gradients = load(np.where(x > 0, x * x.sqrt(), 0).sum())
    assert gradients(x=[-1, 4])["x"].tolist() == [0, 3]


def test_new_values_that_the_code_was_not_written_for_are_refused():
    x = Tensor([1.0, -1.0, 2.0], requires_grad=True)
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        load(x.mean())(x=[1, 2])
    with pytest.raises(TypeError, match="no input called"):
        load((x * Tensor(2.0, name="the rate")).sum())(x=x.data, rate=3)
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        load(x[x > 0].mean())(x=[1, -2, -3])


def test_a_leaf_whose_name_is_used_again_is_still_passed_by_it():
    h = Tensor(2.0, requires_grad=True)
    for _ in range(2):
        h = h * h
    assert load(h)(h=3) == {"h": 4 * 3**3}


def test_a_users_op():
    x = Tensor(2.0, requires_grad=True)
    cube = tn.Op("cube", lambda x: x**3, lambda g, y, x: g * 3 * y / x)
    assert load(cube(x))(x=4) == {"x": 48}


def test_a_rule_that_writes_into_its_gradient():
    def rule(g, y, x):
        g[np.asarray(x) < 0] = 0
        return g

    x = Tensor([-1.0, 2.0], requires_grad=True)
    y = tn.Op("rectify", lambda x: np.maximum(x, 0), rule)(x) + x
    assert load((y**2).sum())(x=[3, -4])["x"].tolist() == [24, -8]


def test_a_rule_that_cannot_be_traced_is_copied():
    def rule(g, y, x):
        return g * 2 * x if x > 0 else -g

    x = Tensor(2.0, requires_grad=True)
    gradients = load(3 * tn.Op("bent", lambda x: np.where(x > 0, x**2, -x), rule)(x))
    assert [gradients(x=4)["x"], gradients(x=-4)["x"]] == [24, -3]


@pytest.mark.parametrize(
    "loss",
    [
        lambda W, X: (W * (W.detach() ** 2).mean()).sum(),
        lambda W, X: W.sum() / (W > 0).sum(),
        lambda W, X: (W @ X / X.std()).tanh().sum(),
    ],
)
def test_a_result_is_computed_afresh_or_asked_for_but_never_stale(loss):
    def tensors(n):
        return Tensor(rng.normal(size=(n, n)), True, "W"), Tensor(rng.normal(size=(n, n)), name="X")

    def on_new_values(n):
        gradients, (W, X) = load(loss(*tensors(n))), tensors(n)
        loss(W, X).backward()
        data = {"X": X.data} if "X" in inspect.signature(gradients).parameters else {}
        return gradients(W=W.data, **data)["W"], W.grad

    np.testing.assert_allclose(*on_new_values(4))
    with pytest.raises(TypeError, match="missing 1 required"):
        on_new_values(100)  # at this size the graph keeps no history for such a result


def test_a_mask_on_data_must_select_as_many():
    w, x = Tensor(2.0, requires_grad=True), Tensor([1.0, -1.0, 2.0])
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        load(w * x[x > 0].mean())(w=2, x=[1, 2, 3])


def test_a_large_dropout_mask_is_kept():
    W = Tensor(rng.normal(size=(61, 99)), requires_grad=True)
    loss = (nn.Dropout(0.3)(W) ** 2).sum()
    loss.backward()
    np.testing.assert_allclose(load(loss)(W=2 * W.data)["W"], 2 * W.grad)
