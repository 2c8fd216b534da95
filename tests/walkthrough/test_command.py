import subprocess
import sys

import numpy as np
import pytest

import tinygrad_nn as tn
from tinygrad_nn.walkthrough.expression import build


def command(*arguments):
    line = [sys.executable, "-X", "utf8", "-m", "tinygrad_nn", "explain", *arguments]
    return subprocess.run(line, capture_output=True, encoding="utf-8")


def test_it_prints_or_saves(tmp_path):
    arguments = "sum(sigmoid(X @ W) @ V)", "X=5x3", "W=3x4", "V=4x1"
    assert "∂L/∂W = Xᵀ · ∂L/∂t₁" in command(*arguments).stdout
    assert command(*arguments, "--out", str(tmp_path / "page.html")).returncode == 0
    assert "tn-stepper" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_an_expression_may_start_with_a_minus_sign():
    assert "= −6" in command("-x**2", "x=3").stdout


def test_a_mistake_gets_a_short_message():
    done = command("sum(X @ W)", "X=5x3", "W=4x3")
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("error: ")
    assert "Did you mean X @ W.T?" in done.stderr
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("expression", "inputs", "expected"),
    [
        ("x**2 + 3*x", "x=2", 7),
        ("q = x + y; f = q * z", "x=-2 y=5 z=-4", -4),
        ("y = x * x; y = y * y; y", "x=2", 32),
        ("np.sin(pi * x) + 2**3", "x=1", -np.pi),
        ("(x.T @ x).sum(axis=-1)[0]", "x=[[1,2]]", [[4, 1]]),
        ("sum(where(x > 1, x, 0)[1:])", "x=3,2,1", [0, 1, 0]),
        ("cross_entropy(x, y)", "x=[[0,0]] y=[1]", [[0.5, -0.5]]),
        ("sum(x)", "x=3x", [1, 1, 1]),
        ("x * detach(x)", "x=3", 3),
    ],
)
def test_gradients(expression, inputs, expected):
    np.testing.assert_allclose(
        tn.explain(build(expression, inputs.split()))["x"].gradient, expected
    )


@pytest.mark.parametrize(
    ("expression", "inputs", "message"),
    [
        ("open('notes.txt')", "", "not one of the functions"),
        ("x.__class__", "x=1", "not allowed"),
        ("import math", "", "not allowed"),
        ("[x for x in y]", "y=1", "not allowed"),
        ("(lambda: x)()", "x=1", "not allowed"),
        ("x * 'a'", "x=1", "not allowed"),
        ("sum(x, dtype=1)", "x=1", "not allowed"),
        ("exp(*x)", "x=1", "not allowed"),
        ("x^2", "x=1", r"\*\*"),
        ("2x", "x=1", r"2\*x"),
        ("", "", "needs an input"),
        ("1 + 1", "", "needs an input"),
        ("x + y", "x=1", "y has no value"),
        ("max(x, 0)", "x=1", "maximum"),
        ("exp(x, x)", "x=1", "takes 1"),
        ("x[5]", "x=1,2", "cannot compute"),
        ("sum(x, axis=3)", "x=1,2", "axis"),
        ("x * 9**9**9", "x=1", "cannot compute"),
        ("x", "x=1 x=2", "twice"),
        ("x", "x", "cannot read"),
        ("x", "x=print(1)", "cannot read"),
        ("x", "x=[[1],[1,2]]", "cannot read"),
        ("x", "x=0x3", "no elements"),
        ("x", "x=99999x99999", "limit"),
        ("x * y", "x=99999x1 y=1x99999", "limit"),
        ("x @ y", "x=99999x1 y=1x99999", "limit"),
        ("x" + " + 1" * 20, "x=2000x1000", "in all"),
        ("x" + "+x" * 200, "x=1", "nested"),
        ("-" * 4000 + "x", "x=1", "nested"),
        ("(" * 1000 + "x" + ")" * 1000, "x=1", "nested"),
        ("x" + " " * 9000, "x=1", "limit"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_refused(expression, inputs, message):
    with pytest.raises(ValueError, match=message):
        build(expression, inputs.split())
