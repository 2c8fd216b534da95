"""Dtypes, what a Tensor refuses to hold, and grad mode."""

import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest

import tinygrad_nn as tn
from tinygrad_nn import Tensor


@pytest.mark.parametrize("scalar", [2, 2.0, np.float64(2), np.int64(2), np.array(2.0), True])
@pytest.mark.parametrize("shape", [(), (3,)])
def test_float32_stays_float32_against_scalars(scalar, shape):
    x = Tensor(np.ones(shape, np.float32), requires_grad=True)
    results = [x * scalar, scalar - x, x**scalar, scalar**x, np.maximum(x, scalar)]
    results.append(np.where(x > 0, scalar, x))
    sum(results).sum().backward()
    assert {result.dtype for result in results} == {x.grad.dtype} == {np.dtype("float32")}


def test_a_gradient_has_its_tensors_dtype_in_mixed_arithmetic():
    x = Tensor(np.ones(2, np.float32), requires_grad=True)
    (x * np.array([2.0, 3.0])).sum().backward()
    np.testing.assert_array_equal(x.grad, np.array([2, 3], np.float32), strict=True)


def test_integers_become_floats_only_for_a_gradient():
    assert Tensor([1, 2], requires_grad=True).dtype == np.float64
    assert Tensor([1, 2]).dtype == np.int64
    assert tn.sigmoid(Tensor(np.array([200], np.uint8))).item() == 1


def test_the_sign_of_zero_and_the_type_of_one_are_kept():
    x = Tensor([1])
    assert [(x / zero).item() for zero in (0.0, -0.0)] == [np.inf, -np.inf]
    assert [(x * one).dtype.kind for one in (1, 1.0)] == ["i", "f"]


@pytest.mark.parametrize(
    ("data", "word"),
    [
        ([1j], "complex"),
        (["a"], "text"),
        ([[1], [1, 2]], "ragged"),
        (None, "None"),
        (np.ma.masked_array([1.0, 2.0], [True, False]), "mask"),
    ],
)
def test_what_is_not_real_numbers_is_refused(data, word):
    with pytest.raises((TypeError, ValueError), match=word):
        Tensor(data)
    with pytest.raises((TypeError, ValueError), match=word):
        Tensor([1.0]) * data


def test_a_data_frame_is_an_array():
    frame, w = pd.DataFrame({"a": [1.0, 2.0], "b": [3, 4]}), Tensor([1.0, 1.0], True)
    (Tensor(frame) @ w * frame["a"]).sum().backward()
    np.testing.assert_array_equal(w.grad, [5, 11])


def test_no_grad_nests_and_is_per_thread():
    x, seen = Tensor(1.0, requires_grad=True), []

    @tn.no_grad()
    def double():
        return x * 2

    with tn.no_grad():
        double()
        thread = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        thread.start()
        thread.join()
        seen.append((x * 2).requires_grad)
    assert [*seen, double().requires_grad, (x * 2).requires_grad] == [True, False, False, True]


def test_no_grad_ends_with_an_exception():
    with pytest.raises(ZeroDivisionError), tn.no_grad():
        raise ZeroDivisionError
    assert (Tensor(1.0, requires_grad=True) * 2).requires_grad


def test_backward_says_why_it_cannot_start():
    x = Tensor([1.0, 2.0], requires_grad=True)
    with tn.no_grad():
        quiet = x.sum()
    with pytest.raises(RuntimeError, match="no_grad"):
        quiet.backward()
    with pytest.raises(RuntimeError, match="requires_grad=True"):
        Tensor(1.0).exp().backward()
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        (x * 2).backward()


def test_importing_loads_only_numpy():
    code = (
        "import sys, numpy.random; before = set(sys.modules);"
        "from tinygrad_nn import Tensor, nn, optim, grad;"
        "print(*{m.split('.')[0] for m in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert set(loaded) <= {"numpy", "tinygrad_nn"}
