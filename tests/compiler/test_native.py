"""What only real machine code can show: its functions, its products, its cache, and "auto"."""

import subprocess
import sys

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.comparing import assert_same, compare, state_of
from tests.compiler.test_training import X, Y, training
from tinygrad_nn import nn, optim
from tinygrad_nn.compiler import Compiled, entry
from tinygrad_nn.compiler.native import cache

rng = np.random.default_rng(0)
both_types = pytest.mark.parametrize("dtype", [np.float32, np.float64])
FUNCTIONS = np.exp, np.expm1, np.tanh, np.log, np.log1p


@both_types
def test_vectorised_functions_are_within_a_few_ulp(dtype):
    info = np.finfo(dtype)
    exponents = rng.uniform(np.log2(info.smallest_subnormal), info.maxexp - 1, 20_000)
    edge = np.log(info.max)
    special = [0, np.inf, np.nan, 1, info.max, edge - 1e-3, edge + 1e-3, 20, 0.5]
    sizes = np.concatenate(
        [2**exponents, rng.uniform(0, 3, 20_000), rng.uniform(0, 1.2 * edge, 20_000), special]
    )
    x = np.concatenate([sizes, -sizes]).astype(dtype)
    compiled = tn.jit(lambda x: [f(x) for f in FUNCTIONS], "numba")
    for f, found in zip(FUNCTIONS, compiled(x), strict=True):
        with np.errstate(all="ignore"):
            exact = f(x.astype(np.longdouble)).astype(dtype)
        finite = np.isfinite(exact)
        np.testing.assert_array_equal(found[~finite], exact[~finite])
        np.testing.assert_array_max_ulp(found[finite], exact[finite], 4)
    assert "np." not in compiled.source.replace("np.asarray", "")


@both_types
def test_nan_and_infinity_behave_as_in_eager(dtype):
    def f(a, b):
        pairs = [np.maximum(a, b), np.minimum(a, b), a / b, a * b, a < b, a != b, np.where(a, b, 0)]
        rows = [pairs[3].max(1), pairs[2].min(0), (a + b).sum(1), tn.softmax(a + b), a @ b]
        return (
            pairs,
            rows,
            [g(a) for g in (np.sign, np.sqrt, tn.relu, tn.sigmoid, tn.softplus, tn.gelu)],
        )

    values = np.array([0, -1, 2, 1000, -1000, np.inf, -np.inf, np.nan], dtype)
    compiled = tn.jit(f, "numba")
    for b in (values, values[[0, 1, 2, 3, 4, 1, 2, 3]]):
        with np.errstate(all="ignore"):
            assert_same(compiled(values[:, None], b[None]), f(values[:, None], b[None]))


@both_types
def test_products_of_awkward_sizes(dtype):
    sizes = [(1, 1, 1), (9, 2, 17), (37, 5, 3), (3, 40, 70), (13, 7, 1), (130, 130, 130)]
    pairs = [(rng.integers(9, size=(m, k)), rng.integers(9, size=(k, n))) for m, k, n in sizes]

    def products(pairs):
        return [(a @ b, b.T[::-1] @ a.T) for a, b in pairs]

    found = tn.jit(products, "numba")([(a.astype(dtype), b.astype(dtype)) for a, b in pairs])
    np.testing.assert_equal(found, products(pairs))


def test_a_long_float32_sum_stays_accurate():
    total = tn.jit(lambda x: x.sum(), "numba")(np.full(3_000_000, 0.1, np.float32))
    assert total == pytest.approx(300_000, rel=1e-6)


def test_a_training_step_is_one_kernel():
    def scenario(jit):
        model, optimizer, step = training(lambda: nn.MLP([4, 5, 3]).astype(np.float32))
        step = jit(step)
        yield [step(X, Y) for _ in range(5)]
        with pytest.raises(ValueError, match="class id 3"):
            step(X, Y + 1)
        yield step(X, Y), state_of(model, optimizer)

    source = compare(scenario, "numba").source
    assert source.count("def kernel") == 1
    assert "laid_out" not in source


@both_types
def test_a_step_whose_products_go_to_blas(dtype):
    x, y = rng.normal(size=(90, 170)).astype(dtype), rng.integers(3, size=90)

    def scenario(jit):
        model, _, step = training(lambda: nn.MLP([170, 150, 3]).astype(dtype), optim.SGD)
        step, W = jit(step), model[0].weight
        step(x, y), step(x, y)
        with tn.no_grad():
            column = W.detach()[:, 0]  # it shares the weights' memory, and must not change
        yield [step(x, y) for _ in range(2)], column, state_of(model)

    source = compare(scenario, "numba").source
    assert "np.matmul(" in source
    assert "claim(weight1, " in source


def test_auto_moves_to_numba_by_counting(monkeypatch, interpreted):
    monkeypatch.setattr(entry, "_break_even", lambda program: 3)

    def scenario(jit):
        model, optimizer, step = training()
        step = jit(step)
        for i in range(6):
            yield step(X, Y)
            assert getattr(step, "backend", None) in (None, "numpy" if i < 3 else "numba")
        yield state_of(model, optimizer)

    assert compare(scenario, "auto").traces == 2


def test_auto_compiles_at_once_only_for_a_long_run(interpreted):
    for calls, backend in [(100, "numpy"), (10**7, "numba")]:
        step = Compiled(training()[2], "auto", expected_calls=calls)
        step(X, Y)
        assert step.backend == backend


def test_auto_goes_on_if_numba_is_broken(monkeypatch):
    monkeypatch.setattr(entry, "_break_even", lambda program: 2)
    monkeypatch.setitem(sys.modules, "tinygrad_nn.compiler.native.backend", None)
    double = tn.jit(lambda x: 2 * x)
    with pytest.warns(UserWarning, match="stays on NumPy"):
        assert [double(float(i)) for i in range(6)] == [0, 2, 4, 6, 8, 10]
    assert double.traces == 2


def test_a_rare_shape_is_not_worth_compiling(interpreted):
    total = tn.jit(lambda x: x.sum(), "numba")
    assert [total(np.ones(n)) for n in range(1, 11)] == list(range(1, 11))
    assert total.backend == "numpy"
    assert {total(np.ones(10)) for _ in range(20)} == {10}
    assert total.backend == "numba"


def test_without_numba(monkeypatch):
    monkeypatch.setattr("tinygrad_nn.compiler.function.find_spec", lambda name: None)
    step = Compiled(lambda x: 2 * x, "auto", expected_calls=10**9)
    assert (step(1.5), step.backend) == (3, "numpy")
    with pytest.raises(ImportError, match="fast"):
        tn.jit(abs, "numba")


SCRIPT = """
import sys, pathlib, numba.core.event, numpy as np, platformdirs, tinygrad_nn as tn
platformdirs.user_cache_path = lambda name: pathlib.Path(sys.argv[1])
with numba.core.event.install_recorder("numba:compile") as compiles:
    print(tn.jit(lambda x: (3 * x).sum(), "numba")(np.ones(4)), bool(compiles.buffer))
"""


def test_processes_share_the_cache(tmp_path):
    def run(count):
        command = [sys.executable, "-c", SCRIPT, tmp_path]
        running = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(count)]
        return [process.communicate()[0].decode().split() for process in running]

    assert [value for value, _ in run(2)] == ["12.0"] * 2
    assert run(1) == [["12.0", "False"]]


def test_a_damaged_or_unwritable_cache_costs_only_time(tmp_path, monkeypatch):
    def run(folder):
        cache._compiled.cache_clear()
        monkeypatch.setattr(cache, "folder", lambda: folder)
        return tn.jit(lambda x: x + 41, "numba")(np.ones(1))

    assert run(tmp_path) == 42
    (damaged,) = tmp_path.rglob("*.nbc")
    damaged.write_bytes(b"half a file")
    assert run(tmp_path) == 42
    (tmp_path / "file").touch()
    assert run(tmp_path / "file") == 42
