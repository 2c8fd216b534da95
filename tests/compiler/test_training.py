"""Whole training steps: parameters, gradients, slots and statistics move as they do in eager."""

import contextlib
import copy
import pickle
import threading

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.comparing import assert_same, both_backends, compare, state_of
from tinygrad_nn import nn, optim

rng = np.random.default_rng(0)
X, Y = rng.normal(size=(20, 4)), rng.integers(3, size=20)
pytestmark = pytest.mark.usefixtures("interpreted", "either_size")


def training(make_model=lambda: nn.MLP([4, 5, 3]), make_optimizer=optim.Adam, zero=True):
    model = make_model()
    optimizer = make_optimizer(model.parameters(), lr=0.05)

    def step(x, y):
        if zero:
            optimizer.zero_grad()
        loss = nn.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return model, optimizer, step


class SignDescent(optim.Optimizer):
    def update(self, w, g, slots):
        return w - self.lr * np.sign(g) / np.sqrt(slots["step"])


OPTIMIZERS = {
    "sgd": optim.SGD,
    "nesterov": lambda p, lr: optim.SGD(p, lr, 0.9, nesterov=True, weight_decay=0.1),
    "dampened": lambda p, lr: optim.SGD(p, lr, 0.9, dampening=0.5),
    "amsgrad": lambda p, lr: optim.Adam(p, lr, amsgrad=True, maximize=True),
    "adamw": optim.AdamW,
    "rmsprop": lambda p, lr: optim.RMSprop(p, lr, momentum=0.5, centered=True),
    "a user's": SignDescent,
}


@both_backends
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_optimisers_and_schedules_need_one_trace(name, dtype, backend):
    def scenario(jit):
        model, optimizer, step = training(
            lambda: nn.MLP([4, 5, 3]).astype(dtype), OPTIMIZERS[name], zero=dtype is np.float32
        )
        step = jit(step)
        for i in range(4):
            optimizer.lr *= 0.7
            yield step(X + i, np.roll(Y, i))
        yield state_of(model, optimizer)

    assert compare(scenario, backend).traces == 1


@both_backends
def test_a_network_large_enough_for_work_in_place(backend):
    def scenario(jit):
        model, optimizer, step = training(lambda: nn.MLP([4, 700, 3]))
        step = jit(step)
        yield [step(X[:4], Y[:4]) for _ in range(3)], state_of(model, optimizer)

    compare(scenario, backend)


class Recurrent(nn.Module):
    def __init__(self):
        self.cell, self.head = nn.LSTMCell(2, 3), nn.Linear(3, 3)

    def forward(self, x):
        return self.head(self.cell(x[:, 2:], self.cell(x[:, :2]))[0])


MODELS = {
    "batch norm and dropout": lambda: nn.Sequential(
        nn.Linear(4, 6, bias=False), nn.BatchNorm1d(6), nn.GELU(), nn.Dropout(0.3), nn.Linear(6, 3)
    ),
    "convolution": lambda: nn.Sequential(
        lambda x: x.reshape(-1, 1, 2, 2),
        *(nn.Conv2d(1, 2, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(2, 3)),
    ),
    "embedding": lambda: nn.Sequential(
        lambda x: (x[:, 0] > 0).astype(int), nn.Embedding(2, 3), nn.LayerNorm(3)
    ),
    "lstm": Recurrent,
    "logistic": lambda: nn.LogisticRegression(4, 3, bias=True),
}


@both_backends
@pytest.mark.parametrize("name", MODELS)
def test_layers_in_both_modes_and_two_batch_sizes(name, backend):
    def scenario(jit):
        model, optimizer, step = training(MODELS[name], optim.SGD)
        step, predict = jit(step), jit(model)
        for _ in range(2):
            model.train()
            yield step(X, Y), step(X, Y), step(X[:7], Y[:7])
            model.eval()
            yield predict(X), step(X, Y)
        yield state_of(model, optimizer)

    compare(scenario, backend)


@both_backends
def test_edits_between_calls(backend):
    def scenario(jit):
        model, optimizer, eager = training()
        step, W = jit(eager), model[0].weight
        saved = model.state_dict(), optimizer.state_dict()
        edits = [
            lambda: None,
            lambda: model.load_state_dict(saved[0]),
            lambda: optimizer.load_state_dict(saved[1]),
            lambda: W.data.__setitem__((0, 0), 3.0),
            lambda: optimizer.slots[0]["mean"].fill(1),
            lambda: eager(X, Y),
            lambda: optimizer.step(),
            lambda: model.zero_grad(),
            lambda: setattr(W, "requires_grad", False),
            lambda: setattr(W, "requires_grad", True),
            lambda: setattr(optimizer, "betas", (0.5, 0.9)),
            lambda: W.register_hook(lambda g: 2 * g),
            lambda: model.layers.__setitem__(1, nn.Tanh()),
        ]
        for edit in edits:
            edit()
            yield step(X, Y), step(X, Y), state_of(model, optimizer)

    compare(scenario, backend)


@both_backends
def test_what_the_user_holds_is_not_overwritten(backend):
    def scenario(jit):
        model, _, step = training()
        step, W = jit(step), model[0].weight
        holds = [
            lambda: W.grad,
            lambda: W.detach(),
            lambda: W[0].copy(),
            lambda: W.T,  # a view, which follows
            lambda: W.data,  # likewise
            lambda: step(X, Y),
        ]
        for hold in holds:
            step(X, Y), step(X, Y)
            held = hold()
            step(X, Y), step(X, Y)
            yield held.numpy() if isinstance(held, tn.Tensor) else held
            del held
        graph = (W * W).sum()
        step(X, Y), step(X, Y)
        yield tn.gradients(graph, [W])

    compare(scenario, backend)


@both_backends
@pytest.mark.parametrize("style", ["data", "slice", "no_grad", "rebind", "clipped"])
def test_updates_written_by_hand(style, backend):
    def scenario(jit):
        W, rate = nn.Parameter(np.ones((4, 3))), 0.1

        @jit
        def step(x, y):
            nonlocal W
            loss = nn.cross_entropy(x @ W, y)
            loss.backward()
            if style == "data":
                W.data -= rate * W.grad
            elif style == "slice":
                W.grad[0] = 0
                W.data[:, 1:] -= rate * W.grad[:, 1:]
            elif style == "rebind":
                W = nn.Parameter(W.data - rate * W.grad)
            else:
                if style == "clipped":
                    nn.utils.clip_grad_norm_([W], 0.1)
                with tn.no_grad():
                    W -= rate * W.grad
            return loss.item()

        for _ in range(6):
            rate *= 0.9
            yield step(X, Y), W.numpy(), W.grad

    assert compare(scenario, backend).traces <= 3


@both_backends
@pytest.mark.parametrize("where", ["attribute", "dict"])
def test_momentum_kept_by_hand(where, backend):
    def scenario(jit):
        model, velocities = nn.Linear(4, 3), {}

        @jit
        def step():
            nn.cross_entropy(model(X), Y).backward()
            step.calls += 1
            for p in model.parameters():
                if where == "dict":
                    velocity = velocities[p] = 0.9 * velocities.get(p, 0) + p.grad
                else:
                    velocity = p.velocity = 0.9 * getattr(p, "velocity", 0) + p.grad
                p.data -= 0.1 * velocity

        step.calls = 0
        for _ in range(5):
            yield step(), step.calls, model.state_dict()

    assert compare(scenario, backend).traces <= 3


@both_backends
def test_gradients_accumulate_until_an_eager_step(backend):
    def scenario(jit):
        model, optimizer, _ = training()
        accumulate, update = (
            jit(lambda x, y: nn.cross_entropy(model(x), y).backward()),
            jit(optimizer.step),
        )
        for step in (optimizer.step, update, update):
            for i in range(4):
                accumulate(X[i::4], Y[i::4])
            step(), step()  # the second finds the gradients used
            yield state_of(model, optimizer)

    compare(scenario, backend)


@both_backends
def test_two_optimisers_in_one_step(backend):
    def scenario(jit):
        G, D = nn.Linear(4, 4), nn.MLP([4, 3, 1])
        for_g, for_d = optim.Adam(G.parameters(), 0.1), optim.SGD(D.parameters(), 0.1)

        @jit
        def step(x):
            for_d.zero_grad()
            (D(G(x).detach()) - D(x)).tanh().mean().backward()
            for_d.step()
            for_g.zero_grad()
            loss = -D(G(x)).tanh().mean()
            loss.backward()
            for_g.step()
            return {"loss": loss, "sizes": [len(x), None]}

        yield [step(X) for _ in range(3)], state_of(G, for_g), state_of(D, for_d)

    compare(scenario, backend)


@both_backends
def test_a_gradient_penalty_and_an_averaged_copy(backend):
    def scenario(jit):
        model, optimizer, _ = training()
        average = copy.deepcopy(model)

        @jit
        def step(x):
            x = tn.Tensor(x, requires_grad=True)
            (slope,) = tn.gradients(model(x).tanh().sum(), [x], create_graph=True)
            (slope**2).mean().backward()
            optimizer.step()
            for old, new in zip(average.parameters(), model.parameters(), strict=True):
                old.data = 0.9 * old.data + 0.1 * new.data
            return x.grad

        yield [step(X + i) for i in range(3)], state_of(model, optimizer), average.state_dict()

    compare(scenario, backend)


@both_backends
def test_tensors_that_trade_values(backend):
    def scenario(jit):
        a, b = nn.Parameter(X[:4]), nn.Parameter(X[4:8])

        @jit
        def trade():
            before = a.numpy()
            a.data, b.data = b.data.T, a.data
            return before

        yield [(trade(), a.numpy(), b.numpy()) for _ in range(4)]

    compare(scenario, backend)


@both_backends
def test_a_schedule_and_a_hidden_state_inside_a_method(backend):
    def scenario(jit):
        class Trainer:
            def __init__(self):
                self.layer, self.h, self.count = nn.Linear(4, 4), tn.Tensor(np.zeros(4)), 0
                self.optimizer = optim.SGD(self.layer.parameters(), 0.1)
                self.schedule = optim.lr_scheduler.StepLR(self.optimizer, 2)
                self.history = []

            @jit
            def step(self, x):
                self.h = self.layer(self.h.detach() + x).tanh()
                self.h.sum().backward()
                self.optimizer.step()
                self.schedule.step()
                self.count += 1

        trainer = Trainer()
        for x in X:
            trainer.step(x)
            trainer.history.append(x)
            yield trainer.h, trainer.h.grad, trainer.count, trainer.optimizer.lr

    assert compare(scenario, backend).traces <= 5


@both_backends
def test_transforms_inside_and_outside(backend):
    def scenario(jit):
        f = lambda w, x: np.sin(w["a"] * x).sum() * w["b"]  # noqa: E731
        slope, inner = jit(tn.value_and_grad(f)), jit(f)
        outer = jit(lambda w, x: inner(w, x) + tn.hessian(lambda x: inner(w, x))(x))
        for x in X[:3]:
            w = {"a": 2 * x, "b": x[0]}
            yield slope(w, x), inner(w, x), tn.grad(inner)(w, x), outer(w, x)

    compare(scenario, backend)


@both_backends
@pytest.mark.parametrize("label", [3, -1])
def test_a_bad_label_raises_and_changes_nothing(label, backend):
    def scenario(jit):
        model, optimizer, step = training(MODELS["batch norm and dropout"], zero=False)
        step, bad = jit(step), Y.copy()
        bad[5] = label
        for _ in range(2):
            with pytest.raises(ValueError, match=f"class id {label} is not one of the 3"):
                step(X, bad)
            yield step(X, Y), step(X, Y), state_of(model, optimizer)

    compare(scenario, backend)


@both_backends
def test_a_nan_is_reported_every_time(backend):
    def scenario(jit):
        W = nn.Parameter([1.0, 2.0])
        step = jit(lambda x: np.log(x * W).sum().backward())
        for x in (0.0, 1.0, -1.0, -1.0, 2.0):
            W.grad = None
            if x > 0:
                step(np.full(2, x))
            else:
                with pytest.warns(tn.NonFiniteWarning, match="log"):
                    step(np.full(2, x))
            yield W.grad

    compare(scenario, backend)


@both_backends
def test_an_unselected_element_contributes_zero(backend):
    def scenario(jit):
        slope = jit(tn.grad(lambda x: np.where(x < 1, 3 * x, np.sqrt(x - 1)).sum()))
        yield [slope(np.array(x)) for x in ([2.0, 5.0], [0.0, 5.0], [2.0, 0.0], [5.0, 2.0])]

    assert compare(scenario, backend).traces == 2


@both_backends
def test_a_result_is_never_taken_for_a_constant(backend):
    model, _, step = training()
    with pytest.raises(tn.TraceError, match="does not cross"):
        tn.jit(model, backend)(X).sum().backward()
    with pytest.raises(tn.TraceError, match="does not cross"):
        tn.jit(lambda h: h.sum().backward(), backend)(model(X))
    with pytest.raises(TypeError, match="drop its gradient"):
        np.asarray(tn.jit(model, backend)(X))
    with pytest.raises(ValueError, match="expects logits"):
        nn.cross_entropy(tn.jit(lambda x: model(x).softmax(), backend)(X), Y)
    loss = tn.jit(step, backend)(X, Y)
    assert float(loss) == (0 + loss).item() == loss.detach().item() == copy.deepcopy(loss).item()
    assert pickle.loads(pickle.dumps(model))(X).shape == (20, 3)


@both_backends
def test_threads_take_turns(backend):
    def scenario(jit):
        model, optimizer, step = training()
        step = jit(step)
        work = lambda: [step(X, Y) for _ in range(3)]  # noqa: E731
        threads = [threading.Thread(target=work) for _ in range(3)]
        for thread in threads:
            thread.start()
            if not hasattr(step, "traces"):
                thread.join()
        for thread in threads:
            thread.join()
        yield state_of(model, optimizer)

    compare(scenario, backend)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_shared_softmax_holds_for_scores_of_any_size(dtype):
    def scenario(jit):
        f = jit(tn.value_and_grad(nn.cross_entropy))
        scores = np.array([[1, -1, 0], [0.5, 2, -3]], dtype)
        yield [f(scale * scores, np.array([1, 2])) for scale in (1, 13, 20, 148, 1e4)]
        yield f(np.array([[0, -np.inf, 1], [1, 2, 3]], dtype), np.array([0, 2]))

    f = compare(scenario)
    assert (f.traces, f.source.count("softmax(")) == (1, 1)


@both_backends
@pytest.mark.parametrize("kind", [optim.SGD, optim.RMSprop])
def test_momentum_turned_on_in_the_middle_of_a_run(kind, backend):
    def run(jit, groups):
        ws = [nn.Parameter(np.arange(4.0)) for _ in "ab"]
        optimizers = [kind(ws[group], 0.01) for group in groups]

        @jit
        def step():
            (ws[0] ** 2 + ws[1] ** 3).sum().backward()
            for optimizer in optimizers:
                optimizer.step()

        for momentum in (0, 0, 0.9, 0.9, 0.9, 0.9):
            for optimizer in optimizers:
                optimizer.momentum = momentum
            step()
        return [w.numpy() for w in ws]

    one_by_one = run(lambda f: f, [slice(1), slice(1, 2)])
    np.testing.assert_allclose(run(lambda f: f, [slice(2)]), one_by_one)
    np.testing.assert_allclose(run(tn.jit(backend=backend), [slice(2)]), one_by_one)


@both_backends
@pytest.mark.parametrize("dtype", [bool, np.int8, np.float16])
def test_hazards_are_still_seen_after_a_mean_that_widens(dtype, backend):
    x = np.tile([0, 100, 101], 400).astype(dtype)
    assert_same(tn.jit(np.mean, backend)(x), np.mean(x))
    with pytest.raises(tn.TraceError, match="no seed"):
        tn.jit(lambda x: x.mean() + np.random.default_rng().random(), backend)(x)


def test_an_op_whose_forward_comes_down_to_itself():
    def forward(x):
        return 2 * x if type(x) is np.ndarray else double(x)

    double = tn.Op("double", forward, lambda g, y, x: 2 * g)
    np.testing.assert_equal(tn.jit(lambda x: double(x))(X), 2 * X)


def test_a_swallowed_report_of_nan_is_not_compiled_in():
    W = nn.Parameter([1.0, 2.0])

    @tn.jit
    def step(x):
        with contextlib.suppress(BaseException):
            np.log(x * W).sum().backward()

    for _ in range(2):
        with pytest.warns((tn.NonFiniteWarning, tn.EagerWarning)) as caught:
            step(-np.ones(2))
        assert caught[0].category is tn.NonFiniteWarning


@both_backends
@pytest.mark.parametrize("subscripts", ["iij->ji", "iii->i", "ijk->kij", "ijk->i"])
def test_a_write_through_an_einsum_acts_as_in_numpy(subscripts, backend):
    def f(x):
        h = x * 2
        view = np.einsum(subscripts, h)
        view *= view
        h += 1
        return (h * h).sum() + view.sum()

    x = rng.normal(size=(3, 3, 3))
    assert tn.jit(f, backend)(x) == pytest.approx(f(x)) == f(tn.Tensor(x)).item()
    assert tn.gradcheck(f, x).verdict == "correct"
