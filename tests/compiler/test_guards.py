"""Whatever a function can reach may change. The call then gives the eager result, or refuses."""

import collections
import contextvars
import dataclasses
import functools
import math
import random
import threading
import traceback
import types

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.comparing import both_backends, compare
from tinygrad_nn import nn, optim
from tinygrad_nn.compiler import EagerWarning
from tinygrad_nn.compiler.function import MOST_PROGRAMS

pytestmark = pytest.mark.usefixtures("interpreted")
x = np.array([1.0, 2.0, 3.0])
FACTOR = None


def helper(x):
    return x * FACTOR


@dataclasses.dataclass(slots=True)
class Slotted:
    k: object = None

    @property
    def doubled(self):
        return 2 * self.k


def in_global():
    return lambda x: helper(x), functools.partial(globals().__setitem__, "FACTOR")


def in_closure():
    k = None

    def change(value):
        nonlocal k
        k = value

    return lambda x: x * k, change


def in_attribute(make=types.SimpleNamespace, read=lambda c: c.k):
    config = make()
    return lambda x: x * read(config), functools.partial(setattr, config, "k")


def in_container(make):
    box = make()
    return lambda x: x * box[0], functools.partial(box.__setitem__, 0)


def in_class():
    class Base:
        def __call__(self, x):
            return x * self.k

    class Scaled(Base):
        pass

    return Scaled(), functools.partial(setattr, Base, "k")


def in_default():
    f = lambda x, k=None: x * k  # noqa: E731
    return f, lambda value: setattr(f, "__defaults__", (value,))


def in_partial():
    f = functools.partial(lambda x, k: x * k)
    return f, functools.partial(f.keywords.__setitem__, "k")


def in_op():
    config = types.SimpleNamespace()
    op = tn.Op("scaled", lambda x: x * config.k, None)
    return lambda x: op(x), functools.partial(setattr, config, "k")


ROUTES = {
    "global behind a helper": in_global,
    "closure": in_closure,
    "attribute": in_attribute,
    "property of slots": lambda: in_attribute(Slotted, lambda c: c.doubled),
    "computed name": lambda: in_attribute(type("C", (), {}), lambda c: getattr(c, chr(107))),
    "module": lambda: in_attribute(lambda: types.ModuleType("settings")),
    "thread's own": lambda: in_attribute(threading.local),
    "layer": lambda: in_attribute(nn.Module),
    "function attribute": lambda: in_attribute(lambda: lambda: None),
    "list": lambda: in_container(lambda: [None]),
    "dict": lambda: in_container(dict),
    "deque": lambda: in_container(lambda: collections.deque([None])),
    "long list": lambda: in_container(lambda: [0] * 100),
    "class": in_class,
    "default": in_default,
    "partial": in_partial,
    "op": in_op,
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_changed_value_is_seen(route):
    def scenario(jit):
        f, change = ROUTES[route]()
        f, array, tensor = jit(f), np.ones(3), tn.Tensor(np.ones(3))
        for value in (2, 5, 5.5, 7.5, True, np.float32(3), array, 2 * array, array):
            change(value)
            yield f(x), f(x.astype(np.float32))
        array[1] = 9
        yield f(x)
        if route != "op":
            change(tensor)
            yield f(x)
            tensor.data[0] = 4
            yield f(x)

    compare(scenario)


def test_an_instance_attribute_that_comes_to_hide_the_class():
    def scenario(jit):
        original, change = in_class()
        change(2)
        f = jit(original)
        yield f(x)
        original.k = 3
        yield f(x)
        del original.k
        yield f(x)
        type(original).k = 4
        yield f(x)

    compare(scenario)


@both_backends
def test_arrays_that_are_used_as_constants(backend):
    def scenario(jit):
        table, pair = np.ones(3), (np.ones(3), 2)
        product, masked = table.dot, np.ma.array([1.0, 2.0])
        f = jit(lambda x: x * np.asarray(pair[0]) + product(np.ones(3)) + masked.sum())
        for array in (table, pair[0], masked, table):
            yield f(x)
            array[0] += 1

    compare(scenario, backend)


@both_backends
def test_branches_and_shapes_that_depend_on_values(backend):
    def scenario(jit):
        @jit
        def f(x):
            while abs(x).sum() > 5:
                x = x / 2
            return x[x > 0].mean() if x.sum() > 0 else np.unique(x)[: int(-x[0])]

        yield [
            f(np.array(v, float)) for v in [(1, 2), (-1, 2), (-1, -1), (-2, -1), (9, 9), (2, 1)] * 2
        ]

    assert compare(scenario, backend).traces == 5


@both_backends
def test_results_are_not_overwritten(backend):
    def scenario(jit):
        f = jit(lambda x: (3 * x, x[::-1] * 1, x.sum(), np.zeros(2), x))
        first, second = f(4 * x), f(x)
        first[3][0] = second[1][0] = 7
        yield first, second, f(x), first[0] - second[0], f(np.arange(6.0)[::2])

    compare(scenario, backend)


@both_backends
def test_writes_into_arrays_arrive(backend):
    def scenario(jit):
        total, buffer = np.zeros((2, 3)), tn.Tensor(np.zeros(3))

        @jit
        def f(x):
            row, before = total[1], tn.Tensor(x)
            x *= 2
            row += x
            total.T[0] -= 1
            buffer[1:] = x[1:]
            return row.sum(), before, isinstance(x, np.ndarray)

        given = x.copy()
        for _ in range(3):
            yield f(given), given, total, buffer.numpy()

    compare(scenario, backend)


@both_backends
def test_rows_chosen_by_a_changing_number(backend):
    def scenario(jit):
        table = np.arange(24.0).reshape(8, 3)

        @jit
        def f(i):
            row, batch = table[i], table[i : i + 2]
            row += 1
            batch[1] *= 2
            return batch.sum(0)

        yield [f(i) for i in range(7)], table

    assert compare(scenario, backend).traces == 2


def test_a_write_through_a_row_of_a_tensor_is_not_lost():
    table = tn.Tensor(np.zeros((3, 2)))
    f = tn.jit(lambda i: table[i].fill(1))
    with pytest.warns(EagerWarning, match="changing number"):
        f(0), f(1), f(2)
    assert table.data.all()


@both_backends
def test_arguments_of_every_kind(backend):
    def scenario(jit):
        f = jit(lambda a, b=1, *, how="sum": getattr(a * b, how)())
        W, V = nn.Parameter(x), nn.Parameter(2 * x)
        g = jit(lambda a, b: (a * b**2).sum().backward())
        for i in range(40):
            yield (
                f(x, i),
                f(x.astype(np.float32), b=i / 3, how="max"),
                f(tn.Tensor(x + i), [1, 2, 3]),
            )
        for pair in [(W, V), (V, W), (W, W), (V, W)]:
            yield g(*pair), W.grad, V.grad
        with tn.no_grad():
            yield f(W)
        yield f(W)

    assert compare(scenario, backend).traces < 9


@both_backends
@pytest.mark.parametrize("dtype", ["u1", "i4", "i8", "f2", ">f8", "?"])
def test_other_dtypes(dtype, backend):
    def scenario(jit):
        f = jit(lambda x: (x / 255, x + x, x * (1, 2, 3), x.sum(), x.max(), np.where(x > 1, x, 0)))
        yield [f((60 * x + i).astype(dtype)) for i in range(2)]

    compare(scenario, backend)


@both_backends
def test_indices_are_checked(backend):
    f = tn.jit(lambda x, i: (x * 2)[i] + 1, backend)
    assert f(x, np.array([2, -3])).tolist() == [7, 3]
    with pytest.raises(IndexError, match="out of bounds") as caught:
        f(x, np.array([3, 0]))
    shown = "".join(traceback.format_exception(caught.value))
    assert any(line.strip() in shown for line in f.source.splitlines() if "[i]" in line)


rng, history, numbers, seen = np.random.default_rng(0), [], iter(range(9)), set()
ordered, setting = collections.OrderedDict(a=1, b=2), contextvars.ContextVar("setting")
W = nn.Parameter(x)
view = W.data
hidden = functools.cache(lambda: nn.Parameter(1.0))
hidden()
REFUSED = {
    "draws from np.random": lambda x: x * np.random.rand(),  # noqa: NPY002
    "draws from random": lambda x: x * random.random(),
    "draws from rng": lambda x: x + rng.normal(size=3),
    "no seed": lambda x: x + np.random.default_rng().normal(),
    "makes layers": lambda x: nn.Linear(3, 1)(x),
    "edits history": lambda x: history.append(x.sum()),
    "edits seen": lambda x: seen.add(1),
    "iterator numbers": lambda x: x * next(numbers),
    "into a float": lambda x: math.exp(x[0]),
    "into an ndarray": lambda x: np.asarray(x),
    "into a plain array": lambda x: np.zeros(3).__iadd__(x),
    "format it outside": lambda x: f"{x[0]:.2f}",
    "gave a tuple": lambda x: np.histogram(x),
    "stores a SimpleNamespace": lambda x: types.SimpleNamespace(x=x),
    "floating-point errors": np.errstate(divide="raise")(lambda x: np.log(x)),
    "edits ordered": lambda x: ordered.move_to_end("a"),
    "edits setting": lambda x: setting.set(2) and None,
    "share memory": lambda x: (W.data.fill(0), view * x),
    "cannot be followed": lambda x: hidden() * x,
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_refusal_says_why_and_changes_nothing(reason):
    model = nn.Sequential(nn.Dropout(), nn.Linear(3, 1))
    optimizer, offence = optim.Adam(model.parameters()), REFUSED[reason]

    @tn.jit
    def step(x):
        model(x).sum().backward()
        optimizer.step()
        try:
            return offence(x)
        except tn.TraceError:
            return None  # swallowing it does not help

    def state():
        draws = rng.bit_generator.state, tn.ops.random.generator().bit_generator.state
        grads = [(p.grad, type(p)) for p in model.parameters()]
        held = history, seen, W, ordered, setting.get(None)
        return repr((model.state_dict(), optimizer.state_dict(), grads, draws, held))

    before = state()
    with pytest.raises(tn.TraceError, match=reason):
        step(x)
    assert state() == before


def test_print_runs_when_traced(capsys):
    f = tn.jit(lambda x: print(f"{x.sum():.1f}", x, "%.2f" % x[0]) or x * 2)  # noqa: UP031
    assert [f(x + i)[0] for i in range(3)] == [2, 4, 6]
    assert capsys.readouterr().out == "6.0 [1. 2. 3.] 1.00\n"


def test_the_cache_is_bounded_and_constant_retracing_is_reported():
    f = tn.jit(lambda x: x.sum(), "numpy")
    with pytest.warns(EagerWarning, match="change too often"):
        assert [f(np.ones(n)) for n in range(200)] == list(range(200))
    assert len(f._entries) == MOST_PROGRAMS
    assert f.traces < 40


def test_a_deep_graph():
    def chain(x):
        for _ in range(3000):
            x = x * 1.001
        return x

    assert tn.jit(tn.grad(chain), "numpy")(1.0) == pytest.approx(1.001**3000)


def test_a_long_chain_of_views():
    def shrink(x):
        view = x
        for _ in range(1500):
            view = view[1:]
        x += 1
        return view

    assert tn.jit(shrink, "numpy")(np.arange(1501.0)).tolist() == [1501]


def test_bad_arguments():
    with pytest.raises(ValueError, match="'numba', not 'cuda'"):
        tn.jit(abs, backend="cuda")
    with pytest.raises(TypeError, match="needs a function"):
        tn.jit("numba")
    with pytest.raises(RuntimeError, match="call the function first"):
        _ = tn.jit(backend="numpy")(abs).source
