"""Ordinary NumPy code gets the right gradient or an error, never a silent wrong answer."""

import copy
import math
import operator

import autograd
import autograd.numpy as anp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn
from tinygrad_nn import Tensor


def test_an_array_on_the_left_gives_a_tensor():
    x = Tensor([1.0, 2.0], requires_grad=True)
    results = [np.eye(2) @ x, np.float64(2) * x, np.ones(2) - x, [1, 1] / x]
    sum(results).sum().backward()
    assert_array_equal(x.grad, [1 + 2 - 1 - 1, 1 + 2 - 1 - 0.25])


def test_one_element_of_a_buffer():
    with pytest.raises(ValueError, match="array element") as caught:  # NumPy wraps our error
        np.zeros(2)[0] = Tensor(1.0, requires_grad=True)
    assert isinstance(caught.value.__cause__, TypeError)
    assert "zeros_like" in str(caught.value.__cause__)


def into_buffer_slice(x):
    np.zeros(2)[:] = x


@pytest.mark.parametrize(
    ("escape", "way_out"),
    [
        (np.median, "tn.Op"),
        (np.fft.fft, "tn.Op"),
        (np.linalg.eigvals, "tn.Op"),
        (np.spacing, "tn.Op"),
        (np.add.accumulate, "tn.Op"),
        (lambda x: np.var(x, where=[True, False]), "where"),
        (lambda x: np.linalg.trace(np.outer(x, x)), "np.linalg.trace"),
        (lambda x: np.ones(2).dot(x), "@"),
        (lambda x: np.pad(x, 1, "median"), "reflect"),
        (lambda x: np.array([x[0], x[1]]), "np.stack"),
        (np.asarray, "detach"),
        (Tensor, "detach"),
        (lambda x: math.exp(x[0]), "np.exp"),
        (lambda x: float(x.sum()), "item"),
        (lambda x: operator.iadd(np.zeros(2), x), "zeros_like"),
        (lambda x: np.zeros_like(x, dtype=int).__setitem__(0, x[0]), "float"),
        (into_buffer_slice, "zeros_like"),
    ],
)
def test_dropping_a_gradient_raises_and_names_the_way_out(escape, way_out):
    with pytest.raises(TypeError, match=way_out):
        escape(Tensor([1.0, 2.0], requires_grad=True))


def test_conversions_that_lose_nothing():
    x = Tensor([1.0, 2.0], requires_grad=True)
    loss = x.sum()
    assert (loss.item(), f"{loss:.1f}", "%.1f" % loss, f"{x:.1f}") == (3, "3.0", "3.0", "[1.0 2.0]")  # noqa: UP031
    assert repr(loss) == "Tensor(3., op=sum)"
    assert np.median(x.detach()) == 1.5
    assert_array_equal(np.where(x > 1), [[1]])
    assert (np.shape(x), np.ndim(x), np.size(x), np.allclose(x, [1, 2])) == ((2,), 1, 2, True)
    with tn.no_grad():
        assert np.median(x) == 1.5
    loss.backward()
    assert float(loss) == np.mean([loss, loss]) == 3


def buffer(x):
    out = np.zeros_like(x)
    for i in range(len(x)):
        out[i] = x[i] * x[i - 1]
    return out


def chained(x):
    h = x * x
    h[0][1] = 5 * x[1, 1]
    return h


def through_a_row(x):
    h = x * x
    row = h[1]
    row *= x[0]
    return h


def seen_by_a_view(x):
    h = x * x
    flat, turned = h.reshape(-1), h.T
    h[0] += x[1]
    turned[1, 1] = x[0, 0] ** 3
    return flat * flat


def not_a_view(x):
    h = x * x
    h.T.reshape(-1)[0] = 0
    h.flatten()[1] = 0
    h[[0, 1]][1] = 0
    return h


def swap(x):
    h = x * x
    h[0], h[1] = h[1], h[0]  # with views, NumPy copies row 1 and does not swap
    return h * x


def swap_back(x):
    h = x * x
    row = h[0]
    h[0] = h[1]
    h[0] = row
    return h


def alias(x):
    h = x * x
    same = h
    same += x
    return h


def scalars_are_values(x):
    total = x.sum()
    before = total
    total *= total
    return before * total


def argument(x):
    x *= 2
    x[0, 0] = x[1, 1] ** 2
    return x


def with_out(x):
    h = np.empty_like(x)
    np.multiply(x, x, out=h)
    h[x > 0.5] -= 1
    return h


def overwritten_after_use(x):
    h = 1 * x
    y = h * h
    h[0] = 0
    return y + h


def by_a_computed_position(x):
    h = x * x
    h[np.argmax(x[:, 0])][1] = 0
    h[np.argmin(x[:, 0])] *= x[1]
    return h


def copies(x):
    h = (x * x).T.copy()
    h.ravel()[::3] = 0
    return h + copy.deepcopy({"x": x})["x"] * copy.copy(x * x)


def a_norm_is_a_scalar(x):
    length = before = np.linalg.norm(x)
    length += 1
    return length * before


def lists_of_elements(x):
    h = x * x
    h[0] = [x[1, 1], 2]
    return np.pad(np.append(h, [x[0, 0]]), 1, constant_values=x[0, 1] * 2)


def masks(x):
    ratio = np.divide(1, x - 0.7, out=np.zeros_like(x), where=abs(x - 0.7) > 0.1)
    low = np.min(x, axis=0, where=x > 0.5, initial=0.8)
    return ratio + low + np.sum(x, where=x > 0.5) * np.mean(x, where=x < 0.5)


def computed_cuts(x):
    first, second = np.split(np.concatenate(x, dtype=float), np.argmax(x)[None])
    return first * second + x[np.triu_indices_from(x)].sum() + x[(x > 0.5).nonzero()]


def rows_in_a_loop(x):
    h = x * 1
    for row in h:
        row /= row.sum()
    return h


@pytest.mark.parametrize(
    "f",
    [
        *(buffer, chained, through_a_row, seen_by_a_view, not_a_view, swap, swap_back, alias),
        *(scalars_are_values, argument, with_out, overwritten_after_use, rows_in_a_loop),
        *(by_a_computed_position, copies, a_norm_is_a_scalar, lists_of_elements, masks),
        computed_cuts,
    ],
)
def test_mutation_behaves_as_in_numpy(f):
    x = np.array([[0.3, 0.7], [0.9, 0.2]])

    def loss(x):
        return np.sum(np.sin(f(x)))

    value, gradient = tn.value_and_grad(loss)(x)
    steps = 1e-6 * np.eye(4).reshape(4, 2, 2)
    assert value == pytest.approx(loss(x.copy()))
    assert_allclose(
        gradient.ravel(), [(loss(x + h) - loss(x - h)) / 2e-6 for h in steps], atol=1e-7
    )


# Each takes two 3×3 matrices and gives one, in functions that HIPS autograd has too.
PIECES = [
    lambda xp, a, b: a * b,
    lambda xp, a, b: a - b[0],
    lambda xp, a, b: a / (1 + b**2),
    lambda xp, a, b: xp.tanh(a @ b),
    lambda xp, a, b: xp.logaddexp(a, b.T),
    lambda xp, a, b: xp.sin(a) * xp.sum(b, axis=1, keepdims=True),
    lambda xp, a, b: xp.sqrt(1 + a**2) - xp.mean(b),
    lambda xp, a, b: xp.where(a > 0.123, a, xp.cos(b)),
    lambda xp, a, b: a[[0, 2, 0]] + xp.exp(-(b**2)),
    lambda xp, a, b: xp.concatenate([a[:1], b[1:]]),
    lambda xp, a, b: xp.cumsum(a, axis=1) / (1 + xp.var(b, axis=0)),
    lambda xp, a, b: xp.einsum("ij,kj->ik", xp.arctan(a), xp.arctan(b)),
    lambda xp, a, b: xp.linalg.solve(a @ a.T + np.eye(3), b),
    lambda xp, a, b: xp.outer(xp.diag(a), b[:, 1]),
    lambda xp, a, b: xp.roll(a, 1, axis=0) + xp.tril(b) * xp.trace(a),
    lambda xp, a, b: xp.reshape(xp.ravel(a)[::-1], (3, 3)) + xp.max(b, axis=0),
]


@pytest.mark.parametrize("seed", range(150))
def test_random_compositions_agree_with_hips_autograd(seed):
    rng = np.random.default_rng(seed)
    x, v = rng.normal(size=(2, 2, 3, 3))
    plan = [(PIECES[rng.integers(len(PIECES))], *rng.integers(i + 2, size=2)) for i in range(7)]

    def program(xp):
        def f(x):
            values = [x[0], x[1]]
            for piece, i, j in plan:
                values.append(piece(xp, values[i], values[j]))
            return sum(xp.sum(xp.tanh(value)) for value in values)

        return f

    def derivatives(grad, xp):
        first = grad(program(xp))
        return first(x), grad(lambda x: xp.sum(first(x) * v))(x)

    assert_allclose(
        derivatives(tn.grad, np), derivatives(autograd.grad, anp), rtol=1e-8, atol=1e-10
    )
