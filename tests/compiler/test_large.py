"""What is done only for large arrays: deferring them in a trace, and saving memory in NumPy."""

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.comparing import both_backends, compare, state_of
from tests.compiler.test_training import OPTIMIZERS, X, Y, training
from tests.ops.samples import SAMPLES
from tinygrad_nn import nn
from tinygrad_nn.compiler import blas
from tinygrad_nn.tracing import recording, stand_in
from tinygrad_nn.tracing.program import example_of
from tinygrad_nn.tracing.recording import COSTLY, Recording, evaluate
from tinygrad_nn.tracing.sketching import sketch

rng = np.random.default_rng(0)
pytestmark = pytest.mark.usefixtures("interpreted")


def wide():
    return nn.MLP([4, 700, 3])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_sketch_has_the_type_and_shape_of_the_real_result(dtype):
    sketched = set()
    for sample in SAMPLES:
        program = Recording()
        inputs = [x.astype(dtype) if x.dtype.kind == "f" else x for x in sample.inputs]
        tensors = [tn.Tensor(stand_in.StandIn.input(program, x), x.dtype == dtype) for x in inputs]
        sample.function(*tensors).sum().backward()
        for result, op, operands, settings in program.instructions:
            if (found := sketch(op, [*map(example_of, operands)], settings)) is not None:
                facts = [(type(x), np.shape(x), np.result_type(x)) for x in (found, result.example)]
                assert facts[0] == facts[1], (sample.name, op)
                sketched.add(op.name)
    assert {"matmul", "add", "exp", "sum", "max", "transpose", "gate", "all_finite"} <= sketched


@pytest.mark.parametrize("sizes", [(300, 300, 300), (20_000, 4, 8)])
def test_tracing_a_training_step_computes_nothing_large(sizes, monkeypatch):
    rows, features, hidden = sizes
    x, y, computed = rng.normal(size=(rows, features)), rng.integers(3, size=rows), []

    def spy(op, values, settings):
        computed.extend(op.name for value in values if np.size(value) >= COSTLY)
        return evaluate(op, values, settings)

    for module in (recording, stand_in):
        monkeypatch.setattr(module, "evaluate", spy)

    def scenario(jit):
        model, optimizer, step = training(lambda: nn.MLP([features, hidden, 3]))
        step = jit(lambda x, y, step=step: step(x, y).item())
        yield step(x, y), step(x, y), state_of(model, optimizer)

    assert compare(scenario).traces == 1
    assert set(computed) <= {"transpose"}


@both_backends
@pytest.mark.parametrize("looks_at_it", [False, True])
def test_a_wrong_guess_of_finiteness_costs_one_more_trace(looks_at_it, backend):
    x = np.linspace(0, 4, COSTLY)

    def slope(x):
        gradient = tn.grad(lambda x: np.where(x < 1, 3 * x, np.sqrt(x - 1)).sum())(x)
        return -gradient if looks_at_it and gradient[0] != 3 else gradient

    compiled = tn.jit(slope, backend)
    for _ in range(3):
        np.testing.assert_allclose(compiled(x), np.where(x < 1, 3, 0.5 / np.sqrt(abs(x - 1))))
    assert compiled.traces == 2


def test_a_branch_sees_the_true_value_of_deferred_work():
    def scenario(jit):
        f = jit(lambda x: x.T * 2 if np.exp(x).max(0).sum() > 300 else x.T * 3)
        yield [f(np.full((300, 300), sign)) for sign in (1.0, -1.0, 1.0)]

    assert compare(scenario).traces == 2


def test_a_write_through_a_deferred_view_reaches_its_base():
    def scenario(jit):
        @jit
        def f(x):
            y = x + 1
            view = y.T
            view *= 2
            return y

        yield f(rng.normal(size=(300, 1)) * np.zeros(300))

    compare(scenario)


def test_an_error_in_deferrable_work_is_numpys_own():
    with pytest.raises(ValueError, match=r"not aligned|mismatch"):
        tn.jit(lambda x: x @ x)(np.ones((300, 400)))
    with pytest.raises(ValueError, match="negative integer powers"):
        tn.jit(lambda x: (2**x, x)[1])(np.arange(COSTLY)[::-1] - 1)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_small_parameters_are_updated_as_one_vector(name):
    def scenario(jit):
        model, optimizer, step = training(wide, OPTIMIZERS[name])
        step = jit(step)
        for n in (20, 20, 7, 20, 7, 7):
            yield step(X[:n], Y[:n]), state_of(model, optimizer)

    assert ("PARAMETERS.split(" in compare(scenario).source) == (name not in ("sgd", "a user's"))


def test_slots_are_as_they_were_when_a_check_after_the_update_fails():
    def scenario(jit):
        model, optimizer, step = training(wide)
        table = np.arange(3.0)
        branching = jit(lambda x, sign: (step(x, Y), 1 if sign.sum() > 0 else 2))
        indexing = jit(lambda x, i: (step(x, Y), np.take(table, i)))
        for sign in (1, 1, -1, 1, -1):
            yield branching(X, np.full(2, sign)), state_of(model, optimizer)
        yield indexing(X, np.array([1])), indexing(X, np.array([2]))
        with pytest.raises(IndexError):
            indexing(X, np.array([3]))
        yield state_of(model, optimizer)

    compare(scenario)


def test_copies_of_slots_and_parameters_stay_as_they_were():
    def scenario(jit):
        model, optimizer, step = training(wide)

        @jit
        def twice(x):
            before = optimizer.slots[0]["mean"].copy()
            step(x, Y), step(-x, Y)
            return before, optimizer.slots[0]["square"].T.copy(), model[0].weight.numpy()

        step(X, Y)
        yield [twice(X + i) for i in range(4)], state_of(model, optimizer)

    compare(scenario)


def test_parameters_that_are_out_of_step_are_updated_apart():
    def scenario(jit):
        model, optimizer, step = training(wide)
        step = jit(step)
        for frozen in (False, True, False):
            model[0].bias.requires_grad = not frozen
            yield step(X, Y), step(X, Y), state_of(model, optimizer)

    assert "PARAMETERS" not in compare(scenario).source


@pytest.mark.parametrize("dtype", ["f4", "f8", "g"])
def test_a_relu_in_place_keeps_its_mask(dtype):
    x = np.resize(np.array([-2, -0.0, 0, 1e-30, 3, np.nan, -np.inf], dtype), 4200)
    f = tn.jit(lambda x: (np.maximum(y := x * 2, 0) * 3, y > 0), "numpy")
    np.testing.assert_equal(f(x), (np.maximum(x * 2, 0) * 3, x > 0))
    slope = tn.jit(tn.grad(lambda x, W: (tn.relu(2 * x) @ W).sum()), "numpy")
    finite, W = np.nan_to_num(x, neginf=-1).reshape(60, 70), np.arange(140, dtype=dtype)
    expected = 2 * (W[::2] + W[1::2]) * (finite > 0)
    np.testing.assert_equal(slope(finite, W.reshape(70, 2)), expected)
    assert "overwrite=True" in slope.source


@pytest.mark.parametrize("rows", [200, 197])
def test_a_product_in_halves(rows, monkeypatch):
    monkeypatch.setattr(blas, "_has_small_kernels", lambda: True)
    a, b = rng.normal(size=(64, rows)), rng.normal(size=(64, 100))
    product = tn.jit(lambda a, b: a.T @ b, "numpy")
    np.testing.assert_allclose(product(a, b), np.einsum("ki,kj->ij", a, b), atol=1e-12)
    assert "dot_in_halves(" in product.source


@pytest.mark.parametrize("style", ["stale view", "bare except"])
def test_a_nan_in_the_traced_call_leaves_later_calls_right(style):
    x = rng.normal(size=(300, 300))

    def scenario(jit):
        W = nn.Parameter(x[:, :3])

        @jit
        def f(x):
            first = (h := x * 2)[0]
            ((h @ W) ** 2).mean().backward()
            h += 1
            try:
                return first if style == "stale view" else h[1].sum()
            except:  # noqa: E722
                return -1.0

        with pytest.warns(tn.NonFiniteWarning):
            yield f(np.where(np.eye(300), np.nan, x))
        W.grad = None
        yield f(x), W.grad

    compare(scenario)
