"""`fit` is the loop that one would write by hand, and stops safely."""

import copy
import io
import itertools
import sys
import tracemalloc
import types

import numpy as np
import pandas as pd
import pytest

import tinygrad_nn as tn
from tinygrad_nn import compiler, nn, optim
from tinygrad_nn.training import loop, stepping
from tinygrad_nn.training.history import DivergenceError

rng = np.random.default_rng(0)
X = rng.normal(size=(41, 3))
IDS, VALUES = (X[:, 0] * X[:, 1] > 0).astype(int), X @ [1.0, -2.0, 0.5] + 3


def fit(*arguments, **options):
    return tn.fit(*arguments, progress=False, **options)


def noisy_model(seed=0):
    tn.seed(seed)
    return nn.Sequential(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.MLP([8, 4, 2]))


def test_one_batch_is_gradient_descent():
    model = nn.Linear(3, 1, bias=False)
    w, expected = model.weight.numpy()[:, 0], []
    for _ in range(10):
        expected.append(((X @ w - VALUES) ** 2).mean() / 2)
        w = w - 0.1 * X.T @ (X @ w - VALUES) / len(X)
    history = fit(model, X, VALUES, nn.squared_error, optim.SGD(model.parameters(), 0.1), 10)
    np.testing.assert_allclose(history.loss, expected)
    np.testing.assert_allclose(model.weight.numpy()[:, 0], w)


@pytest.mark.parametrize(("size", "sizes"), [(16, [16, 16, 9]), (20, [20, 21]), (1, [1] * 41)])
def test_each_epoch_sees_each_row_once_in_a_new_order(size, sizes):
    seen = []

    def spy(prediction, target):
        seen.append(target.tolist())
        return nn.mse_loss(prediction, target)

    model = nn.Linear(3, 1)
    frozen = optim.SGD(model.parameters(), lr=0)
    history = fit(model, X, np.arange(41), spy, frozen, epochs=2, batch_size=size)
    assert [len(batch) for batch in seen] == sizes * 2
    first, second = np.split(np.concatenate(seen), 2)
    assert sorted(first) == sorted(second) == list(range(41))
    assert (first != second).any()
    assert history.loss == pytest.approx([nn.mse_loss(model(X), np.arange(41)).item()] * 2)


def test_the_seed_decides_the_result():
    runs = [fit(noisy_model(s), X, IDS, epochs=3, batch_size=8, validation=0.2) for s in (0, 0, 1)]
    assert runs[0] == runs[1] != runs[2]


def test_resuming_from_a_file_equals_never_having_stopped(tmp_path):
    def build(seed):
        model = noisy_model(seed)
        optimizer = optim.AdamW(model.parameters(), lr=0.01)
        return model, optimizer, optim.CosineAnnealingLR(optimizer, 5)

    def run(parts, epochs):
        options = {"batch_size": 8, "validation": 0.25, "scheduler": parts[2], "max_grad_norm": 0.5}
        return fit(parts[0], X, IDS, optimizer=parts[1], epochs=epochs, **options).val_loss

    expected = run(whole := build(0), 5)
    before = run(first := build(0), 2)
    tn.save({str(i): part.state_dict() for i, part in enumerate(first)}, tmp_path / "run")
    for part, state in zip(second := build(1), tn.load(tmp_path / "run").values(), strict=True):
        part.load_state_dict(state)
    assert before + run(second, 3) == expected
    np.testing.assert_equal(second[0].state_dict(), whole[0].state_dict())


def test_early_stopping_keeps_the_best_epoch():
    model, labels = noisy_model().eval(), rng.integers(2, size=41)
    held_out = X[30:], labels[30:]
    history = fit(model, X[:30], labels[:30], epochs=500, validation=held_out, patience=5)
    assert history.best_epoch == np.argmin(history.val_loss) == len(history.loss) - 6
    assert not any(module.training for _, module in model.named_modules())
    assert nn.cross_entropy(model(held_out[0]), held_out[1]).item() == min(history.val_loss)


def test_dataframes_give_the_arrays_result():
    frame = pd.DataFrame({"a": X[:, 0], "b": X[:, 1], "c": X[:, 2] > 0}, index=range(41, 0, -1))
    array, words = frame.to_numpy(float), pd.Series(np.array(["no", "yes"])[IDS])
    expected = fit(noisy_model(), array, IDS, epochs=2, batch_size=8, validation=(array, IDS))
    reordered = frame[["c", "a", "b"]], words
    found = fit(noisy_model(), frame, words, epochs=2, batch_size=8, validation=reordered)
    assert (found.loss, found.val_loss) == (expected.loss, expected.val_loss)
    assert found.classes == ["no", "yes"]


@pytest.mark.parametrize(("order", "offset"), [("C", 0), ("F", 0), ("C", 1)])
def test_a_memory_mapped_array_is_not_copied(order, offset, tmp_path):
    mapped = np.memmap(tmp_path / "X", np.float32, "w+", offset, (20_000, 500), order)
    model, y = nn.Linear(500, 2), np.arange(20_000) % 2
    tracemalloc.start()
    history = fit(model, mapped, y, epochs=1, validation=0.5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < mapped.nbytes / 4
    assert history.loss == pytest.approx([np.log(2)], abs=0.01)


def test_a_long_run_is_compiled_with_the_same_result(monkeypatch):
    compiled, jit = [], compiler.Compiled
    monkeypatch.setattr(
        compiler, "Compiled", lambda *a, **k: compiled.append(jit(*a, **k)) or compiled[-1]
    )

    def run(backend):
        model = noisy_model()
        optimizer = optim.SGD(model.parameters(), lr=0.05, momentum=0.5)
        options = {"epochs": 200, "batch_size": 8, "validation": (X, IDS), "max_grad_norm": 1.0}
        options |= {"optimizer": optimizer, "scheduler": optim.StepLR(optimizer, 20, 0.5)}
        return fit(model, X, IDS, backend=backend, **options).val_loss

    np.testing.assert_allclose(run("auto"), run("eager"), rtol=1e-8)
    assert [step.traces < 8 and "def " in step.source for step in compiled] == [True]


@pytest.mark.parametrize("backend", ["eager", "numpy"])
def test_a_model_that_writes_into_its_input_leaves_the_data_alone(backend):
    def doubled(x):
        x *= 2
        return x

    data, (first, second) = X.copy(), [nn.Linear(3, 2) for _ in "ab"]
    second.load_state_dict(first.state_dict())
    found = fit(nn.Sequential(doubled, first), data, IDS, epochs=3, backend=backend)
    np.testing.assert_equal(data, X)
    np.testing.assert_allclose(found.loss, fit(second, 2 * X, IDS, epochs=3).loss)


@pytest.mark.parametrize(
    ("calls", "size", "is_compiled"),
    [(299, 0, False), (300, 0, True), (100, 4e6, True), (99, 1e9, False)],
)
def test_larger_steps_are_compiled_sooner(calls, size, is_compiled):
    assert (stepping.quickest(np.add, "auto", calls, size, False) is not np.add) == is_compiled


def test_a_step_that_cannot_be_traced_runs_eagerly(monkeypatch):
    monkeypatch.setattr(stepping, "_WORTH_TRACING", 0)
    monkeypatch.setattr(stepping, "_FEWEST_STEPS", 0)

    def run(backend):
        logged = []

        def loss(prediction, target):
            value = nn.cross_entropy(prediction, target)
            logged.append(value.item())
            return value

        return fit(noisy_model(), X, IDS, loss, epochs=3, batch_size=8, backend=backend), logged

    assert run("auto") == run("eager")
    with pytest.raises(tn.TraceError):
        run("numpy")


@pytest.mark.parametrize("backend", ["eager", "numpy"])
@pytest.mark.parametrize(("rate", "cause"), [(2.5, "has grown to"), (1e200, "not finite")])
def test_divergence_leaves_good_parameters(rate, cause, backend):
    model = nn.Linear(3, 1)
    optimizer = optim.SGD(model.parameters(), 0.1, momentum=0.1)
    fit(model, X, VALUES, nn.squared_error, optimizer, epochs=5)
    before, optimizer.lr = nn.squared_error(model(X), VALUES).item(), rate
    with pytest.raises(DivergenceError, match=f"(?s){cause}.*learning rate below") as caught:
        fit(model, X, VALUES, nn.squared_error, optimizer, epochs=1000, backend=backend)
    assert nn.squared_error(model(X), VALUES).item() <= before
    assert caught.value.history.loss[0] == pytest.approx(before)
    optimizer.lr = 0.1
    assert fit(model, X, VALUES, nn.squared_error, optimizer, epochs=200).loss[-1] < 1e-6


def test_an_outlier_is_not_divergence():
    tn.seed(0)
    targets = np.where(np.arange(41) == 7, 1e9, 0)
    assert len(fit(nn.Linear(3, 1), X, targets, nn.mse_loss, epochs=2, batch_size=1).loss) == 2


def test_a_gap_in_the_data_is_named():
    frame, model = pd.DataFrame(X.copy(), columns=["a", "b", "c"]), noisy_model()
    frame.loc[17, "b"], before = np.nan, model.state_dict()
    with pytest.raises(DivergenceError, match="X holds nan in row 17, column 'b'"):
        fit(model, frame, IDS, batch_size=8)
    np.testing.assert_equal(model.state_dict(), before)
    with pytest.raises(DivergenceError, match="validation X holds nan in row 17"):
        fit(model, X, IDS, validation=(frame, IDS))


class Interrupted(optim.Adam):
    """Ctrl-C arrives in the middle of the 13th update."""

    def update(self, w, g, slots):
        new = super().update(w, g, slots)
        if slots["step"] == 13 and w.shape == (8, 4):
            raise KeyboardInterrupt
        return new


@pytest.mark.parametrize(("seconds_per_look", "steps_kept"), [(0, 10), (1, 12)])
def test_ctrl_c_leaves_a_whole_step(seconds_per_look, steps_kept, monkeypatch):
    clock = itertools.count(0, seconds_per_look)
    monkeypatch.setattr(loop, "time", types.SimpleNamespace(monotonic=clock.__next__))
    monkeypatch.setattr(loop, "_TICK_COST", 0)
    model = noisy_model()
    optimizer, after = Interrupted(model.parameters()), {}
    step = optimizer.step

    def step_and_remember():
        step()
        after[optimizer.slots[0]["step"]] = copy.deepcopy((model.state_dict(), optimizer.slots))

    optimizer.step = step_and_remember
    with pytest.raises(KeyboardInterrupt):
        fit(model, X, IDS, optimizer=optimizer, batch_size=8)
    np.testing.assert_equal((model.state_dict(), optimizer.slots), after[steps_kept])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y": IDS[:5]}, "a row for each sample"),
        ({"X": X[:0], "y": IDS[:0]}, "at least one"),
        ({"X": pd.DataFrame({"colour": ["red"] * 41})}, r"columns \['colour'\]"),
        ({"y": ["a"] * 40 + [None]}, "None in row 40"),
        ({"patience": 3}, "add validation"),
        ({"validation": 20}, "fraction between 0 and 1"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"optimizer": optim.Adam}, "pass an optimiser like"),
        ({"optimizer": optim.Adam(nn.Linear(1, 1).parameters())}, "none of this model's"),
        ({"model": np.tanh}, "trains an nn.Module"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(**{"model": noisy_model(), "X": X, "y": IDS} | changes)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("kind", [Terminal, io.StringIO])
def test_progress_goes_to_stderr(kind, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stderr", stream := kind())
    history = tn.fit(noisy_model(), X, IDS, epochs=3)
    assert f"epoch 3/3  loss {history.loss[-1]:.4g}" in stream.getvalue()
    assert ("━" in stream.getvalue()) == (kind is Terminal)
    assert not capsys.readouterr().out


def test_numbers_held_as_text_are_not_regressed_on_as_class_ids():
    prices = ["10.5", "9", "unknown"]
    with pytest.raises(TypeError, match=r"mse_loss needs numbers.*'unknown'"):
        tn.fit(nn.Linear(1, 1), [[1.0], [2.0], [3.0]], prices, nn.mse_loss)


def test_a_flat_x_gets_the_fix():
    x = np.linspace(0, 1, 9)
    with pytest.raises(ValueError, match=r"X.reshape\(-1, 1\)"):
        tn.fit(nn.MLP([1, 4, 1]), x, x**2, nn.mse_loss, progress=False)
