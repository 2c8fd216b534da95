"""Backward differentiates the forward pass that ran, and a gradient belongs to its value."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tinygrad_nn as tn
from tinygrad_nn import Tensor, nn, optim


def by_data_setter(w, step):
    w.data -= step


def by_data_slice(w, step):
    w.data[:] -= step


def by_new_array(w, step):
    w.data = w.data - step


def by_ufunc(w, step):
    np.subtract(w.data, step, out=w.data)


def by_operator(w, step):
    with tn.no_grad():
        w -= step


def by_item(w, step):
    with tn.no_grad():
        w[0] -= step[0]


def by_view(w, step):
    w.reshape(1, 1).data[0] -= step


def by_copyto(w, step):
    with tn.no_grad():
        np.copyto(w, w.numpy() - step)


every_route = pytest.mark.parametrize(
    "change",
    [
        by_data_setter,
        by_data_slice,
        by_new_array,
        by_ufunc,
        by_operator,
        by_item,
        by_view,
        by_copyto,
    ],
)


@every_route
def test_a_change_before_backward_is_not_seen(change):
    w = Tensor([3.0], requires_grad=True)
    y = (w * w).sum()
    change(w, np.ones(1))
    y.backward()
    assert (w.data, w.grad, w.is_leaf, w.requires_grad) == ([2], [6], True, True)


@every_route
def test_a_training_loop_needs_no_zero_grad(change):
    w = Tensor([3.0], requires_grad=True)
    for _ in range(5):
        (w * w).sum().backward()
        change(w, 0.25 * w.grad)
    assert w.data == [3 / 2**5]


@pytest.mark.parametrize("size", [1, 10_000])
def test_an_array_held_from_before_the_forward_pass(size):
    w = Tensor(np.full(size, 3.0), requires_grad=True)
    held = w.data[-1:]
    y = (w * w).sum()
    held[:] = 2
    y.backward()
    assert w.grad[-1] == 6
    (w * w).sum().backward()
    assert w.grad[-1] == 4
    optim.SGD([w], lr=0.25).step()
    assert held == [1]


def test_constants_and_indices_are_copied():
    source, factor, rows = np.array([1.0, 2.0, 3.0]), np.array([6.0, 7.0]), np.array([0, 0])
    x = Tensor(source, requires_grad=True)
    y = (x[rows] * factor * x[:2]).sum()
    source[:], factor[:], rows[:] = 0, 0, 2
    y.backward()
    assert_array_equal(x.grad, [2 * 6 + 7 * 2, 7, 0])


def test_editing_an_output_does_not_reach_its_rule():
    x = Tensor([0.0], requires_grad=True)
    y = x.exp()
    y.data[0] = 5
    (y * y).sum().backward()
    assert x.grad == [10]


def test_changing_a_leaf_on_the_record_says_what_to_write():
    w = Tensor([3.0], requires_grad=True)
    with pytest.raises(RuntimeError, match="no_grad"):
        w -= 1
    with pytest.raises(RuntimeError, match="no_grad"):
        w[:][0] = 1
    assert w.data == [3]


def test_reuse():
    x = Tensor(2.0, requires_grad=True)
    h = 3 * x
    (h * h + h).backward()
    assert (x.grad, h.grad) == (39, 13)


def test_a_second_backward_doubles_only_the_leaves():
    x = Tensor(3.0, requires_grad=True)
    h = x**2
    y = 2 * h + 1
    y.backward()
    assert x.data == 3  # reading is no change
    y.backward()
    assert (x.grad, h.grad) == (24, 2)


def test_backward_twice_after_a_change():
    x = Tensor(3.0, requires_grad=True)
    y = x * x
    y.backward()
    x.data -= 1
    y.backward()
    assert x.grad == 6
    y.backward()
    assert x.grad == 12


def test_backward_from_a_view_sees_its_base_change():
    x = Tensor([1.0], requires_grad=True)
    h = x * 1
    view = h[:1]
    h *= 3
    view.backward()
    assert x.grad == [3]


def test_threads_accumulate_every_gradient():
    w = nn.Parameter(np.ones(2000))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: w.sum().backward(), range(800)))
    assert (w.grad == 800).all()


def test_losses_share_a_subgraph():
    x = Tensor(3.0, requires_grad=True)
    h = x**2
    (2 * h).backward()
    (5 * h).backward()
    assert (x.grad, h.grad) == (42, 5)


def test_one_graph_with_two_values_of_a_leaf():
    w = Tensor(3.0, requires_grad=True)
    first = w * w
    w.data = 2.0
    loss = first + w * w
    loss.backward()
    assert w.grad == 10
    assert tn.gradients(loss, [w])[0].item() == 10


def test_gradients_are_writable_and_share_no_memory():
    a, b = Tensor([1.0, 2.0], requires_grad=True), Tensor([3.0, 4.0], requires_grad=True)
    total, seed = a + b, np.ones(2)
    total.backward(seed)
    a.grad *= 5
    total.grad[:] = 7
    assert_array_equal([a.grad, b.grad, total.grad, seed], [[5, 5], [1, 1], [7, 7], [1, 1]])
    total.backward(seed)
    assert_array_equal(a.grad, [6, 6])


def test_setting_a_gradient():
    w = Tensor([1.0, 2.0], requires_grad=True, dtype=np.float32)
    w.grad = [10, 20]
    w.sum().backward()
    assert_array_equal(w.grad, np.array([11, 21], np.float32), strict=True)
    with pytest.raises(ValueError, match=r"shape \(3,\)"):
        w.grad = np.ones(3)
    w.grad = None
    assert w.grad is None


def test_step_skips_a_gradient_that_it_has_used():
    a, b = nn.Parameter(1.0), nn.Parameter(1.0)
    optimizer = optim.SGD([a, b], lr=0.25)
    (a + b).backward()
    optimizer.step()
    assert b.grad == 1
    optimizer.step()
    (2 * a).backward()
    optimizer.step()
    assert (a.item(), b.item()) == (0.25, 0.75)
    b.grad[...] = 2
    optimizer.step()
    assert b.item() == 0.25


def test_freezing_and_thawing():
    w = nn.Parameter([1.0])
    w.requires_grad = False
    assert not (w * 2).requires_grad
    w.requires_grad = True
    (w * 2).backward()
    assert w.grad == [2]


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_is_a_leaf_of_its_own(clone):
    w = nn.Parameter([1.0, 2.0], name="w")
    (w * w).sum().backward()
    twin = clone(w)
    twin.sum().backward()
    assert (type(twin), twin.name) == (nn.Parameter, "w")
    assert_allclose([w.grad, twin.grad], [[2, 4], [3, 5]])


def test_hooks():
    w, seen = Tensor([1.0, 2.0], requires_grad=True), []
    handle = w.register_hook(lambda g: 10 * g)
    for _ in range(2):  # a leaf's hook outlasts its value
        h = w * 3
        h.register_hook(seen.append)
        (h + h).sum().backward()
        assert_array_equal(w.grad, [60, 60])
        w.data -= 1
    assert_array_equal(seen, [[2, 2], [2, 2]])
    handle.remove()
    w.register_hook(lambda g: g[:1])
    with pytest.raises(ValueError, match="hook"):
        w.sum().backward()
