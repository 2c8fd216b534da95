"""Values that reach a function, or leave it, by a less usual route."""

import logging
import threading

import numpy as np
import pytest

import tinygrad_nn as tn
from tests.compiler.comparing import both_backends, compare
from tinygrad_nn import nn, optim
from tinygrad_nn.tracing.spelling import literal

pytestmark = pytest.mark.usefixtures("interpreted")
x = np.array([1.0, 2.0, 3.0])

PRELUDE = "import collections, contextvars, operator, types\nclass Box: k = 1\nb = Box()\n"
# What is set up, the number that the function reads, and how it is changed.
STATES = {
    "dict key": ("d = {b: 2}", "[*d][0].k", "b.k = i"),
    "key in a tuple": ("d = {(0, b): 2}", "[*d][0][1].k", "b.k = i"),
    "set member": ("d = {b}", "[*d][0].k", "b.k = i"),
    "key order": ("d = {1: 0, 2: 0}", "[*d][0]", "k = [*d][0]; d[k] = d.pop(k)"),
    "long dict's order": ("d = dict.fromkeys(range(99))", "[*d][0]", "d[i - 2] = d.pop(i - 2)"),
    "dict view": ("d = {0: 1}; v = d.values()", "sum(v) + d[0]", "d[0] = i"),
    "dict subclass": ("class D(dict): k = 1\nd = D()", "d.k", "d.k = i"),
    "list subclass": ("class D(list): k = 1\nd = D()", "d.k", "d.k = i"),
    "metaclass": ("class M(type): k = 1\nclass D(metaclass=M): pass", "D.k", "M.k = i"),
    "context variable": ("v = contextvars.ContextVar('v')", "v.get(1)", "v.set(i)"),
    "polynomial": ("p = np.poly1d([1.0, 2.0])", "p(2.0)", "p[0] = i"),
    "memoryview": ("a = np.ones(1); m = memoryview(a)", "m[0]", "a += 1"),
    "attrgetter": ("get = operator.attrgetter('k')", "get(b)", "b.k = i"),
    "eval": ("k = 1", "eval('k')", "k = i"),
    "hidden builtin": ("", "abs(1)", "abs = lambda _: i"),
    "new code": ("h = lambda: 1", "h()", "h.__code__ = eval(f'lambda: {i}').__code__"),
    "sign of zero": ("k = 0.0", "np.copysign(1, k)", "k = -k"),
}


@pytest.mark.parametrize("state", STATES)
def test_a_change_is_seen(state):
    setup, read, change = STATES[state]

    def scenario(jit):
        world = {"np": np, "__name__": "script"}
        exec(f"{PRELUDE}{setup}\nf = lambda x: x * ({read})", world)
        f = jit(world["f"])
        for world["i"] in range(2, 6):
            yield f(x), f(x)
            exec(change, world)

    compare(scenario)


@pytest.mark.parametrize(
    "text",
    [
        *(lambda k: str(k), lambda k: repr(k), lambda k: f"layer{k}", lambda k: f"{k / 2:.1f}"),
        lambda k: "%.1f" % k,  # noqa: UP031
        lambda k: f"{(k * x).sum()}",
        lambda k: str(tn.Tensor(x) * k),
        lambda k: print(end="") or str([k]),
    ],
)
def test_text_made_from_a_traced_value_chooses_a_key(text):
    def scenario(jit):
        table = {text(k): k + 1 for k in range(4)}
        f = jit(lambda x, k: x * table[text(k)])
        yield [f(x, k) for k in (0, 1, 2, 3, 1)]

    compare(scenario)


def test_printing_and_logging_need_no_more_programs(caplog):
    @tn.jit
    def f(x):
        print("sum", f"{x.sum():.1f}", tn.Tensor(x))
        logging.getLogger("run").warning("first %s", x[0])
        return 2 * x

    assert [f(x + i)[0] for i in range(3)] == [2, 4, 6]
    assert (f.traces, caplog.messages) == (1, ["first 1.0"])


@both_backends
def test_live_arrays_come_back_live(backend):
    def scenario(jit):
        W, given = nn.Parameter(x), np.ones((2, 3))
        optimizer = optim.SGD([W], lr=0.1)

        @jit
        def f(a, i):
            (W * W).sum().backward()
            optimizer.step()
            return W.grad, W.data[1:], a.T[i]

        for i in range(6):
            for array in f(given, i % 3):
                array *= 0.5
            yield W.grad, W.numpy(), given

    compare(scenario, backend)


@pytest.mark.parametrize(
    ("loss", "good", "bad"),
    [
        (nn.binary_cross_entropy, [[1.0, 0.0]], [[2.0, 0.0]]),
        (nn.cross_entropy, [[1.0, 0.0]], [[0.5, 0.1]]),
        (nn.cross_entropy, [1], [2]),
    ],
)
def test_a_bad_label_raises_what_it_does_in_eager(loss, good, bad):
    scores, f = tn.Tensor([[0.3, 0.1]]), tn.jit(loss)
    with pytest.raises(ValueError) as eager:
        loss(scores, np.array(bad))
    for _ in range(2):  # before there is a program, and after
        with pytest.raises(ValueError) as compiled:
            f(scores, np.array(bad))
        assert str(compiled.value).split("\n  at ")[0] == str(eager.value).split("\n  at ")[0]
        f(scores, np.array(good))


def test_a_trace_does_not_wait_for_a_thread_that_waits_to_trace():
    inner, results = tn.jit(lambda x: 2 * x), []
    outer = tn.jit(lambda x: inner(x) + 1)
    thread = threading.Thread(target=lambda: results.append(outer(x).tolist()), daemon=True)
    with inner._lock:  # as a thread has it while it waits for its turn to trace
        thread.start()
        thread.join(20)
        assert results == [[3, 5, 7]]


def test_a_long_double_is_written_exactly():
    third = np.longdouble(1) / 3
    for value in (third, np.array(third), np.array([third, 1]), np.full(2, third)):
        assert np.array_equal(eval(literal(value)), value)
